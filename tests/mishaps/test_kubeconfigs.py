"""Credentials, against a server on loopback that knows certificates and tokens."""

import base64
import json
import os
import socket
import ssl
from datetime import datetime
from types import SimpleNamespace

import pytest

from aiconform.errors import Inconclusive, UsageError
from aiconform.kube import credentials
from aiconform.kube.client import Cluster
from aiconform.lab import pki
from aiconform.lab.layout import Lab
from tests.in_process import invoke
from tests.mishaps.kubeconfigs import ADMIN, CASES, ONE, TWO, V1, lay_out, open_world, who, who_we_are
from tests.mishaps.server import Server


def token(name):
    """Shaped like a JWT that never expires, since an OIDC token is read before it is sent."""
    parts = ({"alg": "none"}, {"sub": name, "exp": 2**35}, {"signed": f"1-{name}"})
    return ".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts)


class Authenticating(Server):
    """It answers every request as a SelfSubjectReview. Only the administrator may impersonate."""

    def __init__(self):
        super().__init__()
        self.users = {f"Bearer {token(name)}": name for name in (ONE, TWO)}

    def answer(self, request):
        user = ADMIN if request.certificate else self.users.get(request.headers["Authorization"])
        if not user:
            return 401, {"message": "Unauthorized"}
        if other := request.headers["Impersonate-User"]:
            if user != ADMIN:
                return 403, {"message": f"{user} cannot impersonate"}
            user = other.encode("latin-1").decode()
        return 200, {"status": {"userInfo": {"username": user}}}


@pytest.fixture(scope="module")
def server():
    return Authenticating()


@pytest.fixture(scope="module")
def world(server, tmp_path_factory):
    files = Lab(tmp_path_factory.mktemp("credentials"), "none")  # only for its certificates and its kubeconfig
    files.state.mkdir(parents=True)
    pki.create(files, server.server_port)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(files.pki / "server.crt", files.pki / "server.key")
    tls.load_verify_locations(files.pki / "ca.crt")
    tls.verify_mode = ssl.CERT_OPTIONAL
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    with server.serving(), open_world(files.kubeconfig, token(ONE), token(TWO)) as made:
        yield made


@pytest.mark.parametrize("case", [name for name, (user, _) in CASES.items() if user])
def test_the_server_sees_the_user(world, case, tmp_path, monkeypatch):
    expected, files = CASES[case]
    lay_out(files(world), tmp_path, monkeypatch)
    assert who_we_are(tmp_path) == {"username": expected}


def assert_refused_in_one_line(world):
    done = invoke("doctor", env={"KUBECONFIG": os.environ["KUBECONFIG"]})
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert "is not a Kubernetes API server" not in done.stderr  # as it says of this one when it is let in
    assert world.one[-30:] not in done.stdout + done.stderr
    return done.stderr


@pytest.mark.parametrize("case", [name for name, (user, _) in CASES.items() if not user])
def test_an_error_is_one_line_with_no_token_in_it(world, case, tmp_path, monkeypatch):
    lay_out(CASES[case][1](world), tmp_path, monkeypatch)
    assert_refused_in_one_line(world)


def test_a_token_that_has_expired_before_the_command(world, tmp_path, monkeypatch):
    lay_out({"k": world.config({"token": "expired"})}, tmp_path, monkeypatch)
    assert "refused the credentials" in assert_refused_in_one_line(world)


@pytest.mark.parametrize("is_renewed", [True, False])
def test_a_token_that_expires_under_the_workers(world, server, tmp_path, monkeypatch, is_renewed):
    server.users["Bearer brief"] = ONE
    statuses = [{"token": "brief"}, {"token": world.two if is_renewed else "brief"}]
    lay_out(replying(world, tmp_path, *statuses), tmp_path, monkeypatch)
    workers = [Cluster.connect(None, retry_seconds=0, scratch=tmp_path) for _ in range(2)]
    assert [who(worker)["username"] for worker in workers] == [ONE, ONE]
    del server.users["Bearer brief"]
    if is_renewed:
        assert [who(worker)["username"] for worker in workers] == [TWO, TWO]
    else:
        with pytest.raises(Inconclusive, match="HTTP 401"):
            who(workers[0])


def test_a_missing_plugin_gives_its_install_hint(world, tmp_path, monkeypatch):
    lay_out({"k": world.config(world.plugin({}, command="absent", installHint="Get\nit."))}, tmp_path, monkeypatch)
    with pytest.raises(UsageError, match=r"cannot run the plugin absent: No such file or directory\. Get it\."):
        Cluster.connect(None, retry_seconds=0).version()


def test_a_rotated_token_file_is_read_again(world, tmp_path, monkeypatch):
    lay_out({"k": world.config({"tokenFile": "t"}), "t": world.one}, tmp_path, monkeypatch)
    assert who(cluster := Cluster.connect(None, retry_seconds=0))["username"] == ONE
    (tmp_path / "t").write_text(world.two)
    assert who(cluster)["username"] == TWO


def replying(world, folder, *statuses):
    """A plugin that gives each of these in turn, and fails when asked once more."""
    (folder / "replies").write_text(json.dumps([{"apiVersion": V1, "status": status} for status in statuses]))
    program = f"rest = json.load(open(p := {str(folder / 'replies')!r})); print(json.dumps(rest.pop(0)))"
    return {"k": world.config(world.plugin({}, f"{program}; open(p, 'w').write(json.dumps(rest)); exit()"))}


