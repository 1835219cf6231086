"""Passes the doctor's reads on to a cluster, and keeps what a snapshot needs of each answer."""

import contextlib
import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor

from aiconform.doctor.snapshot import fields
from aiconform.doctor.snapshot.model import Answer, Failure, Question, Read
from aiconform.doctor.snapshot.queries import Query
from aiconform.doctor.snapshot.reader import Reader, question_of, read_of
from aiconform.errors import Inconclusive
from aiconform.kube import discovery
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.objects import Json

# These list every metric of every tenant as a resource.
METRICS_GROUPS = ("custom.metrics.k8s.io", "external.metrics.k8s.io")


class Recorder(Reader):
    """A client that sends each request once, so that all the doctor's questions get one answer from the cluster."""

    def __init__(self, live: Cluster, version: str, named_annotations: Collection[str]) -> None:
        super().__init__(live.context, live.server, version, live.now().replace(microsecond=0))
        self._live = live
        self._named_annotations = named_annotations
        # Whole responses, so that the live answer does not depend on the fields that a snapshot keeps.
        # They are compressed, since those of a large cluster take gigabytes.
        self._pages: dict[Read, dict[str, bytes]] = {}  # by the continue token that asks for each
        self._errors: dict[Read, ApiError] = {}
        self._reads: list[Read] = []
        self._resources: dict[str, Json] = {}  # by apiVersion
        self._objects: dict[str, dict[str, Json]] = defaultdict(dict)  # by resource, then by namespace/name
        self._answers: dict[Question, bool] = {}
        self.runner_problems: dict[str, str] = {}

    def check_runner(self, product: str, check: Callable[[], None]) -> None:
        try:
            check()
        except Inconclusive as error:
            self.runner_problems[product] = str(error)
            raise

    def _is_allowed(self, path: str, review: Json) -> bool:
        question = question_of(review)
        if question not in self._answers:
            try:
                self._answers[question] = bool(self._live.create(path, review)["status"]["allowed"])
            except ApiError as error:
                self._errors[Read(path=path)] = error
                raise
        return self._answers[question]

    def _read(self, path: str, query: Json) -> bytes:
        read = read_of(path, query)
        if read not in self._pages and read not in self._errors:
            try:
                self._pages[read] = self._fetch(read, query)
            except ApiError as error:
                self._errors[read] = error
        if read in self._errors:
            raise self._errors[read]
        return zlib.decompress(self._pages[read][query.get("continue", "")])

    def _fetch(self, read: Read, query: Json) -> dict[str, bytes]:
        """Read every page, even if detection stops at the first: only a whole list shows what does not exist."""
        parsed = Query.parse(read.path, read.label_selector, read.field_selector)
        pages = {}
        token = ""
        while token not in pages:
            body = self._live.text(read.path, **query, **({"continue": token} if token else {}))
            pages[token] = zlib.compress(body.encode(), 1)
            response = json.loads(body)
            if not parsed:
                self._keep_resources(read.path, response)
            elif parsed.name:
                self._keep(parsed.resource, response)
            else:
                for obj in response["items"] or []:
                    self._keep(parsed.resource, obj)
                token = response["metadata"].get("continue") or ""
        if parsed and not parsed.name:
            self._reads.append(read)
        return pages

    def _keep(self, resource: str, obj: Json) -> None:
        key = f"{obj['metadata'].get('namespace', '')}/{obj['metadata']['name']}"
        if key not in self._objects[resource]:
            self._objects[resource][key] = fields.kept(resource, obj, self._named_annotations)

    def _keep_resources(self, path: str, response: Json) -> None:
        api_version = path.removeprefix("/apis/").removeprefix("/api/")
        scopes: Json = defaultdict(dict)
        if not api_version.startswith(METRICS_GROUPS):
            for resource in response.get("resources") or []:
                if "/" not in resource["name"]:
                    scopes["namespaced" if resource["namespaced"] else "cluster"][resource["name"]] = resource["kind"]
        self._resources[api_version] = scopes

    def read_every_api(self) -> None:
        """Read the resources of each API, so that a later release can tell whether a product of its own is there."""

        def read(api_version: str) -> None:
            with contextlib.suppress(ApiError, ValueError):  # an error status is recorded
                self.get(f"/apis/{api_version}")

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(read, self._api_versions()))

    def _api_versions(self) -> list[str]:
        return [f"{group}/{version}" for group, versions in discovery.groups(self).items() for version in versions]

    def recorded(self) -> Json:
        """Return the parts of a snapshot that come from the cluster. Objects are in the API server's order."""
        core = ["v1"] if "v1" in self._resources else []
        errors = [
            Failure(**read.model_dump(by_alias=True), status=error.status, message=fields.scrub(error.message))
            for read, error in self._errors.items()
        ]
        answers = [Answer(**asked.model_dump(), allowed=allowed) for asked, allowed in self._answers.items()]
        return {
            "taken": self.now(),
            "context": self.context,
            "server": self.server,
            "kubernetes": self.version(),
            "apis": {api_version: self._resources.get(api_version) for api_version in core + self._api_versions()},
            "objects": {name: [found[key] for key in sorted(found)] for name, found in sorted(self._objects.items())},
            "reads": self._reads,
            "errors": sorted(errors, key=str),
            "permissions": sorted(answers, key=str),
        }
