"""Several config files, later over earlier: in the loader, and on each command."""

import json
import os
import shlex
from pathlib import Path

import pytest
import typer.main
import yaml

from aiconform import cli
from aiconform.cli import run_options
from aiconform.config import loader
from aiconform.errors import UsageError
from tests.in_process import invoke
from tests.mishaps.conftest import kubeconfig, server  # noqa: F401
from tests.support import ROOT

# ruff: noqa: F811 (the imported fixtures)


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(*texts):
    """Write each text to a config.yaml in a folder of its own: a, b and c."""
    paths = [Path(name, "config.yaml") for name in "abc"[: len(texts)]]
    for path, text in zip(paths, texts, strict=True):
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    return paths


def as_options(paths):
    return [word for path in paths for word in ("--config", path)]


def test_mappings_merge_at_every_depth_and_the_later_value_wins():
    config = loader.load(
        written(
            "timeouts: {route: 1, grace: 2}\nprobe: {nodeSelector: {pool: a, zone: z}}",
            "timeouts: {route: 3}\nprobe: {nodeSelector: {pool: b}}",
            "timeouts: {route: 4}",
        )
    )
    assert (config.timeouts.route, config.timeouts.grace) == (4, 2)
    assert config.probe.node_selector == {"pool": "b", "zone": "z"}


@pytest.mark.parametrize(("later", "expected"), [("[c]", ["c"]), ("[]", []), ("", ["a", "b"])])
def test_a_list_is_replaced_whole_and_a_key_with_no_value_changes_nothing(later, expected):
    config = loader.load(written("images: {pullSecrets: [a, b]}", f"images:\n  pullSecrets: {later}"))
    assert list(config.images.pull_secrets) == expected


def test_an_empty_file_changes_nothing():
    assert loader.load(written("namespace: ours", "# nothing yet\n", "")).namespace == "ours"


def test_every_file_goes_over_the_defaults():
    defaults, *paths = written("timeouts: {route: 1, grace: 2, api: 3}", "timeouts: {route: 4}", "timeouts: {api: 5}")
    timeouts = loader.load(paths, defaults).timeouts
    assert (timeouts.route, timeouts.grace, timeouts.api) == (4, 2, 5)


GOOD = "timeouts:\n  api: 5\nimages:\n  pullSecrets: [a, b]\n"


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("\ntimeouts:\n  route: soon", ", line 3: timeouts.route: "),
        ("\ntimeouts:\n  rout: 1", ", line 3: timeouts: unknown key 'rout'; did you mean 'route'"),
        ("\ntimeouts:\n  rout:", ", line 3: timeouts: unknown key 'rout'"),
        ("\nprob: {}", ", line 2: unknown key 'prob'"),
        ("\nprob:", ", line 2: unknown key 'prob'"),
        ("a: b\n\tc: d", ", line 2: "),
        ("- a list", ": expected keys and values"),
    ],
)
def test_an_error_names_the_file_and_the_line_that_have_it(bad, message, is_first):
    paths = written(bad, GOOD) if is_first else written(GOOD, bad)
    with pytest.raises(UsageError) as error:
        loader.load(paths)
    assert str(error.value).startswith(f"config {paths[0 if is_first else 1]}{message}")


def test_an_error_in_a_list_names_the_file_whose_list_is_used():
    with pytest.raises(UsageError, match=r"^config b/config.yaml, line 4: images.pullSecrets.1: "):
        loader.load(written(GOOD, "images:\n  pullSecrets:\n  - a\n  - NOT A NAME"))


@pytest.mark.parametrize(("later", "folder"), [("{url: 'https://b.example'}", "a"), ("{caFile: ca.pem}", "b")])
def test_a_relative_path_starts_at_the_file_that_has_it(tmp_path, later, folder):
    paths = written("monitoring: {url: 'https://a.example', caFile: ca.pem}", f"monitoring: {later}")
    assert Path(loader.load(paths).monitoring.ca_file) == tmp_path / folder / "ca.pem"


def test_unquoted_text_is_kept_as_written_in_either_file():
    paths = written("probe: {nodeSelector: {a: 1.40, c: 1}}", "probe: {nodeSelector: {b: no, c: 010}}")
    assert loader.load(paths).probe.node_selector == {"a": "1.40", "b": "no", "c": "010"}


