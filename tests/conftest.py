import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import xmlschema
from playwright.sync_api import sync_playwright

from aiconform.lab import host
from tests.fake_cluster.fixtures import clock, fake  # noqa: F401
from tests.lab import tenants
from tests.support import IN_CI, LAB_OPTIONS, LabHandle, missing

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # or botocore would ask the machine's metadata service for credentials


def pytest_runtest_setup(item):
    if item.get_closest_marker("lab") and (reason := host.obstacle()):
        if IN_CI:
            pytest.fail(f"CI must run the lab, and it cannot run here: {reason}", pytrace=False)
        pytest.skip(f"NO LAB: {reason}")


def pytest_collection_modifyitems(items):
    """Run the tests that start labs of their own first: the shared lab stays up until the session ends."""
    items.sort(key=lambda item: "lab" in item.fixturenames)


def pytest_terminal_summary(terminalreporter):
    skipped = [report for report in terminalreporter.stats.get("skipped", []) if "NO LAB" in str(report.longrepr)]
    if skipped:
        terminalreporter.section(f"{len(skipped)} LAB TESTS WERE SKIPPED", "!", red=True, bold=True)
        terminalreporter.line(f"The lab cannot run here: {host.obstacle()}. No scenario was run against a cluster.")


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """One lab for all tests, under a name of its own, so that a developer's lab is left alone."""
    handle = LabHandle("tests", tmp_path_factory)
    handle("down")
    handle("up", *LAB_OPTIONS)
    yield handle
    handle("down")


@pytest.fixture
def quiet(lab):
    """No pod or claim of another test's run is in the cluster, and none of this one's stays there."""
    lab.clear()
    yield
    lab.clear()


@pytest.fixture(scope="session")
def healthy(lab):
    """The result of one `run --all --strict` on the healthy lab with tenants, for every test that only reads it."""
    lab.clear(wait=True)
    with tenants.of_every_priority(lab) as disturbed:
        result = lab.run(flags=["--all", "--strict"], sweep=True)
        result.disturbed_tenants = disturbed()
    result.left_behind = lab.our_objects()  # now, before a test clears the cluster
    return result


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or missing("chromium")
    offline = ["--disable-gpu", "--disable-quic", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=offline)


@pytest.fixture
def page(browser):
    with browser.new_context(offline=True) as context:
        yield context.new_page()


@pytest.fixture(scope="session")
def jenkins_schema(tmp_path_factory):
    """junit-10.xsd, from the copy in pytest's source distribution."""
    folder = tmp_path_factory.mktemp("schema")
    download = ["download", "--no-deps", "--no-binary=pytest", f"--dest={folder}", f"pytest=={pytest.__version__}"]
    subprocess.run([sys.executable, "-m", "pip", *download], check=True, capture_output=True)
    with tarfile.open(next(folder.iterdir())) as archive:
        return xmlschema.XMLSchema(
            archive.extractfile(next(n for n in archive.getnames() if "junit-10.xsd" in n)).read()
        )


@pytest.fixture(scope="session")
def upstream():
    if not (folder := os.environ.get("AICONFORM_UPSTREAM")):
        pytest.skip("AICONFORM_UPSTREAM does not name a folder of other projects' files")
    assert Path(folder).is_dir(), f"AICONFORM_UPSTREAM={folder} is not a folder"
    return Path(folder).resolve()
