"""Registers plugins with pluggy, which finds their hook implementations and validates the signatures."""

from collections.abc import Mapping

import pluggy

from lem_framework import hookspecs
from lem_framework.errors import PluginError, format_suggestion

HOOK_NAMES = tuple(name for name in vars(hookspecs) if name.startswith("lem_"))


def register_plugins(plugins: Mapping[str, object]) -> pluggy.PluginManager:
    registry = pluggy.PluginManager(hookspecs.PROJECT)
    registry.add_hookspecs(hookspecs)
    for name, plugin in plugins.items():
        try:
            registry.register(plugin, name)
            _validate_plugin(registry, plugin)
        except (pluggy.PluginValidationError, ValueError) as error:
            raise PluginError(f"plugin {name!r} is invalid: {' '.join(str(error).split())}") from None
    return registry


def list_implemented_hooks(name: str, plugin: object) -> tuple[str, ...]:
    registry = register_plugins({name: plugin})
    return tuple(hook for hook in HOOK_NAMES if getattr(registry.hook, hook).get_hookimpls())


def _validate_plugin(registry: pluggy.PluginManager, plugin: object) -> None:
    if type(plugin).__hash__ is None:
        raise ValueError("it is not hashable. With attrs or a dataclass, set eq=False")
    if not (callers := registry.get_hookcallers(plugin)):
        raise ValueError("it implements no hook. Mark each with @lem_framework.hookimpl")
    mandatory_hooks = [
        caller.name
        for caller in callers
        if any(
            implementation.plugin is plugin and not implementation.optionalhook
            for implementation in caller.get_hookimpls()
        )
    ]
    for hook in (*mandatory_hooks, *getattr(plugin, "requires", ())):
        if hook not in HOOK_NAMES:
            raise ValueError(f"there is no hook {hook!r}. {format_suggestion(hook, HOOK_NAMES)}")
