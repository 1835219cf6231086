"""Files that are huge, endless or absurd get a message and status 2, from every command that reads them."""

import io
import json
import os
import zipfile
from base64 import b64encode
from types import SimpleNamespace

import pytest

from aiconform.errors import UsageError
from aiconform.incluster import store
from aiconform.report import diff, folder, parsing
from aiconform.submission import filling
from aiconform.submission.template import Template
from tests.in_process import invoke
from tests.products import answers, product, written
from tests.reporting import run, saved
from tests.support import ROOT, aiconform

SCENARIO = "requirements.0.scenarios.0"


def refused(*arguments):
    done = invoke(*arguments)
    assert done.returncode == 2, done.stdout + done.stderr
    assert len(done.stderr.splitlines()) == 1, done.stderr
    return done.stderr


def sparse(path, size=3 * 10**9):
    path.touch()
    os.truncate(path, size)
    return path


def edited(tmp_path, location, value):
    data = json.loads(run().model_dump_json())
    *parents, last = location.split(".")
    parent = data
    for key in parents:
        parent = parent[int(key) if key.isdigit() else key]
    parent[last] = value
    (tmp_path / "edited").mkdir()
    (tmp_path / "edited/report.json").write_text(json.dumps(data))
    return tmp_path / "edited"


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


def commands_that_read(report, tmp_path):
    good = saved(run(2), tmp_path)
    out = tmp_path / "out"
    yield "diff", good, report
    yield "diff", report, good
    yield "report", report, "-o", out
    yield "report", good, report, "-o", out
    yield "submit", report, "--template", written(product("1.37"), tmp_path / "last", "1.37"), "-o", out
    assert not out.exists()


@pytest.mark.parametrize("is_endless", [False, True])
def test_a_huge_report(tmp_path, is_endless):
    path = "/dev/zero" if is_endless else sparse(tmp_path / "report.json")
    for command in commands_that_read(path, tmp_path):
        assert f"cannot read the report {path}: it is larger than 100 MB" in refused(*command)


