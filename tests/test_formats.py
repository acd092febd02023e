"""Each reader gives the boxes that were written, and names the place of a fault."""

import gzip
import json
import subprocess
import sys

import numpy as np
import pytest

from benchmarks import encodings
from fastmap import InputError, evaluate
from fastmap.formats.image_sizes import read_sizes
from fastmap.formats.loading import InputOptions, load
from tests.support import ROOT, require

for module in ("pyarrow", "yaml", "imagesize", "PIL"):
    require(module)

FORMATS = ["voc", "cvat", "labelme", "yolo", "text", "openimages", "csv", "parquet"]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def read(truth, detections=(), threads=2, **options):
    return load(truth, detections, "bbox", InputOptions(**options), threads)


def rows(truth, records=None):
    """Each record as its image, class name and box."""
    records = truth.objects if records is None else records
    names = dict(zip(truth.categories.ids.tolist(), truth.categories.names, strict=True))
    images = [str(image).removesuffix(".jpg") for image in records.image_ids.tolist()]
    classes = map(names.get, records.category_ids.tolist())
    return list(zip(images, classes, records.boxes.round(2).tolist(), strict=True))


def objects(path, **options):
    return rows(read(path, **options)[0])


def voc(*bodies):
    return (
        "<annotation>\n"
        + "".join(f"<object>{body}</object>\n" for body in bodies)
        + "</annotation>"
    )


def bndbox(*corners):
    tags = zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=False)
    return "<bndbox>" + "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags) + "</bndbox>"


def written(root, name, made):
    (root / name).mkdir()
    return getattr(encodings, f"write_{name}")(root / name, made)


def expected(made):
    return [
        (picture.name, encodings.CLASSES[kind], [x1, y1, x2 - x1, y2 - y1])
        for picture in made
        for kind, x1, y1, x2, y2 in picture.objects
    ]


@pytest.mark.parametrize("name", FORMATS)
def test_written_boxes_come_back_in_order(tmp_path, name):
    made = encodings.pictures(40, seed=1)
    path, images = written(tmp_path, name, made), written(tmp_path, "images", made)
    for threads in (1, 3):
        options = {"box_format": "xyxy", "image_folder": images, "threads": threads}
        assert objects(path, **options) == expected(made)


def test_devkit_results_come_by_class_and_then_by_line(tmp_path):
    made = encodings.pictures(40, seed=2)
    truth, found = read(written(tmp_path, "voc", made), written(tmp_path, "devkit", made))
    assert rows(truth, found) == sorted(expected(made), key=lambda row: row[1])
    assert set(found.scores) == {0.875}


@pytest.mark.parametrize("decoy", ["", "<!--" + '<image name="x"/>' * 40_000 + "-->"], ids=len)
def test_a_large_cvat_file_is_cut_only_between_images(tmp_path, decoy):
    made = encodings.pictures(900)
    path = written(tmp_path, "cvat", made)
    path.write_text(path.read_text().replace('<image id="5" ', decoy + '<image id="5" '))
    assert objects(path) == expected(made)


SAVED = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: text.replace("\n", "\n\n  \n"),
    "no last line end": str.rstrip,
}


@pytest.mark.parametrize("change", SAVED)
@pytest.mark.parametrize("name", FORMATS[:-1])
def test_files_saved_by_windows(tmp_path, name, change):
    path = written(tmp_path, name, encodings.pictures(3))
    clean = objects(path, box_format="xyxy")
    for file in (tmp_path / name).iterdir():
        file.write_bytes(SAVED[change](file.read_text()).encode())
    assert objects(path, box_format="xyxy") == clean


CAFE = [("a", "café table", [1.5, 2, 2, 2])]
HEADER = "image,class,xmin,ymin,xmax,ymax\n"


