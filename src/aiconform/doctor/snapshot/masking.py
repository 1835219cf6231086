"""Finds the names that a snapshot exposes, and masks them as `submit` does."""

import functools
import re
import urllib.parse
from collections.abc import Iterator
from typing import Any

from aiconform.doctor.snapshot.model import Snapshot
from aiconform.kube.objects import Json, name_of
from aiconform.submission import privacy

Names = dict[str, list[str]]  # by kind: node, address, host, user and context

_USER = re.compile(r'\bUser "([^"]+)"')
_REGISTRY = re.compile(r"([\w-]+(?:\.[\w-]+)+|[\w-]+(?=:))(?::\d+)?/")
# Go's DNS and TLS errors name hosts with no scheme or port.
_IN_GO_ERROR = re.compile(r"\b(?:lookup|certificate is valid for) ((?:[\w.*-]+, (?:not )?)*[\w.*-]+)")
# These name no one's cluster, and detection knows some of them.
_PUBLIC = re.compile(
    r"(.+\.)?(docker|ghcr|quay|nvcr|gcr|k8s)\.io|public\.ecr\.aws|mcr\.microsoft\.com|aps-workspaces.*"
)
_LABEL_KEYS = ("labels", "annotations", "selector", "matchLabels", "nodeSelector", "podLabels", "nodeLabels")
_FIXED = ("snapshotVersion", "savedBy", "taken", "kubernetes", "apis", "reconstruction")
_ENUMS = ("kind", "apiVersion", "verb", "group", "resource", "type", "string")  # a word here is no node's name


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield each text in a document, with its key. The keys of labels are texts too."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, key)
    elif isinstance(value, dict):
        for inner, item in value.items():
            if key in _LABEL_KEYS:
                yield "", inner
            yield from _texts(item, inner)


def _host_names(node: Json) -> Iterator[str]:
    yield (node["metadata"].get("labels") or {}).get("kubernetes.io/hostname", "")
    for entry in (node.get("status") or {}).get("addresses") or []:
        yield entry.get("address", "")


def _hosts_in(text: str) -> set[str]:
    bare = (host for listed in _IN_GO_ERROR.findall(text) for host in re.findall(privacy.HOST_NAME, listed))
    return privacy.hosts_in(text) | {host for host in bare if not privacy.INTERNAL.fullmatch(host)}


def _api_groups(snapshot: Snapshot) -> set[str]:
    return {api_version.partition("/")[0] for api_version in snapshot.apis if "." in api_version}


def exposed(snapshot: Snapshot) -> Names:
    """Return the nodes, addresses, hosts, users and context that the snapshot names."""
    node_objects = snapshot.objects.get("v1/nodes", [])
    nodes = set(map(name_of, node_objects))
    hosts = {name for node in node_objects for name in _host_names(node)}
    hosts.add(urllib.parse.urlsplit(snapshot.server).hostname or "")
    addresses = set()
    label_prefixes = set()  # such as kubernetes.io, which a link in a message may also have
    for key, text in set(_texts({key: value for key, value in snapshot.data().items() if key not in _FIXED})):
        if not key:
            label_prefixes.add(text.rpartition("/")[0])
        if "version" not in key.lower():  # a driver's version can look like an address
            addresses |= privacy.addresses_in(text)
        if key in ("nodeName", "node"):  # the user may be allowed to list pods, and not nodes
            nodes.add(text)
        elif key in ("hostname", "host"):
            hosts.add(text.removeprefix("*."))
        elif key in ("image", "registry") and (found := _REGISTRY.match(f"{text}/" if key == "registry" else text)):
            hosts.add(found[1])
        elif key != "image":
            hosts |= _hosts_in(text)
    for gateway in (obj for name, objects in snapshot.objects.items() if name.endswith("/gateways") for obj in objects):
        hosts |= {entry.get("value", "") for entry in (gateway.get("status") or {}).get("addresses") or []}
    services = {f"{name_of(obj)}.{obj['metadata'].get('namespace')}" for obj in snapshot.objects.get("v1/services", [])}
    hosts -= label_prefixes | services | _api_groups(snapshot)
    hosts = {
        host for host in hosts if not (".svc." in host or _PUBLIC.fullmatch(host) or privacy.ADDRESS.fullmatch(host))
    }
    found_by_kind = {
        "node": nodes,
        "address": addresses - nodes,
        "host": hosts - nodes - {"localhost"},
        "user": {user for error in snapshot.errors for user in _USER.findall(error.message)},
        "context": {snapshot.context} - {"in-cluster"},
    }
    return {kind: sorted(names - {""}) for kind, names in found_by_kind.items() if names - {""}}


