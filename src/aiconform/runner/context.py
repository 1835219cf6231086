"""The state that the command and its pytest workers share, in one private folder per run."""

import copy
import hashlib
import json
import os
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from filelock import FileLock
from pydantic import BaseModel, Field, RootModel

from aiconform.config import Config
from aiconform.errors import Inconclusive
from aiconform.framework.journal import Entry
from aiconform.kube.client import Cluster
from aiconform.report.model import Scenario, Strictness
from aiconform.runner.lease_locks import FileLockBroker
from aiconform.runner.lease_requests import Broker

M = TypeVar("M", bound=BaseModel)


def scenario_key(requirement: str, name: str, product: str = "") -> str:
    """Return a hash of a scenario that is short enough to prefix the names of its objects."""
    return "s" + hashlib.sha256(f"{requirement}/{name}{product}".encode()).hexdigest()[:6]


class DetectedProducts(BaseModel):
    """For each requirement, the products to try, and whether each is a stand-in."""

    products: dict[str, dict[str, bool]] = {}
    errors: dict[str, str] = {}  # for each requirement whose products could not be listed, why


class Plan(BaseModel):
    """The scenarios to run, each as its requirement, name and product. None, under plain pytest, means all."""

    cases: set[tuple[str, str, str]] | None = None


class Run(BaseModel):
    """One run's settings, and the folder through which its processes share values and journals."""

    folder: Path
    id: str
    config: Config
    kubeconfig: Path | None
    context: str | None
    strict: bool
    strictness: Strictness = Field(default_factory=lambda given: Strictness.of(given.get("strict", False)))
    keep: bool = False  # leave the objects of scenarios that do not pass
    owner: int = Field(default_factory=os.getpid)  # the command's process id
    _parsed: dict[Path, tuple[object, Any]] = {}
    _numbered: list[list[str]] = []
    _broker: Broker | None = None

    @classmethod
    def begin(
        cls,
        folder: Path,
        config: Config,
        kubeconfig: Path | None,
        context: str | None,
        strict: bool | Strictness,
        run_id: str = "",
        *,
        keep: bool = False,
    ) -> Self:
        """Start a run, and save its settings in `folder` for the workers."""
        run_id = run_id or secrets.token_hex(4)
        strictness = Strictness.of(strict)
        run = cls(
            folder=folder,
            id=run_id,
            config=config,
            kubeconfig=kubeconfig,
            context=context,
            strict=strictness is Strictness.STRICT,
            strictness=strictness,
            keep=keep,
        )
        (folder / "run.json").write_text(run.model_dump_json(by_alias=True), "utf-8")
        return run

    @classmethod
    def join(cls, folder: Path) -> Self:
        """Load the run that another process began in `folder`."""
        return cls.model_validate_json((folder / "run.json").read_bytes())

    def connect(self) -> Cluster:
        return Cluster.connect(
            self.kubeconfig, self.context, retry_seconds=self.config.timeouts.api, scratch=self.folder
        )

    @property
    def broker(self) -> Broker:
        """What grants this process's leases: the parent of the workers, or else file locks."""
        return self._broker or self.use_broker(FileLockBroker(self.folder, self.config.timeouts.lease))

    def use_broker(self, broker: Broker) -> Broker:
        self._broker = broker
        return broker

    def once(self, name: str, model: type[M], compute: Callable[[], M]) -> M:
        """Return a value that is computed once per run, by whichever process asks for it first."""
        path = self.folder / f"{name}.cache"
        if not path.exists():
            with FileLock(path.with_suffix(".lock")):
                if not path.exists():
                    path.with_suffix(".new").write_text(compute().model_dump_json(by_alias=True), "utf-8")
                    path.with_suffix(".new").replace(path)
        return self._load(path, model)

    def has(self, name: str) -> bool:
        """Return whether `once` has computed the value with this name."""
        return (self.folder / f"{name}.cache").exists()

    def _load(self, path: Path, model: type[M]) -> M:
        """Return a file's parsed contents, parsing it again only if it has changed."""
        stat = path.stat()
        stamp = (stat.st_ino, stat.st_mtime_ns, stat.st_size)
        if path not in self._parsed or self._parsed[path][0] != stamp:
            self._parsed[path] = (stamp, model.model_validate_json(path.read_bytes()))
        return cast(M, self._parsed[path][1])

    def share(self, key: str, compute: Callable[[], Any]) -> Any:
        """Return a copy of plain data that is computed once per run, as in `once`."""
        name = hashlib.sha256(key.encode()).hexdigest()[:16]
        return copy.deepcopy(self.once(name, RootModel[Any], lambda: RootModel[Any](compute())).root)

    def detect_once(self, detect: Callable[[], DetectedProducts]) -> DetectedProducts:
        """Detect the installed products and share them with the workers, unless that has been done."""
        return self.once("products", DetectedProducts, detect)

    def detected_products(
        self, detect: Callable[[], DetectedProducts] = DetectedProducts
    ) -> dict[str, dict[str, bool]]:
        """Return the products that the command detected before it started the workers. Plain pytest has none."""
        return self.detect_once(detect).products

    def _number(self, key: list[str]) -> int:
        """Return a scenario's number, which is the same in every process of the run."""
        if key not in self._numbered:
            path = self.folder / "numbers.json"
            with FileLock(path.with_suffix(".lock")):
                self._numbered = json.loads(path.read_bytes()) if path.exists() else []
                if key not in self._numbered:
                    self._numbered.append(key)
                    path.with_suffix(".new").write_text(json.dumps(self._numbered), "utf-8")
                    path.with_suffix(".new").replace(path)
        return self._numbered.index(key)

    def journal_path(self, requirement: str, name: str, product: str = "") -> Path:
        """Return a scenario's journal file, whose stem prefixes the scenario's objects.

        Scenarios are numbered, so no two share a file. Each run counts from its own start: runs may share a namespace.
        """
        start = int(scenario_key(self.id, "")[1:], 16)
        return self.folder / f"s{(start + self._number([requirement, name, product])) % 16**6:06x}.journal"

    def undo(self, cluster: Cluster) -> None:
        """Restore what interrupted scenarios changed and did not change back. One failure does not stop the rest."""
        errors = []
        for journal in self.folder.glob("*.journal"):
            for path, patch in self._load(journal, Entry).undo.items():
                try:
                    cluster.patch(path, patch)
                except Inconclusive as error:
                    errors.append(error)
        if errors:
            raise errors[0]

    def entry(self, requirement: str, name: str, product: str = "") -> Entry | None:
        """Return a scenario's journal so far, or None if it has not started. Never return another's result."""
        path = self.journal_path(requirement, name, product)
        if not path.exists():
            return None
        entry = self._load(path, Entry)
        # With no product to try, a scenario records the one that it finds.
        if (
            entry.requirement in ("", requirement)
            and entry.scenario.name == name
            and product in ("", entry.scenario.product)
        ):
            return entry
        reason = (
            "aiconform itself failed; please report this bug: "
            f"this scenario's journal file {path.name} belongs to the scenario {entry.scenario.name!r}"
        )
        return Entry(scenario=Scenario(name=name, product=product, reason=reason, baseline=True), finished=True)
