"""What frameworks do to pycocotools. Each client must see and print the same with fastmap."""

import copy
import json
import pickle
from collections import defaultdict

import numpy as np
import pytest

from tests.drop_in_support import IOU_TYPES, Scene, assert_indistinguishable, finish, with_masks
from tests.scenes import awkward_scene, with_poses

# Random scenes can look like slips, which is no concern here.
pytestmark = pytest.mark.filterwarnings("ignore::fastmap.InputWarning")

OKS_ROUNDING = 1e-15  # NumPy's exp and its order of adding differ from C's in the last bit.


@pytest.fixture(params=[0, 1])
def boxes(request, tmp_path):
    return Scene.random(tmp_path, request.param + 3)


@pytest.fixture(params=[(kind, seed) for kind in IOU_TYPES for seed in (3, 4)], ids=str)
def scene(request, tmp_path):
    return Scene.random(tmp_path, request.param[1], request.param[0])


def evaluate_by_hand(evaluator):
    """DETR's copy of `evaluate`, which keeps the per-image results to itself."""
    p = evaluator.params
    assert p.useSegm is None
    p.imgIds, p.catIds = list(np.unique(p.imgIds)), list(np.unique(p.catIds))
    evaluator._prepare()
    compare = evaluator.computeOks if p.iouType == "keypoints" else evaluator.computeIoU
    evaluator.ious = {(i, c): compare(i, c) for i in p.imgIds for c in p.catIds}
    evaluator._paramsEval = copy.deepcopy(p)
    return [
        evaluator.evaluateImg(image, category, area, p.maxDets[-1])
        for category in p.catIds
        for area in p.areaRng
        for image in p.imgIds
    ]


def evaluate_as_usual(evaluator):
    evaluator.evaluate()
    return evaluator.evalImgs


@pytest.mark.parametrize("step", [evaluate_as_usual, evaluate_by_hand])
def test_batches_are_gathered_from_ranks_and_accumulated(scene, step):
    def client(api):
        truth = copy.deepcopy(api.COCO(scene.truth_path))
        ids = truth.getImgIds()
        batches = [ids[:2], ids[2:3], ids[3:], ids[:1]]  # The last is a sampler's padding.
        evaluator, parts, seen = api.COCOeval(truth, iouType=scene.iou_type), [], []
        for number, batch in enumerate(batches):
            rows = [row for row in scene.results if row["image_id"] in batch and number != 1]
            evaluator.cocoDt = api.COCO.loadRes(truth, rows) if rows else api.COCO()
            evaluator.params.imgIds = list(np.unique(batch))
            entries = np.asarray(step(evaluator))
            parts.append(entries.reshape(-1, len(evaluator.params.areaRng), len(batch)))
            seen += evaluator.params.imgIds
        ranks = [pickle.dumps(np.concatenate(own, 2)) for own in (parts[:2], parts[2:])]
        merged = np.concatenate([pickle.loads(rank) for rank in ranks], 2)
        distinct, places = np.unique(seen, return_index=True)
        evaluator.evalImgs = list(merged[..., places].flatten())
        evaluator.params.imgIds = list(distinct)
        evaluator._paramsEval = copy.deepcopy(evaluator.params)
        return finish(evaluator, evaluate=False), evaluator.evalImgs

    assert_indistinguishable(client)


@pytest.mark.parametrize("use_categories", [1, 0])
def test_every_inner_attribute_can_be_read_after_evaluating(scene, use_categories):
    def client(api):
        evaluator = scene.evaluator(api)
        evaluator.params.useCats = use_categories or scene.iou_type == "keypoints"
        evaluator.params.catIds.reverse()
        evaluator.params.maxDets = [20] if scene.iou_type == "keypoints" else [1, 3, 100]
        figures = finish(evaluator)
        ranges = [str(entry["aRng"]) for entry in evaluator.evalImgs if entry]
        ids = [
            {
                cell: [record["id"] for record in records]
                for cell, records in side.items()
                if records
            }
            for side in (evaluator._gts, evaluator._dts)
        ]
        again = finish(evaluator, evaluate=False)
        return (
            figures,
            again,
            ranges,
            ids,
            evaluator.evalImgs,
            evaluator.ious,
            vars(evaluator.params),
        )

    assert_indistinguishable(client, OKS_ROUNDING * (scene.iou_type == "keypoints"))


