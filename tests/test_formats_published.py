"""Public data sets, read in every encoding that they come in."""

import json

import pytest

import fastmap
from tests.support import require, shared

require("pyarrow")

VOC100 = shared("data/padilla-voc100")
TOY = shared("data/padilla-toyexample")


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def coco_figures():
    return next(value for key, value in expected(VOC100).items() if key.startswith("coco_bbox"))


VOC100_DETECTIONS = {
    "abs_xywh": {"box_format": "xywh"},
    "abs_xyx2y2": {"box_format": "xyxy"},
    "rel_xywh": {"box_format": "cxcywh"},
    "coco_format": {},
}


@pytest.fixture(scope="module")
def voc100_images(tmp_path_factory):
    """Blank images of the right sizes, for the encodings that store none."""
    image = require("PIL.Image")
    folder = tmp_path_factory.mktemp("images")
    listed = json.loads((VOC100 / "gts/coco_format_v2/instances_v2.json").read_text())["images"]
    for entry in listed:
        image.new("L", (entry["width"], entry["height"])).save(folder / entry["file_name"])
    return folder


@pytest.mark.parametrize("detections", VOC100_DETECTIONS)
@pytest.mark.parametrize(
    "truth",
    [
        "pascalvoc_format",
        "coco_format_v1",
        "coco_format_v2/instances_v2.json",
        "cvat_format",
        "labelme_format",
        "openimages_format/all_bounding_boxes.csv",
        "yolo_format/obj_train_data",
    ],
)
def test_every_pair_of_voc100_encodings_gives_one_result(truth, detections, voc100_images):
    options = dict(VOC100_DETECTIONS[detections], image_folder=voc100_images)
    if detections != "coco_format":
        options["detection_class_names"] = VOC100 / "voc.names"
    inputs = VOC100 / "gts" / truth, VOC100 / "dets" / detections
    result = fastmap.evaluate(*inputs, "voc", difficult="regular", **options)
    oracle = expected(VOC100)["voc_allpoint@0.5"]["chainercv 0.13.1, difficult treated as ordinary"]
    assert result.map == pytest.approx(oracle["mAP"], abs=1e-12)
    # Rounded fractions move the few IoUs that lie exactly on a threshold.
    is_exact = detections != "rel_xywh" and not truth.startswith(("yolo", "openimages"))
    assert fastmap.evaluate(*inputs, **options).map == pytest.approx(
        0.3469581863, abs=1e-10 if is_exact else 2e-3
    )


@pytest.mark.parametrize("protocol, value", [("voc07", 0.6075105147), ("voc", 0.6138747923)])
def test_voc100_with_difficult_flags(protocol, value):
    result = fastmap.evaluate(
        VOC100 / "gts/pascalvoc_format",
        VOC100 / "dets/abs_xyx2y2",
        f"{protocol}-python",
        box_format="xyxy",
        class_names=VOC100 / "voc.names",
    )
    assert result.map == pytest.approx(value, abs=1e-10)


def test_text_detections_do_not_borrow_the_class_order_of_yolo_labels():
    with pytest.raises(fastmap.InputError, match="detection_class_names"):
        fastmap.evaluate(
            VOC100 / "gts/yolo_format/obj_train_data", VOC100 / "dets/rel_xywh", box_format="cxcywh"
        )


def test_sizes_come_from_the_other_input():
    with pytest.warns(fastmap.InputWarning, match="2 such images"):
        result = fastmap.evaluate(
            VOC100 / "gts/yolo_format/obj_train_data", VOC100 / "dets/coco_format", "voc"
        )
    oracle = expected(VOC100)["voc_allpoint@0.5"]["chainercv 0.13.1, difficult treated as ordinary"]
    assert result.map == pytest.approx(oracle["mAP"], abs=1e-12)


@pytest.mark.parametrize("truth", ["gts_vocpascal_format", "gts_coco_format"])
@pytest.mark.parametrize("detections", sorted(path.name for path in TOY.glob("dets_*")))
def test_every_pair_of_toy_encodings_gives_the_published_result(truth, detections):
    box_formats = {"xywh": "xywh", "xyx2y2": "xyxy", "xcycwh": "cxcywh"}
    options = {"box_format": box_formats.get(detections.rpartition("_")[2])}
    if "classid" in detections:
        options["class_names"] = TOY / "voc.names"
    for key, value in expected(TOY)["published"].items():
        kind, threshold = key.split("@")
        if "rel" in detections and threshold == "0.75":
            continue  # These files hold the boxes before rounding, and one then passes 0.75.
        protocol = "voc07-python" if kind == "11point" else "voc-python"
        result = fastmap.evaluate(
            TOY / truth, TOY / detections, protocol, iou_thresholds=[float(threshold)], **options
        )
        assert result.map == pytest.approx(value, abs=5e-5)


def test_tied_scores_keep_the_order_of_the_files():
    folder = shared("data/padilla-test-case-1")
    for kind, values in expected(folder)["published"].items():
        protocol = "voc07-python" if kind == "11point" else "voc-python"
        for threshold, value in values.items():
            result = fastmap.evaluate(
                folder / "gts",
                folder / "dets",
                protocol,
                box_format="xywh",
                iou_thresholds=[float(threshold)],
            )
            assert result.map == pytest.approx(value, abs=1e-10)


@pytest.mark.parametrize(
    "name, rules, value",
    [("from-coco", {}, 0.7152586685), ("tf-unit", {"group_weight": 0.5}, 0.2698412698)],
)
def test_open_images(name, rules, value):
    folder = shared(f"data/openimages-{name}")
    hierarchy = folder / "hierarchy.json"
    result = fastmap.evaluate(
        folder / "boxes.csv",
        folder / "predictions.csv",
        "openimages",
        image_labels=folder / "labels.csv",
        class_hierarchy=hierarchy if hierarchy.exists() else None,
        **rules,
    )
    assert result.map == pytest.approx(value, abs=1e-10)
