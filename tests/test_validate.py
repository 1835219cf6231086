"""`aiconform validate`. Each verdict here is the CNCF validator's, except where a test says that ours is stricter."""

import csv
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from aiconform.submission import rules
from tests.products import answers, product, written
from tests.support import aiconform

GOOD = yaml.safe_dump(product(), sort_keys=False)


def errors(path, **options):
    return [problem for problem in rules.check(path, **options) if problem.is_error]


def test_it_agrees_with_the_validator_on_merged_submissions(upstream):
    with (upstream / "submissions/VERDICTS.tsv").open() as stream:
        theirs = {row["path"]: row["verdict"] for row in csv.DictReader(stream, delimiter="\t")}
    assert {path: "reject" if errors(upstream / "submissions" / path) else "accept" for path in theirs} == theirs


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("platformVersion: Acme", "platformVersion: 1.30", "put it in quotes"),
        ("platformVersion: Acme", "platformVersion: 1e3", "put it in quotes"),
        ("platformVersion: Acme", "platformVersion: 2026-01-01", "put it in quotes"),
        ("platformVersion: Acme", "platformVersion: 1.30.1", None),
        ("platformVersion: Acme", "platformVersion: !!str 1.30", None),
        ("platformVersion: Acme", "platformVersion: no", None),
        ("platformVersion: Acme", "platformVersion: a\tb\t", None),
        ("platformVersion: Acme", "platform_version: Acme", None),
        ("platformVersion: Acme", "platformVersion:\n  platform_version: Acme", "is empty"),
        ("  productLogoUrl: Acme\n", "", "productLogoUrl is missing"),
        ("repoUrl: Acme", "repoUrl:", None),
        ("repoUrl: Acme", "repoUrl: '[URL]'", "placeholder"),
        ("k8sConformanceUrl", "k8s_conformance_url", None),
        ("v1.37/acme", "v1.37/acme/more", "wrong form"),
        ("vendorName: Acme", "vendorName: Acme\n  vendorName: B", "there twice"),
        ("metadata:", "metadata: [", "cannot be read"),
        ("  operator:", "  operators:", "robust_controller is missing"),
        ("status: Implemented", "status: implemented", "must be Implemented"),
        ("status: Implemented", "status: N/A", "must be Implemented"),
        ("status: Implemented", "<<: {status: Implemented}", None),
        ("status: ''", "status: N/A", "N/A with no notes"),
        ("status: ''", "status: Partially Implemented", None),
        ("evidence: []", "evidence: ['']", "has the status ''"),
        ("evidence: []", "evidence: [null]", None),
        ("evidence: []", "evidence: text", "must be a list"),
        ("notes: ''", "notes: [a]", "must be text"),
        ("notes: ''", "notes: 2026-13-45", None),
        ("https://acme.example/docs", "see the docs", "is not in the submission's folder"),
        ("https://acme.example/docs", "x" * 300, None),
        ("https://acme.example/docs", "file://v1.37/acme/PRODUCT.yaml#top", None),
        ("https://acme.example/docs", "/absent/../PRODUCT.yaml", None),
        ("https://acme.example/docs", "v1.36/acme/PRODUCT.yaml", "another product's"),
        ("https://acme.example/docs", "../../../../../../../../etc/hostname", "points outside"),
        ("https://acme.example/docs", "file://", "names no file"),
        ("spec:", "---\nspec:", "is missing"),
    ],
)
def test_a_change_to_a_good_file(tmp_path, old, new, error):
    assert old in GOOD
    found = errors(written(GOOD.replace(old, new, 1), tmp_path))
    assert error in found[0].text + found[0].fix if error else not found


def case(name, child=""):
    return f'<testcase name="{name}" classname="t">{child}</testcase>'


