"""Implements `run --rerun-failed`: chooses what to run again and with which options, and merges the results."""

import secrets
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import typer

from aiconform.checklist import CATEGORY_OF
from aiconform.cli import output, run_options
from aiconform.cli.run_options import RunOptions
from aiconform.config import Config
from aiconform.errors import UsageError
from aiconform.kube.client import Cluster
from aiconform.report import folder as report_folder
from aiconform.report import model, parsing
from aiconform.report.model import KnownFailure, Report, Strictness, Verdict
from aiconform.report.text import clean
from aiconform.runner import cleanup, known_failures, leftovers
from aiconform.runner.merge import merge

_WENT_WRONG = (Verdict.FAILED, Verdict.INCONCLUSIVE)


def _say(line: str) -> None:
    typer.echo(clean(line))


def not_passed(report: Report) -> list[str]:
    """Return the requirements that must run again for a report to pass, and the others that went wrong.

    One that has only known failures is not among them, as pytest's --last-failed leaves out an expected failure.
    """
    names = {
        requirement.id
        for requirement in report.requirements
        if known_failures.verdict_for_exit_status(requirement, report.strictness) in _WENT_WRONG
        or (requirement.verdict is Verdict.NOT_OFFERED and requirement.deciding)
    }
    # A merged report stays interrupted until another run follows or, at baseline, until none of its results are left.
    if report.interrupted and (not names or report.strictness is Strictness.BASELINE):
        names.update(report.from_interrupted_runs())
    return [requirement.id for requirement in report.requirements if requirement.id in names]


