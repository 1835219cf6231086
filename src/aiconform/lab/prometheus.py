"""Configures the lab's real Prometheus. Most monitoring faults are deliberate mistakes in this config."""

import hashlib
from typing import Any

from aiconform import yaml_output
from aiconform.lab.layout import SCRAPE_PROXY_PORT, Lab

POD = "__meta_kubernetes_pod_"
# A bcrypt hash that no password is known for.
NOBODY = "$2y$04$" + "a" * 21 + "e" + "a" * 31


def job(lab: Lab | None, faults: set[str]) -> dict[str, Any]:
    """Return the scrape config for annotated pods. With no `lab`, it is for a Prometheus that runs in a pod."""

    def rule(action: str, regex: str, *sources: str) -> dict[str, Any]:
        return {"action": action, "regex": regex} | ({"source_labels": list(sources)} if sources else {})

    address = rule("replace", "(.+);(.+)", f"{POD}ip", f"{POD}annotation_prometheus_io_port")
    targets = [
        rule(
            "keep",
            "never" if "monitoring-discovers-nothing" in faults else "true",
            f"{POD}annotation_prometheus_io_scrape",
        ),
        rule("keep", "Running", f"{POD}phase"),
        address | {"replacement": "$1:$2", "target_label": "__address__"},
        {"source_labels": ["__meta_kubernetes_namespace"], "target_label": "namespace"},
        {"source_labels": [f"{POD}name"], "target_label": "pod"},
    ]
    if "monitoring-misses-replicas" in faults:
        targets.append(rule("drop", ".*-2", f"{POD}name"))
    mistakes = {
        "monitoring-drops-buckets": rule("drop", ".*_bucket", "__name__"),
        "monitoring-drops-gauges": rule("keep", ".*_(total|bucket|sum|count)", "__name__"),
        "monitoring-mangles-labels": rule("replace", "(.*)/.*", "model") | {"target_label": "model"},
    }
    return {
        "job_name": "pods",
        "scrape_interval": "30s" if lab and lab.has("stock-timing") else "1s",
        "kubernetes_sd_configs": [{"role": "pod"} | ({"kubeconfig_file": str(lab.inner_kubeconfig)} if lab else {})],
        "relabel_configs": targets,
        "metric_relabel_configs": [mistake for name, mistake in mistakes.items() if name in faults],
    } | ({"proxy_url": f"http://127.0.0.1:{SCRAPE_PROXY_PORT}"} if "monitoring-miscounts" in faults else {})


def command(lab: Lab, faults: set[str]) -> list[str]:
    """Write Prometheus' config files, and return its command line.

    Each file is named after its content, so a changed config changes the command, which restarts Prometheus.
    """
    documents: dict[str, Any] = {"config.file": {"scrape_configs": [job(lab, faults)]}}
    if "monitoring-forbids-queries" in faults:
        documents["web.config.file"] = {"basic_auth_users": {"nobody": NOBODY}}
    argv = ["prometheus", f"--storage.tsdb.path={lab.state / 'prometheus'}", "--log.level=warn"]
    for flag, document in documents.items():
        text = yaml_output.dump(document)
        path = lab.state / f"prometheus-{hashlib.sha256(text.encode()).hexdigest()[:8]}.yaml"
        if not path.exists():
            path.write_text(text)
        argv.append(f"--{flag}={path}")
    return argv
