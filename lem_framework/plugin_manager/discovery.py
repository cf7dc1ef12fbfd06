"""The plugins that installed distributions declare as entry points.

The core's own distribution declares the standard plugins, whether or not its wheel bundles them. That identifies
the distribution to install when one is missing, and reserves its name.
"""

import functools
import importlib
import importlib.util
from collections import defaultdict
from importlib.metadata import EntryPoint, entry_points

from lem_framework.errors import PluginError, format_suggestion
from lem_framework.hookspecs import PROJECT
from lem_framework.plugin_manager.defaults import Core
from lem_framework.plugin_manager.presets import PRESETS

CORE_DISTRIBUTION = "lem-framework"


@functools.cache
def _scan_entry_points() -> dict[str, list[EntryPoint]]:
    """Return the entry points by name. Cached, since a scan reads the metadata of every installed distribution."""
    declared = defaultdict(list)
    for entry in entry_points(group=PROJECT):
        if entry.name != Core.name and entry.name not in PRESETS:
            declared[entry.name].append(entry)
    return dict(declared)


def _clear_caches() -> None:
    _scan_entry_points.cache_clear()
    entry_point.cache_clear()
    importlib.invalidate_caches()


def installed_names() -> list[str]:
    """Return the names of the installed plugins, including those that fail to load."""
    _clear_caches()
    return sorted(name for name, entries in _scan_entry_points().items() if not all(map(_is_missing, entries)))


def check_known(name: str) -> None:
    """Raise `PluginError` if `name` is neither installed nor standard."""
    if name == Core.name or name in _scan_entry_points() or any(name in preset for preset in PRESETS.values()):
        return
    _clear_caches()  # The plugin may have been installed since the last scan, as in a notebook.
    if name not in _scan_entry_points():
        raise PluginError(
            f"unknown plugin {name!r}. {format_suggestion(name, [*PRESETS, *sorted(_scan_entry_points())])}"
        )


@functools.cache
def entry_point(name: str) -> EntryPoint:
    """Return the unique entry point for `name`."""
    check_known(name)
    entries = _scan_entry_points().get(name, [])
    available = sorted((entry for entry in entries if not _is_missing(entry)), key=_is_standard)
    if not available:
        distribution = (_get_package(entries[0]) if entries else f"lem-{name}").replace("_", "-")
        raise PluginError(
            f"plugin {name!r} is not installed. Install the wheel of {distribution}, or in a checkout of LEM run: "
            f"pip install ./plugins/lem-models ./plugins/{distribution}"
        )
    if _is_standard(available[-1]):
        available = [entry for entry in available if _get_package(entry) == _get_package(available[-1])]
    if len({_get_package(entry) for entry in available}) > 1:
        conflicting = " and ".join(sorted(map(format_origin, available)))
        raise PluginError(
            f"{conflicting} each have a plugin named {name!r}. Uninstall one, or pass the plugin as an object"
        )
    return available[0]


def load_plugin(name: str) -> object:
    """Return the plugin class or instance that the entry point for `name` refers to."""
    if name == Core.name:
        return Core
    entry = entry_point(name)
    try:
        return entry.load()
    except (Exception, SystemExit) as error:
        raise PluginError(
            f"plugin {name!r} from {format_origin(entry)} cannot be loaded: {type(error).__name__}: {error}"
        ) from error


def format_origin(entry: EntryPoint) -> str:
    """Return the name and version of the distribution that declares `entry`."""
    assert entry.dist
    return f"{entry.dist.name} {entry.dist.version}"


def _get_package(entry: EntryPoint) -> str:
    return entry.value.partition(":")[0].partition(".")[0].strip()


def _is_standard(entry: EntryPoint) -> bool:
    return entry.dist is not None and entry.dist.name == CORE_DISTRIBUTION


def _is_missing(entry: EntryPoint) -> bool:
    return _is_standard(entry) and importlib.util.find_spec(_get_package(entry)) is None
