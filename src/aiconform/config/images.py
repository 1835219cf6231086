"""The images that a run needs, and where the config says that they are."""

from dataclasses import dataclass
from importlib.metadata import version

from aiconform.config import DEFAULT_IMAGE, Config


@dataclass(frozen=True)
class Image:
    source: str
    name: str  # the config's, the mirror's, or else the source
    key: str
    needed: str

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
    """The namespace that each is copied from, if any, and its name."""
    return [entry.rpartition("/")[::2] for entry in config.images.pull_secrets]
