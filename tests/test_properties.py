"""Seeded properties of verdicts, leases, quantities, slices and the split's statistics."""

import random
from collections import Counter
from decimal import Decimal

import pytest

from aiconform.checks.networking import binomial
from aiconform.config import Config
from aiconform.inventory.pools import AllocationMode, NodeDevices
from aiconform.inventory.profiles import profiles
from aiconform.kube import dra, limits
from aiconform.kube.objects import amount, quantity
from aiconform.kube.wait import NotYet
from aiconform.report.model import Outcome, Scenario, Verdict
from aiconform.runner import verdicts
from aiconform.runner.lease_locks import try_lease
from aiconform.runner.selection import Selected
from tests.test_split import SAMPLE

RANK = {Verdict.PASSED: 0, Verdict.INCONCLUSIVE: 1, Verdict.FAILED: 2}
MUST = Selected("dra_support", "MUST", True, None)


@pytest.fixture(params=range(3))
def dice(request):
    return random.Random(request.param)


def scenarios(dice, most=5):
    outcomes = dice.choices(list(Outcome), [6, 1, 1, 2], k=dice.randint(0, most))
    return [Scenario(name=str(n), outcome=o, advisory=dice.random() < 0.25) for n, o in enumerate(outcomes)]


def verdict(some, strict=False):
    return verdicts.judge(MUST, some, strict).verdict


def test_folding_scenarios(dice):
    for _ in range(300):
        some, strict = scenarios(dice), dice.random() < 0.5
        counted, result = {s.outcome for s in some if strict or not s.advisory}, verdict(some, strict)
        assert (result is Verdict.PASSED) == (counted - {Outcome.SKIPPED} == {Outcome.PASSED})
        assert (result is Verdict.FAILED) == (Outcome.FAILED in counted)
        assert verdict(dice.sample(some, len(some)), strict) is result
        assert verdict([*some, Scenario(name="more", outcome=Outcome.SKIPPED)], strict) is result
        assert RANK[verdict([*some, Scenario(name="unfinished")], strict)] == max(RANK[result], 1)


def test_folding_products_never_pieces_a_pass_together(dice):
    for _ in range(300):
        tried = {name: scenarios(dice, 3) for name in "abc"[: dice.randint(1, 3)]}
        result = verdicts.judge_products(MUST, tried, [], False).verdict
        assert result is min(map(verdict, tried.values()), key=RANK.get)


def test_the_exit_status_is_0_only_if_all_that_decides_passed(dice):
    for _ in range(300):
        chosen = [Selected("dra_support", "MUST", dice.random() < 0.7, None) for _ in range(dice.randint(0, 4))]
        judged, interrupted = [verdicts.judge(one, scenarios(dice, 2), False) for one in chosen], dice.random() < 0.2
        deciding, status = {r.verdict for r in judged if r.deciding}, verdicts.exit_code(judged, interrupted)
        assert (status == 0) == (deciding == {Verdict.PASSED} and not interrupted)
        assert (status == 1) == (Verdict.FAILED in deciding)


def test_leases_never_overlap_and_are_refused_only_without_room(dice, tmp_path):
    kind = {"mode": AllocationMode.PLUGIN, "accelerator": profiles(Config())[0], "request": "r"}
    pools, held = [NodeDevices(node=f"n{n}", free=dice.randint(1, 4), **kind) for n in range(3)], []
    for _ in range(150):
        if held and dice.random() < 0.4:
            held.pop(dice.randrange(len(held))).release()
        count, used = dice.choice([1, 1, 2, 3, None]), Counter(h.pool.node for h in held for _ in h.locks)
        roomy = [pool for pool in pools if pool.free - used[pool.node] >= (count or pool.free)]
        if roomy:
            held.append(lease := try_lease(tmp_path, pools, count))
            assert lease.pool in roomy
            assert len(lease.locks) == (count or lease.pool.free)
        else:
            with pytest.raises(NotYet):
                try_lease(tmp_path, pools, count)
        slots = [lock.lock_file for lease in held for lock in lease.locks]
        assert len(slots) == len(set(slots))


def test_a_quantity_is_exact_however_it_is_written(dice):
    scales = {suffix: Decimal(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)}
    scales |= {f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", 1)}
    scales |= {f"{e}{power}": Decimal(10) ** power for e in "eE" for power in (-2, 3, 6)}
    for _ in range(500):
        number, suffix = Decimal(dice.randrange(10**6)).scaleb(-dice.randint(0, 3)), dice.choice(list(scales))
        assert amount(f"{number:f}{suffix}") == number * scales[suffix]
        assert quantity(f"{number:f}{suffix}") == int(number * scales[suffix])


def test_a_container_is_sized_within_any_limit_range_that_has_room_for_it(dice):
    for _ in range(300):
        low, ratio = dice.randint(1, 500), dice.randint(1, 20)
        high = dice.randint(max(low, 10), 4000)
        bounds = {"min": {"cpu": f"{low}m"}, "max": {"cpu": f"{high}m"}, "maxLimitRequestRatio": {"cpu": str(ratio)}}
        pod = {"containers": [{"resources": {"requests": {"cpu": "10m"}, "limits": {}}}]}
        sized = limits.fit_to_limits(pod, [bounds | {"type": "Container"}], set())["containers"][0]["resources"]
        request, limit = (1000 * amount(sized[key]["cpu"]) for key in ("requests", "limits"))
        assert low <= request <= limit <= min(high, ratio * request)


def test_slices_in_any_order_give_each_pools_newest_generation(dice):
    for _ in range(100):
        slices, expected = [], {}
        for driver, pool in dice.sample([(d, p) for d in "ab" for p in "pq"], 3):
            for generation in sorted(dice.sample(range(12), dice.randint(1, 3))):
                count = dice.randint(1, 6)
                there = range(dice.choice([count, count, dice.randint(1, count)]))
                head = {"driver": driver, "pool": {"name": pool, "generation": generation, "resourceSliceCount": count}}
                slices += [{"spec": head | {"devices": [{"name": f"{generation}-{n}"}]}} for n in there]
            expected |= {f"{driver}/{pool}/{generation}-{n}": len(there) < count for n in there}
        dice.shuffle(slices)
        assert {device.key: device.is_partial for device in dra.devices_in(slices)} == expected


def simulate(dice, share, rounds):
    """How many of SAMPLE requests a random balancer sends one way. Each bit of a long number is one request."""
    for _ in range(rounds):
        chosen = 0
        for digit in reversed(f"{round(share * 2**10):010b}"):  # builds the share up, a binary digit at a time
            bits = dice.getrandbits(SAMPLE)
            chosen = chosen | bits if digit == "1" else chosen & bits
        yield chosen.bit_count()


def test_simulated_balancers_show_the_stated_error_rates():
    dice, (low, high) = random.Random(0), binomial.bounds(SAMPLE, 0.7)
    # At the stated rates, 3 and 5 errors are the most to expect. Twice as many would be a sign against them.
    assert sum(not low <= count <= high for count in simulate(dice, 0.7, 300_000)) <= 6
    for share in (0.62, 0.78):
        assert sum(low <= count <= high for count in simulate(dice, share, 50_000)) <= 5


def test_the_bounds_give_the_rate_that_they_are_asked_for(monkeypatch):
    """At a rate high enough to measure closely."""
    monkeypatch.setattr(binomial, "FALSE_FAILURE_RATE", 0.02)
    low, high = binomial.bounds(SAMPLE, 0.75)
    assert 0.014 < sum(not low <= count <= high for count in simulate(random.Random(0), 0.75, 20_000)) / 20_000 < 0.023
