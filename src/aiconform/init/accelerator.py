"""Chooses an accelerator that no profile describes, and adds its profile to the settings."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from aiconform.checks.advice import Advice
from aiconform.config import Config, images
from aiconform.documents import overlay
from aiconform.errors import Inconclusive, UsageError
from aiconform.init import device_pods, profile
from aiconform.init.candidates import Candidate, Offered
from aiconform.init.device_pods import Comparison
from aiconform.init.questions import Questions
from aiconform.inventory.nodes import untolerated
from aiconform.inventory.pools import AllocationMode
from aiconform.kube.client import Cluster
from aiconform.kube.objects import Json
from aiconform.runner import cleanup
from aiconform.runner.context import Run

NO_LOAD = (
    "Without `load` or `loadCommand` in the profile, accelerator_metrics cannot show that the metrics follow a load. "
    "For devices that are not real, add `simulated: true`."
)


@dataclass
class Result:
    """The settings so far, and what the config file's comments should add."""

    settings: Json
    notes: list[str] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)
    described: Sequence[Candidate] = ()


def _named(name: str, offered: Offered) -> Candidate | None:
    """Return what --accelerator names, or None if a profile describes it already."""
    if name in offered.known:
        return None
    every = [*offered.unknown, *offered.others]
    for candidate in every:
        if candidate.name == name:
            return candidate
    listed = ", ".join([*offered.known, *(candidate.name for candidate in every)]) or "none"
    raise UsageError(f"--accelerator {name}: no node offers that DRA driver or resource. The nodes offer: {listed}")


def _asked_for(offered: Offered, ask: Questions) -> Candidate | None:
    if offered.known or not offered.unknown:
        return None
    likely = [candidate for candidate in offered.unknown if not candidate.is_network]
    if ask.take_defaults and len({candidate.vendor for candidate in likely}) > 1:
        raise UsageError(
            "the nodes offer unknown devices of several vendors, so name the accelerator with --accelerator: "
            + ", ".join(map(str, likely))
        )
    choices = [*map(str, offered.unknown), "none of these"]
    default = len(offered.unknown) if offered.unknown[0].is_network else 0
    index = ask.choose("No known accelerator was found. Which of these is the accelerator?", choices, default)
    return offered.unknown[index] if index < len(offered.unknown) else None


def choose(offered: Offered, name: str | None, ask: Questions) -> list[Candidate]:
    """Return the DRA driver and the resource of the accelerator to describe, or one of them, or nothing."""
    for known, its_profile in offered.known.items():
        ask.say(f"Found {known}, which the profile {its_profile} describes.")
    first = _named(name, offered) if name else _asked_for(offered, ask)
    if not first:
        return []
    chosen = [first]
    for other in filter(first.is_other_mode_of, offered.unknown):
        if ask.confirm(f"Is {other} the same kind of device as {first.name}?"):
            chosen.append(other)
    return sorted(chosen, key=lambda each: not each.is_driver)  # DRA's attributes can confirm an identity


def _with_profile(settings: Json, added: Json) -> Json:
    profiles = {entry["name"]: entry for entry in settings.get("accelerators", [])}
    earlier = profiles.get(added["name"], {})
    merged = overlay(earlier, added)
    for key in {"resources", "dra", "taints"} & earlier.keys() & added.keys():
        merged[key] = [*earlier[key], *(item for item in added[key] if item not in earlier[key])]
    profiles[added["name"]] = merged
    return settings | {"accelerators": list(profiles.values())}


def _with_taints(outlined: Json, chosen: Sequence[Candidate], config: Config, ask: Questions) -> Json:
    keys = profile.common_taints(chosen)
    is_blocked = any(untolerated(node, [], config) for node in chosen[0].nodes.values())
    if keys and is_blocked and ask.confirm(f"Its nodes have the taint {', '.join(keys)}. May test pods tolerate that?"):
        return outlined | {"taints": keys}
    return outlined


def _compare(cluster: Cluster, run: Run, settings: Json, outlined: Json, ask: Questions) -> tuple[Json, Comparison]:
    """Run the two pods, and again with a group if the device files need one. Return the settings that worked."""
    mode = AllocationMode.DRA if "dra" in outlined else AllocationMode.PLUGIN

    def attempt(prefix: str) -> Comparison:
        config = Config.model_validate(_with_profile(settings, outlined))
        pool = device_pods.free_pool(cluster, config, outlined["name"], mode)
        ask.say(f"Starting two pods on {pool.node}.")
        return device_pods.compare(cluster, run, config, pool, prefix)

    comparison = attempt("init")
    if groups := {file.needs_group for file in comparison.new_files if file.needs_group is not None}:
        every = sorted(groups.union(run.config.probe.supplemental_groups))
        ask.say(f"The device files need a group, so trying again with probe.supplementalGroups: {every}.")
        settings = overlay(settings, {"probe": {"supplementalGroups": every}})
        comparison = attempt("init-group")
    return settings, comparison


def _clean_up(cluster: Cluster, run: Run, ask: Questions) -> None:
    try:
        cleanup.clean_up_run(cluster, run.id, run.config.timeouts.sweep, run.config)
    except (Inconclusive, UsageError) as error:
        ask.say(f"Could not clean up: {error}. Try `aiconform cleanup --run {run.id}`.")


def describe(cluster: Cluster, run: Run, settings: Json, chosen: Sequence[Candidate], ask: Questions) -> Result:
    """Learn the accelerator's profile from two pods. Without consent to those, only suggest an outline."""
    outlined = _with_taints(profile.outline(cluster, chosen), chosen, run.config, ask)
    where = f"the namespace {run.config.namespace}" if run.config.namespace else "a new namespace"
    ask.say(
        f"To learn the device files, aiconform starts two pods of {images.probe(run.config).name} in {where}, and "
        f"removes them afterwards. One requests a device of {chosen[0].name}, opens it and tries to read from it."
    )
    if not ask.confirm("Start them?"):
        why = "No pod was started, so set devicePaths, and for DRA also identityAttribute."
        return Result(settings, advice=[Advice(why, {"accelerators": [outlined]})])
    try:
        settings, comparison = _compare(cluster, run, settings, outlined, ask)
    finally:
        _clean_up(cluster, run, ask)
    devices = [device for device in chosen[0].devices if device.node == comparison.node]
    learned = profile.complete(outlined, comparison, devices, ask.choose)
    notes = [*learned.seen, *(f"Warning: {text}" for text in learned.warnings)]
    for note in notes:
        ask.say(note)
    if "devicePaths" in learned.profile:
        notes.append(NO_LOAD)
    return Result(_with_profile(settings, learned.profile), notes, described=chosen)
