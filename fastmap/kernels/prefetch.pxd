cdef extern from *:
    """
    #if defined(__GNUC__)
    #define fastmap_prefetch __builtin_prefetch
    #else
    #define fastmap_prefetch(address) ((void)0)
    #endif
    """
    # Starts to load memory that a loop will need soon but the processor cannot foresee.
    void prefetch "fastmap_prefetch"(const void* address) noexcept nogil
