"""Each test gets a fresh bare lab, with mock GPUs on one node and NVIDIA's programs from $AICONFORM_NVIDIA."""

import os
import shutil
from pathlib import Path

import pytest

from tests.interop.nvidia.node import GpuNode
from tests.interop.nvidia.stack import FILES, Stack
from tests.support import LabHandle


@pytest.fixture(scope="session")
def programs():
    if not (name := os.environ.get("AICONFORM_NVIDIA")):
        pytest.skip("AICONFORM_NVIDIA does not name a folder of NVIDIA's programs; see docs/reference/lab.md")
    folder = Path(name).resolve()
    if absent := [file for file in FILES if not (folder / file).is_file()]:
        pytest.fail(f"AICONFORM_NVIDIA={name} lacks {', '.join(absent)}; see docs/reference/lab.md", pytrace=False)
    return folder


@pytest.fixture
def stack(programs, tmp_path_factory, tmp_path):
    """A stopped plugin leaves its resource on the node, so no two tests share a lab."""
    lab = LabHandle("nvidia", tmp_path_factory)
    lab("down")
    try:
        lab("up", "--bare")
        yield Stack(GpuNode(lab), programs)
    finally:
        if lab.layout.logs.exists():
            shutil.copytree(lab.layout.logs, tmp_path / "logs")
        lab("down")
