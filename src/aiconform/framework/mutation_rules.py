"""Says what it means for a scenario's outcome when the cluster changes a field of one of its objects."""

import json
import re
from dataclasses import dataclass
from enum import Enum, auto

from aiconform.kube.differences import Difference
from aiconform.kube.objects import Json, requests_accelerator


class Effect(Enum):
    """What a changed field does to the outcome."""

    DEFAULT = auto()  # the API server filled it in, so it is not even shown
    HARMLESS = auto()  # it is shown in the evidence
    PRECONDITION = auto()  # it may explain a failure, so the scenario cannot fail
    ATTEMPT = auto()  # the scenario did not try what it meant to, so it can neither pass nor fail
    UNDER_TEST = auto()  # the change is itself the platform's behaviour, so the scenario fails


@dataclass(frozen=True)
class Rule:
    """The effect of a change to the fields that match a pattern. The other attributes narrow the rule."""

    effect: Effect
    field: str
    kinds: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()
    value: str = ""  # a pattern for the stored value, as JSON
    only_without_accelerator: bool = False

    def applies(self, difference: Difference, stored: Json, requirement: str) -> bool:
        return bool(
            re.search(self.field, difference.field)
            and (not self.kinds or stored["kind"] in self.kinds)
            and (not self.requirements or requirement in self.requirements)
            and re.search(self.value, json.dumps(difference.stored))
            and not (self.only_without_accelerator and _has_accelerator(difference.field, stored))
        )


def _has_accelerator(field: str, pod: Json) -> bool:
    """Return whether the container that a field is in requests an accelerator. For any other field, it is the pod."""
    for container in [*pod["spec"]["containers"], *pod["spec"].get("initContainers", [])]:
        if f"ontainers[{container['name']}]." in field:
            claims = container.get("resources", {}).get("claims")
            return requests_accelerator({"spec": {"containers": [container], "resourceClaims": claims}})
    return requests_accelerator(pod)


# A pod's own placement is judged by the node that it gets, and not by these rules.
PLACEMENT = re.compile(r"^spec\.(nodeSelector|affinity|tolerations|schedulingGates|topologySpreadConstraints)\b")
CLAIMS = ("ResourceClaim", "ResourceClaimTemplate")
HPA = ("HorizontalPodAutoscaler", "ScaledObject")
CLAIMING = ("dra_support", "dra_partitionable_devices", "high_performance_networking")
ISOLATION = ("secure_accelerator_access", "workload_sandboxing")
ROUTING = ("ai_inference", "advanced_inference_ingress")
# The objects whose fields say what a scenario tries. Any other kind only sets the scene.
ATTEMPT_KINDS = (
    "Pod",
    "ConfigMap",
    "Deployment",
    "Job",
    "HTTPRoute",
    "InferencePool",
    "PodGroup",
    "ComposabilityRequest",
    *CLAIMS,
    *HPA,
)

_DEFAULTS = (
    r"\.(dnsPolicy|serviceAccount|serviceAccountName|priority|preemptionPolicy|terminationMessage\w+|imagePullPolicy"
    r"|protocol|defaultMode|fieldRef\.apiVersion|resources\.requests\[\S+/\S+\])$"
    r"|^spec\.(clusterIPs?|ipFamil\w+|internalTrafficPolicy|sessionAffinity|type|ports\[\w+\]\.targetPort)$"
    r"|^spec\.(strategy|revisionHistoryLimit|progressDeadlineSeconds|manualSelector|podReplacementPolicy|suspend)\b"
    r"|(labels|matchLabels|annotations)\[(batch\.kubernetes\.io/.*|controller-uid|job-name|pod-template-hash)\]$"
    r"|labels\[topology\.kubernetes\.io/|env\[JOB_COMPLETION_INDEX\]$|^spec\.hostname$"
)

# For a field that was not sent. The first rule that applies decides; with none, the addition is harmless.
_ADDED = (
    Rule(Effect.PRECONDITION, r"^spec\.internalTrafficPolicy$", value="Local"),
    Rule(Effect.DEFAULT, _DEFAULTS),
    Rule(Effect.DEFAULT, r"\.schedulerName$", value="default-scheduler"),
    Rule(Effect.DEFAULT, r"\.tolerations\[", value=r"node\.kubernetes\.io/(not-ready|unreachable)"),
    Rule(Effect.ATTEMPT, r"\.nodeName$"),  # the scheduler is under test, and never sees such a pod
    Rule(Effect.ATTEMPT, r"\.args$", ("Pod",)),
    Rule(Effect.ATTEMPT, r"\.volumeMounts\[/aiconform[/\]]", ("Pod",)),  # it covers the probe's program
    Rule(
        Effect.ATTEMPT,
        r"\.volumeMounts\[/dev(?!/(shm|termination|log|fuse|hugepages))[/\]]",
        ("Pod",),
        ISOLATION,
        only_without_accelerator=True,
    ),
    Rule(
        Effect.ATTEMPT, r"\.runtimeClassName$", ("Pod",), ("secure_accelerator_access",), only_without_accelerator=True
    ),
    Rule(  # the container could get a device in this way, and not through its claim
        Effect.ATTEMPT,
        r"\.env\[\w+_VISIBLE_DEVICES\]$",
        ("Pod",),
        ("dra_support", "dra_partitionable_devices"),
        value=r'"value": "(all|\d)',
    ),
    Rule(Effect.PRECONDITION, r"\.activeDeadlineSeconds$", value=r"^\d{1,3}$"),
    Rule(Effect.PRECONDITION, r"\.runtimeClassName$", requirements=("workload_sandboxing",)),
    Rule(Effect.PRECONDITION, r"\.devices\.(requests|constraints)\b", CLAIMS),
    Rule(Effect.PRECONDITION, r"^spec\.metrics\[", HPA),
    Rule(Effect.ATTEMPT, r"^spec\.triggers\[\w+\]$", HPA),
    Rule(Effect.PRECONDITION, r"\.selectPolicy$", HPA, value="Disabled|Min"),
    Rule(Effect.PRECONDITION, r"\.stabilizationWindowSeconds$", HPA, value="[1-9]"),
    Rule(Effect.PRECONDITION, r"\.policies\[", HPA, value=r'"periodSeconds": (?!15\b)'),
    Rule(Effect.PRECONDITION, r"\.tolerance$", HPA),
    Rule(Effect.DEFAULT, r"^spec\.behavior\.", HPA),
    Rule(Effect.PRECONDITION, r"^spec\.selector\b", ("Service", "InferencePool")),
)

