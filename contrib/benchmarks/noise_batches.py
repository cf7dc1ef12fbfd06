"""The evaluations that `ask_batch` needs on the yardstick's suite `lab`, beside those of a serial run."""

import argparse
import contextlib
from pathlib import Path

import numpy as np
from markdown_table import print_table
from yardstick.applied import APPLIED_SUITES
from yardstick.meter import CountingObjective, RunFinished
from yardstick.runs import Row, create_optimizer
from yardstick.scores import compute_score
from yardstick.tasks import Task

import lem_framework as lem


def run_batches(task: Task, batch_size: int, seed: int) -> Row:
    objective, optimizer = CountingObjective(task), create_optimizer(task, seed, "default")
    with contextlib.suppress(RunFinished, lem.SearchEnded):
        while True:
            for design in optimizer.ask_batch(batch_size):
                optimizer.tell(design, objective(np.array(list(design.values()))))
    return {"hits": objective.hits, "targets": len(task.targets), "budget": task.budget}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of the measured tables")
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(1, 11)))
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 8])
    arguments = parser.parse_args()
    create_task, problems = APPLIED_SUITES["lab"]

    def measure_size(size: int) -> list[object]:
        groups = [
            [run_batches(create_task(problem, seed, arguments.data), size, seed) for seed in arguments.seeds]
            for problem in problems
        ]
        return [size, *(f"{compute_score(rows):.1f}" for rows in ([row for rows in groups for row in rows], *groups))]

    print_table(["Batch size", "Score", *problems], map(measure_size, arguments.sizes))


if __name__ == "__main__":
    main()
