"""Starts the Job that runs the suite, follows it, and stops it."""

from collections.abc import Callable, Sequence

from aiconform import yaml_output
from aiconform.config import Config, images
from aiconform.errors import Inconclusive, UsageError
from aiconform.framework import pod_settings
from aiconform.incluster import extension_files, setup, store
from aiconform.incluster.store import JOB_LABEL
from aiconform.kube import limits
from aiconform.kube.client import ApiError, Cluster
from aiconform.kube.conditions import unschedulable_message
from aiconform.kube.objects import Json, is_true, name_of
from aiconform.kube.wait import NotYet, wait_for
from aiconform.probes import scheduling
from aiconform.probes.pods import PULL_FAILURES, START_FAILURES
from aiconform.providers.monitoring import query
from aiconform.report.model import KnownFailure
from aiconform.suite import deployment

CONTAINER = "aiconform"
KNOWN_FAILURES = "known-failures.yaml"
A_WEEK = 7 * 86400


class Job:
    """The Kubernetes Job of one in-cluster run."""

    def __init__(
        self, cluster: Cluster, config: Config, run_id: str, known_failures: Sequence[KnownFailure] = ()
    ) -> None:
        self.cluster = cluster
        self.config = setup.for_job(config)
        self.id = run_id
        self.known_failures = known_failures
        self.namespace = str(self.config.namespace)
        self.name = f"aiconform-{run_id}"
        self._core = f"/api/v1/namespaces/{self.namespace}"
        self._jobs = f"/apis/batch/v1/namespaces/{self.namespace}/jobs"
        self.path = f"{self._jobs}/{self.name}"

    @classmethod
    def every(cls, cluster: Cluster, config: Config) -> "list[Job]":
        """Return the Job of each in-cluster run that has been started, the oldest first."""
        records = f"{cls(cluster, config, '')._core}/configmaps"
        found = [record["metadata"] for record in cluster.list(records, labelSelector=JOB_LABEL)]
        ids = (entry["labels"][JOB_LABEL] for entry in sorted(found, key=lambda entry: entry["creationTimestamp"]))
        return [cls(cluster, config, run_id) for run_id in dict.fromkeys(ids)]

    def _pod(self) -> Json | None:
        return next(iter(self.cluster.list(f"{self._core}/pods", labelSelector=f"{JOB_LABEL}={self.id}")), None)

    @staticmethod
    def _state(pod: Json | None) -> Json:
        statuses = pod["status"].get("containerStatuses", []) if pod else []
        return next((status["state"] for status in statuses if status["name"] == CONTAINER), {})

    def image(self) -> str | None:
        """Return the image that the Job runs, or None if the Job has been deleted."""
        job = self.cluster.find(self.path)
        return str(job["spec"]["template"]["spec"]["containers"][0]["image"]) if job else None

    def is_going(self) -> bool:
        """Return whether the run is going. Its container decides: an injected sidecar keeps a Job from ending."""
        job = self.cluster.find(self.path)
        has_ended = not job or any(is_true(job.get("status", {}), kind) for kind in ("Complete", "Failed"))
        return not has_ended and "terminated" not in self._state(self._pod())

    def _files(self) -> dict[str, str]:
        """Return the files to mount. They go in a Secret, since the config's headers and the token are credentials."""
        settings = self.config.model_dump(mode="json", by_alias=True, exclude_unset=True)
        monitoring = self.config.monitoring
        if monitoring.ca_file:
            settings["monitoring"]["caFile"] = "ca.pem"
        if self.config.extensions:
            settings["extensions"] = extension_files.in_config(self.config.extensions)
        files = {"ca.pem": query.authority(monitoring), "token": query.credentials(monitoring)}
        if entries := [entry.model_dump(mode="json", exclude_defaults=True) for entry in self.known_failures]:
            files[KNOWN_FAILURES] = yaml_output.dump(entries)
        return {"config.yaml": yaml_output.dump(settings)} | {name: text for name, text in files.items() if text}

    def start(self, arguments: Sequence[str]) -> None:
        """Create the Job, with these options for `aiconform run`."""
        config = self.config
        cluster = self.cluster
        files = self._files()
        of_extensions, items = extension_files.for_secret(config.extensions, files)
        if not cluster.find(f"{self._core}/serviceaccounts/aiconform"):
            raise UsageError(f"the namespace {self.namespace} is not set up; run `make setup`, or `aiconform setup`")
        if other := next((job for job in self.every(cluster, config) if job.is_going()), None):
            raise UsageError(
                f"run {other.id} is still going. `make report` follows it, and `aiconform cleanup` stops it"
            )
        taints, affinity = scheduling.cpu_pod_placement(cluster, config)
        token = {
            "name": config.monitoring.token_env,
            "valueFrom": {"secretKeyRef": {"name": self.name, "key": "token"}},
        }
        labels = store.labels(self.namespace, self.id)
        (wanted,) = deployment(
            "job",
            name=self.name,
            namespace=self.namespace,
            id=self.id,
            labels=labels,
            image=images.runner(config).name,
            arguments=[
                "run",
                f"--as-job={self.id}",
                "--config=/config/config.yaml",
                "--output=/tmp/report",
                # Only if there are any, since the image may hold an earlier release, which lacks the option.
                *([f"--known-failures=/config/{KNOWN_FAILURES}"] if self.known_failures else []),
                # The kubelet expands $(NAME) in arguments, and turns $$ into $.
                *(argument.replace("$", "$$") for argument in arguments),
            ],
            items=items,
            env=[token] if "token" in files else [],
            nodeSelector={"kubernetes.io/os": "linux"} | config.probe.node_selector,
            affinity=affinity,
            tolerations=scheduling.tolerations(config, taints),
            runtimeClass=config.probe.default_runtime_class,
            pullSecrets=[{"name": name} for name in config.images.pull_secrets],
            user=scheduling.user(config, cluster.get(self._core)),
        )
        wanted = pod_settings.applied(config.probe, wanted)
        # This ConfigMap outlives the Job, so that a run with no report is never taken for the one before it.
        cluster.create(f"{self._core}/configmaps", {"metadata": {"name": self.name, "labels": labels}})
        secret = f"{self._core}/secrets/{self.name}"
        contents = {"stringData": files, "data": of_extensions}
        cluster.create(f"{self._core}/secrets", {"metadata": {"name": self.name, "labels": labels}} | contents)
        try:
            job = cluster.create(self._jobs, limits.fit_to_namespace(cluster, self.namespace, wanted))
        except ApiError:
            cluster.delete(secret)
            raise
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": self.name, "uid": job["metadata"]["uid"]}
        cluster.patch(secret, {"metadata": {"ownerReferences": [owner]}})

    def _started(self) -> None:
        pod = self._pod()
        if self._state(pod).keys() & {"running", "terminated"} or not self.is_going():
            return
        if not pod:
            events = self.cluster.list(
                f"{self._core}/events", fieldSelector=f"involvedObject.name={self.name},type=Warning"
            )
            state = str(events[-1]["message"]) if events else "the Job has no pod"
            raise NotYet(state, Inconclusive(state) if events else None)
        waiting = self._state(pod).get("waiting", {})
        state = unschedulable_message(pod) or f"{waiting.get('reason', 'pending')} {waiting.get('message', '')}".strip()
        if waiting.get("reason") in PULL_FAILURES:
            advice = "Build it with `make image`, push it, and name it with IMAGE=, --image or inCluster.image"
            raise NotYet(
                state, Inconclusive(f"the image {pod['spec']['containers'][0]['image']} will not pull. {advice}")
            )
        raise NotYet(state, Inconclusive(state) if waiting.get("reason") in START_FAILURES else None)

    def await_start(self) -> None:
        """Wait until the Job's pod runs. If it cannot, delete the Job, or it would start later with nobody watching."""
        timeouts = self.config.timeouts
        try:
            wait_for("the Job's pod to start", self._started, timeouts.pod_start, grace=timeouts.grace)
        except ApiError:
            raise
        except Inconclusive as error:
            self.cluster.delete(self.path)
            raise UsageError(f"the Job did not start, and was removed: {error}") from error

    def follow(self, say: Callable[[str], None]) -> str:
        """Pass each line of the Job's log to `say` until the Job ends. Return how it ended."""
        shown = 0

        def ended() -> str:
            nonlocal shown
            is_going = self.is_going()
            pod = self._pod()
            if pod and self._state(pod).keys() & {"running", "terminated"}:
                try:
                    lines = self.cluster.text(f"{self._core}/pods/{name_of(pod)}/log", container=CONTAINER).split("\n")
                except ApiError as error:  # its node may be gone, and the report does not depend on it
                    if not is_going:
                        say(f"The Job's log cannot be read: {error.message}")
                else:
                    for line in lines[shown:-1]:  # the last is not complete yet
                        say(line)
                    shown = max(shown, len(lines) - 1)
            if is_going:
                raise NotYet("the Job is running")
            end = self._state(pod).get("terminated")
            return f"ended with status {end['exitCode']} ({end.get('reason')})" if end else "lost its pod"

        return wait_for("the run to end", ended, A_WEEK)

    def stop(self) -> None:
        """Delete the Job and wait for it. The run gets SIGTERM, so it stores a report and cleans up."""

        def gone() -> None:
            if self.cluster.find(self.path):
                raise NotYet("the Job is terminating")

        self.cluster.delete(self.path, children_first=True)
        wait_for(f"run {self.id} to stop", gone, 2 * self.config.timeouts.sweep)
