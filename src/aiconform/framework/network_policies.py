"""When traffic does not arrive, finds the network policies that may have dropped it, and what would allow it.

    scrape = Connection(Peer("Prometheus", "monitoring", {"app": "prometheus"}), Peer.of(deployment), 8080)
    with inconclusive_if_blocked(workspace, scrape):
        ...  # a wait for the traffic

or `raise explained(workspace, error, scrape)`. Policies are read only after the error. Use these only where traffic
did not arrive: no policy explains a response that is wrong.
"""

import contextlib
import functools
import itertools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

from aiconform.errors import CapabilityAbsent, Inconclusive, ObservedViolation, Violation
from aiconform.framework import plugin_policy_rules, policy_rules
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.policy_rules import Suspect
from aiconform.framework.traffic import Direction, Endpoint, Flow, Labels
from aiconform.framework.workspace import Workspace
from aiconform.kube import discovery
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json, label_selector, name_of, plural_of
from aiconform.kube.permissions import LIST, cluster_wide, in_namespace, version_of
from aiconform.kube.resource import Resource
from aiconform.kube.wait import Timeout

NAME_LABEL = "kubernetes.io/metadata.name"
_CORE = "networking.k8s.io"
_ADMIN = "policy.networking.k8s.io"
_CILIUM = "cilium.io"
_CALICO = "crd.projectcalico.org"
_KINDS = (  # the group, the kind, and whether it is namespaced
    (_CORE, "NetworkPolicy", True),
    (_ADMIN, "ClusterNetworkPolicy", False),
    (_ADMIN, "AdminNetworkPolicy", False),
    (_ADMIN, "BaselineAdminNetworkPolicy", False),
    (_CILIUM, "CiliumNetworkPolicy", True),
    (_CILIUM, "CiliumClusterwideNetworkPolicy", False),
    (_CALICO, "NetworkPolicy", True),
    (_CALICO, "GlobalNetworkPolicy", False),
)


PERMISSIONS = [
    *in_namespace(_CORE, "networkpolicies", LIST, optional=True),
    *(each for group, kind, _ in _KINDS for each in cluster_wide(group, plural_of(kind), LIST, optional=True)),
]


@dataclass(frozen=True)
class Peer:
    """One end of a connection. Give all that is known, since a policy stays a suspect until it is ruled out.

    `labels` select the peer's pods, as a Service's selector does. With neither labels nor a namespace, the peer may be
    anywhere, even outside the cluster: only a rule for all peers admits it, and its own policies are not considered.
    """

    title: str  # for messages, such as "the Gateway's proxy"
    namespace: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    pod: Json | None = None

    @classmethod
    def of(cls, obj: Json, title: str = "") -> Self:
        """Return the peer for a pod, or for the pods of a Deployment, Job or Service, as the API server returned it."""
        namespace = obj["metadata"]["namespace"]
        spec = obj["spec"]
        if "containers" in spec:
            return cls(title or f"pod {name_of(obj)}", namespace, obj["metadata"].get("labels", {}), obj)
        labels = spec["template"]["metadata"]["labels"] if "template" in spec else spec.get("selector") or {}
        return cls(title or f"the pods of {name_of(obj)}", namespace, labels)


@dataclass(frozen=True)
class Connection:
    """A TCP connection. `port` is the server pod's own port and not its Service's, or None if it is unknown."""

    client: Peer
    server: Peer
    port: int | None
    uses_dns: bool = False  # the client looks up the server by name


@dataclass(frozen=True)
class _Block:
    """A connection that some policies may drop, in one direction."""

    connection: Connection
    flow: Flow
    suspects: list[Suspect]

    def __str__(self) -> str:
        titles = ", ".join(dict.fromkeys(suspect.title for suspect in self.suspects))
        port = f" on port {self.flow.port}" if self.flow.port else ""
        ends = f"from {self.connection.client.title} to {self.connection.server.title}"
        return f"{titles} may block {self.flow.direction} {ends}{port}"


