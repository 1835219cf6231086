"""The label by which Services, monitors and autoscalers pick a scenario's pods."""

from aiconform.documents import overlay
from aiconform.kube.objects import Json

RUN_LABEL = "aiconform.io/run"

ROLE = "aiconform.io/role"


def with_role(pod_patch: Json, role: str) -> Json:
    return dict(overlay(pod_patch, {"metadata": {"labels": {ROLE: role}}}))


def role_of(deployment: Json) -> str:
    return str(deployment["spec"]["selector"]["matchLabels"][ROLE])
