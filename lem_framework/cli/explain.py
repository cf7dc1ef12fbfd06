"""`--explain`: the result and the rules of stored evaluations."""

from pathlib import Path
from typing import TextIO

from lem_framework.api.optimizer import Optimizer
from lem_framework.cli.job import Job
from lem_framework.cli.output import check_export, report_result
from lem_framework.cli.settings import Settings
from lem_framework.errors import ProblemError
from lem_framework.journal import is_journal, read_result
from lem_framework.tables.reading import NO_RESULTS_MESSAGE


def explain_file(path: Path, job: Job | None, cli_settings: Settings, stdout: TextIO) -> None:
    """Report the journal or table at `path`. Only `--export` applies: the `export` key belongs to the file's run."""
    check_export(cli_settings.export, job.problem.space if job else None, path, job and job.file.path)
    if not path.exists():
        raise ProblemError(f"{path}: there is no such file")
    settings = Settings(json=(job.settings if job else cli_settings).json, export=cli_settings.export)
    if path.is_file() and is_journal(path):
        report_result(read_result(path, job.problem if job else None), settings, stdout)
    elif job is None:
        raise ProblemError(f"{path} is not a journal. A table needs its problem: lem-run FILE.toml --explain {path}")
    else:
        optimizer = Optimizer(job.problem, seed=0, plugins=job.settings.plugins, options=job.file.options, initial=path)
        if not len(optimizer.search.history):
            raise ProblemError(f"{path}: {NO_RESULTS_MESSAGE}")
        report_result(optimizer.result(), settings, stdout, source=path)
