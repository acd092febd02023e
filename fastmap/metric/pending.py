"""The images that have been read and checked, and wait to be matched together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastmap.engine.advice import looks_normalised
from fastmap.engine.axes import as_id, as_ids
from fastmap.engine.geometry.extents import first_row
from fastmap.engine.geometry.masks import concatenate_masks
from fastmap.errors import InputError, shown
from fastmap.kernels.batches import PADDING_LABEL, Collector, Column, Form
from fastmap.metric.arrays import Vocabulary, as_dicts, tidy
from fastmap.metric.extras import Batch, mask_areas, read_image_labels, read_masks, read_singles
from fastmap.metric.settings import Settings
from fastmap.tables import Array, Categories, GroundTruth, Id, Ids, Images, Labels, Masks, Records

# Enough to repay the engine's fixed cost, and few enough to stay in the processor's cache.
RECORDS_AT_ONCE = {"bbox": 50_000, "segm": 8_000, "keypoints": 8_000}
# Batches below this cannot add up to the engine's limit on pairs before they are matched.
_FEW_PAIRS = 2**24
_SIDES = ("predictions", "targets")
_LABEL_KEYS = ("pos_category_ids", "neg_category_ids", "not_exhaustive_category_ids")


@dataclass(frozen=True)
class _BatchRecords(Records):
    """Images are numbered for the engine, and those numbers would mean nothing in a message."""

    def place(self, row: int) -> str:
        assert self.locate
        return self.locate(row)


def _collectors(settings: Settings) -> tuple[Collector, Collector]:
    protocol = settings.protocol
    sides = []
    for box_format in (settings.box_format, settings.ground_truth_box_format):
        columns = [
            Column("labels", Form.LABEL, 1, True),
            Column("boxes", Form[box_format.upper()], 4, protocol.iou_type == "bbox", True),
        ]
        if protocol.iou_type == "keypoints":
            columns.append(
                Column("keypoints", Form.NUMBER, 3 * len(protocol.keypoint_sigmas), True, True)
            )
        sides.append(columns)
    sides[0].append(Column("scores", Form.NUMBER, 1, True, digested=True))
    sides[1].append(Column("area", Form.AREA))
    sides[1] += [Column(key, Form.FLAG) for key in ("iscrowd", "difficult", "ignore")]
    if protocol.iou_type == "keypoints":
        sides[1].append(Column("num_keypoints", Form.FLAG))
    return Collector(sides[0], any_size=True), Collector(sides[1], any_size=False)


def _image_ids(predictions: Batch, targets: Batch) -> list[Id | None]:
    ids = read_singles(targets, "targets", "image_id", as_id)
    for prediction in predictions:
        if "image_id" in prediction:
            break
    else:
        return ids
    for place, own in enumerate(read_singles(predictions, "predictions", "image_id", as_id)):
        if ids[place] is None:
            ids[place] = own
        elif own not in (None, ids[place]):
            raise InputError(
                f"predictions[{place}] has image_id {shown(own)}, but targets[{place}] has "
                f"{shown(ids[place])}; both lists must be in one order"
            )
    return ids


def _empty(records: Records) -> Array:
    """Flags for the boxes without width and height, and for the empty masks that have no box."""
    sizes = np.full((len(records), 2), np.nan) if records.boxes is None else records.boxes[:, 2:]
    empty = (sizes[:, 0] <= 0) & (sizes[:, 1] <= 0)
    if records.masks is not None and (boxless := np.isnan(sizes).all(axis=1)).any():
        empty |= boxless & (mask_areas(records.masks, records.place) == 0)
    return empty


def distinct(labels: Ids) -> set[Id]:
    codes = labels.codes
    if len(codes) and codes.min() >= 0 and codes.max() < 2**16:  # Counting beats sorting.
        return set(Ids(np.flatnonzero(np.bincount(codes)), labels.values).tolist())
    return set(Ids(np.unique(codes), labels.values).tolist())


class Pending:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.detections, self.objects = _collectors(settings)
        self.ids: list[Id | None] = []
        self.crowd_index: list[float | None] = []
        self._masks: tuple[list[Masks], list[Masks]] = [], []
        self._image_labels: dict[str, list[Array | None]] = {key: [] for key in _LABEL_KEYS}
        self._places: list[int] = []  # Each image's place in its batch.
        self._vocabulary = Vocabulary()
        self._tidy = [partial(tidy, name, self._vocabulary) for name in _SIDES]
        self._limit = RECORDS_AT_ONCE[settings.protocol.iou_type]

    def __len__(self) -> int:
        return len(self.ids)

    def rewind(self, images: int) -> None:
        self.detections.rewind(images)
        self.objects.rewind(images)
        lists: list[Any] = [self.ids, self.crowd_index, self._places, *self._masks]
        for items in (*lists, *self._image_labels.values()):
            del items[images:]

    def read(self, predictions: Any, targets: Any) -> bool:
        """Add a batch, and say whether to match now. After an error, `rewind`.

        Only the engine judges values. A batch that it might refuse is matched at once, so that the
        refusal comes from the `update` that brought it.
        """
        predictions, targets = as_dicts(predictions, "predictions"), as_dicts(targets, "targets")
        if len(predictions) != len(targets):
            raise InputError(
                f"there are predictions for {len(predictions)} images, but targets for "
                f"{len(targets)}; give one dict for each image in both lists"
            )
        found, drawn, protocol = self.detections, self.objects, self.settings.protocol
        first, found_before, drawn_before = len(self.ids), found.rows, drawn.rows
        plain = found.read(predictions, self._tidy[0]) & drawn.read(targets, self._tidy[1])
        self.ids += _image_ids(predictions, targets)
        self._places += range(len(targets))
        if protocol.iou_type == "segm":
            self._read_masks(predictions, targets, first)
        elif protocol.iou_type == "keypoints":
            plain &= all(each.get("boxes") is not None for each in targets)
        if protocol.verified_only:
            for key, lists in self._image_labels.items():
                lists += read_image_labels(targets, key, self._vocabulary)
        if protocol.figures == "crowdpose":
            self.crowd_index += read_singles(targets, "targets", "crowd_index", _as_number)
        if protocol.inclusive_corners:
            plain &= not looks_normalised(drawn.columns[1].array[: drawn.rows])
        return (
            not plain
            or found.rows + drawn.rows + len(self.ids) >= self._limit
            or (found.rows - found_before) * (drawn.rows - drawn_before) > _FEW_PAIRS
        )

    def _read_masks(self, predictions: Batch, targets: Batch, first: int) -> None:
        """A mask is digested by its area, which neither its encoding nor a wider canvas changes."""
        sides = self.detections, self.objects
        counts = [np.diff(side.starts[first : len(self) + 1]) for side in sides]
        read_masks(predictions, targets, counts, self.settings.threads, self._masks)
        for name, side, masks in zip(_SIDES, sides, self._masks, strict=True):
            place = partial(self._row_name, name, side, side.starts[first])
            # Joining has a fixed cost, which batches of one image would feel.
            batch = masks[first] if len(targets) == 1 else concatenate_masks(masks[first:])
            side.add_to_digests(first, mask_areas(batch, place))

    def _row_name(self, name: str, side: Collector, first_row: int, row: int) -> str:
        starts = side.starts[: len(self) + 1] - first_row
        image = int(np.searchsorted(starts, row, side="right")) - 1
        return f"{self.image_name(name, image)}, row {row - starts[image]}"

    def _labels(self, codes: Array) -> Ids:
        if not self._vocabulary.labels:
            return Ids(codes)
        used, places = np.unique(codes, return_inverse=True)
        return Ids(places, [self._vocabulary.labels.get(code, code) for code in used.tolist()])

    def image_name(self, name: str, image: int) -> str:
        own = "" if self.ids[image] is None else f" (image {shown(self.ids[image])})"
        return f"{name}[{self._places[image]}]{own}"

    def _records(self, name: str, side: Collector, masks: Sequence[Masks]) -> Records:
        starts = side.starts[: len(self) + 1]
        given = {each.key: each.array[: side.rows] for each in side.columns if each.used}

        def numbers(key: str) -> Array | None:
            return given[key][:, 0] if key in given else None

        def flags(key: str) -> Array | None:
            return np.abs(given[key][:, 0]) > 0 if key in given else None

        labels, boxes, poses = side.columns[0].array[: side.rows, 0], given.get("boxes"), None
        if "keypoints" in given:
            poses = given["keypoints"].reshape(side.rows, given["keypoints"].shape[1] // 3, 3)
        records: Records = _BatchRecords(
            name,
            Ids(np.repeat(np.arange(len(self), dtype=np.int32), np.diff(starts))),
            self._labels(labels),
            boxes=boxes,
            scores=numbers("scores"),
            areas=numbers("area"),
            crowd=flags("iscrowd"),
            difficult=flags("difficult"),
            ignore=flags("ignore"),
            masks=concatenate_masks(masks) if masks else None,
            keypoints=poses,
            keypoint_counts=numbers("num_keypoints"),
            locate=partial(self._row_name, name, side, 0),
        )
        if labels.min(initial=0) <= PADDING_LABEL and (labels == PADDING_LABEL).any():
            records = records.take(np.flatnonzero((labels != PADDING_LABEL) | ~_empty(records)))
        return records

    def records(self) -> tuple[Records, Records]:
        """Objects and detections, as views that the next `read` overwrites."""
        objects = self._records("targets", self.objects, self._masks[1])
        found = self._records("predictions", self.detections, self._masks[0])
        boxes = objects.boxes
        if boxes is not None and (row := first_row((boxes[:, 2:] < 0).any(axis=1))) is not None:
            raise objects.error(
                row,
                f"the box has a negative width or height, {shown(boxes[row, 2:])}, when read as "
                f"{self.settings.ground_truth_box_format}; check box_format",
            )
        if self.settings.protocol.iou_type != "bbox" and found.boxes is not None:
            # The engine would let the first row decide for all, and that depends on the batching.
            with np.errstate(invalid="ignore", over="ignore"):
                areas = np.maximum(found.boxes[:, 2:], 0).prod(axis=1)
            found = replace(found, areas=np.minimum(areas, np.finfo(float).max))
        return objects, found

    def _pairs(self, key: str) -> Labels | None:
        lists = {i: codes for i, codes in enumerate(self._image_labels[key]) if codes is not None}
        if not lists:
            return None
        images = np.repeat(list(lists), list(map(len, lists.values())))
        return Labels(Ids(images), self._labels(np.concatenate(list(lists.values()))))

    def ground_truth(self, objects: Records, classes: set[Id]) -> GroundTruth:
        listed = as_ids(classes | self.settings.hierarchy_classes, "labels")
        categories = Categories(listed, [], parents=self.settings.class_hierarchy)
        images = Images(Ids(np.arange(len(self))))
        present, absent, not_exhaustive = map(self._pairs, _LABEL_KEYS)
        return GroundTruth(images, categories, objects, present, absent, not_exhaustive)

    def digests(self) -> Array:
        """For each image, a number that tells its predictions apart, and one for its targets."""
        sides = self.detections, self.objects
        return np.array([side.digests_from(0) for side in sides], np.uint64).T.copy()


def _as_number(value: Any, name: str) -> float:
    if not isinstance(value, int | float):
        raise InputError(f"{name} must be a number, not {shown(value)}")
    return float(value)
