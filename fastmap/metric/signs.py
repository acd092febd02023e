"""Likely slips in the input, judged over everything that the metric has seen.

The engine's own notes describe one part. A pattern may hold there by chance, and a true one would
be repeated for every part, so the metric keeps a little evidence and draws conclusions last.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from fastmap.engine.advice import doubled_positions, input_slips, unheeded_ignores
from fastmap.engine.scope import place_inputs
from fastmap.errors import InputError, shown
from fastmap.evaluation import Evaluation
from fastmap.metric.pending import Pending
from fastmap.metric.settings import Settings
from fastmap.tables import Array, Categories, GroundTruth, Id, Ids, Images, Labels, Records

_SAMPLE = 256
_FEWEST_CLASSES = 3  # Fewer can look shifted by chance.
_TALLIED = {
    "negative": (
        "the box has a negative width or height. Such boxes ({count:,} in all) are empty, so they "
        "count as false positives. If there are many, check box_format."
    ),
    "ignore": (
        "the {protocol} protocol has no ignore flag, so the {count:,} objects that carry it count. "
        "Set iscrowd on them, or give honour_ignore=True."
    ),
    "doubled": (
        "every prediction has a duplicate ({count:,} such images), and duplicates are false "
        "positives."
    ),
}


def _sample(boxes: Array | None) -> Array:
    return np.empty((0, 4)) if boxes is None else boxes[:: len(boxes) // _SAMPLE + 1].copy()


@dataclass(frozen=True)
class Signs:
    predicted: set[Id] = field(default_factory=set)  # Labels.
    drawn: set[Id] = field(default_factory=set)
    predicted_boxes: Array = field(default_factory=lambda: _sample(None))
    drawn_boxes: Array = field(default_factory=lambda: _sample(None))
    has_image_labels: bool = False
    tallies: dict[str, tuple[int, str]] = field(default_factory=dict)  # A count and a first place.

    def __add__(self, other: "Signs") -> "Signs":
        tallies = other.tallies | {
            topic: (count + other.tallies.get(topic, (0,))[0], place)
            for topic, (count, place) in self.tallies.items()
        }
        return Signs(
            self.predicted | other.predicted,
            self.drawn | other.drawn,
            _sample(np.concatenate([self.predicted_boxes, other.predicted_boxes])),
            _sample(np.concatenate([self.drawn_boxes, other.drawn_boxes])),
            self.has_image_labels or other.has_image_labels,
            tallies,
        )


def signs_of(evaluation: Evaluation, pending: Pending, predicted: set[Id], drawn: set[Id]) -> Signs:
    truth, found = evaluation.ground_truth, evaluation.detections
    tallies = {}
    if evaluation.notes:
        boxes = np.empty((0, 4)) if found.boxes is None else found.boxes
        negative = (boxes[:, 2] < 0) | (boxes[:, 3] < 0)
        ignored = unheeded_ignores(truth.objects, pending.settings.protocol)
        for topic, records, flags in (
            ("negative", found, negative),
            ("ignore", truth.objects, ignored),
        ):
            if flags.any():
                tallies[topic] = int(flags.sum()), records.place(int(flags.argmax()))
        doubled = doubled_positions(
            evaluation.shapes.detection_boxes, evaluation.table, evaluation.scope
        )
        if len(doubled):
            tallies["doubled"] = len(doubled), pending.image_name("predictions", doubled[0])
    has_labels = truth.present is not None or truth.absent is not None
    samples = _sample(found.boxes), _sample(truth.objects.boxes)
    return Signs(predicted, drawn, *samples, has_labels, tallies)


def check_label_types(signs: Signs) -> None:
    predicted, drawn = (set(map(type, labels)) for labels in (signs.predicted, signs.drawn))
    if predicted and drawn and predicted.isdisjoint(drawn):
        raise InputError(
            f"predictions have labels such as {shown(min(signs.predicted))}, but targets such as "
            f"{shown(min(signs.drawn))}; use integers in both, or strings in both"
        )


def _sample_slips(signs: Signs, settings: Settings) -> Iterator[str]:
    """What the engine says of the sampled boxes, as one image with one class."""

    def records(name: str, boxes: Array) -> Records:
        zeros = Ids(np.zeros(len(boxes), np.int64))
        return Records(name, zeros, zeros, boxes)

    zero = Ids(np.zeros(1, np.int64))
    truth = GroundTruth(Images(zero), Categories(zero, []), records("targets", signs.drawn_boxes))
    if signs.has_image_labels or not signs.drawn:
        truth = replace(truth, absent=Labels(zero, zero))
    found = records("predictions", signs.predicted_boxes)
    yield from input_slips(truth, found, place_inputs(truth, found, 1, []), settings.protocol)


def slips(signs: Signs, settings: Settings) -> Iterator[str]:
    for topic, template in _TALLIED.items():
        if topic in signs.tallies:
            count, place = signs.tallies[topic]
            yield f"{place}: {template.format(count=count, protocol=settings.protocol.name)}"
    yield from _sample_slips(signs, settings)
    if settings.class_hierarchy and signs.drawn and not signs.drawn & settings.hierarchy_classes:
        yield (
            f"class_hierarchy has classes such as {shown(settings.class_hierarchy[0][0])}, but no "
            "target has any of them. Say which label each stands for with class_names."
        )
    numbers = {label for label in signs.predicted if isinstance(label, int)}
    if len(signs.drawn) >= _FEWEST_CLASSES and not settings.protocol.class_agnostic:
        for shift in (1, -1):
            if {label + shift for label in numbers} == signs.drawn:
                yield (
                    f"predictions have the labels {shown(sorted(numbers))}, and targets "
                    f"{shown(sorted(signs.drawn, key=int))}. They look shifted by one."
                )
