"""`aiconform submit`, given the report of a nightly run."""

import pytest

from aiconform.report.model import Attempt, Scenario
from aiconform.runner.merge import merge
from tests.nightly import DIGEST, GANG, OWN, of, with_extension, with_known_failures
from tests.reporting import files, run
from tests.submitting import accepted, submitted, template_with

DECIDED = (
    f"The verdict rests on a provider that is not part of aiconform: Acme Batch, from the extension acme ({DIGEST})"
)


def outcome(top, report, *options):
    """Return all that the command printed and wrote."""
    done, folder = submitted(top, report, None, *options)
    return done.returncode, (done.stdout + done.stderr).replace(str(top), ""), files(folder)


@pytest.mark.parametrize(
    ("report", "options", "status"),
    [
        (run(gang_scheduling="failed"), [], 1),
        (run(gang_scheduling="failed"), ["--attest", GANG], 1),
        (run(gpu_sharing="failed"), [], 0),
        (run(gpu_sharing="not-offered"), ["--mask"], 0),
        (merge([run(1, gang_scheduling="failed"), run(2)]), [], 0),
    ],
)
def test_known_failures_and_the_label_change_no_byte(tmp_path, report, options, status):
    nightly = with_known_failures(report).model_copy(update={"label": "eks"})
    plain = outcome(tmp_path / "plain", report, *options)
    assert (plain[0], bool(plain[2])) == (status, not status)
    assert outcome(tmp_path / "nightly", nightly, *options) == plain


def test_the_vendors_own_checks_are_left_out_even_if_they_failed(tmp_path):
    report = merge([with_extension(run(1)), with_extension(run(2))])
    of(report, OWN).deciding = True
    printed, folder, _ = accepted(tmp_path, report.model_copy(update={"exit_code": 1}))
    assert f"left out of the submission: {OWN}." in printed
    assert not [name for name, data in files(folder).items() if OWN in name + data.decode()]


def test_a_deciding_provider_is_disclosed_once_also_when_masked_and_submitted_again(tmp_path):
    report = with_extension(run())
    report.cluster.nodes = of(report).scenarios[0].steps[0].observed = ["sha256"]
    template = None
    for output in ("first", "second"):
        printed, folder, answers = accepted(tmp_path, report, template, "--mask", output=output)
        assert "masked-node-1" in (folder / GANG / "evidence.md").read_text()
        for text in (printed, answers[GANG]["notes"], (folder / GANG / "evidence.md").read_text()):
            assert text.count(DECIDED) == 1
        for text in (answers["ai_inference"]["notes"], (folder / "ai_inference/evidence.md").read_text()):
            assert (text.count(f"acme ({DIGEST})"), "Acme Batch" in text) == (1, False)
        template = folder / "PRODUCT.yaml"
    _, folder, _ = accepted(tmp_path, run(2), template, output="third")
    assert DIGEST.encode() not in b"".join(files(folder).values())


def test_a_provider_is_disclosed_beside_an_attestation_and_when_it_did_not_decide(tmp_path):
    report = with_extension(run(gang_scheduling="inconclusive"))
    tried = [Scenario(name="One", extension_providers=["Other [2]"])]
    of(report).products = [Attempt(name="Other", verdict="inconclusive", reason="", decided=False, scenarios=tried)]
    template = template_with(tmp_path, evidence=["https://docs.acme.io/gangs"])
    _, _, answers = accepted(tmp_path, report, template, "--attest", GANG)
    assert DECIDED in answers[GANG]["notes"]
    assert "was also tried: Other (2), from an extension" in answers[GANG]["notes"]
