"""Reads URLs that only pods can reach, through a probe that keeps fetching them."""

from typing import Self

from aiconform.kube.objects import Json
from aiconform.probes.pods import Probes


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
        self._args = {
            "urls": urls,
            "keep": keep,
            "headers": headers or {},
            "authority": authority,
            "detect_tls": detect_tls,
        }
        self.probes = probes

    def start(self) -> Self:
        """Start the pod, and wait for its first responses."""
        self.pod = self.probes.start("watcher", [self.probes.container("probe", "fetch", self._args)])
        self.probes.wait_for_result(self.pod)
        return self

    def latest(self) -> dict[str, Json]:
        """Return the latest `status` (0 for no response) and `body` for each URL's key.

        With `keep`, a response also has the `url` that served it, the `names` of its metrics, and its first line of
        `other_text`.
        """
        return self.probes.latest_result(self.pod, "probe")
