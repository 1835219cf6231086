"""One replica of a training job. It finds its peers as TensorFlow or PyTorch would, and exchanges a nonce with them."""

import contextlib
import json
import os
import socket
import sys
import threading
import time

nonce = sys.argv[1]
env = os.environ
met: set[int] = set()  # the ranks of the peers that have connected to this replica


def say(**state: object) -> None:
    """Print a result to the log, where aiconform reads it."""
    print("aiconform", nonce, json.dumps(state), flush=True)


def settings() -> tuple[str, int, int, list[str]]:
    """Return the variable that the operator set, this replica's rank, the job's size, and the addresses by rank."""
    if "TF_CONFIG" in env:
        config = json.loads(env["TF_CONFIG"])
        return "TF_CONFIG", config["task"]["index"], len(config["cluster"]["worker"]), config["cluster"]["worker"]
    prefix, rank, size = ("", "RANK", "WORLD_SIZE") if "RANK" in env else ("PET_", "PET_NODE_RANK", "PET_NNODES")
    master = f"{env[prefix + 'MASTER_ADDR']}:{env[prefix + 'MASTER_PORT']}"
    return f"{prefix}MASTER_ADDR", int(env[rank]), int(env[size]), [master]


def greet(connection: socket.socket) -> int | None:
    """Exchange the nonce with a peer. Return the peer's rank, or None if it sent another nonce."""
    with connection:
        connection.settimeout(30)
        connection.sendall(f"{nonce} {rank}\n".encode())
        received, _, peer = connection.makefile(errors="replace").readline().partition(" ")
    return int(peer) if received == nonce else None


def is_unresolved(error: OSError) -> bool:
    """Return whether a name failed to resolve although cluster DNS works.

    The error code cannot show that: with no upstream DNS server, a missing name is reported as a server failure.
    """
    try:
        return isinstance(error, socket.gaierror) and bool(socket.getaddrinfo("kubernetes.default.svc", 443))
    except OSError:
        return False


def listen(port: int) -> None:
    """Accept connections until every other replica has connected."""
    is_dual_stack = socket.has_dualstack_ipv6()
    server = socket.create_server(
        ("", port), family=socket.AF_INET6 if is_dual_stack else socket.AF_INET, dualstack_ipv6=is_dual_stack
    )
    while len(met) < size - 1:
        with contextlib.suppress(OSError):
            peer = greet(server.accept()[0])
            if peer is not None:
                met.add(peer)


try:
    source, rank, size, addresses = settings()
except (KeyError, ValueError) as error:
    say(unset=repr(error))
    sys.exit(1)
identity = {"source": source, "rank": rank, "size": size}
say(**identity, waiting="has not connected with any other replica")
own_addresses = addresses[rank : rank + 1]  # empty for a PyTorch worker, since only the master listens
listeners = [threading.Thread(target=listen, args=[int(own.rpartition(":")[2])]) for own in own_addresses]
for listener in listeners:
    listener.start()
called = []
for peer, address in enumerate(addresses):
    host, _, port = address.rpartition(":")
    while peer != rank and peer not in called:
        try:
            if greet(socket.create_connection((host, int(port)), 5)) == peer:
                called.append(peer)
        except OSError as error:
            say(**identity, waiting=f"cannot reach {address}: {error}", unresolved=is_unresolved(error))
        time.sleep(0.5)
for listener in listeners:
    listener.join()
say(**identity, met=sorted({*met, *called}))