def test_a_subclass_prepares_and_reads_the_groups(scene):
    def client(api):
        evaluator = scene.evaluator(api)
        evaluator._prepare()
        return dict(evaluator._gts), dict(evaluator._dts), evaluator._gts["no", "cell"]

    assert_indistinguishable(client)


def test_an_overridden_iou_may_use_boxes_of_five_numbers(boxes):
    def client(api):
        class Rotated(api.COCOeval):
            def computeIoU(self, imgId, catId):
                found = sorted(self._dts[imgId, catId], key=lambda record: -record["score"])
                angles = [[r["bbox"][4] for r in side] for side in (found, self._gts[imgId, catId])]
                return np.cos(np.subtract.outer(*angles)).astype(np.float32)

        truth, results = api.COCO(), boxes.results
        truth.dataset = boxes.truth
        for number, record in enumerate(truth.dataset["annotations"] + results):
            record["bbox"].append(number % 7 / 5)
        truth.createIndex()
        return finish(Rotated(truth, truth.loadRes(results), "bbox"))

    assert_indistinguishable(client)


def test_an_overridden_prepare_sets_its_own_ignore_flags(boxes):
    def client(api):
        class Pedestrians(api.COCOeval):
            def _prepare(self):
                self._gts, self._dts = defaultdict(list), defaultdict(list)
                for groups, side in ((self._gts, self.cocoGt), (self._dts, self.cocoDt)):
                    for record in side.loadAnns(side.getAnnIds(imgIds=self.params.imgIds)):
                        record["ignore"] = record["bbox"][3] < 40  # Whether a crowd or not.
                        groups[record["image_id"], record["category_id"]].append(record)

        evaluator = boxes.evaluator(api, Pedestrians)
        return finish(evaluator), evaluator.evalImgs

    assert_indistinguishable(client)


def test_overrides_of_the_image_step_and_the_summary_take_effect(scene):
    def client(api):
        class Lenient(api.COCOeval):
            def evaluateImg(self, imgId, catId, aRng, maxDet):
                entry = super().evaluateImg(imgId, catId, aRng, maxDet)
                if entry and aRng[0] == 0:
                    entry["dtIgnore"][::2, 1::3] = True
                return entry

            def summarize(self):
                super().summarize()
                self.stats = self.stats[:3]

        return finish(scene.evaluator(api, Lenient))

    assert_indistinguishable(client)


@pytest.mark.parametrize("target", ["instance", "class", "mask module"])
def test_a_monkey_patched_iou_takes_effect(boxes, target, monkeypatch):
    def client(api):
        evaluator = boxes.evaluator(api)
        owner, name = {
            "instance": (evaluator, "computeIoU"),
            "class": (api.COCOeval, "computeIoU"),
            "mask module": (api.cocoeval.maskUtils, "iou"),
        }[target]
        plain = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: np.sqrt(plain(*arguments)))
        return finish(evaluator)

    assert_indistinguishable(client)


