"""The images that a run needs, and where the config says that they are."""

from dataclasses import dataclass
from importlib.metadata import version

from aiconform.config import DEFAULT_IMAGE, Config


@dataclass(frozen=True)
class Image:
    """An image that a run can need."""

    source: str  # its public name
    name: str  # the name that pods use: the config's, the mirror's, or else the source
    key: str  # the config key that overrides it
    needed: str  # when a run needs it

    @property
    def qualified(self) -> str:
        """Return the name with Docker Hub's host, if it is one of our defaults: CRI-O refuses a short name."""
        if self.name != self.source:
            return self.name
        return f"docker.io/{_hub_path(self.name)}"


def _hub_path(source: str) -> str:
    """Return an image's full path on Docker Hub, where the official images are under library/."""
    return source if "/" in source else f"library/{source}"


def resolve(config: Config, source: str, given: str | None, key: str, needed: str, *, on_hub: bool = True) -> Image:
    """Return an image as pods will ask for it: the name `given` in the config, or else `source` in the mirror."""
    path = _hub_path(source) if on_hub and config.images.pull_through_cache else source
    mirrored = f"{config.images.registry.rstrip('/')}/{path}" if config.images.registry else source
    return Image(source, given if given and given != source else mirrored, key, needed)


def probe(config: Config) -> Image:
    return resolve(config, DEFAULT_IMAGE, config.probe.image, "probe.image", "always")


def runner(config: Config) -> Image:
    source = f"aiconform:{version('aiconform')}"
    needed = "in-cluster; `make image` builds it"
    return resolve(config, source, config.in_cluster.image, "inCluster.image", needed, on_hub=False)


def pull_secrets(config: Config) -> list[tuple[str, str]]:
    """Return, for each pull secret, the namespace that it is copied from (or "") and its name."""
    return [entry.rpartition("/")[::2] for entry in config.images.pull_secrets]
