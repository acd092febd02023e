"""Finds and orders query and document ids, which are compared as bytes."""

from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from fastmap.kernels.listings cimport Memory, Texts
from fastmap.kernels.sorting cimport sort_by_key
from fastmap.kernels.types cimport index_t, sort_key_t
from fastmap.kernels.words cimport short_word_at

# Differs between processes, so that a file cannot be prepared whose ids all collide.
cdef uint64_t SEED = <uint64_t><int64_t>hash(b"names")


cdef Py_ssize_t slot_count(Py_ssize_t names) noexcept nogil:
    """Sparse while that fits the cache, since each collision is a mispredicted branch."""
    cdef Py_ssize_t slots = 8
    while slots < max(2 * names, min(8 * names, 65536)):
        slots *= 2
    return slots


cdef Table empty_table(const Name* names, Py_ssize_t count, index_t* slots) noexcept nogil:
    """A table for `count` names. `slots` has room for slot_count(count)."""
    cdef Table table
    table.names, table.slots, table.mask, table.seed = names, slots, slot_count(count) - 1, SEED
    memset(slots, 0xFF, (table.mask + 1) * sizeof(index_t))
    return table


cdef void sort_by_name(
    const Name* names, sort_key_t* keys, index_t* order, Py_ssize_t count,
    sort_key_t* spare_keys, index_t* spare_order, int done,
) noexcept nogil:
    """Put distinct names that share `done` bytes in falling order.

    The key is the next seven bytes and how many of them exist. Equal keys take another round.
    """
    cdef Py_ssize_t i, left, first = 0
    cdef uint64_t word, key
    cdef int _
    for i in range(count):
        left = min(7, names[order[i]].length - done)
        word, key = short_word_at(names[order[i]].text + done, left), 0
        for _ in range(8):
            key, word = key << 8 | word & 0xFF, word >> 8
        keys[i] = ~(key | left)
    sort_by_key(keys, order, count, spare_keys, spare_order)
    for i in range(1, count + 1):
        if i == count or keys[i] != keys[first]:
            if i - first > 1:
                sort_by_name(
                    names, keys + first, order + first, i - first, spare_keys, spare_order, done + 7
                )
            first = i


cdef class Numbering:
    """Numbers the distinct ids of a non-empty column, in rising order."""

    def __init__(self, Texts ids not None):
        cdef Py_ssize_t i, count = 0
        self.ids, self.memory, scratch = ids, Memory(), Memory()
        cdef Name* names = <Name*>self.memory.take(ids.count * sizeof(Name))
        cdef index_t* slots = <index_t*>self.memory.take(slot_count(ids.count) * sizeof(index_t))
        cdef index_t* slot
        self.table = empty_table(names, ids.count, slots)
        for i in range(ids.count):
            names[count] = name_at(ids.text, ids.ends, i)
            slot = find_slot(self.table, names[count])
            if slot[0] < 0:
                slot[0] = count
                count += 1
        cdef sort_key_t* keys = <sort_key_t*>scratch.take(2 * count * sizeof(sort_key_t))
        cdef index_t* order = <index_t*>scratch.take(2 * count * sizeof(index_t))
        for i in range(count):
            order[i] = i
        sort_by_name(names, keys, order, count, keys + count, order + count, 0)
        self.names = []
        cdef Name* name
        for i in range(count):
            name = &names[order[count - 1 - i]]
            name.number = i
            decoded = PyUnicode_DecodeUTF8(<char*>name.text, name.length, "surrogateescape")
            self.names.append(decoded)
