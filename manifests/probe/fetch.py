"""Keeps reading URLs inside the cluster, and answers whenever what they give has changed."""

import re
import ssl
import time
import urllib.error
import urllib.request

from . import Answer, Json


def read(url: str, orders: Json) -> Json:
    handlers: list[urllib.request.BaseHandler] = [urllib.request.ProxyHandler({})]
    try:
        if authority := orders.get("authority"):
            handlers.append(urllib.request.HTTPSHandler(context=ssl.create_default_context(cadata=authority)))
        request = urllib.request.Request(url, headers=orders.get("headers", {}))
        with urllib.request.build_opener(*handlers).open(request, timeout=10) as reply:
            lines = reply.read().decode(errors="replace").splitlines()
        return {"status": 200, "body": "\n".join(line for line in lines if re.match(orders["keep"], line))}
    except urllib.error.HTTPError as error:
        return {"status": error.code, "body": error.read(300).decode(errors="replace")}
    except Exception as error:  # whatever went wrong, the next round may work
        return {"status": 0, "body": str(error)}


def run(orders: Json, answer: Answer) -> None:
    last = None
    while True:
        if (now := {key: read(url, orders) for key, url in orders["urls"].items()}) != last:
            answer(last := now)
        time.sleep(1)
