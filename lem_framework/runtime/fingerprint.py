"""Digests of everything that an objective or a yes/no check visibly depends on.

The walk follows bytecode, closures, globals and object state; `references` resolves the text found on the way. A
changed digest only triggers a re-evaluation, so a false positive costs one evaluation, and the walk errs on that side.
"""

import contextlib
import copyreg
import inspect
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

import numpy as np

from lem_framework.runtime.references import SCRIPT_PREFIX, ReferenceResolver

Fingerprint: TypeAlias = dict[str, Any]
"""A function's `name`, its `dependencies` as a digest for each description, and whether it `is_opaque`."""

_MAX_OBJECTS = 200_000
_MAX_DIGESTS = 1_000
_MAX_ITEMIZED_LENGTH = 64
_LIBRARY_PREFIXES = (str(Path(__file__).parents[1]), sysconfig.get_path("stdlib"), "<frozen")
_STATELESS_MODULES = {"_io", "_thread", "_queue", "threading", "logging", "weakref"}
_DESCRIPTOR_ATTRIBUTES = ("fget", "func", "__wrapped__", "args", "keywords")
# With one of these names, a result may depend on state that cannot be digested.
_EXTERNAL_ACCESS = {
    "socket", "requests", "httpx", "urllib", "sqlite3", "sqlalchemy", "paramiko", "pyvisa", "import_module", "curl",
    "wget", "ssh", "docker", "singularity", "apptainer", "sbatch", "qsub", "psql",
}  # fmt: skip
_FILE_ACCESS = {
    "open", "read_text", "read_bytes", "loadtxt", "genfromtxt", "read_csv", "glob", "iterdir", "listdir", "subprocess",
}  # fmt: skip


def compute_fingerprint(function: Any) -> Fingerprint | None:
    if function is None:
        return None
    walker = _ObjectWalker()
    try:
        walker.visit_value("its definition", function)
        walker.resolve_words()
    except Exception:  # Inspecting arbitrary objects can fail in any way.
        walker.is_opaque = True
    has_unresolved_file = walker.identifiers & _FILE_ACCESS and not walker.files
    return {
        "name": _get_function_name(function),
        "dependencies": {key: digest.hexdigest()[:16] for key, digest in walker.digests.items()},
        "is_opaque": bool(
            walker.is_opaque or has_unresolved_file or (walker.words | walker.identifiers) & _EXTERNAL_ACCESS
        ),
    }


def list_changed_dependencies(old: Fingerprint, new: Fingerprint) -> list[str]:
    """Return the descriptions whose digests differ, except the function's own state, whose old digest is None."""
    before, after = old.get("dependencies", {}), new["dependencies"]
    own_state = [key for key, digest in before.items() if digest is None]
    is_own_state = re.compile(rf"({'|'.join(map(re.escape, own_state))})($|[.\[])").match
    return [key for key in after | before if before.get(key) != after.get(key) and not is_own_state(key)]


def exclude_own_state(old: Fingerprint, new: Fingerprint) -> Fingerprint:
    """Mark what an evaluation has changed, such as a counter, a cache or a log file, but never an edited script."""
    changed = list_changed_dependencies(old, new)
    own_state = [key for key in changed if not (key.startswith(SCRIPT_PREFIX) and key in old["dependencies"])]
    return old | {"dependencies": old["dependencies"] | dict.fromkeys(own_state)}


def _get_definition(value: object) -> str | None:
    """Return the text that defines a formula or a command."""
    return getattr(value, "definition", None) if type(value).__module__.startswith("lem_framework.") else None


def _get_function_name(function: Any) -> str:
    function = inspect.unwrap(function)
    name = getattr(getattr(function, "func", function), "__qualname__", type(function).__qualname__)
    return _get_definition(function) or str(name)


