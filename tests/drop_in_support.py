"""Runs one client against fastmap and against the real package, and compares what it sees."""

import contextlib
import copy
import io
import json
import re
from types import SimpleNamespace

import numpy as np

import fastmap
from tests.scenes import awkward_scene, with_poses
from tests.support import require

IOU_TYPES = ("bbox", "segm", "keypoints")


def interface(package):
    coco, cocoeval, mask = (require(f"{package}.{name}") for name in ("coco", "cocoeval", "mask"))
    return SimpleNamespace(COCO=coco.COCO, COCOeval=cocoeval.COCOeval, cocoeval=cocoeval, mask=mask)


def with_masks(truth, results, seed):
    """Objects get polygons (crowds get run lists) and results compressed runs."""
    mask = fastmap.mask

    def kite(x, y, width, height):
        return [[x, y, x + width, y + height / 4, x + width, y + height, x + width / 4, y + height]]

    for annotation in truth["annotations"]:
        annotation["segmentation"] = kite(*annotation["bbox"])
        if annotation["iscrowd"]:
            flat = mask.decode(mask.frPyObjects(kite(*annotation["bbox"]), 240, 320)).ravel("F")
            runs = np.diff(np.r_[0, np.flatnonzero(np.diff(np.r_[0, flat])), flat.size])
            annotation["segmentation"] = {"size": [240, 320], "counts": runs.tolist()}
    for result in results:
        box = result["bbox"] if seed % 2 else result.pop("bbox")
        runs = mask.frPyObjects(kite(*box), 240, 320)[0]
        result["segmentation"] = {**runs, "counts": runs["counts"].decode()}
    return truth, results


class Scene:
    """A data set on disk, and fresh copies of its dicts."""

    def __init__(self, folder, truth, results, iou_type="bbox"):
        self._parts, self.iou_type = (truth, results), iou_type
        self.truth_path, self.results_path = str(folder / "gt.json"), str(folder / "dt.json")
        (folder / "gt.json").write_text(json.dumps(truth))
        (folder / "dt.json").write_text(json.dumps(results))

    @classmethod
    def random(cls, folder, seed, iou_type="bbox", **sizes):
        parts = awkward_scene(seed, **sizes)
        if iou_type != "bbox":
            parts = (with_masks if iou_type == "segm" else with_poses)(*parts, seed)
        return cls(folder, *parts, iou_type)

    @property
    def truth(self):
        return copy.deepcopy(self._parts[0])

    @property
    def results(self):
        return copy.deepcopy(self._parts[1])

    def evaluator(self, api, kind=None):
        truth = api.COCO(self.truth_path)
        return (kind or api.COCOeval)(truth, truth.loadRes(self.results_path), self.iou_type)


class Stepwise(fastmap.COCOeval):
    def evaluateImg(self, *arguments):
        return super().evaluateImg(*arguments)


def finish(evaluator, evaluate=True, summarize=True):
    if evaluate:
        evaluator.evaluate()
    evaluator.accumulate()
    if summarize:
        evaluator.summarize()
    figures = {key: evaluator.eval[key] for key in ("counts", "precision", "recall", "scores")}
    return {**figures, "stats": evaluator.stats}


def assert_equal(ours, theirs, place="result", tolerance=0):
    if isinstance(theirs, dict):
        assert isinstance(ours, dict), place
        assert ours.keys() == theirs.keys(), place
        for key, value in theirs.items():
            assert_equal(ours[key], value, f"{place}[{key!r}]", tolerance)
    elif isinstance(theirs, np.ndarray):
        assert isinstance(ours, np.ndarray), place
        assert ours.shape == theirs.shape, place
        assert ours.dtype == theirs.dtype or not theirs.size, place
        assert np.array_equal(ours, theirs) or np.abs(ours - theirs).max() <= tolerance, place
    elif isinstance(theirs, list | tuple):
        assert type(ours) is type(theirs), place
        assert len(ours) == len(theirs), place
        for index, (first, second) in enumerate(zip(ours, theirs, strict=True)):
            assert_equal(first, second, f"{place}[{index}]", tolerance)
    else:
        assert ours == theirs, place


def observed(client, api):
    """What a client returns, and what it prints but for the timings."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        returned = client(api)
    return {"returned": returned, "printed": re.sub(r"t=[\d.]+s", "t", output.getvalue())}


def assert_indistinguishable(client, tolerance=0):
    ours, theirs = (observed(client, interface(name)) for name in ("fastmap.compat", "pycocotools"))
    assert_equal(ours, theirs, tolerance=tolerance)
