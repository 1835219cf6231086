"""Reads URLs that only pods can reach, through a probe that keeps fetching them."""

from typing import Self

from aiconform.kube.objects import Json
from aiconform.probes.pods import Probes


class UrlPoller:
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
        """`keep` matches the start of the lines that are wanted. All of this is published as evidence.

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
        """Start the pod, and wait for its first replies."""
        self.pod = self.probes.start("watcher", [self.probes.container("probe", "fetch", self._args)])
        self.probes.wait_for_result(self.pod)
        return self

    def latest(self) -> dict[str, Json]:
        """For each URL's key, its `status` (0 for no reply) and `body`.

        With `keep`, a page also has the `url` that served it, the `names` of its metrics, and its first line of
        `other_text`.
        """
        return self.probes.latest_result(self.pod, "probe")
