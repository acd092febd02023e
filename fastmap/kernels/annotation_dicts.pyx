"""The loops over annotation dicts that the pycocotools look-alikes cannot avoid."""

from collections import defaultdict

import numpy as np

from fastmap.errors import InputError, shown

cdef object numpy_scalar = np.generic


cdef inline object optional(mapping, key):
    return (<dict>mapping).get(key) if type(mapping) is dict else mapping.get(key)


cpdef object id_in(record, str key):
    """An id to look things up by. A tensor hashes by identity, so it would never be found."""
    value = optional(record, key)
    if type(value) is int or type(value) is str or not hasattr(value, "item"):
        return value
    return value if isinstance(value, numpy_scalar) else value.item()


def index_annotations(annotations, bint with_classes):
    """The annotations by id, the annotations by image, and the image ids by class."""
    cdef dict by_id = {}, by_image = {}, by_class = {}
    cdef list members
    for record in annotations:
        image, own_id = id_in(record, "image_id"), optional(record, "id")
        members = by_image.get(image)
        if members is None:
            members = by_image[image] = []
        members.append(record)
        if own_id is not None:
            by_id[own_id] = record
        if with_classes:
            category = id_in(record, "category_id")
            members = by_class.get(category)
            if members is None:
                members = by_class[category] = []
            members.append(image)
    return by_id, defaultdict(list, by_image), defaultdict(list, by_class)


def gather(by_image, by_id, images):
    """The annotations of some images.

    A record that `by_id` holds in an annotation's place replaces it, unless that record is listed
    under an image too: then the two merely share an id.
    """
    cdef list found = []
    cdef set listed = None
    for image in images:
        for record in by_image.get(image, ()):
            own_id = optional(record, "id")
            current = record if own_id is None else optional(by_id, own_id)
            if current is None:
                raise InputError(
                    f"annotation id {shown(own_id)} is listed under image {shown(image)}, but is "
                    "missing from anns; edit dataset, and then build the index again"
                )
            if current is not record:
                if listed is None:
                    listed = {id(other) for members in by_image.values() for other in members}
                if id(current) in listed:
                    current = record
            found.append(current)
    return found


def add_box_fields(list results not None, const double[:, :] boxes, const double[:] areas):
    """Give each result that has a box its area, and the box's outline if it has no mask."""
    cdef Py_ssize_t row
    if not len(results) == boxes.shape[0] == areas.shape[0]:
        raise ValueError("each result needs a box and an area")
    for row, record in zip(range(boxes.shape[0]), results):
        if areas[row] != areas[row]:
            continue
        if "segmentation" not in record and boxes[row, 0] == boxes[row, 0]:
            left, top = <object>boxes[row, 0], <object>boxes[row, 1]
            right = <object>(boxes[row, 0] + boxes[row, 2])
            bottom = <object>(boxes[row, 1] + boxes[row, 3])
            record["segmentation"] = [[left, top, left, bottom, right, bottom, right, top]]
        record["area"] = areas[row]


def number_results(list results not None, bint with_crowd):
    cdef Py_ssize_t number = 0
    for record in results:
        number += 1
        record["id"] = number
        if with_crowd:
            record["iscrowd"] = 0


def dicts_of_columns(list keys not None, list columns not None):
    cdef dict blank = dict.fromkeys(keys)
    cdef list records = [blank.copy() for _ in columns[0]] if columns else []
    for key, column in zip(keys, columns):
        for record, value in zip(records, column):
            (<dict>record)[key] = value
    return records
