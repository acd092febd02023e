from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

cdef extern from * nogil:
    """
    #define YYJSON_DISABLE_WRITER 1
    #define YYJSON_DISABLE_UTILS 1
    #define yyjson_api static inline
    #include "yyjson.c"
    #undef likely /* Cython has its own. */
    #undef unlikely

    /* Inlining the parser turns its flags into constants, which removes their tests. */
    #if defined(__GNUC__)
    #define SPECIALISED static __attribute__((flatten))
    #else
    #define SPECIALISED static
    #endif
    #define ANY_NUMBER (YYJSON_READ_ALLOW_INF_AND_NAN | YYJSON_READ_BIGNUM_AS_RAW)

    SPECIALISED yyjson_doc *parse_object(
        char *text, size_t length, const yyjson_alc *allocator, yyjson_read_err *error
    ) {
        yyjson_read_flag flags = YYJSON_READ_INSITU | YYJSON_READ_STOP_WHEN_DONE | ANY_NUMBER;
        return yyjson_read_opts(text, length, flags, allocator, error);
    }

    SPECIALISED const char *parse_number(const char *text, yyjson_val *number) {
        return yyjson_read_number(text, number, ANY_NUMBER, NULL, NULL);
    }
    """
    enum:
        YYJSON_TYPE_RAW, YYJSON_TYPE_NULL, YYJSON_TYPE_BOOL, YYJSON_TYPE_NUM, YYJSON_TYPE_STR
        YYJSON_TYPE_ARR, YYJSON_TYPE_OBJ, YYJSON_SUBTYPE_UINT, YYJSON_SUBTYPE_SINT
        YYJSON_SUBTYPE_REAL

    const uint32_t YYJSON_READ_INSITU, YYJSON_READ_STOP_WHEN_DONE, YYJSON_READ_BIGNUM_AS_RAW
    const uint32_t YYJSON_READ_ALLOW_INF_AND_NAN, YYJSON_READ_ERROR_MEMORY_ALLOCATION

    ctypedef union yyjson_val_uni:
        uint64_t u64
        int64_t i64
        double f64
        const char* str

    ctypedef struct yyjson_val:
        yyjson_val_uni uni

    ctypedef struct yyjson_doc:
        yyjson_val* root
        size_t dat_read
        size_t val_read

    ctypedef struct yyjson_alc:
        void* (*malloc)(void* context, size_t size) noexcept nogil
        void* (*realloc)(void* context, void* old, size_t old_size, size_t size) noexcept nogil
        void (*free)(void* context, void* old) noexcept nogil
        void* ctx

    ctypedef struct yyjson_read_err:
        uint32_t code
        const char* msg
        size_t pos

    yyjson_doc* yyjson_read_opts(char*, size_t, uint32_t, const yyjson_alc*, yyjson_read_err*)
    const char* yyjson_read_number(const char*, yyjson_val*, uint32_t, const yyjson_alc*, void*)
    yyjson_doc* parse_object(char*, size_t, const yyjson_alc*, yyjson_read_err*)
    const char* parse_number(const char*, yyjson_val*)
    void yyjson_doc_free(yyjson_doc*)
    void unsafe_yyjson_set_strn(void*, const char*, size_t)
    uint8_t unsafe_yyjson_get_type(void*)
    uint8_t unsafe_yyjson_get_tag(void*)
    size_t unsafe_yyjson_get_len(void*)
    bint unsafe_yyjson_get_bool(void*)
    bint unsafe_yyjson_is_ctn(void*)
    yyjson_val* unsafe_yyjson_get_next(void*)
