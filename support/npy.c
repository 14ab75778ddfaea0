/* The .npy format, versions 1 to 3, as numpy.lib.format describes it: a magic string, a Python
 * dictionary with the type, order and shape, then the elements. */
#include "support/npy.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "support/fp16.h"
#include "support/text.h"

enum { MAGIC_BYTES = 6, LONGEST_HEADER = 65535, HEADER_ALIGNMENT = 64, CHUNK_BYTES = 16384 };
#define MOST_ELEMENTS (INT64_C(1) << 40)

static const char magic[] = "\x93NUMPY";

/* The header's dictionary. Each `take_` moves `*at` past what it recognises. */

static bool take(const char **at, const char *word)
{
    *at += strspn(*at, " \t\r\n");
    if (strncmp(*at, word, strlen(word)) != 0)
        return false;
    *at += strlen(word);
    return true;
}

static bool take_string(const char **at, char *text, size_t capacity)
{
    if (!take(at, "'") && !take(at, "\""))
        return false;
    const char *end = strchr(*at, (*at)[-1]);
    if (!end || (size_t)(end - *at) >= capacity)
        return false;
    memcpy(text, *at, (size_t)(end - *at));
    text[end - *at] = 0;
    *at = end + 1;
    return true;
}

static const char *take_type(const char **at, struct npy *npy)
{
    static const char *const known[] = {"f2", "f4", "f8", "i1", "i2", "i4", "i8",
                                        "u1", "u2", "u4", "u8", "b1", "f16"};
    static const char unsupported[] = "its elements are not real numbers, integers or bools";
    char text[8] = "";
    if (!take_string(at, text, sizeof text))
        return unsupported;
    const char *code = text + (text[0] && strchr("<>|=", text[0]));
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (strcmp(code, known[i]) != 0)
            continue;
        npy->kind = (enum npy_kind)code[0];
        npy->item_bytes = code[2] ? 16 : code[1] - '0';
        npy->big_endian = text[0] == '>' && npy->item_bytes > 1;
        /* NumPy does not record which kind of long double it wrote: it assumes the reader's. */
        return npy->item_bytes > (int)sizeof(long double) ? unsupported : NULL;
    }
    return unsupported;
}

static const char *take_order(const char **at, struct npy *npy)
{
    npy->fortran_order = take(at, "True");
    return npy->fortran_order || take(at, "False") ? NULL : "its order is malformed";
}

static const char *take_shape(const char **at, struct npy *npy)
{
    if (!take(at, "("))
        return "its shape is malformed";
    npy->count = 1;
    for (bool more = true; !take(at, ")"); more = take(at, ",")) {
        if (!more || !isdigit((unsigned char)**at))
            return "its shape is malformed";
        int64_t extent = 0;
        for (; isdigit((unsigned char)**at) && extent <= MOST_ELEMENTS; (*at)++)
            extent = extent * 10 + (**at - '0');
        if (npy->rank == NPY_MAX_RANK || extent > MOST_ELEMENTS / max64(npy->count, 1))
            return "its shape is too large";
        npy->shape[npy->rank++] = extent;
        npy->count *= extent;
        *at += **at == 'L'; /* Python 2 */
    }
    return NULL;
}

/* Returns NULL, or what is wrong. */
static const char *parse_dictionary(const char *at, struct npy *npy)
{
    static const struct {
        const char *key;
        const char *(*take)(const char **at, struct npy *npy);
    } entries[] = {{"descr", take_type}, {"fortran_order", take_order}, {"shape", take_shape}};
    static const char malformed[] = "its header is malformed";

    unsigned seen = 0;
    if (!take(&at, "{"))
        return malformed;
    for (bool more = true; !take(&at, "}"); more = take(&at, ",")) {
        char key[16];
        if (!more || !take_string(&at, key, sizeof key) || !take(&at, ":"))
            return malformed;
        size_t i = 0;
        while (i < COUNT_OF(entries) && strcmp(key, entries[i].key) != 0)
            i++;
        if (i == COUNT_OF(entries) || (seen & 1U << i))
            return malformed;
        seen |= 1U << i;
        const char *problem = entries[i].take(&at, npy);
        if (problem)
            return problem;
    }
    int long_axes = 0;
    for (int axis = 0; axis < npy->rank; axis++)
        long_axes += npy->shape[axis] > 1;
    npy->fortran_order = npy->fortran_order && long_axes > 1 && npy->count > 0;
    return seen == (1U << COUNT_OF(entries)) - 1 ? NULL : malformed;
}

static const char *read_bytes(const struct npy *npy, void *bytes, size_t size)
{
    if (fread(bytes, 1, size, npy->stream) == size)
        return NULL;
    return ferror(npy->stream) ? strerror(errno) : "it is truncated";
}

static const char *other_format(const uint8_t *start)
{
    if (memcmp(start, "PK\3\4", 4) == 0)
        return "it is a zip archive (.npz), not a .npy file";
    if (memcmp(start, "version ", 8) == 0)
        return "it is a Git LFS pointer, not a .npy file; run 'git lfs pull'";
    return "it is not a .npy file";
}

