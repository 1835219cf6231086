"""Reading and comparing driver and runtime versions."""

import pytest

from aiconform.inventory import driver_versions
from manifests.probe.versions import by_nvml


@pytest.mark.parametrize(
    ("advertised", "seen", "agree"),
    [
        ("580.95.5", "580.95.05", True),
        ("13.0.0", "13.0", True),
        ("6.19.14", "6.19.14.31400000", True),
        ("1.19.0-2f2ea0b", "1.19.0-2f2ea0b\n", True),
        ("580.95.5", "580.95.50", False),
        ("12.4", "12.40", False),
        ("12.4.1", "12.4", False),
        ("0.0", "", False),
    ],
)
def test_agreement(advertised, seen, agree):
    assert driver_versions.agree(advertised, seen) == agree


class Nvml:
    def __init__(self, error=0):
        self.nvmlInit_v2 = lambda: error

    def nvmlSystemGetDriverVersion(self, text, size):
        text.value = b"580.95.05"

    def nvmlSystemGetCudaDriverVersion(self, number):
        number._obj.value = 12040


def test_nvml_gives_both_versions_or_its_error():
    assert (by_nvml(Nvml(), "driver"), by_nvml(Nvml(), "runtime")) == ("580.95.05", "12.4")
    with pytest.raises(OSError, match="NVML error 18"):
        by_nvml(Nvml(18), "driver")
