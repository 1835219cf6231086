"""Keeps what each run showed, and decides from that what became of a trial and what to run next."""

import dataclasses
import json
import re
from collections import defaultdict

from tests.mutate.trials import ADMISSION, CODE, ONE_CONTROLLER, POLICY, Trial, can_share_a_run, requirement_of

PASSED = "passed"
FAILED = "failed"
INCONCLUSIVE = "inconclusive"
DISCARDED = "discarded"  # the change was never made, so there was no such platform
UNSETTLED = "unsettled"  # no two runs could be trusted
MOST_RUNS = 4
# What a slow machine causes under the short deadlines, and what a neighbour causes that takes a device or adds a node.
SLOW = re.compile(r"timed out .* to (start|finish)(?!.*(Unschedulable|ImagePull))")
CROWDED = re.compile(r"Insufficient|cannot allocate|capacity|left free|node-[3-5]|too few nodes")
SEVERITY = (FAILED, INCONCLUSIVE, "skipped", PASSED)


class Mismatch(Exception):
    """The folder has the results of other code or other options."""


class Results:
    """The file `results.jsonl`. Its first line says what was measured, and lines are only ever added."""

    def __init__(self, folder, identity=None):
        self.path = folder / "results.jsonl"
        self.identity = None
        self.healthy = {}  # by title, the scenario's outcome and objects on the unchanged lab
        self.trials = None
        self.wanted = None  # how many admission mutants count. The rest replace those that are discarded.
        self.seen = defaultdict(list)
        self.seconds = defaultdict(float)
        text = self.path.read_text() if self.path.exists() else ""
        whole = text[: text.rfind("\n") + 1]  # a killed call may have left half a line
        for line in whole.splitlines():
            self._note(json.loads(line))
        if identity is None:
            return
        if differing := self.identity and ", ".join(key for key in identity if identity[key] != self.identity.get(key)):
            raise Mismatch(f"{folder} has results for another {differing}. Delete it, or name another with --output")
        folder.mkdir(parents=True, exist_ok=True)
        if whole != text:
            self.path.write_text(whole)
        if not self.identity:
            self.add(identity=identity)

    def _note(self, line):
        if "identity" in line:
            self.identity = line["identity"]
        elif "healthy" in line:
            self.healthy[line["healthy"]] = line
        elif "plan" in line:
            self.trials = [Trial(**trial) for trial in line["plan"]]
            self.wanted = line["wanted"]
        elif "trial" in line:
            self.seen[line["trial"]].append(line)
        else:
            self.seconds[line["part"]] += line["seconds"]

    def add(self, **line):
        text = json.dumps(line, default=dataclasses.asdict)
        with self.path.open("a") as file:
            file.write(text + "\n")
        self._note(json.loads(text))

    def verdict(self, trial):
        return verdict(trial, self.seen[trial.id])

    def counted(self):
        """Return the trials that count: not the discarded ones, nor the spares that have replaced none."""
        kept = [trial for trial in self.trials or [] if self.verdict(trial) != DISCARDED]
        admission = [trial for trial in kept if trial.type == ADMISSION][: self.wanted]
        return [trial for trial in kept if trial.type != ADMISSION] + admission


def worst(scenarios):
    """Return the scenario that says most: a failed one before an inconclusive one, and then the quickest."""
    return min(scenarios, key=lambda scenario: (SEVERITY.index(scenario["outcome"]), scenario["seconds"]))


def _names_the_change(trial, seen):
    """Return whether the reason says that the mutant's object was changed, which no slow machine or neighbour does."""
    if trial.type != ADMISSION:
        return False
    return bool(
        re.search(rf"the cluster changed {trial.how['kind']} \S*{re.escape(trial.how['name'])}", seen["reason"])
    )


def _is_doubtful(seen):
    """Return whether a slow machine, or another mutant of the same run, could have given this reason."""
    requirement = requirement_of(seen["scenario"])
    is_stalled = requirement in ONE_CONTROLLER and any(other.startswith(requirement) for other in seen["disturbers"])
    is_crowded = seen["disturbers"] and CROWDED.search(seen["reason"])
    return bool(is_stalled or is_crowded or SLOW.search(seen["reason"]))


def verdict(trial, seen):
    """Return what became of a trial, or None if it needs another run.

    One pass makes a survivor. Anything else counts when its reason names the change, or else only if the run's
    controls passed. A doubtful reason needs two such runs, with no mutant in both that could have disturbed this one.
    """
    if trial.type == POLICY:
        outcomes = [each["outcome"] for each in seen]
        if FAILED in outcomes:
            return FAILED
        return PASSED if PASSED in outcomes else INCONCLUSIVE if len(seen) > 1 else None
    for each in seen:
        if each["rejected"] or (each["outcome"] == PASSED and not each["applied"]):
            return DISCARDED
        if each["outcome"] == PASSED:
            return PASSED
    caught = [each for each in seen if each["applied"]]
    trusted = [each for each in caught if each["controls_passed"]]
    is_repeated = any(
        not set(one["disturbers"]) & set(other["disturbers"]) for n, one in enumerate(trusted) for other in trusted[:n]
    )
    is_plain = not all(_is_doubtful(each) for each in trusted)
    if is_plain or is_repeated or any(_names_the_change(trial, each) for each in caught):
        return FAILED if caught[-1]["outcome"] == FAILED else INCONCLUSIVE
    return UNSETTLED if len(seen) >= MOST_RUNS else None


def next_batch(results, types):
    """Return trials for one run. One that is run again takes only the scenarios that did not pass."""
    pending = [trial for trial in results.counted() if trial.type in types and not results.verdict(trial)]
    load = defaultdict(int)  # the runs that each scenario still needs: the longest queues go first
    for trial in pending:
        for title in trial.scenarios:
            load[title] += 1
    batch = []

    def met_before(trial, other):
        return any(other.id in each["disturbers"] for each in results.seen[trial.id][-1:])

    def order(trial):
        is_together = len(trial.how.get("everywhere", [])) > 1
        return trial.type != CODE, not is_together, bool(results.seen[trial.id]), -max(map(load.get, trial.scenarios))

    for trial in sorted(pending, key=order):
        if (seen := results.seen[trial.id]) and seen[-1]["applied"]:
            trial = dataclasses.replace(trial, scenarios=seen[-1].get("open") or trial.scenarios)
        if all(can_share_a_run(trial, o) and not met_before(trial, o) and not met_before(o, trial) for o in batch):
            batch.append(trial)
    return batch
