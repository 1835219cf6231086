"""Starts and stops the lab's nodes, from inside its namespaces."""

import contextlib
import shutil
import subprocess
import time
from pathlib import Path

from aiconform.lab import cgroups, components
from aiconform.lab.layout import Lab, Node
from aiconform.lab.shell import LabError, run

UNSHARE = ("unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc")


class Fleet:
    """The lab's running nodes. Each is a process tree in its own namespaces."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.running: dict[Node, subprocess.Popen[bytes]] = {}

    def keep(self) -> None:
        """Start the nodes that are wanted, and stop those that no longer are."""
        wanted = self.lab.wanted_nodes()
        for node in self.running.keys() - set(wanted):
            self._stop(node)
        for node in wanted:
            if node not in self.running:
                self._start(node)

    def _start(self, node: Node) -> None:
        """Start a node, and connect it to the lab's two networks."""
        with (self.lab.logs / f"{node.name}.log").open("ab") as log:
            argv = [*UNSHARE, *components.python("node", str(node.number), node.group)]
            process = self.running[node] = subprocess.Popen(argv, stdout=log, stderr=log)
        while Path(f"/proc/{process.pid}/ns/net").readlink() == Path("/proc/self/ns/net").readlink():
            time.sleep(0.01)
        second = ("peer", "name", "eth1", "netns", str(process.pid))
        run("ip", "link", "add", f"fast-{node.number}", "type", "veth", *second)
        run("ip", "link", "set", f"fast-{node.number}", "master", "fast", "up")
        # The address is fixed, so that other nodes' ARP caches stay valid when a node number is reused.
        peer = ("peer", "name", "eth0", "address", f"02:00:00:00:01:{node.number:02x}", "netns", str(process.pid))
        run("ip", "link", "add", node.name, "type", "veth", *peer)
        run("ip", "link", "set", node.name, "master", "lab", "up")
        run("ip", "route", "replace", node.pod_range, "via", node.ip)

    def _stop(self, node: Node) -> None:
        for link in (node.name, f"fast-{node.number}"):
            with contextlib.suppress(LabError):  # gone already, if the node crashed
                run("ip", "link", "delete", link)
        process = self.running.pop(node)
        process.kill()
        process.wait()
        cgroups.destroy(self.lab, node.name)
        shutil.rmtree(self.lab.state / node.name, ignore_errors=True)
