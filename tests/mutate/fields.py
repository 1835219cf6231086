"""Admission mutants: each changes or drops one field of one object that a scenario creates."""

import copy
import re
from collections import Counter, defaultdict

from tests.mutate.trials import ADMISSION, ONE_CONTROLLER, Trial, rank, requirement_of

OWN_NAME = re.compile(r"(?:aiconform-[0-9a-f]{8}-)?(s[0-9a-f]{6})-(.+)")
SHARED_NAME = re.compile(r"(?:l[0-9a-f]{8}-)?(.+)-[0-9a-f]{8}")  # the first part is the key of a shared lease
SHARED_KINDS = (
    "Pod",
    "ResourceClaim",
    "Service",
    "Gateway",
)  # others serve the whole run
# Cleanup rests on the first few. The others could open the machine to a pod.
UNTOUCHED = re.compile(
    r"apiVersion|kind|metadata|spec|metadata\.(name|namespace|ownerReferences.*)|.*\.(privileged|host[A-Z]).*"
)
# A pod that lands elsewhere or takes more, or a selector that matches more, can break another scenario.
DISTURBING = re.compile(
    r"(?i)affinity|nodeName|nodeSelector|claim|example/sim|spec\.devices\.|replicas|hostnames|parentRefs"
)
# These send thousands of requests, or run one at a time.
SLOWER = {"ai_inference": 8, "advanced_inference_ingress": 3, "composable_devices": 4}
# Their admission mutants cannot share a run with the code mutants of their stand-ins, so they get fewer.
ON_STAND_INS = (
    *ONE_CONTROLLER,
    *("pod_autoscaling", "cluster_autoscaling", "accelerator_metrics", "ai_inference", "disaggregated_inference"),
)
NAMED_LISTS = ("containers", "initContainers", "env", "volumes", "volumeMounts")
PAIRS = (
    ("node-1", "node-2"),
    ("In", "NotIn"),
    ("Never", "OnFailure"),
    ("Exists", "Equal"),
    ("NoSchedule", "NoExecute"),
    ("RuntimeDefault", "Unconfined"),
    ("ExactCount", "All"),
    ("Exact", "RegularExpression"),
    ("AverageValue", "Value"),
    ("TCP", "UDP"),
    ("samenode", "differentnode"),
    ("true", "false"),
)
OPPOSITE = dict(PAIRS) | {second: first for first, second in PAIRS}
QUANTITY = re.compile(r"(\d+)(m|[KMG]i)?")


def _scaled(value, scale):
    if isinstance(value, int):
        return scale(value)
    number, unit = QUANTITY.fullmatch(value).groups("")
    return f"{scale(int(number))}{unit}"


CHANGES = {
    "flip": lambda value: not value,
    "double": lambda value: _scaled(value, lambda number: 2 * number or 1),
    "halve": lambda value: _scaled(value, lambda number: number // 2),
    "swap": lambda value: OPPOSITE[value],
    "misspell": lambda value: f"{value}x",
}


def changes_for(value):
    if isinstance(value, bool):
        return ["drop", "flip"]
    if isinstance(value, int) or (isinstance(value, str) and QUANTITY.fullmatch(value)):
        return ["drop", "double", "halve"]
    if isinstance(value, str):
        return ["drop", "swap" if value in OPPOSITE else "misspell"]
    return ["drop"]


def changed(obj, path, change):
    """Return a copy of the object with the change. It is equal to the object if the change does not fit it."""
    obj = parent = copy.deepcopy(obj)
    try:
        for key in path[:-1]:
            parent = parent[key]
        value = parent[path[-1]]
    except (LookupError, TypeError):
        return obj
    if change == "drop":
        del parent[path[-1]]
    elif change in changes_for(value):
        parent[path[-1]] = CHANGES[change](value)
    return obj


def fields(value, path=(), text=""):
    """Yield the path, its text and the value of each field, at every depth."""
    if isinstance(value, dict):
        children = [(key, f"{text}.{key}".lstrip("."), child) for key, child in value.items()]
    elif isinstance(value, list):
        is_named = path[-1] in NAMED_LISTS
        children = [(n, f"{text}[{child.get('name', n) if is_named else n}]", child) for n, child in enumerate(value)]
    else:
        return
    for key, child_text, child in children:
        yield (*path, key), child_text, child
        yield from fields(child, (*path, key), child_text)


def split_name(name):
    """Return the scenario's prefix, or None for a shared object, and the part of the name that every run keeps."""
    if own := OWN_NAME.fullmatch(name):
        return own[1], own[2]
    shared = SHARED_NAME.fullmatch(name)
    return None, shared[1] if shared else None


def candidates(healthy):
    """Yield each possible mutant, with its field apart from list items, and the object that it changes.

    `healthy` has the objects that each passing scenario applied, by the scenario's title.
    """
    users = defaultdict(set)  # by kind and name, the requirements that use a shared object
    for title, objects in healthy.items():
        for obj in objects:
            users[obj["kind"], split_name(obj["metadata"].get("name", ""))].add(requirement_of(title))
    for title, objects in healthy.items():
        requirement = requirement_of(title)
        for obj in objects:
            prefix, name = split_name(obj["metadata"].get("name", ""))
            if "apiVersion" not in obj or not name or not (prefix or obj["kind"] in SHARED_KINDS):
                continue
            scenarios = [title] if prefix else [other for other in healthy if requirement_of(other) == requirement]
            for path, text, value in fields(obj):
                for change in () if UNTOUCHED.fullmatch(text) else changes_for(value):
                    trial = Trial(
                        f"{title if prefix else requirement} | {obj['kind']} {name} | {text} | {change}",
                        ADMISSION,
                        scenarios,
                        {"kind": obj["kind"], "name": name, "shared": not prefix, "path": path, "change": change},
                        affects=[] if prefix else sorted(users[obj["kind"], (None, name)]),
                        may_disturb=bool(DISTURBING.search(text)),
                    )
                    yield trial, (obj["kind"], re.sub(r"\[.*?\]", "[]", text), change), obj


def sample(healthy, seed, count, is_admitted):
    """Choose mutants that `is_admitted` accepts, with about the same chance for each distinct field of each kind.

    Kinds with few fields and scenarios with few pods are preferred. No scenario gets many, since each needs a run.
    """
    every = {trial.id: (trial, field, obj) for trial, field, obj in candidates(healthy)}
    same_field = Counter(field for _, field, _ in every.values())
    same_kind = Counter(kind for kind, _, _ in same_field)
    pods = {title: sum(obj["kind"] == "Pod" for obj in objects) for title, objects in healthy.items()}

    def key(candidate):
        trial, field, _ = candidate
        cost = sum(1 + pods[title] * SLOWER.get(requirement_of(title), 1) for title in trial.scenarios)
        return rank(seed, trial.id, 1 / (same_field[field] * same_kind[field[0]] ** 0.5 * cost))

    def has_room(title):
        return used[title] < max(2, count // (90 if requirement_of(title) in ON_STAND_INS else 36))

    used = Counter()
    chosen = []
    for trial, _, obj in sorted(every.values(), key=key):
        if len(chosen) < count and all(map(has_room, trial.scenarios)) and is_admitted(trial, obj):
            used.update(trial.scenarios)
            chosen.append(trial)
    return chosen
