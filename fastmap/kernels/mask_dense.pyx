"""Arrays of pixels to runs and back. Any byte but 0 is foreground.

Pixels are read in the order in which they lie in memory, 64 at a time as the bits of a word, so
the cost is that of reading the array once, plus a little for each run.
"""

cimport numpy as cnp
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from fastmap.errors import InputError
from fastmap.threads import even_ranges, run_tasks, thread_count

from fastmap.kernels.mask_runs cimport (
    SIDE_BITS, Mask, MaskPool, new_pool, pixel_t, reserve, set_size, unlikely,
)
from fastmap.kernels.mask_strings cimport dict_of, text_of
from fastmap.kernels.words cimport trailing_zeros

cdef extern from *:
    """
    #if defined(__SSE2__) || defined(_M_X64)
    #include <emmintrin.h>
    static inline uint64_t zero_bits_of_16(const uint8_t *bytes) {
        __m128i loaded = _mm_loadu_si128((const __m128i *)bytes);
        return (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(loaded, _mm_setzero_si128()));
    }
    #else
    static inline uint64_t zero_bits_of_16(const uint8_t *bytes) {
        uint64_t bits = 0;
        for (int i = 0; i < 16; i++) bits |= (uint64_t)(bytes[i] == 0) << i;
        return bits;
    }
    #endif
    """
    uint64_t zero_bits_of_16(const uint8_t* bytes) noexcept nogil

cdef enum:
    WORD = 64
    STRETCH = 256  # Pixels that are first tested together for being blank.
    FEW_PIXELS = 1 << 16  # Too few to be worth releasing the GIL for.
    PIXELS_PER_TASK = 1 << 22

cnp.import_array()


cdef inline uint64_t bits_of_word(const uint8_t* pixels) noexcept nogil:
    return ~(
        zero_bits_of_16(pixels) | zero_bits_of_16(pixels + 16) << 16
        | zero_bits_of_16(pixels + 32) << 32 | zero_bits_of_16(pixels + 48) << 48
    )


cdef inline uint64_t bits_of(const uint8_t* line, pixel_t start, pixel_t length) noexcept nogil:
    """A bit for each of the 64 pixels from `start`, with zeros past the line's end."""
    cdef uint8_t[WORD] padded
    if start + WORD <= length:
        return bits_of_word(line + start)
    if length >= WORD:
        return bits_of_word(line + length - WORD) >> (start + WORD - length)
    memset(padded, 0, WORD)
    memcpy(padded, line, length)
    return bits_of_word(padded)


