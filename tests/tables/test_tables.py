import csv
import io
import math
import warnings

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import lem_framework as lem
from lem_framework import tables

PROBLEM = lem.Problem(
    {
        "width": lem.Real(-10, 5000),
        "rib_count": lem.Integer(1, 8),
        "colour": lem.Nominal(["red", "vert clair", "écru"]),
        "coats": lem.Integer(1, 4, when="colour != 'red'"),
    },
    constraints={"narrow": "width < 2000 * rib_count"},
)
CLEAN_CSV = "width,rib_count,colour,coats,value\n1234.5,2,red,,0.125\n-0.25,8,écru,3,1.375\n7,1,vert clair,1,\n"
EXPECTED_ENTRIES = [
    ({"width": 1234.5, "rib_count": 2, "colour": "red"}, lem.Outcome(lem.Status.OK, 0.125)),
    ({"width": -0.25, "rib_count": 8, "colour": "écru", "coats": 3}, lem.Outcome(lem.Status.OK, 1.375)),
    {"width": 7.0, "rib_count": 1, "colour": "vert clair", "coats": 1},
]
GERMAN_CSV = CLEAN_CSV.replace(",", ";").replace(".", ",")
UNIVARIATE_PROBLEM = lem.Problem({"x": lem.Real(0, 5000)})


@pytest.fixture(scope="module")
def read_table(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "old.csv"

    def read_table(content, problem=PROBLEM, **arguments):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tables.read_initial(path, problem, **arguments)

    read_table.path = path
    return read_table


def create_result(problem, observations):
    optimizer = lem.Optimizer(problem, plugins=[], seed=1)
    for design, returned_value in observations:
        optimizer.tell(design, returned_value)
    return optimizer.result()


FORMAT_VARIANTS = {
    "clean": CLEAN_CSV,
    "byte-order mark and CRLF": "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
    "CR": CLEAN_CSV.replace("\n", "\r"),
    "semicolons": CLEAN_CSV.replace(",", ";"),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "decimal commas": GERMAN_CSV,
    "thousands points": GERMAN_CSV.replace("1234,5", "1.234,5"),
    "thousands spaces": GERMAN_CSV.replace("1234,5", "1\u202f234,5"),
    "thousands commas": CLEAN_CSV.replace("1234.5", '"1,234.5"'),
    "quoted decimal commas": "\n".join(
        ",".join(f'"{cell}"' for cell in line.split(";")) for line in GERMAN_CSV.splitlines()
    ),
    "titles": 'sep=,\n"Trials" of width, 2024\nwidth\n\n' + CLEAN_CSV,
    "empty rows": CLEAN_CSV.replace("\n", "\n\n,,,,\n  \n"),
    "upper case": CLEAN_CSV.upper(),
    "words and units": CLEAN_CSV.replace("rib_count", " Rib count ").replace("width", "Width (mm)"),
    "spaces": CLEAN_CSV.replace(",", " , "),
    "unnamed columns": "\n".join(f",{line},," for line in CLEAN_CSV.splitlines()) + "\nthe end",
    "two files joined": CLEAN_CSV.replace("\n7", "\nwidth,rib_count,colour,coats,value\n7"),
    "minus sign": CLEAN_CSV.replace("-", "−"),
    "accounting": CLEAN_CSV.replace("-0.25", "(0.25)"),
    "whole numbers with a point": CLEAN_CSV.replace(",8,", ",8.0,"),
    "NA where it does not apply": CLEAN_CSV.replace("red,,", "red,NA,"),
    "a value where it does not apply": CLEAN_CSV.replace("red,,", "red,2,"),
    "decomposed accents": CLEAN_CSV.replace("é", "e\u0301"),
    "short last row": CLEAN_CSV.removesuffix(",\n"),
    "comments": CLEAN_CSV.replace("\n7", "\n# second day, after lunch\n7"),
}


@pytest.mark.parametrize("name", FORMAT_VARIANTS)
def test_format_variant_matches_clean_file(read_table, name):
    assert read_table(FORMAT_VARIANTS[name]) == EXPECTED_ENTRIES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN_CSV.replace("-0.25", "wide"), r"old.csv, row 3, column 'width': 'wide' is not a number"),
        (CLEAN_CSV.replace("1.375", "#DIV/0!"), r"row 3, column 'value': '#DIV/0!' is not a number"),
        (CLEAN_CSV.replace("écru,3", "écru,NA"), r"row 3, column 'coats'"),
        (CLEAN_CSV.replace("1.375", "1,375"), r"row 3: it has 6 cells, and the header 5"),
        (CLEAN_CSV.replace("colour", "color"), r"row 1: there is no column for 'colour'. Did you mean color\?"),
        (CLEAN_CSV.replace("coats", "Width").replace("width", "WIDTH"), r"row 1: columns 1 .* and 4 .* the same"),
        (CLEAN_CSV.replace("red", '"red'), r"row 2: a quote is not closed"),
        (CLEAN_CSV.replace("value", "status").replace("0.125", "good"), r"row 2, column 'status': 'good' is not ok"),
        (CLEAN_CSV.replace("value", "status").replace("0.125", "ok"), r"row 2, column 'status': .* no `value`"),
        (CLEAN_CSV.replace("value", "constraint_2"), r"none for constraint_1"),
        (CLEAN_CSV.encode("cp1252"), r"row 3, column 'colour': The file is not UTF-8"),
        (CLEAN_CSV.encode("utf-16"), r"no header names .* not UTF-8"),
        ("", r"no header names the variables \(width, rib_count, colour, coats\)"),
    ],
)
def test_parse_error_names_its_location(read_table, content, message):
    with pytest.raises(lem.ProblemError, match=message):
        read_table(content)


