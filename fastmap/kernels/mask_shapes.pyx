"""fastmap.mask's `frPyObjects`: mask dicts from polygons, boxes or lists of run lengths."""

import numpy as np

from fastmap.errors import InputError, shown

from fastmap.kernels.mask_dicts cimport read_all
from fastmap.kernels.mask_numbers cimport numbers_in, read_boxes, read_numbers, read_size
from fastmap.kernels.mask_polygons cimport check_polygons, draw_polygons
from fastmap.kernels.mask_runs cimport Extent, Mask, MaskPool, new_pool
from fastmap.kernels.mask_strings cimport dict_of
from fastmap.kernels.types cimport offset_t

cdef object ndarray = np.ndarray


cdef dict drawn(const double* xy, Py_ssize_t count, Mask* mask):
    cdef offset_t[2] part = [0, count]
    cdef Extent bounds
    check_polygons(xy, part, 1, mask, &bounds)
    draw_polygons(xy, part, 1, mask)
    return dict_of(mask)


cdef list from_polygons(polygons, height, width):
    """A mask for each flat list of x, y, x, y, ..., or None if none has three points."""
    cdef MaskPool pool = new_pool(2)
    cdef Mask* buffer = pool.masks + 1
    cdef Py_ssize_t count, longest = 0
    read_size(height, width, pool.masks)
    rles = []
    try:
        for polygon in polygons:
            count = read_numbers(polygon, "a polygon", buffer)
            longest = max(longest, count)
            rles.append(drawn(numbers_in(buffer), count, pool.masks))
    except InputError as fault:
        raise InputError(f"mask {len(rles)}: {fault}") from None
    return rles if longest > 4 else None


cdef list from_boxes(boxes, height, width):
    cdef MaskPool pool = new_pool(2)
    cdef Py_ssize_t row, count = read_boxes(boxes, pool.masks + 1)
    cdef const double* box
    cdef double[8] corners
    read_size(height, width, pool.masks)
    rles = []
    try:
        for row in range(count):
            box = numbers_in(pool.masks + 1) + 4 * row
            left, top, right, bottom = box[0], box[1], box[0] + box[2], box[1] + box[3]
            corners[:] = [left, top, left, bottom, right, bottom, right, top]
            rles.append(drawn(corners, 8, pool.masks))
    except InputError as fault:
        raise InputError(f"mask {len(rles)}: {fault}") from None
    return rles


cdef list from_run_lists(rles):
    cdef MaskPool pool = read_all(rles, False)
    return [dict_of(pool.masks + i) for i in range(pool.count)]


def from_shapes(pyobj, h, w):
    """Masks from a list of polygons, an (n, 4) array of boxes, or a list of run-list dicts.

    One polygon or one dict, outside a list, gives one mask.
    """
    if isinstance(pyobj, dict):
        return from_run_lists((pyobj,))[0]
    if not isinstance(pyobj, (list, tuple)) and isinstance(pyobj, ndarray):
        if pyobj.ndim != 2 or pyobj.shape[1] <= 4:
            return from_boxes(pyobj, h, w)
        pyobj = list(pyobj)
    if isinstance(pyobj, (list, tuple)) and pyobj:
        first = pyobj[0]
        if isinstance(first, dict):
            return from_run_lists(pyobj)
        if type(first) is not list and not hasattr(first, "__len__"):
            return from_shapes([pyobj], h, w)[0]
        rles = from_polygons(pyobj, h, w)
        if rles is not None:
            return rles
    raise InputError(
        f"{shown(pyobj)} holds no polygon of three or more points; give boxes as an (n, 4) array"
    )
