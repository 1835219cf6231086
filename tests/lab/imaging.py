"""Builds the Dockerfile with buildah, and stand-ins for the public images, since the lab reaches no registry."""

import os
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import grpc

from aiconform.lab import images
from aiconform.lab.layout import Lab
from tests.support import ROOT, missing

# The lab's Python image has no ensurepip, which `python -m venv` needs.
ENSUREPIP = """
import pathlib, subprocess, sys
(wheel,) = pathlib.Path(__file__).parent.glob("pip-*.whl")
subprocess.run([sys.executable, wheel / "pip", "install", "--no-index", "--no-compile", wheel], check=True)
"""


def _base(folder):
    """Like the stock Python image: the lab's, with pip, libstdc++ and this machine's trust in its package mirror."""
    root = folder / "base"
    root.mkdir()
    subprocess.run(["tar", "-xf", Lab.from_env().images / "python.tar", "-C", folder, "layer.tar"], check=True)
    subprocess.run(["tar", "-xf", folder / "layer.tar", "-C", root], check=True)
    ensurepip = root / "usr/local/lib/python3.12/ensurepip"
    subprocess.run([sys.executable, "-m", "pip", "download", "--quiet", f"--dest={ensurepip}", "pip"], check=True)
    (ensurepip / "__main__.py").write_text(ENSUREPIP)
    for name in ("etc", "tmp"):
        (root / name).mkdir()
    (root / "tmp").chmod(0o1777)
    shutil.copy(os.environ.get("PIP_CERT") or ssl.get_default_verify_paths().cafile, root / "etc/trust.pem")
    (root / "etc/pip.conf").write_text("[global]\ncert = /etc/trust.pem\n")
    images._add_host_libraries(root, *Path(grpc.__file__).parent.rglob("*.so"))
    images._write(root, "base:1", ["python3"], folder / "base.tar")
    return folder / "base.tar"


def suite_image(folder, name, extras=""):
    """Build it by `make image`, and return its archive. The folder must not be on overlayfs."""
    if not shutil.which("buildah"):
        missing("buildah")
    # In a mount namespace, so that no mount of its store outlives it.
    buildah = f"unshare --mount buildah --root {folder}/store --runroot {folder}/run --storage-driver overlay"
    arguments = f"--isolation chroot --build-arg BASE=docker-archive:{_base(folder)} --build-arg EXTRAS={extras}"
    if "PIP_INDEX_URL" in os.environ:
        arguments += " --build-arg PIP_INDEX_URL"
    env = os.environ | {"TMPDIR": str(folder)}
    for command in (
        ["make", "-C", ROOT, "image", f"BUILDER={buildah}", f"ARGS={arguments}"],
        [*buildah.split(), "push", name, f"docker-archive:{folder}/suite.tar:{name}"],
    ):
        done = subprocess.run(command, capture_output=True, text=True, env=env)
        assert done.returncode == 0, done.stdout + done.stderr
    return folder / "suite.tar"


def program_image(folder, program, name):
    """The lab's own copy of a program, under the name of its public image."""
    (folder / program / "bin").mkdir(parents=True)
    shutil.copy(source := Lab.from_env().programs / "bin" / program, folder / program / "bin")
    if not subprocess.run(["ldd", source], capture_output=True).returncode:
        images._add_host_libraries(folder / program, source, Path("/bin/sh"))  # the shell's include the loader
    images._write(folder / program, name, [program], folder / f"{program}.tar")
    return folder / f"{program}.tar"
