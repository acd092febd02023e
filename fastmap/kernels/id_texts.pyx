"""Turns query and document ids into flat text: id i is text[ends[i]:ends[i + 1]]."""

from cpython.long cimport PyLong_AsDouble
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from fastmap.kernels.types cimport offset_t

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object)

cdef enum:
    LONGEST_INTEGER = 20


cpdef bytes id_text(object name):
    """An id as a TREC file would hold it. Raises TypeError for what cannot be an id."""
    if isinstance(name, str):
        return str.encode(name, "utf-8", "surrogateescape")
    if isinstance(name, bytes):
        return bytes(name)
    if isinstance(name, (float, np.floating)) and name.is_integer():
        return b"%d" % int(name)
    if isinstance(name, (int, np.integer)) and not isinstance(name, bool):
        return b"%d" % name
    raise TypeError


cdef inline offset_t write_integer(int64_t number, uint8_t* text, offset_t end) noexcept nogil:
    cdef uint8_t digits[2 * LONGEST_INTEGER]
    cdef uint64_t rest = -<uint64_t>number if number < 0 else <uint64_t>number
    cdef int first = LONGEST_INTEGER
    while True:
        first -= 1
        digits[first] = 48 + rest % 10
        rest //= 10
        if not rest:
            break
    if number < 0:
        first -= 1
        digits[first] = c"-"
    memcpy(text + end, digits + first, LONGEST_INTEGER)
    return end + LONGEST_INTEGER - first


cdef class Writer:
    """Collects `capacity` rows. After an exception, `count` is the row that caused it."""

    cdef readonly Py_ssize_t count
    cdef uint8_t[::1] text
    cdef offset_t[::1] ends
    cdef double[::1] values

    def __init__(self, Py_ssize_t capacity):
        self.text = np.empty(16 * capacity + 64, np.uint8)
        self.ends = np.zeros(capacity + 1, np.int64)
        self.values = np.empty(capacity)

    cdef inline int make_room(self, Py_ssize_t length) except -1:
        cdef offset_t end = self.ends[self.count]
        cdef uint8_t[::1] text
        if end + length + 8 > self.text.shape[0]:
            text = np.empty(2 * (end + length + 8), np.uint8)
            memcpy(&text[0], &self.text[0], end)
            self.text = text
        return 0

    cdef inline int add(self, object name) except -1:
        cdef const char* start
        cdef Py_ssize_t length
        cdef offset_t end = self.ends[self.count]
        if type(name) is int and -1000000000000000000 < name < 1000000000000000000:
            self.make_room(LONGEST_INTEGER)
            end = write_integer(name, &self.text[0], end)
        else:
            if type(name) is str and PyUnicode_IS_ASCII(name):
                start = PyUnicode_AsUTF8AndSize(name, &length)
            else:
                name = id_text(name)
                start, length = <bytes>name, len(name)
            self.make_room(length)
            memcpy(&self.text[end], start, length)
            end += length
        self.count += 1
        self.ends[self.count] = end
        return 0

    cdef inline int check_capacity(self, Py_ssize_t more) except -1:
        if self.count + more > self.values.shape[0]:
            raise RuntimeError("the input changed size while it was being read")
        return 0

    def add_ids(self, list names not None):
        for name in names:
            self.check_capacity(1)
            self.add(name)

    def add_integers(self, const int64_t[:] numbers):
        cdef Py_ssize_t i
        self.check_capacity(numbers.shape[0])
        self.make_room(LONGEST_INTEGER * numbers.shape[0])
        cdef offset_t* ends = &self.ends[self.count]
        cdef uint8_t* text = &self.text[0]
        with nogil:
            for i in range(numbers.shape[0]):
                ends[i + 1] = write_integer(numbers[i], text, ends[i])
        self.count += numbers.shape[0]

    def add_entries(self, list groups not None):
        """Add each key of each dict as an id, with its value."""
        cdef dict group
        for group in groups:
            for name, value in group.items():
                self.check_capacity(1)
                if type(value) is int:
                    self.values[self.count] = PyLong_AsDouble(value)
                else:
                    self.values[self.count] = value
                self.add(name)

    def finish(self):
        """The text, the ends and the values."""
        return (
            np.asarray(self.text)[:self.ends[self.count] + 8],
            np.asarray(self.ends)[:self.count + 1],
            np.asarray(self.values)[:self.count],
        )
