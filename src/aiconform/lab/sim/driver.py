"""Runs one node's simulated drivers, and keeps their ResourceSlices published."""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json
from aiconform.lab.layout import Lab, Node
from aiconform.lab.sim import fractions, kubelet
from aiconform.lab.sim.accelerator import Accelerator
from aiconform.lab.sim.devices import DRIVER, RESOURCE
from aiconform.lab.sim.fabric import Fabric
from aiconform.lab.sim.nics import Nics
from aiconform.lab.sim.partitions import Partitions
from aiconform.lab.sim.site import Site

SLICES = f"{kubelet.API}/resourceslices"


def _publish(site: Site, driver: str, slices: list[Json]) -> None:
    """Publish a driver's ResourceSlices. An empty one counts towards the pool's size, but is not published."""
    node = site.node.name
    pool = {"name": node, "generation": time.time_ns() // 10**6, "resourceSliceCount": len(slices)}
    for number, part in enumerate(filter(None, slices)):
        name = node if driver == DRIVER else f"{node}-{driver}-{number}"
        head = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": name}}
        site.cluster.apply(
            f"{SLICES}/{name}", head | {"spec": {"driver": driver, "nodeName": node, "pool": pool} | part}
        )


def main(node: Node, lab: Lab, *, is_the_labs: bool) -> None:
    """Run the drivers until the kubelet restarts.

    Only the lab's permanent nodes (`is_the_labs`) have partitions, network devices and composable devices.
    """
    site = Site(lab, node)
    Path("/run/cdi").mkdir(exist_ok=True)
    while not kubelet.SOCKET.exists():
        time.sleep(0.1)
    whole = Accelerator(site)
    drivers: list[kubelet.DraDriver] = [whole]
    plugins: dict[str, Callable[[list[str]], kubelet.Nodes]] = {RESOURCE: partial(whole.nodes_for, RESOURCE)}
    offered = {RESOURCE: list(whole.offered(RESOURCE))}
    parts = []
    if is_the_labs:
        drivers += [Nics(site), Fabric(site)]
        if not lab.has("one-accelerator"):
            drivers.append(Partitions(site))
            parts = [fractions.Fractions(site, kind) for kind in fractions.RESOURCES]
    for part in parts:
        plugins[part.resource] = part.nodes
        offered[part.resource] = part.slots
    servers = [kubelet.serve_dra(site.cluster, driver) for driver in drivers]
    servers += [kubelet.serve_plugin(name, partial(offered.__getitem__, name), plugins[name]) for name in plugins]

    published: dict[str, list[Json]] = {}
    checked = time.monotonic()
    while kubelet.plugin_socket(RESOURCE).exists():  # a restarted kubelet removes it; this is then started again
        try:
            # The kubelet deletes slices as it starts, which can be just after they were published.
            if time.monotonic() > checked + 2:
                if not site.cluster.find(f"{SLICES}/{node.name}"):
                    published = {}
                checked = time.monotonic()
            for driver in drivers:
                if (slices := driver.slices()) != published.get(driver.name):
                    _publish(site, driver.name, slices)
                    published[driver.name] = slices
            offered |= {RESOURCE: list(whole.offered(RESOURCE))} | {part.resource: part.offered() for part in parts}
        except ApiError as error:
            print(error, flush=True)
        time.sleep(0.3)
    for server in servers:
        server.stop(0)


if __name__ == "__main__":
    this = Node(int(sys.argv[1]))
    its_lab = Lab.from_env()
    main(this, its_lab, is_the_labs=this in its_lab.permanent_nodes)
