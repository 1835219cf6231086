"""Queries a Prometheus-compatible HTTP API: from a pod, or from the runner if the URL is outside the cluster."""

import http.client
import json
import os
import re
import ssl
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from aiconform import config, user_files
from aiconform.errors import Inconclusive
from aiconform.kube import proxies
from aiconform.kube.objects import Json
from aiconform.kube.wait import NotYet
from aiconform.probes.pods import Probes
from aiconform.probes.url_poller import UrlPoller
from aiconform.providers.monitoring import amazon

CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\w+/=\s]+-----END CERTIFICATE-----", re.ASCII)
_VARIABLE_NAME = re.compile(r"[A-Z]+(_[A-Z0-9]+)*")
_SERVICE_OR_POD = re.compile(r"https://([^/:]+\.svc\b|\[|[\d.]+([:/]|$))")


@dataclass(frozen=True)
class Series:
    """One time series in a query result, with its current value."""

    name: str
    labels: dict[str, str]
    value: float


class NeedsToken(Inconclusive):
    """The query API was found outside the cluster, and the config has no token for it."""

    def __init__(self, system: str, command: str, variable: str, role: str) -> None:
        """`command` prints a token, which needs `role`. `variable` is the name to suggest for it."""
        super().__init__(
            f"{system} needs a bearer token. Set monitoring.tokenEnv in the config to an environment variable "
            f"that holds the output of `{command}`, for a user with the role {role}"
        )
        self.command = command
        self.variable = variable


class NeedsUrl(Inconclusive):
    """The config lacks the query API's URL or has a wrong one, and the form of the right one is known."""

    def __init__(self, message: str, why: str, settings: Json) -> None:
        """Take the keys to suggest under `monitoring` as `settings`, and the comment that explains them as `why`."""
        super().__init__(message)
        self.why = why
        self.settings = settings


class Unreachable(Inconclusive):
    """A pod's queries to a URL got no response."""

    def __init__(self, message: str, pod: Json, url: str) -> None:
        super().__init__(message)
        self.pod = pod
        self.url = url


def authority(settings: config.Monitoring) -> str | None:
    """Return the PEM certificates in `monitoring.caFile`, or None if it is not set.

    Everything else is dropped, because the file may also hold a private key and the result can be passed to a pod.
    """
    if not settings.ca_file:
        return None
    try:
        text = "\n".join(CERTIFICATE.findall(user_files.read(settings.ca_file).decode("latin-1")))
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
    if not token and not _VARIABLE_NAME.fullmatch(settings.token_env):  # it may be the token, so it is not quoted
        raise Inconclusive(
            "monitoring.tokenEnv names no environment variable that is set. "
            "Put a bearer token for the monitoring system in a variable, and give the variable's name, not the token"
        )
    if not token:
        raise Inconclusive(
            f"monitoring.tokenEnv names the environment variable {settings.token_env}, which is not set or is empty. "
            "Set it to a bearer token for the monitoring system"
        )
    return token


def is_outside(url: str, settings: config.Monitoring) -> bool:
    """Return whether the runner queries this URL. A Service or a pod that a provider has found is left to a pod."""
    if settings.url:
        return not settings.is_in_cluster
    return url.startswith("https://") and not _SERVICE_OR_POD.match(url)


def authorisation(url: str, settings: config.Monitoring) -> dict[str, str]:
    """Return the headers with the credentials for one request from the runner, or raise Inconclusive."""
    if region := amazon.region(url, settings):
        return amazon.signed_headers(url, region)
    token = credentials(settings)
    return {"Authorization": f"Bearer {token}"} if token else {}


