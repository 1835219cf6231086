"""A placeholder that would be sent unreplaced is an error. A `$` that belongs to another program is not."""

import re

import pytest
import yaml

from aiconform import config_file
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
    return config_file.load(folder / "c.yaml")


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
        (annotation('[{"name": "workers", "minMember": $size}]'), "$size is replaced only"),
        (label("$devices"), "$devices has no value in member; here there are: gang, size, sizeText, queue, namespace"),
        (gang(queue=template(spec={"quota": "$devices", "of": "$gang"})), "$gang has no value in queue"),
        (gang(queue=template(spec={"quota": "$devices.0"})), "$devices is replaced only"),
        (picker(args=["--pool-name=$pool"]), "picker.0.spec.containers.0.args.0: '--pool-name=$pool' would be sent"),
        (picker(env=[{"name": "A", "value": "$pikcer:9002"}]), "(is it $picker"),
        (monitor(spec={"targets": ["localhost:$port"]}), "$port is replaced only"),
        (operator({"image": "$image:latest"}), "$image is replaced only"),
    ],
)
def test_a_placeholder_that_would_not_be_replaced_is_refused(tmp_path, settings, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        load(tmp_path, settings)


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
def test_other_uses_of_a_dollar_sign_are_kept(tmp_path, settings):
    ((section, fields),) = settings.items()
    loaded = load(tmp_path, settings).model_dump(mode="json", by_alias=True, exclude_unset=True)
    assert loaded[section] == fields
