"""Whether a pod has its own kernel, for runtimes that the lab cannot run."""

import pytest

from aiconform.checks.security.sandboxes import has_own_kernel
from aiconform.errors import Inconclusive

NODE = {"kernelVersion": "6.8.0-1", "bootID": "node"}


def judge(release, boot, second_boot):
    pod = {"release": release, "banner": f"Linux version {release}", "boot": boot}
    return has_own_kernel(pod, NODE, lambda: {"boot": second_boot})


@pytest.mark.parametrize(
    ("release", "boot", "second_boot", "is_own"),
    [
        pytest.param("6.8.0-1", "a", "b", True, id="virtual machines that boot the node's build"),
        pytest.param("4.4.0", "", "", True, id="gVisor with no boot id"),
        pytest.param("6.8.0-1", "a", "a", False, id="runc on kind"),
        pytest.param("6.8.0-1", "", "", False, id="runc with its boot id covered"),
    ],
)
def test_whose_kernel_it_is(release, boot, second_boot, is_own):
    assert judge(release, boot, second_boot) == is_own


def test_runc_on_a_node_that_makes_up_its_kernel_is_not_passed():
    with pytest.raises(Inconclusive, match="share one kernel"):
        judge("6.12.0", "a", "a")
