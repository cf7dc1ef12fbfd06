import pytest

import lem_framework as lem

SPACE = {"x": lem.Real(0, 10)}


@pytest.mark.parametrize(
    "key",
    ["Constraints", "CONSTRAINTS", "constraint", "contraints", "constriants", "constrains", "constraints ",
     "constraint_1", "constraintValues", "Value"],
)  # fmt: skip
def test_misspelled_reserved_key_raises(key):
    result = {"value": 1, key: [5]}
    with pytest.raises(lem.ProblemError, match=f"{key!r}. Did you mean"):
        lem.optimize(lem.Problem(SPACE, lambda _: result), 2, plugins=[], catch=Exception)
    with pytest.raises(lem.ProblemError, match=f"{key!r}. Did you mean"):
        lem.Optimizer(lem.Problem(SPACE), plugins=[]).tell({"x": 1.0}, result)


def test_distinct_keys_are_outputs():
    keys = ["valve", "values", "volume", "constants", "strains", "n_constraints", "constraint_names", "constrained", 7]
    outputs = dict.fromkeys(keys, 5)
    assert lem.Outcome.read({"value": 1, **outputs}).outputs == outputs


def test_named_constraints_are_sorted_by_name():
    problem = lem.Problem(SPACE, lambda _: {"value": 1, "constraints": {"stress": -2, "mass": -3}})
    assert tuple(lem.optimize(problem, 1, plugins=[]).evaluations[0].constraints) == (-3, -2)
