"""The rules for a submission's metadata."""

import re
from collections.abc import Collection

from aiconform.submission.product import Value

FIELDS = {
    "kubernetesVersion": "the Kubernetes release, such as v1.37",
    "platformName": "the product's name",
    "platformVersion": "the product's own version",
    "vendorName": "the organisation, exactly as the CNCF lists it as a member",
    "websiteUrl": "the product's web page",
    "repoUrl": "its source repository",
    "documentationUrl": "its documentation",
    "productLogoUrl": "its logo, which the validator demands though the instructions call it optional",
    "description": "one sentence about it",
    "contactEmailAddress": "an address for questions about the submission",
    "k8sConformanceUrl": "its Kubernetes conformance, as https://github.com/cncf/k8s-conformance/tree/master/vX.Y/NAME",
}
OPTIONAL = {"repoUrl"}
CONFORMANCE_URL = re.compile(
    r"https://github\.com/cncf/k8s-conformance/tree/(?:master|main)/v(\d+\.\d+)/[^/]+/?", re.ASCII
)


def key_for(field: str, present: Collection[str]) -> str:
    """The spelling that a file uses."""
    snake = re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", field)
    return snake if field not in present and snake in present else field


def is_placeholder(text: str) -> bool:
    return text.startswith("[") and text.endswith("]")


def flaw(field: str, value: Value | None) -> str | None:
    """Why the validator would reject it."""
    if value and not value.is_text:
        return "is not text to the validator; put it in quotes"
    if not value or not value.text:
        return None if field in OPTIONAL else "is missing" if not value else "is empty"
    if is_placeholder(value.text):
        return "is still a placeholder"
    return "has the wrong form" if field == "k8sConformanceUrl" and not CONFORMANCE_URL.fullmatch(value.text) else None