@pytest.mark.parametrize(
    ("content", "x"),
    [("x,value\n1.234,1", 1.234), ("x\n1,5", 1.5), ("x;value\n1.234;0,5", 1234), ("x;value\n1,234;0,5", 1.234),
     ("x;value\n1.234;0.5", 1.234), ('x,value\n"1,234",0.5', 1234)],
)  # fmt: skip
def test_other_numbers_determine_decimal_mark(read_table, content, x):
    [entry] = read_table(content, UNIVARIATE_PROBLEM)
    assert (entry[0] if isinstance(entry, tuple) else entry) == {"x": x}


@pytest.mark.parametrize(
    "content", ["x;value\n1.234;1", 'x,value\n"1,234",1', "x;value\n1,234;0.5\n2,5;1", 'x,value\n1.234,"2,5"']
)
def test_ambiguous_number_is_rejected(read_table, content):
    with pytest.raises(lem.ProblemError, match=r"row 2, column 'x': .* may mean 1.234 or 1234"):
        read_table(content, UNIVARIATE_PROBLEM)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("9000,8,red,,", r"row 5, column 'width': 9000.0 is outside"),
        ("1,2.5,red,,-5", r"row 5, column 'rib_count'"),
        ("1,2,rde,,-5", r"row 5, column 'colour': 'rde' is not one of its labels. Did you mean red\?"),
        ("1,2,écru,,-5", r"row 5, column 'coats' has no value"),
        ("3000,1,red,,", r"row 5: it breaks the constraint 'narrow'"),
    ],
)
def test_invalid_design_is_set_aside(read_table, row, message):
    with pytest.warns(UserWarning, match=message):
        assert read_table(CLEAN_CSV + row) == EXPECTED_ENTRIES


def test_status_column(read_table):
    entries = read_table(
        "x,Value,Status,reason\n1,5,OK\n2,5,Failed,timeout\n3,,rejected\n4,nan\n5,failed\n6,,pending",
        UNIVARIATE_PROBLEM,
    )
    assert [outcome.status for _, outcome in entries[:5]] == ["ok", "failed", "rejected", "failed", "failed"]
    assert entries[1][1].reason == "timeout"
    assert entries[5] == {"x": 6}


def test_missing_value_column_warns(read_table):
    with pytest.warns(UserWarning, match=r"no column is named 'value'.* 'cost'"):
        assert read_table("x,cost\n1,5", UNIVARIATE_PROBLEM) == [{"x": 1}]


def test_row_without_graded_constraint_is_never_best(read_table):
    with pytest.warns(UserWarning, match=r"lack their graded constraints \(constraint_1 to constraint_2\).*: 2$"):
        entries = read_table("x,value,constraint_1,Constraint 2\n1,0,-1,\n2,1,-1,3\n3,2,-1,0\n", UNIVARIATE_PROBLEM)
    assert lem.Optimizer(UNIVARIATE_PROBLEM, initial=entries, plugins=[]).result().best == {"x": 3}


EDGE_CASE_PROBLEM = lem.Problem(
    {
        "value": lem.Real(0.8, 1.0, step=0.1),
        "=sum": lem.Nominal(["=1+1", "'=1+1", "@x", "-a", 1, "1", '"1"', None, "None", "", " a", "a\nb", (1, 2), -0.5]),
        "n": lem.Integer(1, 2**50, when="value > 0.85"),
    }
)


