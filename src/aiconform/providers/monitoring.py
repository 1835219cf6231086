"""Monitoring systems: what the suite needs of one, and any that answers Prometheus queries."""

import json
import os
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from aiconform import config
from aiconform.documents import fill, overlay
from aiconform.errors import Inconclusive
from aiconform.kube.objects import Json
from aiconform.kube.wait import NotYet
from aiconform.providers.probes import Probes
from aiconform.providers.watcher import Watcher

PORT = 8080
ANNOTATIONS = {"prometheus.io/scrape": "true", "prometheus.io/port": str(PORT), "prometheus.io/path": "/metrics"}


@dataclass(frozen=True)
class Series:
    name: str
    labels: dict[str, str]
    value: float


class Monitoring(Protocol):
    @property
    def is_guess(self) -> bool:
        """Whether the suite only assumes how workloads are discovered. Then a miss is not the platform's failure."""

    def expose(self, role: str) -> Json:
        """Asks for pods of this role to be scraped, and returns what to merge into them."""

    def watch(self, names: Sequence[str], nonce: str) -> Callable[[], list[Series]]:
        """Returns a function that gives these metrics' present series under the nonce."""


class Configured:
    def __init__(self, probes: Probes, settings: config.Monitoring) -> None:
        self.probes, self.workspace, self.settings = probes, probes.workspace, settings

    @property
    def is_guess(self) -> bool:
        return not (self.settings.pod or self.settings.objects)

    def expose(self, role: str) -> Json:
        values = {"selector": {"aiconform.io/role": role}, "port": PORT, "portText": str(PORT)}
        for number, template in enumerate(self.settings.objects):
            self.workspace.create(overlay(fill(template, values), {"metadata": {"name": f"monitor-{number}"}}))
        return {"metadata": {"annotations": ANNOTATIONS}} if self.is_guess else dict(fill(self.settings.pod, values))

    def _fetch_from_here(self, url: str) -> Json:
        request = urllib.request.Request(url)
        if variable := self.settings.token_env:
            if not (token := os.environ.get(variable, "").strip()):
                raise Inconclusive(f"monitoring.tokenEnv names {variable}, which is not set")
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        try:
            with urllib.request.urlopen(request, timeout=30) as reply:
                return {"status": 200, "body": reply.read().decode(errors="replace")}
        except urllib.error.HTTPError as error:
            return {"status": error.code, "body": str(error.reason)}
        except OSError as error:
            return {"status": 0, "body": str(error)}
        except ValueError:  # its text quotes the header
            raise Inconclusive(f"{variable} holds a character that HTTP forbids") from None

    def watch(self, names: Sequence[str], nonce: str) -> Callable[[], list[Series]]:
        if not (base := self.settings.url):
            raise Inconclusive("no monitoring system is known. Install one, and set monitoring.url in the config")
        queries = {name: urllib.parse.urlencode({"query": f'{name}{{nonce="{nonce}"}}'}) for name in names}
        urls = {name: f"{base.rstrip('/')}/api/v1/query?{query}" for name, query in queries.items()}
        watcher = Watcher(self.probes, urls) if self.settings.is_in_cluster else None

        def latest() -> list[Series]:
            replies = watcher.latest() if watcher else {name: self._fetch_from_here(url) for name, url in urls.items()}
            return [series for name, reply in replies.items() for series in _parse(base, name, reply)]

        return latest


def _parse(url: str, name: str, reply: Json) -> list[Series]:
    said = f"{url} answered {reply['status'] or 'nothing'}: {reply['body'][:200].strip()}"
    if reply["status"] in (401, 403):
        raise Inconclusive(
            f"the query is forbidden: {said}. Give a URL that the runner reaches, and monitoring.tokenEnv"
        )
    try:
        return [Series(name, r["metric"], float(r["value"][1])) for r in json.loads(reply["body"])["data"]["result"]]
    except (ValueError, KeyError, TypeError):
        raise NotYet(said, Inconclusive(f"monitoring cannot be queried: {said}. Check monitoring.url")) from None


def find(probes: Probes) -> Monitoring:
    settings = probes.workspace.config.monitoring
    if settings.url:
        probes.workspace.journal.uses(settings.name, settings.stand_in)
    return Configured(probes, settings)
