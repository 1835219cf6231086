"""PID 1 of a node. It gives the node a private view of the machine, and then runs the node's programs."""

import contextlib
import ctypes
import json
import os
import shlex
import socket
import subprocess
import sys
import time
from pathlib import Path
from string import Template

from aiconform.lab import cgroups
from aiconform.lab.components import flags, python
from aiconform.lab.layout import CONTROL_IP, GROUP_LABEL, MANIFESTS, PAUSE_IMAGE, POD_RANGE, Lab, Node
from aiconform.lab.shell import Services, mount, run
from aiconform.lab.sim import devices

CLONE_NEWCGROUP = 0x02000000
ETC = Path("/run/node")
# The kubelet sets these host-wide or exits, so it is shown files that already hold what it wants.
KUBELET_SYSCTLS = {
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
}


def _isolate_cgroups(lab: Lab, node: Node) -> None:
    """Move into the node's own cgroup, and make that the root of a new cgroup namespace."""
    before = cgroups.hierarchies()
    cgroups.join(cgroups.find(lab), node.name)
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(CLONE_NEWCGROUP):
        raise OSError(ctypes.get_errno(), "cannot make a cgroup namespace")
    run("umount", "--no-mtab", "--lazy", "/sys")
    mount("-t", "sysfs", "sysfs", "/sys")
    cgroups.mount_own_view(before)


def _isolate_files(lab: Lab, node: Node) -> None:
    """Give the node its own /run, /var/log and /var/lib, and keep it from changing the host's sysctls."""
    for folder in ("/run", "/var/log"):
        mount("-t", "tmpfs", "-o", "mode=755", "tmpfs", folder)
    ETC.mkdir()
    private = lab.state / node.name
    private.mkdir()
    # CI agents often keep their home and checkout under /var/lib.
    needed = [Path(path).resolve() for path in (lab.cache, sys.prefix, sys.base_prefix, __file__)]
    for name in {path.parts[3] for path in needed if path.is_relative_to("/var/lib")}:
        (private / name).mkdir()
        mount("--rbind", f"/var/lib/{name}", private / name)
    mount("--rbind", private, "/var/lib")
    for folder in ("/proc/sys/kernel", "/proc/sys/vm"):
        mount("--bind", "-o", "ro", folder, folder)
    for name, value in KUBELET_SYSCTLS.items():
        shown = ETC / name.replace("/", ".")
        shown.write_text(f"{value}\n")
        mount("--bind", shown, f"/proc/sys/{name}")
    mount("--make-rshared", "/")


def _connect(node: Node) -> None:
    """Wait for the node's network interfaces, and configure them."""
    socket.sethostname(node.name)
    while not Path("/sys/class/net/eth0").exists():
        time.sleep(0.02)
    run("ip", "link", "set", "lo", "up")
    run("ip", "address", "add", f"{node.ip}/24", "dev", "eth0")
    run("ip", "link", "set", "eth0", "up")
    run("ip", "route", "add", "default", "via", CONTROL_IP)
    run("ip", "link", "add", "fast", "up", "type", "bridge")
    run("ip", "link", "set", "eth1", "master", "fast", "up")
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")


def _configure(lab: Lab, node: Node) -> None:
    """Write the configs of containerd, the kubelet and CNI, and a wrapper script for each runtime handler."""
    values = {"pod_range": node.pod_range, "pause": PAUSE_IMAGE, "dns": CONTROL_IP}
    values |= {"cni": str(lab.programs / "lib/cni"), "ca": str(lab.pki / "ca.crt")}
    quoted = {key: json.dumps(value, ensure_ascii=False) for key, value in values.items()}
    for name in ("containerd.toml", "kubelet.yaml", "cni.conflist"):
        (ETC / name).write_text(Template((MANIFESTS / name).read_text()).substitute(quoted))
    hook = shlex.join([sys.executable, "-IS", str(Path(__file__).parent / "sim/runtime.py"), str(lab.faults)])
    delay = 4 if lab.has("stock-timing") else 0
    for handler, file in {"runc": "runtime.sh", "sim": "runtime.sh", "runsc": "gvisor.sh"}.items():
        path = ETC / f"runtime-{handler}"
        script = Template((MANIFESTS / file).read_text())
        path.write_text(
            script.safe_substitute(hook=hook, handler=handler, faults=shlex.quote(str(lab.faults)), delay=delay)
        )
        path.chmod(0o755)


def _reap_orphans() -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def main(node: Node) -> None:
    """Set up the node, and keep containerd, the kubelet, kube-proxy and the simulated drivers running."""
    lab = Lab.from_env()
    _isolate_cgroups(lab, node)
    _isolate_files(lab, node)
    _connect(node)
    _configure(lab, node)
    if lab.has_accelerators(node):
        devices.attach(lab, node)

    services = Services(lab.logs, f"{node.name}-")
    wanted = {"containerd": ["containerd", *flags(config=ETC / "containerd.toml")]}
    services.keep(wanted)
    while subprocess.run(["ctr", "version"], capture_output=True, check=False).returncode:
        time.sleep(0.1)
    for image in [*lab.images.glob("*.tar"), *sorted(lab.loaded_images.iterdir())]:
        run("ctr", "--namespace=k8s.io", "images", "import", image)
    while not lab.applied.exists():  # clients that start before the API server back off for long
        time.sleep(0.05)
    common = flags(kubeconfig=lab.inner_kubeconfig, hostname_override=node.name, oom_score_adj=0)
    proxy = flags(proxy_mode="nftables", cluster_cidr=POD_RANGE, conntrack_max_per_core=0)
    proxy += flags(conntrack_tcp_timeout_established=0, conntrack_tcp_timeout_close_wait=0)
    labels = f"{GROUP_LABEL}={node.group}"
    if lab.has_accelerators(node):
        labels += f",{devices.COUNT_LABEL}={len(devices.for_dra(lab, node) + devices.for_plugin(lab, node))}"
    wanted |= {
        "kubelet": [
            "kubelet",
            *common,
            *flags(config=ETC / "kubelet.yaml", node_ip=node.ip, node_labels=labels),
        ],
        "kube-proxy": ["kube-proxy", *common, *proxy],
    }
    if lab.has_accelerators(node):
        wanted["driver"] = python("sim.driver", str(node.number))
    while True:
        _reap_orphans()
        services.keep(wanted)
        time.sleep(0.5)


if __name__ == "__main__":
    main(Node(int(sys.argv[1]), sys.argv[2]))
