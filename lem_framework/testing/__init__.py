"""The contracts of the hooks, as pytest tests for a plugin's author to import."""

from collections.abc import Sequence
from typing import Any, ClassVar

from lem_framework.plugin_manager.registration import list_implemented_hooks
from lem_framework.testing.checks import CHECKS, check_run
from lem_framework.testing.harness import PluginHarness
from lem_framework.testing.problems import TEST_PROBLEMS

__all__ = ["PluginContract"]


class PluginContract:
    """Subclass this under a name that starts with `Test`, and set `plugin`.

    Each hook of learn and instantiate that the plugin implements is called with typical and edge-case arguments. Then
    the plugin takes part in whole runs, which must repeat from their seed. Both happen on several small problems.
    """

    plugin: ClassVar[object]
    """The plugin, or its installed name."""
    companions: ClassVar[Sequence[object]] = ()
    """Other plugins that it needs. A simple learner is always there."""

    def pytest_generate_tests(self, metafunc: Any) -> None:
        if "situation" in metafunc.fixturenames:
            metafunc.parametrize("situation", TEST_PROBLEMS)

    def test_hooks_keep_their_contracts(self, situation: str) -> None:
        harness = PluginHarness(self.plugin, self.companions, TEST_PROBLEMS[situation])
        for hook in list_implemented_hooks(harness.name, harness.plugin):
            if hook in CHECKS:
                with harness.report_violations(hook):
                    CHECKS[hook](harness, hook)

    def test_a_run_repeats_from_its_seed(self, situation: str) -> None:
        harness = PluginHarness(self.plugin, self.companions, TEST_PROBLEMS[situation])
        with harness.report_violations("a run"):
            check_run(harness)
