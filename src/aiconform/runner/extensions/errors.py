"""Gives an error that came from an extension's code the meaning that it has in any pytest test."""

import linecache
import traceback

import pytest

from aiconform.errors import Inconclusive, ObservedViolation, Remediable, Skip, UsageError
from aiconform.report.model import EXTENSION_PREFIX
from aiconform.runner.extensions import loading, modules


def translated(error: BaseException, requirement: str) -> BaseException:
    """Return the error that ends a scenario of this requirement, given what it raised.

    In an extension's own check, `assert`, `pytest.fail` and `pytest.skip` work as usual. Any other error of an
    extension is a bug there, as is an `assert` in a provider, and so never fails a platform.
    """
    frames = list(traceback.walk_tb(error.__traceback__))
    own = [(frame, line) for frame, line in frames if modules.package_around(frame.f_globals) in loading.LOADED]
    if not own or isinstance(error, Remediable | Skip | UsageError):
        return error
    frame, line = own[-1]
    files = loading.LOADED[str(modules.package_around(frame.f_globals))].files
    where = f"{frame.f_code.co_filename.removeprefix(f'{files.folder}/')}, line {line}"
    if requirement.startswith(EXTENSION_PREFIX):
        if isinstance(error, pytest.skip.Exception):
            return Skip(str(error) or f"skipped at {where}")
        if type(error) is pytest.fail.Exception or (isinstance(error, AssertionError) and own[-1] == frames[-1]):
            source = linecache.getline(frame.f_code.co_filename, line).strip()
            return ObservedViolation(str(error) or f"{where}: {source}")
    return Inconclusive(f"the extension {files.name} has a bug: {where}: {type(error).__name__}: {error}")
