"""The text of a result."""

import lem_framework as lem


def create_summary(constraints, rows):
    problem = lem.Problem({"x": lem.Real(0, 10)}, outputs=["gain"], minimize="x", constraints=constraints)
    optimizer = lem.Optimizer(problem, plugins=[])
    for x, outputs in enumerate(rows):
        optimizer.tell({"x": x}, outputs)
    return optimizer.result().summary.splitlines()[1:]


def test_best_design_has_outputs_margins_and_bounds():
    rows = [{"gain": 85, "trace": list(range(100))}, {"gain": 90}]
    assert create_summary({"small": "x <= 8", "loud": "gain >= 85"}, rows) == [
        "Best value: 0",
        "  x = 0.0",
        "Outputs",
        "  gain = 85",
        "  trace = [0, 1, 2, 3, 4, 5, ...] (100 components)",
        "Constraints",
        "  loud: margin 0, active",
        "  small: margin 8",
        "Variables at a bound",
        "  x (lower)",
    ]


def test_active_constraints_precede_the_truncation():
    lines = create_summary([*(f"x <= {limit}" for limit in range(5, 30)), "x >= 0"], [{"gain": 1}])
    assert lines[lines.index("Constraints") + 1] == "  x >= 0: margin 0, active"
    assert lines[lines.index("Constraints") + 11] == "  and 16 more"


def test_infeasible_result_names_unmet_and_conflicting_constraints():
    constraints = {"high": "gain >= 5", "low": "gain <= 3", "huge": "gain >= 100", "positive": "gain >= 0"}
    lines = create_summary(constraints, [{"gain": 2}, {"gain": 6}])
    assert "  huge: margin -94, broken" in lines
    assert lines[-2:] == ["Never met: huge", "Never met together: high, low"]


def test_noisy_summary_shows_the_recommended_design():
    optimizer = lem.Optimizer(lem.Problem({"x": lem.Integer(0, 1)}, outputs=["loss"], minimize="loss"), plugins=[])
    for x, loss in [(0, 0), *[(0, 9), (0, 10), (1, 2), (1, 4)] * 4]:
        optimizer.tell({"x": x}, {"loss": loss})
    assert "\n  x = 1\nOutputs\n  loss = 3\n" in optimizer.result().summary


def test_noisy_result_shows_means_and_standard_error():
    problem = lem.Problem({"x": lem.Real(0, 10)}, outputs=["gain", "cost"], maximize="gain", constraints="cost <= 30")
    optimizer = lem.Optimizer(problem, plugins=[])
    for gain, cost in [(55, 10), (57, 12)]:
        optimizer.tell({"x": 1}, {"gain": gain, "cost": cost})
    lines = optimizer.result().summary.splitlines()
    assert lines[1] == "Best value: 56 ± 1 (standard error; evaluations of this design: 2)"
    assert lines[-1] == "  cost <= 30: margin 19"


def test_outlier_is_left_out_of_value_outputs_and_margins():
    problem = lem.Problem({"x": lem.Real(0, 10)}, outputs=["gain"], maximize="gain", constraints="gain >= 5")
    optimizer = lem.Optimizer(problem, plugins=[])
    for gain in (50_000, 49, 51, 50, 49, 51):
        optimizer.tell({"x": 1}, {"gain": gain})
    result = optimizer.result()
    assert (result.value, result.outputs["gain"], result.constraints["gain >= 5"].margin) == (50, 50, 45)
