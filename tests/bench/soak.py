"""Runs the healthy lab again and again, every third time with all cores kept busy. Any other verdict is a bug."""

import contextlib
import os
import subprocess
import sys

from tests.bench.measure import bench


@contextlib.contextmanager
def busy(cores):
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(cores)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def main(rounds=30):
    flaky = 0
    with bench() as lab:
        for number in range(1, int(rounds) + 1):
            with busy(cores := len(os.sched_getaffinity(0)) * (number % 3 == 0)):
                run = lab.measure("run", "--strict", every=60)
            odd = [f"{r['id']}: {r['reason']}" for r in run.result.report["requirements"] if r["verdict"] != "passed"]
            odd += [line for line in run.result.output.splitlines() if line.startswith("Could not clean up")]
            flaky += bool(odd)
            said = "\n  ".join([f"see {run.result.folder}", *odd]) if odd else "passed"
            print(f"Run {number}, {'busy' if cores else 'idle'}, {run.seconds:.0f} s: {said}", flush=True)
    print(f"{int(rounds) - flaky} of {rounds} runs passed")
    sys.exit(bool(flaky))


if __name__ == "__main__":
    main(*sys.argv[1:])
