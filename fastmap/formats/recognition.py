"""Tells an input's format from its path, where that leaves no doubt."""

import os
import re
from pathlib import Path

from fastmap.errors import InputError, printable
from fastmap.formats.options import InputOptions
from fastmap.formats.voc import RESULT_PREFIX

_SUFFIXES = {
    "coco": (".json",),
    "voc": (".xml", ".txt"),
    "cvat": (".xml",),
    "labelme": (".json",),
    "yolo": (".txt",),
    "text": (".txt",),
    "table": (".csv", ".tsv", ".parquet"),
}
_YOLO_FILES = ("data.yaml", "data.yml", "dataset.yaml", "obj.data", "obj.names", "_darknet.labels")
_CVAT_SUBSETS = ("obj_train_data", "obj_valid_data", "obj_Validation_data", "obj_Test_data")


def _head(path: Path) -> bytes:
    """A file's start, without the zeros that UTF-16 puts between its letters."""
    with open(path, "rb") as file:
        return file.read(4096).replace(b"\0", b"")


def _inner_input(folder: Path, names: list[str], given: str | None, scored: bool) -> Path | None:
    """The annotations of a data set, or of a run, whose root was given."""
    if given in (None, "yolo"):
        for name in _YOLO_FILES[:3] if not scored else ():
            if name in names and next(os.walk(folder))[1]:
                return folder / name
        if "labels" in names and (folder / "labels").is_dir():
            return folder / "labels"
        if len(subsets := [name for name in _CVAT_SUBSETS if name in names]) == 1:
            return folder / subsets[0]
    if given in (None, "voc") and "Annotations" in names and not scored:
        return folder / "Annotations"
    return None


def _text_format(path: Path, names: list[str], options: InputOptions, scored: bool) -> str:
    if scored and all(RESULT_PREFIX.match(name) for name in names if name.lower().endswith(".txt")):
        return "voc"
    folder = Path(os.path.abspath(path if path.is_dir() else path.parent))
    # Predictions are often saved beside a data set without being in its format.
    places = [] if scored else [folder, folder.parent]
    is_yolo = "labels" in folder.parts[-2:] or any(
        (place / name).is_file() for place in places for name in _YOLO_FILES
    )
    own_box_format = options.box_format if scored else options.ground_truth_box_format
    if is_yolo and own_box_format is None:
        return "yolo"
    if (own_box_format or options.box_format) and not (is_yolo and own_box_format == "cxcywh"):
        return "text"
    option, score = ("detection", " score") if scored else ("ground_truth", "")
    raise InputError(
        f"{printable(str(path))}: text files do not say what their numbers are. For "
        f"`class cx cy w h{score}` as fractions, set {option}_format to yolo. For "
        f"`class{score} four numbers`, set {option}_format to text and box_format to xywh, xyxy "
        "or cxcywh"
    )


def recognise(
    source: str | Path, given: str | None, options: InputOptions, scored: bool
) -> tuple[str, Path]:
    """The format, and the file or folder to read in it."""
    path = Path(source)
    names, is_folder = [path.name], path.is_dir()
    if is_folder:
        names = os.listdir(path)
        if inner := _inner_input(path, names, given, scored):
            return recognise(inner, given, options, scored)
    else:
        path.stat()  # A missing file is reported as that.
        if not path.is_file():
            raise InputError(f"{printable(str(path))}: only COCO input can be read from a pipe")
        name = path.name.lower()
        if given:
            return given, path
        if name.endswith((".yaml", ".yml")):
            if scored:
                raise InputError(
                    f"{printable(str(path))} describes a data set, but the second input is the "
                    "detections; are the arguments swapped?"
                )
            return "yolo", path
        if name.removesuffix(".gz").endswith((*_SUFFIXES["table"], ".pq")):
            return "table", path

    suffixes = _SUFFIXES[given] if given else (".xml", ".json", ".txt", *_SUFFIXES["table"])
    files = [name for name in names if name[0] != "." and name != "classes.txt"]
    listing = "/".join([*files, ""]).lower()
    counts = {suffix: listing.count(f"{suffix}/") for suffix in suffixes}
    kinds = sorted((suffix for suffix in suffixes if counts[suffix]), key=lambda s: -counts[s])
    if not kinds:
        if scored and not files:  # A model that found nothing.
            return given if given in ("voc", "yolo") else "text", path
        raise InputError(
            f"{printable(str(path))} holds no {', '.join(suffixes)} files; give the folder that "
            "holds one split's files directly"
        )
    suffix = kinds[0]
    # One or two files of another kind are notes or lists.
    if given is None and len(kinds) > 1 and (counts[kinds[1]] > 2 or counts[suffix] <= 2):
        raise InputError(
            f"{printable(str(path))} holds both {suffix} and {kinds[1]} files; give one file, or "
            f"set {'detection' if scored else 'ground_truth'}_format"
        )
    if suffix == ".txt":
        return given or _text_format(path, files, options, scored), path
    first = next(name for name in files if name.lower().endswith(suffix))
    file = path / first if is_folder else path
    if given is None and suffix == ".xml":
        given = "cvat" if re.search(rb"<annotations[\s>/]", _head(file)) else "voc"
    elif given is None and suffix == ".json":
        is_labelme = re.search(rb'"(shapes|imagePath|imageData)"', _head(file))
        given = "labelme" if is_labelme else "coco"
    if given in ("voc", "labelme"):
        return given, path
    if counts[suffix] > 1:
        raise InputError(f"{printable(str(path))} holds {counts[suffix]} {suffix} files; give one")
    return given or "table", file
