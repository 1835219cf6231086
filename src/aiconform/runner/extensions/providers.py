"""Finds an extension's providers, and adds them to the built-in ones of their kind."""

import functools
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

from aiconform.checks.registry import REQUIREMENTS
from aiconform.kube.wait import NotYet
from aiconform.providers import gang, monitoring, node_autoscalers, operators, pod_autoscalers, registry
from aiconform.providers.base import Provider
from aiconform.report.model import EXTENSION_PREFIX
from aiconform.runner.extensions import errors, modules, requirements
from aiconform.runner.extensions.files import BadExtension, Files

KEY = re.compile(rf"{EXTENSION_PREFIX}[a-z0-9][a-z0-9-]*")
# Each base class, with the providers that a run looks for.
KINDS: dict[type[Provider], list[Any]] = {
    gang.GangScheduler: gang.PROVIDERS,
    operators.Operator: operators.PROVIDERS,
    pod_autoscalers.Scaler: pod_autoscalers.PROVIDERS,
    monitoring.Monitoring: monitoring.PROVIDERS,
    node_autoscalers.Autoscaler: node_autoscalers.PROVIDERS,
}


def _problems(provider: type[Provider], others: Sequence[type[Provider]]) -> Iterator[str]:
    if sum(issubclass(provider, kind) for kind in KINDS) != 1:
        yield f"must extend one of {', '.join(kind.__name__ for kind in KINDS)}"
    if not KEY.fullmatch(str(getattr(provider, "KEY", ""))):
        yield f"needs a KEY such as {EXTENSION_PREFIX}acme: {EXTENSION_PREFIX}, then lower-case letters, digits and -"
    name = getattr(provider, "NAME", None)
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        yield "needs a NAME, one line of text for the reports"
    for other in others:
        if provider.KEY == other.KEY or provider.NAME.casefold() == other.NAME.casefold():
            yield f"has the KEY or the NAME of {other.NAME}, which it cannot replace"
    own = {name for base in _own_classes(provider) for name in vars(base)}
    api = getattr(provider, "API", None)
    if not own & {"is_installed", "instances"} and not (
        isinstance(api, tuple) and len(api) == 3 and not isinstance(api[2], str)
    ):
        yield 'needs an API by which it is detected, such as ("acme.example", "Queue", ("v1",))'
    if not all(isinstance(kind, tuple) and len(kind) == 2 for kind in provider.CLUSTER_KINDS):
        yield 'needs CLUSTER_KINDS to be a list of pairs, such as [("acme.example", "Queue")]'
    if issubclass(provider, operators.Operator):
        if not provider.POD_SELECTOR and "pods" not in own:  # an empty selector would match every pod in the cluster
            yield "needs a POD_SELECTOR, the label selector of the operator's own pods"
        if not getattr(provider, "CHILD_LABEL", "") and "children" not in own:
            yield "needs a CHILD_LABEL, the label that has a custom resource's name on that resource's pods"
    if inspect.isabstract(provider):
        yield f"lacks the methods {', '.join(sorted(vars(provider)['__abstractmethods__']))}"


def _own_classes(provider: type[Provider]) -> list[type]:
    return [base for base in provider.__mro__ if modules.package_around(base.__module__)]


def find(files: Files, imported: Sequence[ModuleType]) -> list[type[Provider]]:
    """Return the providers that these modules define, or raise BadExtension for one that cannot work."""
    classes = [
        value
        for module in imported
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Provider) and value.__module__ == module.__name__
    ]
    found: list[type[Provider]] = []
    for provider in dict.fromkeys(classes):
        is_base_class = any(other is not provider and issubclass(other, provider) for other in classes)
        if is_base_class and "KEY" not in vars(provider):
            continue
        if problem := next(_problems(provider, [*registry.providers(), *found]), None):
            raise BadExtension(files.folder, f"the provider {provider.__name__} {problem}")
        requirements.checked_permissions(files, provider.__name__, provider.PERMISSIONS)
        found.append(provider)
    return found


def _guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def guarded(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except NotYet:
            raise
        except Exception as error:
            if (replacement := errors.translated(error)) is error:
                raise
            raise replacement from error

    return guarded


def _guard(provider: type[Provider], kind: type[Provider]) -> None:
    """Make a bug in a method that aiconform calls inconclusive, also outside a scenario: in detection and cleanup."""
    own = {name: value for base in reversed(_own_classes(provider)) for name, value in vars(base).items()}
    for name, value in own.items():
        if not hasattr(kind, name):
            continue
        if isinstance(value, classmethod | staticmethod):
            setattr(provider, name, type(value)(_guarded(value.__func__)))
        elif inspect.isfunction(value):
            setattr(provider, name, _guarded(value))


def register(provider: type[Provider]) -> None:
    """Have runs look for a provider, and have the config, RBAC and cleanup follow what it declares."""
    provider.IS_FROM_EXTENSION = True
    kind = next(kind for kind in KINDS if issubclass(provider, kind))
    _guard(provider, kind)
    listed = KINDS[kind]
    for name, requirement in REQUIREMENTS.items():
        if set(listed) <= set(requirement.providers):
            REQUIREMENTS[name] = replace(requirement, providers=[*requirement.providers, provider])
    listed.append(provider)
