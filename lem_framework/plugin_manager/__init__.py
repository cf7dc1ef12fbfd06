"""Finding, choosing and configuring plugins."""

from lem_framework.plugin_manager.choice import PluginChoice, PluginOptions, load_plugins
from lem_framework.plugin_manager.listing import OptionInfo, PluginInfo, list_plugins
from lem_framework.plugin_manager.options import serialize_options

__all__ = [
    "OptionInfo",
    "PluginChoice",
    "PluginInfo",
    "PluginOptions",
    "list_plugins",
    "load_plugins",
    "serialize_options",
]
