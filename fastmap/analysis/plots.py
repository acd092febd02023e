"""Matplotlib plots. Each draws on `ax`, or on a new pyplot figure, and returns the axes."""

import math
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmap.analysis.breakdown import TOTALS, ErrorBreakdown
from fastmap.analysis.confusion import BACKGROUND, Confusion
from fastmap.analysis.intervals import class_aps
from fastmap.analysis.outcomes import check_result, class_position, threshold_row
from fastmap.analysis.thresholds import score_curve
from fastmap.curves import envelope
from fastmap.errors import InputError, printable, shown
from fastmap.figures import headline
from fastmap.result import Result
from fastmap.tables import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, PALE_BLUE, ORANGE, GREY = "#2563a8", "#a9c6e8", "#d9731a", "#7b8794"
MOST_NAMED_BARS = 100
_MOST_POINTS = 1500  # On one line; no screen shows more.
_LONGEST_LABEL = 22
_FARTHEST = 1e300  # Matplotlib overflows on a longer axis.
_AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # A "$" in a name is a dollar.


def optional_module(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(
            f"plots and reports need matplotlib and Jinja2, which the plot extra brings ({error})"
        ) from error


def similarity_name(result: Result) -> str:
    return "OKS" if result.protocol.iou_type == "keypoints" else "IoU"


def _axes(ax: "Axes | None", size: tuple[float, float] = (6, 4), grid: str = "both") -> "Axes":
    if ax is None:
        _, ax = optional_module("matplotlib.pyplot").subplots(figsize=size, layout="constrained")
    assert ax is not None
    ax.spines[["top", "right"]].set_visible(False)
    if grid:
        ax.grid(axis=grid, color="#e6e9ed", linewidth=0.8)  # type: ignore[arg-type]
    ax.set_axisbelow(True)
    return ax


def _label(name: str) -> str:
    """Shortened in the middle, since similar names differ at either end."""
    text = printable(name)
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 8]}…{text[-7:]}"


def _title(ax: "Axes", result: Result, category: str | int | None, row: int) -> None:
    name = "All classes pooled"
    if category is not None or len(result.class_names) == 1:
        name = _label(
            result.class_names[0 if category is None else class_position(result, category)]
        )
    threshold = result.protocol.iou_thresholds[row]
    ax.set_title(f"{name}, {similarity_name(result)} {threshold:.4g}", loc="left", **_AS_TEXT)


def _thinned(*columns: Array) -> Array:
    """Indexes spread evenly along the line that the columns draw, with both of its ends."""
    if len(columns[0]) <= _MOST_POINTS:
        return np.arange(len(columns[0]))
    steps = sum(np.abs(np.diff(np.nan_to_num(c), prepend=c[0])) / (np.ptp(c) or 1) for c in columns)
    travelled = np.cumsum(steps)
    stops = np.searchsorted(travelled, np.linspace(0, travelled[-1], _MOST_POINTS))
    return np.unique(np.append(stops, len(travelled) - 1))


