"""Signed queries, against a server that computes the signature itself, from the SigV4 specification."""

import hashlib
import hmac
import json
import os
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, quote, urlsplit

import pytest

from aiconform.config import Config
from aiconform.errors import Inconclusive
from aiconform.kube.wait import NotYet
from aiconform.providers.monitoring import amazon, query

KEY_ID = "TESTKEYID"
SECRET = "test-secret-key"
SESSION = "test-session-token"
AUTHORIZATION = re.compile(
    rf"AWS4-HMAC-SHA256 Credential={KEY_ID}/(\d+/eu-west-1/aps/aws4_request), SignedHeaders=([\w;-]+), Signature=(\w+)"
)


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


class Workspace(BaseHTTPRequestHandler):
    def is_signed(self):
        found = AUTHORIZATION.fullmatch(self.headers.get("Authorization", ""))
        if not found:
            return False
        scope, names, signature = found.groups()
        url = urlsplit(self.path)
        pairs = sorted((quote(key, safe=""), quote(value, safe="")) for key, value in parse_qsl(url.query))
        headers = "".join(f"{name}:{self.headers[name]}\n" for name in names.split(";"))
        canonical = "\n".join(["GET", quote(url.path), "&".join(map("=".join, pairs)), headers, names, sha256("")])
        to_sign = "\n".join(["AWS4-HMAC-SHA256", self.headers["X-Amz-Date"], scope, sha256(canonical)])
        key = f"AWS4{SECRET}".encode()
        for part in [*scope.split("/"), to_sign]:
            key = hmac.digest(key, part.encode(), "sha256")
        has_session = self.headers["X-Amz-Security-Token"] == SESSION and "x-amz-security-token" in names
        return key.hex() == signature and has_session and "host" in names

    def do_GET(self):
        self.server.seen.append(self.headers)
        is_moved = self.path.startswith("/moved")
        self.send_response(307 if is_moved else 200 if self.is_signed() else 403)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        result = {"data": {"result": [{"metric": {"nonce": "n"}, "value": [0, "37"]}]}}
        # Amazon's refusal quotes the request that it expected.
        self.wfile.write((json.dumps(result) if self.is_signed() else str(self.headers)).encode())


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("AWS_", "BOTO_"))]:
        monkeypatch.delenv(name)
    variables = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "aws-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "absent"),
        "BOTO_CONFIG": str(tmp_path / "absent"),
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_SESSION_TOKEN": SESSION,
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    amazon._credential_source.cache_clear()
    yield
    amazon._credential_source.cache_clear()


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Workspace) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def ask(server, path="/workspaces/ws-1234", **settings):
    url = f"http://127.0.0.1:{server.server_port}{path}"
    config = Config.model_validate({"monitoring": {"url": url, "awsRegion": "eu-west-1"} | settings})
    probes = SimpleNamespace(workspace=SimpleNamespace(config=config))  # it cannot start a pod or record anything
    return query.watch(probes, [url], ["aiconform_requests_total"], "s1-0000aaaa", {"a": "1ms"})()


def refusal(server, **settings):
    with pytest.raises(Inconclusive) as raised:
        try:
            ask(server, **settings)
        except NotYet as pending:
            raise pending.then from None
    assert not re.search(f"{SECRET}|{SESSION}|{KEY_ID}", str(raised.value))
    return str(raised.value)


def test_the_signature_is_accepted(server):
    assert ask(server, headers={"X-Team": "ml"}) == [query.Series("aiconform_requests_total", {"nonce": "n"}, 37)]


def test_a_wrong_key_or_region_is_refused_without_showing_a_credential(server, monkeypatch):
    assert "aps:QueryMetrics" in refusal(server, awsRegion="us-east-1")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another")
    amazon._credential_source.cache_clear()
    assert "aps:QueryMetrics" in refusal(server)


def test_a_redirect_gets_no_credential(server):
    refusal(server, path="/moved")
    assert [("Authorization" in seen, "X-Amz-Security-Token" in seen) for seen in server.seen] == [
        (True, True),
        (False, False),
    ]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, "no AWS credentials were found"),
        ({"AWS_SECRET_ACCESS_KEY": None}, "missing: AWS_SECRET_ACCESS_KEY"),
        ({"AWS_PROFILE": "mistyped"}, "(mistyped) could not be found"),
        ({"AWS_SESSION_TOKEN": f"{SESSION}\nx"}, "an AWS credential has a character that HTTP headers forbid"),
    ],
)
def test_unusable_credentials_are_named_before_any_request(server, monkeypatch, changes, words):
    for name, value in changes.items():
        monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name)
    assert words in refusal(server)
    assert not server.seen


def test_what_a_failed_credential_process_printed_is_not_shown(server, monkeypatch, tmp_path):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    (tmp_path / "aws-config").write_text(f"[default]\ncredential_process = sh -c 'echo {SECRET} >&2; exit 1'\n")
    assert "could not be loaded (CredentialRetrievalError)" in refusal(server)


def test_without_botocore_the_extra_is_named(server, monkeypatch):
    for name in ("botocore", "botocore.auth", "botocore.session"):
        monkeypatch.setitem(sys.modules, name, None)
    assert "pip install '.[aws]'" in refusal(server)


@pytest.mark.parametrize(
    ("host", "region"),
    [
        ("aps-workspaces.us-east-2.amazonaws.com", "us-east-2"),
        ("aps-workspaces.us-east-2.amazonaws.com:443", "us-east-2"),
        ("aps-workspaces-fips.us-gov-west-1.api.aws", "us-gov-west-1"),
        ("vpce-0a1b-c2d3.aps-workspaces.eu-west-1.vpce.amazonaws.com", "eu-west-1"),
        ("aps-workspaces.s3.amazonaws.com", ""),
        ("aps-workspaces.us-east-2.amazonaws.com.example", ""),
        ("prometheus.example", ""),
    ],
)
def test_only_amazons_own_hosts_are_signed_for_without_config(host, region):
    headers = query.authorisation(f"https://{host}/workspaces/ws-1/api/v1/query?query=up", Config().monitoring)
    if region:
        assert f"/{region}/aps/aws4_request" in headers["Authorization"]
        assert headers["Host"] == host.removesuffix(":443")
    else:
        assert headers == {}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"awsRegion": "eu-west-1"}, "awsRegion needs a url"),
        ({"awsRegion": "eu-west-1", "url": "http://proxy.obs.svc"}, "reachable from the runner"),
        ({"awsRegion": "eu-west-1", "url": "https://a.example", "tokenEnv": "T"}, "remove awsRegion or tokenEnv"),
        ({"awsRegion": "eu/west", "url": "https://a.example"}, "awsRegion"),
        ({"url": "https://a.example:99999"}, "out of range"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, words):
    with pytest.raises(ValueError, match=words):
        Config.model_validate({"monitoring": settings})
