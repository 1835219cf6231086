"""Finds each requirement's record by its file name, `checks/<area>/<id>.py`."""

import contextlib
import importlib
from pathlib import Path

from aiconform.checklist import CATEGORY_OF
from aiconform.checks.preflight import NoNodeYet, Preflight, Readiness
from aiconform.checks.requirement import Requirement
from aiconform.checks.scheduling.node_autoscaling import NodeGroup
from aiconform.errors import Inconclusive, Violation
from aiconform.kube.client import Cluster
from aiconform.probes import preemption
from aiconform.probes.pods import Probes

# A checklist can name an id before the suite has a record or scenarios for it.
REQUIREMENTS: dict[str, Requirement] = {
    name: importlib.import_module(f"aiconform.checks.{path.parent.name}.{name}").REQUIREMENT
    for name in CATEGORY_OF
    for path in Path(__file__).parent.glob(f"*/{name}.py")
}


def readiness(preflight: Preflight, requirement: str) -> Readiness:
    """Return what a run would meet on this cluster for one requirement."""
    result = Readiness()
    if requirement not in REQUIREMENTS:
        result.problems.append(f"this release of aiconform cannot judge {requirement}. Upgrade it, or use --skip")
        return result
    try:
        try:
            REQUIREMENTS[requirement].preflight(preflight, result)
        except NoNodeYet:
            preflight.workspace.journal.scenario.product = ""
            NodeGroup(Probes(preflight.workspace)).start()  # it raises what would keep a run from adding the node
            result.found.append("no accelerator node yet, so not checked")
    except (Inconclusive, Violation) as obstacle:
        result.problems.append(str(obstacle))
    return result


def not_applicable_warnings(cluster: Cluster, requirement: str) -> list[str]:
    """Return what the cluster shows against the requirement's entry under `notApplicable`."""
    if requirement in REQUIREMENTS:
        with contextlib.suppress(Inconclusive):  # a requirement that is not applicable needs no permission
            return list(REQUIREMENTS[requirement].not_applicable_warnings(cluster))
    return []


def cluster_kinds() -> list[tuple[str, str]]:
    """Return the group and kind of all that a run may create outside its own namespaces."""
    kinds = [preemption.KIND]
    for requirement in REQUIREMENTS.values():
        kinds += requirement.cluster_kinds
        kinds += [kind for provider in requirement.providers for kind in provider.CLUSTER_KINDS]
    return list(dict.fromkeys(kinds))
