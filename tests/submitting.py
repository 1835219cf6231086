"""Runs `aiconform submit`, and makes results in the formats of the CNCF's suite."""

import json

import yaml

from aiconform.submission.notes import OUR_NOTE
from tests.in_process import invoke
from tests.products import answers, product, written
from tests.reporting import saved

GANG = "gang_scheduling"


def submitted(top, report, template=None, *options, output="submission"):
    """Return the ended command and the folder that it was to write."""
    template = template or written(product(report.checklist), top / f"for-{output}", report.checklist)
    done = invoke("submit", saved(report, top), "--template", template, "-o", top / output, *options)
    return done, top / f"{output}/v{report.checklist}/acme"


def refusal(top, *arguments, status=1):
    done, folder = submitted(top, *arguments)
    assert (done.returncode, folder.exists()) == (status, False), done.stdout + done.stderr
    return " ".join(done.stderr.split())


def accepted(top, *arguments, **options):
    """Return what the command printed, its folder and its answers."""
    done, folder = submitted(top, *arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout, folder, answers_in(folder)


def answers_in(folder):
    return answers(yaml.safe_load((folder / "PRODUCT.yaml").read_bytes()))


def vendors_notes(entry):
    return OUR_NOTE.sub("", entry.get("notes") or "").strip()


def template_with(top, name=GANG, files=None, release="1.37", **fields):
    answers(document := product(release))[name].update(fields)
    return written(document, top / "last", release, **files or {})


def go_results(outcomes):
    """Return the three result files of a `go test` run, by name."""
    log, events, cases = [], [], []
    for test, outcome in outcomes.items():
        log += [f"=== RUN   {test}", "    a_test.go:9: PASS: on node gpu-1", f"--- {outcome.upper()}: {test} (1.00s)"]
        events += [{"Action": action, "Package": "test", "Test": test} for action in ("run", outcome)]
        child = {"pass": "", "fail": "<failure/>", "skip": "<skipped/>"}[outcome]
        cases.append(f'<testcase name="{test}">{child}</testcase>')
    return {
        "e2e.log": "\n".join([*log, "FAIL" if "fail" in outcomes.values() else "PASS", ""]),
        "results.json": "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events),
        "junit.xml": f"<testsuites><testsuite>{''.join(cases)}</testsuite></testsuites>",
    }


def folder_of(top, name, files):
    (top / name).mkdir()
    for file, text in files.items():
        (top / name / file).write_text(text)
    return top / name
