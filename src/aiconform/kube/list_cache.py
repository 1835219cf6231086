"""Lets code that only looks at a cluster list each large collection once, however often it asks."""

import contextlib
import gc
import itertools
import marshal
import zlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from aiconform.kube.objects import Json

KEPT = ("nodes", "resourceslices", "resourceclaims", "deviceclasses")  # pods are too many, and are listed once anyway
_CHUNK = 500
# Parsed JSON has no cycles. At Python's usual rate, looking for them takes half the time on a large cluster.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


class ListCache:
    """The lists that one client has read, compressed. Each reader gets its own copies of the objects."""

    def __init__(self, client: object) -> None:
        self.client = client
        self._chunks: dict[tuple[object, ...], list[bytes]] = {}

    def each(self, path: str, query: Json, read: Callable[[str, Json], Iterator[Json]]) -> Iterator[Json]:
        """Yield the objects of a list, which `read` gets from the API server."""
        key = (path, *sorted((name, value) for name, value in query.items() if value))
        if key in self._chunks:
            for packed in self._chunks[key]:
                yield from marshal.loads(zlib.decompress(packed))
            return
        query = with_version(query)
        if path.rpartition("/")[2] not in KEPT:
            yield from read(path, query)
            return
        chunks = []
        objects = map(_without_bulk, read(path, query))
        while chunk := list(itertools.islice(objects, _CHUNK)):
            chunks.append(zlib.compress(marshal.dumps(chunk), 1))
            yield from chunk
        self._chunks[key] = chunks  # only now, since a list that failed or was left early is incomplete


def with_version(query: Json) -> Json:
    """Have a list of one node's objects served from the API server's watch cache.

    Only that has an index by node, and etcd would read the whole collection. It ignores `limit`, so this is not for
    lists that grow with the cluster.
    """
    is_of_one_node = query.get("fieldSelector", "").startswith("spec.nodeName=")
    return query | {"resourceVersion": "0"} if is_of_one_node else query


def _without_bulk(obj: Json) -> Json:
    """Remove the largest fields, which nothing reads."""
    obj["metadata"].pop("managedFields", None)
    (obj.get("status") or {}).pop("images", None)
    return obj


_CURRENT: ContextVar[ListCache | None] = ContextVar("list_cache", default=None)


def of(client: object) -> ListCache | None:
    """Return the cache that this thread uses for a client's lists, if any."""
    cache = _CURRENT.get()
    return cache if cache and cache.client is client else None


@contextlib.contextmanager
def used_by(client: object) -> Iterator[None]:
    """Cache a client's lists within this block, in this thread. They may be out of date, so never wait in it."""
    token = _CURRENT.set(of(client) or ListCache(client))
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        _CURRENT.reset(token)
