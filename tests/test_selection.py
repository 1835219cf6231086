import pytest
import yaml

from aiconform.checklist import CATEGORY_OF, LEVELS
from aiconform.errors import UsageError
from aiconform.runner.selection import Request, left_out


def request(ids=(), skip=(), checklist=None, everything=False, profile=None, waivers=None):
    return Request(ids, skip, checklist, everything, profile, waivers or {})


def test_the_checklists_agree_with_the_cncf_templates(upstream):
    for release, levels in LEVELS.items():
        (path,) = (upstream / "checklists").glob(f"*-{release}.yaml")
        spec = yaml.safe_load(path.read_text())["spec"]
        theirs = {entry["id"]: (category, entry["level"]) for category, entries in spec.items() for entry in entries}
        assert {name: (CATEGORY_OF[name], level) for name, level in levels.items()} == theirs


@pytest.mark.parametrize("version", ["v1.35.2", "v1.35.0-eks-4f2d1", "v1.35.1+k3s1", "1.35.7-gke.100"])
def test_the_checklist_is_the_servers_minor(version):
    assert request().checklist_for(version) == "1.35"
    assert request(checklist="1.37").checklist_for(version) == "1.37"


def test_a_server_with_no_checklist_is_refused():
    with pytest.raises(UsageError, match=r"no checklist for Kubernetes 1\.30.*--checklist"):
        request().checklist_for("v1.30.1")


def test_by_default_the_whole_checklist_runs_and_its_musts_decide():
    selected = request().select("1.35")
    assert {entry.id: entry.level for entry in selected} == LEVELS["1.35"]
    assert all(entry.deciding == (entry.level == "MUST") for entry in selected)
    assert left_out("1.35", selected) == []


def test_an_id_off_the_checklist_decides_only_when_named():
    (named,) = request(ids=["dra_support"]).select("1.37")
    assert (named.level, named.deciding) == ("OPTIONAL", True)
    everything = {entry.id: entry for entry in request(everything=True).select("1.37")}
    assert everything.keys() == CATEGORY_OF.keys()
    assert not everything["dra_support"].deciding


def test_a_profile_takes_the_checklists_ids_of_one_category():
    selected = request(profile="security").select("1.37")
    assert [(e.id, e.deciding) for e in selected] == [
        ("secure_accelerator_access", True),
        ("workload_sandboxing", True),
    ]


def test_skipping_a_must_makes_the_run_partial():
    assert left_out("1.34", request(skip=["gang_scheduling"]).select("1.34")) == ["gang_scheduling"]


def test_selecting_nothing_is_refused():
    with pytest.raises(UsageError, match="select no requirement"):
        request(ids=["dra_support"], skip=["dra_support"]).select("1.34")


def test_among_musts_only_cluster_autoscaling_can_be_waived():
    allowed = request(waivers={"cluster_autoscaling": "fixed size", "gpu_sharing": "whole GPUs"}).select("1.35")
    assert {entry.id for entry in allowed if entry.waiver} == {"cluster_autoscaling", "gpu_sharing"}
    with pytest.raises(UsageError, match="dra_support is a MUST"):
        request(waivers={"dra_support": "no"}).select("1.34")
