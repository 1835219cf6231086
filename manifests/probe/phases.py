"""Sends one completion request, and reports how much the token counters of each prefill and decode pod increased."""

import json
import os
import re
import time
import urllib.error
import urllib.request

from . import Answer, Json, until

WORDS = 400  # long enough that no router skips the prefill instance, as it may for a short prompt
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # ignores the pod's proxy variables


def matches(name: str, labels: str, selector: str) -> bool:
    """Return whether a sample matches a selector such as `tokens_total` or `tokens_total{source="remote"}`."""
    wanted_name, _, wanted_label = selector.rstrip("}").partition("{")
    return name == wanted_name and wanted_label in labels


def counters(args: Json) -> dict[str, dict[str, float]]:
    """Scrape each pod, and return its token counters by kind. A counter that a pod lacks is left out."""
    found: dict[str, dict[str, float]] = {}
    for pod, url in args["pages"].items():
        with direct.open(url, timeout=10) as reply:
            samples = re.findall(r"(?m)^([\w:]+)({.*})? +(\S+)", reply.read().decode(errors="replace"))
        found[pod] = {}
        for kind, selectors in args["counters"].items():
            values = [
                float(value)
                for name, labels, value in samples
                if any(matches(name, labels, selector) for selector in selectors)
            ]
            if values:
                found[pod][kind] = sum(values)
    return found


def complete(args: Json) -> Json:
    """Request a completion of a random prompt, and return the token usage in the reply."""
    prompt = " ".join(os.urandom(1).hex() for _ in range(WORDS))
    body = {"model": args["model"], "prompt": prompt, "max_tokens": args["tokens"], "ignore_eos": True}
    request = urllib.request.Request(args["url"], json.dumps(body).encode(), {"Content-Type": "application/json"})
    with direct.open(request, timeout=args["retry_seconds"]) as reply:
        return dict(json.load(reply)["usage"])


def measure(args: Json) -> Json:
    """Compare the counters before and after one request. Report "busy" if other traffic keeps changing them."""
    complete(args)  # some engines create their counters at the first request
    latest: Json = {}

    def still_changing() -> str:
        nonlocal latest
        earlier = counters(args)
        time.sleep(args["quiet"])
        latest = counters(args)
        return "changing" if earlier != latest else ""

    if until(time.monotonic() + args["seconds"], still_changing):
        return {"busy": True}
    before = latest
    usage = complete(args)
    until(time.monotonic() + args["seconds"], lambda: "unchanged" if counters(args) == before else "")
    if until(time.monotonic() + args["seconds"], still_changing):
        return {"busy": True}
    increases = {
        pod: {kind: value - before[pod].get(kind, 0) for kind, value in values.items()}
        for pod, values in latest.items()
    }
    return {"usage": usage, "rises": increases}


def run(args: Json, answer: Answer) -> None:
    try:
        answer(measure(args))
    except urllib.error.HTTPError as error:
        message = f"{error.url} answered HTTP {error.code}: {error.read(300)!r}"
        answer({"status": error.code, "url": error.url, "error": message})
    except (OSError, ValueError, KeyError, TypeError) as error:
        answer({"status": 0, "error": f"{type(error).__name__}: {error}"})
