"""Kubeconfigs of every kind, each with the user that a server should see. kubectl confirms them in the lab."""

import base64
import contextlib
import json
import os
import select
import socket
import socketserver
import ssl
import sys
import threading

import yaml

from aiconform.errors import Inconclusive, UsageError
from aiconform.kube.client import Cluster

WHOAMI = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
V1 = "client.authentication.k8s.io/v1"
ADMIN, ONE, TWO = "admin", "system:serviceaccount:default:one", "system:serviceaccount:default:two"


class Proxy(socketserver.ThreadingTCPServer):
    """Speaks CONNECT and SOCKS5, and leads every connection to the server, whatever it asks for.

    With `tls` it is an https:// proxy. With `refusal` it answers with those bytes instead.
    """

    daemon_threads = True
    tls = None
    refusal = None

    def handle_error(self, *_):  # a client that refuses our certificate
        pass

    def finish_request(self, client, _):
        if not self.tls:
            return self._lead(client)
        with self.tls.wrap_socket(client, server_side=True) as secured:
            return self._lead(secured)

    def _lead(self, client):
        hello = client.recv(4096)
        if self.refusal:
            client.sendall(self.refusal)
            return
        if hello[0] == 5:
            client.sendall(b"\5\0")
            self.seen.append(client.recv(4096)[5:-2].decode())
            client.sendall(b"\5\0\0\1" + bytes(6))
        else:
            login = [line.split()[-1] for line in hello.splitlines() if line.lower().startswith(b"proxy-auth")]
            self.seen.append(base64.b64decode(login[0]).decode() if login else "no login")
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection(("127.0.0.1", self.port)) as server, contextlib.suppress(OSError):
            while data := (ready := select.select([client, server], [], [])[0][0]).recv(65536):
                (server if ready is client else client).sendall(data)


class World:
    """A server, its three users, and a proxy that leads to it."""

    def __init__(self, kubeconfig, one, two):
        """`kubeconfig` is the administrator's, beside a `pki` folder. `one` and `two` are the other users' tokens."""
        self.state = kubeconfig.parent
        document = yaml.safe_load(kubeconfig.read_text())
        self.cluster = document["clusters"][0]["cluster"]
        self.admin = document["users"][0]["user"]
        self.one = one
        self.two = two
        self.proxies = contextlib.ExitStack()
        self.seen = []
        self.proxy = self.start_proxy()
        self.via = f"127.0.0.1:{self.proxy.server_address[1]}"
        # Only the proxy can lead anywhere from this name.
        self.far = {"server": "https://api.invalid", "tls-server-name": "kubernetes"}

    def start_proxy(self):
        proxy = self.proxies.enter_context(Proxy(("127.0.0.1", 0), None))
        proxy.port, proxy.seen = int(self.cluster["server"].rpartition(":")[2]), self.seen
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        self.proxies.callback(proxy.shutdown)
        return proxy

    def https_proxy(self, certificate="server", *, asks_for_certificate=False):
        """Start a proxy that has one of the certificates in `pki`, and return a cluster's setting for it."""
        proxy = self.start_proxy()
        proxy.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        proxy.tls.load_cert_chain(self.state / f"pki/{certificate}.crt", self.state / f"pki/{certificate}.key")
        if asks_for_certificate:
            proxy.tls.load_verify_locations(self.state / "pki/ca.crt")
            proxy.tls.verify_mode = ssl.CERT_REQUIRED
        return {"proxy-url": f"https://127.0.0.1:{proxy.server_address[1]}"}

    def config(self, user=None, name="c", **cluster):
        return {
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": self.cluster | cluster}],
            "users": [{"name": name, "user": self.admin if user is None else user}],
        }

    def plugin(self, status, before="", **more):
        reply = json.dumps({"apiVersion": V1, "kind": "ExecCredential", "status": status})
        program = f"import json, os, sys\n{before}\nprint({reply!r})"
        command = {"command": sys.executable, "args": ["-c", program]}
        return {"exec": {"apiVersion": V1, "interactiveMode": "Never", **command, **more}}

    def pem(self, name):
        return (self.state / "pki" / name).read_text()

    def jwt_provider(self):
        settings = {"client-id": "c", "idp-issuer-url": "https://127.0.0.1:1", "id-token": self.one}
        return {"auth-provider": {"name": "oidc", "config": settings}}


