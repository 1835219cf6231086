"""Takes the advice out of a reason or a finding. It is meant for whoever ran the suite, not for a reviewer."""

import re

from aiconform.report.text import one_line

_VERB = (
    r"(?:add|allow|change|check|configure|correct|create|declare|describe|enable|exempt|find|free|give|grant|have"
    r"|install|label|leave|let|list|look|name|provide|put|raise|remove|replace|run|see|set|start|upgrade|use)"
)
_CONDITION = r"(?:if|to|for a|in the config|on nvidia)\b[^;]{0,200}?[,:]"
# Such as "Set probe.image" or "If it is slow, raise timeouts.grace". "Check failed" is not an order.
_ORDER = rf"(?i:(?:{_CONDITION} |otherwise |either )?{_VERB} (?!(?:failed|is|was|has|of)\b))"
_ADVICE = re.compile(rf"{_ORDER}|If the config describes |Another operator is tried only if ")
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")
_CLAUSE = re.compile(rf"(?:[;:]|, so) (?=[a-z]){_ORDER}(?:[^;()]|\([^()]*\))*(?<! )| \((?=to ){_ORDER}[^()]*\)")
# After a semicolon or a colon, a cluster's own words often follow. So a clause there must also be about the suite.
_ABOUT_THE_SUITE = re.compile(
    r"\bconfig\b|\b[a-z]+\.[a-z]\w+\b(?![./])|\bset [a-z]+[A-Z]"
    r"|run (?:it )?again|other evidence|create it$|give a label"
)
_CAUSE = re.compile(r"(?i)(?:; )?run again\b[^(]*( \(.*)")  # "Run again (timed out after 60 s)"


def _kept_of(advice: str) -> str:
    """Return the observation in parentheses that follows some advice, or else an empty string."""
    cause = _CAUSE.fullmatch(advice)
    return cause[1] if cause else ""


def _without_clauses(sentence: str) -> str:
    """Remove the advice within a sentence: in parentheses, or after a semicolon, a colon or "so"."""
    return _CLAUSE.sub(lambda found: _kept_of(found[0]) if _ABOUT_THE_SUITE.search(found[0]) else found[0], sentence)


def removed_from(text: str) -> str:
    """Return the text on one line, without its advice and its last full stop.

    The first sentence says what was found, so it always stays. The whole text stays in evidence.md.
    """
    first, *others = (sentence.removesuffix(".") for sentence in _SENTENCE_END.split(one_line(text)))
    kept = _without_clauses(first)
    for sentence in others:
        kept += _kept_of(sentence) if _ADVICE.match(sentence) else f". {_without_clauses(sentence)}"
    return kept
