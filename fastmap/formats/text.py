"""A text file for each image: `class [score] four numbers [difficult]` on each line."""

from pathlib import Path

import numpy as np

from fastmap.boxes import to_xywh
from fastmap.errors import InputError, printable
from fastmap.formats.class_names import NAME_FILES, names_beside
from fastmap.formats.contents import (
    Contents,
    Request,
    are_fractions,
    distinct,
    rows_with,
    words_of,
)
from fastmap.formats.folders import annotation_files
from fastmap.formats.lines import Lines
from fastmap.formats.spelling import class_key, loosely
from fastmap.tables import Array, Ids


def _mend_names(lines: Lines, needed: int, known: set[str]) -> None:
    """Move the number of a known class such as "type 2" back into its name."""
    rows = np.flatnonzero(lines.counts > needed)
    pairs = lines.names.codes[rows] + 1j * lines.numbers[lines.starts[rows]]
    pairs, places = np.unique(pairs, return_inverse=True)
    words = words_of(lines.names)
    longer = [f"{words[int(pair.real)]} {pair.imag:.15g}" for pair in pairs.tolist()]
    is_known = np.array([loosely(name) in known for name in longer], bool)[places]
    rows, codes = rows[is_known], lines.names.codes.copy()
    codes[rows] = len(words) + places[is_known]
    lines.names = distinct(codes, words + longer)
    lines.starts[rows] += 1
    lines.counts[rows] -= 1


def _outside(boxes: Array) -> int:
    """How many boxes, as fractions, are turned over or reach well past the image."""
    corners, sizes = boxes[:, :2], boxes[:, 2:]
    strays = (corners < -0.02) | (sizes < 0) | (corners + sizes > 1.02)
    return int(strays.any(axis=1).sum())


def _refuse_yolo(path: Path, lines: Lines, boxes: Array, scored: bool) -> None:
    """YOLO's lines have as many numbers as these, in another order."""
    is_numbered = all(isinstance(class_key(word), int) for word in words_of(lines.names))
    if is_numbered and _outside(boxes) > _outside(to_xywh(lines.columns(0, 4), "cxcywh")):
        option, score = ("detection", " score") if scored else ("ground_truth", "")
        raise InputError(
            f"{printable(str(path))}: the lines look like YOLO's `class cx cy w h{score}` more "
            f"than like `class{score}` and a box in box_format; set {option}_format to yolo or text"
        )


def read(path: Path, request: Request) -> Contents:
    images, paths = annotation_files(path, ".txt", NAME_FILES)
    lines = Lines(paths, request.threads)
    class_names = None if request.names_given else names_beside([path])
    needed = 5 if request.scored else 4
    known = set(map(loosely, class_names.names.values() if class_names else request.known_classes))
    if any(name.rpartition(" ")[2][:1].isdigit() and " " in name for name in known):
        _mend_names(lines, needed, known)
    scores = difficult = None
    if request.scored:
        lines.expect(lines.counts == 5, "a class, a score and four box numbers")
        scores = lines.columns(0, 1)[:, 0]
    else:
        flags = np.zeros(len(lines.counts))
        flagged = lines.counts == 5
        flags[flagged] = lines.columns(4, 1, flagged).reshape(-1)
        fits = (lines.counts == 4) | (flagged & ((flags == 0) | (flags == 1)))
        lines.expect(fits, "a class, four box numbers and perhaps 'difficult', 0 or 1", "difficult")
        difficult = (flags == 1) | ~rows_with(lines.last_words, "")
    numbers = lines.columns(needed - 4, 4)
    boxes = request.xywh(numbers, str(path))
    normalised = are_fractions(numbers)
    if normalised and not request.format_given:
        _refuse_yolo(path, lines, boxes, request.scored)
    records = lines.records(
        str(path), Ids(lines.files, images), lines.names, boxes, scores=scores, difficult=difficult
    )
    return Contents(records, normalised=normalised, numbers="places", class_names=class_names)
