"""The manual: its generated parts are current, its links resolve, and it covers every requirement."""

import re

import pytest

from aiconform import rbac
from aiconform.checklist import CATEGORY_OF
from aiconform.config import Config
from scripts import generate_docs
from tests.support import ROOT

PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs").rglob("*.md"))]
PARTS = ["What it asks", "How we test it", "What to install", "How it usually fails, and the fix"]


def prose(path):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", path.read_text())


def links(path):
    """Return the file and the anchor of each relative link."""
    targets = re.findall(r"\]\(([^)\s]+)\)", prose(path))
    relative = [target.partition("#") for target in targets if "://" not in target]
    return [((path.parent / name).resolve() if name else path, anchor) for name, _, anchor in relative]


def anchors(path):
    """Return the anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(path))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_generated_files_are_current():
    stale = [path.name for path, text in generate_docs.generated().items() if path.read_text() != text]
    assert not stale, "run `make docs`"


@pytest.mark.parametrize("page", PAGES)
def test_every_relative_link_and_anchor_resolves(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(ROOT / page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_readme_links_to_every_page():
    linked = {target for target, _ in links(ROOT / "README.md")}
    assert [page for page in PAGES[1:] if (ROOT / page).resolve() not in linked] == []


def test_every_requirement_has_a_section_with_the_same_four_parts():
    sections = re.findall(r"(?ms)^### `(\w+)`$(.*?)(?=^#|\Z)", prose(ROOT / "docs/requirements.md"))
    parts = {name: re.findall(r"(?m)^\*\*(.+?)\.\*\*", text) for name, text in sections}
    assert parts == dict.fromkeys(CATEGORY_OF, PARTS)


def test_the_permissions_page_has_every_declared_permission_in_its_scope():
    in_namespace, _, cluster_wide = generate_docs.permissions_page().partition("## Across the cluster")
    for permission in rbac.declared(Config()):
        group = f"`{permission.group}`" if permission.group else "core"
        verbs = ", ".join(permission.verbs)
        resource = re.escape(permission.resource.replace("|", r"\|"))
        row = rf"(?m)^\| {re.escape(group)} \|.*`{resource}`.*\| {verbs} \|"
        assert re.search(row, in_namespace if permission.in_namespace else cluster_wide), permission
