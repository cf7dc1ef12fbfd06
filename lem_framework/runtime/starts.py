"""Conversion between a run's settings and the journal's record of a start."""

import functools
import platform
import sys
from collections.abc import Mapping
from typing import Any

import attrs

from lem_framework.journal.definition import has_other_objective, serialize_problem
from lem_framework.journal.records import RunLog, Start
from lem_framework.notices import print_notice
from lem_framework.plugin_manager import serialize_options
from lem_framework.plugin_manager.choice import list_choice_names
from lem_framework.problem.problem import Problem
from lem_framework.runtime.settings import Settings


def inherit_settings(settings: Settings, log: RunLog, problem: Problem) -> Settings:
    """Return `settings` with the seed of `log`, and with its last start's values in place of None."""
    start = log.starts[-1]
    if settings.seed not in (None, log.seed):
        print_notice(f"the run continues with its own seed, {log.seed}, and not with {settings.seed}")
    stored: dict[str, Any] = {
        "budget": start.budget,
        "target": None if has_other_objective(log.definition, serialize_problem(problem)) else start.target,
        "max_checks": start.max_checks,
        "plugins": start.choice,
        "options": start.options,
        "notes": start.notes,
    }
    inherited = {name: value for name, value in stored.items() if getattr(settings, name) is None}
    return attrs.evolve(settings, seed=log.seed, **inherited)


def create_start(settings: Settings, plugins: Mapping[str, object], *, replayed: bool) -> Start:
    all_options = serialize_options(plugins)
    user_options = {name: keys for name, keys in (settings.options or {}).items() if name in plugins}
    return Start(
        budget=settings.budget,
        target=settings.target,
        max_checks=settings.max_checks,
        choice=list_choice_names(settings.plugins),
        options={name: {key: all_options[name][key] for key in keys} for name, keys in user_options.items()},
        plugins=all_options,
        versions=_collect_versions(tuple(type(plugin).__module__ for plugin in plugins.values())),
        notes=dict(settings.notes or {}),
        replayed=replayed,
    )


@functools.cache
def _collect_versions(plugin_modules: tuple[str, ...]) -> dict[str, str]:
    from importlib import metadata

    versions = {"python": platform.python_version(), "platform": sys.platform}
    for module in ("lem_framework", "numpy", "scipy", *plugin_modules):
        name = module.partition(".")[0].replace("_", "-")
        # A standard plugin that is bundled in the root wheel has no distribution of its own.
        if name not in versions and (distribution := next(iter(metadata.distributions(name=name)), None)):
            versions[name] = distribution.version
    return versions
