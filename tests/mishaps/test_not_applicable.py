"""A config that says that the platform has no node autoscaler, on a cluster that may show one."""

from datetime import UTC, datetime

import pytest
from junitparser import JUnitXml

from tests.mishaps import runs
from tests.strictness import FEATURES

CONFIG = {"notApplicable": {"cluster_autoscaling": "There is none."}}


@pytest.mark.parametrize(("status", "findings"), [(200, 1), (404, 0), (403, 0)])
def test_an_installed_autoscaler_is_a_finding(server, kubeconfig, status, findings):
    annotations = {"cluster-autoscaler.kubernetes.io/last-updated": f"{datetime.now(UTC):%F %T} +0000 UTC"}
    response = (status, {"metadata": {"annotations": annotations}})
    server.decide = lambda request: response if request.path.endswith("/cluster-autoscaler-status") else None
    result = runs.run(kubeconfig, "-r", "cluster_autoscaling", config=CONFIG)
    requirement = result.requirement("cluster_autoscaling")
    assert (requirement["verdict"], len(requirement["findings"])) == ("not-applicable", findings)
    assert ("Cluster Autoscaler is installed" in " ".join(result.output.split())) is bool(findings)
    (suite,) = JUnitXml.fromfile(result.folder / "junit.xml")
    expected = [(f"cluster_autoscaling/{spec.name}", True) for spec in FEATURES["cluster_autoscaling"].scenarios]
    assert [(case.name, case.is_skipped) for case in suite] == expected
