"""Makes text from a cluster safe to print and store."""

import re

_UNPRINTABLE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
LIMIT = 20_000


def clean(text: str, limit: int = LIMIT) -> str:
    """Remove terminal escape codes and characters that XML forbids, and truncate the text at `limit`."""
    text = _UNPRINTABLE.sub("", text)
    return text if len(text) <= limit else f"{text[:limit]} [cut]"


def one_line(text: str) -> str:
    """Clean the text, and collapse all white space into single spaces."""
    return " ".join(clean(text).split())
