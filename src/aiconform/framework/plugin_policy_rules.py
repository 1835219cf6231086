"""Evaluates the policies of the network plugins Cilium and Calico, as far as labels and ports decide them.

A field that is not understood makes its rule's answer unknown, so the policy stays a suspect if it selects the pod.
"""

import re

from aiconform.framework.policy_rules import Effect
from aiconform.framework.traffic import Endpoint, Flow, Labels, Maybe, all_of, any_of, negated, terms
from aiconform.kube.objects import Json

_CILIUM_NAMESPACE = "io.kubernetes.pod.namespace"
_CILIUM_NAMESPACE_LABEL = "io.cilium.k8s.namespace.labels."
_CALICO_TERM = re.compile(
    r"(?P<negation>!\s*)?has\(\s*(?P<has>[\w./-]+)\s*\)"
    r"|(?P<key>[\w./-]+)\s*(?P<operator>==|!=|not\s+in\b|in\b)\s*(?P<values>'[^']*'|\"[^\"]*\"|\{[^{}]*\})"
)


def _cilium_selects(selector: Json, endpoint: Endpoint, namespace: str | None) -> Maybe:
    """Evaluate an endpoint selector. It is limited to `namespace`, if any, unless it selects namespaces itself."""
    answers = [endpoint.is_pod]
    for sourced_key, operator, values in terms(selector):
        source, _, key = sourced_key.rpartition(":")
        if source == "reserved":
            answers.append(Labels({}, is_complete=True).meet(key, operator, values))
        elif key == _CILIUM_NAMESPACE:
            answers.append(endpoint.namespace_labels.meet("kubernetes.io/metadata.name", operator, values))
            namespace = None
        elif key.startswith(_CILIUM_NAMESPACE_LABEL):
            answers.append(endpoint.namespace_labels.meet(key.removeprefix(_CILIUM_NAMESPACE_LABEL), operator, values))
            namespace = None
        else:
            answers.append(None if key.startswith("io.cilium.") else endpoint.labels.meet(key, operator, values))
    return all_of([*answers, endpoint.is_in(namespace) if namespace else True])


def _cilium_rule_matches(rule: Json, flow: Flow, namespace: str | None) -> Maybe:
    peers: list[Maybe] = []
    for key, entries in rule.items():
        if key == f"{flow.peers_key}Endpoints":
            peers.append(any_of(_cilium_selects(selector, flow.peer, namespace) for selector in entries))
        elif key == f"{flow.peers_key}Entities":
            is_pod = flow.peer.is_pod
            peers += [{"all": True, "cluster": is_pod}.get(entity, negated(is_pod)) for entity in entries]
        elif key.endswith(("CIDR", "CIDRSet", "FQDNs", "Nodes")):  # these never match a pod
            peers.append(negated(flow.peer.is_pod))
        elif key != "toPorts":
            peers.append(None)
    ports: list[Maybe] = []
    for entry in rule.get("toPorts") or []:
        filters_requests = bool((entry.get("rules") or {}).keys() - {"dns"})
        for port in entry.get("ports") or [{}]:
            number = port.get("port", "")
            protocol = None if port.get("protocol", "ANY") == "ANY" else port["protocol"]
            has_port = flow.has_port(protocol, int(number) if number.isdecimal() else number, port.get("endPort"))
            ports.append(all_of([has_port, None if filters_requests else True]))
    if not peers and not ports:  # an empty rule only turns on default deny
        return False
    return all_of([any_of(peers or [True]), any_of(ports or [True])])


def cilium_effects(policy: Json, flow: Flow) -> list[Effect]:
    """Evaluate a CiliumNetworkPolicy or a CiliumClusterwideNetworkPolicy, which may hold several specs."""
    namespace = policy["metadata"].get("namespace")
    effects = []
    for spec in filter(None, [policy.get("spec"), *(policy.get("specs") or [])]):
        allow = spec.get(flow.direction) or []
        deny = spec.get(f"{flow.direction}Deny") or []
        if "endpointSelector" not in spec or not (allow or deny):  # it is for nodes, or for the other direction
            continue
        selects = _cilium_selects(spec["endpointSelector"], flow.subject, namespace)
        isolates = all_of([selects, (spec.get("enableDefaultDeny") or {}).get(flow.direction, True)])
        admits = all_of([selects, any_of(_cilium_rule_matches(rule, flow, namespace) for rule in allow)])
        denies = all_of([selects, any_of(_cilium_rule_matches(rule, flow, namespace) for rule in deny)])
        effects.append(Effect(policy, isolates, admits, denies))
    return effects


