"""COCO's compressed `counts` strings, in and out.

A string is a list of signed numbers. Each is cut into groups of five bits, lowest first, and a
group is written as the character 48 + group, plus 32 if more groups follow. The first three numbers
are run lengths. Each later one is the difference from the length two runs back, so most numbers
take one character.
"""

from libc.stdint cimport uint8_t
from libc.stdlib cimport free, malloc

from fastmap.errors import InputError, shown

from fastmap.kernels.mask_runs cimport (
    Extent, Mask, Tally, count_run, extent_from, likely, new_tally, pixel_t, refuse_total,
    reserve, unlikely,
)

cdef enum:
    ZERO = 48
    MORE = 32
    SIGN = 16
    MOST_GROUPS = 9  # Enough for the pixels of the largest image, and a sign.
    SHORT_TEXT = 4096

cdef const pixel_t LAST_SCALE = 1LL << 40  # What the last of MOST_GROUPS is worth.

cdef const pixel_t BROKEN = -(1LL << 60)  # Makes any run negative, so one test finds both faults.

cdef pixel_t[256] LONE_NUMBER  # What a character means as a number's last group, or BROKEN.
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
    const uint8_t* at, const uint8_t* stop, Mask* mask, Keep keep, Tally* tally
) noexcept nogil:
    """Read a string into the mask or the tally. False if it is faulty."""
    cdef pixel_t* ends = mask.ends
    cdef pixel_t pixels = mask.height * mask.width, end = 0, foreground = 0, background = 0
    cdef const uint8_t* last = stop - 1
    cdef bint ends_inside = False
    if at < stop and not (read_number(&at, stop, &end) and 0 <= end <= pixels):
        return False
    while at < stop:
        if likely(
            at < last and (foreground + LONE_NUMBER[at[0]]) | (background + LONE_NUMBER[at[1]]) >= 0
        ):
            foreground += LONE_NUMBER[at[0]]
            background += LONE_NUMBER[at[1]]
            at += 2
        else:
            if not read_number(&at, stop, &foreground):
                return False
            if at == stop:
                ends_inside, background = True, 0
            elif not read_number(&at, stop, &background):
                return False
            if foreground | background < 0:
                return False
        if keep == ALL_RUNS:
            ends[0], ends[1] = end, end + foreground
            ends += 2
        elif keep == ONLY_EXTENT:
            count_run(tally, end, end + foreground)
        else:
            tally.area += foreground
        end += foreground + background
        if unlikely(end > pixels):
            return False
    if keep == ALL_RUNS:
        ends[0], mask.count = end, ends - mask.ends + (not ends_inside)
    return end == pixels


cdef int read_text(
    const uint8_t* text, Py_ssize_t length, Mask* mask, Keep keep, Extent* extent
) except -1 nogil:
    """Check a string for a mask of known size, and fill the mask, the extent or just its area."""
    # A mask without rows has no runs to count, but a faulty one must not divide by zero.
    cdef Tally tally = new_tally(max(mask.height, 1))
    cdef bint sound
    if keep == ALL_RUNS:  # Each call has a constant `keep`, so that no loop tests it.
        reserve(mask, length + 1)
        sound = scan(text, text + length, mask, ALL_RUNS, NULL)
    elif keep == ONLY_EXTENT:
        sound = scan(text, text + length, mask, ONLY_EXTENT, &tally)
        extent[0] = extent_from(&tally)
    else:
        sound = scan(text, text + length, mask, ONLY_AREA, &tally)
        extent.area = tally.area
    if not sound:
        with gil:
            refuse(text, length, mask)
    return 0


cdef inline char* write_number(char* text, pixel_t number) noexcept nogil:
    while unlikely(<size_t>(number + SIGN) >= MORE):
        text[0] = ZERO + MORE + (number & (MORE - 1))
        number >>= 5
        text += 1
    text[0] = ZERO + (number & (MORE - 1))
    return text + 1


cdef bytes text_of(const Mask* mask):
    cdef char[SHORT_TEXT] short_text
    cdef Py_ssize_t i, count = mask.count, room = count * MOST_GROUPS
    cdef char* text = &short_text[0] if room <= SHORT_TEXT else <char*>malloc(room)
    if not text:
        raise MemoryError
    cdef const pixel_t* ends = mask.ends
    cdef char* at = text
    cdef pixel_t start = 0, run = 0, before = 0, two_before
    for i in range(min(count, 3)):
        before, run, start = run, ends[i] - start, ends[i]
        at = write_number(at, run)
    for i in range(3, count):
        two_before, before, run, start = before, run, ends[i] - start, ends[i]
        at = write_number(at, run - two_before)
    try:
        return text[:at - text]
    finally:
        if text != short_text:
            free(text)
