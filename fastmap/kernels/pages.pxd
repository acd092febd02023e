cdef extern from *:
    """
    #if defined(__linux__)
    #include <sys/mman.h>
    #endif
    static void fastmap_will_write(void *start, size_t size) {
    #if defined(MADV_POPULATE_WRITE)
        size_t offset = (size_t)start % 4096;
        if (size >= 8192) madvise((char *)start - offset, size + offset, MADV_POPULATE_WRITE);
    #endif
    }
    """
    # Asks for fresh pages all at once, which costs less than a fault for each. It may do nothing.
    void will_write "fastmap_will_write"(void* start, size_t size) noexcept nogil
