"""The names of faster_coco_eval that frameworks use, with its figures and their labels."""

import copy
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmap.compat import coco, cocoeval, mask
from fastmap.compat.basics import Record
from fastmap.compat.evaluator import summary_line
from fastmap.compat.faster_extras import crowd_levels, mark_matches, matched_pairs, mean_curve_area
from fastmap.compat.inputs import annotation_dicts
from fastmap.compat.lvis_eval import frequency_groups
from fastmap.engine.axes import Axis
from fastmap.errors import InputError
from fastmap.protocols import COCO as COCO_RULES
from fastmap.protocols import CROWDPOSE
from fastmap.rules import Protocol

__all__ = ["COCO", "COCOeval", "COCOeval_faster", "Params", "mask"]

Params = cocoeval.Params

_LOGGER = logging.getLogger("faster_coco_eval")
# Unlike the lvis package, this style keeps COCO's crowds and its cap for each image and class.
_LVIS_STYLE = COCO_RULES.replace(verified_only=True)
_BOX_SCALE = COCO_RULES.replace(box_area_factor=CROWDPOSE.box_area_factor, box_area_in_ranges=False)
_CROWDS = "keypoints_crowd"
_FREQUENCIES = ("r", "c", "f")


def _alias(name: str) -> property:
    return property(
        lambda self: getattr(self, name), lambda self, value: setattr(self, name, value)
    )


class COCO(coco.COCO):
    img_ann_map, cat_img_map = _alias("imgToAnns"), _alias("catToImgs")

    def __init__(
        self,
        annotation_file: Any = None,
        use_deepcopy: bool = False,
        print_function: Callable[[str], Any] = _LOGGER.debug,
    ) -> None:
        self.print_function, self.use_deepcopy = print_function, use_deepcopy
        self.annotation_file = annotation_file
        super().__init__(self._fm_own(annotation_file))

    def _fm_own(self, given: Any) -> Any:
        return copy.deepcopy(given) if self.use_deepcopy else given

    def _fm_say(self, line: str) -> None:
        self.print_function(line)

    def _fm_blank_results(self) -> "COCO":
        return COCO(print_function=self.print_function)

    def loadRes(self, resFile: Any, min_score: float = 0.0) -> Any:
        results = coco.COCO.loadRes(
            self, self._fm_own(resFile) if isinstance(self, COCO) else resFile
        )
        if not min_score:
            return results
        kept = [r for r in results.dataset["annotations"] if r.get("score", 1) >= min_score]
        return coco.COCO.loadRes(self, kept)

    @staticmethod
    def _fm_listed_ids(ids: Any) -> Any:
        return [] if ids is None else coco.id_list(ids)

    def getAnns(self, imgIds: Any = None, catIds: Any = None) -> list[Record]:
        return annotation_dicts(
            self, self._fm_listed_ids(imgIds) or None, self._fm_listed_ids(catIds) or None
        )

    def get_ann_ids(
        self, img_ids: Any = (), cat_ids: Any = (), area_rng: Any = (), iscrowd: Any = None
    ) -> list[Any]:
        return self.getAnnIds(img_ids, cat_ids, area_rng, iscrowd)

    def get_cat_ids(self, cat_names: Any = (), sup_names: Any = (), cat_ids: Any = ()) -> list[Any]:
        return self.getCatIds(cat_names, sup_names, cat_ids)

    def get_img_ids(self, img_ids: Any = (), cat_ids: Any = ()) -> list[Any]:
        return self.getImgIds(img_ids, cat_ids)

    def load_anns(self, ids: Any) -> list[Record]:
        return self.loadAnns(ids)

    def load_cats(self, ids: Any) -> list[Record]:
        return self.loadCats(ids)

    def load_imgs(self, ids: Any) -> list[Record]:
        return self.loadImgs(ids)


def _annotated_classes(truth: Any) -> list[Any]:
    source = truth._fm_source() if isinstance(truth, coco.COCO) else None
    if source is None:
        return sorted(truth.catToImgs)
    return Axis(source.columns("bbox", 1).records.category_ids).ids.tolist()


