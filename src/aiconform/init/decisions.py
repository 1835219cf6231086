"""Turns the doctor's advice into settings, by asking for each decision that only the user can make."""

import functools
from collections.abc import Sequence

from pydantic import ValidationError

from aiconform.checks.advice import MONITORING, NO_AUTOSCALER, Advice
from aiconform.config import Monitoring
from aiconform.documents import overlay
from aiconform.init.questions import Questions
from aiconform.kube.objects import Json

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
        question = "The name of the environment variable that has its bearer token, or none"
        variable = "none" if is_in_cluster else ask.text(question, "none")
        return {"monitoring": {"url": url} | ({} if variable == "none" else {"tokenEnv": variable})}
    return {}


def _node_pool(advice: Sequence[Advice], ask: Questions) -> Json:
    """Return the settings for cluster_autoscaling. The default neither spends money nor makes a claim."""
    pool = _suggested(advice, "clusterAutoscaling")
    if not pool:
        return {}
    choices = [LATER, GROW, *([NONE] if NO_AUTOSCALER in advice else [])]
    choice = choices[ask.choose("How should cluster_autoscaling be tested?", choices, 0)]
    if choice == GROW:
        pool["label"] = ask.text("The node label that holds a pool's name", pool["label"])
        pool["pool"] = ask.text("The pool's name, which is that label's value", pool["pool"])
        return {"clusterAutoscaling": pool}
    if choice == NONE:
        reason = ask.text("The reason, for the report", NO_AUTOSCALER.lines["notApplicable"]["cluster_autoscaling"])
        return {"notApplicable": {"cluster_autoscaling": reason}}
    return {}


def decide(advice: Sequence[Advice], settings: Json, ask: Questions) -> Json:
    """Return the settings with the user's decisions added."""
    decided = [_tolerations(advice, settings, ask), _monitoring(advice, ask), _node_pool(advice, ask)]
    return dict(functools.reduce(overlay, decided, settings))
