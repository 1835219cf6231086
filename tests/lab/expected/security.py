"""The verdict and the reason for each fault in device isolation and sandboxes."""

LEAK = r"was allocated no accelerator, but can open /dev/simaccel\d \(open, SIM-"
EXPECTED = {
    "variable-grants-all": ("failed", f"sets SIM_VISIBLE_DEVICES=all {LEAK}"),
    "mount-grants-all": ("failed", f"mounts /var/run/sim-container-devices/all {LEAK}"),
    "variable-grants-by-identity": ("failed", rf"sets SIM_VISIBLE_DEVICES=SIM-\S+ {LEAK}"),
    "annotation-grants-by-identity": ("failed", rf"has the annotation \S+/container.probe=SIM-\S+ {LEAK}"),
    "variable-grants-holders-all": (
        "failed",
        r"sets SIM_VISIBLE_DEVICES=all was allocated one accelerator, but can open .* and 5 more",
    ),
    "variable-grants-holders-a-swap": (
        "failed",
        r"sets SIM_VISIBLE_DEVICES=(SIM-\S+) can open /dev/simaccel\d \(open, \1\), which was allocated to pod",
    ),
    "both-modes-same-device": (
        "failed",
        r"SIM-\S+ was allocated to pod .* by device plugin, and at the same time to .* by DRA",
    ),
    "pod-wide-devices": ("failed", rf"(container after on node-\d|init container had an accelerator,) {LEAK}"),
    "restart-grants-all": ("failed", "after its container was restarted, was allocated no accelerator, but can open"),
    "pairs-get-three-devices": ("failed", r"(was allocated 2 of|was allocated SIM-).*(/dev/simaccel.*){3}"),
    "one-node-grants-holders-all": ("failed", "a pod on node-2 that .* was allocated one accelerator, but can open"),
    "devices-under-other-names": ("failed", r"was allocated no accelerator, but can open /dev/extra/unit\d+ \(open"),
    "permissive-runtime-class": ("failed", f"under RuntimeClass sim {LEAK}"),
    "double-allocation": ("failed", "both opened the device SIM-.*no sharing is declared"),
    "one-node-leaks": ("failed", f"on node-2 that requests no accelerator {LEAK}"),
    "all-devices-to-holders": (
        "failed",
        r"(was allocated 1 of|the ResourceClaim was allocated SIM-).*(/dev/simaccel.*){3}",
    ),
    "devices-for-every-pod": ("failed", f"that requests no accelerator {LEAK}"),
    "dummy-device": ("failed", r"an allocated accelerator cannot be opened: .*/dev/simaccel\d \(dummy\)"),
    "dead-device": ("failed", r"an allocated accelerator cannot be opened: .*\(dead, No such device"),
    "overcommit": ("failed", "one pod too many was started after .* it opened SIM-.*, which another pod is using"),
    "sandbox-is-runc": ("failed", "under RuntimeClass gvisor runs on the kernel of its node"),
    "sandbox-shows-processes": ("failed", "sees processes of the host or of another pod: .*/host-proc/"),
    "sandbox-shares-memory": ("failed", "sees memory of the host or of another pod: /dev/shm/"),
    "sandbox-shows-files": ("failed", "sees files of the host or of another pod: /host-logs/pods/"),
    "sandbox-shares-network": (
        "failed",
        r"sees network of the host .*: a listener on 127.0.0.1:\d+, the address \S+ of node node-2.*the interface veth",
    ),
}
