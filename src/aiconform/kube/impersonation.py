"""Sends some of a scenario's requests as another user."""

import re
from collections.abc import Iterator
from typing import Any

from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json

SELF_REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


def username_of(cluster: Cluster) -> str:
    """Return who the API server takes a client for, as `kubectl auth whoami` does."""
    return str(cluster.create(SELF_REVIEWS, {"metadata": {}})["status"]["userInfo"]["username"])


class SplitClient(Cluster):
    """A client that sends the requests that match a pattern as a user, and the rest as the runner."""

    def __init__(self, runner: Cluster, user: Cluster, as_user: re.Pattern[str]) -> None:
        """`as_user` must match the whole of a method and a path, such as "GET /api/v1/nodes"."""
        self.context = runner.context
        self.server = runner.server
        self.retry_seconds = runner.retry_seconds
        self.outages = runner.outages
        self._runner = runner
        self._user = user
        self._as_user = as_user

    def _sender(self, method: str, path: str) -> Cluster:
        return self._user if self._as_user.fullmatch(f"{method} {path}") else self._runner

    def _send(self, method: str, path: str, *rest: Any) -> bytes:
        return self._sender(method, path)._send(method, path, *rest)

    def text_once(self, path: str, **query: str | int) -> str:
        return self._sender("GET", path).text_once(path, **query)

    def watch(self, path: str, **query: str) -> Iterator[Json]:
        return self._sender("GET", path).watch(path, **query)
