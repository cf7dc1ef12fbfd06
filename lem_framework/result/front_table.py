"""A Pareto front as a short table: the best design for each objective, and a balanced one."""

import numpy as np

from lem_framework.arrays import Floats
from lem_framework.engine.history import History
from lem_framework.engine.hypervolume import scale_objectives
from lem_framework.engine.replicates import Recommendation
from lem_framework.problem.problem import Problem


def find_balanced_index(objectives: Floats) -> int:
    """Return the row whose worst objective is best, with each scaled to its range. Their sum breaks ties."""
    unit = scale_objectives(objectives, objectives)
    return int(np.lexsort((unit.sum(axis=1), unit.max(axis=1)))[0])


def format_front(problem: Problem, history: History, front: Recommendation) -> list[str]:
    """Return the lines of a table with a column for each shown design, and a row for each objective and variable."""
    specification, errors = problem.specification, front.standard_errors
    objectives = front.values * specification.signs
    indices = {
        f"{'least' if sign > 0 else 'most'} {text}": int(column.argmin())
        for text, sign, column in zip(specification.objective_texts, specification.signs, objectives.T, strict=True)
    } | {"balanced": find_balanced_index(objectives)}
    columns = [["", *specification.objective_texts, "id", *problem.space.names]]
    for heading, index in indices.items():
        cells = [f"{value:.6g}" for value in front.values[index]]
        if errors is not None:
            pairs = zip(cells, errors[index], strict=True)
            cells = [cell if np.isnan(error) else f"{cell} ± {error:.2g}" for cell, error in pairs]
        design = problem.space.decode(history.points[row := front.rows[index]])
        labels = (design.get(name, "") for name in problem.space.names)
        texts = [f"{label:.6g}" if isinstance(label, float) else str(label) for label in labels]
        columns.append([heading, *cells, str(history.trial_ids[row]), *texts])
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    estimates = "" if errors is None else ", with estimated values ± their standard errors"
    heading = f"Pareto front: {len(objectives):,} design{'s' * (len(objectives) > 1)}{estimates}"
    return [heading, *("  " + "  ".join(cells).rstrip() for cells in zip(*padded, strict=True))]
