"""Escapes text from a cluster, so that Markdown displays it literally."""

import re

from aiconform.report.text import clean, one_line


def inline(text: str) -> str:
    """Return the text on one line, with Markdown's special characters escaped."""
    escaped = re.sub(r"[\\`*\[\]<>&|~#$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))
    return re.sub(r"^(\d*)([-+.)=])", r"\1\\\2", escaped)  # at the start of a line it would be a list or a rule


def block(text: str, language: str = "text") -> str:
    """Return the text as a code block, with a fence longer than any run of backticks in it."""
    text = clean(text).rstrip()
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
