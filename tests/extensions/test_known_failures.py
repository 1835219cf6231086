"""--known-failures for an extension's checks, whose ids and titles are known only once the config is read."""

import pytest

from tests.extensions.support import config_file, write
from tests.in_process import invoke


@pytest.mark.parametrize(
    ("title", "message"),
    [("Onne", "x-own has no scenario 'Onne'; did you mean 'One'?"), ("x-own/One", "kubeconfig")],
)
def test_the_titles_of_a_loaded_extension_are_checked(tmp_path, title, message):
    known = tmp_path / "known.yaml"
    known.write_text(f"- {{requirement: x-own, scenario: {title}, reason: a bug, until: 2999-01-01}}")
    config = config_file(tmp_path, write(tmp_path / "own"))
    done = invoke("run", "--config", config, "--known-failures", known, "--kubeconfig", tmp_path / "absent")
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
