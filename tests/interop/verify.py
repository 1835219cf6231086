"""Runs one check: breaks the product, runs the suite, puts things back, and compares the verdict."""

import contextlib
import re

from aiconform.documents import overlay
from tests.support import aiconform


def decider(requirement):
    """Return the name of the product that decided a requirement, without that of its instance."""
    (name,) = [product["name"] for product in requirement["products"] if product["decided"]]
    return name.partition(" (")[0]


def _gateway_class(requirement):
    """Return the one GatewayClass that the scenarios used."""
    steps = [step for scenario in requirement["scenarios"] for step in scenario["steps"]]
    observed = "\n".join(line for step in steps for line in step["observed"])
    (name,) = set(re.findall(r"every scenario uses GatewayClass ([\w.-]+)", observed))
    return name


def verify(lab, check, config, **options):
    """`config` goes under the check's own. `options` are those of `lab.run`."""
    options.setdefault("scenarios", check.scenarios)
    with contextlib.ExitStack() as stack:
        for change in check.changes:
            stack.enter_context(change(lab))
        result = lab.run(check.requirement, config=overlay(config, check.config), **options)
    # Finalizers need their controller back.
    aiconform("cleanup", "--run", result.report["runId"], "--kubeconfig", lab.status("kubeconfig"), check=True)

    requirement = result.requirement(check.requirement)
    if check.gateway_class:
        assert re.fullmatch(check.gateway_class, _gateway_class(requirement)), result.output
    elif check.requirement == "disaggregated_inference":  # it tries no products, and tests the one in the config
        assert check.product in [product["name"] for product in result.report["platform"]["products"]]
    elif check.requirement != "composable_devices":  # the report does not name the operator behind that API
        assert decider(requirement) == (check.decider or check.product), result.output
    assert requirement["verdict"] in check.verdict.split(" or "), result.output
    assert result.status == {"passed": 0, "failed": 1, "inconclusive": 3}[requirement["verdict"]]
    assert re.search(check.reason, "\n".join([requirement["reason"], *requirement["findings"]])), result.output
    for name in check.breaks:
        assert result.scenarios(check.requirement)[name]["outcome"] == "failed", result.output
    if check.text:
        (log,) = (result.folder / check.requirement).glob("*-conformance.log")
        assert re.search(check.text, log.read_text()), log.read_text()
