"""The result of a run."""

from lem_framework.result.explanation import DeferredPlugins
from lem_framework.result.result import Evaluation, Result, create_evaluation

__all__ = ["DeferredPlugins", "Evaluation", "Result", "create_evaluation"]
