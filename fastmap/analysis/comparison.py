"""Whether one detector beats another: the bootstrap of their difference on the same images."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastmap.analysis.intervals import (
    Settings,
    chosen_figures,
    class_aps,
    enough_images,
    estimates,
    resample,
)
from fastmap.analysis.outcomes import check_result, image_count
from fastmap.errors import InputError
from fastmap.protocols import describe, differing_rules
from fastmap.result import JSON_VERSION, Result, json_ready
from fastmap.rules import Protocol
from fastmap.tables import Array
from fastmap.text import Row, format_table


class Change(NamedTuple):
    """A figure in both results, and B minus A with its confidence interval."""

    a: float
    b: float
    difference: float
    low: float
    high: float

    @property
    def significant(self) -> bool:
        """Whether the interval leaves out 0."""
        return self.low > 0 or self.high < 0


def _rows(label: str, changes: dict[str, Change]) -> list[Row]:
    rows: list[Row] = [(label, "A", "B", "B - A", "low", "high", "")]
    return rows + [(name, *row, "*" * row.significant) for name, row in changes.items()]


@dataclass(frozen=True)
class Comparison:
    protocol: Protocol = field(repr=False)
    settings: Settings
    summary: dict[str, Change]
    per_class: dict[str, Change] = field(repr=False)  # The AP of each class that has objects.
    samples: dict[str, Array] = field(repr=False, compare=False)  # B minus A, by resample.

    @property
    def map(self) -> Change:
        return next(iter(self.summary.values()))

    @property
    def difference(self) -> float:
        return self.map.difference

    @property
    def interval(self) -> tuple[float, float]:
        return self.map.low, self.map.high

    @property
    def significant(self) -> bool:
        return self.map.significant

    def moved_most(self, count: int = 10) -> dict[str, Change]:
        """The classes whose AP changed most, either way. Those too rare to judge come last."""
        moved = [item for item in self.per_class.items() if item[1].difference]
        moved.sort(key=lambda item: (math.isnan(item[1].low), -abs(item[1].difference)))
        return dict(moved[:count])

    def verdict(self) -> str:
        name, change = next(iter(self.summary.items()))
        if math.isnan(change.difference):
            return f"{name} is undefined, since there is no object to find."
        if math.isnan(change.low):
            return f"Too few images or resamples to judge: {name} {change.difference:+.4f}."
        finding = "The difference is within what the choice of images can explain"
        if change.significant:
            finding = "B is better than A" if change.difference > 0 else "B is worse than A"
        elif not any(change[2:]):
            finding = "A and B score the same"
        interval = f"from {change.low:+.4f} to {change.high:+.4f}"
        return f"{finding}: {name} {change.difference:+.4f}, {interval}."

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON types, with None where a figure is undefined."""

        def entry(change: Change) -> dict[str, Any]:
            return {**change._asdict(), "significant": change.significant}

        return json_ready(
            {
                "version": JSON_VERSION,
                "protocol": self.protocol.name,
                "iou_type": self.protocol.iou_type,
                **vars(self.settings),
                "map": entry(self.map),
                "summary": {name: entry(change) for name, change in self.summary.items()},
                "per_class": {name: entry(change) for name, change in self.per_class.items()},
                "moved_most": list(self.moved_most()),
            }
        )

    def table(self, classes: int = 10) -> str:
        """The summary as text, with that many of the classes that moved most."""
        parts = [f"{describe(self.protocol)}\n{self.settings}; * leaves out 0"]
        parts.append(format_table(_rows("figure", self.summary)))
        if len(self.per_class) > 1 and (moved := self.moved_most(classes)):
            parts.append(format_table(_rows("moved most", moved)))
        return "\n\n".join([*parts, self.verdict()])

    def __str__(self) -> str:
        return self.table()


def _scored_classes(result: Result) -> Array:
    """The positions of the classes that have objects, in an order that both results share."""
    ids, present = result.class_ids, np.unique(result.curves.table.objects.categories).tolist()
    return np.array(sorted(present, key=lambda k: (isinstance(ids[k], str), ids[k])), np.intp)


def _objects(result: Result) -> list[Any]:
    """The ground truth as matching saw it, whatever the order of each image's objects."""
    objects, classes = result.curves.table.objects, _scored_classes(result)
    turns = np.zeros(result.curves.table.category_count, np.int64)
    turns[classes] = np.arange(len(classes))
    codes = (turns[objects.categories] * 256 + objects.bands) * 256 + objects.kinds
    sums = np.append([0], np.cumsum(codes))[objects.starts]
    ids = result.class_ids
    return [[ids[k] for k in classes.tolist()], objects.starts.tolist(), sums.tolist()]


def _check_paired(a: Result, b: Result) -> None:
    check_result(a, "a")
    check_result(b, "b")
    if rules := differing_rules(a.protocol, b.protocol):
        raise InputError(f"the two results follow different rules: {', '.join(rules)}")
    first, second = a.legend.image_ids, b.legend.image_ids
    both_have_ids = first is not None and second is not None
    if image_count(a) != image_count(b) or (first and second and first.tolist() != second.tolist()):
        raise InputError(
            f"the two results cover different images ({image_count(a):,} and {image_count(b):,}); "
            "evaluate both on the same ones"
        )
    if _objects(a) != _objects(b):
        raise InputError(
            "the two results have different objects; evaluate both against the same ground truth"
            + ("" if both_have_ids else ", with the images in the same order")
        )


def _changes(
    names: Iterable[str],
    a: Iterable[float],
    b: Iterable[float],
    samples: Array,
    usable: Array,
    confidence: float,
) -> dict[str, Change]:
    pairs = dict(zip(names, zip(a, b, strict=True), strict=True))
    differences = {name: second - first for name, (first, second) in pairs.items()}
    spread = estimates(differences, samples, usable, confidence, paired=True)
    return {name: Change(*pair, *spread[name]) for name, pair in pairs.items()}


def compare(
    a: Result,
    b: Result,
    resamples: int = 1000,
    *,
    seed: int = 0,
    confidence: float = 0.95,
    figures: Iterable[str] | None = None,
) -> Comparison:
    """B minus A for each figure and class, with intervals from resampling both on the same images.

    Args:
        a, b: Results under one protocol against one ground truth; `a` is the baseline.
        figures: Names in `a.summary`; by default all. Fewer take less time.

    Raises:
        InputError: The results differ in their rules, images or objects.
    """
    _check_paired(a, b)
    settings, chosen = Settings(resamples, seed, confidence), chosen_figures(a, figures)
    (means_a, classes_a), (means_b, classes_b) = resample([a, b], chosen, settings)
    usable, usable_classes = enough_images(a, chosen.values(), settings.confidence)
    values_a, values_b = ([result.summary[name] for name in chosen] for result in (a, b))
    summary = _changes(chosen, values_a, values_b, means_b - means_a, usable, settings.confidence)

    in_a, in_b = _scored_classes(a), _scored_classes(b)
    aps_a, aps_b = (np.array(list(class_aps(result).values())) for result in (a, b))
    defined = ~np.isnan(aps_a[in_a])
    in_a, in_b = in_a[defined], in_b[defined]
    per_class = _changes(
        [a.class_names[k] for k in in_a.tolist()],
        aps_a[in_a].tolist(),
        aps_b[in_b].tolist(),
        classes_b[:, in_b] - classes_a[:, in_a],
        usable_classes[in_a],
        settings.confidence,
    )
    samples = dict(zip(chosen, (means_b - means_a).T, strict=True))
    return Comparison(a.protocol, settings, summary, per_class, samples)
