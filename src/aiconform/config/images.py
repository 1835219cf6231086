"""The images that a run needs, and where the config says that they are."""

from dataclasses import dataclass
from importlib.metadata import version

from aiconform.config import DEFAULT_IMAGE, Accelerator, Config


@dataclass(frozen=True)
class Image:
    """An image that a run can need."""

    source: str  # its public name
    name: str  # the name that pods use: the config's, the mirror's, or else the source
    key: str  # the config key that overrides it
    needed: str  # when a run needs it

    @property
    def qualified(self) -> str:
        """Return the name with Docker Hub's host, if it is a source with no host: CRI-O refuses a short name."""
        if self.name != self.source or _host_of(self.name):
            return self.name
        return f"docker.io/{_hub_path(self.name)}"


def _host_of(name: str) -> str:
    """Return the registry that an image's name begins with, or "" for a short name."""
    first, slash, _ = name.partition("/")
    return first if slash and ("." in first or ":" in first or first == "localhost") else ""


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


def of_accelerator(config: Config, accelerator: Accelerator) -> Image:
    """Return the image of the containers that are allocated an accelerator.

    In a mirror it has its path without its registry. A cache of Docker Hub has no image of another registry.
    """
    source = accelerator.image
    if not source:
        return probe(config)
    registry = (config.images.registry or "").rstrip("/")
    host = _host_of(source)
    is_elsewhere = config.images.pull_through_cache and host not in ("", "docker.io")
    name = source
    if registry and not source.startswith(f"{registry}/") and not is_elsewhere:
        path = source.removeprefix(f"{host}/")
        name = f"{registry}/{_hub_path(path) if config.images.pull_through_cache else path}"
    return Image(source, name, f"image of the accelerator {accelerator.name}", f"with {accelerator.name} devices")


def of_accelerators(config: Config) -> list[Image]:
    """Return the images that the config's accelerator profiles bring, each once."""
    profiles = [*config.accelerators, *(device.accelerator for device in config.composable.devices)]
    return list({profile.image: of_accelerator(config, profile) for profile in profiles if profile.image}.values())


def runner(config: Config) -> Image:
    source = f"aiconform:{version('aiconform')}"
    needed = "in-cluster; `make image` builds it"
    return resolve(config, source, config.in_cluster.image, "inCluster.image", needed, on_hub=False)


def pull_secrets(config: Config) -> list[tuple[str, str]]:
    """Return, for each pull secret, the namespace that it is copied from (or "") and its name."""
    return [entry.rpartition("/")[::2] for entry in config.images.pull_secrets]
