"""`--ask`: a sheet of designs for experiments that are run between two invocations."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

from lem_framework import tables
from lem_framework.api.optimizer import Optimizer, SearchEnded
from lem_framework.arrays import Design
from lem_framework.cli.job import Job
from lem_framework.cli.output import print_json
from lem_framework.cli.streams import print_message
from lem_framework.engine.margins import get_returned_constraints
from lem_framework.errors import ProblemError, prefix_errors
from lem_framework.language.domains import CategoricalDomain
from lem_framework.problem.space import Space
from lem_framework.tables.labels import LabelCodec
from lem_framework.tables.numbers import NumberParser


def ask_designs(
    job: Job, count: int, stdout: TextIO, *, assignments: Sequence[str], shared: Sequence[str], output_path: Path | None
) -> None:
    """Write `count` new designs, or the pending designs if `count` is 0, to `output_path` or else to `stdout`."""
    with prefix_errors("--fix"):
        fixed = _parse_assignments(job.problem.space, assignments)
    with prefix_errors("--shared"):
        shared = [job.problem.space.find_variable(name).name for name in shared]
    if output_path:
        tables.check_new_path(output_path)
    with open_optimizer(job) as optimizer:
        earlier_ids = set(optimizer.pending) if count else set()
        _ask_batch(optimizer, count, fixed, shared)
        designs = {trial_id: design for trial_id, design in optimizer.pending.items() if trial_id not in earlier_ids}
        journal = shlex.quote(str(optimizer.journal))
    if earlier_ids:
        print_message(f"{len(earlier_ids)} earlier designs await their values: --ask 0 lists them.")
    constraint_count = count_constraints(optimizer)
    columns = "the outputs" if job.problem.specification.sources else "`value`"
    columns += " and the constraint columns" * bool(constraint_count)
    sheet = shlex.quote(str(output_path or "FILE"))
    print_message(f"Fill in {columns}, then: lem-run {job.problem_argument} --resume {journal} --tell {sheet}")
    cells = tables.build_design_columns(optimizer.problem, designs, constraint_count)
    if output_path:
        tables.write_new_table(cells, output_path)
    if job.settings.json:
        print_json(list(designs.values()), stdout)
    elif not output_path:
        # Bypass the text layer: on Windows it would translate CRLF again and encode in the ANSI code page.
        stdout.buffer.write(tables.encode_csv(cells))


def open_optimizer(job: Job) -> Optimizer:
    arguments = job.build_journal_arguments(is_ask_tell=True) | job.build_search_arguments()
    return Optimizer(job.problem, retry_failed=bool(job.settings.retry_failed), **arguments)


def count_constraints(optimizer: Optimizer) -> int:
    history = optimizer.search.history
    if optimizer.problem.specification.is_named:
        return 0 if history.best is None else len(get_returned_constraints(history.outcomes[history.best]))
    return optimizer.problem.constraint_count or history.constraints.shape[1]


def _ask_batch(optimizer: Optimizer, count: int, fixed: Design, shared: Sequence[str]) -> None:
    designs: list[Design] = []
    try:
        while len(designs) < count:  # After a short batch, the next ask raises the reason.
            designs += optimizer.ask_batch(count - len(designs), fixed=fixed, shared=shared, fresh=True)
            fixed = fixed | {name: design[name] for design in designs for name in shared if name in design}
    except SearchEnded as ended:
        print_message(f"Only {len(designs)} new designs: {ended.reason}.")


def _parse_assignments(space: Space, assignments: Sequence[str]) -> Design:
    """Parse texts such as `temperature=80`, whose values are written as in a table."""
    values: dict[str, Any] = {}
    parse_number = NumberParser(tuple, prefers_decimal_point=True)
    for assignment in assignments:
        name, separator, text = (part.strip() for part in assignment.partition("="))
        if not separator or name in values:
            raise ProblemError(f"expected NAME=VALUE, once for a variable, but got {assignment!r}")
        domain = space.find_variable(name).domain
        with prefix_errors(name):
            if isinstance(domain, CategoricalDomain):
                values[name] = domain.values[LabelCodec(domain.values).parse_level(text, parse_number)]
            else:
                values[name] = parse_number(text)
    space.encode_values(values)
    return values
