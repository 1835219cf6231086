"""One worker of a gang. The first listens and the others connect, and each exits when aiconform signals it."""

import contextlib
import os
import socket
import sys
import time

from . import Answer, Json, signals


def listen(port: int) -> socket.socket:
    """Return a socket that listens on IPv4, and on IPv6 too where that is available."""
    is_dual_stack = socket.has_dualstack_ipv6()
    return socket.create_server(
        ("", port), family=socket.AF_INET6 if is_dual_stack else socket.AF_INET, dualstack_ipv6=is_dual_stack
    )


def run(args: Json, answer: Answer) -> None:
    is_first = not args["peer"] or os.environ.get("JOB_COMPLETION_INDEX") == "0"  # a Job's pods get the same args
    listener = listen(args["port"]) if is_first else None
    answer({"met": False})
    nonce = args["nonce"].encode()
    unmet = args.get("size", 2) - 1 if is_first else 1
    while unmet:
        with contextlib.suppress(OSError):
            connection = listener.accept()[0] if listener else socket.create_connection((args["peer"], args["port"]), 1)
            with connection:
                connection.settimeout(30)
                connection.sendall(nonce)
                if connection.recv(len(nonce), socket.MSG_WAITALL) == nonce:
                    unmet -= 1
                    continue
        time.sleep(0.2)
    answer({"met": True})
    next(filter(None, signals()))
    sys.exit()
