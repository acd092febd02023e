"""The outcome of a detection evaluation."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastmap.curves import Curves
from fastmap.engine.averaging import class_means, means
from fastmap.engine.match_table import MatchTable
from fastmap.evaluation import Evaluation
from fastmap.figures import Figure, headline, summary_figures
from fastmap.protocols import describe
from fastmap.rules import Protocol
from fastmap.tables import Array, Id, Ids
from fastmap.text import Row, format_table, summary_rows

JSON_VERSION = 1


@dataclass(frozen=True)
class Legend:
    """What the class and image positions of a match table stand for."""

    category_ids: Sequence[Id]
    category_names: Sequence[str]
    frequencies: Sequence[str] | None = None
    crowd_index: Array | None = None
    image_ids: Ids | None = None

    @staticmethod
    def of(evaluation: Evaluation, protocol: Protocol) -> "Legend":
        truth, scope = evaluation.ground_truth, evaluation.scope
        crowd_index, listed = truth.images.crowd_index, truth.categories
        if crowd_index is not None:
            crowd_index = np.append(crowd_index, np.nan)[scope.images.rows(truth.images.ids)]
        if protocol.class_agnostic:
            return Legend([-1], ["all"], None, crowd_index, scope.images.ids)
        ids, rows = scope.categories.ids.tolist(), scope.categories.rows(listed.ids).tolist()
        names = [listed.names[r] if r >= 0 else str(id_) for id_, r in zip(ids, rows, strict=True)]
        frequencies = listed.frequencies and [listed.frequencies[r] if r >= 0 else "" for r in rows]
        return Legend(ids, names, frequencies, crowd_index, scope.images.ids)


def json_ready(value: Any) -> Any:
    """Nested values in JSON's own types, with None for what is not finite."""
    if isinstance(value, dict):
        return {key: json_ready(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [json_ready(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Result:
    """Figures are NaN where undefined. Per-class figures and curves are worked out when read."""

    def __init__(
        self,
        table: MatchTable,
        legend: Legend,
        protocol: Protocol,
        threads: int,
        warnings: Sequence[str] = (),
        evaluation: Evaluation | None = None,
    ) -> None:
        self.protocol, self.legend, self.warnings = protocol, legend, tuple(warnings)
        self.evaluation = evaluation
        self.curves = Curves(table, protocol, threads)
        self.figures = summary_figures(protocol)
        usual = [headline(protocol, threshold) for threshold in (None, 0.5, 0.75)]
        whole_set = [figure for figure in self.figures.values() if figure.crowd_index is None]
        values = means(self.curves, dict.fromkeys([*usual, *whole_set]), legend.frequencies)
        self.map, self.map50, self.map75 = (values[figure] for figure in usual)
        self.summary: dict[str, float] = {
            name: values[figure] if figure in values else self._at_crowding(figure)
            for name, figure in self.figures.items()
        }

    def _at_crowding(self, figure: Figure) -> float:
        """CrowdPose's AP over the images of one crowding level, which it rounds."""
        index = self.legend.crowd_index
        if index is None or figure.crowd_index is None:
            return math.nan
        low, high = figure.crowd_index
        table = self.curves.table.of_images(np.flatnonzero((low <= index) & (index < high)))
        return round(means(Curves(table, self.protocol, self.curves.threads), [figure])[figure], 4)

    @property
    def class_ids(self) -> list[Id]:
        """The classes in the order of every per-class axis."""
        return list(self.legend.category_ids)

    @cached_property
    def class_names(self) -> list[str]:
        """Their names. A name that several classes share is followed by the id."""
        uses = Counter(self.legend.category_names)
        return [
            name if uses[name] == 1 else f"{name} ({id_!r})"
            for name, id_ in zip(self.legend.category_names, self.class_ids, strict=True)
        ]

    @cached_property
    def per_class(self) -> dict[str, dict[str, float]]:
        """The summary's figures for each class, by name."""
        figures = {
            name: figure
            for name, figure in self.figures.items()
            if figure.frequency is None and figure.crowd_index is None
        }
        values = class_means(self.curves, figures.values())
        rows = np.transpose([values[figure] for figure in figures.values()]).tolist()
        return {
            name: dict(zip(figures, row, strict=True))
            for name, row in zip(self.class_names, rows, strict=True)
        }

    @cached_property
    def _arrays(self) -> tuple[Array, Array, Array]:
        return self.curves.arrays(undefined=math.nan)

    @property
    def precision(self) -> Array:
        """The envelope, by [IoU threshold, recall threshold, class, area range, cap]."""
        return self._arrays[0]

    @property
    def recall(self) -> Array:
        """The recall reached, by [IoU threshold, class, area range, cap]."""
        return self._arrays[1]

    @property
    def scores(self) -> Array:
        """The score at which each recall threshold is reached, indexed like `precision`."""
        return self._arrays[2]

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON types, with None where a figure is undefined."""
        return json_ready(
            {
                "version": JSON_VERSION,
                "protocol": self.protocol.name,
                "iou_type": self.protocol.iou_type,
                "map": self.map,
                "map50": self.map50,
                "map75": self.map75,
                "summary": self.summary,
                "per_class": self.per_class,
                "warnings": self.warnings,
                "rules": asdict(self.protocol),
            }
        )

    def table(self, per_class: bool = False) -> str:
        """The summary as text, and on request each class's figures."""
        parts = [describe(self.protocol)]
        parts.append(format_table(summary_rows(self.protocol, self.figures, self.summary)))
        if per_class and self.per_class:
            counts = self.curves.object_counts[headline(self.protocol).area].tolist()
            classes = zip(self.per_class.items(), counts, strict=True)
            rows: list[Row] = [(name, count, *row.values()) for (name, row), count in classes]
            header = ("class", "objects", *next(iter(self.per_class.values())))
            parts.append(format_table([header, *rows]))
        return "\n\n".join(parts)

    def __str__(self) -> str:
        return self.table()

    def __repr__(self) -> str:
        return f"<Result of {describe(self.protocol)}: map={self.map:.4f}>"
