"""Decides whether a cluster lacks a monitoring system or a metrics adapter, and which Prometheus an adapter reads."""

import re

from aiconform.checks.preflight import Readiness
from aiconform.doctor.install.recipes import catalogue
from aiconform.doctor.install.site import ByHand, Site, Step, require_choice
from aiconform.errors import Inconclusive
from aiconform.kube.objects import Json
from aiconform.probes.model_server import gauges
from aiconform.providers import monitoring, pod_autoscalers
from aiconform.providers.monitoring import services
from aiconform.providers.monitoring.annotations import Annotations
from aiconform.providers.monitoring.prometheus_operator import PrometheusOperator, placement
from aiconform.providers.pod_autoscalers import MetricsApis

STACK = "kubePrometheusStack"
# The adapter's chart runs the URL as a template, and puts it into a manifest unquoted.
PLAIN_URL = re.compile(r"(?P<host>http://[a-z0-9.-]+)(?::(?P<port>\d{1,5}))?(?P<path>/[\w./~%-]*)?", re.ASCII)


def _operated_url(namespace: str, prefix: str = "") -> str:
    return f"http://prometheus-operated.{namespace}.svc:9090{prefix}"


def monitoring_system(site: Site, _: Readiness) -> list[Step]:
    """Return the steps for Prometheus, unless the cluster has a monitoring system, or the config names one."""
    found = monitoring.installed(site.cluster, site.config)
    if found:
        return []
    require_choice("use.monitoring", site.config.use.monitoring, PrometheusOperator.KEY)
    return site.install(STACK)


def _is_plain(prometheus: Json, others: list[Json]) -> bool:
    """Return whether the Service prometheus-operated leads only to this Prometheus, whole and by plain HTTP."""
    spec = prometheus["spec"]
    namespace = prometheus["metadata"]["namespace"]
    is_alone = sum(other["metadata"]["namespace"] == namespace for other in others) == 1
    is_closed = spec.get("listenLocal") or spec.get("web", {}).get("tlsConfig")
    return is_alone and not is_closed and spec.get("shards", 1) == 1


def _prometheus_urls(site: Site) -> list[str]:
    """Return the URLs of the cluster's Prometheus servers that scrape workloads, and need no credentials."""
    settings = site.config.monitoring
    if settings.url:
        return [settings.url] if settings.is_in_cluster and not settings.headers else []
    urls = []
    if site.config.use.monitoring in (None, PrometheusOperator.KEY):
        found = list(PrometheusOperator.instances(site.cluster, site.config).values())
        for entry in found:
            if "error" in entry:
                raise Inconclusive(entry["error"])
        servers = [entry for entry in found if entry.get("kind") == "Prometheus"]
        urls += [
            _operated_url(server["metadata"]["namespace"], server["spec"].get("routePrefix", ""))
            for server in servers
            if _is_plain(server, servers) and placement(server)
        ]
    if site.config.use.monitoring in (None, Annotations.KEY):
        for service in Annotations.instances(site.cluster, site.config).values():
            ports = service["spec"]["ports"]
            port = next((each for each in ports if 9090 in (each["port"], each.get("targetPort"))), ports[0])
            urls.append(services.url_of(service, port["port"]))
    return urls


def metrics_adapter(site: Site, result: Readiness) -> list[Step]:
    """Return the steps for prometheus-adapter and a Prometheus, as far as the cluster lacks them."""
    config = site.config
    if pod_autoscalers.installed(site.cluster, config):
        return []
    require_choice("use.podAutoscaling", config.use.pod_autoscaling, MetricsApis.KEY)
    require_choice("podAutoscaling.api", config.pod_autoscaling.api, "custom")
    if config.pod_autoscaling.is_named:
        raise ByHand(f"Install {config.pod_autoscaling.name}, which the config names under podAutoscaling")
    site.require_installable("prometheusAdapter")

    first = monitoring_system(site, result)
    urls = [_operated_url(catalogue().recipes[STACK].namespace)] if first else _prometheus_urls(site)
    url = next(filter(None, map(PLAIN_URL.fullmatch, urls)), None)
    if not url:
        raise ByHand(
            "The script found no Prometheus that prometheus-adapter could query in the cluster, by plain HTTP and with "
            "no credentials. Set monitoring.url to such a Service, and print the script again. For a cloud's managed "
            "Prometheus, install KEDA or the cloud's own adapter, and let it read the metrics"
        )
    gauge = gauges(config)[0]
    return first + site.install(
        "prometheusAdapter",
        prometheusHost=url["host"],
        prometheusPort=int(url["port"] or 80),
        prometheusPath=(url["path"] or "").rstrip("/"),
        seriesQuery=f'{gauge}{{namespace!="",pod!=""}}',
        metric=config.pod_autoscaling.metric or gauge,
    )
