"""The real kubectl reads the YAML that aiconform writes as it was meant."""

import json
import random

import pytest

from aiconform import yaml_output
from aiconform.report.evidence import as_yaml
from tests.test_yaml_output import MISREAD

pytestmark = pytest.mark.lab


@pytest.mark.parametrize("write", [yaml_output.dump, as_yaml])
def test_kubectl_reads_every_string_as_a_string(lab, write):
    rng = random.Random(1)
    strings = MISREAD + ["".join(rng.choices("0189eEbox._+-:yn", k=rng.randint(1, 6))) for _ in range(5000)]
    text = write({"apiVersion": "v1", "kind": "Example", "metadata": {"name": "a"}, "strings": strings})
    read = lab.kubectl("label", "--local", "-f", "-", "a=b", "-o", "json", input=text)
    assert json.loads(read)["strings"] == strings
