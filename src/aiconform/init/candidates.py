"""Lists the DRA drivers and extended resources that no profile describes, the likeliest accelerator first."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

import yaml

from aiconform.config import Config
from aiconform.config.base import DATA
from aiconform.inventory.dra_drivers import other_drivers
from aiconform.inventory.nodes import list_nodes
from aiconform.inventory.profiles import matches_any, offers_of, profiles, with_resource
from aiconform.kube import dra
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json, name_of, quantity

NETWORK_WORDS = {"net", "nic", "nics", "network", "networking", "rdma", "roce", "infiniband", "ib", "vf"}
NETWORK_ATTRIBUTES = {"mac", "macaddress", "ifname", "mtu"}


@dataclass
class Candidate:
    """A DRA driver or an extended resource."""

    name: str
    nodes: dict[str, Json] = field(default_factory=dict)  # those that offer it, by name
    count: int = 0
    devices: list[dra.Device] = field(default_factory=list)  # of a DRA driver

    @property
    def is_driver(self) -> bool:
        return "/" not in self.name

    @property
    def vendor(self) -> str:
        """The end of its domain, such as example.com."""
        return ".".join(self.name.partition("/")[0].split(".")[-2:])

    @property
    def is_network(self) -> bool:
        """Whether its name or its attributes are those of a network device."""
        attributes = {name.rpartition("/")[2].lower() for device in self.devices for name in device.attributes}
        return bool(NETWORK_WORDS.intersection(re.split(r"[\W_]", self.name)) or NETWORK_ATTRIBUTES & attributes)

    @property
    def has_partitions(self) -> bool:
        return any(device.counter_sets for device in self.devices)

    def is_other_mode_of(self, other: "Candidate") -> bool:
        """Return whether the two are named as one accelerator's are: gpu.example.com and example.com/gpu."""
        driver, resource = (self, other) if self.is_driver else (other, self)
        domain, slash, kind = resource.name.partition("/")
        return bool(slash) and driver.name == f"{kind}.{domain}"

    def __str__(self) -> str:
        kind = "DRA driver" if self.is_driver else "resource"
        remark = ", probably network devices" if self.is_network else ", partitions" if self.has_partitions else ""
        return f"{self.name} ({kind}: {self.count} on {len(self.nodes)} node(s){remark})"


@dataclass(frozen=True)
class Offered:
    """What a cluster's nodes offer."""

    nodes: list[Json]
    known: dict[str, str]  # the profile's name, by driver or resource
    unknown: list[Candidate]  # may be accelerators
    others: list[Candidate]  # known to be something else


def _not_accelerators() -> list[str]:
    return [*other_drivers(), *yaml.safe_load((DATA / "other_resources.yaml").read_bytes())]


def _everything(cluster: Cluster, nodes: dict[str, Json]) -> list[Candidate]:
    """Return every extended resource, and every DRA driver that has devices on a node."""
    found: dict[str, Candidate] = defaultdict(lambda: Candidate(""))
    for name, node in nodes.items():
        for resource, amount in node["status"].get("capacity", {}).items():
            if "/" in resource and quantity(amount):
                found[resource].nodes[name] = node
                found[resource].count += quantity(amount)
    version = dra.served_version(cluster)
    for device in dra.published(cluster, version) if version else []:
        if device.node and device.node in nodes:
            found[device.driver].nodes[device.node] = nodes[device.node]
            found[device.driver].count += 1
            found[device.driver].devices.append(device)
    for name, candidate in found.items():
        candidate.name = name
    return list(found.values())


def find(cluster: Cluster, config: Config) -> Offered:
    """Sort what the nodes offer into known accelerators, possible ones, and other things."""
    described = profiles(config)
    drivers = {offer.driver: profile for profile in described for offer in offers_of(profile)}
    patterns = [*_not_accelerators(), config.networking.driver or ""]
    nodes = {name_of(node): node for node in list_nodes(cluster)}
    offered = Offered(list(nodes.values()), {}, [], [])
    for candidate in _everything(cluster, nodes):
        if profile := drivers.get(candidate.name) or with_resource(described, candidate.name):
            offered.known[candidate.name] = profile.name
        elif matches_any(candidate.name, patterns):
            offered.others.append(candidate)
        else:
            offered.unknown.append(candidate)
    # The resource of a partition or a share usually has the whole device's name, and something more.
    offered.unknown.sort(
        key=lambda each: (each.is_network, each.has_partitions, not each.is_driver, len(each.name), each.name)
    )
    return offered