def fetch(url: str, settings: config.Monitoring) -> Json:
    """GET a URL from the runner. Return the status, which is 0 if there was no response, and the body or error."""
    request = urllib.request.Request(url)
    for header in (settings.headers | authorisation(url, settings)).items():
        request.add_unredirected_header(*header)
    context = ssl.create_default_context(cadata=authority(settings))
    # Take proxies only from the environment: on macOS, asking the system for them can crash a forked process.
    proxy = proxies.from_environment(url)
    via_proxy = urllib.request.ProxyHandler({request.type: proxy} if proxy else {})
    opener = urllib.request.build_opener(via_proxy, urllib.request.HTTPSHandler(context=context))
    try:
        with opener.open(request, timeout=30) as reply:
            return {"status": 200, "body": reply.read().decode(errors="replace")}
    except urllib.error.HTTPError as error:  # its body is left out, since Amazon's quotes the request's credentials
        return {"status": error.code, "body": str(error.reason)}
    except OSError as error:
        return {"status": 0, "body": str(error)}
    except http.client.HTTPException as error:
        return {"status": 0, "body": f"the exchange was not valid HTTP ({type(error).__name__})"}
    except ValueError:  # its text quotes the header, so it would reveal the token
        is_signed = amazon.region(url, settings)
        secret = "an AWS credential" if is_signed else f"the token in environment variable {settings.token_env}"
        raise Inconclusive(f"{secret} has a character that HTTP headers forbid") from None


def watch(
    probes: Probes, bases: Sequence[str], names: Sequence[str], nonce: str, parameters: Mapping[str, str] | None = None
) -> Callable[[], list[Series]]:
    """Return a function that queries every URL in `bases` for these metrics' series that carry the nonce."""
    settings = probes.workspace.config.monitoring
    urls: dict[str, str] = {}
    for name in names:
        query = urllib.parse.urlencode({"query": f'{name}{{nonce="{nonce}"}}', **(parameters or {})})
        urls |= {f"{name} {base}": f"{base.rstrip('/')}/api/v1/query?{query}" for base in bases}
    poller = None
    if not is_outside(bases[0], settings):
        poller = UrlPoller(probes, urls, headers=settings.headers, authority=authority(settings)).share("query-watcher")

    def latest() -> list[Series]:
        replies = poller.latest() if poller else {key: fetch(url, settings) for key, url in urls.items()}
        pod = poller.pod if poller else None
        return [series for key, reply in replies.items() for series in _parse(key, reply, settings, pod)]

    return latest


def _advice_when_denied(url: str, settings: config.Monitoring) -> str:
    if amazon.region(url, settings):
        return amazon.DENIED
    if settings.token_env and is_outside(url, settings):
        return f"Check that the token in {settings.token_env} has not expired, and that its user may read metrics"
    return (
        "Set monitoring.url to a URL that the aiconform process can reach, "
        "and monitoring.tokenEnv to the environment variable that holds a bearer token"
    )


def _parse(key: str, reply: Json, settings: config.Monitoring, pod: Json | None) -> list[Series]:
    """Return the series in the response that `pod`, or else the runner, got.

    `key` is the metric's name and the base URL, with a space between.
    """
    name, url = key.split()
    outcome = f"returned HTTP {reply['status']}" if reply["status"] else "did not respond"
    response = f"{url} {outcome}: {reply['body'][:200].strip()}"
    if reply["status"] in (401, 403):
        advice = _advice_when_denied(url, settings)
        raise Inconclusive(f"the monitoring system denied access to its query API: {response}. {advice}")
    try:
        results = json.loads(reply["body"])["data"]["result"]
        return [Series(name, result["metric"], float(result["value"][1])) for result in results]
    except (ValueError, KeyError, TypeError):
        is_untrusted = "CERTIFICATE_VERIFY_FAILED" in reply["body"]
        if is_untrusted:
            advice = "Set monitoring.caFile in the config to the certificate of the server's CA"
        elif settings.url:
            advice = "Check monitoring.url in the config"
        else:
            advice = "If its query API is elsewhere, set monitoring.url in the config"
        reason = f"the monitoring system cannot be queried: {response}. {advice}"
        if pod and not reply["status"] and not is_untrusted:
            raise NotYet(response, Unreachable(reason, pod, url)) from None
        raise NotYet(response, Inconclusive(reason)) from None
