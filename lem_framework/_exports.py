"""The public names of `lem_framework`, which imports this module on first attribute access."""

from lem_framework.api.least_squares import least_squares
from lem_framework.api.minimize import minimize
from lem_framework.api.optimize import optimize
from lem_framework.api.optimizer import Optimizer, SearchEnded
from lem_framework.api.scipy_adapter import scipy_method
from lem_framework.arrays import Design, Floats, Mask, Points, Rows
from lem_framework.engine.actions import ActionPriority, Procedure, Steps
from lem_framework.engine.explanation import (
    Explanation,
    FailureRule,
    Finding,
    FrontRule,
    GoodRule,
    Progress,
    Sensitivity,
    SharedCondition,
    Trend,
)
from lem_framework.engine.history import History
from lem_framework.engine.learning import Examples, Groups, Representation
from lem_framework.engine.margins import ConstraintMargin
from lem_framework.engine.replicates import PooledDesigns, Recommendation, pool_replicates
from lem_framework.engine.search import Action, Capabilities, Event, Search
from lem_framework.engine.slices import Slice
from lem_framework.engine.stopping import RestartDecision, StopReason
from lem_framework.errors import Infeasible, LemError, PluginError, ProblemError
from lem_framework.evaluation import Command
from lem_framework.hookspecs import hookimpl
from lem_framework.language import Hypothesis, Rule
from lem_framework.language.domains import Integer, Nominal, Ordinal, Real
from lem_framework.problem.features import Features
from lem_framework.problem.outcome import Outcome, Status
from lem_framework.problem.problem import Problem
from lem_framework.problem.region import Region, Soft
from lem_framework.problem.space import Space
from lem_framework.result import Evaluation, Result

__all__ = [
    "Action", "ActionPriority", "Capabilities", "Command", "ConstraintMargin", "Design", "Evaluation", "Event",
    "Examples", "Explanation", "FailureRule", "Features", "Finding", "Floats", "FrontRule", "GoodRule", "Groups",
    "History", "Hypothesis", "Infeasible", "Integer", "LemError", "Mask", "Nominal", "Optimizer", "Ordinal", "Outcome",
    "PluginError", "Points", "PooledDesigns", "Problem", "ProblemError", "Procedure", "Progress", "Real",
    "Recommendation", "Region", "Representation", "RestartDecision", "Result", "Rows", "Rule", "Search", "SearchEnded",
    "Sensitivity", "SharedCondition", "Slice", "Soft", "Space", "Status", "Steps", "StopReason", "Trend", "hookimpl",
    "least_squares", "minimize", "optimize", "pool_replicates", "scipy_method",
]  # fmt: skip
