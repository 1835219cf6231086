"""Keeps credentials out of what is published, and finds or masks the cluster's names and addresses."""

import ipaddress
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from aiconform.report.model import Report
from aiconform.submission.named_fields import Fields

REMOVED = "[removed]"
_NAMED = r"(?:token|passw(?:or)?d|[-_]pass|secret|credentials?|(?:api|access|private|client|secret)[-_]?key(?:-data)?)"
SECRET_NAME = re.compile(rf"(?i)(?:{_NAMED}|authorization)$")
# Credentials that are recognisable without context. LS0t... is a private key in base64, as in a kubeconfig.
UNMISTAKABLE = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:.*?-----END [A-Z ]*PRIVATE KEY-----|.*)"
    r"|\bLS0tLS1CRUdJTiB(?:QUklW|SU0Eg|FQyBQ)[\w+/=]*|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|\b(?:ya29\.|k8s-aws-v1\.|sha256~|nvapi-)[\w.-]{20,}|\b(?:gh[pos]|hf)_[A-Za-z0-9]{20,}",
    re.DOTALL,
)
_QUOTE = r"""\\?["']?"""
# Credentials that are recognised by the text before them, such as "password=". That text is the captured group.
INTRODUCED = re.compile(
    r"(\b(?i:bearer|basic) )(?![A-Z]?[a-z]+\b)[\w.+/=~-]{8,}|(://)[^\s/@:]*:[^\s/@]+(?=@)"
    rf"|(?i:((?:{_NAMED}{_QUOTE}(?: ?= ?|: ?|, ?{_QUOTE}value{_QUOTE}: ?)|--[\w-]*{_NAMED} +|[?&]sig=){_QUOTE})"
    r"""(?!(?:true|false|null|\d+\.\d+)\b|[-$\[<])[^\s"'\\,&}]{4,})"""
)
ADDRESS = re.compile(
    r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\w)|(?<![\w:])[\da-fA-F]{0,4}(?::[\da-fA-F]{0,4}){1,6}:[\da-fA-F]{1,4}"
    r"(?!:?\w|\.\d)"  # in ::ffff:10.1.2.3, the address is the IPv4 one
)
URL_LOGIN = re.compile(r"(?<=://)[^\s/\"']+(?=@)")
HOST_NAME = r"(?:[\w-]+\.)+[a-zA-Z][\w-]*"
# A host name in a URL, or before a port. An image's name and tag do not match: the name has a slash, or no dot.
HOST = re.compile(rf"\b[a-z]+://(?:[^\s/@]*@)?({HOST_NAME})|(?<![\w./-])({HOST_NAME}):\d{{2,5}}(?![\w.]*\w)")
INTERNAL = re.compile(r".*\.(svc|svc\.cluster\.local|example|go|py)")
# Shared registries, and the host of the checklist that each evidence.md links to.
_PUBLIC = re.compile(r"(.+\.)?(docker|ghcr|quay|nvcr|gcr|k8s)\.io|public\.ecr\.aws|mcr\.microsoft\.com|github\.com")
_MASK = re.compile(r"masked-[a-z]+-\d+")
_WORD_START = re.compile(r"(?<![A-Za-z0-9])(?:[A-Za-z0-9]+|.)", re.DOTALL)
_WORD_END = re.compile(r"(?![A-Za-z0-9])")
# Keys of the report whose values are never changed, because rendering depends on them.
FIXED = {"id", "category", "level", "verdict", "outcome", "started", "checklist", "version", "suiteVersion", "runId"}
FIXED |= {"strictness", "verb", "answer", "probeProgram", "digest"}
# Under these keys of the report, all is from the cluster or the config.
_NOT_OURS = {"applied", "prerequisites", "patch", "config", "platform"}


def _map_text(node: Any, change: Callable[[str], str], *, is_ours: bool = True) -> Any:
    """Apply `change` to every string in a dumped report, except the report's own FIXED keys.

    `is_ours` is False inside a Kubernetes object, the config or the platform, where no key is exempt.
    """
    if isinstance(node, dict):
        return {
            key: value
            if is_ours and key in FIXED
            else _map_text(value, change, is_ours=is_ours and key not in _NOT_OURS)
            for key, value in node.items()
        }
    if isinstance(node, list):
        return [_map_text(item, change, is_ours=is_ours) for item in node]
    return change(node) if isinstance(node, str) else node


