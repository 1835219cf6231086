"""One worker of a gang of two. One listens and the other connects, and each exits once it has received the nonce."""

import contextlib
import os
import socket
import time

from . import Answer, Json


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
    while True:
        with contextlib.suppress(OSError):
            connection = listener.accept()[0] if listener else socket.create_connection((args["peer"], args["port"]), 1)
            with connection:
                connection.settimeout(30)
                connection.sendall(nonce)
                if connection.recv(len(nonce), socket.MSG_WAITALL) == nonce:
                    return answer({"met": True})
        time.sleep(0.2)
