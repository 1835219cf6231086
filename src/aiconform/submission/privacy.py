"""Keeps credentials out of what is published, and finds or masks the cluster's names and addresses."""

import ipaddress
import re
from collections.abc import Callable
from typing import Any

from aiconform.report.model import Report

REMOVED = "[removed]"
_NAMED = r"(?:token|passw(?:or)?d|[-_]pass|secret|credentials?|(?:api|access|private|client|secret)[-_]?key(?:-data)?)"
SECRET_NAME = re.compile(rf"(?i)(?:{_NAMED}|authorization)$")
# What is a credential wherever it stands. LS0t... is a private key in base64, as in a kubeconfig.
UNMISTAKABLE = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:.*?-----END [A-Z ]*PRIVATE KEY-----|.*)"
    r"|\bLS0tLS1CRUdJTiB(?:QUklW|SU0Eg|FQyBQ)[\w+/=]*|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|\b(?:ya29\.|k8s-aws-v1\.|sha256~|nvapi-)[\w.-]{20,}|\b(?:gh[pos]|hf)_[A-Za-z0-9]{20,}",
    re.DOTALL,
)
_QUOTE = r"""\\?["']?"""
# The group is what comes before one.
INTRODUCED = re.compile(
    r"(\b(?i:bearer|basic) )(?![A-Z]?[a-z]+\b)[\w.+/=~-]{8,}|(://)[^\s/@:]*:[^\s/@]+(?=@)"
    rf"|(?i:((?:{_NAMED}{_QUOTE}(?: ?= ?|: ?|, ?{_QUOTE}value{_QUOTE}: ?)|--[\w-]*{_NAMED} +|[?&]sig=){_QUOTE})"
    r"""(?!(?:true|false|null|\d+\.\d+)\b|[-$\[<])[^\s"'\\,&}]{4,})"""
)
ADDRESS = re.compile(
    r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\w)|(?<![\w:])[\da-fA-F]{0,4}(?::[\da-fA-F]{0,4}){1,6}:[\da-fA-F]{1,4}(?!:?\w)"
)
# In a URL, or before a port. An image's tag is no port, as its name has a slash or no dot.
_NAME = r"(?:[\w-]+\.)+[a-zA-Z][\w-]*"
HOST = re.compile(rf"\b[a-z]+://(?:[^\s/@]*@)?({_NAME})|(?<![\w./-])({_NAME}):\d{{2,5}}(?![\w.]*\w)")
INTERNAL = re.compile(r".*\.(svc|svc\.cluster\.local|example|go|py)")
# The report's own words, which the formats are made from.
FIXED = {"id", "category", "level", "verdict", "outcome", "started", "checklist", "version", "suiteVersion", "runId"}


def _map_text(node: Any, change: Callable[[str], str], *, is_ours: bool = True) -> Any:
    if isinstance(node, dict):
        return {
            key: value if is_ours and key in FIXED else _map_text(value, change, is_ours=is_ours and key != "applied")
            for key, value in node.items()
        }
    if isinstance(node, list):
        return [_map_text(item, change, is_ours=is_ours) for item in node]
    return change(node) if isinstance(node, str) else node


def _without_secret_fields(node: Any) -> Any:
    """A config's templates can put anything in an applied object."""
    if isinstance(node, list):
        flags = [isinstance(item, str) and item.startswith("--") and SECRET_NAME.search(item) for item in node]
        return [REMOVED if n and flags[n - 1] else _without_secret_fields(item) for n, item in enumerate(node)]
    if not isinstance(node, dict):
        return node
    hidden = {"data", "stringData"} if node.get("kind") == "Secret" else set()
    hidden |= {"value"} if SECRET_NAME.search(str(node.get("name"))) else set()
    hidden |= {key for key, value in node.items() if SECRET_NAME.search(key) and type(value) in (str, int)}
    return {key: REMOVED if key in hidden else _without_secret_fields(value) for key, value in node.items()}


def holds_credential(text: str) -> bool:
    return bool(UNMISTAKABLE.search(text) or INTRODUCED.search(text))


def without_credentials(report: Report) -> Report:
    def scrub(text: str) -> str:
        return INTRODUCED.sub(lambda found: f"{found[found.lastindex or 0]}{REMOVED}", UNMISTAKABLE.sub(REMOVED, text))

    return Report.model_validate(_map_text(_without_secret_fields(report.model_dump(mode="json")), scrub))


def _is_address(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return not (address.is_loopback or address.is_unspecified)


def _pattern(names: list[str]) -> re.Pattern[str]:
    either = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<![A-Za-z0-9])(?:{either})(?![A-Za-z0-9])")


def exposed(report: Report, text: str) -> dict[str, list[str]]:
    """By kind, the names in `text`, which is what is made from the report."""
    attempts = [attempt for last in report.requirements for attempt in (last, *last.earlier)]
    scenarios = [s for a in attempts for listed in (a.scenarios, *(p.scenarios for p in a.products)) for s in listed]
    # An older report lists no nodes, but it pinned pods to them.
    nodes = {*report.cluster.nodes, *(node for scenario in scenarios for node in scenario.nodes)}
    nodes |= set(re.findall(r'"key":"metadata\.name","operator":"In","values":\["([^"]+)"', report.model_dump_json()))
    # Reports from before scenarios listed all of their nodes name some only in these two sentences.
    nodes |= {*re.findall(r"placed on the new node (\S+)", text), *re.findall(r"(?m)^leased .* on (\S+) \(", text)}
    keys = set(re.findall(r'"([\w.-]+/)[\w.-]+":', report.model_dump_json()))  # of labels, such as kubernetes.io/os
    found = {
        "node": set(_pattern(list(nodes)).findall(text)),
        "address": set(filter(_is_address, ADDRESS.findall(text))),
        "host": {
            host
            for pair in HOST.findall(text)
            if not INTERNAL.fullmatch(host := "".join(pair)) and f"{host}/" not in keys
        },
        "context": {report.cluster.context} - {"in-cluster", ""},
    }
    return {kind: sorted(names) for kind, names in found.items() if names}


def masked(report: Report, names: dict[str, list[str]]) -> Report:
    """Each name always gets the same mask, so the evidence still shows what was where."""
    masks = {name: f"masked-{kind}-{n}" for kind, listed in names.items() for n, name in enumerate(listed, 1)}
    context = {name: masks.pop(name) for name in names.get("context", []) if masks[name].startswith("masked-context")}
    pattern = _pattern(list(masks))
    data = _map_text(report.model_dump(mode="json"), lambda text: pattern.sub(lambda found: masks[found[0]], text))
    data["cluster"]["context"] = context.get(
        report.cluster.context, data["cluster"]["context"]
    )  # it may be a plain word
    return Report.model_validate(data)
