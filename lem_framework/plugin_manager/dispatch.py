"""Hook dispatch.

pluggy orders and calls the implementations, runs the wrappers and collects the results. It can neither pass one
result to the next implementation nor tell whose result it returns, so each implementation is called through an
adapter that does both.
"""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Generator, Mapping
from functools import cached_property
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
import pluggy

from lem_framework.arrays import Points
from lem_framework.engine.search import Action, Search
from lem_framework.errors import PluginError
from lem_framework.hookspecs import CHAINED_ARGUMENTS, PROJECT, hookimpl, hookspec
from lem_framework.plugin_manager.contracts import CONTRACTS
from lem_framework.plugin_manager.defaults import Core
from lem_framework.plugin_manager.presets import PRESETS
from lem_framework.plugin_manager.registration import HOOK_NAMES, register_plugins

_Arguments: TypeAlias = dict[str, Any]

_ORIGIN_NOTE = "Raised in the plugin or action "


class PluginManager:
    """The plugins of one run, by name and in the order named, with `core` first."""

    def __init__(self, plugins: Mapping[str, object], *, check_requirements: bool = True) -> None:
        self.plugins = dict(plugins)
        if check_requirements:
            self._check_requirements()

    def __reduce__(self) -> tuple[type[PluginManager], tuple[dict[str, object]]]:
        """A result holds its plugins, and may be sent to another process."""
        return PluginManager, (self.plugins,)

    @property
    def notes(self) -> list[str]:
        """A sentence for each hook in which plugins shadow each other, unless one preset names them all."""
        return [
            f"{' and '.join(names)} each provide {hook}; {names[-1]} answers, being named last"
            for hook in HOOK_NAMES
            if self._is_first_result(hook)
            and len(names := self.list_providers(hook)) > 1
            and not any(preset.keys() >= set(names) for preset in PRESETS.values())
        ]

    def list_providers(self, hook: str) -> list[str]:
        """Return the names of the plugins, except `core`, that implement `hook` other than by a wrapper."""
        implementations = getattr(self._registry.hook, hook).get_hookimpls()
        names = (item.plugin_name for item in implementations if not (item.wrapper or item.hookwrapper))
        return [name for name in dict.fromkeys(names) if name != Core.name]

    def call_hook(self, hook: str, /, **arguments: Any) -> Any:
        result = self._callers[hook](arguments=arguments)
        if hook in CHAINED_ARGUMENTS:
            return result[-1] if result else arguments[CHAINED_ARGUMENTS[hook]]
        return result

    def run_action(self, action: Action, search: Search, count: int) -> Points:
        points: Points = _call_with_origin(action.name, action.propose, search, count)
        _check_contract("action", action.name, "propose", points, {"search": search})
        return points

    @cached_property
    def _registry(self) -> pluggy.PluginManager:
        return register_plugins(self.plugins)

    @cached_property
    def _callers(self) -> dict[str, pluggy.HookCaller]:
        return {hook: self._create_caller(hook) for hook in HOOK_NAMES}

    def _create_caller(self, hook: str) -> pluggy.HookCaller:
        """Return a caller of the adapters of `hook`. Its only parameter is the dict of the hook's arguments."""
        manager, is_first_result = pluggy.PluginManager(PROJECT), self._is_first_result(hook)
        manager.add_hookspecs(_create_module(hookspec(firstresult=is_first_result)(lambda arguments: None)))
        implementations = getattr(self._registry.hook, hook).get_hookimpls()
        names = [name for name in self.plugins if name != Core.name]
        # pluggy calls the last registered first. `core` is registered last, to be the first `tryfirst` in a chain
        # and the last `trylast` in a search for a first result.
        order = [*(names if is_first_result else reversed(names)), Core.name]
        for index, item in enumerate(sorted(implementations, key=lambda item: order.index(item.plugin_name))):
            is_core = item.plugin_name == Core.name
            mark = hookimpl(
                wrapper=item.wrapper,
                hookwrapper=item.hookwrapper,
                tryfirst=not is_first_result if is_core else item.tryfirst,
                trylast=is_first_result if is_core else item.trylast,
            )
            manager.register(_create_module(mark(_create_adapter(hook, item, is_first_result))), str(index))
        caller: pluggy.HookCaller = manager.hook.dispatch
        return caller

    def _is_first_result(self, hook: str) -> bool:
        return bool(getattr(self._registry.hook, hook).spec.opts["firstresult"])

    def _check_requirements(self) -> None:
        for hook in HOOK_NAMES:
            providers = self.list_providers(hook)
            dependents = [name for name, plugin in self.plugins.items() if hook in getattr(plugin, "requires", ())]
            if dependents and not providers:
                raise PluginError(
                    f"{' and '.join(map(repr, dependents))} cannot act without a plugin that provides {hook}. "
                    f"Try default,{','.join(dependents)}, or remove with -{',-'.join(dependents)}"
                )


def _create_module(function: Callable[..., Any]) -> ModuleType:
    module = ModuleType("adapter")
    vars(module)["dispatch"] = function
    return module


def _create_adapter(hook: str, implementation: pluggy.HookImpl, is_first_result: bool) -> Callable[[_Arguments], Any]:
    name, chained_argument = implementation.plugin_name, CHAINED_ARGUMENTS.get(hook)

    def call_implementation(arguments: _Arguments) -> Any:
        keywords = {key: arguments[key] for key in implementation.kwargnames if key in arguments}
        return implementation.function(*map(arguments.get, implementation.argnames), **keywords)

    def adapt_function(arguments: _Arguments) -> Any:
        if (result := _call_with_origin(name, call_implementation, arguments)) is not None:
            _check_contract("plugin", name, hook, result, arguments)
            if chained_argument:
                arguments[chained_argument] = result
        return result

    def adapt_wrapper(arguments: _Arguments) -> Generator[None, Any, Any]:
        result = yield from call_implementation(arguments)
        if implementation.wrapper and hook in CONTRACTS:
            if not is_first_result and not isinstance(result, list):
                raise PluginError(f"plugin {name!r} broke the contract of {hook}: its wrapper must return a list")
            for item in [result] if is_first_result else result:
                _check_contract("plugin", name, hook, item, arguments)
        return result

    return adapt_wrapper if implementation.wrapper or implementation.hookwrapper else adapt_function


def _call_with_origin(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Add the plugin or action `name` to an exception, unless a plugin that it called is named there already."""
    try:
        return function(*arguments)
    except Exception as error:
        has_origin = any(note.startswith(_ORIGIN_NOTE) for note in getattr(error, "__notes__", ()))
        if not has_origin and not isinstance(error, PluginError):
            error.add_note(f"{_ORIGIN_NOTE}{name!r}.")
        raise


def _check_contract(role: str, name: str, hook: str, result: object, arguments: _Arguments) -> None:
    if hook in CONTRACTS and (expected := CONTRACTS[hook](result, arguments)):
        actual = f"an array of shape {result.shape}" if isinstance(result, np.ndarray) else reprlib.repr(result)
        raise PluginError(
            f"{role} {name!r} broke the contract of {hook}: it must return {expected}, and returned {actual}"
        )
