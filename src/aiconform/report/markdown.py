"""Escapes text from a cluster, so that Markdown displays it literally."""

import re

from aiconform.report.text import LIMIT, clean, one_line


def inline(text: str) -> str:
    """Return the text on one line, with Markdown's special characters escaped."""
    escaped = re.sub(r"[\\`*\[\]<>&|~#$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))
    # At the start of a line, these would be a list or a rule. A version such as 6.8.0 would not.
    return re.sub(r"^(\d*)([-+=]|[.)](?!\S))", r"\1\\\2", escaped)


def block(text: str, language: str = "text", limit: int = LIMIT) -> str:
    """Return the text as a code block, with a fence longer than any run of backticks in it."""
    text = clean(text, limit).rstrip()
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
