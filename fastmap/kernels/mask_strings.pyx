"""COCO's compressed `counts` strings, in and out.

A string is a list of signed numbers. Each is cut into groups of five bits, lowest first, and a
group is written as the character 48 + group, plus 32 if more groups follow. The first three numbers
are run lengths. Each later one is the difference from the length two runs back, so most numbers
take one character.
"""

from libc.stdint cimport int8_t, uint8_t, uint64_t
from libc.stdlib cimport free, malloc

from fastmap.errors import InputError, shown

from fastmap.kernels.mask_runs cimport Mask, pixel_t, refuse_total, reserve

cdef enum:
    ZERO = 48
    MORE = 32
    SIGN = 16
    MOST_GROUPS = 9  # Enough for the pixels of the largest image, and a sign.
    BROKEN = 127

cdef int8_t[256] LONE_NUMBER  # What a character means as a number's last group, or BROKEN.
LONE_NUMBER[:] = [BROKEN] * ZERO + [*range(SIGN), *range(-SIGN, 0)] + [BROKEN] * (256 - ZERO - MORE)


cdef inline bint read_number(const uint8_t** at, const uint8_t* stop, pixel_t* out) noexcept nogil:
    """Read the number at `at`, which is before `stop`, and move on. False if it is broken."""
    cdef const uint8_t* text = at[0]
    cdef pixel_t last = LONE_NUMBER[text[0]], low = 0, scale = 1
    while last == BROKEN:
        if <uint8_t>(text[0] - ZERO - MORE) >= MORE or text + 1 == stop:
            return False
        low += (text[0] - ZERO - MORE) * scale
        scale *= MORE
        text += 1
        if text - at[0] == MOST_GROUPS:
            return False
        last = LONE_NUMBER[text[0]]
    at[0], out[0] = text + 1, low + last * scale
    return True


cdef int refuse(const uint8_t* text, Py_ssize_t length, const Mask* mask) except -1:
    """Say what is wrong with a string that the quick reading gave up on."""
    whole = text[:length].decode("utf-8", "replace")
    if whole.startswith(("b'", 'b"')):
        raise InputError(
            f"the segmentation's counts are {shown(whole)}: the b'...' wrapper comes from "
            "str(counts), so save counts.decode() instead"
        )
    cdef const uint8_t* at = text
    cdef Py_ssize_t i, count = 0
    for i in range(length):
        if not ZERO <= text[i] < ZERO + 2 * MORE:
            raise InputError(
                f"the segmentation's counts hold the character {shown(whole[i])} at position {i}, "
                "but compressed runs use only '0' to 'o'"
            )
    cdef pixel_t number = 0
    cdef double total = 0
    cdef double[2] runs = [0, 0]
    while at < text + length:
        if not read_number(&at, text + length, &number):
            raise InputError(
                f"the segmentation's counts are cut short or damaged at position {at - text}"
            )
        runs[count % 2] = number + (runs[count % 2] if count > 2 else 0)
        if runs[count % 2] < 0:
            raise InputError(
                f"the segmentation's counts are damaged: run {count} has a negative length"
            )
        total += runs[count % 2]
        count += 1
    return refuse_total(mask, total)


cdef int read_text(const uint8_t* text, Py_ssize_t length, Mask* mask) except -1 nogil:
    """Fill a mask of known size from a compressed string."""
    reserve(mask, length)
    cdef const uint8_t* at = text
    cdef const uint8_t* stop = text + length
    cdef pixel_t* ends = mask.ends
    cdef pixel_t pixels = mask.height * mask.width, end = 0, number = 0, run = 0, before = 0
    cdef Py_ssize_t count = 0
    cdef bint sound = True
    while at < stop:
        sound = read_number(&at, stop, &number)
        before, run = run, number + (before if count > 2 else 0)
        if not sound or <uint64_t>run > <uint64_t>(pixels - end):
            sound = False
            break
        end += run
        ends[count] = end
        count += 1
    if not sound or end != pixels:
        with gil:
            refuse(text, length, mask)
    mask.count = count
    return 0


cdef bytes text_of(const Mask* mask):
    cdef char* text = <char*>malloc(mask.count * MOST_GROUPS + 1)
    if not text:
        raise MemoryError
    cdef const pixel_t* ends = mask.ends
    cdef pixel_t start = 0, run = 0, before = 0, number
    cdef Py_ssize_t i, length = 0
    for i in range(mask.count):
        number = ends[i] - start - (before if i > 2 else 0)
        before, run, start = run, ends[i] - start, ends[i]
        while not -SIGN <= number < SIGN:
            text[length] = ZERO + MORE + (number & (MORE - 1))
            number >>= 5
            length += 1
        text[length] = ZERO + (number & (MORE - 1))
        length += 1
    try:
        return text[:length]
    finally:
        free(text)
