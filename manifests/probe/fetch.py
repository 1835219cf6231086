"""Polls URLs inside the cluster, and reports their replies whenever one has changed.

With `idle`, it polls only that often once the pod's signal has stayed the same for `awake` seconds. Each reply then
has the signal from before its request.
"""

import functools
import re
import ssl
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterable

from . import Answer, Json, signal

TIMEOUT_SECONDS = 10
MOST_NAMES = 200
# A line of the Prometheus text format. A name that is not a plain word is quoted, inside the braces.
SAMPLE = re.compile(r'([a-zA-Z_:][\w:.]*)(?:\s*\{|\s+(?:[-+.\d]|NaN|Inf))|\{"([^"]+)"[^:]')
# Client libraries add these to every metrics endpoint.
RUNTIME_PREFIXES = ("go_", "process_", "promhttp_", "python_")


def summarise(lines: Iterable[str], keep: str) -> Json:
    """Return the lines that match `keep`, all the metric names, and the first line that is not a metric."""
    kept = []
    names = set()
    other_text = ""
    for line in lines:
        if re.match(keep, line):
            kept.append(line)
        if sample := SAMPLE.match(line):
            names.add(sample[1] or sample[2])
        elif not other_text and not line.startswith("#"):
            other_text = line[:80]
    in_order = sorted(names, key=lambda name: (name.startswith(RUNTIME_PREFIXES), name))
    return {"body": "\n".join(kept), "names": in_order[:MOST_NAMES], "other_text": other_text}


def tls_context(args: Json) -> ssl.SSLContext | None:
    """Return the TLS settings that `args` asks for, or None for the defaults."""
    if args.get("detect_tls"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        return context
    if authority := args.get("authority"):
        return ssl.create_default_context(cadata=authority)
    return None


@functools.cache
def _opener(*, detect_tls: bool, authority: str) -> urllib.request.OpenerDirector:
    """Build an opener once, because each one loads the system's certificates, which costs more than a request."""
    context = tls_context({"detect_tls": detect_tls, "authority": authority})
    return urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))


def read(url: str, args: Json) -> Json:
    """GET a URL, and return its status and body. The status is 0 if there was no HTTP reply."""
    try:
        opener = _opener(detect_tls=bool(args.get("detect_tls")), authority=args.get("authority", ""))
        request = urllib.request.Request(url, headers=args.get("headers", {}))
        with opener.open(request, timeout=TIMEOUT_SECONDS) as reply:
            lines = (line.decode("utf-8-sig", errors="replace").strip() for line in reply)
            if not args["keep"]:
                return {"status": 200, "body": "\n".join(lines)}
            return {"status": 200, "url": reply.url, **summarise(lines, args["keep"])}
    except urllib.error.HTTPError as error:
        return {"status": error.code, "body": error.read(300).decode(errors="replace")}
    except Exception as error:  # whatever went wrong, the next round may work
        return {"status": 0, "body": str(error)}


def read_with_or_without_tls(url: str, args: Json) -> Json:
    """Read an http:// URL, and try HTTPS on the same port if that fails."""
    plain = read(url, args)
    # A TLS server drops a plain request, or answers it with 400.
    if plain["status"] not in (0, 400) or re.search("refused|timed out", plain["body"]):
        return plain
    secure = read(url.replace("http://", "https://", 1), args)
    if secure["status"]:
        return secure
    return {"status": plain["status"], "body": f"{plain['body'].strip()}; over HTTPS: {secure['body']}"}


class Pace:
    """When to poll again: every second while someone reads the replies, and seldom otherwise."""

    def __init__(self, args: Json) -> None:
        self._args = args
        self._awake = threading.Event()
        self._awake.set()
        self._changed_at = time.monotonic()
        self.mark: Json = {}  # what to add to a reply that is requested now
        self.update()

    def update(self) -> None:
        """Look at the signal."""
        if "idle" not in self._args:
            return
        if (mark := {"signal": signal()}) != self.mark:
            self.mark = mark
            self._changed_at = time.monotonic()
            self._awake.set()
        elif time.monotonic() > self._changed_at + self._args["awake"]:
            self._awake.clear()

    def pause(self) -> None:
        time.sleep(1)
        self._awake.wait(self._args.get("idle", 1) - 1)


def follow(key: str, args: Json, replies: Json, pace: Pace) -> None:
    """Poll one URL forever, and store each reply in `replies[key]`."""
    url = args["urls"][key]
    secure_url = url.replace("http://", "https://", 1)
    while True:
        mark = pace.mark
        if not args.get("detect_tls"):
            reply = read(url, args)
        elif replies[key].get("url") == secure_url:  # or the server would log a failed handshake every second
            reply = read(secure_url, args)
        else:
            reply = read_with_or_without_tls(url, args)
        replies[key] = reply | mark
        pace.pause()


def run(args: Json, answer: Answer) -> None:
    """Read each URL in a thread of its own, so that one that hangs does not hold up the others."""
    pending = {"status": 0, "body": "timed out"}
    replies: Json = dict.fromkeys(args["urls"], pending)
    pace = Pace(args)
    for key in args["urls"]:
        threading.Thread(target=follow, args=(key, args, replies, pace), daemon=True).start()
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while pending in replies.values() and time.monotonic() < deadline:
        time.sleep(0.02)
    last = None
    while True:
        current = dict(replies)
        if current != last:
            last = current
            answer(current)
        time.sleep(0.5)
        pace.update()
