"""Builds ground truth from one input's contents, and adds what options say about it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fastmap.engine.axes import as_ids
from fastmap.errors import InputError, printable, shown, warn
from fastmap.formats.class_join import categories_of, keys_of, listed_keys
from fastmap.formats.coco_results import texts
from fastmap.formats.contents import ClassNames, Contents, words_of
from fastmap.formats.folders import read_list
from fastmap.formats.image_names import AMBIGUOUS, UNKNOWN, find_images
from fastmap.formats.spelling import loosely, tidy
from fastmap.tables import Array, Categories, GroundTruth, Id, Ids, Images, Labels


def ground_truth_of(contents: Contents, names: ClassNames | None, first: int | None) -> GroundTruth:
    """An image's id is its name, and a class's id is its number or else its name."""
    keys = listed_keys(contents, names, first) if names else keys_of(contents)
    spellings: dict[str, Id] = {}
    for key in keys:
        if (other := spellings.setdefault(loosely(str(key)), key)) != key:
            warn(
                f"{contents.records.source}: {shown(other)} and {shown(key)} count as two classes; "
                "if they are one, spell them alike"
            )
            break
    class_ids = as_ids(keys, "the classes").take(contents.records.category_ids.codes)
    images = contents.images
    sizes = contents.sizes
    if sizes is not None:
        sizes = np.where(sizes > 0, sizes, np.nan)  # labelImg writes 0 for a size that it lacks.
    listed = Images(Ids(np.arange(len(images)), images), contents.file_names or images, sizes)
    objects = replace(contents.records, category_ids=class_ids)
    return GroundTruth(listed, categories_of(keys, names), objects)


def image_rows(names: Sequence[str], truth: GroundTruth, ids_first: bool = False) -> Array:
    """Where the ground truth lists each image."""
    ids, file_names = truth.images.ids, truth.images.names
    if not names:
        return np.empty(0, np.int64)
    if file_names is ids.values and file_names is not None:
        return find_images(names, file_names)
    id_texts = ids.tolist() if ids.values and set(map(type, ids.values)) == {str} else texts(ids)
    if ids_first or ids.values is not None:
        return find_images(names, id_texts, file_names)
    rows = find_images(names, file_names)
    return rows if (rows != UNKNOWN).any() else find_images(names, id_texts)


def with_images(
    truth: GroundTruth, names: Sequence[str], may_add: bool
) -> tuple[GroundTruth, Array]:
    """The rows of these images. Ground truth whose ids are names may gain the new ones."""
    rows, images = image_rows(names, truth), truth.images
    new = np.flatnonzero(rows == UNKNOWN)
    if not may_add or not len(new):
        return truth, rows
    added = [names[row] for row in new.tolist()]
    rows[new] = len(images.ids) + np.arange(len(new))
    ids = [*images.ids.tolist(), *added]
    file_names = ids if images.names is images.ids.values else [*(images.names or ()), *added]
    sizes = images.sizes
    if sizes is not None:
        sizes = np.vstack([sizes, np.full((len(new), 2), np.nan)])
    return replace(truth, images=Images(Ids(np.arange(len(ids)), ids), file_names, sizes)), rows


def _rows_of_all(
    truth: GroundTruth, names: Sequence[str], source: str, may_add: bool
) -> tuple[GroundTruth, Array]:
    truth, rows = with_images(truth, names, may_add)
    if (rows < 0).any():
        code = int(np.argmax(rows < 0))
        count = "several images" if rows[code] == AMBIGUOUS else "no image"
        raise InputError(f"{source}: the ground truth has {count} called {shown(names[code])}")
    return truth, rows


def listed_images(truth: GroundTruth, image_list: Any, may_add: bool) -> tuple[GroundTruth, Array]:
    """The rows of the images in a file such as VOC's test.txt, or in a list."""
    source, count = "image_list", len(truth.images.ids)
    if isinstance(image_list, str | os.PathLike):
        source, image_list = printable(str(image_list)), read_list(Path(image_list))
    names = list(dict.fromkeys(texts(as_ids(image_list, "image_list"))))
    truth, rows = _rows_of_all(truth, names, source, may_add)
    if not (rows < count).any():
        raise InputError(f"{source}: the ground truth has none of the images {shown(names)}")
    return truth, rows


def _with_classes(
    truth: GroundTruth, words: Sequence[str], names: ClassNames | None
) -> tuple[GroundTruth, list[Id]]:
    """List those of these classes that are new, and give the ids of all."""
    ids, called = truth.categories.ids.tolist(), list(truth.categories.names)
    known: dict[str, Id] = dict(zip(called, ids, strict=True)) | {str(id_): id_ for id_ in ids}
    known = {loosely(word): id_ for word, id_ in known.items()} | known
    words = list(map(tidy, words))
    for word in words:
        if word not in known and loosely(word) in known:
            known[word] = known[loosely(word)]
        elif word not in known:
            known[word] = word
            ids.append(word)
            called.append(names.names.get(word, word) if names else word)
    categories = Categories(as_ids(ids, "the classes"), called, parents=truth.categories.parents)
    if len(ids) > len(truth.categories.ids):
        truth = replace(truth, categories=categories)
    return truth, [known[word] for word in words]


def with_labels(
    truth: GroundTruth, path: Path, names: ClassNames | None, may_add: bool, threads: int
) -> GroundTruth:
    from fastmap.formats.openimages import read_labels

    images, classes, present = read_labels(path, threads)
    truth, rows = _rows_of_all(truth, words_of(images), printable(str(path)), may_add)
    truth, ids = _with_classes(truth, words_of(classes), names)
    image_ids = truth.images.ids.take(rows[images.codes])
    class_ids = as_ids(ids, "the classes").take(classes.codes)
    return replace(
        truth,
        present=Labels(image_ids.take(present), class_ids.take(present)),
        absent=Labels(image_ids.take(~present), class_ids.take(~present)),
    )


def with_hierarchy(truth: GroundTruth, source: Any, names: ClassNames | None) -> GroundTruth:
    from fastmap.formats.openimages import read_hierarchy

    words = [word for edge in read_hierarchy(source) for word in edge]
    truth, ids = _with_classes(truth, words, names)
    parents = list(zip(ids[::2], ids[1::2], strict=True))
    return replace(truth, categories=replace(truth.categories, parents=parents))
