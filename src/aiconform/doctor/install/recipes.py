"""The products that the install script can install, and the signs of a platform. They are in data/install.yaml."""

# ruff: noqa: RUF012 (it cannot see that these are pydantic models)

import functools

import yaml

from aiconform.config.base import DATA, Patch, Section


class Values(Section):
    """Some of a chart's values. Each top-level key is in only one such entry of a recipe."""

    why: str
    set: Patch
    """A scalar `$name` is replaced by what was found on the cluster."""
    when: str = ""
    """Leave these out unless this fact was found."""


class Recipe(Section):
    """How to install one product: by a Helm chart, or by a manifest."""

    name: str
    version: str
    """Of the chart, or of the manifest."""
    chart: str = ""
    """An OCI reference, or a name in `repository`. Its last part is also the name of the release."""
    repository: str = ""
    manifest: str = ""
    """The URL to apply, if there is no chart."""
    namespace: str = ""
    flags: list[str] = []
    """More options for Helm."""
    values: list[Values] = []
    needs: list[str] = []
    """The keys of the recipes to install first, unless the cluster has them."""
    wait_for: dict[str, str] = {}
    """The condition that each of these objects has once the product works."""
    caution: str = ""
    """What the product does to the rest of the cluster."""
    api_groups: list[str] = []
    """If the cluster serves any of these, someone else has installed the product, or manages its CRDs."""
    pods: list[str] = []
    """Label selectors. A pod that matches one shows that the product is there."""
    instead: dict[str, str] = {}
    """By platform, what to do in place of this recipe."""

    @property
    def release(self) -> str:
        return self.chart.rpartition("/")[2]


class Platform(Section):
    """The signs of a platform."""

    version: str = ""
    """A part of the server's version."""
    api_group: str = ""
    node_label: str = ""
    os_image: str = ""
    """A part of a node's osImage."""


class Catalogue(Section):
    """The whole of data/install.yaml."""

    platforms: dict[str, Platform]
    nvidia_labels: dict[str, str]
    gateway_implementations: dict[str, str]
    recipes: dict[str, Recipe]


@functools.cache
def catalogue() -> Catalogue:
    """Return the built-in recipes and signs."""
    return Catalogue.model_validate(yaml.safe_load((DATA / "install.yaml").read_text("utf-8")))
