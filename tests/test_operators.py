"""The resources that are written for operators, the config's operator section, and the example configs."""

import socket
import subprocess
import sys

import pytest
from pydantic import ValidationError

from aiconform.config import Config
from aiconform.config.loader import load
from aiconform.framework import pod_settings
from aiconform.providers import operators
from aiconform.providers.operators.examples import EXAMPLES
from aiconform.suite import DEPLOY, MANIFESTS
from tests.fake_cluster.operators import BY_PROGRAM, BY_STATUS
from tests.test_kubeflow import free_port

PROBE = {"labels": {"team": "ml"}, "annotations": {"owner": "me"}, "resources": {"limits": {"cpu": "2"}}}


def pod_templates(node):
    """Yields each pod's metadata and spec. KServe has both in one mapping."""
    if isinstance(node, dict) and "containers" in node.get("spec", {}):
        yield node["metadata"], node["spec"]
    elif isinstance(node, dict) and "containers" in node:
        yield node, node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from pod_templates(child)


@pytest.mark.parametrize("provider", operators.PROVIDERS)
def test_every_pod_of_a_built_in_operator_gets_the_probes_settings_and_a_qualified_image(fake, provider):
    group, kind, (version, *_) = provider.API
    for served in (kind, "TrainingRuntime", "TFJob"):
        fake.cluster.serve(f"{group}/{version}", served)
    fake.configure(probe=PROBE)

    def create(workspace, probes):
        operator = provider(workspace)
        spec = probes.plain_pod("work", ["true"])["spec"]
        operator.prepare(spec)
        workspace.create(operator.resource("work", spec))
        if provider is operators.TrainingOperator:
            workspace.create(operator.resource("two", spec, nodes=2))
            workspace.create(operator.tf_job("tf", spec, 2))

    fake.judge(create).assert_passed()
    pods = list(pod_templates(fake.cluster.created))
    assert pods
    for metadata, spec in pods:
        assert metadata["labels"]["team"] == "ml"
        assert metadata["annotations"].items() >= (pod_settings.NO_EVICTION | PROBE["annotations"]).items()
        assert spec["containers"][0]["resources"]["limits"]["cpu"] == "2"
        assert spec["containers"][0]["image"].startswith("docker.io/")
    if provider is operators.Katib:  # its suggestion pod gets the Experiment's own
        (experiment,) = (obj for obj in fake.cluster.created if obj["kind"] == kind)
        assert experiment["metadata"]["annotations"].items() >= pod_settings.NO_EVICTION.items()


def test_kserves_predictor_runs_the_command_accepts_connections_and_ends_on_sigterm():
    program = (MANIFESTS / "kserve/predictor.py").read_text()
    port = free_port()
    command = [sys.executable, "-c", "import time; time.sleep(0.2); print('ran', flush=True); time.sleep(60)"]
    with subprocess.Popen(
        [sys.executable, "-c", program, port, *command], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stdout.readline() == "ran\n"
            with socket.create_connection(("127.0.0.1", int(port)), timeout=10) as connection:
                assert connection.recv(1) == b""
        finally:
            process.terminate()
        assert process.communicate(timeout=10)[0] == ""  # the pipe closes only when the command has ended too


def test_each_example_is_known():
    assert {path.name for path in (DEPLOY / "operators").iterdir()} == {example.file for example in EXAMPLES}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.file)
def test_an_example_loads_and_describes_the_kind_by_which_it_is_recognised(fake, example):
    settings = load(DEPLOY / "operators" / example.file).operator
    assert (settings.name, settings.warnings()) == (example.name, [])
    assert settings.ready
    made = []

    def fill(workspace, probes):
        spec = probes.plain_pod("work", ["true"])["spec"]
        made.extend(
            operators.Configured(workspace, settings).resource("a", spec, valid=is_valid) for is_valid in (True, False)
        )

    fake.judge(fill).assert_passed()
    valid, invalid = made
    assert (valid["apiVersion"].partition("/")[0], valid["kind"]) == (example.group, example.kind)
    assert valid != invalid
    assert "$" not in str(made)


@pytest.mark.parametrize(
    ("section", "words"),
    [
        (BY_STATUS | {"ready": None}, "give either childLabel"),
        (BY_STATUS | {"childLabel": "a"}, "give either childLabel"),
        (BY_STATUS | {"ready": {}}, "give either condition"),
        (BY_STATUS | {"ready": {"field": "status.state"}}, "give either condition"),
        (BY_STATUS | {"ready": {"condition": "Ready", "values": [1]}}, "give either condition"),
        (BY_STATUS | {"ready": {"field": "spec.replicas", "values": [1]}}, "such as status.state"),
        (BY_STATUS | {"ready": {"field": "status.conditions[0].type", "values": [1]}}, "such as status.state"),
        (BY_STATUS | {"ready": {"field": "status.a", "values": [1.5]}}, "whole number, true or false.*in quotes"),
        (BY_STATUS | {"ready": {"field": "status.a", "values": ["Ready", None]}}, "each value must be text"),
        (BY_STATUS | {"ready": {"condition": "Ready=True"}}, "only the condition's type"),
        (BY_STATUS | {"resource": BY_STATUS["resource"] | {"status": {"state": "Ready"}}}, "remove status"),
        (BY_STATUS | {"invalid": {"status": {"state": "Bad"}}}, "invalid must change a value"),
        (BY_PROGRAM | {"needsAccelerators": True}, "needsAccelerators requires ready"),
        (BY_STATUS | {"resource": BY_PROGRAM["resource"], "needsAccelerators": True}, r"uses \$nodeSelector"),
    ],
)
def test_a_bad_operator_section_is_refused_with_its_cause(section, words):
    with pytest.raises(ValidationError, match=words):
        Config.model_validate({"operator": section})
