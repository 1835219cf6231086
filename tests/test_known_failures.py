"""What --known-failures does to a report: its marks, its findings and its exit status."""

import random
from datetime import date, datetime, timedelta

import pytest

from aiconform.report.model import KnownFailure, Scenario
from aiconform.runner import known_failures, verdicts
from aiconform.runner.merge import merge
from aiconform.runner.selection import Selected
from tests import reporting
from tests.in_process import invoke
from tests.strictness import BASELINE, FULL, GANG, STRICT

TODAY = reporting.run().started.date()
YESTERDAY = TODAY - timedelta(days=1)
OUTCOMES = {"p": "passed", "f": "failed", "i": "inconclusive", "s": "skipped", "a": "failed"}  # a: absent


def entry(scenario="", until=TODAY, requirement=GANG, reason="bug 12"):
    return KnownFailure(requirement=requirement, scenario=scenario, reason=reason, until=until)


def scenarios(letters, product=""):
    """A is in the baseline, B counts at full, and C is advisory."""
    return [
        Scenario(
            name=name,
            product=product,
            outcome=OUTCOMES[letter],
            reason=f"what {name} saw",
            baseline=name == "A",
            advisory=name == "C",
            absent=letter == "a",
        )
        for name, letter in zip("ABC", letters, strict=False)
    ]


def report(letters, strictness=FULL, level="MUST", not_run=(), number=1, **changes):
    """A run of one deciding requirement. `letters` are its scenarios' outcomes, or a dict of those by product."""
    by_product = letters if isinstance(letters, dict) else {"": letters}
    tried = {product: scenarios(each, product) for product, each in by_product.items()}
    requirement = verdicts.judge_products(Selected(GANG, level, True), tried, [], strictness, not_run)
    status = verdicts.exit_code([requirement], changes.get("interrupted", False))
    changes |= {"requirements": [requirement], "strictness": strictness, "strict": strictness is STRICT}
    return reporting.run(number).model_copy(update=changes | {"exit_code": status})


def applied(given, *entries):
    return known_failures.applied(given, entries)


def findings(given, *entries):
    return applied(given, *entries).requirements[0].known_failure_findings


@pytest.mark.parametrize(
    ("given", "listed", "status"),
    [
        (report("fp"), "A", 0),
        (report("fs"), "A", 0),
        (report("ff"), "", 0),
        (report("ff"), "A", 1),
        (report("pf"), "A", 1),
        (report("fi"), "A", 3),
        (report("fi"), "", 3),
        (report("ip"), "A", 3),
        (report("ss"), "", 3),
        (report("f", not_run=["B"]), "A", 3),
        (report("fp", interrupted=True), "A", 3),
        (report("ff", interrupted=True), "A", 1),
        (report("fpf"), "A", 0),
        (report("fpi"), "A", 0),
        (report("fpf", STRICT), "A", 1),
        (report("fpi", STRICT), "A", 3),
        (report("ppf", STRICT), "C", 0),
        (report("ff", BASELINE), "A", 0),
        (report("ff", BASELINE), "B", 1),
        (report("aa"), "", 0),
        (report("aa", level="SHOULD"), "", 3),
        (report("fa", level="SHOULD"), "A", 1),
        (report({"Kueue": "fp", "Volcano": "fp"}), "A", 0),
        (report({"Kueue": "fp", "Volcano": "pf"}), "B", 0),  # Volcano decides, since it passes at baseline
        (report({"Kueue": "fp", "Volcano": "pf"}), "A", 1),
        (report({"Kueue": "ff", "Volcano": "ff"}), "A", 1),
        (report({"Kueue": "fp", "Volcano": "ip"}), "A", 3),
    ],
)
def test_the_exit_status(given, listed, status):
    assert applied(given, entry(listed)).exit_code == status


def test_a_known_failure_does_not_hide_that_the_scenarios_found_different_products():
    given = report("fp")
    given.requirements[0].scenarios[0].product = "Kueue"
    given.requirements[0].scenarios[1].product = "Volcano"
    assert applied(given, entry("A")).exit_code == 3


@pytest.mark.parametrize(("other", "status"), [("passed", 0), ("failed", 1), ("inconclusive", 3)])
def test_the_other_requirements_still_decide(other, status):
    assert applied(reporting.run(gang_scheduling="failed", ai_inference=other), entry()).exit_code == status


def test_it_changes_no_result_and_never_passes_a_run_that_would_not_pass_with_the_listed_failures_fixed():
    chance = random.Random(18)
    statuses = set()
    for _ in range(500):
        tried = {product: "".join(chance.choices("ppffisa", k=3)) for product in chance.choice([[""], ["K", "V"]])}
        options = chance.choice([BASELINE, FULL, STRICT]), chance.choice(["MUST", "SHOULD"])
        names = chance.sample("ABC", chance.randint(0, 3))
        given = report(tried, *options)
        before = given.model_dump_json()
        result = applied(given, *map(entry, names))
        assert given.model_dump_json() == before
        assert result.without_known_failures().model_copy(update={"exit_code": given.exit_code}) == given
        fixed = {
            product: "".join(
                "p" if name in names and was in "fa" else was for name, was in zip("ABC", each, strict=True)
            )
            for product, each in tried.items()
        }
        assert result.exit_code or not report(fixed, *options).exit_code
        statuses.add((given.exit_code, result.exit_code))
    assert statuses == {(0, 0), (1, 0), (1, 1), (1, 3), (3, 3)}


