"""Figures as plain-text tables."""

import math
from collections.abc import Mapping, Sequence
from unicodedata import combining, east_asian_width

from fastmap.errors import printable
from fastmap.figures import Figure
from fastmap.rules import Protocol

Row = Sequence[str | float]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if combining(c) else 1 + (east_asian_width(c) in "WF") for c in text)


def _text(cell: str | float) -> str:
    if isinstance(cell, str):
        return printable(cell)
    if isinstance(cell, int):
        return f"{cell:,}"
    return "-" if math.isnan(cell) else f"{cell:.4f}"


def format_table(rows: Sequence[Row]) -> str:
    """A header and rows, with text aligned left and numbers right. NaN is a dash."""
    texts = [[_text(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*texts, strict=True)]
    is_text = [isinstance(cell, str) for cell in rows[-1]]

    def line(row: list[str]) -> str:
        pads = (" " * (width - _width(text)) for text, width in zip(row, widths, strict=True))
        cells = zip(row, pads, is_text, strict=True)
        return "  ".join(text + pad if left else pad + text for text, pad, left in cells).rstrip()

    return "\n".join(map(line, [texts[0], ["-" * width for width in widths], *texts[1:]]))


def threshold_text(protocol: Protocol, threshold: float | None = None) -> str:
    values = protocol.iou_thresholds if threshold is None else (threshold,)
    ends = sorted({min(values), max(values)})
    return ":".join(f"{end:.2f}" if abs(end - round(end, 2)) < 1e-6 else f"{end:g}" for end in ends)


def summary_rows(
    protocol: Protocol, figures: Mapping[str, Figure], values: Mapping[str, float]
) -> list[Row]:
    rows: list[Row] = [
        ("figure", "value", "OKS" if protocol.iou_type == "keypoints" else "IoU", "area", "cap")
    ]
    for name, figure in figures.items():
        area = protocol.area_ranges[figure.area][0]
        cap = "none" if figure.cap is None else str(figure.cap)
        rows.append((name, values[name], threshold_text(protocol, figure.threshold), area, cap))
    return rows if protocol.max_detections else [row[:-1] for row in rows]
