"""A trial is one changed platform, with the scenarios that run on it. This module also chooses trials by seed."""

import hashlib
import math
from dataclasses import dataclass, field

ADMISSION = "admission"
CODE = "code"
POLICY = "policy"
# One stand-in serves all the scenarios of each of these, and a bad object can stall it.
ONE_CONTROLLER = ("gang_scheduling", "robust_controller", "composable_devices", "advanced_inference_ingress")


@dataclass
class Trial:
    id: str
    type: str
    scenarios: list[str]  # each as `<requirement>/<name>`
    how: dict  # what to change, in the terms of its type
    # The requirements whose every scenario meets the change. No other trial of theirs may share its run.
    affects: list[str] = field(default_factory=list)
    may_disturb: bool = False  # it could take another scenario's devices or traffic


def requirement_of(title):
    return title.partition("/")[0]


def rank(seed, text, weight=1.0):
    """Return a sort key for a weighted sample. It depends on no other candidate, so two suites' samples overlap."""
    digest = hashlib.sha256(f"{seed} {text}".encode()).digest()
    return -math.log((int.from_bytes(digest[:6]) + 1) / 2**48) / weight


def may_disturb(one, other):
    """Return whether one trial's change could break the other's scenarios in the same run."""
    shared = set(map(requirement_of, one.scenarios)) & set(map(requirement_of, other.scenarios))
    adds_nodes = requirement_of(one.scenarios[0]) == "cluster_autoscaling"
    return one.id != other.id and (one.may_disturb or adds_nodes or bool(shared.intersection(ONE_CONTROLLER)))


def _affects(trial, other):
    theirs = {*map(requirement_of, other.scenarios), *other.affects}
    return bool(theirs.intersection(trial.affects))


def can_share_a_run(one, other):
    """Return whether each scenario of the two trials would meet only its own trial's change."""
    if set(one.scenarios) & set(other.scenarios):
        return False
    if POLICY in (one.type, other.type):
        return one.type == other.type and one.how["everywhere"] == other.how["everywhere"]
    return not (_affects(one, other) or _affects(other, one))
