"""`make mutate`. docs/reference/mutation-testing.md describes it."""

import argparse
import contextlib
import math
import signal
import sys
import time
from pathlib import Path

from tests.mutate import batch, edits, fields, policies, private_lab, summary
from tests.mutate.admission import Webhook
from tests.mutate.results import FAILED, INCONCLUSIVE, PASSED, Mismatch, Results, next_batch
from tests.mutate.suite import Suite
from tests.mutate.trials import ADMISSION, CODE, POLICY
from tests.support import COMMAND

PARTS = {"mutants": (ADMISSION, CODE), "policies": (POLICY,)}
SHORTEST_RUN = 25  # seconds: with less time left, a run would finish nothing
STOPPING = 10  # seconds to stop a run and the lab


def parse():
    parser = argparse.ArgumentParser("make mutate ARGS=")
    add = parser.add_argument
    add("--output", type=Path, default=Path("reports/mutate"), metavar="DIR", help="where the results are kept")
    add("--seed", type=int, default=1)
    add("--admission", type=int, default=172, metavar="N", help="how many admission mutants")
    add("--code", type=int, default=32, metavar="N", help="how many code mutants")
    add("--part", choices=PARTS, help="run only the mutants, or only the policies")
    add("--budget", type=float, default=math.inf, metavar="SECONDS", help="stop by then; 0 only prints the results")
    add("--suite", default=COMMAND, metavar="COMMAND", help="another checkout's .venv/bin/aiconform, to test instead")
    add("--compare", type=Path, metavar="DIR", help="also score the mutants that these results have too")
    add("--repeat", type=Path, metavar="DIR", help="choose no trials, but take those of these results")
    add("--only", action="append", default=[], metavar="TEXT", help="with --repeat: those whose id has the text")
    options = parser.parse_args()
    if options.only and not options.repeat:
        parser.error("--only needs --repeat")
    for folder in filter(None, (options.compare, options.repeat)):
        if not Results(folder).trials:
            parser.error(f"{folder} has no results")
    if options.repeat and not repeated(options):
        parser.error(f"--only matches no trial in {options.repeat}")
    return options


def repeated(options):
    return [t for t in Results(options.repeat).counted() if any(text in t.id for text in options.only or [""])]


@contextlib.contextmanager
def timed(results, part):
    began = time.monotonic()
    yield
    results.add(part=part, seconds=round(time.monotonic() - began))


def needs_a_run(healthy):
    return not healthy or (healthy["outcome"] in (FAILED, INCONCLUSIVE) and not healthy["absent"])


def plan(options, suite, lab, webhook, results, deadline):
    """Run the scenarios on the unchanged lab, and choose the trials from those that pass."""
    titles = suite.titles()
    if options.repeat:
        titles = [title for title in titles if any(title in trial.scenarios for trial in repeated(options))]
    for _ in range(2):  # a busy machine can spoil the first run
        if left := [title for title in titles if needs_a_run(results.healthy.get(title))]:
            print(f"Running {len(left)} scenarios on the unchanged lab", flush=True)
            for title, scenario in suite.run(lab, left, batch.SHORT_TIMEOUTS, deadline).items():
                objects = [obj for step in scenario["steps"] for obj in step["applied"]]
                kept = {key: scenario[key] for key in ("outcome", "reason", "absent")}
                results.add(healthy=title, applied=objects, **kept)
            if time.monotonic() > deadline:
                return
            lab.clear()
    healthy = {title: entry["applied"] for title, entry in results.healthy.items() if entry["outcome"] == PASSED}
    if options.repeat:
        trials = [trial for trial in repeated(options) if healthy.keys() >= set(trial.scenarios)]
        trials = edits.still_possible(lab.original, trials)
    else:
        trials = edits.sample(lab.original, list(healthy), options.seed, options.code)
        trials += fields.sample(healthy, options.seed, options.admission * 9 // 8, webhook.is_admitted)
        trials += policies.plan(healthy, options.seed)
    results.add(plan=trials, wanted=options.admission)


def work(options, suite, results, deadline):
    parts = [options.part] if options.part else PARTS
    if results.trials is not None and not any(next_batch(results, PARTS[part]) for part in parts):
        return
    with private_lab.running(suite) as lab:
        webhook = Webhook(lab)
        if results.trials is None:
            with timed(results, "unchanged lab"):
                plan(options, suite, lab, webhook, results, deadline)
        for part in parts:
            while time.monotonic() + SHORTEST_RUN < deadline:
                if not (trials := next_batch(results, PARTS[part])):
                    break
                left = sum(t.type in PARTS[part] and not results.verdict(t) for t in results.counted())
                print(f"{time.strftime('%X')} Running {len(trials)} of the {left} trials of {part} left", flush=True)
                with timed(results, part):
                    batch.run(suite, lab, webhook, results, trials, deadline)


def main():
    options = parse()
    deadline = time.monotonic() + options.budget - STOPPING
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    suite = Suite(options.suite)
    sizes = [options.admission, options.code, options.only]
    identity = {"suite": suite.fingerprint(), "seed": options.seed, "sample": sizes}
    identity["repeat"] = options.repeat and str(options.repeat.resolve())
    try:
        results = Results(options.output, identity)
    except Mismatch as error:
        print(error, file=sys.stderr)
        return 2
    if time.monotonic() < deadline:
        with contextlib.suppress(KeyboardInterrupt):
            work(options, suite, results, deadline)
    return summary.show(results, options.compare and Results(options.compare))


if __name__ == "__main__":
    sys.exit(main())