class _Search:
    """Reads the pods and policies that concern some connections."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._cluster = workspace.cluster
        self.unread: dict[str, ApiError] = {}  # by what could not be listed
        self.own_policies = f"networkpolicies.{_CORE} in namespace {workspace.namespace}"
        self._policies = functools.cache(self._list_policies)
        self._namespace_labels = functools.cache(self._read_namespace_labels)

    def _list_policies(self, group: str, kind: str, namespace: str | None) -> list[Json]:
        plural = plural_of(kind)
        try:
            if version := version_of(self._cluster, group, plural):
                listed = self._cluster.list(Resource.of(version, plural).collection(namespace))
                return [policy | {"apiVersion": version, "kind": kind} for policy in listed]
        except ApiError as error:
            self.unread[f"{plural}.{group} in namespace {namespace}" if namespace else f"{plural}.{group}"] = error
        return []

    def _read_namespace_labels(self, name: str) -> Labels:
        with contextlib.suppress(ApiError):
            labels = self._cluster.get(f"/api/v1/namespaces/{name}")["metadata"].get("labels", {})
            return Labels(labels | {NAME_LABEL: name}, is_complete=True)
        return Labels({NAME_LABEL: name})

    def _pods(self, peer: Peer) -> list[Json]:
        pods = Resource.of("v1", "pods")
        with contextlib.suppress(ApiError):
            if peer.pod:  # it may have got its address, or more labels, since it was created
                return [self._cluster.get(pods.path(name_of(peer.pod), peer.namespace))]
            if peer.labels:
                selector = label_selector(dict(peer.labels))
                return self._cluster.list(pods.collection(peer.namespace), labelSelector=selector)
        return [peer.pod] if peer.pod else []

    def _endpoints(self, peer: Peer) -> list[Endpoint]:
        """Return each of a peer's pods, or else one endpoint with what is known."""
        found = []
        for pod in self._pods(peer):
            namespace = pod["metadata"]["namespace"]
            labels = Labels(pod["metadata"].get("labels", {}), is_complete=True)
            found.append(Endpoint(namespace, self._namespace_labels(namespace), labels, pod))
        namespace_labels = self._namespace_labels(peer.namespace) if peer.namespace else Labels()
        return found or [Endpoint(peer.namespace, namespace_labels, Labels(peer.labels))]

    def _suspects(self, flow: Flow) -> list[Suspect]:
        if not flow.subject.namespace or flow.subject.is_on_host_network:
            return []
        blocks_match_pods = _CILIUM not in discovery.groups(self._cluster)  # Cilium's match only outside addresses
        effects = []
        admin_policies = []
        for group, kind, is_namespaced in _KINDS:
            for policy in self._policies(group, kind, flow.subject.namespace if is_namespaced else None):
                if group == _ADMIN:
                    admin_policies.append(policy)
                elif group == _CILIUM:
                    effects += plugin_policy_rules.cilium_effects(policy, flow)
                elif group == _CALICO:
                    effects += plugin_policy_rules.calico_effects(policy, flow)
                else:
                    effects.append(
                        policy_rules.network_policy_effect(policy, flow, blocks_match_pods=blocks_match_pods)
                    )
        return policy_rules.suspects(flow, effects, admin_policies)

    def _dns_lookup(self, client: Peer) -> Connection:
        if "security.openshift.io" in discovery.groups(self._cluster):
            labels = {"dns.operator.openshift.io/daemonset-dns": "default"}
            return Connection(client, Peer("the cluster's DNS", "openshift-dns", labels), 5353)
        return Connection(client, Peer("the cluster's DNS", "kube-system", {"k8s-app": "kube-dns"}), 53)

    def blocks(self, connection: Connection) -> Iterator[_Block]:
        """Yield a block for each direction in which some pod of the client may not reach some pod of the server."""
        legs: list[tuple[Connection, Direction, str]] = [(connection, "ingress", "TCP"), (connection, "egress", "TCP")]
        if connection.uses_dns:
            legs.append((self._dns_lookup(connection.client), "egress", "UDP"))
        for leg, direction, protocol in legs:
            for client, server in itertools.product(self._endpoints(leg.client), self._endpoints(leg.server)):
                flow = Flow(direction, client, server, leg.port, protocol)
                if suspects := self._suspects(flow):
                    yield _Block(leg, flow, suspects)
                    break


def _pod_selector(peer: Peer, endpoint: Endpoint) -> Json:
    """Return a selector for a peer's pods that also holds in the next run."""
    if RUN_LABEL in endpoint.labels.known:
        return {"matchExpressions": [{"key": RUN_LABEL, "operator": "Exists"}]}
    return {"matchLabels": dict(peer.labels)} if peer.labels and not peer.pod else {}


