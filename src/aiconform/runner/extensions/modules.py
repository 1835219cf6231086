"""Imports an extension's Python files, and tells which extension an error came from."""

import importlib
import importlib.machinery
import importlib.util
import sys
import traceback
import warnings
from pathlib import Path
from types import FrameType, ModuleType

from aiconform.runner.extensions.files import BadExtension, Files

# Each extension is a package of its own, so its files can have any names, and can import each other with `from .`.
PACKAGE_PREFIX = "aiconform_extension_"
FOLDERS: dict[str, Path] = {}  # by package
WITH_PYTHON = ("steps", "providers")
IMPORT_ADVICE = "Keep your own modules in steps/ or providers/, and import them as in `from . import helpers`"


def package_of(folder: Path) -> str:
    """Return the name of the package that holds an extension's modules."""
    return PACKAGE_PREFIX + folder.name.replace(".", "_")


def package_around(module: str) -> str | None:
    """Return the extension's package that the named module is in, or None if it is in none."""
    package = module.partition(".")[0]
    return package if package in FOLDERS else None


def module_of(frame: FrameType) -> str:
    """Return the name of the module whose code a frame runs."""
    return str(frame.f_globals.get("__name__"))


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


def _add_package(name: str, folder: Path | None) -> None:
    """Make a package whose modules are in a folder. With none, it has only the packages that are added to it."""
    initializer = folder / "__init__.py" if folder else None
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [str(folder)] if folder else []
    if initializer and initializer.is_file():
        spec = importlib.util.spec_from_file_location(name, initializer) or spec
    sys.modules[name] = importlib.util.module_from_spec(spec)
    if spec.origin and spec.loader:
        spec.loader.exec_module(sys.modules[name])


def import_all(files: Files) -> list[ModuleType]:
    """Import every Python file under steps/ and providers/. They can import no other file of the folder."""
    package = package_of(files.folder)
    _forget(package)
    FOLDERS[package] = files.folder
    importlib.invalidate_caches()
    paths = [path.with_suffix("") for subfolder in WITH_PYTHON for path in files.under(subfolder, ".py")]
    names = [".".join([package, *path.parts]).removesuffix(".__init__") for path in paths]
    before = sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # cached bytecode can outlive a quick edit, and the digest is of the source
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "assertion is always true")
            _add_package(package, None)
            for subfolder in WITH_PYTHON:
                _add_package(f"{package}.{subfolder}", files.folder / subfolder)
            return list(map(importlib.import_module, names))
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # also sys.exit(0), which would end the command as if it had passed
        advice = f". {IMPORT_ADVICE}" if isinstance(error, ImportError) else ""
        raise BadExtension(files.folder, _describe(error, files.folder) + advice) from error
    finally:
        sys.dont_write_bytecode = before
