"""Scrapes of real exporters and ResourceSlices of real drivers, from other projects' published files."""

import csv

import pytest
import yaml

from aiconform.checks.observability import device_metrics, exporters
from aiconform.config import Config
from aiconform.inventory import detection
from aiconform.inventory.profiles import offered_by, profiles
from aiconform.kube import dra

EXPORTERS = {exporter.name: exporter for exporter in exporters.known(Config())}


def test_every_metrics_sample_is_read_as_labelled(upstream):
    """EXPECTED.tsv is model-labelled."""
    folder = upstream / "samples/metrics"
    with (folder / "EXPECTED.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert {row["file"] for row in rows} == {path.name for path in folder.glob("*.prom")}
    for row in rows:
        page = (folder / row["file"]).read_text()
        (found,) = filter(None, (device_metrics.parse(exporter, page) for exporter in EXPORTERS.values()))
        assert len(found) == int(row["devices"]), row["file"]
        for kind in ("utilisation", "memory", "temperature", "power"):
            assert {reading.metric(kind) for reading in found} == {row[kind] or None}, row["file"]
        assert [problem for reading in found for problem in reading.out_of_range()] == []


@pytest.mark.parametrize(
    ("exporter", "line", "percent"),
    [
        ("dcgm", 'DCGM_FI_PROF_GR_ENGINE_ACTIVE{UUID="GPU-a",GPU_I_ID="7"} 0.5', 50),
        ("amd", 'amd_gpu_gfx_activity{gpu_id="0",serial_number=""} 50', 50),
        ("intel-xpum", 'xpum_engine_ratio{uuid="a"} 0.25', 25),
        ("amd", 'gpu_gfx_busy_instantaneous{gpu_id="1",gpu_partition_id="1",xcc_index="0"} 50', 50),
        ("intel-xpumd", 'hw_gpu_utilization_ratio{pci_bdf="0000:03:00.0",hw_gpu_task="all"} 0.25', 25),
        ("gaudi", 'habanalabs_utilization{UUID="a",id="0"} 40', 40),
        ("neuron", 'neuroncore_utilization_ratio{neuroncore="0"} 1', 100),
        ("tpu", 'duty_cycle{accelerator_id="1-0"} 7 1606402000', 7),
    ],
)
def test_utilisation_is_read_in_its_unit(exporter, line, percent):
    (reading,) = device_metrics.parse(EXPORTERS[exporter], line)
    assert reading.busy_percent() == percent


@pytest.mark.parametrize("value", ["NaN", "+Inf", "-1", "9223372036854775794"])
def test_impossible_values_are_named(value):
    (reading,) = device_metrics.parse(EXPORTERS["dcgm"], f'DCGM_FI_DEV_GPU_UTIL{{UUID="a"}} {value}')
    assert "outside the possible range for its unit (percent)" in reading.out_of_range()[0]


def test_a_comment_or_a_series_of_no_device_is_no_reading():
    assert device_metrics.parse(EXPORTERS["dcgm"], "# HELP DCGM_FI_DEV_GPU_UTIL x\nDCGM_FI_DEV_GPU_UTIL 5") == []


def test_a_device_is_found_by_a_pci_address_of_either_width():
    (reading,) = device_metrics.parse(
        EXPORTERS["dcgm"], 'DCGM_FI_DEV_FB_USED{UUID="a",pci_bus_id="00000000:00:1E.0"} 0'
    )
    assert reading.is_device("0000:00:1e.0")


# For each file: the driver, where its source cut that off; all its devices; the accelerators among them.
SLICES = {
    "amd.yaml": ("gpu.amd.com", 1, 1),
    "dra-example-driver.yaml": (None, 8, 0),
    "dranet.yaml": ("dra.net", 1, 0),
    "intel-gpu.yaml": (None, 2, 2),
    "nvidia-aicr-h100.yaml": (None, 20, 16),
    "nvidia-mig-device-fragment.yaml": ("gpu.nvidia.com", 1, 1),
    "nvidia-vks135-vgpu.yaml": (None, 12, 4),
    "partitionable-kueue-kep.yaml": (None, 2, 0),
}


def devices_of(upstream, name):
    documents = [d for d in yaml.safe_load_all((upstream / "samples/slices" / name).read_text()) if d]
    whole = [{"spec": {"devices": d}} if isinstance(d, list) else d for d in documents]
    cut_off = {"driver": SLICES[name][0], "pool": {"name": "p", "generation": 1}}
    return list(dra.devices_in({"spec": cut_off | s["spec"]} for d in whole for s in d.get("items", [d])))


def test_every_slice_sample_gives_its_accelerators_and_nothing_else(upstream):
    assert SLICES.keys() == {path.name for path in (upstream / "samples/slices").iterdir()}
    offers = [offer for profile in profiles(Config()) for offer in profile.dra]
    found = {}
    for name in SLICES:
        devices = devices_of(upstream, name)
        first = {d.key: (d, o) for o in reversed(offers) for d in offered_by(o, devices)}
        known = {d.attributes[o.identity_attribute] + str(d.node) for d, o in first.values()}
        found[name] = (SLICES[name][0], len(devices), len(known))
    assert found == SLICES


def test_overlapping_partitions_count_once(upstream):
    devices = devices_of(upstream, "partitionable-kueue-kep.yaml")
    assert [device.attributes for device in detection.free_devices(devices, devices, set())] == [{"profile": "1g.10gb"}]
