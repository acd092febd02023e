"""torchmetrics' MeanAveragePrecision, with its options, result keys and numbers.

    from fastmap.torchmetrics import MeanAveragePrecision

This module needs torch and torchmetrics. Nothing else in fastmap imports it.
"""

import io
import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torchmetrics import Metric
from torchmetrics.utilities.distributed import gather_all_tensors
from torchmetrics.utilities.exceptions import TorchMetricsUserError

import fastmap
from fastmap.engine.averaging import class_means
from fastmap.errors import InputError, shown, warn
from fastmap.figures import headline
from fastmap.metric.arrays import as_dicts
from fastmap.metric.extras import Batch
from fastmap.metric.torchmetrics_rules import Micro, image_ious, with_stated_areas
from fastmap.result import Result
from fastmap.tables import Array

Metrics = dict[tuple[str, str], fastmap.MeanAveragePrecision]  # By IoU type and average.
Ious = list[dict[str, dict[int, Array]]]  # By image, IoU type and class.

_SIZES = {"small": "s", "medium": "m", "large": "l"}


def _tensor(values: Any, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.tensor(np.nan_to_num(values, nan=-1), dtype=dtype)


def _pickled(value: Any) -> torch.Tensor:
    return torch.frombuffer(bytearray(pickle.dumps(value)), dtype=torch.uint8)


def _bytes(tensor: torch.Tensor) -> bytes:
    return tensor.cpu().numpy().tobytes()


def _states_every_area(target: Batch) -> bool:
    """One look at the whole batch. Going through its images would cost as much as matching them."""
    with suppress(KeyError, TypeError, ValueError, RuntimeError):  # Not all are alike, or there.
        return torch.cat([image["area"] for image in target]).min().item() > 0
    return False


class _BuiltInsOnly(pickle.Unpickler):
    """A checkpoint that torch loaded as mere weights must not get to run code here."""

    def find_class(self, module: str, name: str) -> Any:
        raise InputError(f"the saved state is damaged: it names {shown(name)}")


_AVERAGES = {"macro": fastmap.MeanAveragePrecision, "micro": Micro}


class MeanAveragePrecision(Metric):
    """See torchmetrics' documentation for the options. `backend` has no effect."""

    is_differentiable = False
    higher_is_better = True
    full_state_update = False
    _update_count: int  # Kept by the base class.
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
        self._is_persistent = False

    def _empty_metrics(self) -> Metrics:
        """Masks come first. A micro average still needs the classes, which macro keeps."""
        return {
            (iou_type, average): _AVERAGES[average](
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
        cap, is_stated = self.max_detection_thresholds[-1], _states_every_area(target)
        for (iou_type, average), metric in metrics.items():
            from_masks = iou_type == "bbox" and "segm" in self.iou_type
            found, drawn = preds, target if is_stated else with_stated_areas(target, from_masks)
            if iou_type == "segm":  # So that a mask's own area decides its size range.
                found = [image | {"boxes": None} for image in found]
            metric.update(found, drawn)
            for image, own in enumerate(ious if average == self.average else ()):
                own[iou_type] = image_ious(
                    found[image], drawn[image], iou_type, self.box_format, cap, average == "micro"
                )
        return ious

    def _add(self, metrics: Metrics, ious: Ious) -> None:
        for key, metric in self._metrics.items():
            metric.merge(metrics[key])
        self._ious += ious

    def update(self, preds: Batch, target: Batch) -> None:
        if len(self._metrics) == 1:
            self._ious.extend(self._feed(self._metrics, preds, target))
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

    def persistent(self, mode: bool = False) -> None:
        self._is_persistent = mode

    def state_dict(
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """The state is a pickle in a tensor, since checkpoints may hold nothing but tensors."""
        destination = super().state_dict(destination, prefix, keep_vars)
        if self._is_persistent:
            states = [metric.__getstate__() for metric in self._metrics.values()]
            ious = [
                {
                    kind: {c: np.asarray(m).tolist() for c, m in own.items()}
                    for kind, own in image.items()
                }
                for image in self._ious
            ]
            destination[f"{prefix}matches"] = _pickled((states, ious, self._update_count))
        return destination

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any) -> None:
        if (saved := state_dict.pop(f"{prefix}matches", None)) is not None:
            states, ious, count = _BuiltInsOnly(io.BytesIO(_bytes(saved))).load()
            metrics = self._empty_metrics()
            if len(states) != len(metrics) or (ious and not self.extended_summary):
                raise InputError("the saved state is that of a metric with other options")
            for metric, state in zip(metrics.values(), states, strict=True):
                loaded = fastmap.MeanAveragePrecision()
                loaded.__setstate__(state)
                metric.merge(loaded)
            self._metrics, self._ious = metrics, ious
            self._computed, self._update_count = None, count
        super()._load_from_state_dict(state_dict, prefix, *others)

    def _gathered(
        self, metrics: Metrics, ious: Ious, gather: Callable[..., Any] | None, group: Any
    ) -> tuple[Metrics, Ious]:
        states: list[Any] = [(metrics, ious)]
        if gather is None or gather is gather_all_tensors:  # The metric may be on any device.
            states *= torch.distributed.get_world_size(group)
            torch.distributed.all_gather_object(states, (metrics, ious), group)
        else:
            parts = gather(_pickled(states[0]).to(self.device), group=group)
            states = [pickle.loads(_bytes(part)) for part in parts]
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
