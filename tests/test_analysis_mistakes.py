import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import fastmap
from fastmap import analysis
from fastmap.api import evaluate_tables
from fastmap.formats.loading import InputOptions, load
from fastmap.reference import geometry
from fastmap.sample import sample
from tests.analysis_cases import CASES, evaluated, records

pytestmark = pytest.mark.filterwarnings("ignore::fastmap.InputWarning")


class Plain:
    """The engine's matches at 0.5 as records, with a similarity computed pair by pair."""

    def __init__(self, name, seed):
        self.truth, self.results, self.result = evaluated(name, seed)
        self.protocol = self.result.protocol
        self.matches = records(analysis.detection_matches(self.result))
        self.missed = records(analysis.missed_objects(self.result))
        found = [match for match in self.matches if match["status"] == "TP"]
        self.objects = sorted([*self.missed, *found], key=lambda target: target["object_row"])
        if self.protocol.class_agnostic:
            self.objects.sort(key=lambda target: self.annotation(target)["category_id"])
        self.pixels = cache(lambda *outline: geometry.pixels([outline], self.truth["images"][0]))

    def annotation(self, target):
        return self.truth["annotations"][target["object_row"]]

    def is_group(self, target):
        return self.protocol.crowds == "group" and self.annotation(target)["iscrowd"]

    def similarity(self, match, target):
        found, drawn, protocol = self.results[match["row"]], self.annotation(target), self.protocol
        if match["image_id"] != target["image_id"]:
            return -1
        if protocol.iou_type == "segm":
            return geometry.mask_iou(*(self.pixels(*r["segmentation"][0]) for r in (found, drawn)))
        if protocol.iou_type == "keypoints":
            if protocol.box_area_factor:
                drawn = drawn | {"area": math.prod(drawn["bbox"][2:]) * protocol.box_area_factor}
            return geometry.keypoint_similarity(found["keypoints"], drawn, protocol.keypoint_sigmas)
        padding = np.array([0, 0, 1, 1]) * protocol.inclusive_corners
        value = geometry.box_iou(
            found["bbox"] + padding, drawn["bbox"] + padding, self.is_group(target)
        )
        return float(np.float32(value)) if protocol.single_precision else value

    def reaches(self, value):
        return bool(value > 0.5 if self.protocol.strict else value >= 0.5)

    def nearest(self, match, objects):
        pairs = [(self.similarity(match, target), target) for target in objects]
        return max(pairs, key=lambda pair: pair[0], default=(-1, None))

    def blame(self, match):
        own, other = (
            self.nearest(match, [o for o in self.objects if (o["class"] == match["class"]) == same])
            for same in (True, False)
        )
        if own[0] >= 0.1 and not self.reaches(own[0]):
            return "localisation", own[1]
        if self.reaches(other[0]):
            return "class", other[1]
        return "duplicate" if own[0] >= 0.5 else "both" if other[0] > 0.1 else "background", None

    def ap(self, ranked, objects):
        """`ranked` holds (match, class, is true), in the order that ties keep."""
        aps, protocol = [], self.protocol
        for name in {target["class"] for target in objects}:
            own = sorted(
                (row for row in ranked if row[1] == name), key=lambda row: -row[0]["score"]
            )
            true = np.array([row[2] for row in own], bool)
            total = sum(target["class"] == name for target in objects)
            precision, recall = true.cumsum() / np.arange(1, len(own) + 1), true.cumsum() / total
            if protocol.interpolation == "sampled":
                steps = protocol.recall_thresholds
                aps.append(np.mean([precision[recall >= step].max(initial=0) for step in steps]))
            else:
                stop = None if protocol.interpolation == "all-point" else 1
                aps.append(sum(precision[i:][:stop].max() for i in np.flatnonzero(true)) / total)
        return np.mean(aps) if aps else math.nan


@pytest.mark.parametrize("seed", [1, 3, 6])
@pytest.mark.parametrize("name", CASES)
def test_the_confusion_matrix_equals_a_plain_search(name, seed):
    plain, score = Plain(name, seed), [None, 0.4][seed % 2]
    names = plain.result.class_names
    kept = [
        m for m in plain.matches if m["score"] >= (score or -math.inf) and m["status"] != "ignored"
    ]
    free = [target for target in plain.objects if target not in kept]
    expected, taken = np.zeros((len(names) + 1,) * 2, int), []
    for match in sorted(kept, key=lambda match: -match["score"]):
        row = column = names.index(match["class"])
        if match["status"] == "FP":
            others = [o for o in free if o["class"] != match["class"]]
            others = [o for o in others if not (plain.protocol.second_choice and o in taken)]
            others = others[:: -1 if plain.protocol.object_ties == "last" else 1]
            value, target = plain.nearest(match, [o for o in others if not plain.is_group(o)])
            if not plain.reaches(value) or target in taken:
                value, target = plain.nearest(match, [o for o in others if plain.is_group(o)])
                value *= match["score"] > 0 and target not in taken
            row = names.index(target["class"]) if plain.reaches(value) else -1
            taken += [target] * plain.reaches(value)
        expected[row, column] += 1
    for target in free:
        expected[names.index(target["class"]), -1] += target not in taken
    assert analysis.confusion_matrix(plain.result, score).matrix.tolist() == expected.tolist()


