"""What COCOeval and LVISEval have in common.

`evaluate()` normally makes a `Run` and nothing else. The attributes that hold the inner steps are
built from it when they are first read, and are ordinary attributes from then on.
"""

import datetime
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmap.compat.accumulation import Arrays, RunCurves, accumulate_entries
from fastmap.compat.basics import Record, Versioned, collector_paused, hides, lazy, overrides
from fastmap.compat.cells import Keys
from fastmap.compat.grid import Grid
from fastmap.compat.inputs import encode_masks, image_labels
from fastmap.compat.run import Run
from fastmap.compat.stepwise import Groups, flag_ignored, grouped, taking_part
from fastmap.errors import InputError
from fastmap.figures import THRESHOLD_TOLERANCE
from fastmap.kernels.mask_matrix import iou
from fastmap.rules import Protocol
from fastmap.tables import Array

SIZES = ("small", "medium", "large")


def lazy_entries() -> Any:
    def build(evaluator: "Evaluator") -> list[Any]:
        run = evaluator._fm_last_run()
        return run.cells.entries(run.grid.columns)

    return lazy(build)


def defined_mean(values: Array, thresholds: Any, threshold: float | None) -> Any:
    """The mean of the values other than -1, at one threshold or all; -1 if there is none."""
    if threshold is not None:
        values = values[np.abs(np.ravel(thresholds) - threshold) < THRESHOLD_TOLERANCE]
    values = values.ravel()
    defined = values if values.min(initial=0) > -1 else values[values > -1]
    return defined.mean() if len(defined) else -1


def summary_line(
    is_precision: bool, thresholds: Any, threshold: float | None, setting: str, figure: float
) -> str:
    title = "Average Precision  (AP)" if is_precision else "Average Recall     (AR)"
    span = np.ravel(thresholds)[[0, -1]] if threshold is None else [threshold]
    shown = ":".join(f"{value:0.2f}" for value in span)
    return f" {title} @[ IoU={shown:<9} | {setting}] = {figure:0.3f}"


