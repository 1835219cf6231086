"""The API paths that Resource builds."""

import pytest

from aiconform.kube.objects import core_resource, path_of, plural_of
from aiconform.kube.resource import Resource


@pytest.mark.parametrize(
    ("api_version", "plural", "namespace", "collection"),
    [
        ("v1", "nodes", None, "/api/v1/nodes"),
        ("v1", "pods", "", "/api/v1/pods"),
        ("v1", "pods", "a", "/api/v1/namespaces/a/pods"),
        ("batch/v1", "jobs", "a", "/apis/batch/v1/namespaces/a/jobs"),
        ("resource.k8s.io/v1beta2", "deviceclasses", None, "/apis/resource.k8s.io/v1beta2/deviceclasses"),
    ],
)
def test_paths(api_version, plural, namespace, collection):
    resource = Resource.of(api_version, plural)
    assert resource.api_version == api_version
    assert resource.collection(namespace) == collection
    assert resource.path("x", namespace) == f"{collection}/x"


def test_the_path_of_an_object_whose_kind_ends_in_s():
    obj = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "x"}}
    assert path_of(obj) == "/apis/node.k8s.io/v1/runtimeclasses/x"


@pytest.mark.parametrize(
    ("kind", "plural"),
    [
        ("Pod", "pods"),
        ("Endpoints", "endpoints"),
        ("ComponentStatus", "componentstatuses"),
        ("NetworkPolicy", "networkpolicies"),
        ("CSIStorageCapacity", "csistoragecapacities"),
        ("Gateway", "gateways"),
    ],
)
def test_plurals(kind, plural):
    assert plural_of(kind) == plural


def test_which_core_kinds_are_namespaced():
    assert core_resource("PersistentVolume") == {"name": "persistentvolumes", "namespaced": False}
    assert core_resource("PersistentVolumeClaim") == {"name": "persistentvolumeclaims", "namespaced": True}


def test_a_name_stays_one_segment_of_the_path():
    roles = Resource("rbac.authorization.k8s.io", "v1", "roles")
    assert roles.path("system:a.b-c", "ml").endswith("/namespaces/ml/roles/system:a.b-c")
    assert roles.path("a/b#", "../ml?x=").endswith("/namespaces/..%2Fml%3Fx%3D/roles/a%2Fb%23")
