from pathlib import Path

import numpy as np
import pytest

import lem_framework as lem
from lem_framework.problem.redaction import redact_outcome, redact_secrets

SECRET = "s3cr3t-Value/42"


@pytest.mark.parametrize("name", ["LICENCE_TOKEN", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "SOLVER_KEY", "DB_PASS"])
def test_environment_secret_is_masked(name, monkeypatch):
    monkeypatch.setenv(name, SECRET)
    assert redact_secrets(f"denied: {SECRET}, s3cr3t-Value%2F42") == "denied: ***, ***"


@pytest.mark.parametrize(
    "template",
    ["run --token={} -v", "run --api-key {} -v", "TOKEN={} run", "['run', '--password', '{}']", "--env=apiKey='{}'",
     "https://host/?access_token={}&page=1", "postgres://user:{}@host/db", "Authorization: Bearer {}"],
)  # fmt: skip
def test_named_secret_is_masked(template):
    assert redact_secrets(template.format("abc123-def456")) == template.format("***")


@pytest.mark.parametrize(
    "text",
    ["--max-tokens=1000000", "--token=12345678", "--token=abc", "--tokenizer=wordpiece", "--token-file=token.txt",
     "--key=pressure", "--token --verbose", "--token={token}", "unexpected token newline", "http://host:8080/a@b",
     "PWD=/home/someone", "--passes=forward", "--bypass=capacitor"],
)  # fmt: skip
def test_non_secret_is_unchanged(text):
    assert redact_secrets(text) == text


def test_nested_outputs_are_masked_and_numbers_are_unchanged(monkeypatch):
    monkeypatch.setenv("LICENCE_TOKEN", SECRET)
    residuals = np.arange(3.0)
    outputs = {"log": [{"line": f"using {SECRET}"}, 2], "path": Path(SECRET), "residuals": residuals}
    outcome = redact_outcome(lem.Outcome.read({"value": 1, **outputs}))
    assert outcome.outputs["residuals"] is residuals
    assert (outcome.value, outcome.outputs["log"], outcome.outputs["path"]) == (1, [{"line": "using ***"}, 2], "***")
    assert redact_outcome(lem.Outcome.failed(SECRET, SECRET)) == lem.Outcome.failed("***", "***")
