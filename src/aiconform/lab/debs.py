"""Unpacks Debian packages into the cache. The system's packages, sources and lists stay untouched."""

import re
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path

from aiconform.lab.shell import LabError, run

PROGRAMS = ("containerd", "containerd-shim-runc-v2", "ctr", "ip", "nft")


def _private_apt(folder: Path, source: str | None = None) -> list[str]:
    """Download package lists into `folder`, and return the apt options that use them."""
    for part in ("lists/partial", "archives/partial", "no-sources"):
        (folder / part).mkdir(parents=True)
    options = {"Dir::State::Lists": folder / "lists", "Dir::Cache": folder, "Debug::NoLocking": 1}
    options |= {"Dir::Cache::Archives": folder / "archives", "APT::Sandbox::User": "root", "Acquire::Retries": 3}
    if source:
        (folder / "sources.list").write_text(source + "\n")
        options |= {"Dir::Etc::SourceList": folder / "sources.list", "Dir::Etc::SourceParts": folder / "no-sources"}
    apt = [f"-o{key}={value}" for key, value in options.items()]
    run("apt-get", *apt, "update")
    return apt


def _apt_with_cdi_containerd(apt: list[str], scratch: Path) -> list[str]:
    """Return the apt options of a source that has containerd 1.7 or later, which CDI needs.

    Debian 12 has only 1.6, but Debian 13's build runs on it.
    """
    offered = re.findall(r"^Version: (\d+)\.(\d+)", run("apt-cache", *apt, "show", "containerd"), re.MULTILINE)
    if any((int(major), int(minor)) >= (1, 7) for major, minor in offered):
        return apt
    mirrors = run("apt-get", *apt, "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not mirrors:
        raise LabError(
            "the lab needs containerd 1.7 or later. apt has no such version, and no Debian mirror to download one from"
        )
    keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
    return _private_apt(scratch / "trixie", f"deb [signed-by={keyring}] {mirrors[0]} trixie main")


def fetch(folder: Path, final_path: Path, scratch: Path, say: Callable[[str], None]) -> None:
    """Unpack the packages into `folder`, with wrapper scripts that work once it has been moved to `final_path`."""
    say("Downloading with apt, without installing: containerd, gVisor, iproute2, nftables")
    apt = _private_apt(scratch / "system")
    archives = scratch / "system" / "archives"
    # This also brings the libraries that the machine lacks.
    wanted = ("--download-only", "--reinstall", "--no-install-recommends", "--yes", "iproute2", "nftables")
    run("apt-get", *apt, "install", *wanted)
    recent = _apt_with_cdi_containerd(apt, scratch)
    run("apt-get", *recent, "download", "containerd", cwd=archives)
    programs = list(PROGRAMS)
    if "runsc" in run("apt-cache", *recent, "pkgnames", "runsc").split():  # otherwise the lab has no sandbox
        run("apt-get", *recent, "download", "runsc", cwd=archives)
        programs.append("runsc")
    (folder / "bin").mkdir(parents=True)
    for archive in archives.glob("*.deb"):
        run("dpkg-deb", "--extract", archive, folder / "root")
    search = ":".join(f"{folder}/root/{part}" for part in ("usr/bin", "bin", "usr/sbin", "sbin"))
    libraries = f"{final_path}/root/usr/lib/x86_64-linux-gnu:{final_path}/root/lib/x86_64-linux-gnu"
    for name in programs:
        if not (found := shutil.which(name, path=search)):
            raise LabError(f"the downloaded Debian packages do not contain the program {name}")
        program = shlex.quote(str(final_path / Path(found).relative_to(folder)))
        (folder / "bin" / name).write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={shlex.quote(libraries)} exec {program} "$@"\n')
        (folder / "bin" / name).chmod(0o755)
