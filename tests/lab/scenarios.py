"""Short scenarios for `run --scenario`, and assertions on runs of them.

A requirement that ran in part is never `passed`, so these look at the outcomes of scenarios.
"""

ACCESS = "secure_accelerator_access"

NO_POD = "dra_support/The DRA API is served"
DRA_POD = "dra_support/A container opens the very device"
PLUGIN_POD = f"{ACCESS}/A holder opens exactly what it was granted (device plugin)"
NO_REQUEST = f"{ACCESS}/A pod that asked for nothing gets nothing (device plugin)"
ROUTING = "ai_inference/Requests are routed by an OpenAI header"
GANG_STARTS = "gang_scheduling/A gang that has room starts"
GANG_WAITS = "gang_scheduling/A gang waits whole until"
NODE_SCALING = "cluster_autoscaling/"
POD_SCALING = "pod_autoscaling/Replicas that hold accelerators"
DEVICE_METRICS = "accelerator_metrics/Every device has utilisation"
SERVICE_METRICS = "ai_service_metrics/A counter rises"
RECONCILING = "robust_controller/A resource is reconciled"

# One for each MUST but cluster_autoscaling, which starts a node.
EACH_MUST = [DRA_POD, NO_REQUEST, ROUTING, GANG_STARTS, POD_SCALING, DEVICE_METRICS, SERVICE_METRICS, RECONCILING]


def by_title(result):
    """Return a run's scenarios by `<id>/<name>`."""
    requirements = result.report["requirements"]
    return {f"{entry['id']}/{one['name']}": one for entry in requirements for one in entry["scenarios"]}


def scenario(result, text):
    """Return the one scenario whose title contains the text."""
    found = [one for title, one in by_title(result).items() if text in title]
    assert len(found) == 1, result.output
    return found[0]


def observed(result, text):
    """Return what that scenario observed, a line each."""
    return "\n".join(line for step in scenario(result, text)["steps"] for line in step["observed"])


def assert_passed(result, *texts):
    """Assert that the scenarios with these texts passed, or with none given, that all did."""
    chosen = [scenario(result, text) for text in texts] or list(by_title(result).values())
    assert chosen, result.output
    assert {one["name"]: one["reason"] for one in chosen if one["outcome"] != "passed"} == {}, result.output


def assert_inconclusive(result, reason):
    """Assert that every requirement of the run has a scenario that is inconclusive for this reason."""
    assert result.status == 3, result.output
    assert set(result.verdicts().values()) == {"inconclusive"}, result.output
    for name in result.verdicts():
        reasons = [one["reason"] for one in result.scenarios(name).values() if one["outcome"] == "inconclusive"]
        assert any(reason in said for said in reasons), f"{name}: {reasons}"
