# Python's dicts and lists from JSON text, several times quicker than the json module makes them.

from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.ref cimport Py_INCREF
from cpython.unicode cimport PyUnicode_DecodeUTF8

cdef enum:
    KEPT_KEYS = 256


cdef class Converter:
    """Records repeat their keys, so each key's string is made once and shared."""

    cdef list keys
    cdef node_t key_nodes[KEPT_KEYS]

    def __cinit__(self):
        self.keys = [None] * <int>KEPT_KEYS

    cdef inline object key(self, node_t node):
        cdef size_t length = length_of(node)
        cdef size_t slot = chunks.key_slot(node.uni.str, length) % KEPT_KEYS
        cdef node_t known = self.key_nodes[slot]
        if not known or length_of(known) != length or memcmp(known.uni.str, node.uni.str, length):
            self.keys[slot] = PyUnicode_DecodeUTF8(node.uni.str, length, NULL)
            self.key_nodes[slot] = node
        return self.keys[slot]

    cdef object convert(self, node_t node):
        cdef nodes.NodeKind kind = kind_of(node)
        cdef node_t item = node + 1
        cdef size_t i
        cdef int64_t integer
        cdef dict members
        if is_number(node, yy.YYJSON_SUBTYPE_REAL):
            return node.uni.f64
        if as_integer(node, &integer):
            return integer
        if kind == nodes.LIST_NODE:
            items = PyList_New(length_of(node))
            for i in range(length_of(node)):
                value = self.convert(item)
                Py_INCREF(value)
                PyList_SET_ITEM(items, i, value)
                item = next_item(item)
            return items
        if kind == nodes.OBJECT_NODE:
            members = {}
            for i in range(length_of(node)):
                members[self.key(item)] = self.convert(item + 1)
                item = next_item(item + 1)
            return members
        if kind == nodes.TEXT_NODE:
            return PyUnicode_DecodeUTF8(node.uni.str, length_of(node), NULL)
        if kind == nodes.NUMBER_NODE:
            return node.uni.u64  # Past int64.
        return None if kind == nodes.NULL_NODE else is_true(node)


def python_value(const uint8_t[::1] text):
    """The value of strict JSON. Raises ValueError for all else, which json may yet accept."""
    cdef yy.yyjson_doc* document = NULL
    cdef size_t i
    if text.shape[0]:
        document = yy.yyjson_read_opts(
            <char*>&text[0], text.shape[0], yy.YYJSON_READ_BIGNUM_AS_RAW, NULL, NULL
        )
    if not document:
        raise ValueError("not strict JSON")
    try:
        for i in range(document.val_read):
            if yy.unsafe_yyjson_get_type(document.root + i) == yy.YYJSON_TYPE_RAW:
                raise ValueError("a number fits no C type")
        if is_too_deep(document):
            raise ValueError("nested too deeply")
        return Converter().convert(document.root)
    finally:
        yy.yyjson_doc_free(document)
