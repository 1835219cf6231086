"""Queries a Prometheus-compatible HTTP API: from a pod, or from the runner if the URL is outside the cluster."""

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
    """One time series in a query result, with its current value."""

    name: str
    labels: dict[str, str]
    value: float


def authority(settings: config.Monitoring) -> str | None:
    """Return the PEM certificates in `monitoring.caFile`, or None if it is not set.

    Everything else is dropped, because the file may also hold a private key and the result can be passed to a pod.
    """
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
    """Return the bearer token from the variable that `monitoring.tokenEnv` names, or None if it names none."""
    if not settings.token_env:
        return None
    token = os.environ.get(settings.token_env, "").strip()
    if not token:
        raise Inconclusive(
            f"monitoring.tokenEnv names the environment variable {settings.token_env}, which is not set or is empty. "
            "Set it to a bearer token for the monitoring system"
        )
    return token


def fetch(url: str, settings: config.Monitoring) -> Json:
    """GET a URL from the runner. Return the status, which is 0 if there was no response, and the body or error."""
    request = urllib.request.Request(url)
    headers = dict(settings.headers)
    if token := credentials(settings):
        headers["Authorization"] = f"Bearer {token}"
    for header in headers.items():
        request.add_unredirected_header(*header)
    context = ssl.create_default_context(cadata=authority(settings))
    # Take proxies only from the environment: on macOS, asking the system for them can crash a forked process.
    proxies = urllib.request.ProxyHandler(urllib.request.getproxies_environment())
    opener = urllib.request.build_opener(proxies, urllib.request.HTTPSHandler(context=context))
    try:
        with opener.open(request, timeout=30) as reply:
            return {"status": 200, "body": reply.read().decode(errors="replace")}
    except urllib.error.HTTPError as error:
        return {"status": error.code, "body": str(error.reason)}
    except OSError as error:
        return {"status": 0, "body": str(error)}
    except ValueError:  # its text quotes the header, so it would reveal the token
        raise Inconclusive(
            f"the token in environment variable {settings.token_env} has a character that HTTP headers forbid"
        ) from None


def watch(probes: Probes, bases: Sequence[str], names: Sequence[str], nonce: str) -> Callable[[], list[Series]]:
    """Return a function that queries every URL in `bases` for these metrics' series that carry the nonce."""
    settings = probes.workspace.config.monitoring
    queries = {name: urllib.parse.urlencode({"query": f'{name}{{nonce="{nonce}"}}'}) for name in names}
    urls = {
        f"{name} {base}": f"{base.rstrip('/')}/api/v1/query?{query}"
        for name, query in queries.items()
        for base in bases
    }
    poller = None
    if settings.is_in_cluster or not settings.url:
        poller = UrlPoller(probes, urls, headers=settings.headers, authority=authority(settings)).start()

    def latest() -> list[Series]:
        replies = poller.latest() if poller else {key: fetch(url, settings) for key, url in urls.items()}
        return [series for key, reply in replies.items() for series in _parse(key, reply)]

    return latest


def _parse(key: str, reply: Json) -> list[Series]:
    """Return the series in a query's response. `key` is the metric's name and the base URL, with a space between."""
    name, url = key.split()
    outcome = f"returned HTTP {reply['status']}" if reply["status"] else "did not respond"
    response = f"{url} {outcome}: {reply['body'][:200].strip()}"
    if reply["status"] in (401, 403):
        raise Inconclusive(
            f"the monitoring system denied access to its query API: {response}. Set monitoring.url to a URL that the "
            "aiconform process can reach, and monitoring.tokenEnv to the environment variable that holds a bearer token"
        )
    try:
        results = json.loads(reply["body"])["data"]["result"]
        return [Series(name, result["metric"], float(result["value"][1])) for result in results]
    except (ValueError, KeyError, TypeError):
        if "CERTIFICATE_VERIFY_FAILED" in reply["body"]:
            advice = "Set monitoring.caFile in the config to the certificate of the server's CA"
        else:
            advice = "Check monitoring.url in the config"
        reason = f"the monitoring system cannot be queried: {response}. {advice}"
        raise NotYet(response, Inconclusive(reason)) from None
