"""Tells a misspelled name from the name of something else, such as another model's pool or another resource."""

import difflib
import re

SIMILAR = 0.8
# What tells siblings apart: a number, a model such as a100 or gb200, or a single letter.
_MARK = re.compile(r"(?:\b[a-z]{1,3}|[a-z])?\d+[a-z]*|\b[a-z]\b")


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z\d]+", name.lower())


def _is_same_word(one: str, other: str) -> bool:
    """Allow for a letter that is missing, added or moved. In a short word a wrong one makes another: gpu and cpu."""
    has_one_wrong = len(one) == len(other) > len("gpu") and sum(a != b for a, b in zip(one, other, strict=True)) == 1
    return has_one_wrong or sorted(one) == sorted(other) or difflib.SequenceMatcher(None, one, other).ratio() >= SIMILAR


def is_same_name(one: str, other: str) -> bool:
    """Return whether two names are the same but for case, punctuation and slips of the keyboard."""
    mine = _words(one)
    theirs = _words(other)
    if "".join(mine) == "".join(theirs):
        return True
    if len(mine) != len(theirs) or _MARK.findall(" ".join(mine)) != _MARK.findall(" ".join(theirs)):
        return False
    return all(map(_is_same_word, mine, theirs))


def is_same_domain(one: str, other: str) -> bool:
    """Return whether two domains are the same but for their spelling, or for an ending such as .com or .org."""
    return is_same_name(one, other) or is_same_name(one.rsplit(".", 1)[0], other.rsplit(".", 1)[0])


def is_same_key(one: str, other: str) -> bool:
    """Compare two keys such as acme.example/gpu. A long domain in common does not make their names alike."""
    domain, _, name = one.rpartition("/")
    other_domain, _, other_name = other.rpartition("/")
    return is_same_domain(domain, other_domain) and is_same_name(name, other_name)
