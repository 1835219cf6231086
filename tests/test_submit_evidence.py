"""The files beside evidence.md in a submission: their links work, their names are masked, and old ones go."""

import posixpath
import re

import pytest
import yaml

from aiconform.config import Config
from aiconform.report.platform import AcceleratorModel, ContainerImage, Platform, Product
from aiconform.runner.merge import merge
from aiconform.submission import privacy
from tests.reporting import files, run
from tests.submitting import GANG, accepted, refusal, template_with

PRIVATE = {
    "node": ["rack7-n3", "rack7-n4"],
    "pool": ["falcon-gpus", "osprey-gpus"],
    "address": ["10.9.8.7"],
    "host": [
        "123456.dkr.ecr.eu-west-1.amazonaws.com",
        "cache:5000",
        "llm.corp.net",
        "mirror.corp.net",
        "prom.corp.net",
    ],
}


def pod(**spec):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec}


def recorded(pool="falcon-gpus", number=1):
    """A report with a platform, a config and objects."""
    report = run(number)
    images = ["123456.dkr.ecr.eu-west-1.amazonaws.com/kueue:v1", "registry.k8s.io/pause:3.9", "python:3.12"]
    report.platform = Platform(
        products=[Product(name="Kueue", images=[ContainerImage(name=name) for name in images])],
        accelerators=[AcceleratorModel(profile="nvidia", model="tesla-h100", driver_version="24.1.0.3", nodes=1)],
    )
    report.config = {
        "images": {"registry": "mirror.corp.net:5000/hub"},
        "monitoring": {"url": "https://prom.corp.net"},
        "gateway": {"overlay": {"spec": {"listeners": [{"hostname": "*.llm.corp.net"}]}}},
        "clusterAutoscaling": {"label": "acme.io/tier", "pool": pool, "resource": "nvidia.com/gpu"},
        "composable": {"node": "rack7-n3"},
        "probe": {"nodeSelector": {"karpenter.sh/nodepool": "osprey-gpus", "kubernetes.io/hostname": "rack7-n4"}},
    }
    step = next(r for r in report.requirements if r.id == GANG).scenarios[0].steps[0]
    step.observed = [f"node pool {pool} grew, matching acme.io/tier={pool}", "from ::ffff:10.9.8.7"]
    away = {"key": "acme.io/tier", "operator": "NotIn", "values": [pool]}
    step.applied = [pod(containers=[{"image": "cache:5000/a"}], nodeSelector={"acme.io/tier": pool}, affinity=away)]
    return report


def text_of(folder):
    return b"\n".join(files(folder).values()).decode()


@pytest.mark.parametrize("report", [recorded(), merge([recorded(), run(2, only=["ai_inference"])])])
def test_the_names_in_the_platform_the_config_and_the_manifests_are_listed_and_masked(tmp_path, report):
    printed, plain, _ = accepted(tmp_path, report, output="plain")
    assert "".join(f"  {kind}: {', '.join(names)}\n" for kind, names in PRIVATE.items()) in printed
    printed, folder, _ = accepted(tmp_path, report, None, "--mask")
    private = [name for names in PRIVATE.values() for name in names]
    assert [name for name in private if name in text_of(plain)] == private
    assert [name for name in (*private, "9.8.7") if name in text_of(folder)] == []
    assert "never masked" not in printed
    for public in ("registry.k8s.io/pause:3.9", "python:3.12", "24.1.0.3", "https://github.com/cncf"):
        assert public in text_of(folder)
    config = Config.model_validate(yaml.safe_load(files(folder)[f"{GANG}/aiconform.yaml"]))
    assert config.cluster_autoscaling.pool == "masked-pool-1"


@pytest.mark.parametrize("pool", ["gpu", "h100"])
def test_a_pool_of_one_word_is_masked_only_where_it_means_the_pool(tmp_path, pool):
    text = text_of(accepted(tmp_path, recorded(pool), None, "--mask")[1])
    assert set(re.findall(r"[\w./-]*\b(?:gpu|h100)\b", text)) == {"nvidia.com/gpu", "tesla-h100"}
    assert "node pool masked-pool-1 grew, matching acme.io/tier=masked-pool-1" in text


def test_a_mask_is_not_taken_for_the_name_that_it_ends_with():
    made = {"ours": b"on masked-node-1", "theirs": b"on node-1"}
    assert privacy.files_naming(made, {"node": ["node-1"]}) == ["theirs"]


def test_credentials_are_removed_from_the_config_and_the_prerequisites_and_the_probe_is_left_whole(tmp_path):
    report = recorded()
    report.config["gang"] = {"pod": {"id": "password=s3cret", "labels": {"api-key": "removed"}}}
    report.probe_program = {"a.py": "ab/AKIAABCDEFGHIJKLMNOP+cd"}
    scenario = next(r for r in report.requirements if r.id == GANG).scenarios[0]
    scenario.prerequisites = [{"kind": "Secret", "data": {"tls.key": "s3cret"}}, pod(version="token=s3cret")]
    text = text_of(accepted(tmp_path, report)[1])
    assert ("s3cret" in text, "its keys are: tls.key" in text, "api-key: removed" in text) == (False, True, True)
    assert privacy.without_credentials(report).probe_program == report.probe_program


def test_every_link_in_the_evidence_works(tmp_path):
    (report := recorded()).requirements[0].scenarios[0].steps[0].observed = ["line"] * 600
    folder = accepted(tmp_path, report)[1]
    pages = [(name, data.decode()) for name, data in files(folder).items() if name.endswith(".md")]
    linked = {
        posixpath.join(posixpath.dirname(name), link)
        for name, text in pages
        for link in re.findall(r"\]\((?!https:)([^)]+)\)", text)
    }
    assert {f"{GANG}/manifests/01-one.yaml", f"{GANG}/aiconform.yaml", "ai_inference/evidence-full.md"} < linked
    assert [link for link in linked if not (folder / link).exists()] == []


def test_an_earlier_runs_files_are_not_carried_over_nor_taken_for_the_vendors(tmp_path):
    first = accepted(tmp_path, recorded(), template_with(tmp_path, evidence=[]), output="first")[1]
    template = first / "PRODUCT.yaml"
    link = f"file://{GANG}/evidence.md"
    template.write_text(template.read_text().replace(link, GANG))
    later = run(2, gang_scheduling="inconclusive")
    assert "no evidence of your own" in refusal(tmp_path, later, template, "--attest", GANG)
    (first / GANG / "mine.md").write_text("mine")
    printed, folder, _ = accepted(tmp_path, later, template, "--attest", GANG)
    assert set(files(folder / GANG)) == {"evidence.md", "mine.md"}
    assert "No evidence link names" not in printed
