"""Waits until a model server accepts connections, and then sends each of the given requests exactly once."""

import socket
import time

from . import Answer, Json, until
from .traffic import ask


def run(args: Json, answer: Answer) -> None:
    def unreachable() -> str:
        try:
            socket.create_connection((args["ip"], args["port"]), 5).close()
        except OSError as error:
            return str(error)
        return ""

    until(time.monotonic() + args["seconds"], unreachable)
    answer({"replies": [ask(args, args["host"], "/v1/chat/completions", **fields) for fields in args["requests"]]})
