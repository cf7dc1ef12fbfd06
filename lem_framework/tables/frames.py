"""Conversion to and from pandas, which is an optional dependency."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from lem_framework.errors import LemError, ProblemError
from lem_framework.language.domains import CategoricalDomain, Integer
from lem_framework.problem.space import Space
from lem_framework.tables.columns import ColumnNames
from lem_framework.tables.labels import LabelCodec
from lem_framework.tables.outputs import format_container
from lem_framework.tables.summary_rows import parse_summary_label
from lem_framework.tables.writing import RunData, build_outcome_columns, build_variable_columns

if TYPE_CHECKING:
    import pandas as pd


def to_frame(result: RunData) -> pd.DataFrame:
    """Return the table that `write_csv` writes as a DataFrame, with the declared label objects."""
    try:
        import pandas as pd
    except ImportError:
        raise LemError("to_frame needs pandas: pip install pandas") from None
    space = result.problem.space
    columns: dict[str, Any] = build_variable_columns(space, result.history.points, as_cells=False)
    for variable in space.variables:
        domain = variable.domain
        if isinstance(domain, CategoricalDomain) and len({type(label) for label in domain.values}) > 1:
            columns[variable.name] = pd.Series(columns[variable.name], dtype=object)
        elif not isinstance(domain, CategoricalDomain):
            dtype = ("Int64" if domain.when else "int64") if isinstance(domain, Integer) else "float64"
            columns[variable.name] = pd.Series(columns[variable.name], dtype=dtype)
    return pd.DataFrame(columns | build_outcome_columns(result)).astype(
        {ColumnNames(space).get_result_name("value"): float}
    )


def format_frame(frame: Any, space: Space) -> str:
    """Return the DataFrame `frame` as CSV text, so that files and DataFrames share one parser."""
    if not hasattr(frame, "to_csv"):
        raise ProblemError(f"a table must be a file's name or a pandas DataFrame, not {type(frame).__name__}")
    frame = frame.copy()
    for variable in space.variables:
        if isinstance(variable.domain, CategoricalDomain) and variable.name in frame:
            labels = variable.domain.values
            cells = dict(zip(map(repr, labels), LabelCodec(labels).cells, strict=True))
            frame[variable.name] = [cells.get(repr(label), label) for label in frame[variable.name].tolist()]
    for position, (name, column) in enumerate(frame.items()):
        if column.dtype == object and name not in space.by_name:  # pandas would round and abbreviate an array.
            frame.isetitem(position, column.map(format_container))
    has_summary_index = any(parse_summary_label(label) for label in frame.index if isinstance(label, str))
    return str(frame.to_csv(index=has_summary_index, index_label=""))