def _allowing_policy(workspace: Workspace, block: _Block) -> Json:
    """Build the NetworkPolicy that admits a blocked flow."""
    flow = block.flow
    ends = [block.connection.client, block.connection.server]
    peer, subject = ends if flow.direction == "ingress" else reversed(ends)
    is_temporary = not workspace.config.namespace
    rule: Json = {}
    if flow.peer.is_pod:
        entry: Json = {"podSelector": _pod_selector(peer, flow.peer)}
        if (
            flow.peer.namespace == workspace.namespace
            and is_temporary
            and flow.subject.namespace != workspace.namespace
        ):
            entry["namespaceSelector"] = {}
        elif flow.peer.namespace != flow.subject.namespace:
            entry["namespaceSelector"] = {"matchLabels": {NAME_LABEL: flow.peer.namespace}}
        rule[flow.peers_key] = [entry]
    if flow.port:
        rule["ports"] = [{"protocol": name, "port": flow.port} for name in dict.fromkeys([flow.protocol, "TCP"])]
    # Select no pod that is not isolated already, or this policy would cut off that pod's other traffic.
    isolated = block.suspects[0].policy.get("spec", {}).get("podSelector") or {}
    own = _pod_selector(subject, flow.subject)
    selector = {
        "matchLabels": own.get("matchLabels", {}) | (isolated.get("matchLabels") or {}),
        "matchExpressions": own.get("matchExpressions", []) + (isolated.get("matchExpressions") or []),
    }
    metadata = {"name": f"allow-aiconform-{flow.direction}-{flow.port or 'all'}"}
    if not (is_temporary and flow.subject.namespace == workspace.namespace):
        metadata["namespace"] = str(flow.subject.namespace)
    spec = {
        "podSelector": {key: value for key, value in selector.items() if value},
        "policyTypes": [flow.direction.capitalize()],
        flow.direction: [rule],
    }
    return {"apiVersion": f"{_CORE}/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec}


def _remedy(workspace: Workspace, blocks: list[_Block]) -> str:
    """Return what to change. The policies are JSON, since a remedy is shown on one line."""
    sentences = []
    if final := dict.fromkeys(suspect.title for block in blocks for suspect in block.suspects if suspect.is_final):
        sentences.append(
            f"No NetworkPolicy overrides a deny rule, so exempt pods with the label {RUN_LABEL} in {', '.join(final)}."
        )
    policies: dict[str, Json] = {}  # by all but their rules, which are merged
    for block in blocks:
        if not all(suspect.is_final for suspect in block.suspects):
            policy = _allowing_policy(workspace, block)
            (rule,) = policy["spec"].pop(block.flow.direction)
            rules = policies.setdefault(json.dumps(policy), policy)["spec"].setdefault(block.flow.direction, [])
            if rule not in rules:
                rules.append(rule)
    items = list(policies.values())
    if not items:
        return " ".join(sentences)
    names = [policy["metadata"]["name"] for policy in items]
    for number, policy in enumerate(items):
        if names[number] in names[:number]:
            policy["metadata"]["name"] += f"-{number}"
    if all("namespace" in policy["metadata"] for policy in items):
        sentences.append("To let the test through, give this to kubectl apply:")
    else:
        sentences.append(
            "Each run makes a new namespace, so create one for aiconform and set namespace in the config. "
            "To let the test through, give this to kubectl apply in that namespace:"
        )
    document = items[0] if len(items) == 1 else {"apiVersion": "v1", "kind": "List", "items": items}
    return " ".join([*sentences, json.dumps(document)])


def explained(workspace: Workspace, error: Exception, *connections: Connection) -> Exception:
    """Return the error to raise, given `error`, which says that traffic on these connections did not arrive.

    That is Inconclusive if a policy may be the cause, or if the NetworkPolicies of the scenario's namespace cannot be
    read. Otherwise it is `error` itself. An ObservedViolation, as from `require`, is never excused.
    """
    if isinstance(error, ObservedViolation | CapabilityAbsent):
        return error
    search = _Search(workspace)
    if blocks := [block for connection in connections for block in search.blocks(connection)]:
        causes = "; ".join(dict.fromkeys(map(str, blocks)))
        return Inconclusive(f"{causes}, which would explain this: {error}", remedy=_remedy(workspace, blocks))
    if refusal := search.unread.get(search.own_policies):
        return Inconclusive(
            f"a NetworkPolicy could not be ruled out ({refusal}), and one would explain this: {error}",
            remedy=f"Grant the permission to list {search.own_policies}, and run again.",
        )
    if search.unread:
        # A tenant may never read these, and must still be able to see a failure.
        unread = ", ".join(search.unread)
        workspace.journal.add_finding(f"traffic did not arrive, and policies that may block it were not read: {unread}")
    return error


@contextlib.contextmanager
def inconclusive_if_blocked(workspace: Workspace, *connections: Connection) -> Iterator[None]:
    """Pass a Violation or a Timeout from the block through `explained`."""
    try:
        yield
    except (Violation, Timeout) as error:
        explanation = explained(workspace, error, *connections)
        if explanation is error:
            raise
        raise explanation from error
