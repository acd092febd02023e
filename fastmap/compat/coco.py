"""`COCO`, with the interface of pycocotools.coco. See docs/pycocotools.md."""

import copy
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastmap.compat import mask as maskUtils
from fastmap.compat.basics import Record, Talkative, copied, hook, overrides
from fastmap.compat.completion import leading_shape
from fastmap.compat.dataset import Dataset, fetch, index_part
from fastmap.compat.loading import attach, check_images, images_for, open_results
from fastmap.compat.pending import Index
from fastmap.compat.plain_results import PlainResults
from fastmap.errors import InputError, printable
from fastmap.tables import Array

__all__ = ["COCO", "maskUtils"]
__version__ = "2.0"


def _isArrayLike(value: Any) -> bool:
    return hasattr(value, "__iter__") and hasattr(value, "__len__")


def id_list(ids: Any) -> Any:
    """One id or several. A string is one id, and so is None, which matches nothing."""
    ids = ids.tolist() if hasattr(ids, "tolist") else ids
    return ids if _isArrayLike(ids) and not isinstance(ids, str) else [ids]


def _having(records: Any, key: str, wanted: Any) -> Any:
    """The records whose field is among the wanted values; all of them if none is wanted."""
    if not len(wanted):
        return records
    wanted = wanted if isinstance(wanted, str) else set(wanted)
    return [record for record in records if record[key] in wanted]


