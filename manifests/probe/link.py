"""Lists the pod's network interfaces, and exchanges data with another pod over a secondary interface."""

import contextlib
import fcntl
import signal
import socket
import struct
import time
from pathlib import Path

from . import Answer, Json, until
from .meet import listen

SIOCGIFADDR = 0x8915
NET = Path("/sys/class/net")


def addresses(name: str) -> list[str]:
    """Return the interface's IPv4 address and its global IPv6 addresses."""
    found = []
    with contextlib.suppress(OSError), socket.socket() as any_socket:
        found.append(socket.inet_ntoa(fcntl.ioctl(any_socket, SIOCGIFADDR, struct.pack("256s", name.encode()))[20:24]))
    with contextlib.suppress(OSError):
        for address, _, _, scope, _, device in map(str.split, Path("/proc/net/if_inet6").read_text().splitlines()):
            if device == name and scope == "00":
                found.append(socket.inet_ntop(socket.AF_INET6, bytes.fromhex(address)))
    return found


def interfaces() -> Json:
    """Return the MAC address and IP addresses of each interface, by name."""
    return {
        name: {"mac": (NET / name / "address").read_text().strip(), "addresses": addresses(name)}
        for _, name in socket.if_nameindex()
    }


def counted(name: str) -> list[int]:
    """Return the interface's counters of bytes sent and bytes received."""
    return [int((NET / name / f"statistics/{direction}_bytes").read_text()) for direction in ("tx", "rx")]


def echo(args: Json) -> None:
    """Serve forever, sending each client's data back reversed."""
    listener = listen(args["port"])
    while True:
        with contextlib.suppress(OSError), listener.accept()[0] as connection:
            connection.settimeout(10)
            connection.sendall(connection.makefile("rb").read(args["bytes"])[::-1])


def call(args: Json, name: str, peer: str) -> list[int]:
    """Send data to the peer and check its reply. Return the bytes that the interface sent and received meanwhile."""
    data = (args["nonce"].encode() * args["bytes"])[: args["bytes"]]
    before = counted(name)
    with socket.socket(socket.AF_INET6 if ":" in peer else socket.AF_INET) as connection:
        connection.settimeout(3)
        with contextlib.suppress(PermissionError):  # before Linux 5.7, where the routing table decides instead
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, name.encode())
        connection.connect((peer, args["port"]))
        connection.sendall(data)
        if connection.makefile("rb").read(len(data)) != data[::-1]:
            raise OSError("the reply did not match the data that was sent")

    def increase() -> list[int]:
        return [now - then for now, then in zip(counted(name), before, strict=True)]

    # Some drivers update their counters only when they poll the hardware.
    until(time.monotonic() + 5, lambda: "the counters lag" if min(increase()) < len(data) else "")
    return increase()


def exchange(args: Json) -> Json:
    """Try each secondary interface with each address of the peer, until one exchange works or time runs out."""
    deadline = time.monotonic() + args["seconds"]
    problem = "the sending pod has no second interface"
    while time.monotonic() < deadline:
        for name in interfaces().keys() - set(args["usual"]):
            for peer in args["peers"]:
                try:
                    return {"over": name, "peer": peer, "counted": call(args, name, peer)}
                except OSError as error:
                    problem = f"sending to {peer} over interface {name} failed: {error}"
        time.sleep(0.3)
    return {"problem": problem}


def run(args: Json, answer: Answer) -> None:
    result = exchange(args) if "peers" in args else {}
    answer(result | {"interfaces": interfaces()})
    if "port" in args:
        echo(args)
    else:
        signal.pause()
