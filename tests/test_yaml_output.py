"""A string in the YAML that aiconform writes is a string to Go programs too."""

import pytest

from aiconform import yaml_output
from aiconform.report.evidence import as_yaml

# kubectl 1.34.3 reads each of these as a number or a boolean when it is unquoted.
MISREAD = ["430235e1", "01234589", "0o17", "0X1F", "0B11", "0b-1", "1_0e3", "+.5", "-.5e3", "1.e3", "y", "N"]


@pytest.mark.parametrize("write", [yaml_output.dump, as_yaml])
def test_only_a_string_that_looks_like_a_number_or_a_boolean_is_quoted(write):
    for text in MISREAD:
        assert write({text: text}) == f"'{text}': '{text}'\n"
    for value in ("08b20d3e", "1.34.3", "node", 5, 0.5):
        assert write({"key": value}) == f"key: {value}\n"