@pytest.mark.parametrize(
    "name, content",
    [
        ("t.csv", "Image;CLASS;X Min;Y_Min;x-max;YMax\na;café table;1,5;2;3,5;4\n"),
        ("t.csv", HEADER + 'a,café table,"1,5",2,"3,5",4\n'),
        ("t.csv", "My boxes\n\n" + HEADER + ",,,,,\n a , café table , 1.5, 2, 3.5, 4\n,,,,,\n"),
        ("t.csv", "sep=;\n" + HEADER.replace(",", ";") * 2 + "a;café table;1.5;2;3.5;4;;\n"),
        ("t.csv", HEADER + 'a, "café table",1.5,2,3.5,4\n'),
        ("t.tsv", "label\tcx\tcy\tw\th\tfile name\ncafé table\t2.5\t3\t2\t2\ta\n"),
        ("t.csv", 'image,class,bbox\na,café table,"[1.5, 2, 3.5, 4]"\nb,,\n'),
        ("a.txt", "# boxes\ncafé table 1.5 2 3.5 4\n"),
        ("a.txt", '"café table"\t1,5\t+2\t3,5\t4.\n'),
        ("a.txt", "café table;.15e1;02;3.5;4;;\n;;;\n"),
        ("a.xml", voc("<Name>\n caf&#233; table </Name>" + bndbox("1,5", " 2 ", 3.5, 4))),
        ("a.xml", voc("<name>café table</name>" + bndbox(1.5, 2, 3.5, 4)).encode("utf-16")),
        (
            "a.xml",
            b'<?xml version="1.0" encoding="windows-1252"?>'
            + voc("<name>café table</name>" + bndbox(1.5, 2, 3.5, 4)).encode("cp1252"),
        ),
    ],
)
def test_spellings_of_one_box(tmp_path, name, content):
    assert objects(write(tmp_path, {name: content}) / name, box_format="xyxy") == CAFE


BOMB = '<!DOCTYPE a [<!ENTITY e0 "ha">' + "".join(
    f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12)
)


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("t.csv", HEADER + "a,c,1,2,3,4\n\na,c,1,two,3,4\n", "t.csv, line 4: ymin 'two' is not"),
        ("t.csv", HEADER + "a,c,1,2,3,4\na,c,1,2,,4\n", "line 3: xmax is missing"),
        ("t.csv", HEADER + 'a,c,1,2,"1,234",4\n', "line 2: xmax '1,234' may hold"),
        ("t.csv", HEADER + "a,c,1,5,2,3,5,4\n", "line 2: .* 8 fields"),
        ("t.csv", (HEADER + "a,café,1,2,3,4\n").encode("cp1252"), "line 2: .*UTF-8"),
        ("t.csv", "image,xmin,ymin,xmax,ymax\n", "no class column"),
        ("t.csv", "image,class,xmin,ymin\n", "no box"),
        ("t.csv", "", "no image column"),
        ("t.parquet", "not parquet", "t.parquet: "),
        ("a.txt", "c 1 2 3 4\r\n\r\nc 1 2 3\r\n", "a.txt, line 3: expected .* 3 numbers"),
        ("a.txt", "c 0.9 1 2 3 4\n", "line 1: expected .* 5 numbers"),
        ("a.txt", "c 1 2 3 4 hard\n", "then 'hard'"),
        ("a.txt", "c 1 2 3 4.4.4\n", "line 1: '4.4.4' is not a number"),
        ("a.txt", "café 1 2 3 4\n".encode("cp1252"), "line 1: .*UTF-8"),
        ("a.txt", "cat 1 2 3 4\n".encode("utf-16"), "line 1: .*UTF-8"),
        ("a.xml", voc("<name>c</name>" + bndbox(1, 2, 3)), "a.xml, line 2: ymax is missing"),
        ("a.xml", voc(bndbox(1, 2, 3, 4)), "line 2: 'name' is missing"),
        ("a.xml", "<annotation>\n<object></annotation>", "line 2: mismatched tag"),
        ("a.xml", "", "no element found"),
        ("a.xml", "<html/>", "outermost"),
        ("a.xml", BOMB + "]>" + voc("<name>&e12;</name>"), "entities"),
        ("a.xml", '<annotations><track id="0"/></annotations>', "video"),
        (
            "a.xml",
            '<annotations><image name="a">\n<box label="c"/></image></annotations>',
            "line 2",
        ),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_a_fault_is_named(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, {name: content}) / name, box_format="xyxy")


