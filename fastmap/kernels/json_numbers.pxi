# Steps over lists of plain decimals that nobody reads, such as polygons when boxes are scored.
#
# They are most of a ground-truth file. Whether such a list is valid JSON can be told from each byte
# and its neighbours, without a branch, so the compiler checks many bytes at once. Anything unusual
# (an exponent, five digits before a point, any fault) is declined, and so left to yyjson.

from libc.stdint cimport uint8_t
from libc.string cimport memchr

cdef enum:
    STRIDE = 32

cdef extern from * nogil:
    """
    static CYTHON_INLINE int fastmap_all_fit(const unsigned char *text, size_t length);
    #if defined(__GNUC__) && defined(__x86_64__) && defined(__linux__)
    __attribute__((target("avx2"), flatten))
    static int fastmap_all_fit_avx2(const unsigned char *text, size_t length) {
        return fastmap_all_fit(text, length);
    }
    #define fastmap_all_fit_widely \\
        (__builtin_cpu_supports("avx2") ? fastmap_all_fit_avx2 : fastmap_all_fit)
    #else
    #define fastmap_all_fit_widely fastmap_all_fit
    #endif
    """
    # `all_fit`, compiled again for processors with wider vectors.
    bint all_fit_widely "fastmap_all_fit_widely"(const uint8_t* text, size_t length) noexcept


# A test gives a byte of all ones or all zeros, as vector comparisons do.
cdef inline uint8_t within(uint8_t c, uint8_t first, uint8_t last) noexcept nogil:
    return -<uint8_t>(<uint8_t>(c - first) <= <uint8_t>(last - first))


cdef inline uint8_t equals(uint8_t c, uint8_t other) noexcept nogil:
    return -<uint8_t>(c == other)


cdef inline uint8_t is_digit(uint8_t c) noexcept nogil:
    return within(c, b"0", b"9")


cdef inline uint8_t is_space(uint8_t c) noexcept nogil:
    return equals(c, b" ") | within(c, b"\t", b"\n") | equals(c, b"\r")


cdef inline uint8_t in_number(uint8_t c) noexcept nogil:
    """A minus, a point or a digit. The slash among them fits nowhere itself."""
    return within(c, b"-", b"9")


cdef inline uint8_t unsigned_part(uint8_t c) noexcept nogil:
    return within(c, b".", b"9")


cdef inline uint8_t misfit(const uint8_t* behind) noexcept nogil:
    """Whether behind[5] may not stand where it does, given five bytes before it and one after."""
    cdef uint8_t c = behind[5], previous = behind[4]
    # Going back from a point, the number must begin before another point comes.
    cdef uint8_t late = unsigned_part(behind[0])
    late = unsigned_part(behind[1]) & (equals(behind[1], b".") | late)
    late = unsigned_part(behind[2]) & (equals(behind[2], b".") | late)
    late = unsigned_part(behind[3]) & (equals(behind[3], b".") | late)
    cdef uint8_t leading_zero = equals(c, b"0") & is_digit(behind[6]) & ~unsigned_part(previous)
    return ~(
        is_digit(c) & ~leading_zero
        | is_digit(previous) & (equals(c, b",") | equals(c, b".") & ~late)
        | (is_space(c) | equals(c, b"-")) & ~in_number(previous)
    )


cdef inline bint all_fit "fastmap_all_fit"(const uint8_t* text, size_t length) noexcept nogil:
    cdef size_t i, whole = length - length % STRIDE
    cdef const uint8_t* behind = text - 5
    cdef uint8_t misfits = 0
    for i in range(whole if whole else length):
        misfits |= misfit(behind + i)
    if whole:  # One more full stride, overlapping the last, is quicker than single bytes.
        behind += length - STRIDE
        for i in range(<size_t>STRIDE):
            misfits |= misfit(behind + i)
    return not misfits


cdef inline const char* skip_space(const char* text) noexcept nogil:
    while text[0] in b" \n\r\t":
        text += 1
    return text


cdef const char* skip_flat_list(const char* bracket, const char* end) noexcept nogil:
    cdef const char* first = bracket + 1
    cdef const char* closing = <const char*>memchr(first, b"]", end - first)
    cdef const char* last = closing
    if not closing:
        return NULL
    while last > first and is_space((last - 1)[0]):
        last -= 1
    if last > first and not is_digit((last - 1)[0]):
        return NULL
    return closing + 1 if all_fit_widely(<const uint8_t*>first, last - first) else NULL


cdef const char* skip_numbers(const char* text, const char* end) noexcept nogil:
    """The end of the list of numbers, or of such lists, that is an object's value. Or NULL."""
    cdef const char* part
    if text[0] != b"[":
        return NULL
    part = skip_space(text + 1)
    if part[0] != b"[":
        return skip_flat_list(text, end)
    while part[0] == b"[":
        part = skip_flat_list(part, end)
        if not part:
            return NULL
        part = skip_space(part)
        if part[0] != b",":
            return part + 1 if part[0] == b"]" else NULL
        part = skip_space(part + 1)
    return NULL
