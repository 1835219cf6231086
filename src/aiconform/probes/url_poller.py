"""Reads URLs that only pods can reach, through a probe that keeps fetching them."""

import time
from typing import Self

from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet
from aiconform.probes.pods import SIGNAL, Probes

# A shared pod polls every second for AWAKE_SECONDS after its signal changes, and otherwise every IDLE_SECONDS.
AWAKE_SECONDS = 20
IDLE_SECONDS = 10
OLDEST_REPLY_SECONDS = IDLE_SECONDS + 12  # a request ends after 10 s, and its reply is logged within another 2


class UrlPoller:
    """A pod that fetches some URLs over and over, and reports the latest responses in its log."""

    pod: Json

    def __init__(
        self,
        probes: Probes,
        urls: dict[str, str],
        keep: str = "",
        *,
        headers: dict[str, str] | None = None,
        authority: str | None = None,
        detect_tls: bool = False,
    ) -> None:
        """Set what to fetch. These arguments are published as evidence, so they must hold no secret.

        `keep` is a pattern for the start of the response lines to keep.
        With `detect_tls`, a port that speaks TLS is read over HTTPS, and its certificate is not verified.
        """
        self._args: Json = {
            "urls": urls,
            "keep": keep,
            "headers": headers or {},
            "authority": authority,
            "detect_tls": detect_tls,
        }
        self.probes = probes
        self._has_started = False
        self._is_shared = False
        self._can_wake = True
        self._joined_at: float | None = None  # when this scenario found the pod already running

    def start(self) -> Self:
        """Start a pod for this scenario alone, and wait for its first responses."""
        self.pod = self._create("watcher", self._args)
        return self.wait_until_started()

    def share(self, name: str) -> Self:
        """Use the run's pod of this name, and create it if there is none yet. This does not wait for it.

        The scenario gets a pod of its own if that one fetches something else or has stopped, or if a quota counts pods.
        """
        workspace = self.probes.workspace
        if not workspace.has_quota() and workspace.share(f"what {name} fetches", lambda: self._args) == self._args:
            self.pod = self._create(name, self._args | {"awake": AWAKE_SECONDS, "idle": IDLE_SECONDS}, shared=True)
            now = workspace.cluster.find(workspace.path(self.pod))
            phase = now["status"]["phase"] if now and "deletionTimestamp" not in now["metadata"] else ""
            self._is_shared = phase in ("Pending", "Running")
            self._joined_at = round(time.monotonic(), 3) if phase == "Running" else None
        if self._is_shared:
            urls = dict.fromkeys(url.partition("?")[0] for url in self._args["urls"].values())
            workspace.observe(f"pod {name_of(self.pod)}, which the run's scenarios share, reads {', '.join(urls)}")
        else:
            self.pod = self._create(name, self._args)
        return self

    def _create(self, name: str, args: Json, *, shared: bool = False) -> Json:
        return self.probes.start(name, [self.probes.container("probe", "fetch", args)], shared=shared)

    def wait_until_started(self) -> Self:
        """Wait for the pod's first responses."""
        if not self._has_started:
            self.probes.wait_for_result(self.pod)
            self._has_started = True
        return self

    def wait_until_current(self) -> None:
        """Wait until every response is to a request that was sent after `share` was called."""
        self.wait_until_started()
        if (joined_at := self._joined_at) is None:
            return

        def current() -> None:
            self._wake_unless_since(joined_at)
            signals = [reply["signal"] for reply in self.latest().values() if "signal" in reply]
            is_older = any(float(signal or 0) < joined_at for signal in signals)
            if is_older and time.monotonic() < joined_at + OLDEST_REPLY_SECONDS:  # the signal may never arrive
                raise NotYet("it has not yet fetched them again")

        workspace = self.probes.workspace
        what = f"pod {name_of(self.pod)} to fetch its URLs"
        workspace.wait(what, current, OLDEST_REPLY_SECONDS + workspace.timeouts.pod_start)

    def _wake_unless_since(self, since: float) -> None:
        """Have a shared pod poll every second, unless a scenario has asked for that since this time."""
        workspace = self.probes.workspace
        pod = workspace.get_cached(self.pod) if self._is_shared and self._can_wake else None
        if not pod or float(pod["metadata"].get("annotations", {}).get(SIGNAL, 0)) >= since:
            return
        try:
            changes = {"metadata": {"annotations": {SIGNAL: f"{time.monotonic():.3f}"}}}
            workspace.cluster.patch(workspace.path(pod), changes)
        except ApiError:  # a policy may forbid it, and then the responses are only a little older
            self._can_wake = False

    def latest(self) -> dict[str, Json]:
        """Return the latest `status` (0 for no response) and `body` for each URL's key.

        With `keep`, a response also has the `url` that served it, the `names` of its metrics, and its first line of
        `other_text`. The first call waits for the pod to start.
        """
        self.wait_until_started()
        self._wake_unless_since(time.monotonic() - AWAKE_SECONDS / 2)
        return self.probes.latest_result(self.pod, "probe")
