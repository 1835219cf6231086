"""Sends one completion request, and reports how much the token counters of each prefill and decode pod increased."""

import json
import os
import re
import socket
import time
import urllib.error
import urllib.parse
import urllib.request
from http.client import HTTPException

from . import Answer, Json, until

WORDS = 400  # long enough that no router skips the prefill instance, as it may for a short prompt
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # ignores the pod's proxy variables


class RequestFailed(Exception):
    """A request got no usable reply. `status` is 0 if it got none in HTTP."""

    def __init__(self, url: str, status: int, problem: str) -> None:
        self.result = {"status": status, "url": url, "error": f"{url} {problem}"}


def fetch(request: urllib.request.Request, seconds: float, *, has_secrets: bool = False) -> bytes:
    """Return the body of a reply. An error quotes none of the reply if that could repeat a secret header."""
    try:
        with direct.open(request, timeout=seconds) as reply:
            return bytes(reply.read())
    except urllib.error.HTTPError as error:
        body = "its body is left out, since it may repeat a header" if has_secrets else repr(error.read(300))
        raise RequestFailed(request.full_url, error.code, f"answered HTTP {error.code}: {body}") from None
    except (OSError, HTTPException, ValueError) as error:
        reason = error.reason if isinstance(error, urllib.error.URLError) else error
        cause = type(reason).__name__ if has_secrets else repr(reason)
        raise RequestFailed(request.full_url, 0, f"gave no HTTP reply: {cause}") from None


def matches(name: str, labels: str, selector: str) -> bool:
    """Return whether a sample matches a selector such as `tokens_total` or `tokens_total{source="remote"}`."""
    wanted_name, _, wanted_label = selector.rstrip("}").partition("{")
    return name == wanted_name and wanted_label in labels


def counters(args: Json) -> dict[str, dict[str, float]]:
    """Scrape each pod, and return its token counters by kind. A counter that a pod lacks is left out."""
    found: dict[str, dict[str, float]] = {}
    for pod, url in args["pages"].items():
        page = fetch(urllib.request.Request(url), 10).decode(errors="replace")
        samples = re.findall(r"(?m)^([\w:]+)({.*})? +(\S+)", page)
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


def secret_headers(args: Json) -> dict[str, str]:
    """Return the headers whose values come from a Secret."""
    return {name.lower(): os.environ[variable] for name, variable in args["header_variables"].items()}


def has_wrong_address(args: Json) -> bool:
    """Return whether the config itself gives the router a prefill address, and nothing listens there."""
    first = secret_headers(args).get(args["address_header"], "").partition(",")[0].strip()
    if not first:
        return False
    try:
        address = urllib.parse.urlsplit(f"//{first.removeprefix('http://')}")
        socket.create_connection((address.hostname, address.port or 80), 10).close()
    except (OSError, ValueError):
        return True
    return False


def complete(args: Json) -> Json:
    """Request a completion of a random prompt, and return the token usage in the reply."""
    prompt = " ".join(os.urandom(1).hex() for _ in range(WORDS))
    body = {"model": args["model"], "prompt": prompt, "max_tokens": args["tokens"], "ignore_eos": True}
    request = urllib.request.Request(args["url"], json.dumps(body).encode(), {"Content-Type": "application/json"})
    secrets = secret_headers(args)
    for name, value in (args["headers"] | secrets).items():
        request.add_unredirected_header(name, value)  # a redirect must not take a credential to another host
    reply = fetch(request, args["retry_seconds"], has_secrets=bool(secrets))
    try:
        usage = json.loads(reply)["usage"]
        return {key: int(usage[key]) for key in ("prompt_tokens", "completion_tokens")}
    except (ValueError, KeyError, TypeError):
        raise RequestFailed(args["url"], 200, "answered, but not with a completion that has a token usage") from None


def measure(args: Json) -> Json:
    """Compare the counters before and after one request. Report "busy" if other traffic keeps changing them."""
    counters(args)  # first, so that a wrong port is not taken for a failure of the router that was sent there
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
    return {"usage": usage, "rises": increases, "wrong_address": has_wrong_address(args)}


def run(args: Json, answer: Answer) -> None:
    try:
        answer(measure(args))
    except RequestFailed as failure:
        answer(failure.result)
    except (OSError, ValueError) as error:
        answer({"status": 0, "error": f"{type(error).__name__}: {error}"})
