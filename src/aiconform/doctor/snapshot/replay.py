"""Answers the doctor's reads from a snapshot, as the API server would."""

import functools
import json
import re
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime

from aiconform.doctor.snapshot.model import Answer, Api, Failure, Question, Read, Snapshot
from aiconform.doctor.snapshot.queries import Query, field_of
from aiconform.doctor.snapshot.reader import Reader, question_of, read_of
from aiconform.errors import Inconclusive
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json

PAGE = 500
_INDEXED = ("metadata.name", "spec.nodeName")  # detection asks for these once for each node
_NOT_SERVED = "the server could not find the requested resource"


class NotInSnapshot(Inconclusive):
    """The snapshot has no answer to a read. It is no ApiError, so that it is never taken for "not installed"."""


def _grants(rule: Answer, asked: Question) -> bool:
    """Return whether an allowed question includes another, as an RBAC rule would."""
    return (
        rule.allowed
        and rule.user == asked.user
        and rule.verb in ("*", asked.verb)
        and rule.group in ("*", asked.group)
        and (rule.resource == "*" or (rule.resource, rule.subresource) == (asked.resource, asked.subresource))
        and rule.name in ("", asked.name)
        and rule.namespace in ("", asked.namespace)
    )


class Replay(Reader):
    """A cluster that exists only as a snapshot."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot.context, snapshot.server, snapshot.kubernetes, snapshot.taken or datetime.now(UTC))
        self.snapshot = snapshot
        self.unanswered: dict[str, None] = {}  # in the order of asking
        self._objects = functools.cache(self._objects_of)
        self._index = functools.cache(self._index_by)
        self._selected = functools.cache(self._select)
        self._covered: dict[str, list[Query]] = defaultdict(list)
        for read in snapshot.reads:
            if query := Query.parse(read.path, read.label_selector, read.field_selector):
                self._covered[query.resource].append(query)
        self._failures: dict[str, list[Failure]] = defaultdict(list)
        for failure in snapshot.errors:
            self._failures[failure.path].append(failure)

    def _unknown(self, what: str) -> NotInSnapshot:
        self.unanswered[what] = None
        return NotInSnapshot(f"{what} is not in the snapshot. Save a new one, with this release and this config")

    def check_runner(self, product: str, check: Callable[[], None]) -> None:
        """Give the sender's result. A stranger's file must not make this machine look for credentials."""
        if problem := self.snapshot.runner_problems.get(product):
            raise Inconclusive(problem)

    def _is_allowed(self, path: str, review: Json) -> bool:
        asked = question_of(review)
        for answer in self.snapshot.permissions:
            if vars(asked).items() <= vars(answer).items():
                return answer.allowed
        if any(_grants(rule, asked) for rule in self.snapshot.permissions):
            return True
        for failure in self._failures.get(path, []):
            raise ApiError(f"POST {path}", failure.status, failure.message)
        if self.snapshot.complete:
            return False
        resource = ".".join(filter(None, (asked.resource, asked.group)))
        raise self._unknown(f"whether {asked.user or 'the user'} may {asked.verb} {resource}")

    def _read(self, path: str, query: Json) -> bytes:
        read = read_of(path, query)
        failures = self._failures.get(path, [])
        for failure in failures:
            if (failure.label_selector, failure.field_selector) == (read.label_selector, read.field_selector):
                raise ApiError(f"GET {path}", failure.status, failure.message)
        parsed = Query.parse(path, read.label_selector, read.field_selector)
        is_recorded = parsed and self._is_covered(parsed)
        for failure in failures:
            if failure.status in (403, 404) and not is_recorded:  # a selector changes neither of these
                raise ApiError(f"GET {path}", failure.status, failure.message)
        answer = self._from_objects(read, parsed, int(query.get("continue", 0))) if parsed else self._discovery(path)
        return json.dumps(answer).encode()

    def _api(self, path: str, api_version: str) -> Api | None:
        """Return an apiVersion's resources if they are known, or raise the 404 of one that is not served."""
        if "/" in api_version and api_version not in self.snapshot.apis:
            raise ApiError(f"GET {path}", 404, _NOT_SERVED)
        return self.snapshot.apis.get(api_version)

    def _discovery(self, path: str) -> Json:
        if path == "/apis":
            versions = defaultdict(list)
            for api_version in self.snapshot.apis:
                group, _, version = api_version.rpartition("/")
                versions[group].append({"groupVersion": api_version, "version": version})
            return {"groups": [{"name": group, "versions": listed} for group, listed in versions.items() if group]}
        found = re.fullmatch(r"/api/(v1)|/apis/([^/]+/[^/]+)", path)
        api = self._api(path, found[1] or found[2]) if found else None
        if not api:
            raise self._unknown(path)
        resources = [{"name": plural, "kind": kind, "namespaced": True} for plural, kind in api.namespaced.items()]
        resources += [{"name": plural, "kind": kind, "namespaced": False} for plural, kind in api.cluster.items()]
        return {"resources": resources}

    def _is_covered(self, query: Query) -> bool:
        return any(earlier.covers(query) for earlier in self._covered.get(query.resource, []))

    def _from_objects(self, read: Read, query: Query, start: int) -> Json:
        api_version, _, plural = query.resource.rpartition("/")
        api = self._api(read.path, api_version)
        if api and plural not in api.namespaced | api.cluster:
            raise ApiError(f"GET {read.path}", 404, _NOT_SERVED)
        found = self._selected(query)
        if query.name and found:
            return found[0]
        if not self.snapshot.complete and not self._is_covered(query):
            selectors = ",".join(filter(None, (read.label_selector, read.field_selector)))
            raise self._unknown(f"{read.path} ({selectors})" if selectors else read.path)
        if query.name:
            raise ApiError(f"GET {read.path}", 404, f'{plural} "{query.name}" not found')
        end = start + PAGE
        return {"metadata": {"continue": str(end)} if end < len(found) else {}, "items": found[start:end]}

    def _objects_of(self, resource: str) -> list[Json]:
        """Return a resource's objects, with the fields that an API server always sets and a snapshot leaves out."""
        objects = self.snapshot.objects.get(resource, [])
        api_version, _, plural = resource.rpartition("/")
        api = self.snapshot.apis.get(api_version) or Api()
        kind = {"apiVersion": api_version, "kind": (api.namespaced | api.cluster).get(plural, "")}
        return [
            kind | obj | {"metadata": {"uid": f"{plural}-{number}", "generation": 1} | obj["metadata"]}
            for number, obj in enumerate(objects)
        ]

    def _index_by(self, resource: str, key: str) -> dict[str, list[Json]]:
        index = defaultdict(list)
        for obj in self._objects(resource):
            index[field_of(obj, key)].append(obj)
        return index

    def _select(self, query: Query) -> list[Json]:
        candidates = self._objects(query.resource)
        for term in query.terms:
            if term.is_field and term.key in _INDEXED and not term.is_negated and len(term.values or ()) == 1:
                candidates = self._index(query.resource, term.key).get(min(term.values or ()), [])
        return list(filter(query.selects, candidates))
