"""Requests to the API server, as plain dicts. All retries are here."""

import builtins
import json
from pathlib import Path
from typing import Any

import tenacity
import urllib3
from kubernetes import client

from aiconform.errors import Inconclusive, UsageError
from aiconform.kube import kubeconfig
from aiconform.kube.connection import CONNECT_SECONDS, Connection
from aiconform.kube.objects import Json

READ_SECONDS = 30


class ApiError(Inconclusive):
    """A request that was refused or not answered (status 0). It says nothing about a requirement."""

    def __init__(self, request: str, status: int, message: str) -> None:
        super().__init__(f"{request} failed: {message}" + (f" (HTTP {status})" if status else ""))
        self.status, self.message = status, message


def _is_transient(error: BaseException) -> bool:
    return isinstance(error, ApiError) and (error.status in (0, 429) or error.status >= 500)


def _cause(error: BaseException) -> str:
    while error.__cause__ or error.__context__:
        error = error.__cause__ or error.__context__ or error
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


class Cluster:
    def __init__(self, settings: kubeconfig.Access, context: str, patience: float) -> None:
        self._connection = Connection(settings)
        self.patience = patience
        self.context = context
        self.server = self._connection.url.url

    @classmethod
    def connect(
        cls, path: Path | None, context: str | None = None, *, patience: float, scratch: Path | None = None
    ) -> "Cluster":
        """`patience` is for how many seconds a request is repeated while the server is away or busy."""
        return cls(*kubeconfig.load(path, context, scratch), patience)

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
        except (urllib3.exceptions.HTTPError, client.ApiException, OSError) as error:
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

    def _send(self, *request: Any) -> bytes:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            stop=tenacity.stop_before_delay(self.patience),
            wait=tenacity.wait_random_exponential(0.2, 4),
            reraise=True,
        )
        return retrying(self._send_once, *request)

    def _json(self, *request: Any) -> Json:
        return dict(json.loads(self._send(*request)))

    def text(self, path: str, **query: str | int) -> str:
        return self._send("GET", path, query).decode(errors="replace")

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
        page = self._json("GET", path, query | {"limit": 500})
        rest = page["metadata"].get("continue")
        return [*(page["items"] or []), *(self.list(path, **query | {"continue": rest}) if rest else [])]

    def create(self, collection: str, obj: Json, *, dry_run: bool = False) -> Json:
        """Names are unique to a run, so an object that exists is ours: a reply was lost, or another worker made it."""
        query = {"fieldValidation": "Strict"} | ({"dryRun": "All"} if dry_run else {})
        try:
            return self._json("POST", collection, query, obj)
        except ApiError as error:
            if error.status == 409 and (existing := self.find(f"{collection}/{obj['metadata']['name']}")):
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
