"""Numbers on their way into and out of fastmap.mask's functions.

Most calls are for one small mask, where NumPy's conversions and typed memoryviews would be most of
the cost. A `buffer` is a mask that lends its memory to doubles, so that its pool frees them.
"""

from cpython.buffer cimport (
    PyBUF_ANY_CONTIGUOUS, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer,
)
from libc.string cimport memcpy

import numpy as np

from fastmap.errors import InputError, shown

from fastmap.kernels.mask_runs cimport Mask, pixel_t, reserve, set_size

cdef pixel_t MOST_OUTPUT_BYTES = 2**34
cdef object ndarray = np.ndarray, FLOAT64 = np.dtype(np.float64)


cdef void* data_of(array) except? NULL:
    """A contiguous array's memory."""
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


cdef Py_ssize_t read_box_array(array, Mask* buffer) except -2:
    """The count of rows in a float64 array, or -1 if its shape is not (n, 4)."""
    cdef Py_buffer view
    cdef Py_ssize_t row, field
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    try:
        if view.ndim != 2 or view.shape[1] != 4:
            return -1
        reserve(buffer, 4 * view.shape[0])
        for row in range(view.shape[0]):
            for field in range(4):
                memcpy(
                    numbers_in(buffer) + 4 * row + field,
                    <char*>view.buf + row * view.strides[0] + field * view.strides[1],
                    sizeof(double),
                )
        return view.shape[0]
    finally:
        PyBuffer_Release(&view)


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
        usual = type(boxes) is ndarray and boxes.dtype is FLOAT64
        count = read_box_array(boxes if usual else np.asarray(boxes, FLOAT64), buffer)
    except (TypeError, ValueError, OverflowError):
        count = -1
    if count < 0:
        raise InputError(f"boxes must be rows of x, y, width and height, not {shown(boxes)}")
    return count