def test_the_parts_of_a_voc_object_are_not_objects(tmp_path):
    part = f"<part><name>hand</name>{bndbox(2, 2, 3, 3)}</part>"
    body = f"<name>person</name>{bndbox(1, 1, 9, 9)}{part}<difficult>1</difficult>"
    truth, _ = read(write(tmp_path, {"Annotations/a.xml": voc(body), "Annotations/b.XML": voc()}))
    assert rows(truth) == [("a", "person", [1, 1, 8, 8])]
    assert truth.objects.difficult.tolist() == [True]
    assert truth.images.ids.tolist() == ["a", "b"]


def test_text_flags_and_names_that_end_in_numbers(tmp_path):
    lines = "c 1 2 3 4 difficult\nc 1 2 3 4 1\nc 1 2 3 4 0\ntype 2 5 6 7 1\nc 3 d 1 2 3 4\n"
    truth, _ = read(write(tmp_path, {"a.txt": lines}), box_format="xywh", class_names=["type 2"])
    assert truth.objects.difficult.tolist() == [True, True, False, False, False]
    assert rows(truth)[3:] == [("a", "type 2", [5, 6, 7, 1]), ("a", "c 3 d", [1, 2, 3, 4])]


def test_cvat_shapes_become_their_boxes(tmp_path):
    document = """<annotations><image name="a" width="9" height="9">
      <polygon label="p" points="1,2;5,3;2,8"><attribute name="difficult">true</attribute></polygon>
      <points label="dot" points="1,1"/>
      <box label="b" xtl="0" ytl="1" xbr="4" ybr="3" rotation="90"/>
      <ellipse label="e" cx="5" cy="5" rx="2" ry="1"/>
      <mask label="m" rle="0, 6" left="1" top="1" width="2" height="3"/>
    </image></annotations>"""
    truth, _ = read(write(tmp_path, {"all.xml": document}))
    boxes = [[1, 2, 4, 6], [1, 0, 2, 4], [3, 4, 4, 2], [1, 1, 2, 3]]
    assert rows(truth) == [("a", *pair) for pair in zip("pbem", boxes, strict=True)]
    assert truth.objects.difficult.tolist() == [True, False, False, False]


def test_labelme_shapes_become_their_boxes(tmp_path):
    shapes = [
        {"label": "r", "points": [[5, 6], [1, 2]], "shape_type": "rectangle"},
        {"label": "dot", "points": [[5, 6]], "shape_type": "point"},
        {"label": "c", "points": [[10, 10], [13, 14]], "shape_type": "circle"},
        {"label": 7, "points": [[1, 2], [5, 3], [2, 8]], "flags": {"difficult": True}},
    ]
    write(tmp_path, {"a.json": json.dumps({"shapes": shapes, "imagePath": "a.png"})})
    truth, _ = read(tmp_path)
    boxes = [[1, 2, 4, 4], [5, 5, 10, 10], [1, 2, 4, 6]]
    assert rows(truth) == [("a", *pair) for pair in zip("rc7", boxes, strict=True)]
    assert truth.objects.difficult.tolist() == [False, False, True]
    write(tmp_path, {"b.json": '{"shapes":\n[}'})
    with pytest.raises(InputError, match=r"b\.json, line 2: broken JSON"):
        read(tmp_path)


def test_labelme_parts_of_one_group_are_one_object(tmp_path):
    parts = [("cat", 0), ("cat", None), ("dog", 0), ("cat", 0), ("cat", 1), ("cat", None)]
    shapes = [
        {"label": label, "group_id": group, "points": [[x, x], [x + 3, x + 3]]}
        for x, (label, group) in enumerate(parts)
    ]
    write(tmp_path, {"a.json": json.dumps({"shapes": shapes, "imagePath": "a.png"})})
    truth, _ = read(tmp_path)
    expected = [("cat", 0, 6), ("cat", 1, 3), ("dog", 2, 3), ("cat", 4, 3), ("cat", 5, 3)]
    assert rows(truth) == [("a", label, [x, x, side, side]) for label, x, side in expected]


def test_parquet_with_lists_numbers_and_nulls(tmp_path):
    arrow, parquet = require("pyarrow"), require("pyarrow.parquet")
    columns = {"image_id": [7, 8, 9], "label": ["c", None, "c"], "iscrowd": [True, None, False]}
    columns["bbox"] = [[1, 2, 3, 4], None, [5, 6, 7, 8]]
    parquet.write_table(arrow.table(columns), tmp_path / "t.parquet", row_group_size=2)
    truth, _ = read(tmp_path / "t.parquet", box_format="xywh")
    assert rows(truth) == [("7", "c", [1, 2, 3, 4]), ("9", "c", [5, 6, 7, 8])]
    assert truth.objects.crowd.tolist() == [True, False]
    assert truth.images.ids.tolist() == ["7", "8", "9"]
    with pytest.raises(InputError, match="box_format"):
        read(tmp_path / "t.parquet")


