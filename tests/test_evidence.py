"""evidence.md and the files beside it."""

import random
import re
import shlex

import pytest
import yaml
from markdown_it import MarkdownIt

from aiconform.checklist import CATEGORY_OF, LEVELS, PROVISIONAL
from aiconform.cli import output
from aiconform.report import evidence, folder, requirement_text
from aiconform.report.model import Attempt, Request, Scenario, Step
from aiconform.report.platform import Platform, Product
from aiconform.runner.merge import merge
from tests.nightly import with_extension, with_known_failures
from tests.reporting import files, platform, run, saved
from tests.test_verdicts import requirement

GANG = "gang_scheduling"
POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}}


def of_gang(report):
    return next(one for one in report.requirements if one.id == GANG)


def recorded(number=1, config=None, installed=None, **verdicts):
    report = run(number, **verdicts)
    report.platform, report.config = installed or platform(), config or {}
    return report


def test_it_opens_with_the_requirement_the_platform_the_scenarios_and_the_command():
    report = recorded(config={"use": {"gang": "kueue"}})
    made = evidence.files(report, of_gang(report))
    in_order = [
        "either every pod of a distributed job starts or none does",
        "https://github.com/cncf/k8s-ai-conformance/blob/main/docs/AIConformance-1.37.yaml",
        "| Kueue | v0.14.1 | registry.k8s.io/kueue/kueue:v0.14.1 |",
        "| nvidia | H100 | 580.95.05 |",
        "| 3 | Ubuntu 24.04 | 6.8.0 | containerd://2.0.4 |",
        "| One | full | passed |",
        f"aiconform run -r {GANG} --checklist 1.37 --config aiconform.yaml",
        "use: {gang: kueue}",
        "Then it holds",
    ]
    assert re.search(".*".join(map(re.escape, in_order)), made["evidence.md"], re.DOTALL)
    assert yaml.safe_load(made["aiconform.yaml"]) == report.config
    assert "Kueue" not in evidence.render(report, report.requirements[0])


def test_a_report_that_recorded_neither_says_so():
    page = evidence.render(report := run(), of_gang(report))
    assert (page.count("did not record"), "--config" in page) == (2, False)


@pytest.mark.parametrize("name", CATEGORY_OF)
def test_each_requirement_is_summarised_and_links_to_a_checklist_that_has_it(name):
    for release in LEVELS:
        report = run(release=release, only=[name])
        assert requirement_text.asks(report.requirements[0])
        link = requirement_text.link(report, report.requirements[0])
        assert bool(link) == any(name in levels for levels in LEVELS.values())
        if link:
            linked = re.search(r"-([\d.]+)\.yaml", link)[1]
            assert name in LEVELS[linked]
            assert ("kubernetes-sigs" in link) == (linked in PROVISIONAL)


def test_no_summary_has_five_words_in_a_row_of_the_cncfs(upstream):
    def phrases(text):
        words = re.findall(r"[a-z]+", text.lower())
        return set(zip(*(words[start:] for start in range(5)), strict=False))

    theirs = phrases(" ".join(path.read_text() for path in (upstream / "checklists").glob("*.yaml")))
    ours = phrases(" ".join(requirement_text.asks(one) for one in run(only=CATEGORY_OF).requirements))
    assert ours & theirs == {("the", "gateway", "api", "inference", "extension")}


def crowded(rng):
    """A requirement with a random and often absurd amount of everything."""

    def some():
        return range(rng.choice([0, 1, 3, 9, 130]))

    def scenario(number):
        lines = rng.choice([0, 2, 30]) if number else 3000
        text = rng.choice(["a\nb\u2028c", "x" * 700, "```"]) if number else "line"
        steps = [Step(text=f"Then {text}", observed=[text] * lines) for _ in range(rng.choice([1, 5]))]
        outcome = rng.choice(["passed", "passed", "failed", "skipped"])
        texts = {"reason": text, "remedy": f"{number}{text}", "diagnostics": [text] * lines}
        return Scenario(name=f"s{number}", outcome=outcome, steps=steps, **texts)

    report = recorded(config={"notApplicable": {str(n): [n] for n in range(rng.choice([0, 159, 900]))}})
    report.platform.products = [Product(name=f"p{n}") for n in some()]
    report.platform.nodes *= len(some())
    report.platform.accelerators *= len(some())
    one = of_gang(report)
    one.scenarios = [scenario(n) for n in some()]
    one.findings = [f"f{n}\nmore" for n in some()]
    other = {"verdict": "failed", "reason": "r", "scenarios": [scenario(1)]}
    one.products = [Attempt(name=f"p{n}", decided=False, **other) for n in some()]
    one.earlier = [of_gang(run(n, gang_scheduling="failed")) for n in some()]
    return report, one


@pytest.mark.parametrize("seed", range(12))
def test_it_never_has_over_500_lines_and_the_rest_is_beside_it(seed):
    report, one = crowded(random.Random(seed))
    made = evidence.files(report, one)
    assert len(made["evidence.md"].splitlines()) <= 500
    assert ("evidence-full.md" in made) == ("(evidence-full.md)" in made["evidence.md"])
    whole = made.get("evidence-full.md", made["evidence.md"])
    assert all(f"### {scenario.name}\n" in whole for scenario in one.scenarios)
    assert whole.count("\n  line") >= 3000 or not one.scenarios
    tokens = MarkdownIt().parse(made["evidence.md"])
    for shown in (token.content for token in tokens if token.info == "yaml"):
        assert yaml.safe_load(shown) == report.config