# For a field that was sent, and then changed or removed. With no rule, the object's kind decides.
_ALTERED = (
    Rule(Effect.UNDER_TEST, r"^spec\.rules\[\d+\](\.backendRefs|\.matches\[\d+\]\.headers)", ("HTTPRoute",), ROUTING),
    Rule(Effect.UNDER_TEST, r"\.(count|deviceClassName|selectors\[\d+\].*)$", CLAIMS, CLAIMING),
    Rule(
        Effect.UNDER_TEST,
        r"\.(resources\.claims|resourceClaims)\[",
        ("Pod",),
        ("dra_support", "secure_accelerator_access"),
    ),
    Rule(Effect.UNDER_TEST, r"\.(minMember|minCount)$", requirements=("gang_scheduling",)),
    Rule(Effect.PRECONDITION, r"\.(supplementalGroups|backoffLimit)$"),
    # In a template. If there is no such class, its pods are rejected where the suite does not see it.
    Rule(Effect.PRECONDITION, r"^spec\..+\.priorityClassName$"),
    Rule(Effect.HARMLESS, r"\.resources\.(requests|limits)(\.cpu|\.memory|\[ephemeral-storage\])$"),
    Rule(Effect.HARMLESS, r"\.(securityContext|imagePullSecrets)\b"),
    Rule(Effect.HARMLESS, r"\.(imagePullPolicy|terminationGracePeriodSeconds|priorityClassName|suspend)$"),
    Rule(Effect.HARMLESS, r"\.(enableServiceLinks|automountServiceAccountToken)$"),
    Rule(Effect.HARMLESS, r"\.volumes\[\w+\]\.emptyDir\."),
    Rule(Effect.HARMLESS, r"annotations\[\S+/(do-not-disrupt|safe-to-evict|deploymentMode)\]$"),
    Rule(Effect.PRECONDITION, r"\.(nodeSelector|affinity|tolerations)\b"),  # in a template; each pod is judged too
    Rule(Effect.PRECONDITION, r"\.behavior\.", HPA),
    Rule(Effect.PRECONDITION, r"annotations\[prometheus\.io/"),  # Istio points them at its sidecar
    Rule(Effect.PRECONDITION, r"\bmetadata\.labels\b"),
    # The size of a gang or of its quota, in a kind of the scheduler's own.
    Rule(Effect.ATTEMPT, r"^spec\.", requirements=("gang_scheduling",), value=r'^("?\d|null$)'),
)


def _image_name(reference: object) -> str:
    """Return an image's name without its registry, path, tag or digest."""
    return re.split("[:@]", str(reference).rpartition("/")[2])[0]


def _is_weight_of_only_backend(field: str, route: Json) -> bool:
    rule = re.fullmatch(r"spec\.rules\[(\d+)\]\.backendRefs\[.+\]\.weight", field)
    rules = route["spec"].get("rules", []) if rule else []
    return bool(rule and int(rule[1]) < len(rules) and len(rules[int(rule[1])].get("backendRefs", [])) == 1)


def effect_of(difference: Difference, stored: Json, requirement: str) -> Effect:
    """Return what a difference in a stored object means for a scenario of this requirement."""
    if difference.field.endswith(".image") and _image_name(difference.sent) == _image_name(difference.stored):
        return Effect.HARMLESS  # a mirror, or a tag pinned to its digest
    if difference.sent and difference.stored != 0 and _is_weight_of_only_backend(difference.field, stored):
        return Effect.HARMLESS  # it gets every request at any weight above zero
    for rule in _ADDED if difference.is_added else _ALTERED:
        if rule.applies(difference, stored, requirement):
            return rule.effect
    if difference.is_added:
        return Effect.HARMLESS
    return Effect.ATTEMPT if stored["kind"] in ATTEMPT_KINDS else Effect.PRECONDITION
