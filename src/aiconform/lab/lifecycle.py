"""Starts, enters and stops the lab."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Collection
from pathlib import Path

from filelock import FileLock

from aiconform.kube.client import Cluster
from aiconform.kube.wait import Timeout, wait_for
from aiconform.lab import cgroups, components, health, install, pki
from aiconform.lab.layout import NODES, POOL, Lab, Node
from aiconform.lab.shell import LabError, run
from aiconform.lab.sim import devices


def _lock(lab: Lab) -> FileLock:
    lab.state.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(lab.state.with_suffix(".lock"), is_singleton=True)


def _init_of(lab: Lab, part: str) -> int | None:
    """Return the host's process ID for PID 1 of the control plane or of a node, or None if it is not running."""
    depths = {}
    for root in cgroups.find(lab)[:1]:
        for pid in cgroups.processes(root / part) + cgroups.processes(root / part / "init"):
            with contextlib.suppress(OSError):
                if ids := re.search(r"^NSpid:(.*\t1)$", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE):
                    depths[pid] = len(ids[1].split())
    # A node that is starting is still in the control plane's cgroup, one namespace further in.
    return min(depths, key=depths.__getitem__, default=None)


def is_up(lab: Lab) -> bool:
    parts = ("control", *(node.name for node in lab.permanent_nodes))
    return lab.ready.exists() and all(_init_of(lab, part) for part in parts)


def describe(lab: Lab) -> str:
    """Return the lab's shape in words."""
    if lab.is_pooled:
        size = "at least 1 node" if lab.smallest_pool else "0 nodes when idle"
        return f"1 node without accelerators, and an autoscaled pool with simulated accelerators ({size})"
    return f"{len(NODES)} nodes, {'and nothing else' if lab.has('bare') else 'with simulated accelerators'}"


def _last_words(lab: Lab) -> str:
    """Return the last line of each of the lab's logs, for an error message."""
    ends = []
    for log in sorted(lab.logs.glob("*.log")):
        if lines := log.read_text(errors="replace").strip().splitlines():
            ends.append(f"  {log.stem}: {lines[-1][:300]}")
    return "\n".join(["The last line of each log:", *ends])


def _start(lab: Lab, options: Collection[str]) -> None:
    """Create the lab's state, start its first process, and wait until the cluster is healthy."""
    lab.state.mkdir(0o700)
    for folder in (lab.logs, lab.faults, lab.spare_nodes, lab.fabric, lab.loaded_images):
        folder.mkdir()
    for option in options:
        (lab.state / option).touch()
    if lab.smallest_pool:
        lab.want_node(Node(NODES[1].number, POOL))
    lab.write_config()
    (lab.state / "bin").mkdir()  # for `exec`, which must not shadow the user's other programs
    (lab.state / "bin/kubectl").symlink_to(lab.programs / "bin/kubectl")
    if run("stat", "--file-system", "--format=%T", lab.state).strip() == "overlayfs":
        raise LabError(f"{lab.cache} is on overlayfs, where containerd cannot work; set XDG_CACHE_HOME to a real disk")
    roots = cgroups.create(lab)
    unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    with socket.create_server(("127.0.0.1", 0)) as listener, (lab.logs / "control.log").open("ab") as log:
        pki.create(lab, listener.getsockname()[1])
        process = subprocess.Popen(
            [*unshare, *components.python("control", str(listener.fileno()))],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=lab.state,
            env=lab.env,
            pass_fds=[listener.fileno()],
            start_new_session=True,
            preexec_fn=lambda: cgroups.join(roots, "control"),
        )
    cluster = Cluster.connect(lab.kubeconfig, retry_seconds=0)

    def healthy() -> None:
        # A node's first process prints only when it crashes.
        if process.poll() is not None or any(log.stat().st_size for log in lab.logs.glob("node-?.log")):
            raise LabError(f"the lab stopped while starting. {_last_words(lab)}")
        health.check(lab, cluster)

    try:
        wait_for("the lab to be ready", healthy, 300, tolerate_api_errors=True)
    except Timeout as error:
        raise LabError(f"{error}. {_last_words(lab)}") from error
    lab.ready.touch()


def up(lab: Lab, say: Callable[[str], None], options: Collection[str] = ()) -> bool:
    """Start the lab unless it is already up. Return whether this call started it."""
    with _lock(lab):
        if is_up(lab):
            if missing := [option for option in options if not lab.has(option)]:
                raise LabError(f"the lab is up without --{missing[0]}; run `aiconform lab down` first")
            return False
        install.ensure(lab, say)
        down(lab)
        say("Starting the lab")
        began = time.monotonic()
        try:
            _start(lab, options)
        except BaseException:
            down(lab)
            raise
        say(f"The lab is up after {time.monotonic() - began:.0f} s: {describe(lab)}")
        return True


def down(lab: Lab) -> None:
    """Stop the lab, and remove its devices and state. The download cache stays."""
    with _lock(lab):
        cgroups.destroy(lab)
        devices.remove(lab)
        if lab.state.exists():
            shutil.rmtree(lab.state)


def load(lab: Lab, image: Path) -> None:
    """Import an image archive into every node, and keep it for nodes that start later."""
    for node in lab.wanted_nodes():
        enter = ["nsenter", f"--target={_init_of(lab, node.name)}", "--mount", "--pid"]
        with image.open("rb") as stream:
            run(*enter, "ctr", "--namespace=k8s.io", "images", "import", "-", stdin=stream, env=lab.env)
    shutil.copy(image, lab.loaded_images / f"{time.time_ns()}.tar")


def enter(lab: Lab, command: list[str]) -> None:
    """Run a command in the lab's network, in place of this process, so that it gets the streams and signals."""
    env = os.environ | {"KUBECONFIG": str(lab.inner_kubeconfig), "AICONFORM_CONFIG": str(lab.config)}
    env["KUBECACHEDIR"] = str(lab.state / "kubectl-cache")  # every lab has one address, and kubectl caches by that
    env["PATH"] = f"{lab.state / 'bin'}:{os.environ.get('PATH', os.defpath)}"
    os.execvpe("nsenter", ["nsenter", f"--target={_init_of(lab, 'control')}", "--net", "--", *command], env)
