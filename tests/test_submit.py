"""`aiconform submit`."""

import os
import pty
import re
import subprocess

import pytest
import yaml

from aiconform.checklist import LEVELS
from aiconform.runner.merge import merge
from aiconform.submission import filling, privacy, rules
from aiconform.submission.template import Template
from tests.products import answers, metadata, product, written
from tests.reporting import files, run, saved
from tests.submitting import GANG, answers_in, vendors_notes
from tests.support import COMMAND, aiconform


@pytest.fixture
def submit(tmp_path):
    def submitted(report, template=None, *options):
        template = template or written(product(report.checklist), tmp_path / "last", report.checklist)
        arguments = (saved(report, tmp_path), "--template", template, *options)
        return aiconform(
            "submit", *arguments, cwd=tmp_path, stdin=subprocess.DEVNULL
        ), tmp_path / f"submission/v{report.checklist}/acme"

    return submitted


@pytest.mark.parametrize("release", ["1.35", "1.36", "1.37"])
def test_from_the_cncfs_blank_template(submit, upstream, release):
    template, report = (
        upstream / f"checklists/AIConformance-{release}.yaml",
        run(release=release, gpu_sharing="inconclusive"),
    )
    done, folder = submit(report, template)
    assert (done.returncode, folder.exists()) == (2, False)
    assert {"vendorName", "productLogoUrl", "k8sConformanceUrl"} < set(done.stderr.split())

    done, folder = submit(report, template, *(f"--set={k}={v}" for k, v in metadata(release).items() if k != "repoUrl"))
    assert (done.returncode, rules.check(folder / "PRODUCT.yaml")) == (0, []), done.stdout + done.stderr
    musts = {name for name, level in LEVELS[release].items() if level == "MUST"}
    assert set(files(folder)) == {"PRODUCT.yaml", *(f"{n}/{f}" for n in musts for f in ("junit.xml", "evidence.md"))}
    assert {name for name, entry in answers_in(folder).items() if entry["status"]} == musts
    assert answers_in(folder)[GANG]["evidence"] == [f"file://{GANG}/junit.xml#{GANG}", f"file://{GANG}/evidence.md"]
    assert not re.search(rb"Test[A-Z]", b"".join(data for name, data in files(folder).items() if "/" in name))


def comments(text):
    return re.findall(r"(?m)(?:^|\s)(#.*?)\s*$", text)


def test_every_merged_submission_keeps_its_comments_order_notes_and_links(upstream):
    for path in sorted((upstream / "submissions").glob("*/*/PRODUCT.yaml")):
        new = filling.fill(Template(path), run(release=path.parts[-3][1:]), None).files["PRODUCT.yaml"]
        before, after = (yaml.load(data, yaml.CSafeLoader) for data in (path.read_bytes(), new))
        assert list(after["metadata"].items()) == list(before["metadata"].items())
        assert [name for name in answers(after) if name in answers(before)] == list(answers(before))
        for name, was in answers(before).items():
            now, own = answers(after)[name], f"{path.parts[-3]}/{path.parts[-2]}/"
            assert (now["description"], vendors_notes(now)) == (was["description"], vendors_notes(was))
            kept = [link for link in now["evidence"] or [] if not str(link).startswith(f"file://{name}/")]
            assert str(kept).replace(own, "") == str(was["evidence"] or []).replace(own, ""), path
        whole = [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip().startswith("#")]
        assert [line for line in whole if line not in new.decode()] == [], path
        assert (b"\r\n" in new) == (b"\r\n" in path.read_bytes())


