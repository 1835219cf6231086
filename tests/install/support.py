"""Clusters to print an install script for, and a way to run one with a helm and a kubectl that only take notes."""

import os
import re
import subprocess
from dataclasses import dataclass

import yaml

from tests.snapshots.support import replay, written

READY = [{"type": "Ready", "status": "True"}]
NVIDIA = {"feature.node.kubernetes.io/pci-10de.present": "true"}
GATEWAY = "gateway.networking.k8s.io"
# Each call leaves a folder. `helm list` names the releases that `helm upgrade` was called for.
RECORDER = """#!/bin/bash
calls=("$CALLS"/*/)
call=$CALLS/$((1000 + ${#calls[@]}))
mkdir "$call"
printf '%s\\0' "$KUBECONFIG" "${0##*/}" "$@" >"$call/words"
case $1 in
  upgrade) cat >"$call/values"; [ "$3" != "$FAILING" ] && touch "$CALLS/deployed-$3" ;;
  list) name=${*: -1}; name=${name//[^a-z-]/}; [ ! -e "$CALLS/deployed-$name" ] || echo "$name" ;;
esac
"""


def node(name, labels=None, taints=(), **resources):
    amounts = {"cpu": "4", **resources}
    return {
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}},
        "spec": {"taints": [{"key": key, "effect": "NoSchedule"} for key in taints]},
        "status": {"capacity": amounts, "allocatable": amounts, "conditions": READY},
    }


def gpu_node(name="gpu-1", labels=None):
    return node(name, labels, **{"nvidia.com/gpu": "2"})


def pod(name, labels, namespace="elsewhere"):
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    return {"metadata": metadata, "spec": {"containers": [{"name": "main"}]}, "status": {"phase": "Pending"}}


def bare(*nodes, apis=None, objects=None, **fields):
    """The snapshot of a cluster that has no add-ons, apart from these."""
    dra = {
        "namespaced": {"resourceclaims": "ResourceClaim", "resourceclaimtemplates": "ResourceClaimTemplate"},
        "cluster": {"deviceclasses": "DeviceClass", "resourceslices": "ResourceSlice"},
    }
    return {
        "snapshotVersion": 1,
        "context": "bare",
        "server": "https://127.0.0.1:1",
        "kubernetes": "v1.35.0",
        "complete": True,
        "apis": {"resource.k8s.io/v1": dra, "node.k8s.io/v1": {"cluster": {"runtimeclasses": "RuntimeClass"}}}
        | (apis or {}),
        "permissions": [{"verb": "*", "group": "*", "resource": "*", "allowed": True}],
        "objects": {"v1/nodes": list(nodes or [node("cpu-1")]), **(objects or {})},
        **fields,
    }


def script_for(folder, document, *arguments, config=None):
    if config:
        arguments = (*arguments, "--config", written(folder / "config.yaml", config))
    done = replay(written(folder / "snapshot.json", document), "--print-install", *arguments)
    assert done.returncode in (0, 3), done.stderr
    return done.stdout


def releases(script):
    """What a script installs, in order."""
    found = re.findall(r"^install_chart (\S+)|^kubectl .* apply .*/(gateway-api)/", script, re.M)
    return ["".join(each) for each in found]


def comments(script):
    return " ".join(" ".join(line[1:] for line in script.splitlines() if line.startswith("#")).split())


@dataclass
class Call:
    kubeconfig: str
    words: list
    values: dict | None


def run(folder, script, *arguments, failing=""):
    """Runs a script, and returns the process and the calls that it made."""
    programs = folder / "bin"
    calls = folder / "calls"
    programs.mkdir(exist_ok=True)
    (calls / "0").mkdir(parents=True, exist_ok=True)
    for name in ("helm", "kubectl"):
        (programs / name).write_text(RECORDER)
        (programs / name).chmod(0o755)
    (folder / "install.sh").write_text(script)
    earlier = set(calls.glob("*/words"))
    env = {"PATH": f"{programs}:{os.defpath}", "CALLS": str(calls), "KUBECONFIG": "/other", "FAILING": failing}
    done = subprocess.run(
        ["bash", "install.sh", *arguments], cwd=folder, env=env, capture_output=True, text=True, check=False
    )
    made = []
    for path in sorted(set(calls.glob("*/words")) - earlier):
        kubeconfig, *words = path.read_text().split("\0")[:-1]
        values = path.with_name("values")
        made.append(Call(kubeconfig, words, yaml.safe_load(values.read_text()) if values.exists() else None))
    return done, made


def installations(folder, script):
    """The `helm upgrade` calls of a script from a snapshot, by release."""
    done, calls = run(folder, script, "some-context")
    assert done.returncode == 0, done.stderr
    return {call.words[3]: call for call in calls if call.words[:2] == ["helm", "upgrade"]}