# Those whose caps, weights and interpolation the plain version has.
@pytest.mark.parametrize("seed", [1, 3, 6])
@pytest.mark.parametrize(
    "name",
    [
        "coco",
        "segm",
        "keypoints",
        "textbook",
        "textbook-uninterpolated",
        "voc",
        "voc07-python",
        "openimages",
    ],
)
def test_the_error_breakdown_equals_fixing_each_kind_by_hand(name, seed):
    plain = Plain(name, seed)
    blames = {m["row"]: plain.blame(m) for m in plain.matches if m["status"] != "TP"}
    claims = {}
    for match in sorted(plain.matches, key=lambda match: -match["score"]):
        if (target := blames.get(match["row"], (None, None))[1]) in plain.missed:
            claims.setdefault(target["object_row"], match["row"])
    overlooked = [target for target in plain.missed if target["object_row"] not in claims]
    unfound = {"missed": overlooked, "false negatives": plain.missed}

    def fixed_ap(kind):
        ranked = []
        for match in plain.matches:
            blame, target = blames.get(match["row"], (None, None))
            if blame == kind and match["row"] in claims.values():
                ranked.append((match, target["class"], True))
            elif match["status"] == "TP" or (
                match["status"] == "FP" and kind not in (blame, "false positives")
            ):
                ranked.append((match, match["class"], match["status"] == "TP"))
        return plain.ap(ranked, [o for o in plain.objects if o not in unfound.get(kind, ())])

    errors = analysis.error_breakdown(plain.result)
    assert errors.ap == pytest.approx(fixed_ap("nothing"), nan_ok=True)
    false = [blames[match["row"]][0] for match in plain.matches if match["status"] == "FP"]
    for kind, lost in errors.lost.items():
        assert lost == pytest.approx(fixed_ap(kind) - errors.ap, abs=1e-12, nan_ok=True), kind
        count = len(false) if kind == "false positives" else false.count(kind)
        assert errors.counts[kind] == count + len(unfound.get(kind, ()))


@pytest.mark.parametrize("name", CASES)
def test_the_breakdown_starts_from_the_results_own_figures(name):
    result = evaluated(name, 3)[2]
    errors, point = (
        analysis.error_breakdown(result),
        analysis.at_threshold(result, -math.inf).overall,
    )
    assert errors.ap == pytest.approx(result.map50, abs=1e-14)
    assert sum(list(errors.counts.values())[:5]) == errors.counts["false positives"] == point.fp
    assert errors.counts["missed"] <= errors.counts["false negatives"] == point.fn


def one_image(objects, detections, **image):
    place = [
        {"image_id": 1, "category_id": k, "bbox": [x, 0, 10, 10]}
        for k, x in (*objects, *detections)
    ]
    truth = {
        "images": [{"id": 1, "neg_category_ids": [], "not_exhaustive_category_ids": [], **image}],
        "categories": [
            {"id": k, "name": n, "frequency": "f"} for k, n in enumerate(["cat", "dog", "pet"])
        ],
        "annotations": place[: len(objects)],
    }
    return truth, [
        record | {"score": 1 / (i + 2)} for i, record in enumerate(place[len(objects) :])
    ]


@pytest.mark.parametrize(("cap", "gain"), [(300, 50 / 101), (1, 0)])
def test_an_unverified_class_can_be_a_class_error_unless_it_is_past_the_cap(cap, gain):
    inputs = one_image([(0, 0), (0, 50)], [(0, 0), (1, 50)])
    errors = analysis.error_breakdown(fastmap.evaluate(*inputs, "lvis", max_per_image=cap))
    assert errors.lost["class"] == pytest.approx(gain)
    assert errors.counts["missed"] == (gain == 0)


def test_an_object_copied_up_a_hierarchy_keeps_its_row():
    truth, found = load(*one_image([(0, 0), (1, 50)], [(0, 0)]), "bbox", InputOptions(), 1)
    truth = replace(truth, categories=replace(truth.categories, parents=[(0, 2), (1, 2)]))
    missed = analysis.missed_objects(
        evaluate_tables(truth, found, fastmap.PROTOCOLS["openimages"], 1)
    )
    assert list(zip(missed["object_row"], missed["class"], strict=True)) == [
        (0, "pet"),
        (1, "dog"),
        (1, "pet"),
    ]


def test_the_commonest_mix_ups_come_first():
    inputs = one_image([(0, 0), (1, 20), (1, 40)], [(1, 0), (2, 20), (2, 40)])
    confusion = analysis.confusion_matrix(fastmap.evaluate(*inputs))
    assert confusion.most_confused() == [("dog", "pet", 2), ("cat", "dog", 1)]
    assert confusion.labels == ["cat", "dog", "pet", "background"]


def test_runs_of_images_and_threads_change_nothing():
    result = fastmap.evaluate(*sample(30, 2), threads=2)
    whole = analysis.error_breakdown(result), analysis.confusion_matrix(result).matrix.tolist()
    shapes = replace(result.evaluation.shapes, records_per_task=200)
    result.evaluation = replace(result.evaluation, shapes=shapes)
    assert (
        analysis.error_breakdown(result),
        analysis.confusion_matrix(result).matrix.tolist(),
    ) == whole
