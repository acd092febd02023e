"""The functions of fastmap.mask that take or make {"size": ..., "counts": ...} dicts.

They are compiled because most calls are for one small mask, where Python would be most of the cost.
"""

from cpython.buffer cimport PyBUF_ANY_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport UINT32_MAX, uint8_t, uint32_t

import numpy as np

from fastmap.errors import InputError, shown

from fastmap.kernels.mask_dense cimport paint
from fastmap.kernels.mask_overlap cimport combine
from fastmap.kernels.mask_polygons cimport check_polygons, draw_polygons
from fastmap.kernels.mask_runs cimport (
    Extent, Mask, MaskPool, blank, extent_of, new_pool, pixel_t, read_lengths, reserve,
    set_size,
)
from fastmap.kernels.mask_strings cimport ALL_RUNS, ONLY_AREA, ONLY_EXTENT, Keep, dict_of, read_text
from fastmap.kernels.types cimport offset_t

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)

cdef pixel_t MOST_OUTPUT_BYTES = 2**34
cdef object empty = np.empty, zeros = np.zeros
cdef object UINT8 = np.dtype(np.uint8), UINT32 = np.dtype(np.uint32), UINT64 = np.dtype(np.uint64)
cdef object ONE_AREA = np.zeros(1, UINT32)
cdef uint32_t* ONE_AREA_DATA = <uint32_t*>data_of(ONE_AREA)


cdef void* data_of(array) except? NULL:
    """A contiguous array's memory, at a fraction of a typed memoryview's cost."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_ANY_CONTIGUOUS)
    PyBuffer_Release(&view)
    return view.buf


cdef int check_output(double size, str what) except -1:
    if size > MOST_OUTPUT_BYTES:
        raise InputError(
            f"{what} would take {size / 2**30:,.1f} GiB, "
            f"and the limit for one call is {MOST_OUTPUT_BYTES >> 30} GiB"
        )
    return 0


cdef inline bint read_whole(number, pixel_t* whole) except -1:
    cdef int overflow
    cdef double value
    if type(number) is int:
        whole[0] = PyLong_AsLongLongAndOverflow(number, &overflow)
        return not overflow
    try:
        value = number
    except (TypeError, OverflowError):
        return False
    whole[0] = <pixel_t>value if abs(value) < 2.0 ** 53 else 0
    return whole[0] == value


cdef inline int read_size(height, width, Mask* mask) except -1:
    cdef pixel_t rows, columns
    if not (read_whole(height, &rows) and read_whole(width, &columns)):
        raise InputError(f"a mask's size must be two whole numbers, not {shown([height, width])}")
    return set_size(mask, rows, columns)


cdef Py_ssize_t read_numbers(values, str what, Mask* buffer) except -1:
    """Copy a flat list or array into a mask's memory, as doubles, and return their count."""
    cdef Py_ssize_t i, count
    try:
        if type(values) is not list and type(values) is not tuple:
            values = np.asarray(values).tolist()
        count = len(values)
        reserve(buffer, count)
        for i, value in zip(range(count), values):
            (<double*>buffer.ends)[i] = value
    except (TypeError, OverflowError):
        raise InputError(f"{what} must be a flat list of numbers, not {shown(values)}") from None
    return count


cdef int read_run_list(counts, Mask* mask, Keep keep, Extent* extent) except -1:
    cdef MaskPool pool = new_pool(2)
    cdef Py_ssize_t count = read_numbers(counts, "a mask's counts, unless a string,", pool.masks)
    if keep == ALL_RUNS:
        return read_lengths(<double*>pool.masks.ends, count, mask)
    pool.masks[1] = blank(mask.height, mask.width)
    read_lengths(<double*>pool.masks.ends, count, pool.masks + 1)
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


