"""The probe as the autoscaler's model server, scraped over HTTP."""

import json
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from types import SimpleNamespace

from prometheus_client.parser import text_string_to_metric_families

from aiconform.config import Config
from aiconform.probes.model_server import serving_for_autoscaler
from manifests.probe import fetch
from tests.support import ROOT


def test_both_ports_serve_both_gauges(tmp_path):
    shutil.copytree(ROOT / "manifests/probe", tmp_path / "probe")
    (tmp_path / "probe/signal").write_text("47")
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = {"port": first.getsockname()[1], "metrics_port": second.getsockname()[1]}
    verb, args = serving_for_autoscaler(SimpleNamespace(nonce="n", config=Config()))
    command = [sys.executable, "-m", "probe", verb, json.dumps(args | ports | {"run": "r"})]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            pages = [fetch.read(f"http://127.0.0.1:{port}/metrics", {"keep": ""})["body"] for port in ports.values()]
        finally:
            server.terminate()
    for page in pages:
        gauges = [family for family in text_string_to_metric_families(page) if family.type == "gauge"]
        values = {gauge.name: [sample.value for sample in gauge.samples] for gauge in gauges}
        assert values == {"aiconform_queue_depth": [47], "ai_conformance_hpa_queue_depth": [47]}


def test_a_stream_is_not_answered_so_fast_that_a_go_proxy_cuts_it_off():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "probe", "serve", json.dumps({"run": "r", "name": "a", "port": port})]
    body = json.dumps({"user": "n", "stream": True, "max_tokens": 1}).encode()
    with subprocess.Popen(command, cwd=ROOT / "manifests", stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            began = time.monotonic()
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/", body, timeout=30) as reply:
                assert time.monotonic() - began >= 0.1
                assert reply.readline().startswith(b"data: ")
        finally:
            server.terminate()
