"""What the metric takes, what it refuses, and what it warns about."""

import copy
import json
import math
import subprocess
import sys
from types import MappingProxyType

import numpy as np
import pytest

import fastmap
from fastmap import InputError, InputWarning, MeanAveragePrecision
from fastmap.metric import pending
from tests.batches import assert_identical, feed
from tests.support import ROOT

BOXES = np.array([[0, 0, 10, 10], [20, 20, 60, 50], [5, 5, 9, 40]], float)
PREDICTION = {"boxes": BOXES, "scores": np.array([0.5, 0.25, 0.75]), "labels": np.array([1, 2, 1])}
TARGET = {"boxes": BOXES[:2], "labels": np.array([1, 2])}
MASKS = np.arange(3 * 4 * 5).reshape(3, 4, 5) % 7 > 2
POSES = np.arange(3 * 17 * 3).reshape(3, 17, 3) % 11 + 1.0
SHAPES = {"bbox": {}, "segm": {"masks": MASKS}, "keypoints": {"keypoints": POSES}}


def pair(iou_type="bbox"):
    shapes = SHAPES[iou_type]
    return PREDICTION | shapes, TARGET | {key: value[:2] for key, value in shapes.items()}


def result_of(*pairs, **options):
    return feed(MeanAveragePrecision(**options), pairs).compute()


class OnDevice:
    """Stands in for a tensor with gradients that NumPy cannot read where it is."""

    def __init__(self, array, tracked=True, is_cpu=False):
        self.array, self.tracked, self.is_cpu, self.dtype = array, tracked, is_cpu, array.dtype

    def detach(self):
        return OnDevice(self.array, False, self.is_cpu)

    def float(self):
        return OnDevice(self.array.astype(np.float32), self.tracked, self.is_cpu)

    def cpu(self):
        return OnDevice(self.array, self.tracked, True)

    def numpy(self):
        assert self.is_cpu and not self.tracked
        return self.array


def read_only(array):
    return np.broadcast_to(array, array.shape)


def unaligned(array):
    return np.frombuffer(b" " + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize("iou_type", SHAPES)
@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        tuple,
        np.asfortranarray,
        read_only,
        unaligned,
        OnDevice,
        lambda array: array[::-1].copy()[::-1],
        lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
        lambda array: array.astype(np.float32),
        lambda array: array.astype(np.float16),
        lambda array: array.astype(">f8"),
        lambda array: array.astype(object),
        lambda array: array[None],
        lambda array: array[:, None],
    ],
)
def test_arrays_of_any_kind(convert, iou_type):
    plain = pair(iou_type)
    odd = [MappingProxyType({key: convert(v) for key, v in image.items()}) for image in plain]
    expected = result_of(plain, plain, iou_type=iou_type)
    assert_identical(result_of(odd, plain, iou_type=iou_type), expected)
    assert expected.map > 0


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "i4", "u4", "u8"])
def test_integers_of_any_width(dtype):
    target = {key: value.astype(dtype) for key, value in TARGET.items()}
    assert_identical(result_of((PREDICTION, target)), result_of(pair()))


@pytest.mark.parametrize("iou_type", SHAPES)
@pytest.mark.parametrize("shape", [(0,), (0, 4), (0, 5), (1, 0), (0, 1, 4, 5), None])
def test_empty_images_of_any_shape(shape, iou_type):
    plain = pair(iou_type)
    empty = [{} if shape is None else dict.fromkeys(image, np.zeros(shape)) for image in plain]
    assert_identical(
        result_of(empty, plain, empty, iou_type=iou_type), result_of(plain, iou_type=iou_type)
    )
    assert result_of((empty[0], plain[1]), iou_type=iou_type).map == 0
    assert math.isnan(result_of((plain[0], empty[1]), iou_type=iou_type).map)


def test_an_empty_batch_and_a_single_unwrapped_object():
    metric = MeanAveragePrecision()
    metric.update([], [])
    box = {"boxes": [0, 0, 5, 5], "labels": 3}
    metric.update(iter([box | {"scores": 0.5}]), (box,))
    assert metric.compute().map == pytest.approx(1)


@pytest.mark.parametrize("filler", [0, -1])
@pytest.mark.parametrize("box_format", ["xyxy", "xywh", "cxcywh"])
def test_padding_rows_are_skipped(box_format, filler):
    def padded(image):
        return {
            key: np.concatenate([value, np.full_like(value[:2], -1 if key == "labels" else filler)])
            for key, value in image.items()
        }

    plain = PREDICTION, TARGET | {"area": np.array([100.0, 1200.0])}
    expected = result_of(plain, box_format=box_format)
    assert_identical(result_of(list(map(padded, plain)), box_format=box_format), expected)
    repeats = [(plain[0], each | {"image_id": 1}) for each in (plain[1], padded(plain[1]))]
    assert_identical(result_of(*repeats, box_format=box_format), expected)


