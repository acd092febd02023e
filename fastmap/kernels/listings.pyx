"""Judgments and runs as the ranking kernels read them.

They hold pointers and not arrays, since making and opening an array takes longer than scoring a
short query.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.math cimport floor, isinf, isnan
from libc.stdint cimport uint8_t

import numpy as np

from fastmap.errors import InputError

from fastmap.kernels.types cimport index_t, offset_t

cdef enum:
    LARGE_BLOCK = 1 << 20  # NumPy asks for large pages, which are cheaper to touch.


@cython.final
@cython.no_gc
cdef class Memory:
    """Hands out blocks that last as long as it does."""

    def __dealloc__(self):
        cdef int i
        for i in range(self.count):
            PyMem_Free(self.small[i])

    cdef void* take(self, Py_ssize_t size) except NULL:
        cdef uint8_t[::1] array
        cdef void* block
        if size >= LARGE_BLOCK or self.count == MOST_SMALL_BLOCKS:
            array = np.empty(size, np.uint8)
            self.arrays = array, self.arrays
            return &array[0]
        block = PyMem_Malloc(size)
        if block == NULL:
            raise MemoryError
        self.small[self.count] = block
        self.count += 1
        return block


cdef class Texts:
    """A column of ids. Id i is text[ends[i]:ends[i + 1]], and 8 spare bytes follow the last."""

    def __init__(self, const uint8_t[::1] text not None, const offset_t[::1] ends not None):
        self.text, self.ends, self.count = &text[0], &ends[0], ends.shape[0] - 1
        self.owner = text, ends

    def at(self, Py_ssize_t row):
        if not 0 <= row < self.count:
            raise IndexError(row)
        return PyUnicode_DecodeUTF8(
            <const char*>self.text + self.ends[row], self.ends[row + 1] - self.ends[row],
            "surrogateescape",
        )

    def length_above(self, offset_t limit):
        """The length of the first id that is longer than `limit`, or 0."""
        cdef Py_ssize_t row = 0, stop
        while row < self.count:
            stop = min(row + 64, self.count)
            if self.ends[stop] - self.ends[row] <= limit:  # Most ids are cleared 64 at a time.
                row = stop
            elif self.ends[row + 1] - self.ends[row] <= limit:
                row += 1
            else:
                return self.ends[row + 1] - self.ends[row]
        return 0


@cython.final
cdef class Listing:
    """(query, document, value) rows in input order. A value is a judgment or a score.

    A stretch is consecutive rows of one query, and a query may have any number of them. Stretch s
    has the id queries[s] and the rows bounds[s] to bounds[s + 1]. For messages, `source` names the
    file or the argument, and `locate` names a row, as in "line 7". `tag` is a run file's own name.
    """

    def __init__(
        self, str source, Texts queries not None, const index_t[::1] bounds not None,
        Texts documents not None, const double[::1] values not None, locate, str tag=None,
    ):
        self.source, self.locate, self.tag = source, locate, tag
        self.queries, self.documents = queries, documents
        self.bounds, self.values, self.owner = &bounds[0], &values[0], (bounds, values)

    def __len__(self):
        return self.documents.count

    def row(self, Py_ssize_t row):
        """The query, the document and the value."""
        cdef Py_ssize_t stretch = 0
        document = self.documents.at(row)
        while self.bounds[stretch + 1] <= row:
            stretch += 1
        return self.queries.at(stretch), document, self.values[row]

    def error(self, row, problem):
        return InputError(f"{self.source}: {self.locate(row)}: {problem}")

    def first_bad_value(self, bint must_be_whole):
        """The first row whose value is NaN, or is not whole if it must be."""
        cdef Py_ssize_t row
        cdef double value
        for row in range(self.documents.count):
            value = self.values[row]
            if isnan(value) or (must_be_whole and (value != floor(value) or isinf(value))):
                return row
