"""The config that a report records."""

import pytest
import yaml

from aiconform.config import Config, loader
from aiconform.lab.layout import MANIFESTS
from aiconform.report.model import Step
from aiconform.report.sent import as_yaml
from aiconform.runner.recorded_config import recorded, remove_secrets_from_objects
from tests import reporting
from tests.support import ROOT

SECRET = "Zq81xVb7Kk29"


def reloaded(config, tmp_path):
    (tmp_path / "shown.yaml").write_text(as_yaml(recorded(config), compact=True))
    return loader.load(tmp_path / "shown.yaml")


@pytest.mark.parametrize(
    "path",
    [MANIFESTS / "aiconform.yaml", *(ROOT / f"deploy/operators/{name}.yaml" for name in ("kaito", "slurm", "spark"))],
)
def test_a_config_with_no_secret_loads_again_as_it_was(path, tmp_path):
    config = loader.load(path)
    assert reloaded(config, tmp_path).model_dump() == config.model_dump()


def test_it_has_only_what_was_changed():
    given = {
        "accelerators": [{"name": "nvidia", "load": "none"}],
        "exporters": [{"name": "dcgm", "port": 9401}],
        "products": {"volcano": {"queue": "q"}},
    }
    assert recorded(Config.model_validate(given | {"timeouts": {"api": 60}})) == given
    assert recorded(Config()) == {}


@pytest.mark.parametrize(
    "monitoring",
    [
        {"url": "https://prom.example", "headers": {"X-Key": SECRET}},
        {"url": "https://prom.example", "tokenEnv": SECRET, "caFile": f"/home/{SECRET}/ca.pem"},
        {"url": f"https://prom.example/{SECRET}/prometheus"},
        {"pod": {"metadata": {"annotations": {"example.com/api-key": SECRET}}}},
        {"pod": {"spec": {"containers": [{"env": [{"name": "LICENCE", "value": SECRET}]}]}}},
        {"pod": {"args": ["--password", SECRET, f"--token={SECRET}", f"Authorization: Bearer {SECRET}"]}},
        {"pod": {"urls": [f"https://{SECRET}@a.example", f"https://u:{SECRET}@a.example", f"s3://a/b?k={SECRET}"]}},
        {"pod": {"token": [SECRET]}},
        {"objects": [{"apiVersion": "v1", "kind": "Secret", "stringData": {"a": SECRET}}]},
    ],
)
def test_a_secret_is_removed_and_the_section_still_loads(monitoring, tmp_path):
    config = Config.model_validate({"monitoring": monitoring})
    assert SECRET not in yaml.dump(recorded(config))
    assert reloaded(config, tmp_path).monitoring.model_fields_set == config.monitoring.model_fields_set


def test_placeholders_and_plain_paths_stay():
    pod = {"env": [{"name": "PORT", "value": "$portText"}]}
    given = {"monitoring": {"url": "http://db-pass.svc:8481/select/0/prometheus", "pod": pod}}
    assert recorded(Config.model_validate(given)) == given


def test_a_section_that_a_removal_would_break_is_left_out_so_that_the_rest_loads():
    gang = {"member": {"a": "b"}, "noRoom": "(token=abcd)"}
    assert recorded(Config.model_validate({"gang": gang, "use": {"gang": "kai"}})) == {"use": {"gang": "kai"}}


@pytest.mark.parametrize(
    "settings",
    [
        {"probe": {"annotations": {"vault.example/token": SECRET}}},
        {"accelerators": [{"name": "nvidia", "identityCommand": ["smi", "--token", SECRET]}]},
        {"accelerators": [{"name": "nvidia", "loadCommand": ["burn", f"--api-key={SECRET}"]}]},
        {
            "monitoring": {
                "pod": {"env": [{"name": "HF_TOKEN", "value": SECRET}, {"name": "TEAM", "value": "research"}]}
            }
        },
    ],
)
def test_a_secret_is_also_removed_from_the_objects_that_were_made_with_it(settings):
    requirement = reporting.run().requirements[0]
    scenario = requirement.scenarios[0]
    scenario.steps = [Step(text="a pod", applied=[{"command": [f'{{"args": ["{SECRET}"]}}'], "team": "research"}])]
    scenario.diagnostics = [f"log of probe: rejected {SECRET}"]
    remove_secrets_from_objects(Config.model_validate(settings), [requirement])
    assert scenario.steps[0].applied == [{"command": ['{"args": ["removed"]}'], "team": "research"}]
    assert scenario.diagnostics == ["log of probe: rejected removed"]