cdef inline bint is_blank(const uint8_t* pixels) noexcept nogil:
    """Whether a stretch is all background, at a third of the cost of its bits."""
    cdef uint8_t[16] merged
    cdef int i, j
    memcpy(merged, pixels, 16)
    for i in range(1, STRETCH // 16):
        for j in range(16):
            merged[j] |= pixels[16 * i + j]
    return zero_bits_of_16(merged) == 0xFFFF


cdef inline pixel_t* list_bits(
    uint64_t bits, pixel_t first, int spacing_bits, pixel_t* out
) noexcept nogil:
    """Write the position that each set bit stands for, and return the end of the list."""
    while bits:
        out[0] = first + (<pixel_t>trailing_zeros(bits) << spacing_bits)
        out += 1
        bits &= bits - 1
    return out


cdef inline pixel_t* room_for(Py_ssize_t more, Mask* found) except NULL nogil:
    if unlikely(found.count + more > found.capacity):
        reserve(found, found.count + 2 * more)
    return found.ends + found.count


cdef inline int append_bits(
    uint64_t bits, pixel_t first, int spacing_bits, Mask* found
) except -1 nogil:
    cdef pixel_t* end = list_bits(bits, first, spacing_bits, room_for(WORD, found))
    found.count = end - found.ends
    return 0


cdef inline uint64_t changes_in(uint64_t bits, uint64_t* carry) noexcept nogil:
    """The pixels that differ from the one before. `carry` holds the last word's last pixel."""
    cdef uint64_t changes = bits ^ (bits << 1 | carry[0])
    carry[0] = bits >> (WORD - 1)
    return changes


cdef int scan_columns(const uint8_t* pixels, Mask* mask) except -1 nogil:
    """Fill a mask of known size from pixels in Fortran order."""
    cdef pixel_t start = 0, length = mask.height * mask.width
    cdef pixel_t* end
    cdef uint64_t bits = 0, carry = 0
    mask.count = 0
    while start + STRETCH <= length:
        if bits or not is_blank(pixels + start):  # Foreground is likely to follow foreground.
            end = room_for(STRETCH, mask)
            for _ in range(STRETCH // WORD):
                bits = bits_of_word(pixels + start)
                end = list_bits(changes_in(bits, &carry), start, 0, end)
                start += WORD
            mask.count = end - mask.ends
        else:
            start += STRETCH
    while start < length:
        append_bits(changes_in(bits_of(pixels, start, length), &carry), start, 0, mask)
        start += WORD
    if not mask.count or mask.ends[mask.count - 1] != length:
        append_bits(1, length, 0, mask)
    return 0


cdef int scan_rows(
    const uint8_t* pixels, Py_ssize_t stride, Mask* masks, Py_ssize_t depth, Mask* spare
) except -1 nogil:
    """Fill `depth` masks of one known size from rows of (width, depth) pixels in C order.

    A run ends wherever a pixel differs from the one above it. Those changes are found row by row,
    and a counting sort puts them in column order, so no pixel is ever moved. `spare` is two
    masks that lend their memory.
    """
    cdef pixel_t height = masks.height, width = masks.width, length = width * depth
    cdef pixel_t words = (length + WORD - 1) // WORD, row, word, column, lane, place, count
    cdef Mask* changes = spare + 1
    reserve(spare, length + words)
    cdef pixel_t* places = spare.ends
    cdef uint64_t* above = <uint64_t*>(places + length)
    cdef const uint8_t* line = pixels + (height - 1) * stride
    cdef uint64_t bits
    cdef Py_ssize_t i, layer
    changes.count = 0
    for lane in range(length):  # A column's first pixel follows the last of the column before.
        if (pixels[lane] != 0) != (lane >= depth and line[lane - depth] != 0):
            append_bits(1, lane << SIDE_BITS, 0, changes)
    for word in range(words):
        above[word] = bits_of(pixels, word * WORD, length)
    for row in range(1, height):
        line = pixels + row * stride
        for word in range(words):
            bits = bits_of(line, word * WORD, length)
            if bits != above[word]:
                lane = word * WORD
                append_bits(bits ^ above[word], (lane << SIDE_BITS) + row, SIDE_BITS, changes)
                above[word] = bits

    memset(places, 0, length * sizeof(pixel_t))
    for i in range(changes.count):
        places[changes.ends[i] >> SIDE_BITS] += 1
    for layer in range(depth):
        place = 0
        for column in range(width):
            count = places[column * depth + layer]
            places[column * depth + layer] = place
            place += count
        reserve(masks + layer, place + 1)
        masks[layer].ends[place], masks[layer].count = height * width, place + 1
    for i in range(changes.count):
        lane, row = changes.ends[i] >> SIDE_BITS, changes.ends[i] & ((1 << SIDE_BITS) - 1)
        column = lane if depth == 1 else lane // depth
        masks[lane - column * depth].ends[places[lane]] = column * height + row
        places[lane] += 1
    return 0


cdef cnp.ndarray as_bytes(cnp.ndarray pixels):
    if cnp.PyArray_TYPE(pixels) in (cnp.NPY_UINT8, cnp.NPY_INT8, cnp.NPY_BOOL):
        return pixels
    dtype = pixels.dtype
    if dtype.kind not in "iuf":
        raise InputError(f"a mask's pixels must be numbers or bools, not {dtype}")
    if dtype.kind == "f" and ((pixels != 0) & (pixels != 1)).any():
        raise InputError(
            "a mask of floats must hold only 0 and 1; apply a threshold, such as mask > 0.5"
        )
    return pixels != 0


cdef inline int copy_runs(const Mask* source, Mask* mask) except -1 nogil:
    """A scan needs room to spare, which a batch of small masks should not each hold."""
    reserve(mask, source.count)
    memcpy(mask.ends, source.ends, source.count * sizeof(pixel_t))
    mask.count = source.count
    return 0


cdef bint scan_stack(cnp.ndarray stack, Mask* masks) except -1:
    """Fill a mask for each layer, unless neither rows nor columns lie in one piece."""
    cdef const uint8_t* pixels = <uint8_t*>stack.data
    cdef int rows = stack.ndim - 2
    cdef Py_ssize_t count = stack.shape[0] if rows else 1, mask_step = stack.strides[0]
    cdef Py_ssize_t height = stack.shape[rows], row_step = stack.strides[rows]
    cdef Py_ssize_t width = stack.shape[rows + 1], column_step = stack.strides[rows + 1]
    cdef bint empty = count == 0 or height == 0 or width == 0
    cdef bint by_column = empty or row_step == 1 and column_step == height
    cdef bint interleaved = not by_column and mask_step == 1 and column_step == count
    if not (by_column or interleaved or column_step == 1):
        return False
    cdef Py_ssize_t i, depth = count if interleaved else 1
    for i in range(count):
        set_size(masks + i, height, width)
    if by_column and count == 1 and height * width < FEW_PIXELS:
        scan_columns(pixels, masks)
        return True
    cdef MaskPool spare = new_pool(2)
    with nogil:
        for i in range(count // depth):
            if by_column:
                spare.masks.height, spare.masks.width = height, width
                scan_columns(pixels + i * mask_step, spare.masks)
                copy_runs(spare.masks, masks + i)
            else:
                scan_rows(pixels + i * mask_step, row_step, masks + i, depth, spare.masks)
    return True


cdef int scan_array(pixels, Mask* masks) except -1:
    """Fill one mask from a (height, width) array, or several from (masks, height, width)."""
    pixels = as_bytes(pixels)
    if scan_stack(pixels, masks):
        return 0
    layers = pixels if pixels.ndim == 3 else pixels[None]
    order = "F" if abs(layers.strides[1]) < abs(layers.strides[2]) else "C"
    cdef Py_ssize_t i
    for i in range(len(layers)):
        scan_array(layers[i].copy(order), masks + i)
    return 0


cdef list texts_of(stack):
    cdef MaskPool pool = new_pool(len(stack))
    scan_array(stack, pool.masks)
    return [text_of(pool.masks + i) for i in range(pool.count)]


def compress(stack, threads):
    """The compressed string of each mask in a (masks, height, width) array."""
    count, height, width = stack.shape
    per_task = max(1, PIXELS_PER_TASK // max(height * width, 1))
    # A thread takes about as long to start as a task does to run.
    if count <= 2 * per_task or abs(stack.strides[0]) == stack.itemsize:
        return texts_of(stack)
    tasks = even_ranges(count, per_task)
    pieces = run_tasks(lambda task: texts_of(stack[slice(*task)]), tasks, thread_count(threads))
    return [text for piece in pieces for text in piece]


def encode(bimask):
    """A mask dict for a (height, width) array, or a list of them for (height, width, n)."""
    cdef cnp.ndarray pixels = bimask if cnp.PyArray_CheckExact(bimask) else np.asarray(bimask)
    cdef int axes = pixels.ndim
    if axes == 2:
        pool = new_pool(1)
        scan_array(pixels, pool.masks)
        return dict_of(pool.masks)
    shape = (<object>pixels).shape
    if axes != 3:
        raise InputError(
            f"pixels must have the shape (height, width) or (height, width, n), not {shape}"
        )
    texts = compress(pixels.transpose(2, 0, 1), None)
    return [{"size": [shape[0], shape[1]], "counts": text} for text in texts]


cdef void paint(const Mask* mask, uint8_t* pixels) noexcept nogil:
    """Set the foreground to 1, among zeroed pixels in Fortran order."""
    cdef Py_ssize_t i
    for i in range(1, mask.count, 2):
        memset(pixels + mask.ends[i - 1], 1, mask.ends[i] - mask.ends[i - 1])
