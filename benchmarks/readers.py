"""Times each reader beside globox and hotcoco: python -m benchmarks.readers [FORMAT ...]

Every tool reads the same files, in a fresh process whose imports are not timed. fastmap's time is
that of loading both inputs of an evaluation, of which the other one is empty or tiny.
"""

import argparse
import importlib
import tempfile
from pathlib import Path

from benchmarks import encodings
from benchmarks.harness import duration, race, table

FORMATS = ("voc", "cvat", "labelme", "yolo", "text", "devkit", "openimages", "csv", "parquet")
HEADER = ("format", "images", "fastmap", "per image", "hotcoco", "x fastmap", "globox", "x fastmap")


def with_fastmap(name, path, images):
    from fastmap.formats.loading import InputOptions, load
    from fastmap.threads import thread_count

    for module in ("joining", "recognition", "cvat", "labelme", "yolo", "text", "table"):
        importlib.import_module(f"fastmap.formats.{module}")
    for module in ("imagesize", "yaml", "pyarrow.csv", "pyarrow.parquet", "pyarrow.compute"):
        importlib.import_module(module)
    inputs, options = (path, []), {"box_format": "xyxy"} if name == "text" else {}
    if name == "yolo":
        options = {"image_folder": images}
    if name == "devkit":
        ids = sorted(file.stem for file in Path(images).iterdir())
        boxes = [[0, 0, 1, 1]] * len(ids)
        inputs = {"image_id": ids, "category_id": ["kindaa"] * len(ids), "bbox": boxes}, path

    def read():
        truth, found = load(*inputs, "bbox", InputOptions(**options), thread_count())
        return len(found) or len(truth.objects)

    return read


def with_hotcoco(name, path, images):
    import PIL.JpegImagePlugin  # noqa: F401  (hotcoco measures images with it)
    from hotcoco import COCO

    read = {
        "voc": lambda: COCO.from_voc(path),
        "cvat": lambda: COCO.from_cvat(path),
        "yolo": lambda: COCO.from_yolo(path, images),
        "openimages": lambda: COCO.from_oid(path),
    }[name]
    return lambda: len(read().get_ann_ids())


def with_globox(name, path, images):
    from globox import AnnotationSet

    read = {
        "voc": lambda: AnnotationSet.from_pascal_voc(path),
        "cvat": lambda: AnnotationSet.from_cvat(path),
        "labelme": lambda: AnnotationSet.from_labelme(path),
        "yolo": lambda: AnnotationSet.from_yolo_v5(path, image_folder=images),
        "text": lambda: AnnotationSet.from_txt(path),
        "openimages": lambda: AnnotationSet.from_openimage(path, image_folder=images),
    }[name]
    return lambda: read().nb_boxes()


PEERS = {
    "hotcoco": (with_hotcoco, ("voc", "cvat", "yolo", "openimages")),
    "globox": (with_globox, ("voc", "cvat", "labelme", "yolo", "text", "openimages")),
}


def written(root, name, made):
    """The files of one format, which are kept for the next run if the root is."""
    folder, note = root / name, root / f"{name}.path"
    if not note.exists():
        folder.mkdir(parents=True, exist_ok=True)
        note.write_text(str(getattr(encodings, f"write_{name}")(folder, made)))
    return note.read_text()


def row(root, name, made, repeats, peers):
    arguments = name, written(root, name, made), written(root, "images", made)
    for folder in [name, "images"] if name in ("yolo", "openimages") else [name]:
        for file in (root / folder).iterdir():
            file.read_bytes()  # Or else the first tool alone would wait for the disk.
    contenders = {"fastmap": (with_fastmap, *arguments)}
    contenders |= {peer: (PEERS[peer][0], *arguments) for peer in peers if name in PEERS[peer][1]}
    figures = race(contenders, repeats, patience=2)
    for tool, own in figures.items():
        if own.failure or own.answer != sum(len(picture.objects) for picture in made):
            raise SystemExit(f"{tool} on {name}: {own.failure or 'wrong count of boxes'}")
    ours = figures["fastmap"].seconds
    cells = [name, f"{len(made):,}", duration(ours), duration(ours / len(made))]
    for own in map(figures.get, PEERS):
        cells += [duration(own.seconds), f"{own.seconds / ours:.1f}"] if own else ["", ""]
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=FORMATS, help=", ".join(FORMATS))
    parser.add_argument("--images", type=int, nargs="+", default=[5_000, 50_000])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--folder", type=Path, help="keep the generated files here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = (options.folder or Path(scratch)).resolve()
        sets = {count: encodings.pictures(count) for count in options.images}
        body = [
            row(root / str(count), name, made, options.repeats, options.peers)
            for name in options.formats
            for count, made in sets.items()
        ]
    print(table(HEADER, body))


if __name__ == "__main__":
    main()
