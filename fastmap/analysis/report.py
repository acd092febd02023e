"""One HTML page that explains a result, and needs neither a network nor other files."""

import base64
import io
import math
import os
import warnings
from collections.abc import Callable
from decimal import ROUND_FLOOR, Context
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np

from fastmap import __version__
from fastmap.analysis import plots
from fastmap.analysis.breakdown import ERROR_KINDS, error_breakdown
from fastmap.analysis.confusion import confusion_matrix
from fastmap.analysis.matches import image_counts
from fastmap.analysis.thresholds import OperatingPoints, at_threshold, best_f1
from fastmap.analysis.writing import FilePath, input_paths, write_text
from fastmap.errors import printable
from fastmap.protocols import describe
from fastmap.result import Result
from fastmap.text import threshold_text

_WORST_IMAGES = 10
_MIX_UPS = 16
_HALF, _FULL = (5.9, 3.7), (12.2, 3.7)  # Inches, so that text is about one size in all plots.
_STYLE = {
    "svg.fonttype": "none",  # The browser sets the text, in whichever font has its letters.
    "svg.hashsalt": "fastmap",  # The same result gives the same file.
    "axes.titlesize": 10,
    "axes.edgecolor": "#9aa5b1",
    "legend.fontsize": 9,
}


def _picture(plot: Callable[..., Any], size: tuple[float, float] = _HALF) -> str:
    """A plot as a data address. As an image, it can run no script and clash with no other's ids."""
    figure_type = plots.optional_module("matplotlib.figure").Figure
    with plots.optional_module("matplotlib.style").context(["default", _STYLE]):
        figure, svg = figure_type(figsize=size, layout="constrained"), io.BytesIO()
        plot(ax=figure.subplots())
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _figure_text(value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return "\N{EN DASH}" if math.isnan(value) else f"{value:.3f}"


def _score_text(result: Result, score: float) -> str:
    """A short decimal that keeps just the same detections, which a rounded one need not."""
    scores = result.curves.table.scores
    below = scores[scores < score].max(initial=-math.inf)
    cuts = (Context(digits, ROUND_FLOOR).create_decimal(repr(score)) for digits in range(3, 18))
    return repr(next((float(cut) for cut in cuts if float(cut) > below), score))


def _worst_images(counts: dict[str, Any]) -> list[dict[str, Any]]:
    mistakes = counts["fp"] + counts["fn"]
    worst = np.argsort(-mistakes, kind="stable")[:_WORST_IMAGES]
    columns = [column[worst[mistakes[worst] > 0]].tolist() for column in counts.values()]
    return [dict(zip(counts, row, strict=True)) for row in zip(*columns, strict=True)]


def _classes(result: Result, best: OperatingPoints, shared: OperatingPoints) -> dict[str, Any]:
    """The class table, weakest first. It has the AP figures, and the recall at the largest cap."""
    whole, figures = next(iter(result.figures.values())), result.figures
    columns = [
        name
        for name in next(iter(result.per_class.values()), ())
        if figures[name].measure == "AP"
        or (figures[name].area, figures[name].cap, figures[name].threshold)
        == (whole.area, whole.cap, None)
    ][:8]
    rows = [
        (name, [row[column] for column in columns], shared.per_class[name], best.per_class[name])
        for name, row in result.per_class.items()
    ]
    rows.sort(key=lambda row: (math.inf if math.isnan(row[1][0]) else row[1][0], -row[2].fn))
    return {"columns": columns, "rows": rows}


def _mistakes(result: Result, score: float | None, iou_threshold: float) -> dict[str, Any]:
    errors = error_breakdown(result, iou_threshold, min(0.1, iou_threshold))
    confusion = confusion_matrix(result, score, iou_threshold)
    side = 3.7 if len(result.class_names) < 6 else 5.6
    return {
        "errors": errors,
        "kinds": ERROR_KINDS,
        "errors_picture": _picture(partial(plots.plot_errors, errors)),
        "mix_ups": confusion.most_confused(_MIX_UPS),
        "confusion_picture": _picture(partial(plots.plot_confusion, confusion), (5.9, side)),
    }


def report_html(
    result: Result, title: str | None = None, iou_threshold: float | None = None
) -> str:
    """The page as text. Counts are taken at the score threshold with the best overall F1."""
    jinja = plots.optional_module("jinja2")
    best = best_f1(result, iou_threshold)
    threshold, found = best.iou_threshold, not math.isnan(best.overall.score_threshold)
    score = best.overall.score_threshold if found else -math.inf
    shared, counts = at_threshold(result, score, threshold), image_counts(result, score, threshold)
    evaluation = result.evaluation
    pictures = {
        "curve": _picture(partial(plots.plot_precision_recall, result, None, threshold)),
        "f1": _picture(partial(plots.plot_f1, result, None, threshold)),
    }
    if len(result.protocol.iou_thresholds) > 1:
        pictures["thresholds"] = _picture(partial(plots.plot_ap_by_iou, result))
    if len(result.class_names) > 1:
        pictures["classes"] = _picture(partial(plots.plot_class_ap, result), _FULL)

    environment = jinja.Environment(
        autoescape=True, undefined=jinja.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(figure=_figure_text, text=lambda value: printable(str(value)))
    template = files("fastmap.analysis").joinpath("templates/report.html").read_text("utf-8")
    return environment.from_string(template).render(
        title=title or "Detection report",
        version=__version__,
        result=result,
        protocol=describe(result.protocol),
        sources=[os.path.basename(os.path.abspath(path)) for path in input_paths(result)],
        similarity=plots.similarity_name(result),
        threshold_text=partial(threshold_text, result.protocol),
        at=f"{plots.similarity_name(result)} {threshold:.4g}",
        score=_score_text(result, score) if found else None,
        overall=shared.overall,
        image_count=len(counts["objects"]),
        detection_count=len(result.curves.table.scores),
        pictures=pictures,
        classes=_classes(result, best, shared),
        mistakes=evaluation and _mistakes(result, score, threshold),
        worst_images=_worst_images(counts),
    )


def write_report(
    result: Result, path: FilePath, title: str | None = None, iou_threshold: float | None = None
) -> None:
    """Write `report_html` to a file, which must not be one of the result's inputs."""
    write_text(report_html(result, title, iou_threshold), path, result)
