"""Import and export of tables: spreadsheet-compatible CSV files, workbooks and pandas DataFrames."""

from lem_framework.tables.export import check_export_path, check_new_path, is_export, write_csv, write_new_table
from lem_framework.tables.frames import to_frame
from lem_framework.tables.reading import read_initial
from lem_framework.tables.writing import build_design_columns, encode_csv

__all__ = [
    "build_design_columns",
    "check_export_path",
    "check_new_path",
    "encode_csv",
    "is_export",
    "read_initial",
    "to_frame",
    "write_csv",
    "write_new_table",
]
