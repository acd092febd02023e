from libc.stdint cimport int32_t, int64_t, uint64_t

from fastmap.kernels.types cimport index_t
from fastmap.kernels.words cimport trailing_zeros

ctypedef fused code_t:
    int32_t
    int64_t
    double

ctypedef struct IdTable:
    const int64_t* ids
    const index_t* slots
    uint64_t mask
    int shift


cdef inline IdTable id_table(const int64_t[::1] ids, const index_t[::1] slots) noexcept nogil:
    """`slots` is from `hash_ids`."""
    return IdTable(&ids[0], &slots[0], slots.shape[0] - 1, 64 - trailing_zeros(slots.shape[0]))


cdef inline uint64_t slot_of(const IdTable* table, int64_t number) noexcept nogil:
    """Where an id is, or would go. The golden ratio keeps consecutive ids from colliding."""
    cdef uint64_t slot = <uint64_t>number * 0x9E3779B97F4A7C15ULL >> table.shift
    while table.slots[slot] >= 0 and table.ids[table.slots[slot]] != number:
        slot = (slot + 1) & table.mask
    return slot


cdef inline index_t position_of(const IdTable* table, code_t code) noexcept nogil:
    """The id's position, or -1."""
    if code_t is double:
        if not (-2.0**63 <= code < 2.0**63 and <int64_t>code == code):
            return -1
    return table.slots[slot_of(table, <int64_t>code)]
