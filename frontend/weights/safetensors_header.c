/* The header of a safetensors file: a little-endian length of eight bytes, then that much JSON
 * giving each tensor's type, shape and range in the data that follows. */
#include "frontend/weights/safetensors_header.h"

#include <inttypes.h>
#include <string.h>

#include "frontend/json.h"
#include "frontend/nodes.h"
#include "frontend/weights/store.h"
#include "support/file.h"
#include "support/path.h"
#include "support/text_file.h"

enum { LENGTH_BYTES = 8, FIRST_BYTES = 32 };

struct shard {
    const char *path;
    int fd;
    int64_t data_offset, data_bytes;
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static const char *guess_contents(const char *first)
{
    if (starts_with(first, LFS_SIGNATURE))
        return "this is a Git LFS pointer, not the weights; fetch them with 'git lfs pull'";
    if (starts_with(first, "GGUF"))
        return "this is a GGUF file; compile the original safetensors with --quantize";
    if (starts_with(first, "PK") || starts_with(first, "\x80\x02"))
        return "this is a PyTorch pickle or a zip archive; save the weights as safetensors";
    if (starts_with(first, "\x93NUMPY"))
        return "this is a .npy file, not safetensors; name it as a constant's 'file'";
    if (starts_with(first, "<"))
        return "this is a web page, not the weights; download the file again";
    return "this is not a safetensors file";
}

static const char *read_header(struct graph_reader *r, struct arena *scratch, struct shard *shard,
                               int64_t file_bytes)
{
    const struct loc loc = {.file = shard->path};
    char first[FIRST_BYTES + 1] = "";
    int error = file_read_at(shard->fd, first, (size_t)min64(file_bytes, FIRST_BYTES), 0);
    uint64_t length = 0;
    for (int i = LENGTH_BYTES; i--;)
        length = length << 8 | (unsigned char)first[i];

    if (!error && file_bytes <= LENGTH_BYTES) {
        diag_error(r->diag, &loc, "truncated: the file has only %" PRId64 " bytes", file_bytes);
    } else if (!error &&
               (length >> 32 || (first[LENGTH_BYTES] != '{' && first[LENGTH_BYTES] != ' '))) {
        diag_error(r->diag, &loc, "%s", guess_contents(first));
    } else if (!error && (int64_t)length > file_bytes - LENGTH_BYTES) {
        diag_error(r->diag, &loc,
                   "truncated: the header needs %" PRIu64 " bytes, but the file has %" PRId64,
                   length + LENGTH_BYTES, file_bytes);
    } else if (!error && length > MAX_TEXT_BYTES) {
        diag_error(r->diag, &loc, "the header is larger than the limit of %d bytes",
                   MAX_TEXT_BYTES);
    } else if (!error) {
        char *text = NEW_ARRAY(scratch, char, length + 1);
        shard->data_offset = LENGTH_BYTES + (int64_t)length;
        shard->data_bytes = file_bytes - shard->data_offset;
        error = file_read_at(shard->fd, text, length, LENGTH_BYTES);
        if (!error)
            return text;
    }
    if (error)
        diag_error(r->diag, NULL, "cannot read '%s': %s", shard->path, strerror(error));
    return NULL;
}

/* The bytes of an element; 0 for a type that can only be left unused. */
static int find_type(struct stored_tensor *tensor)
{
    static const struct {
        const char *name;
        enum dtype dtype;
        int bytes;
    } types[] = {{"F16", DTYPE_F16, 2},  {"BF16", DTYPE_BF16, 2}, {"F32", DTYPE_F32, 4},
                 {"F64", DTYPE_F64, 8},  {"I8", DTYPE_I8, 1},     {"I16", DTYPE_I16, 2},
                 {"I32", DTYPE_I32, 4},  {"I64", DTYPE_I64, 8},   {"U8", DTYPE_U8, 1},
                 {"BOOL", DTYPE_BOOL, 1}};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(tensor->type, types[i].name) == 0) {
            tensor->source.dtype = types[i].dtype;
            tensor->readable = true;
            return types[i].bytes;
        }
    }
    return 0;
}

