"""Turns whatever a client gives as results into a data set."""

import os
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from typing import Any

import numpy as np

from fastmap.compat.basics import Record, collector_paused
from fastmap.compat.completion import complete, leading_shape
from fastmap.compat.dataset import Dataset
from fastmap.compat.kept_files import keep_file, parsed
from fastmap.compat.plain_results import PlainResults
from fastmap.compat.results import ResultFile, ResultList, Results, distinct_ids, result_list
from fastmap.compat.sources import ImageList
from fastmap.engine.axes import as_ids
from fastmap.engine.scope import place_inputs
from fastmap.errors import InputError
from fastmap.formats.coco_dicts import read_dicts
from fastmap.formats.coco_fields import Schema, result_schema
from fastmap.formats.coco_tables import RecordNames
from fastmap.tables import Categories, GroundTruth, Ids, Images, Records
from fastmap.threads import thread_count

_IMAGE_ONLY = Schema("result", result_schema("bbox", own_areas=False).fields[:1])


def open_results(given: Any, lazily: bool = True) -> tuple[str, Results | list[Record]]:
    """A name for messages, and a source; or dicts, where the results are no ordinary ones."""
    if isinstance(given, np.ndarray) and given.ndim == 2:
        return "detections", PlainResults.of_array(given)
    if not isinstance(given, str | os.PathLike):
        results = result_list(given, "detections")
        if lazily and leading_shape(results) == "bbox":
            with suppress(InputError):
                return "detections", ResultList(results)
        return "detections", results
    threads = thread_count()
    if lazily and (plain := PlainResults.of_file(given, threads)):
        return plain.loaded.source, plain
    file, fault = keep_file(given, threads), None
    if lazily:
        try:
            return file.name, ResultFile(file, threads)
        except InputError as error:
            fault = error
    try:
        with collector_paused():
            return file.name, result_list(parsed(file), file.name)
    except InputError as error:
        raise fault or error from None


def check_images(results: Results | list[Record], name: str, known: Set[Any]) -> None:
    """Refuse results for an image that is not among the known ones."""
    if isinstance(results, Results) and known >= set(results.images()):
        return
    if isinstance(results, Results):
        ids = results.scored().image_ids
    elif known >= set(distinct_ids(ids := read_dicts(results, name, _IMAGE_ONLY)["image_id"])):
        return
    nothing, classes = Ids(np.empty(0, np.int64)), Ids(np.zeros(len(ids), np.int64))
    images = Images(as_ids(set(known), "the list of images"))
    truth = GroundTruth(images, Categories(nothing, ()), Records("", nothing, nothing))
    place_inputs(truth, Records(name, ids, classes, locate=RecordNames("result")), 1, [])


def images_for(results: Results | list[Record], truth: Any) -> Any:
    """The ground truth's images, which stay unbuilt for results that do."""
    if not isinstance(truth, Dataset):
        return list(truth.dataset["images"])
    images = truth._fm_images_for_results()
    if isinstance(images, ImageList) and not isinstance(results, Results):
        return images.dicts().copy()
    return images


def attach(
    target: Dataset,
    content: Record,
    results: Results | list[Record],
    index: Callable[[], None],
    with_crowd: bool,
) -> None:
    """Make `target` the data set of the results, with the images and classes in `content`."""
    if isinstance(results, Results):
        unbuilt = content["images"] if isinstance(content["images"], ImageList) else None
        target._fm_defer(content, results, unbuilt)
        results.with_crowd = with_crowd
        return
    images: Mapping[Any, Record] = {image["id"]: image for image in content["images"]}
    with collector_paused():
        target._fm_outline = complete(results, images, with_crowd)
    content["annotations"] = results
    target.dataset, target._fm_pending = content, None
    index()
