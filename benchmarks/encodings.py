"""Writes one seeded set of boxes in every format that fastmap reads."""

import io
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

CLASSES = [f"kind{letter}{other}" for letter in "abcdefgh" for other in "abcdefghij"]
SIZES = [(640, 480), (500, 375), (480, 640), (1280, 720)]


@dataclass(frozen=True)
class Picture:
    name: str
    width: int
    height: int
    objects: list[tuple[int, int, int, int, int]]  # The class number, then x1, y1, x2, y2.

    def fractions(self, x1: float, y1: float, x2: float, y2: float) -> tuple[float, ...]:
        return x1 / self.width, y1 / self.height, x2 / self.width, y2 / self.height


def pictures(count: int, seed: int = 0) -> list[Picture]:
    """Images with seven objects on average, as in COCO."""
    rng = np.random.default_rng(seed)
    made = []
    for number, objects in enumerate(1 + rng.poisson(6, count)):
        corner = rng.integers(0, 200, (objects, 2))
        rows = np.c_[rng.integers(0, len(CLASSES), objects), corner, corner]
        rows[:, 3:] += rng.integers(5, 170, (objects, 2))
        made.append(Picture(f"img_{number:06}", *SIZES[number % len(SIZES)], rows.tolist()))
    return made


def write_voc(folder: Path, made: list[Picture]) -> Path:
    for picture in made:
        objects = "".join(
            f"\t<object>\n\t\t<name>{CLASSES[kind]}</name>\n\t\t<pose>Unspecified</pose>\n"
            "\t\t<truncated>0</truncated>\n\t\t<difficult>0</difficult>\n\t\t<bndbox>\n"
            f"\t\t\t<xmin>{x1}</xmin>\n\t\t\t<ymin>{y1}</ymin>\n"
            f"\t\t\t<xmax>{x2}</xmax>\n\t\t\t<ymax>{y2}</ymax>\n\t\t</bndbox>\n\t</object>\n"
            for kind, x1, y1, x2, y2 in picture.objects
        )
        (folder / f"{picture.name}.xml").write_text(
            f"<annotation>\n\t<folder>images</folder>\n\t<filename>{picture.name}.jpg</filename>\n"
            "\t<source>\n\t\t<database>Unknown</database>\n\t</source>\n"
            f"\t<size>\n\t\t<width>{picture.width}</width>\n\t\t<height>{picture.height}</height>\n"
            f"\t\t<depth>3</depth>\n\t</size>\n\t<segmented>0</segmented>\n{objects}</annotation>\n"
        )
    return folder


def write_cvat(folder: Path, made: list[Picture]) -> Path:
    labels = "".join(f"<label><name>{name}</name></label>\n" for name in CLASSES)
    parts = [
        '<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n  <version>1.1</version>\n'
        f"  <meta><task><labels>\n{labels}</labels></task></meta>\n"
    ]
    for number, picture in enumerate(made):
        parts.append(
            f'  <image id="{number}" name="{picture.name}.jpg" '
            f'width="{picture.width}" height="{picture.height}">\n'
        )
        parts += (
            f'    <box label="{CLASSES[kind]}" occluded="0" source="manual" xtl="{x1:.2f}" '
            f'ytl="{y1:.2f}" xbr="{x2:.2f}" ybr="{y2:.2f}" z_order="0">\n    </box>\n'
            for kind, x1, y1, x2, y2 in picture.objects
        )
        parts.append("  </image>\n")
    (folder / "annotations.xml").write_text("".join(parts) + "</annotations>\n")
    return folder / "annotations.xml"


def write_labelme(folder: Path, made: list[Picture]) -> Path:
    for picture in made:
        shapes = [
            {"label": CLASSES[kind], "points": [[x1, y1], [x2, y2]], "shape_type": "rectangle"}
            for kind, x1, y1, x2, y2 in picture.objects
        ]
        document = {
            "version": "5.4.1",
            "shapes": shapes,
            "imagePath": f"{picture.name}.jpg",
            "imageData": None,
            "imageHeight": picture.height,
            "imageWidth": picture.width,
        }
        (folder / f"{picture.name}.json").write_text(json.dumps(document))
    return folder


def write_images(folder: Path, made: list[Picture]) -> Path:
    from PIL import Image

    encoded = {size: io.BytesIO() for size in SIZES}
    for size, buffer in encoded.items():
        Image.new("L", size).save(buffer, "JPEG", optimize=True)
    for picture in made:
        content = encoded[picture.width, picture.height].getvalue()
        (folder / f"{picture.name}.jpg").write_bytes(content)
    return folder


def write_yolo(folder: Path, made: list[Picture]) -> Path:
    for picture in made:
        boxes = [(kind, *picture.fractions(*box)) for kind, *box in picture.objects]
        (folder / f"{picture.name}.txt").write_text(
            "".join(
                f"{kind} {(x1 + x2) / 2:.6f} {(y1 + y2) / 2:.6f} {x2 - x1:.6f} {y2 - y1:.6f}\n"
                for kind, x1, y1, x2, y2 in boxes
            )
        )
    (folder / "data.yaml").write_text(f"nc: {len(CLASSES)}\nnames: [{', '.join(CLASSES)}]\n")
    return folder


def write_text(folder: Path, made: list[Picture]) -> Path:
    for picture in made:
        lines = ("{} {} {} {} {}\n".format(CLASSES[kind], *box) for kind, *box in picture.objects)
        (folder / f"{picture.name}.txt").write_text("".join(lines))
    return folder


def write_devkit(folder: Path, made: list[Picture]) -> Path:
    lines: dict[int, list[str]] = {}
    for picture in made:
        for kind, *box in picture.objects:
            lines.setdefault(kind, []).append("{} 0.875 {} {} {} {}\n".format(picture.name, *box))
    for kind, results in lines.items():
        (folder / f"comp4_det_test_{CLASSES[kind]}.txt").write_text("".join(results))
    return folder


def write_openimages(folder: Path, made: list[Picture]) -> Path:
    lines = [
        "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,"
        "IsOccluded,IsTruncated,IsGroupOf,IsDepiction,IsInside\n"
    ]
    for picture in made:
        for kind, *box in picture.objects:
            corners = "{0:.6f},{2:.6f},{1:.6f},{3:.6f}".format(*picture.fractions(*box))
            lines.append(f"{picture.name}.jpg,xclick,{CLASSES[kind]},1,{corners},0,0,0,0,0\n")
    (folder / "boxes.csv").write_text("".join(lines))
    return folder / "boxes.csv"


def write_csv(folder: Path, made: list[Picture]) -> Path:
    lines = ["filename,width,height,class,xmin,ymin,xmax,ymax\n"]
    for picture in made:
        image = f"{picture.name}.jpg,{picture.width},{picture.height}"
        lines += (
            "{},{},{},{},{},{}\n".format(image, CLASSES[kind], *box)
            for kind, *box in picture.objects
        )
    (folder / "boxes.csv").write_text("".join(lines))
    return folder / "boxes.csv"


def write_parquet(folder: Path, made: list[Picture]) -> Path:
    from pyarrow import csv, parquet

    parquet.write_table(csv.read_csv(write_csv(folder, made)), folder / "boxes.parquet")
    return folder / "boxes.parquet"
