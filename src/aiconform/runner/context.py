"""What the command and its pytest workers share: one private folder per run."""

import copy
import hashlib
import os
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from filelock import FileLock
from pydantic import BaseModel, Field, RootModel

from aiconform.config import Config
from aiconform.journal import Entry
from aiconform.kube.client import Cluster

M = TypeVar("M", bound=BaseModel)


def scenario_key(requirement: str, name: str, product: str = "") -> str:
    """Short enough to prefix the names of the scenario's objects."""
    return "s" + hashlib.sha256(f"{requirement}/{name}{product}".encode()).hexdigest()[:6]


class Lineup(BaseModel):
    """For each requirement, the products to try, and whether each is a stand-in."""

    products: dict[str, dict[str, bool]] = {}


class Run(BaseModel):
    folder: Path
    id: str
    config: Config
    kubeconfig: Path | None
    context: str | None
    strict: bool
    owner: int = Field(default_factory=os.getpid)
    _read: dict[Path, tuple[object, Any]] = {}

    @classmethod
    def begin(
        cls, folder: Path, config: Config, kubeconfig: Path | None, context: str | None, strict: bool, run_id: str = ""
    ) -> Self:
        run_id = run_id or secrets.token_hex(4)
        run = cls(folder=folder, id=run_id, config=config, kubeconfig=kubeconfig, context=context, strict=strict)
        (folder / "run.json").write_text(run.model_dump_json(by_alias=True), "utf-8")
        return run

    @classmethod
    def join(cls, folder: Path) -> Self:
        return cls.model_validate_json((folder / "run.json").read_bytes())

    def connect(self) -> Cluster:
        return Cluster.connect(self.kubeconfig, self.context, patience=self.config.timeouts.api, scratch=self.folder)

    def once(self, name: str, model: type[M], compute: Callable[[], M]) -> M:
        """Computes a value in whichever worker asks first."""
        path = self.folder / f"{name}.cache"
        if not path.exists():
            with FileLock(path.with_suffix(".lock")):
                if not path.exists():
                    path.with_suffix(".new").write_text(compute().model_dump_json(by_alias=True), "utf-8")
                    path.with_suffix(".new").replace(path)
        return self._load(path, model)

    def _load(self, path: Path, model: type[M]) -> M:
        """Parses a file again only when it has changed."""
        stat = path.stat()
        if self._read.get(path, (None,))[0] != (stamp := (stat.st_ino, stat.st_mtime_ns, stat.st_size)):
            self._read[path] = stamp, model.model_validate_json(path.read_bytes())
        return cast(M, self._read[path][1])

    def share(self, key: str, compute: Callable[[], Any]) -> Any:
        """`once`, for plain data."""
        name = hashlib.sha256(key.encode()).hexdigest()[:16]
        return copy.deepcopy(self.once(name, RootModel[Any], lambda: RootModel[Any](compute())).root)

    def lineup(self, detect: Callable[[], Lineup] = Lineup) -> dict[str, dict[str, bool]]:
        """The command detects it before the workers start. Under plain pytest it is empty."""
        return self.once("lineup", Lineup, detect).products

    def journal_path(self, requirement: str, name: str, product: str = "") -> Path:
        """Its stem prefixes the scenario's objects. It differs by run, since runs may share a namespace."""
        return self.folder / f"{scenario_key(f'{self.id}/{requirement}', name, product)}.journal"

    def undo(self, cluster: Cluster) -> None:
        """Restores what scenarios changed and were cut off from changing back."""
        for journal in self.folder.glob("*.journal"):
            for path, patch in self._load(journal, Entry).undo.items():
                cluster.patch(path, patch)

    def entry(self, requirement: str, name: str, product: str = "") -> Entry | None:
        path = self.journal_path(requirement, name, product)
        return self._load(path, Entry) if path.exists() else None
