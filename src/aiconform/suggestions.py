"""Suggests the name that a user may have meant."""

import difflib
from collections.abc import Iterable


def nearest(name: str, known: Iterable[str], similarity: float = 0.6) -> str | None:
    """Return the known name that is most like `name`, or None if none has this similarity, from 0 to 1."""
    return next(iter(difflib.get_close_matches(name, known, 1, similarity)), None)


def did_you_mean(name: str, known: Iterable[str], otherwise: str, similarity: float = 0.6) -> str:
    """Return a question that names the nearest known name, or else `otherwise`."""
    meant = nearest(name, known, similarity)
    return f"did you mean {meant!r}?" if meant else otherwise
