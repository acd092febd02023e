"""Two inputs find each other's images and classes, or say what they need."""

import json
from unittest import mock

import pytest

import fastmap
from fastmap import InputError, InputWarning
from fastmap.formats.sources import open_text
from tests.support import require
from tests.test_formats import bndbox, read, rows, voc, write

BOX = [10, 10, 20, 40]
CAT = "<name>cat</name>" + bndbox(10, 10, 30, 50)


def coco(*file_names):
    images = [
        {"id": id_, "file_name": name, "width": 40, "height": 100}
        for id_, name in enumerate(file_names, 1)
    ]
    return {
        "images": images,
        "categories": [{"id": 5, "name": "cat"}, {"id": 6, "name": "Hot dog"}],
        "annotations": [{"image_id": 1, "category_id": 5, "bbox": BOX}],
    }


def result(image, category):
    return {"image_id": image, "category_id": category, "bbox": BOX, "score": 0.5}


@pytest.fixture
def yolo(tmp_path):
    """A data set with a labelled image, a turned one, and a background without a label file."""
    image = require("PIL.Image")
    write(
        tmp_path,
        {
            "data.yaml": "path: /elsewhere\nval: images/val\nnames:\n  0: no\n  1: cat\n  2: dog\n",
            "labels/val/007.txt": "1 0.5 0.3 0.5 0.4\n",
            "labels/val/b.rf.1.txt": "0 0.25 0.1 0.75 0.2 0.5 0.5\n",
            "run/labels/007.txt": "1 0.5 0.3 0.5 0.4 0.9\n",
            "run/labels/empty.txt": "2 0.25 0.1 0.75 0.2 0.5 0.5 0.8\n",
        },
    )
    (images := tmp_path / "images/val").mkdir(parents=True)
    turned = image.Exif()
    turned[0x0112] = 6
    image.new("L", (100, 40)).save(images / "b.rf.1.jpg", exif=turned)
    image.new("L", (40, 100)).save(images / "007.png")
    image.new("L", (40, 100)).save(images / "empty.JPG")
    return tmp_path


@pytest.mark.parametrize("entry", ["", "data.yaml", "labels/val"])
def test_a_yolo_data_set(yolo, entry):
    truth, found = read(yolo / entry, yolo / "run")
    assert rows(truth) == [("007", "cat", BOX), ("b.rf.1", "no", BOX)]
    assert [row[1:] for row in rows(truth, found)] == [("cat", BOX), ("dog", BOX)]
    assert found.scores.tolist() == [0.9, 0.8]
    assert len(truth.images.ids) == 3


def test_fractions_stay_without_images_and_strays_are_background(yolo):
    (yolo / "images").rename(yolo / "gone")
    with pytest.warns(InputWarning, match="'empty', have no label file"):
        truth, found = read(yolo / "labels/val", yolo / "run")
    assert rows(truth, found)[0] == ("007", "cat", [0.25, 0.1, 0.5, 0.4])
    with pytest.raises(InputError, match=r"size of image '007'.*image_folder"):
        read(yolo / "labels/val", [result(7, 0)])


def test_predictions_without_scores_are_refused(yolo):
    with pytest.raises(InputError, match="save_conf"):
        read(yolo, yolo / "labels/val")


def test_a_pose_set_gives_its_boxes(yolo):
    files = {
        "data.yaml": "val: images/val\nnames: [no, cat]\nkpt_shape: [1, 2]\n",
        "labels/val/007.txt": "1 0.5 0.3 0.5 0.4 0.1 0.1\n",
        "labels/val/b.rf.1.txt": "",
    }
    assert rows(read(write(yolo, files))[0]) == [("007", "cat", BOX)]


@pytest.mark.parametrize(
    "ids, options", [([1, 0], {}), ([2, 3], {}), ([2, 2], {"first_class_id": 1})]
)
def test_ultralytics_predictions_beside_yolo_labels(yolo, ids, options):
    truth, found = read(yolo, [result(7, ids[0]), result("b.rf.1", ids[1])], **options)
    assert rows(truth, found)[0] == ("007", "cat", BOX)


def test_class_ids_that_could_start_at_either_number_are_refused(yolo):
    with pytest.raises(InputError, match="first_class_id"):
        read(yolo, [result(7, 1)])