cdef MaskPool read_all(rles, bint one_size):
    """Every mask, and a spare one."""
    cdef tuple items = tuple(rles)
    cdef MaskPool pool = new_pool(len(items) + 1)
    cdef Mask* masks = pool.masks
    cdef Py_ssize_t i
    for i in range(len(items)):
        read_item(items[i], i, masks + i, ALL_RUNS, NULL)
        if one_size and (masks[i].height != masks.height or masks[i].width != masks.width):
            raise InputError(
                f"mask {i} has the size [{masks[i].height}, {masks[i].width}], "
                f"but mask 0 has [{masks.height}, {masks.width}]"
            )
    return pool


cdef inline bint is_many(rles):
    return isinstance(rles, (list, tuple))


def decode(rles):
    """The pixels as uint8 in Fortran order: (height, width), or (height, width, n) for a list."""
    cdef MaskPool pool = read_all(rles if is_many(rles) else (rles,), True)
    cdef pixel_t height = pool.masks.height, width = pool.masks.width
    cdef Py_ssize_t i, count = pool.count - 1
    check_output(<double>height * width * count, "the decoded masks")
    if is_many(rles):
        result = zeros((height, width, count), UINT8, "F")
    else:
        result = zeros((height, width), UINT8, "F")
    cdef uint8_t* pixels = <uint8_t*>data_of(result)
    for i in range(count):
        paint(pool.masks + i, pixels + i * height * width)
    return result


cdef inline Extent measure(rle, Py_ssize_t index, Keep keep) except *:
    cdef Mask size = blank(0, 0)
    cdef Extent extent
    read_item(rle, index, &size, keep, &extent)
    return extent


cdef areas(tuple items):
    result = empty(len(items), UINT64)
    cdef pixel_t* pixels = <pixel_t*>data_of(result)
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
    # Indexing makes a scalar several times faster than np.uint32 does. The GIL is held throughout.
    ONE_AREA_DATA[0] = <uint32_t>pixels
    return ONE_AREA[0]


def boxes(rles):
    """The tightest box as float64 x, y, width, height: (4,), or (n, 4) for a list."""
    cdef tuple items = tuple(rles) if is_many(rles) else (rles,)
    result = empty((len(items), 4)) if is_many(rles) else empty(4)
    cdef double* box = <double*>data_of(result)
    cdef Py_ssize_t i
    for i in range(len(items)):
        extent = measure(items[i], i, ONLY_EXTENT)
        box[0], box[1], box[2], box[3] = extent.x, extent.y, extent.width, extent.height
        box += 4
    return result


def merge(rles, bint intersect=False):
    """The union or the intersection of a list of masks of one size."""
    cdef MaskPool pool = read_all(rles, True)
    cdef Py_ssize_t i, step = 1, count = pool.count - 1
    cdef Mask* masks = pool.masks
    while step < count:  # Joining in rounds keeps the work near linear in the number of masks.
        i = 0
        while i + step < count:
            combine(masks + i, masks + i + step, intersect, masks + count)
            masks[i], masks[count] = masks[count], masks[i]
            i += 2 * step
        step *= 2
    return dict_of(masks)


def from_run_lists(rles):
    cdef MaskPool pool = read_all(rles, False)
    return [dict_of(pool.masks + i) for i in range(pool.count - 1)]


def from_polygons(polygons, height, width):
    """A mask for each flat list of x, y, x, y, ..."""
    cdef MaskPool pool = new_pool(2)
    cdef Mask* numbers = pool.masks + 1
    cdef offset_t[2] part = [0, 0]
    cdef Extent bounds
    read_size(height, width, pool.masks)
    rles = []
    for polygon in polygons:
        try:
            part[1] = read_numbers(polygon, "a polygon", numbers)
            check_polygons(<double*>numbers.ends, part, 1, pool.masks, &bounds)
        except InputError as fault:
            raise InputError(f"mask {len(rles)}: {fault}") from None
        draw_polygons(<double*>numbers.ends, part, 1, pool.masks)
        rles.append(dict_of(pool.masks))
    return rles
