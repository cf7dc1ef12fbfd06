"""A plugin's options, which are the fields of its attrs class."""

from __future__ import annotations

import contextlib
import functools
import inspect
import numbers
import reprlib
import types
import typing
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import attrs

from lem_framework.errors import PluginError, format_suggestion

if TYPE_CHECKING:
    import cattrs

_UNION_TYPES: tuple[object, ...] = (typing.Union, types.UnionType)
_ACCEPTED_TYPES: dict[type, type] = {
    bool: bool, int: numbers.Integral, float: numbers.Real, str: str, type(None): type(None),
}  # fmt: skip


def get_option_fields(plugin: object) -> dict[str, attrs.Attribute[Any]]:
    """Return the fields of a plugin, or of its class, by option name."""
    cls = _get_class(plugin)
    return {field.alias: field for field in attrs.fields(cls) if field.init} if attrs.has(cls) else {}


def configure_plugin(name: str, plugin: Any, preset: Mapping[str, Any], overrides: Mapping[str, Any]) -> object:
    """Return `plugin`, or an instance if it is a class, with the options of `preset` and then the `overrides`."""
    options = {**preset, **{key: _parse_option(name, plugin, key, value) for key, value in overrides.items()}}
    try:
        if isinstance(plugin, type):
            return plugin(**options)
        return attrs.evolve(plugin, **options) if options else plugin
    except (TypeError, ValueError) as error:
        # Some attrs validators append the field and the value to their message.
        raise PluginError(f"plugin {name!r}: {error.args[0] if error.args else repr(error)}") from error


def serialize_options(plugins: Mapping[str, object]) -> dict[str, dict[str, Any]]:
    """Return all options of all `plugins`, including defaults, as JSON types. `load_plugins` accepts the result."""
    return {
        name: {key: serialize_option(getattr(plugin, field.name)) for key, field in get_option_fields(plugin).items()}
        for name, plugin in plugins.items()
    }


def serialize_option(value: object) -> Any:
    """Convert an option's value to JSON types. A function or another object becomes its name."""
    value = _get_converter().unstructure(value)
    if isinstance(value, dict):
        return {str(key): serialize_option(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [serialize_option(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(serialize_option, value), key=repr)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, str | int | float | None):
        return value
    return getattr(value, "__qualname__", type(value).__qualname__)


def format_annotation(annotation: object) -> str:
    return annotation if isinstance(annotation, str) else inspect.formatannotation(annotation).replace("typing.", "")


def _get_class(plugin: object) -> type:
    return plugin if isinstance(plugin, type) else type(plugin)


def _parse_option(name: str, plugin: object, key: object, value: object) -> object:
    fields = get_option_fields(plugin)
    if key not in fields:
        raise PluginError(f"plugin {name!r} has no option {key!r}. {format_suggestion(str(key), fields)}")
    annotation = typing.get_type_hints(_get_class(plugin)).get(fields[str(key)].name, Any)
    try:
        return _structure_value(value, annotation)
    except Exception:
        expected = format_annotation(annotation)
        raise PluginError(f"plugin {name!r}: {key!r} must be {expected}, not {reprlib.repr(value)}") from None


def _structure_value(value: object, annotation: Any) -> object:
    structured = _get_converter().structure(value, annotation)
    if isinstance(value, str | dict) and isinstance(structured, list | tuple | set | frozenset):
        raise TypeError
    return structured


def _structure_union(value: object, union: Any) -> object:
    *members, last_member = typing.get_args(union)
    for member in members:
        with contextlib.suppress(Exception):
            return _structure_value(value, member)
    return _structure_value(value, last_member)


def _structure_scalar(value: Any, cls: Any) -> object:
    """Convert without coercion: by default, cattrs reads "no" as True and 2.5 as 2."""
    accepted = next(accepted for base, accepted in _ACCEPTED_TYPES.items() if issubclass(cls, base))
    if not isinstance(value, accepted) or isinstance(value, bool) != (cls is bool):
        raise TypeError
    return None if value is None else cls(value)


@functools.cache
def _get_converter() -> cattrs.Converter:
    import cattrs  # It is slow to import, and most runs set no option.

    converter = cattrs.Converter(forbid_extra_keys=True, structure_fallback_factory=lambda _: lambda value, _: value)
    for cls in _ACCEPTED_TYPES:
        converter.register_structure_hook(cls, _structure_scalar)
    converter.register_structure_hook_func(lambda cls: typing.get_origin(cls) in _UNION_TYPES, _structure_union)
    return converter
