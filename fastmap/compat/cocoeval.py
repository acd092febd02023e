"""`COCOeval` and `Params`, with the interface of pycocotools.cocoeval. See docs/pycocotools.md."""

import copy
import time
from collections import defaultdict
from functools import lru_cache
from typing import Any

import numpy as np

from fastmap.compat import mask as maskUtils
from fastmap.compat.accumulation import Arrays
from fastmap.compat.basics import Record, Talkative, hook, overrides
from fastmap.compat.cells import Keys
from fastmap.compat.evaluator import SIZES, Evaluator, defined_mean, lazy_entries, summary_line
from fastmap.compat.grid import Grid, numbers, sorted_ids
from fastmap.compat.stepwise import match_cell, overlaps, pose_similarities, ranked
from fastmap.errors import InputError, check_option
from fastmap.protocols import COCO, resolve
from fastmap.rules import Protocol

__all__ = ["COCOeval", "Params", "maskUtils"]

_protocol = lru_cache(16)(resolve)


def area_ranges(protocol: Protocol) -> tuple[list[list[float]], list[str]]:
    """The bounds and the labels. Clients use `str(range)` as a key, so the types matter."""
    ranges = protocol.area_ranges
    bounds = [[int(low), high if high > 1e9 else int(high)] for _, low, high in ranges]
    return bounds, [name for name, _, _ in ranges]


class Params:
    """What to evaluate. Change the attributes before `evaluate()`."""

    def __init__(self, iouType: str = "segm") -> None:
        check_option("iouType", iouType, ("bbox", "segm", "keypoints"))
        if iouType == "keypoints":
            self.setKpParams()
        else:
            self.setDetParams()
        self.iouType = iouType
        self.useSegm = None

    def _fm_follow(self, protocol: Protocol) -> None:
        self.imgIds: Any = []
        self.catIds: Any = []
        self.iouThrs = np.array(protocol.iou_thresholds)
        self.recThrs = np.array(protocol.recall_thresholds)
        self.maxDets = list(protocol.max_detections)
        self.areaRng, self.areaRngLbl = area_ranges(protocol)
        self.useCats = 1

    def setDetParams(self) -> None:
        self._fm_follow(COCO)

    def setKpParams(self) -> None:
        self._fm_follow(poses := _protocol(COCO, "keypoints"))
        self.kpt_oks_sigmas = np.array(poses.keypoint_sigmas)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Params":
        """Copying thousands of NumPy integers one by one would take as long as matching."""
        twin = copy.copy(self)
        for ids in (self.imgIds, self.catIds):
            if type(ids) is list:
                memo.setdefault(id(ids), ids.copy())
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin


def _grid(p: Any) -> Grid:
    return Grid.of(p.imgIds, p.catIds, p.useCats, p.areaRng, p.maxDets, p.iouThrs, p.recThrs)


