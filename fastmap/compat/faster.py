"""The names of faster_coco_eval that frameworks use, with its figures and their labels."""

import copy
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmap.axes import Axis
from fastmap.compat import coco, cocoeval, mask
from fastmap.compat.basics import Record
from fastmap.compat.inputs import annotation_dicts
from fastmap.compat.lvis_eval import frequency_groups
from fastmap.errors import InputError
from fastmap.protocols import COCO as COCO_RULES
from fastmap.rules import Protocol

__all__ = ["COCO", "COCOeval", "COCOeval_faster", "Params", "mask"]

Params = cocoeval.Params

_LOGGER = logging.getLogger("faster_coco_eval")
# Unlike the lvis package, this style keeps COCO's crowds and its cap for each image and class.
_LVIS_STYLE = COCO_RULES.replace(verified_only=True)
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
        super().__init__(self._own(annotation_file))

    def _own(self, given: Any) -> Any:
        return copy.deepcopy(given) if self.use_deepcopy else given

    def _say(self, line: str) -> None:
        self.print_function(line)

    def _blank_results(self) -> "COCO":
        return COCO(print_function=self.print_function)

    def loadRes(self, resFile: Any, min_score: float = 0.0) -> Any:
        results = coco.COCO.loadRes(self, self._own(resFile) if isinstance(self, COCO) else resFile)
        if not min_score:
            return results
        kept = [r for r in results.dataset["annotations"] if r.get("score", 1) >= min_score]
        return coco.COCO.loadRes(self, kept)

    def getAnns(self, imgIds: Any = None, catIds: Any = None) -> list[Record]:
        return annotation_dicts(self, coco.id_list(imgIds) or None, coco.id_list(catIds) or None)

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
    source = truth._source() if isinstance(truth, coco.COCO) else None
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
        if extra_calc or not use_area:
            raise InputError("fastmap has neither extra_calc nor use_area=False")
        super().__init__(cocoGt, cocoDt, iouType)
        self.print_function = print_function or self._default_printer()
        self.lvis_style, self.separate_eval = lvis_style and iouType != "keypoints", separate_eval
        if iouType == "keypoints" and cocoGt is not None:
            self.params.catIds = _annotated_classes(cocoGt)
        if iouType == "keypoints" and kpt_oks_sigmas is not None:
            self.params.kpt_oks_sigmas = np.array(kpt_oks_sigmas)
        if iouType != "keypoints" and ranges is not None:
            self.params.areaRng[1:], self.params.areaRngLbl[1:] = ranges.values(), ranges

    @staticmethod
    def _default_printer() -> Callable[[str], Any]:
        return _LOGGER.info

    def _rules(self) -> Protocol:
        return _LVIS_STYLE if self.lvis_style else COCO_RULES

    def _say(self, line: str) -> None:
        self.print_function(line)

    def _excused(self, image: Any) -> Any:
        key = "not_exhaustive_category_ids"
        return self.cocoGt.imgs[image].get(key, ()) if self.lvis_style else ()

    def _labelled_lines(self) -> dict[str, tuple[Any, ...] | None]:
        """What each figure is. LVIS style has three recalls, 0 where there are fewer caps."""
        p = self.params
        caps = list(p.maxDets)
        cap = caps[-1]
        usual = {"all": None, "50": 0.5, "75": 0.75}
        sizes = {size: (cap, None, size) for size in p.areaRngLbl[1:]}
        precisions = {name: (cap, threshold) for name, threshold in usual.items()} | sizes
        recalls: dict[str, Any] = precisions
        if p.iouType != "keypoints":
            has_places = self.lvis_style or caps == [1, 10, 100]
            names = ["all", "second", "third", *caps[3:]] if has_places else caps
            recalls = dict.fromkeys(map(str, names))
            recalls |= {str(name): (own,) for name, own in zip(names, caps, strict=False)}
            recalls |= sizes | {"50": (cap, 0.5), "75": (cap, 0.75)}
        lines: dict[str, Any] = {f"AP_{name}": (True, *line) for name, line in precisions.items()}
        return lines | {f"AR_{name}": line and (False, *line) for name, line in recalls.items()}

    def summarize(self) -> None:
        self._check_accumulated()
        lines, figures, by_frequency = self._labelled_lines(), {}, {}
        ending = "catIds=all" if self.lvis_style else ""
        for label, line in lines.items():
            if self.lvis_style and label == "AR_all":
                by_frequency = self._report_frequencies()
            figures[label] = self._report(*line, ending=ending) if line else 0.0
        self.all_stats = np.array([*figures.values(), *by_frequency.values()], float)
        self._labels = [*figures, *by_frequency]
        self.stats = self.all_stats[: len(lines) - 2 * (self.params.iouType != "keypoints")]

    def _report_frequencies(self) -> dict[str, float]:
        p = self.params
        self.freq_groups = frequency_groups(self.cocoGt, p.catIds, _FREQUENCIES)
        return {
            f"AP{name}": self._report(
                True, p.maxDets[-1], classes=group, ending=f"catIds={name:>3}"
            )
            for name, group in zip(_FREQUENCIES, self.freq_groups, strict=True)
        }

    @property
    def stats_as_dict(self) -> dict[str, float]:
        return dict(zip(self._labels, self.all_stats.tolist(), strict=True))

    def run(self) -> None:
        self.evaluate()
        self.accumulate()
        self.summarize()

    __str__ = object.__str__


class COCOeval(COCOeval_faster):
    """The variant that prints."""

    @staticmethod
    def _default_printer() -> Callable[[str], Any]:
        return print


def init_as_pycocotools() -> None:
    """The patch has done this already."""
