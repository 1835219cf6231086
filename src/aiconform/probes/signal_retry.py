"""Makes the kubelet look again at a pod whose signal annotation has not reached the container.

The kubelet refreshes a pod's volumes when the pod changes. If it misses that, the next time is a minute or more later.
"""

import contextlib
import time

from aiconform.framework.workspace import Workspace
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json

RETRY_SECONDS = 10


class SignalRetry:
    """Changes a second annotation of the pods that a wait is still waiting for."""

    def __init__(self, workspace: Workspace, signal_annotation: str) -> None:
        self._workspace = workspace
        self._annotation = f"{signal_annotation}-retry"
        self._last = time.monotonic()

    def if_due(self, *pods: Json) -> None:
        """Change the annotation, unless the signal or the last retry was recent."""
        if time.monotonic() - self._last < RETRY_SECONDS:
            return
        self._last = time.monotonic()
        changes = {"metadata": {"annotations": {self._annotation: f"{self._last:.0f}"}}}
        for pod in pods:
            with contextlib.suppress(ApiError):  # the kubelet's periodic sync still delivers the signal
                self._workspace.cluster.patch(self._workspace.path(pod), changes)