class COCO(Dataset, Talkative):
    """A COCO data set: ground truth, or the results that `loadRes` gives."""

    imgToAnns = index_part("by_image")
    catToImgs = index_part("by_class")

    _FM_INDEX_NAMES = Index("anns", "imgToAnns", "catToImgs")
    _FM_LOOKUPS = ("getAnnIds", "loadAnns")
    _FM_TO_RLE = "annToRLE"
    _fm_listed_ids = staticmethod(id_list)

    def __init__(self, annotation_file: Any = None, *, verbose: bool | None = None) -> None:
        """Load a JSON file or take a parsed one. `verbose=False` silences it and its results."""
        if verbose is not None:
            self.verbose = verbose
        if self._fm_can_defer("createIndex"):
            # Empty dicts in `__dict__` would hide those of a data set that is merged into it.
            self._fm_defer({}, None, None)
        else:
            self.dataset, self.anns, self.cats, self.imgs = {}, {}, {}, {}
            self.imgToAnns, self.catToImgs = defaultdict(list), defaultdict(list)
            self._fm_pending = None
        if annotation_file is None:
            return
        self._fm_say("loading annotations into memory...")
        start = time.perf_counter()
        if is_built := isinstance(annotation_file, Mapping):
            self.dataset = annotation_file
        else:
            is_built = self._fm_load(annotation_file, lazily=self._fm_can_defer("createIndex"))
        self._fm_say(f"Done (t={time.perf_counter() - start:0.2f}s)")
        if is_built:
            self.createIndex()
        else:
            self._fm_say_indexed()

    def _fm_say_indexed(self) -> None:
        self._fm_say("creating index...")
        self._fm_say("index created!")

    @hook
    def createIndex(self) -> None:
        """Build `anns`, `imgs`, `cats`, `imgToAnns` and `catToImgs` from `dataset`."""
        self._fm_index()
        self._fm_say_indexed()

    def info(self) -> None:
        for key, value in self._fm_listings().get("info", {}).items():
            print(printable(f"{key}: {value}"))

    @hook
    def getAnnIds(
        self, imgIds: Any = (), catIds: Any = (), areaRng: Any = (), iscrowd: Any = None
    ) -> list[Any]:
        """The ids of the annotations that pass every given filter. Area bounds are exclusive."""
        if len(images := self._fm_listed_ids(imgIds)):
            by_image = self.imgToAnns
            found = [record for image in images for record in by_image.get(image, ())]
        else:
            found = self.dataset["annotations"]
        found = _having(found, "category_id", self._fm_listed_ids(catIds))
        if areaRng is not None and len(areaRng):
            found = [record for record in found if areaRng[0] < record["area"] < areaRng[1]]
        if iscrowd is not None:
            found = [record for record in found if record.get("iscrowd", 0) == iscrowd]
        return [record["id"] for record in found]

    def getCatIds(self, catNms: Any = (), supNms: Any = (), catIds: Any = ()) -> list[Any]:
        """The ids of the classes that pass every given filter, in the file's order."""
        if (found := self._fm_listings().get("categories")) is None:
            raise KeyError("categories")
        for key, names in (("name", catNms), ("supercategory", supNms)):
            found = _having(
                found, key, names if isinstance(names, str) else self._fm_listed_ids(names)
            )
        return [category["id"] for category in _having(found, "id", self._fm_listed_ids(catIds))]

    @hook
    def getImgIds(self, imgIds: Any = (), catIds: Any = ()) -> list[Any]:
        """The ids of the images, among those given, that hold every given class."""
        images, categories = self._fm_listed_ids(imgIds), self._fm_listed_ids(catIds)
        if not len(images) and not len(categories):
            return self._fm_image_ids()
        # The order is that of these very sets, and data loaders depend on it.
        holders = [set(self.catToImgs[category]) for category in categories]
        found = set(images) if len(images) else holders.pop(0)
        for others in holders:
            found &= others
        return list(found)

    @hook
    def loadAnns(self, ids: Any = ()) -> list[Record]:
        return list(map(self.anns.__getitem__, self._fm_listed_ids(ids)))

    def loadCats(self, ids: Any = ()) -> list[Record]:
        return list(map(self.cats.__getitem__, self._fm_listed_ids(ids)))

    def loadImgs(self, ids: Any = ()) -> list[Record]:
        return list(map(self.imgs.__getitem__, self._fm_listed_ids(ids)))

    def showAnns(self, anns: list[Record], draw_bbox: bool = False) -> int | None:
        """Draw annotations on Matplotlib's current axes, or print captions."""
        if not len(anns):
            return 0
        if anns[0].keys() & {"segmentation", "keypoints", "bbox"}:
            from fastmap.compat.drawing import draw_annotations

            draw_annotations(self, anns, draw_bbox)
        elif "caption" in anns[0]:
            print(*(printable(record["caption"]) for record in anns), sep="\n")
        else:
            raise InputError("the annotations have no segmentation, keypoints, bbox or caption")
        return None

    def _fm_blank_results(self) -> "COCO":
        return COCO(verbose=vars(self).get("verbose"))

    def loadRes(self, resFile: Any) -> "COCO":
        """The results in a file, a list of dicts or an N x 7 array, as a data set."""
        # Clients call this unbound, so `self` may be pycocotools' own COCO.
        is_ours = isinstance(self, COCO)
        target = self._fm_blank_results() if is_ours else COCO()
        listings = self._fm_listings() if is_ours else self.dataset
        target._fm_say("Loading and preparing results...")
        start = time.perf_counter()
        if isinstance(resFile, np.ndarray) and resFile.ndim == 2:
            if overrides(self, "loadNumpyAnnotations") or not target._fm_can_defer("createIndex"):
                resFile = self.loadNumpyAnnotations(resFile)
            else:
                target._fm_say_converting(resFile)
        target._fm_name, results = open_results(resFile, lazily=target._fm_can_defer("createIndex"))
        # A set of all the ids would cost more than a batch's results do.
        is_indexed = isinstance(vars(self).get("imgs"), dict) and not overrides(self, "getImgIds")
        known = self.imgs.keys() if is_indexed else set(self.getImgIds())
        check_images(results, target._fm_name, known)

        content = {"info": copy.deepcopy(listings.get("info", {}))}
        content["images"] = images_for(results, self)
        if isinstance(results, list) and leading_shape(results) == "caption":
            captioned = {result["image_id"] for result in results}
            content["images"] = [image for image in content["images"] if image["id"] in captioned]
        else:
            content["categories"] = copied(listings.get("categories") or ())
        target._fm_say(f"DONE (t={time.perf_counter() - start:0.2f}s)")
        attach(target, content, results, target.createIndex, with_crowd=True)
        if not isinstance(results, list):
            target._fm_say_indexed()
        return target

    def download(self, tarDir: Any = None, imgIds: Any = ()) -> int | None:
        """Fetch the images, or some of them, from their `coco_url` into a folder."""
        if tarDir is None:
            self._fm_say("Please specify target directory")
            return -1
        images = self.loadImgs(imgIds) or list(self.imgs.values())
        for done, image in enumerate(images):
            start = time.perf_counter()
            fetch(image.get("coco_url", ""), tarDir, image["file_name"])
            seconds = time.perf_counter() - start
            self._fm_say(f"downloaded {done}/{len(images)} images (t={seconds:0.1f}s)")
        return None

    def _fm_say_converting(self, rows: Array) -> None:
        self._fm_say("Converting ndarray to lists...")
        self._fm_say(str(rows.shape))
        for done in range(0, len(rows), 1_000_000):
            self._fm_say(f"{done}/{len(rows)}")

    @hook
    def loadNumpyAnnotations(self, data: Array) -> list[Record]:
        """Result dicts from rows of image id, x, y, width, height, score and class id."""
        results = PlainResults.of_array(np.asarray(data))
        self._fm_say_converting(data)
        return results.plain_dicts()

    @hook
    def annToRLE(self, ann: Record) -> Any:
        """An annotation's segmentation as compressed runs."""
        return self._fm_rle(ann)

    def annToMask(self, ann: Record) -> Array:
        """An annotation's segmentation as a (height, width) array of 0 and 1."""
        return maskUtils.decode(self.annToRLE(ann))
