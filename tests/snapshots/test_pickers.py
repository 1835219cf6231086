"""`doctor` says which endpoint picker a run would copy, and a snapshot says the same without its flags or config."""

import pytest

from tests.fake_cluster.gateways import GatewayApi
from tests.fake_cluster.pickers import IMAGE, Platform, plugins
from tests.snapshots.support import SAME, SECRET, answer, examine, replay

INGRESS = ("-r", "advanced_inference_ingress")
COPIED = "a copy of the endpoint picker of InferencePool models/llama (Deployment llama-epp), with the flags and config"


@pytest.mark.parametrize(
    ("layout", "status", "words"),
    [
        ({}, 0, f"InferencePool, with the gateway b, {COPIED} that it has for {IMAGE}"),
        ({"env": [{"name": "KEY", "value": SECRET}]}, 0, "can pass, but cannot fail: its variable KEY is left out"),
        ({"flags": [f"--key={SECRET}"]}, 3, "cannot be copied: aiconform does not know its flag --key."),
    ],
)
def test_the_doctor_and_its_snapshot_say_what_is_copied(fake, cluster, saved, layout, status, words):
    api = GatewayApi(fake)
    for name in "ab":
        api.add_class(name, has_pools=True)
    platform = Platform(fake)
    platform.add_pool("a-random", plugins("random-picker"))
    platform.add_pool(**layout)
    for pool in ("a-random", "llama"):
        platform.add_route(pool, "b")

    live = examine(cluster, *INGRESS, "--save-snapshot", saved)
    assert (live.returncode, SAME in live.stderr) == (status, True), live.stdout + live.stderr
    assert words in " ".join(live.stdout.split())
    assert answer(replay(saved, *INGRESS)) == answer(live) == answer(examine(cluster, *INGRESS))
    assert SECRET not in saved.read_text()
    assert "queue-scorer" not in saved.read_text()
