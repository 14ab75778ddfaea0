/* Reading a range of a view, in as few and as long transfers as its strides allow. */
#include <errno.h>
#include <math.h>

#include "ir/constant/convert.h"
#include "ir/constant/rotate.h"
#include "ir/constant/view.h"
#include "support/file.h"
#include "support/fp16.h"

enum {
    BUFFER_FLOATS = 8192,        /* on the stack, once for each level of stores */
    TRANSFER_BYTES = 128 * 1024, /* converted while it is still in the cache */
    /* Unwanted elements that are cheaper to read and drop than to skip with another call. */
    FILE_GAP = 512,
    MEMORY_GAP = 4,
};

/* Where elements go, and what they are multiplied by on the way. */
struct sink {
    struct constant_reading *reading;
    char *out;
    double factor;
};

static void read_view(const struct constant_view *view, int64_t first, int64_t count,
                      struct sink sink);

static int64_t element_bytes(struct sink sink)
{
    return sink.reading->halves ? 2 : 4;
}

static struct sink advanced(struct sink sink, int64_t elements)
{
    sink.out += elements * element_bytes(sink);
    return sink;
}

static void deliver(enum dtype dtype, const void *in, int64_t count, struct sink sink)
{
    void *out = sink.out;
    if (!sink.reading->halves)
        convert_to_floats(dtype, in, count, (float)sink.factor, out);
    else if (!convert_to_halves(dtype, in, count, (float)sink.factor, out))
        sink.reading->suspect = true;
}

static void reverse_bytes(char *bytes, int64_t size)
{
    for (char *last = bytes + size - 1; bytes < last; bytes++, last--) {
        char byte = *bytes;
        *bytes = *last;
        *last = byte;
    }
}

/* Returns an errno, or 0. */
static int read_elements(const struct source *source, int64_t first, int64_t count, char *out)
{
    int64_t size = dtype_bytes(source->dtype);
    if (source->fd < 0)
        return ENOENT;
    if (source->dtype != DTYPE_I4 && source->dtype != DTYPE_U4)
        return file_read_at(source->fd, out, (size_t)(count * size), source->offset + first * size);
    int64_t odd = first % 2;
    int error =
        file_read_at(source->fd, out, (size_t)ceil_div(odd + count, 2), source->offset + first / 2);
    int sign = source->dtype == DTYPE_I4 ? 8 : 0;
    for (int64_t i = count; i-- > 0;) /* from the end, so that no byte is lost before it is read */
        out[i] = (char)((((uint8_t)out[(odd + i) / 2] >> (odd + i) % 2 * 4 & 15) ^ sign) - sign);
    return error;
}

static void read_file(const struct source *source, int64_t first, int64_t count, struct sink sink)
{
    char buffer[BUFFER_FLOATS * sizeof(float)];
    int64_t size = dtype_bytes(source->dtype);
    for (int64_t done = 0, step; done < count; done += step) {
        /* Read straight into the output and convert in place, for as long as there is room. */
        struct sink here = advanced(sink, done);
        int64_t room = (count - done) * element_bytes(sink);
        bool in_place = size == element_bytes(sink) ||
                        (size > element_bytes(sink) && room > (int64_t)sizeof buffer);
        char *bytes = in_place ? here.out : buffer;
        step = in_place ? min64(room, TRANSFER_BYTES) : (int64_t)sizeof buffer;
        step = min64(step / size, count - done);
        int error = read_elements(source, first + done, step, bytes);
        if (error) {
            sink.reading->error = error;
            sink.reading->failed = source;
            return;
        }
        for (int64_t i = 0; source->big_endian && i < step; i++)
            reverse_bytes(bytes + i * size, size);
        deliver(source->dtype, bytes, step, here);
    }
}

/* Each random value depends only on the seed and its index, so ranges can come in any order. */
static void generate(const struct constant_store *store, int64_t first, int64_t count, float *out)
{
    const struct source *source = store->source;
    if (source->kind == SOURCE_FILL) {
        for (int64_t i = 0; i < count; i++)
            out[i] = (float)source->fill;
        return;
    }
    int64_t fan_in = shape_span(store->shape, store->shape.rank > 1, store->shape.rank);
    float unit = (float)(sqrt(3 / (double)fan_in) * 0x1p-24);
    uint64_t seed = source->seed;
    uint64_t origin = random_next(&seed) + (uint64_t)first;
    for (int64_t i = 0; i < count; i++) {
        uint64_t state = origin + (uint64_t)i;
        int32_t odd = (int32_t)(random_next(&state) >> 39 | 1) - (1 << 24);
        out[i] = (float)odd * unit;
    }
}

