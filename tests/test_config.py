import json
import re
import time

import jsonschema
import pytest
import yaml

from aiconform import config
from aiconform.config import loader
from aiconform.errors import UsageError
from tests.support import ROOT, aiconform

TEXT = "# é\nprobe:\n  image: mirror.example/python:3.12\n"


def load(folder, data):
    (folder / "c.yaml").write_bytes(data if isinstance(data, bytes) else data.encode())
    return loader.load(folder / "c.yaml")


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
        ("prob: {}", "line 1: unknown key 'prob'; did you mean 'probe'?"),
        ("# a\r\nprobe:\r\n  maxNodes: 1\r\n  imag: x", "line 4: probe: unknown key 'imag'; did you mean 'image'?"),
        ("probe:\n  tolerations:\n    - key: a\n    - kee: b".encode("utf-16"), "line 4: probe.tolerations.1: unknown"),
        ("\ntimeouts:\n  api: 1.40.1", "line 3: timeouts.api"),
        ("namespace: 1.40", "line 1: namespace: String should match"),
        ("probe: {nodeSelector: {1.4: 1.40}}", "probe.nodeSelector.1.4.[key]: Input should be a valid string"),
        ("probe: {image: [a]}", "probe.image: Input should be a valid string"),
        ("images: {registry: 'https://m.example'}", "images.registry"),
        ("probe: &a {tolerations: [*a]}", "aliases"),
        ("probe: {}".encode("utf-16-le"), "not UTF-8"),
        ("timeouts: {pod_start: 1}", "timeouts: unknown key 'pod_start'; did you mean 'podStart'?"),
        ("timeouts: {route: soon}", "timeouts.route: Input should be a valid number"),
        ("timeouts: {route: 0}", "greater than 0"),
        ("probe: {}\nprobe: {}", "line 2: the key 'probe' is there twice"),
        ("probe:\n\timage: x", "line 2: it has a tab"),
        ("timeouts: {api: !!timestamp x}", "a value cannot be read"),
        ("gateway: {address: 'a:99999'}", "from 1 to 65535"),
        ("monitoring: {url: 'http://p.m.svc:9090', tokenEnv: T}", "a token is never put in a pod"),
        ("monitoring: {url: 'https://user:pass@p.example'}", "monitoring.url"),
        ("monitoring: {objects: [{kind: PodMonitor}]}", "needs an apiVersion and a kind"),
        ("gang: {member: {spec: {}}, noRoom: '.*'}", "noRoom must match only"),
        ("exporters: [{port: 1, identity: [a], utilisation: {u: ratio}, memory: {m: MiB}}]", "give pod, or nodeLabels"),
        ("exporters: [{name: amd, hostPort: 5000}]", "hostPort needs nodeLabels"),
        ("exporters: [{name: dcgm, prot: 9500}]", "unknown key 'prot'; did you mean 'port'?"),
        ("gang: {member: {spec: {}}, noRoom: '('}", "gang.noRoom"),
        ("clusterAutoscaling: {label: a, pool: b}", "exactly one of resource"),
        ("gang: {member: {spec: {}}, noRoom: Gated}", "kube-scheduler: 'SchedulingGated'"),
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


def test_unquoted_text_is_read_as_it_was_written(tmp_path):
    text = "probe: {nodeSelector: {a: 1.40, b: no, c: 010, d: 2024-01-01}}\ntimeouts: {quiet: 1.40}"
    loaded = load(tmp_path, text)
    assert loaded.probe.node_selector == {"a": "1.40", "b": "no", "c": "010", "d": "2024-01-01"}
    assert loaded.timeouts.quiet == 1.4


@pytest.mark.parametrize("level", ["[{}]", "{{<<: [{}]}}"])
def test_an_alias_bomb_is_refused_at_once(tmp_path, level):
    lines = ["a0: &a0 {x: y}", *(f"a{n}: &a{n} " + level.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 30))]
    began = time.monotonic()
    with pytest.raises(UsageError, match="with its aliases written out"):
        load(tmp_path, "\n".join(lines))
    assert time.monotonic() - began < 2


def test_ordinary_aliases_work(tmp_path):
    text = "probe:\n  tolerations: [&t {key: a, value: 1.0}, {<<: *t, key: b}]"
    assert [(t.key, t.value) for t in load(tmp_path, text).probe.tolerations] == [("a", "1.0"), ("b", "1.0")]


def test_kubeflow_runs_in_a_provided_namespace_unless_it_has_its_own(tmp_path):
    assert load(tmp_path, "namespace: a\nkubeflow:").kubeflow.namespace == "a"
    assert load(tmp_path, "namespace: a\nkubeflow: {namespace: b}").kubeflow.namespace == "b"


def test_the_published_schema_is_current_and_agrees_with_the_reader(tmp_path):
    published = (ROOT / "docs/config.schema.json").read_text()
    assert published == aiconform("schema", check=True).stdout, "run `make docs`"
    jsonschema.Draft202012Validator.check_schema(schema := json.loads(published))
    is_valid = jsonschema.Draft202012Validator(schema).is_valid
    pages = "".join(
        path.read_text() for path in (ROOT / "docs").rglob("*.md") if path.name not in ("snapshots.md", "submit.md")
    )
    good = [*re.findall(r"```yaml\n(.*?)```", pages, re.DOTALL), "probe:", "accelerators: [{name: nvidia}]"]
    for text in [*good, (ROOT / "src/aiconform/lab/manifests/aiconform.yaml").read_text()]:
        load(tmp_path, text)
        assert is_valid(yaml.safe_load(text)), text
    for text in ["prob: {}", "timeouts: {api: 0}", "accelerators: [{name: x}]", "use: {gang: x}", "namespace: A"]:
        assert not is_valid(yaml.safe_load(text)), text


def test_a_config_overrides_single_keys_of_its_defaults(tmp_path):
    (tmp_path / "base.yaml").write_text("timeouts: {route: 1, grace: 2}")
    (tmp_path / "own.yaml").write_text("timeouts: {route: 3}")
    timeouts = loader.load(tmp_path / "own.yaml", tmp_path / "base.yaml").timeouts
    assert (timeouts.route, timeouts.grace) == (3, 2)


def test_changing_a_built_in_accelerator_keeps_its_other_keys(tmp_path):
    (nvidia,) = load(tmp_path, "accelerators: [{name: nvidia, shared: true}]").accelerators
    assert (nvidia.shared, nvidia.all_devices_env) == (True, {"NVIDIA_VISIBLE_DEVICES": "all"})


def test_a_bypass_in_the_config_adds_to_the_built_in_ones(tmp_path):
    (stock,) = load(tmp_path, "accelerators: [{name: nvidia}]").accelerators
    (own,) = load(tmp_path, "accelerators: [{name: nvidia, bypasses: [{env: {GPU: $identity}}]}]").accelerators
    assert list(map(str, own.every_bypass)) == [*map(str, stock.every_bypass), "sets GPU=$identity"]
    assert len(set(map(str, stock.every_bypass))) == len(stock.every_bypass)


@pytest.mark.parametrize(
    ("entry", "message"),
    [("{env: {A: $uuid}}", "is none of"), ("{}", "exactly one of"), ("{env: {A: b}, mount: /x}", "exactly one of")],
)
def test_a_bypass_that_could_try_nothing_is_refused(tmp_path, entry, message):
    with pytest.raises(UsageError, match=message):
        load(tmp_path, f"accelerators: [{{name: nvidia, bypasses: [{entry}]}}]")
