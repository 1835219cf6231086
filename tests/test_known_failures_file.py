"""Reading the files of --known-failures."""

import re
from datetime import date

import pytest

from aiconform.errors import UsageError
from aiconform.report.model import KnownFailure
from aiconform.runner import features, known_failures_file
from tests.support import ROOT

TITLE = "The DRA API is served"
ENTRY = {"requirement": "dra_support", "scenario": TITLE, "reason": "bug 12", "until": "2027-03-01"}


def text_of(**changes):
    """An entry on lines 2 to 5, with values as they are written. None leaves a key out."""
    lines = [f"{key}: {value}" for key, value in (ENTRY | changes).items() if value is not None]
    return "# ours\n- " + "\n  ".join(lines) + "\n"


@pytest.fixture
def read(tmp_path):
    def entries(text, encoding="utf-8"):
        (tmp_path / "known.yaml").write_bytes(text.encode(encoding))
        written = known_failures_file.read([tmp_path / "known.yaml"])
        known_failures_file.require_known_names(written)
        return [each.entry for each in written]

    return entries


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"until": "'2027-03-01'"},
        {"until": "2027-3-1"},
        {"until": "2027/03/01"},
        {"until": "20270301"},
        {"until": "2027-03-01T00:00:00Z"},
        {"until": "2027-03-01 23:59:59"},
        {"until": "'2027-02-28T17:00:00-08:00'"},
        {"scenario": f"dra_support/{TITLE}"},
        {"scenario": f"gke/a100/dra_support/{TITLE}"},
        {"scenario": ">\n    The DRA API\n    is served"},
        {"reason": "|\n    bug\n    12"},
    ],
)
def test_each_way_to_write_an_entry_gives_the_same_one(read, changes):
    assert read(text_of(**changes)) == [KnownFailure(**ENTRY)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows(read, encoding):
    assert read(text_of().replace("\n", "\r\n"), encoding) == [KnownFailure(**ENTRY)]


@pytest.mark.parametrize("reason", ["1.40", "no", "2027-01-01", "0123"])
def test_an_unquoted_reason_stays_as_written(read, reason):
    assert read(text_of(reason=reason))[0].reason == reason


@pytest.mark.parametrize("text", ["", "# none yet\n", "[]", "---\n", "-\n"])
def test_a_file_with_no_entry(read, text):
    assert read(text) == []


def test_anchors_merge_keys_and_several_documents(read):
    text = "- &bug {requirement: dra_support, reason: a, until: 2027-03-01}\n- {<<: *bug, requirement: ai_inference}\n"
    entries = read(f"{text}---\n{text_of()}")
    assert [(each.requirement, each.scenario, each.until) for each in entries] == [
        ("dra_support", "", date(2027, 3, 1)),
        ("ai_inference", "", date(2027, 3, 1)),
        ("dra_support", TITLE, date(2027, 3, 1)),
    ]


def test_every_built_in_title_can_be_listed_as_junit_shows_it(read):
    titles = [(name, spec.name) for name, feature in features.by_requirement().items() for spec in feature.scenarios]
    text = "".join(text_of(requirement=name, scenario=f">\n    {name}/{title}") for name, title in titles)
    assert [(each.requirement, each.scenario) for each in read(text)] == titles


def test_an_id_of_an_extension_that_is_not_loaded_is_accepted(read):
    (entry,) = read(text_of(requirement="x-ours", scenario="x-ours/Anything"))
    assert (entry.requirement, entry.scenario) == ("x-ours", "Anything")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (text_of(scenario=None, scenaro=TITLE), "line 5: unknown key 'scenaro'; did you mean 'scenario'?"),
        (text_of(requirement="dra-suport"), "line 2: unknown requirement 'dra-suport'; did you mean 'dra_support'?"),
        (text_of(scenario="the DRA API"), f"line 3: dra_support has no scenario 'the DRA API'; did you mean '{TITLE}'"),
        (text_of(scenario="?"), "line 3: "),
        (text_of(scenario="'*'"), "line 3: dra_support has no scenario '*'; `aiconform list --format yaml` shows"),
        (text_of(scenario="dra_support/"), "line 3: dra_support has no scenario"),
        (text_of(scenario=f"ai_inference/{TITLE}"), "line 3: dra_support has no scenario"),
        (text_of(scenario=""), "line 3: scenario is empty"),
        (text_of(scenario="' '"), "line 3: scenario is empty"),
        (text_of(scenario="[a, b]"), "line 3: scenario must be one text"),
        (text_of(reason="#1234"), "line 4: reason is empty. If its value starts with #, put it in quotes"),
        (text_of(reason="a" * 1001), "line 4: reason is longer than 1,000 characters"),
        (text_of(reason=None), "line 2: the entry has no reason"),
        (text_of(until=None), "line 2: the entry has no until"),
        (text_of(requirement=None), "line 2: the entry has no requirement"),
        (text_of(until="01/02/2027"), "line 5: until is '01/02/2027', and must be a date as year-month-day"),
        (text_of(until="27-02-01"), "line 5: until is '27-02-01'"),
        (text_of(until="2027-02-30"), "line 5: until is '2027-02-30'"),
        (text_of(until="2027"), "line 5: until is '2027'"),
        (text_of(until="9999-12-31T23:00:00-08:00"), "line 5: until is"),
        (text_of() + "  until: 2028-01-01", "line 6: the key 'until' is there twice"),
        (text_of() + "- dra_support", "line 6: an entry must have keys and values"),
        ("- {<<: text}", "line 1: expected a mapping"),
        ("- {[a]: b}", "line 1: unknown key"),
        ("requirement: dra_support", "line 1: expected a list"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_named_with_its_line(read, tmp_path, text, message):
    with pytest.raises(UsageError) as error:
        read(text)
    assert str(error.value).startswith(f"known failures {tmp_path / 'known.yaml'}, {message}")


def test_a_file_past_the_limit_is_refused(read):
    with pytest.raises(UsageError, match="it is larger than 1 MB"):
        read("#" * (known_failures_file.MAX_BYTES + 1))


def test_the_example_in_the_manual_is_valid(read):
    (example,) = re.findall(r"(?ms)^```ya?ml\n(# known-failures.*?)```", (ROOT / "docs/nightly.md").read_text())
    assert len(read(example)) == 2
