"""Times the nine MUSTs of 1.34 on each shape of the lab."""

from aiconform.checklist import LEVELS
from aiconform.kube.objects import name_of
from aiconform.lab.layout import GROUP_LABEL, POOL
from tests.bench import baseline
from tests.bench.measure import bench
from tests.bench.table import NotMeasured, compare, row

MUSTS = list(LEVELS["1.34"])


def not_passed(run, names=MUSTS):
    """Return a line for each of these requirements that did not pass."""
    entries = map(run.result.requirement, names)
    return [
        f"{entry['id']}: {entry['verdict']}: {entry['reason']}" for entry in entries if entry["verdict"] != "passed"
    ]


def passing(lab, only=None):
    run = lab.measure("run", *["-r", only] * bool(only))
    if (lines := not_passed(run, [only] if only else MUSTS)) or run.result.status:
        problem = f"The run in {run.result.folder.parent} did not pass, so its {run.seconds:.0f} s say nothing."
        raise NotMeasured("\n  ".join([problem, *lines]))
    return run


def verdict_rows(measure, run):
    """Print how many of the MUSTs passed, and why the others did not."""
    lines = not_passed(run)
    row(measure, f"{run.seconds:,.1f} s")
    row("  MUSTs that passed", f"{len(MUSTS) - len(lines)}", target="all nine", holds=not (lines or run.result.status))
    for line in lines:
        row(f"    {line}")


def report_row(run):
    row(f"  Report and timeline: {run.result.folder / 'report.html'}")


def _both_commits(*options):
    """Run this commit and then the baseline, each on its own lab."""
    with bench(*options) as lab:
        ours = passing(lab)
    with bench(*options, command=baseline.command()) as lab:
        return ours, passing(lab)


def _held(*runs):
    return [run.result.report["acceleratorSeconds"] for run in runs]


def main():
    ours, old = _both_commits()
    compare(f"The nine MUSTs, against {baseline.NAME}", ours.seconds, old.seconds, " s", at_most=0.8)
    compare("  Accelerator-seconds", *_held(ours, old), at_most=0.6)
    compare("  Pods created", ours.pods, old.pods)
    for measure, figure, unit, most in (
        ("Peak memory", lambda run: run.shared_out, "{:.0f} MB", 400),
        ("From the command to the first object", lambda run: run.first_object, "{:.1f} s", 3),
        ("Requests a second", lambda run: run.requests / run.seconds, "{:.1f}", 20),
    ):
        both = [unit.format(figure(run)) for run in (ours, old)]
        row(f"  {measure}", *both, target=f"{unit.format(most)} or less", holds=figure(ours) <= most)
    compare("  Peak memory, counting a shared page once for each process", ours.megabytes, old.megabytes, " MB")
    report_row(ours)


def one_accelerator():
    ours, old = _both_commits("--one-accelerator")
    compare(f"--one-accelerator, against {baseline.NAME}", ours.seconds, old.seconds, " s", at_most=0.7)
    compare("  Accelerator-seconds", *_held(ours, old))
    report_row(ours)


def one_pool():
    with bench("--one-pool", "--stock-timing") as lab:
        whole = passing(lab)
        alone = passing(lab, "cluster_autoscaling")
    measure = "--one-pool --stock-timing, against cluster_autoscaling alone"
    compare(measure, whole.seconds, alone.seconds, " s", at_most=1.15)
    report_row(whole)


def _pool(lab):
    return [name_of(node) for node in lab.cluster.list("/api/v1/nodes", labelSelector=f"{GROUP_LABEL}={POOL}")]


def from_zero():
    with bench("--from-zero", "--stock-timing") as lab:
        if before := _pool(lab):
            raise NotMeasured(f"The pool should start empty, and has {', '.join(before)}.")
        run = lab.measure("run")
        after = _pool(lab)
    verdict_rows("--from-zero --stock-timing", run)
    row("  Nodes in the pool afterwards", f"{len(after)}", target="none", holds=not after)
    report_row(run)
