"""`LVISEval`, with the interface of the lvis package. See docs/pycocotools.md."""

import logging
import os
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastmap.compat import mask as mask_utils
from fastmap.compat.accumulation import Arrays
from fastmap.compat.basics import Record, hook, lazy
from fastmap.compat.cells import Keys
from fastmap.compat.cocoeval import area_ranges
from fastmap.compat.evaluator import SIZES, Evaluator, defined_mean, lazy_entries, summary_line
from fastmap.compat.grid import Grid, sorted_ids
from fastmap.compat.inputs import encode_masks, has_own_lookup, image_labels
from fastmap.compat.lvis import LVIS, LVISResults
from fastmap.compat.run import Run
from fastmap.compat.stepwise import match_cell, overlaps, ranked
from fastmap.errors import InputError, shown
from fastmap.kernels.lazy_dicts import lazy_dict
from fastmap.protocols import LVIS as LVIS_RULES
from fastmap.protocols import resolve
from fastmap.rules import Protocol

__all__ = ["LVISEval", "Params", "mask_utils"]

_KEYS = Keys(
    *("image_id", "category_id", "area_rng", None, "dt_ids", "gt_ids"),
    *("dt_matches", "gt_matches", "dt_scores", "gt_ignore", "dt_ignore"),
)


class Params:
    """What to evaluate. `max_dets` only names figures: `LVISResults` applies the cap."""

    def __init__(self, iou_type: str) -> None:
        self.img_ids: Any = []
        self.cat_ids: Any = []
        self.iou_thrs = np.array(LVIS_RULES.iou_thresholds)
        self.rec_thrs = np.array(LVIS_RULES.recall_thresholds)
        self.max_dets = LVIS_RULES.max_per_image
        self.area_rng, self.area_rng_lbl = area_ranges(LVIS_RULES)
        self.use_cats = 1
        self.img_count_lbl = ["r", "c", "f"]
        self.iou_type = iou_type


def frequency_groups(truth: Any, categories: Any, labels: Sequence[str]) -> list[list[int]]:
    """For each frequency label, the positions of its classes."""
    by_id = truth.cats
    if has_own_lookup(truth, "load_cats"):
        known = [id_ for id_ in categories if id_ in by_id]
        by_id = dict(zip(known, truth.load_cats(known), strict=False))
    frequencies = [by_id.get(id_, {}).get("frequency") for id_ in categories]
    return [[at for at, own in enumerate(frequencies) if own == label] for label in labels]


class Pointers:
    """The source of `eval["dt_pointers"]`: a class's ranked detections, by area range."""

    def __init__(self, entries: Run | list[Any], evaluated: Grid, wanted: Grid) -> None:
        self.entries, self.evaluated, self.wanted = entries, evaluated, wanted

    def contents(self, number: int) -> dict[int, Record]:
        category, (_, areas, images) = self.wanted.columns[number], self.evaluated.shape
        pointers: dict[int, Record] = {area: {} for area in range(len(self.wanted.bounds))}
        if category not in self.evaluated.columns:
            return pointers
        if isinstance(self.entries, Run):
            own = self.entries.cells.entries([category])
        else:
            own = self.entries[self.evaluated.columns.index(category) * areas * images :]
        chosen = set(self.wanted.images)
        for area, bounds in enumerate(self.wanted.bounds):
            if bounds in self.evaluated.bounds:
                first = self.evaluated.bounds.index(bounds) * images
                entries = [e for e in own[first : first + images] if e and e["image_id"] in chosen]
                pointers[area] = _ranking(entries)
        return pointers


def _ranking(entries: list[Record]) -> Record:
    def joined(key: str) -> Any:
        return np.concatenate([entry[key] for entry in entries], axis=-1)

    if not entries or joined("gt_ignore").all():
        return {}
    order = np.argsort(-joined("dt_scores"), kind="stable")
    matched, counts = joined("dt_matches")[:, order] != 0, joined("dt_ignore")[:, order] == 0
    return {"dt_ids": joined("dt_ids")[order], "tps": matched & counts, "fps": ~matched & counts}


