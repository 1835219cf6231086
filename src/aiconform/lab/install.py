"""Fills the cache with the lab's programs and images, once."""

import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

from aiconform.lab import conda, debs, images
from aiconform.lab.layout import Lab


def ensure(lab: Lab, say: Callable[[str], None]) -> None:
    """Download or build whatever the cache lacks."""
    builders: dict[Path, Callable[[Path, Path], None]] = {
        lab.programs: lambda folder, scratch: conda.fetch(conda.CLUSTER, folder, lab.programs, scratch, say),
        lab.packages: lambda folder, scratch: debs.fetch(folder, lab.packages, scratch, say),
        lab.images: lambda folder, scratch: images.build(folder, scratch, say),
    }

    def build(target: Path) -> None:
        # Build in a scratch directory and rename it, so that an interrupted download never looks complete.
        scratch = target.with_suffix(".partial")
        shutil.rmtree(scratch, ignore_errors=True)
        builders[target](scratch / "result", scratch)
        (scratch / "result").rename(target)
        shutil.rmtree(scratch)

    with FileLock(lab.cache / "install.lock"):
        if missing := [target for target in builders if not target.exists()]:
            say(f"First start: filling {lab.cache}")
            umask = os.umask(0o022)  # pods read the images as another user
            try:
                with ThreadPoolExecutor() as pool:
                    list(pool.map(build, missing))
            finally:
                os.umask(umask)