def test_it_fits_with_too_much_of_everything_at_once():
    class Most(random.Random):
        def choice(self, options):
            return 159 if 159 in options else "failed" if "failed" in options else options[-1]

    report = with_known_failures(with_extension(crowded(Most())[0])).model_copy(update={"label": "eks"})
    page = evidence.render(report, of_gang(report))
    assert len(page.splitlines()) <= 500
    assert "### s0" in page


def test_a_long_page_keeps_the_failure_whole():
    one = of_gang(report := recorded())
    steps = [Step(text="Then it holds", observed=[f"line {n}" for n in range(30)])]
    one.scenarios = [Scenario(name=f"s{n}", outcome="passed", steps=steps) for n in range(70)]
    one.scenarios[-1].outcome = "failed"
    assert "line 15" in evidence.render(report, one).partition("### s69")[2]


@pytest.mark.parametrize(
    ("one", "reason"),
    [
        (requirement("passed", "passed", "passed", advisory=["passed"]), "4 of 4 scenarios passed"),
        (requirement("passed", advisory=["skipped"]), "1 of 2 scenarios passed, 1 skipped"),
        (
            requirement("passed", advisory=["failed", "inconclusive"]),
            "1 of 3 scenarios passed, 1 failed and 1 inconclusive (not counted at full strictness)",
        ),
    ],
)
def test_a_pass_accounts_for_every_scenario_that_is_listed(one, reason):
    assert (one.verdict, one.reason) == ("passed", reason)


def test_a_merged_report_shows_each_requirement_with_the_platform_and_config_of_its_own_run():
    first = recorded(1, {"namespace": "one"}, gang_scheduling="failed")
    second = recorded(2, {"namespace": "two"}, platform(kernel="6.9.1", kueue="v0.15.0", nodes=9), only=[GANG])
    merged = merge([second, first])
    assert merged.platform == second.platform
    assert merged.platform_changes() == [
        "kernel: from 6.8.0 to 6.9.1",
        "Kueue: from registry.k8s.io/kueue/kueue:v0.14.1 to registry.k8s.io/kueue/kueue:v0.15.0",
    ]
    for one, kernel, namespace in ((merged.requirements[0], "6.8.0", "one"), (of_gang(merged), "6.9.1", "two")):
        page = evidence.render(merged, one)
        assert f"| {kernel} |" in page
        assert f"namespace: {namespace}" in page
        assert "The platform changed between the runs" in page
    assert merge([merge([first, second]), first, third := run(3, only=[GANG])]) == merge([first, second, third])


def test_a_merge_keeps_the_products_of_the_attempts_that_count_and_no_others():
    first = recorded(1)
    elsewhere = recorded(2, installed=Platform(nodes=platform(nodes=1).nodes), only=["ai_inference"])
    merged = merge([first, elsewhere])
    assert (merged.platform.products, merged.platform_changes()) == (first.platform.products, [])
    assert merged.platform.accelerators == first.platform.accelerators
    volcano = Platform(products=[Product(name="Volcano", requirements=[GANG])])
    assert merge([merged, recorded(3, installed=volcano, only=[GANG])]).platform.products == volcano.products
    assert merge([run(1), run(2)]).platform is None


def with_requests(*requests, applied=()):
    one = of_gang(report := recorded(config={"namespace": "n"}))
    one.scenarios[0].steps[0].applied, one.scenarios[0].steps[0].requests = list(applied), list(requests)
    return report, one


def test_an_older_report_does_not_claim_that_an_object_was_created():
    made = evidence.files(*with_requests(applied=[POD]))
    assert "Sent: Pod p" in made["evidence.md"]
    assert "An earlier release" in made["manifests/01-one.yaml"]


def test_text_in_a_manifests_comments_stays_a_comment_and_its_commands_are_quoted():
    text = "a'b  $(id)\nkind: Evil\u2028---\x85é"
    path = "/apis/apps/v1/namespaces/n/deployments/d/scale"
    create = Request(verb="create", index=0, path="/api/v1/namespaces/n/pods/p", answer="failed", message=text)
    report, one = with_requests(create, Request(verb="patch", path=path, patch={"a": text}), applied=[POD])
    one.scenarios[0].name = one.scenarios[0].steps[0].text = f"../{text}"
    (name,) = (name for name in evidence.files(report, one) if name.startswith("manifests/"))
    manifest = evidence.files(report, one)[name]
    assert name == "manifests/01-a-b-id-kind-evil.yaml"
    assert list(yaml.safe_load_all(manifest)) == [POD | {"metadata": {"name": "p", "namespace": "n"}}]
    *command, patch = shlex.split(manifest.partition("# Then: ")[2])
    assert " ".join(command) == "kubectl patch deployments.apps/d --namespace=n --subresource=scale --type=merge"
    assert yaml.safe_load(patch.removeprefix("--patch=")) == {"a": text}


def test_an_earlier_runs_files_leave_the_folder_and_the_users_stay(tmp_path):
    report, one = with_requests(Request(verb="create", index=0, dry_run=True), applied=[POD])
    one.scenarios[0].steps[0].observed = ["a"] * 600
    before = files(home := saved(report, tmp_path))
    assert {f"{GANG}/{name}" for name in ("evidence-full.md", "manifests/01-one.dry-run.yaml")} <= set(before)
    (home / GANG / "manifests/mine.yaml").write_text("mine")
    folder.write(run(2, only=["ai_inference"]), output.prepare(home, "next"))
    assert [name for name in files(home) if name.startswith(GANG)] == [f"{GANG}/manifests/mine.yaml"]
    assert files(tmp_path / "run1.before-next") == before
