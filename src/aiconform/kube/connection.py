"""Sends one request to the API server, with the TLS settings, proxy and identity that kubectl would use."""

import ssl
import tempfile
import threading
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, unquote

import certifi
import urllib3
from kubernetes import client

from aiconform.errors import UsageError
from aiconform.kube import protobuf, proxies
from aiconform.kube.credentials import Credential, Credentials, contents
from aiconform.kube.kubeconfig import Access, Server, User
from aiconform.kube.objects import Json

CONNECT_SECONDS = 5
C = TypeVar("C", bound=ssl.SSLContext)


def _url(text: str, what: str) -> urllib3.util.Url:
    """Parse a URL. `what` names it in the error message."""
    try:
        return urllib3.util.parse_url(text)
    except ValueError:  # its text has the URL, with any password
        raise UsageError(f"{what} is not a valid URL") from None


def _proxy_source(server: Server) -> str:
    """Return the name of the setting that a server's proxy comes from."""
    return "the kubeconfig's proxy-url" if server.proxy_url else f"{server.server.partition(':')[0].upper()}_PROXY"


def proxy_for(server: Server) -> urllib3.util.Url | None:
    """Return the proxy for a server, if any. NO_PROXY does not apply to the kubeconfig's own proxy-url."""
    text = server.proxy_url or proxies.from_environment(_url(server.server, "the kubeconfig's server").url)
    if not text:
        return None
    proxy = _url(text if "://" in text else f"http://{text}", _proxy_source(server))
    proxies.require_known_scheme(proxy, _proxy_source(server))
    return proxy


def wants_compression(server: Server) -> bool:
    """Return whether to ask for large lists in gzip. On this machine, that would only cost both sides CPU time."""
    host = _url(server.server, "the kubeconfig's server").host
    is_local = host in ("localhost", "127.0.0.1", "[::1]") and not proxy_for(server)
    return not server.disable_compression and not is_local


def _trust_public_authorities(context: ssl.SSLContext) -> None:
    context.load_default_certs()
    context.load_verify_locations(certifi.where())


