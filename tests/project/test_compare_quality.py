"""The runner of `tox -e quality`, on a copy with synthetic measures."""

import importlib
import json
import shutil
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "contrib/benchmarks"


@pytest.fixture
def run_comparison(tmp_path, monkeypatch, capsys):
    """Return a function that writes one module per keyword, runs the script, and returns (failed, stdout)."""
    monkeypatch.syspath_prepend(BENCHMARKS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    shutil.copy(BENCHMARKS / "compare_quality.py", tmp_path)
    (tmp_path / "quality").mkdir()
    (tmp_path / "quality/__init__.py").touch()

    def run(*arguments, **expressions):
        for area, expression in expressions.items():
            (tmp_path / f"quality/{area}.py").write_text(f"def measure_value(seed):\n    return {expression}\n")
        monkeypatch.setattr(sys, "argv", ["compare_quality.py", *arguments])
        importlib.invalidate_caches()
        try:
            importlib.import_module("compare_quality").main()
        except SystemExit:
            return True, capsys.readouterr().out
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] in ("quality", "compare_quality")]:
                del sys.modules[name]
        return False, capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("baseline", "current", "is_regression"),
    [
        ("seed", "seed + 1", False),
        ("seed", "seed - 100", False),
        ("1.0", "1.0 + 1e-12", False),
        ("seed", "seed + 15", True),
        ("seed", "float('nan')", True),
    ],
)
def test_only_significant_regression_fails(run_comparison, baseline, current, is_regression):
    run_comparison("--update", first=baseline)
    failed, output = run_comparison(first=current)
    assert failed == is_regression
    assert ("REGRESSION" in output) == is_regression


def test_p_value_is_corrected_for_measure_count(run_comparison):
    run_comparison("--update", first="seed", second="seed", third="seed")
    assert run_comparison("first", first="seed + 5.5")[0]
    assert not run_comparison()[0]


def test_missing_baseline_and_unknown_area_fail(run_comparison):
    failed, output = run_comparison(first="seed")
    assert failed
    assert "NO BASELINE" in output
    assert run_comparison("second", "--update")[0]


def test_update_replaces_only_selected_areas(run_comparison, tmp_path):
    run_comparison("--update", first="1", second="2")
    run_comparison("second", "--update", "--jobs=2", first="3", second="4")
    baseline = json.loads((tmp_path / "quality/baseline.json").read_text())
    assert baseline == {"first.value": [1] * 20, "second.value": [4] * 20}
