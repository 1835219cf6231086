"""A user-provided namespace with a ResourceQuota."""

from tests.fake_cluster import Denied, objects


def allow_only_two_pods(fake):
    def quota(obj):
        if obj["kind"] == "Pod" and len(fake.cluster.all("Pod")) >= 2:
            raise Denied("exceeded quota: q, requested: pods=1, used: pods=2, limited: pods=2")

    fake.configure(namespace="mine")
    fake.cluster.add(objects.new("v1", "Namespace", "mine"))
    fake.cluster.add(objects.new("v1", "ResourceQuota", "q", "mine", spec={"hard": {"pods": "2"}}))
    fake.cluster.admission.append(quota)