class COCOeval_faster(cocoeval.COCOeval):
    _evalImgs_cpp = _alias("evalImgs")  # Distributed clients gather and assign it.

    def __init__(
        self,
        cocoGt: Any = None,
        cocoDt: Any = None,
        iouType: str = "segm",
        ranges: dict[str, Any] | None = None,
        print_function: Callable[[str], Any] | None = None,
        extra_calc: bool = False,
        kpt_oks_sigmas: Any = None,
        use_area: bool = True,
        lvis_style: bool = False,
        separate_eval: bool = False,
        **_tuning: Any,
    ) -> None:
        has_poses = iouType in ("keypoints", _CROWDS)
        super().__init__(cocoGt, cocoDt, "keypoints" if has_poses else iouType)
        self.params.iouType = iouType
        self.print_function = print_function or self._fm_default_printer()
        self.lvis_style, self.separate_eval = lvis_style and not has_poses, separate_eval
        self.extra_calc, self.matched, self.use_area = extra_calc, False, use_area
        if iouType == "keypoints" and cocoGt is not None:
            self.params.catIds = _annotated_classes(cocoGt)
        if has_poses and kpt_oks_sigmas is not None:
            self.params.kpt_oks_sigmas = np.array(kpt_oks_sigmas)
        if not has_poses and ranges is not None:
            self.params.areaRng[1:], self.params.areaRngLbl[1:] = ranges.values(), ranges

    @staticmethod
    def _fm_default_printer() -> Callable[[str], Any]:
        return _LOGGER.info

    def _fm_rules(self) -> Protocol:
        if self._fm_iou_type() == "keypoints" and not self.use_area:
            return _BOX_SCALE
        return _LVIS_STYLE if self.lvis_style else COCO_RULES

    def _fm_iou_type(self) -> str:
        return "keypoints" if self.params.iouType == _CROWDS else self.params.iouType

    def _fm_say(self, line: str) -> None:
        self.print_function(line)

    def _fm_excused(self, image: Any) -> Any:
        key = "not_exhaustive_category_ids"
        return self.cocoGt.imgs[image].get(key, ()) if self.lvis_style else ()

    def accumulate(self, p: Any = None) -> None:
        super().accumulate(p)
        self.matched = False
        if self.extra_calc:
            self.eval["matched"] = mark_matches(self.cocoGt, self.cocoDt, self._fm_matched_pairs())
            self.matched = True

    def _fm_matched_pairs(self) -> dict[tuple[Any, Any], float]:
        run = None if self._fm_is_customised() else self._fm_run
        if run is None or run.grid.images != list(self.params.imgIds):
            raise InputError(
                "extra_calc needs one evaluate() of all the images, with none of its steps replaced"
            )
        return matched_pairs(run.cells)

    def compute_mIoU(self) -> float:
        ious = list(self._fm_matched_pairs().values())
        return sum(ious) / len(ious) if ious else 0.0

    def compute_mAUC(self) -> float:
        self._fm_check_accumulated()
        return mean_curve_area(self.eval["precision"][0], self.params.recThrs)

    def _fm_labelled_lines(self) -> dict[str, tuple[Any, ...] | None]:
        """What each figure is. LVIS style has three recalls, 0 where there are fewer caps."""
        p = self.params
        caps = list(p.maxDets)
        cap = caps[-1]
        usual = {"all": None, "50": 0.5, "75": 0.75}
        sizes = {size: (cap, None, size) for size in p.areaRngLbl[1:] if p.iouType != _CROWDS}
        precisions = {name: (cap, threshold) for name, threshold in usual.items()} | sizes
        recalls: dict[str, Any] = precisions
        if self._fm_iou_type() != "keypoints":
            has_places = self.lvis_style or caps == [1, 10, 100]
            names = ["all", "second", "third", *caps[3:]] if has_places else caps
            recalls = dict.fromkeys(map(str, names))
            recalls |= {str(name): (own,) for name, own in zip(names, caps, strict=False)}
            recalls |= sizes | {"50": (cap, 0.5), "75": (cap, 0.75)}
        lines: dict[str, Any] = {f"AP_{name}": (True, *line) for name, line in precisions.items()}
        return lines | {f"AR_{name}": line and (False, *line) for name, line in recalls.items()}

    def summarize(self) -> None:
        if not self.separate_eval and not self._fm_has_accumulated():
            super().accumulate()  # There, `evaluate()` accumulates too.
        self._fm_check_accumulated()
        lines, figures, by_frequency = self._fm_labelled_lines(), {}, {}
        ending = "catIds=all" if self.lvis_style else ""
        for label, line in lines.items():
            if self.lvis_style and label == "AR_all":
                by_frequency = self._fm_report_frequencies()
            figures[label] = self._fm_report(*line, ending=ending) if line else 0.0
        if self.params.iouType == _CROWDS:
            figures |= self._fm_report_crowd_levels()
        usual = len(figures) - 2 * (self._fm_iou_type() != "keypoints")
        figures |= by_frequency
        if self.matched:
            figures["mIoU"] = self.compute_mIoU()
            figures[f"mAUC_{int(self.params.iouThrs[0] * 100)}"] = self.compute_mAUC()
        self._fm_labels, self.all_stats = list(figures), np.array(list(figures.values()), float)
        self.stats = self.all_stats[:usual]

    def _fm_report_crowd_levels(self) -> dict[str, float]:
        """Each level takes all its images in the data set, whichever `params` names."""
        part, figures = copy.copy(self), {}
        part.params, part.print_function = copy.deepcopy(self.params), _LOGGER.debug
        p, part.extra_calc = part.params, False
        for level, p.imgIds in crowd_levels(self.cocoGt).items():
            p.catIds = copy.copy(self._paramsEval.catIds)
            part.evaluate()
            part.accumulate()
            figure = figures[f"AP_{level}"] = round(part.eval["precision"][..., 0, :].mean(), 4)
            setting = f"type={level:>6} | maxDets={int(p.maxDets[-1]):>3} "
            self._fm_say(summary_line(True, p.iouThrs, None, setting, figure))
        return figures

    def _fm_report_frequencies(self) -> dict[str, float]:
        p = self.params
        self.freq_groups = frequency_groups(self.cocoGt, p.catIds, _FREQUENCIES)
        return {
            f"AP{name}": self._fm_report(
                True, p.maxDets[-1], classes=group, ending=f"catIds={name:>3}"
            )
            for name, group in zip(_FREQUENCIES, self.freq_groups, strict=True)
        }

    @property
    def stats_as_dict(self) -> dict[str, float]:
        return dict(zip(self._fm_labels, self.all_stats.tolist(), strict=True))

    def run(self) -> None:
        self.evaluate()
        self.accumulate()
        self.summarize()

    __str__ = object.__str__


class COCOeval(COCOeval_faster):
    """The variant that prints."""

    @staticmethod
    def _fm_default_printer() -> Callable[[str], Any]:
        return print


def init_as_pycocotools() -> None:
    """The patch has done this already."""
