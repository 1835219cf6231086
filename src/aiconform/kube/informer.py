"""Watches a collection, so that a wait for one of its objects takes few requests and ends promptly."""

import threading
import time
from dataclasses import dataclass, replace
from typing import Self

from aiconform.errors import UsageError
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json, name_of

# A watch can hang silently, so a cached object is trusted only for as long as the slowest polling interval.
TRUSTED_SECONDS = 3


@dataclass(frozen=True)
class _CacheEntry:
    """The last known state of one object, and when it was stored."""

    obj: Json | None  # None once it is too old to be trusted, which saves a worker megabytes
    version: int
    is_gone: bool
    at: float


def _version(obj: Json) -> int:
    """Return an object's resourceVersion as a number, or 0 if it is not one."""
    text = obj["metadata"].get("resourceVersion", "")
    return int(text) if text.isdigit() else 0


class Informer:
    """A cache that a watch keeps up to date. It may lag, so never use it to show that something has not happened."""

    def __init__(self, cluster: Cluster, collection: str, selector: str) -> None:
        self._cluster = cluster
        self._collection = collection
        self._selector = selector
        self._cache: dict[str, _CacheEntry] = {}  # by UID, since names are used again
        self._wanted: set[str] = set()  # the UIDs whose changes end `wait_for_change`
        self._lock = threading.Lock()
        self._changed = threading.Event()
        self._is_live = False

    def start(self) -> Self:
        """Begin to watch, in a background thread."""
        threading.Thread(target=self._watch_forever, daemon=True).start()
        return self

    def _watch_forever(self) -> None:
        while True:
            try:
                for event in self._cluster.watch(self._collection, labelSelector=self._selector):
                    if event["type"] in ("ADDED", "MODIFIED", "DELETED"):  # after an ERROR, the server ends it
                        self._is_live = True
                        uid = self.store(event["object"], is_gone=event["type"] == "DELETED")
                        if uid in self._wanted:
                            self._changed.set()
            except ApiError as error:
                if error.status == 403:  # the RBAC permission to watch is optional
                    return
            except UsageError:  # the credentials failed, which the next ordinary request will report
                pass
            finally:
                self._is_live = False
            time.sleep(2)

    def store(self, obj: Json, *, is_gone: bool = False) -> str:
        """Cache an object, unless a later version is cached. Return its UID."""
        uid = str(obj["metadata"]["uid"])
        with self._lock:
            now = time.monotonic()
            if uid not in self._cache or _version(obj) >= self._cache[uid].version:
                self._cache[uid] = _CacheEntry(obj, _version(obj), is_gone, now)
            for key, entry in self._cache.items():
                if entry.obj and now >= entry.at + TRUSTED_SECONDS:
                    self._cache[key] = replace(entry, obj=None)
        return uid

    def find(self, obj: Json) -> Json | None:
        """Return an object's recent state, or None if it is deleted. Ask the API server if the cache may be stale."""
        uid = obj["metadata"]["uid"]
        self._wanted.add(uid)
        cached = self._cache.get(uid)
        if cached and cached.is_gone:
            return None
        if cached and cached.obj and self._is_live and time.monotonic() < cached.at + TRUSTED_SECONDS:
            return cached.obj
        current = self._cluster.find(f"{self._collection}/{name_of(obj)}")
        if current and self.store(current) == uid:
            return current
        return None

    def wait_for_change(self, seconds: float) -> None:
        """Sleep for `seconds`, or until an object changes that `find` was asked for since the last sleep."""
        self._changed.wait(seconds)
        self._changed.clear()
        self._wanted = set()
