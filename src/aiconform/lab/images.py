"""Builds the lab's two container images, since the lab cannot reach an image registry."""

import hashlib
import io
import json
import re
import shutil
import tarfile
from collections.abc import Callable
from pathlib import Path

from aiconform.config import DEFAULT_IMAGE
from aiconform.lab import conda
from aiconform.lab.layout import PAUSE_IMAGE
from aiconform.lab.shell import run

UNUSED = ("include", "share", "man", "conda-meta", "lib/*.a", "lib/t[ck]*", "lib/lib[ct][ck]l*", "lib/libicu*")
UNUSED_MODULES = ("site-packages/*", "test", "idlelib", "tkinter", "ensurepip", "lib2to3", "config-*")


def _add_host_libraries(root: Path, *programs: Path) -> None:
    """Copy the shared libraries that the programs need from this machine, since conda-forge has no glibc."""
    for library in set(re.findall(r"\s(/\S+) \(0x", run("ldd", *programs))):
        if not Path(library).resolve().is_relative_to(root):
            target = root / library.lstrip("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, target)


def _write(root: Path, name: str, command: list[str], target: Path) -> None:
    """Pack the directory `root` as an image archive with one layer."""
    layer = root.with_suffix(".layer")
    with tarfile.open(layer, "w") as tar:
        for entry in sorted(root.iterdir()):
            tar.add(entry, entry.name)
    with layer.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    documents = {
        "config.json": {
            "architecture": "amd64",
            "os": "linux",
            "config": {"Env": ["PATH=/usr/local/bin:/bin"], "Cmd": command},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
        },
        "manifest.json": [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}],
    }
    with tarfile.open(target, "w") as tar:
        tar.add(layer, "layer.tar")
        for file_name, document in documents.items():
            data = json.dumps(document).encode()
            info = tarfile.TarInfo(file_name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))


def build(folder: Path, scratch: Path, say: Callable[[str], None]) -> None:
    """Write pause.tar and python.tar into `folder`."""
    folder.mkdir(parents=True)
    pause = scratch / "pause"
    (pause / "bin").mkdir(parents=True)
    shutil.copy("/bin/sleep", pause / "bin/sleep")
    _add_host_libraries(pause, Path("/bin/sleep"))
    _write(pause, PAUSE_IMAGE, ["/bin/sleep", "infinity"], folder / "pause.tar")

    root = scratch / "python"
    prefix = root / "usr/local"
    conda.fetch(["python 3.12.*"], prefix, Path("/usr/local"), scratch, say)
    modules = prefix / "lib/python3.12"
    for base, patterns in ((prefix, UNUSED), (modules, UNUSED_MODULES)):
        for path in {path for pattern in patterns for path in base.glob(pattern)}:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
    python = prefix / "bin/python3.12"
    # Pods have a read-only root, so stale bytecode would be compiled again at every start.
    run(python, "-I", "-m", "compileall", "-qf", "-j0", "--invalidation-mode", "unchecked-hash", modules)
    (root / "bin").mkdir()
    shutil.copy("/bin/sh", root / "bin/sh")  # the stock image has one, and Katib's trials need it
    _add_host_libraries(root, python, Path("/bin/sh"), *modules.glob("lib-dynload/*.so"))
    _write(root, DEFAULT_IMAGE, ["python3"], folder / "python.tar")
