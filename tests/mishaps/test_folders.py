"""What a run leaves: a folder that is full, read-only or in use, and the exit status of a run with no pass."""

import tempfile

import pytest

from tests.lab.proxy import once
from tests.mishaps import runs
from tests.mishaps.runs import WAIVED, WAIVER
from tests.mishaps.server import NAMESPACES
from tests.support import COMMAND, IDLE


@pytest.mark.lab  # for the permission to mount
@pytest.mark.parametrize(("options", "cause"), [("size=64k", "No space left"), ("ro", "Read-only")])
def test_a_folder_that_is_full_or_read_only_stops_the_run_before_it_starts(server, kubeconfig, options, cause):
    folder = kubeconfig.with_name("out")
    folder.mkdir()
    script = f'mount --no-mtab -t tmpfs -o {options} tmpfs "$0" && exec "$@"'
    result = runs.start(kubeconfig, command=["unshare", "--mount", "sh", "-c", script, folder, COMMAND]).result()
    assert result.status == 2
    assert result.output.startswith(f"aiconform: cannot write reports to {folder}: {cause}")
    assert {request.method for request in server.requests} == {"GET"}


def test_a_folder_that_fills_up_during_the_run_loses_nothing(server, kubeconfig, tmp_path, monkeypatch):
    def fill():
        (tmp_path / "out/report.json").symlink_to("/dev/full")

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    server.decide = once(lambda request: request.method == "POST" and request.path == NAMESPACES, fill)
    result = runs.run(kubeconfig, *runs.STORES_A_CLAIM)
    (result.folder,) = tmp_path.glob("aiconform-report-*")
    assert result.status == 2
    assert [scenario["outcome"] for scenario in result.scenarios("dra_support").values()] == ["passed"]
    assert f"so they are in {result.folder}" in result.output


def test_an_earlier_report_in_the_folder_is_set_aside_whole(kubeconfig, tmp_path):
    runs.run(kubeconfig, *WAIVED, config=WAIVER)
    runs.run(kubeconfig, "-r", "kubeflow_katib", config={"notApplicable": {"kubeflow_katib": "no Katib"}})
    assert (tmp_path / "out/kubeflow_katib").exists()
    assert not (tmp_path / "out/gpu_sharing").exists()
    (earlier,) = tmp_path.glob("out.before-*")
    files = {"report.json", "run-options.json", "junit.xml", "report.html", "gpu_sharing"}
    assert {path.name for path in earlier.iterdir()} == files


def test_what_is_not_offered_or_not_applicable_never_exits_with_0(kubeconfig):
    result = runs.run(kubeconfig, *WAIVED, "-r", IDLE, config=WAIVER)
    assert (result.status, result.verdicts()) == (3, {"gpu_sharing": "not-applicable", IDLE: "not-offered"})
