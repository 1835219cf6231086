"""Harmless policies of the kind that production clusters have. None may make a scenario fail."""

import copy
from collections import Counter

from aiconform.config import DEFAULT_IMAGE
from aiconform.lab.layout import PAUSE_IMAGE
from tests.mutate.fields import split_name
from tests.mutate.trials import POLICY, Trial, rank

SECURITY = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
SMALL = {"requests": {"cpu": "5m", "memory": "16Mi"}, "limits": {"cpu": "500m", "memory": "64Mi"}}
POD_OWNERS = ("Deployment", "Job", "Training")
MOST_RUNS = 3  # few scenarios have a controller make their pods, and each policy on one needs another run
TOGETHER = "all together"
JANITOR = "a janitor deletes Succeeded pods"
DEFAULT_PRIORITY = "a default PriorityClass"
AT_ADMISSION = {}  # by name: the kinds that it changes, and a function that changes an object in place
# These are objects in each new namespace.
IN_NAMESPACES = {
    "a LimitRange sets default requests and limits": (
        "limitranges",
        {
            "limits": [
                {
                    "type": "Container",
                    "default": {"cpu": "1", "memory": "512Mi", "ephemeral-storage": "1Gi"},
                    "defaultRequest": {"cpu": "10m", "memory": "32Mi", "ephemeral-storage": "10Mi"},
                }
            ]
        },
    ),
    "a ResourceQuota": ("resourcequotas", {"hard": {"pods": "200", "services": "50", "requests.memory": "40Gi"}}),
}
# The autoscaling scenario cannot be judged with this, which would hide what the other policies do to it.
ONLY_ALONE = "minReplicas is at least 2"


def policy(name, *kinds):
    def register(change):
        AT_ADMISSION[name] = (kinds or ("Pod",), change)

    return register


def _add(parent, key, *items):
    parent.setdefault(key, []).extend(items)


def _helper(name, image=PAUSE_IMAGE, **rest):
    return {"name": name, "image": image, "securityContext": SECURITY, "resources": SMALL, **rest}


@policy("cost labels", "Pod", "Deployment", "Service", "ResourceClaim", "HTTPRoute", "Training", "Gang")
def _(obj):
    obj["metadata"].setdefault("labels", {}).update({"cost-center": "ml", "example.com/team": "research"})


@policy("audit annotations", "Pod", "Service", "ResourceClaim", "HorizontalPodAutoscaler", "ComposabilityRequest")
def _(obj):
    obj["metadata"].setdefault("annotations", {})["example.com/created-by"] = "someone"


@policy("a sidecar before the pod's containers")
def _(pod):
    pod["spec"]["containers"].insert(0, _helper("mesh-proxy"))


@policy("a native sidecar")
def _(pod):
    _add(pod["spec"], "initContainers", _helper("log-shipper", restartPolicy="Always"))


@policy("an init container")
def _(pod):
    setup = _helper("fetch-secrets", DEFAULT_IMAGE, command=["sh", "-c", ":"])
    pod["spec"].setdefault("initContainers", []).insert(0, setup)


@policy("default tolerations")
def _(pod):
    _add(pod["spec"], "tolerations", {"key": "example.com/spot", "operator": "Exists", "effect": "NoSchedule"})


@policy("imagePullPolicy is Never")  # the lab has no registry, so it cannot be Always
def _(pod):
    for container in pod["spec"]["containers"]:
        container["imagePullPolicy"] = "Never"


@policy("a pull secret")
def _(pod):
    _add(pod["spec"], "imagePullSecrets", {"name": "company-registry"})


@policy("proxy variables")  # nothing listens on the proxy's port, and the cluster's own addresses are exempt
def _(pod):
    values = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), "http://127.0.0.1:3128")
    values |= dict.fromkeys(("NO_PROXY", "no_proxy"), "localhost,.svc,.cluster.local,10.0.0.0/8,192.168.0.0/16")
    for container in pod["spec"]["containers"]:
        _add(container, "env", *({"name": name, "value": value} for name, value in values.items()))


@policy("a time zone variable before the others")
def _(pod):
    for container in pod["spec"]["containers"]:
        container.setdefault("env", []).insert(0, {"name": "TZ", "value": "JST-9"})


@policy("a CA bundle volume")
def _(pod):
    _add(pod["spec"], "volumes", {"name": "company-ca", "configMap": {"name": "kube-root-ca.crt"}})
    for container in pod["spec"]["containers"]:
        _add(container, "volumeMounts", {"name": "company-ca", "mountPath": "/etc/company-ca", "readOnly": True})


