"""Run optimizers on the yardstick's suites, and print their scores beside the recorded peers'."""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from yardstick import scores
from yardstick.peers import PEERS
from yardstick.runs import PROBLEMS_BY_SUITE, Row, Variant, run_optimizer
from yardstick.tables import CSV_TABLES
from yardstick.tasks import PACKAGE_DIRECTORY, SYNTHETIC_SUITES


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    suite_help = f"{', '.join(PROBLEMS_BY_SUITE)}; by default the synthetic ones"
    add("suites", nargs="*", default=list(SYNTHETIC_SUITES), metavar="SUITE", help=suite_help)
    run_help = f"lem, lem:PLUGINS, lem@PENDING, {', '.join(PEERS)}; NAME/2 gets half the budget"
    add("--run", nargs="+", default=[], metavar="NAME", help=run_help)
    add("--data", type=Path, default=Path(), metavar="DIRECTORY", help="the directory of the measured tables")
    add("--seeds", nargs="+", type=int, help="by default those on which the peers are recorded")
    add("--problems", nargs="+")
    add("--size", type=int, help="another number of variables; not for passfail and graded")
    add("--disguised", action="store_true", help="shuffle the variables and widen the bounds")
    add("--noise", type=float, default=0.0, help="relative noise on each value, such as 0.01")
    add("--by-problem", action="store_true")
    add("--jobs", type=int, default=1, help="number of worker processes")
    add("--record", type=Path, help="append each finished run here, and skip those already there")
    add("--plot", type=Path, help="draw targets reached against evaluations")
    arguments = parser.parse_args()
    for suite in arguments.suites:
        if suite not in PROBLEMS_BY_SUITE:
            parser.error(f"unknown suite {suite!r}: choose from {', '.join(PROBLEMS_BY_SUITE)}")
        if suite not in SYNTHETIC_SUITES and (arguments.size or arguments.disguised or arguments.noise):
            parser.error(f"--size, --disguised and --noise do not apply to the suite {suite}")
        for problem in sorted(CSV_TABLES.keys() & (arguments.problems or PROBLEMS_BY_SUITE[suite])):
            if arguments.run and not (path := arguments.data / f"{CSV_TABLES[problem].stem}.csv").is_file():
                parser.error(f"the problem {problem} needs {path}: give its directory with --data")
    return arguments


def run_suite(suite: str, arguments: argparse.Namespace, pool: ProcessPoolExecutor) -> list[Row]:
    variant = Variant(arguments.size, arguments.disguised, arguments.noise)
    problems = arguments.problems or PROBLEMS_BY_SUITE[suite]
    peer_rows = scores.load_rows(PACKAGE_DIRECTORY / "peers.jsonl")
    seeds = arguments.seeds or sorted({row["seed"] for row in peer_rows if row["suite"] == suite})
    recorded_rows = [row for row in peer_rows if row["optimizer"] not in arguments.run]
    recorded_rows += scores.load_rows(arguments.record) if arguments.record else []
    rows = {
        (row["optimizer"], row["problem"], row["seed"]): row
        for row in recorded_rows
        if (row["suite"], row.get("variant", {})) == (suite, variant.changes)
    }
    requested_keys = [(name, problem, seed) for name in arguments.run for seed in seeds for problem in problems]
    futures = {
        key: pool.submit(run_optimizer, key[0], suite, key[1], key[2], variant, arguments.data)
        for key in requested_keys
        if key not in rows
    }
    for key, future in futures.items():
        rows[key] = future.result()
        if arguments.record:
            with arguments.record.open("a") as file:
                print(json.dumps(rows[key], separators=(",", ":")), file=file)
    return [row for row in rows.values() if row["problem"] in problems and row["seed"] in seeds]


def main() -> None:
    arguments, suites = parse_arguments(), {}
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for suite in arguments.suites:
            if rows := run_suite(suite, arguments, pool):
                scores.print_scores(rows, by_problem=arguments.by_problem)
                suites[suite] = rows
    if arguments.plot:
        scores.plot_profiles(suites, arguments.plot)


if __name__ == "__main__":
    main()
