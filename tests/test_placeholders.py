"""A `$` that cannot work is an error. One that may be an unreplaced placeholder, or another program's, is a warning."""

import re

import pytest
import yaml

from aiconform.cli import terminal
from aiconform.config import loader
from aiconform.errors import UsageError


def gang(**parts):
    return {"gang": {"member": {"spec": {}}, "noRoom": "no room"} | parts}


def label(value, key="group"):
    return gang(member={"metadata": {"labels": {key: value}}})


def annotation(value):
    return gang(member={"metadata": {"annotations": {"group": value}}})


def template(**parts):
    return {"apiVersion": "example.com/v1", "kind": "Thing", **parts}


def picker(**container):
    return {"inferenceIngress": {"picker": [template(spec={"containers": [container]})]}}


def monitor(**parts):
    return {"monitoring": {"objects": [template(**parts)]}}


def operator(spec):
    fields = {"namespace": "n", "podLabels": {"a": "b"}, "childLabel": "c", "invalid": {"spec": {"replicas": -1}}}
    return {"operator": fields | {"resource": template(spec=spec)}}


def load(folder, settings):
    (folder / "c.yaml").write_text(yaml.safe_dump(settings))
    return loader.load(folder / "c.yaml")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (label("$gang-pg"), "member.metadata.labels.group: '$gang-pg' would be sent as it is, since $gang is replaced"),
        (label("$gnag-pg"), "unknown placeholder $gnag in '$gnag-pg' (is it $gang"),
        (label("$job-pg"), "unknown placeholder $job in '$job-pg'"),
        (label("pg-$gang"), "$gang is replaced only where it is the whole value"),
        (label("${gang}"), "$gang is replaced only"),
        (label("$Gang"), "(is it $gang"),
        (label("$gang$size"), "$gang is replaced only"),
        (label("x", key="example.com/$gang"), "$gang is replaced only"),
        (
            label("$devices"),
            "$devices has no value in member; placeholders here: gang, size, sizeText, queue, namespace",
        ),
        (annotation("$gang-pg"), "$gang is replaced only"),
        (annotation("$gnag-pg"), "(is it $gang"),
        (gang(group=template(spec={"queue": "team-$queue"})), "$queue is replaced only"),
        (picker(envFrom=[{"configMapRef": {"name": "$picker-config"}}]), "$picker is replaced only"),
    ],
)
def test_a_placeholder_that_would_not_be_replaced_is_refused(tmp_path, settings, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        load(tmp_path, settings)


VAULT = '{{ with secret "kv/app" }}{{ $size := .Data.size }}{{ range $name, $value := .Data }}{{ end }}{{ end }}'


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        (annotation(VAULT), "gang.member.metadata.annotations.group: $size is sent as it is"),
        (annotation('[{"name": "workers", "minMember": $size}]'), "$size is sent as it is"),
        (annotation("${namespace}"), "$namespace is sent as it is"),
        (annotation("logs/$namespace/$pod"), "$namespace is sent as it is"),
        (gang(queue=template(spec={"quota": "$devices", "of": "$size"})), "$size has no value in queue"),
        (gang(queue=template(spec={"quota": "$devices.0"})), "$devices is sent as it is"),
        (picker(args=["--pool-name=$pool"]), "inferenceIngress.picker.0.spec.containers.0.args.0: $pool is sent"),
        (picker(env=[{"name": "A", "value": "$pikcer:9002"}]), "$pikcer is sent as it is (is it $picker"),
        (picker(env=[{"name": "A", "value": "$pool-a"}]), "$pool is sent as it is"),
        (monitor(spec={"targets": ["localhost:$port"]}), "$port is sent as it is"),
        (monitor(metadata={"annotations": {"snippet": "set $port 80; return 301 $scheme://$host;"}}), "$port is"),
        (monitor(metadata={"annotations": {"hash-by": "$host$uri"}}), "$host is sent as it is"),
        (monitor(spec={"rules": [{"labels": {"job": "$labels.job"}}]}), "$labels is sent as it is"),
        (operator({"template": {"metadata": {"labels": {"a": "${trial}"}}}}), "$trial is sent as it is"),
        (operator({"image": "$image:latest"}), "$image is sent as it is"),
    ],
)
def test_a_dollar_sign_that_another_program_may_read_is_kept_with_a_warning(tmp_path, capsys, settings, warning):
    ((section, fields),) = settings.items()
    config = load(tmp_path, settings)
    assert config.model_dump(mode="json", by_alias=True, exclude_unset=True)[section] == fields
    terminal.warn_of_config(terminal.console(), config)
    assert warning in capsys.readouterr().out


@pytest.mark.parametrize(
    "settings",
    [
        label("$gang"),
        label("x", key="$gang"),
        annotation("costs $5, or $lots"),
        gang(noRoom="quota$|^$gang"),
        gang(group=template(metadata={"name": "$gang-pg"})),
        gang(queue=template(metadata={"name": "$gang"}, spec={"$resource": "$devices"})),
        picker(command=["sh", "-c", "for pool in a b; do echo $pool ${picker}; done"]),
        picker(command=["bash", "-ec", "$pool/run"]),
        picker(command=["$home/bin/run", "$PORT", "$NAMESPACE", "--pool=$(POOL)", "$(pool)", "$$pool"]),
        picker(env=[{"name": "PATH", "value": "$PATH:$dir/bin"}]),
        monitor(spec={"relabelings": [{"regex": "(?P<host>.+):(?P<port>.+)$", "replacement": "$host:${port}"}]}),
        monitor(data={"nginx.conf": "listen $port;\nproxy_set_header Host $host;", "password": "pa$sword"}),
        {"monitoring": {"url": "https://metrics.example", "headers": {"X-Key": "abc$port"}}},
        operator({"entrypoint": "sh -c 'image=a; echo $image'", "pod": "$podSpec"}),
    ],
)
def test_other_uses_of_a_dollar_sign_are_kept(tmp_path, capsys, settings):
    ((section, fields),) = settings.items()
    config = load(tmp_path, settings)
    assert config.model_dump(mode="json", by_alias=True, exclude_unset=True)[section] == fields
    terminal.warn_of_config(terminal.console(), config)
    assert not capsys.readouterr().out
