"""The functions of fastmap.mask that take or make {"size": ..., "counts": ...} dicts.

They are compiled because most calls are for one small mask, where Python would be most of the cost.
"""

from cpython.buffer cimport PyBUF_ANY_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport UINT32_MAX, uint8_t, uint32_t

import numpy as np

from fastmap.errors import InputError, shown

from fastmap.kernels.mask_dense cimport paint
from fastmap.kernels.mask_overlap cimport combine
from fastmap.kernels.mask_polygons cimport check_polygons, draw_polygons
from fastmap.kernels.mask_runs cimport (
    Extent, Mask, MaskPool, area_of, blank, extent_of, pixel_t, read_lengths, release, reserve,
    set_size,
)
from fastmap.kernels.mask_strings cimport read_text, text_of
from fastmap.kernels.types cimport offset_t

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)

cdef pixel_t MOST_OUTPUT_BYTES = 2**34
cdef object empty = np.empty, zeros = np.zeros
cdef object UINT8 = np.dtype(np.uint8), UINT32 = np.dtype(np.uint32)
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


cdef inline bint is_whole(double number) noexcept:
    return abs(number) < 2.0 ** 53 and number == <pixel_t>number


cdef int read_size(height, width, Mask* mask) except -1:
    cdef double rows, columns
    try:
        rows, columns = height, width
    except (TypeError, OverflowError):
        rows = columns = 0.5
    if not (is_whole(rows) and is_whole(columns)):
        raise InputError(f"a mask's size must be two whole numbers, not {shown([height, width])}")
    return set_size(mask, <pixel_t>rows, <pixel_t>columns)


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


cdef int read_dict(rle, Mask* mask) except -1:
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
        pool = MaskPool(1)
        length = read_numbers(counts, "a mask's counts, unless a string,", pool.masks)
        return read_lengths(<double*>pool.masks.ends, length, mask)
    return read_text(<const uint8_t*>text, length, mask)


cdef int read_item(rle, Py_ssize_t index, Mask* mask) except -1:
    try:
        return read_dict(rle, mask)
    except InputError as fault:
        raise InputError(f"mask {index}: {fault}") from None


cdef MaskPool read_all(rles, bint one_size):
    """Every mask, and a spare one."""
    cdef tuple items = tuple(rles)
    cdef MaskPool pool = MaskPool(len(items) + 1)
    cdef Mask* masks = pool.masks
    cdef Py_ssize_t i
    for i in range(len(items)):
        read_item(items[i], i, masks + i)
        if one_size and (masks[i].height != masks.height or masks[i].width != masks.width):
            raise InputError(
                f"mask {i} has the size [{masks[i].height}, {masks[i].width}], "
                f"but mask 0 has [{masks.height}, {masks.width}]"
            )
    return pool


cdef inline bint is_many(rles):
    return isinstance(rles, (list, tuple))


cdef dict dict_of(const Mask* mask):
    return {"size": [mask.height, mask.width], "counts": text_of(mask)}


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


cdef pixel_t read_area(rle, Py_ssize_t index) except -1:
    cdef Mask mask = blank(0, 0)
    try:
        read_item(rle, index, &mask)
        return area_of(&mask)
    finally:
        release(&mask)


def area(rles):
    """The count of foreground pixels, as uint32 unless one needs uint64."""
    cdef pixel_t pixels
    if is_many(rles):
        areas = [read_area(rle, i) for i, rle in enumerate(rles)]
        return np.array(areas, np.uint64 if max(areas, default=0) > UINT32_MAX else UINT32)
    pixels = read_area(rles, 0)
    if pixels > UINT32_MAX:
        return np.uint64(pixels)
    # Indexing makes a scalar several times faster than np.uint32 does. The GIL is held throughout.
    ONE_AREA_DATA[0] = <uint32_t>pixels
    return ONE_AREA[0]


def boxes(rles):
    """The tightest box as float64 x, y, width, height: (4,), or (n, 4) for a list."""
    cdef tuple items = tuple(rles) if is_many(rles) else (rles,)
    cdef MaskPool pool = MaskPool(1)
    result = empty((len(items), 4)) if is_many(rles) else empty(4)
    cdef double* box = <double*>data_of(result)
    cdef Py_ssize_t i
    for i in range(len(items)):
        read_item(items[i], i, pool.masks)
        extent = extent_of(pool.masks)
        box[0], box[1], box[2], box[3] = extent.x, extent.y, extent.width, extent.height
        box += 4
    return result


def merge(rles, intersect=False):
    """The union or the intersection of a list of masks of one size."""
    cdef MaskPool pool = read_all(rles, True)
    cdef Py_ssize_t i, step = 1, count = pool.count - 1
    cdef Mask* masks = pool.masks
    while step < count:  # Joining in rounds keeps the work near linear in the number of masks.
        for i in range(0, count - step, 2 * step):
            combine(masks + i, masks + i + step, intersect, masks + count)
            masks[i], masks[count] = masks[count], masks[i]
        step *= 2
    return dict_of(masks)


def from_run_lists(rles):
    cdef MaskPool pool = read_all(rles, False)
    return [dict_of(pool.masks + i) for i in range(pool.count - 1)]


def from_polygons(polygons, height, width):
    """A mask for each flat list of x, y, x, y, ..."""
    cdef MaskPool pool = MaskPool(2)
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
