"""Checks that init containers and sidecars, like a pod's other containers, get only the devices that they request."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import starmap

from aiconform.errors import Violation
from aiconform.inventory.offers import Form
from aiconform.inventory.pools import NodeDevices
from aiconform.kube.objects import Json
from aiconform.probes.accelerator_pods import CONTAINER, AcceleratorPods, Task, inspect_container
from aiconform.probes.device_access import DeviceAccess
from aiconform.probes.pods import Probes

INSPECT_AND_EXIT: Task = ("inspect", {"exit": True})
INIT = "init"
SIDECAR = "sidecar"
KINDS = {INIT: "an init container", SIDECAR: "a sidecar"}


def _access(probes: Probes, pod: Json, pool: NodeDevices, container: str, who: str) -> DeviceAccess:
    access = DeviceAccess.of(who, probes.wait_for_result(pod, container), pod, pool, container)
    probes.workspace.observe(str(access))
    return access


def _requesting_nothing(probes: Probes, pool: NodeDevices) -> list[Json]:
    """Return a sidecar and an init container. The sidecar is first, so that it runs while the other one does."""
    sidecar = inspect_container(probes, pool.accelerator, SIDECAR) | {"restartPolicy": "Always"}
    return [sidecar, inspect_container(probes, pool.accelerator, INIT, INSPECT_AND_EXIT)]


def _require_nothing(probes: Probes, pod: Json, pool: NodeDevices, where: str) -> None:
    for container, kind in KINDS.items():
        access = _access(probes, pod, pool, container, f"{kind} on {pool.node}, {where},")
        access.require_nothing(pool.accelerator.remedies.unrequested)


def require_nothing_beside_holder(pods: AcceleratorPods, name: str) -> None:
    """Run a pod whose main container has a device, as the control. Its init container and sidecar must get none."""
    planned = pods.plan(name)
    planned.pod["spec"]["initContainers"] = _requesting_nothing(pods.probes, pods.pool)
    started = replace(planned, pod=pods.workspace.create(planned.pod))
    pods.require_working(started)
    _require_nothing(pods.probes, started.pod, pods.pool, "beside a container that has an accelerator")
    pods.delete_pod_and_claim(started)


def require_nothing_without_request(probes: Probes, pools: list[NodeDevices]) -> None:
    """On each pool's node, run a pod that requests no accelerator. Its init container and sidecar must get none."""

    def start(number: int, pool: NodeDevices) -> Json:
        extra = {"spec": {"initContainers": _requesting_nothing(probes, pool)}}
        container = inspect_container(probes, pool.accelerator)
        return probes.start(f"no-device-{number}", [container], pool=pool, extra=extra)

    # They start together. Under a ResourceQuota each starts only after the one before it has been judged.
    started: Iterable[Json] = starmap(start, enumerate(pools))
    if not probes.workspace.has_quota():
        started = list(started)
    for pool, pod in zip(pools, started, strict=True):
        probes.wait_for_result(pod)
        _require_nothing(probes, pod, pool, "in a pod that requests no accelerator")
        probes.workspace.cluster.delete(probes.workspace.path(pod))


def require_no_leak_from_init(pods: AcceleratorPods, name: str) -> None:
    """Run a pod whose init container alone requests a device. Its main container must get none.

    A platform that gives init containers no device has none to leak, which is a finding.
    """
    untested = f"a leak from an init container to the main one was not tested with {pods.pool}"
    if Form.HAMI in pods.pool.forms:
        pods.workspace.observe(f"{untested}, because HAMi's scheduler assigns devices to main containers")
        return
    planned = pods.plan(name, task=INSPECT_AND_EXIT, beside=["main"])
    spec = planned.pod["spec"]
    spec["initContainers"] = [spec["containers"].pop()]
    started = replace(planned, pod=pods.workspace.create(planned.pod))
    try:
        main = pods.device_access(started, "main")
    except Violation as error:  # the same request worked for a main container
        pods.workspace.journal.add_finding(f"{untested}: {error}")
        return
    main.who = f"the main container of a pod on {pods.pool.node}, whose init container had an accelerator,"
    main.require_nothing(pods.pool.accelerator.remedies.unrequested)
    init = _access(pods.probes, started.pod, pods.pool, CONTAINER, f"an init container on {pods.pool.node}")
    if not init.openable:
        pods.workspace.journal.add_finding(f"{untested}: {init}, although it requested one")
        return
    init.rule_out_extra_files(pods.pool.unit)
    opened = init.identities()
    if len(opened) > pods.pool.unit and not pods.pool.accelerator.whole_nodes:
        raise init.violation(
            f"an init container was allocated one accelerator, but can open {len(opened)}: {init}",
            pods.pool.accelerator.remedies.unrequested,
        )
    if not pods.pool.accelerator.whole_nodes:
        init.rule_out_unmatched_devices(pods.pool.unit)
