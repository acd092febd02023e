"""A result for spreadsheets and experiment loggers."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fastmap.analysis.outcomes import check_result
from fastmap.analysis.thresholds import OperatingPoint, best_f1
from fastmap.analysis.writing import FilePath, write_text
from fastmap.errors import InputError, printable, shown
from fastmap.result import Result


def flat_dict(result: Result, prefix: str = "", per_class: bool = True) -> dict[str, float]:
    """The summary, and each class's AP as "AP/name". Undefined figures are left out."""
    check_result(result)
    values = dict(result.summary)
    headline = next(iter(values))
    if per_class:
        values |= {f"{headline}/{name}": row[headline] for name, row in result.per_class.items()}
    return {prefix + name: value for name, value in values.items() if not math.isnan(value)}


def _cell(value: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        return ""
    if not isinstance(value, str):
        return value
    text = value if value.isprintable() else printable(value)
    # A spreadsheet would run such text as a formula, and takes the apostrophe to mean text.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _class_rows(result: Result) -> list[Sequence[Any]]:
    points = best_f1(result)

    def row(name: str, id_: Any, figures: Mapping[str, float], point: OperatingPoint) -> list[Any]:
        values = (figures.get(figure, math.nan) for figure in result.summary)
        return [name, id_, point.tp + point.fn, *values, *vars(point).values()]

    classes = zip(result.class_names, result.class_ids, strict=True)
    return [
        ["class", "class_id", "objects", *result.summary, *vars(points.overall)],
        row("overall", "", result.summary, points.overall),
        *(row(name, id_, result.per_class[name], points.per_class[name]) for name, id_ in classes),
    ]


def write_csv(table: Result | Mapping[str, Any], path: FilePath) -> None:
    """Write a result's figures and best-F1 point, overall and by class; or a mapping of columns."""
    rows: Iterable[Sequence[Any]]
    if isinstance(table, Mapping):
        columns = [c.tolist() if hasattr(c, "tolist") else c for c in table.values()]
        if len(set(map(len, columns))) > 1:
            raise InputError(f"the columns differ in length: {shown(list(map(len, columns)))}")
        rows, result = [list(table), *zip(*columns, strict=True)], None
    else:
        check_result(table, "table")
        rows, result = _class_rows(table), table
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    write_text(text.getvalue(), path, result)