def test_poses_may_be_flat_or_lack_visibility():
    prediction, target = pair("keypoints")
    odd = (
        prediction | {"keypoints": POSES[:, :, :2]},
        target | {"keypoints": POSES[:2].reshape(2, 51)},
    )
    expected = result_of((prediction, target), iou_type="keypoints")
    assert_identical(result_of(odd, iou_type="keypoints"), expected)


def test_a_box_decides_only_its_own_mask_s_size():
    boxed, target = pair("segm")
    boxed, bare = boxed | {"boxes": BOXES * 30}, boxed | {"boxes": None}
    pairs = (boxed, target | {"image_id": 1}), (bare, target | {"image_id": 2})
    assert_identical(result_of(*pairs, iou_type="segm"), result_of(*pairs[::-1], iou_type="segm"))


@pytest.mark.parametrize("id_", [7.0, np.int32(7), np.array([7]), [7], OnDevice(np.array([7]))])
def test_an_id_counts_once_in_any_form(id_):
    pairs = (PREDICTION, TARGET | {"image_id": 7}), (PREDICTION | {"image_id": id_}, TARGET)
    assert result_of(*pairs).curves.object_counts[0].sum() == 2


@pytest.mark.parametrize("iou_type", SHAPES)
def test_the_caller_s_buffers_are_neither_changed_nor_kept(iou_type):
    images = copy.deepcopy(pair(iou_type))
    metric = feed(MeanAveragePrecision(iou_type=iou_type), [images])
    for image, original in zip(images, pair(iou_type), strict=True):
        assert all(np.array_equal(image[key], original[key]) for key in original)
    for image in images:
        for array in image.values():
            array[...] = 0
    assert_identical(metric.compute(), result_of(pair(iou_type), iou_type=iou_type))


NAN, INF = math.nan, math.inf
REFUSALS = [
    ("bbox", 0, {"scores": [0.5, NAN, 0.1]}, r"predictions\[1\] \(image 9\), row 1: score is nan"),
    ("bbox", 0, {"scores": None}, "scores is missing.*swap"),
    ("bbox", 0, {"scores": [0.5]}, r"scores has shape \(1,\), but needs \(3,\)"),
    ("bbox", 0, {"scores": ["a", "b", "c"]}, "scores must be an array of numbers"),
    ("bbox", 0, {"scores": [0.5, None, 0.1]}, "score is nan"),
    ("bbox", 0, {"boxes": BOXES + INF}, "must be finite"),
    ("bbox", 0, {"boxes": BOXES.T}, r"boxes has shape \(4, 3\), but needs \(3, 4\)"),
    ("bbox", 0, {"boxes": [[0, 0, 1, 1], [0], []]}, "boxes must be an array of numbers"),
    ("bbox", 0, {"labels": np.array([1, 2.5, 1])}, "2.5, but an id is a whole number"),
    ("bbox", 0, {"labels": np.array([1, NAN, 1])}, "nan, but an id"),
    ("bbox", 0, {"labels": np.float32([1, 2**24, 1])}, "too large for float32"),
    ("bbox", 0, {"labels": np.eye(3)}, "needs one dimension"),
    ("bbox", 0, {"labels": np.empty(0)}, "for 0 labels"),
    ("bbox", 0, {"image_id": 8}, "both lists must be in one order"),
    ("bbox", 1, {"labels": None}, r"targets\[1\]: labels is missing"),
    ("bbox", 1, {"boxes": None}, "boxes is missing"),
    ("bbox", 1, {"boxes": BOXES[:2, ::-1]}, "negative width or height.*read as xyxy"),
    ("bbox", 1, {"area": [5, -5]}, "row 1: area is -5"),
    ("bbox", 1, {"area": [5, INF]}, "area is inf"),
    ("bbox", 1, {"iscrowd": [0, 0, 0]}, "iscrowd has shape"),
    ("bbox", 1, {"image_id": 1.5}, "image_id holds 1.5"),
    ("bbox", 1, {"image_id": [1, 2]}, "image_id holds"),
    ("bbox", 1, {"image_id": 1, "labels": [2, 2]}, "two different images have the image_id 1"),
    ("bbox", 1, {"image_id": 2, "boxes": BOXES[1:]}, "two different images have the image_id 2"),
    ("segm", 0, {"masks": None}, "masks is missing"),
    ("segm", 0, {"masks": MASKS[:2]}, r"needs \(3, height, width\)"),
    ("segm", 0, {"masks": MASKS[:, :0]}, "no pixels"),
    ("segm", 0, {"masks": MASKS * 0.7}, "apply a threshold"),
    ("segm", 0, {"masks": MASKS[:, :3]}, "differ in size"),
    ("segm", 0, {"masks": [{"size": [4, 5], "counts": [3]}] * 3}, "row 0"),
    ("segm", 0, {"masks": [{"size": [4, 5]}] * 3}, "masks must be"),
    ("keypoints", 0, {"keypoints": POSES[:, :5]}, "17 keypoint_sigmas"),
    ("keypoints", 0, {"keypoints": POSES * NAN}, "must be finite"),
    ("keypoints", 1, {"boxes": None}, "needs it for scale"),
]