def masks_for(names: Names) -> dict[str, str]:
    """Return each name's mask. Masks of one kind sort as their names do, so that the doctor samples the same nodes."""
    masks: dict[str, str] = {}
    for kind, listed in names.items():
        for number, name in enumerate(listed, 1):
            masks.setdefault(name, f"masked-{kind}-{number:0{len(str(len(listed)))}}")
    return masks


class _Masker:
    """Masks the names in a document.

    A name that is an ordinary word is left where it means something else. A node called gpu renames neither
    nvidia.com/gpu nor a device's type, and a context or a user called admin or k8s is masked only in its own place.
    """

    def __init__(self, names: Names, snapshot: Snapshot) -> None:
        self._masks = masks_for(names)
        taken = {obj["metadata"].get("namespace") for found in snapshot.objects.values() for obj in found}
        taken |= {"kube-system", *re.findall(r"\w+", " ".join(snapshot.apis))}  # such as k8s and v1
        machines = {name for kind in ("node", "address", "host") for name in names.get(kind, [])}
        others = {
            name: mask
            for name, mask in self._masks.items()
            if not name.isalpha() and (name in machines or name not in taken)
        }
        others |= {f"[{name}]": mask for name, mask in others.items() if ":" in name}  # IPv6, in a URL
        # The host example.com must not rename the API ai.example.com.
        others = {group: group for group in _api_groups(snapshot)} | others
        self._replace_others = functools.cache(privacy.replacer(others))
        words = "|".join(filter(str.isalpha, [*names.get("node", []), *names.get("host", [])])) or "(?!)"
        before = r"(?:(?<![\w./])|(?<=//)|(?<=/nodes/))(?<!masked-)"
        self._word = re.compile(rf"{before}(?:{words})(?![\w/]|\.\w)")
        self._replace = functools.cache(self._replace_all)

    def _replace_all(self, text: str) -> str:
        text = _USER.sub(lambda found: f'User "{self._masks.get(found[1], found[1])}"', text)
        return self._word.sub(lambda found: self._masks[found[0]], self._replace_others(text))

    def masked(self, value: Any, key: str) -> Any:
        """Return a copy of the value that is under this key."""
        if isinstance(value, str):
            return self._replace_others(value) if key in _ENUMS else self._replace(value)
        if isinstance(value, list):
            return [self.masked(item, key) for item in value]
        if not isinstance(value, dict):
            return value
        if key in _LABEL_KEYS and not value.keys() & {"matchLabels", "matchExpressions"}:
            return {self._replace(label): self.masked(item, "") for label, item in value.items()}
        return {self._replace_others(field): self.masked(item, field) for field, item in value.items()}


def masked(snapshot: Snapshot, names: Names) -> Snapshot:
    """Return a copy in which each name has one mask: in values, in label keys, and in the paths that were read."""
    masker = _Masker(names, snapshot)
    data = {key: value if key in _FIXED else masker.masked(value, key) for key, value in snapshot.data().items()}
    context = masks_for(names).get(snapshot.context, snapshot.context)
    return Snapshot.model_validate(data | {"masked": True, "context": context})