def test_from_the_last_releases_submission(submit, tmp_path):
    listed = answers(document := product("1.36"))
    listed[GANG] |= {"evidence": ["v1.36/acme/own/gang.md", "https://acme.example/gang"], "notes": "Ours."}
    listed["gpu_sharing"] |= {"status": "Implemented", "evidence": ["https://acme.example/sharing"]}
    listed["virtualized_accelerator"] |= {"status": "Implemented"}
    text = yaml.safe_dump(document, sort_keys=False).replace("evidence: []", "evidence: [] # a list")
    before = files((template := written(f"# top\n{text}", tmp_path / "last", "1.36", **{"own/gang.md": "mine"})).parent)
    blank = written(product(), tmp_path / "cncf")
    done, folder = submit(
        run(virtualized_accelerator="failed", cluster_autoscaling="not-applicable"), template, "--blank", blank
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert files(template.parent) == before
    assert comments((folder / "PRODUCT.yaml").read_text()) == comments(template.read_text())
    now = answers_in(folder)
    assert (now[GANG]["evidence"][2:], vendors_notes(now[GANG])) == (
        ["own/gang.md", "https://acme.example/gang"],
        "Ours.",
    )
    assert files(folder)["own/gang.md"] == b"mine"
    assert (now["gpu_sharing"] | {"notes": ""}, now["workload_sandboxing"]["description"]) == (
        listed["gpu_sharing"],
        "d",
    )
    assert "keep the status from your template: gpu_sharing (Implemented)" in done.stdout
    assert "otherwise: cluster_autoscaling (not-applicable), virtualized_accelerator (failed).\n" in done.stdout
    assert [now[name]["status"] for name in ("virtualized_accelerator", "cluster_autoscaling")] == [
        "Not Implemented",
        "N/A",
    ]
    assert "k8sConformanceUrl is for 1.36" in done.stdout


def test_its_own_output_is_a_template_and_is_never_overwritten(submit, tmp_path):
    first = files(folder := submit(run())[1])
    assert "never overwrites" in submit(run(2), folder / "PRODUCT.yaml")[0].stderr
    assert submit(run(), folder / "PRODUCT.yaml", "-o", "again")[0].returncode == 0
    assert files(tmp_path / "again/v1.37/acme") == files(folder) == first


@pytest.mark.parametrize(
    ("report", "first"),
    [
        (run(gang_scheduling="failed").model_copy(update={"simulated": True}), "used simulated accelerators"),
        (run(only=[GANG]).model_copy(update={"stand_ins": ["a toy"]}), "used stand-ins (a toy)"),
        (run(release="1.36").model_copy(update={"checklist": "1.37"}), "they must match"),
        (run(gang_scheduling="failed"), "gang_scheduling is a MUST, but its verdict is failed"),
        (run(gang_scheduling="inconclusive"), "gang_scheduling is a MUST, but its verdict is inconclusive"),
        (run(gang_scheduling="not-applicable"), "gang_scheduling is a MUST, but its verdict is not-applicable"),
        (run(only=[GANG]), "ai_inference is a MUST, but was not run"),
    ],
)
def test_what_is_refused_and_the_first_cause_given(submit, tmp_path, report, first):
    done, _ = submit(report)
    assert (done.returncode, (tmp_path / "submission").exists()) == (1, False)
    assert first in done.stderr.splitlines()[1]


def test_clearing_the_flag_at_the_top_does_not_make_a_simulation_real():
    (report := run()).requirements[0].scenarios[0].simulated = True
    assert "simulated" in filling.refusals(report)[0]


def test_an_earlier_failure_reaches_the_submission(submit):
    done, folder = submit(merge([run(1, gang_scheduling="failed"), run(2, only=[GANG])]))
    assert (done.returncode, answers_in(folder)[GANG]["status"]) == (0, "Implemented")
    assert "failed in the earlier run run1" in answers_in(folder)[GANG]["notes"]


def test_a_file_with_a_key_is_not_carried_over(submit, tmp_path):
    answers(document := product())[GANG]["evidence"] = ["k.txt"]
    done, folder = submit(run(), written(document, tmp_path / "last", **{"k.txt": "\n-----BEGIN PRIVATE KEY-----"}))
    assert (done.returncode, "k.txt" in files(folder)) == (1, False)
    assert "k.txt seems to contain a credential in line 2, and was not copied" in done.stdout


def revealing():
    step = (report := run()).requirements[1].scenarios[0].steps[0]
    report.cluster.nodes, report.cluster.context = ["gpu-1", "gpu-10", "unnamed"], "arn:aws:eks:1234:cluster/prod"
    step.observed = [
        "on gpu-1 and gpu-10, at 10.1.2.3:80. and [fd00::7]:80",
        "by https://me:s3cret1@prom.corp.net/q at 12:30:45, v1.37.2",
        'Authorization: Bearer s3cret2s3cret2 --password=s3cret3 {"token": "s3cret4"} eyJs3cret5aaaa.bbbbbbbbbb.cccc',
        "-----BEGIN EC PRIVATE KEY-----\ns3cret6\n-----END EC PRIVATE KEY-----",
    ]
    pod = {"kind": "Pod", "spec": {"env": [{"name": "HF_TOKEN", "value": "s3cret7"}], "apiKey": "s3cret8"}}
    step.applied = [pod, {"kind": "Secret", "data": {"a": "s3cret9"}}]
    return report


@pytest.mark.parametrize("mask", [False, True])
def test_credentials_never_arrive_and_names_are_listed_and_can_be_masked(submit, mask):
    done, folder = submit(revealing(), None, *["--mask"] * mask)
    published = b"".join(files(folder).values()).decode()
    assert (done.returncode, "s3cret" in published + done.stdout) == (0, False)
    assert "node: gpu-1, gpu-10\n  address: 10.1.2.3, fd00::7\n  host: prom.corp.net\n  context: arn" in done.stdout
    assert [name in published for name in ("gpu-1", "10.1.2.3", "fd00", "corp.net", "1234")] == [not mask] * 5
    assert ("on masked-node-1 and masked-node-2" in published) == mask
    assert "at 12:30:45, v1.37.2" in published


def test_at_a_terminal_it_asks_until_the_metadata_will_do(tmp_path):
    (document := product())["metadata"] |= {"vendorName": "[Vendor]", "k8sConformanceUrl": ""}
    ours, theirs = pty.openpty()
    os.write(ours, f"Yes: #1\nnot a link\n{metadata()['k8sConformanceUrl']}\ny\n".encode())
    command = [COMMAND, "submit", saved(revealing(), tmp_path), "--template", written(document, tmp_path / "last")]
    subprocess.run(command, stdin=theirs, cwd=tmp_path, check=True, capture_output=True, timeout=60)
    made = files(tmp_path / "submission/v1.37/acme")
    assert yaml.safe_load(made["PRODUCT.yaml"])["metadata"] == metadata() | {"vendorName": "Yes: #1"}
    assert b"masked-node-1" in made[f"{GANG}/evidence.md"]


def refilled(path, report):
    made = filling.fill(Template(path), report, None)
    return made.files, answers(yaml.safe_load(made.files["PRODUCT.yaml"]))


@pytest.mark.parametrize(
    ("report", "status"),
    [
        (run(2, gpu_sharing="inconclusive"), ""),
        (merge([run(2, gpu_sharing="failed"), run(3, only=[], gpu_sharing="inconclusive")]), "Not Implemented"),
    ],
)
def test_an_earlier_submissions_pass_is_not_published_again_and_the_vendors_words_stay(submit, report, status):
    path = submit(run(gpu_sharing="passed"))[1] / "PRODUCT.yaml"
    path.write_text(path.read_text().replace("saw]", "saw] We use [Kueue]."))
    made, now = refilled(path, report)
    assert (now["gpu_sharing"]["status"], vendors_notes(now[GANG])) == (status, "We use [Kueue].")
    assert b"run1" not in b"".join(made.values())
    assert ("failed in the earlier run" in now["gpu_sharing"]["notes"]) == bool(status)


def test_an_answer_reaches_no_other_entry_and_no_comment_is_lost(tmp_path):
    text = """# licence
---
spec:
  networking:
    - &base
      id: ai_inference
      status: ""
      evidence: &shared
        - https://acme.example  # ours
        # more to come
    - {<<: *base, id: advanced_inference_ingress}
    - {id: high_performance_networking, evidence: *shared}
  schedulingOrchestration:
    - id: cluster_autoscaling
      notes: | # why
        Fixed.
        Really.
"""
    made, now = refilled(written(text, tmp_path), run(cluster_autoscaling="not-applicable"))
    for name in ("advanced_inference_ingress", "high_performance_networking"):
        assert (now[name].get("status", ""), now[name].get("notes", "")) == ("", "")
        assert now[name]["evidence"] == ["https://acme.example"]
    assert sorted(comments(made["PRODUCT.yaml"].decode())) == sorted(comments(text))
    assert now["cluster_autoscaling"]["notes"].startswith("Fixed.\nReally. [aiconform")


def test_a_vendors_file_with_our_name_is_kept_and_a_linked_folder_brings_no_kubeconfig(tmp_path):
    answers(document := product())[GANG]["evidence"] = [f"file://{GANG}/evidence.md", "logs"]
    own = {f"{GANG}/evidence.md": "mine", "logs/a": "fine", "logs/kubeconfig": "user:\n  token: abcd1234"}
    made, now = refilled(written(document, tmp_path, **own), run())
    assert (made[now[GANG]["evidence"][2]], "logs/a" in made, "logs/kubeconfig" in made) == (b"mine", True, False)


def with_text(text, *applied):
    (report := run()).requirements[0].scenarios[0].steps[0].observed = [text]
    report.requirements[0].scenarios[0].steps[0].applied = list(applied)
    return report


@pytest.mark.parametrize(
    "text",
    [
        *("--api-key s3cret", "redis://:s3cret@host", "SECRET_KEY=s3cret", "password = s3cret", "DB_PASS: s3cret"),
        *(
            "?a=1&sig=s3cret",
            '{"name": "NGC_API_KEY", "value": "s3cret"}',
            "client-key-data: LS0tLS1CRUdJTiBQUklWs3cret",
        ),
    ],
)
def test_forms_of_a_credential(text):
    report = with_text(text, {"args": ["--api-key", "s3cret"], "password": 987654})
    assert not re.search("s3cret|987654", privacy.without_credentials(report).model_dump_json())


def test_what_only_looks_like_a_credential_or_a_host_is_left():
    text = """vllm:time_to_first_token: 0.123, basic authentication, automountServiceAccountToken: false,
    hf_transfer_download_speed_bytes, https://kubernetes.io/docs, python:3.12-slim, main.go:123, http://p.m.svc:9090"""
    report = with_text(text, {"kubernetes.io/os": "linux"})
    assert (privacy.without_credentials(report), privacy.exposed(report, text)) == (report, {"context": ["prod"]})


def test_forms_of_a_host():
    text = "through 1a.elb.acme.net:80, https://prom.example.acme.net and 2001:db8::2: refused"
    found = privacy.exposed(with_text(text), text)
    assert (found["host"], found["address"]) == (["1a.elb.acme.net", "prom.example.acme.net"], ["2001:db8::2"])


@pytest.mark.parametrize(
    "text",
    [
        "the pod was placed on the new node gpu-7",
        "the pending pod was scheduled on the new node gpu-7",
        "leased 1 of 8: nvidia.com/gpu on gpu-7 (device plugin)",
        "reserved 1 of 8 accelerator(s) for this scenario: nvidia.com/gpu on gpu-7 (device plugin)",
    ],
)
def test_a_node_named_only_in_a_sentence_is_found_in_the_released_and_the_current_wording(text):
    assert privacy.exposed(with_text(text), text)["node"] == ["gpu-7"]
