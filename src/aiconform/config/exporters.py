"""The config's entries for accelerator exporters, and the built-in ones."""

import functools
import re
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import ConfigDict, Field, StringConstraints, model_validator

from aiconform.config.base import DATA, Product, Text


@functools.cache
def built_in_exporters() -> dict[str, dict[str, Any]]:
    entries = yaml.safe_load((DATA / "exporters.yaml").read_text())
    return {entry["name"]: entry for entry in entries}


def _required_unless_built_in(schema: dict[str, Any]) -> None:
    described = {"required": schema.pop("required"), "anyOf": [{"required": ["pod"]}, {"required": ["nodeLabels"]}]}
    built_in = {"required": ["name"], "properties": {"name": {"enum": list(built_in_exporters())}}}
    schema["anyOf"] = [described, built_in]


class Exporter(Product):
    """An exporter of accelerator metrics: where it runs, and the names of its metrics."""

    model_config = ConfigDict(json_schema_extra=_required_unless_built_in)

    accelerator: Text | None = None
    """The profile whose devices it reports. Default: any. An exporter for a built-in profile is also tried for the
    profiles that you add."""
    pod: re.Pattern[str] | None = None
    """Searched for in the `namespace/name` of each pod on an accelerator node. Give this or `nodeLabels`."""
    pod_with_port: re.Pattern[str] | None = None
    """Like `pod`, but a matching pod counts only if it declares `port`."""
    node_labels: dict[Text, str] = {}
    """For an exporter that runs on the host: a node with all these labels is scraped at its own address,
    `InternalIP` first."""
    port: int = Field(ge=1, le=65535)
    """The port to scrape, which wins if it reports any device. Unless the pod gives it a name that contains
    `metrics`, each container port with such a name is tried too."""
    host_port: int | None = Field(default=None, ge=1, le=65535)
    """The port of an exporter on the host. Default: `port`, also when that overrides a built-in exporter's."""
    path: Annotated[str, StringConstraints(pattern=r"^/\S*$")] = "/metrics"
    """The path to scrape."""
    prefix: re.Pattern[str] = re.compile("")
    """Matches what may come before the metric names."""
    only_in_use: bool = False
    """The exporter reports only devices that are in use, so a missing device is `inconclusive`."""
    identity: list[Text] = Field(min_length=1)
    """The labels that together identify a device."""
    utilisation: dict[str, Literal["percent", "ratio", "ratioOrPercent"]] = Field(min_length=1)
    """Metric names, each with its unit: `percent`, `ratio` or `ratioOrPercent`. The first that a device has is
    used."""
    memory: dict[str, Literal["bytes", "MiB"]] = Field(min_length=1)
    """Metric names, each with its unit: `bytes` or `MiB`. The first that a device has is used."""
    temperature: list[Text] = []
    """Names of temperature metrics."""
    power: list[Text] = []
    """Names of power metrics."""
    interconnect: list[Text] = []
    """Names of interconnect metrics."""

    @model_validator(mode="before")
    @classmethod
    def _over_built_in(cls, data: Any) -> Any:
        """Fill an entry that has a built-in exporter's name with the keys that it leaves out, unless it is complete."""
        if not isinstance(data, dict) or not isinstance(data.get("name"), str):
            return data
        given = {key: value for key, value in data.items() if value is not None}
        overruled = set()
        if given.keys() & {"pod", "nodeLabels"}:
            if given.keys() >= {"port", "identity", "utilisation", "memory"}:
                return data
            overruled = {"pod", "podWithPort", "nodeLabels", "hostPort"}
        elif "port" in given:
            overruled = {"hostPort"}
        built_in = built_in_exporters().get(data["name"], {})
        return data | {key: value for key, value in built_in.items() if key not in overruled} | given

    @model_validator(mode="after")
    def _can_be_found(self) -> Self:
        if not self.pod and not self.node_labels:
            raise ValueError("give pod, or nodeLabels for an exporter that is a service of the host")
        if self.host_port and not self.node_labels:
            raise ValueError("hostPort needs nodeLabels, which say on which nodes the exporter runs")
        return self
