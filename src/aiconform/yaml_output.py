"""Writes YAML whose strings are also strings to kubectl and other Go programs."""

import re
from typing import Any

import yaml

# PyYAML leaves some of these unquoted, such as y, 01234589 and the run id 430235e1. Go ignores underscores in a number.
_BOOLEAN_OR_NUMBER = re.compile(r"[yn]|[-+]?(0[box][-+]?[0-9a-f]+|(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?)", re.IGNORECASE)


def represent_string(dumper: yaml.representer.BaseRepresenter, text: str) -> yaml.ScalarNode:
    """Represent a string, in quotes if Go's YAML parser could read it as a boolean or a number."""
    style = "'" if _BOOLEAN_OR_NUMBER.fullmatch(text.replace("_", "")) else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


class _Dumper(yaml.SafeDumper):
    """PyYAML's safe dumper, with strings quoted by represent_string."""


_Dumper.add_representer(str, represent_string)


def dump(*documents: object, **options: Any) -> str:
    """Return the documents as YAML. The options are those of yaml.dump_all."""
    text: str = yaml.dump_all(documents, Dumper=_Dumper, **options)
    return text
