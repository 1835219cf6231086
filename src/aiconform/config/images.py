"""The images that a run needs, and where the config says that they are."""

from dataclasses import dataclass
from importlib.metadata import version

from aiconform.config import DEFAULT_IMAGE, RAY_IMAGE, Config


@dataclass(frozen=True)
class Image:
    source: str
    name: str  # the config's, the mirror's, or else the source
    key: str
    needed: str

    @property
    def qualified(self) -> str:
        """Return the name with Docker Hub's host, if it is one of our defaults: CRI-O refuses a short name."""
        if self.name not in (DEFAULT_IMAGE, RAY_IMAGE):
            return self.name
        return f"docker.io/{self.name}" if "/" in self.name else f"docker.io/library/{self.name}"


def _image(config: Config, source: str, given: str | None, key: str, needed: str) -> Image:
    """An image that the config names is taken whole. The registry goes before the others."""
    mirrored = f"{config.images.registry.rstrip('/')}/{source}" if config.images.registry else source
    return Image(source, given if given and given != source else mirrored, key, needed)


def probe(config: Config) -> Image:
    return _image(config, DEFAULT_IMAGE, config.probe.image, "probe.image", "always")


def ray(config: Config) -> Image:
    return _image(config, RAY_IMAGE, config.products.kuberay.image, "products.kuberay.image", "with KubeRay")


def runner(config: Config) -> Image:
    source = f"aiconform:{version('aiconform')}"
    return _image(config, source, config.in_cluster.image, "inCluster.image", "in-cluster; `make image` builds it")


def every(config: Config) -> list[Image]:
    return [probe(config), ray(config), runner(config)]


def pull_secrets(config: Config) -> list[tuple[str, str]]:
    """The namespace that each is copied from, if any, and its name."""
    return [entry.rpartition("/")[::2] for entry in config.images.pull_secrets]
