"""Several products for one requirement, and the parts of providers that need no cluster."""

import itertools
import json
from types import SimpleNamespace

import pytest

from aiconform.config import Config
from aiconform.providers.monitoring import Configured
from aiconform.providers.monitoring.prometheus_operator import Placement, PrometheusOperator, placement
from aiconform.report import evidence, junit
from aiconform.report.model import Report, Scenario
from aiconform.runner.selection import Selected
from aiconform.runner.verdicts import judge_products
from tests.support import ROOT
from tests.test_reports import report

STATES = ("passed", "failed", "inconclusive", "idle")


def judged(stand_ins=(), **states):
    tried = {
        name: [
            Scenario(
                name=f"s{n}", product=name, outcome=state.replace("idle", "inconclusive"), no_controller=state == "idle"
            )
            for n, state in enumerate(outcomes.split())
        ]
        for name, outcomes in states.items()
    }
    return judge_products(Selected("gang_scheduling", "MUST", True), tried, stand_ins, strict=False)


@pytest.mark.parametrize("states", list(itertools.product(STATES, repeat=3)))
def test_one_product_is_enough_and_only_all_that_run_can_fail_a_platform(states):
    requirement = judged(**dict(zip("abc", states, strict=True)))
    assert (requirement.verdict == "passed") == ("passed" in states)
    assert (requirement.verdict == "failed") == (set(states) - {"idle"} == {"failed"})
    assert sum(product.decided for product in requirement.products) == 1
    assert len(requirement.findings) == 3 - max(states.count("passed"), 1)


def test_a_pass_is_never_pieced_together_from_two_products():
    assert judged(a="passed failed", b="failed passed").verdict == "failed"
    mixed = [Scenario(name=product, product=product, outcome="passed") for product in "ab"]
    assert judge_products(Selected("gang_scheduling", "MUST", True), {"": mixed}, (), False).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("real", "verdict"), [("failed", "failed"), ("inconclusive", "inconclusive"), ("idle", "passed")]
)
def test_a_stand_in_never_covers_for_a_real_product_that_runs(real, verdict):
    assert judged(["lab"], real=real, lab="passed").verdict == verdict


def test_reports_say_which_were_tried_and_which_decided():
    one = judged(Kueue="failed", Volcano="passed")
    page, xml = evidence.render(report(one), one), junit.render(report(one), [one]).decode()
    assert "Products tried: Kueue (failed), Volcano (passed, decided)" in page
    assert "## s0 (Kueue, not used for the verdict)" in page
    assert 'value="Kueue (failed), Volcano (passed, decided)"' in xml
    assert "<failure" not in xml


def test_a_report_that_names_no_products_still_opens_whole():
    stored = json.loads((ROOT / "tests/report-v1.json").read_text())
    assert Report.model_validate(stored).model_dump(mode="json", exclude_unset=True) == stored


ANY, RELEASE = {}, {"matchLabels": {"release": "stack"}}
TERMS = [
    ("team", "In", ["ml", "web"]),
    ("scraped", "Exists", None),
    ("tier", "NotIn", ["x"]),
    ("off", "DoesNotExist", None),
]
EXPRESSIONS = {"matchExpressions": [dict(zip(("key", "operator", "values"), term, strict=True)) for term in TERMS]}


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, None),
        ({"podMonitorSelector": RELEASE, "podMonitorNamespaceSelector": ANY}, ("pod", {"release": "stack"}, None, {})),
        ({"podMonitorSelector": ANY}, ("pod", {}, "home", {})),
        (
            {"podMonitorSelector": ANY, "serviceMonitorSelector": ANY, "serviceMonitorNamespaceSelector": EXPRESSIONS},
            ("service", {}, None, {"team": "ml", "scraped": "true"}),
        ),
        (
            {
                "podMonitorSelector": ANY,
                "podMonitorNamespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "n"}},
            },
            ("pod", {}, "n", {}),
        ),
    ],
)
def test_a_monitor_goes_where_prometheus_looks(spec, expected):
    assert placement({"metadata": {"namespace": "home"}, "spec": spec}) == (expected and Placement(*expected))


def test_the_namespace_gets_no_label_that_hides_it_from_another_prometheus():
    workspace, label = SimpleNamespace(config=Config()), "openshift.io/cluster-monitoring"
    selectors = [
        {"matchLabels": {label: "true", "harmless": "yes"}},
        {"matchExpressions": [{"key": label, "operator": "NotIn", "values": ["true"]}]},
    ]
    specs = [{"spec": {"podMonitorSelector": ANY, "podMonitorNamespaceSelector": selector}} for selector in selectors]
    both = Configured(workspace, [PrometheusOperator(workspace, spec) for spec in specs])
    assert both.namespace_labels() == {"harmless": "yes"}
