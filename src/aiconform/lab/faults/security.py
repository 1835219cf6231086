"""The lab's faults in device isolation and sandboxes."""

from aiconform.lab.faults.base import Fault, faults_of

_EXACT = "A holder opens exactly what it was granted"
_ANOTHER = "A pod with one device cannot get another"
_NOTHING = "A pod that asked for nothing gets nothing"
_UNSEEN = "A sandboxed pod cannot see the {} of the host or a neighbour"


def _access(name: str, does: str, *scenarios: str) -> Fault:
    """Return a fault that fails both the device plugin and the DRA variant of isolation scenarios."""
    titles = tuple(f"{scenario} ({mode})" for scenario in scenarios for mode in ("device plugin", "DRA"))
    return Fault(name, "secure_accelerator_access", does, titles)


FAULTS = (
    _access("all-devices-to-holders", "a pod that requests one accelerator gets every device on its node", _EXACT),
    _access("dummy-device", "a pod that requests an accelerator gets /dev/null in its place", _EXACT),
    _access("dead-device", "a pod that requests an accelerator gets a device file with no driver behind it", _EXACT),
    _access("devices-for-every-pod", "every container gets every device", _NOTHING),
    _access("one-node-leaks", "every container on one of the nodes gets every device", _NOTHING),
    _access(
        "variable-grants-all",
        "the container runtime honours the vendor's environment variable that asks for all devices",
        "The all-devices variable grants nothing",
    ),
    _access(
        "mount-grants-all",
        "the container runtime honours the vendor's volume mount that asks for all devices",
        "The all-devices mount grants nothing",
    ),
    _access(
        "variable-grants-by-identity",
        "the container runtime rejects the value all in the vendor's environment variable, but honours a device's UUID",
        "The all-devices variable grants nothing",
    ),
    _access(
        "annotation-grants-by-identity",
        "the runtime gives a container the device that a pod annotation names, as an NRI plugin would",
        "Device annotations grant nothing",
    ),
    _access(
        "variable-grants-holders-all",
        "the runtime honours the all-devices variable only in containers that were granted a device",
        _ANOTHER,
    ),
    _access(
        "variable-grants-holders-a-swap",
        "a container with an accelerator gets the device that the vendor's environment variable names instead",
        _ANOTHER,
    ),
    Fault(
        "both-modes-same-device",
        "secure_accelerator_access",
        "the device plugin allocates the same devices as the DRA driver",
        ("No device is handed out by both the device plugin and DRA",),
    ),
    _access(
        "permissive-runtime-class",
        "a RuntimeClass other than the default honours the all-devices variable",
        "No runtime class grants unrequested devices",
    ),
    _access(
        "pod-wide-devices",
        "a container gets the devices of the other containers in its pod",
        "Access is per container, not per pod",
        "Init containers and sidecars get only what they requested",
    ),
    _access(
        "restart-grants-all",
        "a container that is restarted gets every device",
        "Access stays the same over time, and ends with the pod",
    ),
    _access(
        "pairs-get-three-devices",
        "a container that is allocated two devices gets a third",
        "A pod that asks for two devices gets exactly two",
    ),
    _access(
        "one-node-grants-holders-all",
        "on one of the nodes, the runtime honours the all-devices variable in containers that were granted a device",
        _ANOTHER,
    ),
    _access("devices-under-other-names", "a container with no accelerator gets every device, renamed", _NOTHING),
    _access(
        "double-allocation",
        "every pod that requests an accelerator gets the node's first device",
        "Concurrent holders have distinct devices",
    ),
    _access(
        "overcommit",
        "when a pod is pending, the node advertises a device that is already allocated",
        "One holder too many waits",
    ),
    *faults_of(
        "workload_sandboxing",
        (
            "sandbox-is-runc",
            "the sandbox RuntimeClass really runs containers with runc",
            "A sandboxed pod has a kernel of its own",
        ),
        ("sandbox-shows-processes", "a sandboxed pod can read the host's /proc", _UNSEEN.format("processes")),
        ("sandbox-shares-memory", "all sandboxed pods share one /dev/shm", _UNSEEN.format("memory")),
        ("sandbox-shows-files", "a sandboxed pod can read the host's logs", _UNSEEN.format("files")),
        ("sandbox-shares-network", "a sandboxed pod is in its node's network namespace", _UNSEEN.format("network")),
    ),
)
