"""Renders a requirement's evidence.md and the files beside it: the manifests, the config and, if need be, the rest."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from aiconform.report import extensions, installed, replay, requirement_text, sent
from aiconform.report.installed import Table
from aiconform.report.markdown import block, inline
from aiconform.report.model import Outcome, Report, Requirement, Scenario, Strictness
from aiconform.report.sent import as_yaml as as_yaml
from aiconform.report.sent import title_of as title_of
from aiconform.report.text import clean, one_line

PAGE = "evidence.md"
FULL_PAGE = "evidence-full.md"
CONFIG = "aiconform.yaml"
MAX_LINES = 500
MAX_CONFIG_LINES = 160  # a longer config is only beside the page, since a part of one would not load
REST = f"[{FULL_PAGE}]({FULL_PAGE})"
UNLIMITED = 10**9


@dataclass(frozen=True)
class _Limits:
    """How much of each part a page shows. The parts before the steps then take under 460 lines."""

    rows: int = UNLIMITED  # of the list of facts, and of each table of what was installed
    scenarios: int = UNLIMITED  # rows of their table
    width: int = UNLIMITED  # characters of one text

    def cut(self, text: str) -> str:
        return text if len(text) <= self.width else f"{text[: self.width]} [cut]"


_SHORT = _Limits(rows=20, scenarios=80, width=600)
# The lines to show of each step: for a scenario that did not pass, and for the others. The first that fits is used.
_LINES_OF_A_STEP = ((UNLIMITED, UNLIMITED), (40, 12), (40, 6), (40, 3), (12, 3), (3, 3))


def _length(parts: Iterable[str]) -> int:
    """Return the number of lines that these paragraphs take, with a blank one after each."""
    return sum(len(part.splitlines()) + 1 for part in parts)


def _is_problem(scenario: Scenario) -> bool:
    return scenario.outcome in (Outcome.FAILED, Outcome.INCONCLUSIVE)


def _basis(scenario: Scenario) -> str:
    """Return the lowest strictness at which a scenario counts."""
    return next(strictness for strictness in Strictness if scenario.counts_at(strictness))


def _links(paths: list[str]) -> str:
    return ", ".join(f"[{'dry run' if path.endswith(replay.DRY_RUN) else 'manifest'}]({path})" for path in paths)


def _table(head: list[str], rows: list[list[str]], most: int) -> Iterator[str]:
    """Yield a table of cells that are already Markdown."""
    yield "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows[:most]])
    if rows[most:]:
        yield f"{len(rows) - most} more rows are in {REST}."


def _first_and_last(texts: Iterable[str], most: int, limits: _Limits) -> list[str]:
    """Return the lines of these texts, indented, without those in the middle if there are too many."""
    lines = [f"  {limits.cut(line)}" for text in texts for line in clean(text).splitlines()]
    if len(lines) <= most + 1:
        return lines
    return [*lines[: most // 2], f"  [{len(lines) - most} lines left out]", *lines[most // 2 - most :]]


@dataclass(frozen=True)
class _Section:
    """A scenario's own part of the page."""

    scenario: Scenario
    note: str = ""  # follows its name, if the verdict is not based on it
    paths: tuple[str, ...] = ()

    def paragraphs(self, limits: _Limits, most: int) -> Iterator[str]:
        scenario = self.scenario
        yield f"### {inline(limits.cut(scenario.name) + self.note)}"
        ending = f": {inline(limits.cut(scenario.reason))}" if scenario.reason else "."
        objects = f" Objects: {_links(list(self.paths))}." if self.note and self.paths else ""
        yield f"**{scenario.outcome}** in {scenario.seconds:.1f} s{ending}{objects}"
        if known := scenario.known_failure:
            yield f"**Known failure** until {known.until}: {inline(limits.cut(known.reason))}"
        if scenario.remedy:
            yield f"**Remedy:** {inline(limits.cut(scenario.remedy))}"
        lines = []
        for step in scenario.steps:
            lines.append(f"{limits.cut(one_line(step.text))} [{step.outcome}, {step.seconds:.1f} s]")
            requests = list(map(str, sent.in_step(step)))
            # What was observed matters more than what was sent, which is in the manifests too.
            has_room = len(requests) + len(step.observed) <= most
            lines += _first_and_last([*requests, *step.observed] if has_room else step.observed, most, limits)
        if diagnostics := _first_and_last(scenario.diagnostics, 2 * most, limits):
            lines += ["State, events and logs:", *diagnostics]
        if lines:
            yield block("\n".join(lines), limit=UNLIMITED)


