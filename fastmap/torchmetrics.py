"""torchmetrics' MeanAveragePrecision, with its options, result keys and numbers.

    from fastmap.torchmetrics import MeanAveragePrecision

This module needs torch and torchmetrics. Nothing else in fastmap imports it.
"""

import pickle
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torchmetrics import Metric
from torchmetrics.utilities.distributed import gather_all_tensors
from torchmetrics.utilities.exceptions import TorchMetricsUserError

import fastmap
from fastmap.averaging import class_means
from fastmap.boxes import to_xywh
from fastmap.errors import InputError, shown, warn
from fastmap.figures import headline
from fastmap.metric.arrays import as_array, as_dicts, from_tensor, on_host
from fastmap.result import Result
from fastmap.tables import Array

Batch = Sequence[dict[str, Any]]
Metrics = dict[tuple[str, str], fastmap.MeanAveragePrecision]  # By IoU type and average.
Ious = list[dict[str, dict[int, Array]]]  # By image, IoU type and class.

_SIZES = {"small": "s", "medium": "m", "large": "l"}


def _tensor(values: Any, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.tensor(np.nan_to_num(values, nan=-1), dtype=dtype)


def _mask_area(mask: Any) -> int:
    return int(fastmap.mask.area(mask) if isinstance(mask, dict) else np.count_nonzero(mask))


def _with_stated_areas(targets: Batch, from_masks: bool) -> Batch:
    """In torchmetrics an area of 0 is unstated, and boxes take their masks' if both are scored."""
    stated = []
    for target, area in zip(targets, on_host([each.get("area") for each in targets]), strict=True):
        area = None if area is None else as_array(area, "area").reshape(-1)
        if area is None or (area <= 0).any():
            fallback: Any = None if area is None else np.nan
            if from_masks and len(target.get("labels", ())):
                fallback = list(map(_mask_area, from_tensor(target["masks"])))
            area = fallback if area is None else np.where(area > 0, area, fallback)
        stated.append(target | {"area": area})
    return stated


def _as_one_class(images: Batch) -> Batch:
    return [image | {"labels": np.zeros(len(image.get("labels", ())), int)} for image in images]


class MeanAveragePrecision(Metric):
    """See torchmetrics' documentation for the options. `backend` has no effect."""

    is_differentiable = False
    higher_is_better = True
    full_state_update = False
    plot_lower_bound = 0.0
    plot_upper_bound = 1.0

    def __init__(
        self,
        box_format: str = "xyxy",
        iou_type: str | Sequence[str] = "bbox",
        iou_thresholds: list[float] | None = None,
        rec_thresholds: list[float] | None = None,
        max_detection_thresholds: list[int] | None = None,
        class_metrics: bool = False,
        extended_summary: bool = False,
        average: str = "macro",
        backend: str = "pycocotools",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.iou_type = (iou_type,) if isinstance(iou_type, str) else tuple(iou_type)
        for option, values, choices in (
            ("iou_type", self.iou_type or [()], ("bbox", "segm")),
            ("average", [average], ("macro", "micro")),
            ("backend", [backend], ("pycocotools", "faster_coco_eval")),
        ):
            if wrong := [value for value in values if value not in choices]:
                raise InputError(f"{option} is {shown(wrong[0])}; use {' or '.join(choices)}")
        self.box_format, self.average = box_format, average
        self.class_metrics, self.extended_summary = class_metrics, extended_summary
        # torchmetrics makes its thresholds in float32, which can move the third decimal of AP.
        self.iou_thresholds = iou_thresholds or torch.linspace(0.5, 0.95, 10).tolist()
        self.rec_thresholds = rec_thresholds or torch.linspace(0, 1, 101).tolist()
        self.max_detection_thresholds = sorted(max_detection_thresholds or [1, 10, 100])
        self._metrics: Metrics = self._empty_metrics()
        self._ious: Ious = []
        self._unsynced: tuple[Metrics, Ious] | None = None

    def _empty_metrics(self) -> Metrics:
        """Masks come first. A micro average still needs the classes, which macro keeps."""
        return {
            (iou_type, average): fastmap.MeanAveragePrecision(
                iou_type=iou_type,
                box_format=self.box_format,
                iou_thresholds=self.iou_thresholds,
                recall_thresholds=self.rec_thresholds,
                max_detections=self.max_detection_thresholds,
            )
            for iou_type in sorted(self.iou_type, reverse=True)
            for average in sorted({"macro", self.average})
        }

    def _feed(self, metrics: Metrics, preds: Any, target: Any) -> Ious:
        preds, target = as_dicts(preds, "preds"), as_dicts(target, "target")
        ious: Ious = [{} for _ in preds] if self.extended_summary else []
        for (iou_type, average), metric in metrics.items():
            from_masks = iou_type == "bbox" and "segm" in self.iou_type
            found, drawn = preds, _with_stated_areas(target, from_masks)
            if iou_type == "segm":  # So that a mask's own area decides its size range.
                found = [image | {"boxes": None} for image in found]
            if average == "micro":
                found, drawn = _as_one_class(found), _as_one_class(drawn)
            metric.update(found, drawn)
            for image, own in enumerate(ious if average == self.average else ()):
                own[iou_type] = self._image_ious(found[image], drawn[image], iou_type)
        return ious

    def _image_ious(
        self, prediction: dict[str, Any], target: dict[str, Any], iou_type: str
    ) -> dict[int, Array]:
        """For each class on both sides, the IoUs of its predictions, best first, and objects."""

        def column(image: dict[str, Any], key: str) -> Array:
            return np.ravel(from_tensor(image.get(key, [])))

        def shapes(image: dict[str, Any]) -> Any:
            if iou_type == "bbox":
                return to_xywh(column(image, "boxes").reshape(-1, 4).astype(float), self.box_format)
            pixels = np.asarray(from_tensor(image["masks"]))
            return fastmap.mask.encode(pixels.reshape(-1, *pixels.shape[-2:]).transpose(1, 2, 0))

        found, drawn = column(prediction, "labels"), column(target, "labels")
        if not (classes := np.intersect1d(found, drawn).tolist()):
            return {}
        crowd = (
            column(target, "iscrowd") != 0 if "iscrowd" in target else np.zeros(len(drawn), bool)
        )
        ious = fastmap.mask.iou(shapes(prediction), shapes(target), crowd.tolist())
        order = np.argsort(-column(prediction, "scores").astype(float), kind="stable")
        cap = self.max_detection_thresholds[-1]
        return {c: ious[order[found[order] == c][:cap]][:, drawn == c] for c in classes}

    def _add(self, metrics: Metrics, ious: Ious) -> None:
        for key, metric in self._metrics.items():
            metric.merge(metrics[key])
        self._ious += ious

    def update(self, preds: Batch, target: Batch) -> None:
        if len(self._metrics) == 1:
            self._ious += self._feed(self._metrics, preds, target)
        else:  # One metric may refuse a batch that another has taken.
            batch = self._empty_metrics()
            self._add(batch, self._feed(batch, preds, target))

    def forward(self, preds: Batch, target: Batch) -> dict[str, Any]:
        """Add a batch, and return the figures of that batch alone."""
        if self._is_synced:
            raise TorchMetricsUserError("call unsync() before adding to a synced metric")
        batch = self._empty_metrics()
        ious = self._feed(batch, preds, target)
        self._add(batch, ious)
        self._computed, self._update_count = None, self._update_count + 1
        if self.dist_sync_on_step and self.distributed_available_fn():
            batch, ious = self._gathered(batch, ious, self.dist_sync_fn, self.process_group)
        # A pattern that looks like a slip can hold in one batch by chance, so this never warns.
        results = {key: metric._result() for key, metric in batch.items()}
        self._forward_cache: Any = self._figures(results, ious)
        return self._forward_cache

    def compute(self) -> dict[str, Any]:
        results = {key: metric._result() for key, metric in self._metrics.items()}
        for note in dict.fromkeys(note for result in results.values() for note in result.warnings):
            warn(note)
        return self._figures(results, self._ious)

    def _figures(self, results: dict[tuple[str, str], Result], ious: Ious) -> dict[str, Any]:
        caps = self.max_detection_thresholds
        figures: dict[str, Any] = {}
        names = {"map": "AP", "map_50": "AP50", "map_75": "AP75"}
        names |= {f"map_{size}": f"AP{letter}" for size, letter in _SIZES.items()}
        names |= {f"mar_{cap}": f"AR{cap}" for cap in caps}
        names |= {f"mar_{size}": f"AR{letter}" for size, letter in _SIZES.items()}
        for iou_type in self.iou_type:
            result, by_class = results[iou_type, self.average], results[iou_type, "macro"]
            own: dict[str, Any] = {
                key: _tensor(result.summary[name]) for key, name in names.items()
            }
            if self.extended_summary:
                own["ious"] = {
                    (image, label): _tensor(each[iou_type][label])
                    if label in each[iou_type]
                    else []
                    for image, each in enumerate(ious)
                    for label in result.class_ids
                }
                for name in ("precision", "recall", "scores"):
                    own[name] = _tensor(getattr(result, name), torch.float64)
            wanted = {
                "map_per_class": headline(result.protocol),
                f"mar_{caps[-1]}_per_class": headline(result.protocol, measure="AR"),
            }
            means = class_means(by_class.curves, wanted.values()) if self.class_metrics else {}
            own |= {key: _tensor(means.get(figure, -1)).squeeze() for key, figure in wanted.items()}
            prefix = f"{iou_type}_" if len(self.iou_type) > 1 else ""
            figures |= {prefix + key: value for key, value in own.items()}
        return figures | {"classes": torch.tensor(by_class.class_ids, dtype=torch.int32).squeeze()}

    def reset(self) -> None:
        super().reset()
        self._metrics, self._ious, self._unsynced = self._empty_metrics(), [], None

    def merge_state(self, incoming_state: Any) -> None:
        if not isinstance(incoming_state, MeanAveragePrecision) or any(
            getattr(self, option) != getattr(incoming_state, option)
            for option in ("iou_type", "average", "extended_summary")
        ):
            raise InputError("merge_state takes a MeanAveragePrecision with the same options")
        self._add(incoming_state._metrics, incoming_state._ious)
        self._computed, self._update_count = None, self._update_count + incoming_state.update_count

    def _gathered(
        self, metrics: Metrics, ious: Ious, gather: Callable[..., Any] | None, group: Any
    ) -> tuple[Metrics, Ious]:
        states: list[Any] = [(metrics, ious)]
        if gather is None or gather is gather_all_tensors:  # The metric may be on any device.
            states *= torch.distributed.get_world_size(group)
            torch.distributed.all_gather_object(states, (metrics, ious), group)
        else:
            own = torch.frombuffer(bytearray(pickle.dumps(states[0])), dtype=torch.uint8)
            parts = gather(own.to(self.device), group=group)
            states = [pickle.loads(part.cpu().numpy().tobytes()) for part in parts]
        total = self._empty_metrics()
        for key, metric in total.items():
            for others, _ in states:
                metric.merge(others[key])
        return total, [image for _, others in states for image in others]

    def _sync_dist(self, dist_sync_fn: Any = None, process_group: Any = None) -> None:
        local = self._metrics, self._ious
        group = process_group or self.process_group
        self._metrics, self._ious = self._gathered(*local, dist_sync_fn, group)
        self._unsynced = local

    def unsync(self, should_unsync: bool = True) -> None:
        super().unsync(should_unsync)
        if should_unsync and self._unsynced:
            (self._metrics, self._ious), self._unsynced = self._unsynced, None

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        return self._plot(val, ax)
