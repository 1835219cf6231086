"""`make interop` uses the lab that is running, with whichever real products were put into it."""

import os
import re

import pytest

from tests.interop.breakage import objects
from tests.interop.checks import DEPLOYMENTS
from tests.support import LabHandle

PRESENT = pytest.StashKey[set]()


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    handle = LabHandle(os.environ.get("AICONFORM_LAB", "default"), tmp_path_factory)
    if handle("status", check=False).returncode:
        # NVIDIA's tests start their own labs, and the charts' need none. Either is enough for a run.
        if os.environ.get("AICONFORM_NVIDIA") or os.environ.get("AICONFORM_CHARTS"):
            pytest.skip("no lab with other real products is up")
        pytest.exit("the lab is not up; start it and install real products in it, as docs/reference/lab.md says", 1)
    return handle


@pytest.fixture(scope="session")
def present(lab, pytestconfig):
    running = [deployment["metadata"]["name"] for deployment in objects(lab, "deployments")]
    found = {product for product, name in DEPLOYMENTS.items() if any(re.fullmatch(name, each) for each in running)}
    pytestconfig.stash[PRESENT] = found
    if not found:
        looked_for = ", ".join(f"{product} (Deployment {name})" for product, name in DEPLOYMENTS.items())
        pytest.exit(f"no real product is in the lab. Absent: {looked_for}", 1)
    return found


def pytest_terminal_summary(terminalreporter, config):
    if found := config.stash.get(PRESENT, None):
        terminalreporter.section("real products")
        terminalreporter.line(f"Found: {', '.join(product for product in DEPLOYMENTS if product in found)}")
        terminalreporter.line(f"Absent: {', '.join(p for p in DEPLOYMENTS if p not in found) or 'none'}")
