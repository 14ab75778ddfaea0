/* Computes, stores and verifies a file's checksums.
 *
 * A file is cut into parts: each container, and what lies before and after them. A part's sum adds
 * up a hash of each of its blocks and that block's number, so blocks can come in any order, as
 * weights do. A container's note holds its own sum, and is therefore still right once the container
 * is extracted. An index that opens a file holds a hash of all the sums. */
#include "container/checksum.h"

#include <stdatomic.h>
#include <string.h>

#include "container/hash.h"
#include "container/index.h"
#include "support/file.h"
#include "support/pool.h"

/* A block that two writes share is read back, so it is small beside a write. A chunk is what a
 * thread reads at once, and has a bit for each of its blocks in one word. */
enum { BLOCK_BYTES = 4096, CHUNK_BLOCKS = 64, CHUNK_BYTES = CHUNK_BLOCKS * BLOCK_BYTES };

#define NO_FIELD INT64_C(-8)

struct part {
    int64_t start, end; /* the start is a multiple of BLOCK_BYTES */
    int64_t field;      /* the place of a checksum, which is hashed as zeros; or NO_FIELD */
    _Atomic uint64_t sum;
};

struct checksum {
    struct input_file file;
    bool opens_with_index; /* and that is the first part */
    struct part *parts;
    size_t part_count;
    _Atomic uint64_t *added; /* for each chunk: the blocks that the sums include */
    uint8_t *buffers;        /* a chunk for each thread */
    _Atomic int error;
};

static void add_part(struct checksum *c, int64_t start, int64_t field)
{
    if (c->part_count > 0)
        c->parts[c->part_count - 1].end = start;
    PUSH(c->file.arena, c->parts, c->part_count,
         (struct part){.start = start, .end = c->file.bytes, .field = field});
}

struct checksum *checksum_create(const struct input_file *file, const struct model *model)
{
    struct checksum *c = NEW(file->arena, struct checksum);
    c->file = *file;
    c->added = NEW_ARRAY(file->arena, _Atomic uint64_t, ceil_div(file->bytes, CHUNK_BYTES));
    c->opens_with_index = model_main(model)->programs->file_offset > 0;
    if (c->opens_with_index)
        add_part(c, 0, INDEX_CHECKSUM_AT);
    int64_t end = 0;
    for (const struct entry *e = model->entries; e < model->entries + model->entry_count; e++) {
        for (const struct program *p = e->programs; p < e->programs + e->program_count; p++) {
            add_part(c, p->file_offset, p->note_offset + INDEX_CHECKSUM_AT);
            end = align_up(p->file_offset + p->file_bytes, BLOCK_BYTES);
        }
    }
    if (c->opens_with_index && end < file->bytes)
        add_part(c, end, NO_FIELD);
    return c;
}

static struct part *part_at(const struct checksum *c, int64_t offset)
{
    size_t low = 0, high = c->part_count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(c->parts[middle].start <= offset ? &low : &high) = middle;
    }
    return &c->parts[low];
}

/* Whole blocks of one part; the file's last may be short. */
static void add_blocks(struct part *part, const uint8_t *data, int64_t start, int64_t end)
{
    uint64_t sum = 0;
    for (int64_t at = start; at < end; at += BLOCK_BYTES) {
        uint8_t pair[16];
        size_t size = (size_t)min64(BLOCK_BYTES, end - at);
        store64(pair, (int64_t)XXH3_64bits(data + (at - start), size));
        store64(pair + 8, (at - part->start) / BLOCK_BYTES);
        sum += XXH3_64bits(pair, sizeof pair);
    }
    part->sum += sum;
}

void checksum_add(struct checksum *c, const void *data, int64_t size, int64_t offset)
{
    int64_t first = ceil_div(offset, BLOCK_BYTES), end = (offset + size) / BLOCK_BYTES;
    if (first >= end)
        return;
    add_blocks(part_at(c, offset), (const uint8_t *)data + (first * BLOCK_BYTES - offset),
               first * BLOCK_BYTES, end * BLOCK_BYTES);
    for (int64_t block = first, count; block < end; block += count) {
        count = min64(end - block, CHUNK_BLOCKS - block % CHUNK_BLOCKS);
        c->added[block / CHUNK_BLOCKS] |= UINT64_MAX >> (64 - count) << block % CHUNK_BLOCKS;
    }
}

static bool was_added(const struct checksum *c, int64_t offset)
{
    return c->added[offset / CHUNK_BYTES] >> (offset / BLOCK_BYTES % CHUNK_BLOCKS) & 1;
}

static void read_chunk(void *context, int64_t chunk, int thread)
{
    struct checksum *c = context;
    uint8_t *buffer = c->buffers + (size_t)thread * CHUNK_BYTES;
    int64_t chunk_end = min64((chunk + 1) * CHUNK_BYTES, c->file.bytes);
    for (int64_t start = chunk * CHUNK_BYTES, end; start < chunk_end && !c->error; start = end) {
        end = start + BLOCK_BYTES;
        if (was_added(c, start))
            continue;
        struct part *part = part_at(c, start);
        while (end < min64(chunk_end, part->end) && !was_added(c, end))
            end += BLOCK_BYTES;
        end = min64(end, chunk_end);
        int error = file_read_at(c->file.fd, buffer, (size_t)(end - start), start);
        if (error)
            c->error = error;
        for (int64_t at = max64(part->field, start); at < min64(part->field + 8, end); at++)
            buffer[at - start] = 0;
        add_blocks(part, buffer, start, end);
    }
}

/* Leaves in each part's `sum` what its field should hold. Returns 0 or an errno. */
static int complete(struct checksum *c, int threads)
{
    struct arena *work = arena_child(c->file.arena);
    struct pool *pool = pool_create(work, c->file.bytes > 4 * MIB ? threads : 1);
    c->buffers = NEW_ARRAY(work, uint8_t, (size_t)pool_threads(pool) * CHUNK_BYTES);
    pool_run(pool, ceil_div(c->file.bytes, CHUNK_BYTES), read_chunk, c);
    if (c->opens_with_index) {
        uint8_t *sums = NEW_ARRAY(work, uint8_t, 8 * c->part_count);
        for (size_t i = 0; i < c->part_count; i++)
            store64(sums + 8 * i, (int64_t)c->parts[i].sum);
        c->parts->sum = XXH3_64bits(sums, 8 * c->part_count);
    }
    arena_destroy(work);
    return c->error;
}

int checksum_store(struct checksum *c, int threads)
{
    int error = complete(c, threads);
    for (size_t i = 0; !error && i < c->part_count; i++) {
        uint8_t field[8];
        store64(field, (int64_t)c->parts[i].sum);
        if (c->parts[i].field != NO_FIELD)
            error = file_write_at(c->file.fd, field, sizeof field, c->parts[i].field);
    }
    return error;
}

bool checksum_verify(const struct input_file *file, const struct model *model, int threads)
{
    if (model->version < 2)
        return true;
    struct checksum *c = checksum_create(file, model);
    int error = complete(c, threads);
    if (error)
        return input_error(file, "cannot read it for its checksum: %s", strerror(error));
    for (size_t i = 0; i < c->part_count; i++) {
        if (c->parts[i].field == NO_FIELD)
            continue;
        const uint8_t *field = input_read(file, c->parts[i].field, 8, "a checksum");
        if (!field)
            return false;
        if (load64(field) != c->parts[i].sum)
            return input_error(file, "damaged: its bytes do not match its checksum; copy it again, "
                                     "or compile the model again");
    }
    return true;
}
