"""Imports an extension's Python files, and tells which extension an error came from."""

import importlib
import importlib.machinery
import importlib.util
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from aiconform.runner.extensions.files import BadExtension, Files

# Each extension is a package of its own, so its files can have any names, and can import each other with `from .`.
PACKAGE_PREFIX = "aiconform_extension_"


def package_of(folder: Path) -> str:
    """Return the name of the package that holds an extension's modules."""
    return PACKAGE_PREFIX + folder.name.replace(".", "_")


def package_around(module_globals: Mapping[str, Any]) -> str | None:
    """Return the extension's package that a module is in, or None if it is in none."""
    package = str(module_globals.get("__name__")).partition(".")[0]
    return package if package.startswith(PACKAGE_PREFIX) else None


def _forget(package: str) -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] == package]:
        del sys.modules[name]


def _describe(error: BaseException, folder: Path) -> str:
    """Return an error that an import raised, with the last line of the extension's own code that it passed."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    message = str(error)
    if isinstance(error, SyntaxError):
        places.append((str(error.filename), error.lineno))
        message = error.msg
    own = [f"{Path(file).relative_to(folder)}, line {line}: " for file, line in places if folder in Path(file).parents]
    return f"{''.join(own[-1:])}{type(error).__name__}: {message}"


def _require_in_digest(files: Files, package: str) -> None:
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == package and (file := getattr(module, "__file__", None)):
            path = Path(file).relative_to(files.folder)
            if path.as_posix() not in map(str, files.contents):
                raise BadExtension(files.folder, f"it imports {path}. Move that file into steps/ or providers/")


def import_all(files: Files) -> list[ModuleType]:
    """Import every Python file under steps/ and providers/."""
    package = package_of(files.folder)
    _forget(package)
    spec = importlib.machinery.ModuleSpec(package, None, is_package=True)
    spec.submodule_search_locations = [str(files.folder)]
    sys.modules[package] = importlib.util.module_from_spec(spec)
    importlib.invalidate_caches()
    paths = [path.with_suffix("") for folder in ("steps", "providers") for path in files.under(folder, ".py")]
    names = [".".join([package, *path.parts]).removesuffix(".__init__") for path in paths]
    before = sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # cached bytecode can outlive a quick edit, and the digest is of the source
    try:
        modules = list(map(importlib.import_module, names))
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # also sys.exit(0), which would end the command as if it had passed
        raise BadExtension(files.folder, _describe(error, files.folder)) from error
    finally:
        sys.dont_write_bytecode = before
    _require_in_digest(files, package)
    return modules
