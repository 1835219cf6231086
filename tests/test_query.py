"""Querying a monitoring system that has a token, its own CA, a tenant header and a path prefix."""

import json
import os
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from aiconform.config import Config, loader
from aiconform.errors import Inconclusive, UsageError
from aiconform.kube.wait import NotYet
from aiconform.providers.monitoring import query
from manifests.probe import fetch


class Guarded(BaseHTTPRequestHandler):
    def do_GET(self):
        is_tenant = self.path.startswith("/select/0/api/v1/query?") and self.headers["X-Scope-OrgID"] == "ml"
        self.send_response(404 if not is_tenant else 200 if self.headers["Authorization"] == "Bearer s3cret" else 401)
        self.end_headers()
        self.wfile.write(json.dumps({"data": {"result": [{"metric": {"nonce": "n"}, "value": [0, "37"]}]}}).encode())


@pytest.fixture
def url(tmp_path):
    names = ("-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key", "-out", "certificate")
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", *names], cwd=tmp_path, check=True)
    both = (tmp_path / "key").read_text() + (tmp_path / "certificate").read_text()
    (tmp_path / "ca.pem").write_text("\ufeff" + both, newline="\r\n")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "certificate", tmp_path / "key")
    with HTTPServer(("127.0.0.1", 0), Guarded) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"https://127.0.0.1:{server.server_port}/select/0/"
        server.shutdown()


def configured(folder, **settings):
    (folder / "config.yaml").write_text(json.dumps({"monitoring": settings}))
    return loader.load(folder / "config.yaml")


def ask(folder, url, **changes):
    settings = {"url": url, "tokenEnv": "TOKEN", "caFile": "ca.pem", "headers": {"X-Scope-OrgID": "ml"}} | changes
    probes = SimpleNamespace(workspace=SimpleNamespace(config=configured(folder, **settings)))
    return query.watch(probes, [url], ["requests"], "n")()


def test_a_header_that_looks_like_a_placeholder_is_taken_as_written(tmp_path):
    config = configured(tmp_path, url="https://metrics.example", headers={"X-Key": "$ecret"})
    assert config.monitoring.headers == {"X-Key": "$ecret"}


def test_all_four_together(tmp_path, url, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret\n")
    assert ask(tmp_path, url) == [query.Series("requests", {"nonce": "n"}, 37)]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"tokenEnv": None}, "denied access to its query API"),
        ({"tokenEnv": "UNSET_VARIABLE"}, "UNSET_VARIABLE, which is not set"),
        ({"caFile": None}, "Set monitoring.caFile"),
        ({"caFile": "key"}, "holds no PEM certificate"),
        ({"caFile": "absent"}, "cannot read .*absent: No such file"),
        ({"headers": {}}, "returned HTTP 404"),
    ],
)
def test_each_is_needed_and_its_lack_is_named(tmp_path, url, monkeypatch, change, words):
    monkeypatch.setenv("TOKEN", "s3cret")
    with pytest.raises(Inconclusive, match=words) as raised:
        try:
            ask(tmp_path, url, **change)
        except NotYet as pending:
            raise pending.then from None
    assert "s3cret" not in str(raised.value)


def test_a_pod_gets_the_certificate_without_the_key_beside_it(tmp_path, url):
    authority = query.authority(configured(tmp_path, url=url, caFile="ca.pem").monitoring)
    assert "PRIVATE" not in authority
    args = {"keep": "", "authority": authority, "headers": {"X-Scope-OrgID": "ml"}}
    assert fetch.read(f"{url}api/v1/query?query=up", args)["status"] == 401


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"url": "http://mimir.obs.svc", "headers": {"X-JWT": "k"}}, "never put in a pod, so X-JWT"),
        ({"url": "http://a", "headers": {"X": "a\r\nB: c"}}, "monitoring.headers.X"),
        ({"caFile": "ca.pem"}, "need a url"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, settings, words):
    with pytest.raises(UsageError, match=words):
        configured(tmp_path, **settings)


def test_the_environment_alone_chooses_the_proxy(monkeypatch):
    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.path.encode())

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr("urllib.request.getproxies", lambda: pytest.fail("on macOS this asks the system"))
    with HTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        own = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("HTTP_PROXY", own)
        try:
            paths = [query.fetch(f"{base}/q", Config().monitoring)["body"] for base in ("http://metrics.invalid", own)]
        finally:
            server.shutdown()
    assert paths == ["http://metrics.invalid/q", "/q"]  # only a request to a proxy has the whole URL
