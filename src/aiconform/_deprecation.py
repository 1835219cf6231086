"""Makes the old names in `_moved.py` work, each with a DeprecationWarning.

It is an import hook, and not a `__getattr__` in each module, so that mypy rejects an old name inside the project.
"""

import functools
import importlib
import operator
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from aiconform._moved import MOVED, STARTED


def _warn(old: str, new: str) -> None:
    advice = "see aiconform/_adapters.py" if "._adapters" in new else f"use {new.replace(':', '.')}"
    warnings.warn(f"{old.replace(':', '.')} is deprecated; {advice}", DeprecationWarning, stacklevel=3)


def _locate(module: str, name: str) -> tuple[str, str]:
    """Return the present module and name of something that a release had at the top of a module."""
    new_module, _, new_name = MOVED.get(f"{module}:{name}", name).removesuffix(STARTED).rpartition(":")
    return new_module or MOVED.get(module, module), new_name


@functools.cache
def _starting_at_once(cls: Any) -> type:
    """Return a subclass whose constructor also calls `start`."""

    def construct(self: object, *args: Any, **kwargs: Any) -> None:
        cls.__init__(self, *args, **kwargs)
        cls.start(self)

    return type(cls.__name__, (cls,), {"__init__": construct})


def _module_getattr(module: str) -> Callable[[str], Any]:
    def getattr_(name: str) -> Any:
        if f"{module}.{name}" in MOVED:
            return importlib.import_module(f"{module}.{name}")
        if name == "__all__" and module in MOVED:
            renamed = [key.partition(":")[2] for key in MOVED if key.startswith(f"{module}:")]
            names = [*vars(importlib.import_module(MOVED[module])), *filter(str.isidentifier, renamed)]
            return [name for name in names if not name.startswith("_")]
        new_module, new_name = _locate(module, name)
        if name.startswith("__") or (new_module, new_name) == (module, name):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        found = getattr(importlib.import_module(new_module), new_name)
        _warn(f"{module}.{name}", f"{new_module}.{new_name}")
        return _starting_at_once(found) if MOVED.get(f"{module}:{name}", "").endswith(STARTED) else found

    return getattr_


class _OldMember:
    """A method or attribute under its old name."""

    def __init__(self, title: str, old: str, new: str) -> None:
        self._title = title
        self._old = old
        self.new = new

    def __get__(self, instance: object, owner: type) -> Any:
        if ":" in self.new:
            module, _, name = self.new.partition(":")
            member = getattr(importlib.import_module(module), name)
        else:
            # Skip a subclass that overrides the old name, or its call to super() would come back to it.
            members = (vars(cls) for cls in owner.__mro__ if self.new in vars(cls))
            member = next((own[self.new] for own in members if own[self.new] is not own.get(self._old)), None)
        if instance is None:  # as when ABCMeta or pydantic looks through a class
            return member.__get__(None, owner) if hasattr(member, "__get__") else member or self
        _warn(self._title, self.new)
        if callable(member) or isinstance(member, property):
            return member.__get__(instance, owner)
        return operator.attrgetter(self.new)(instance)

    def __set__(self, instance: object, value: object) -> None:
        _warn(self._title, self.new)
        *path, name = self.new.split(".")
        setattr(functools.reduce(getattr, path, instance), name, value)


def _forward_overrides(cls: Any) -> None:
    """Let a subclass that overrides a member under its old name still take effect."""
    original = vars(cls).get("__init_subclass__")

    def init_subclass(subclass: Any, /, **options: Any) -> None:
        (original.__get__(None, subclass) if original else super(cls, subclass).__init_subclass__)(**options)
        for old, alias in vars(cls).items():
            if isinstance(alias, _OldMember) and old in vars(subclass) and alias.new not in vars(subclass):
                setattr(subclass, alias.new, vars(subclass)[old])

    cls.__init_subclass__ = classmethod(init_subclass)


def _accept_keyword(owner: Any, name: str, title: str, old: str, new: str) -> None:
    """Let a function, method or constructor take an argument under its old keyword."""
    member = vars(owner).get(name) or getattr(owner, name)
    is_wrapped = isinstance(member, classmethod | staticmethod)
    function = member.__func__ if is_wrapped else member

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if old in kwargs:
            _warn(title, new)
            kwargs[new] = kwargs.pop(old)
        return function(*args, **kwargs)

    setattr(owner, name, type(member)(call) if is_wrapped else call)


@functools.cache
def _entries_by_module() -> dict[str, list[str]]:
    """Return, for each present module, the keys of the table that it has to serve."""
    entries = defaultdict(list)
    for key in MOVED:
        module, colon, path = key.partition(":")
        if not colon:
            entries[_parent(key)].append(key)
        elif path.isidentifier():
            entries[module].append(key)
        else:
            entries[_locate(module, path.partition("(")[0].partition(".")[0])[0]].append(key)
    return dict(entries)


def _add_old_names(module: ModuleType) -> None:
    changed_classes = set()
    for key in _entries_by_module()[module.__name__]:
        old_module, _, path = key.partition(":")
        if not path or path.isidentifier():
            vars(module)["__getattr__"] = _module_getattr(module.__name__)
            if not path:  # a package that is now one file must still lead to its old submodules
                vars(module).setdefault("__path__", [])
            continue
        path, _, keyword = path.removesuffix(")").partition("(")
        top, _, member = path.partition(".")
        name = _locate(old_module, top)[1]
        if not keyword:
            alias = _OldMember(f"{module.__name__}.{name}.{member}", member, MOVED[key])
            setattr(getattr(module, name), member, alias)
            changed_classes.add(getattr(module, name))
        elif member:
            _accept_keyword(getattr(module, name), MOVED.get(f"{old_module}:{path}", member), key, keyword, MOVED[key])
        else:
            _accept_keyword(module, name, key, keyword, MOVED[key])
    for cls in changed_classes:
        _forward_overrides(cls)


class _Loader:
    """Loads a module with its usual loader, and then adds its old names. A module that is gone has only those."""

    def __init__(self, usual: Any = None) -> None:
        self._usual = usual

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if self._usual:
            self._usual.exec_module(module)
            _add_old_names(module)
        else:
            _warn(module.__name__, MOVED[module.__name__])
            vars(module)["__getattr__"] = _module_getattr(module.__name__)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._usual, name)


class _Finder:
    """Finds each module that has old names. It leaves all others to Python."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        loader: Any = _Loader()
        if name in MOVED:
            return ModuleSpec(name, loader, is_package=name in map(_parent, MOVED))
        if name not in _entries_by_module():
            return None
        others = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        if spec := next(filter(None, others), None):
            loader = _Loader(spec.loader)
            spec.loader = loader
        return spec


def _parent(key: str) -> str:
    return key.partition(":")[0].rpartition(".")[0]


def install() -> None:
    """Turn the old names on. Importing aiconform does this."""
    sys.meta_path.insert(0, _Finder())
    # The package itself is already being loaded, so the hook is too late for it.
    vars(sys.modules["aiconform"])["__getattr__"] = _module_getattr("aiconform")