static const char *read_header(struct arena *arena, struct npy *npy)
{
    uint8_t start[MAGIC_BYTES + 2] = {0};
    const char *problem = read_bytes(npy, start, sizeof start);
    if (!ferror(npy->stream) && memcmp(start, magic, MAGIC_BYTES) != 0)
        return other_format(start);
    if (problem)
        return problem;
    int version = start[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return "its format version is not 1, 2 or 3";

    uint8_t field[4] = {0};
    size_t field_bytes = version == 1 ? 2 : 4;
    problem = read_bytes(npy, field, field_bytes);
    if (problem)
        return problem;
    size_t length = 0;
    for (size_t i = 0; i < field_bytes; i++)
        length |= (size_t)field[i] << 8 * i;
    if (length > LONGEST_HEADER)
        return "its header is longer than 64 KiB";
    npy->data_offset = (int64_t)(sizeof start + field_bytes + length);

    char *dictionary = NEW_ARRAY(arena, char, length + 1);
    problem = read_bytes(npy, dictionary, length);
    return problem ? problem : parse_dictionary(dictionary, npy);
}

static const char *check_size(struct arena *arena, const struct npy *npy)
{
    struct stat status;
    if (fstat(fileno(npy->stream), &status) != 0)
        return strerror(errno);
    int64_t needed = npy->data_offset + npy->count * npy->item_bytes;
    if (!S_ISREG(status.st_mode) || status.st_size >= needed)
        return NULL;
    return arena_printf(arena, "it is truncated: %lld bytes, where its shape needs %lld",
                        (long long)status.st_size, (long long)needed);
}

static void close_stream(void *stream)
{
    (void)fclose(stream);
}

static void *refuse(const char *path, const char *problem, const struct loc *loc, struct diag *diag)
{
    diag_error(diag, loc, "cannot read '%s': %s", path, problem);
    return NULL;
}

struct npy *npy_open(struct arena *arena, const char *path, const struct loc *loc,
                     struct diag *diag)
{
    struct npy *npy = NEW(arena, struct npy);
    npy->path = arena_strdup(arena, path);
    npy->stream = fopen(path, "rb");
    if (!npy->stream)
        return refuse(path, strerror(errno), loc, diag);
    arena_defer(arena, close_stream, npy->stream);
    const char *problem = read_header(arena, npy);
    if (!problem)
        problem = check_size(arena, npy);
    return problem ? refuse(path, problem, loc, diag) : npy;
}

static float round_to_odd(double value)
{
    if (isfinite(value) && fabs(value) > FLT_MAX)
        return value < 0 ? -FLT_MAX : FLT_MAX;
    float nearest = (float)value;
    if (nearest == value || isnan(value))
        return nearest;
    uint32_t toward_zero = float_bits(nearest) - (fabsf(nearest) > fabs(value));
    return float_from_bits(toward_zero | 1);
}

/* Like every file we read or write, this takes the host to be little-endian. */
static float decode_element(const struct npy *npy, const uint8_t *bytes)
{
    union {
        uint8_t bytes[16];
        uint64_t bits;
        float single;
        double twice;
        long double extended;
    } item = {{0}};
    int size = npy->item_bytes;
    for (int i = 0; i < size; i++)
        item.bytes[i] = bytes[npy->big_endian ? size - 1 - i : i];

    if (npy->kind == NPY_BOOL)
        return item.bits ? 1.0F : 0.0F;
    if (npy->kind == NPY_UNSIGNED)
        return round_to_odd((double)item.bits);
    if (npy->kind == NPY_SIGNED)
        return round_to_odd((double)((int64_t)(item.bits << (64 - 8 * size)) >> (64 - 8 * size)));
    if (size == 2)
        return fp16_to_float((uint16_t)item.bits);
    if (size == 4)
        return item.single;
    return round_to_odd(size == 8 ? item.twice : (double)item.extended);
}

/* The row-major place of the element that a Fortran-order file stores as number `index`. */
static int64_t row_major_index(const struct npy *npy, int64_t index)
{
    int64_t place = 0;
    for (int axis = 0; axis < npy->rank; axis++) {
        place = place * npy->shape[axis] + index % npy->shape[axis];
        index /= npy->shape[axis];
    }
    return place;
}

float *npy_read(struct arena *arena, const struct npy *npy, const struct loc *loc,
                struct diag *diag)
{
    float *values = NEW_ARRAY(arena, float, npy->count);
    for (int64_t index = 0; index < npy->count;) {
        uint8_t chunk[CHUNK_BYTES];
        int64_t count = min64(npy->count - index, CHUNK_BYTES / npy->item_bytes);
        const char *problem = read_bytes(npy, chunk, (size_t)(count * npy->item_bytes));
        if (problem)
            return refuse(npy->path, problem, loc, diag);
        for (int64_t i = 0; i < count; i++, index++)
            values[npy->fortran_order ? row_major_index(npy, index) : index] =
                decode_element(npy, chunk + i * npy->item_bytes);
    }
    return values;
}

bool npy_write_fp16(struct arena *arena, struct output *output, int rank, const int64_t *shape,
                    const uint16_t *halves, struct diag *diag)
{
    struct text file = {.arena = arena};
    text_append(&file, magic, MAGIC_BYTES);
    text_append(&file, (const uint8_t[]){1, 0, 0, 0}, 4); /* the version, then a length */
    size_t header_start = file.length;

    size_t count = 1;
    text_printf(&file, "{'descr': '<f2', 'fortran_order': False, 'shape': (");
    for (int axis = 0; axis < rank; axis++) {
        text_printf(&file, "%s%lld", axis ? ", " : "", (long long)shape[axis]);
        count *= (size_t)shape[axis];
    }
    text_printf(&file, "%s), }", rank == 1 ? "," : "");
    text_printf(&file, "%*s\n", (int)(HEADER_ALIGNMENT - 1 - file.length % HEADER_ALIGNMENT), "");
    uint16_t header_bytes = (uint16_t)(file.length - header_start);
    memcpy(file.data + header_start - sizeof header_bytes, &header_bytes, sizeof header_bytes);

    text_append(&file, halves, count * sizeof *halves);
    return output_write(output, file.data, file.length, 0, diag);
}