/* In blocks of a fixed length, which compilers make vector instructions of. */
static void multiply(float *restrict values, const float *restrict factors, int64_t count)
{
    enum { BLOCK = 8 };
    int64_t i = 0;
    for (; i + BLOCK <= count; i += BLOCK)
        for (int j = 0; j < BLOCK; j++)
            values[i + j] *= factors[i + j];
    for (; i < count; i++)
        values[i] *= factors[i];
}

static void map(const struct constant_store *store, int64_t first, int64_t count, float *out,
                struct constant_reading *reading)
{
    const struct node *node = store->node;
    float *other = out + count;
    struct constant_reading floats = {.halves = false};
    view_read(&store->parts[0], first, count, out, &floats);
    if (store->part_count == 2)
        view_read(&store->parts[1], first, count, other, &floats);
    if (floats.error) {
        reading->error = floats.error;
        reading->failed = floats.failed;
        return;
    }
    if (node->op == OP_MUL && node->attrs.epilogue.scale == 1) {
        multiply(out, other, count);
        return;
    }
    const struct op_def *def = op_def(node->op);
    for (int64_t i = 0; i < count; i++)
        out[i] = (float)(def->binary ? def->binary(out[i], other[i]) * node->attrs.epilogue.scale
                                     : def->unary(&node->attrs.activation, out[i]));
}

__attribute__((noinline)) static void read_computed(const struct constant_store *store,
                                                    int64_t first, int64_t count, struct sink sink)
{
    float buffer[BUFFER_FLOATS];
    for (int64_t done = 0, step; done < count; done += step) {
        step = min64(count - done, BUFFER_FLOATS / 2);
        if (store->kind == STORE_MAPPED)
            map(store, first + done, step, buffer, sink.reading);
        else
            generate(store, first + done, step, buffer);
        if (sink.reading->error)
            return;
        deliver(DTYPE_F32, buffer, step, advanced(sink, done));
    }
}

/* A padded or joined store is a series of lines: its elements from `axis` on. */
static int64_t line_length(struct shape shape, int axis)
{
    return shape_span(shape, axis, shape.rank);
}

/* How many of a padded store's first `elements` elements belong to its part. */
static int64_t unpadded_count(const struct constant_store *store, int64_t elements)
{
    int64_t line = line_length(store->shape, store->axis);
    int64_t kept = line_length(store->parts->shape, store->axis);
    int64_t lead = store->before * line_length(store->shape, store->axis + 1);
    return elements / line * kept + min64(max64(elements % line - lead, 0), kept);
}

/* Reads the part's share in one piece, then moves its lines apart, last first. */
static void read_padded(const struct constant_store *store, int64_t first, int64_t count,
                        struct sink sink)
{
    int64_t line = line_length(store->shape, store->axis);
    int64_t lead = store->before * line_length(store->shape, store->axis + 1);
    int64_t size = element_bytes(sink);
    int64_t from = unpadded_count(store, first);
    read_view(store->parts, from, unpadded_count(store, first + count) - from, sink);
    for (int64_t end = first + count, start; end > first; end = start) {
        start = max64((end - 1) / line * line, first);
        int64_t packed = unpadded_count(store, start);
        int64_t kept = unpadded_count(store, end) - packed;
        int64_t zeros = min64(max64(lead - start % line, 0), end - start);
        char *out = sink.out + (start - first) * size;
        memmove(out + zeros * size, sink.out + (packed - from) * size, (size_t)(kept * size));
        memset(out, 0, (size_t)(zeros * size));
        memset(out + (zeros + kept) * size, 0, (size_t)((end - start - zeros - kept) * size));
    }
}

/* Finds the part that holds an element of a joined store, and the element's index in that. */
static const struct constant_view *find_part(const struct constant_store *store, int64_t *element)
{
    int64_t line = line_length(store->shape, store->axis);
    int64_t inner = line_length(store->shape, store->axis + 1);
    size_t low = 0;
    for (size_t high = store->part_count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(store->starts[middle] * inner <= *element % line ? &low : &high) = middle;
    }
    *element = *element / line * line_length(store->parts[low].shape, store->axis) +
               *element % line - store->starts[low] * inner;
    return &store->parts[low];
}

static void read_joined(const struct constant_store *store, int64_t first, int64_t count,
                        struct sink sink)
{
    for (int64_t done = 0, step; done < count; done += step) {
        int64_t element = first + done;
        const struct constant_view *part = find_part(store, &element);
        int64_t line = line_length(part->shape, store->axis);
        step = min64(line - element % line, count - done);
        read_view(part, element, step, advanced(sink, done));
    }
}

