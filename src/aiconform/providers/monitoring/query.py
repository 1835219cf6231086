"""Queries anything that has Prometheus' HTTP API: from a pod, or from here if the config's URL is outside."""

import json
import os
import re
import ssl
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from aiconform import config
from aiconform.errors import Inconclusive
from aiconform.kube.objects import Json
from aiconform.kube.wait import NotYet
from aiconform.probes.pods import Probes
from aiconform.probes.url_poller import UrlPoller

CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\w+/=\s]+-----END CERTIFICATE-----", re.ASCII)


@dataclass(frozen=True)
class Series:
    name: str
    labels: dict[str, str]
    value: float


def authority(settings: config.Monitoring) -> str | None:
    """Only the certificates: the file may also hold a key, and this can go into a pod."""
    if not settings.ca_file:
        return None
    try:
        text = "\n".join(CERTIFICATE.findall(settings.ca_file.read_text("latin-1")))
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except (ssl.SSLError, ValueError):
        raise Inconclusive(f"monitoring.caFile: {settings.ca_file} holds no PEM certificate") from None
    except OSError as error:
        raise Inconclusive(f"monitoring.caFile: cannot read {settings.ca_file}: {error.strerror}") from error
    return text


def credentials(settings: config.Monitoring) -> str | None:
    if settings.token_env and not os.environ.get(settings.token_env, "").strip():
        raise Inconclusive(f"monitoring.tokenEnv names {settings.token_env}, which is not set")
    return os.environ[settings.token_env].strip() if settings.token_env else None


def fetch(url: str, settings: config.Monitoring) -> Json:
    request, headers = urllib.request.Request(url), dict(settings.headers)
    if token := credentials(settings):
        headers["Authorization"] = f"Bearer {token}"
    for header in headers.items():
        request.add_unredirected_header(*header)
    context = ssl.create_default_context(cadata=authority(settings))
    # Only the environment names a proxy: on macOS, asking the system for one can crash a forked process.
    proxies = urllib.request.ProxyHandler(urllib.request.getproxies_environment())
    opener = urllib.request.build_opener(proxies, urllib.request.HTTPSHandler(context=context))
    try:
        with opener.open(request, timeout=30) as reply:
            return {"status": 200, "body": reply.read().decode(errors="replace")}
    except urllib.error.HTTPError as error:
        return {"status": error.code, "body": str(error.reason)}
    except OSError as error:
        return {"status": 0, "body": str(error)}
    except ValueError:  # its text quotes the header
        raise Inconclusive(f"{settings.token_env} holds a character that HTTP forbids") from None


def watch(probes: Probes, bases: Sequence[str], names: Sequence[str], nonce: str) -> Callable[[], list[Series]]:
    settings = probes.workspace.config.monitoring
    queries = {name: urllib.parse.urlencode({"query": f'{name}{{nonce="{nonce}"}}'}) for name in names}
    urls = {
        f"{name} {base}": f"{base.rstrip('/')}/api/v1/query?{query}"
        for name, query in queries.items()
        for base in bases
    }
    from_pod = settings.is_in_cluster or not settings.url
    poller = (
        UrlPoller(probes, urls, headers=settings.headers, authority=authority(settings)).start() if from_pod else None
    )

    def latest() -> list[Series]:
        replies = poller.latest() if poller else {key: fetch(url, settings) for key, url in urls.items()}
        return [series for key, reply in replies.items() for series in _parse(key, reply)]

    return latest


def _parse(key: str, reply: Json) -> list[Series]:
    name, url = key.split()
    said = f"{url} answered {reply['status'] or 'nothing'}: {reply['body'][:200].strip()}"
    if reply["status"] in (401, 403):
        raise Inconclusive(
            f"the query is forbidden: {said}. Give a URL that the runner reaches, and monitoring.tokenEnv"
        )
    try:
        return [Series(name, r["metric"], float(r["value"][1])) for r in json.loads(reply["body"])["data"]["result"]]
    except (ValueError, KeyError, TypeError):
        advice = "Set monitoring.caFile" if "CERTIFICATE_VERIFY_FAILED" in reply["body"] else "Check monitoring.url"
        raise NotYet(said, Inconclusive(f"monitoring cannot be queried: {said}. {advice}")) from None