def _tls(server: Server, credential: Credential, kind: type[C]) -> C:
    """Build the TLS context. From Python 3.13, urllib3's own rejects the CA certificates of many older clusters."""
    context = kind(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if server.insecure_skip_tls_verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        elif authority := contents(server.certificate_authority_data, server.certificate_authority):
            context.load_verify_locations(cadata=authority.encode("ascii", "ignore").decode())
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # it may be an intermediate CA
        else:
            _trust_public_authorities(context)
    except (ssl.SSLError, ValueError):
        raise UsageError("the kubeconfig's certificate-authority holds no PEM certificate") from None
    if credential.certificate:
        with tempfile.TemporaryDirectory() as folder:  # the key is on disk only for this call
            pair = Path(folder, "pair")
            pair.write_text(f"{credential.certificate}\n{credential.key}", "latin-1")
            try:
                context.load_cert_chain(pair, password="")
            except ssl.SSLError:
                raise UsageError("the kubeconfig's client certificate and key are not a matching PEM pair") from None
    return context


def _proxy_tls(server: Server, credential: Credential, host: str) -> ssl.SSLContext:
    """Build the TLS context for an https:// proxy. kubectl uses the server's; public authorities are trusted too."""
    context = _tls(server, credential, proxies.ProxyContext)
    _trust_public_authorities(context)
    context.check_hostname = False  # the context checks the names itself
    context.names = [name for name in (host.strip("[]"), server.tls_server_name) if name]
    return context


def _impersonation(user: User) -> list[tuple[str, str]]:
    """Return the Impersonate-* headers for a kubeconfig user's `as` settings."""
    pairs = [("User", user.as_user), ("Uid", user.as_uid), *(("Group", group) for group in user.as_groups)]
    pairs += [(f"Extra-{quote(key, safe='')}", value) for key, values in user.as_user_extra.items() for value in values]
    return [(f"Impersonate-{key}", value.encode().decode("latin-1")) for key, value in pairs if value]


class Connection:
    """The HTTP connection pool to one API server. It authenticates each request, and does not retry."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._credentials = Credentials(access)
        self.url = _url(access.server.server.rstrip("/"), "the kubeconfig's server")._replace(auth=None)
        self._proxy = proxy_for(access.server)
        self._wants_compression = wants_compression(access.server)
        self._lock = threading.Lock()
        self._clients: dict[str, Any] = {}  # by client certificate

    def impersonating(self, username: str) -> "Connection":
        """Return a connection with the same credentials that acts as this user, in place of any `as` settings."""
        identity: Json = {"as_user": username, "as_uid": None, "as_groups": [], "as_user_extra": {}}
        return Connection(self._access.model_copy(update={"user": self._access.user.model_copy(update=identity)}))

    def _client(self, credential: Credential) -> Any:
        """Build the client library's ApiClient for a credential's client certificate."""
        server = self._access.server
        proxy = self._proxy
        settings = client.Configuration(host=self.url.url, proxy="", no_proxy="")
        settings.retries = False
        settings.connection_pool_maxsize = 16
        settings.verify_ssl = not server.insecure_skip_tls_verify
        settings.tls_server_name = server.tls_server_name
        if proxy and proxy.scheme == "socks5":
            settings.proxy = proxy._replace(scheme="socks5h").url  # the name may resolve only behind the proxy
        elif proxy:
            settings.proxy = proxy._replace(auth=None).url
            settings.proxy_headers = urllib3.make_headers(proxy_basic_auth=unquote(proxy.auth) if proxy.auth else None)
        api = client.ApiClient(settings)
        options = api.rest_client.pool_manager.connection_pool_kw
        if self.url.scheme == "https":
            options["ssl_context"] = _tls(server, credential, ssl.SSLContext)
        if proxy and proxy.scheme == "https":  # the library cannot leave the check of the proxy's name to a context
            api.rest_client.pool_manager = urllib3.ProxyManager(
                settings.proxy,
                proxy_headers=settings.proxy_headers,
                proxy_ssl_context=_proxy_tls(server, credential, proxy.host or ""),
                proxy_assert_hostname=False,
                **options,
            )
        return api

    @property
    def proxy_title(self) -> str:
        """The proxy, without its login, and the setting that names it. Empty if there is no proxy."""
        if not self._proxy:
            return ""
        address = self._proxy._replace(auth=None, path=None, query=None, fragment=None).url
        return f"the proxy {address} (from {_proxy_source(self._access.server)})"

    def _client_and_credential(self, rejected: Credential | None) -> tuple[Any, Credential]:
        """Return the current credential and its ApiClient. `rejected` is a credential that has just got a 401."""
        with self._lock:
            # Like kubectl, it sends no credential without TLS.
            credential = self._credentials.current(rejected) if self.url.scheme == "https" else Credential()
            if credential.certificate not in self._clients:
                self._clients = {credential.certificate: self._client(credential)}
            return self._clients[credential.certificate], credential

    def send(
        self, method: str, path: str, query: Json | None, body: Json | bytes | None, content_type: str, seconds: float
    ) -> Any:
        """Send a request, and return urllib3's response. After a 401, try once more if the credentials renew."""

        def attempt(api: Any, credential: Credential) -> Any:
            headers = urllib3.HTTPHeaderDict({"Accept": "application/json", "Content-Type": content_type})
            if content_type == protobuf.CONTENT_TYPE:
                headers.update({"Accept": f"{content_type}, application/json", "Content-Type": "application/json"})
            if self._wants_compression and "limit" in (query or {}):
                headers["Accept-Encoding"] = "gzip"
            headers.extend([("User-Agent", "aiconform"), *_impersonation(self._access.user)])
            if credential.token:
                headers["Authorization"] = f"Bearer {credential.token}"
            elif self.url.scheme == "https" and self._credentials.basic:
                headers["Authorization"] = f"Basic {self._credentials.basic}"
            _, url, _, payload, _ = api.param_serialize(method, path, query_params=query, body=body)
            return api.call_api(method, url, headers, payload, _request_timeout=(CONNECT_SECONDS, seconds)).response

        api, credential = self._client_and_credential(None)
        response = attempt(api, credential)
        if response.status == 401:
            api, renewed = self._client_and_credential(credential)
            if renewed != credential:
                response.drain_conn()
                return attempt(api, renewed)
        return response