@pytest.mark.parametrize(
    ("location", "value", "problem"),
    [
        ("started", "0001-01-01T00:00:00", "started: the year is 1, and must be from 1970 to 2199"),
        ("started", "9999-12-31T23:59:59-23:00", "started: the year is 9999"),
        (f"{SCENARIO}.started", "0001-01-01T00:00:00Z", f"{SCENARIO}.started: the year is 1"),
        ("runs", [{"runId": "r", "started": "0001-01-01", "seconds": 1}], "runs.0.started: the year is 1"),
        ("seconds", float("nan"), "it holds the number nan"),
        ("seconds", "inf", "seconds: inf is not a number from 0 to"),
        ("seconds", "NaN", "seconds: nan is not a number from 0 to"),
        ("seconds", -1, "seconds: -1.0 is not a number from 0 to"),
        (f"{SCENARIO}.acceleratorSeconds", 1e308, "acceleratorSeconds: 1e+308 is not a number"),
        (f"{SCENARIO}.traces", {"load": [[-1, 1]]}, "traces.load: each point must have"),
        (f"{SCENARIO}.traces", {"load": [[1, "inf"]]}, "traces.load: each point must have"),
        (f"{SCENARIO}.steps.0.shares", [{"name": "a", "count": 10**400, "low": 0, "high": 1}], "shares.0.count"),
        (f"{SCENARIO}.steps.0.applied", [nested(150)], "nested more than 100 levels deep"),
        ("schemaVersion", "1", "schemaVersion: Input should be 1"),
        ("exitCode", 256, "exitCode: it must be from 0 to 3"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_a_report_that_no_run_can_have_written(tmp_path, location, value, problem):
    for command in commands_that_read(edited(tmp_path, location, value), tmp_path):
        assert problem in refused(*command)


@pytest.mark.parametrize(
    ("location", "value"),
    [
        ("started", "1970-01-01T00:00:09Z"),
        ("started", "2199-12-31T23:59:59"),
        ("seconds", 0),
        ("seconds", 10**12),
        (f"{SCENARIO}.traces", {"load": [[0, -5], [1, 8e13]]}),
        (f"{SCENARIO}.steps.0.applied", [nested(90), {"spec": {"priority": -10}}]),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_a_report_at_the_limits_opens(tmp_path, location, value):
    for command in list(commands_that_read(edited(tmp_path, location, value), tmp_path))[:4]:
        invoke(*command, check=True)


def test_the_first_releases_report_opens():
    assert folder.read(ROOT / "tests/report-v1.json").requirements


def test_a_report_of_millions_of_tiny_values():
    with pytest.raises(UsageError, match="more than 5,000,000 values"):
        parsing.parse(b"[" + b"[]," * 6_000_000 + b"[]]", "r")


def test_a_report_from_a_pipe_is_copied_whole(tmp_path):
    text = run().model_dump_json()
    aiconform("report", "/dev/stdin", "-o", tmp_path / "out", input=text, check=True)
    assert (tmp_path / "out/report.json").read_text() == text


def test_a_merge_that_could_not_be_read_again(tmp_path, monkeypatch):
    one, other = (saved(run(number), tmp_path) for number in (1, 2))
    monkeypatch.setattr(parsing, "MAX_BYTES", (one / "report.json").stat().st_size)
    assert "Merge fewer runs" in refused("report", one, other, "-o", tmp_path / "out")


def test_a_crash_does_not_exit_as_a_regression_does(tmp_path, monkeypatch):
    monkeypatch.setattr(diff, "changes", lambda *_: 1 / 0)
    done = invoke("diff", saved(run(), tmp_path), saved(run(2), tmp_path))
    assert (done.returncode, "ZeroDivisionError" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("name", "size", "problem"),
    [
        ("report.json", 2 * 10**6, "report.json from run r: it is larger than 1 MB"),
        ("pytest.log", 4 * 10**6, "its folder from run r: it is larger than 3 MB"),
    ],
)
def test_a_stored_report_that_unzips_to_too_much(monkeypatch, name, size, problem):
    monkeypatch.setattr(parsing, "MAX_BYTES", 10**6)
    monkeypatch.setattr(store, "MAX_FOLDER_BYTES", 3 * 10**6)
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, bytes(size))
    part = {"data": {"part": "0", "of": "1"}, "binaryData": {"zip": b64encode(packed.getvalue())}}
    with pytest.raises(UsageError, match=problem):
        store.get(SimpleNamespace(list=lambda *_, **__: [part]), "n", "r")


@pytest.mark.parametrize(
    "option", [("doctor", "--kubeconfig"), ("doctor", "--config"), ("validate", "x", "--landscape")], ids=" ".join
)
def test_other_files_that_are_endless_or_deeply_nested(tmp_path, option):
    assert "it is larger than" in refused(*option, "/dev/zero")
    (tmp_path / "deep").write_text("[" * 200_000)
    done = aiconform(*option, tmp_path / "deep")  # in a process of its own, since libyaml would crash it
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr


def test_a_kubeconfig_that_names_an_endless_file(tmp_path):
    kubeconfig = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1", "certificate-authority": "/dev/zero"}}],
        "users": [{"name": "u", "user": {"token": "t"}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    assert "it is larger than 20 MB" in refused("doctor", "--kubeconfig", tmp_path / "kubeconfig")


@pytest.mark.parametrize("value", [".nan", ".inf", "-1", "1.0e+300"])
def test_an_absurd_timeout_in_the_config(tmp_path, value):
    (tmp_path / "config").write_text(f"timeouts: {{route: {value}}}")
    assert "line 1: timeouts.route" in refused("doctor", "--config", tmp_path / "config")


def test_a_huge_file_that_a_template_links_is_left_out(tmp_path):
    document = product("1.37")
    answers(document)["gang_scheduling"]["evidence"] = ["file://trace.bin"]
    template = written(document, tmp_path, "1.37")
    sparse(template.with_name("trace.bin"))
    submission = filling.fill(Template(template), run(), None)
    assert "trace.bin" not in submission.files
    assert "trace.bin was not copied: it is larger than 100 MB" in " ".join(submission.notices)
