from libc.stdint cimport uint8_t, uint64_t

from fastmap.kernels.listings cimport Memory, Texts
from fastmap.kernels.types cimport index_t, offset_t, sort_key_t
from fastmap.kernels.words cimport same_text, short_word_at, word_at

cdef struct Name:
    const uint8_t* text
    index_t length
    index_t number  # What the name stands for: a row, or a query.

cdef struct Table:  # An open-addressed hash table of positions in `names`. -1 marks an empty slot.
    const Name* names
    index_t* slots
    uint64_t mask
    uint64_t seed


cdef inline Name name_at(const uint8_t* text, const offset_t* ends, Py_ssize_t row) noexcept nogil:
    cdef Name name
    name.text, name.length, name.number = text + ends[row], ends[row + 1] - ends[row], row
    return name


cdef inline bint same_name(Name a, Name b) noexcept nogil:
    return a.length == b.length and same_text(a.text, b.text, a.length)


cdef inline uint64_t mixed(uint64_t word) noexcept nogil:
    word *= <uint64_t>0x9E3779B97F4A7C15ULL
    return word ^ word >> 32


cdef inline index_t* find_slot(Table table, Name name) noexcept nogil:
    """The slot that holds the name, or the empty one where it belongs."""
    cdef Py_ssize_t done = 0
    cdef uint64_t slot = table.seed + name.length
    while name.length - done > 8:
        slot = mixed(slot ^ word_at(name.text + done))
        done += 8
    slot = mixed(mixed(slot ^ short_word_at(name.text + done, name.length - done))) & table.mask
    while table.slots[slot] >= 0 and not same_name(table.names[table.slots[slot]], name):
        slot = (slot + 1) & table.mask
    return &table.slots[slot]


cdef class Numbering:
    cdef readonly list names
    cdef Table table  # The `number` of each name is its place in `names`.
    cdef Texts ids
    cdef Memory memory


cdef Py_ssize_t slot_count(Py_ssize_t names) noexcept nogil
cdef Table empty_table(const Name* names, Py_ssize_t count, index_t* slots) noexcept nogil
cdef void sort_by_name(
    const Name* names, sort_key_t* keys, index_t* order, Py_ssize_t count,
    sort_key_t* spare_keys, index_t* spare_order, int done,
) noexcept nogil
