"""Makes Traefik's proxy misbehave, through its own configuration."""

import contextlib
import functools
import http.client
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

import yaml

from aiconform import yaml_output
from aiconform.documents import overlay
from aiconform.lab.layout import GATEWAY_PORT, MANIFESTS, Lab


@functools.cache
def _by_fault() -> dict[str, Any]:
    return dict(yaml.safe_load((MANIFESTS / "gateway-faults.yaml").read_text()))


@functools.cache
def _write(lab: Lab, faults: tuple[str, ...]) -> Path:
    """Write one file for these faults. Its name is in Traefik's command, so other faults restart Traefik."""
    # Without a default certificate, Traefik generates an RSA key whenever a route or an endpoint changes.
    certificate = {"certFile": str(lab.pki / "server.crt"), "keyFile": str(lab.pki / "server.key")}
    settings: dict[str, Any] = {"tls": {"stores": {"default": {"defaultCertificate": certificate}}}}
    if faults:
        settings["http"] = functools.reduce(overlay, map(_by_fault().get, faults))
    path = lab.state / f"{'+'.join(['traefik-dynamic', *faults])}.yaml"  # traefik.yaml would replace its flags
    path.write_text(yaml_output.dump(settings))
    return path


def traefik_flags(lab: Lab, faults: set[str]) -> list[str]:
    """Return the flags that give Traefik its certificate, and those of the faults that are in its proxy."""
    active = tuple(sorted(faults & _by_fault().keys()))
    flags = [f"--providers.file.filename={_write(lab, active)}"]
    if "gateway-buffers-replies" in faults:
        flags.append("--entryPoints.web.http.middlewares=buffer@file")
    return flags


class LowerCaseProxy(BaseHTTPRequestHandler):
    """Passes a request back to Traefik with its header values in lower case, which Traefik cannot do itself."""

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", GATEWAY_PORT, timeout=5)) as traefik:
            traefik.request("POST", self.path, body, {name: value.lower() for name, value in self.headers.items()})
            reply = traefik.getresponse()
            self.send_response_only(reply.status)
            self.end_headers()
            self.wfile.write(reply.read())
