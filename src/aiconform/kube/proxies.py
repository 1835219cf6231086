"""Chooses the proxy for a URL as kubectl does, and tells a proxy's errors from the server's.

Only environment variables count, as in Go's httpproxy package. Python's libraries also ask macOS or Windows for the
system's proxy, and read NO_PROXY differently.
"""

import ipaddress
import os
import re
import ssl
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

import socks
import urllib3
from urllib3.util.ssl_match_hostname import CertificateError, match_hostname

from aiconform.errors import UsageError

DEFAULT_PORTS = {"http": 80, "https": 443}
_HOST_AND_PORT = re.compile(r"(?:\[(?P<address>[^]]*)]|(?P<name>[^:]*)):(?P<port>[^:]*)")
_TUNNEL_REFUSED = "Tunnel connection failed: "  # how http.client reports the answer to CONNECT

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name.lower(), "")


def _address(host: str) -> Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _is_in_network(address: Address | None, cidr: str) -> bool:
    try:
        return address is not None and address in ipaddress.ip_network(cidr, strict=False)
    except ValueError:
        return False


def _matches(entry: str, host: str, port: int) -> bool:
    """Return whether one entry of NO_PROXY covers a host and port."""
    if entry == "*":
        return True
    address = _address(host)
    if "/" in entry:
        return _is_in_network(address, entry)
    if split := _HOST_AND_PORT.fullmatch(entry):
        if split["port"] not in ("", str(port)):
            return False
        entry = split["address"] or split["name"] or ""
    if address:
        return address == _address(entry)
    if entry.startswith((".", "*.")):  # subdomains only
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and (host == entry or host.endswith(f".{entry}"))


def from_environment(url: str) -> str:
    """Return the URL of the proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY give for a URL, or "" for none."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    proxy = _variable(f"{parts.scheme}_proxy") if parts.scheme in DEFAULT_PORTS else ""
    address = _address(host)
    if not proxy or host == "localhost" or (address and address.is_loopback):
        return ""
    port = parts.port or DEFAULT_PORTS[parts.scheme]
    if any(_matches(entry.strip(), host, port) for entry in _variable("no_proxy").lower().split(",")):
        return ""
    return proxy if "://" in proxy else f"http://{proxy}"


def require_known_scheme(proxy: urllib3.util.Url, source: str) -> None:
    """Raise UsageError unless the client can speak to the proxy. `source` is the setting that names it."""
    if proxy.scheme not in ("http", "https", "socks4", "socks4a", "socks5", "socks5h") or not proxy.host:
        raise UsageError(f"{source} must be an http://, https:// or socks5:// URL with a host")


def _has_name(certificate: Any, name: str) -> bool:
    try:
        match_hostname(certificate, name)
    except CertificateError:
        return False
    return True


class ProxyContext(ssl.SSLContext):
    """TLS settings for an https:// proxy, whose certificate must have one of `names`.

    There can be two, since kubectl checks a proxy's certificate against the kubeconfig's tls-server-name.
    """

    names: Sequence[str] = ()

    def wrap_socket(self, *arguments: Any, **options: Any) -> ssl.SSLSocket:
        connection = super().wrap_socket(*arguments, **options)
        certificate = connection.getpeercert()
        if self.verify_mode != ssl.CERT_NONE and not any(_has_name(certificate, name) for name in self.names):
            connection.close()
            raise ssl.SSLError(ssl.SSL_ERROR_SSL, f"its certificate is not valid for {' or '.join(self.names)}")
        return connection


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def is_to_blame(error: BaseException) -> bool:
    """Return whether a request failed because its proxy could not be reached, or did not connect it to the server."""
    return any(
        isinstance(cause, urllib3.exceptions.ProxyError | socks.ProxyError) or str(cause).startswith(_TUNNEL_REFUSED)
        for cause in _chain(error)
    )