/* Whole blocks, as halves. */
static void read_blocks(const struct constant_store *store, int64_t first, int64_t count,
                        uint16_t *out, struct constant_reading *reading)
{
    struct constant_reading halves = {.halves = true};
    view_read(store->parts, first, count, out, &halves);
    reading->error = halves.error;
    reading->failed = halves.failed;
    int64_t columns = store->shape.dim[1];
    for (int64_t done = 0, step; done < count && !halves.error; done += step) {
        int64_t column = (first + done) % columns;
        step = min64(columns - column, count - done);
        reading->suspect |= !rotate_halves(out + done, store->factors + column, step);
    }
}

__attribute__((noinline)) static void read_rotated(const struct constant_store *store,
                                                   int64_t first, int64_t count, struct sink sink)
{
    if (sink.reading->halves && sink.factor == 1 && (first | count) % ROTATION_BLOCK == 0) {
        read_blocks(store, first, count, (void *)sink.out, sink.reading);
        return;
    }
    uint16_t buffer[BUFFER_FLOATS];
    for (int64_t done = 0, step; done < count; done += step) {
        int64_t skipped = (first + done) % ROTATION_BLOCK;
        step = min64(count - done, BUFFER_FLOATS - skipped);
        read_blocks(store, first + done - skipped, align_up(skipped + step, ROTATION_BLOCK), buffer,
                    sink.reading);
        if (sink.reading->error)
            return;
        deliver(DTYPE_F16, buffer + skipped, step, advanced(sink, done));
    }
}

static void read_store(const struct constant_store *store, int64_t first, int64_t count,
                       struct sink sink)
{
    if (sink.reading->error)
        return;
    if (store->kind == STORE_FLAT)
        read_view(store->parts, first, count, sink);
    else if (store->kind == STORE_PADDED)
        read_padded(store, first, count, sink);
    else if (store->kind == STORE_ROTATED)
        read_rotated(store, first, count, sink);
    else if (store->kind == STORE_JOINED)
        read_joined(store, first, count, sink);
    else if (store->kind == STORE_SOURCE && store->source->kind == SOURCE_FILE)
        read_file(store->source, first, count, sink);
    else if (store->kind == STORE_SOURCE && store->source->kind == SOURCE_VALUES)
        deliver(DTYPE_F32, store->source->values + first, count, sink);
    else
        read_computed(store, first, count, sink);
}

/* A block of elements to move. Its axes stand in the store's order, largest stride first. */
struct read_block {
    int rank;
    struct block_axis {
        int64_t size, from, to; /* the strides in the store and in the output */
    } axes[MAX_RANK];
};

static void scatter(const struct read_block *block, int level, const char *in, char *out,
                    int64_t size)
{
    struct block_axis axis = block->axes[level];
    if (level + 1 < min64(block->rank, MAX_RANK))
        for (int64_t i = 0; i < axis.size; i++)
            scatter(block, level + 1, in + i * axis.from * size, out + i * axis.to * size, size);
    else if (axis.from == 1 && axis.to == 1)
        memcpy(out, in, (size_t)(axis.size * size));
    else if (size == 2)
        for (int64_t i = 0; i < axis.size; i++)
            memcpy(out + i * axis.to * 2, in + i * axis.from * 2, 2);
    else
        for (int64_t i = 0; i < axis.size; i++)
            memcpy(out + i * axis.to * 4, in + i * axis.from * 4, 4);
}

/* The stretch of the store that the axes from `level` on reach over. */
static int64_t block_span(const struct read_block *block, int level)
{
    int64_t span = 1;
    for (int i = level; i < min64(block->rank, MAX_RANK); i++)
        span += (block->axes[i].size - 1) * block->axes[i].from;
    return span;
}

__attribute__((noinline)) static void read_through_buffer(const struct constant_store *store,
                                                          struct read_block block, int level,
                                                          int64_t first, struct sink sink)
{
    float buffer[BUFFER_FLOATS];
    struct block_axis whole = block.axes[level];
    int64_t room = (int64_t)sizeof buffer / element_bytes(sink) - block_span(&block, level + 1);
    int64_t batch = whole.from ? room / whole.from + 1 : whole.size;
    for (int64_t done = 0; done < whole.size; done += batch) {
        block.axes[level].size = min64(batch, whole.size - done);
        read_store(store, first + done * whole.from, block_span(&block, level),
                   (struct sink){sink.reading, (char *)buffer, sink.factor});
        if (sink.reading->error)
            return;
        scatter(&block, level, (const char *)buffer, advanced(sink, done * whole.to).out,
                element_bytes(sink));
    }
}

static int64_t cheap_gap(const struct constant_store *store)
{
    while (store->kind != STORE_SOURCE && store->kind != STORE_MAPPED)
        store = store->parts->store;
    return store->source && store->source->kind == SOURCE_FILE ? FILE_GAP : MEMORY_GAP;
}

