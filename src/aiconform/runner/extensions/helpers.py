"""The functions of `aiconform.api` that take care that a slip in a step cannot read as a pass."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from aiconform import errors
from aiconform.documents import fill
from aiconform.framework.workspace import Workspace
from aiconform.kube.objects import Json
from aiconform.kube.wait import NotYet
from aiconform.runner.extensions import loading, modules

T = TypeVar("T")


def _is_true(value: object) -> bool:
    if callable(value) or isinstance(value, Iterator):
        raise TypeError(f"the condition is a {type(value).__name__}, which is always true")
    return bool(value)


def require(condition: object, message: str, *, remedy: str = "") -> None:
    """Fail the scenario with the message, unless the condition is true."""
    if not isinstance(message, str):
        raise TypeError("require() takes the condition first, and then a message")
    errors.require(_is_true(condition), message, remedy=remedy)


def _until_true(check: Callable[[], T | None]) -> Callable[[], T]:
    def checked() -> T:
        value = check()
        if value is None or not _is_true(value):
            raise NotYet(f"the check returned {value!r}")
        return value

    return checked


def wait_for(workspace: Workspace, what: str, check: Callable[[], T | None], seconds: float) -> T:
    """Call `check` until it returns a true value, and return that. A timeout is inconclusive.

    `check` may raise NotYet with the state that it saw, for the message.
    """
    return workspace.wait(what, _until_true(check), seconds)


def require_within(workspace: Workspace, what: str, check: Callable[[], T | None], seconds: float) -> T:
    """Do as `wait_for`, but fail the scenario on a timeout, unless the API server gave an error at the last try."""

    def read() -> T | NotYet:
        try:
            return _until_true(check)()
        except NotYet as pending:
            return pending

    def problem(value: T | NotYet) -> str | None:
        return (str(value) or "not yet") if isinstance(value, NotYet) else None

    return cast(T, workspace.expect(what, read, problem, seconds))


def manifest(file: str, /, **values: Any) -> Json:
    """Return what manifests/<file>.yaml of the calling extension holds, with each `$name` replaced by its value."""
    extension = loading.LOADED.get(str(modules.package_around(modules.module_of(sys._getframe(1)))))
    if not extension:
        raise RuntimeError("call manifest() inside a step, a fixture or a provider's method of an extension")
    if file not in extension.manifests:
        raise LookupError(f"there is no manifests/{file}.yaml")
    template = extension.manifests[file]
    # Upper case is left for the shell variables of a command.
    placeholders = set(re.findall(r'(?<!\\)"\$([a-z]\w*)"', json.dumps(template, default=str, skipkeys=True)))
    if missing := sorted(placeholders - values.keys()):
        raise TypeError(f"manifests/{file}.yaml has ${missing[0]}, and manifest() got no value for it")
    if unused := sorted(values.keys() - placeholders):
        raise TypeError(f"manifests/{file}.yaml has no key or value that is exactly ${unused[0]}")
    return dict(fill(template, values))
