"""The manual's table of recipes."""

from aiconform.doctor.install.recipes import catalogue
from tests.support import ROOT


def test_the_manual_has_each_pinned_version():
    manual = (ROOT / "docs/reference/install-script.md").read_text()

    for recipe in catalogue().recipes.values():
        assert f"`{recipe.release or 'standard-install.yaml'}` {recipe.version} " in manual
