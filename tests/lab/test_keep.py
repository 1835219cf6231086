"""`run --keep` and `run --rerun-failed`, with the commands that they print."""

import shlex

import pytest

from tests.lab.scenarios import DRA_POD
from tests.support import Result, aiconform

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("quiet")]
TWO_DEVICES = "dra_support/A claim for two devices gets both"


def printed(result, text):
    """Return the arguments of the one printed command that has this text."""
    (line,) = [line for line in result.output.splitlines() if line.startswith("  ") and text in line]
    return shlex.split(line)[1:]


def test_a_failure_is_kept_and_shown_and_the_printed_rerun_removes_it_and_passes(lab, tmp_path):
    with lab.broken("dra-count-ignored"):
        first = lab.run(scenarios=[TWO_DEVICES, DRA_POD], flags=["--keep"])
    assert (first.status, f"Kept the objects of {TWO_DEVICES} (failed)" in first.output) == (1, True), first.output
    (pod,) = [line.split()[1] for line in lab.our_pods().splitlines() if "Terminating" not in line]
    described = aiconform(*printed(first, " describe "), env=lab.env, check=True).stdout
    assert pod in described
    assert "Allocation:" in described
    assert "simaccel" in aiconform(*printed(first, " logs "), env=lab.env, check=True).stdout
    removal = aiconform(*printed(first, " cleanup "), "--dry-run", check=True).stdout
    assert f"Would remove namespace aiconform-{first.report['runId']}" in removal

    config = tmp_path / "waits-for-cleanup.yaml"
    config.write_text("{}")
    done = aiconform(*printed(first, "--rerun-failed"), "--config", config, "-o", tmp_path / "out", env=lab.env)
    second = Result(done.returncode, done.stdout + done.stderr, tmp_path / "out")
    assert (second.status, second.verdicts()) == (0, {"dra_support": "passed"}), second.output
    assert [attempt["verdict"] for attempt in second.requirement("dra_support")["earlier"]] == ["failed"]
    assert not lab.our_objects()
