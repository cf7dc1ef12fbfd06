import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lem_framework as lem


def sample_values(domain, count):
    """Decode an evenly spaced sample of the unit interval."""
    space = lem.Space({"x": domain})
    return [space.decode(point)["x"] for point in space.from_unit(np.linspace(0, 1, count)[:, None])]


def test_log_integer_is_log_uniform():
    values = sample_values(lem.Integer(1, 100, log=True), 1000)
    assert {type(value) for value in values} == {int}
    assert (min(values), max(values)) == (1, 100)
    assert sum(value <= 10 for value in values) == pytest.approx(1000 * math.log(11) / math.log(101), abs=2)


def test_grid_values_are_exact_decimals():
    assert set(sample_values(lem.Real(0.8, 1.0, step=0.1), 30)) == {0.8, 0.9, 1.0}


@pytest.mark.parametrize("labels", [[0.8, "sqrt", None], [(1, 2), (5, 3)], [1, "1", True], [[1], {"a": 2}]])
@pytest.mark.parametrize("domain_type", [lem.Nominal, lem.Ordinal])
def test_label_identity_is_preserved(domain_type, labels):
    assert {id(value) for value in sample_values(domain_type(labels), 12)} == set(map(id, labels))


@pytest.mark.parametrize(("low", "high"), [(0, 1), (1e-12, 2e-12), (1e9, 1e9 + 1)])
def test_unit_coordinates_are_independent_of_scale(low, high):
    space, unit = lem.Space({"x": lem.Real(low, high)}), np.linspace(0, 1, 11)[:, None]
    points = space.from_unit(unit)
    assert (points - low) / (high - low) == pytest.approx(unit, abs=1e-6)
    assert space.to_unit(points) == pytest.approx(unit, abs=1e-6)


def test_constant_space_takes_one_evaluation():
    result = lem.optimize(lem.Problem({"x": lem.Real(0.1, 0.1), "c": lem.Nominal(["only"])}, lambda d: d["x"]), 5)
    assert [evaluation.design for evaluation in result.evaluations] == [{"x": 0.1, "c": "only"}]


@pytest.mark.parametrize(
    ("create_declaration", "message"),
    [
        (lambda: lem.Real(2, 1), "above high"),
        (lambda: lem.Real(0, 1, log=True), "log scale"),
        (lambda: lem.Real(0, math.inf), "finite"),
        (lambda: lem.Real(-1.7e308, 1.7e308), "within"),
        (lambda: lem.Real(0, 1, step=0), "step"),
        (lambda: lem.Real("0", 1), "must be a number"),
        (lambda: lem.Integer(0.5, 3), "an integer"),
        (lambda: lem.Nominal("abc"), "list of labels"),
        (lambda: lem.Nominal([]), "1 to"),
        (lambda: lem.Ordinal(["a", "a"]), "twice"),
        (lambda: lem.Problem({"x": (0, 1)}), "'x'"),
        (lambda: lem.Problem({"a": lem.Real(0, 1, when="b > 0"), "b": lem.Real(0, 1, when="a > 0")}), "cyclic"),
    ],
)
def test_invalid_declaration_raises(create_declaration, message):
    with pytest.raises(lem.ProblemError, match=message):
        create_declaration()


@pytest.mark.parametrize(
    ("design", "message"),
    [({"n": 1}, "'width' has no value"), ({"widht": 1, "n": 1}, "width"), ({"width": 3, "n": 1}, "outside")],
)
def test_invalid_design_raises(design, message):
    optimizer = lem.Optimizer(lem.Problem({"width": lem.Real(0, 2), "n": lem.Integer(0, 3)}), plugins=[])
    with pytest.raises(lem.ProblemError, match=message):
        optimizer.tell(design, 1.0)


@st.composite
def generate_domain(draw):
    low, width = draw(st.floats(1e-6, 1e6)), draw(st.floats(0, 1e6))
    log = draw(st.booleans())
    return draw(
        st.sampled_from([
            lem.Real(low, low + width, log=log),
            lem.Real(-low, width),
            lem.Real(low, low + width, step=draw(st.floats(1e-3, 1e3)), log=log),
            lem.Integer(math.ceil(low), math.ceil(low + width), log=log),
            lem.Nominal(range(draw(st.integers(1, 9)))),
        ])
    )  # fmt: skip


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(generate_domain(), min_size=1, max_size=5), st.integers(0, 99))
def test_points_are_within_bounds_and_round_trip(domain_list, seed):
    space = lem.Space({f"v{column}": domain for column, domain in enumerate(domain_list)})
    points = space.from_unit(np.random.default_rng(seed).uniform(-0.3, 1.3, (8, len(space))))
    for point in points:
        assert all(domain.low <= value <= domain.high for domain, value in zip(domain_list, point, strict=True))
        assert space.encode(space.decode(point)).tolist() == point.tolist()