def test_ultralytics_predictions_beside_coco():
    truth = coco("val/a.jpg", "001.jpg")
    assert read(truth, [result("a", 5), result(1, 5)])[1].image_ids.tolist() == [1, 2]
    assert read(truth, [result(1, 5)])[1].image_ids.tolist() == [1]
    assert read(truth, [result(1, 5)], detection_format="ultralytics")[1].image_ids.tolist() == [2]
    with pytest.raises(InputError, match="string"):
        fastmap.evaluate(truth, [result("1", 5)])


@pytest.mark.parametrize("on_disk", [False, True])
def test_coco_results_with_their_own_ids(tmp_path, on_disk):
    results = {
        "images": [{"id": 1, "file_name": "b.jpg"}],
        "categories": [{"id": 6, "name": "cat"}, {"id": 5, "name": "fox"}],
        "annotations": [result(1, 6), result(1, 5)],
    }
    if on_disk:
        results = write(tmp_path, {"dt.json": json.dumps(results)}) / "dt.json"
    assert rows(*read(coco("a.jpg", "b.jpg"), results)) == [("2", "cat", BOX), ("2", None, BOX)]


@pytest.mark.parametrize("beside", [{"images": 5}, {"images": [{}]}, {"categories": ["cat"]}, {}])
def test_wrapped_results_are_read_once_and_whatever_stands_beside_them(tmp_path, beside):
    results = {"annotations": [result(1, 5)], "categories": coco()["categories"], **beside}
    path = write(tmp_path, {"dt.json": json.dumps(results)}) / "dt.json"
    with mock.patch("fastmap.formats.coco.open_text", wraps=open_text) as opened:
        assert rows(*read(coco("a.jpg"), path)) == [("1", "cat", BOX)]
    assert opened.call_count == (2 if beside else 1)


def test_own_ids_do_not_stand_in_for_a_name_that_is_unknown():
    images = [{"id": 1, "file_name": "b.jpg"}, {"id": 2, "file_name": "z.jpg"}]
    with pytest.raises(InputError, match=r"'z\.jpg'.*no such image"):
        read(
            coco("a.jpg", "b.jpg"), {"images": images, "annotations": [result(1, 5), result(2, 5)]}
        )


def test_unnamed_labels_do_not_tell_where_class_ids_start(yolo):
    (yolo / "data.yaml").unlink()
    with pytest.raises(InputError, match="first_class_id"):
        read(yolo / "labels/val", [result(7, 2)])
    found = read(yolo / "labels/val", [result(7, 2)], first_class_id=1)
    assert rows(*found) == [("007", "1", BOX)]


def test_names_are_joined_loosely_but_never_ambiguously(tmp_path):
    header = "filename,class,score,xmin,ymin,w,h\n"
    path = write(tmp_path, {"dt.csv": header + "C:\\data\\A.png,hot_dog,1,10,10,20,40\n"})
    assert rows(*read(coco("b.jpg", "x/a.jpg"), path)) == [("2", "Hot dog", BOX)]
    with pytest.raises(InputError, match=r"line 2.*single out"):
        read(coco("x/a.jpg", "y/a.jpg"), path)
    with pytest.raises(InputError, match="no such image"):
        read(coco("b.jpg"), path)


def test_spellings_of_a_class_within_the_ground_truth(tmp_path):
    write(tmp_path, {"7.txt": "café 1 2 3 4\ncafe\u0301 1 2 3 4\nA 1 2 3 4\n"})
    truth, found = read(tmp_path, [result("7.0", "a"), result("7.0", "CAFÉ")], box_format="xywh")
    assert truth.categories.names == ["café", "A"]
    assert [row[:2] for row in rows(truth, found)] == [("7", None), ("7", "café")]
    with pytest.warns(InputWarning, match="'café' and 'Café' count as two"):
        read(write(tmp_path, {"8.txt": "Café 1 2 3 4"}), box_format="xywh")


def test_a_table_of_coco_ids(tmp_path):
    write(tmp_path, {"dt.csv": "image_id,category_id,score,x,y,w,h\n1,6,1,10,10,20,40\n"})
    assert rows(*read(coco("2.jpg", "1.jpg"), tmp_path, box_format="xywh")) == [
        ("1", "Hot dog", BOX)
    ]


