from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fastmap.kernels.types cimport index_t, sort_key_t


cdef inline sort_key_t ascending_key(double value) noexcept nogil:
    """A key in the order of the values. Adding 0.0 makes -0.0 tie with 0.0."""
    cdef sort_key_t bits
    value += 0.0
    memcpy(&bits, &value, sizeof(bits))
    return bits ^ (<sort_key_t>(<int64_t>bits >> 63) | (<sort_key_t>1 << 63))


cdef inline sort_key_t descending_key(double value) noexcept nogil:
    return ~ascending_key(value)


cdef void sort_by_key(
    sort_key_t* keys, index_t* items, Py_ssize_t count, sort_key_t* spare_keys, index_t* spare_items
) noexcept nogil
