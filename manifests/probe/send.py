"""Sends each of the given requests exactly once."""

import socket
import time

from . import Answer, Json, until
from .traffic import ask


def run(orders: Json, answer: Answer) -> None:
    def unreachable() -> str:
        try:
            socket.create_connection((orders["ip"], orders["port"]), 5).close()
        except OSError as error:
            return str(error)
        return ""

    until(time.monotonic() + orders["seconds"], unreachable)
    answer(
        {"replies": [ask(orders, orders["host"], "/v1/chat/completions", **fields) for fields in orders["requests"]]}
    )
