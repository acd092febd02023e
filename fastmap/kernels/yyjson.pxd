from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

cdef extern from "yyjson.h" nogil:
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
    uint8_t unsafe_yyjson_get_type(void*)
    uint8_t unsafe_yyjson_get_tag(void*)
    size_t unsafe_yyjson_get_len(void*)
    bint unsafe_yyjson_get_bool(void*)
    bint unsafe_yyjson_is_ctn(void*)
    yyjson_val* unsafe_yyjson_get_next(void*)
