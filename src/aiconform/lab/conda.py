"""Installs programs from conda-forge, with no conda tool on the machine."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve

from aiconform.lab.shell import LabError

CLUSTER = (
    "kubernetes-server 1.34.*",
    "kubernetes-node 1.34.*",
    "kubernetes-client 1.34.*",
    "etcd 3.*",
    "runc 1.*",
    "cni-plugins 1.*",
    "coredns 1.*",
    "traefik 3.7.*",
    "prometheus 2.*",
)


def fetch(specs: Sequence[str], folder: Path, final_path: Path, scratch: Path, say: Callable[[str], None]) -> None:
    """Install the packages into `folder`, prepared to run once it has been moved to `final_path`."""

    async def work() -> None:
        records = await solve(
            ["conda-forge"],
            specs,
            gateway=Gateway(cache_dir=scratch / "index"),
            virtual_packages=VirtualPackage.detect(),
        )
        asked = {spec.split()[0] for spec in specs}
        named = sorted(f"{r.name.normalized} {r.version}" for r in records if r.name.normalized in asked)
        say(f"Downloading from conda-forge ({sum(r.size or 0 for r in records) // 10**6} MB): {', '.join(named)}")
        await install(
            records, folder, cache_dir=scratch / "packages", show_progress=False, alternative_target_prefix=final_path
        )

    try:
        asyncio.run(work())
    except Exception as error:  # rattler's errors share no base class
        raise LabError(f"cannot install from conda-forge: {error}") from error
