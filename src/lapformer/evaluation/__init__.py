"""Scoring masks against the truth."""

from lapformer.evaluation.comparison import Comparison
from lapformer.evaluation.results import CaseScores, Evaluation
from lapformer.evaluation.verbs import compare, evaluate

__all__ = ["CaseScores", "Comparison", "Evaluation", "compare", "evaluate"]