def test_pipes_are_read_once():
    ends = []
    for text in (b"timeouts: {route: 1, grace: 2}", b"timeouts: {route: 3}"):
        reading, writing = os.pipe()
        os.write(writing, text)
        os.close(writing)
        ends.append(reading)
    read = loader.reader([Path(f"/dev/fd/{end}") for end in ends])
    for end in ends:
        os.close(end)
    assert [(each.timeouts.route, each.timeouts.grace) for each in (read(None), read(None))] == [(3, 2)] * 2


COMMANDS = typer.main.get_command(cli.app).commands
WITH_CONFIG = [name for name, command in COMMANDS.items() if any("--config" in each.opts for each in command.params)]
SNAPSHOT = min((ROOT / "tests/snapshots/platforms").glob("*.yaml"))


@pytest.mark.parametrize("command", [*([name] for name in WITH_CONFIG), ["doctor", "--snapshot", SNAPSHOT]])
def test_every_command_reads_the_first_of_two_files(command):
    done = invoke(*command, *as_options(written("prob: {}", "{}")), env={"KUBECONFIG": "none"})
    assert (done.returncode, "config a/config.yaml, line 1: unknown key" in done.stderr) == (2, True), done.stderr


def test_the_variable_is_one_path_and_is_used_only_without_the_option():
    path = Path("my files:v1, final.yaml")
    path.write_text("images: {registry: env.example}")
    env = {"AICONFORM_CONFIG": path}
    assert "env.example/" in invoke("images", env=env, check=True).stdout
    assert "env.example" not in invoke("images", *as_options(written("{}")), env=env, check=True).stdout
    assert "env.example" not in invoke("images", env={"AICONFORM_CONFIG": ""}, check=True).stdout


def test_a_run_saves_its_files_in_order_and_runs_again_with_them(kubeconfig, tmp_path):
    paths = written("{}", "{}")
    assert invoke("run", "-r", "gpu_sharing", "--kubeconfig", kubeconfig, *as_options(paths), "-o", "1").returncode == 3
    written("notApplicable: {gpu_sharing: base}\ntimeouts: {route: 7}", "notApplicable: {gpu_sharing: flavour}")
    again = invoke("run", "--rerun-failed", "1", "-o", "2")
    assert shlex.join(f"--config={tmp_path / path}" for path in paths) in again.stdout
    report = json.loads(Path("2/report.json").read_text())
    assert (report["requirements"][0]["reason"], report["config"]["timeouts"]) == ("flavour", {"route": 7})
    paths[0].unlink()
    assert "with --config, once for each of its files" in invoke("run", "--rerun-failed", "1").stderr


@pytest.mark.parametrize(("saved", "expected"), [("/my.yaml", [Path("/my.yaml")]), (None, [])])
def test_options_that_an_earlier_release_saved_are_read(saved, expected):
    Path(run_options.FILE).write_text(json.dumps({"runId": "a", "options": {"config": saved}}))
    assert run_options.load(Path(), "a").config == expected


def test_init_carries_every_file_over_and_is_as_private_as_the_most_private(kubeconfig):
    paths = written("timeouts: {route: 7}", "timeouts: {api: 0.1}")
    paths[0].chmod(0o600)
    invoke("init", "--yes", "--kubeconfig", kubeconfig, *as_options(paths), check=True)
    assert yaml.safe_load(Path("aiconform.yaml").read_text())["timeouts"] == {"route": 7, "api": 0.1}
    assert Path("aiconform.yaml").stat().st_mode & 0o777 == 0o600


def test_any_other_option_that_is_given_twice_says_which_value_is_used():
    done = invoke("images", "--format=table", "--format", "pairs", *as_options(written("{}", "{}")), check=True)
    assert done.stderr == "Warning: --format takes one value, so only the last is used: pairs\n"
    assert done.stdout == invoke("images", "--format=pairs").stdout


@pytest.mark.parametrize(
    ("later", "waived"),
    [
        ("notApplicable: null", []),
        ("notApplicable: {cluster_autoscaling: ~, dra_support: null}", ["gpu_sharing"]),
        ("notApplicable:\n  # gpu_sharing: null", ["cluster_autoscaling", "gpu_sharing"]),
        ("notApplicable: {}", ["cluster_autoscaling", "gpu_sharing"]),
    ],
)
def test_null_in_a_later_file_removes_a_key(tmp_path, later, waived):
    (base := tmp_path / "base.yaml").write_text("notApplicable: {cluster_autoscaling: fixed, gpu_sharing: whole}")
    (flavour := tmp_path / "flavour.yaml").write_text(later)
    assert list(loader.load([base, flavour]).not_applicable) == waived
