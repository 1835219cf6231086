"""The vendor's own deployment of separate prefill and decode instances."""

import contextlib
from collections.abc import Callable, Iterator

from aiconform.config.capabilities import Phase
from aiconform.errors import CapabilityAbsent, Inconclusive, Violation, require
from aiconform.framework.workspace import Workspace
from aiconform.kube import discovery
from aiconform.kube.objects import Json, host_port, is_true, label_selector, name_of
from aiconform.kube.wait import NotYet, quiet_window
from aiconform.probes.pods import Probes

PHASES = ("prefill", "decode")
TOKENS = 32
KEY = "disaggregatedInference"


class PrefillDecode:
    def __init__(self, workspace: Workspace) -> None:
        if not (settings := workspace.config.disaggregated_inference):
            raise CapabilityAbsent(
                f"the config names no deployment with separate prefill and decode instances, under {KEY}"
            )
        self.workspace, self.settings = workspace, settings
        self.phases: dict[str, Phase] = {"prefill": settings.prefill, "decode": settings.decode}
        workspace.journal.record_product(settings.name, settings.stand_in)

    def pods(self, phase: str) -> dict[str, Json]:
        """The Ready ones, by name."""
        selector = label_selector(self.phases[phase].pod_labels)
        found = self.workspace.cluster.list(
            f"/api/v1/namespaces/{self.settings.namespace}/pods", labelSelector=selector
        )
        return {
            name_of(p): p for p in found if is_true(p["status"], "Ready") and "deletionTimestamp" not in p["metadata"]
        }

    def instances(self) -> dict[str, dict[str, Json]]:
        found = {phase: self.pods(phase) for phase in PHASES}
        for phase, pods in found.items():
            if not pods:
                raise Inconclusive(f"no Ready pod in {self.settings.namespace} has the labels of {KEY}.{phase}")
            self.workspace.observe(f"{phase}: {', '.join(pods)}")
        both = found["prefill"].keys() & found["decode"].keys()
        require(not both, f"prefill and decode are not separate instances: {', '.join(sorted(both))} is both")
        return found

    def request(self, probes: Probes) -> tuple[Json, dict[str, dict[str, float]]]:
        """The usage that one request reports, and by how much each phase's counters rose."""
        settings, timeouts, instances = self.settings, self.workspace.timeouts, self.instances()
        pages = {
            name: f"http://{host_port(pod['status']['podIP'], self.phases[phase].port)}/metrics"
            for phase, pods in instances.items()
            for name, pod in pods.items()
        }
        args = {
            "url": f"{settings.url.rstrip('/').removesuffix('/v1')}/v1/completions",
            "model": settings.model,
            "tokens": TOKENS,
            "pages": pages,
            "counters": {
                "prompt": settings.prompt_tokens,
                "generated": settings.generated_tokens,
                "transferred": settings.transferred_tokens,
            },
            "quiet": timeouts.quiet,
            "seconds": timeouts.grace,
            "retry_seconds": timeouts.traffic,
        }
        client = probes.start("client", [probes.container("probe", "phases", args)])
        seconds = 2 * (timeouts.traffic + timeouts.quiet) + 3 * timeouts.grace
        answer = probes.wait_for_result(client, what="a completion", extra_seconds=seconds)
        if error := answer.get("error"):
            if answer["status"] >= 500 and "/v1/completions" in answer["url"]:
                raise Violation(f"the deployment's instances are Ready, but it does not serve: {error}")
            raise Inconclusive(f"the deployment could not be asked: {error}. Check {KEY}")
        if answer.get("busy"):
            raise Inconclusive(
                "the counters move with no request of the suite's. Run again when it has no other traffic"
            )
        self.workspace.observe(f"one request used {answer['usage']}, and the counters rose by {answer['rises']}")
        rises = {phase: [answer["rises"][name] for name in pods] for phase, pods in instances.items()}
        totals = {p: {k: sum(r.get(k, 0) for r in rises[p]) for rise in rises[p] for k in rise} for p in PHASES}
        for phase, kind in (("prefill", "prompt"), ("prefill", "generated"), ("decode", "generated")):
            if kind not in totals[phase]:
                raise Inconclusive(f"the {phase} pods have no counter of {kind} tokens. Set {KEY}.{kind}Tokens")
        return answer["usage"], totals

    def _scale_path(self, phase: str) -> str:
        workload = self.phases[phase].workload
        if not workload or not (
            kind := discovery.resources(self.workspace.cluster, workload.api_version).get(workload.kind)
        ):
            raise Inconclusive(f"the cluster does not serve the kind in {KEY}.{phase}.workload")
        return f"/apis/{workload.api_version}/namespaces/{self.settings.namespace}/{kind['name']}/{workload.name}/scale"

    def replicas(self, phase: str) -> int:
        return int(self.workspace.cluster.get(self._scale_path(phase))["spec"].get("replicas", 0))

    @contextlib.contextmanager
    def grown(self, phase: str) -> Iterator[None]:
        """With one replica more. The run takes it away again, even if this scenario is cut off."""
        workspace, path, replicas, pods = (
            self.workspace,
            self._scale_path(phase),
            self.replicas(phase),
            len(self.pods(phase)),
        )

        def await_pods(what: str, holds: Callable[[int], bool]) -> None:
            def check() -> None:
                if not holds(ready := len(self.pods(phase))):
                    raise NotYet(f"it has {ready} Ready pod(s). Is there room, and does nothing else set its replicas?")

            workspace.wait(f"{phase} to {what}", check, workspace.timeouts.scale_up)

        workspace.journal.announce(
            f"Scaling the {phase} workload from {replicas} to {replicas + 1} replicas, and back."
        )
        with workspace.journal.undo_if_interrupted(path, undo := {"spec": {"replicas": replicas}}):
            try:
                workspace.cluster.patch(path, {"spec": {"replicas": replicas + 1}})
                await_pods("grow", lambda ready: ready > pods)
                workspace.observe(f"{phase} grew from {pods} to {len(self.pods(phase))} Ready pods")
                yield
            finally:
                workspace.cluster.patch(path, undo)
        await_pods("shrink again", lambda ready: ready <= pods)

    def require_unchanged(self, phase: str, replicas: int, pods: set[str]) -> None:
        is_over = quiet_window(self.workspace.cluster, self.workspace.timeouts.quiet)

        def stays() -> None:
            was_over, now = is_over(), self.replicas(phase)
            require(
                now == replicas, f"{phase} went from {replicas} to {now} replicas when only the other phase was scaled"
            )
            if set(self.pods(phase)) != pods:
                raise Violation(f"the pods of {phase} changed when only the other phase was scaled")
            if not was_over:
                raise NotYet("it is unchanged so far")

        self.workspace.wait(
            f"{phase} to stay as it is", stays, self.workspace.timeouts.quiet + self.workspace.timeouts.api
        )
