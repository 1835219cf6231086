"""Merges the reports of several runs on one cluster. A requirement's last attempt counts, and lists the others."""

import hashlib
from collections.abc import Sequence

from aiconform.checklist import CATEGORY_OF
from aiconform.errors import UsageError
from aiconform.report.model import EXTENSION_PREFIX, Extension, Report, Requirement, Source, Strictness, Verdict
from aiconform.report.platform import Platform, Product
from aiconform.runner import known_failures, verdicts


def _require_mergeable(one: Report, other: Report) -> None:
    """Raise UsageError unless two reports have the same cluster, label, versions and strictness."""
    a = one.cluster
    b = other.cluster
    runs = f"runs {one.run_id} and {other.run_id}"
    if not (a.uid and b.uid) and "in-cluster" in (a.context, b.context):  # every cluster has the same address inside
        raise UsageError(
            f"cannot determine whether {runs} tested the same cluster: "
            "one of them could not read the namespace kube-system, whose UID identifies a cluster"
        )
    facts = {
        "clusters": (a.uid, b.uid) if a.uid and b.uid else (a.server, b.server),
        "labels": (repr(one.label) if one.label else "none", repr(other.label) if other.label else "none"),
        "Kubernetes versions": (a.version, b.version),
        "checklists": (one.checklist, other.checklist),
        "versions of aiconform": (one.suite_version, other.suite_version),
        "settings of --strictness": (one.strictness, other.strictness),
        "settings of --strict": (one.strict, other.strict),
    }
    for what, (first, second) in facts.items():
        if first != second:
            raise UsageError(f"cannot merge {runs}: they have different {what} ({first} and {second})")


def _attempt_that_counts(attempts: Sequence[Requirement]) -> Requirement:
    """Return the attempt that counts: the last, except that one with fewer scenarios never replaces a failure."""
    counting = attempts[0]
    for attempt in attempts[1:]:
        tests_less = attempt.not_run or (attempt.is_of_earlier_release and not counting.is_of_earlier_release)
        if counting.verdict is not Verdict.FAILED or attempt.verdict is Verdict.FAILED or not tests_less:
            counting = attempt
    return counting


def _sources(report: Report) -> list[Source]:
    """Return the runs that a report was made from."""
    if not report.runs:
        return [report.source_of(requirement) for requirement in report.requirements[:1]]
    *others, last = report.runs
    if last.interrupted is None:  # an earlier release recorded it only as the merged report's own
        last = last.model_copy(update={"interrupted": report.interrupted})
    return [*others, last]


def _platform(runs: Sequence[Source], requirements: Sequence[Requirement]) -> Platform | None:
    """Return the newest that the runs saw of each part, without the products that only superseded attempts used."""
    counting = {(requirement.run_id, requirement.id) for requirement in requirements}
    merged = Platform()
    device_drivers: list[Product] = []
    tested: dict[str, Product] = {}
    for run in runs:
        if not (seen := run.platform):
            continue
        merged.nodes = seen.nodes or merged.nodes
        merged.accelerators = seen.accelerators or merged.accelerators
        merged.unread = seen.unread
        device_drivers = [product for product in seen.products if not product.requirements] or device_drivers
        for product in seen.products:
            if ids := {name for name in product.requirements if (run.run_id, name) in counting}:
                before = tested.get(product.name, product.model_copy(update={"requirements": []}))
                newest = product if product.images else before
                tested[product.name] = newest.model_copy(update={"requirements": sorted({*ids, *before.requirements})})
    merged.products = sorted([*device_drivers, *tested.values()], key=lambda product: product.name)
    return merged if any(run.platform for run in runs) else None


def _extensions(runs: Sequence[Source]) -> list[Extension]:
    """Return the runs' extensions. One that changed between them is listed with each of its digests."""
    return list({(each.name, each.digest): each for run in runs for each in run.extensions}.values())


def _position(name: str) -> tuple[bool, int, str]:
    """Return a sort key that puts extensions' ids last, in the same order whether or not they are loaded."""
    if name.startswith(EXTENSION_PREFIX):
        return True, 0, name
    return False, [*CATEGORY_OF, name].index(name), name


def merge(reports: Sequence[Report]) -> Report:
    """Merge reports into one. Their order does not matter, nor does giving a run twice or inside an earlier merge."""
    runs: dict[str, Source] = {}
    attempts: dict[str, dict[str, Requirement]] = {}
    for number, report in enumerate(reports):
        for other in reports[:number]:
            _require_mergeable(other, report)
        for run in _sources(report):
            known = runs.setdefault(run.run_id, run)
            # An earlier release's merge has dropped the platform and the config.
            fuller = known if known.config is not None else run
            interrupted = run.interrupted if known.interrupted is None else known.interrupted or bool(run.interrupted)
            runs[run.run_id] = fuller.model_copy(update={"interrupted": interrupted})
        unmarked = known_failures.applied(report, [])  # only the newest run's list applies to the result
        for attempt in (one for last in unmarked.requirements for one in (*last.earlier, last)):
            run = report.source_of(attempt)
            runs.setdefault(run.run_id, run)
            own = attempt.model_copy(update={"run_id": run.run_id, "earlier": []})
            if attempts.setdefault(attempt.id, {}).setdefault(run.run_id, own) != own:
                raise UsageError(
                    f"cannot merge: two reports have different results for {attempt.id} in run {run.run_id}"
                )
    ordered = sorted(runs.values(), key=lambda run: (run.started.timestamp(), run.run_id))
    if len(ordered) < 2:
        return reports[0]

    requirements = []
    for name in sorted(attempts, key=_position):
        tried = [attempts[name][run.run_id] for run in ordered if run.run_id in attempts[name]]
        last = _attempt_that_counts(tried)
        requirements.append(last.model_copy(update={"earlier": [one for one in tried if one is not last]}))
    newest = max(reports, key=lambda report: (report.runs[-1] if report.runs else report).started.timestamp())
    current = {requirement.run_id for requirement in requirements}
    counting = [r for r in reports if any(r.source_of(one).run_id in current for one in r.requirements)]
    left_out = [name for name in newest.left_out if name not in attempts]
    nodes = sorted({node for report in reports for node in report.cluster.nodes})
    uid = next((report.cluster.uid for report in reports if report.cluster.uid), "")
    is_counted = all(report.accelerator_seconds is not None for report in reports)
    changes = {
        "run_id": hashlib.sha256(" ".join(run.run_id for run in ordered).encode()).hexdigest()[:8],
        "runs": ordered,
        "started": ordered[0].started,
        "seconds": round(sum(run.seconds for run in ordered), 3),
        "accelerator_seconds": round(sum(r.accelerator_seconds for r in requirements), 3) if is_counted else None,
        "cluster": newest.cluster.model_copy(update={"nodes": nodes, "uid": uid}),
        "platform": _platform(ordered, requirements),
        "config": ordered[-1].config,
        "extensions": _extensions([run for run in ordered if run.run_id in current]),
        "probe_program": {},  # each of `runs` has its own
        "simulated": any(report.simulated for report in counting),
        "stand_ins": sorted({name for report in counting for name in report.stand_ins}),
        "partial": verdicts.is_partial(requirements, left_out),
        "left_out": left_out,
        "requirements": requirements,
    }
    merged = newest.model_copy(update=changes)
    merged.interrupted = bool(ordered[-1].interrupted)
    # At baseline a requirement can pass though the scenarios that look for leaks were cut short.
    if merged.strictness is Strictness.BASELINE and merged.from_interrupted_runs():
        merged.interrupted = True
    return known_failures.applied(merged, newest.known_failures)
