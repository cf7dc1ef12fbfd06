"""Resolution of references to Python objects in a problem file, such as `beam.py:cost`."""

import builtins
import hashlib
import importlib
import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from lem_framework.cli import validators
from lem_framework.errors import ProblemError, format_suggestion


def resolve_function(reference: object, base_directory: Path) -> Callable[..., Any]:
    target = _resolve_reference(validators.validate_string(reference), base_directory)
    if not callable(target):
        raise ProblemError(f"{reference} is not a function")
    return target


def resolve_exception(reference: str, base_directory: Path) -> type[Exception]:
    """Return the exception class named by `ValueError`, `numpy.linalg.LinAlgError` or `beam.py:MeshError`."""
    source, _, name = reference.rpartition(":" if ":" in reference else ".")
    target = _resolve_reference(f"{source or builtins.__name__}:{name}", base_directory)
    if not (isinstance(target, type) and issubclass(target, Exception)):
        raise ProblemError(f"{reference} is not a type of exception")
    return target


def _resolve_reference(reference: str, base_directory: Path) -> object:
    source, _, name = (part.strip() for part in reference.rpartition(":"))
    is_file = source.lower().endswith(".py")
    if not name or not (is_file or all(part.isidentifier() for part in source.split("."))):
        raise validators.create_type_error('like "beam.py:cost" or "package.module:cost"', reference)
    try:
        target: object = _import_file(base_directory / source) if is_file else _import_module(source, base_directory)
    except SyntaxError as error:
        raise ProblemError(f"{error.filename}, line {error.lineno}: {error.msg}") from None
    except ModuleNotFoundError as error:
        raise ProblemError(f"{source} needs the module {error.name!r}, which is not installed") from None
    for attribute in name.split("."):
        if not hasattr(target, attribute):
            callable_names = [key for key, value in getattr(target, "__dict__", {}).items() if callable(value)]
            raise ProblemError(f"{source} has no {name!r}. {format_suggestion(attribute, callable_names)}")
        target = getattr(target, attribute)
    return target


def _import_module(name: str, base_directory: Path) -> ModuleType:
    _prepend_to_sys_path(base_directory.resolve())
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    """Import `path` once. Its directory is added to `sys.path`, so that it and the workers can import siblings."""
    try:
        path.read_bytes()
    except (OSError, ValueError) as error:
        raise ProblemError(f"{path} cannot be read: {getattr(error, 'strerror', error)}") from None
    path, name = path.resolve(), path.stem
    _prepend_to_sys_path(path.parent)
    if not name.isidentifier() or (name in sys.modules and getattr(sys.modules[name], "__file__", "") != str(path)):
        name = f"lem_objective_{hashlib.blake2b(bytes(path), digest_size=6).hexdigest()}"
    if name not in sys.modules:
        loader = importlib.machinery.SourceFileLoader(name, str(path))
        spec = importlib.util.spec_from_loader(name, loader)
        assert spec
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _prepend_to_sys_path(base_directory: Path) -> None:
    if str(base_directory) not in sys.path:
        sys.path.insert(0, str(base_directory))
