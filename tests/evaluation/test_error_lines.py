import pytest

from lem_framework.evaluation.error_lines import find_error_line


@pytest.mark.parametrize(
    ("before", "expected", "after"),
    [
        ('Traceback (most recent call last):\n  File "a.py"\n    raise KeyError("a: b")\n', "KeyError: 'a: b'", ""),
        ("", "java.lang.IllegalStateException: no mesh", "\n\tat Solver.run(Solver.java:3)\nCaused by: x"),
        ("max error: 3e-5\nRMS ERROR = 0.01\n", "*** ERROR 2014 singular matrix", "\nJob ended"),
        ("", "mesh.c:3: error: no cells", "\nmake: *** [all] Error 1"),
        ("", "--> FATAL ERROR:\nnegative volume", "\n#0 main"),
        ("step 1\n", "the mesh is degenerate", "\nBacktrace:\n#0 0x7f in solve\n    at main.c:3\n"),
        ("", "", ""),
    ],
)
def test_error_line_is_found(before, expected, after):
    assert find_error_line(before + expected + after) == expected
