"""How `aiconform history` finds and reads reports, and writes its page."""

import json
import os
import shutil
import tracemalloc
from pathlib import Path

import msgspec
import pytest
from typer.testing import CliRunner

from aiconform.cli import app
from aiconform.errors import UsageError
from aiconform.report import model, parsing
from aiconform.report.history import loading, page, slim
from aiconform.runner.merge import merge
from tests.reporting import files, platform, run, saved
from tests.support import aiconform

V1 = Path(__file__).with_name("report-v1.json")
GOOD = run(gang_scheduling="failed").model_dump_json()


def put(path, content):
    path.mkdir(parents=True, exist_ok=True)
    (path / "report.json").write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def load(*given):
    problems = []
    return loading.load(given, problems.append), problems


def history(*arguments):
    return CliRunner().invoke(app, ["history", *map(str, arguments)], catch_exceptions=False)


def edited(**keys):
    return json.dumps(json.loads(GOOD) | keys)


def as_released(report):
    """Return the JSON that f46bc31 would have written: without the keys that came later."""
    data = json.loads(report.model_dump_json())
    keep = {
        "report": [*json.loads(V1.read_text()), "acceleratorSeconds", "runs"],
        "runs": ["runId", "started", "seconds"],
        "requirements": [*json.loads(V1.read_text())["requirements"][0], "products", "runId", "earlier"],
        "scenarios": [*json.loads(V1.read_text())["requirements"][0]["scenarios"][0], "product", "started"],
    }
    keep["earlier"] = keep["requirements"]

    def trimmed(value, kind):
        return {k: [trimmed(x, k) for x in v] if k in keep else v for k, v in value.items() if k in keep[kind]}

    return json.dumps(trimmed(data, "report"))


def assert_agrees(part, whole):
    if isinstance(part, msgspec.Struct):
        for field in msgspec.structs.fields(part):
            declared = type(whole).model_fields[field.name]
            assert (field.encode_name, field.required) == (declared.alias, declared.is_required())
            value = part.judged_at if field.name == "strictness" else getattr(part, field.name)
            assert_agrees(value, getattr(whole, field.name))
    elif isinstance(part, list):
        for one, other in zip(part, whole, strict=True):
            assert_agrees(one, other)
    else:
        assert part == whole
    if isinstance(part, slim.Scenario):
        assert all(part.counts_at(level) == whole.counts_at(level) for level in model.Strictness)


