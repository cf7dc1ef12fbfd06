"""Metadata of the installed plugins, for `lem-run --list-plugins` and the manual's reference."""

import ast
import inspect
import itertools
import textwrap
from typing import Any

import attrs

from lem_framework.errors import PluginError
from lem_framework.plugin_manager import discovery
from lem_framework.plugin_manager.defaults import Core
from lem_framework.plugin_manager.options import (
    configure_plugin,
    format_annotation,
    get_option_fields,
    serialize_option,
)
from lem_framework.plugin_manager.presets import PRESETS
from lem_framework.plugin_manager.registration import list_implemented_hooks


@attrs.frozen
class OptionInfo:
    name: str
    type: str
    default: Any
    """The JSON representation of the default value."""
    doc: str
    preset_values: dict[str, Any]
    """The value in each preset that overrides `default`."""


@attrs.frozen
class PluginInfo:
    name: str
    distribution: str
    """The name and version of the distribution."""
    presets: tuple[str, ...]
    summary: str = ""
    hooks: tuple[str, ...] = ()
    options: tuple[OptionInfo, ...] = ()
    error: str = ""
    """The error that loading the plugin raised, if any."""


def list_plugins() -> list[PluginInfo]:
    """Import every installed plugin, and return its metadata: the core first, then sorted by name."""
    return [_describe_plugin(name) for name in (Core.name, *discovery.installed_names())]


def _describe_plugin(name: str) -> PluginInfo:
    presets = tuple(preset for preset, names in PRESETS.items() if name in names or name == Core.name)
    distribution = discovery.CORE_DISTRIBUTION if name == Core.name else ""
    try:
        distribution = distribution or discovery.format_origin(discovery.entry_point(name))
        plugin = configure_plugin(name, discovery.load_plugin(name), {}, {})
        hooks = list_implemented_hooks(name, plugin)
    except Exception as error:
        reason = str(error) if isinstance(error, PluginError) else f"{type(error).__name__}: {error}"
        return PluginInfo(name, distribution, presets, error=reason)
    docstrings = _parse_field_docstrings(type(plugin))
    options = tuple(
        OptionInfo(
            key,
            format_annotation(field.type),
            serialize_option(getattr(plugin, field.name)),
            docstrings.get(field.name, ""),
            {
                preset: serialize_option(PRESETS[preset][name][key])
                for preset in presets
                if key in PRESETS[preset].get(name, {})
            },
        )
        for key, field in get_option_fields(plugin).items()
    )
    return PluginInfo(
        name, distribution, presets, _collapse_whitespace((plugin.__doc__ or "").split("\n\n")[0]), hooks, options
    )


def _parse_field_docstrings(plugin_class: type) -> dict[str, str]:
    """Return the docstring of each field by parsing the source, since Python discards attribute docstrings."""
    docstrings = {}
    for base in filter(attrs.has, reversed(plugin_class.__mro__)):
        try:
            definition: Any = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0]
        except (OSError, TypeError):
            continue
        for pair in itertools.pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(doc))):
                    docstrings[name] = _collapse_whitespace(doc)
    return docstrings


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())
