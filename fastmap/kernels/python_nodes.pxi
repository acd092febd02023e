# Python's values, as record_rules.pxi sees them.
#
# These are marked nogil only to fit the rules: the caller holds the GIL. None of them runs Python
# code, so nothing can change or free a value while it is being read through a borrowed reference.

from cpython.object cimport PyObject
from libc.stdint cimport int64_t
from libc.string cimport memcmp

import numpy as np

from fastmap.kernels cimport nodes

ctypedef PyObject* node_t
ctypedef PyObject** cursor_t

cdef extern from "Python.h" nogil:
    node_t Py_None, Py_True
    bint PyBool_Check(node_t)
    bint PyBytes_Check(node_t)
    bint PyDict_Check(node_t)
    bint PyFloat_Check(node_t)
    bint PyFloat_CheckExact(node_t)
    bint PyList_Check(node_t)
    bint PyLong_Check(node_t)
    bint PyTuple_Check(node_t)
    bint PyUnicode_Check(node_t)
    bint PyDict_Next(node_t, Py_ssize_t*, node_t*, node_t*)
    char* PyBytes_AS_STRING(node_t)
    char* PyByteArray_AS_STRING(node_t)
    const char* PyUnicode_AsUTF8AndSize(node_t, Py_ssize_t*)
    double PyFloat_AS_DOUBLE(node_t)
    double PyFloat_AsDouble(node_t)
    long long PyLong_AsLongLongAndOverflow(node_t, int*)
    cursor_t PySequence_Fast_ITEMS(node_t)
    Py_ssize_t PyDict_GET_SIZE(node_t)
    Py_ssize_t Py_SIZE(node_t)
    void PyErr_Clear()


class Digits(bytearray):
    """An id beyond int64, in decimal."""


NUMPY_TYPES = np.int64, np.int32, np.float32  # The usual scalars, which convert in C.
cdef node_t digits_type = <node_t>Digits, int64_type = <node_t>NUMPY_TYPES[0]
cdef node_t int32_type = <node_t>NUMPY_TYPES[1], float32_type = <node_t>NUMPY_TYPES[2]


cdef inline bint is_a(node_t node, node_t exact_type) noexcept nogil:
    return <node_t>node.ob_type == exact_type


cdef inline nodes.NodeKind kind_of(node_t node) noexcept nogil:
    cdef double number
    if PyList_Check(node) or PyTuple_Check(node):
        return nodes.LIST_NODE
    if PyDict_Check(node):
        return nodes.OBJECT_NODE
    if PyUnicode_Check(node) or PyBytes_Check(node):
        return nodes.TEXT_NODE
    if PyBool_Check(node):
        return nodes.BOOLEAN_NODE
    if as_number(node, &number):
        return nodes.NUMBER_NODE
    return nodes.NULL_NODE if node == Py_None else nodes.FOREIGN_NODE


cdef inline bint is_true(node_t node) noexcept nogil:
    return node == Py_True


cdef inline bint as_integer(node_t node, int64_t* integer) noexcept nogil:
    cdef int overflow
    if PyBool_Check(node):
        return False
    if not (PyLong_Check(node) or is_a(node, int64_type) or is_a(node, int32_type)):
        return False
    integer[0] = PyLong_AsLongLongAndOverflow(node, &overflow)
    return not overflow


cdef inline bint as_number(node_t node, double* number) noexcept nogil:
    cdef int64_t integer
    if PyFloat_CheckExact(node):
        number[0] = PyFloat_AS_DOUBLE(node)
    elif as_integer(node, &integer):
        number[0] = integer
    elif is_a(node, float32_type) or PyFloat_Check(node):
        number[0] = PyFloat_AsDouble(node)
    else:
        return False
    return True


cdef inline const char* as_digits(node_t node, char* _room, size_t* length) noexcept nogil:
    """An integer beyond int64 in decimal, or NULL. `plain` makes such an id a Digits."""
    if not is_a(node, digits_type):
        return NULL
    length[0] = Py_SIZE(node)
    return PyByteArray_AS_STRING(node)


cdef inline const char* as_text(node_t node, size_t* length) noexcept nogil:
    """UTF-8, or NULL for a string that has none."""
    cdef Py_ssize_t size = 0
    cdef const char* text
    if PyBytes_Check(node):
        length[0] = Py_SIZE(node)
        return PyBytes_AS_STRING(node)
    text = PyUnicode_AsUTF8AndSize(node, &size)
    if not text:
        PyErr_Clear()
        size = 0
    length[0] = size
    return text


cdef inline size_t length_of(node_t node) noexcept nogil:
    return Py_SIZE(node)


cdef inline cursor_t first_item(node_t node) noexcept nogil:
    return PySequence_Fast_ITEMS(node)


cdef inline node_t item_at(cursor_t cursor) noexcept nogil:
    return cursor[0]


cdef inline cursor_t next_item(cursor_t cursor) noexcept nogil:
    return cursor + 1


cdef inline cursor_t next_scalar(cursor_t cursor) noexcept nogil:
    return cursor + 1


cdef inline bint has_members(node_t node) noexcept nogil:
    return PyDict_GET_SIZE(node) != 0


cdef inline node_t member(node_t node, const char* name, size_t length) noexcept nogil:
    cdef Py_ssize_t place = 0
    cdef node_t key, value
    cdef const char* text
    cdef size_t size = 0
    while PyDict_Next(node, &place, &key, &value):
        if PyUnicode_Check(key):
            text = as_text(key, &size)
            if size == length and memcmp(text, name, length) == 0:
                return value
    return NULL