def test_the_slim_reader_agrees_with_the_full_model():
    first = run(gang_scheduling="failed", gpu_sharing="not-offered")
    first.platform, first.config = platform(), {"timeouts": {"api": 1}}
    first.extensions = [model.Extension(name="acme", digest="sha256:1")]
    scenarios = [requirement.scenarios[0] for requirement in first.requirements]
    scenarios[0].advisory = scenarios[1].baseline = True
    scenarios[1].known_failure = model.KnownFailure(requirement="gang_scheduling", reason="r", until="2030-01-01")
    first.requirements[0].products = [
        model.Attempt(name="p", verdict="passed", reason="", decided=False, scenarios=scenarios[:2])
    ]
    merged = merge([first, run(2, only=["gang_scheduling"])])
    merged.label, merged.requirements[0].id = "a", "x-my-check_1"
    texts = [first.model_dump_json(), merged.model_dump_json(), as_released(merged), V1.read_text()]
    texts += [edited(seconds="12", started="2026-01-01T03:00:00+02:00", fromTheFuture=[1])]
    encoded = [GOOD.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")]
    for content in (*map(str.encode, texts), *encoded):
        assert_agrees(slim.parse(content, ""), parsing.parse(content, ""))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (GOOD[:-30], "is not JSON"),
        ("", "is not JSON"),
        ("<html>", "is not JSON"),
        (GOOD.encode("utf-16")[:-1], "is not JSON"),
        (GOOD.encode().replace(b"prod", b"\xff\xfe"), "is not JSON"),
        (GOOD.replace("prod", "\\ud800"), "is not JSON"),
        (edited(seconds=float("nan")), "is not JSON"),
        (edited(config={"a": float("inf")}), "is not JSON"),
        ("[]", "Expected `object`"),
        ('{"created": 1, "tests": []}', "missing required field"),
        (edited(requirements="none"), "$.requirements"),
        (edited(cluster={"context": 1}), "context: Input should be a valid string - at `$.cluster`"),
        (edited(platform={"nodes": 3}), "$.platform"),
        (edited(strictness=None), "$.strictness"),
        (edited(strict=True), "strict is True, but strictness is full"),
        (edited(started="9999-12-31T23:59:59-10:00"), "year 9999"),
        (edited(seconds=-1), "$.seconds"),
        (GOOD.replace('"seconds":10.0', '"seconds":1e300'), "scenarios[0].seconds"),
        (GOOD.replace('"id":"ai_inference"', '"id":"gang_scheduling"'), "a requirement twice"),
        (GOOD.replace('"id":"ai_inference"', '"id":"a\\n"'), ".id"),
        (GOOD.replace('"verdict":"failed"', '"verdict":"fine"'), "'fine'"),
        ('{"requirements": 1, "schemaVersion": 2}', "needs a newer version of aiconform"),
        (edited(schemaVersion=2), "needs a newer version of aiconform"),
        (edited(schemaVersion=0), "schemaVersion must be 1"),
        (GOOD[:-1] + ',"x":' + "[" * 100_000 + "]" * 100_000 + "}", "nested too deeply"),
        (GOOD[:-1] + ',"x":[' + "0," * parsing.MAX_VALUES + "0]}", "more than 5,000,000 values"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_report_that_the_full_parser_refuses_is_named_and_left_out(tmp_path, content, words):
    damaged = put(tmp_path / "bad", content) / "report.json"
    with pytest.raises(UsageError):
        parsing.parse(damaged.read_bytes(), "")
    runs, [problem] = load(damaged, V1)
    assert [each.id for each in runs] == ["r"]
    assert str(damaged) in problem and words in problem


def test_what_cannot_be_read_is_named_on_stderr_and_on_the_page(tmp_path):
    top = tmp_path / "in"
    put(top / "good", GOOD)
    os.truncate(put(top / "large", "") / "report.json", parsing.MAX_BYTES + 1)
    for name in ("fifo", "dangling", "loop", "../empty"):
        (top / name).mkdir()
    os.mkfifo(top / "fifo/report.json")
    (top / "dangling/report.json").symlink_to("nowhere")
    (top / "loop/report.json").symlink_to("report.json")
    done = aiconform("history", top, tmp_path / "empty", "-o", tmp_path / "new/h.html", timeout=60)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(
        "1 run of 1 flavour, 2026-01-01: 1 failure on 1 of 1 flavour\n  prod: gang_scheduling"
    )
    for words in (
        "large/report.json: it is larger than 100 MB",
        "fifo/report.json: it is not a regular file",
        "dangling/report.json: No such file",
        "loop/report.json: Too many levels",
        f"no report.json in or below {tmp_path / 'empty'}",
    ):
        assert words in done.stderr and words in (tmp_path / "new/h.html").read_text()


def test_each_run_counts_once_and_in_the_order_of_its_start(tmp_path):
    top = tmp_path / "in"
    put(top / "a/deep/down", run(2).model_dump_json())
    put(top / "b", edited(runId="naive", started="2026-01-01T02:30:00"))
    shutil.copytree(saved(run(1), top), top / "copy", ignore=shutil.ignore_patterns("*.html"))
    put(tmp_path / "outside", run(3).model_dump_json())
    for name, target in {"latest": "run1", "a/top": top, "a/up": tmp_path, "self": "self"}.items():
        (top / name).symlink_to(target)
    runs, problems = load(top, top / "latest", top / "run1/report.json")
    assert ([each.id for each in runs], problems) == (["run1", "run2", "naive"], [])
    assert [each.page for each in runs] == [top / "run1/report.html", None, None]


def test_two_copies_of_a_run_with_different_results_are_named(tmp_path):
    runs, [problem] = load(put(tmp_path / "a", GOOD), put(tmp_path / "b", run().model_dump_json()))
    assert len(runs) == 1
    assert f"{tmp_path}/b/report.json has other results for run run1 than {tmp_path}/a/report.json" in problem


@pytest.mark.parametrize("given", ["m", "am", "ma", "abm", "mba"])
@pytest.mark.parametrize("dump", [model.Report.model_dump_json, as_released])
def test_a_merged_report_gives_each_of_its_runs_once(tmp_path, given, dump):
    reports = {"a": run(gang_scheduling="failed"), "b": run(2, only=["gang_scheduling"])}
    reports["m"] = merge(list(reports.values()))
    runs, problems = load(*(put(tmp_path / name, dump(reports[name])) for name in given))
    assert not problems
    assert [(each.id, len(each.results), each.results["gang_scheduling"].verdict, each.notes) for each in runs] == [
        ("run1", 8, "failed", []),
        ("run2", 1, "passed", ["rerun"]),
    ]


@pytest.mark.parametrize("given", ["abcm", "mabc"])
def test_a_whole_run_stays_one_beside_a_merge_of_it(tmp_path, given):
    reports = {name: run(number) for number, name in enumerate("abc")}
    reports["m"] = merge(list(reports.values()))
    runs, _ = load(*(put(tmp_path / name, reports[name].model_dump_json()) for name in given))
    assert [each.is_rerun for each in runs] == [False, False, False]


@pytest.mark.parametrize("also_lost", [None, "junit.xml", "report.html"])
def test_a_report_folder_that_lost_its_json_is_named_once(tmp_path, also_lost):
    saved(run(1), tmp_path)
    damaged = saved(run(2).model_copy(update={"label": "a/b"}), tmp_path)
    for name in filter(None, ("report.json", also_lost)):
        (damaged / name).unlink()
    (tmp_path / "junit.xml").write_text('<testsuites name="pytest"><testsuite name="unit"/></testsuites>')
    (tmp_path / "report.html").write_text("<title>Unit tests</title>")
    runs, problems = load(tmp_path)
    assert len(runs) == 1
    assert problems == [f"{damaged} has a report's junit.xml or report.html, but no report.json"]


def test_memory_does_not_grow_with_the_reports_evidence_or_reasons(tmp_path):
    report = run(gang_scheduling="failed")
    failed = report.requirements[1]
    failed.reason = failed.scenarios[0].remedy = failed.scenarios[0].steps[0].text = "x" * 200_000
    for number in range(30):
        put(tmp_path / str(number), report.model_copy(update={"run_id": str(number)}).model_dump_json())
    tracemalloc.start()
    try:
        runs, _ = load(tmp_path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(runs) == 30
    assert peak < 3_000_000  # the reports hold 18 MB


@pytest.mark.parametrize(
    ("given", "output", "words"),
    [
        ("nowhere", "old.html", "nowhere does not exist"),
        ("bad", "old.html", "no report that could be read"),
        ("run1", "run1/report.html", "a report's own page"),
        ("bad", "link.html", "a report's own page"),
        ("run1", "run1/report.json", "must end in .html"),
        ("run1", "run1", "not a regular file"),
        ("bad", "old.html/h.html", "cannot write the page to"),
    ],
)
def test_an_error_changes_no_file(tmp_path, given, output, words):
    saved(run(), tmp_path)
    put(tmp_path / "bad", "{")
    (tmp_path / "old.html").write_text("yesterday's")
    (tmp_path / "link.html").symlink_to("run1/report.html")
    before = files(tmp_path)
    with pytest.raises(UsageError, match=words):
        history(tmp_path / given, "-o", tmp_path / output)
    assert files(tmp_path) == before


def test_a_full_disk_leaves_the_old_page(tmp_path, monkeypatch):
    def half(*_):
        yield "<html>"
        raise OSError(28, "No space left on device")

    history(V1, "-o", tmp_path / "h.html")
    before = files(tmp_path)
    monkeypatch.setattr(page, "render", half)
    with pytest.raises(UsageError, match=r"h\.html: No space left"):
        history(V1, "-o", tmp_path / "h.html")
    assert list(before) == ["h.html"] and files(tmp_path) == before