@pytest.mark.parametrize(
    ("link", "content", "error"),
    [
        (
            "junit.xml#t",
            f"<testsuites><testsuite>{case('t/a')}{case('t/b', '<skipped/>')}</testsuite></testsuites>",
            None,
        ),
        ("junit.xml#t", f"<any>{case('t')}</any> and more", None),
        ("junit.xml#t", f"<testsuite>{case('t', '<skipped/>')}{case('t/a')}</testsuite>", "was skipped"),
        ("JUnit.XML#t", f"<testsuite>{case('t')}{case('other', '<error/>')}</testsuite>", "has failed tests: other"),
        ("junit.xml#t", f"<testsuite>{case('t', '<failure/>')}{case('t')}</testsuite>", "has failed tests"),
        ("junit.xml#t", f"<testsuite>{case('ta')}</testsuite>", "has no test t"),
        ("junit.xml", f"<testsuite>{case('t')}</testsuite>", "has no test TestGangScheduling"),
        ("junit.xml#t", f"<testsuites><other>{case('t')}</other></testsuites>", "holds no test"),
        (
            "junit.xml#t",
            f'<?xml version="1.0" encoding="ISO-8859-1"?><testsuite>{case("t")}</testsuite>',
            "must be UTF-8",
        ),
        ("junit.xml#t", f"<testsuite>{case('t')}", "not XML"),
        ("junit_01.xml#t", "anything", None),
        ("results.json", '{"Action":"run"}\n\n{"action":"pass","test":"TestGangScheduling"}', None),
        ("results.json#t", '{"Action":"pass","Test":"t"}\n{"Action":"fail","Package":"p"}', "package p"),
        ("results.json#t", '{\n"Action":"pass","Test":"t"}', "line 1"),
        ("e2e.log", "=== RUN\r\n    --- PASS: TestGangScheduling/a (1s)\r\n", None),
        ("e2e.log", "3 passed in 1s", "holds no test"),
    ],
)
def test_a_linked_result_file(tmp_path, link, content, error):
    answers(document := product())["gang_scheduling"]["evidence"] = [link]
    found = errors(written(document, tmp_path, **{link.partition("#")[0]: content}))
    assert error in found[0].text if error else not found


BOMB = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 12))


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (f'<!DOCTYPE t [<!ENTITY e0 "x">{BOMB}]><testsuite>{case("&e11;")}</testsuite>', "entities"),
        (f'<!DOCTYPE t [<!ENTITY e SYSTEM "PRODUCT.yaml">]><testsuite>{case("t", "&e;")}</testsuite>', "entities"),
        ("<testsuite>" * 1_000_000, "nested"),
        (" " * 20_000_001, "larger than 20 MB"),
    ],
    ids=["bomb", "external", "deep", "large"],
)
def test_hostile_xml_is_refused_quickly(tmp_path, content, error):
    answers(document := product())["gang_scheduling"]["evidence"] = ["junit.xml#t"]
    path, began = written(document, tmp_path, **{"junit.xml": content}), time.monotonic()
    assert error in errors(path)[0].text
    assert time.monotonic() - began < 2


def test_ours_is_stricter_about_a_symbolic_link_that_leads_out(tmp_path):
    path = written(GOOD.replace("https://acme.example/docs", "out", 1), tmp_path)
    path.with_name("out").symlink_to(tmp_path)
    assert "points outside the submission's folder" in errors(path)[0].text


def test_every_problem_has_its_file_line_and_fix_and_warnings_do_not_reject(tmp_path):
    listed = answers(document := product("1.36"))
    listed["ai_inference"] |= {"evidence": [], "level": "SHOULD"}
    listed["cluster_autoscaling"] |= {"status": "N/A", "notes": "fixed size"}
    lines = (path := written(document, tmp_path, "1.36")).read_text().splitlines()
    done = aiconform("validate", "PRODUCT.yaml", cwd=path.parent, check=True)
    line = lines.index("  - id: ai_inference") + 1
    assert done.stdout.splitlines()[:2] == [
        f"PRODUCT.yaml:{line}: warning: ai_inference is Implemented with no evidence. "
        "Add a URL or a file under evidence.",
        f"PRODUCT.yaml:{line + 2}: warning: ai_inference has the level 'SHOULD'. In 1.36 it is MUST.",
    ]
    assert "0 error(s), 3 warning(s). Not checked: links and membership" in done.stdout
    loose = path.rename(tmp_path / "PRODUCT.yaml")
    assert (aiconform("validate", loose).returncode, aiconform("validate", path).returncode) == (1, 2)


def test_links_and_membership_are_checked_only_when_asked(tmp_path):
    asked = []

    class Site(BaseHTTPRequestHandler):
        def do_GET(self):  # and no HEAD, as some sites
            asked.append(self.path)
            self.send_response_only(200 if self.path == "/there" else 404)
            self.end_headers()

    landscape = {"landscape": [{"name": "CNCF Members", "subcategories": [{"items": [{"name": "Acme Ltd (member)"}]}]}]}
    (tmp_path / "l.yml").write_text(yaml.safe_dump(landscape))
    with HTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        text = GOOD.replace("https://acme.example/docs", f"http://127.0.0.1:{server.server_port}/there")
        path = written(text.replace("/there", "/gone", 1).replace("https://github.com", "offline"), tmp_path)
        assert (len(errors(path)), asked) == (1, [])
        said = aiconform("validate", path, "--check-links", "--landscape", tmp_path / "l.yml").stdout
        server.shutdown()
    assert ("3 error(s)" in said, "/gone cannot be fetched" in said, "perhaps 'Acme Ltd'" in said) == (True, True, True)