/* An array of integers that are not negative; NULL if it is anything else. */
static int64_t *read_sizes(struct arena *arena, const json_t *array)
{
    int64_t *sizes = NEW_ARRAY(arena, int64_t, json_array_size(array));
    for (size_t i = 0; i < json_array_size(array); i++)
        if (!json_to_integer(json_array_get(array, i), &sizes[i]) || sizes[i] < 0)
            return NULL;
    return json_is_array(array) ? sizes : NULL;
}

static struct stored_tensor *read_tensor(struct graph_reader *r, const struct shard *shard,
                                         const char *name, const json_t *entry)
{
    const struct loc loc = {.file = shard->path};
    const char *type = json_to_text(json_object_get(entry, "dtype"));
    const json_t *shape = json_object_get(entry, "shape");
    const json_t *offsets = json_object_get(entry, "data_offsets");
    int64_t *dims = read_sizes(r->arena, shape);
    const int64_t *range = json_array_size(offsets) == 2 ? read_sizes(r->arena, offsets) : NULL;
    if (!type || !dims || !range || range[0] > range[1]) {
        diag_error(r->diag, &loc, "tensor '%s' has no valid '%s'", name,
                   !type   ? "dtype"
                   : !dims ? "shape"
                           : "data_offsets");
        return NULL;
    }
    if (range[1] > shard->data_bytes) {
        diag_error(r->diag, &loc,
                   "truncated: tensor '%s' ends at byte %" PRId64 ", but the file has %" PRId64,
                   name, shard->data_offset + range[1], shard->data_offset + shard->data_bytes);
        return NULL;
    }

    struct stored_tensor *tensor = NEW(r->arena, struct stored_tensor);
    *tensor = (struct stored_tensor){.source = {.kind = SOURCE_FILE,
                                                .name = arena_strdup(r->arena, name),
                                                .path = shard->path,
                                                .fd = shard->fd,
                                                .offset = shard->data_offset + range[0]},
                                     .type = arena_strdup(r->arena, type),
                                     .dims = dims,
                                     .rank = json_array_size(shape)};
    double bytes = find_type(tensor);
    for (size_t i = 0; i < tensor->rank; i++)
        bytes *= (double)dims[i];
    if (tensor->readable && bytes != (double)(range[1] - range[0])) {
        diag_error(r->diag, &loc, "tensor '%s' has %" PRId64 " bytes, which is not %s of shape %s",
                   name, range[1] - range[0], type, format_shape(r->arena, dims, tensor->rank));
        return NULL;
    }
    return tensor;
}

static bool add_tensors(struct graph_reader *r, const struct shard *shard, json_t *header,
                        const struct names *index)
{
    for (void *at = json_object_iter(header); at; at = json_object_iter_next(header, at)) {
        const char *name = json_object_iter_key(at);
        const char *home = index ? names_get(index, name) : NULL;
        if (strcmp(name, "__metadata__") == 0 || (home && strcmp(home, path_base(shard->path))))
            continue;
        if (!store_check_name(r, name, IN_FILE(shard->path)))
            return false;
        struct stored_tensor *tensor = read_tensor(r, shard, name, json_object_iter_value(at));
        if (!tensor)
            return false;
        store_add(r, tensor);
    }
    return true;
}

bool safetensors_read(struct graph_reader *r, const char *path, const struct names *index,
                      const struct loc *loc)
{
    int64_t file_bytes;
    struct shard shard = {.path = path, .fd = file_open(r->arena, path, &file_bytes, loc, r->diag)};
    if (shard.fd < 0)
        return false;
    reader_note_file(r, path);
    struct arena *scratch = arena_child(r->arena);
    struct document header = {path, read_header(r, scratch, &shard, file_bytes), NULL};
    bool done = header.text && document_parse(r, scratch, &header, "in the safetensors header") &&
                add_tensors(r, &shard, header.root, index);
    arena_destroy(scratch);
    return done;
}
