"""Evaluation of designs: in this process, in worker processes, on an executor, or by an external command."""

from lem_framework.evaluation.command import Command
from lem_framework.evaluation.pools import evaluate_design
from lem_framework.evaluation.signals import Terminated
from lem_framework.evaluation.workers import terminate_workers

__all__ = ["Command", "Terminated", "evaluate_design", "terminate_workers"]