class Evaluator(Versioned):
    _FM_KEYS: Keys
    _FM_ENTRIES: str  # The attribute that holds the per-image results.
    _FM_HOOKS: tuple[str, ...]  # The steps of `evaluate()`.

    _fm_run: Run | None = None
    _fm_unbuilt: tuple[RunCurves, Record] | None = None  # What `eval` is to be made of.

    @lazy
    def eval(self) -> Record:
        if self._fm_unbuilt is None:
            raise AttributeError("run accumulate() first")
        curves, fields = self._fm_unbuilt
        built = vars(self).setdefault("eval", self._fm_with_arrays(fields, curves.arrays()))
        self._fm_unbuilt = None  # Only now, so that an interruption loses nothing.
        return built

    def _fm_with_arrays(self, fields: Record, arrays: Arrays) -> Record:
        raise NotImplementedError

    def _fm_last_run(self) -> Run:
        if self._fm_run is None:
            raise AttributeError("run evaluate() first")
        return self._fm_run

    @lazy
    def ious(self) -> dict[tuple[Any, Any], Any]:
        return self._fm_last_run().similarities()

    @lazy
    def _gts(self) -> Groups:
        return self._fm_run_groups[0]

    @lazy
    def _dts(self) -> Groups:
        return self._fm_run_groups[1]

    @lazy
    def _fm_run_groups(self) -> tuple[Groups, Groups]:
        run = self._fm_last_run()
        return self._fm_groups(*run.datasets, run.grid, run.protocol)

    def _fm_encode_masks(self, anns: list[Record], dataset: Any) -> None:
        encode_masks(dataset, anns)

    def _fm_groups(
        self, truth: Any, results: Any, grid: Grid, protocol: Protocol
    ) -> tuple[Groups, Groups]:
        """The dicts of the objects and of the detections, by image and class."""
        with collector_paused():
            objects, found = (taking_part(side, grid, protocol) for side in (truth, results))
            if protocol.iou_type == "segm":
                self._fm_encode_masks(objects, truth)
                self._fm_encode_masks(found, results)
            flag_ignored(truth, objects, protocol)
            drawn, claimed = grouped(objects), grouped(found)
        if protocol.verified_only:
            images = image_labels(truth, grid.images)
            for image, category in claimed.keys() - drawn.keys():
                if category not in images[image].get("neg_category_ids", ()):
                    del claimed[image, category]
        return drawn, claimed

    def _fm_joined(self, image: Any, categories: Any) -> tuple[list[Record], list[Record]]:
        """The objects and the detections of some classes in one image."""
        drawn, claimed = self._gts, self._dts
        cells = [(image, category) for category in categories]
        objects = [record for cell in cells for record in drawn.get(cell, ())]
        return objects, [record for cell in cells for record in claimed.get(cell, ())]

    def _fm_iou_function(self) -> Any:
        """Clients replace the mask module's `iou`, or the module in the evaluator's namespace."""
        raise NotImplementedError

    def _fm_has_own_iou(self) -> bool:
        return self._fm_iou_function() is not iou

    def _fm_is_customised(self) -> bool:
        is_hidden = hides(self, self._FM_ENTRIES, "eval", "ious", "_gts", "_dts")
        return is_hidden or overrides(self, *self._FM_HOOKS) or self._fm_has_own_iou()

    def _fm_step_through(
        self, grid: Grid, compare: Callable[..., Any], match: Callable[..., Any], *cap: int
    ) -> None:
        images, columns = grid.images, grid.columns
        self.ious = {
            (image, column): compare(image, column) for image in images for column in columns
        }
        entries = [
            match(image, column, area_range, *cap)
            for column in columns
            for area_range in grid.area_ranges
            for image in images
        ]
        setattr(self, self._FM_ENTRIES, entries)

    def _fm_evaluate_quickly(self, truth: Any, results: Any, grid: Grid, base: Protocol) -> None:
        if truth is None or results is None:
            raise InputError("evaluate() needs both the ground truth and the results")
        # Should this fail, nothing of an earlier run may pass for its outcome.
        self._fm_run, self._fm_unbuilt, self.eval = None, None, {}
        setattr(self, self._FM_ENTRIES, defaultdict(list))
        self._fm_run = Run(truth, results, grid, base, self._FM_KEYS)
        for name in (self._FM_ENTRIES, "ious", "_gts", "_dts", "_fm_run_groups"):
            vars(self).pop(name, None)

    def _fm_has_unread_entries(self) -> bool:
        is_plain = not hides(self, self._FM_ENTRIES)
        return self._fm_run is not None and is_plain and self._FM_ENTRIES not in vars(self)

    def _fm_check_evaluated(self) -> None:
        if not self._fm_has_unread_entries():
            entries = getattr(self, self._FM_ENTRIES)
            if isinstance(entries, dict) and not entries:
                raise InputError("there is nothing to accumulate; run evaluate() first")

    def _fm_accumulate(self, params: Any, evaluated: Grid, wanted: Grid, **more: Any) -> None:
        date = datetime.datetime.now().strftime("%Y-%m-%d %H:%M:%S")
        fields = {"params": params, "counts": None, "date": date, **more}
        self._fm_unbuilt, self.eval = None, {}
        if not self._fm_has_unread_entries() or evaluated != self._fm_last_run().grid:
            arrays = accumulate_entries(
                getattr(self, self._FM_ENTRIES), self._FM_KEYS, evaluated, wanted
            )
            self.eval = self._fm_with_arrays(fields, arrays)
        elif (curves := RunCurves(self._fm_last_run(), wanted)).has_planes and "eval" in vars(self):
            self._fm_unbuilt = curves, fields
            del self.eval
        else:
            self.eval = self._fm_with_arrays(fields, curves.arrays())

    def _fm_unread_curves(self) -> RunCurves | None:
        return self._fm_unbuilt[0] if self._fm_unbuilt and "eval" not in vars(self) else None

    def _fm_has_accumulated(self) -> bool:
        return bool(self._fm_unread_curves() or self.eval)

    def _fm_plane(self, is_precision: bool, area: int, *cap: int, classes: Any = None) -> Array:
        """The values to average for one area range, one cap if there are caps, and some classes."""
        if curves := self._fm_unread_curves():
            return curves.plane(is_precision, area, cap[0] if cap else 0, classes)
        values = self.eval["precision" if is_precision else "recall"][(..., area, *cap)]
        return values if classes is None else values[..., classes]
