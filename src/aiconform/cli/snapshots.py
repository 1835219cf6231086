"""What `aiconform doctor` says when it saves or replays a snapshot. It goes to stderr, so the answers can be diffed."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from aiconform.report.text import one_line

if TYPE_CHECKING:
    from aiconform.config import Config
    from aiconform.doctor.snapshot.model import Snapshot
    from aiconform.doctor.snapshot.recording import Recorder
    from aiconform.kube.client import Cluster

MOST_NAMES = 20


def _say(text: str, indent: str = "") -> None:
    typer.echo(indent + one_line(text), err=True)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMES:,} more" if len(names) > MOST_NAMES else ""
    return ", ".join(names[:MOST_NAMES]) + more


def without_credentials(server: str) -> str:
    """Return a server's URL without the user, password and query that a kubeconfig may have put in it."""
    return re.sub(r"(?<=://)[^/]*@|[?#].*", "", server)


def start_recording(path: Path, cluster: "Cluster", version: str, config: "Config") -> "Recorder":
    """Return a client that records what it reads, after checking that the snapshot can be saved."""
    from aiconform.doctor.snapshot import files, settings
    from aiconform.doctor.snapshot.recording import Recorder

    files.check_writable(path)
    return Recorder(cluster, version, settings.named_annotations(config))


def save(path: Path, recorder: "Recorder", config: "Config", scratch: Path, *, mask: bool) -> None:
    """Write the snapshot, and say what it exposes and whether it gives the cluster's answer."""
    from aiconform.cli.terminal import config_warnings
    from aiconform.doctor.snapshot import files, masking, saving

    snapshot, live = saving.record(recorder, config, config_warnings(config), scratch)
    names = masking.exposed(snapshot)
    if mask:
        snapshot = masking.masked(snapshot, names)
    files.write(path, snapshot)
    _say(f"Saved the snapshot {path}. It has no Secret's data, token or environment value.", "\n")
    _say("These names are masked in it:" if mask else "It has these names, unless you save it with --mask:")
    for kind, listed in names.items():
        _say(f"{kind}: {_some(listed)}", "  ")
    _say("Masked or not, it has the names of the APIs, and the names, labels and images of these objects:")
    _say(
        ", ".join(f"{len(found):,} {name.rpartition('/')[2]}" for name, found in snapshot.objects.items()) or "none",
        "  ",
    )
    namespaces = {obj["metadata"].get("namespace") for found in snapshot.objects.values() for obj in found}
    if listed := sorted(filter(None, namespaces)):
        _say(f"in the namespaces {_some(listed)}", "  ")
    if snapshot.config:
        _say(
            f"It has these keys of the config, without headers, paths or templates' values: {_some([*snapshot.config])}"
        )
    if differing := saving.differences(path, live, names if mask else {}, scratch):
        _say(f"Warning: the snapshot does not give the cluster's answer for {', '.join(differing)}.")
        _say("The cluster may have changed while it was read, or the answer may depend on a credential or a name that")
        _say("the snapshot leaves out. Save it again. If this stays, send the doctor's output along with it.")
    else:
        _say("Replayed, it gives the same answer as the cluster.")


def reconstruction_notice(snapshot: "Snapshot") -> list[str]:
    """Return the lines that keep a reconstruction from being taken for a vendor's real cluster."""
    if not (about := snapshot.reconstruction):
        return []
    notice = f"This is a reconstruction from published evidence, and no cluster was read: {about.of}"
    return [notice, *(f"Source: {each}" for each in about.sources), *(f"Assumed: {each}" for each in about.assumed)]


def say_replayed(path: Path, snapshot: "Snapshot", config_files: list[Path]) -> None:
    """Say that the answer is from a file, and with which config."""
    when = f", taken {snapshot.taken:%Y-%m-%d %H:%M %Z}" if snapshot.taken else ""
    by = f" by aiconform {snapshot.saved_by}" if snapshot.saved_by else ""
    named = ", then ".join(map(str, config_files))
    config = f" The config {named} is merged into the snapshot's own." if named else ""
    _say(f"Replaying the snapshot {path}{when}{by}.{config}")