def _hidden(value: Any) -> Any:
    """Return what stands for a secret value. A Secret keeps its keys, which a replay needs."""
    if isinstance(value, dict):
        return {key: _hidden(item) for key, item in value.items()}
    return value if value in ("", "removed") else REMOVED  # the run has removed it already


def _without_secret_fields(node: Any) -> Any:
    """Replace the values of secret-looking fields, flags and variables, and the data of Secrets.

    The config's templates can put anything into an applied object.
    """
    if isinstance(node, list):
        items = []
        follows_secret_flag = False
        for item in node:
            items.append(_hidden(item) if follows_secret_flag else _without_secret_fields(item))
            follows_secret_flag = isinstance(item, str) and item.startswith("--") and bool(SECRET_NAME.search(item))
        return items
    if not isinstance(node, dict):
        return node
    hidden = {key for key, value in node.items() if SECRET_NAME.search(key) and type(value) in (str, int)}
    if node.get("kind") == "Secret":
        hidden |= {"data", "stringData"}
    if SECRET_NAME.search(str(node.get("name"))):
        hidden.add("value")
    return {key: _hidden(value) if key in hidden else _without_secret_fields(value) for key, value in node.items()}


def line_of_credential(data: bytes) -> int | None:
    """Return the number of a line of a file that seems to contain a credential, or None."""
    text = data.decode("latin-1")
    found = UNMISTAKABLE.search(text) or INTRODUCED.search(text)
    return text.count("\n", 0, found.start()) + 1 if found else None


def scrub(text: str) -> str:
    """Replace everything in a text that looks like a credential."""
    return INTRODUCED.sub(lambda found: f"{found[found.lastindex or 0]}{REMOVED}", UNMISTAKABLE.sub(REMOVED, text))


def without_credentials(report: Report) -> Report:
    """Return a copy of the report with everything that looks like a credential replaced."""
    return Report.model_validate(_map_text(_without_secret_fields(report.model_dump(mode="json")), scrub))


def _is_address(text: str) -> bool:
    """Return whether the text is an IP address, other than a loopback or unspecified one."""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return not (address.is_loopback or address.is_unspecified)


def _pattern(names: list[str]) -> re.Pattern[str]:
    """Return a pattern that matches any of the names as a whole word, trying the longest first."""
    either = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<![A-Za-z0-9])(?:{either})(?![A-Za-z0-9])")


def replacer(masks: Mapping[str, str]) -> Callable[[str], str]:
    """Return a function that replaces each name as a whole word, trying the longest first.

    It looks names up by their first word, because one pattern of 5,000 node names takes minutes on a large text.
    """
    lengths = defaultdict(set)
    for name in filter(None, masks):
        lengths[_WORD_START.findall(name)[0]].add(len(name))

    def replace(text: str) -> str:
        parts = []
        done = 0
        for word in _WORD_START.finditer(text):
            start = word.start()
            if start < done or word[0] not in lengths:
                continue
            for end in sorted((start + length for length in lengths[word[0]]), reverse=True):
                if text[start:end] in masks and _WORD_END.match(text, end):
                    parts += [text[done:start], masks[text[start:end]]]
                    done = end
                    break
        return "".join([*parts, text[done:]])

    return replace


def addresses_in(text: str) -> set[str]:
    """Return the IP addresses in a text, other than loopback and unspecified ones."""
    return set(filter(_is_address, ADDRESS.findall(text)))


def hosts_in(text: str) -> set[str]:
    """Return the host names that a text has in a URL or before a port, other than those of Services."""
    return {host for host in map("".join, HOST.findall(text)) if not INTERNAL.fullmatch(host)}


