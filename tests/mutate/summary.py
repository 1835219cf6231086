"""Prints the score, and lists what nobody has explained."""

import re
from collections import Counter
from pathlib import Path

import yaml

from tests.mutate import policies
from tests.mutate.results import DISCARDED, FAILED, INCONCLUSIVE, PASSED, UNSETTLED
from tests.mutate.trials import ADMISSION, CODE, POLICY

REASONS = Path(__file__).with_name("reasons.yaml")
CRASH = "aiconform itself failed"


def reason_for(entries, mutant):
    """Return the stored reason for a mutant's id, or None. In a stored id, `*` stands for any text."""
    for entry in entries:
        if any(re.fullmatch(".*".join(map(re.escape, text.split("*"))), mutant) for text in entry["mutants"]):
            return entry["reason"]
    return None


def problems(results, reasons):
    """Yield a heading and a trial for each result that needs someone's attention."""
    for trial in results.counted():
        verdict = results.verdict(trial)
        if any(CRASH in each["reason"] for each in results.seen[trial.id]):
            yield "The suite crashed", trial
        elif trial.type == POLICY:
            if verdict == FAILED:
                yield "A harmless policy gave `failed`", trial
        elif verdict == PASSED and not reason_for(reasons["harmless"], trial.id):
            yield "A survivor has no stored reason", trial
        elif verdict == FAILED and trial.type == ADMISSION and not reason_for(reasons["rightly_failed"], trial.id):
            yield "A false failure, unless the changed field is the thing under test", trial
        elif verdict == UNSETTLED:
            yield "No two runs of a mutant could be trusted", trial


def _score(results, trials, reasons):
    count = Counter(map(results.verdict, trials))
    caught = count[FAILED] + count[INCONCLUSIVE]
    harmless = sum(results.verdict(t) == PASSED and bool(reason_for(reasons["harmless"], t.id)) for t in trials)
    return (
        f"{caught} of {caught + count[PASSED]} caught ({count[FAILED]} failed, {count[INCONCLUSIVE]} inconclusive), "
        f"{count[PASSED]} survived ({harmless} harmless, {count[PASSED] - harmless} not)"
    )


def _show(results, heading, trials):
    if trials:
        print(f"\n{heading}: {len(trials)}")
    for trial in trials:
        print(f"  {trial.id}")
        seen = [each for each in results.seen[trial.id] if each["outcome"] != PASSED]
        if seen and results.verdict(trial) != PASSED:
            print(f"      {seen[-1]['outcome']}: {seen[-1]['reason'][:400]}")


def show(results, other=None):
    """Print the results, and return the exit status. `other` holds results to compare them with."""
    reasons = yaml.safe_load(REASONS.read_text())
    counted = results.counted()
    found = list(problems(results, reasons))

    def having(kind, verdict):
        return [trial for trial in counted if trial.type == kind and results.verdict(trial) == verdict]

    rightly = [trial for trial in having(ADMISSION, FAILED) if reason_for(reasons["rightly_failed"], trial.id)]
    _show(results, "Failed, and the changed field is the thing under test", rightly)
    _show(results, "A policy gave `inconclusive`", having(POLICY, INCONCLUSIVE))
    for heading in dict(found):
        _show(results, heading, [trial for its, trial in found if its == heading])
    print()
    has_left_out = False
    for title, entry in results.healthy.items():
        if entry["outcome"] != PASSED and not entry["absent"]:
            print(f"Left out, since it is {entry['outcome']} on the unchanged lab: {title}")
            has_left_out |= entry["outcome"] in (FAILED, INCONCLUSIVE)
    for kind in (ADMISSION, CODE):
        print(f"{kind.capitalize()} mutants: {_score(results, [t for t in counted if t.type == kind], reasons)}")
    for label, is_together in (("singly", False), ("together", True)):
        trials = [t for t in counted if t.type == POLICY and (t.how["policy"] == policies.TOGETHER) == is_together]
        names = {name for trial in trials for name in trial.how["everywhere"] or [trial.how["policy"]]}
        count = Counter(map(results.verdict, trials))
        outcomes = ", ".join(f"{count[verdict]} {verdict}" for verdict in (PASSED, INCONCLUSIVE, FAILED))
        print(f"{len(names)} policies {label}: scenarios {outcomes}")
    if other:
        settled = [
            {t.id: t for t in each.counted() if t.type != POLICY and each.verdict(t) not in (None, UNSETTLED)}
            for each in (results, other)
        ]
        for each, trials in zip((results, other), settled, strict=True):
            common = [trials[text] for text in settled[0] if text in settled[1]]
            print(f"The mutants in both, in {each.path.parent}: {_score(each, common, reasons)}")
    discarded = sum(results.verdict(trial) == DISCARDED for trial in results.trials or [])
    times = ", ".join(f"{part} {seconds:.0f} s" for part, seconds in results.seconds.items())
    print(f"Replaced, since they were rejected or never applied: {discarded}. Time: {times}")
    left = sum(not results.verdict(trial) for trial in counted)
    if left or results.trials is None:
        print(f"Not finished{f': {left} trials are left' if left else ''}. The same command goes on from here.")
        return 1 if found else 3
    return 1 if found or has_left_out or not counted else 0
