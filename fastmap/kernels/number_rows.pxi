# Copies rows of numbers, from a view (array_views.pxi) or from lists, as float64 or int64 labels.
# Whatever is declined here is left to Python.

from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.string cimport memcpy

# Codes below this stand for labels that are not int64, such as strings.
LOWEST_LABEL = -2**62
cdef int64_t lowest_label = LOWEST_LABEL

ctypedef fused source_t:
    float
    double
    uint8_t
    int32_t
    int64_t


cdef bint copy_rows(
    const source_t* _kind, const View* view, Py_ssize_t width, bint labels, void* out
) noexcept:
    """False if a label is no whole number that its type holds exactly."""
    cdef Py_ssize_t row, i, rows = view.shape[0], stride = view.strides[0], step = view.strides[1]
    cdef const char* data = view.data
    cdef source_t value
    cdef bint exact = True
    if labels:
        for row in range(rows):
            memcpy(&value, data + row * stride, sizeof(value))
            if source_t is float or source_t is double:
                if not (-2.0**24 < value < 2.0**24 and <int64_t>value == value):
                    return False
            elif source_t is int64_t:
                exact &= value >= lowest_label
            (<int64_t*>out)[row] = <int64_t>value
    elif stride == width * <Py_ssize_t>sizeof(value) and (width == 1 or step == sizeof(value)):
        for i in range(rows * width):
            memcpy(&value, data + i * sizeof(value), sizeof(value))
            (<double*>out)[i] = value
    else:
        for row in range(rows):
            for i in range(width):
                memcpy(&value, data + row * stride + i * step, sizeof(value))
                (<double*>out)[row * width + i] = value
    return exact


cdef inline double from_half(uint16_t half, bint brain) noexcept:
    """bfloat16 is the top half of a float32. float16 has 5 bits of exponent, biased by 15."""
    cdef uint32_t bits = <uint32_t>half << 16
    cdef uint64_t wide
    cdef float single
    cdef double value
    if brain:
        memcpy(&single, &bits, 4)
        return single
    if not half & 0x7C00:  # Subnormal. Scaling would give 0 where the process flushes those.
        return (half & 0x3FF) * (-1.0 if half >> 15 else 1.0) / (1 << 24)
    wide = <uint64_t>(half >> 15) << 63 | (<uint64_t>(half & 0x7FFF) + (1008 << 10)) << 42
    if half & 0x7C00 == 0x7C00:
        wide |= 0x7FF0000000000000ULL
    memcpy(&value, &wide, 8)
    return value


cdef void copy_halves(const View* view, Py_ssize_t width, double* out) noexcept:
    cdef Py_ssize_t row, i
    cdef uint16_t half
    for row in range(view.shape[0]):
        for i in range(width):
            memcpy(&half, view.data + row * view.strides[0] + i * view.strides[1], 2)
            out[row * width + i] = from_half(half, view.code == BRAIN_FLOATING)


cdef bint copy_view(const View* view, Py_ssize_t width, bint labels, void* out) noexcept:
    if view.bits == 16 and view.code in (FLOATING, BRAIN_FLOATING) and not labels:
        copy_halves(view, width, <double*>out)
        return True
    if view.code == FLOATING and view.bits == 32:
        return copy_rows(<const float*>NULL, view, width, labels, out)
    if view.code == FLOATING and view.bits == 64:
        return copy_rows(<const double*>NULL, view, width, labels, out)
    if view.code == SIGNED and view.bits == 64:
        return copy_rows(<const int64_t*>NULL, view, width, labels, out)
    if view.code == SIGNED and view.bits == 32:
        return copy_rows(<const int32_t*>NULL, view, width, labels, out)
    if view.code == UNSIGNED and view.bits == 8:
        return copy_rows(<const uint8_t*>NULL, view, width, labels, out)
    return False


cdef bint copy_list(list values, Py_ssize_t count, bint labels, void* out) except -1:
    """Copy exactly `count` built-in numbers. Floats as labels, and long integers, are declined."""
    cdef Py_ssize_t i
    cdef int64_t whole
    cdef int overflow
    if len(values) != count:
        return False
    for i in range(count):
        value = values[i]
        if type(value) is float and not labels:
            (<double*>out)[i] = PyFloat_AS_DOUBLE(value)
        elif type(value) is int or type(value) is bool:
            whole = PyLong_AsLongLongAndOverflow(value, &overflow)
            if overflow or whole < lowest_label:
                return False
            if labels:
                (<int64_t*>out)[i] = whole
            else:
                (<double*>out)[i] = <double>whole
        else:
            return False
    return True


cdef bint copy_lists(
    list values, Py_ssize_t rows, Py_ssize_t width, bint labels, double* out
) except -1:
    """Copy a list of numbers or, for a wider column, a list of rows."""
    cdef Py_ssize_t row
    if width == 1:
        return copy_list(values, rows, labels, out)
    if len(values) != rows:
        return False
    for row in range(rows):
        value = values[row]
        if type(value) is not list or not copy_list(value, width, labels, out + row * width):
            return False
    return True
