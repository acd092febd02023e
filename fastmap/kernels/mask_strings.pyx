"""COCO's compressed `counts` strings, in and out.

A string is a list of signed numbers. Each is cut into groups of five bits, lowest first, and a
group is written as the character 48 + group, plus 32 if more groups follow. The first three numbers
are run lengths. Each later one is the difference from the length two runs back, so most numbers
take one character.
"""

from libc.stdint cimport int8_t, uint8_t
from libc.stdlib cimport free, malloc

from fastmap.errors import InputError, shown

from fastmap.kernels.mask_runs cimport (
    Extent, Mask, Tally, count_run, extent_from, new_tally, pixel_t, refuse_total, reserve,
    unlikely,
)

cdef enum:
    ZERO = 48
    MORE = 32
    SIGN = 16
    MOST_GROUPS = 9  # Enough for the pixels of the largest image, and a sign.
    BROKEN = 127

cdef const pixel_t LAST_SCALE = 1LL << 40  # What the last of MOST_GROUPS is worth.

cdef int8_t[256] LONE_NUMBER  # What a character means as a number's last group, or BROKEN.
LONE_NUMBER[:] = [BROKEN] * ZERO + [*range(SIGN), *range(-SIGN, 0)] + [BROKEN] * (256 - ZERO - MORE)


cdef inline bint read_number(const uint8_t** at, const uint8_t* stop, pixel_t* sum) noexcept nogil:
    """Add the number at `at`, which is before `stop`, and move on. False if it is broken."""
    cdef const uint8_t* text = at[0]
    cdef pixel_t number = LONE_NUMBER[text[0]], scale = 1
    while unlikely(number == BROKEN):
        if <uint8_t>(text[0] - ZERO - MORE) >= MORE or text + 1 == stop or scale == LAST_SCALE:
            return False
        sum[0] += (text[0] - ZERO - MORE) * scale
        scale *= MORE
        text += 1
        number = LONE_NUMBER[text[0]]
    sum[0] += number * scale
    at[0] = text + 1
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
    cdef pixel_t number
    cdef double total = 0
    cdef double[2] runs = [0, 0]
    while at < text + length:
        number = 0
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


cdef inline bint scan(
    const uint8_t* at, const uint8_t* stop, Mask* mask, Tally* tally
) noexcept nogil:
    """Read a string into the tally, or without one into the mask. False if it is faulty."""
    cdef pixel_t* ends = mask.ends
    cdef pixel_t pixels = mask.height * mask.width, end = 0, foreground = 0, background = 0
    if at < stop and not (read_number(&at, stop, &end) and 0 <= end <= pixels):
        return False
    if not tally:
        ends[0] = end
        ends += 1
    while at < stop:
        if unlikely(not read_number(&at, stop, &foreground)):
            return False
        if tally:
            count_run(tally, end, end + foreground)
        else:
            ends[0] = end + foreground
            ends += 1
        end += foreground
        if at == stop:
            break
        if unlikely(not read_number(&at, stop, &background)):
            return False
        end += background
        if unlikely(foreground | background | (pixels - end) < 0):
            return False
        if not tally:
            ends[0] = end
            ends += 1
    if not tally:
        mask.count = ends - mask.ends
    return end == pixels and foreground >= 0


cdef int read_text(const uint8_t* text, Py_ssize_t length, Mask* mask) except -1 nogil:
    """Fill a mask of known size from a compressed string."""
    reserve(mask, length + 1)
    if not scan(text, text + length, mask, NULL):
        with gil:
            refuse(text, length, mask)
    return 0


cdef int measure_text(
    const uint8_t* text, Py_ssize_t length, Mask* mask, Extent* extent
) except -1 nogil:
    """Check a string for a mask of known size, and find its extent without keeping its runs."""
    # A mask without rows has no runs to count, but a faulty one must not divide by zero.
    cdef Tally tally = new_tally(max(mask.height, 1))
    if not scan(text, text + length, mask, &tally):
        with gil:
            refuse(text, length, mask)
    extent[0] = extent_from(&tally)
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
