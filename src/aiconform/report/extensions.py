"""Says which extensions were loaded, and where a result rests on one of their providers."""

from collections.abc import Iterable, Iterator

from aiconform.report.model import Report, Requirement, Scenario


def loaded(report: Report) -> list[str]:
    """Return each extension's name and digest. In a merged report, also say which runs loaded it."""
    if not report.runs:
        return list(map(str, report.extensions))
    runs: dict[str, list[str]] = {}
    for run in report.runs:
        for extension in run.extensions:
            runs.setdefault(str(extension), []).append(run.run_id)
    return [f"{extension} in {'runs' if ids[1:] else 'run'} {', '.join(ids)}" for extension, ids in runs.items()]


def _providers(report: Report, requirement: Requirement, scenarios: Iterable[Scenario]) -> Iterator[str]:
    for name in sorted({name for scenario in scenarios for name in scenario.extension_providers}):
        owners = (extension for extension in report.source_of(requirement).extensions if name in extension.providers)
        owner = next(owners, None)
        yield f"{name}, from the extension {owner}" if owner else f"{name}, from an extension"


def deciding_providers(report: Report, requirement: Requirement) -> list[str]:
    """Return the outside providers that a verdict is based on, each with its extension's name and digest."""
    return list(_providers(report, requirement, requirement.scenarios))


def disclosures(report: Report, requirement: Requirement) -> list[str]:
    """Return a sentence, without its full stop, for each outside provider that a requirement's scenarios used."""
    deciding = deciding_providers(report, requirement)
    others = [text for text in _providers(report, requirement, requirement.all_scenarios) if text not in deciding]
    return [
        *(f"The verdict rests on a provider that is not part of aiconform: {text}" for text in deciding),
        *(f"A provider that is not part of aiconform was also tried: {text}" for text in others),
    ]


def lines(report: Report) -> list[str]:
    """Return what a summary of the whole report says about extensions. It is empty if there were none."""
    found = [f"Extension loaded: {text}." for text in loaded(report)]
    return found + [f"{r.id}: {text}." for r in report.requirements for text in disclosures(report, r)]