def test_a_subclass_of_coco_aliases_the_index_and_builds_its_own(boxes):
    def client(api):
        class Aliased(api.COCO):
            def __init__(self, annotation_file=None):
                super().__init__(annotation_file=annotation_file)
                self.img_ann_map, self.cat_img_map = self.imgToAnns, self.catToImgs

        class WithoutCrowds(Aliased):
            def createIndex(self):
                records = self.dataset["annotations"]
                self.dataset["annotations"] = [r for r in records if not r["iscrowd"]]
                super().createIndex()

        class OnlyWide(api.COCO):
            def loadAnns(self, ids=()):
                return [record for record in super().loadAnns(ids) if record["bbox"][2] > 20]

        seen = []
        for kind in (Aliased, WithoutCrowds, OnlyWide):
            truth = kind(annotation_file=boxes.truth_path)
            truth.cats = {id_: {"id": id_, "name": "renamed"} for id_ in list(truth.cats)[:2]}
            evaluator = api.COCOeval(truth, truth.loadRes(boxes.results), "bbox")
            seen += [finish(evaluator), truth.cats, dict(truth.catToImgs)]
        return seen

    assert_indistinguishable(client)


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_both_sides_are_assigned_and_one_evaluator_reruns_by_class(tmp_path, iou_type):
    scene = Scene.random(tmp_path, 3, iou_type)

    def client(api):
        truth, sides = scene.truth, []
        numbers = {image["id"]: number for number, image in enumerate(truth["images"])}
        for records in (truth["annotations"], scene.results):
            side = api.COCO()
            for number, record in enumerate(records):
                record |= {"id": number + 1, "image_id": numbers[record["image_id"]]}
                record.setdefault("area", record["bbox"][2] * 10)
                if iou_type == "segm":
                    runs = api.mask.frPyObjects(np.array([record.pop("bbox")]), 240, 320)[0]
                    record["segmentation"] = {"size": (240, 320), "counts": runs["counts"]}
                elif "score" in record:
                    record["segmentation"] = []
            sizes = {"height": 240, "width": 320} if iou_type == "segm" else {}
            # The ground truth lacks an image that the results have.
            images = [{"id": number, **sizes} for number in range(5 + len(sides))]
            records = [record for record in records if record["image_id"] < len(images)]
            side.dataset = {**truth, "images": images, "annotations": records}
            side.createIndex()
            sides.append(side)
        evaluator = api.COCOeval(*sides, iouType=iou_type)
        for name in ("iouThrs", "recThrs"):
            rounded = getattr(evaluator.params, name).astype(np.float32)
            setattr(evaluator.params, name, rounded.astype(np.float64))
        seen = [finish(evaluator), evaluator.ious]
        for category in truth["categories"]:
            evaluator.params.catIds = [category["id"]]
            seen += [finish(evaluator), evaluator.ious]
        return seen

    assert_indistinguishable(client)


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
@pytest.mark.parametrize("given", ["results_path", "results"])
def test_copies_work_at_every_stage_and_stand_alone(scene, copier, given):
    def client(api):
        truth = copier(api.COCO(scene.truth_path))
        original = api.COCOeval(truth, truth.loadRes(getattr(scene, given)), scene.iou_type)
        evaluator = copier(original)
        for record in original.cocoDt.anns.values():
            record["score"] = 0
        evaluator.evaluate()
        evaluator = copier(evaluator)
        first, entries = finish(evaluator, evaluate=False), copier(evaluator.evalImgs)
        return first, entries, finish(copier(evaluator)), finish(copier(original))

    assert_indistinguishable(client)


@pytest.mark.parametrize(
    "params",
    [
        {"areaRng": [[0, 1e10], [0, 1024], [1024, 2304], [2304, 4096]]},
        {"areaRng": [(0, 3000)], "areaRngLbl": ["all"]},
        {"maxDets": [5]},
        {"maxDets": [100, 2, 1]},
        {"iouThrs": [0.9, 0.75, 0.5, 0.1], "maxDets": [500]},
        {"iouThrs": np.linspace(0, 1, 81), "recThrs": np.linspace(0, 1, 11)},
        {"useCats": 0, "maxDets": [100, 300, 1000]},
        {"useSegm": 0},
        {"catIds": [999, 3, 17]},
        {"imgIds": slice(None, 1, -1)},
    ],
    ids=str,
)
@pytest.mark.parametrize("read_entries", [False, True])
def test_own_parameters(boxes, params, read_entries):
    def client(api):
        evaluator = boxes.evaluator(api)
        for name, value in copy.deepcopy(params).items():
            is_part = isinstance(value, slice)
            setattr(evaluator.params, name, evaluator.params.imgIds[value] if is_part else value)
        evaluator.evaluate()
        entries = evaluator.evalImgs if read_entries else None
        summarize = len(evaluator.params.maxDets) == 3
        return finish(evaluator, evaluate=False, summarize=summarize), entries

    assert_indistinguishable(client)