def test_nothing_is_guessed(tmp_path):
    write(tmp_path, {"a.txt": "0 0.5 0.3 0.5 0.4 0.9\n"})
    with pytest.raises(InputError, match="detection_format"):
        read(coco("a.jpg"), tmp_path)
    with pytest.raises(InputError, match="class_names"):
        read(coco("a.jpg"), tmp_path, detection_format="yolo")
    with pytest.warns(InputWarning, match="none of the classes"):
        read(coco("a.jpg"), tmp_path, detection_format="yolo", class_names=["gato"])
    found = read(coco("a.jpg"), tmp_path, detection_format="yolo", class_names=["cat"])
    assert rows(*found) == [("1", "cat", BOX)]
    with pytest.raises(InputError, match="only boxes"):
        fastmap.evaluate(coco("a.jpg"), tmp_path, iou_type="segm", detection_format="yolo")


def test_an_image_list_chooses_the_split(tmp_path):
    files = {"gt/a.xml": voc(CAT), "gt/b.xml": voc(CAT), "test.txt": "a\r\n\r\n"}
    write(tmp_path, files | {"dt/comp4_det_test_cat.txt": "a 0.9 10 10 30 50\n"})
    inputs = tmp_path / "gt", tmp_path / "dt", "voc"
    assert fastmap.evaluate(*inputs).map == 0.5
    assert fastmap.evaluate(*inputs, image_list=tmp_path / "test.txt").map == 1
    with pytest.raises(InputError, match="no image called 'c'"):
        fastmap.evaluate(*inputs, image_list=["a", "c"])


def test_an_empty_folder_has_no_detections(tmp_path):
    assert fastmap.evaluate(coco("a.jpg"), tmp_path).map == 0


def test_open_images_codes_get_names_and_stay_apart(tmp_path):
    files = {
        "gt.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax\na,/m/1,0,.5,0,.5\na,/m/2,.5,1,0,.5\n",
        "dt.csv": "ImageID,LabelName,Score,XMin,XMax,YMin,YMax\na,/m/2,1,.5,1,0,.5\n",
        "names.csv": "/m/1,Mouse\n/m/2,Mouse\n",
    }
    write(tmp_path, files)
    truth, found = read(
        tmp_path / "gt.csv", tmp_path / "dt.csv", class_names=tmp_path / "names.csv"
    )
    assert truth.categories.names == ["Mouse", "Mouse"]
    assert found.category_ids.tolist() == ["/m/2"]


def test_box_format_covers_columns_but_not_a_coco_document():
    columns = {"image_id": [1], "category_id": [5], "bbox": [[10, 10, 30, 50]]}
    scored = columns | {"score": [1]}
    for truth in (columns, coco("a.jpg")):
        tables, found = read(truth, scored, box_format="xyxy")
        assert tables.objects.boxes.tolist() == found.boxes.tolist() == [BOX]
    tables, _ = read(columns, scored, box_format="xyxy", ground_truth_box_format="xywh")
    assert tables.objects.boxes.tolist() == [[10, 10, 30, 50]]


def test_a_voc_tree_is_never_scored_across_its_splits(tmp_path):
    files = {f"VOC/Annotations/{name}.xml": voc(CAT) for name in "abcd"}
    files |= {"VOC/ImageSets/Main/val.txt": "a\nb\n", "VOC/ImageSets/Main/trainval.txt": "a\nb\nc"}
    write(tmp_path, files | {"dt/comp4_det_val_cat.txt": "a 0.9 10 10 30 50\n"})
    assert fastmap.evaluate(tmp_path / "VOC", tmp_path / "dt", "voc").map == 0.5
    with pytest.raises(InputError, match=r"image_list to .*Main.val\.txt"):
        read(tmp_path / "VOC/Annotations", [result("a", "cat")])
    assert len(read(tmp_path / "VOC", [result("a", "cat"), result("d", "cat")])[0].objects) == 4


def test_an_image_may_be_called_like_a_split(tmp_path):
    files = {"test.txt": "0 .5 .5 .2 .2\n", "train.txt": "2024 set/a.jpg\n", "val.txt": "007\n"}
    write(tmp_path, files | {"_darknet.labels": "cat\n"})
    assert rows(read(tmp_path)[0]) == [("test", "cat", [0.4, 0.4, 0.2, 0.2])]


