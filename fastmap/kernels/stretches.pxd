from fastmap.kernels.listings cimport Listing, Memory
from fastmap.kernels.names cimport Name
from fastmap.kernels.types cimport index_t, offset_t


cdef class Grouped:
    cdef Listing listing
    cdef Memory memory
    cdef Py_ssize_t queries
    cdef index_t* stretches  # Query q has stretches[starts[q]:starts[q + 1]].
    cdef offset_t* starts
    cdef offset_t* rows  # Each query's count of them.
    cdef readonly Py_ssize_t mentioned  # How many queries have a stretch.

    cdef Py_ssize_t gather(self, Py_ssize_t query, Name* documents, double* values) noexcept nogil
