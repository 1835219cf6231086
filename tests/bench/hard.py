"""Runs the nine MUSTs with everything against them: one accelerator, a taint, stock timing and slow image pulls."""

import contextlib
import re
import subprocess
import sys
import threading

from aiconform.lab.sim.devices import RESOURCE
from tests.bench import speed
from tests.bench.measure import bench
from tests.lab import mirror

PULL_SECONDS = 60


def _nodes(lab):
    """Return the ID of each node's outermost process, which is in the node's network namespace."""
    return {pid for pid, line in lab.processes().items() if re.match(r"unshare .* aiconform\.lab\.node ", line)}


@contextlib.contextmanager
def slow_pulls(lab, seconds):
    """Serve the probe's image slowly on each node's loopback, and yield the config that uses it.

    The registries are not pods, so that a node that joins later has one before its kubelet starts.
    """
    registry = [sys.executable, "-c", mirror.REGISTRY, *mirror.arguments(lab, seconds)]
    running, is_over = {}, threading.Event()

    def keep(nodes):
        for pid, process in list(running.items()):
            if pid not in nodes or process.poll() is not None:  # it exits if the loopback is not up yet
                process.kill()
                running.pop(pid).wait()
        for pid in nodes - running.keys():
            enter = ["nsenter", f"--target={pid}", "--net"]
            running[pid] = subprocess.Popen([*enter, *registry], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def follow():
        while not is_over.wait(1):
            keep(_nodes(lab))

    config = mirror.log_in(lab)
    keep(_nodes(lab))
    follower = threading.Thread(target=follow)
    follower.start()
    try:
        yield config
    finally:
        is_over.set()
        follower.join()
        keep(set())


def measure(lab, pull_seconds, *arguments):
    """Taint the accelerator's node, so that only pods that need the accelerator may use it, and run with slow pulls."""
    lab.lab.kubectl("taint", "node", "node-1", f"{RESOURCE}=present:NoSchedule")
    settings = lab.lab.settings()
    settings["accelerators"][0]["taints"] = [RESOURCE]
    with slow_pulls(lab.lab, pull_seconds) as images:
        return lab.measure("run", "--strict", *arguments, config=settings | images, every=5)


def main():
    with bench("--one-accelerator", "--stock-timing") as lab:
        run = measure(lab, PULL_SECONDS)
    speed.verdict_rows(f"One accelerator, a taint, stock timing, {PULL_SECONDS} s image pulls, --strict", run)
    speed.report_row(run)
