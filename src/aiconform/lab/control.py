"""PID 1 of the lab's namespaces. When it exits, the kernel removes every lab process, mount and network."""

import contextlib
import os
import socket
import sys
import threading
import time
from pathlib import Path

from aiconform.kube.client import ApiError, Cluster
from aiconform.lab import addons, components
from aiconform.lab.fleet import Fleet
from aiconform.lab.layout import API_PORT, CONTROL_IP, Lab
from aiconform.lab.shell import Services, mount, run


def _pipe(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def _relay(outside: socket.socket) -> None:
    with contextlib.suppress(OSError), outside, socket.create_connection(("127.0.0.1", API_PORT)) as inside:
        for end in (outside, inside):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=_pipe, args=(inside, outside), daemon=True).start()
        _pipe(outside, inside)


def _forward(listener: socket.socket) -> None:
    """Forward each connection to the API server.

    The listener is on the host's loopback. It is the only way into the lab, and needs no host interface or route.
    """
    while True:
        threading.Thread(target=_relay, args=(listener.accept()[0],), daemon=True).start()


def _is_ready(cluster: Cluster) -> bool:
    """Return whether the API server is ready."""
    try:
        cluster.text("/readyz")
    except ApiError:
        return False
    return True


def main(listener: socket.socket) -> None:
    """Set up the lab's network, and keep its programs and nodes running as the active faults require."""
    lab = Lab.from_env()
    os.umask(0o022)
    mount("-t", "tmpfs", "tmpfs", "/run")
    # No default route, so nothing can leave the cluster.
    run("ip", "link", "set", "lo", "up")
    run("ip", "link", "add", "lab", "address", "02:00:00:00:00:01", "type", "bridge")
    run("ip", "address", "add", f"{CONTROL_IP}/24", "dev", "lab")
    run("ip", "link", "set", "lab", "up")
    run("ip", "link", "add", "fast", "up", "type", "bridge")  # the second network, for the simulated network devices
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    threading.Thread(target=_forward, args=(listener,), daemon=True).start()

    servers = Services(lab.logs)
    controllers = Services(lab.logs)
    servers.keep(components.storage_and_api(lab, set()))
    fleet = Fleet(lab)
    fleet.keep()
    addons.install(lab)
    cluster = Cluster.connect(lab.inner_kubeconfig, retry_seconds=0)
    applied = None
    api_is_starting = False
    while True:
        faults = lab.active_faults()
        if servers.keep(components.storage_and_api(lab, faults)):
            api_is_starting = True
        elif api_is_starting:
            api_is_starting = not _is_ready(cluster)
        stopped = components.RESTARTED_WITH_API_SERVER if api_is_starting else set()
        wanted = components.controllers(lab, faults)
        controllers.keep({name: argv for name, argv in wanted.items() if name not in stopped})
        fleet.keep()
        if faults != applied and not api_is_starting:
            lab.applied.write_text(" ".join(["applied:", *sorted(faults)]))
            applied = faults
        time.sleep(0.2)


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))
