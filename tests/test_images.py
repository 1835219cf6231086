"""The names under which pods ask for the default images."""

import pytest
from pydantic import ValidationError

from aiconform.config import Config, images
from aiconform.probes import pull_failures
from aiconform.providers import registry

MIRROR = {"registry": "m.example/hub"}
CACHE = MIRROR | {"pullThroughCache": True}


@pytest.mark.parametrize(
    ("settings", "python", "ray"),
    [
        ({}, "docker.io/library/python", "docker.io/rayproject/ray"),
        (MIRROR, "m.example/hub/python", "m.example/hub/rayproject/ray"),
        (CACHE, "m.example/hub/library/python", "m.example/hub/rayproject/ray"),
    ],
)
def test_a_default_image_has_its_registry(settings, python, ray):
    listed = registry.images(Config(images=settings))
    assert {python, ray} <= {image.qualified.rpartition(":")[0] for image in listed}


def test_the_runners_image_is_not_an_official_one():
    assert images.runner(Config(images=CACHE)).name.startswith("m.example/hub/aiconform:")


def test_a_cache_needs_its_address():
    with pytest.raises(ValidationError, match="pullThroughCache needs registry"):
        Config(images={"pullThroughCache": True})


@pytest.mark.parametrize("settings", [{}, MIRROR, CACHE])
def test_the_key_is_advised_only_where_it_can_help(settings):
    config = Config(images=settings)
    advice = pull_failures.advice(config, images.probe(config).qualified, "ErrImagePull not found")
    assert ("images.pullThroughCache" in advice) == (settings == MIRROR)


def with_image(image, **settings):
    return Config(accelerators=[{"name": "acme", "devicePaths": ["/dev/npu*"], "image": image}], images=settings)


@pytest.mark.parametrize(
    ("image", "settings", "pulled"),
    [
        ("r.example:5000/npu/tools:2", {}, "r.example:5000/npu/tools:2"),
        ("acme/tools:2", {}, "docker.io/acme/tools:2"),
        ("r.example/npu/tools@sha256:ab", MIRROR, "m.example/hub/npu/tools@sha256:ab"),
        ("tools:2.4", MIRROR, "m.example/hub/tools:2.4"),
        ("m.example/hub/tools:2", MIRROR, "m.example/hub/tools:2"),
        ("tools:2", CACHE, "m.example/hub/library/tools:2"),
        ("docker.io/acme/tools:2", CACHE, "m.example/hub/acme/tools:2"),
        ("r.example/npu/tools:2", CACHE, "r.example/npu/tools:2"),
    ],
)
def test_a_profiles_image_follows_the_registry(image, settings, pulled):
    config = with_image(image, **settings)
    assert [(each.source, each.qualified) for each in images.of_accelerators(config)] == [(image, pulled)]
    assert "image of the accelerator acme" in pull_failures.advice(config, pulled, "ErrImagePull not found")


def test_a_profiles_image_is_listed():
    assert "m.example/hub/tools:2" in [image.name for image in registry.images(with_image("tools:2", **MIRROR))]
