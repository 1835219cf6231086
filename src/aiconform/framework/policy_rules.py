"""Works out which of Kubernetes' own network policies may drop a connection."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from aiconform.framework.traffic import Endpoint, Flow, Maybe, all_of, any_of, negated
from aiconform.kube.objects import Json, name_of


@dataclass(frozen=True)
class Effect:
    """What one policy does to a flow. Policies of this sort add up: one that admits it is enough."""

    policy: Json
    isolates: Maybe  # it selects the pod, which then takes only what some policy admits
    admits: Maybe
    denies: Maybe = False


@dataclass(frozen=True)
class Suspect:
    """A policy that may drop a flow."""

    policy: Json
    is_final: bool = False  # it denies the flow outright, so no NetworkPolicy can allow it

    @property
    def title(self) -> str:
        namespace = self.policy["metadata"].get("namespace")
        group = self.policy["apiVersion"].partition("/")[0]
        kind = self.policy["kind"] if group.endswith("k8s.io") else f"{self.policy['kind']}.{group}"
        return f"{kind} {namespace}/{name_of(self.policy)}" if namespace else f"{kind} {name_of(self.policy)}"


def _is_peer(entry: Json, peer: Endpoint, namespace: str, *, blocks_match_pods: bool) -> Maybe:
    if block := entry.get("ipBlock"):
        excepted = any_of(map(peer.is_in_network, block.get("except") or []))
        return all_of([peer.is_in_network(block["cidr"]), negated(excepted), blocks_match_pods or None])
    selector = entry.get("namespaceSelector")
    is_in_namespace = peer.is_in(namespace) if selector is None else peer.namespace_labels.match(selector)
    return all_of([peer.is_pod, is_in_namespace, peer.labels.match(entry.get("podSelector"))])


def network_policy_effect(policy: Json, flow: Flow, *, blocks_match_pods: bool) -> Effect:
    """Evaluate a NetworkPolicy. `blocks_match_pods` says whether the network plugin applies an ipBlock to pods."""
    spec = policy.get("spec") or {}
    namespace = policy["metadata"]["namespace"]
    types = spec.get("policyTypes") or (["Ingress", "Egress"] if spec.get("egress") else ["Ingress"])
    has_type = flow.direction.capitalize() in types
    selects = all_of([has_type, flow.subject.is_in(namespace), flow.subject.labels.match(spec.get("podSelector"))])

    def matches(rule: Json) -> Maybe:
        entries = rule.get(flow.peers_key) or []
        peers = [_is_peer(entry, flow.peer, namespace, blocks_match_pods=blocks_match_pods) for entry in entries]
        ports = [
            flow.has_port(p.get("protocol", "TCP"), p.get("port"), p.get("endPort")) for p in rule.get("ports") or []
        ]
        return all_of([any_of(peers or [True]), any_of(ports or [True])])

    return Effect(policy, selects, all_of([selects, any_of(map(matches, spec.get(flow.direction) or []))]))


def _is_selected(entry: Json, endpoint: Endpoint) -> Maybe:
    """Evaluate the subject of an administrator's policy, or a peer in one of its rules."""
    if entry.get("namespaces") is not None:
        return all_of([endpoint.is_pod, endpoint.namespace_labels.match(entry["namespaces"])])
    if pods := entry.get("pods"):
        is_in_namespace = endpoint.namespace_labels.match(pods.get("namespaceSelector"))
        return all_of([endpoint.is_pod, is_in_namespace, endpoint.labels.match(pods.get("podSelector"))])
    if networks := entry.get("networks"):
        return any_of(map(endpoint.is_in_network, networks))
    return negated(endpoint.is_pod)  # nodes, or domain names


def _admin_ports(rule: Json, flow: Flow) -> Iterator[Maybe]:
    for entry in rule.get("ports") or []:  # v1alpha1
        ports = entry.get("portNumber") or entry.get("portRange")
        if ports:
            yield flow.has_port(ports.get("protocol", "TCP"), ports.get("port") or ports.get("start"), ports.get("end"))
        else:
            yield flow.has_port(None, entry.get("namedPort"))
    for entry in rule.get("protocols") or []:  # v1alpha2
        for key, value in entry.items():
            if key == "destinationNamedPort":
                yield flow.has_port(None, value)
            else:
                port = (value or {}).get("destinationPort") or {}
                span = port.get("range") or {}
                yield flow.has_port(key.upper(), port.get("number") or span.get("start"), span.get("end"))


def _walk_tier(policies: Iterable[Json], flow: Flow) -> tuple[list[Json], bool]:
    """Apply a tier's rules in order. Return the policies that may deny the flow, and whether the tier decides it."""
    denying = []
    for policy in sorted(policies, key=lambda policy: policy["spec"].get("priority", 0)):
        selects = _is_selected(policy["spec"]["subject"], flow.subject)
        for rule in policy["spec"].get(flow.direction) or []:
            is_peer = any_of(_is_selected(entry, flow.peer) for entry in rule.get(flow.peers_key) or [])
            matches = all_of([selects, is_peer, any_of(list(_admin_ports(rule, flow)) or [True])])
            if rule["action"] == "Deny" and matches is not False:
                denying.append(policy)
            if matches:
                return denying, rule["action"] != "Pass"
    return denying, False


def _is_baseline(policy: Json) -> bool:
    return bool(policy["kind"] == "BaselineAdminNetworkPolicy" or policy["spec"].get("tier") == "Baseline")


def suspects(flow: Flow, effects: Sequence[Effect], admin_policies: Sequence[Json]) -> list[Suspect]:
    """Return the policies that may drop a flow. The admin tier comes first, then `effects`, then the baseline tier."""
    denying, is_decided = _walk_tier((policy for policy in admin_policies if not _is_baseline(policy)), flow)
    found = [Suspect(policy, is_final=True) for policy in denying]
    if is_decided:
        return found
    found += [Suspect(effect.policy, is_final=True) for effect in effects if effect.denies is not False]
    if any(effect.admits for effect in effects):
        return found
    found += [Suspect(effect.policy) for effect in effects if effect.isolates is not False and effect.denies is False]
    if not any(effect.isolates for effect in effects):
        found += map(Suspect, _walk_tier(filter(_is_baseline, admin_policies), flow)[0])
    return found
