"""Reads URLs that only pods can reach, through a probe that keeps fetching them."""

from aiconform.kube.objects import Json
from aiconform.providers.probes import Probes


class Watcher:
    def __init__(self, probes: Probes, urls: dict[str, str], keep: str = "") -> None:
        """`keep` matches the start of the lines that are wanted."""
        self.probes = probes
        self.pod = probes.start("watcher", [probes.container("probe", "fetch", {"urls": urls, "keep": keep})])
        probes.answer(self.pod)

    def latest(self) -> dict[str, Json]:
        """For each URL's key, its `status` (0 for no reply) and `body`."""
        return self.probes.check(self.pod, "probe")
