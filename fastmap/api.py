"""`fastmap.evaluate`: read both inputs, match them, and average."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from fastmap.engine.axes import Axis, as_ids
from fastmap.engine.geometry.extents import first_row
from fastmap.errors import InputError, shown, warn
from fastmap.evaluation import match_inputs
from fastmap.formats.loading import InputOptions, load
from fastmap.protocols import resolve, without_sizes
from fastmap.result import Legend, Result
from fastmap.rules import Protocol
from fastmap.tables import GroundTruth, Id, Ids, Records
from fastmap.threads import thread_count

_INPUT_OPTIONS = frozenset(field.name for field in fields(InputOptions))


def split_options(options: dict[str, Any]) -> tuple[InputOptions, dict[str, Any]]:
    """The options that describe the inputs, and the rest, which are rules."""
    about_inputs = {name: options[name] for name in options.keys() & _INPUT_OPTIONS}
    rules = {name: options[name] for name in options.keys() - _INPUT_OPTIONS}
    return InputOptions(**about_inputs), rules


def chosen_ids(
    given: Iterable[Id] | None, option: str, listed: Ids, names: Iterable[str] | None
) -> Ids | None:
    """The listed ids that a subset names: by id, by name, or by id as text."""
    if given is None:
        return None
    ids, axis = as_ids(given, option), Axis(listed)
    if ids.values is not None:
        known = listed.tolist()
        meanings: dict[Id, list[Id]] = {str(id_): [id_] for id_ in known}
        by_name: dict[Id, list[Id]] = {}
        for name, id_ in zip(names or (), known, strict=False):
            by_name.setdefault(name, []).append(id_)
        meanings |= by_name | {id_: [id_] for id_ in known}
        ids = as_ids([id_ for text in ids.tolist() for id_ in meanings.get(text, [text])], option)
    if (row := first_row(axis.positions(ids) < 0)) is not None:
        raise InputError(f"{option} holds {shown(ids.at(row))}, which the ground truth lacks")
    return ids


def evaluate_tables(
    truth: GroundTruth,
    detections: Records,
    protocol: Protocol,
    threads: int,
    image_ids: Iterable[Id] | None = None,
    category_ids: Iterable[Id] | None = None,
) -> Result:
    images = chosen_ids(image_ids, "image_ids", truth.images.ids, truth.images.names)
    classes = chosen_ids(category_ids, "category_ids", truth.categories.ids, truth.categories.names)
    if truth.in_fractions:
        protocol = without_sizes(protocol)
    evaluation = match_inputs(truth, detections, protocol, threads, images, classes)
    for note in evaluation.notes:
        warn(note)
    legend = Legend.of(evaluation, protocol)
    return Result(evaluation.table, legend, protocol, threads, evaluation.notes, evaluation)


def evaluate(
    ground_truth: Any,
    detections: Any,
    protocol: str | Protocol = "coco",
    iou_type: str | None = None,
    *,
    image_ids: Iterable[Id] | None = None,
    category_ids: Iterable[Id] | None = None,
    threads: int | None = None,
    **options: Any,
) -> Result:
    """Evaluate detections against ground truth. Neither input is changed.

    Args:
        ground_truth: A path, parsed COCO JSON, or a mapping of columns.
        detections: The same, or an N x 7 array of image id, x, y, width, height, score, class id.
        protocol: A name in `fastmap.PROTOCOLS`, or a `Protocol`.
        iou_type: "bbox", "segm" or "keypoints". The default is the protocol's, usually "bbox".
        image_ids: Only these images, by id or file name.
        category_ids: Only these classes, by id or name.
        threads: The default is this process's share of the CPUs. Results do not depend on it.
        **options: Any rule of the protocol, such as `iou_thresholds`, `max_detections`,
            `area_ranges`, `class_agnostic` or `keypoint_sigmas`; and what the inputs do not say
            about themselves, such as `box_format`.

    Raises:
        InputError: The input has no right answer. Likely slips give an `InputWarning`.
    """
    about_inputs, rules = split_options(options)
    protocol, threads = resolve(protocol, iou_type, **rules), thread_count(threads)
    truth, found = load(ground_truth, detections, protocol.iou_type, about_inputs, threads)
    return evaluate_tables(truth, found, protocol, threads, image_ids, category_ids)