class LVISEval(Evaluator):
    """Call `run()`, and then `print_results()` or `get_results()`."""

    eval_imgs = lazy_entries()

    _FM_KEYS = _KEYS
    _FM_ENTRIES = "eval_imgs"
    _FM_HOOKS = ("_prepare", "_to_mask", "_get_gt_dt", "compute_iou", "evaluate_img")

    def __init__(self, lvis_gt: Any, lvis_dt: Any, iou_type: str = "segm") -> None:
        self.logger = logging.getLogger("lvis.eval")
        if iou_type not in ("bbox", "segm"):
            raise InputError(f"iou_type is {shown(iou_type)}; use bbox or segm")
        self.lvis_gt = LVIS(lvis_gt) if isinstance(lvis_gt, str | os.PathLike) else lvis_gt
        if not hasattr(self.lvis_gt, "get_img_ids"):
            raise TypeError(f"lvis_gt must be an LVIS or a path, not {type(lvis_gt).__name__}")
        is_loaded = hasattr(lvis_dt, "get_top_results")
        self.lvis_dt = lvis_dt if is_loaded else LVISResults(self.lvis_gt, lvis_dt)
        self.params = Params(iou_type=iou_type)
        self.params.img_ids = sorted(self.lvis_gt.get_img_ids())
        self.params.cat_ids = sorted(self.lvis_gt.get_cat_ids())
        self.eval_imgs, self.eval, self.ious = defaultdict(list), {}, {}
        self._gts, self._dts = defaultdict(list), defaultdict(list)
        self.results: OrderedDict[str, Any] = OrderedDict()

    def _fm_grid(self) -> Grid:
        p = self.params
        return Grid.of(p.img_ids, p.cat_ids, p.use_cats, p.area_rng, [None], p.iou_thrs, p.rec_thrs)

    def _fm_base_protocol(self) -> Protocol:
        return resolve(LVIS_RULES, self.params.iou_type, max_per_image=None)

    @lazy
    def img_nel(self) -> dict[Any, list[Any]]:
        """For each image, the classes that are not exhaustively drawn."""
        ids, key = self.params.img_ids, "not_exhaustive_category_ids"
        images = image_labels(self.lvis_gt, ids)
        return {id_: images.get(id_, {}).get(key, []) for id_ in ids}

    def _fm_note_labels(self) -> None:
        vars(self).pop("img_nel", None)
        self.freq_groups = self._prepare_freq_group()

    def _prepare_freq_group(self) -> list[list[int]]:
        p = self.params
        return frequency_groups(self.lvis_gt, p.cat_ids if p.use_cats else [], p.img_count_lbl)

    def _fm_encode_masks(self, anns: list[Record], dataset: Any) -> None:
        self._to_mask(anns, dataset)

    @hook
    def _to_mask(self, anns: list[Record], lvis: Any) -> None:
        encode_masks(lvis, anns)

    @hook
    def _prepare(self) -> None:
        """Fill `_gts` and `_dts` with the dicts of each image and class that can be judged."""
        grid, protocol = self._fm_grid(), self._fm_base_protocol()
        self._gts, self._dts = self._fm_groups(self.lvis_gt, self.lvis_dt, grid, protocol)
        self._fm_note_labels()

    def evaluate(self) -> None:
        """Match the detections of each image and class to its objects."""
        p = self.params
        self.logger.info("Running per image evaluation.")
        self.logger.info("Evaluate annotation type *%s*", p.iou_type)
        p.img_ids = sorted_ids(p.img_ids, "img_ids")
        if not self._fm_is_customised():
            self._fm_evaluate_quickly(
                self.lvis_gt, self.lvis_dt, self._fm_grid(), self._fm_base_protocol()
            )
            self._fm_note_labels()
            return
        self._prepare()
        self._fm_step_through(self._fm_grid(), self.compute_iou, self.evaluate_img)

    def _fm_iou_function(self) -> Any:
        return mask_utils.iou

    @hook
    def _get_gt_dt(self, img_id: Any, cat_id: Any) -> tuple[list[Record], list[Record]]:
        return self._fm_joined(img_id, (cat_id,) if self.params.use_cats else self.params.cat_ids)

    @hook
    def compute_iou(self, img_id: Any, cat_id: Any) -> Any:
        """The IoUs of the ranked detections with the objects, or [] if either side is empty."""
        objects, found = self._get_gt_dt(img_id, cat_id)
        found = ranked(found, None)
        return overlaps(self._fm_iou_function(), found, objects, self.params.iou_type, crowds=False)

    @hook
    def evaluate_img(self, img_id: Any, cat_id: Any, area_rng: Any) -> Record | None:
        """One entry of `eval_imgs`, from `_gts`, `_dts` and `ious`."""
        objects, found = self._get_gt_dt(img_id, cat_id)
        if not objects and not found:
            return None
        ious, thresholds = self.ious[img_id, cat_id], self.params.iou_thrs
        setting, found = (img_id, cat_id, area_rng, None), ranked(found, None)
        excused = self.img_nel[img_id]
        return match_cell(_KEYS, setting, found, objects, ious, thresholds, False, excused)

    def accumulate(self) -> None:
        """Fill `eval` with the precision and recall of each setting."""
        self.logger.info("Accumulating evaluation results.")
        self._fm_check_evaluated()
        wanted = self._fm_grid()
        entries = self._fm_last_run() if self._fm_has_unread_entries() else self.eval_imgs
        evaluated = entries.grid if isinstance(entries, Run) else wanted
        if wanted.columns != evaluated.columns:
            self.freq_groups = self._prepare_freq_group()
        source = Pointers(entries, evaluated, wanted)
        pointers = {place: lazy_dict(source, place) for place in range(len(wanted.columns))}
        self._fm_accumulate(self.params, evaluated, wanted, dt_pointers=pointers)

    def _fm_with_arrays(self, fields: Record, arrays: Arrays) -> Record:
        precision, recall = arrays[0][..., 0], arrays[1][..., 0]
        return {**fields, "counts": list(precision.shape), "precision": precision, "recall": recall}

    def _summarize(
        self,
        summary_type: str,
        iou_thr: float | None = None,
        area_rng: str = "all",
        freq_group_idx: int | None = None,
    ) -> Any:
        labels = list(self.params.area_rng_lbl)
        if area_rng not in labels[: len(self.params.area_rng)]:
            return -1
        group = freq_group_idx if summary_type == "ap" else None
        classes = None if group is None else self.freq_groups[group]
        values = self._fm_plane(summary_type == "ap", labels.index(area_rng), classes=classes)
        return defined_mean(values, self.params.iou_thrs, iou_thr)

    def summarize(self) -> None:
        """Put the usual figures in `results`."""
        if not self._fm_has_accumulated():
            raise RuntimeError("there is nothing to summarize; run accumulate() first")
        cap, results = self.params.max_dets, self.results
        for ending, threshold in (("", None), ("50", 0.5), ("75", 0.75)):
            results[f"AP{ending}"] = self._summarize("ap", iou_thr=threshold)
        for size in SIZES:
            results[f"AP{size[0]}"] = self._summarize("ap", area_rng=size)
        for group, letter in enumerate("rcf"):
            results[f"AP{letter}"] = self._summarize("ap", freq_group_idx=group)
        results[f"AR@{cap}"] = self._summarize("ar")
        for size in SIZES:
            results[f"AR{size[0]}@{cap}"] = self._summarize("ar", area_rng=size)

    def run(self) -> None:
        self.evaluate()
        self.accumulate()
        self.summarize()

    def print_results(self) -> None:
        p = self.params
        for name, figure in self.results.items():
            kind = name[2:3]
            threshold = int(name[2:]) / 100 if kind.isdigit() else None
            size = kind if kind in ("s", "m", "l") else "all"
            group = kind if kind in ("r", "c", "f") else "all"
            setting = f"area={size:>6} | maxDets={p.max_dets:>3} catIds={group:>3}"
            print(summary_line("AP" in name, p.iou_thrs, threshold, setting, figure))

    def get_results(self) -> "OrderedDict[str, Any]":
        if not self.results:
            self.logger.warning("There are no results yet; call run().")
        return self.results
