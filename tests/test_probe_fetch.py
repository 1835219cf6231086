"""The probe's `fetch`, against servers on loopback."""

import contextlib
import itertools
import json
import shutil
import socket
import ssl
import subprocess
import sys
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from aiconform.lab import pki
from manifests.probe import fetch
from tests.support import ROOT

PAGE = b'# HELP busy How busy.\nbusy{id="a"} 5\nother{id="a"} 1\ngo_threads 7\n'
ARGS = {"keep": r"busy\b", "detect_tls": True}


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """Return a TLS context whose certificate is for other names, and from an untrusted authority."""
    folder = tmp_path_factory.mktemp("pki")
    pki.for_stand_ins(folder)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "stand-ins.crt", folder / "stand-ins.key")
    return context


@contextlib.contextmanager
def serving(page=lambda: PAGE, status=200, context=None, plain_reply=b""):
    """Yield a server's http:// URL. With `context` it speaks TLS, and sends `plain_reply` to a client that does not."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(page())

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        def finish_request(self, request, address):
            if not context:
                Handler(request, address, self)
            elif request.recv(1, socket.MSG_PEEK) == b"G":
                request.recv(4096)
                request.sendall(plain_reply)
            else:
                with contextlib.suppress(ssl.SSLError), context.wrap_socket(request, server_side=True) as secure:
                    Handler(secure, address, self)

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/metrics"
        server.shutdown()


def test_a_plain_page_gives_the_wanted_lines_and_all_its_names():
    with serving() as url:
        reply = fetch.read_with_or_without_tls(url, ARGS)
    names = ["busy", "other", "go_threads"]
    assert reply == {"status": 200, "url": url, "body": 'busy{id="a"} 5', "names": names, "other_text": ""}


@pytest.mark.parametrize("plain_reply", [b"", b"HTTP/1.0 400 Bad Request\r\n\r\nThis is an HTTPS port\n"])
def test_a_port_that_speaks_tls_is_read_over_https(tls, plain_reply):
    with serving(context=tls, plain_reply=plain_reply) as url:
        reply = fetch.read_with_or_without_tls(url, ARGS)
    assert (reply["status"], reply["url"], reply["body"]) == (200, url.replace("http", "https"), 'busy{id="a"} 5')


def test_a_certificate_is_verified_unless_tls_is_to_be_detected(tls):
    with serving(context=tls) as url:
        reply = fetch.read(url.replace("http", "https"), {"keep": ""})
    assert reply["status"] == 0
    assert "CERTIFICATE_VERIFY_FAILED" in reply["body"]


@pytest.mark.parametrize("status", [400, 401, 500])
@pytest.mark.parametrize("is_tls", [False, True])
def test_an_error_keeps_its_status(tls, status, is_tls):
    with serving(status=status, context=tls if is_tls else None) as url:
        assert fetch.read_with_or_without_tls(url, ARGS)["status"] == status


def test_a_closed_port_is_refused():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        reply = fetch.read_with_or_without_tls(f"http://127.0.0.1:{closed.getsockname()[1]}/", ARGS)
    assert reply["status"] == 0
    assert "Connection refused" in reply["body"]


@pytest.mark.parametrize(
    ("page", "names", "other_text"),
    [
        (b'\xef\xbb\xbfbusy{id="a"} 5\r\n  idle NaN\r\n\r\n', ["busy", "idle"], ""),
        (b'{"hw.gpu.utilization",id="a"} 0.5\n', ["hw.gpu.utilization"], ""),
        (b"<html>\n<p>Not found</p>\n", [], "<html>"),
        (b'{"status": "ok"}', [], '{"status": "ok"}'),
        (b"all is well", [], "all is well"),
        (b"# HELP busy How busy.\n", [], ""),
    ],
)
def test_metrics_are_told_from_other_text(page, names, other_text):
    with serving(lambda: page) as url:
        reply = fetch.read(url, ARGS)
    assert (reply["names"], reply["other_text"]) == (names, other_text)


def test_a_server_that_hangs_does_not_hold_up_another():
    release = threading.Event()
    slow_requests = []
    counts = iter(range(100))

    def slow_page():
        slow_requests.append(time.monotonic())
        if len(slow_requests) > 1:
            release.wait()
        return PAGE

    with serving(slow_page) as slow, serving(lambda: b"busy %d" % next(counts)) as quick:
        args = json.dumps(ARGS | {"run": "r", "urls": {"slow": slow, "quick": quick}})
        command = [sys.executable, "-m", "probe", "fetch", args]
        with subprocess.Popen(command, cwd=ROOT / "manifests", stdout=subprocess.PIPE, text=True) as probe:
            try:
                answers = (json.loads(line.removeprefix("aiconform r ")) for line in probe.stdout)
                later = next(answer for answer in answers if answer["quick"]["body"] not in ("busy 0", "busy 1"))
            finally:
                probe.terminate()
                release.set()
    assert later["slow"]["status"] == 200  # its second request has not yet timed out


def test_a_shared_poller_rests_until_its_signal_changes(tmp_path):
    shutil.copytree(ROOT / "manifests/probe", tmp_path / "probe")
    (tmp_path / "probe/signal").write_text("")
    counts = itertools.count(1)
    with serving(lambda: b"busy %d" % next(counts)) as url:
        args = json.dumps(ARGS | {"run": "r", "urls": {"page": url}, "awake": 0, "idle": 20})
        command = [sys.executable, "-m", "probe", "fetch", args]
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as probe:
            try:
                pages = (json.loads(line.removeprefix("aiconform r "))["page"] for line in probe.stdout)
                assert next(pages)["signal"] == ""
                time.sleep(3.2)
                requests_before = next(counts) - 1
                (tmp_path / "probe/signal").write_text("12.5")
                signalled_at = time.monotonic()
                woken = next(page for page in pages if page["signal"] == "12.5")
            finally:
                probe.terminate()
    assert requests_before <= 2
    assert int(woken["body"].split()[1]) > requests_before
    assert time.monotonic() - signalled_at < 10


def test_polling_does_not_load_the_certificates_again(monkeypatch):
    with serving() as url:
        fetch.read(url, {"keep": ""})
        monkeypatch.setattr(urllib.request, "build_opener", None)
        assert fetch.read(url, {"keep": ""})["status"] == 200
