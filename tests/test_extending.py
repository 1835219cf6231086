"""What docs/extend.md promises: a product is one file and one line, and an unknown id breaks nothing."""

import json
import re

import pytest

from aiconform import checklist, rbac
from aiconform.checks import registry as requirements
from aiconform.checks.preflight import Preflight
from aiconform.cli import listing
from aiconform.config import Config, loader
from aiconform.config.schema import schema
from aiconform.errors import UsageError
from aiconform.framework.workspace import ReadOnlyWorkspace
from aiconform.providers import gang, registry
from aiconform.report.model import Cluster
from aiconform.runner import session
from aiconform.runner.features import by_requirement
from aiconform.runner.selection import Request
from aiconform.runner.signals import Stop
from tests.support import ROOT

GROUP = "scheduling.acme.example"


@pytest.fixture
def acme(fake):
    """Add the manual's example of a gang scheduler, in the way that the manual says."""
    example = re.search(r"```python\n(\"\"\"Acme.*?)```", (ROOT / "docs/extend.md").read_text(), re.DOTALL)[1]
    exec(example, module := {"__name__": __name__})
    gang.PROVIDERS.append(module["Acme"])
    fake.cluster.serve(f"{GROUP}/v1", "Gang", namespaced=True, plural="gangs")
    fake.cluster.serve(f"{GROUP}/v1", "Queue", namespaced=False, plural="queues")
    yield module["Acme"]
    gang.PROVIDERS.pop()


def doctor(fake, requirement):
    found = []

    def look(workspace):
        read_only = ReadOnlyWorkspace(workspace.cluster, workspace.config, "doctor", "doctor", workspace.journal)
        found.append(requirements.readiness(Preflight(read_only), requirement))

    fake.judge(look)
    return found[0]


def test_a_new_product_gets_its_config_keys(acme, tmp_path):
    (path := tmp_path / "c.yaml").write_text("use: {gang: acme}\nproducts: {acme: {queue: ours}}")
    assert acme.Settings.read(loader.load(path), "acme").queue == "ours"
    assert "acme" in schema()["$defs"]["Products"]["properties"]
    path.write_text("products: {acme: {qeue: ours}}")
    with pytest.raises(UsageError, match=r"line 1: products.acme: unknown key 'qeue'; did you mean 'queue'"):
        loader.load(path)


def test_a_new_product_is_found_permitted_labelled_and_cleaned_up(acme, fake):
    fake.add_node("gpu-1", gpus=2)
    assert doctor(fake, "gang_scheduling").found == ["Acme"]
    own = {(p.resource, p.requirements) for p in rbac.needed(fake.cluster, Config()) if p.group == GROUP}
    assert own == {("gangs", ("gang_scheduling",)), ("queues", ("gang_scheduling",))}
    assert registry.setup_labels(fake.cluster, Config()) == {f"{GROUP}/managed": "true"}
    assert (GROUP, "Queue") in requirements.cluster_kinds()


@pytest.mark.parametrize("text", ["use: {gang: acme}", "products: {acme: {}}", "products: {kueue: {queue: A}}"])
def test_the_loader_refuses_what_no_provider_declares(tmp_path, text):
    (path := tmp_path / "c.yaml").write_text(text)
    with pytest.raises(UsageError, match=r"line 1: (use|products)"):
        loader.load(path)


def test_each_requirement_has_one_record_whose_timed_scenarios_exist():
    features = by_requirement()
    assert requirements.REQUIREMENTS.keys() == features.keys()
    for name, record in requirements.REQUIREMENTS.items():
        assert record.id == name
        titles = [scenario.name for scenario in features[name].scenarios]
        assert all(any(title.startswith(start) for title in titles) for start in record.scenario_seconds), name


def test_a_checklist_with_a_new_id_breaks_nothing(fake, monkeypatch, capsys):
    monkeypatch.setitem(checklist.CATEGORY_OF, "brand_new", "security")
    monkeypatch.setitem(checklist.LEVELS, "1.99", checklist.LEVELS["1.37"] | {"brand_new": "MUST"})
    for output in listing.Format.TABLE, listing.Format.JSON:
        capsys.readouterr()
        listing.command(output)
    assert json.loads(capsys.readouterr().out)["requirements"][-1]["levels"] == {"1.99": "MUST"}
    assert "cannot judge brand_new" in doctor(fake, "brand_new").problems[0]
    selected = Request(["brand_new"], [], "1.99", False, None, {}).select("1.99")
    monkeypatch.setattr(type(fake.run), "connect", lambda _: fake.cluster)
    target = Cluster(context="c", server="s", version="v1.99.0")
    report = session.execute(fake.run, target, "1.99", selected, 1, print, Stop())
    assert (report.requirements[0].verdict, report.exit_code) == ("inconclusive", 3)
