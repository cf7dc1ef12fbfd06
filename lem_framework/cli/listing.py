"""`--list-plugins`: the installed plugins with their hooks and options."""

import json
import shutil
import textwrap
from typing import TextIO

import attrs

from lem_framework.cli.output import print_json
from lem_framework.plugin_manager import OptionInfo, list_plugins


def print_plugins(stdout: TextIO, *, as_json: bool) -> None:
    plugins = list_plugins()
    if as_json:
        print_json([attrs.asdict(plugin) for plugin in plugins], stdout)
        return
    width = min(120, max(40, shutil.get_terminal_size().columns))
    for plugin in plugins:
        presets = f", in {' and '.join(plugin.presets)}" if plugin.presets else ""
        print(f"{plugin.name} ({plugin.distribution}{presets})", file=stdout)
        lines = [f"Cannot be used: {plugin.error}"] if plugin.error else [plugin.summary]
        lines += [f"Hooks: {', '.join(plugin.hooks)}"] if plugin.hooks else []
        lines += map(_format_option, plugin.options)
        for line in filter(None, lines):
            print(textwrap.fill(line, width, initial_indent="    ", subsequent_indent="        "), file=stdout)
        print(file=stdout)


def _format_option(option: OptionInfo) -> str:
    """Return the value that a default run uses and the docstring, followed by each preset's value."""
    value = option.preset_values.get("default", option.default)
    alternatives = {f"in {preset}": other for preset, other in option.preset_values.items()} | {
        "otherwise": option.default
    }
    notes = ", ".join(f"{scope} {json.dumps(other)}" for scope, other in alternatives.items())
    assignment = "" if value is None else f" = {json.dumps(value)}"
    return f"{option.name}{assignment}: {option.doc}" + (f" ({notes})" if option.preset_values else "")
