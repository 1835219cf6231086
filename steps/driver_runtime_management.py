"""The steps of driver_runtime_management.feature."""

from collections import Counter

from pytest_bdd import given, parsers, then, when

from aiconform.errors import Inconclusive, SkipWithFinding, require
from aiconform.framework.workspace import Workspace
from aiconform.inventory import driver_versions
from aiconform.inventory.driver_versions import AdvertisedVersions
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.kube.objects import Json
from aiconform.runner.leases import Accelerators

Readings = list[tuple[AdvertisedVersions, Json]]  # what a node advertises, and what a container on it read


@given("the versions that the accelerator nodes advertise", target_fixture="accelerator_nodes")
def advertised(workspace: Workspace) -> list[AdvertisedVersions]:
    nodes = driver_versions.advertised(workspace.cluster, workspace.config)
    workspace.journal.scenario.simulated |= any(node.accelerator.simulated for node in nodes)
    return nodes


def _exempt_profiles(nodes: list[AdvertisedVersions], part: str) -> set[str]:
    """Return the accelerator profiles whose runtime version no node advertises.

    A platform may have no convention for the runtime version, as GKE has none. The driver version is never exempt.
    """
    if part != "runtime":
        return set()
    advertising = {node.accelerator.name for node in nodes if node.parts.get(part)}
    return {node.accelerator.name for node in nodes} - advertising


@then(parsers.parse("each accelerator node advertises its {part} version through the Kubernetes API"))
def each_names(workspace: Workspace, part: str) -> None:
    def missing_version(nodes: list[AdvertisedVersions]) -> str | None:
        exempt = _exempt_profiles(nodes, part)
        missing = [node.node for node in nodes if node.parts.get(part) == {} and node.accelerator.name not in exempt]
        if missing:
            return f"{len(missing)} node(s) advertise no {part} version, such as {missing[0]}. {driver_versions.ADVICE}"
        return None

    # A node that has just joined advertises its accelerators before it is labelled.
    nodes = workspace.expect(
        f"every accelerator node to advertise its {part} version",
        lambda: advertised(workspace),
        missing_version,
        workspace.timeouts.controller,
    )
    node_counts = Counter(", ".join(node.parts[part]) for node in nodes if node.parts.get(part))
    for sources, count in node_counts.items():
        workspace.observe(f"{count} node(s): {sources}")
    if profile := next((node.accelerator.name for node in nodes if part not in node.parts), None):
        raise SkipWithFinding(
            f"the {part} version was not checked: the accelerator profile {profile} has no versions.{part}, "
            "which says where nodes advertise it"
        )
    if exempt := sorted(_exempt_profiles(nodes, part)):
        raise SkipWithFinding(
            f"no {exempt[0]} node advertises a {part} version, so only the driver version is checked. "
            f"{driver_versions.ADVICE}"
        )


@when(
    "a container with an accelerator reads the driver and runtime versions on each sampled node",
    target_fixture="readings",
)
def read_on_each(
    workspace: Workspace, accelerators: Accelerators, accelerator_nodes: list[AdvertisedVersions]
) -> Readings:
    # Both are keyed by node name and accelerator profile.
    versions = {(node.node, node.accelerator.name): node for node in accelerator_nodes}
    free_pools: dict[tuple[str, str], NodeDevices] = {}
    for pool in accelerators.every_pool():
        key = (pool.node, pool.accelerator.name)
        if pool.free and key in versions:
            free_pools.setdefault(key, pool)
    if not free_pools:
        raise Inconclusive("no accelerator is free, because other workloads are using them all. Free at least one")

    # Sample one node for each distinct set of versions, and then more nodes up to probe.maxNodes.
    samples = {str(versions[key].parts): pool for key, pool in free_pools.items()}
    others = [pool for pool in free_pools.values() if pool not in samples.values()]
    extra_count = max(workspace.config.probe.max_nodes - len(samples), 0)

    readings: Readings = []
    for pods in accelerators.lease_each([*samples.values(), *others[:extra_count]]):
        node = versions[pods.pool.node, pods.pool.accelerator.name]
        sources = {part: source.seen for part, source in driver_versions.sources(node.accelerator).items()}
        reader = pods.start(f"reader-{len(readings)}", task=("versions", {"sources": sources}))
        pods.require_working(reader)
        readings.append((node, pods.probes.wait_for_result(reader.pod)["versions"]))
        pods.delete_pod_and_claim(reader)
    workspace.observe(f"a container read the versions on {len(readings)} of {len(accelerator_nodes)} accelerator nodes")
    return readings


def _other_key_hint(node: AdvertisedVersions, part: str, version: str) -> str:
    if not (other := node.other_source(part, version)):
        return ""
    return (
        f"The node also has the {other}. If that is where your platform advertises the installed {part} version, "
        f"name it under versions.{part} in the accelerator profile {node.accelerator.name}."
    )


@then("the versions that each container reads match all those that its node advertises")
def they_agree(
    workspace: Workspace, accelerators: Accelerators, accelerator_nodes: list[AdvertisedVersions], readings: Readings
) -> None:
    compared = 0
    unchecked = []  # why some advertised version could not be compared
    for node, seen in readings:
        versions = {part: reading.get("version", "") for part, reading in seen.items()}
        for part, by_source in node.parts.items():
            for source, advertised_version in by_source.items():
                version = versions[part]
                if not driver_versions.numbers(version):
                    unchecked.append(f"a container on node {node.node} could not read the {part} version: {seen[part]}")
                    continue
                comparison = f"{node.node} has the {source}, and a container there sees {part} {version}"
                workspace.observe(comparison)
                is_same = driver_versions.agree(advertised_version, version)
                if not is_same and (other := node.swapped_with(part, source, versions)):
                    unchecked.append(
                        f"{comparison}, which is the node's {other}. Check that the keys and the file under "
                        f"versions.{part} in the accelerator profile {node.accelerator.name} all mean that version"
                    )
                    continue
                wrong = f"a node advertises the wrong {part} version: {comparison}"
                require(is_same, wrong, remedy=_other_key_hint(node, part, version))
                compared += 1
    for node in accelerator_nodes:
        is_sampled = any(node.parts == sampled.parts for sampled, _ in readings)
        if any(node.parts.values()) and not is_sampled:
            unchecked.append(
                f"the driver and runtime versions that node {node.node} advertises were not checked, "
                "because no node with those versions has a free accelerator. Free one there"
            )
    if unchecked:
        raise Inconclusive(unchecked[0])
    if not compared:
        raise Inconclusive(
            "no node with a free accelerator advertises a driver or runtime version, so there was nothing to compare"
        )
    for mode in AllocationMode:
        accelerators.require_all_nodes_testable(mode)
