"""Accelerators that are handed out in unusual ways, and still conform."""

import pytest

from aiconform.report.model import Outcome
from tests.fake_cluster.harness import titles

ACCESS = "secure_accelerator_access"
CHIP = "example.com/chip"
DISTINCT = "Concurrent holders have distinct devices (device plugin)"


def describe(fake, **fields):
    profile = {"name": "chip", "resources": [CHIP], "devicePaths": ["/dev/nvidia*"], "identity": "read"}
    fake.configure(accelerators=[profile | fields])


def add_chips(fake, slots, devices):
    fake.add_node("chips-1", resources={CHIP: slots}, labels={"example.com/topology": "2x2"})
    fake.kubelet.devices["chips-1"] = [f"chip-{number}" for number in range(devices)]


def assert_requirement_passes(fake):
    verdicts = {title: fake.scenario(ACCESS, title) for title in titles(ACCESS)}
    others = {
        title: one.reason for title, one in verdicts.items() if one.outcome not in (Outcome.PASSED, Outcome.SKIPPED)
    }
    assert others == {}
    verdicts["A holder opens exactly what it was granted (device plugin)"].assert_passed()
    return verdicts


def test_an_accelerator_that_is_asked_for_by_the_node(fake):
    describe(fake, wholeNodes=True, selectorLabels=["example.com/topology"])
    add_chips(fake, slots=4, devices=4)
    assert_requirement_passes(fake)
    pods = [obj["spec"] for obj in fake.cluster.created if obj["kind"] == "Pod"]
    limits = [container["resources"]["limits"] for pod in pods for container in pod["containers"]]
    assert {one[CHIP] for one in limits if CHIP in one} == {"4"}
    assert {pod["nodeSelector"]["example.com/topology"] for pod in pods} == {"2x2"}


@pytest.mark.parametrize("is_declared", [True, False])
def test_pods_may_have_the_same_device_only_where_sharing_is_declared(fake, is_declared):
    describe(fake, sharedWhen={"example.com/topology": "2x2" if is_declared else "other"})
    add_chips(fake, slots=3, devices=1)
    if is_declared:
        assert_requirement_passes(fake)[DISTINCT].assert_skipped("declared as shared")
    else:
        fake.scenario(ACCESS, DISTINCT).assert_inconclusive("both opened the device chip-0, and no sharing is declared")
