"""`LVIS` and `LVISResults`, with the interface of the lvis package. See docs/pycocotools.md."""

import logging
import math
import os
from typing import Any

import numpy as np

from fastmap.arguments import finite_array
from fastmap.compat import mask as mask_utils
from fastmap.compat.basics import Record, collector_paused, copied, hook, overrides
from fastmap.compat.dataset import Dataset, fetch, index_part
from fastmap.compat.kept_files import keep_file, parsed
from fastmap.compat.loading import attach, check_images, images_for, open_results
from fastmap.compat.pending import Index
from fastmap.compat.results import Results
from fastmap.engine.axes import Axis
from fastmap.engine.grouping import group_rows
from fastmap.evaluation import checked_scores
from fastmap.formats.coco_dicts import read_dicts
from fastmap.formats.coco_fields import Schema, result_schema
from fastmap.kernels.sorting import sort_groups
from fastmap.tables import Array, Ids, offsets
from fastmap.threads import thread_count

__all__ = ["LVIS", "LVISResults", "mask_utils"]

_FIELDS = result_schema("bbox", own_areas=False).fields
_IMAGE_AND_SCORE = Schema("result", tuple(f for f in _FIELDS if f.key in ("image_id", "score")))


class LVIS(Dataset):
    """An LVIS data set."""

    img_ann_map = index_part("by_image")
    cat_img_map = index_part("by_class")

    _FM_INDEX_NAMES = Index("anns", "img_ann_map", "cat_img_map")
    _FM_LOOKUPS = ("get_ann_ids", "load_anns")
    _FM_TO_RLE = "ann_to_rle"

    def __init__(self, annotation_path: Any) -> None:
        self.logger = logging.getLogger("lvis.lvis")
        self.logger.info("Loading annotations.")
        if overrides(self, "_load_json"):
            self.dataset = self._load_json(annotation_path)
            self._create_index()
        elif self._fm_load(annotation_path, lazily=self._fm_can_defer("_create_index")):
            self._create_index()

    @hook
    def _load_json(self, path: Any) -> Any:
        with collector_paused():
            return parsed(keep_file(path, thread_count()))

    @hook
    def _create_index(self) -> None:
        self.logger.info("Creating index.")
        self._fm_index()
        self.logger.info("Index created.")

    @hook
    def get_ann_ids(self, img_ids: Any = None, cat_ids: Any = None, area_rng: Any = None) -> Any:
        """The ids of the annotations that pass every given filter.

        Area bounds are exclusive, and a filter by class also asks for an area above 0.
        """
        if img_ids is None:
            found = self.dataset["annotations"]
        else:
            found = [record for image in img_ids for record in self.img_ann_map.get(image, ())]
        if cat_ids is not None:
            wanted = set(cat_ids)
            found = [record for record in found if record["category_id"] in wanted]
        if cat_ids is not None or area_rng is not None:
            low, high = (0, math.inf) if area_rng is None else area_rng
            found = [record for record in found if low < record["area"] < high]
        return [record["id"] for record in found]

    def get_cat_ids(self) -> list[Any]:
        return list(self.cats)

    def get_img_ids(self) -> list[Any]:
        return self._fm_image_ids()

    def _load_helper(self, records: dict[Any, Record], ids: Any) -> list[Record]:
        return list(records.values() if ids is None else map(records.__getitem__, ids))

    @hook
    def load_anns(self, ids: Any = None) -> list[Record]:
        return self._load_helper(self.anns, ids)

    @hook
    def load_cats(self, ids: Any) -> list[Record]:
        return self._load_helper(self.cats, ids)

    @hook
    def load_imgs(self, ids: Any) -> list[Record]:
        return self._load_helper(self.imgs, ids)

    def download(self, save_dir: Any, img_ids: Any = None) -> None:
        """Fetch the images, or some of them, from their `coco_url` into a folder."""
        for image in self.load_imgs(img_ids):
            fetch(image["coco_url"], save_dir, image["coco_url"].rpartition("/")[2])

    @hook
    def ann_to_rle(self, ann: Record) -> Any:
        return self._fm_rle(ann)

    def ann_to_mask(self, ann: Record) -> Array:
        return mask_utils.decode(self.ann_to_rle(ann))


def best_rows(image_ids: Ids, scores: Array, cap: int) -> Array | None:
    """Each image's best rows, image by image as they first occur; None if that is all, in order.

    Only an image with more rows than the cap is sorted by score.
    """
    codes, threads = image_ids.codes, thread_count()
    firsts = np.flatnonzero(np.append(True, codes[1:] != codes[:-1])[: len(codes)])
    axis = Axis(image_ids.take(firsts))
    if len(axis) == len(firsts) and np.diff(firsts, append=len(codes)).max(initial=0) <= cap:
        return None
    groups = group_rows(axis.positions(image_ids, threads), len(axis), threads)
    turns = np.argsort(groups.rows[groups.starts[:-1]])
    sizes = np.diff(groups.starts)
    for image in np.flatnonzero(sizes > cap).tolist():
        sort_groups(scores, groups.rows, groups.starts[image : image + 2])
    kept = np.minimum(sizes, cap)[turns]
    starts = offsets(kept)
    return groups.rows[np.repeat(groups.starts[turns] - starts[:-1], kept) + np.arange(starts[-1])]


class LVISResults(LVIS):
    """Results, cut to each image's `max_dets` best. A negative `max_dets` keeps all."""

    def __init__(self, lvis_gt: Any, results: Any, max_dets: int = 300) -> None:
        truth = LVIS(lvis_gt) if isinstance(lvis_gt, str | os.PathLike) else lvis_gt
        if not hasattr(truth, "get_img_ids"):
            raise TypeError(f"lvis_gt must be an LVIS or a path, not {type(truth).__name__}")
        self.logger = logging.getLogger("lvis.results")
        self.logger.info("Loading and preparing results.")
        if isinstance(results, str | os.PathLike) and overrides(self, "_load_json"):
            results = self._load_json(results)
        is_plain = self._fm_can_defer("_create_index", "limit_dets_per_image")
        self._fm_name, found = open_results(results, lazily=is_plain)
        listings = truth._fm_listings() if isinstance(truth, Dataset) else truth.dataset
        check_images(found, self._fm_name, set(truth.get_img_ids()))
        if max_dets >= 0 and isinstance(found, Results):
            records = found.scored()
            scores = checked_scores(records, thread_count())  # A cap must not hide a NaN.
            found.kept, found.own_list = best_rows(records.image_ids, scores, max_dets), None
        elif max_dets >= 0:
            found = self.limit_dets_per_image(found, max_dets)
        content = {key: value for key, value in listings.items() if key != "annotations"}
        content["images"] = images_for(found, truth)
        content["categories"] = copied(content.get("categories") or ())
        attach(self, content, found, self._create_index, with_crowd=False)

    @hook
    def limit_dets_per_image(self, anns: Any, max_dets: int) -> list[Record]:
        columns = read_dicts(anns, "detections", _IMAGE_AND_SCORE)
        scores = finite_array(columns["score"] if anns else (), "the list of scores", 1)
        rows = best_rows(columns["image_id"], scores, max_dets)
        return list(anns if rows is None else map(anns.__getitem__, rows.tolist()))

    def get_top_results(self, img_id: Any, score_thrs: float) -> list[Record]:
        found = self.load_anns(self.get_ann_ids(img_ids=[img_id]))
        return [record for record in found if record["score"] > score_thrs]