class _ObjectWalker(ReferenceResolver):
    def __init__(self) -> None:
        super().__init__()
        self.is_opaque = False
        self.identifiers: set[str] = set()
        self._visited: dict[object, object] = {}  # The values keep temporary objects alive, so their ids stay unique.
        self._remaining_objects = _MAX_OBJECTS

    def visit_value(self, key: str, value: Any, names: frozenset[str] = frozenset()) -> None:
        """Add `value` to the digest `key`. Of a user's module, only the attributes in `names` are followed."""
        self._remaining_objects -= 1
        if self._remaining_objects < 0:
            self.is_opaque = True
        elif isinstance(value, int | float | complex | bytes | None):
            self.update_digest(key, value)
        elif isinstance(value, str | Path):
            self.update_digest(key, value)
            self.add_text(str(value))
            if os.path.isabs(value) and os.path.isdir(value):  # noqa: PTH112, PTH117
                self.directories.add(Path(value))
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.update_digest(key, (value.shape, value.dtype.str))
            self.digests[key].update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        elif isinstance(value, FunctionType | type | ModuleType):
            self._visit_definition(key, value, names)
        elif isinstance(value, tuple) or self._mark_visited(value):
            self._visit_object(key, value)

    def _mark_visited(self, value: object, names: frozenset[str] = frozenset()) -> bool:
        """Return whether this is the first visit."""
        is_first = (id(value), names) not in self._visited
        self._visited[id(value), names] = value
        return is_first

    def _visit_definition(self, key: str, value: Any, names: frozenset[str]) -> None:
        is_module, name = isinstance(value, ModuleType), getattr(value, "__qualname__", value.__name__)
        self.update_digest(key, name)
        if not self._mark_visited(value, names if is_module else frozenset()):
            return
        module = value if is_module else sys.modules.get(value.__module__)
        package = getattr(module, "__name__", "").partition(".")[0]
        file = value.__code__.co_filename if isinstance(value, FunctionType) else getattr(module, "__file__", None)
        is_builtin = file is None and package in sys.stdlib_module_names
        if is_builtin or (file and (file.startswith(_LIBRARY_PREFIXES) or "site-packages" in file)):
            self.identifiers.add(package)
            self.digest_status(f"the package {package}", Path(file or sys.executable))
            self._visit_closure(value, names)  # A library's decorator holds the user's function.
            return
        self.directories.add(Path(file or name).absolute().parent)
        if isinstance(value, FunctionType):
            self._visit_function(value)
            return
        for attribute, item in list(vars(value).items()):
            if (
                attribute in names
                if is_module
                else (inspect.isfunction(item) or not attribute.startswith(("__", "_abc_")))
            ):
                self.visit_value(f"{name}.{attribute}", item, names)
        for base in getattr(value, "__bases__", ()):
            self.visit_value(key, base)

    def _visit_function(self, function: FunctionType) -> None:
        key = f"the function {function.__qualname__}"
        names = frozenset(self._visit_code(key, function.__code__, function.__doc__))
        for index, state in enumerate((function.__defaults__, function.__kwdefaults__, vars(function))):
            if state:
                self.visit_value(f"{function.__qualname__}[{index}]", state)
        self._visit_closure(function, names)
        for name in sorted(names & function.__globals__.keys() - {"__name__"}):
            self.visit_value(name, function.__globals__[name], names)

    def _visit_closure(self, function: object, names: frozenset[str]) -> None:
        if isinstance(function, FunctionType):
            for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
                with contextlib.suppress(ValueError):  # The variable is not assigned yet.
                    self.visit_value(name, cell.cell_contents, names)

    def _visit_code(self, key: str, code: CodeType, docstring: str | None = None) -> set[str]:
        """Digest bytecode without its line numbers, and return the global and attribute names that it uses."""
        names = set(code.co_names)
        self.words |= names
        self.identifiers |= names
        self.update_digest(key, (code.co_code, code.co_names))
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                names |= self._visit_code(key, constant)
            else:
                self.visit_value(key, None if constant is docstring else constant)
        return names

    def _visit_object(self, key: str, value: Any) -> None:
        if definition := _get_definition(value):
            self.update_digest(key, definition)
            for path in getattr(value, "input_paths", ()):
                self.digest_path(path)
            self.add_text(" ".join(getattr(value, "arguments", ())))
            self.directories.add(getattr(value, "folder", Path.cwd()))
            return
        items = self._list_items(value)
        # Separate digests let a call counter change without hiding a parameter beside it.
        is_itemized = len(items) <= _MAX_ITEMIZED_LENGTH and len(self.digests) < _MAX_DIGESTS and len(key) < 100
        self.update_digest(key, None if isinstance(value, dict) else len(items))
        for index, item in items:
            suffix = f"[{index}]" if isinstance(index, int) else f".{index}" if str(index).isidentifier() else ""
            item_key = key + suffix if is_itemized else key
            self.visit_value(item_key, index)
            self.visit_value(item_key, item)

    def _list_items(self, value: Any) -> list[tuple[Any, Any]]:
        """Return the items of a container, or the state of an object as pickle would store it."""
        if isinstance(value, dict):
            return list(value.items())
        if isinstance(value, list | tuple | set | frozenset):
            return list(enumerate(sorted(value, key=repr) if isinstance(value, set | frozenset) else value))
        if isinstance(value, MethodType):
            return list(enumerate((value.__func__, value.__self__)))
        if hasattr(type(value), "__get__"):
            return [(name, getattr(value, name, None)) for name in _DESCRIPTOR_ATTRIBUTES]
        if type(value).__module__ in _STATELESS_MODULES or value is os.environ:
            return []
        try:
            reducer = copyreg.dispatch_table.get(type(value))
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:  # A connection, or the handle of a simulator.
            self.is_opaque, reduced = True, ()
        parts = reduced if isinstance(reduced, tuple) else [reduced]
        return [(index, list(part) if isinstance(part, Iterator) else part) for index, part in enumerate(parts)]
