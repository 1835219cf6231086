"""Asks for streamed replies, or sends large prompts: first straight to the model servers, then through a gateway.

The result of each request has a `server`, and a `problem` of one of these kinds if it went wrong:
`lost` (no model server answered), `held`, `altered`, or `stalled` (the model server itself made no token).
"""

import contextlib
import json
import os
import statistics
import time
from collections.abc import Generator
from http.client import HTTPException

from . import Answer, Json
from .serve import digest, token
from .traffic import STRANGER, Client, await_route, chat, find_gateway, why_no_reply


def large_prompt(args: Json, address: str) -> Json:
    """Send a request whose body has exactly `bytes` bytes, and compare the prompt with what the server received."""
    message = {"role": "user", "content": ""}
    request = chat(messages=[message])
    length = args["bytes"] - len(json.dumps(request))
    message["content"] = os.urandom(length).hex(" ", 3)[:length]  # random, so that no part can stand in for another
    with contextlib.closing(Client(args, address, args["patience"])) as client:
        server, reply = client.exchange(args["path"], request)
    if not reply:
        return {"problem": "lost", "server": server}
    if reply.get("prompt") != digest([message]):
        return {"problem": "altered", "server": server}
    return {"server": server}


def events(args: Json, client: Client, request: Json) -> Generator[str, None, None]:
    """Send the request, and yield the data of each server-sent event as it arrives, or else the HTTP error."""
    with client.post(args["path"], request) as response:
        if response.status != 200:
            yield f"HTTP {response.status}"
            return
        while line := response.readline(65536):
            if line.startswith(b"data:"):
                yield line.removeprefix(b"data:").strip().decode(errors="replace")


def release(args: Json, server: str, nonce: str, count: int) -> int | None:
    """Tell a server, directly, to make `count` more tokens. Return how many it had made, or None if it is silent."""
    with contextlib.closing(Client(args, args["direct"][server], args["patience"])) as client:
        return client.exchange("/next", {"user": nonce, "count": count})[1].get("made")


def read_stream(args: Json, client: Client, request: Json, result: Json) -> str:
    """Read a reply, and release each token once the one before has arrived. Return the kind of problem, or ""."""
    released = time.monotonic()
    with contextlib.closing(events(args, client, request)) as arriving:
        for data in arriving:
            number = len(result["delays"])
            if data == "[DONE]" and number == args["tokens"]:
                return ""
            try:
                event = json.loads(data)
                is_ours = (event["id"], event["run"]) == (request["user"], args["run"])
                is_next = is_ours and event["choices"][0]["delta"]["content"] == token(request["user"], number)
            except (ValueError, LookupError, TypeError):
                is_next = False
            if not is_next:
                result["instead"] = data[:200]
                return "lost" if data.startswith("HTTP ") else "altered"
            result["server"] = event["backend"]
            result["delays"].append(time.monotonic() - released)
            released = time.monotonic()
            if release(args, event["backend"], request["user"], 1) is None:
                return "stalled"
    result["instead"] = "the end of the reply"
    return "altered"


def stream(args: Json, address: str) -> Json:
    """Ask for a streamed reply. No token is made before the last has arrived, so a gateway that buffers gets stuck."""
    request = chat(stream=True, max_tokens=args["tokens"])
    result: Json = {"server": STRANGER, "delays": []}
    with contextlib.closing(Client(args, address, args["patience"])) as client:
        try:
            problem = read_stream(args, client, request, result)
        except (OSError, HTTPException) as error:
            result["instead"] = why_no_reply(error)
            problem = "held" if isinstance(error, TimeoutError) else "lost"
    delays = result.pop("delays")
    result |= {"received": len(delays), "delay": statistics.median(delays or [0])}
    if not problem:
        return result
    made = {server: release(args, server, request["user"], args["tokens"]) or 0 for server in args["direct"]}
    result["made"] = max(made.values())
    if result["made"]:
        result["server"] = max(made, key=made.__getitem__)
    if problem == "held" and result["made"] <= result["received"]:
        problem = "stalled" if result["made"] else "lost"
    if problem == "lost":
        result["server"] = result["instead"]
    return result | {"problem": problem}


def measure(args: Json) -> Json:
    """Send the control to each server, and then `count` requests through the gateway."""
    found = find_gateway(args)
    if not (address := found.get("address")):
        return found
    await_route(args, address)
    send = stream if "tokens" in args else large_prompt
    controls = [send(args, direct) for direct in args["direct"].values()]
    results: list[Json] = []
    if not any("problem" in control for control in controls):
        end = time.monotonic() + args["sample_seconds"]
        while len(results) < args["count"] and time.monotonic() < end:
            results.append(send(args, address))
            if results[-1].get("problem", "lost") != "lost":  # one is enough, and each may take long
                break
    return found | {"controls": controls, "results": results}


def run(args: Json, answer: Answer) -> None:
    answer(measure(args))
