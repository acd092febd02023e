"""The one sort: stable, by 64-bit keys, carrying an index along.

Radix passes cover only the leading bits in which the keys differ, and only enough of those to tell
most keys apart. The few runs left out of order are sorted again by their own leading bits. So
float32 scores, float64 scores and rounded scores all take about two passes.
"""

from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

import numpy as np

from fastmap import memory

from fastmap.kernels.types cimport index_t, offset_t, sort_key_t

cdef enum:
    FEW = 24  # Insertion sort wins up to here.
    ONE_PASS = 256
    FITS_IN_CACHE = 49152  # Longer inputs are split by one pass, and their pieces sorted.
    WIDEST_DIGIT = 11


cdef inline int bit_length(sort_key_t value) noexcept nogil:
    cdef int length = 0, step = 32
    while step:
        if value >> step:
            value >>= step
            length += step
        step >>= 1
    return length + <int>value


cdef inline void insertion_sort(sort_key_t* keys, index_t* items, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef sort_key_t key
    cdef index_t item
    for i in range(1, count):
        key, item, j = keys[i], items[i], i
        while j and keys[j - 1] > key:
            keys[j], items[j] = keys[j - 1], items[j - 1]
            j -= 1
        keys[j], items[j] = key, item


cdef void radix_pass(
    const sort_key_t* keys, const index_t* items, Py_ssize_t count,
    sort_key_t lowest, int shift, int width, sort_key_t* out_keys, index_t* out_items,
) noexcept nogil:
    cdef uint32_t places[1 << WIDEST_DIGIT]
    cdef uint32_t place = 0, size
    cdef sort_key_t key, mask = (1 << width) - 1
    cdef Py_ssize_t i
    memset(places, 0, sizeof(uint32_t) << width)
    for i in range(count):
        places[((keys[i] - lowest) >> shift) & mask] += 1
    for i in range(1 << width):
        size = places[i]
        places[i] = place
        place += size
    for i in range(count):
        key = keys[i]
        place = places[((key - lowest) >> shift) & mask]
        places[((key - lowest) >> shift) & mask] = place + 1
        out_keys[place], out_items[place] = key, items[i]


cdef void sort_by_key(
    sort_key_t* keys, index_t* items, Py_ssize_t count, sort_key_t* spare_keys, index_t* spare_items
) noexcept nogil:
    """Sort `keys` and `items` in place. The spares hold `count` values each."""
    if count <= FEW:
        insertion_sort(keys, items, count)
        return
    cdef sort_key_t lowest = keys[0], highest = keys[0], prefix
    cdef Py_ssize_t i, start
    for i in range(count):
        lowest = min(lowest, keys[i])
        highest = max(highest, keys[i])
    if lowest == highest:
        return

    cdef int bits = bit_length(highest - lowest), width, shift
    if ONE_PASS < count <= FITS_IN_CACHE:
        width = min(<int>WIDEST_DIGIT, bit_length(count) // 2 + 4)
        shift = max(0, bits - 2 * width)
        radix_pass(keys, items, count, lowest, shift, width, spare_keys, spare_items)
        radix_pass(spare_keys, spare_items, count, lowest, shift + width, width, keys, items)
    else:
        width = min(<int>WIDEST_DIGIT, bit_length(count) + 1)
        shift = max(0, bits - width)
        radix_pass(keys, items, count, lowest, shift, width, spare_keys, spare_items)
        memcpy(keys, spare_keys, count * sizeof(sort_key_t))
        memcpy(items, spare_items, count * sizeof(index_t))

    i = 1
    while i < count:
        if keys[i] < keys[i - 1]:
            prefix = (keys[i] - lowest) >> shift
            start = i - 1
            while start and (keys[start - 1] - lowest) >> shift == prefix:
                start -= 1
            while i < count and (keys[i] - lowest) >> shift == prefix:
                i += 1
            sort_by_key(keys + start, items + start, i - start, spare_keys, spare_items)
        i += 1


def sort_keys(sort_key_t[::1] keys):
    """Sort `keys` in place, and return the stable order that does so, as int32."""
    order = np.arange(keys.shape[0], dtype=np.int32)
    cdef sort_key_t[::1] spare_keys = np.empty_like(keys)
    cdef index_t[::1] items = order, spare_items = np.empty_like(order)
    with nogil:
        sort_by_key(&keys[0], &items[0], keys.shape[0], &spare_keys[0], &spare_items[0])
    return order


def sort_groups(const double[:] scores, index_t[::1] rows, const offset_t[::1] starts):
    """Put rows[starts[g]:starts[g + 1]] in the stable order of falling score, for each g.

    Keys are made a group at a time, since fresh memory for all costs more than gathering them.
    """
    cdef Py_ssize_t group, i, count, longest = 0
    for group in range(starts.shape[0] - 1):
        longest = max(longest, starts[group + 1] - starts[group])
    if longest < 2:
        return
    cdef sort_key_t[::1] keys = memory.empty(2 * longest, np.uint64)
    cdef index_t[::1] spare_rows = memory.empty(longest, np.int32)
    cdef index_t* own
    with nogil:
        for group in range(starts.shape[0] - 1):
            own, count = &rows[0] + starts[group], starts[group + 1] - starts[group]
            for i in range(count):
                keys[i] = descending_key(scores[own[i]])
            sort_by_key(&keys[0], own, count, &keys[count], &spare_rows[0])


def descending_order(scores):
    """The stable order of falling score, as int32."""
    order = np.arange(len(scores), dtype=np.int32)
    sort_groups(scores, order, np.array([0, len(order)], np.int64))
    return order
