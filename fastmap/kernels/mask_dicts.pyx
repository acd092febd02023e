"""The functions of fastmap.mask that take or make {"size": ..., "counts": ...} dicts.

They are compiled because most calls are for one small mask, where Python would be most of the cost.
"""

cimport numpy as cnp
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport UINT32_MAX, uint8_t, uint32_t
from libc.string cimport memset

import numpy as np

from fastmap.errors import InputError, shown

from fastmap.kernels.mask_dense cimport paint
from fastmap.kernels.mask_numbers cimport check_output, numbers_in, read_numbers, read_size
from fastmap.kernels.mask_overlap cimport combine
from fastmap.kernels.mask_runs cimport (
    Extent, Mask, MaskPool, blank, extent_of, new_pool, pixel_t, read_lengths,
)
from fastmap.kernels.mask_strings cimport ALL_RUNS, ONLY_AREA, ONLY_EXTENT, Keep, dict_of, read_text

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)

cdef enum:
    FEW_PIXELS = 1 << 16  # Too few for untouched pages to save anything.
    DEEPEST = 64  # No count of runs can be halved more often.

cdef extern from "numpy/arrayobject.h":
    object PyArray_Scalar(void* data, cnp.dtype dtype, void* base)

cnp.import_array()

cdef cnp.dtype UINT32 = np.dtype(np.uint32)


cdef int read_run_list(counts, Mask* mask, Keep keep, Extent* extent) except -1:
    cdef MaskPool pool = new_pool(2)
    cdef Py_ssize_t count = read_numbers(counts, "a mask's counts, unless a string,", pool.masks)
    if keep == ALL_RUNS:
        return read_lengths(numbers_in(pool.masks), count, mask)
    pool.masks[1] = blank(mask.height, mask.width)
    read_lengths(numbers_in(pool.masks), count, pool.masks + 1)
    extent[0] = extent_of(pool.masks + 1)
    return 0


cdef inline int read_dict(rle, Mask* mask, Keep keep, Extent* extent) except -1:
    try:
        counts = rle["counts"]
        height, width = rle["size"]
    except (TypeError, LookupError, ValueError):
        raise InputError(
            f"a mask must be a dict of 'size': [height, width] and 'counts', not {shown(rle)}"
        ) from None
    read_size(height, width, mask)
    cdef const char* text
    cdef Py_ssize_t length
    if isinstance(counts, str) and not PyUnicode_IS_ASCII(counts):
        counts = counts.encode("utf-8", "surrogatepass")  # Refused below, with the cause.
    if isinstance(counts, bytes):
        text, length = <bytes>counts, len(<bytes>counts)
    elif isinstance(counts, str):
        text = PyUnicode_AsUTF8AndSize(counts, &length)
    else:
        return read_run_list(counts, mask, keep, extent)
    return read_text(<const uint8_t*>text, length, mask, keep, extent)


cdef int read_item(rle, Py_ssize_t index, Mask* mask, Keep keep, Extent* extent) except -1:
    try:
        return read_dict(rle, mask, keep, extent)
    except InputError as fault:
        raise InputError(f"mask {index}: {fault}") from None


cdef inline int check_size(Py_ssize_t index, const Mask* mask, const Mask* first) except -1:
    if mask.height != first.height or mask.width != first.width:
        raise InputError(
            f"mask {index} has the size [{mask.height}, {mask.width}], "
            f"but mask 0 has [{first.height}, {first.width}]"
        )
    return 0


cdef MaskPool read_all(rles, bint one_size):
    cdef tuple items = tuple(rles)
    cdef MaskPool pool = new_pool(len(items))
    cdef Py_ssize_t i
    for i in range(pool.count):
        read_item(items[i], i, pool.masks + i, ALL_RUNS, NULL)
        if one_size:
            check_size(i, pool.masks + i, pool.masks)
    return pool


cdef inline bint is_many(rles):
    return isinstance(rles, (list, tuple))


def decode(rles):
    """The pixels as uint8 in Fortran order: (height, width), or (height, width, n) for a list."""
    cdef MaskPool pool = read_all(rles if is_many(rles) else (rles,), True)
    cdef pixel_t height = pool.masks.height, width = pool.masks.width
    cdef Py_ssize_t i, count = pool.count
    check_output(<double>height * width * count, "the decoded masks")
    cdef cnp.npy_intp[3] shape = [height, width, count]
    cdef cnp.ndarray result
    if height * width * count > FEW_PIXELS:
        result = cnp.PyArray_ZEROS(2 + is_many(rles), shape, cnp.NPY_UINT8, True)
    else:
        result = cnp.PyArray_EMPTY(2 + is_many(rles), shape, cnp.NPY_UINT8, True)
        memset(result.data, 0, height * width * count)
    cdef uint8_t* pixels = <uint8_t*>result.data
    for i in range(count):
        paint(pool.masks + i, pixels + i * height * width)
    return result


cdef inline Extent measure(rle, Py_ssize_t index, Keep keep) except *:
    cdef Mask size = blank(0, 0)
    cdef Extent extent
    read_item(rle, index, &size, keep, &extent)
    return extent


cdef areas(tuple items):
    cdef cnp.ndarray result = np.empty(len(items), np.uint64)
    cdef pixel_t* pixels = <pixel_t*>result.data
    cdef pixel_t largest = 0
    cdef Py_ssize_t i
    for i in range(len(items)):
        pixels[i] = <pixel_t>measure(items[i], i, ONLY_AREA).area
        largest = max(largest, pixels[i])
    return result if largest > UINT32_MAX else result.astype(UINT32)


def area(rles):
    """The count of foreground pixels, as uint32 unless one needs uint64."""
    if is_many(rles):
        return areas(tuple(rles))
    cdef pixel_t pixels = <pixel_t>measure(rles, 0, ONLY_AREA).area
    if pixels > UINT32_MAX:
        return np.uint64(pixels)
    cdef uint32_t narrow = <uint32_t>pixels
    return PyArray_Scalar(&narrow, UINT32, NULL)


def boxes(rles):
    """The tightest box as float64 x, y, width, height: (4,), or (n, 4) for a list."""
    cdef tuple items = tuple(rles) if is_many(rles) else (rles,)
    cdef cnp.npy_intp[2] shape = [len(items), 4]
    cdef int axes = 1 + is_many(rles)
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(axes, &shape[2 - axes], cnp.NPY_FLOAT64, False)
    cdef double* box = <double*>result.data
    cdef Py_ssize_t i
    for i in range(len(items)):
        extent = measure(items[i], i, ONLY_EXTENT)
        box[0], box[1], box[2], box[3] = extent.x, extent.y, extent.width, extent.height
        box += 4
    return result


def merge(rles, bint intersect=False):
    """The union or the intersection of a list of masks of one size."""
    cdef tuple items = tuple(rles)
    cdef MaskPool pool = new_pool(min(len(items), DEEPEST) + 1)
    cdef Mask* spare = pool.masks + pool.count - 1
    cdef Mask* top = pool.masks
    cdef Py_ssize_t i, last = len(items) - 1
    # Masks wait in a stack, each with over twice the runs of the next. Joining only those of like
    # length keeps the work near linear, whether the result grows or shrinks as masks are added.
    for i in range(len(items)):
        top += i > 0
        read_item(items[i], i, top, ALL_RUNS, NULL)
        check_size(i, top, pool.masks)
        while top != pool.masks and (i == last or (top - 1).count <= 2 * top.count):
            top -= 1
            combine(top, top + 1, intersect, spare)
            top[0], spare[0] = spare[0], top[0]
    return dict_of(top)