def _calico_term(term: str, labels: Labels) -> Maybe:
    if term in ("", "all()"):
        return True
    found = _CALICO_TERM.fullmatch(term)
    if not found:
        return None
    key = found["has"] or found["key"]
    if key.startswith("projectcalico.org/") and key not in labels.known:
        return None
    if found["has"]:
        return labels.meet(key, "DoesNotExist" if found["negation"] else "Exists")
    values = re.findall(r"""['"]([^'"]*)['"]""", found["values"])
    return labels.meet(key, "In" if found["operator"] in ("==", "in") else "NotIn", values)


def _calico_matches(selector: str, labels: Labels, implicit: dict[str, str]) -> Maybe:
    """Evaluate a selector of terms joined by && and ||. One that groups them in parentheses is unknown."""
    if "(" in re.sub(r"\b(has|all)\(", "", selector):
        return None
    labels = Labels({**labels.known, **implicit}, labels.is_complete)
    options = (option.split("&&") for option in selector.split("||"))
    return any_of(all_of(_calico_term(term.strip(), labels) for term in option) for option in options)


def _calico_selects(entity: Json, endpoint: Endpoint, namespace: str | None) -> Maybe:
    """Evaluate the selectors of a policy, or of a rule's source or destination."""
    pod_labels = {"projectcalico.org/orchestrator": "k8s", "projectcalico.org/namespace": endpoint.namespace or ""}
    answers = [endpoint.is_pod, _calico_matches(entity.get("selector", ""), endpoint.labels, pod_labels)]
    if selector := entity.get("namespaceSelector"):
        name = {"projectcalico.org/name": endpoint.namespace or ""}
        answers.append(_calico_matches(selector, endpoint.namespace_labels, name))
    elif namespace:
        answers.append(endpoint.is_in(namespace))
    return all_of(answers) if endpoint.namespace else None


def _calico_port(port: int | str, flow: Flow) -> Maybe:
    if span := re.fullmatch(r"(\d+)(?::(\d+))?", str(port)):
        return flow.has_port(None, int(span[1]), int(span[2] or span[1]))
    return flow.has_port(None, port)


def _calico_rule_matches(rule: Json, flow: Flow, namespace: str | None) -> Maybe:
    protocol = {6: "TCP", 17: "UDP"}.get(rule.get("protocol", 0), rule.get("protocol"))
    answers = [flow.has_port(protocol, None)]
    if rule.keys() - {"action", "protocol", "source", "destination", "metadata"}:
        answers.append(None)
    for side, endpoint in (("source", flow.client), ("destination", flow.server)):
        entity = rule.get(side) or {}
        if entity.get("selector") or entity.get("namespaceSelector"):
            answers.append(_calico_selects(entity, endpoint, namespace))
        for key, value in entity.items():
            if key == "nets":
                answers.append(any_of(map(endpoint.is_in_network, value)))
            elif key == "ports" and side == "destination":
                answers.append(any_of(_calico_port(port, flow) for port in value))
            elif key not in ("selector", "namespaceSelector"):
                answers.append(None)
    return all_of(answers)


def calico_effects(policy: Json, flow: Flow) -> list[Effect]:
    """Evaluate a Calico NetworkPolicy or GlobalNetworkPolicy by itself, without its tier and its order."""
    spec = policy.get("spec") or {}
    namespace = policy["metadata"].get("namespace")
    types = spec.get("types") or [key.capitalize() for key in ("ingress", "egress") if spec.get(key)] or ["Ingress"]
    is_for_hosts = spec.get("preDNAT") or spec.get("doNotTrack")
    if is_for_hosts or flow.direction.capitalize() not in types:
        return []
    selects = all_of(
        [_calico_selects(spec, flow.subject, namespace), None if "serviceAccountSelector" in spec else True]
    )
    denials: list[Maybe] = []
    for rule in spec.get(flow.direction) or []:
        matches = _calico_rule_matches(rule, flow, namespace)
        if rule["action"] == "Deny":
            denials.append(matches)
        if matches and rule["action"] != "Log":
            admits = all_of([selects, rule["action"] == "Allow"])
            isolates = all_of([selects, rule["action"] != "Pass"])
            return [Effect(policy, isolates, admits, all_of([selects, any_of(denials)]))]
    return [Effect(policy, selects, False, all_of([selects, any_of(denials)]))]
