"""A stand-in inference engine with a prefill and a decode phase. It counts tokens, and runs no model."""

import json
import socket
import urllib.request

from . import kit
from .kit import Json, api

IS_DECODE = socket.gethostname().startswith("decode")
DEPLOYMENTS = "/apis/apps/v1/namespaces/lab-system/deployments"
PREFILL = "http://prefill.lab-system.svc:443/prefill"
tokens = {"prompt": 0, "generated": 0, "handed": 0}


def _prefill(request: Json, prompt: int) -> None:
    """Have a prefill pod process the prompt, and count its tokens as transferred."""
    faults = kit.faults()
    if "disaggregation-skips-prefill" not in faults:
        handed = request if "disaggregation-mirrors" in faults else request | {"max_tokens": 1}
        urllib.request.urlopen(PREFILL, json.dumps(handed).encode(), timeout=10).close()
        if "disaggregation-recomputes" not in faults:
            tokens["handed"] += prompt


def answer(path: str, request: Json) -> Json | str:
    """Answer a scrape, a client's completion request, or the request that a decode pod makes of prefill."""
    if path == "/metrics":
        return "".join(f'engine_{kind}_tokens_total{{model="any"}} {count}\n' for kind, count in tokens.items())
    prompt = len(request["prompt"].split())
    if path == "/v1/completions":
        _prefill(request, prompt)
    tokens["prompt"] += prompt
    tokens["generated"] += request["max_tokens"]
    return {"usage": {"prompt_tokens": prompt, "completion_tokens": request["max_tokens"]}}


def turn() -> None:
    """Copy prefill's replica count to decode, while the fault disaggregation-scales-together is active."""
    if IS_DECODE and "disaggregation-scales-together" in kit.faults():
        api(f"{DEPLOYMENTS}/decode/scale", "PATCH", {"spec": api(f"{DEPLOYMENTS}/prefill/scale")["spec"]})


if __name__ == "__main__":
    kit.serve(8443, answer, tls=False)
    kit.forever(turn, 0.5)
