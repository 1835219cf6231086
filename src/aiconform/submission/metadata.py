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
    "repoUrl": "the URL of the product's source repository",
    "documentationUrl": "the URL of the product's documentation",
    "productLogoUrl": "the URL of the product's logo (required by the CNCF's validator, though documented as optional)",
    "description": "one sentence about the product",
    "contactEmailAddress": "an email address for questions about the submission",
    "k8sConformanceUrl": (
        "the URL of the product's Kubernetes conformance results, "
        "as https://github.com/cncf/k8s-conformance/tree/master/vX.Y/NAME"
    ),
}
OPTIONAL = {"repoUrl"}
CONFORMANCE_URL = re.compile(
    r"https://github\.com/cncf/k8s-conformance/tree/(?:master|main)/v(\d+\.\d+)/[^/]+/?", re.ASCII
)


def key_for(field: str, present: Collection[str]) -> str:
    """Return the key that a file uses for a field: camelCase, unless it has only the snake_case one."""
    snake = re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", field)
    return snake if field not in present and snake in present else field


def is_placeholder(text: str) -> bool:
    return text.startswith("[") and text.endswith("]")


def flaw(field: str, value: Value | None) -> str | None:
    """Return why the validator would reject a field's value, or None if it would accept it."""
    if value and not value.is_text:
        return "is not a YAML string; put it in quotes"
    if not value or not value.text:
        if field in OPTIONAL:
            return None
        return "is empty" if value else "is missing"
    if is_placeholder(value.text):
        return "is still a placeholder"
    if field == "k8sConformanceUrl" and not CONFORMANCE_URL.fullmatch(value.text):
        return "has the wrong form"
    return None