def test_only_failed_scenarios_are_marked_and_by_the_most_specific_entry():
    whole, own = entry(until=date(2030, 1, 1)), entry("B", reason="its own bug")
    (requirement,) = applied(report({"Kueue": "ffi", "Volcano": "ffp"}), own, whole).requirements
    assert [each.known_failure for each in requirement.all_scenarios] == [whole, own, None] * 2
    assert (requirement.verdict, requirement.known_failure_findings) == ("failed", [])


def test_an_entry_for_a_requirement_that_is_not_in_the_run_does_nothing():
    others = [entry(requirement="dra_support"), entry(requirement="x-ours", until=YESTERDAY)]
    result = applied(report("fp"), *others)
    assert (result.exit_code, result.requirements, result.known_failures) == (1, report("fp").requirements, others)


@pytest.mark.parametrize(
    ("started", "status"),
    [
        ("2026-01-01T23:59:59Z", 0),
        ("2026-01-02T00:00:00Z", 1),
        ("2026-01-02T08:00:00+09:00", 0),
        ("2026-01-01T17:00:00-08:00", 1),
    ],
)
def test_an_entry_applies_through_its_last_day_in_utc(started, status):
    given = report("fp", started=datetime.fromisoformat(started))
    assert applied(given, entry("A", date(2026, 1, 1))).exit_code == status


def test_an_expired_entry_marks_nothing_and_says_so():
    (requirement,) = applied(report("fp"), entry("A", YESTERDAY)).requirements
    assert not requirement.scenarios[0].known_failure
    assert requirement.findings == requirement.known_failure_findings
    assert requirement.findings == [
        "A: the known failure expired after 2025-12-31, so it excuses nothing. "
        "Remove or renew the entry (its reason: bug 12)"
    ]


@pytest.mark.parametrize(
    ("given", "listed", "is_stale"),
    [
        (report("pp"), "A", True),
        (report("pf"), "A", True),
        (report("ps"), "", True),
        (report("p", not_run=["B"]), "A", True),
        (report("p", not_run=["B"]), "B", False),
        (report("p", not_run=["B"]), "", False),
        (report("pf"), "", False),
        (report("sp"), "A", False),
        (report("ip"), "A", False),
        (report("ppf"), "C", False),
        (report("ppf"), "", True),
        (report("pi", BASELINE), "", True),
        (report("aa", level="SHOULD"), "", False),
        (report({"Kueue": "fp", "Volcano": "pp"}), "A", False),
        (report({"Kueue": "fp", "Volcano": "pp"}), "B", True),
        (reporting.run(only=[], gang_scheduling="not-applicable"), "", False),
    ],
)
def test_an_entry_is_stale_only_when_what_it_lists_passes(given, listed, is_stale):
    found = findings(given, entry(listed), entry(listed))
    assert ["the known failure is stale" in text and "Remove the entry" in text for text in found] == [True] * is_stale
    assert applied(given, entry(listed)).exit_code == given.exit_code or given.exit_code == 1


def test_an_entry_that_is_both_stale_and_expired_gives_one_finding():
    (text,) = findings(report("pp"), entry("A", YESTERDAY))
    assert "is stale: the scenario passes now, and its entry expired after 2025-12-31" in text


def later(*entries, days=0):
    """A later run, of another requirement."""
    return applied(reporting.run(2 + 24 * days, only=["dra_support"]), *entries)


@pytest.mark.parametrize(
    ("earlier_list", "newest", "status"),
    [
        ([entry("A")], later(entry("A")), 0),
        ([], later(entry("A")), 0),
        ([entry("A"), entry("B")], later(), 1),
        ([entry("A")], later(entry("B")), 1),
        ([entry("A")], later(entry("A"), days=1), 1),
    ],
)
def test_a_merge_applies_only_the_newest_runs_list_as_of_that_runs_day(earlier_list, newest, status):
    earlier = applied(report("fp"), *earlier_list)
    merged = merge([newest, earlier])
    assert (merged.exit_code, merged.known_failures) == (status, newest.known_failures)
    assert merged == applied(merge([report("fp"), applied(newest)]), *newest.known_failures)
    assert merge([earlier, merged, newest]) == merged


def test_a_superseded_attempt_keeps_no_mark_and_the_new_pass_makes_the_entry_stale():
    runs = [applied(report(letters, number=number), entry("A")) for number, letters in enumerate(["ff", "pp"])]
    (requirement,) = merge(runs).requirements
    assert [(each.outcome, each.known_failure) for each in requirement.earlier[0].scenarios] == [("failed", None)] * 2
    assert ["stale" in text for text in requirement.findings] == [True]


def test_report_check_gives_the_runs_status_long_after_the_entry_expired(tmp_path):
    folder = reporting.saved(applied(report("fp"), entry("A")), tmp_path)
    before = reporting.files(folder)
    assert invoke("report", folder, "--check").returncode == 0
    assert reporting.files(folder) == before
    other = reporting.saved(later(entry("A")), tmp_path)
    assert invoke("report", folder, other, "--check", "-o", tmp_path / "both").returncode == 0


def test_a_stale_entry_for_a_requirement_does_not_claim_its_advisory_failure():
    (requirement,) = applied(report("ppf"), entry("")).requirements
    assert (requirement.verdict, requirement.known_failures) == ("passed", [])
