/* Kernel DMA: reads the cores' streams as a chip would, front to back, into tables and filters.
 * It shares nothing with the packer, so that a mistake there shows here. */
#include <inttypes.h>
#include <string.h>

#include "runtime/emulator/neural.h"
#include "support/simd.h"

enum { COUNT_BYTES = 3 };

/* The next `bytes` of a core's stream, or NULL after a fault. */
static const uint8_t *take(struct neural *ne, int64_t core, int64_t bytes)
{
    const struct kernel_dma *kernel = &ne->task->kernel;
    const struct core_stream *stream = &kernel->cores[core];
    int64_t start = ne->filters.read_bytes[core];
    if (!stream->enabled) {
        job_fault(ne->run->job, ne->task, &stream->enabled, "the core waits for a stream for ever");
        return NULL;
    }
    if (start + bytes > stream->size) {
        job_fault(ne->run->job, ne->task, &stream->size,
                  "the stream is too short: its core needs %" PRId64 " bytes or more",
                  start + bytes);
        return NULL;
    }
    ne->filters.read_bytes[core] += bytes;
    return job_address(ne->run->job, kernel->slot,
                       stream->offset + ne->filters.round_offset + start);
}

static int64_t busy_cores(const struct task *task)
{
    return min64(INT64_C(1) << task->ne.cores_log2, task->out_channels);
}

static bool read_table(struct neural *ne)
{
    const struct job *job = ne->run->job;
    const struct kernel_dma *kernel = &ne->task->kernel;
    const uint8_t *table = NULL;
    if (kernel->table_enabled)
        table = job_address(job, kernel->table_slot, kernel->table_offset);
    for (int64_t core = 0; !kernel->table_enabled && core < busy_cores(ne->task); core++) {
        const uint8_t *own = take(ne, core, TABLE_BYTES);
        if (!own)
            return false;
        if (table && memcmp(own, table, LOOKUP_BYTES) != 0)
            return job_fault(job, ne->task, &kernel->cores[core].offset,
                             "the stream does not start with the table that core 0 has");
        table = own;
    }
    if (lookup_table_read(&ne->table, ne->run->loops, table))
        return true;
    return job_fault(job, ne->task, &ne->task->ne.nonlinearity,
                     "table mode 0x%x with spacing %d is not known", ne->table.mode,
                     ne->table.spacing);
}

/* The kernel is padded to a multiple of the stride. Taps are stored by phase, their place modulo
 * the stride, and row by row within a phase. With two outputs a step, the second one's copy of the
 * kernel is shifted by one, which makes the kernel wider. */
static void list_taps(struct filters *filters, const struct task *task)
{
    int64_t width = task->kernel_width + task->outputs_x - 1;
    int64_t padded_width = align_up(width, task->stride_x);
    int64_t padded_height = align_up(task->kernel_height, task->stride_y);
    filters->tap_count = filters->stored_taps = 0;
    for (int64_t phase = 0; phase < task->stride_y * task->stride_x; phase++) {
        for (int64_t y = phase / task->stride_x; y < padded_height; y += task->stride_y) {
            for (int64_t x = phase % task->stride_x; x < padded_width; x += task->stride_x) {
                if (y < task->kernel_height && x < width)
                    filters->taps[filters->tap_count++] =
                        (struct tap){(uint8_t)y, (uint8_t)x, (uint16_t)filters->stored_taps};
                filters->stored_taps++;
            }
        }
    }
}

/* A palette is 16 halves in a line of its own. The low four bits of a byte come first. */
static bool read_palettes(struct neural *ne)
{
    for (int64_t core = 0; core < busy_cores(ne->task); core++) {
        uint16_t entries[16];
        const uint8_t *line = take(ne, core, DMA_ALIGNMENT);
        if (!line)
            return false;
        memcpy(entries, line, sizeof entries);
        for (int byte = 0; byte < 256; byte++)
            ne->filters.pairs[core][byte] = entries[byte & 15] | (uint32_t)entries[byte >> 4] << 16;
    }
    return true;
}

bool neural_open_streams(struct neural *ne)
{
    const struct task *task = ne->task;
    ne->filters.round_offset = 0;
    memset(ne->filters.read_bytes, 0, sizeof ne->filters.read_bytes);
    ne->filters.inputs = task->ne.unicast ? task->ne.unicast_channels : task->in_channels;
    list_taps(&ne->filters, task);
    if (task->ne.implicit_kernel || !task_weight_format(task, &ne->filters.format))
        ne->filters.format = WEIGHT_FP16;
    return (task->ne.nonlinearity != NONLINEAR_TABLE || read_table(ne)) &&
           (ne->filters.format != WEIGHT_PALETTE4 || read_palettes(ne));
}

