"""Times the nine MUSTs of 1.34, together and each alone, and shows where the time goes."""

import sys

from aiconform.checklist import LEVELS
from tests.bench.measure import bench, row


def passing(lab, *arguments):
    run = lab.measure("run", *arguments)
    if run.result.status:
        sys.exit(f"The run did not pass, so its time says nothing:\n{run.result.output}")
    return run


def main():
    with bench() as lab:
        alone = {name: passing(lab, "-r", name).seconds for name in LEVELS["1.34"]}
        whole = passing(lab)
    for name, seconds in alone.items():
        row(f"{name} alone", f"{seconds:.1f} s")
    ratio, rate = whole.seconds / max(alone.values()), whole.requests / whole.seconds
    row("All nine MUSTs", f"{whole.seconds:.1f} s", "90 s or less", whole.seconds <= 90)
    row("Against the slowest alone", f"{ratio:.2f} times", "1.5 or less", ratio <= 1.5)
    row("From the command to the first object", f"{whole.first_object:.1f} s", "3 s or less", whole.first_object <= 3)
    row("Peak memory", f"{whole.shared_out:.0f} MB", "600 or less", whole.shared_out <= 600)
    row("The same, counting a shared page once for each process", f"{whole.megabytes:.0f} MB")
    row("Requests a second", f"{rate:.1f}", "under 20", rate < 20)
    row("Accelerator-seconds", f"{whole.result.report['acceleratorSeconds']:.0f}")
    print(f"The timeline of its scenarios is in {whole.result.folder / 'report.html'}")


def shapes():
    for shape in ("--one-accelerator", "--stock-timing"):
        with bench(shape) as lab:
            run = passing(lab)
        held = run.result.report["acceleratorSeconds"]
        row(f"All nine MUSTs, {shape}", f"{run.seconds:.1f} s", f"{held:.0f} accelerator-seconds")
