"""Follows a collection by watch, so that waiting for one of its objects takes few requests and ends at once."""

import threading
import time
from dataclasses import dataclass
from typing import Self

from aiconform.errors import UsageError
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, name_of

# A watch can hang with no sign of it, so what it has said is trusted for no longer than a slow poll's interval.
TRUSTED_SECONDS = 3


@dataclass(frozen=True)
class _Known:
    obj: Json
    is_gone: bool
    at: float


def _version(obj: Json) -> int:
    return int(text) if (text := obj["metadata"].get("resourceVersion", "")).isdigit() else 0


class Informer:
    """It may lag, so it can show that something has happened, and never that something has not."""

    def __init__(self, cluster: Cluster, collection: str, selector: str) -> None:
        self._cluster = cluster
        self._collection = collection
        self._selector = selector
        self._known: dict[str, _Known] = {}  # by UID, since names are used again
        self._wanted: set[str] = set()
        self._lock, self._news, self._is_live = threading.Lock(), threading.Event(), False

    def start(self) -> Self:
        """Begin to watch, in a background thread."""
        threading.Thread(target=self._follow, daemon=True).start()
        return self

    def _follow(self) -> None:
        while True:
            try:
                for event in self._cluster.watch(self._collection, labelSelector=self._selector):
                    if event["type"] in ("ADDED", "MODIFIED", "DELETED"):  # after an ERROR, the server ends it
                        self._is_live = True
                        if self.store(event["object"], is_gone=event["type"] == "DELETED") in self._wanted:
                            self._news.set()
            except ApiError as error:
                if error.status == 403:  # the right to watch is optional
                    return
            except UsageError:  # the credentials, of which the next request will tell
                pass
            finally:
                self._is_live = False
            time.sleep(2)

    def store(self, obj: Json, *, is_gone: bool = False) -> str:
        """Keeps it, unless a later version is known. Returns its UID."""
        uid = str(obj["metadata"]["uid"])
        with self._lock:
            if uid not in self._known or _version(obj) >= _version(self._known[uid].obj):
                self._known[uid] = _Known(obj, is_gone, time.monotonic())
        return uid

    def find(self, obj: Json) -> Json | None:
        """An object as it lately was, or None once it is gone."""
        self._wanted.add(uid := obj["metadata"]["uid"])
        known = self._known.get(uid)
        if known and (known.is_gone or (self._is_live and time.monotonic() < known.at + TRUSTED_SECONDS)):
            return None if known.is_gone else known.obj
        if (now := self._cluster.find(f"{self._collection}/{name_of(obj)}")) and self.store(now) == uid:
            return now
        return None

    def wait_for_change(self, seconds: float) -> None:
        """Ends early on news of an object that was asked for since the last pause."""
        self._news.wait(seconds)
        self._news.clear()
        self._wanted = set()
