"""Asks the real API server whether it would admit the objects of a run."""

import yaml

from aiconform import yaml_output
from tests.support import eventually

DEFINITIONS = {
    "Gateway": "gateway-api/*_gateways.yaml",
    "HTTPRoute": "gateway-api/*_httproutes.yaml",
    "InferencePool": "gateway-api-inference-extension/*_inferencepools.yaml",
    "ComposabilityRequest": "composable-resource-operator/*_composabilityrequests.yaml",
}


def assert_restricted(lab, applied):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    lab.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "restricted", "labels": labels}})
    eventually(lambda: lab.kubectl("-n", "restricted", "get", "serviceaccounts", "-o", "name"))
    # The run's PriorityClass is gone by now.
    pods = [obj | {"spec": obj["spec"] | {"priorityClassName": ""}} for obj in applied if obj["kind"] == "Pod"]
    accepted = lab.kubectl("-n", "restricted", "create", "--dry-run=server", "-f", "-", input=yaml_output.dump(*pods))
    assert len(accepted.splitlines()) == len(pods) > 0


def assert_valid(lab, upstream, applied, *kinds):
    """The lab's own definitions have no schema, so the real ones are tried beside them, under another group."""
    group, objects = "real.aiconform.example", [obj for obj in applied if obj["kind"] in kinds and "apiVersion" in obj]
    assert {obj["kind"] for obj in objects} == set(kinds)
    definitions = [yaml.safe_load(next((upstream / "crds").glob(DEFINITIONS[kind])).read_text()) for kind in kinds]
    for definition in definitions:
        definition["metadata"] = {"name": f"{definition['spec']['names']['plural']}.{group}"}
        definition["spec"]["group"] = group
    text = yaml_output.dump(*definitions)
    lab.kubectl("create", "-f", "-", input=text)
    try:
        lab.kubectl("wait", "--for=condition=Established", "-f", "-", input=text)
        sent = [obj | {"apiVersion": f"{group}/{obj['apiVersion'].partition('/')[2]}"} for obj in objects]
        create = ("create", "--dry-run=server", "--validate=strict", "-f", "-")
        assert len(lab.kubectl(*create, input=yaml_output.dump(*sent)).splitlines()) == len(objects)
    finally:
        lab.kubectl("delete", "-f", "-", input=text)
