/* From a stored tensor to a value. Weights become views of their file. Single numbers, wide
 * integers and whatever is not one run of elements are read into cells. */
#include "frontend/onnx/stored.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/onnx/value.h"
#include "support/file.h"
#include "support/fp16.h"
#include "support/path.h"
#include "support/text_file.h"

enum { LOCATION_EXTERNAL = 1, LONGEST_VARINT = 10, MOST_DECODED_IN_MEMORY = 4096 };

struct data_file {
    const char *path;
    int fd;
    int64_t bytes;
};

/* A tensor, and where its elements lie. */
struct stored_place {
    const char *name;
    struct data_file file;
    AneccOnnx__Extent *const *extents;
    size_t extent_count;
    enum element_type type;
    struct shape shape;
    int64_t count;
};

/* By its spelling alone: the file itself may be a link to anywhere, as in a Hub cache. */
static bool stays_in_folder(const char *name)
{
    int depth = 0;
    for (const char *part = name; *part && depth >= 0; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0)
            depth = -1; /* even after a folder, which might be a link */
        else if (length != 1 || *part != '.')
            depth++;
        part += length;
    }
    return name[0] != '/' && depth > 0;
}

static const struct data_file *open_data(struct importer *m, const char *tensor, const char *name)
{
    struct data_file *file = names_get(&m->data_files, name);
    if (file)
        return file;
    if (!stays_in_folder(name))
        return onnx_refuse(m, "the data of '%s' is in '%s', which leaves the model's folder",
                           tensor, name);
    file = NEW(m->arena, struct data_file);
    file->path = path_beside(m->arena, m->loc->file, name);
    if (!path_exists(file->path))
        return onnx_refuse(m, "the model's external data, '%s', is missing", file->path);
    file->fd = file_open(m->arena, file->path, &file->bytes, NULL, m->graph->diag);
    if (file->fd < 0)
        return NULL;
    if (is_lfs_pointer(file->path))
        return onnx_refuse(m, "'%s' is a Git LFS pointer; fetch the data with 'git lfs pull'",
                           file->path);
    reader_note_file(m->reader, file->path);
    names_set(&m->data_files, name, file);
    return file;
}

static bool parse_count(const char *text, int64_t *count)
{
    char *end;
    errno = 0;
    *count = strtoll(text, &end, 10);
    return errno == 0 && end != text && !*end && *count >= 0;
}

static bool find_external(struct importer *m, const AneccOnnx__Tensor *tensor,
                          struct stored_place *place)
{
    AneccOnnx__Extent *extent = NEW(m->arena, AneccOnnx__Extent);
    *extent = (AneccOnnx__Extent){.field = ELEMENTS_RAW,
                                  .bytes = place->count * dtype_bytes(dtype_of(place->type))};
    const char *name = "";
    for (size_t i = 0; i < tensor->n_external; i++) {
        const char *key = tensor->external[i]->key, *text = tensor->external[i]->value;
        if (strcmp(key, "location") == 0)
            name = text;
        else if ((strcmp(key, "offset") == 0 && !parse_count(text, &extent->offset)) ||
                 (strcmp(key, "length") == 0 && !parse_count(text, &extent->bytes)))
            return onnx_refuse(m, "tensor '%s' has the %s '%s'", place->name, key, text);
    }
    const struct data_file *file = open_data(m, place->name, name);
    if (!file)
        return false;
    if (extent->bytes > file->bytes || extent->offset > file->bytes - extent->bytes)
        return onnx_refuse(m, "'%s' is cut short: it has only %" PRId64 " bytes", file->path,
                           file->bytes);
    place->file = *file;
    place->extents = arena_copy(m->arena, &extent, sizeof(AneccOnnx__Extent *));
    place->extent_count = 1;
    return true;
}

