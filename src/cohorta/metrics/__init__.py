"""Discrimination and accuracy of survival predictions. `docs/metrics.md` defines each figure."""

from cohorta.metrics.brier import brier_score, brier_summary, integrated_brier_score
from cohorta.metrics.c_index import antolini_concordance, concordance, concordance_summary, uno_concordance
from cohorta.metrics.clinical import calibration, calibration_groups, net_benefit
from cohorta.metrics.roc import auc, auc_summary

__all__ = [
    "antolini_concordance",
    "auc",
    "auc_summary",
    "brier_score",
    "brier_summary",
    "calibration",
    "calibration_groups",
    "concordance",
    "concordance_summary",
    "integrated_brier_score",
    "net_benefit",
    "uno_concordance",
]
