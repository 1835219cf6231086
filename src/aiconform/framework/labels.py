"""The labels that mark a run's objects, and by which Services, monitors and autoscalers select a scenario's pods."""

from aiconform.documents import overlay
from aiconform.kube.objects import Json

RUN_LABEL = "aiconform.io/run"
SETUP_LABEL = "aiconform.io/setup"  # its value is the Job's namespace

ROLE = "aiconform.io/role"


def with_role(pod_patch: Json, role: str) -> Json:
    """Return a pod patch with the role label added."""
    return dict(overlay(pod_patch, {"metadata": {"labels": {ROLE: role}}}))


def role_of(deployment: Json) -> str:
    """Return the role label that a Deployment selects its pods by."""
    return str(deployment["spec"]["selector"]["matchLabels"][ROLE])