class COCOeval(Evaluator, Talkative):
    """Call `evaluate()`, `accumulate()` and `summarize()`, and read `stats` or `eval`."""

    evalImgs = lazy_entries()

    _FM_KEYS = Keys(
        *("image_id", "category_id", "aRng", "maxDet", "dtIds", "gtIds"),
        *("dtMatches", "gtMatches", "dtScores", "gtIgnore", "dtIgnore"),
    )
    _FM_ENTRIES = "evalImgs"
    _FM_HOOKS = ("_prepare", "computeIoU", "computeOks", "evaluateImg")

    def __init__(
        self,
        cocoGt: Any = None,
        cocoDt: Any = None,
        iouType: str = "segm",
        *,
        verbose: bool | None = None,
    ) -> None:
        """`verbose=False` silences progress and the summary."""
        if verbose is not None:
            self.verbose = verbose
        self.cocoGt, self.cocoDt = cocoGt, cocoDt
        self.params = Params(iouType=iouType)
        self.evalImgs, self.eval, self.ious = defaultdict(list), {}, {}
        self._gts, self._dts = defaultdict(list), defaultdict(list)
        self._paramsEval: Any = {}
        self.stats: Any = []
        if cocoGt is not None:
            self.params.imgIds = _in_order(cocoGt.getImgIds())
            self.params.catIds = _in_order(cocoGt.getCatIds())

    def _fm_rules(self) -> Protocol:
        return COCO

    def _fm_iou_type(self) -> str:
        return self.params.iouType

    def _fm_base_protocol(self) -> Protocol:
        if (iou_type := self._fm_iou_type()) != "keypoints":
            return _protocol(self._fm_rules(), iou_type)
        sigmas = getattr(self.params, "kpt_oks_sigmas", None)
        rules = {} if sigmas is None else {"keypoint_sigmas": numbers(sigmas, "kpt_oks_sigmas")}
        return _protocol(self._fm_rules(), iou_type, **rules)

    @hook
    def _prepare(self) -> None:
        """Fill `_gts` and `_dts` with the dicts of each image and class."""
        grid, protocol = _grid(self.params), self._fm_base_protocol()
        self._gts, self._dts = self._fm_groups(self.cocoGt, self.cocoDt, grid, protocol)
        self.evalImgs, self.eval = defaultdict(list), {}

    def evaluate(self) -> None:
        """Match the detections of each image and class to its objects."""
        start, p = time.perf_counter(), self.params
        self._fm_say("Running per image evaluation...")
        if p.useSegm is not None:
            p.iouType = "segm" if p.useSegm == 1 else "bbox"
            self._fm_say(f"useSegm (deprecated) is not None. Running {p.iouType} evaluation")
        self._fm_say(f"Evaluate annotation type *{p.iouType}*")
        p.imgIds = sorted_ids(p.imgIds, "imgIds")
        if p.useCats:
            p.catIds = sorted_ids(p.catIds, "catIds")
        p.maxDets = sorted(p.maxDets)
        if self._fm_is_customised():
            self._fm_evaluate_stepwise()
        else:
            self._fm_evaluate_quickly(self.cocoGt, self.cocoDt, _grid(p), self._fm_base_protocol())
        self._paramsEval = copy.deepcopy(self.params)
        self._fm_say(f"DONE (t={time.perf_counter() - start:0.2f}s).")

    def _fm_evaluate_stepwise(self) -> None:
        if not (overrides(self, "_prepare", "computeIoU", "computeOks") or self._fm_has_own_iou()):
            # The shapes mean what they always do, so the engine's checks and warnings apply.
            grid, protocol = _grid(self.params), self._fm_base_protocol()
            self._fm_evaluate_quickly(self.cocoGt, self.cocoDt, grid, protocol)
        self._prepare()
        compare = self.computeOks if self._fm_iou_type() == "keypoints" else self.computeIoU
        self._fm_step_through(
            _grid(self.params), compare, self.evaluateImg, self.params.maxDets[-1]
        )

    def _fm_iou_function(self) -> Any:
        return maskUtils.iou

    def _fm_sides(self, image: Any, category: Any) -> tuple[list[Record], list[Record]]:
        if not self.params.useCats:
            return self._fm_joined(image, self.params.catIds)
        return self._gts.get((image, category), []), self._dts.get((image, category), [])

    @hook
    def computeIoU(self, imgId: Any, catId: Any) -> Any:
        """The IoUs of the best detections with the objects, or [] if either side is empty."""
        (objects, found), p = self._fm_sides(imgId, catId), self.params
        if not objects or not found:
            return []
        found = ranked(found, p.maxDets[-1])
        return overlaps(self._fm_iou_function(), found, objects, p.iouType, crowds=True)

    @hook
    def computeOks(self, imgId: Any, catId: Any) -> Any:
        """As `computeIoU`, with object keypoint similarity."""
        objects, found = self._fm_sides(imgId, catId)
        if not objects or not found:
            return []
        found = ranked(found, self.params.maxDets[-1])
        return pose_similarities(found, objects, self._fm_base_protocol())

    def _fm_excused(self, image: Any) -> Any:
        """The classes whose unmatched detections in an image are ignored."""
        return ()

    @hook
    def evaluateImg(self, imgId: Any, catId: Any, aRng: Any, maxDet: int) -> Record | None:
        """One entry of `evalImgs`, from `_gts`, `_dts` and `ious`."""
        objects, found = self._fm_sides(imgId, catId)
        if not objects and not found:
            return None
        ious, thresholds = self.ious[imgId, catId], self.params.iouThrs
        setting, found = (imgId, catId, aRng, maxDet), ranked(found, maxDet)
        excused = self._fm_excused(imgId)
        return match_cell(self._FM_KEYS, setting, found, objects, ious, thresholds, True, excused)

    def accumulate(self, p: Any = None) -> None:
        """Fill `eval` with the precision, recall and scores of each setting."""
        self._fm_say("Accumulating evaluation results...")
        start, p = time.perf_counter(), self.params if p is None else p
        self._fm_check_evaluated()
        if not self._paramsEval:
            raise InputError("after assigning evalImgs, assign _paramsEval a copy of params too")
        if not p.useCats:
            p.catIds = [-1]
        self._fm_accumulate(p, _grid(self._paramsEval), _grid(p))
        self._fm_say(f"DONE (t={time.perf_counter() - start:0.2f}s).")

    def _fm_with_arrays(self, fields: Record, arrays: Arrays) -> Record:
        names = ("precision", "recall", "scores")
        return {**fields, "counts": list(arrays[0].shape), **dict(zip(names, arrays, strict=True))}

    def _fm_report(
        self,
        is_precision: bool,
        cap: int,
        threshold: float | None = None,
        size: str = "all",
        *,
        classes: Any = None,
        ending: str = "",
    ) -> float:
        """Print one line of the summary, and return its figure."""
        p, figure = self.params, -1
        labels, caps = list(p.areaRngLbl), list(p.maxDets)
        if size in labels[: len(p.areaRng)] and cap in caps:
            values = self._fm_plane(
                is_precision, labels.index(size), caps.index(cap), classes=classes
            )
            figure = defined_mean(values, p.iouThrs, threshold)
        setting = f"area={size:>6} | maxDets={int(cap):>3} {ending}"
        self._fm_say(summary_line(is_precision, p.iouThrs, threshold, setting, figure))
        return figure

    def _fm_summary_lines(self) -> list[tuple[Any, ...]]:
        caps = list(self.params.maxDets)
        if self.params.iouType == "keypoints":
            cap = 20 if 20 in caps else max(caps)
            settings = [(None,), (0.5,), (0.75,), (None, "medium"), (None, "large")]
            return [(measure, cap, *setting) for measure in (True, False) for setting in settings]
        three = [*caps, caps[-1], caps[-1]][:3]
        return [
            (True, 100 if 100 in caps else max(caps)),
            *((True, three[2], threshold) for threshold in (0.5, 0.75)),
            *((True, three[2], None, size) for size in SIZES),
            *((False, cap) for cap in three),
            *((False, three[2], None, size) for size in SIZES),
        ]

    def _fm_check_accumulated(self) -> None:
        if not self._fm_has_accumulated():
            raise InputError("there is nothing to summarize; run accumulate() first")

    def summarize(self) -> None:
        """Print the usual figures and put them in `stats`."""
        self._fm_check_accumulated()
        self.stats = np.array([self._fm_report(*line) for line in self._fm_summary_lines()], float)

    def __str__(self) -> str:
        self.summarize()
        return ""


def _in_order(ids: Any) -> list[Any]:
    try:
        return sorted(ids)
    except TypeError:  # Numbers and strings together.
        return sorted_ids(ids, "the list of ids")
