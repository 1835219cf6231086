from collections import Counter

from pytest_bdd import given, parsers, then, when

from aiconform.errors import Inconclusive, SkipWithFinding, require
from aiconform.framework.workspace import Workspace
from aiconform.inventory import driver_versions
from aiconform.inventory.driver_versions import AdvertisedVersions
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.kube.objects import Json
from aiconform.runner.leases import Accelerators

Readings = list[tuple[AdvertisedVersions, Json]]


@given("the versions that the accelerator nodes advertise", target_fixture="adverts")
def advertised(workspace: Workspace) -> list[AdvertisedVersions]:
    adverts = driver_versions.advertised(workspace.cluster, workspace.config)
    workspace.journal.scenario.simulated = any(advert.accelerator.simulated for advert in adverts)
    return adverts


@then(parsers.parse("each accelerator node names its {part} version"))
def each_names(workspace: Workspace, part: str) -> None:
    def unnamed_on_all(adverts: list[AdvertisedVersions]) -> set[str]:
        """A platform may have no convention for the runtime version, as GKE has none. For the driver it must."""
        if part != "runtime":
            return set()
        named = {advert.accelerator.name for advert in adverts if advert.parts.get(part)}
        return {advert.accelerator.name for advert in adverts} - named

    def silence(adverts: list[AdvertisedVersions]) -> str | None:
        excused = unnamed_on_all(adverts)
        silent = [a.node for a in adverts if a.parts.get(part) == {} and a.accelerator.name not in excused]
        if silent:
            return f"{len(silent)} node(s) advertise no {part} version, such as {silent[0]}. {driver_versions.ADVICE}"
        return None

    # A node that has just joined offers its accelerators before it is labelled.
    what, seconds = f"every node to name its {part} version", workspace.timeouts.controller
    adverts = workspace.expect(what, lambda: advertised(workspace), silence, seconds)
    for said, count in Counter(", ".join(a.parts[part]) for a in adverts if a.parts.get(part)).items():
        workspace.observe(f"{count} node(s): {said}")
    if without := next((advert.accelerator.name for advert in adverts if part not in advert.parts), None):
        raise SkipWithFinding(f"the profile {without} names no {part} that a node gives to containers")
    if unnamed := sorted(unnamed_on_all(adverts)):
        raise SkipWithFinding(
            f"no {unnamed[0]} node advertises a {part} version, so only the driver's is judged. "
            f"{driver_versions.ADVICE}"
        )


@when("a container that holds an accelerator reads its versions on each node", target_fixture="readings")
def read_on_each(workspace: Workspace, accelerators: Accelerators, adverts: list[AdvertisedVersions]) -> Readings:
    by_place = {(advert.node, advert.accelerator.name): advert for advert in adverts}
    readings: Readings = []
    places: dict[tuple[str, str], NodeDevices] = {}
    for pool in accelerators.every_pool():
        if pool.free and (place := (pool.node, pool.accelerator.name)) in by_place:
            places.setdefault(place, pool)
    if not places:
        raise Inconclusive("no accelerator is free: other workloads hold them. Free one")
    # One node for each set of versions, however many sets there are, and then others up to the limit.
    samples = {str(by_place[place].parts): pool for place, pool in places.items()}
    others = [pool for pool in places.values() if pool not in samples.values()]
    for holders in accelerators.lease_each(
        [*samples.values(), *others[: max(workspace.config.probe.max_nodes - len(samples), 0)]]
    ):
        advert = by_place[holders.pool.node, holders.pool.accelerator.name]
        sources = {part: source.seen for part, source in driver_versions.sources(advert.accelerator).items()}
        holders.require_working(
            holder := holders.start(f"reader-{len(readings)}", task=("versions", {"sources": sources}))
        )
        readings.append((advert, holders.probes.wait_for_result(holder.pod)["versions"]))
        holders.delete_pod_and_claim(holder)
    workspace.observe(f"read on {len(readings)} of {len(adverts)} accelerator nodes")
    return readings


@then("they agree with all that its node advertises")
def they_agree(
    workspace: Workspace, accelerators: Accelerators, adverts: list[AdvertisedVersions], readings: Readings
) -> None:
    compared, doubts = 0, []
    for advert, seen in readings:
        for part, where, text in ((part, *entry) for part, said in advert.parts.items() for entry in said.items()):
            if not driver_versions.numbers(version := seen[part].get("version", "")):
                doubts.append(f"a container on {advert.node} cannot read its {part} version: {seen[part]}")
                continue
            workspace.observe(said := f"{advert.node} has the {where}, and a container there sees {part} {version}")
            require(driver_versions.agree(text, version), said)
            compared += 1
    for advert in adverts:
        if any(advert.parts.values()) and all(advert.parts != read.parts for read, _ in readings):
            doubts.append(f"no node with the versions of {advert.node} has a free accelerator. Free one there")
    if doubts or not compared:
        raise Inconclusive(doubts[0] if doubts else "no node with a free accelerator advertises a version")
    for mode in AllocationMode:
        accelerators.require_all_nodes_testable(mode)
