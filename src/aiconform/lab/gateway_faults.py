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
def _write(folder: Path, faults: tuple[str, ...]) -> Path:
    """Write one file for these faults. Its name is in Traefik's command, so other faults restart Traefik."""
    path = folder / f"traefik-{'+'.join(faults)}.yaml"
    path.write_text(yaml_output.dump({"http": functools.reduce(overlay, map(_by_fault().get, faults))}))
    return path


def traefik_flags(lab: Lab, faults: set[str]) -> list[str]:
    """Return the flags that give Traefik those of the faults that are in its proxy."""
    active = tuple(sorted(faults & _by_fault().keys()))
    flags = [f"--providers.file.filename={_write(lab.state, active)}"] if active else []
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
