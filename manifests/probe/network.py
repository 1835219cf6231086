"""Reads the pod's own view of its network, and tries the listeners that aiconform's other pods have started."""

import contextlib
import os
import socket
import struct
import threading

from . import Json

LOOPBACK = "127.0.0.1"
# From the kernel's netlink headers.
RTM_NEWADDR = 20
RTM_GETADDR = 22
DUMP_REQUEST = 0x301
IFA_ADDRESS = 1
IFA_LOCAL = 2
HEADER = struct.Struct("=IHHII")
ADDRESS_HEADER = struct.Struct("=BBBBI")
ATTRIBUTE = struct.Struct("=HH")


def _aligned(length: int) -> int:
    return (length + 3) // 4 * 4


def _address_in(message: bytes) -> str:
    """Return the local address in an RTM_NEWADDR message. On a point-to-point link, IFA_ADDRESS is the peer's."""
    values = {}
    rest = message[ADDRESS_HEADER.size :]
    while len(rest) >= ATTRIBUTE.size:
        length, kind = ATTRIBUTE.unpack_from(rest)
        values[kind] = rest[ATTRIBUTE.size : length]
        rest = rest[_aligned(max(length, ATTRIBUTE.size)) :]
    return socket.inet_ntop(message[0], values.get(IFA_LOCAL) or values[IFA_ADDRESS])


def addresses() -> list[str]:
    """Return the IP addresses of the pod's interfaces, as `ip address` would. This sends no packet."""
    found: list[str] = []
    request = HEADER.pack(HEADER.size + ADDRESS_HEADER.size, RTM_GETADDR, DUMP_REQUEST, 1, 0)
    with contextlib.suppress(OSError), socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as kernel:
        kernel.settimeout(5)
        kernel.sendto(request + bytes(ADDRESS_HEADER.size), (0, 0))
        while rest := kernel.recv(65536):
            while rest:
                length, kind, *_ = HEADER.unpack_from(rest)
                if kind != RTM_NEWADDR:  # the end of the list
                    return found
                with contextlib.suppress(KeyError, ValueError):  # not an IP address
                    found.append(_address_in(rest[HEADER.size : length]))
                rest = rest[_aligned(length) :]
    return found


def interfaces() -> list[str]:
    """Return the names of the pod's network interfaces."""
    try:
        return [name for _, name in socket.if_nameindex()]
    except OSError:
        return []


def _greet(listener: socket.socket, mark: str) -> None:
    while True:
        with contextlib.suppress(OSError), listener.accept()[0] as connection:
            connection.sendall(mark.encode())


def listen(mark: str, port: int) -> Json:
    """Listen on the loopback address and on an abstract socket. Each answers with `mark`. Return where they are."""
    try:
        tcp = socket.create_server((LOOPBACK, port))
    except OSError:  # taken, perhaps by a pod whose network this one shares
        tcp = socket.create_server((LOOPBACK, 0))
    name = f"{mark}-{os.urandom(4).hex()}"
    abstract = socket.socket(socket.AF_UNIX)
    abstract.bind(f"\0{name}")
    abstract.listen()
    for listener in (tcp, abstract):
        threading.Thread(target=_greet, args=(listener, mark), daemon=True).start()
    return {"port": tcp.getsockname()[1], "abstract": name}


def _answers(family: int, address: str | tuple[str, int], mark: str) -> bool:
    """Return whether the listener is aiconform's. A sidecar in this pod may accept the connection too."""
    with contextlib.suppress(OSError), socket.socket(family) as connection:
        connection.settimeout(5)
        connection.connect(address)
        return connection.recv(len(mark)) == mark.encode()
    return False


def reachable(listeners: list[Json], mark: str) -> list[str]:
    """Describe those of the listeners, as `listen` returned them, that this pod can reach."""
    ports = sorted({listener["port"] for listener in listeners})
    names = [listener["abstract"] for listener in listeners]
    found = [f"a listener on {LOOPBACK}:{port}" for port in ports if _answers(socket.AF_INET, (LOOPBACK, port), mark)]
    return found + [f"the abstract socket @{name}" for name in names if _answers(socket.AF_UNIX, f"\0{name}", mark)]
