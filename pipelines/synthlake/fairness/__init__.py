"""Gaps between groups, and a classifier that narrows them."""

from synthlake.fairness.classifier import FairClassifier
from synthlake.fairness.metrics import group_metrics
from synthlake.measures.groups import GroupMetrics

__all__ = ["FairClassifier", "GroupMetrics", "group_metrics"]
