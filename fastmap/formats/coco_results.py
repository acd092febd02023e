"""COCO results as contents that can be joined to ground truth by name."""

from dataclasses import replace

import numpy as np

from fastmap.formats.contents import ClassNames, Contents
from fastmap.formats.image_names import find_images
from fastmap.formats.spelling import class_key
from fastmap.tables import GroundTruth, Ids, Records


def texts(ids: Ids) -> list[str]:
    whole = (
        int(id_) if isinstance(id_, float) and id_.is_integer() else id_ for id_ in ids.tolist()
    )
    return list(map(str, whole))


def _spelled(ids: Ids) -> Ids:
    codes, places = np.unique(ids.codes, return_inverse=True)
    return Ids(places, texts(Ids(codes, ids.values)))


def contents_of(results: Records | GroundTruth, by_stem: bool) -> Contents:
    """A `GroundTruth` is results with their own lists, which name their images and classes."""
    found = results if isinstance(results, Records) else results.objects
    found = replace(
        found, image_ids=_spelled(found.image_ids), category_ids=_spelled(found.category_ids)
    )
    contents = Contents(found, numbers="ids", images_are_ids=not by_stem)
    if isinstance(results, Records):
        return contents
    ids, names = texts(results.categories.ids), results.categories.names
    if ids != list(names):
        by_id = dict(zip(map(class_key, ids), names, strict=True))
        contents = replace(contents, class_names=ClassNames(by_id, found.source, False))
    images = results.images
    rows = find_images(contents.images, texts(images.ids))
    if images.names is None or (rows < 0).any():
        return contents
    file_names = [images.names[row] for row in rows.tolist()]
    return replace(
        contents,
        records=replace(found, image_ids=Ids(found.image_ids.codes, file_names)),
        sizes=None if images.sizes is None else images.sizes[rows],
        images_are_ids=False,
    )
