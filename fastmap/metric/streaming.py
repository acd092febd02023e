"""The metric: batches in, a Result out.

`update` copies a batch into columns (pending.py). Every few tens of thousands of records, those go
through the engine, and only what matching decided is kept (parts.py). `compute` puts the images of
all parts in id order and hands the joined table to the same curves as `evaluate`.
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fastmap.engine.axes import Axis, as_ids
from fastmap.errors import InputError, shown, warn
from fastmap.evaluation import match_inputs
from fastmap.metric import state
from fastmap.metric.image_order import image_order
from fastmap.metric.parts import Part, class_axis, combined, join, packed
from fastmap.metric.pending import Pending, distinct
from fastmap.metric.settings import Settings, by_label, hierarchy_edges, labels_meant
from fastmap.metric.signs import Signs, check_label_types, signs_of, slips
from fastmap.protocols import describe, resolve
from fastmap.result import Legend, Result
from fastmap.rules import Protocol
from fastmap.tables import MOST_RECORDS, Id, Ids, Records
from fastmap.threads import thread_count

_SMALL_PART, _MOST_SMALL_PARTS = 4_000, 32  # Each part has a fixed cost in memory and in `compute`.
_JOINED_CLASSES = Ids(np.array([-1]))


def _two_images(id_: Id) -> InputError:
    return InputError(
        f"two different images have the image_id {shown(id_)}: their targets differ. Give each "
        "image its own id, or give none, and call reset() between epochs"
    )


class MeanAveragePrecision:
    """Detection mAP from batches of per-image dicts, with the same numbers as `evaluate`.

    Args:
        protocol: A name in `fastmap.PROTOCOLS`, or a `Protocol`.
        iou_type: "bbox", "segm" or "keypoints". The default is the protocol's, usually "bbox".
        box_format: "xyxy", "xywh" or "cxcywh".
        ground_truth_box_format: The targets' format, where it differs.
        class_names: A mapping from label to name, a list, or a file of names.
        class_frequencies: LVIS's "r", "c" or "f" for each class, in the same form.
        first_class_id: The label that the first entry of those lists stands for.
        class_hierarchy: A mapping from each class to its parents, or Open Images' JSON.
        image_ids: Only these images.
        category_ids: Only these classes, by label or name.
        threads: The default is this process's share of the CPUs. Results do not depend on it.
        **rules: Any rule of the protocol, such as `iou_thresholds` or `max_detections`.
    """

    __module__ = "fastmap"  # Pickles hold this name, and so must not name an inner module.

    def __init__(
        self,
        protocol: str | Protocol = "coco",
        iou_type: str | None = None,
        *,
        box_format: str = "xyxy",
        ground_truth_box_format: str | None = None,
        class_names: Any = None,
        class_frequencies: Mapping[Any, str] | Iterable[str] | None = None,
        first_class_id: int = 0,
        class_hierarchy: Any = None,
        image_ids: Iterable[Id] | None = None,
        category_ids: Iterable[Id] | None = None,
        threads: int | None = None,
        **rules: Any,
    ) -> None:
        if not hasattr(first_class_id, "__index__"):
            raise InputError(f"first_class_id must be a whole number, not {shown(first_class_id)}")
        names = by_label(class_names, "class_names", first_class_id)
        self._settings = Settings(
            resolve(protocol, iou_type, **rules),
            names,
            by_label(class_frequencies, "class_frequencies", first_class_id),
            hierarchy_edges(class_hierarchy, names),
            None if image_ids is None else as_ids(image_ids, "image_ids").tolist(),
            None if category_ids is None else labels_meant(category_ids, "category_ids", names),
            box_format,
            ground_truth_box_format or box_format,
            None if threads is None else thread_count(threads),
        )
        self.reset()

    @property
    def protocol(self) -> Protocol:
        return self._settings.protocol

    def reset(self) -> None:
        """Forget every image. Earlier results stay valid."""
        self._pending = Pending(self._settings)
        self._parts: list[Part] = []
        self._signs = Signs()
        self._target_digests: dict[Id, int] = {}

    def update(
        self, predictions: Sequence[Mapping[str, Any]], targets: Sequence[Mapping[str, Any]]
    ) -> None:
        """Add a batch: one dict of arrays, lists or tensors for each image, in both lists.

        Predictions have `labels`, `scores`, and `boxes`, `masks` or `keypoints`. Targets have no
        scores, and may have `image_id`, `iscrowd`, `area` and what other protocols read.

        Raises:
            InputError: The batch has no right answer. The metric is then as it was.
        """
        pending = self._pending
        first = len(pending.ids)
        try:
            due = pending.read(predictions, targets)
            new_digests = self._check_ids(first)
            if due:
                self._match()
        except BaseException:
            pending.rewind(first)
            raise
        self._target_digests.update(new_digests)

    def _check_ids(self, first: int) -> dict[Id, int]:
        """Refuse an id that comes again with other targets. Return the batch's digests by id."""
        pending, known = self._pending, self._target_digests
        new: dict[Id, int] = {}
        for id_, digest in zip(
            pending.ids[first:], pending.objects.digests_from(first), strict=True
        ):
            if id_ is None:
                if self._settings.image_ids is not None:
                    raise InputError("image_ids chooses images by id, so each needs an image_id")
            elif known.get(id_, digest) != digest or new.setdefault(id_, digest) != digest:
                raise _two_images(id_)
        return new

    def _records(self) -> tuple[Records, Records]:
        return self._pending.records()

    def _match(self) -> None:
        """Turn the pending images into a part."""
        pending, settings, protocol = self._pending, self._settings, self.protocol
        if not pending and self._parts:
            return
        objects, found = self._records()
        predicted, drawn = distinct(found.category_ids), distinct(objects.category_ids)
        subset = None if settings.category_ids is None else as_ids(settings.category_ids, "")
        truth = pending.ground_truth(objects, predicted | drawn)
        threads = thread_count(settings.threads)
        evaluation = match_inputs(truth, found, protocol, threads, category_ids=subset)
        part = Part(
            pending.ids.copy(),
            pending.digests(),
            np.array(pending.crowd_index or np.full(len(pending), np.nan), float),
            _JOINED_CLASSES if protocol.class_agnostic else evaluation.scope.categories.ids,
            packed(evaluation.table, protocol),
        )
        self._add([part], signs_of(evaluation, pending, predicted, drawn))
        pending.rewind(0)

    def _add(self, new_parts: list[Part], signs: Signs) -> None:
        parts = self._parts + new_parts
        large = len(parts)
        while large and len(parts[large - 1]) < _SMALL_PART:
            large -= 1
        if len(parts) - large > _MOST_SMALL_PARTS:
            parts[large:] = [combined(parts[large:], self.protocol)]
        self._parts, self._signs = parts, self._signs + signs

    def _settle(self) -> None:
        """Match what is pending, and give its buffers back."""
        self._match()
        self._pending = Pending(self._settings)

    def merge(self, other: "MeanAveragePrecision") -> "MeanAveragePrecision":
        """Add the images of a metric with the same options, and return this one."""
        if not isinstance(other, MeanAveragePrecision):
            raise InputError(f"merge takes a MeanAveragePrecision, not {shown(other)}")
        self._settings.check_same(other._settings)
        for id_, digest in other._target_digests.items():
            if self._target_digests.get(id_, digest) != digest:
                raise _two_images(id_)
        for metric in (self, other):
            if metric._pending:
                metric._settle()
        self._add(other._parts, other._signs)
        self._target_digests.update(other._target_digests)
        return self

    def gather(self, group: Any = None) -> "MeanAveragePrecision":
        """A new metric with the images of every rank of torch.distributed. All ranks must call it.

        Outside a process group, it holds this metric's images.
        """
        metrics: list[Any] = [self]
        distributed = sys.modules.get("torch.distributed")
        if distributed and distributed.is_available() and distributed.is_initialized():
            metrics *= distributed.get_world_size(group)
            distributed.all_gather_object(metrics, self, group)
        total = self._empty_copy()
        for metric in metrics:
            total.merge(metric)
        return total

    def _empty_copy(self) -> "MeanAveragePrecision":
        copy = object.__new__(type(self))
        copy._settings = self._settings
        copy.reset()
        return copy

    def compute(self) -> Result:
        """The result for the images so far. More may be added afterwards."""
        result = self._result()
        for note in result.warnings:
            warn(note)
        return result

    def _result(self) -> Result:
        self._settle()
        settings, protocol, parts, signs = self._settings, self.protocol, self._parts, self._signs
        check_label_types(signs)
        if sum(map(len, parts)) > MOST_RECORDS:
            raise InputError(f"the metric holds over {MOST_RECORDS:,} predictions, the limit")
        labels = {
            *signs.predicted,
            *signs.drawn,
            *settings.class_names,
            *settings.hierarchy_classes,
        }
        classes = class_axis(labels if settings.category_ids is None else {*settings.category_ids})
        images, image_ids, notes = image_order(parts, settings.image_ids)
        crowd_index = np.concatenate([part.crowd_index for part in parts])[images]
        if protocol.class_agnostic:
            classes = Axis(_JOINED_CLASSES)
            legend = Legend([-1], ["all"], None, crowd_index, image_ids)
        else:
            ids = classes.ids.tolist()
            names = [settings.class_names.get(label, str(label)) for label in ids]
            frequencies = [settings.class_frequencies.get(label, "") for label in ids]
            legend = Legend(
                ids, names, frequencies if any(frequencies) else None, crowd_index, image_ids
            )
        table = join(parts, images, classes, protocol)
        notes += slips(signs, settings)
        return Result(table, legend, protocol, thread_count(settings.threads), notes)

    def __getstate__(self) -> dict[str, Any]:
        if self._pending:
            self._settle()
        return state.save(self._settings, self._parts, self._signs)

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self._settings, self._parts, self._signs = state.load(saved)
        self._pending = Pending(self._settings)
        self._target_digests = {
            id_: digest
            for part in self._parts
            for id_, digest in zip(part.ids, part.digests[:, 1].tolist(), strict=True)
            if id_ is not None
        }

    def __repr__(self) -> str:
        images = len(self._pending) + sum(len(part.ids) for part in self._parts)
        return f"<MeanAveragePrecision of {describe(self.protocol)}: {images:,} images seen>"