@pytest.mark.parametrize(("iou_type", "side", "change", "message"), REFUSALS)
def test_update_refuses_and_leaves_the_state_as_it_was(iou_type, side, change, message):
    def numbered(id_):
        prediction, target = pair(iou_type)
        return [prediction, target | {"image_id": id_}]

    metric, broken = feed(MeanAveragePrecision(iou_type=iou_type), [numbered(1)]), numbered(9)
    broken[side] = broken[side] | change
    with pytest.raises(InputError, match=message):
        feed(metric, [numbered(2), broken])
    later = numbered(2)
    later[1] |= {"labels": [2, 1]}  # The refused batch has not claimed this id.
    expected = result_of(numbered(1), later, iou_type=iou_type)
    assert_identical(feed(metric, [later]).compute(), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((PREDICTION, TARGET), "list with one dict for each image"),
        (([PREDICTION], None), "list with one dict for each image"),
        (([BOXES], [TARGET]), r"predictions\[0\] must be a dict"),
        (([PREDICTION], [TARGET, TARGET]), "predictions for 1 images, but targets for 2"),
        (([PREDICTION], [{"bboxes": BOXES}]), "labels is missing"),
    ],
)
def test_a_batch_is_two_lists_of_dicts(arguments, message):
    with pytest.raises(InputError, match=message):
        MeanAveragePrecision().update(*arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"box_format": "xxyy"}, "box_format"),
        ({"iou_threshold": 0.5}, "did you mean iou_thresholds"),
        ({"class_names": 80}, "class_names must be a list"),
        ({"first_class_id": "1"}, "first_class_id"),
        ({"class_hierarchy": [1, 2]}, "class_hierarchy"),
        ({"threads": 0}, "threads"),
        ({"image_ids": [1]}, "each needs an image_id"),
        ({"protocol": "voc"}, "normalised"),
    ],
)
def test_options_are_checked(options, message):
    with pytest.raises(InputError, match=message):
        MeanAveragePrecision(**options).update([PREDICTION], [TARGET | {"boxes": BOXES[:2] / 60}])


def test_names_start_at_the_first_class_id():
    assert result_of(pair(), class_names=["a", "b"]).class_names == ["a", "b", "2"]
    assert result_of(pair(), class_names=["a", "b"], first_class_id=1).class_names == ["a", "b"]


def test_names_and_a_hierarchy_come_from_the_files_that_evaluate_takes(tmp_path):
    names, tree = tmp_path / "classes.txt", tmp_path / "hierarchy.json"
    names.write_text("animal\ncat\ndog\n")
    animal = {"LabelName": "animal", "Subcategory": [{"LabelName": "cat"}, {"LabelName": "dog"}]}
    tree.write_text(json.dumps({"LabelName": "root", "Subcategory": [animal]}))
    images = PREDICTION, TARGET | {"neg_category_ids": []}
    result = result_of(images, protocol="openimages", class_names=names, class_hierarchy=tree)
    assert result.class_names == ["animal", "cat", "dog"]
    assert result.curves.object_counts[0].tolist() == [2, 1, 1]
    with pytest.warns(InputWarning, match="class_hierarchy"):
        result_of(images, protocol="openimages", class_hierarchy=tree)


def test_merge_refuses_other_rules_and_clashing_ids():
    metric = feed(MeanAveragePrecision(), [(PREDICTION, TARGET | {"image_id": 1})])
    clashing = feed(MeanAveragePrecision(), [(PREDICTION, {"image_id": 1})])
    for other, message in (
        (MeanAveragePrecision(iou_thresholds=0.5), "differ in iou_thresholds"),
        (MeanAveragePrecision(class_names=["a"]), "differ in class_names"),
        (clashing, "two different images"),
        ({}, "merge takes"),
    ):
        with pytest.raises(InputError, match=message):
            metric.merge(other)
    assert_identical(metric.compute(), result_of(pair()))


