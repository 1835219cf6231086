"""Builds the Dockerfile with buildah, and stand-ins for the public images, since the lab reaches no registry."""

import os
import shutil
import ssl
import subprocess
from pathlib import Path

from aiconform.lab import conda, images
from aiconform.lab.layout import Lab
from tests.support import ROOT, missing


def _base(folder):
    """Like the stock Python image: with pip, a shell, and this machine's trust in its package mirror."""
    root = folder / "base"
    conda.fetch(["python 3.12.*", "libstdcxx"], root / "usr/local", Path("/usr/local"), folder, print)
    for unused in (path for pattern in images.UNUSED for path in (root / "usr/local").glob(pattern)):
        shutil.rmtree(unused) if unused.is_dir() and not unused.is_symlink() else unused.unlink()
    for name in ("bin", "etc", "tmp"):
        (root / name).mkdir()
    (root / "tmp").chmod(0o1777)
    shutil.copy("/bin/sh", root / "bin/sh")
    shutil.copy(os.environ.get("PIP_CERT") or ssl.get_default_verify_paths().cafile, root / "etc/trust.pem")
    (root / "etc/pip.conf").write_text("[global]\ncert = /etc/trust.pem\n")
    modules = (root / "usr/local/lib/python3.12/lib-dynload").glob("*.so")
    images._add_host_libraries(root, Path("/bin/sh"), root / "usr/local/bin/python3.12", *modules)
    images._write(root, "base:1", ["python3"], folder / "base.tar")
    return folder / "base.tar"


def suite_image(folder, name, extras=""):
    """By `make image`. Returns its archive."""
    if not shutil.which("buildah"):
        missing("buildah")
    buildah = f"buildah --root {folder}/store --runroot {folder}/run --storage-driver vfs"
    arguments = f"--isolation chroot --build-arg BASE=docker-archive:{_base(folder)} --build-arg EXTRAS={extras}"
    arguments += " --build-arg PIP_INDEX_URL" * ("PIP_INDEX_URL" in os.environ)
    env = os.environ | {"TMPDIR": str(folder)}
    for command in (
        ["make", "-C", ROOT, "image", f"BUILDER={buildah}", f"ARGS={arguments}"],
        [*buildah.split(), "push", name, f"docker-archive:{folder}/suite.tar:{name}"],
        [*buildah.split(), "rmi", "--all", "--force"],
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