@policy("a hardened securityContext")
def _(pod):
    pod["spec"].setdefault("securityContext", {}).update(fsGroup=2000, runAsGroup=2000)
    for container in pod["spec"]["containers"]:
        hardened = {"privileged": False, "runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
        container.setdefault("securityContext", {}).update(hardened)


@policy("a CPU limit and twice the memory limit")
def _(pod):
    for container in pod["spec"]["containers"]:
        limits = container.setdefault("resources", {}).setdefault("limits", {})
        limits.setdefault("cpu", "2")
        if limits.get("memory") == "256Mi":
            limits["memory"] = "512Mi"


@policy("a topology spread constraint")
def _(pod):
    spread = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway"}
    _add(pod["spec"], "topologySpreadConstraints", spread | {"labelSelector": {}})


@policy("a preferred node affinity")
def _(pod):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-2"]}]}
    affinity = pod["spec"].setdefault("affinity", {}).setdefault("nodeAffinity", {})
    _add(affinity, "preferredDuringSchedulingIgnoredDuringExecution", {"weight": 50, "preference": term})


@policy("a nodeSelector that every node matches")
def _(pod):
    pod["spec"].setdefault("nodeSelector", {})["kubernetes.io/arch"] = "amd64"


@policy("ndots is 2")
def _(pod):
    _add(pod["spec"].setdefault("dnsConfig", {}), "options", {"name": "ndots", "value": "2"})


@policy("a termination grace period of at least 3 s")
def _(pod):
    pod["spec"]["terminationGracePeriodSeconds"] = max(pod["spec"].get("terminationGracePeriodSeconds", 30), 3)


@policy("a size limit for emptyDir volumes")
def _(pod):
    for volume in pod["spec"].get("volumes", []):
        if "emptyDir" in volume:
            volume["emptyDir"].setdefault("sizeLimit", "100Mi")


@policy("a short revision history", "Deployment")
def _(deployment):
    deployment["spec"].update(revisionHistoryLimit=2, progressDeadlineSeconds=300)


@policy(ONLY_ALONE, "HorizontalPodAutoscaler")
def _(autoscaler):
    autoscaler["spec"]["minReplicas"] = max(autoscaler["spec"].get("minReplicas", 1), 2)


@policy("scaling up by one pod at a time", "HorizontalPodAutoscaler")
def _(autoscaler):
    rules = {"policies": [{"type": "Pods", "value": 1, "periodSeconds": 2}], "stabilizationWindowSeconds": 2}
    autoscaler["spec"].setdefault("behavior", {})["scaleUp"] = rules


@policy("finished Jobs are deleted after a minute", "Job")
def _(job):
    job["spec"].setdefault("ttlSecondsAfterFinished", 60)


@policy("a request timeout on routes", "HTTPRoute")
def _(route):
    for rule in route["spec"]["rules"]:
        rule.setdefault("timeouts", {"request": "120s"})


@policy("a response header on routes", "HTTPRoute")
def _(route):
    modifier = {"add": [{"name": "X-Content-Type-Options", "value": "nosniff"}]}
    for rule in route["spec"]["rules"]:
        _add(rule, "filters", {"type": "ResponseHeaderModifier", "responseHeaderModifier": modifier})


def applied(name, obj):
    """Return a copy of the object as the named policy leaves it."""
    obj = copy.deepcopy(obj)
    kinds, change = AT_ADMISSION.get(name, ((), None))
    if obj["kind"] in kinds:
        change(obj)
    return copy.deepcopy(obj)


def plan(healthy, seed):
    """Return the trials: each policy alone on scenarios with each kind that it changes, and all on every scenario."""
    kinds_of = {
        title: {obj["kind"] for obj in objects if split_name(obj["metadata"].get("name", ""))[0]}
        for title, objects in healthy.items()
    }
    trials = []
    used = Counter()

    def add(name, title, *everywhere):
        how = {"policy": name, "everywhere": list(everywhere)}
        trials.append(Trial(f"{name} | {title}", POLICY, [title], how))
        used[title] += 1

    def least_used(name, kinds):
        fitting = [title for title in healthy if kinds_of[title].intersection(kinds)]
        fitting = [title for title in fitting if all(trial.id != f"{name} | {title}" for trial in trials)]
        return sorted(fitting, key=lambda title: (used[title], rank(seed, f"{name} {title}")))[:1]

    singly = {JANITOR: ("Pod",)} | {name: kinds for name, (kinds, _) in AT_ADMISSION.items()}
    for name, kinds in singly.items():
        for kind in kinds:
            for title in least_used(name, [kind]):
                add(name, title)
    for name in (name for name, kinds in singly.items() if "Pod" in kinds):
        for title in least_used(name, POD_OWNERS):
            if used[title] < MOST_RUNS:
                add(name, title)
    for name in (*IN_NAMESPACES, DEFAULT_PRIORITY):
        for some in (["Pod"], ["Gang"], POD_OWNERS):
            for title in least_used(name, some):
                add(name, title, name)
    together = [name for name in (*AT_ADMISSION, *IN_NAMESPACES, DEFAULT_PRIORITY, JANITOR) if name != ONLY_ALONE]
    for title in healthy:
        add(TOGETHER, title, *together)
    return trials
