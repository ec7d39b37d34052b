"""Policy evaluation: from a call's effects to findings."""

from harnessd.evaluation.evaluator import PolicyEvaluator

__all__ = ["PolicyEvaluator"]