/* The field that holds elements of this type when they are not raw. */
static int typed_field(enum element_type type)
{
    return type == ONNX_FLOAT                           ? ELEMENTS_FLOAT
           : type == ONNX_DOUBLE                        ? ELEMENTS_DOUBLE
           : type == ONNX_INT64                         ? ELEMENTS_INT64
           : type == ONNX_UINT32 || type == ONNX_UINT64 ? ELEMENTS_UINT64
                                                        : ELEMENTS_INT32;
}

static bool is_plain(const AneccOnnx__Extent *extent)
{
    return extent->field == ELEMENTS_RAW || extent->field == ELEMENTS_FLOAT ||
           extent->field == ELEMENTS_DOUBLE;
}

/* Whether the extents can hold the elements: exactly, where elements have one size. */
static bool has_right_size(const struct stored_place *place)
{
    int64_t least = 0, most = 0, size = dtype_bytes(dtype_of(place->type));
    for (size_t i = 0; i < place->extent_count; i++) {
        const AneccOnnx__Extent *extent = place->extents[i];
        if ((extent->field != ELEMENTS_RAW && extent->field != typed_field(place->type)) ||
            (is_plain(extent) && extent->bytes % size))
            return false;
        least += extent->bytes / (is_plain(extent) ? size : LONGEST_VARINT);
        most += extent->bytes / (is_plain(extent) ? size : 1);
    }
    return least <= place->count && place->count <= most;
}

static union cell cell_from_bits(enum element_type type, uint64_t bits)
{
    union cell cell = {(int64_t)bits}; /* right for a double too */
    if (type == ONNX_FLOAT || type == ONNX_BFLOAT16)
        cell.real = float_from_bits((uint32_t)(type == ONNX_FLOAT ? bits : bits << 16));
    else if (type == ONNX_FLOAT16)
        cell.real = fp16_to_float((uint16_t)bits);
    return narrow_cell(type, cell);
}

static void close_stream(void *stream)
{
    (void)fclose(stream);
}

/* Decodes an extent into `cells` from `filled` on, or without them onto the end of `m->decoded`.
 * Returns how many are filled afterwards, or -1 if the data is damaged. */
static int64_t read_extent(struct importer *m, const struct stored_place *place,
                           const AneccOnnx__Extent *extent, union cell *cells, int64_t filled)
{
    struct arena *scratch = arena_child(m->arena);
    uint8_t *bytes = NEW_ARRAY(scratch, uint8_t, extent->bytes);
    int error = file_read_at(place->file.fd, bytes, (size_t)extent->bytes, extent->offset);
    if (error)
        onnx_refuse(m, "cannot read '%s': %s", place->file.path, strerror(error));
    const uint8_t *at = bytes, *end = bytes + extent->bytes;
    int64_t size = dtype_bytes(dtype_of(place->type));
    for (; at < end; filled++) {
        uint64_t bits = 0;
        for (int64_t i = 0; is_plain(extent) && i < size; i++)
            bits |= (uint64_t)*at++ << 8 * i;
        if (filled == place->count || (!is_plain(extent) && !decode_varint(&at, end, &bits))) {
            filled = -1;
            break;
        }
        if (place->type == ONNX_UINT64 && bits > INT64_MAX)
            onnx_refuse(m, "tensor '%s' has a value beyond int64", place->name);
        if (cells)
            cells[filled] = cell_from_bits(place->type, bits);
        for (int64_t i = 0; !cells && i < size; i++)
            (void)putc_unlocked((uint8_t)(bits >> 8 * i), m->decoded);
    }
    arena_destroy(scratch);
    return filled;
}

static struct onnx_value *view_of_file(struct importer *m, const struct stored_place *place, int fd,
                                       int64_t offset)
{
    struct source source = {.kind = SOURCE_FILE,
                            .dtype = dtype_of(place->type),
                            .name = place->name,
                            .path = place->file.path,
                            .fd = fd,
                            .offset = offset};
    const struct layer *layer = m->graph->layer;
    graph_begin_layer(m->graph, place->name, m->loc);
    struct node *node = graph_constant(m->graph, place->shape, &source);
    m->graph->layer = layer;
    return value_of(m, node, place->type, place->shape);
}

