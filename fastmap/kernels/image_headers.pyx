"""Cuts image files down to the bytes that tell their size, for a library to interpret.

That leaves a few dozen bytes, which most images of a set share, so the library is asked once for
all of them. It goes by a PNG's first chunk, and by a JPEG's frame and Exif segments.
"""

from libc.stdint cimport uint8_t
from libc.string cimport memcmp, memmove, strlen

from fastmap.kernels.sheets cimport Batch, Cell, Store, add_row, read_start, word_cell

cdef enum:
    FIRST_READ = 1 << 12
    SECOND_READ = 1 << 17  # Cameras put a thumbnail before the frame segment.
    PNG_HEADER = 33


cdef size_t shorten_jpeg(uint8_t* data, size_t size) noexcept nogil:
    """Move the telling segments to the front. Returns their length; 0 if no scan follows them."""
    cdef size_t at = 2, kept = 2, length
    cdef uint8_t marker
    while at + 4 <= size and data[at] == 0xFF:
        marker, length = data[at + 1], 2 + 256 * data[at + 2] + data[at + 3]
        if marker == 0xDA:
            return kept
        # Padding and markers without a length are rare, and left to the library.
        if marker < 0xC0 or 0xD0 <= marker <= 0xD9 or marker == 0xFF:
            break
        if not 4 <= length <= size - at:
            break
        if (marker <= 0xCF and marker != 0xC4) or (
            marker == 0xE1 and memcmp(data + at + 4, b"Exif", 4) == 0
        ):
            memmove(data + kept, data + at, length)
            kept += length
        at += length
    return 0


cdef size_t read_header(Store* store, const char* path, size_t limit) noexcept nogil:
    """The length of the header that the content now starts with, or 0."""
    if read_start(store, path, limit) or store.content.size < PNG_HEADER:
        return 0
    if memcmp(store.content.data, b"\x89PNG\r\n\x1a\n", 8) == 0:
        return PNG_HEADER
    if memcmp(store.content.data, b"\xff\xd8", 2) != 0:
        return 0
    return shorten_jpeg(<uint8_t*>store.content.data, store.content.size) or (
        read_header(store, path, SECOND_READ) if limit < SECOND_READ else 0
    )


def read_headers(Batch batch, bytes paths):
    """Add a row for each of the paths, which each end in a zero: its header as a word, or none."""
    cdef Store* store = &batch.store
    cdef const char* path = paths
    cdef const char* end = path + len(paths)
    cdef Cell* row
    cdef size_t length
    with nogil:
        while path < end:
            row = add_row(store, 0)
            if row == NULL:
                break
            length = read_header(store, path, FIRST_READ)
            row[1] = word_cell(store, store.content.data, length)
            path += strlen(path) + 1
    batch.raise_failure(0, NULL)
