"""Examines a cluster while recording it, and checks that the snapshot gives the same answer."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

from aiconform.checklist import CATEGORY_OF, EXTENSIONS
from aiconform.config import Config, loader
from aiconform.doctor import checkup
from aiconform.doctor.checkup import Checkup
from aiconform.doctor.snapshot import files, masking, settings
from aiconform.doctor.snapshot.model import VERSION, Snapshot
from aiconform.doctor.snapshot.recording import Recorder
from aiconform.doctor.snapshot.replay import Replay
from aiconform.errors import UsageError
from aiconform.runner.selection import Selected
from aiconform.submission import privacy

# A snapshot covers every built-in requirement, so that it can be replayed with any selection.
EVERYTHING = [
    Selected(name, "OPTIONAL", deciding=False) for name, category in CATEGORY_OF.items() if category != EXTENSIONS
]


def record(recorder: Recorder, config: Config, warnings: Sequence[str], scratch: Path) -> tuple[Snapshot, Checkup]:
    """Return a cluster's snapshot, and the cluster's own answer for every requirement."""
    live = checkup.take(recorder, config, EVERYTHING, scratch)
    recorder.read_every_api()
    about = {"snapshotVersion": VERSION, "savedBy": version("aiconform")}
    problems = {name: settings.without_locals(text, config) for name, text in recorder.runner_problems.items()}
    outlines = list(map(settings.without_values, warnings))
    stored = {"config": settings.stored(config), "configWarnings": outlines, "runnerProblems": problems}
    return Snapshot.model_validate(about | stored | recorder.recorded()), live


def _parts(found: Checkup, change: Callable[[str], str]) -> dict[str, str]:
    """Return each part of an answer as text."""
    parts = {entry.id: dataclasses.asdict(result) for entry, result in found.requirements.items()}
    rest = {"the accelerators": found.accelerators, "the permissions": found.missing, "the costs": found.costs}
    return {name: change(json.dumps(part, default=str, ensure_ascii=False)) for name, part in (parts | rest).items()}


def differences(path: Path, live: Checkup, masked_names: masking.Names, scratch: Path) -> list[str]:
    """Replay a saved file. Return the parts of the answer that differ from the cluster's in more than masked names."""
    unmask = privacy.replacer({mask: name for name, mask in masking.masks_for(masked_names).items()})
    try:
        snapshot = files.read(path)
        with files.blamed(path, snapshot):
            config = loader.load(settings.as_file(snapshot.config, scratch))
            replayed = _parts(checkup.take(Replay(snapshot), config, EVERYTHING, scratch), unmask)
    except UsageError as error:
        return [f"everything ({error})"]
    return [name for name, text in _parts(live, str).items() if replayed[name] != text]