/* Each mask is followed by a half for each of its set bits. A tap has a slot for each lane, and
 * at least `least_slots`. False if the bytes are not exactly that. */
static bool expand(uint8_t *rows, int64_t row_count, int64_t lanes, int64_t least_slots,
                   int mask_bits, const uint8_t *from, int64_t bytes)
{
    const uint8_t *end = from + bytes;
    int64_t row_slots = max64(lanes, least_slots);
    uint32_t mask = 1; /* a set bit above the unused ones marks their end */
    for (int64_t row = 0; row < row_count; row++) {
        for (int64_t slot = 0; slot < row_slots; slot++, mask >>= 1) {
            if (mask == 1) {
                if (end - from < mask_bits / 8)
                    return false;
                mask = 1U << mask_bits | from[0] | (mask_bits > 8 ? (uint32_t)from[1] << 8 : 0);
                from += mask_bits / 8;
            }
            if (!(mask & 1))
                continue;
            if (slot >= lanes || end - from < 2)
                return false;
            memcpy(rows + 2 * (row * lanes + slot), from, 2);
            from += 2;
        }
    }
    return from == end && (mask & (mask - 1)) == 0;
}

static bool read_sparse(struct neural *ne, int64_t core, struct core_batch *batch,
                        uint8_t *expanded)
{
    int64_t row_count = ne->filters.inputs * ne->filters.stored_taps;
    const uint8_t *count = take(ne, core, COUNT_BYTES);
    int64_t bytes = count ? count[0] | count[1] << 8 | count[2] << 16 : 0;
    const uint8_t *packed = count ? take(ne, core, bytes) : NULL;
    if (!packed)
        return false;
    uint8_t *rows = expanded + 2 * row_count * batch->first_channel * ne->task->outputs_x;
    memset(rows, 0, (size_t)(2 * row_count * batch->lanes));
    batch->rows = rows;
    int64_t least_slots = ne->task->ne.small_source ? 4 : 2;
    return expand(rows, row_count, batch->lanes, least_slots,
                  ne->run->job->target->sparse_mask_bits, packed, bytes) ||
           job_fault(ne->run->job, ne->task, &ne->task->ne.sparse,
                     "the masks in core %" PRId64 "'s stream do not fit its count of bytes", core);
}

#ifdef VECTOR_CODE
VECTOR_CODE static int64_t widen_vectors(uint8_t *rows, const uint8_t *bytes, int64_t count)
{
    int64_t i = 0;
    for (; i + VECTOR_LANES <= count; i += VECTOR_LANES)
        shorts_store(rows + 2 * i, vector_to_fp16(vector_from_int8(bytes + i)));
    return i;
}
#endif

/* The accumulator's range with integer weights is not known. The worse case is taken: it stays as
 * it is for fp16, and a byte counts at face value. */
static void widen_bytes(uint8_t *rows, const uint8_t *bytes, int64_t count)
{
    int64_t i = 0;
#ifdef VECTOR_CODE
    i = vector_unit_present() ? widen_vectors(rows, bytes, count) : 0;
#endif
    for (; i < count; i++)
        memcpy(rows + 2 * i, &(uint16_t){fp16_from_float((int8_t)bytes[i])}, 2);
}

static bool read_codes(struct neural *ne, int64_t core, struct core_batch *batch, uint8_t *expanded)
{
    const struct filters *filters = &ne->filters;
    int64_t row_count = filters->inputs * filters->stored_taps, count = row_count * batch->lanes;
    int64_t bytes = filters->format == WEIGHT_INT8 ? count : ceil_div(count, 2);
    const uint8_t *codes = take(ne, core, bytes);
    if (!codes)
        return false;
    uint8_t *rows = expanded + 2 * row_count * batch->first_channel;
    batch->rows = rows;
    if (filters->format == WEIGHT_INT8)
        widen_bytes(rows, codes, count);
    else
        for (int64_t i = 0; i < bytes;
             i++) /* a spare half lands in the next batch, or the margin */
            memcpy(rows + 4 * i, &filters->pairs[core][codes[i]], 4);
    return true;
}

/* Whether the chip multiplies by the taps that pad the kernel is not known. */
static bool padding_is_zero(const struct filters *filters, const struct core_batch *batch)
{
    const struct tap *tap = filters->taps;
    for (int64_t stored = 0; stored < filters->stored_taps; stored++) {
        if (tap < filters->taps + filters->tap_count && tap->stored == stored) {
            tap++;
            continue;
        }
        uint8_t bits = 0;
        for (int64_t input = 0; input < filters->inputs; input++) {
            const uint8_t *row =
                batch->rows + 2 * batch->lanes * (input * filters->stored_taps + stored);
            for (int64_t i = 0; i < 2 * batch->lanes; i++)
                bits |= row[i];
        }
        if (bits)
            return false;
    }
    return true;
}

