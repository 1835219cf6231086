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
        return f"docker.io/{self.name}" if "/" in self.name else f"docker.io/library/{self.name}"


def resolve(config: Config, source: str, given: str | None, key: str, needed: str) -> Image:
    """Return an image as pods will ask for it: the name `given` in the config, or else `source` in the mirror."""
    mirrored = f"{config.images.registry.rstrip('/')}/{source}" if config.images.registry else source
    return Image(source, given if given and given != source else mirrored, key, needed)


def probe(config: Config) -> Image:
    return resolve(config, DEFAULT_IMAGE, config.probe.image, "probe.image", "always")


def runner(config: Config) -> Image:
    source = f"aiconform:{version('aiconform')}"
    return resolve(config, source, config.in_cluster.image, "inCluster.image", "in-cluster; `make image` builds it")


def pull_secrets(config: Config) -> list[tuple[str, str]]:
    """Return, for each pull secret, the namespace that it is copied from (or "") and its name."""
    return [entry.rpartition("/")[::2] for entry in config.images.pull_secrets]
