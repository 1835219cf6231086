"""Sends requests to the API server, with objects as plain dicts. All retries are here."""

import builtins
import contextlib
import copy
import json
import math
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any, Literal

import tenacity
import urllib3
from kubernetes import client

from aiconform.errors import Inconclusive, UsageError
from aiconform.kube import kubeconfig, list_cache, protobuf, proxies
from aiconform.kube.connection import CONNECT_SECONDS, Connection
from aiconform.kube.objects import Json
from aiconform.kube.outages import Outages

READ_SECONDS = 30
WATCH_SECONDS = 240
WARM_UP_SECONDS = 5  # how long after a restart an API server may answer 401 or 403 to valid credentials
_PAGE = 500
_TRIMMED_PAGE = 2000  # etcd counts the whole collection for each page, and a few fields take little memory
_BACKOFF = tenacity.wait_exponential(0.2, 3) + tenacity.wait_random(0, 0.3)
_LAST_ATTEMPT_SECONDS = 0.1  # how long before the retry timeout the last attempt starts, after a long Retry-After
_CONNECTION_ERRORS = (urllib3.exceptions.HTTPError, client.ApiException, OSError)


# Given a verb, a path and a patch, returns a context manager that surrounds the request.
ChangeObserver = Callable[[Literal["patch", "delete"], str, Json], contextlib.AbstractContextManager[None]]


class ApiError(Inconclusive):
    """A request that got an error status, or no response (status 0). It says nothing about a requirement."""

    def __init__(self, request: str, status: int, message: str, *, retry_after: float = 0) -> None:
        suffix = f" (HTTP {status})" if status else ""
        super().__init__(f"{request} failed: {message}{suffix}")
        self.status = status
        self.message = message
        self.retry_after = retry_after  # the seconds that the server asked us to wait before a retry
        self.at = time.monotonic()


class ProxyError(ApiError):
    """A request that did not get past the proxy. The message names the proxy."""


def _cause(error: BaseException) -> str:
    """Return the text of the innermost error, such as "Connection refused"."""
    while error.__cause__ or error.__context__:
        error = error.__cause__ or error.__context__ or error
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _retry_after(response: Any) -> float:
    """Return the seconds in the Retry-After header of a 429 or 503 response, or 0. A date is ignored."""
    value = response.headers.get("Retry-After", "").strip()
    if response.status in (429, 503) and value.isdecimal():
        return float(value)
    return 0


