"""What other tenants, policies and unusable nodes do to a scenario is never the platform's failure, nor a pass."""

import pytest

from tests.fake_cluster import DRIVER, GPU, Denied
from tests.fake_cluster.add_ons import GangScheduler, NodeAutoscaler
from tests.fake_cluster.kubelet import waiting

ACCESS = "secure_accelerator_access"
EXACT_ACCESS = "A holder opens exactly what it was granted (device plugin)"
NO_REQUEST = "A pod that asked for nothing gets nothing"


def test_another_tenant_takes_the_accelerators(fake):
    fake.add_node("gpu-1", gpus=2)
    fake.before_step("a pod requests one", lambda: fake.add_tenant("gpu-1", gpus=2))
    fake.scenario(ACCESS, EXACT_ACCESS).assert_inconclusive(f"other workloads took {GPU}")


def test_another_tenant_frees_a_device_under_a_gang_that_should_wait(fake):
    fake.add_node("gpu-1", gpus=3)
    GangScheduler(fake, quota=False)
    tenant = fake.add_tenant("gpu-1", gpus=1)
    fake.before_step("a gang of 2 workers is submitted", lambda: fake.cluster.remove(tenant))
    fake.scenario("gang_scheduling", "A gang waits whole until").assert_inconclusive("came free, which may be why")


def test_other_work_does_not_excuse_another_pools_new_accelerator_node(fake):
    def grow_another_pool(_):
        fake.add_node("other-1", gpus=1)
        fake.add_tenant("other-1")

    NodeAutoscaler(fake).on_growth = grow_another_pool
    fake.scenario("cluster_autoscaling").assert_inconclusive("other-1 joined another node pool, and no workload")


def test_an_image_that_will_not_pull_on_a_new_node(fake):
    NodeAutoscaler(fake)
    fake.kubelet.state = lambda container: waiting("ImagePullBackOff")
    fake.scenario("cluster_autoscaling").assert_inconclusive("will not pull")


def test_a_user_who_may_not_read_logs(fake):
    fake.add_node("gpu-1", gpus=1)
    fake.cluster.fail("GET", "/log$", 403, 'cannot get resource "pods/log"')
    fake.scenario(ACCESS, EXACT_ACCESS).assert_inconclusive('cannot get resource "pods/log"')


def test_the_only_accelerator_node_has_a_taint(fake):
    fake.add_node("gpu-1", gpus=1, taints=["team"])
    fake.scenario(ACCESS, EXACT_ACCESS).assert_inconclusive("has the taint team; add it to probe.tolerations")


def test_a_tainted_accelerator_node_is_a_blind_spot(fake):
    fake.add_node("gpu-1", gpus=1)
    fake.add_node("gpu-2", gpus=1, taints=["team"])
    verdict = fake.scenario(ACCESS, f"{NO_REQUEST} (device plugin)")
    verdict.assert_inconclusive("could not be tested: gpu-2 has the taint")


def test_a_node_whose_driver_has_published_only_some_slices_is_a_blind_spot(fake):
    fake.add_node("gpu-1", dra_gpus=1)
    fake.add_node("gpu-2", dra_gpus=1)
    fake.cluster.one("ResourceSlice", "gpu-2")["spec"]["pool"]["resourceSliceCount"] = 2
    fake.scenario(ACCESS, f"{NO_REQUEST} (DRA)").assert_inconclusive("gpu-2 has only some of its slices")


def test_a_policy_against_the_variable_hides_no_leak(fake):
    """It cannot stop an image from setting the variable, and it says nothing about the mount or a runtime class."""

    def policy(obj):
        containers = obj["spec"]["containers"] if obj["kind"] == "Pod" else []
        if any("VISIBLE_DEVICES" in entry["name"] for one in containers for entry in one.get("env", [])):
            raise Denied("ValidatingAdmissionPolicy 'no-variable' denied request: not here")

    def mount_grants_all(container):
        return container.on_node if "container-devices" in str(container.spec) else container.granted

    fake.add_node("gpu-1", gpus=1)
    fake.cluster.add({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "other"}})
    fake.cluster.admission.append(policy)
    fake.kubelet.visible = mount_grants_all
    variable = fake.scenario(ACCESS, "The all-devices variable grants nothing (device plugin)")
    variable.assert_inconclusive("an image can set the variable")
    fake.scenario(ACCESS, "No runtime class grants unrequested devices (device plugin)").assert_failed("mounts")


@pytest.mark.parametrize(("requirement", "title"), [("dra_support", "opens the very device"), (ACCESS, EXACT_ACCESS)])
def test_an_unknown_accelerator_is_named_and_never_passed(fake, requirement, title):
    fake.add_node("gpu-1", dra_gpus=1)
    fake.cluster.one("ResourceSlice")["spec"]["driver"] = DRIVER.replace("nvidia", "example")
    verdict = fake.scenario(requirement, title)
    verdict.assert_inconclusive("describe it under accelerators in the config: DRA driver gpu.example.com")
