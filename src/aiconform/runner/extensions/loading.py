"""Loads extensions into this process: their ids, features and providers then stand beside the built-in ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from aiconform.checklist import CATEGORIES, CATEGORY_OF, EXTENSIONS
from aiconform.checks.registry import REQUIREMENTS
from aiconform.kube.objects import Json
from aiconform.report import model
from aiconform.runner import features
from aiconform.runner.context import Run
from aiconform.runner.extensions import modules, providers, requirements, scenarios
from aiconform.runner.extensions.files import BadExtension, Files
from aiconform.runner.features import Feature


@dataclass(frozen=True)
class Extension:
    """A loaded extension."""

    files: Files
    modules: list[ModuleType]
    features: list[Feature]
    manifests: dict[str, Json]
    in_report: model.Extension


LOADED: dict[str, Extension] = {}  # by the name of its package


def _load(files: Files) -> Extension:
    imported = modules.import_all(files)
    manifests = requirements.read_manifests(files)
    own_features = scenarios.read(files, imported)
    own_providers = providers.find(files, imported)
    if not own_features and not own_providers:
        raise BadExtension(files.folder, "it has no .feature file under features/, and no provider under providers/")
    records = [requirements.record(files, feature, imported, manifests) for feature in own_features]
    for other in LOADED.values():
        if shared := [record.id for record in records if record.id in other.in_report.requirements]:
            raise BadExtension(files.folder, f"the extension {other.files.folder} has the id {shared[0]} too")

    for record, feature in zip(records, own_features, strict=True):
        CATEGORIES.setdefault(EXTENSIONS, []).append(record.id)
        CATEGORY_OF[record.id] = EXTENSIONS
        REQUIREMENTS[record.id] = record
        features.OF_EXTENSIONS[record.id] = feature
    for provider in own_providers:
        providers.register(provider)
    in_report = model.Extension(
        name=files.name,
        digest=files.digest,
        requirements=[record.id for record in records],
        providers=[provider.NAME for provider in own_providers],
    )
    return Extension(files, imported, own_features, manifests, in_report)


def load(folders: Sequence[Path]) -> list[Extension]:
    """Return the extensions in these folders. The first call for a folder runs its Python files."""
    found = {}
    for folder in map(Path.absolute, folders):
        package = modules.package_of(folder)
        if package not in LOADED:
            LOADED[package] = _load(Files.read(folder))
        elif (other := LOADED[package].files.folder).resolve() != folder.resolve():
            raise BadExtension(folder, f"{other} has the same name, so a report could not tell them apart. Rename one")
        found[package] = LOADED[package]
    return list(found.values())


def in_report(run: Run) -> list[model.Extension]:
    """Return what a report says of a run's extensions, as the first of the run's processes loaded them."""
    listed = run.share("extensions", lambda: [each.in_report.model_dump() for each in load(run.config.extensions)])
    return list(map(model.Extension.model_validate, listed))
