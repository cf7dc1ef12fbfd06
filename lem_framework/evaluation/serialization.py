"""Serialization of the user's functions and of designs for a worker process."""

import functools
import importlib
import inspect
import io
import linecache
import marshal
import multiprocessing
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from lem_framework.arrays import Design
from lem_framework.errors import ProblemError


class _DeferredCall:
    """Unpickles as the result of `function(argument)`."""

    def __init__(self, function: Callable[[Any], Any], argument: object) -> None:
        self._call = function, (argument,)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Records module-level functions and classes in `definitions`, and pickles `reference_types` by reference."""

    def __init__(self, reference_types: tuple[type, ...]) -> None:
        self._buffer, self._reference_types = io.BytesIO(), reference_types
        self.definitions: dict[tuple[str, str], object] = {}
        super().__init__(self._buffer)

    def reducer_override(self, obj: object) -> Any:
        if isinstance(obj, CodeType):  # cloudpickle drops `co_filename`, which the user's traceback needs.
            return marshal.loads, (marshal.dumps(obj),)
        if isinstance(obj, FunctionType | type) and _is_module_level(obj):
            if isinstance(obj, self._reference_types):
                return NotImplemented
            self.definitions[obj.__module__, obj.__name__] = obj
        return super().reducer_override(obj)

    def append_pickle(self, content: object, description: str) -> bytes:
        """Pickle `content` and return all pickles so far, which share one memo."""
        try:
            self.dump(content)
        except Exception as error:
            raise ProblemError(
                f"{description} cannot be sent to a worker process: {error}. Create that object inside the "
                "function, or pass executor=ThreadPoolExecutor(…) and no timeout"
            ) from error
        return self._buffer.getvalue()


def _is_module_level(definition: Any) -> bool:
    return getattr(sys.modules.get(definition.__module__), definition.__name__, None) is definition


def serialize_functions(functions: Mapping[str, Any], *, keep_globals: bool = False) -> bytes:
    """Return a worker's startup message: the interpreter's settings, and the functions with their modules' globals.

    With `keep_globals`, the classes and globals that the worker inherits take precedence over the sender's.
    """
    library_paths = [Path(prefix, name) for prefix in (sys.prefix, sys.base_prefix) for name in ("lib", "lib64")]
    paths = [path for entry in sys.path if not any(map((path := Path(entry).absolute()).is_relative_to, library_paths))]
    defining_modules = {module for function in functions.values() for module in _find_defining_modules(function)}
    by_value_modules = set(filter(_is_unimportable, defining_modules))
    modules = {module.__name__: module for module in by_value_modules} | {"__main__": sys.modules["__main__"]}
    pickler = _Pickler((type,) if keep_globals else ())
    for name, module in modules.items():  # Functions get the worker's module of that name as their `__globals__`.
        pickler.globals_ref[id(vars(module))] = _DeferredCall(vars, _DeferredCall(importlib.import_module, name))
    by_value_modules -= {sys.modules.get(name) for name in cloudpickle.list_registry_pickle_by_value()}
    for module in by_value_modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickler.append_pickle(functions, "the objective or the feasibility check")
        definitions = {key: value for key, value in pickler.definitions.items() if key[0] in modules}
        pickles = pickler.append_pickle(definitions, "a definition")
    finally:
        for module in by_value_modules:
            cloudpickle.unregister_pickle_by_value(module)
    attributes = {name: _get_import_attributes(module) for name, module in modules.items()}
    start_method = multiprocessing.get_start_method(allow_none=True)
    return pickle.dumps((list(map(str, paths)), sys.argv, start_method, attributes, keep_globals, pickles))


def serialize_request(role: str, design: Design, *, keep_globals: bool) -> bytes:
    return _Pickler((type, FunctionType) if keep_globals else ()).append_pickle((role, design), "a label")


def _get_import_attributes(module: ModuleType) -> dict[str, Any]:
    """Return the attributes that locate `module` for relative imports and for `multiprocessing`'s spawn method."""
    attributes = {key: value for key, value in vars(module).items() if key in ("__file__", "__package__", "__path__")}
    if module is not sys.modules["__main__"]:
        return attributes
    if not any("__main__" in line for line in linecache.getlines(attributes.get("__file__") or "")):
        return {"__package__": module.__package__}  # Importing a script that has no guard would start another run.
    return attributes | {"__spec__": module.__spec__ and ModuleSpec(module.__spec__.name, None)}


def _find_defining_modules(function: Any) -> Iterator[ModuleType]:
    if isinstance(function, functools.partial):
        for argument in (function.func, *function.args):
            yield from _find_defining_modules(argument)
    elif callable(function):
        for wrapped in (function, inspect.unwrap(function)):
            if module := sys.modules.get(getattr(wrapped, "__module__", None) or ""):
                yield module


def _is_unimportable(module: ModuleType) -> bool:
    """Return whether `import` would not find the file of `module`, which must then be pickled by value."""
    if not (file := getattr(module, "__file__", None)) or module.__name__ == "__main__":
        return False
    top_level_name = module.__name__.partition(".")[0]
    finders = (finder for finder in sys.meta_path if finder is PathFinder or "editable" in repr(finder).lower())
    if (spec := next(filter(None, (finder.find_spec(top_level_name, None) for finder in finders)), None)) is None:
        return top_level_name not in sys.stdlib_module_names
    return not any(map(Path(file).is_relative_to, spec.submodule_search_locations or [spec.origin or ""]))
