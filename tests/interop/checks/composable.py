"""CoHDI's operator of composable devices, on the lab's simulated fabric."""

import yaml

from aiconform.lab.layout import MANIFESTS
from tests.interop.breakage import faults, refusing, stopped, without_webhooks
from tests.interop.checks.base import COHDI, DEPLOYMENTS, IDLE, Check, add, sooner
from tests.interop.checks.fabric import on_the_fabric

DEVICES = yaml.safe_load((MANIFESTS / "aiconform.yaml").read_text())["composable"]["devices"]
NAMED = "A request for a named node attaches there, and deleting it detaches"
CONFLICTS = "Conflicting requests are refused by the operator's own webhook"
ALL_BUT_CONCURRENT = ("A request", "With no node", "Growing", "Each declared", CONFLICTS, "An unknown type")
# A run of some scenarios is inconclusive at best. Its reason goes on if one of them did not pass.
THE_REST_PASSED = r"of its scenarios, so it cannot pass\Z"
NO_WEBHOOK = without_webhooks("vcomposabilityrequest")
STOPPED = stopped(DEPLOYMENTS[COHDI])


def broken(state, changes, verdict, reason, scenario=NAMED, config=None):
    """Run one scenario, since a request that is stuck keeps the later ones from making theirs."""
    breaks = (scenario,) if verdict == "failed" else ()
    config = config or sooner(attach=40)  # the operator looks again every 30 s
    return Check(state, [on_the_fabric, *changes], verdict, reason, config, breaks, scenarios=(scenario,))


add(
    COHDI,
    "composable_devices",
    {"composable": {"attach": True, "devices": DEVICES}, "timeouts": {"attach": 120}},
    Check("healthy", [on_the_fabric], "inconclusive", f"left out 1 {THE_REST_PASSED}", scenarios=ALL_BUT_CONCURRENT),
    # The operator has races, which docs/reference/compatibility.md describes. Nothing else may fail this.
    Check(
        "concurrent updates",
        [on_the_fabric],
        "inconclusive or failed",
        rf"{THE_REST_PASSED}|has size \d, but is Running with \d device|the change per node is .node-2: [2-9]",
        {"timeouts": {"grace": 45}},  # the default, within which the operator looks at the request again
        scenarios=("Concurrent updates",),
    ),
    broken(
        "the fabric attaches nothing",
        [faults("composable-attaches-nothing")],
        "failed",
        "was not fulfilled, and reports no error.* Attaching on node-2",
    ),
    broken(
        "the fabric never detaches",
        [faults("composable-never-detaches")],
        "failed",
        "did not finish deleting.* Detaching on node-2",
    ),
    broken(
        "a mistyped model",
        [],
        "inconclusive",
        "error while attaching.* no spare gpu of model typo",
        config={"composable": {"devices": [DEVICES[0] | {"model": "typo"}]}} | sooner(attach=10),
    ),
    broken(
        "cannot detach after shrinking",
        [refusing("resource.k8s.io", "devicetaintrules")],
        "inconclusive",
        "error while detaching a device: failed to create DeviceTaintRule",
        "Growing and shrinking a request changes what pods can open",
    ),
    broken("webhook removed", [NO_WEBHOOK], "failed", "which its webhook should reject", CONFLICTS),
    broken("controller stopped", [STOPPED], "inconclusive", "failed calling webhook"),
    broken("controller stopped and webhook removed", [NO_WEBHOOK, STOPPED], "inconclusive", IDLE),
)
