"""What was installed on the cluster: `platform` in report.json. Every list is sorted, and names no node."""

# ruff: noqa: RUF012 (ruff cannot see pydantic across files)

from collections import defaultdict

from aiconform.report.base import Model


class NodeSoftware(Model):
    """The software that some of the cluster's nodes have in common."""

    os_image: str
    kernel: str
    container_runtime: str
    kubelet: str
    architecture: str
    nodes: int


class AcceleratorModel(Model):
    """One model of accelerator with one driver version. What the nodes do not advertise is empty."""

    profile: str
    model: str = ""
    driver_version: str = ""
    runtime_version: str = ""
    offered_by: list[str] = []  # extended resources and DRA drivers
    simulated: bool = False
    nodes: int


class ContainerImage(Model):
    """An image as a pod names it, and the digest of what the node pulled."""

    name: str
    digest: str = ""


class Product(Model):
    """An add-on that was tested, or that offers the accelerators. It has no images if its pods were not found."""

    name: str
    version: str = ""  # from its main image's tag, or else its pods' label app.kubernetes.io/version
    images: list[ContainerImage] = []
    stand_in: bool = False
    requirements: list[str] = []  # those that were tested with it; empty for a device plugin or a DRA driver


class Platform(Model):
    """The nodes' software, the accelerators and the add-ons, as they were at the end of a run."""

    nodes: list[NodeSoftware] = []
    accelerators: list[AcceleratorModel] = []
    products: list[Product] = []
    unread: list[str] = []  # what could not be read, and why

    def versions(self) -> dict[str, list[str]]:
        """Return each part's versions, by the part's name. Numbers of nodes are left out, since they often change."""
        found: dict[str, set[str]] = defaultdict(set)
        for group in self.nodes:
            found["node image"].add(group.os_image)
            found["kernel"].add(group.kernel)
            found["container runtime"].add(group.container_runtime)
            found["kubelet"].add(group.kubelet)
        for accelerator in self.accelerators:
            found[f"{accelerator.profile} accelerator"].add(accelerator.model)
            found[f"{accelerator.profile} driver"].add(accelerator.driver_version)
            found[f"{accelerator.profile} runtime"].add(accelerator.runtime_version)
        for product in self.products:
            for image in product.images:
                found[product.name].add(image.name)
                found[f"digest of {image.name}"].add(image.digest)
        return {part: sorted(values - {""}) for part, values in found.items() if any(values)}


def changes(platforms: list[Platform]) -> list[str]:
    """Return a line for each change from one platform to the next. A part that one does not show is no change."""
    lines = []
    known: dict[str, list[str]] = {}
    for platform in platforms:
        for part, versions in platform.versions().items():
            if known.get(part, versions) != versions:
                lines.append(f"{part}: from {', '.join(known[part])} to {', '.join(versions)}")
            known[part] = versions
    return lines
