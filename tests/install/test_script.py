"""What the printed script does when bash runs it."""

import shutil
import subprocess

import pytest

from aiconform.doctor.install.recipes import catalogue
from tests.in_process import invoke
from tests.install.support import NVIDIA, bare, comments, gpu_node, installations, node, run, script_for
from tests.snapshots.support import examine, standing_in

AWKWARD = 'it\'s "x" $(touch ran) `touch ran` \\\ntouch ran\nVALUES\ntouch ran #'


def live_script(*arguments, env=None, **fields):
    done = examine(standing_in(bare(**fields)), "--print-install", *arguments, env=env)
    assert (done.returncode, done.stderr) == (3, "")
    return done.stdout


def changes(calls):
    return [call.words[3] for call in calls if call.words[1] == "upgrade"]


def test_every_command_goes_to_the_cluster_that_was_examined(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    done, calls = run(tmp_path, live_script("--kubeconfig", "my config", context=AWKWARD))

    assert done.returncode == 0, done.stderr
    assert {call.kubeconfig for call in calls} == {str(tmp_path.parent / "my config")}
    for call in calls[1:]:  # the first asks for Helm's own version
        assert {f"--context={AWKWARD}", f"--kube-context={AWKWARD}"} & set(call.words), call.words
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("variable", "expected"), [("/a::/b", "/a:/b"), ("", "/home/me/.kube/config")])
def test_the_kubeconfig_of_the_doctors_environment_is_kept(variable, expected):
    assert f"\nexport KUBECONFIG={expected}\n" in live_script(env={"KUBECONFIG": variable, "HOME": "/home/me"})


def test_a_script_from_a_snapshot_needs_a_context(tmp_path):
    done, calls = run(tmp_path, script_for(tmp_path, bare()))

    assert (done.returncode, calls) == (1, [])
    assert "give the context" in done.stderr


def test_a_second_run_goes_on_where_the_first_failed_and_a_third_changes_no_release(tmp_path):
    script = live_script("-r", "robust_controller", "-r", "gang_scheduling")

    done, calls = run(tmp_path, script, failing="kubeflow-trainer")
    assert (done.returncode, changes(calls)) == (1, ["jobset", "kubeflow-trainer"])
    done, calls = run(tmp_path, script)
    assert (done.returncode, changes(calls)) == (0, ["kubeflow-trainer", "kueue"])
    done, calls = run(tmp_path, script)
    assert (done.returncode, changes(calls)) == (0, [])


def test_every_chart_is_pinned(tmp_path):
    found = installations(tmp_path, script_for(tmp_path, bare(node("gpu-1", NVIDIA))))
    found |= installations(tmp_path, script_for(tmp_path, bare(gpu_node())))

    pinned = {release: call.words[call.words.index("--version") + 1] for release, call in found.items()}
    assert pinned == {recipe.release: recipe.version for recipe in catalogue().recipes.values() if recipe.chart}


def test_text_from_the_cluster_stays_text(tmp_path):
    errors = [{"path": "/api/v1/services", "status": 403, "message": AWKWARD}]
    document = bare(node("gpu-1", NVIDIA, [AWKWARD]), context=AWKWARD, errors=errors)
    script = script_for(tmp_path, document)

    tolerations = installations(tmp_path, script)["gpu-operator"].values["daemonsets"]["tolerations"]
    assert {"key": AWKWARD, "operator": "Exists"} in tolerations
    assert " ".join(AWKWARD.split()) in comments(script)
    assert not (tmp_path / "ran").exists()


def test_suggested_config_lines_stay_comments(tmp_path):
    script = script_for(tmp_path, bare(node("gpu-1", {"karpenter.sh/nodepool": AWKWARD}, **{"nvidia.com/gpu": "1"})))

    assert "touch ran" in script
    assert [line for line in script.splitlines() if "touch" in line and not line.startswith("#")] == []


@pytest.mark.parametrize("checker", [["bash", "-n"], ["shellcheck", "-"]], ids=lambda words: words[0])
def test_it_passes_the_shells_checkers(tmp_path, checker):
    if not shutil.which(checker[0]):
        pytest.skip(f"{checker[0]} is not installed")
    for script in (live_script(), script_for(tmp_path, bare(gpu_node())), live_script("-r", "cluster_autoscaling")):
        done = subprocess.run(checker, input=script, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr


def test_it_is_not_printed_together_with_a_config():
    done = invoke("doctor", "--print-install", "--print-config")

    assert (done.returncode, done.stdout) == (2, "")
    assert "choose one" in done.stderr