def test_numbers_are_read_exactly(tmp_path):
    values = np.random.default_rng(0).random((200, 4)) * 10.0 ** np.arange(-4, 12, 4)
    lines = "".join("c " + " ".join(map(repr, row)) + "\n" for row in values.tolist())
    truth, _ = read(write(tmp_path, {"a.txt": lines}), box_format="xywh")
    assert np.array_equal(truth.objects.boxes, values)


@pytest.mark.parametrize("name", FORMATS[:-1])
def test_damaged_files_are_read_or_refused(tmp_path, name):
    path = written(tmp_path, name, encodings.pictures(1))
    file = max((tmp_path / name).iterdir())
    clean, rng, refused = file.read_bytes(), np.random.default_rng(0), 0
    for _ in range(40):
        damaged = np.frombuffer(clean, np.uint8).copy()
        damaged[rng.integers(0, len(clean), 2)] = rng.choice(list(b'\0\xff\n ,;"<[-9e'), 2)
        file.write_bytes(damaged[: rng.integers(len(clean) // 2, 2 * len(clean))].tobytes())
        try:
            read(path, box_format="xyxy")
        except InputError:
            refused += 1
    assert refused


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r"pyarrow.*\[formats\]"):
        read(write(tmp_path, {"t.csv": HEADER}))


def test_coco_inputs_import_no_other_reader(tmp_path):
    write(tmp_path, {"gt.json": '{"annotations": []}', "dt.json": "[]"})
    program = (
        "import sys, fastmap; fastmap.evaluate(*sys.argv[1:]);"
        "assert not {'fastmap.formats.contents', 'pyarrow'} & set(sys.modules)"
    )
    files = tmp_path / "gt.json", tmp_path / "dt.json"
    subprocess.run([sys.executable, "-c", program, *files], cwd=ROOT, check=True)


def test_shortened_headers_give_the_sizes_of_whole_files(tmp_path):
    image, rng, paths = require("PIL.Image"), np.random.default_rng(0), []
    for number in range(60):
        exif = image.Exif()
        exif[0x0112], exif[0x010E] = number % 8 + 1, "x" * int(rng.choice([1, 5_000, 60_000]))
        options = {"exif": exif} if number % 3 else {}
        options |= {"icc_profile": bytes(int(rng.choice([9, 4_000, 200_000])))}
        suffix = ("jpg", "jpg", "jpg", "png", "bmp", "webp", "tif")[number % 7]
        paths.append(path := tmp_path / f"{number}.{suffix}")
        size = rng.integers(1, 40, 2).tolist()
        image.new("RGB", size).save(path, progressive=number % 2, **options)
    paths[0].write_bytes(b"\xff\xd8\xff" + paths[0].read_bytes()[2:])  # A padded marker.
    whole = [list(require("imagesize").get(path)[::-1]) for path in paths]
    assert read_sizes(list(map(str, paths)), 2).tolist() == whole
    for length in (0, 3, 40):
        paths[1].write_bytes(paths[2].read_bytes()[:length])
        with pytest.raises(InputError, match=r"1\.jpg: cannot read"):
            read_sizes(list(map(str, paths)), 2)


@pytest.mark.parametrize("damage", ["not packed", "overwritten", "cut short"])
def test_a_damaged_gzip_table_is_refused_by_name(tmp_path, damage):
    rows = (b"%d.jpg,cat,10,10,50,90\n" % number for number in range(9000))
    plain = b"filename,class,xmin,ymin,xmax,ymax\n" + b"".join(rows)
    packed, path = gzip.compress(plain), tmp_path / "truth.csv.gz"
    overwritten = packed[:40] + b"\xff" * 30 + packed[70:]
    path.write_bytes({"not packed": plain, "overwritten": overwritten}.get(damage, packed[:-300]))
    with pytest.raises(InputError, match=r"truth\.csv\.gz"):
        evaluate(path, [])