def plot_precision_recall(
    result: Result,
    category: str | int | None = None,
    iou_threshold: float | None = None,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """The raw curve under its envelope, for one class or for all with their counts added up."""
    curve, ax = score_curve(result, category, iou_threshold), _axes(ax)
    if curve.objects and len(curve.scores):
        shown_points = _thinned(curve.recall, curve.precision)
        recall, best = curve.recall[shown_points], envelope(curve.precision)[shown_points]
        steps = np.append(0, recall), np.append(best[0], best)
        ax.fill_between(*steps, step="pre", color=PALE_BLUE, alpha=0.35, linewidth=0)
        ax.step(*steps, where="pre", color=PALE_BLUE, linewidth=4, label="envelope")
        marker = "." if len(recall) < 50 else ""
        raw = curve.precision[shown_points]
        ax.plot(recall, raw, color=BLUE, linewidth=1.1, marker=marker, label="raw")
        ax.legend(loc="lower left", frameon=False)
    ax.set(xlim=(0, 1.01), ylim=(0, 1.02), xlabel="recall", ylabel="precision")
    _title(ax, result, category, threshold_row(result, iou_threshold))
    return ax


def plot_f1(
    result: Result,
    category: str | int | None = None,
    iou_threshold: float | None = None,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """F1, precision and recall against the score threshold, with the best F1 marked."""
    curve, ax = score_curve(result, category, iou_threshold), _axes(ax)
    if curve.objects and len(curve.scores):
        scores = np.clip(curve.scores, -_FARTHEST, _FARTHEST)
        points = _thinned(scores, curve.precision, curve.recall)
        lines = ("F1", BLUE, 2.2), ("precision", ORANGE, 1.1), ("recall", GREY, 1.1)
        for name, colour, width in lines:
            values = getattr(curve, name.lower())[points]
            ax.step(scores[points], values, where="post", color=colour, lw=width, label=name)
        best = curve.f1.argmax()
        score, f1 = curve.scores[best], curve.f1[best]
        ax.plot(scores[best], f1, "o", color=BLUE, label=f"best F1 {f1:.3f} at {score:.3g}")
        ax.legend(loc="best", framealpha=0.8, edgecolor="none")
    ax.set(ylim=(0, 1.02), xlabel="score threshold")
    _title(ax, result, category, threshold_row(result, iou_threshold))
    return ax


def plot_class_ap(result: Result, *, ax: "Axes | None" = None) -> "Axes":
    """The AP of each class that has objects, best first. Over 100 classes go without names."""
    check_result(result)
    aps = [item for item in class_aps(result).items() if not math.isnan(item[1])]
    aps.sort(key=lambda item: -item[1])
    values, count, name = [value for _, value in aps], len(aps), next(iter(result.summary))
    ax = _axes(ax, (min(max(6, count * 0.15), 12), 4), grid="y")
    if count > MOST_NAMED_BARS:
        ax.stairs(values, np.arange(count + 1), fill=True, color=BLUE)
        ax.set(xlim=(0, count), xlabel=f"the {count:,} classes with objects, best first")
    else:
        ax.bar(range(count), values, color=BLUE)
        labels = [_label(class_name) for class_name, _ in aps]
        is_upright = count * max(map(len, labels), default=0) > 60
        size = 7.5 if count > 50 else 9
        ax.set_xticks(range(count), labels, rotation=90 * is_upright, size=size, **_AS_TEXT)
        margin = max(0.7, (6 - count) / 2)
        ax.set_xlim(-margin, count - 1 + margin)
    if count:
        ax.axhline(result.map, color=ORANGE, linewidth=1.3, label=f"mean {result.map:.3f}")
        ax.legend(loc="upper right", frameon=False)
    ax.set(ylim=(0, 1.02), ylabel=name)
    return ax


def plot_ap_by_iou(result: Result, *, ax: "Axes | None" = None) -> "Axes":
    """The mean AP at each of the protocol's thresholds, and the middle half of the classes."""
    check_result(result)
    figure, ax = headline(result.protocol), _axes(ax)
    samples = result.curves.average_precision(figure.area, figure.cap).samples
    order = np.argsort(result.protocol.iou_thresholds)
    if samples is not None and samples.size:
        thresholds, aps = np.array(result.protocol.iou_thresholds)[order], samples.mean(1)[order]
        marker = "o" if len(order) <= 30 else ""
        ax.plot(thresholds, aps.mean(axis=1), marker=marker, color=BLUE, lw=2.2, label="mean")
        if aps.shape[1] >= 4 and len(order) > 1:
            low, high = np.quantile(aps, [0.25, 0.75], axis=1)
            label = "middle half of the classes"
            ax.fill_between(thresholds, low, high, color=PALE_BLUE, alpha=0.5, lw=0, label=label)
            ax.legend(loc="best", frameon=False)
    ax.set(ylim=(0, 1.02), xlabel=f"{similarity_name(result)} threshold", ylabel="AP")
    return ax


def _condensed(confusion: Confusion, most_classes: int) -> tuple[Array, Sequence[str]]:
    """The matrix of the classes with most mix-ups; the others share a row and a column."""
    classes = len(confusion.class_names)
    if classes <= most_classes:
        return confusion.matrix, confusion.labels
    cells = confusion.mix_up_cells()
    objects = np.bincount(confusion.rows, confusion.counts, classes + 1)[:-1]
    wanted = np.append(
        np.transpose([confusion.rows[cells], confusion.columns[cells]]), np.argsort(-objects)
    )
    chosen = list(dict.fromkeys(wanted.tolist()))[:most_classes]
    places = np.append(np.full(classes, most_classes), most_classes + 1)
    places[chosen] = np.arange(most_classes)
    matrix = np.zeros((most_classes + 2,) * 2, np.int64)
    np.add.at(matrix, (places[confusion.rows], places[confusion.columns]), confusion.counts)
    others = f"{classes - most_classes:,} other" + "s" * (classes - most_classes > 1)
    return matrix, [*(confusion.class_names[k] for k in chosen), others, BACKGROUND]


def _short_count(count: int) -> str:
    if count < 1000:
        return str(count)
    if count < 9950:
        return f"{count / 1e3:.1f}k"
    return f"{count / 1e3:.0f}k" if count < 999_500 else f"{count / 1e6:.1f}M"


def plot_confusion(
    confusion: Confusion, most_classes: int = 14, *, ax: "Axes | None" = None
) -> "Axes":
    """Counts, shaded by their share of the row. Of many classes, those of the commonest mix-ups."""
    if not isinstance(confusion, Confusion):
        raise InputError("plot_confusion takes what confusion_matrix returns")
    if not isinstance(most_classes, (int, np.integer)) or most_classes < 1:
        raise InputError(
            f"most_classes must be a whole number from 1 up, not {shown(most_classes)}"
        )
    matrix, names = _condensed(confusion, most_classes)
    ax, size = _axes(ax, (7, 6.5), grid=""), len(names)
    # The root keeps a mix-up of a few percent visible beside the diagonal.
    shades = np.sqrt(matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1))
    ax.imshow(shades, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    for row, column in np.argwhere(matrix) if size <= 30 else ():
        count = matrix[row, column]
        colour = "white" if shades[row, column] > 0.6 else "#1c2733"
        text, points = (_short_count(count), 7.5) if size > 8 else (f"{count:,}", 9.0)
        ax.text(column, row, text, ha="center", va="center", color=colour, size=points)
    labels = [_label(name) for name in names]
    font = {"size": 9 if size <= 30 else 6, **_AS_TEXT}
    slant: dict[str, Any] = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if size > 3 else {}
    )
    ax.set_xticks(range(size), labels, **slant, **font)
    ax.set_yticks(range(size), labels, **font)
    ax.set(xlabel="predicted", ylabel="true")
    ax.spines[:].set_visible(False)
    return ax


def plot_errors(errors: ErrorBreakdown, *, ax: "Axes | None" = None) -> "Axes":
    """The AP lost to each kind of error, and to all false positives and all false negatives."""
    if not isinstance(errors, ErrorBreakdown):
        raise InputError("plot_errors takes what error_breakdown returns")
    ax, lost = _axes(ax, grid="x"), errors.lost
    places = [place + 0.5 * (kind in TOTALS) for place, kind in enumerate(lost)]
    colours = [GREY if kind in TOTALS else BLUE for kind in lost]
    widths = np.nan_to_num(list(lost.values()))
    labels = ["undefined" if math.isnan(value) else f"{value:.3f}" for value in lost.values()]
    ax.bar_label(ax.barh(places, widths, color=colours), labels, padding=3, size=9)
    ax.set_yticks(places, [f"all {kind}" if kind in TOTALS else kind for kind in lost])
    ax.set(xlim=(0, max(widths.max(), 0.01) * 1.15), ylim=(places[-1] + 0.7, -0.7))
    ax.set_xlabel(
        f"AP gained if put right, from {errors.ap:.3f} at threshold {errors.iou_threshold:.4g}"
    )
    return ax
