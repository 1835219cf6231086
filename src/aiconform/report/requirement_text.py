"""What each requirement asks, in aiconform's own words, and where the CNCF's text is."""

import functools
import re
from pathlib import Path

import yaml

from aiconform.report.model import Report, Requirement

PUBLISHED = "https://github.com/cncf/k8s-ai-conformance/blob/main/docs/AIConformance-{}.yaml"
DRAFT = (
    "https://github.com/kubernetes-sigs/ai-conformance/blob/main/conformance-versions/KubernetesAIConformance-{}.yaml"
)
DRAFTS = ("1.38",)
OWN_CHECK = "This is the vendor's own check, from an extension, and has no bearing on conformance."


@functools.cache
def _entries() -> dict[str, dict[str, str]]:
    return dict(yaml.safe_load(Path(__file__).with_name("requirements.yaml").read_text("utf-8")))


def asks(requirement: Requirement) -> str:
    """Return what a requirement asks, or "" for one that this release does not know."""
    if requirement.is_from_extension:
        return f"{requirement.description} {OWN_CHECK}".lstrip()
    return _entries().get(requirement.id, {}).get("asks", "")


def link(report: Report, requirement: Requirement) -> str:
    """Return the URL of a checklist that has the requirement, if possible the report's. Return "" if none has it."""
    is_on_own = requirement.level != "OPTIONAL" and re.fullmatch(r"\d+\.\d+", report.checklist)
    release = report.checklist if is_on_own else _entries().get(requirement.id, {}).get("checklist")
    if not release:
        return ""
    return (DRAFT if release in DRAFTS else PUBLISHED).format(release)
