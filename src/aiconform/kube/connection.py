"""One request to the API server, with the TLS, proxy and identity that kubectl would use."""

import ipaddress
import os
import ssl
import tempfile
import threading
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import certifi
import urllib3
from kubernetes import client
from kubernetes.client.rest import should_bypass_proxies

from aiconform.errors import UsageError
from aiconform.kube.credentials import Credential, Credentials, contents
from aiconform.kube.kubeconfig import Access, Server, User
from aiconform.kube.objects import Json

CONNECT_SECONDS = 5


def _url(text: str, what: str) -> urllib3.util.Url:
    try:
        return urllib3.util.parse_url(text)
    except ValueError:  # its text has the URL, with any password
        raise UsageError(f"{what} is not a URL") from None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def proxy_for(server: Server) -> urllib3.util.Url | None:
    """NO_PROXY limits only the proxy that the environment names."""

    def variable(name: str) -> str:
        return os.environ.get(name.upper()) or os.environ.get(name.lower(), "")

    url, proxy = _url(server.server, "the kubeconfig's server"), server.proxy_url
    exceptions = variable("no_proxy").replace("*.", ".")
    named = variable(f"{url.scheme}_proxy")
    # With no proxy in the environment, should_bypass_proxies asks macOS, which can crash a forked process.
    if not proxy and named and not _is_loopback(url.host or ""):
        proxy = "" if should_bypass_proxies(server.server, exceptions) else named
    return _url(proxy if "://" in proxy else f"http://{proxy}", "the proxy") if proxy else None


def _tls(server: Server, credential: Credential) -> ssl.SSLContext:
    """Ours and not urllib3's, which from Python 3.13 refuses the authorities of many older clusters."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if server.insecure_skip_tls_verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        elif authority := contents(server.certificate_authority_data, server.certificate_authority):
            context.load_verify_locations(cadata=authority.encode("ascii", "ignore").decode())
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # it may be an intermediate
        else:
            context.load_default_certs()
            context.load_verify_locations(certifi.where())
    except (ssl.SSLError, ValueError):
        raise UsageError("the kubeconfig's certificate-authority holds no PEM certificate") from None
    if credential.certificate:
        with tempfile.TemporaryDirectory() as folder:  # the key is on disk only for this call
            (pair := Path(folder, "pair")).write_text(f"{credential.certificate}\n{credential.key}", "latin-1")
            try:
                context.load_cert_chain(pair, password="")
            except ssl.SSLError:
                raise UsageError("the kubeconfig's client certificate and key are not a matching PEM pair") from None
    return context


def _impersonation(user: User) -> list[tuple[str, str]]:
    pairs = [("User", user.as_user), ("Uid", user.as_uid), *(("Group", group) for group in user.as_groups)]
    pairs += [(f"Extra-{quote(key, safe='')}", value) for key, values in user.as_user_extra.items() for value in values]
    return [(f"Impersonate-{key}", value.encode().decode("latin-1")) for key, value in pairs if value]


class Connection:
    def __init__(self, access: Access) -> None:
        self._access, self._credentials = access, Credentials(access)
        self.url = _url(access.server.server.rstrip("/"), "the kubeconfig's server")._replace(auth=None)
        self._lock = threading.Lock()
        self._clients: dict[str, Any] = {}  # by client certificate

    def _client(self, credential: Credential) -> Any:
        server, proxy = self._access.server, proxy_for(self._access.server)
        settings = client.Configuration(host=self.url.url, proxy="", no_proxy="")
        settings.retries, settings.connection_pool_maxsize = False, 16
        settings.verify_ssl, settings.tls_server_name = not server.insecure_skip_tls_verify, server.tls_server_name
        if proxy and proxy.scheme == "socks5":
            settings.proxy = proxy._replace(scheme="socks5h").url  # the name may resolve only behind the proxy
        elif proxy:
            settings.proxy = proxy._replace(auth=None).url
            settings.proxy_headers = urllib3.make_headers(proxy_basic_auth=unquote(proxy.auth) if proxy.auth else None)
        api = client.ApiClient(settings)
        if self.url.scheme == "https":
            api.rest_client.pool_manager.connection_pool_kw["ssl_context"] = _tls(server, credential)
        return api

    def _ready(self, refused: Credential | None) -> tuple[Any, Credential]:
        with self._lock:
            # Like kubectl, it sends no credential without TLS.
            credential = self._credentials.current(refused) if self.url.scheme == "https" else Credential()
            if credential.certificate not in self._clients:
                self._clients = {credential.certificate: self._client(credential)}
            return self._clients[credential.certificate], credential

    def send(
        self, method: str, path: str, query: Json | None, body: Json | bytes | None, content_type: str, seconds: float
    ) -> Any:
        """Returns urllib3's response. Credentials that the server refuses are renewed once."""

        def attempt(api: Any, credential: Credential) -> Any:
            headers = urllib3.HTTPHeaderDict({"Accept": "application/json", "Content-Type": content_type})
            headers.extend([("User-Agent", "aiconform"), *_impersonation(self._access.user)])
            if credential.token:
                headers["Authorization"] = f"Bearer {credential.token}"
            elif self.url.scheme == "https" and self._credentials.basic:
                headers["Authorization"] = f"Basic {self._credentials.basic}"
            _, url, _, payload, _ = api.param_serialize(method, path, query_params=query, body=body)
            return api.call_api(method, url, headers, payload, _request_timeout=(CONNECT_SECONDS, seconds)).response

        first = self._ready(None)
        response = attempt(*first)
        if response.status == 401 and (second := self._ready(first[1]))[1] != first[1]:
            response.drain_conn()
            return attempt(*second)
        return response
