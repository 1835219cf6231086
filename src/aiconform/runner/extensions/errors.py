"""Gives an error that came from an extension's code the meaning that it has in any pytest test."""

import linecache
import traceback

import pytest

from aiconform.errors import Inconclusive, ObservedViolation, Skip, UsageError, Violation
from aiconform.report.model import EXTENSION_PREFIX
from aiconform.runner.extensions import modules


def translated(error: BaseException, requirement: str = "") -> BaseException:
    """Return the error that ends a scenario of this requirement, given what it raised.

    In an extension's own check, `assert`, `pytest.fail` and `pytest.skip` work as usual, and any other error is a bug.
    A provider can neither skip nor fail a built-in scenario, so whatever it raises is inconclusive.
    """
    is_own_check = requirement.startswith(EXTENSION_PREFIX)
    if is_own_check and isinstance(error, pytest.FixtureLookupError):
        return Inconclusive(f"a step asks for the fixture {error.argname!r}, which no fixture or earlier step provides")
    frames = list(traceback.walk_tb(error.__traceback__))
    own = [(frame, line) for frame, line in frames if modules.package_around(modules.module_of(frame))]
    if not own or isinstance(error, Inconclusive | UsageError):
        return error
    frame, line = own[-1]
    folder = modules.FOLDERS[str(modules.package_around(modules.module_of(frame)))]
    where = f"{frame.f_code.co_filename.removeprefix(f'{folder}/')}, line {line}"
    if is_own_check:
        if isinstance(error, Violation | Skip):
            return error
        if isinstance(error, pytest.skip.Exception):
            return Skip(str(error) or f"skipped at {where}")
        is_from_aiconform = modules.module_of(frames[-1][0]).startswith("aiconform.")
        if type(error) is pytest.fail.Exception or (isinstance(error, AssertionError) and not is_from_aiconform):
            source = linecache.getline(frame.f_code.co_filename, line).strip()
            return ObservedViolation(str(error) or f"{where}: {source}")
    elif isinstance(error, Violation | Skip):
        return Inconclusive(f"a provider cannot skip or fail a scenario, but {folder.name}/{where} says: {error}")
    return Inconclusive(f"the extension {folder.name} has a bug: {where}: {type(error).__name__}: {error}")
