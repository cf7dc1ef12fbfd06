"""Worker utilization with evaluations that sleep 0.1 to 2 s."""

import argparse
import contextlib
import random
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np
from markdown_table import print_table

import lem_framework as lem
from lem_framework.journal.writer import JournalWriter


def sleep_and_evaluate(design: dict[str, Any]) -> dict[str, float]:
    start_time = time.time()
    time.sleep(random.Random(str(design)).uniform(0.1, 2))
    return {"value": sum((x - 0.3) ** 2 for x in design.values()), "start_time": start_time, "end_time": time.time()}


def delay_commits(seconds: float) -> None:
    write_log = JournalWriter.write_log

    def write_with_delay(*arguments: Any) -> None:
        time.sleep(seconds)
        write_log(*arguments)

    JournalWriter.write_log = write_with_delay  # type: ignore[method-assign, assignment]


@contextlib.contextmanager
def start_dask_cluster(worker_count: int) -> Iterator[Executor]:
    import distributed
    import lem_dask

    cluster_type: Any = distributed.LocalCluster
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        cluster_type(n_workers=4, threads_per_worker=worker_count // 4, **settings) as cluster,
        lem_dask.connect(cluster.scheduler_address) as executor,
    ):
        yield executor


def measure_utilization(
    name: str, worker_count: int, evaluations_per_worker: int, plugins: str, **settings: Any
) -> list[object]:
    problem = lem.Problem({f"x{i}": lem.Real(0, 1) for i in range(10)}, sleep_and_evaluate)
    with tempfile.TemporaryDirectory() as directory:
        run_start = time.time()
        result = lem.optimize(
            problem,
            worker_count * evaluations_per_worker,
            seed=1,
            plugins=plugins,
            journal=Path(directory, "run.db"),
            **settings,
        )
        elapsed = time.time() - run_start
    start_time, end_time = (
        np.array([e.outputs[key] for e in result.evaluations]) for key in ("start_time", "end_time")
    )
    steady_start, steady_end = np.sort(start_time)[worker_count - 1], start_time.max()
    steady_load = (end_time.clip(steady_start, steady_end) - start_time.clip(steady_start, steady_end)).sum() / (
        steady_end - steady_start
    )
    overall_load = (end_time - start_time).sum() / elapsed
    return [
        name,
        len(start_time),
        f"{elapsed:.0f} s",
        f"{overall_load / worker_count:.1%}",
        f"{steady_load / worker_count:.1%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", type=int, default=60, help="evaluations for each worker")
    parser.add_argument("--plugins", default="default")
    parser.add_argument("--only", choices=["local", "dask"])
    parser.add_argument("--commit-delay", type=float, help="seconds added to each commit, to imitate a slow disk")
    arguments = parser.parse_args()
    if arguments.commit_delay:
        delay_commits(arguments.commit_delay)

    def generate_rows() -> Iterator[list[object]]:
        if arguments.only != "dask":
            yield measure_utilization("8 local", 8, arguments.each, arguments.plugins, workers=8)
        if arguments.only != "local":
            with start_dask_cluster(64) as executor:
                yield measure_utilization("64 Dask threads", 64, arguments.each, arguments.plugins, executor=executor)

    print_table(["Workers", "Evaluations", "Time", "Utilization", "Steady-state utilization"], generate_rows())


if __name__ == "__main__":
    main()
