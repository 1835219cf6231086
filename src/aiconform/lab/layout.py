"""Defines where a lab keeps its files, and which addresses and ports it uses."""

import contextlib
import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from aiconform.errors import UsageError

# These exist only inside the lab's own network namespaces, so they cannot clash with the host's.
CONTROL_IP = "10.200.0.1"
SERVICE_RANGE = "10.96.0.0/16"
API_SERVICE_IP = "10.96.0.1"
POD_RANGE = "10.244.0.0/16"
API_PORT = 6443
GATEWAY_PORT = 8000
WEBHOOK_PORT = 9443
STALE_BACKEND_PORT = 9080
SCRAPE_PROXY_PORT = 9081
LOWER_CASE_PROXY_PORT = 9082
COMPOSER_PORT = 9444
INFERENCE_PORT = 8001

GROUP_LABEL = "aiconform.example/group"
POOL = "on-demand"  # the autoscaled group that the lab's config names

PAUSE_IMAGE = "aiconform-lab/pause:1"
MANIFESTS = Path(__file__).parent / "manifests"


@dataclass(frozen=True)
class Node:
    """One node of the lab. Its number determines its name and addresses."""

    number: int
    group: str = "base"

    @property
    def name(self) -> str:
        return f"node-{self.number}"

    @property
    def ip(self) -> str:
        return f"10.200.0.{10 + self.number}"

    @property
    def pod_range(self) -> str:
        return f"10.244.{self.number}.0/24"


NODES = (Node(1), Node(2))
SPARE_NUMBERS = (3, 4, 5)  # for the autoscaler


@dataclass(frozen=True)
class Lab:
    """One named lab: the paths of its files, and the state that is kept in them."""

    cache: Path
    name: str

    @classmethod
    def from_env(cls) -> "Lab":
        """Return the lab that AICONFORM_LAB names, or the default one."""
        name = os.environ.get("AICONFORM_LAB") or "default"
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,39}", name):
            raise UsageError(f"AICONFORM_LAB={name!r} is not a lab name: use up to 40 of a-z, 0-9 and '-'")
        return cls((Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "aiconform").resolve(), name)

    @property
    def env(self) -> dict[str, str]:
        """The whole environment of the lab's processes. It has none of the user's proxies or credentials."""
        path = f"{self.programs}/bin:{self.packages}/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        return {"PATH": path, "HOME": str(self.state), "XDG_CACHE_HOME": str(self.cache.parent)} | {
            "AICONFORM_LAB": self.name,
            "GOGC": "400",  # the lab is short of CPU, not of memory
            "KUBECONFIG": str(self.inner_kubeconfig),
        }

    @property
    def id(self) -> str:
        """A hash that names the lab's cgroups and loop devices, so that `lab down` needs no record of them."""
        return hashlib.sha256(bytes(self.state)).hexdigest()[:8]

    # Raise the number in these three names when their contents change, so that an older cache is not reused.
    @property
    def programs(self) -> Path:
        return self.cache / "programs-2"

    @property
    def packages(self) -> Path:
        return self.cache / "packages-2"

    @property
    def images(self) -> Path:
        return self.cache / "images-2"

    @property
    def state(self) -> Path:
        return self.cache / "labs" / self.name

    @property
    def pki(self) -> Path:
        return self.state / "pki"

    @property
    def logs(self) -> Path:
        return self.state / "logs"

    @property
    def kubeconfig(self) -> Path:
        return self.state / "kubeconfig"

    @property
    def inner_kubeconfig(self) -> Path:
        return self.state / "kubeconfig-inside"

    @property
    def config(self) -> Path:
        """An ordinary aiconform config file that describes this cluster."""
        return self.state / "aiconform.yaml"

    @property
    def faults(self) -> Path:
        """The directory with one empty file for each active fault."""
        return self.state / "faults"

    @property
    def applied(self) -> Path:
        """The file that lists the faults with which the control plane's programs were last started."""
        return self.state / "applied"

    @property
    def ready(self) -> Path:
        return self.state / "ready"

    def active_faults(self) -> set[str]:
        return {path.name for path in self.faults.glob("*")}

    def has(self, option: str) -> bool:
        """Return whether the lab was started with this option of `lab up`, such as `stock-timing`."""
        return (self.state / option).exists()

    @property
    def is_pooled(self) -> bool:
        """Whether the lab's only accelerators are in its autoscaled pool."""
        return self.has("one-pool") or self.has("from-zero")

    @property
    def smallest_pool(self) -> int:
        """The number of nodes with which the autoscaled pool starts, and below which it does not shrink."""
        return int(self.has("one-pool"))

    @property
    def permanent_nodes(self) -> tuple[Node, ...]:
        return NODES[:1] if self.is_pooled else NODES

    def has_accelerators(self, node: Node) -> bool:
        """Return whether the node runs the simulated drivers."""
        return not (self.has("bare") or (self.is_pooled and node.number == NODES[0].number))

    @property
    def loaded_images(self) -> Path:
        """The directory of images that the user has loaded, kept for nodes that start later."""
        return self.state / "images"

    @property
    def spare_nodes(self) -> Path:
        """The directory with a file for each node that the autoscaler wants. Its name is the node's number.

        The file contains the node's group.
        """
        return self.state / "spare-nodes"

    @property
    def fabric(self) -> Path:
        """The directory with a file for each device that the composer has attached, named TYPE-ID.NODE."""
        return self.state / "fabric"

    @property
    def has_gvisor(self) -> bool:
        return (self.packages / "bin/runsc").exists()

    def want_node(self, node: Node) -> None:
        """Ask the lab to start a node that the autoscaler may remove."""
        (self.state / "next-node").write_text(node.group)
        (self.state / "next-node").rename(self.spare_nodes / str(node.number))

    def wanted_nodes(self) -> list[Node]:
        """Return the permanent nodes, and those that the autoscaler has added."""
        return [*self.permanent_nodes, *self.pool_nodes]

    @property
    def pool_nodes(self) -> list[Node]:
        """The nodes that the autoscaler may remove."""
        nodes = []
        for path in sorted(self.spare_nodes.glob("*")):
            with contextlib.suppress(FileNotFoundError):
                nodes.append(Node(int(path.name), path.read_text()))
        return nodes

    @property
    def has_engine(self) -> bool:
        """Whether the stand-in inference engine runs in this lab."""
        return not self.has("bare")

    def write_config(self) -> None:
        """Write the aiconform config that describes the lab."""
        files = ["aiconform"]
        if not self.has("stock-timing"):
            files.append("quick-timeouts")
        text = "\n".join((MANIFESTS / f"{name}.yaml").read_text() for name in files)
        if self.is_pooled:  # the pool's nodes have only whole accelerators
            import yaml  # here, because --help imports this module

            from aiconform import yaml_output

            settings = yaml.safe_load(text)
            del settings["networking"], settings["composable"], settings["accelerators"][0]["fractions"]
            text = yaml_output.dump(settings)
        self.config.write_text(text)
