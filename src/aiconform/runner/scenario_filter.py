"""Implements `run --scenario`, which selects scenarios by a part of the titles that a run prints."""

import difflib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from aiconform.checks.registry import REQUIREMENTS
from aiconform.config import Config
from aiconform.config.base import Product
from aiconform.errors import UsageError
from aiconform.providers.base import Provider
from aiconform.runner.features import ScenarioSpec, by_requirement


@dataclass(frozen=True)
class Case:
    """One scenario, tried on one product."""

    requirement: str
    spec: ScenarioSpec
    product: str
    label: str  # the scenario's name, with the product where several are tried

    @property
    def title(self) -> str:
        return f"{self.requirement}/{self.label}"


def cases(requirement: str, specs: Sequence[ScenarioSpec], products: Collection[str]) -> list[Case]:
    """Return each of a requirement's scenarios once for each product."""
    return [
        Case(requirement, spec, product, f"{spec.name} [{product}]" if len(products) > 1 else spec.name)
        for product in products
        for spec in specs
    ]


def _no_match(text: str, titles: Sequence[str]) -> UsageError:
    """Return the error for a text that matches no title, with the three most similar titles."""

    def similarity(title: str) -> float:
        # Compare with the most similar substring of the title, since the text is meant to be a part of it.
        wanted = text.lower()
        substrings = (title.lower()[start : start + len(text)] for start in range(max(len(title) - len(text), 0) + 1))
        matcher = difflib.SequenceMatcher(b=wanted)
        best = 0.0
        for substring in substrings:
            matcher.set_seq1(substring)
            if matcher.quick_ratio() > best:
                best = max(best, matcher.ratio())
        return best

    nearest = sorted(titles, key=similarity, reverse=True)[:3]
    lines = [f"--scenario {text!r} matches no scenario of the selected requirements. The nearest are:", *nearest]
    return UsageError("\n  ".join(lines))


def chosen(texts: Sequence[str], every: Sequence[Case]) -> list[Case]:
    """Return the cases whose title contains one of the texts, or all of them if there is no text."""
    if not texts:
        return list(every)
    titles = [case.title for case in every]
    for text in texts:
        if not any(text in title for title in titles):
            raise _no_match(text, titles)
    return [case for case in every if any(text in case.title for text in texts)]


def product_names(config: Config) -> list[str]:
    """Return the product names that are known without a cluster: the built-in ones, and those in the config."""
    names = [section.name for _, section in config if isinstance(section, Product)]
    kinds = Provider.__subclasses__()
    while kinds:
        kind = kinds.pop()
        kinds += kind.__subclasses__()
        names.append(getattr(kind, "NAME", ""))
    return names


def _may_name_a_product(text: str, title: str, known: Collection[str]) -> bool:
    """Return whether the text could match the ` [product]` after a title, which depends on the cluster."""
    before, bracket, _ = text.partition("[")
    if bracket:
        return f"{title} ".endswith(before)
    return text.endswith("]") or any(text in name for name in known)


def candidates(texts: Sequence[str], requirements: Iterable[str], known_products: Collection[str] = ()) -> set[str]:
    """Return the requirements in which a text may match. It needs no cluster, and rejects a text that cannot match."""
    features = by_requirement()
    every = [case for name in requirements if name in features for case in cases(name, features[name].scenarios, [""])]
    with_products = {name for name, requirement in REQUIREMENTS.items() if requirement.installed}
    found: set[str] = set()
    for text in texts:
        if not text.strip():
            raise UsageError("--scenario needs a part of a scenario's name; `aiconform list --format yaml` shows them")
        matching = {
            case.requirement
            for case in every
            if text in case.title
            or (case.requirement in with_products and _may_name_a_product(text, case.title, known_products))
        }
        if not matching:
            raise _no_match(text, [case.title for case in every])
        found |= matching
    return found
