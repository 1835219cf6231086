"""Which partitions exclude each other, in both layouts of slices."""

import copy
from types import SimpleNamespace

import pytest
import yaml

from aiconform.checks.accelerators.partitions import PartitionableDevice
from aiconform.kube import dra_counters
from aiconform.lab.sim import partitions as mig


class Site(SimpleNamespace):
    __hash__ = object.__hash__


def together(count=2):
    """The layout of 1.34."""
    return [copy.deepcopy(mig._slice(Site(identity=str), f"gpu-{number}", 1)) for number in range(count)]


def apart(count=2):
    """The layout of 1.35."""
    parts = together(count)
    return [
        *({"devices": part["devices"]} for part in parts),
        {"sharedCounters": [p["sharedCounters"][0] for p in parts]},
    ]


def table_of(parts, count=None):
    pool = {"name": "n", "generation": 2, "resourceSliceCount": count or len(parts)}
    stale = {"driver": "d", "pool": pool | {"generation": 1}, "devices": together(3)[2]["devices"]}
    (table,) = dra_counters.pools_in(
        [{"spec": stale}, *({"spec": {"driver": "d", "pool": pool} | part} for part in parts)]
    )
    return table


def family_of(table):
    return PartitionableDevice(table, [part for part in table.parts if part.device.name.startswith("gpu-0")])


@pytest.mark.parametrize("layout", [together, apart])
@pytest.mark.parametrize(
    ("names", "fit"),
    [
        ("0-4g-20gb-0 0-3g-20gb-4", True),
        ("0-4g-20gb-0 0-3g-20gb-0", False),
        ("0-whole-0 0-1g-5gb-6", False),
        ("0-whole-0 1-whole-0", True),
        ("0-1g-5gb-me-0 0-1g-5gb-me-1", False),  # no memory in common, but there is one JPEG engine
        (" ".join(f"0-1g-5gb-{n}" for n in range(7)), True),
    ],
)
def test_what_fits_together(layout, names, fit):
    table = table_of(layout())
    parts = {part.device.name: part for part in table.parts}
    assert (list(table.problems()), len(parts)) == ([], 52)
    assert (not table.overdrawn(parts[f"gpu-{name}"] for name in names.split())) == fit


def test_in_the_old_layout_a_set_belongs_to_its_slice():
    (part,) = together(1)
    table = table_of([part, copy.deepcopy(part)])
    assert not table.overdrawn(part for part in table.parts if "whole" in part.device.name)


def test_a_missing_slice_and_a_missing_counter_are_named():
    parts = apart()
    assert next(table_of(parts[:-1], 3).problems()) == "DRA pool n has 2 of its 3 ResourceSlices (resourceSliceCount)"
    del parts[-1]["sharedCounters"][1]["counters"]["ofa-engines"]
    assert "d/n/gpu-1-whole-0 consumes the counter ofa-engines of counter set gpu-1" in next(table_of(parts).problems())


@pytest.mark.parametrize("hidden", [[], ["uuid"]], ids=["each has an identity", "only a profile and a parent"])
def test_the_choices_do_what_their_names_say(hidden):
    parts = apart()
    for device in (device for part in parts for device in part.get("devices", [])):
        device["attributes"] = {key: value for key, value in device["attributes"].items() if key not in hidden}
    family = family_of(table := table_of(parts))
    held = [family.first()]
    assert family.can_be_named()
    assert family.whole.device.name == "gpu-0-whole-0"
    assert any(not table.overdrawn([*held, twin]) for twin in family.matching(family.beside(held)))
    assert all(table.overdrawn([*held, twin]) for twin in family.matching(family.overlapping(held)))
    *fitting, last = family.one_too_many()
    assert len(fitting) > 1
    assert not table.overdrawn(fitting)
    assert table.overdrawn([*fitting, last])


def test_partitions_that_differ_in_no_attribute_from_another_devices_cannot_be_named():
    parts = together()
    for device in (device for part in parts for device in part["devices"]):
        device["attributes"] = {"profile": device["attributes"]["profile"]}
    assert not family_of(table_of(parts)).can_be_named()


def test_a_published_example_of_the_split_layout(upstream):
    (table,) = dra_counters.pools_in(
        yaml.safe_load_all((upstream / "samples/slices/partitionable-kueue-kep.yaml").read_text())
    )
    assert list(table.problems()) == []
    assert table.overdrawn(table.parts) == ["memory of gpu-0-counter-set (96234110976 of 85899345920)"]
