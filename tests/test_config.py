import re

import pytest

from aiconform import config, config_file
from aiconform.errors import UsageError
from tests.support import ROOT

TEXT = "# é\nprobe:\n  image: mirror.example/python:3.12\n"


def load(folder, data):
    (folder / "c.yaml").write_bytes(data if isinstance(data, bytes) else data.encode())
    return config_file.load(folder / "c.yaml")


@pytest.mark.parametrize(
    "data",
    [TEXT, TEXT.encode("utf-8-sig"), TEXT.encode("utf-16"), TEXT.replace("\n", "\r\n"), f"---\n{TEXT}gateway:\n---\n"],
)
def test_files_as_people_save_them(tmp_path, data):
    assert load(tmp_path, data).probe.image == "mirror.example/python:3.12"


def test_an_empty_file_is_the_defaults(tmp_path):
    assert load(tmp_path, "# nothing yet\n") == config.Config()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("prob: {}", "unknown key 'prob'; did you mean 'probe'?"),
        ("timeouts: {pod_start: 1}", "timeouts: unknown key 'pod_start'; did you mean 'podStart'?"),
        ("timeouts: {route: soon}", "timeouts.route: Input should be a valid number"),
        ("timeouts: {route: 0}", "greater than 0"),
        ("probe: {}\nprobe: {}", "line 2: the key 'probe' is there twice"),
        ("probe:\n\timage: x", "line 2"),
        ("timeouts: {api: !!timestamp x}", "a value cannot be read"),
        ("gateway: {address: 'a:99999'}", "from 1 to 65535"),
        ("monitoring: {url: 'http://p.m.svc:9090', tokenEnv: T}", "a token is never put in a pod"),
        ("monitoring: {url: 'https://user:pass@p.example'}", "monitoring.url"),
        ("monitoring: {objects: [{kind: PodMonitor}]}", "needs an apiVersion and a kind"),
        ("gang: {member: {spec: {}}, noRoom: '.*'}", "noRoom must match only"),
        ("gang: {member: {spec: {}}, noRoom: '('}", "gang.noRoom"),
        ("clusterAutoscaling: {label: a, pool: b}", "either resource or deviceClass"),
        ("gang: {member: {spec: {}}, noRoom: Gated}", "it matches 'SchedulingGated'"),
        ("gang: {member: {spec: {}}, noRoom: quota, queue: {apiVersion: a/v1, kind: Q}}", "must use $devices"),
        ("monitoring: {url: 'http://p:port'}", "monitoring.url"),
        ("monitoring: {pod: {metadata: {annotations: {a: $portTxt}}}}", "unknown placeholder $portTxt"),
        (
            "operator: {namespace: n, podLabels: {a: b}, childLabel: c, invalid: {spec: {x: null}},"
            " resource: {apiVersion: a/v1, kind: K, spec: {x: 1}}}",
            "invalid must change a value",
        ),
        ("- a list", "expected keys and values"),
        ("probe: {}\n---\ngateway: {}", "2 YAML documents"),
        ("notApplicable: {cluster_autoscaling: ' '}", "at least 1 character"),
        ("gateway: {existing: ../x}", "gateway.existing"),
        ("gateway: {existing: a/b, className: c}", "not both"),
        ("accelerators: [{name: x}]", "accelerators.0.devicePaths: Field required"),
        ("# é".encode("latin-1"), "not UTF-8"),
        pytest.param("#" * 1_000_001, "larger than 1 MB", id="large"),
    ],
)
def test_a_bad_config_names_its_cause(tmp_path, data, message):
    with pytest.raises(UsageError, match=re.escape(message)) as error:
        load(tmp_path, data)
    assert "c.yaml" in str(error.value)
    assert "\n" not in str(error.value)


def test_a_config_overrides_single_keys_of_its_defaults(tmp_path):
    (tmp_path / "base.yaml").write_text("timeouts: {route: 1, grace: 2}")
    (tmp_path / "own.yaml").write_text("timeouts: {route: 3}")
    timeouts = config_file.load(tmp_path / "own.yaml", tmp_path / "base.yaml").timeouts
    assert (timeouts.route, timeouts.grace) == (3, 2)


def test_the_manuals_example_is_valid_and_gives_the_default_timeouts(tmp_path):
    example = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/configuration.md").read_text(), re.DOTALL)[1]
    assert load(tmp_path, example).timeouts == config.Timeouts()


def test_changing_a_built_in_accelerator_keeps_its_other_keys(tmp_path):
    (nvidia,) = load(tmp_path, "accelerators: [{name: nvidia, shared: true}]").accelerators
    assert (nvidia.shared, nvidia.all_devices_env) == (True, {"NVIDIA_VISIBLE_DEVICES": "all"})
