"""Resolves the names and presets that a user gives to the plugins of a run."""

import reprlib
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, TypeAlias

from lem_framework.errors import PluginError
from lem_framework.plugin_manager import discovery
from lem_framework.plugin_manager.defaults import Core
from lem_framework.plugin_manager.options import configure_plugin
from lem_framework.plugin_manager.presets import PRESETS

PluginChoice: TypeAlias = str | Sequence[object] | None
"""Names, presets, `-name`s and plugin objects, read left to right. A string may hold several, separated by commas."""

PluginOptions: TypeAlias = Mapping[str, Mapping[str, Any]] | None
"""Options by plugin name. They override a preset's; those of a plugin that the run does not use are ignored."""


def load_plugins(choice: PluginChoice = None, options: PluginOptions = None) -> dict[str, object]:
    """Return the configured plugins by name, in the order named, with `core` first."""
    selected = _resolve_items(_flatten_choice("default" if choice is None else choice))
    options = {} if options is None else options
    if not isinstance(options, Mapping) or not all(isinstance(table, Mapping) for table in options.values()):
        raise PluginError(f"options must be a table of options for each plugin's name, not {reprlib.repr(options)}")
    for name in options:
        if name not in selected:
            discovery.check_known(str(name))
    plugins = {}
    for name, item in selected.items():
        plugin, preset = (discovery.load_plugin(name), item) if isinstance(item, dict) else (item, {})
        plugins[name] = configure_plugin(name, plugin, preset, options.get(name, {}))
    return plugins


def list_choice_names(choice: PluginChoice) -> list[str]:
    """Return `choice` as a flat list, with each plugin object replaced by its name."""
    items = _flatten_choice("default" if choice is None else choice)
    return [item if isinstance(item, str) else _get_plugin_name(item) for item in items]


def _flatten_choice(choice: object) -> list[object]:
    if isinstance(choice, str):
        return [name for part in choice.split(",") if (name := part.strip())]
    if isinstance(choice, Sequence) and not isinstance(choice, bytes):
        return [item for part in choice for item in _flatten_choice(part)]
    if type(choice).__module__ == "builtins" and not isinstance(choice, type | ModuleType):
        raise PluginError(f"plugins must be a list of names and of objects with hooks, not {reprlib.repr(choice)}")
    return [choice]


def _resolve_items(items: list[object]) -> dict[str, object]:
    """Return for each name the plugin object that was passed, or else a dict of the options from a preset."""
    selected: dict[str, object] = {Core.name: {}}
    for item in items:
        named: Mapping[str, object] = {}
        if not isinstance(item, str):
            named = {_get_plugin_name(item): item}
        elif item in PRESETS:
            named = PRESETS[item]
        elif item.startswith("-"):
            _remove_plugin(item[1:], selected)
        else:
            named = {item: selected.get(item, {})}
        selected = {name: plugin for name, plugin in selected.items() if name not in named} | dict(named)
    return {Core.name: selected[Core.name], **selected}


def _get_plugin_name(plugin: object) -> str:
    name = str(getattr(plugin, "name", getattr(plugin, "__name__", type(plugin).__name__)))
    if name == Core.name and not (plugin is Core or isinstance(plugin, Core)):
        raise PluginError(f"{reprlib.repr(plugin)} cannot have the name {name!r}, which is reserved for the core")
    return name


def _remove_plugin(name: str, selected: dict[str, object]) -> None:
    if name == Core.name or name in PRESETS:
        raise PluginError(f"-{name} is not possible: only a plugin can be removed, not the core or a preset")
    if selected.pop(name, None) is None:
        discovery.check_known(name)