def test_yolo_files_are_not_taken_for_text(tmp_path):
    write(tmp_path, {"dt/a.txt": "0 0.5 0.3 0.2 0.4 0.9\n", "gt/a.txt": "0 0.8 0.5 0.4 0.4\n"})
    options = {"box_format": "cxcywh", "class_names": ["cat"]}
    with pytest.raises(InputError, match="detection_format to yolo or text"):
        read(coco("a.jpg"), tmp_path / "dt", **options)
    assert read(coco("a.jpg"), tmp_path / "dt", detection_format="text", **options)[1].scores == 0.5
    with pytest.raises(InputError, match="ground_truth_format to yolo or text"):
        read(tmp_path / "gt", box_format="xywh")


def test_one_box_format_does_not_cover_text_and_a_coco_file(tmp_path):
    write(tmp_path, {"gt/a.txt": "cat 10 10 30 50", "dt.json": json.dumps([result("a", "cat")])})
    inputs = tmp_path / "gt", tmp_path / "dt.json"
    with pytest.raises(InputError, match="ground_truth_box_format"):
        read(*inputs, box_format="xyxy")
    assert fastmap.evaluate(*inputs, "voc", ground_truth_box_format="xyxy").map == 1


def test_a_heading_with_the_name_of_a_class_takes_no_detections(tmp_path):
    truth = coco("a.jpg")
    truth["categories"].insert(0, {"id": 0, "name": "cat"})
    write(tmp_path, {"labels/a.txt": "0 0.5 0.3 0.5 0.4 0.9\n"})
    assert read(truth, tmp_path, class_names=["cat"])[1].category_ids.tolist() == [5]


def test_a_table_may_name_its_class_numbers(tmp_path):
    write(tmp_path, {"dt.csv": "xmin,ymin,xmax,ymax,conf,class,name,image\n10,10,30,50,1,6,cat,a"})
    assert rows(*read(coco("a.jpg"), tmp_path)) == [("1", "cat", BOX)]


def test_fractions_have_no_figures_by_size(tmp_path):
    write(tmp_path, {"labels/a.txt": "0 .5 .5 .5 .5", "run/labels/a.txt": "0 .5 .5 .5 .5 .9"})
    inputs = tmp_path / "labels", tmp_path / "run"
    scored = fastmap.evaluate(*inputs)
    undefined = {name for name, value in scored.to_dict()["summary"].items() if value is None}
    assert undefined == {"APs", "APm", "APl", "ARs", "ARm", "ARl"}
    assert scored.map == pytest.approx(1) and "changed" not in scored.table()
    own = fastmap.evaluate(*inputs, area_ranges=[("all", 0, 1), ("small", 0, 0.3)])
    assert own.summary["APs"] == pytest.approx(1)
    truth, box = coco("a.jpg"), {"bbox": [0.25, 0.25, 0.5, 0.5]}
    truth["images"][0] |= {"width": 1, "height": 1}
    truth["annotations"][0] |= box
    assert fastmap.evaluate(truth, [result(1, 5) | box]).summary["APs"] == pytest.approx(1)


def test_a_box_s_own_sides_are_not_the_image_s(tmp_path):
    header = "filename,class,xmin,ymin,xmax,ymax,width,height\n"
    write(
        tmp_path, {"gt.csv": header + "a,cat,10,10,30,50,20,40", "labels/a.txt": "0 .5 .3 .5 .4 1"}
    )
    with pytest.raises(InputError, match="size of image 'a'"):
        read(tmp_path / "gt.csv", tmp_path / "labels", class_names=["cat"])
    write(tmp_path, {"gt.csv": header + "a,cat,10,10,30,50,40,100"})
    found = read(tmp_path / "gt.csv", tmp_path / "labels", class_names=["cat"])
    assert rows(*found) == [("a", "cat", BOX)]


def test_files_in_an_inner_folder_are_not_passed_over(tmp_path):
    write(tmp_path, {"a.xml": voc(CAT), "images/a.jpg": ""})
    assert len(read(tmp_path)[0].objects) == 1
    with pytest.raises(InputError, match="both directly and in night"):
        read(write(tmp_path, {"night/b.xml": voc(CAT)}))
