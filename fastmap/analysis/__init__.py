"""Explains a result from the matches that it already holds. See docs/analysis.md.

A plain evaluation never imports this package, and matplotlib and Jinja2 load only when drawing.
"""

from fastmap.analysis.breakdown import ErrorBreakdown, error_breakdown
from fastmap.analysis.comparison import Change, Comparison, compare
from fastmap.analysis.confusion import Confusion, confusion_matrix
from fastmap.analysis.export import flat_dict, write_csv
from fastmap.analysis.intervals import Bootstrap, Estimate, bootstrap
from fastmap.analysis.matches import detection_matches, image_counts, missed_objects
from fastmap.analysis.plots import (
    plot_ap_by_iou,
    plot_class_ap,
    plot_confusion,
    plot_errors,
    plot_f1,
    plot_precision_recall,
)
from fastmap.analysis.report import report_html, write_report
from fastmap.analysis.subsetting import subsets
from fastmap.analysis.thresholds import (
    OperatingPoint,
    OperatingPoints,
    ScoreCurve,
    at_threshold,
    best_f1,
    score_curve,
)

__all__ = [
    "Bootstrap",
    "Change",
    "Comparison",
    "Confusion",
    "ErrorBreakdown",
    "Estimate",
    "OperatingPoint",
    "OperatingPoints",
    "ScoreCurve",
    "at_threshold",
    "best_f1",
    "bootstrap",
    "compare",
    "confusion_matrix",
    "detection_matches",
    "error_breakdown",
    "flat_dict",
    "image_counts",
    "missed_objects",
    "plot_ap_by_iou",
    "plot_class_ap",
    "plot_confusion",
    "plot_errors",
    "plot_f1",
    "plot_precision_recall",
    "report_html",
    "score_curve",
    "subsets",
    "write_csv",
    "write_report",
]
