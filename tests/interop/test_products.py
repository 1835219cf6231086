import contextlib
import re

import pytest

from aiconform.documents import overlay
from tests.interop.checks import CHECKS
from tests.support import aiconform

# Real controllers are slower than the stand-ins, and Ray much slower.
PATIENT = {"podStart": 180, "gang": 45, "reconcile": 60, "discovery": 90, "metric": 60, "release": 60, "grace": 12}


@pytest.mark.parametrize("check", CHECKS, ids=lambda c: re.sub(r"\W+", "-", f"{c.product} {c.requirement} {c.state}"))
def test_verdict(lab, present, check):
    if check.product not in present:
        pytest.skip(f"{check.product} is absent")
    with contextlib.ExitStack() as stack:
        for change in check.changes:
            stack.enter_context(change(lab))
        result = lab.run(check.requirement, config=overlay({"timeouts": PATIENT}, check.config), bare=True)
    # Finalizers need their controller back.
    aiconform("cleanup", "--run", result.report["runId"], "--kubeconfig", lab.status("kubeconfig"), check=True)

    requirement = result.requirement(check.requirement)
    (decider,) = [product["name"] for product in requirement["products"] if product["decided"]]
    assert (decider.partition(" (")[0], requirement["verdict"]) == (check.decider or check.product, check.verdict), (
        result.output
    )
    assert result.status == {"passed": 0, "failed": 1, "inconclusive": 3}[check.verdict]
    assert re.search(check.reason, "\n".join([requirement["reason"], *requirement["findings"]])), result.output
    for name in check.breaks:
        assert result.scenarios(check.requirement)[name]["outcome"] == "failed", result.output
    if check.text:
        (log,) = (result.folder / check.requirement).glob("*-conformance.log")
        assert re.search(check.text, log.read_text()), log.read_text()
