"""Builds the command lines of the lab's control plane, and of the programs that run beside it."""

import functools
import sys

from aiconform.lab import gateway_faults, prometheus
from aiconform.lab.layout import API_PORT, CONTROL_IP, GATEWAY_PORT, MANIFESTS, SERVICE_RANGE, Lab

PARTITIONS = "--feature-gates=DRAPartitionableDevices=true"  # on by default from Kubernetes 1.36
# After an API server restart, the informers of these back off for a minute or more. A new process watches at once.
RESTARTED_WITH_API_SERVER = {"kube-controller-manager", "kube-scheduler", "coredns", "traefik", "prometheus"}


def flags(**values: object) -> list[str]:
    """Return each keyword argument as a `--name=value` flag."""
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]


def python(module: str, *arguments: str) -> list[str]:
    """Return the command that runs a module of this package."""
    return [sys.executable, "-P", "-m", f"aiconform.lab.{module}", *arguments]


def storage_and_api(lab: Lab, faults: set[str]) -> dict[str, list[str]]:
    """Return the commands of etcd and the API server under the given faults, by program name."""
    api = flags(
        etcd_servers="http://127.0.0.1:2379",
        advertise_address=CONTROL_IP,
        secure_port=API_PORT,
        service_cluster_ip_range=SERVICE_RANGE,
        authorization_mode="Node,RBAC",
        allow_privileged="true",
        tls_cert_file=lab.pki / "server.crt",
        tls_private_key_file=lab.pki / "server.key",
        client_ca_file=lab.pki / "ca.crt",
        kubelet_client_certificate=lab.pki / "admin.crt",
        kubelet_client_key=lab.pki / "admin.key",
        kubelet_preferred_address_types="InternalIP",
        service_account_issuer="https://kubernetes.default.svc",
        service_account_key_file=lab.pki / "accounts.crt",
        service_account_signing_key_file=lab.pki / "accounts.key",
        requestheader_client_ca_file=lab.pki / "proxy-ca.crt",
        requestheader_username_headers="X-Remote-User",
        requestheader_group_headers="X-Remote-Group",
        requestheader_extra_headers_prefix="X-Remote-Extra-",
        proxy_client_cert_file=lab.pki / "proxy.crt",
        proxy_client_key_file=lab.pki / "proxy.key",
        enable_aggregator_routing="true",  # this network has no kube-proxy
    )
    if faults & {"dra-api-off", "dra-api-beta-only"}:
        served = f"resource.k8s.io/v1=false,resource.k8s.io/v1beta2={str('dra-api-off' not in faults).lower()}"
        # With the gate on, the API server waits for the stable version and never gets ready.
        api += flags(runtime_config=served, feature_gates="DynamicResourceAllocation=false")
    else:
        # CoHDI's operator cannot detach a DRA device unless DeviceTaintRules are served.
        api += [PARTITIONS, *flags(runtime_config="resource.k8s.io/v1alpha3=true")]
    return {
        "etcd": ["etcd", *flags(data_dir=lab.state / "etcd", unsafe_no_fsync="true", logger="zap", log_level="warn")],
        "kube-apiserver": ["kube-apiserver", *api],
    }


@functools.lru_cache(maxsize=1)  # the lab asks five times a second
def _prometheus(lab: Lab, faults: frozenset[str]) -> list[str]:
    return prometheus.command(lab, set(faults))


def controllers(lab: Lab, faults: set[str]) -> dict[str, list[str]]:
    """Return the commands of the other control plane programs under the given faults, by program name."""
    common = flags(kubeconfig=lab.inner_kubeconfig, leader_elect="false", secure_port=0, kube_api_qps=200)
    manager = flags(
        kube_api_burst=400,
        horizontal_pod_autoscaler_sync_period="15s" if lab.has("stock-timing") else "1s",
        controllers="*,-horizontal-pod-autoscaler-controller" if "hpa-controller-off" in faults else "*",
        root_ca_file=lab.pki / "ca.crt",
        service_account_private_key_file=lab.pki / "accounts.key",
        flex_volume_plugin_dir=lab.state / "flex",  # otherwise it creates this directory under /usr
    )
    traefik = [
        f"--entryPoints.web.address=:{GATEWAY_PORT}",
        "--global.checkNewVersion=false",
        "--providers.providersThrottleDuration=200ms",
        # The Service is a ClusterIP, so Gateways have no address until it is given one.
        "--providers.kubernetesGateway.statusAddress.service.namespace=traefik",
        "--providers.kubernetesGateway.statusAddress.service.name=traefik",
        *gateway_faults.traefik_flags(lab, faults),
    ]
    wanted = {
        "kube-controller-manager": ["kube-controller-manager", *common, *manager],
        "kube-scheduler": ["kube-scheduler", *common, PARTITIONS],
        "coredns": ["coredns", "-conf", str(MANIFESTS / "Corefile")],
        "traefik": ["traefik", *traefik],
        "prometheus": _prometheus(lab, frozenset(faults)),
        "autoscaler": python("standins.pool_autoscaler" if lab.is_pooled else "standins.autoscaler"),
        "composer": python("sim.fabric_manager" if lab.has("fabric-manager") else "standins.composer"),
        "inference": python("standins.inference"),
        "saboteur": python("saboteur"),
    }
    if lab.has("bare"):
        return {name: wanted[name] for name in ("kube-controller-manager", "kube-scheduler", "coredns")}
    if faults & {"gateway-controller-down", "gateway-crds-only"}:
        del wanted["traefik"]
    return wanted
