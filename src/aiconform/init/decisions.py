"""Turns the doctor's advice into settings, by asking for each decision that only the user can make."""

import functools
import re
from collections.abc import Sequence

from pydantic import ValidationError

from aiconform.checks.advice import MONITORING, NO_AUTOSCALER, Advice
from aiconform.config import Monitoring
from aiconform.documents import overlay
from aiconform.init.questions import Questions
from aiconform.kube.objects import Json

VARIABLE_NAME = re.compile(r"[A-Z_][A-Z0-9_]{0,63}")
LATER = "Decide later"
GROW = "Name a node pool that a run may grow by one node, which costs money"
NONE = "The platform has no node autoscaler"


def _suggested(advice: Sequence[Advice], section: str) -> Json:
    return next((dict(entry.lines[section]) for entry in advice if section in entry.lines), {})


def _tolerations(advice: Sequence[Advice], settings: Json, ask: Questions) -> Json:
    tolerations = _suggested(advice, "probe").get("tolerations", [])
    keys = ", ".join(toleration["key"] for toleration in tolerations)
    if not tolerations or not ask.confirm(f"Accelerator nodes have the taint {keys}. May test pods tolerate that?"):
        return {}
    return {"probe": {"tolerations": [*settings.get("probe", {}).get("tolerations", []), *tolerations]}}


def _token_variable(ask: Questions) -> str:
    question = "The name of the environment variable that has its bearer token, or none"
    while (answer := ask.text(question, "none")) != "none" and not VARIABLE_NAME.fullmatch(answer):
        ask.say("Give a name in capitals, such as PROMETHEUS_TOKEN. The token itself does not go in the config.")
    return answer


def _monitoring(advice: Sequence[Advice], ask: Questions) -> Json:
    while MONITORING in advice:
        url = ask.text("No Prometheus query API was found. Its URL, or none", "none")
        if url == "none":
            break
        try:
            is_in_cluster = Monitoring.model_validate({"url": url}).is_in_cluster
        except ValidationError:
            ask.say("Give a URL with no user, password or query, such as https://prometheus.example/prefix.")
            continue
        variable = "none" if is_in_cluster else _token_variable(ask)
        return {"monitoring": {"url": url} | ({} if variable == "none" else {"tokenEnv": variable})}
    return {}


def _pool_to_grow(suggested: Json, nodes: Sequence[Json], ask: Questions) -> Json:
    """Ask for the pool. The doctor's suggestion may be a placeholder, so it is a default only if a node has it."""
    labels = [node["metadata"].get("labels", {}) for node in nodes]
    is_used = any(suggested["label"] in each for each in labels)
    label = ask.text("The node label that holds a pool's name", suggested["label"] if is_used else None)
    exists = any(each.get(label) == suggested["pool"] for each in labels)
    pool = ask.text("The pool's name, which is that label's value", suggested["pool"] if exists else None)
    question = "The extended resource or the DeviceClass that its nodes offer"
    request = ask.text(question, suggested.get("resource") or suggested["deviceClass"])
    while "/" not in request and not re.fullmatch(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", request):
        request = ask.text(f"{question}, such as example.com/gpu or gpu.example.com")
    return {"label": label, "pool": pool, "resource" if "/" in request else "deviceClass": request}


def _node_pool(advice: Sequence[Advice], nodes: Sequence[Json], ask: Questions) -> Json:
    """Return the settings for cluster_autoscaling. The default neither spends money nor makes a claim."""
    pool = _suggested(advice, "clusterAutoscaling")
    if not pool:
        return {}
    choices = [LATER, GROW, *([NONE] if NO_AUTOSCALER in advice else [])]
    choice = choices[ask.choose("How should cluster_autoscaling be tested?", choices, 0)]
    if choice == GROW:
        return {"clusterAutoscaling": _pool_to_grow(pool, nodes, ask)}
    if choice == NONE:
        reason = ask.text("The reason, for the report", NO_AUTOSCALER.lines["notApplicable"]["cluster_autoscaling"])
        return {"notApplicable": {"cluster_autoscaling": reason}}
    return {}


def decide(advice: Sequence[Advice], settings: Json, nodes: Sequence[Json], ask: Questions) -> Json:
    """Return the settings with the user's decisions added."""
    decided = [_tolerations(advice, settings, ask), _monitoring(advice, ask), _node_pool(advice, nodes, ask)]
    return dict(functools.reduce(overlay, decided, settings))
