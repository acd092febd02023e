"""Numbers on their way into and out of fastmap.mask's functions.

Most calls are for one small mask, where NumPy's conversions and typed memoryviews would be most of
the cost. A `buffer` is a mask that lends its memory to doubles, so that its pool frees them.
"""

cimport numpy as cnp
from libc.string cimport memcpy

import numpy as np

from fastmap.errors import InputError, shown

from fastmap.kernels.mask_runs cimport Mask, pixel_t, reserve, set_size

cdef pixel_t MOST_OUTPUT_BYTES = 2**34

cnp.import_array()


cdef int check_output(double size, str what) except -1:
    if size > MOST_OUTPUT_BYTES:
        raise InputError(
            f"{what} would take {size / 2**30:,.1f} GiB, "
            f"and the limit for one call is {MOST_OUTPUT_BYTES >> 30} GiB"
        )
    return 0


cdef inline double as_double(number) except? -1:
    if type(number) is int:  # The general way makes a float object first.
        return <pixel_t>number
    return number


cdef inline bint is_whole(double number) noexcept:
    return abs(number) < 2.0 ** 53 and number == <pixel_t>number


cdef int read_size(height, width, Mask* mask) except -1:
    cdef double rows, columns
    try:
        rows, columns = as_double(height), as_double(width)
    except (TypeError, OverflowError):
        rows = columns = 0.5
    if not (is_whole(rows) and is_whole(columns)):
        raise InputError(f"a mask's size must be two whole numbers, not {shown([height, width])}")
    return set_size(mask, <pixel_t>rows, <pixel_t>columns)


cdef inline bint copy_list(values, Py_ssize_t count, double* numbers) except -1:
    """False unless `values` is a list or a tuple of `count` numbers."""
    cdef Py_ssize_t i = 0
    if type(values) is not list and type(values) is not tuple:
        return False
    try:
        for value in values:
            if i == count:
                return False
            numbers[i] = as_double(value)
            i += 1
    except (TypeError, OverflowError):
        return False
    return i == count


cdef Py_ssize_t read_numbers(values, str what, Mask* buffer) except -1:
    """Copy a flat list or array, and return its length."""
    if type(values) is not list and type(values) is not tuple:
        values = np.asarray(values).tolist()
    cdef Py_ssize_t count = len(values) if type(values) in (list, tuple) else 0
    reserve(buffer, count)
    if not copy_list(values, count, numbers_in(buffer)):
        raise InputError(f"{what} must be a flat list of numbers, not {shown(values)}")
    return count


cdef Py_ssize_t read_box_array(cnp.ndarray array, Mask* buffer) except -2:
    """The count of rows, or -1 if the shape is not (n, 4)."""
    if array.ndim != 2 or array.shape[1] != 4:
        return -1
    if cnp.PyArray_TYPE(array) != cnp.NPY_FLOAT64 or not cnp.PyArray_ISCARRAY_RO(array):
        array = np.array(array, np.float64, order="C")
    reserve(buffer, 4 * array.shape[0] + 1)  # Never nothing, as memcpy takes no NULL.
    memcpy(numbers_in(buffer), array.data, 4 * array.shape[0] * sizeof(double))
    return array.shape[0]


cdef Py_ssize_t read_boxes(boxes, Mask* buffer) except -1:
    """Copy rows of four numbers, and return the count of rows."""
    cdef Py_ssize_t row, count
    if type(boxes) is list:
        count = len(boxes)
        reserve(buffer, 4 * count)
        for row in range(count):
            if row >= len(boxes) or not copy_list(boxes[row], 4, numbers_in(buffer) + 4 * row):
                break
        else:
            return count
    try:
        array = boxes if cnp.PyArray_CheckExact(boxes) else np.asarray(boxes, np.float64)
        count = read_box_array(array, buffer)
    except (TypeError, ValueError, OverflowError):
        count = -1
    if count < 0:
        raise InputError(f"boxes must be rows of x, y, width and height, not {shown(boxes)}")
    return count