@dataclass(frozen=True)
class Rerun:
    """An earlier report, of which some requirements run again."""

    folder: Path
    report: Report
    saved: RunOptions | None

    @classmethod
    def of(cls, given: Path) -> Self:
        """Read a report and its options, from its folder or the path of its report.json."""
        report = report_folder.read(given)
        folder = report_folder.json_path(given).parent
        if folder.is_symlink():  # such as reports/latest, which is about to point elsewhere
            folder = folder.resolve()
        return cls(folder, report, run_options.load(folder, report.run_id))

    def require_same(self, option: str, given: str | None, earlier: str) -> None:
        """Raise UsageError if an option that all the results of a report share is given another value."""
        if given not in (None, earlier):
            had = f"{option} {earlier}" if earlier else f"no {option}"
            raise UsageError(
                f"the run in {self.folder} had {had}, and results with {option} {given} "
                "cannot be merged with it. Leave out that option, or start a new run"
            )

    def known_failure_files(self) -> list[Path]:
        """Return the earlier run's files of --known-failures."""
        paths = self.saved.known_failures if self.saved else []
        self._require_files(paths, "known failures", "--known-failures")
        return paths

    def requirements(self, only: Sequence[str], skip: Sequence[str], known: Sequence[KnownFailure] = ()) -> list[str]:
        """Return what to run. -r and --skip narrow it, and -r may also name a known failure or what was not offered.

        A failure is left out only if it was known to the earlier run, and is also among the `known` ones today.
        """
        as_of_today = known_failures.applied(self.report, known, datetime.now(UTC).date())
        names = {*not_passed(self.report), *not_passed(as_of_today)}
        wanted = [r.id for r in self.report.requirements if r.id in names]
        others = [r.id for r in self.report.requirements if r.verdict in (Verdict.NOT_OFFERED, Verdict.FAILED)]
        if unknown := [name for name in only if name not in (*wanted, *others)]:
            raise UsageError(
                f"with --rerun-failed, -r chooses among what did not pass in {self.folder} "
                f"({', '.join(wanted) or 'nothing'}), and {unknown[0]!r} is not one of those"
            )
        left = [name for name in only or wanted if name not in skip]
        if wanted and not left:
            raise UsageError(f"--skip leaves nothing to run again. These did not pass: {', '.join(wanted)}")
        return left

    def require_loaded(self, requirements: Sequence[str]) -> None:
        """Raise UsageError if one of the requirements is of an extension that the config does not load."""
        for each in self.report.requirements:
            if each.is_from_extension and each.id in requirements and each.id not in CATEGORY_OF:
                raise UsageError(
                    f"{each.id} did not pass in {self.folder}, but the config has no extension with that id. "
                    f"Give a --config that lists it under `extensions`, or add --skip {each.id}"
                )

    def options(self, given: RunOptions) -> RunOptions:
        """Return the earlier run's options, overridden by those that are set in `given`."""
        if not self.saved:
            _say(
                f"{self.folder} has no {run_options.FILE} for its report, so only the options that you give are used. "
                "Add --config, --kubeconfig, --context, --lab or --in-cluster if that run had them."
            )
            return given
        changes = given.model_dump(exclude_unset=True, by_alias=False)
        if changes.keys() & {"kubeconfig", "lab"}:  # the earlier context is a name in another kubeconfig
            changes = {"kubeconfig": None, "context": None, "lab": False} | changes
        elif "context" in changes:
            changes["lab"] = False
        options = self.saved.model_copy(update=changes)
        if not given.config:
            self._require_files(options.config, "config", "--config")
        return options

    def _require_files(self, paths: Sequence[Path], what: str, option: str) -> None:
        for path in paths:
            if not path.is_file():
                every = ", once for each of its files" if len(paths) > 1 else ""
                raise UsageError(
                    f"the run in {self.folder} read its {what} from {path}, which is not a file now. "
                    f"Name the {what} with {option}{every}"
                )

    def announce(self, requirements: Sequence[str], options: RunOptions) -> None:
        _say(f"Running again what did not pass in {self.folder}: {', '.join(requirements)}")
        label = [f"--label={self.report.label}"] if self.report.label else []
        _say(f"Options: {shlex.join([*options.arguments(), *label, f'--strictness={self.report.strictness}'])}")
        if in_part := [r.id for r in self.report.requirements if r.not_run and r.id in requirements]:
            _say(f"These ran in part, because of --scenario, and now run whole: {', '.join(in_part)}")

    def end_with_nothing_to_run(self, chosen: Path | None) -> int:
        """Say so, copy the report to the folder of -o, and return the report's exit status."""
        known = [r.id for r in self.report.requirements if r.verdict is Verdict.FAILED]
        apart = f", apart from known failures ({', '.join(known)}). To run one of those, add -r" if known else ""
        _say(f"Nothing to run again: no requirement in {self.folder} failed or was inconclusive{apart}.")
        if chosen and chosen.resolve() != self.folder.resolve():
            folder = output.write(self.report, output.prepare(chosen, secrets.token_hex(4)))
            if self.saved:
                run_options.save(self.saved, folder, self.report.run_id)
            _say(f"Reports are in {folder}")
        return self.report.exit_code

    def require_mergeable(self, run_id: str, target: model.Cluster, suite_version: str) -> None:
        """Raise UsageError before anything runs if the results could not be merged."""
        changes = {"run_id": run_id, "cluster": target, "suite_version": suite_version, "requirements": [], "runs": []}
        try:
            merge([self.report, self.report.model_copy(update=changes)])
        except UsageError as error:
            earlier = self.report.cluster
            raise UsageError(
                f"{error}. The report in {self.folder} is of context {earlier.context} ({earlier.server}), and this "
                f"run would test context {target.context} ({target.server}). To start anew, leave out --rerun-failed"
            ) from error

    def remove_leftovers(self, cluster: Cluster, config: Config) -> None:
        """Delete what the earlier runs kept, since it may have the accelerators that this one needs."""
        earlier = {self.report.run_id, *(run.run_id for run in self.report.runs)}
        for run_id in sorted(earlier & leftovers.of_other_runs(cluster, config, "").keys()):
            _say(f"Removing the objects that the earlier run {run_id} left")
            cleanup.clean_up_run(cluster, run_id, config.timeouts.sweep, config)

    def merged_with(self, new: Report, folder: Path) -> Report:
        """Return the earlier report with the new results. If they cannot be merged, write them to `folder` alone."""
        # The rerun names its requirements as -r does, which must not make an optional one decide the exit status.
        deciding = {requirement.id for requirement in self.report.requirements if requirement.deciding}
        requirements = [one.model_copy(update={"deciding": one.id in deciding}) for one in new.requirements]
        # Runs are merged in the order of their start, and the earlier one may be from a machine with a faster clock.
        last = max([self.report.started.timestamp(), *(run.started.timestamp() for run in self.report.runs)])
        started = datetime.fromtimestamp(max(new.started.timestamp(), last + 1e-3), UTC)
        try:
            merged = merge([self.report, new.model_copy(update={"requirements": requirements, "started": started})])
            if len(merged.model_dump_json(indent=2).encode()) >= parsing.MAX_BYTES:
                raise UsageError(f"the merged report would be larger than {parsing.MAX_BYTES // 10**6} MB")
        except UsageError as error:
            written = output.write(new, folder)
            raise UsageError(f"{error}. So the report in {written} has only the new results") from error
        return merged
