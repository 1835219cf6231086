"""`doctor --save-snapshot --mask`: names are replaced, and the answer stays the same."""

import json
import re

import pytest

from tests.snapshots.support import SAME, examine, platform, replay, standing_in


@pytest.mark.parametrize("node", ["gpu", "node", "ip-10-0-0-7.corp.internal", "kind-worker"])
def test_a_name_has_one_mask_everywhere_and_the_answer_keeps_all_else(fake, cluster, saved, node):
    cluster.context = "admin"
    cluster.server = "https://api.corp.test:6443"
    labels = {f"nodes.corp.test/{node}-7": "x", "peer": node} if "-" in node else {"peer": node}
    added = fake.add_node(node, gpus=1, labels=labels, taints=["team"])
    added["status"]["addresses"] = [{"type": "InternalIP", "address": "fd00::7"}]
    fake.add_tenant("gpu-1")["spec"]["containers"][0]["image"] = "registry.corp.test/team/app:1"
    live = examine(cluster, "--save-snapshot", saved, "--mask")
    assert SAME in live.stderr
    assert re.search("address: .*fd00::7", live.stderr)
    assert not re.search(r'fd00|gpu-1"|cpu-1|(api|registry)\.corp|admin|10-0-0-7|kind-worker', saved.read_text())
    (stored,) = (each for each in json.loads(saved.read_text())["objects"]["v1/nodes"] if each["spec"]["taints"])
    mask = stored["metadata"]["name"]
    assert stored["metadata"]["labels"]["peer"] == stored["metadata"]["labels"]["kubernetes.io/hostname"] == mask
    replayed = replay(saved)
    assert replayed.stdout.startswith("Context masked-context-1 (https://masked-host-1:6443)")
    assert f"{mask} has the taint team" in replayed.stdout


@pytest.mark.parametrize("context", ["k8s", "v1", "kube-system"])
def test_a_context_that_is_also_a_word_of_the_api_is_masked_in_its_own_place(saved, context):
    live = examine(standing_in(platform("upstream") | {"context": context}), "--save-snapshot", saved, "--mask")
    assert SAME in live.stderr
    assert json.loads(saved.read_text())["context"] == "masked-context-1"


def test_any_other_context_is_also_masked_in_labels(fake, cluster, saved):
    cluster.context = "prod7"
    fake.add_node("cpu-2", labels={"alpha.eksctl.io/cluster-name": "prod7"})
    examine(cluster, "--save-snapshot", saved, "--mask")
    assert '"alpha.eksctl.io/cluster-name":"masked-context-1"' in saved.read_text()


@pytest.mark.parametrize("host", ["coreos.com", "monitoring.coreos.com"])
def test_a_host_does_not_rename_an_api_in_its_domain(saved, host):
    document = platform("upstream") | {"server": f"https://{host}:6443"}
    assert SAME in examine(standing_in(document), "--save-snapshot", saved, "--mask").stderr
    assert json.loads(saved.read_text())["objects"]["monitoring.coreos.com/v1/prometheuses"]


def test_names_are_masked_in_the_errors_of_go_and_in_a_registry_with_no_domain(fake, cluster, saved, config):
    fake.add_node("saturn")
    message = "lookup a.corp.test on saturn. x509: certificate is valid for *.b.corp.test, c.corp.test, not d.corp.test"
    cluster.fail("GET", "/services", 503, message)
    live = examine(cluster, *config(images={"registry": "harbor:5000/ml"}), "--save-snapshot", saved, "--mask")
    assert SAME in live.stderr
    assert not re.search("corp|saturn|harbor", saved.read_text())
    assert re.fullmatch(r"masked-host-\d:5000/ml", json.loads(saved.read_text())["config"]["images"]["registry"])


def test_a_config_is_still_valid_with_its_addresses_masked(cluster, saved, config):
    live = examine(cluster, *config(monitoring={"url": "http://[fd00::9]:9090"}), "--save-snapshot", saved, "--mask")
    assert (SAME in live.stderr, "fd00" in saved.read_text()) == (True, False)
