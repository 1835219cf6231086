"""What the terminal says while a run lasts."""

import io
import time

from rich.console import Console
from rich.text import Text

from aiconform.cli import progress as progress_module
from aiconform.framework.journal import Entry
from aiconform.report.model import Outcome, Scenario, Strictness
from aiconform.runner.time_left import seconds_left

DRA = "dra_support"  # each of its scenarios is expected to take 30 s


def passed(seconds, **fields):
    return Entry(scenario=Scenario(name="x", outcome=Outcome.PASSED, seconds=seconds), finished=True, **fields)


def of(done, left):
    return {(DRA, str(number)): entry for number, entry in enumerate([*done, *left])}


def test_there_is_no_estimate_before_the_pace_is_known():
    assert seconds_left(of([passed(10)] * 2, [None] * 5), 20, 0) is None


def test_the_estimate_follows_the_pace_and_how_many_ran_side_by_side():
    assert seconds_left(of([passed(60)] * 4, [None] * 8), 240, 0) == 480
    assert seconds_left(of([passed(60)] * 4, [None] * 8), 60, 0) == 120


def test_time_spent_waiting_for_other_scenarios_is_not_the_clusters_pace():
    assert seconds_left(of([passed(500, waited_for_others=470)] * 3, [None] * 2), 90, 0) == 60


def test_scenarios_that_take_turns_on_an_accelerator_are_not_expected_to_run_side_by_side():
    on_device = passed(30)
    on_device.scenario.accelerator_seconds = 30
    queued = Entry(scenario=Scenario(name="x"), is_queued=True)
    assert seconds_left(of([on_device] * 2 + [passed(30)] * 14, [queued] * 12), 60, 0) == 360


def test_a_quick_autoscaler_does_not_make_the_other_scenarios_look_quick():
    progress = of([passed(30)] * 3, [None] * 10) | {("cluster_autoscaling", "x"): passed(30)}
    assert seconds_left(progress, 120, 0) == 300


def test_a_run_is_not_expected_to_end_before_its_longest_scenario():
    running = Entry(scenario=Scenario(name="x", seconds=90), saved=1000)
    progress = of([passed(30)] * 20, []) | {("cluster_autoscaling", "x"): running}
    assert seconds_left(progress, 100, 1010) == 800
    assert seconds_left(progress, 2000, 2910) is None


def test_an_hour_of_many_waits_gives_few_lines_and_no_long_silence(monkeypatch):
    now = 0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    monkeypatch.setattr(time, "time", lambda: now)
    output = io.StringIO()
    display = progress_module.ProgressDisplay(Console(file=output), Strictness.FULL, Text)
    waiting = [Entry(scenario=Scenario(name="x"), waiting_for=f"pod {n}", waiting_since=n) for n in range(8)]
    queued = [Entry(scenario=Scenario(name="x"), is_queued=True)] * 40
    for now in range(3600):  # noqa: B007 (the clocks read it)
        display.print_lines(of([passed(30)] * 3, [*waiting, *queued]))
    lines = [line for line in output.getvalue().splitlines() if " progress " in line]
    assert lines[0].endswith(
        "3 of 51 scenarios done, about 8 min left; 40 queued for accelerators. dra_support/3 has waited 30 s for pod 0"
    )
    times = [int(line.split()[0]) for line in lines]
    assert len(lines) < 30
    assert max(map(int.__sub__, times[1:], times)) <= 180
