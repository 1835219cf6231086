"""Lists the pod's interfaces, and exchanges data over those that the pod's own network did not give it."""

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
    found = []
    with contextlib.suppress(OSError), socket.socket() as any_socket:
        found.append(socket.inet_ntoa(fcntl.ioctl(any_socket, SIOCGIFADDR, struct.pack("256s", name.encode()))[20:24]))
    with contextlib.suppress(OSError):
        for address, _, _, scope, _, owner in map(str.split, Path("/proc/net/if_inet6").read_text().splitlines()):
            if owner == name and scope == "00":
                found.append(socket.inet_ntop(socket.AF_INET6, bytes.fromhex(address)))
    return found


def interfaces() -> Json:
    return {
        name: {"mac": (NET / name / "address").read_text().strip(), "addresses": addresses(name)}
        for _, name in socket.if_nameindex()
    }


def counted(name: str) -> list[int]:
    return [int((NET / name / f"statistics/{way}_bytes").read_text()) for way in ("tx", "rx")]


def echo(args: Json) -> None:
    listener = listen(args["port"])
    while True:
        with contextlib.suppress(OSError), listener.accept()[0] as link:
            link.settimeout(10)
            link.sendall(link.makefile("rb").read(args["bytes"])[::-1])


def call(args: Json, name: str, peer: str) -> list[int]:
    """The bytes that left and came by that interface while the peer sent the data back reversed."""
    data, before = (args["nonce"].encode() * args["bytes"])[: args["bytes"]], counted(name)
    with socket.socket(socket.AF_INET6 if ":" in peer else socket.AF_INET) as link:
        link.settimeout(3)
        with contextlib.suppress(PermissionError):  # before Linux 5.7; the routes then decide
            link.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, name.encode())
        link.connect((peer, args["port"]))
        link.sendall(data)
        if link.makefile("rb").read(len(data)) != data[::-1]:
            raise OSError("the reply was not the peer's")

    def rise() -> list[int]:
        return [now - then for now, then in zip(counted(name), before, strict=True)]

    until(time.monotonic() + 5, lambda: "lagging" * (min(rise()) < len(data)))  # some drivers poll their hardware
    return rise()


def exchange(args: Json) -> Json:
    deadline, problem = time.monotonic() + args["seconds"], "there is no second interface"
    while time.monotonic() < deadline:
        for name in interfaces().keys() - set(args["usual"]):
            for peer in args["peers"]:
                try:
                    return {"over": name, "peer": peer, "counted": call(args, name, peer)}
                except OSError as error:
                    problem = f"{peer} by {name}: {error}"
        time.sleep(0.3)
    return {"problem": problem}


def run(args: Json, answer: Answer) -> None:
    answer((exchange(args) if "peers" in args else {}) | {"interfaces": interfaces()})
    echo(args) if "port" in args else signal.pause()
