cimport cython
from libc.stdint cimport uint8_t

from fastmap.kernels.types cimport index_t, offset_t

cdef enum:
    MOST_SMALL_BLOCKS = 8


@cython.final
cdef class Memory:
    cdef void* small[MOST_SMALL_BLOCKS]
    cdef int count
    cdef tuple arrays  # The last one, and a tuple of the earlier ones.

    cdef void* take(self, Py_ssize_t size) except NULL


cdef class Texts:
    cdef const uint8_t* text
    cdef const offset_t* ends
    cdef readonly Py_ssize_t count
    cdef object owner  # Keeps what the pointers point to.


@cython.final
cdef class Listing:
    cdef readonly str source, tag
    cdef readonly Texts queries, documents
    cdef readonly object locate
    cdef const index_t* bounds
    cdef const double* values
    cdef object owner
