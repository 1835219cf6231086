"""Label, field, node and device selectors, as far as the suite uses them."""

import re
from collections import defaultdict
from types import SimpleNamespace


def _terms(selector):
    return [term.strip() for term in re.split(r",(?![^(]*\))", selector or "") if term.strip()]


def _holds(term, value_of):
    if found := re.fullmatch(r"(\S+) (in|notin) \((.*)\)", term):
        is_listed = value_of(found[1]) in [value.strip() for value in found[3].split(",")]
        return is_listed == (found[2] == "in")
    if found := re.fullmatch(r"([^!=]+)(!=|==?)(.*)", term):
        return (value_of(found[1]) == found[3]) == (found[2] != "!=")
    if term.startswith("!"):
        return value_of(term[1:]) is None
    return value_of(term) is not None


def matches_labels(obj, selector):
    return all(_holds(term, obj["metadata"].get("labels", {}).get) for term in _terms(selector))


def matches_fields(obj, selector):
    def field(path):
        value = obj
        for part in path.split("."):
            value = (value or {}).get(part)
        return "" if value is None else str(value)

    return all(_holds(term, field) for term in _terms(selector))


def _meets(requirement, values):
    value = values.get(requirement["key"])
    listed = requirement.get("values", [])
    by_operator = {
        "In": value in listed,
        "NotIn": value not in listed,
        "Exists": value is not None,
        "DoesNotExist": value is None,
    }
    return by_operator[requirement["operator"]]


def selects_node(pod, node):
    """Whether a node meets a pod's nodeSelector and its required node affinity."""
    labels = node["metadata"].get("labels", {})
    fields = {"metadata.name": node["metadata"]["name"]}
    if not pod["spec"].get("nodeSelector", {}).items() <= labels.items():
        return False
    affinity = pod["spec"].get("affinity", {}).get("nodeAffinity", {})
    terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms", [{}])
    return any(
        all(_meets(requirement, labels) for requirement in term.get("matchExpressions", []))
        and all(_meets(requirement, fields) for requirement in term.get("matchFields", []))
        for term in terms
    )


def tolerates(pod, taint):
    return taint["effect"] == "PreferNoSchedule" or any(
        toleration.get("key") in (None, taint["key"])
        and toleration.get("effect") in (None, taint["effect"])
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", ""))
        for toleration in pod["spec"].get("tolerations", [])
    )


def selects_device(selectors, driver, device):
    """Evaluates CEL selectors. The part of CEL that the suite writes is Python but for its logical operators."""
    attributes = defaultdict(dict)
    for key, typed in device.get("attributes", {}).items():
        domain, _, name = key.rpartition("/")
        attributes[domain or driver][name] = next(iter(typed.values()))
    names = {"device": SimpleNamespace(driver=driver, attributes=attributes), "true": True, "false": False}
    expressions = (selector["cel"]["expression"] for selector in selectors or [])
    return all(eval(text.replace("&&", " and ").replace("||", " or "), names) for text in expressions)
