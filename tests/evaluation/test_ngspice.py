import math
import shutil
from pathlib import Path

import pytest

import lem_framework as lem
from lem_framework.cli import read_problem_file
from lem_framework.examples import get_example_path

pytestmark = pytest.mark.skipif(shutil.which("ngspice") is None, reason="ngspice is not installed")

EXAMPLE_PATH = get_example_path("two-stage-op-amp")
DESIGN = {"w_tail": 3.1, "w_input": 35, "w_mirror": 2, "w_driver": 500, "w_sink": 25, "c_miller": 1.7}


def simulate_design(path):
    return lem.optimize(read_problem_file(path).problem, 1, initial=[DESIGN], plugins=[])


def test_op_amp_agrees_with_square_law():
    result = simulate_design(EXAMPLE_PATH)
    tail_current, sink_current = (5e-6 * DESIGN[name] / 4 for name in ("w_tail", "w_sink"))
    transconductance = math.sqrt(110e-6 * DESIGN["w_input"] * tail_current)
    assert result.value == pytest.approx(3.3e6 * (5e-6 + tail_current + sink_current), rel=0.05)
    assert result.outputs["bandwidth"] == pytest.approx(transconductance / (2 * math.pi * 1.7e-12), rel=0.2)
    assert result.constraints["gain"].margin == pytest.approx(result.outputs["gain"] - 85)


def test_failed_measurement_names_output():
    shutil.copytree(EXAMPLE_PATH.parent, "copy")
    netlist = Path("copy/op-amp.cir.template")
    netlist.write_text(netlist.read_text().replace("vdb(out)=0", "vdb(out)=200"))
    [evaluation] = simulate_design(Path("copy", EXAMPLE_PATH.name)).evaluations
    assert evaluation.reason == "missing output bandwidth"
    assert "failed!" in evaluation.detail
