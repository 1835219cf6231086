"""Requests to the API server, as plain dicts. All retries are here."""

import builtins
import json
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tenacity
import urllib3
from kubernetes import client

from aiconform.errors import Inconclusive, UsageError
from aiconform.kube import kubeconfig
from aiconform.kube.connection import CONNECT_SECONDS, Connection
from aiconform.kube.objects import Json
from aiconform.kube.outages import Outages

READ_SECONDS = 30
WATCH_SECONDS = 240
WARM_UP_SECONDS = 5
_BROKEN = (urllib3.exceptions.HTTPError, client.ApiException, OSError)


class ApiError(Inconclusive):
    """A request that was refused or not answered (status 0). It says nothing about a requirement."""

    def __init__(self, request: str, status: int, message: str) -> None:
        super().__init__(f"{request} failed: {message}" + (f" (HTTP {status})" if status else ""))
        self.status, self.message, self.at = status, message, time.monotonic()


def _cause(error: BaseException) -> str:
    while error.__cause__ or error.__context__:
        error = error.__cause__ or error.__context__ or error
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


class Cluster:
    def __init__(
        self, settings: kubeconfig.Access, context: str, retry_seconds: float, scratch: Path | None = None
    ) -> None:
        self._connection = Connection(settings)
        self.retry_seconds = retry_seconds
        self.context = context
        self.server = self._connection.url.url
        self.outages = Outages(scratch)
        self._away_at = -math.inf
        self._outage: ApiError | None = None

    @classmethod
    def connect(
        cls, path: Path | None, context: str | None = None, *, retry_seconds: float, scratch: Path | None = None
    ) -> "Cluster":
        """`retry_seconds` is for how many seconds a request is repeated while the server is away or busy."""
        return cls(*kubeconfig.load(path, context, scratch), retry_seconds, scratch)

    def version(self) -> str:
        """The first request of a command: quick to give up, and needs the credentials to be accepted."""
        try:
            self._send_once("GET", "/api", read_seconds=CONNECT_SECONDS)
            return str(json.loads(self._send_once("GET", "/version", read_seconds=CONNECT_SECONDS))["gitVersion"])
        except ApiError as error:
            problem = "refused the credentials" if error.status in (401, 403) else "cannot be reached"
            raise UsageError(f"the server {self.server} (context {self.context}) {problem}: {error.message}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise UsageError(f"{self.server} (context {self.context}) is not a Kubernetes API server") from error

    def _send_once(
        self,
        method: str,
        path: str,
        query: Json | None = None,
        body: Json | bytes | None = None,
        content_type: str = "application/json",
        read_seconds: float = READ_SECONDS,
    ) -> bytes:
        try:
            response = self._connection.send(method, path, query, body, content_type, read_seconds)
            data: bytes = response.data
        except _BROKEN as error:
            self._away_at = time.monotonic()
            raise ApiError(f"{method} {path}", 0, _cause(error)) from error
        except ValueError:  # its text quotes the header
            raise ApiError(f"{method} {path}", 401, "the token holds a character that HTTP forbids") from None
        if response.status >= 300:
            try:
                message = str(json.loads(data)["message"])
            except (ValueError, KeyError, TypeError):
                message = " ".join(data.decode(errors="replace").split())[:200] or str(response.reason)
            raise ApiError(f"{method} {path}", response.status, message)
        return data

    def _is_transient(self, error: BaseException) -> bool:
        if not isinstance(error, ApiError):
            return False
        # A server that has just started refuses everyone until it has read its accounts and roles.
        is_warming_up = error.status in (401, 403) and time.monotonic() < self._away_at + WARM_UP_SECONDS
        return error.status in (0, 429) or error.status >= 500 or is_warming_up

    def _send(self, method: str, path: str, *rest: Any) -> bytes:
        first: ApiError | None = None

        def attempt() -> bytes:
            nonlocal first
            try:
                return self._send_once(method, path, *rest)
            except ApiError as error:
                # One slow webhook or kubelet is not the server in trouble.
                is_local = path.endswith("/log") or (error.status == 500 and "webhook" in error.message)
                first = first or (error if self._is_transient(error) and not is_local else None)
                raise

        def is_general(error: ApiError) -> bool:
            return error.status == 0 or path.startswith("/api/")  # not an add-on's API

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(self._is_transient),
            # Once it has stayed away, waiting as long again for each request would only hold up the report.
            stop=tenacity.stop_before_delay(0 if self._outage else self.retry_seconds),
            wait=tenacity.wait_exponential(0.2, 3) + tenacity.wait_random(0, 0.3),
            reraise=True,
        )
        is_answered = True
        try:
            return retrying(attempt)
        except ApiError as error:
            is_answered = not self._is_transient(error)
            if not is_answered and first and is_general(error):
                self._outage = self._outage or first
            raise
        finally:
            if is_answered and (ended := self._outage or first):
                self.outages.record(str(ended), ended.at, is_general=bool(self._outage) or is_general(ended))
                self._outage = None

    def _json(self, *request: Any) -> Json:
        return dict(json.loads(self._send(*request)))

    def text(self, path: str, **query: str | int) -> str:
        return self._send("GET", path, query).decode(errors="replace")

    def text_once(self, path: str, **query: str | int) -> str:
        """For where an error is itself an answer."""
        return self._send_once("GET", path, query, read_seconds=2 * CONNECT_SECONDS).decode(errors="replace")

    def get(self, path: str, **query: str) -> Json:
        return self._json("GET", path, query)

    def find(self, path: str) -> Json | None:
        """None only when the server says that it does not exist. Any other error is raised."""
        try:
            return self.get(path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def list(self, path: str, **query: str) -> builtins.list[Json]:
        return builtins.list(self.each(path, **query))

    def each(self, path: str, **query: str) -> Iterator[Json]:
        """For a list that grows with the cluster: only one page is in memory."""
        rest: Json = {}
        while True:
            page = self._json("GET", path, query | {"limit": 500} | rest)
            yield from page["items"] or []
            if not (token := page["metadata"].get("continue")):
                return
            rest = {"continue": token}

    def watch(self, path: str, **query: str) -> Iterator[Json]:
        """The events of one watch, which begins with what exists. It is not retried, and may end at any time."""
        options = query | {"watch": "true", "resourceVersion": "0", "timeoutSeconds": WATCH_SECONDS}
        try:
            with self._connection.send("GET", path, options, None, "application/json", WATCH_SECONDS + 10) as response:
                if response.status >= 300:
                    raise ApiError(f"WATCH {path}", response.status, str(response.reason))
                yield from map(json.loads, response)
        except (*_BROKEN, ValueError) as error:
            raise ApiError(f"WATCH {path}", 0, type(error).__name__) from None

    def create(self, collection: str, obj: Json, *, dry_run: bool = False) -> Json:
        """Names are unique to a run, so an object that exists is ours: a reply was lost, or another worker made it."""
        query = {"fieldValidation": "Strict"} | ({"dryRun": "All"} if dry_run else {})
        began, name = time.monotonic(), obj["metadata"].get("name")
        try:
            return self._json("POST", collection, query, obj)
        except ApiError as error:
            # Admission comes first, so a quota that the lost create used up answers 403.
            may_exist = error.status == 409 or (error.status == 403 and self.outages.last().ended > began)
            if may_exist and name and (existing := self.find(f"{collection}/{name}")):
                return existing
            raise

    def patch(self, path: str, changes: Json) -> Json:
        return self._json("PATCH", path, {"fieldValidation": "Strict"}, changes, "application/merge-patch+json")

    def apply(self, path: str, obj: Json) -> Json:
        query, body = {"fieldManager": "aiconform", "force": True}, json.dumps(obj, ensure_ascii=False).encode()
        return self._json("PATCH", path, query, body, "application/apply-patch+yaml")

    def delete(self, path: str, *, children_first: bool = False, at_once: bool = False) -> None:
        options: Json = {"propagationPolicy": "Foreground" if children_first else "Background"}
        try:
            self._send("DELETE", path, None, options | ({"gracePeriodSeconds": 0} if at_once else {}))
        except ApiError as error:
            if error.status not in (404, 409):  # gone, or already going
                raise
