"""Reads the vendor's results from the CNCF's own test suite, kubernetes-sigs/ai-conformance."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from aiconform import user_files
from aiconform.errors import UsageError
from aiconform.submission import artifacts, earlier, go_output, privacy, rules

# The suite's test of each requirement. The CNCF's validator knows only the first three.
TESTS = rules.UPSTREAM_TESTS | {
    "accelerator_metrics": "TestAcceleratorPerformanceMetrics",
    "advanced_inference_ingress": "TestAdvancedInferenceIngress",
    "ai_inference": "TestGatewayAPIInference",
    "ai_service_metrics": "TestAIServiceMetrics",
    "driver_runtime_management": "TestAcceleratorDriverRuntimeManagement",
    "gpu_sharing": "TestGPUSharing",
    "pod_autoscaling": "TestHPAAutoscaling",
    "robust_controller": "TestRobustCRDControllerOperation",
    "workload_sandboxing": "TestWorkloadSandboxing",
}
OUR_LINK = re.compile(r"file://upstream/(?:\d+/)?(?:junit\.xml|results\.json|e2e\.log)#Test\w+")
_PACKAGE = "ai-conformance/test"  # all that names the suite in a run that ended before its first test


@dataclass(frozen=True)
class ResultFile:
    """A file of test results, and the outcome of each test in it."""

    path: Path
    data: bytes
    results: artifacts.Results
    output: go_output.Output  # what a search of its text finds, which a parser may not

    @property
    def is_upstreams(self) -> bool:
        """Whether one of the upstream suite's tests has a result or started in it, or the suite as a whole failed."""
        names = (*self.results, *self.output.started, self.output.failure)
        return any(name.partition("/")[0] in TESTS.values() or _PACKAGE in name for name in names)

    def passes(self, requirement: str) -> bool:
        """Return whether the requirement's test passed. Go also passes a test whose subtests were all skipped."""
        test = TESTS.get(requirement)
        if not test or artifacts.outcome_of(self.results, test) != "pass":
            return False
        subtests = [name for name in self.results if name.startswith(f"{test}/")]
        parents = {name[: slash.start()] for name in subtests for slash in re.finditer("/", name)}
        return {self.results[name] for name in subtests if name not in parents} != {"skip"}

    def refusals(self) -> Iterator[str]:
        """Yield why the file cannot be submitted: a test in it failed, or its run did not end well."""
        outcomes = artifacts.combined([*self.results.items(), *self.output.results.items()])
        if failed := sorted(test for test, outcome in outcomes.items() if outcome == "fail"):
            problem = f"has failed tests: {', '.join(failed[:5])}"
        elif unfinished := [test for test in dict.fromkeys(self.output.started) if test not in outcomes]:
            problem = f"has tests that did not finish: {', '.join(unfinished[:5])}"
        elif self.output.failure:
            problem = f"is from a run that failed: {self.output.failure[:200]}"
        else:
            return
        yield f"{self.path} {problem}. Fix the cause, and give the results of a new run."


def _kind_of(path: Path) -> str:
    """Return the name under which the CNCF's validator parses a file of this format."""
    return {".xml": "junit.xml", ".json": "results.json"}.get(path.suffix.lower(), "e2e.log")


def linked(path: Path) -> ResultFile | None:
    """Return the results in one of the vendor's files, if they are the upstream suite's or the validator parses them.

    Neither the file's name nor text around the results matters to the first, so that neither hides a failure.
    """
    try:
        data = user_files.read(path, earlier.MAX_FILE_BYTES)
    except OSError:  # it is not copied either
        return None
    text = go_output.text_of(data)
    has_validators_name = path.name.lower() in artifacts.READERS
    if not has_validators_name and not any(name in text for name in (*TESTS.values(), _PACKAGE)):
        return None
    output = go_output.search(text)
    outcomes = list(output.results.items())
    for kind in artifacts.READERS:
        with contextlib.suppress(artifacts.BadArtifact):
            outcomes += artifacts.parse(data, kind).items()
    found = ResultFile(path, data, artifacts.combined(outcomes), output)
    return found if found.is_upstreams or has_validators_name else None


def _given(path: Path) -> ResultFile:
    """Read a file that --upstream names."""
    try:
        data = user_files.read(path, artifacts.MAX_BYTES)
        results = artifacts.parse(data, _kind_of(path))
    except OSError as error:
        raise UsageError(f"cannot read the upstream results {path}: {error.strerror}") from error
    except artifacts.BadArtifact as error:
        raise UsageError(f"the CNCF's validator could not parse {path} as its {_kind_of(path)}: {error}") from error
    if line := privacy.line_of_credential(data):
        raise UsageError(f"{path} seems to contain a credential in line {line}; remove it before submitting")
    return ResultFile(path, data, results, go_output.search(go_output.text_of(data)))


def _run_in(source: Path) -> list[ResultFile]:
    """Return the result files that one --upstream names: a file, or those in a folder."""
    paths = [source]
    if source.is_dir():
        paths = sorted(path for path in source.iterdir() if path.name.lower() in artifacts.READERS)
    if not paths:
        raise UsageError(f"--upstream {source} holds none of {', '.join(artifacts.READERS)}")
    run = [_given(path) for path in paths]
    if not any(any(found.refusals()) or any(map(found.passes, TESTS)) for found in run):
        raise UsageError(
            f"--upstream {source} has no passed test of a requirement, such as {TESTS['gang_scheduling']}. "
            "Give the results of kubernetes-sigs/ai-conformance, run on the cluster without -short"
        )
    return run


def read(sources: Sequence[Path]) -> dict[str, ResultFile]:
    """Return the result files that --upstream names, by their path in the submission: upstream/, then upstream/2/."""
    files: dict[str, ResultFile] = {}
    for source in dict.fromkeys(sources):
        run = _run_in(source)
        for number in itertools.count(1):
            folder = "upstream" if number == 1 else f"upstream/{number}"
            named = {f"{folder}/{_kind_of(found.path)}": found for found in run}
            if files.keys().isdisjoint(named):
                files |= named
                break
    return files


def links_for(requirement: str, files: dict[str, ResultFile]) -> list[str]:
    """Return a link to each file in which the requirement's test passed. The validator rejects one to a skip."""
    return [f"file://{name}#{TESTS[requirement]}" for name, found in files.items() if found.passes(requirement)]
