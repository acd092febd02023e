"""Reads text eight bytes at a time. Every text that kernels get ends in 8 spare bytes for this."""

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcmp

cdef extern from *:
    """
    #if defined(__GNUC__)
    #define fastmap_trailing_zeros __builtin_ctzll
    #else
    static int fastmap_trailing_zeros(unsigned long long word) {
        int count = 0;
        for (; !(word & 1); word >>= 1) count++;
        return count;
    }
    #endif
    """
    int trailing_zeros "fastmap_trailing_zeros"(uint64_t word) noexcept nogil


cdef inline uint64_t word_at(const uint8_t* p) noexcept nogil:
    """The first byte is the lowest on any machine. Compilers make one load of this."""
    return (
        <uint64_t>p[0] | <uint64_t>p[1] << 8 | <uint64_t>p[2] << 16 | <uint64_t>p[3] << 24
        | <uint64_t>p[4] << 32 | <uint64_t>p[5] << 40 | <uint64_t>p[6] << 48 | <uint64_t>p[7] << 56
    )


cdef inline uint64_t short_word_at(const uint8_t* p, Py_ssize_t length) noexcept nogil:
    """The first `length` bytes, from 0 to 8. Two shifts, as one by 64 is undefined."""
    return word_at(p) & ~(~<uint64_t>0 << 4 * length << 4 * length)


cdef inline bint same_text(const uint8_t* a, const uint8_t* b, Py_ssize_t length) noexcept nogil:
    if length <= 8:
        return short_word_at(a, length) == short_word_at(b, length)
    return memcmp(a, b, length) == 0