static void *misfit(struct importer *m, const struct stored_place *place)
{
    return onnx_refuse(m, "the data of tensor '%s' does not fit its type and its shape, %s",
                       place->name, shape_text(m->arena, place->shape));
}

/* Halves and narrow integers that are not raw have no fixed size, so no view can find one. */
static struct onnx_value *view_of_decoded(struct importer *m, const struct stored_place *place)
{
    if (!m->decoded && (m->decoded = tmpfile()))
        arena_defer(m->arena, close_stream, m->decoded);
    int64_t offset = m->decoded ? ftello(m->decoded) : 0;
    if (m->decoded && read_extent(m, place, place->extents[0], NULL, 0) != place->count)
        return misfit(m, place);
    if (!m->decoded || fflush(m->decoded) != 0 || ferror(m->decoded))
        return onnx_refuse(m, "cannot write a temporary file: %s", strerror(errno));
    return m->call.refusal ? NULL : view_of_file(m, place, fileno(m->decoded), offset);
}

/* 4-bit integers are stored as the bytes that hold them would be, and count as 8-bit ones. */
static struct onnx_value *load_nibbles(struct importer *m, const AneccOnnx__Tensor *tensor)
{
    struct shape shape;
    if (!shape_from(m, (struct integers){tensor->dims, (int64_t)tensor->n_dims}, &shape))
        return NULL;
    AneccOnnx__Tensor packed = *tensor;
    packed.element = ONNX_UINT8;
    packed.dims = &(int64_t){ceil_div(shape_elements(shape), 2)};
    packed.n_dims = 1;
    const struct onnx_value *bytes = load_stored(m, &packed);
    int sign = tensor->element == ONNX_INT4 ? 8 : 0;
    enum element_type type = sign ? ONNX_INT8 : ONNX_UINT8;
    if (bytes && bytes->node) {
        struct source source = *bytes->node->source;
        source.dtype = sign ? DTYPE_I4 : DTYPE_U4;
        return value_of(m, graph_constant(m->graph, shape, &source), type, shape);
    }
    struct onnx_value *value = bytes ? new_zeros(m, type, shape) : NULL;
    for (int64_t i = 0; value && i < shape_elements(shape); i++)
        value->cells[i].integer = ((bytes->cells[i / 2].integer >> i % 2 * 4 & 15) ^ sign) - sign;
    return value;
}

struct onnx_value *load_stored(struct importer *m, const AneccOnnx__Tensor *tensor)
{
    if (tensor->element == ONNX_INT4 || tensor->element == ONNX_UINT4)
        return load_nibbles(m, tensor);
    struct stored_place place = {*tensor->name ? tensor->name : m->call.name,
                                 {m->loc->file, m->fd, m->file_bytes},
                                 tensor->extents,
                                 .extent_count = tensor->n_extents};
    if (!expect_type(m, tensor->element) ||
        !shape_from(m, (struct integers){tensor->dims, (int64_t)tensor->n_dims}, &place.shape))
        return NULL;
    place.type = (enum element_type)tensor->element;
    place.count = shape_elements(place.shape);
    if (tensor->location == LOCATION_EXTERNAL && !find_external(m, tensor, &place))
        return NULL;
    if (!has_right_size(&place))
        return misfit(m, &place);

    if (place.count > 1 && place.extent_count == 1 && !is_wide_integer(place.type)) {
        if (is_plain(place.extents[0]))
            return view_of_file(m, &place, place.file.fd, place.extents[0]->offset);
        if (place.count > MOST_DECODED_IN_MEMORY)
            return view_of_decoded(m, &place);
    }
    struct onnx_value *value = new_zeros(m, place.type, place.shape);
    int64_t filled = 0;
    for (size_t i = 0; value && filled >= 0 && i < place.extent_count; i++)
        filled = read_extent(m, &place, place.extents[i], value->cells, filled);
    if (filled != place.count)
        return misfit(m, &place);
    return m->call.refusal ? NULL : value;
}
