"""Lays out a report's `platform` as tables, for evidence.md and report.html."""

from dataclasses import dataclass

from aiconform.report.platform import Platform, Product


@dataclass(frozen=True)
class Table:
    """Rows of plain text."""

    head: list[str]
    rows: list[list[str]]


def _product(product: Product) -> list[str]:
    name = f"{product.name} (stand-in)" if product.stand_in else product.name
    images = ", ".join(dict.fromkeys(image.name for image in product.images))
    return [name, product.version or "unknown", images or "no pod of it was seen"]


def tables(platform: Platform, requirement: str = "") -> list[Table]:
    """Return the tables that have rows. Given a requirement's id, leave out the products of the others."""
    nodes = [
        [str(each.nodes), each.os_image, each.kernel, each.container_runtime, each.kubelet, each.architecture]
        for each in platform.nodes
    ]
    accelerators = [
        [
            f"{each.profile} (simulated)" if each.simulated else each.profile,
            *(text or "not advertised" for text in (each.model, each.driver_version, each.runtime_version)),
            ", ".join(each.offered_by),
            str(each.nodes),
        ]
        for each in platform.accelerators
    ]
    products = [p for p in platform.products if not requirement or not p.requirements or requirement in p.requirements]
    found = [
        Table(["Product", "Version", "Images"], list(map(_product, products))),
        Table(["Accelerator", "Model", "Driver", "Runtime", "Offered as", "Nodes"], accelerators),
        Table(["Nodes", "OS image", "Kernel", "Container runtime", "Kubelet", "Architecture"], nodes),
    ]
    return [table for table in found if table.rows]
