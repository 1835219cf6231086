"""An in-memory cluster with a clock of its own, on which the real steps and checks run in milliseconds.

A test asks for the `fake` fixture, describes a platform, and runs a scenario or a function:

    def test_a_leak_fails(fake):
        fake.add_node("gpu-1", gpus=2)
        fake.kubelet.visible = lambda container: container.on_node
        fake.scenario("secure_accelerator_access", "asks for no accelerator").assert_failed("can open")
"""

from tests.fake_cluster.api import Denied, FakeCluster
from tests.fake_cluster.clock import Clock
from tests.fake_cluster.harness import Fake, Verdict
from tests.fake_cluster.objects import DRIVER, GPU, POOL_LABEL

__all__ = ["DRIVER", "GPU", "POOL_LABEL", "Clock", "Denied", "Fake", "FakeCluster", "Verdict"]