def test_own_keypoint_sigmas(tmp_path):
    scene = Scene.random(tmp_path, 1, "keypoints")

    def client(api):
        evaluator = scene.evaluator(api)
        evaluator.params.kpt_oks_sigmas = np.linspace(0.01, 0.2, 17)
        return finish(evaluator)

    assert_indistinguishable(client)


def test_lookups_give_the_same_things_in_the_same_order(scene):
    def client(api):
        coco = api.COCO(scene.truth_path)
        images, classes = coco.getImgIds(), coco.getCatIds()
        seen = [images, classes, coco.loadImgs(images[0]), coco.loadCats(classes[::-1])]
        seen += [coco.getCatIds(f"class {classes[1]}"), coco.getCatIds([], [], classes[:0:-1])]
        for chosen in (images[0], images[::-1], np.array(images[:3]), []):
            for wanted in ([], classes[1], classes[::-1]):
                seen += [coco.getImgIds(chosen, wanted), coco.getAnnIds(chosen, wanted)]
                seen += [coco.getAnnIds(chosen, wanted, [1024, 9216], False)]
        seen += [coco.loadAnns(1), coco.loadAnns(coco.getAnnIds(iscrowd=True)), coco.info()]
        if scene.iou_type == "segm":
            seen += [(coco.annToRLE(ann), coco.annToMask(ann)) for ann in coco.anns.values()]
        for side in (coco, coco.loadRes(scene.results_path), coco.loadRes(scene.results)):
            seen += [side.dataset, side.anns, side.imgs, side.cats]
            seen += [dict(side.imgToAnns), dict(side.catToImgs), side.imgToAnns["none"]]
        return seen

    assert_indistinguishable(client)


def test_results_as_an_array(boxes):
    def client(api):
        rows = [[r["image_id"], *r["bbox"], r["score"], r["category_id"]] for r in boxes.results]
        truth, array = api.COCO(boxes.truth_path), np.array(rows)
        results, dicts = truth.loadRes(array), truth.loadNumpyAnnotations(array)
        array[:] = 0
        return finish(api.COCOeval(truth, results, "bbox")), results.anns, dicts

    assert_indistinguishable(client)


def test_either_side_may_be_a_data_set_or_results(scene, tmp_path):
    scored = scene.truth
    for number, record in enumerate(scored["annotations"]):
        record |= {"score": number % 5 / 5, "area": 4000}
    (tmp_path / "scored.json").write_text(json.dumps(scored))

    def client(api):
        truth, found = api.COCO(scene.truth_path), api.COCO(tmp_path / "scored.json")
        seen = [finish(api.COCOeval(truth, found, scene.iou_type))]
        if scene.iou_type != "keypoints":
            labels = truth.loadRes(scene.results_path)
            seen.append(finish(api.COCOeval(labels, truth.loadRes(scene.results), scene.iou_type)))
        return seen

    assert_indistinguishable(client)


@pytest.mark.parametrize("given", ["results_path", "results"])
@pytest.mark.parametrize("iou_type", IOU_TYPES)
def test_results_with_masks_and_poses_take_their_areas_from_the_masks(tmp_path, iou_type, given):
    truth, results = with_poses(*awkward_scene(3), seed=1)
    scene = Scene(tmp_path, *with_masks(truth, results, seed=0), iou_type)

    def client(api):
        known = api.COCO(scene.truth_path)
        return finish(api.COCOeval(known, known.loadRes(getattr(scene, given)), iou_type))

    assert_indistinguishable(client)