@contextlib.contextmanager
def open_world(kubeconfig, one, two):
    world = World(kubeconfig, one, two)
    with world.proxies:
        yield world


def split(document, *keys):
    return {key: document[key] for key in keys}, {key: document[key] for key in document if key not in keys}


AS = {"as": "zoë", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"x.example/y": ["1", "2"]}}
CHECK_INFO = "assert json.loads(os.environ['KUBERNETES_EXEC_INFO'])['spec']['cluster']['server'] and os.environ['A']"
# By name: who the server should see (None for an error), and the files. Those named k... make up KUBECONFIG.
CASES = {
    "the first current context wins": (
        ONE,
        lambda w: {"k1": w.config({"token": w.one}, "a"), "k2": w.config({"token": w.two}, "b")},
    ),
    "the first user of a name wins whole": (
        ONE,
        lambda w: {"k1": w.config({"token": w.one}), "k2": w.config(w.admin | AS)},
    ),
    "a later file is empty": (ADMIN, lambda w: {"k1": w.config(), "k2": "", "k3": 'current-context: ""'}),
    "an earlier file is missing or blank": (
        ADMIN,
        lambda w: {"k1": None, "k2": 'current-context: ""', "k3": w.config()},
    ),
    "paths are relative to the user's file": (
        ADMIN,
        lambda w: (
            dict(
                zip(
                    ("k1/u", "k2"),
                    split(w.config({"client-certificate": "c", "client-key": "d"}), "users"),
                    strict=True,
                )
            )
            | {"./k1/c": w.pem("admin.crt"), "./k1/d": w.pem("admin.key")}
        ),
    ),
    "impersonation": ("zoë", lambda w: {"k": w.config(w.admin | AS)}),
    "impersonation without the right": (None, lambda w: {"k": w.config({"token": w.one, "as": "admin"})}),
    "a token file with a newline": (ONE, lambda w: {"k": w.config({"tokenFile": "t"}), "t": f"{w.one}\n"}),
    "a token file beats a token": (TWO, lambda w: {"k": w.config({"token": w.one, "tokenFile": "t"}), "t": w.two}),
    "a missing token file": (None, lambda w: {"k": w.config({"tokenFile": "t"})}),
    "a token with a line break": (None, lambda w: {"k": w.config({"token": f"{w.one}\nx"})}),
    "a plugin's token": (ONE, lambda w: {"k": w.config(w.plugin({"token": w.one}, env=None))}),
    "a plugin's certificate": (
        ADMIN,
        lambda w: {
            "k": w.config(w.plugin({"clientCertificateData": w.pem("admin.crt"), "clientKeyData": w.pem("admin.key")}))
        },
    ),
    "a plugin is told of the cluster": (
        ONE,
        lambda w: {
            "k": w.config(
                w.plugin({"token": w.one}, CHECK_INFO, provideClusterInfo=True, env=[{"name": "A", "value": "1"}])
            )
        },
    ),
    "a token beats a plugin": (TWO, lambda w: {"k": w.config(w.plugin({"token": w.one}) | {"token": w.two})}),
    "a plugin fails": (None, lambda w: {"k": w.config(w.plugin({}, f"sys.exit('expired: {w.one}')"))}),
    "a plugin is missing": (None, lambda w: {"k": w.config(w.plugin({}, command="./absent"))}),
    "a plugin prints a bare token": (None, lambda w: {"k": w.config(w.plugin({}, f"print('{w.one}'); exit()"))}),
    "a plugin gives nothing": (None, lambda w: {"k": w.config(w.plugin({}))}),
    "a plugin needs a terminal": (
        None,
        lambda w: {"k": w.config(w.plugin({"token": w.one}, interactiveMode="Always"))},
    ),
    "an OIDC token": (ONE, lambda w: {"k": w.config(w.jwt_provider())}),
    "a proxy with a login": (ADMIN, lambda w: {"k": w.config(**w.far, **{"proxy-url": f"http://me:p%40ss@{w.via}"})}),
    "proxy-url ignores NO_PROXY": (
        ADMIN,
        lambda w: {"k": w.config(**{"proxy-url": f"http://{w.via}"}), "$NO_PROXY": "*"},
    ),
    "HTTPS_PROXY": (ADMIN, lambda w: {"k": w.config(**w.far), "$HTTPS_PROXY": w.via, "$NO_PROXY": "other.invalid"}),
    "HTTPS_PROXY skips loopback": (ADMIN, lambda w: {"k": w.config(), "$HTTPS_PROXY": f"http://{w.via}"}),
    "an https proxy that the authority signed": (ADMIN, lambda w: {"k": w.config(**w.https_proxy())}),
    "an https proxy that asks for the user's certificate": (
        ADMIN,
        lambda w: {"k": w.config(**w.far, **w.https_proxy(asks_for_certificate=True))},
    ),
    "an https proxy in HTTPS_PROXY": (
        ADMIN,
        lambda w: {"k": w.config(**w.far), "$HTTPS_PROXY": w.https_proxy()["proxy-url"]},
    ),
    "an https proxy that another authority signed": (None, lambda w: {"k": w.config(**w.https_proxy("proxy"))}),
    "an https proxy with another name": (None, lambda w: {"k": w.config(**w.far, **w.https_proxy("stand-ins"))}),
    "an https proxy and no verification": (
        ADMIN,
        lambda w: {
            "k": w.config(
                **w.https_proxy("proxy"), **{"certificate-authority-data": "", "insecure-skip-tls-verify": True}
            )
        },
    ),
    "a proxy of an unknown kind": (None, lambda w: {"k": w.config(**{"proxy-url": f"ftp://{w.via}"})}),
    "NO_PROXY with another port": (
        ADMIN,
        lambda w: {"k": w.config(**w.far), "$HTTPS_PROXY": w.via, "$NO_PROXY": "api.invalid:6443,.api.invalid"},
    ),
    "SOCKS5": (ADMIN, lambda w: {"k": w.config(**w.far, **{"proxy-url": f"socks5://{w.via}"})}),
    "UTF-16": (ADMIN, lambda w: {"k": yaml.safe_dump(w.config()).encode("utf-16")}),
    "a BOM and CRLF": (ADMIN, lambda w: {"k": yaml.safe_dump(w.config(), line_break="\r\n").encode("utf-8-sig")}),
    "JSON with tabs": (ADMIN, lambda w: {"k": json.dumps(w.config(), indent="\t")}),
    "a plugin gives nulls": (ONE, lambda w: {"k": w.config(w.plugin({"token": w.one, "clientKeyData": None}))}),
    "an authority and no verification": (None, lambda w: {"k": w.config(**{"insecure-skip-tls-verify": True})}),
    "no users": (None, lambda w: {"k": w.config() | {"users": None}}),
    "two users of one name": (None, lambda w: {"k": w.config() | {"users": w.config()["users"] * 2}}),
    "a trailing slash": (ADMIN, lambda w: {"k": w.config(server=w.cluster["server"] + "/")}),
    "the wrong server name": (None, lambda w: {"k": w.config(**{"tls-server-name": "other"})}),
    "no authority": (None, lambda w: {"k": w.config(**{"certificate-authority-data": ""})}),
    "no verification": (
        ADMIN,
        lambda w: {"k": w.config(**{"certificate-authority-data": "", "insecure-skip-tls-verify": True})},
    ),
}


def lay_out(files, folder, monkeypatch):
    for name in ("HTTPS_PROXY", "NO_PROXY"):
        for spelling in (name, name.lower()):
            monkeypatch.delenv(spelling, raising=False)
    for name, content in files.items():
        if name.startswith("$"):
            monkeypatch.setenv(name[1:], content)
        elif content is not None:
            (folder / name).parent.mkdir(exist_ok=True)
            text = yaml.safe_dump(content) if isinstance(content, dict) else content
            (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(str(folder / name) for name in files if name.startswith("k")))


def who(cluster):
    return cluster.create(WHOAMI, {"metadata": {}})["status"]["userInfo"]


def who_we_are(scratch):
    """Return the user that the server sees under $KUBECONFIG, or None for an error."""
    try:
        Cluster.connect(None, retry_seconds=0, scratch=scratch)
        return who(Cluster.connect(None, retry_seconds=0, scratch=scratch))  # as a worker, from what the first one kept
    except (UsageError, Inconclusive):
        return None