class _Page:
    """A requirement's evidence, which can be rendered whole or within MAX_LINES."""

    def __init__(self, report: Report, requirement: Requirement) -> None:
        self._report = report
        self._requirement = requirement
        self._run = report.source_of(requirement)
        self.manifests = replay.manifests(self._run, requirement)
        self.config = as_yaml(self._run.config, compact=True) if self._run.config else ""

    def _asks(self, limits: _Limits) -> Iterator[str]:
        link = requirement_text.link(self._report, self._requirement)
        source = f"The CNCF's own text is in [its checklist]({link})." if link else "It is on no CNCF checklist."
        if asks := requirement_text.asks(self._requirement):
            if self._requirement.is_from_extension:  # the vendor wrote it
                asks = inline(limits.cut(asks))
            yield f"**What it asks:** {asks} {source}"

    def _facts(self, limits: _Limits) -> Iterator[str]:
        report = self._report
        requirement = self._requirement
        run = self._run
        level = f"{requirement.level} in checklist {report.checklist}"
        facts = [
            *([("Label", report.label)] if report.label else []),
            ("Level", "none: it is the vendor's own check" if requirement.is_from_extension else level),
            ("Cluster", f"context {report.cluster.context}, Kubernetes {report.cluster.version}"),
            ("Run", f"{run.run_id}, started {run.started:%Y-%m-%d %H:%M:%S} UTC, aiconform {report.suite_version}"),
            ("Strictness", report.strictness + (f" ({requirement.verdicts})" if requirement.verdicts else "")),
        ]
        if requirement.accelerator_seconds:
            facts.append(("Accelerator-seconds reserved", f"{requirement.accelerator_seconds:.0f}"))
        if requirement.products:
            facts.append(("Products tried", ", ".join(map(str, requirement.products))))
        if requirement.known_failures:
            facts.append(("Listed in --known-failures", "; ".join(requirement.known_failures)))
        lines = [f"- {name}: {inline(limits.cut(value))}" for name, value in facts]
        if run.extensions:  # never cut, since a part of a digest identifies nothing
            lines.append(f"- Extensions loaded: {inline(', '.join(map(str, run.extensions)))}")
        # Each kind has its own limit, so that many of one never hide another.
        problems = {"Finding": requirement.findings, "Remedy": requirement.remedies}
        for name, texts in (problems | {"Another attempt": requirement.setbacks}).items():
            lines += [f"- {name}: {inline(limits.cut(text))}" for text in texts[: limits.rows]]
            if texts[limits.rows :]:
                lines.append(f"- {name}: {len(texts) - limits.rows} more are in {REST}.")
        yield "\n".join(lines)

    def _installed(self, limits: _Limits) -> Iterator[str]:
        def markdown(table: Table) -> Iterator[str]:
            rows = [[inline(limits.cut(cell)) for cell in row] for row in table.rows]
            return _table(table.head, rows, limits.rows)

        if not self._requirement.scenarios:
            return
        yield "## What was installed"
        if not (platform := self._run.platform):
            yield "This run did not record it."
            return
        for table in installed.tables(platform, self._requirement.id):
            yield from markdown(table)
        if platform.unread:
            yield inline(limits.cut(f"Could not be read: {'; '.join(platform.unread)}."))

    def _scenarios(self, limits: _Limits) -> Iterator[str]:
        rows = []
        for scenario, paths in zip(self._requirement.scenarios, self.manifests.paths, strict=False):
            outcome = f"**{scenario.outcome}**" if _is_problem(scenario) else str(scenario.outcome)
            if not scenario.counts_at(self._report.strictness):
                outcome += ", not counted"
            if scenario.known_failure:
                outcome += ", known failure"
            name = inline(limits.cut(scenario.name))
            rows.append([name, _basis(scenario), outcome, f"{scenario.seconds:.1f} s", _links(paths)])
        if rows:
            yield "## Scenarios"
            yield from _table(["Scenario", "Counts from", "Outcome", "Time", "Objects"], rows, limits.scenarios)
            yield (
                "A scenario counts from a strictness: baseline if the CNCF's test plan has it or there is no plan, "
                "full if the requirement's text backs it, and strict if it goes beyond the text."
            )

    def _reproduce(self, limits: _Limits) -> Iterator[str]:
        report = self._report
        words = ["aiconform", "run", "-r", self._requirement.id, "--checklist", one_line(report.checklist)]
        if report.strictness is not Strictness.FULL:
            words += ["--strictness", report.strictness]
        if self.config:
            words += ["--config", CONFIG]
        yield "## Reproduce it"
        yield block(shlex.join(words), "sh")
        if self._run.config is None:
            yield "This run did not record its config."
        elif not self.config:
            yield "The run used no config."
        else:
            yield f"The run's config is [{CONFIG}]({CONFIG}). Put your own value wherever it says `removed`."
            if self._run.extensions:
                yield "It names the run's extensions, which are not in the report. Copy their folders beside it."
            if len(self.config.splitlines()) <= MAX_CONFIG_LINES:
                yield f"<details><summary>{CONFIG}</summary>"
                yield block(self.config, "yaml", limit=UNLIMITED)
                yield "</details>"
        if self.manifests.files:
            yield (
                f"To replay one scenario by hand, run the `kubectl apply` command at the top of its file in "
                f"[{replay.FOLDER}/]({replay.FOLDER}). `kubectl delete -f` with the same file removes its objects."
            )

    def _top(self, limits: _Limits) -> list[str]:
        requirement = self._requirement
        disclosed = ". ".join(extensions.disclosures(self._report, requirement))
        return [
            f"# {requirement.id}: {requirement.verdict}",
            *self._asks(limits),
            *(f"> **{inline(limits.cut(caveat))}**" for caveat in self._report.caveats()),
            *([f"> **{inline(disclosed)}.**"] if disclosed else []),
            f"**Result:** {inline(limits.cut(requirement.reason))}",
            *self._facts(limits),
            *self._installed(limits),
            *self._scenarios(limits),
            *self._reproduce(limits),
        ]

    def _sections(self) -> list[_Section]:
        requirement = self._requirement
        notes = [""] * len(requirement.scenarios)
        notes += [f" ({each.name}, not used for the verdict)" for each in requirement.products for _ in each.scenarios]
        current = zip(requirement.all_scenarios, notes, self.manifests.paths, strict=True)
        sections = [_Section(scenario, note, tuple(paths)) for scenario, note, paths in current]
        for attempt in requirement.earlier:
            sections += [_Section(each, f" (in the {attempt.run_title})") for each in attempt.scenarios if each.reason]
        return sections

    def whole(self) -> list[str]:
        limits = _Limits()
        steps = [part for section in self._sections() for part in section.paragraphs(limits, UNLIMITED)]
        return [*self._top(limits), *(["## Steps"] if steps else []), *steps]

    def short(self) -> list[str]:
        """Return as much as fits in MAX_LINES. Lines of the steps are left out first, and then whole scenarios."""
        top = [*self._top(_SHORT), "## Steps", f"This page leaves out some lines. {REST} has all of them."]
        room = MAX_LINES - _length(top) - 2
        sections = self._sections()
        # The most important first: those that the verdict is based on, and of those the ones that did not pass.
        order = sorted(
            range(len(sections)), key=lambda n: (bool(sections[n].note), not _is_problem(sections[n].scenario))
        )
        for of_problem, of_other in _LINES_OF_A_STEP:
            shown: dict[int, list[str]] = {}
            left = room
            for number in order:
                section = sections[number]
                most = of_problem if _is_problem(section.scenario) else of_other
                parts = list(section.paragraphs(_SHORT, most))
                if (left := left - _length(parts)) < 0:
                    break
                shown[number] = parts
            missing = [section for number, section in enumerate(sections) if number not in shown]
            # Steps with no observations prove little, so passing scenarios are left out before it comes to that.
            if all(each.note or (of_other <= 3 and not _is_problem(each.scenario)) for each in missing):
                break
        steps = [part for number in sorted(shown) for part in shown[number]]
        return [*top, *steps, *([f"The steps of {len(missing)} more scenarios are in {REST}."] if missing else [])]


def files(report: Report, requirement: Requirement) -> dict[str, str]:
    """Return the text of evidence.md and of each file that it links to, by path within the requirement's folder."""
    page = _Page(report, requirement)
    whole = page.whole()
    pages = {PAGE: whole} if _length(whole) <= MAX_LINES else {PAGE: page.short(), FULL_PAGE: whole}
    texts = {name: "\n\n".join(parts) + "\n" for name, parts in pages.items()}
    return texts | ({CONFIG: page.config} if page.config else {}) | page.manifests.files


def is_written_here(path: str) -> bool:
    """Return whether `files` may have this path."""
    return path in (PAGE, FULL_PAGE, CONFIG) or bool(replay.NAMES.fullmatch(path))


def render(report: Report, requirement: Requirement) -> str:
    """Return the requirement's evidence page as Markdown."""
    return files(report, requirement)[PAGE]
