"""Judges what a sandboxed pod found when it searched for the host and for other pods."""

import re
from collections.abc import Iterator, Sequence
from ipaddress import ip_address
from pathlib import PurePosixPath

from aiconform.checks.security.sandboxes import Sandbox, title
from aiconform.errors import Inconclusive, Leak, ObservedViolation
from aiconform.kube.objects import Json

# Bridges, overlays and the host's ends of pods' links. Not tunl0, bond0 or dummy0, which a guest kernel may create.
HOST_INTERFACE = re.compile(
    r"docker0|cbr0|cni0|flannel.*|br-.+|ovs-system|kube-(ipvs0|bridge)|cilium_.+|vxlan\.calico"
    r"|(veth|cali|lxc|gke|eni|azv)[0-9a-f]{8,}"
)
# File systems that a kernel makes up, and that so hold none of the host's files.
VIRTUAL = {"proc", "sysfs", "tmpfs", "devtmpfs", "dev", "devpts", "mqueue", "cgroup", "cgroup2", "hugetlbfs"}
# Where container runtimes mount folders of their own. CRI-O puts a node's subscription in /run/secrets.
RUNTIME_MOUNTS = ("/proc", "/sys", "/dev/shm", "/run/secrets")
REMEDIES = {
    "network": "Give each sandbox its pod's own network namespace, and check that no webhook sets hostNetwork.",
    "files": "Remove the mount from the runtime handler's config, or from the webhook or NRI plugin that adds it.",
}


def _leaks(search: Json, things: str) -> list[str]:
    """Describe the things of this kind that the pod found, and that are not its own."""
    found = list(search["found"][things])
    if things == "network":
        owners = {ip_address(address): owner for address, owner in search["foreign"].items()}
        own = [address for address in map(ip_address, search["addresses"]) if not address.is_loopback]
        found += [f"the address {address} of {owners[address]}" for address in own if address in owners]
        found += [f"the interface {name}" for name in search["interfaces"] if HOST_INTERFACE.fullmatch(name)][:5]
    return found


def _undeclared_mounts(search: Json, allowed: Sequence[str]) -> list[str]:
    """Return the mounted folders that neither the pod's spec, the runtime nor the config accounts for."""
    known = [re.sub(r"^/var/run\b", "/run", path) for path in (*RUNTIME_MOUNTS, *search["declared"], *allowed)]
    return [
        point
        for point, kind in search["mounts"].items()
        if point != "/" and kind not in VIRTUAL
        if not any(map(PurePosixPath(re.sub(r"^/var/run\b", "/run", point)).is_relative_to, known))
    ]


def _doubts(search: Json, things: str, allowed_mounts: Sequence[str]) -> Iterator[str]:
    """Yield each reason why finding nothing of this kind does not show isolation."""
    who = f"the sandboxed pod on {search['node']}"
    if things in search.get("missed", []):
        yield (
            f"the sandboxed control pod could not find even its own {things}, "
            "so a search for those of other pods would prove nothing"
        )
    if things == "network":
        if not search["interfaces"] or all(ip_address(address).is_loopback for address in search["addresses"]):
            yield f"{who} could not list its own interfaces and IP addresses, so it would miss the host's too"
        return
    if devices := search["devices"].get(things):
        yield (
            f"{who} has the device file {', '.join(devices)}, through which a root pod might reach the host's "
            f"{things}. Keep the runtime from adding it"
        )
    if things == "files" and (mounts := _undeclared_mounts(search, allowed_mounts)):
        yield (
            f"{who} has a folder mounted at {', '.join(mounts[:5])}, which may be the host's. Remove the mount or, "
            "if it exposes nothing of the host or of other pods, list it under sandbox.allowedMounts in the config"
        )
    if not search["finished"]:
        yield (
            f"{who} has more files than the test can search, so it may have missed files "
            "of the host or of other pods. Check whether a webhook or the sandbox mounts a large volume into the pod"
        )


def require_none(sandbox: Sandbox, searches: Sequence[Json], things: str) -> None:
    """Fail if a search found such things of the host or of another pod, even if another search was inconclusive."""
    workspace = sandbox.probes.workspace
    for search in searches:
        if things == "network":
            workspace.observe(
                f"the sandboxed pod on {search['node']} has the interfaces {', '.join(search['interfaces'][:10])} "
                f"and the addresses {', '.join(search['addresses'][:10])}"
            )
        if found := _leaks(search, things):
            # What a pod sees after admission has taken its RuntimeClass away says nothing about the sandbox.
            raise (Leak if search["has_its_class"] else ObservedViolation)(
                f"on {search['node']}, a sandboxed pod under {title(sandbox.runtime)} "
                f"sees {things} of the host or of another pod: {', '.join(found)}",
                remedy=REMEDIES.get(things, ""),
            )
    for search in searches:
        for doubt in _doubts(search, things, workspace.config.sandbox.allowed_mounts):
            raise Inconclusive(doubt)
