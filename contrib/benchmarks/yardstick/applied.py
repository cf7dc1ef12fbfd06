"""The applied suites: measured tables, engineering models, model fits, Pareto fronts and noisy objectives."""

import functools
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lem_framework import Floats
from yardstick import models
from yardstick.tables import CSV_TABLES, HPO_TABLES, create_table_task, load_table
from yardstick.tasks import COCO_GAPS, DELTAS, PACKAGE_DIRECTORY, Task, create_continuous_task

REFERENCES_PATH = PACKAGE_DIRECTORY / "references.json"
ENGINEERING_GAPS = (0.1, 0.03, 0.01, 0.003, 0.001)
HYPERVOLUME_GAPS = (0.3, 0.15, 0.07, 0.03, 0.015)
NOISE_FRACTION = 0.1  # The standard deviation of added noise, as a fraction of the reference gap.
NOISY_BUDGET = 120


def load_reference(suite: str, name: str) -> Any:
    return json.loads(REFERENCES_PATH.read_text())[f"{suite}/{name}"]


def create_engineering_task(name: str, _seed: int, _data_directory: Path) -> Task:
    optimum = load_reference("engineering", name)
    targets = [optimum + gap * abs(optimum) for gap in ENGINEERING_GAPS]
    return replace(models.create_engineering_model(name), targets=targets, caches_repeats=True)


def create_calibration_task(name: str, seed: int, _data_directory: Path) -> Task:
    """`seed` positions the bounds so that the best fit is off their centre."""
    reference = load_reference("calibration", name)
    rng = np.random.default_rng([seed, 2])  # The first draw of the optimizers' stream would be the solution.
    if name == "hymod":
        task = models.create_hymod_model()
    else:
        solution = np.array(reference["solution"])
        lower = solution - np.abs(solution) * rng.uniform(0.1, 0.9, len(solution))
        budget = models.CALIBRATION_BUDGET_PER_VARIABLE * len(solution)
        function, _ = models.load_regression_model(name)
        task = Task(function, lower, lower + np.abs(solution), budget, [], has_residuals=True)
    sample = rng.uniform(task.lower, task.upper, (5, len(task.lower)))
    with np.errstate(all="ignore"):
        gap = np.nanmin([np.sum(task.function(x) ** 2) for x in sample]) - reference["value"]
    return replace(task, targets=[reference["value"] + delta * gap for delta in (*DELTAS, 1e-5)], caches_repeats=True)


def create_pareto_task(name: str, seed: int, data_directory: Path) -> Task:
    """The targets are relative deficits of the hypervolume, against that of the best known front."""
    if name in CSV_TABLES:
        task = create_table_task(name, seed, data_directory, budget=models.PARETO_BUDGET)
    else:
        task = models.create_pareto_model(name)
    return replace(task, targets=list(HYPERVOLUME_GAPS), front=load_reference("pareto", name), caches_repeats=True)


def create_noisy_task(name: str, seed: int, data_directory: Path) -> Task:
    """The targets are the optimum and the 10th percentile of random designs. Their gap scales noise and regret."""
    rng = np.random.default_rng([seed, 1])
    if name in HPO_TABLES or name in CSV_TABLES:
        task = create_table_task(name, seed, data_directory, budget=NOISY_BUDGET, is_noisy=name in HPO_TABLES)
        optimum = np.nanmin(load_table(name, data_directory)[0].mean(axis=-2))
    elif name == "coating":
        task, optimum = models.create_coating_model(), load_reference("engineering", name)
    else:
        task = create_continuous_task(name, seed, size=5)
        optimum = task.targets[0] - COCO_GAPS[0]
    true_function = task.true_function or task.function
    sample = rng.uniform(task.lower, task.upper, (300, len(task.lower)))
    percentile = float(np.nanquantile([true_function(x) for x in sample], 0.1))

    def add_noise(x: Floats) -> Any:
        return true_function(x) + NOISE_FRACTION * (percentile - optimum) * rng.standard_normal()

    return replace(
        task,
        function=task.function if task.true_function else add_noise,
        true_function=true_function,
        budget=NOISY_BUDGET,
        targets=[optimum, percentile],
        caches_repeats=False,
    )


APPLIED_SUITES: dict[str, tuple[Callable[[str, int, Path], Task], list[str]]] = {
    "lab": (functools.partial(create_table_task, budget=60), ["arylation", "amination", "suzuki", "nanoparticle"]),
    "tuning": (
        functools.partial(create_table_task, budget=100),
        [*HPO_TABLES, "rollingsort", "wordcount", "convolution", "pnpoly"],
    ),
    "engineering": (create_engineering_task, [*models.CEC2020_MODELS, "airfoil", "coating"]),
    "calibration": (
        create_calibration_task,
        ["CHWIRUT2", "RAT43", "MGH09", "OSBORNE1", "THURBER", "OSBORNE2", "hymod"],
    ),
    "pareto": (create_pareto_task, ["RE21", "RE23", "RE33", "RE34", "RE37", "welded_beam", "yield-cost", "storm"]),
    "noisy": (create_noisy_task, ["f1", "f8", "f14", "f21", "arylation", "coating", "protein"]),
}
