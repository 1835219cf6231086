"""The base of the two clients that a snapshot needs: one that records a cluster, and one that replays a file."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from aiconform.doctor.snapshot.model import Question, Read
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json
from aiconform.kube.outages import Outages

_ATTRIBUTES = ("verb", "group", "resource", "subresource", "name", "namespace")


def read_of(path: str, query: Json) -> Read:
    """Return a request's path and selectors, without its paging."""
    selectors = {key: str(query.get(key) or "") for key in ("labelSelector", "fieldSelector")}
    return Read.model_validate({"path": path, **selectors})


def question_of(review: Json) -> Question:
    """Return what an access review asks."""
    attributes = review["spec"]["resourceAttributes"]
    asked = {key: attributes.get(key, "") for key in _ATTRIBUTES}
    return Question(user=review["spec"].get("user", ""), **asked)


class Reader(Cluster, ABC):
    """A client with no connection of its own. It reads and asks for access reviews, and can change nothing."""

    def __init__(self, context: str, server: str, version: str, taken: datetime) -> None:
        self.context = context
        self.server = server
        self.retry_seconds = 0
        self.outages = Outages()
        self._version = version
        self._taken = taken

    @abstractmethod
    def _read(self, path: str, query: Json) -> bytes:
        """Return the body of the response to a GET."""

    @abstractmethod
    def _is_allowed(self, path: str, review: Json) -> bool:
        """Return the answer to an access review."""

    @abstractmethod
    def check_runner(self, product: str, check: Callable[[], None]) -> None:
        """Raise Inconclusive if the machine that runs the doctor lacks a product's credentials."""

    def version(self) -> str:
        return self._version

    def now(self) -> datetime:
        return self._taken

    def _send(self, method: str, path: str, *rest: Any) -> bytes:
        if path == "/version":
            return json.dumps({"gitVersion": self._version}).encode()
        if method == "GET":
            return self._read(path, rest[0] if rest else {})
        if method != "POST" or not path.endswith("subjectaccessreviews"):
            raise AssertionError(f"aiconform doctor is read-only, but tried to {method} {path}")
        return json.dumps({"status": {"allowed": self._is_allowed(path, rest[1])}}).encode()

    def text_once(self, path: str, **query: str | int) -> str:
        return self.text(path, **query)

    def watch(self, path: str, **query: str) -> Iterator[Json]:
        raise AssertionError(f"aiconform doctor reads once, but tried to watch {path}")
