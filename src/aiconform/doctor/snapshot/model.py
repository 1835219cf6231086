"""The format of a snapshot. Later releases must open every version, so change a key's meaning only in a new one."""

# ruff: noqa: RUF012 (it cannot see that these are pydantic models)
import json
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AwareDatetime, ConfigDict, FailFast, Field, StrictBool, StringConstraints

from aiconform.config.base import Section

VERSION = 1
T = TypeVar("T")
Items = Annotated[list[T], FailFast()]  # a damaged file could otherwise give millions of errors
ApiVersion = Annotated[str, StringConstraints(pattern=r"^([a-z0-9][\w.-]*/)?[\w-]+$")]
ResourceName = Annotated[str, StringConstraints(pattern=r"^([a-z0-9][\w.-]*/)?[\w-]+/[\w.-]+$")]


class Reconstruction(Section):
    """Marks a snapshot that was written from published evidence, and not read from a cluster."""

    of: str
    sources: Items[str] = Field(min_length=1)
    assumed: Items[str] = []


class Api(Section):
    """The resources of one apiVersion: each plural, with its kind."""

    namespaced: dict[str, str] = {}
    cluster: dict[str, str] = {}


class Read(Section):
    """A get or a list whose whole answer is among the snapshot's objects."""

    path: Annotated[str, StringConstraints(pattern="^/")]
    label_selector: str = ""
    field_selector: str = ""


class Failure(Read):
    """A request that got an error status, or no response (status 0)."""

    status: Annotated[int, Field(strict=True, ge=0, le=999)]
    message: str


class Question(Section):
    """What an access review asks. With no user, it is about whoever saved the snapshot."""

    user: str = ""
    verb: str
    group: str = ""
    resource: str
    subresource: str = ""
    name: str = ""
    namespace: str = ""


class Answer(Question):
    """The answer to an access review."""

    allowed: StrictBool


class Snapshot(Section):
    """What the doctor read from one cluster."""

    model_config = ConfigDict(hide_input_in_errors=True)

    snapshot_version: Literal[1]
    saved_by: str = ""  # the release of aiconform
    taken: AwareDatetime | None = None
    reconstruction: Reconstruction | None = None
    masked: StrictBool = False
    context: str = "unknown"
    server: str = "unknown"
    kubernetes: Annotated[str, StringConstraints(pattern=r"^v?[0-9]+\.[0-9]+[!-~]{0,100}$")]
    config: dict[str, Any] = {}
    config_warnings: Items[str] = []
    runner_problems: dict[str, str] = {}  # by product, why the sender's machine had no credentials for it
    complete: StrictBool = False  # what the file does not list does not exist, and is not allowed
    apis: dict[ApiVersion, Api | None]  # None if it is served and its resources were not read
    objects: dict[ResourceName, Items[dict[str, Any]]] = {}
    reads: Items[Read] = []
    errors: Items[Failure] = []
    permissions: Items[Answer] = []

    def data(self) -> dict[str, Any]:
        """Return the document as it is stored. The objects are shared and not copied, since they can be large."""
        rest = self.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude={"objects"})
        return rest | {"objects": self.objects}

    def text(self) -> str:
        """Return the document as JSON with one object on a line, so that its sender can read and search it."""

        def laid_out(value: Any, depth: int) -> str:
            indent = "\n" + "  " * (depth + 1)
            if value and isinstance(value, list):
                lines = [json.dumps(item, separators=(",", ":")) for item in value]
                return f"[{indent}{f',{indent}'.join(lines)}{indent[:-2]}]"
            if value and isinstance(value, dict) and depth < 2:
                lines = [f"{json.dumps(key)}: {laid_out(item, depth + 1)}" for key, item in value.items()]
                return f"{{{indent}{f',{indent}'.join(lines)}{indent[:-2]}}}"
            return json.dumps(value)

        return laid_out(self.data(), 0) + "\n"
