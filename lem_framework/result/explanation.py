"""Loads the plugins that explain a result, and calls them."""

from functools import cached_property

import attrs
import numpy as np

from lem_framework.blas import limit_blas_threads
from lem_framework.engine.explanation import Explanation
from lem_framework.engine.history import History
from lem_framework.engine.search import Search
from lem_framework.errors import PluginError
from lem_framework.plugin_manager import PluginChoice, PluginOptions, load_plugins
from lem_framework.plugin_manager.dispatch import PluginManager
from lem_framework.problem.problem import Problem


def explain_history(problem: Problem, history: History, plugins: PluginManager) -> Explanation:
    try:
        hooks = PluginManager(load_plugins("explain") | plugins.plugins)
    except PluginError as error:
        if not (hooks := plugins).list_providers("lem_explain"):
            return _UnavailableExplanation((), (), {}, 0, 0, cause=f"No explanation: {error}")
    # A separate search leaves the run's random stream and its plugins' states unchanged.
    search = Search(problem, hooks, np.random.default_rng(0), history)
    with limit_blas_threads():
        explanation: Explanation = hooks.call_hook("lem_explain", search=search)
    return explanation


class DeferredPlugins(PluginManager):
    """A stored run's plugins, which are loaded only if its result needs them."""

    def __init__(self, choice: PluginChoice, options: PluginOptions) -> None:
        self._choice, self._options = choice, options

    @cached_property
    def plugins(self) -> dict[str, object]:  # type: ignore[override]
        try:
            return PluginManager(load_plugins(self._choice, self._options)).plugins
        except PluginError:  # A plugin that is no longer installed must not prevent the explanation.
            return load_plugins([])


@attrs.frozen(repr=False)
class _UnavailableExplanation(Explanation):
    """Stands in where only the core is installed, and states that instead of claiming that no rule was found."""

    cause: str = attrs.field(kw_only=True)
    note_on_rules = note_on_failures = note_on_importance = property(lambda self: self.cause)

    def __str__(self) -> str:
        return self.cause
