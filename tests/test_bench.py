"""The benchmarks' choice of parts, their targets and their errors, without a lab."""

import contextlib
import json
import re
import subprocess
from types import SimpleNamespace

import pytest

from tests.bench import __main__ as command
from tests.bench import baseline, hard, large, speed
from tests.bench.measure import CREATED_PODS, Measurement
from tests.support import Result

DOCTOR = "0 of 40000 free\n on 5000 node(s)"


@pytest.fixture
def lab(monkeypatch, tmp_path):
    """A lab on which a command takes the next of `seconds`, and the pool has the next of `pools`."""
    lab = SimpleNamespace(seconds=[], pools=[[], []], verdict="passed", shapes=[])

    def measure(*_, **__):
        entries = [{"id": name, "verdict": lab.verdict, "reason": "why"} for name in speed.MUSTS]
        seconds = lab.seconds.pop(0)
        folder = tmp_path / str(len(lab.seconds))
        folder.mkdir()
        (folder / "report.json").write_text(json.dumps({"requirements": entries, "acceleratorSeconds": seconds * 6}))
        return Measurement(Result(int(lab.verdict != "passed"), DOCTOR, folder), seconds, 1.5, 700, 401, 100, 90)

    def bench(*options, command="ours"):
        lab.shapes.append((command, *options))
        cluster = SimpleNamespace(list=lambda *_, **__: lab.pools.pop(0))
        return contextlib.nullcontext(SimpleNamespace(measure=measure, cluster=cluster))

    for module in (speed, large, hard):
        monkeypatch.setattr(module, "bench", bench)
    monkeypatch.setattr(large, "fill", lambda *_: None)
    monkeypatch.setattr(hard, "measure", measure)
    monkeypatch.setattr(baseline, "command", lambda: "old")
    return lab


def rows(capsys):
    return {" ".join(line.split()) for line in capsys.readouterr().out.splitlines()}


def test_the_default_parts_print_each_target(lab, capsys):
    lab.seconds = [40, 50, 80, 100, 440, 400, 500, 10, 60]
    assert command.main([]) == 0
    assert lab.shapes == [
        *[("ours",), ("old",), ("ours", "--one-accelerator"), ("old", "--one-accelerator")],
        *[("ours", "--one-pool", "--stock-timing"), ("ours", "--from-zero", "--stock-timing"), ("ours", "--bare")],
    ]
    assert rows(capsys) >= {
        "The nine MUSTs, against f46bc31 40.0 s 50.0 s 0.80 0.8 or less: met",
        "Accelerator-seconds 240 300 0.80 0.6 or less: MISSED",
        "Peak memory 401 MB 401 MB 400 MB or less: MISSED",
        "--one-accelerator, against f46bc31 80.0 s 100.0 s 0.80 0.7 or less: MISSED",
        "--one-pool --stock-timing, against cluster_autoscaling alone 440.0 s 400.0 s 1.10 1.15 or less: met",
        "MUSTs that passed 9 all nine: met",
        "Nodes in the pool afterwards 0 none: met",
        "doctor on 5,000 nodes, against f46bc31 10.0 s 60.0 s 0.17 0.25 or less: met",
        "Peak memory 700 MB 700 MB under 300 MB: MISSED",
    }


def test_a_run_that_did_not_pass_has_no_ratio_and_the_other_parts_go_on(lab, capsys):
    lab.seconds, lab.verdict, lab.pools = [1, 2, 3], "inconclusive", [[], [{"metadata": {"name": "node-3"}}]]
    assert command.main(["one-pool", "from-zero", "hard"]) == "Not measured: one-pool"
    printed = rows(capsys)
    assert not [line for line in printed if "1.15" in line]
    assert printed >= {
        "MUSTs that passed 0 all nine: MISSED",
        "dra_support: inconclusive: why",
        "Nodes in the pool afterwards 1 none: MISSED",
        "One accelerator, a taint, stock timing, 60 s image pulls, --strict 3.0 s",
    }


def test_a_pool_that_does_not_start_empty_is_not_measured(lab):
    lab.pools = [[{"metadata": {"name": "node-3"}}]]
    lab.seconds = [1]
    assert command.main(["from-zero"]) == "Not measured: from-zero"
    assert lab.seconds == [1]


def test_an_unknown_part_is_refused():
    assert command.main(["speed", "sped"]).startswith("there is no part sped")


def test_a_history_without_the_baseline_is_explained(monkeypatch, tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    monkeypatch.setattr(baseline, "ROOT", tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert "git fetch --unshallow" in command.main(["speed"])


def test_only_pods_that_were_really_created_are_counted():
    line = (
        'apiserver_request_total{{code="{}",component="apiserver",dry_run="{}",group="",resource="pods",'
        'scope="resource",subresource="{}",verb="POST",version="v1"}} {}\n'
    )
    series = [(201, "", "", 98), (201, "All", "", 5), (201, "", "binding", 90), (403, "", "", 2)]
    assert re.findall(CREATED_PODS, "".join(line.format(*values) for values in series)) == ["98"]
