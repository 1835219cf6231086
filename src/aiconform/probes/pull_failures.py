"""The states of a container whose image will not pull, and what to do about each."""

from aiconform.config import Config, images

REASONS = (
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "ImageInspectError",
    "RegistryUnavailable",
    "SignatureValidationFailed",
)


def advice(config: Config, image: str, state: str) -> str:
    """Return what to do about an image. `state` is its container's waiting reason and message."""
    probe = images.probe(config)
    is_probe = image == probe.qualified
    own = next((each for each in images.of_accelerators(config) if each.qualified == image and not is_probe), None)
    if "short name" in state or "short-name" in state:
        key = " in probe.image" if is_probe else ""
        return f"The container runtime refuses short names. Begin the name{key} with its registry, such as docker.io/"
    if "SignatureValidationFailed" in state:
        keys = ", and set probe.image or images.registry in the config" if is_probe else ""
        return f"The nodes' signature policy rejects it. Copy it to a registry that the policy trusts, or sign it{keys}"
    text = "Copy it to a registry that the nodes can reach"
    if own:
        text += f", and check the {own.key} and images.registry in the config"
    if is_probe:
        text += ", and set probe.image or images.registry in the config"
        is_mirrored = config.images.registry and config.probe.image == probe.source
        if is_mirrored and not config.images.pull_through_cache:
            text += ". If images.registry is a cache of Docker Hub, set images.pullThroughCache"
    return f"{text}. For a private registry, set images.pullSecrets"
