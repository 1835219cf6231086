"""Allocates one node's DRA devices: selectors, taints, shared counters and consumable capacity."""

from collections import Counter

from aiconform.kube.objects import quantity
from tests.fake_cluster.selectors import selects_device

BLOCKING = ("NoSchedule", "NoExecute")


def _counters(name, counters):
    return Counter({(name, counter): quantity(entry["value"]) for counter, entry in counters.items()})


def _consumption(device):
    entries = device.get("consumesCounters", [])
    return sum((_counters(entry["counterSet"], entry["counters"]) for entry in entries), Counter())


class Allocator:
    def __init__(self, cluster, node_name, results):
        """`results` are those of the claims that are allocated already."""
        self._cluster = cluster
        self._results = list(results)
        self._specs = [
            entry["spec"] for entry in cluster.all("ResourceSlice") if entry["spec"]["nodeName"] == node_name
        ]

    def allocate(self, claim):
        """Returns the claim's results, or None if a request cannot be met. It does not backtrack."""
        results = []
        for request in claim["spec"]["devices"]["requests"]:
            for _ in range(request["exactly"].get("count", 1)):
                chosen = [(result["pool"], result["device"]) for result in results]
                candidates = (r for r in self._candidates(request) if (r["pool"], r["device"]) not in chosen)
                if not (result := next(candidates, None)):
                    return None
                results.append(result)
                self._results.append(result)
        return results

    def _candidates(self, request):
        device_class = self._cluster.stored("DeviceClass", request["exactly"]["deviceClassName"])
        if not device_class:
            return
        selectors = [*device_class["spec"].get("selectors", []), *request["exactly"].get("selectors", [])]
        for spec in self._specs:
            for device in spec.get("devices", []):
                place = {"driver": spec["driver"], "pool": spec["pool"]["name"], "device": device["name"]}
                share = self._share(device, place, request)
                is_usable = share is not None and not self._is_tainted(device, place) and self._fits(device, place)
                if is_usable and selects_device(selectors, spec["driver"], device):
                    yield {"request": request["name"]} | place | share

    def _holding(self, place):
        return [result for result in self._results if place.items() <= result.items()]

    def _share(self, device, place, request):
        """What a result says of its share of the device, or None if the device is taken."""
        holding = self._holding(place)
        if not device.get("allowMultipleAllocations"):
            return None if holding else {}
        asked = request["exactly"].get("capacity", {}).get("requests", {})
        consumed = {}
        for name, capacity in device.get("capacity", {}).items():
            consumed[name] = asked.get(name, capacity.get("requestPolicy", {}).get("default", capacity["value"]))
            amounts = [consumed[name], *(result["consumedCapacity"][name] for result in holding)]
            if sum(map(quantity, amounts)) > quantity(capacity["value"]):
                return None
        return {"shareID": f"share-{len(self._results)}", "consumedCapacity": consumed}

    def _is_tainted(self, device, place):
        rules = [rule["spec"] for rule in self._cluster.all("DeviceTaintRule") if "deviceSelector" in rule["spec"]]
        by_rule = [rule["taint"] for rule in rules if rule["deviceSelector"].items() <= place.items()]
        return any(taint["effect"] in BLOCKING for taint in [*device.get("taints", []), *by_rule])

    def _fits(self, device, place):
        """Whether the shared counters have enough left for the device."""
        if not (used := _consumption(device)) or self._holding(place):
            return True
        total = Counter()
        for spec in self._specs:
            for counter_set in spec.get("sharedCounters", []):
                total += _counters(counter_set["name"], counter_set["counters"])
            for other in spec.get("devices", []):
                if self._holding(place | {"device": other["name"]}):
                    used += _consumption(other)
        return used <= total