def test_names_on_one_side_and_numbers_on_the_other_are_refused():
    with pytest.raises(InputError, match="integers in both"):
        result_of((PREDICTION, TARGET | {"labels": ["cat", "dog"]}))


def twice(image):
    return {key: np.concatenate([value, value]) for key, value in image.items()}


@pytest.mark.parametrize(
    ("prediction", "target", "message"),
    [
        ({"boxes": BOXES[:, ::-1]}, {}, r"negative width or height. Such boxes \(15 in all\)"),
        ({"boxes": BOXES / 60}, {}, "normalised"),
        (twice(PREDICTION), {}, r"duplicate \(5 such images\)"),
        ({}, {"ignore": [1, 0]}, "the 5 objects that carry it"),
        ({"labels": [0, 1, 2]}, {"boxes": BOXES, "labels": [1, 2, 3]}, "shifted by one"),
    ],
)
def test_a_slip_in_every_part_gives_one_warning(prediction, target, message, monkeypatch):
    monkeypatch.setitem(pending.RECORDS_AT_ONCE, "bbox", 1)
    metric = feed(MeanAveragePrecision(), [(PREDICTION | prediction, TARGET | target)] * 5, 1)
    with pytest.warns(InputWarning, match=message) as caught:
        result = copy.deepcopy(metric).compute()
    assert [str(warning.message) for warning in caught] == list(result.warnings)
    assert len(caught) == 1


def test_a_pattern_in_one_part_alone_gives_no_warning(monkeypatch):
    monkeypatch.setitem(pending.RECORDS_AT_ONCE, "bbox", 1)
    odd = PREDICTION | {"boxes": BOXES / 60, "labels": [0, 1, 2]}
    target = {"boxes": BOXES, "labels": [1, 2, 3]}
    pairs = [(odd, target), (PREDICTION | {"labels": [3, 3, 3]}, target | {"neg_category_ids": []})]
    assert feed(MeanAveragePrecision("lvis"), pairs, 1).compute().warnings == ()
    with pytest.warns(InputWarning, match="no image-level labels"):
        result_of(pair(), protocol="lvis")


def test_a_forgotten_reset_is_noticed():
    pairs = [
        (PREDICTION | {"scores": PREDICTION["scores"] / epoch}, TARGET | {"image_id": id_})
        for epoch in (1, 2)
        for id_ in range(4)
    ]
    assert result_of(*pairs[:5]).warnings == ()
    with pytest.warns(InputWarning, match=r"reset\(\)"):
        result_of(*pairs)


def test_the_metric_does_not_import_torch():
    code = "import sys, fastmap; fastmap.MeanAveragePrecision().gather().compute(); "
    code += "sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
    assert "MeanAveragePrecision" in fastmap.__all__


@pytest.mark.parametrize(
    ("iou_type", "change"),
    [
        ("bbox", {"labels": [2, 1]}),
        ("bbox", {"boxes": BOXES[:2, [1, 0, 3, 2]]}),
        ("segm", {"masks": ~MASKS[:2]}),
        ("keypoints", {"keypoints": POSES[1:]}),
    ],
)
def test_any_other_target_under_one_id_is_refused(iou_type, change):
    prediction, target = pair(iou_type)
    backwards = {key: value[::-1] for key, value in target.items()}
    metric = MeanAveragePrecision(iou_type=iou_type)
    metric.update([prediction] * 2, [each | {"image_id": 1} for each in (target, backwards)])
    with pytest.raises(InputError, match="two different images"):
        metric.update([prediction], [target | change | {"image_id": 1}])


def test_masks_without_boxes_may_be_padded():
    plain = {"masks": MASKS, "labels": [1, 2, 1], "scores": [3, 2, 1], "image_id": 1}
    padded = {"masks": np.pad(MASKS, (0, 1)), "labels": [1, 2, 1, -1], "scores": [3, 2, 1, 0]}
    expected = result_of((plain, plain), iou_type="segm")
    assert_identical(result_of((padded, padded), iou_type="segm"), expected)
    repeats = (plain, plain), (padded, padded | {"image_id": 1})
    assert_identical(result_of(*repeats, iou_type="segm"), expected)


def test_plain_lists_and_halves_need_no_tidying(monkeypatch):
    expected = result_of(pair())
    monkeypatch.delattr("fastmap.metric.arrays.on_host")
    lists = [{key: value.tolist() for key, value in image.items()} for image in pair()]
    halves = [image | {"boxes": image["boxes"].astype(np.float16)} for image in pair()]
    assert_identical(result_of(lists), expected)
    assert_identical(result_of(halves), expected)
