"""The config's sections for the monitoring system and the metrics adapter."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import StringConstraints, field_validator, model_validator

from aiconform.config.base import Patch, Product, Template, Text

HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]
TENANT_HEADERS = ("x-scope-orgid", "thanos-tenant", "accountid", "projectid")


class PodAutoscaling(Product):
    """The metrics adapter that feeds the HorizontalPodAutoscaler."""

    api: Literal["custom", "external"] | None = None
    """The metrics API to use. Default: whichever one gets the metric."""
    metric: Annotated[str, StringConstraints(pattern=r"^[\w:][\w.:|-]*$")] | None = None
    """The name under which the adapter exposes the queue depth gauge. Default: the gauge's own name."""
    gauge: Annotated[str, StringConstraints(pattern=r"^[A-Za-z_:][A-Za-z0-9_:]*$")] | None = None
    """The name under which the test pods serve their queue depth, for an adapter that has rules only for certain
    series. Default: both `aiconform_queue_depth` and the upstream suite's `ai_conformance_hpa_queue_depth`."""

    @field_validator("gauge")
    @classmethod
    def _is_not_another_metric(cls, gauge: str) -> str:
        if gauge.startswith(("aiconform_requests", "aiconform_tokens")):
            raise ValueError(f"the test pods use the name {gauge} for another metric; choose a different one")
        return gauge


class Monitoring(Product):
    """Where the monitoring system is queried, and how it discovers pods."""

    PLACEHOLDERS = ("selector", "port", "portText")
    NOT_FILLED = ("headers",)
    TEMPLATES = dict.fromkeys(("pod", "objects"), ())
    url: (
        Annotated[str, StringConstraints(pattern=r"^https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[\w./~%-]*)?$")]
        | None
    ) = None
    """The base URL of a Prometheus query API, with any path prefix. A host with `.svc` is queried from a pod, and
    any other from the runner."""
    token_env: Text | None = None
    """The environment variable that has a bearer token. It is not allowed with a `.svc` host, because no token is
    put in a probe pod. On OpenShift and with Google's managed Prometheus it needs no `url`."""
    aws_region: Annotated[str, StringConstraints(pattern=r"^[a-z]+(-[a-z0-9]+)+$")] | None = None
    """Signs queries with AWS SigV4 for this region. A workspace's own URL in Amazon Managed Service for Prometheus
    is signed without it. Signing needs the package's `aws` extra."""
    ca_file: Path | None = None
    """A PEM file of the certificate authorities to trust, relative to the config file."""
    headers: dict[HeaderName, Annotated[str, StringConstraints(pattern=r"^[ -~]*$")]] = {}
    """More request headers. With a `.svc` host they appear in a pod and in the evidence, so only `X-Scope-OrgID`,
    `THANOS-TENANT`, `AccountID` and `ProjectID` are allowed."""
    pod: Patch = {}
    """Merged into the workload's pods, for discovery by annotation or label."""
    objects: list[Template] = []
    """Objects to create for discovery, such as a PodMonitor. The pods' port is named `http`."""

    @property
    def is_in_cluster(self) -> bool:
        return bool(re.match(r"https?://[^/:]+\.svc\b", self.url or ""))

    @model_validator(mode="after")
    def _keeps_credentials_out_of_pods(self) -> Self:
        if self.token_env and self.is_in_cluster:
            raise ValueError("a token is never put in a pod, so tokenEnv needs a url that is reachable from the runner")
        credentials = [header for header in self.headers if header.lower() not in TENANT_HEADERS]
        if self.is_in_cluster and credentials:
            raise ValueError(
                f"a credential is never put in a pod, so {credentials[0]} needs a url that is reachable from the runner"
            )
        if not self.url and (self.headers or (self.ca_file and not self.token_env)):
            raise ValueError("the keys caFile and headers need a url; set url, or remove them")
        if self.aws_region and (not self.url or self.is_in_cluster):
            raise ValueError("the runner signs the queries, so awsRegion needs a url that is reachable from the runner")
        if self.aws_region and self.token_env:
            raise ValueError("a query is either signed or has a token; remove awsRegion or tokenEnv")
        return self

    @field_validator("url")
    @classmethod
    def _has_valid_port(cls, url: str) -> str:
        _ = urlsplit(url).port  # raises ValueError if it is out of range
        return url