static bool read_batch(struct neural *ne, int64_t core, struct core_batch *batch, uint8_t *expanded)
{
    const struct task *task = ne->task;
    struct filters *filters = &ne->filters;
    if (task->ne.has_scale_rows) {
        const uint8_t *row = take(ne, core, 2 * batch->lanes);
        if (!row)
            return false;
        ne->run->loops->widen(filters->scales + batch->first_channel, row, batch->lanes);
    }
    if (task->ne.has_bias_rows) {
        const uint8_t *row = take(ne, core, 2 * batch->lanes);
        if (!row)
            return false;
        ne->run->loops->widen(filters->biases + batch->first_channel * task->outputs_x, row,
                              batch->lanes);
    }
    if (task->ne.sparse) {
        if (!read_sparse(ne, core, batch, expanded))
            return false;
    } else if (filters->format != WEIGHT_FP16) {
        if (!read_codes(ne, core, batch, expanded))
            return false;
    } else {
        batch->rows = take(ne, core, 2 * batch->lanes * filters->inputs * filters->stored_taps);
        if (!batch->rows)
            return false;
    }
    return padding_is_zero(filters, batch) ||
           job_fault(ne->run->job, task, &task->kernel.cores[core].offset,
                     "the stream has a weight where the kernel has only padding");
}

/* Room for sparse or compressed weights as dense halves. The streams must hold a bit for each,
 * which keeps a small program from asking for a great deal of memory. */
static uint8_t *room_to_expand(struct neural *ne)
{
    const struct task *task = ne->task;
    int64_t slots =
        ne->filters.inputs * ne->filters.stored_taps * task->out_channels * task->outputs_x;
    int64_t bytes = 0;
    for (int core = 0; core < CORE_COUNT; core++)
        bytes += task->kernel.cores[core].enabled ? task->kernel.cores[core].size : 0;
    if (8 * bytes >= slots)
        return machine_workspace(ne->run->machine, WORK_EXPANDED, 2 * slots);
    job_fault(ne->run->job, task, &task->kernel.cores[0].size,
              "the streams are too short for their masks");
    return NULL;
}

/* A round gives each core in turn its next channels. The last one shares what is left, with one
 * more for the low cores. */
bool neural_read_filters(struct neural *ne)
{
    const struct task *task = ne->task;
    struct machine *machine = ne->run->machine;
    struct filters *filters = &ne->filters;
    int64_t cores = INT64_C(1) << task->ne.cores_log2;
    int64_t round_channels = cores << task->ne.group_log2;
    int64_t most_batches = ceil_div(task->out_channels, round_channels) * cores;
    int64_t bias_bytes = (int64_t)sizeof(float) * (task->out_channels * task->outputs_x + LANES);
    filters->batches =
        machine_workspace(machine, WORK_BATCHES, most_batches * (int64_t)sizeof(struct core_batch));
    filters->biases =
        memset(machine_workspace(machine, WORK_BIASES, bias_bytes), 0, (size_t)bias_bytes);
    filters->scales =
        task->ne.has_scale_rows ? machine_workspace(machine, WORK_SCALES, bias_bytes) : NULL;
    bool expands = task->ne.sparse || filters->format != WEIGHT_FP16;
    uint8_t *expanded = expands ? room_to_expand(ne) : NULL;
    if (expands && !expanded)
        return false;

    filters->batch_count = 0;
    for (int64_t channel = 0; channel < task->out_channels;) {
        int64_t round = min64(task->out_channels - channel, round_channels);
        if (channel > 0 && task->kernel.round_stride) {
            filters->round_offset += task->kernel.round_stride;
            memset(filters->read_bytes, 0, sizeof filters->read_bytes);
        }
        for (int64_t core = 0; core < min64(cores, round); core++) {
            int64_t channels = round / cores + (core < round % cores);
            struct core_batch *batch = &filters->batches[filters->batch_count++];
            *batch = (struct core_batch){NULL, channel, channels * task->outputs_x};
            if (!read_batch(ne, core, batch, expanded))
                return false;
            channel += channels;
        }
    }

    for (int64_t core = 0; core < busy_cores(task); core++) {
        int64_t *bytes = &filters->read_bytes[core];
        *bytes = align_up(*bytes, DMA_ALIGNMENT);
        if (ne->group + 1 == task->groups && *bytes < task->kernel.cores[core].size)
            return job_fault(ne->run->job, task, &task->kernel.cores[core].size,
                             "the stream is too long: its core takes %" PRId64 " bytes", *bytes);
    }
    return true;
}