static void read_block(const struct constant_store *store, const struct read_block *block,
                       int level, int64_t first, struct sink sink)
{
    struct block_axis axis =
        level < block->rank ? block->axes[level] : (struct block_axis){1, 1, 1};
    if (level + 1 >= block->rank && axis.from == 1 && axis.to == 1) {
        read_store(store, first, axis.size, sink);
        return;
    }
    int64_t inner = block_span(block, level + 1);
    if (axis.from - inner <= cheap_gap(store) && axis.from + inner <= BUFFER_FLOATS) {
        read_through_buffer(store, *block, level, first, sink);
        return;
    }
    for (int64_t i = 0; i < axis.size && !sink.reading->error; i++)
        read_block(store, block, level + 1, first + i * axis.from, advanced(sink, i * axis.to));
}

/* `size` steps of the view's axis `outer`, and the whole of the axes after it. */
static struct read_block make_block(const struct constant_view *view, int outer, int64_t size)
{
    struct read_block block = {0};
    for (int i = outer; i < view->shape.rank; i++) {
        struct block_axis axis = {i == outer ? size : view->shape.dim[i], view->strides[i],
                                  line_length(view->shape, i + 1)};
        if (axis.size == 1)
            continue;
        int place = block.rank++;
        for (; place > 0 && block.axes[place - 1].from < axis.from; place--)
            block.axes[place] = block.axes[place - 1];
        block.axes[place] = axis;
    }
    for (; block.rank > 1; block.rank--) { /* make the innermost run as long as it can be */
        struct block_axis last = block.axes[block.rank - 1];
        struct block_axis *before = &block.axes[block.rank - 2];
        if (before->from != last.size * last.from || before->to != last.size * last.to)
            break;
        *before = (struct block_axis){before->size * last.size, last.from, last.to};
    }
    return block;
}

static int64_t store_index(const struct constant_view *view, int64_t element)
{
    int64_t index = view->offset;
    for (int axis = view->shape.rank; axis-- > 0; element /= view->shape.dim[axis])
        index += element % view->shape.dim[axis] * view->strides[axis];
    return index;
}

bool view_is_dense(const struct constant_view *view)
{
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->shape.dim[axis] > 1 && view->strides[axis] != line_length(view->shape, axis + 1))
            return false;
    return true;
}

static void read_view(const struct constant_view *view, int64_t first, int64_t count,
                      struct sink sink)
{
    sink.factor *= view->factor;
    if (count > 0 && view_is_dense(view)) {
        read_store(view->store, view->offset + first, count, sink);
        return;
    }
    while (count > 0) { /* take the largest block that starts here */
        int axis = 0;
        int64_t line = line_length(view->shape, 1);
        while (first % line != 0 || line > count)
            line /= view->shape.dim[++axis];
        int64_t length = view->shape.dim[axis];
        int64_t size = min64(count / line, length - first / line % length);
        struct read_block block = make_block(view, axis, size);
        read_block(view->store, &block, 0, store_index(view, first), sink);
        sink = advanced(sink, size * line);
        first += size * line;
        count -= size * line;
    }
}

void view_read(const struct constant_view *view, int64_t first, int64_t count, void *out,
               struct constant_reading *reading)
{
    read_view(view, first, count, (struct sink){reading, out, 1});
}

static double magnitude_at(const struct constant_view *view, int64_t element)
{
    float value = 0;
    view_read(view, element, 1, &value, &(struct constant_reading){.halves = false});
    return isnan(value) ? INFINITY : fabsf(value);
}

const struct constant_store *view_trace(const struct constant_view *view, int64_t *element)
{
    for (;;) {
        const struct constant_store *store = view->store;
        *element = store_index(view, *element);
        if (store->kind == STORE_SOURCE)
            return store;
        view = store->parts;
        if (store->kind == STORE_JOINED) {
            view = find_part(store, element);
        } else if (store->kind == STORE_PADDED) {
            if (unpadded_count(store, *element + 1) == unpadded_count(store, *element))
                return store;
            *element = unpadded_count(store, *element);
        } else if (store->kind == STORE_MAPPED) { /* the operand that was bad already, if any */
            view += store->part_count == 2 && magnitude_at(view, *element) <= FP16_MAX;
            if (magnitude_at(view, *element) <= FP16_MAX)
                return store;
        }
    }
}

bool view_report_error(const struct node *node, const struct source *failed, int error,
                       struct diag *diag)
{
    return diag_error(diag, node->layer->loc, "cannot read '%s' from '%s': %s",
                      failed->name ? failed->name : node_name(node),
                      failed->path ? failed->path : "its file",
                      error == ENODATA ? "the file is truncated" : strerror(error));
}