def create_edge_case_result():
    labels = EDGE_CASE_PROBLEM.space.by_name["=sum"].domain.values
    designs = [
        {"value": [0.8, 0.9, 1.0][index % 3], "=sum": label, "n": 2**50 - index} for index, label in enumerate(labels)
    ]
    returned_values = [
        {"value": index / 7, "constraints": [index - 5.5], "n": "=2+2", "mass": [index]}
        for index in range(len(labels) - 2)
    ]
    returned_values += [lem.Outcome.failed("-timeout", "=bad"), lem.Outcome.rejected()]
    return create_result(EDGE_CASE_PROBLEM, zip(designs, returned_values, strict=True))


def summarize_history(result):
    rows = map(result.evaluation, range(len(result.history)))
    return [(repr(row.design), row.status, row.value, row.constraints, row.reason) for row in rows]


def test_export_round_trips_and_escapes_formulas(read_table):
    result = create_edge_case_result()
    read_table.path.unlink(missing_ok=True)
    tables.write_csv(result, read_table.path)
    assert summarize_history(
        create_result(EDGE_CASE_PROBLEM, tables.read_initial(read_table.path, EDGE_CASE_PROBLEM))
    ) == summarize_history(result)
    header, *rows = csv.reader(io.StringIO(read_table.path.read_text(encoding="utf-8-sig")))
    assert header[:6] == ["value", "'=sum", "n", "result_value", "status", "constraint_1"]
    assert header[header.index("action") + 1 :][:2] == ["output_n", "mass"]
    assert {row[0] for row in rows} == {"0.8", "0.9", "1.0"}
    assert all(math.isfinite(float(cell)) for row in rows for cell in row if cell.startswith(tuple("=+-@")))


def test_data_frame_keeps_labels_and_round_trips():
    pytest.importorskip("pandas")
    result = create_edge_case_result()
    frame = result.to_frame()
    assert frame["=sum"].tolist() == list(EDGE_CASE_PROBLEM.space.by_name["=sum"].domain.values)
    assert frame["n"][1] == 2**50 - 1
    assert frame["result_value"].isna().sum() == 2
    assert summarize_history(
        create_result(EDGE_CASE_PROBLEM, tables.read_initial(frame, EDGE_CASE_PROBLEM))
    ) == summarize_history(result)


def test_empty_result_exports_header_only(read_table):
    read_table.path.unlink(missing_ok=True)
    tables.write_csv(create_result(UNIVARIATE_PROBLEM, []), read_table.path)
    with pytest.warns(UserWarning, match="no rows"):
        assert tables.read_initial(read_table.path, UNIVARIATE_PROBLEM) == []


def test_size_limits_are_enforced(read_table):
    with pytest.raises(lem.ProblemError, match="limit of 1,000,000 lines"):
        read_table("x\n" + "1\n" * 1_000_000, UNIVARIATE_PROBLEM)
    with pytest.raises(lem.ProblemError, match="limit of 20,000 columns"):
        read_table("x" + ",a" * 20_000, UNIVARIATE_PROBLEM)
    with read_table.path.open("wb") as file:
        file.truncate(251 * 10**6)
    with pytest.raises(lem.ProblemError, match="limit of 250 MB"):
        tables.read_initial(read_table.path, UNIVARIATE_PROBLEM)


LABELS = st.lists(
    st.text(max_size=4) | st.integers() | st.floats(allow_nan=False) | st.booleans(), min_size=1, unique_by=repr
)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.text(min_size=1, max_size=5).filter(lambda name: name != "x"), LABELS, st.floats(-1e100, 1e100))
@example("c", ["c", "# c"], 1.234)
def test_arbitrary_names_labels_and_numbers_round_trip(read_table, name, labels, x):
    problem = lem.Problem({name: lem.Nominal(labels), "x": lem.Real(-1e100, 1e100)})
    result = create_result(problem, [({"x": x, name: label}, x) for label in labels])
    read_table.path.unlink(missing_ok=True)
    tables.write_csv(result, read_table.path)
    assert summarize_history(
        create_result(problem, tables.read_initial(read_table.path, problem))
    ) == summarize_history(result)


FRAGMENTS = st.sampled_from(
    [*',;\t"\n\r\0.-e (', "1e999", "nan", "width", "status", "constraint_1", "failed", "9" * 400]
)


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from([CLEAN_CSV, GERMAN_CSV]),
    st.lists(st.tuples(st.integers(0, 110), st.integers(0, 5), FRAGMENTS | st.text(max_size=2))),
)
def test_corrupted_table_gives_valid_designs_or_error(read_table, text, edits):
    for offset, length, fragment in edits:
        text = text[:offset] + fragment + text[offset + length :]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            entries, message = read_table(text), "old.csv"
        except lem.ProblemError as error:
            entries, message = [], str(error)
    assert "old.csv" in message
    for entry in entries:
        assert not PROBLEM.region.broken(PROBLEM.space.encode(entry[0] if isinstance(entry, tuple) else entry))
