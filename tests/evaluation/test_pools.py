import contextlib
import os
import signal

import pytest

import lem_framework as lem
from lem_framework.evaluation.calls import OBJECTIVE, FunctionCalls
from lem_framework.evaluation.pools import evaluate_design, open_pool


def test_on_finished_receives_only_final_answers_before_take(tmp_path, wait_until):
    def objective(design):
        if not (marker_file := tmp_path / "killed").exists():
            marker_file.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return 1 / design["x"]

    def record_and_raise(ticket, answer):
        received.append((ticket, answer))
        raise OSError

    received = []
    calls = FunctionCalls(lem.Problem({"x": lem.Real(0, 1)}, objective), (), None)
    with contextlib.closing(open_pool(calls, 1, None)) as pool:
        pool.on_finished = record_and_raise
        pool.submit_call("retried", OBJECTIVE, {"x": 0.5})
        assert pool.get_result(60) is None
        wait_until(lambda: received)
        assert received == [pool.get_result(60)]
        pool.submit_call("raising", OBJECTIVE, {"x": 0})
        with pytest.raises(ZeroDivisionError):
            pool.get_result(60)
    assert [(ticket, answer.outcome.value) for ticket, answer in received] == [("retried", 2)]


def test_secret_is_masked_before_detail_is_truncated(monkeypatch):
    def objective(design):
        raise ValueError(os.environ["LICENCE_TOKEN"] + "." * 1990)

    monkeypatch.setenv("LICENCE_TOKEN", "abcdefghijklmnopqrstuvwxyz")
    outcome, _ = evaluate_design(lem.Problem({"x": lem.Real(0, 1)}, objective), {"x": 0}, catch=ValueError)
    assert outcome.reason == "ValueError"
    assert "xyz" not in outcome.detail
