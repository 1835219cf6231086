"""llm-d's simulator and routing sidecar, as tests/interop/llm-d.yaml deploys them, with the config in the docs."""

import contextlib
import json
import re

import yaml

from tests.interop.checks.base import LLM_D, Check, add, healthy
from tests.support import ROOT

KEY = "disaggregatedInference"
HEADER = "x-prefiller-host-port"
REQUEST = "One request passes through both phases"
BYPASSED = r"the prefill pods counted 0 of the prompt's \d+ tokens.* wrong request header"
(EXAMPLE,) = re.findall(rf"(?s)```yaml\n({KEY}:.*?)```", (ROOT / "docs/reference/configuration.md").read_text())
DOCUMENTED = yaml.safe_load(EXAMPLE)


@contextlib.contextmanager
def around_the_sidecar(lab):
    """The Service leads straight to decode's model server, which ignores the header."""

    def send_to(port):
        patch = {"spec": {"ports": [{"port": 8000, "targetPort": port}]}}
        lab.kubectl("patch", "-n", "llm-d", "service/decode", "--type=merge", "-p", json.dumps(patch))

    send_to(8001)
    try:
        yield
    finally:
        send_to(8000)


def configured(state, verdict, reason, **settings):
    """A check of the healthy deployment with another config. Scaling does not depend on it."""
    return Check(state, [], verdict, reason, {KEY: settings | {"mayScale": False}})


add(
    LLM_D,
    "disaggregated_inference",
    DOCUMENTED,
    healthy("2 of 2 scenarios passed"),
    Check("prefill bypassed", [around_the_sidecar], "failed", BYPASSED, breaks=(REQUEST,)),
    configured("header from a Secret", "passed", "", headers={HEADER: "prefill.llm-d.svc:8000"}),
    configured("empty header", "failed", BYPASSED, headers={HEADER: ""}),
    configured("wrong port in the header", "inconclusive", "nothing listens", headers={HEADER: "127.0.0.1:8002"}),
    configured("wrong prefill port", "inconclusive", r":8001/metrics gave no HTTP reply", prefill={"port": 8001}),
    configured("wrong model", "inconclusive", "HTTP 404.* does not exist", model="other"),
)
