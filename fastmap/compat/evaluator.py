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
from fastmap.compat.inputs import encode_masks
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
        run = evaluator._last_run()
        return run.cells.entries(run.grid.columns)

    return lazy(build)


def defined_mean(values: Array, thresholds: Any, threshold: float | None) -> Any:
    """The mean of the values other than -1, at one threshold or all; -1 if there is none."""
    if threshold is not None:
        values = values[np.abs(np.ravel(thresholds) - threshold) < THRESHOLD_TOLERANCE]
    defined = values[values > -1]
    return defined.mean() if len(defined) else -1


def summary_line(
    is_precision: bool, thresholds: Any, threshold: float | None, setting: str, figure: float
) -> str:
    title = "Average Precision  (AP)" if is_precision else "Average Recall     (AR)"
    span = np.ravel(thresholds)[[0, -1]] if threshold is None else [threshold]
    shown = ":".join(f"{value:0.2f}" for value in span)
    return f" {title} @[ IoU={shown:<9} | {setting}] = {figure:0.3f}"


class Evaluator(Versioned):
    _KEYS: Keys
    _ENTRIES: str  # The attribute that holds the per-image results.
    _HOOKS: tuple[str, ...]  # The steps of `evaluate()`.

    _run: Run | None = None
    _unbuilt: tuple[RunCurves, Record] | None = None  # What `eval` is to be made of.

    @lazy
    def eval(self) -> Record:
        if self._unbuilt is None:
            raise AttributeError("run accumulate() first")
        curves, fields = self._unbuilt
        built = vars(self).setdefault("eval", self._with_arrays(fields, curves.arrays()))
        self._unbuilt = None  # Only now, so that an interruption loses nothing.
        return built

    def _with_arrays(self, fields: Record, arrays: Arrays) -> Record:
        raise NotImplementedError

    def _last_run(self) -> Run:
        if self._run is None:
            raise AttributeError("run evaluate() first")
        return self._run

    @lazy
    def ious(self) -> dict[tuple[Any, Any], Any]:
        return self._last_run().similarities()

    @lazy
    def _gts(self) -> Groups:
        return self._run_groups[0]

    @lazy
    def _dts(self) -> Groups:
        return self._run_groups[1]

    @lazy
    def _run_groups(self) -> tuple[Groups, Groups]:
        run = self._last_run()
        return self._groups(*run.datasets, run.grid, run.protocol)

    def _to_mask(self, anns: list[Record], dataset: Any) -> None:
        encode_masks(dataset, anns)

    def _groups(
        self, truth: Any, results: Any, grid: Grid, protocol: Protocol
    ) -> tuple[Groups, Groups]:
        """The dicts of the objects and of the detections, by image and class."""
        with collector_paused():
            objects, found = (taking_part(side, grid, protocol) for side in (truth, results))
            if protocol.iou_type == "segm":
                self._to_mask(objects, truth)
                self._to_mask(found, results)
            flag_ignored(truth, objects, protocol)
            drawn, claimed = grouped(objects), grouped(found)
        if protocol.verified_only:
            for image, category in claimed.keys() - drawn.keys():
                if category not in truth.imgs[image].get("neg_category_ids", ()):
                    del claimed[image, category]
        return drawn, claimed

    def _joined(self, image: Any, categories: Any) -> tuple[list[Record], list[Record]]:
        """The objects and the detections of some classes in one image."""
        drawn, claimed = self._gts, self._dts
        cells = [(image, category) for category in categories]
        objects = [record for cell in cells for record in drawn.get(cell, ())]
        return objects, [record for cell in cells for record in claimed.get(cell, ())]

    def _iou_function(self) -> Any:
        """Clients replace the mask module's `iou`, or the module in the evaluator's namespace."""
        raise NotImplementedError

    def _has_own_iou(self) -> bool:
        return self._iou_function() is not iou

    def _is_customised(self) -> bool:
        is_hidden = hides(self, self._ENTRIES, "eval", "ious", "_gts", "_dts")
        return is_hidden or overrides(self, *self._HOOKS) or self._has_own_iou()

    def _step_through(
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
        setattr(self, self._ENTRIES, entries)

    def _evaluate_quickly(self, truth: Any, results: Any, grid: Grid, base: Protocol) -> None:
        if truth is None or results is None:
            raise InputError("evaluate() needs both the ground truth and the results")
        # Should this fail, nothing of an earlier run may pass for its outcome.
        self._run, self._unbuilt, self.eval = None, None, {}
        setattr(self, self._ENTRIES, defaultdict(list))
        self._run = Run(truth, results, grid, base, self._KEYS)
        for name in (self._ENTRIES, "ious", "_gts", "_dts", "_run_groups"):
            vars(self).pop(name, None)

    def _has_unread_entries(self) -> bool:
        is_plain = not hides(self, self._ENTRIES)
        return self._run is not None and is_plain and self._ENTRIES not in vars(self)

    def _check_evaluated(self) -> None:
        if not self._has_unread_entries():
            entries = getattr(self, self._ENTRIES)
            if isinstance(entries, dict) and not entries:
                raise InputError("there is nothing to accumulate; run evaluate() first")

    def _accumulate(self, params: Any, evaluated: Grid, wanted: Grid, **more: Any) -> None:
        date = datetime.datetime.now().strftime("%Y-%m-%d %H:%M:%S")
        fields = {"params": params, "counts": None, "date": date, **more}
        self._unbuilt, self.eval = None, {}
        if not self._has_unread_entries() or evaluated != self._last_run().grid:
            arrays = accumulate_entries(getattr(self, self._ENTRIES), self._KEYS, evaluated, wanted)
            self.eval = self._with_arrays(fields, arrays)
        elif (curves := RunCurves(self._last_run(), wanted)).has_planes and "eval" in vars(self):
            self._unbuilt = curves, fields
            del self.eval
        else:
            self.eval = self._with_arrays(fields, curves.arrays())

    def _unread_curves(self) -> RunCurves | None:
        return self._unbuilt[0] if self._unbuilt and "eval" not in vars(self) else None

    def _has_accumulated(self) -> bool:
        return bool(self._unread_curves() or self.eval)

    def _plane(self, is_precision: bool, area: int, *cap: int) -> Array:
        """The precision or recall of one area range, and of one cap where there are caps."""
        if curves := self._unread_curves():
            return curves.plane(is_precision, area, cap[0] if cap else 0)
        values = self.eval["precision" if is_precision else "recall"]
        return values[(..., area, *cap)]
