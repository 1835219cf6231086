"""Gang schedulers."""

import re

import yaml

from aiconform.lab.layout import MANIFESTS
from tests.interop.breakage import having, reconfigured, refusing, without_webhooks
from tests.interop.checks.base import (
    COSCHEDULING,
    DEPLOYMENTS,
    KAI,
    KUEUE,
    VOLCANO,
    YUNIKORN,
    Check,
    add,
    healthy,
    idle,
    sooner,
)


def dropping(pattern):
    return lambda text: re.sub(pattern, "", text)


SPLIT = "1 of 2 workers were scheduled .* for only one|a gang stays scheduled in part"
BY_QUOTA_ALONE = (
    "has quota but lacks devices holds nothing: Kueue admits by quota alone.*\n"
    ".*when its quota exceeds the real capacity: at least 1 of 2 workers were scheduled"
)
KUEUE_API = {"apiVersion": "kueue.x-k8s.io/v1beta1", "metadata": {"name": "theirs"}}
QUOTAS = {"cpu": "4", "memory": "8Gi", "aiconform.example/sim": "5"}
FLAVOR = {"name": "theirs", "resources": [{"name": name, "nominalQuota": quota} for name, quota in QUOTAS.items()]}
QUEUE = {"namespaceSelector": {}, "resourceGroups": [{"coveredResources": list(QUOTAS), "flavors": [FLAVOR]}]}
THEIR_QUEUE = having(KUEUE_API | {"kind": "ResourceFlavor"}, KUEUE_API | {"kind": "ClusterQueue", "spec": QUEUE})
LAB_DEVICE = yaml.safe_load((MANIFESTS / "aiconform.yaml").read_text())["accelerators"][0]
DRA_ONLY = {"accelerators": [LAB_DEVICE | {"resources": []}]}
IN_THEIR_QUEUE = {"products": {"kueue": {"queue": "theirs"}}}

add(
    KUEUE,
    "gang_scheduling",
    {"use": {"gang": "kueue"}},
    healthy(BY_QUOTA_ALONE),
    Check("only DRA", [], "passed", config=DRA_ONLY),
    Check("an existing queue", [THEIR_QUEUE], "passed", config=IN_THEIR_QUEUE),
    Check("an existing queue and only DRA", [THEIR_QUEUE], "passed", config=IN_THEIR_QUEUE | DRA_ONLY),
    Check("a mistyped queue", [], "inconclusive", "there is no ClusterQueue theirs", IN_THEIR_QUEUE),
    idle(KUEUE),
    Check("webhooks removed", [without_webhooks("kueue")], "inconclusive", "webhook does not suspend a queued Job"),
    Check(
        "cannot admit",
        [refusing("kueue.x-k8s.io", "workloads")],
        "failed",
        "has enough capacity does not start",
        sooner(gang=10),
    ),
)
GANG_OFF = dropping(r" *- name: gang\n( +enable.*\n)*")
add(
    VOLCANO,
    "gang_scheduling",
    {"use": {"gang": "volcano"}},
    healthy(),
    Check("only DRA", [], "passed", config=DRA_ONLY),
    Check("an existing queue", [], "passed", config={"products": {"volcano": {"queue": "default"}}}),
    idle(VOLCANO),
    Check("webhooks removed", [without_webhooks("volcano")], "passed"),
    Check(
        "gang plugin off",
        [reconfigured("volcano-scheduler-configmap", GANG_OFF, DEPLOYMENTS[VOLCANO])],
        "failed",
        SPLIT,
    ),
)
add(KAI, "gang_scheduling", {"use": {"gang": "kai"}}, healthy(), idle(KAI))
PLUGIN_OFF = dropping(r" *- name: (Coscheduling|PrioritySort)\n")  # the second is off only in favour of the first
add(
    COSCHEDULING,
    "gang_scheduling",
    {"use": {"gang": "coscheduling"}},
    healthy(),
    idle(COSCHEDULING),
    Check(
        "gang plugin off", [reconfigured("scheduler-config", PLUGIN_OFF, DEPLOYMENTS[COSCHEDULING])], "failed", SPLIT
    ),
)
add(YUNIKORN, "gang_scheduling", {"use": {"gang": "yunikorn"}}, healthy())