def test_a_plugin_is_asked_once_for_all_workers_and_again_when_its_answer_expires(world, tmp_path, monkeypatch):
    pair = {"clientCertificateData": world.pem("admin.crt"), "clientKeyData": world.pem("admin.key")}
    expiring = pair | {"expirationTimestamp": "2999-01-01T00:00:00Z"}
    lay_out(replying(world, tmp_path, expiring, {"token": world.two}), tmp_path, monkeypatch)
    workers = [Cluster.connect(None, retry_seconds=0, scratch=tmp_path) for _ in range(2)]
    assert [who(worker)["username"] for worker in workers] == [ADMIN, ADMIN]
    monkeypatch.setattr(credentials, "datetime", SimpleNamespace(now=lambda zone: datetime(3000, 1, 1, tzinfo=zone)))
    assert [who(worker)["username"] for worker in workers] == [TWO, TWO]


def test_a_plugin_is_asked_again_when_the_server_refuses_its_token(world, tmp_path, monkeypatch):
    lay_out(replying(world, tmp_path, {"token": "revoked"}, {"token": world.one}), tmp_path, monkeypatch)
    assert who(Cluster.connect(None, retry_seconds=0, scratch=tmp_path))["username"] == ONE


def test_switching_the_context_does_not_move_a_run(world, tmp_path, monkeypatch):
    lay_out({"k": world.config({"token": world.one})}, tmp_path, monkeypatch)
    Cluster.connect(None, retry_seconds=0, scratch=tmp_path)
    lay_out({"k": world.config(name="other")}, tmp_path, monkeypatch)
    assert who(Cluster.connect(None, retry_seconds=0, scratch=tmp_path))["username"] == ONE


@pytest.mark.parametrize(
    ("scheme", "refusal", "cause"),
    [
        ("http", b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n", "407 Proxy Authentication Required"),
        ("http", b"HTTP/1.1 403 Forbidden\r\n\r\n", "403 Forbidden"),
        ("http", b"HTTP/1.1 502 Bad Gateway\r\n\r\n", "502 Bad Gateway"),
        ("https", b"HTTP/1.1 400 Bad Request\r\n\r\n", "SSL"),
        ("socks5", b"\5\xff", "authentication methods were rejected"),
        ("http", None, "Connection refused"),
        ("socks5", None, "Connection refused"),
    ],
)
def test_a_proxys_error_names_the_proxy_and_not_its_password(world, tmp_path, monkeypatch, scheme, refusal, cause):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        proxy = world.start_proxy()
        proxy.refusal = refusal
        address = f"127.0.0.1:{(proxy.server_address if refusal else unheard.getsockname())[1]}"
        lay_out(
            {"k": world.config(**world.far), "$HTTPS_PROXY": f"{scheme}://me:s3cret@{address}"}, tmp_path, monkeypatch
        )
        with pytest.raises(UsageError) as caught:
            Cluster.connect(None, retry_seconds=0).version()
    message = str(caught.value)
    assert message.startswith(f"cannot connect through the proxy {scheme}://{address} (from HTTPS_PROXY): ")
    assert cause in message
    assert "s3cret" not in message


@pytest.mark.parametrize(
    ("certificate", "cause"), [("proxy", "CERTIFICATE_VERIFY_FAILED"), ("stand-ins", "not valid for 127.0.0.1")]
)
def test_a_proxys_bad_certificate_is_the_proxys(world, tmp_path, monkeypatch, certificate, cause):
    lay_out({"k": world.config(**world.https_proxy(certificate))}, tmp_path, monkeypatch)
    with pytest.raises(UsageError, match=f"^cannot connect through the proxy .*kubeconfig's proxy-url.*{cause}"):
        Cluster.connect(None, retry_seconds=0).version()


def test_the_servers_bad_certificate_is_not_blamed_on_the_proxy(world, tmp_path, monkeypatch):
    lay_out({"k": world.config(**world.https_proxy(), **{"tls-server-name": "other"})}, tmp_path, monkeypatch)
    with pytest.raises(UsageError, match=r"^the server .* cannot be reached: .*not valid for 'other'"):
        Cluster.connect(None, retry_seconds=0).version()


def test_a_public_authority_may_sign_the_proxy_but_not_the_server(world, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(world.state / "pki/ca.crt"))
    another = base64.b64encode(world.pem("proxy-ca.crt").encode()).decode()
    lay_out(
        {"k": world.config(**world.https_proxy(), **{"certificate-authority-data": another})}, tmp_path, monkeypatch
    )
    with pytest.raises(UsageError, match=r"^the server .* cannot be reached: .*CERTIFICATE_VERIFY_FAILED"):
        Cluster.connect(None, retry_seconds=0).version()


def test_a_proxys_certificate_may_have_the_tls_server_name_alone(world, tmp_path, monkeypatch):
    name = {"tls-server-name": "adapter.lab-system.svc"}
    lay_out({"k": world.config(**world.https_proxy("stand-ins"), **name)}, tmp_path, monkeypatch)
    with pytest.raises(UsageError, match=r"^the server .* not valid for 'adapter"):  # so the proxy was accepted
        Cluster.connect(None, retry_seconds=0).version()


def test_a_proxy_that_wants_a_login_for_a_server_without_tls(world, tmp_path, monkeypatch):
    proxy = world.start_proxy()
    proxy.refusal = b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n"
    through = {"proxy-url": f"http://127.0.0.1:{proxy.server_address[1]}"}
    lay_out({"k": world.config(server="http://api.invalid", **through)}, tmp_path, monkeypatch)
    with pytest.raises(UsageError, match=r"^the proxy .* needs a valid login"):
        Cluster.connect(None, retry_seconds=0).version()
