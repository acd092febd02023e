"""One quick look at each result dict, for what `loadRes` must settle at once.

This is a shortcut for the general reader, for dicts of Python's own types. It runs no Python code,
so nothing can change a value while it is read through a borrowed reference.
"""

from cpython.object cimport PyObject
from libc.float cimport DBL_MAX

ctypedef PyObject* node_t

cdef extern from "Python.h":
    """
    #if defined(__GNUC__)
    #define fetch_soon(address) __builtin_prefetch(address)
    #else
    #define fetch_soon(address) ((void)(address))
    #endif
    #define dict_entries(dict) ((const char *)((PyDictObject *)(dict))->ma_keys)
    """
    void fetch_soon(const void*)
    const char* dict_entries(node_t)
    bint PyDict_CheckExact(node_t)
    bint PyFloat_CheckExact(node_t)
    bint PyList_CheckExact(node_t)
    bint PyLong_CheckExact(node_t)
    bint PyUnicode_CheckExact(node_t)
    bint PyDict_Next(node_t, Py_ssize_t*, node_t*, node_t*)
    int PyUnicode_CompareWithASCIIString(node_t, const char*)
    int PyObject_RichCompareBool(node_t, node_t, int) except -1
    double PyFloat_AS_DOUBLE(node_t)
    long long PyLong_AsLongLongAndOverflow(node_t, int*)
    node_t* PySequence_Fast_ITEMS(node_t)
    Py_ssize_t Py_SIZE(node_t)
    Py_ssize_t PyDict_GET_SIZE(node_t)
    int Py_EQ

cdef enum:
    OTHER, IMAGE, BOX, AREA
    KNOWN_KEYS = 16
    AHEAD = 12


cdef int meaning(node_t key) noexcept:
    if not PyUnicode_CheckExact(key):
        return OTHER
    if PyUnicode_CompareWithASCIIString(key, "image_id") == 0:
        return IMAGE
    if PyUnicode_CompareWithASCIIString(key, "bbox") == 0:
        return BOX
    return AREA if PyUnicode_CompareWithASCIIString(key, "area") == 0 else OTHER


cdef inline double side(node_t number) noexcept:
    """A width or height from 0 up, or -1 for all else."""
    cdef double length = -1
    cdef int overflow
    if PyFloat_CheckExact(number):
        length = PyFloat_AS_DOUBLE(number)
    elif PyLong_CheckExact(number):
        length = PyLong_AsLongLongAndOverflow(number, &overflow)  # -1 on overflow.
    return length if 0 <= length <= DBL_MAX else -1


def note_results(list results not None, double[::1] areas):
    """Write each box's area. Return a copy of the list, and the image ids without repeats in a row.

    Return None at the first result that states an area or is unusual in any way.
    """
    cdef Py_ssize_t row, i, place, count = len(results)
    cdef node_t known_keys[KNOWN_KEYS]
    cdef int meanings[KNOWN_KEYS]
    cdef node_t values[AREA + 1]
    cdef node_t record, key, value, latest = NULL
    cdef double width, height
    cdef list copied = [], images = []
    cdef node_t* records = PySequence_Fast_ITEMS(<node_t>results)
    if areas.shape[0] != count:
        raise ValueError("each result needs an area")
    for i in range(KNOWN_KEYS):
        known_keys[i] = NULL
    for row in range(count):
        if row + 2 * AHEAD < count:
            fetch_soon(records[row + 2 * AHEAD])
            if PyDict_CheckExact(records[row + AHEAD]):
                for i in range(3):
                    fetch_soon(dict_entries(records[row + AHEAD]) + 64 * i)
        record, place = records[row], 0
        if not PyDict_CheckExact(record):
            return None
        values[<int>IMAGE] = values[<int>BOX] = values[<int>AREA] = NULL
        for i in range(PyDict_GET_SIZE(record)):
            PyDict_Next(record, &place, &key, &value)
            if known_keys[i % KNOWN_KEYS] != key:
                known_keys[i % KNOWN_KEYS], meanings[i % KNOWN_KEYS] = key, meaning(key)
            values[meanings[i % KNOWN_KEYS]] = value
        value, key = values[<int>BOX], values[<int>IMAGE]
        if values[<int>AREA] or not value or not PyList_CheckExact(value) or Py_SIZE(value) != 4:
            return None
        width, height = side(PySequence_Fast_ITEMS(value)[2]), side(PySequence_Fast_ITEMS(value)[3])
        if width < 0 or height < 0 or not key:
            return None
        if key != latest:
            if not PyLong_CheckExact(key) and not PyUnicode_CheckExact(key):
                return None
            if not latest or not PyObject_RichCompareBool(key, latest, Py_EQ):
                images.append(<object>key)
            latest = key
        areas[row] = width * height
        copied.append(<object>record)
    return copied, images
