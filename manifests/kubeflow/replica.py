"""One replica of a training job. It finds its peers as TensorFlow or PyTorch would, and trades a nonce with them."""

import contextlib
import json
import os
import socket
import sys
import threading
import time

nonce, env = sys.argv[1], os.environ
met: set[int] = set()


def say(**state: object) -> None:
    print("aiconform", nonce, json.dumps(state), flush=True)


def settings() -> tuple[str, int, int, list[str]]:
    """Their source, this replica's rank, the job's size, and by rank the addresses that are given."""
    if "TF_CONFIG" in env:
        config = json.loads(env["TF_CONFIG"])
        return "TF_CONFIG", config["task"]["index"], len(config["cluster"]["worker"]), config["cluster"]["worker"]
    prefix, rank, size = ("", "RANK", "WORLD_SIZE") if "RANK" in env else ("PET_", "PET_NODE_RANK", "PET_NNODES")
    master = f"{env[prefix + 'MASTER_ADDR']}:{env[prefix + 'MASTER_PORT']}"
    return f"{prefix}MASTER_ADDR", int(env[rank]), int(env[size]), [master]


def greet(link: socket.socket) -> int | None:
    with link:
        link.settimeout(30)
        link.sendall(f"{nonce} {rank}\n".encode())
        heard, _, peer = link.makefile(errors="replace").readline().partition(" ")
    return int(peer) if heard == nonce else None


def is_unresolved(error: OSError) -> bool:
    """Only while DNS itself works. The error's code does not tell: with no upstream, a missing name is a failure."""
    try:
        return isinstance(error, socket.gaierror) and bool(socket.getaddrinfo("kubernetes.default.svc", 443))
    except OSError:
        return False


def listen(port: int) -> None:
    both = socket.has_dualstack_ipv6()
    server = socket.create_server(("", port), family=socket.AF_INET6 if both else socket.AF_INET, dualstack_ipv6=both)
    while len(met) < size - 1:
        with contextlib.suppress(OSError):
            if (peer := greet(server.accept()[0])) is not None:
                met.add(peer)


try:
    source, rank, size, addresses = settings()
except (KeyError, ValueError) as error:
    say(unset=repr(error))
    sys.exit(1)
place = {"source": source, "rank": rank, "size": size}
say(**place, waiting="has heard from no peer")
listeners = [threading.Thread(target=listen, args=[int(a.rpartition(":")[2])]) for a in addresses[rank : rank + 1]]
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
            say(**place, waiting=f"cannot reach {address}: {error}", unresolved=is_unresolved(error))
        time.sleep(0.5)
for listener in listeners:
    listener.join()
say(**place, met=sorted({*met, *called}))
