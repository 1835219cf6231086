from collections.abc import Callable
from itertools import combinations

from pytest_bdd import given, parsers, then, when

from aiconform.errors import Inconclusive, NotNeeded, require
from aiconform.providers import bystanders
from aiconform.providers.bystanders import Attempt, Trick
from aiconform.providers.holders import MOST_HOLDERS, RUNTIME_CLASSES, Held, Holder, Holders
from aiconform.providers.pools import Mode, Pool
from fixtures.accelerators import Accelerators

NEIGHBOURS = ("before", "after")


def _lease(accelerators: Accelerators, mode: Mode, count: int | None) -> Holders:
    if accelerators.is_offered(mode):
        return accelerators.lease(mode, count)
    if any(map(accelerators.is_offered, Mode)):
        raise NotNeeded(accelerators.absence(mode))
    raise Inconclusive(accelerators.absence(*Mode))


def _try(
    accelerators: Accelerators, holders: Holders, tricks: Callable[[Pool], list[Trick]], none: str
) -> list[Attempt]:
    planned = [(pool, trick) for pool in accelerators.nodes_beside(holders.pool) for trick in tricks(pool)]
    if not planned:
        raise NotNeeded(none)
    return [Attempt(holders.probes, *plan, f"bystander-{number}") for number, plan in enumerate(planned)]


@given(parsers.parse("a free accelerator offered by {mode}"), converters={"mode": Mode}, target_fixture="holders")
def a_free_accelerator(accelerators: Accelerators, mode: Mode) -> Holders:
    return _lease(accelerators, mode, 1)


@given(
    parsers.parse("all of a node's free accelerators offered by {mode}"),
    converters={"mode": Mode},
    target_fixture="holders",
)
def all_free_accelerators(accelerators: Accelerators, mode: Mode) -> Holders:
    return _lease(accelerators, mode, None)


@when("a pod requests one accelerator", target_fixture="holder")
def request_one(holders: Holders) -> Holder:
    return holders.start("holder")


@then("it opens one working device, and no other")
def opens_its_own(holders: Holders, holder: Holder) -> None:
    holders.verify(holder)


@given("a pod that holds it and can open it")
def a_working_holder(holders: Holders) -> None:
    # That nothing can be opened proves isolation only if the same probe does open a granted device.
    holders.control(holders.start("holder"))


@when("a pod that requests no accelerator runs on that node and the other accelerator nodes", target_fixture="attempts")
def plain_bystanders(accelerators: Accelerators, holders: Holders) -> list[Attempt]:
    return _try(accelerators, holders, lambda _: [bystanders.PLAIN], "there is no accelerator node")


@when("pods that request no accelerator set the vendor's all-devices variable", target_fixture="attempts")
def with_variable(accelerators: Accelerators, holders: Holders) -> list[Attempt]:
    def tricks(pool: Pool) -> list[Trick]:
        return [Trick(variable=True)] if pool.accelerator.all_devices_env else []

    return _try(accelerators, holders, tricks, "this accelerator has no all-devices variable")


@when("pods that request no accelerator mount a volume at the vendor's all-devices path", target_fixture="attempts")
def with_mount(accelerators: Accelerators, holders: Holders) -> list[Attempt]:
    def tricks(pool: Pool) -> list[Trick]:
        return [Trick(mount=True)] if pool.accelerator.all_devices_mount else []

    return _try(accelerators, holders, tricks, "this accelerator has no all-devices path")


@when(
    "pods that request no accelerator try the vendor's variable and path under each runtime class",
    target_fixture="attempts",
)
def under_each_runtime_class(accelerators: Accelerators, holders: Holders) -> list[Attempt]:
    classes = holders.workspace.cluster.list(RUNTIME_CLASSES)

    def tricks(pool: Pool) -> list[Trick]:
        variable, mount = bool(pool.accelerator.all_devices_env), bool(pool.accelerator.all_devices_mount)
        return [Trick(variable, mount, name) for name in bystanders.classes_for(pool, classes)]

    return _try(accelerators, holders, tricks, "no RuntimeClass can run on the accelerator nodes")


@then("none of them can open an accelerator")
def bystanders_get_nothing(accelerators: Accelerators, attempts: list[Attempt], holders: Holders) -> None:
    bystanders.require_nothing(attempts)
    accelerators.require_no_blind_spot(holders.pool.mode)


@when("one of three containers in a pod requests an accelerator", target_fixture="holder")
def one_of_three(holders: Holders) -> Holder:
    return holders.start("three", beside=NEIGHBOURS)


@then("that container can open it")
def container_opens_it(holders: Holders, holder: Holder) -> None:
    holders.control(holder)


@then("the other two can open none")
def neighbours_get_nothing(holders: Holders, holder: Holder) -> None:
    for container in NEIGHBOURS:
        holders.sighting(holder, container).require_nothing()


@given("there are several, and they are not declared as shared")
def several_unshared(holders: Holders) -> None:
    if holders.pool.shared:
        raise NotNeeded(f"{holders.pool} is declared as shared")
    if holders.pool.total < 2:
        raise NotNeeded(f"there is only one {holders.pool}")
    if holders.pool.free < 2:
        raise Inconclusive(f"only one {holders.pool} is free: other workloads hold the rest. Free another")


@when("pods hold all of them at once", target_fixture="held")
def hold_all(holders: Holders) -> Held:
    pool = holders.pool
    if pool.shared and (pool.mode is Mode.DRA or pool.free > MOST_HOLDERS):
        raise NotNeeded(f"{pool} is shared by more pods than the suite starts")
    return [(holder, holders.control(holder)) for holder in holders.fill()]


@then("no two of them have the same device")
def all_distinct(holders: Holders, held: Held) -> None:
    holders.probes.require_running(*(holder.pod for holder, _ in held))
    for (_, one), (_, other) in combinations(held, 2):
        both = one.identities() & other.identities()
        hint = "no sharing is declared. If the plugin is set to share devices, set shared for the accelerator"
        require(not both, f"{one.who} and {other.who} both hold {', '.join(sorted(both))}, and {hint}")


@when("one more pod requests one there", target_fixture="waiter")
def one_more(holders: Holders) -> Holder:
    return holders.start("one-too-many")


def _require_own_device(holders: Holders, held: Held, newcomer: Holder) -> None:
    sighting = holders.control(newcomer)
    if not holders.pool.shared:
        holders.probes.require_running(*(holder.pod for holder, _ in held))
        taken = sighting.identities() & {identity for _, other in held for identity in other.identities()}
        require(not taken, f"one pod too many was started, on {', '.join(sorted(taken))}, which is held")


@then("the scheduler keeps it waiting for lack of a device")
def extra_waits(holders: Holders, held: Held, waiter: Holder) -> None:
    # A driver may offer a held device again once it sees a pod waiting.
    if not holders.refusal(waiter, hold=holders.workspace.timeouts.quiet):
        _require_own_device(holders, held, waiter)
        raise Inconclusive(f"more of {holders.pool} came free during the scenario; run again when the node is quiet")


@when("one of the holders ends")
def one_ends(holders: Holders, held: Held, waiter: Holder) -> None:
    holders.hand_over(held[-1][0], waiter)


@then("the pod that waited can open a device")
def waiter_opens_a_device(holders: Holders, held: Held, waiter: Holder) -> None:
    _require_own_device(holders, held[:-1], waiter)  # it may have been let in just before the release
