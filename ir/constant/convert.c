/* Conversion of weights, sixteen at a time on a vector unit, and one at a time for the rest. */
#include "ir/constant/convert.h"

#include "support/simd.h"

static float load(enum dtype dtype, const unsigned char *bytes)
{
    union {
        uint16_t u16;
        int16_t i16;
        int32_t i32;
        int64_t i64;
        float f32;
        uint32_t u32;
        uint64_t u64;
        double f64;
        long double extended;
    } as;
    switch (dtype) {
    case DTYPE_F16:
        memcpy(&as, bytes, 2);
        return fp16_to_float(as.u16);
    case DTYPE_BF16:
        memcpy(&as, bytes, 2);
        return float_from_bits((uint32_t)as.u16 << 16);
    case DTYPE_F32:
        memcpy(&as, bytes, 4);
        return as.f32;
    case DTYPE_F64:
        memcpy(&as, bytes, 8);
        return (float)as.f64;
    case DTYPE_LONG_DOUBLE:
        memcpy(&as, bytes, sizeof as.extended);
        return (float)as.extended;
    case DTYPE_I4:
    case DTYPE_I8:
        return (float)(int8_t)*bytes;
    case DTYPE_I16:
        memcpy(&as, bytes, 2);
        return as.i16;
    case DTYPE_I32:
        memcpy(&as, bytes, 4);
        return (float)as.i32;
    case DTYPE_I64:
        memcpy(&as, bytes, 8);
        return (float)as.i64;
    case DTYPE_U4:
    case DTYPE_U8:
        return *bytes;
    case DTYPE_U16:
        memcpy(&as, bytes, 2);
        return as.u16;
    case DTYPE_U32:
        memcpy(&as, bytes, 4);
        return (float)as.u32;
    case DTYPE_U64:
        memcpy(&as, bytes, 8);
        return (float)as.u64;
    default:
        return *bytes ? 1 : 0;
    }
}

#ifdef VECTOR_CODE
/* Of f16, bf16 or f32. */
VECTOR_CODE static inline struct vector load_vector(enum dtype dtype, const char *in, int64_t i)
{
    return dtype == DTYPE_F32   ? vector_load(in + 4 * i)
           : dtype == DTYPE_F16 ? vector_from_fp16(shorts_load(in + 2 * i))
                                : vector_from_bf16(shorts_load(in + 2 * i));
}

VECTOR_CODE static void widen_vectors(enum dtype dtype, const char *in, int64_t count, float factor,
                                      float *out)
{
    for (int64_t i = 0; i < count; i += VECTOR_LANES)
        vector_store(out + i, vector_multiply(load_vector(dtype, in, i), factor));
}

/* How many of the elements can be taken in whole vectors. */
static int64_t in_vectors(enum dtype dtype, int64_t count)
{
    bool common = dtype == DTYPE_F16 || dtype == DTYPE_BF16 || dtype == DTYPE_F32;
    return common && count >= VECTOR_LANES && vector_unit_present() ? count - count % VECTOR_LANES
                                                                    : 0;
}
#endif

void convert_to_floats(enum dtype dtype, const void *in, int64_t count, float factor, float *out)
{
    int64_t whole = 0;
#ifdef VECTOR_CODE
    if ((whole = in_vectors(dtype, count)) > 0)
        widen_vectors(dtype, in, whole, factor, out);
#endif
    int64_t size = dtype_bytes(dtype);
    for (int64_t i = whole; i < count; i++)
        out[i] = load(dtype, (const unsigned char *)in + i * size) * factor;
}

bool convert_to_halves_plain(enum dtype dtype, const void *in, int64_t count, float factor,
                             uint16_t *out)
{
    int64_t size = dtype_bytes(dtype);
    bool finite = true;
    for (int64_t i = 0; i < count; i++) {
        out[i] = fp16_from_float(load(dtype, (const unsigned char *)in + i * size) * factor);
        finite &= fp16_is_finite(out[i]);
    }
    return finite;
}

#ifdef VECTOR_CODE
/* Takes f16, bf16 or f32 in whole vectors. It keeps the largest magnitude among the results as an
 * integer, in which infinities and NaNs sort above every finite value. */
VECTOR_CODE static bool convert_vectors(enum dtype dtype, const char *in, int64_t count,
                                        float factor, uint16_t *out)
{
    struct shorts largest = vector_to_fp16(vector_of(0));
    for (int64_t i = 0; i < count; i += VECTOR_LANES) {
        struct shorts halves = vector_to_fp16(vector_multiply(load_vector(dtype, in, i), factor));
        largest = shorts_max_magnitude(largest, halves);
        shorts_store(out + i, halves);
    }
    return shorts_all_below(largest, FP16_INFINITY);
}
#endif

bool convert_to_halves(enum dtype dtype, const void *in, int64_t count, float factor, uint16_t *out)
{
    int64_t whole = 0;
    bool finite = true;
#ifdef VECTOR_CODE
    if ((whole = in_vectors(dtype, count)) > 0)
        finite = convert_vectors(dtype, in, whole, factor, out);
#endif
    const char *rest = (const char *)in + whole * dtype_bytes(dtype);
    return convert_to_halves_plain(dtype, rest, count - whole, factor, out + whole) && finite;
}