class Cluster:
    """A client for one cluster's API server. It retries transient errors, and records outages for the waits."""

    observer: ChangeObserver | None = None  # the running scenario's, which records patches and deletions as evidence

    def __init__(
        self, settings: kubeconfig.Access, context: str, retry_seconds: float, scratch: Path | None = None
    ) -> None:
        self._connection = Connection(settings)
        self.retry_seconds = retry_seconds
        self.context = context
        self.server = self._connection.url.url
        self.outages = Outages(scratch)
        self._away_at = -math.inf  # when a connection last failed
        self._outage: ApiError | None = None  # the first error of an outage that has outlasted the retry timeout

    @classmethod
    def connect(
        cls, path: Path | None, context: str | None = None, *, retry_seconds: float, scratch: Path | None = None
    ) -> "Cluster":
        """Return a client for a kubeconfig's context.

        `retry_seconds` is how long a request is retried while the server is unreachable or overloaded.
        `scratch` is a folder in which the processes of one run share the kubeconfig, credentials and outages.
        """
        return cls(*kubeconfig.load(path, context, scratch), retry_seconds, scratch)

    def impersonating(self, username: str) -> "Cluster":
        """Return a client that acts as another user, as `kubectl --as` does."""
        other = copy.copy(self)
        other._connection = self._connection.impersonating(username)
        return other

    def version(self) -> str:
        """Return the server's version. As a command's first request, it checks the credentials and does not retry."""
        try:
            self._send_once("GET", "/api", read_seconds=CONNECT_SECONDS)
            return str(json.loads(self._send_once("GET", "/version", read_seconds=CONNECT_SECONDS))["gitVersion"])
        except ProxyError as error:
            raise UsageError(f"{error.message}; the server is {self.server} (context {self.context})") from error
        except ApiError as error:
            problem = "refused the credentials" if error.status in (401, 403) else "cannot be reached"
            raise UsageError(f"the server {self.server} (context {self.context}) {problem}: {error.message}") from error
        except (ValueError, KeyError, TypeError) as error:
            raise UsageError(f"{self.server} (context {self.context}) is not a Kubernetes API server") from error

    def now(self) -> datetime:
        """Return the time to compare the cluster's timestamps with. For a snapshot, it is when that was taken."""
        return datetime.now(UTC)

    def _send_once(
        self,
        method: str,
        path: str,
        query: Json | None = None,
        body: Json | bytes | None = None,
        content_type: str = "application/json",
        read_seconds: float = READ_SECONDS,
    ) -> bytes:
        """Send one request without retrying, and return the response's body."""
        proxy = self._connection.proxy_title
        try:
            response = self._connection.send(method, path, query, body, content_type, read_seconds)
            data: bytes = response.data
        except _CONNECTION_ERRORS as error:
            self._away_at = time.monotonic()
            if proxy and proxies.is_to_blame(error):
                raise ProxyError(f"{method} {path}", 0, f"cannot connect through {proxy}: {_cause(error)}") from error
            raise ApiError(f"{method} {path}", 0, _cause(error)) from error
        except ValueError:  # its text quotes the Authorization header, so it must not be shown
            raise ApiError(f"{method} {path}", 401, "the bearer token has a character that HTTP forbids") from None
        if proxy and response.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:  # a server without TLS has no tunnel
            raise ProxyError(f"{method} {path}", response.status, f"{proxy} needs a valid login in its URL")
        if response.status >= 300:
            try:
                is_protobuf = data.startswith(protobuf.MAGIC)
                message = protobuf.status_message(data) if is_protobuf else str(json.loads(data)["message"])
            except (ValueError, KeyError, TypeError):
                message = " ".join(data.decode(errors="replace").split())[:200] or str(response.reason)
            raise ApiError(f"{method} {path}", response.status, message, retry_after=_retry_after(response))
        return data

    def _is_transient(self, error: BaseException) -> bool:
        """Return whether a request that failed in this way is worth retrying."""
        if not isinstance(error, ApiError):
            return False
        # A server that has just started rejects everyone until it has loaded its ServiceAccounts and RBAC roles.
        is_warming_up = error.status in (401, 403) and time.monotonic() < self._away_at + WARM_UP_SECONDS
        return error.status in (0, 429) or error.status >= 500 or is_warming_up

    def _retry_delay(self, state: tenacity.RetryCallState) -> float:
        """Return the delay before a retry: the backoff, or the server's Retry-After if that is longer.

        A Retry-After that would outlast the retry timeout is shortened, so that one last attempt still fits.
        """
        error = state.outcome.exception() if state.outcome else None
        requested = error.retry_after if isinstance(error, ApiError) else 0
        remaining = self.retry_seconds - (state.seconds_since_start or 0)
        return max(_BACKOFF(state), min(requested, remaining - _LAST_ATTEMPT_SECONDS))

    def _send(self, method: str, path: str, *rest: Any) -> bytes:
        """Send a request, retrying transient errors. When the server responds again, record the outage."""
        first_error: ApiError | None = None

        def attempt() -> bytes:
            nonlocal first_error
            try:
                return self._send_once(method, path, *rest)
            except ApiError as error:
                # One slow webhook or kubelet is not an outage of the API server.
                is_local = path.endswith("/log") or (error.status == 500 and "webhook" in error.message)
                if not first_error and self._is_transient(error) and not is_local:
                    first_error = error
                raise

        def is_general(error: ApiError) -> bool:
            """Return whether the error concerns the whole API server, and not only an add-on's API."""
            return error.status == 0 or path.startswith("/api/")

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(self._is_transient),
            # Once an outage has outlasted the retry timeout, retrying each later request would only delay the report.
            stop=tenacity.stop_before_delay(0 if self._outage else self.retry_seconds),
            wait=self._retry_delay,
            reraise=True,
        )
        is_answered = True
        try:
            return retrying(attempt)
        except ApiError as error:
            is_answered = not self._is_transient(error)
            if not is_answered and first_error and is_general(error):
                self._outage = self._outage or first_error
            # tenacity's frames refer to the error. That cycle would keep all that the callers hold in memory.
            error.__traceback__ = None
            raise
        finally:
            ended = self._outage or first_error
            if is_answered and ended:
                self.outages.record(str(ended), ended.at, is_general=bool(self._outage) or is_general(ended))
                self._outage = None

    def _json(self, *request: Any) -> Json:
        return dict(json.loads(self._send(*request)))

    def text(self, path: str, **query: str | int) -> str:
        """Return a response that is not JSON, such as a pod's log."""
        return self._send("GET", path, query).decode(errors="replace")

    def text_once(self, path: str, **query: str | int) -> str:
        """Return a response as text, without retrying. Use it where an error is itself the answer."""
        return self._send_once("GET", path, query, read_seconds=2 * CONNECT_SECONDS).decode(errors="replace")

    def get(self, path: str, **query: str) -> Json:
        return self._json("GET", path, query)

    def find(self, path: str) -> Json | None:
        """Return an object, or None if the server answers 404. Any other error is raised."""
        try:
            return self.get(path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def list(self, path: str, **query: str) -> builtins.list[Json]:
        return builtins.list(self.each(path, **query))

    def each(self, path: str, **query: str) -> Iterator[Json]:
        """Yield the objects of a list, keeping one page in memory. Use it for lists that grow with the cluster."""
        cache = list_cache.of(self)
        return cache.each(path, query, self._each) if cache else self._each(path, query)

    def each_with(self, fields: protobuf.Message, path: str, **query: str) -> Iterator[Json]:
        """Do the same as `each`, for very many objects of a built-in kind. They may have only these fields."""
        return self._each(path, list_cache.with_version(query) if list_cache.of(self) else query, fields)

    def _page(self, path: str, query: Json, fields: protobuf.Message | None) -> Json:
        if not fields:
            return self._json("GET", path, query)
        data = self._send("GET", path, query, None, protobuf.CONTENT_TYPE)
        try:
            return protobuf.page_of(data, fields) if data.startswith(protobuf.MAGIC) else dict(json.loads(data))
        except ValueError as error:
            raise ApiError(f"GET {path}", 0, f"the response cannot be read: {error}") from None

    def _each(self, path: str, query: Json, fields: protobuf.Message | None = None) -> Iterator[Json]:
        next_page: Json = {}
        limit = _TRIMMED_PAGE if fields else _PAGE
        while True:
            page = self._page(path, query | {"limit": limit} | next_page, fields)
            yield from page["items"] or []
            token = page["metadata"].get("continue")
            if not token:
                return
            next_page = {"continue": token}

    def watch(self, path: str, **query: str) -> Iterator[Json]:
        """Yield the events of one watch, starting with the existing objects. It may end at any time, with no retry."""
        options = query | {"watch": "true", "resourceVersion": "0", "timeoutSeconds": WATCH_SECONDS}
        try:
            with self._connection.send("GET", path, options, None, "application/json", WATCH_SECONDS + 10) as response:
                if response.status >= 300:
                    raise ApiError(f"WATCH {path}", response.status, str(response.reason))
                yield from map(json.loads, response)
        except (*_CONNECTION_ERRORS, ValueError) as error:
            raise ApiError(f"WATCH {path}", 0, type(error).__name__) from None

    def create(self, collection: str, obj: Json, *, dry_run: bool = False) -> Json:
        """Create an object and return it. If it already exists, return the existing one.

        Names are unique to a run, so an existing object is ours: a response was lost, or another worker created it.
        """
        query = {"fieldValidation": "Strict"}
        if dry_run:
            query["dryRun"] = "All"
        began = time.monotonic()
        name = obj["metadata"].get("name")
        try:
            return self._json("POST", collection, query, obj)
        except ApiError as error:
            # Admission runs before the name check, so if the lost create used up a quota, the retry gets 403.
            may_exist = error.status == 409 or (error.status == 403 and self.outages.last().ended > began)
            if may_exist and name and (existing := self.find(f"{collection}/{name}")):
                return existing
            raise

    def _observed(
        self, verb: Literal["patch", "delete"], path: str, patch: Json
    ) -> contextlib.AbstractContextManager[None]:
        return self.observer(verb, path, patch) if self.observer else contextlib.nullcontext()

    def patch(self, path: str, changes: Json) -> Json:
        """Apply a JSON merge patch, and return the object."""
        with self._observed("patch", path, changes):
            return self._json("PATCH", path, {"fieldValidation": "Strict"}, changes, "application/merge-patch+json")

    def apply(self, path: str, obj: Json) -> Json:
        """Create or update an object by server-side apply, and return it."""
        query = {"fieldManager": "aiconform", "force": True}
        body = json.dumps(obj, ensure_ascii=False).encode()
        return self._json("PATCH", path, query, body, "application/apply-patch+yaml")

    def delete(self, path: str, *, children_first: bool = False, at_once: bool = False, uid: str = "") -> None:
        """Request an object's deletion, without waiting for it.

        `children_first` asks for foreground deletion, and `at_once` for a grace period of zero.
        With `uid`, another object that has since taken the name is left alone.
        """
        options: Json = {"propagationPolicy": "Foreground" if children_first else "Background"}
        if at_once:
            options["gracePeriodSeconds"] = 0
        if uid:
            options["preconditions"] = {"uid": uid}
        with self._observed("delete", path, {}):
            try:
                self._send("DELETE", path, None, options)
            except ApiError as error:
                if error.status not in (404, 409):  # already deleted, being deleted, or it has another UID
                    raise
