"""The built-in plugin `core`: the default implementation of each hook, which any named plugin overrides."""

from lem_framework.plugin_manager.defaults.core import Core

__all__ = ["Core"]
