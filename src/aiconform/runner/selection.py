"""Which requirements a run covers, and which of them decide its exit status."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from aiconform.checklist import CATEGORIES, CATEGORY_OF, EXTENSIONS, LEVELS, WAIVABLE
from aiconform.checks.registry import REQUIREMENTS
from aiconform.errors import UsageError
from aiconform.report.model import EXTENSION_PREFIX
from aiconform.runner import scenario_filter
from aiconform.suggestions import did_you_mean


@dataclass(frozen=True)
class Selected:
    """A requirement that a run covers."""

    id: str
    level: str
    deciding: bool  # its verdict affects the exit status
    waiver: str | None = None  # why the config declares it not applicable


def _check_known(kind: str, names: Collection[str], known: Collection[str], otherwise: str = "") -> None:
    """Raise UsageError for an unknown name. The hint is a close match, or else `otherwise`, or else the known names."""
    for name in names:
        if name in known:
            continue
        if name.startswith(EXTENSION_PREFIX) or name == EXTENSIONS:
            hint = "it would come from an extension, so name that extension's folder under `extensions` in the config"
        elif otherwise:
            hint = otherwise
        else:
            hint = f"there are {', '.join(known)}"
        if not name[:1].isdigit():  # a similar version number is not a likely typo
            hint = did_you_mean(name, known, hint, similarity=0.8)
        raise UsageError(f"unknown {kind} {name!r}; {hint}")


@dataclass(frozen=True)
class Request:
    """The user's selection options. They are validated on construction, before any cluster is contacted."""

    ids: Sequence[str]
    skip: Sequence[str]
    checklist: str | None
    everything: bool
    profile: str | None
    waivers: Mapping[str, str]
    scenarios: Sequence[str] = ()  # the texts of --scenario
    known_products: Collection[str] = ()  # names that such a text may be part of

    def __post_init__(self) -> None:
        _check_known("requirement", [*self.ids, *self.skip], CATEGORY_OF, "`aiconform list` shows them")
        _check_known("requirement in notApplicable:", self.waivers, CATEGORY_OF, "`aiconform list` shows them")
        _check_known("checklist", [self.checklist] if self.checklist is not None else [], LEVELS)
        _check_known("profile", [self.profile] if self.profile is not None else [], CATEGORIES)
        if self.scenarios:
            # Where the server's version decides the checklist, anything that some checklist selects may match.
            releases = [self.checklist] if self.checklist else list(LEVELS)
            possible = set().union(*map(self._wanted, releases))
            self._narrowed([name for name in CATEGORY_OF if name in possible])

    def arguments(self) -> list[str]:
        """Return the command-line options that make this same selection."""
        named = {"requirement": self.ids, "skip": self.skip, "checklist": [self.checklist], "profile": [self.profile]}
        given = [f"--{option}={value}" for option, values in named.items() for value in values if value]
        given += [f"--scenario={text}" for text in self.scenarios]
        return [*given, "--all"] if self.everything else given

    def checklist_for(self, server_version: str) -> str:
        """Return the checklist to use: the one from --checklist, or else that of the server's minor version."""
        minor = re.sub(r"^v?(\d+\.\d+).*", r"\1", server_version)
        if not self.checklist and minor not in LEVELS:
            raise UsageError(f"no checklist for Kubernetes {minor}; choose one of {', '.join(LEVELS)} with --checklist")
        return self.checklist or minor

    def _chosen(self, checklist: str) -> set[str]:
        """Return the ids named by -r and --profile."""
        # An id that is on no checklist belongs to another programme, which has no releases here.
        off_list = {name for other in LEVELS.values() for name in other} - LEVELS[checklist].keys()
        return {*self.ids, *(name for name in CATEGORIES.get(self.profile or "", []) if name not in off_list)}

    def _wanted(self, checklist: str) -> set[str]:
        """Return the ids that the options select, before --scenario narrows them."""
        if self.everything:
            wanted = set(CATEGORY_OF)
        elif self.ids or self.profile:
            wanted = self._chosen(checklist)
        elif self.scenarios and not self.skip:
            wanted = set(CATEGORY_OF)
        else:
            wanted = {*LEVELS[checklist], *CATEGORIES.get(EXTENSIONS, [])}
        return wanted - set(self.skip)

    def _narrowed(self, names: Sequence[str]) -> list[str]:
        """Return those of the requirements in which --scenario may match."""
        if not names:
            raise UsageError("these options select no requirement; check -r, --profile and --skip")
        if not self.scenarios:
            return list(names)
        matching = scenario_filter.candidates(self.scenarios, names, self.known_products)
        return [name for name in names if name in matching]

    def select(self, checklist: str) -> list[Selected]:
        """Return the selected requirements of a checklist, in the order of the report."""
        levels = LEVELS[checklist]
        for waived in self.waivers:
            if levels.get(waived) == "MUST" and waived not in WAIVABLE:
                raise UsageError(
                    f"notApplicable: {waived} is a MUST in checklist {checklist}; "
                    f"the only MUSTs that can be declared not applicable are {', '.join(WAIVABLE)}"
                )
        wanted = self._wanted(checklist)
        names = self._narrowed([name for name in CATEGORY_OF if name in wanted])
        chosen = set(names) if self.scenarios else self._chosen(checklist)
        chosen |= {name for name, requirement in REQUIREMENTS.items() if requirement.always_deciding}
        return [
            Selected(
                id=name,
                level=levels.get(name, "OPTIONAL"),
                deciding=name in chosen or levels.get(name) == "MUST",
                waiver=self.waivers.get(name),
            )
            for name in names
        ]


def left_out(checklist: str, selected: Sequence[Selected]) -> list[str]:
    """Return the checklist's MUSTs that are not selected."""
    included = {entry.id for entry in selected}
    return [name for name, level in LEVELS[checklist].items() if level == "MUST" and name not in included]