def _node_names(report: Report, text: str) -> set[str]:
    """Return every node name that the report, or the text rendered from it, is known to mention."""
    nodes = set(report.cluster.nodes)
    for requirement in report.requirements:
        for attempt in (requirement, *requirement.earlier):
            for scenarios in (attempt.scenarios, *(product.scenarios for product in attempt.products)):
                nodes.update(node for scenario in scenarios for node in scenario.nodes)
    # An older report lists no nodes, but its pods were pinned to them by node affinity.
    nodes.update(re.findall(r'"key":"metadata\.name","operator":"In","values":\["([^"]+)"', report.model_dump_json()))
    # Reports from before scenarios listed all of their nodes name some only in these two sentences.
    # Each pattern matches the released wording and the current one.
    nodes.update(re.findall(r"(?:placed|scheduled) on the new node (\S+)", text))
    nodes.update(re.findall(r"(?m)^(?:leased|reserved \d+ of) .* on (\S+) \(", text))
    return nodes


def exposed(report: Report, text: str) -> dict[str, list[str]]:
    """Return the nodes, pools, addresses, hosts and context that would be published. `text` is from the report."""

    def published(names: set[str]) -> set[str]:
        return set(_pattern([name for name in names if name in text]).findall(text))

    fields = Fields(report)
    label_prefixes = set(re.findall(r'"([\w.-]+/)[\w.-]+":', report.model_dump_json()))  # such as kubernetes.io/
    nodes = published(_node_names(report, text) | fields.nodes())
    hosts = hosts_in(text) | published(fields.hosts())
    hosts -= {host for host in hosts if _PUBLIC.fullmatch(host) or INTERNAL.fullmatch(host) or ADDRESS.fullmatch(host)}
    found = {
        "node": nodes,
        "pool": published(fields.pools().names - nodes),
        "address": addresses_in(text) - fields.versions(),
        "host": {host for host in hosts if f"{host}/" not in label_prefixes},
        "context": {report.cluster.context} - {"in-cluster", ""},
    }
    return {kind: sorted(names) for kind, names in found.items() if names}


def _masks(names: dict[str, list[str]], kind: str) -> dict[str, str]:
    return {name: f"masked-{kind}-{number}" for number, name in enumerate(names.get(kind, []), 1)}


def _masks_for_any_text(names: dict[str, list[str]]) -> dict[str, str]:
    """Return the masks of all names but the context and pools of one word, which may mean something else in a text."""
    masks = {name: mask for kind in names if kind != "context" for name, mask in _masks(names, kind).items()}
    return {name: mask for name, mask in masks.items() if not (name.isalnum() and name in names.get("pool", []))}


def masked(report: Report, names: dict[str, list[str]]) -> Report:
    """Return a copy of the report with the names masked.

    A name always gets the same mask, so that the evidence still shows what ran where.
    """
    data = _map_text(report.model_dump(mode="json"), replacer(_masks_for_any_text(names)))
    data = Fields(report).pools().masked(data, _masks(names, "pool"))
    data["cluster"]["context"] = _masks(names, "context").get(report.cluster.context, data["cluster"]["context"])
    return Report.model_validate(data)


def only_in(files: Mapping[str, bytes], report: Report, listed: dict[str, list[str]]) -> dict[str, list[str]]:
    """Return the cluster's names and the IP addresses that are in these text files, but not among those `listed`."""
    text = "\n".join(data.decode(errors="replace") for data in files.values() if b"\0" not in data)
    found = exposed(report, text)
    # Any other host in the vendor's text is likely to be their own web site.
    clusters_hosts = Fields(report).hosts() | hosts_in(report.cluster.server)
    found["host"] = [host for host in found.get("host", []) if host in clusters_hosts]
    new = _masks_for_any_text(found).keys() - {name for names in listed.values() for name in names}
    return {kind: kept for kind, names in found.items() if (kept := [name for name in names if name in new])}


def files_naming(files: Mapping[str, bytes], names: dict[str, list[str]]) -> list[str]:
    """Return the paths of the files that contain a name which masking would replace."""
    remove = replacer(dict.fromkeys(_masks_for_any_text(names), ""))
    texts = {path: _MASK.sub(" ", data.decode(errors="replace")) for path, data in files.items()}
    return [path for path, text in texts.items() if remove(text) != text]
