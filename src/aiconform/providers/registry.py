"""All providers, and what follows from their declarations: config keys, images and namespace labels."""

from collections.abc import Sequence
from typing import Any, Literal, cast

from pydantic import Field, create_model
from pydantic.alias_generators import to_snake

from aiconform.config import Config
from aiconform.config import images as image_names
from aiconform.config.addons import Products, Use
from aiconform.config.base import Section
from aiconform.config.images import Image
from aiconform.kube.client import Cluster
from aiconform.providers import gang, kubeflow, monitoring, node_autoscalers, operators, pod_autoscalers
from aiconform.providers.base import Provider

# The providers that each key of the config's `use` section chooses among.
CHOICES: dict[str, Sequence[type[Provider]]] = {
    "gang": gang.PROVIDERS,
    "operator": operators.PROVIDERS,
    "pod_autoscaling": pod_autoscalers.PROVIDERS,
    "monitoring": monitoring.PROVIDERS,
    "training": kubeflow.TRAINERS,
}


def providers() -> list[type[Provider]]:
    """Return each provider once, with those of the loaded extensions."""
    lists = [*CHOICES.values(), node_autoscalers.PROVIDERS]
    return list(dict.fromkeys(provider for listed in lists for provider in listed))


def config_model() -> type[Config]:
    """Return a Config whose `use` and `products` accept only what the providers declare."""
    choices: dict[str, Any] = {
        key: (cast(Any, Literal)[tuple(provider.KEY for provider in listed)] | None, None)
        for key, listed in CHOICES.items()
    }
    settings: dict[str, Any] = {
        to_snake(provider.KEY): (
            provider.Settings,
            Field(provider.Settings(), alias=provider.KEY, description=f"{provider.NAME}."),
        )
        for provider in providers()
        if provider.Settings
    }
    use = create_model("Use", __base__=Use, __doc__=Use.__doc__, **choices)
    products = create_model("Products", __base__=Section, __doc__=Products.__doc__, **settings)
    sections: dict[str, Any] = {"use": (use, use()), "products": (products, products())}
    return create_model("Config", __base__=Config, **sections)


def images(config: Config) -> list[Image]:
    """Return every image that a run can need. The runner's own is last."""
    of_products = [image for provider in providers() for image in provider.images(config)]
    return [image_names.probe(config), *image_names.of_accelerators(config), *of_products, image_names.runner(config)]


def setup_labels(cluster: Cluster, config: Config) -> dict[str, str]:
    """Return the labels that the installed products need on the one namespace that `setup` creates."""
    return {key: value for provider in providers() for key, value in provider.setup_labels(cluster, config).items()}
