"""Deletes a scenario's objects when it ends. What goes wrong is announced, and never changes its outcome."""

import contextlib
import re
from typing import TYPE_CHECKING

from aiconform.errors import Inconclusive
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json
from aiconform.kube.wait import NotYet

if TYPE_CHECKING:
    from aiconform.framework.workspace import Workspace

MAY_HOLD = "may still be using accelerators or quota that later scenarios need"


def delete_each(workspace: "Workspace", objects: dict[str, Json]) -> list[str]:
    """Delete objects, the newest first. Return the paths of those whose deletion the server accepted."""
    accepted = []
    errors = []
    for path in reversed(objects):
        try:
            workspace.cluster.delete(path, children_first=bool(re.search("/(deployments|jobs)/", path)))
        except ApiError as error:
            if "uid" in objects[path]["metadata"]:  # one with no UID was never created
                errors.append(error)
        else:
            accepted.append(path)
    if errors:
        workspace.journal.announce(f"Could not delete {len(errors)} object(s), which {MAY_HOLD}: {errors[0]}")
    return accepted


def wait_until_gone(workspace: "Workspace", paths: list[str], objects: dict[str, Json]) -> None:
    """Wait until deleted objects are gone. On a timeout, only announce it."""
    left = sorted(paths, key=lambda path: "/pods/" not in path)  # pods first: they go first, and are cached

    def gone() -> None:
        while left:
            with contextlib.suppress(ApiError):  # one that cannot be read is no reason to skip the rest
                known = objects[left[0]]
                if workspace.exists(known) if "kind" in known else workspace.cluster.find(left[0]):
                    raise NotYet(f"{left[0]} still exists")
            del left[0]

    try:
        workspace.wait("the scenario's objects to be deleted", gone, workspace.timeouts.release)
    except Inconclusive as error:
        workspace.journal.announce(f"A deleted object still exists, and {MAY_HOLD}: {error}")
