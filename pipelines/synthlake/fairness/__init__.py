"""Gaps between groups, and a classifier that narrows them."""

from synthlake.evaluation.groups import GroupMetrics
from synthlake.fairness.classifier import FairClassifier
from synthlake.fairness.metrics import group_metrics

__all__ = ["FairClassifier", "GroupMetrics", "group_metrics"]
