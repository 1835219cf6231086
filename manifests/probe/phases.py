"""Sends one completion request, and says by how much each instance's token counters rose."""

import json
import os
import re
import time
import urllib.error
import urllib.request

from . import Answer, Json, until

WORDS = 400  # enough that no router finds it too short to hand to a prefill instance
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def counters(args: Json) -> dict[str, dict[str, float]]:
    """By pod and kind. A counter that the page lacks is left out."""
    found: dict[str, dict[str, float]] = {}
    for pod, url in args["pages"].items():
        with direct.open(url, timeout=10) as reply:
            samples = re.findall(r"(?m)^([\w:]+)({.*})? +(\S+)", reply.read().decode(errors="replace"))
        found[pod] = {}
        for kind, wanted in args["counters"].items():
            patterns = [entry.rstrip("}").partition("{")[::2] for entry in wanted]
            if each := [
                float(v) for n, labels, v in samples if any(n == name and one in labels for name, one in patterns)
            ]:
                found[pod][kind] = sum(each)
    return found


def complete(args: Json) -> Json:
    prompt = " ".join(os.urandom(1).hex() for _ in range(WORDS))
    body = {"model": args["model"], "prompt": prompt, "max_tokens": args["tokens"], "ignore_eos": True}
    request = urllib.request.Request(args["url"], json.dumps(body).encode(), {"Content-Type": "application/json"})
    with direct.open(request, timeout=args["retry_seconds"]) as reply:
        return dict(json.load(reply)["usage"])


def measure(args: Json) -> Json:
    complete(args)  # some engines make their counters with the first request
    last: Json = {}

    def moving() -> str:
        nonlocal last
        before = counters(args)
        time.sleep(args["quiet"])
        return "moving" * (before != (last := counters(args)))

    if until(time.monotonic() + args["seconds"], moving):
        return {"busy": True}
    before, usage = last, complete(args)
    until(time.monotonic() + args["seconds"], lambda: "unmoved" * (counters(args) == before))
    if until(time.monotonic() + args["seconds"], moving):
        return {"busy": True}
    rises = {pod: {kind: value - before[pod].get(kind, 0) for kind, value in own.items()} for pod, own in last.items()}
    return {"usage": usage, "rises": rises}


def run(args: Json, answer: Answer) -> None:
    try:
        answer(measure(args))
    except urllib.error.HTTPError as error:
        message = f"{error.url} answered {error.code}: {error.read(300)!r}"
        answer({"status": error.code, "url": error.url, "error": message})
    except (OSError, ValueError, KeyError, TypeError) as error:
        answer({"status": 0, "error": f"{type(error).__name__}: {error}"})
