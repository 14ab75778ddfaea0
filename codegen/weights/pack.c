/* Packs a weight: reads its values as fp16 and lays them out as hw/stream.h says.
 *
 * The unit of work on a kernel is one batch, or where that is too large a run of its input
 * channels. Where a unit lies follows from shapes alone, so units can be made in any order.
 *
 * Most weights are stored with a row for each output, and a piece is a run of units that is
 * written at once. The right operand of a matmul has a column for each. There a unit would take
 * a tiny read from every row, so a piece is a tile of the matrix, written a unit at a time. */
#include "codegen/weights/pack.h"

#include <string.h>

#include "codegen/weights/compress.h"
#include "codegen/weights/interleave.h"
#include "support/bytes.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "weights are written as they lie");

enum {
    UNIT_BYTES = PIECE_BYTES / 2, /* at most, before masks, biases and padding */
    INPUTS_PER_MASK_RUN = 4,      /* this many inputs have a multiple of 16 sparse slots */
    BAND_CHANNELS = 2048, /* a tile's width, which balances short reads against short writes */
};

/* Input channels first_input to first_input + inputs of one batch. */
struct unit {
    struct stream_batch batch;
    int64_t first_input, inputs;
    int64_t offset, end; /* in the weight; the first and last units of a stream have its margins */
    bool opens_stream;
};

/* A unit's weights in memory: that of output c and tap t is at[c * channel_step + t * tap_step],
 * with taps counted over all of the unit's inputs. */
struct unit_values {
    const uint16_t *at;
    int64_t channel_step, tap_step;
};

static int64_t kernel_taps(const struct kernel_layout *layout)
{
    return layout->kernel_height * layout->kernel_width;
}

static struct unit find_unit(const struct packer *packer, int64_t index)
{
    const struct kernel_layout *layout = &packer->key->layout;
    int core = 0;
    while (index >= packer->first_unit[core + 1])
        core++;
    int64_t in_core = index - packer->first_unit[core];
    struct unit unit = {
        .batch = stream_batch(layout, core, in_core / packer->units_per_batch),
        .first_input = in_core % packer->units_per_batch * packer->inputs_per_unit,
        .opens_stream = in_core == 0,
    };
    unit.inputs = min64(packer->inputs_per_unit, layout->in_channels - unit.first_input);

    int64_t channels = unit.batch.channels, start = packer->stream_offset[core] + unit.batch.offset;
    int64_t weights = start + batch_head_bytes(layout, channels);
    unit.offset = unit.opens_stream ? packer->stream_offset[core]
                  : unit.first_input
                      ? weights + batch_weight_bytes(layout, channels, unit.first_input)
                      : start;
    if (index + 1 == packer->first_unit[core + 1])
        unit.end = packer->stream_offset[core + 1];
    else if (unit.first_input + unit.inputs == layout->in_channels)
        unit.end = packer->stream_offset[core] +
                   stream_batch(layout, core, in_core / packer->units_per_batch + 1).offset;
    else
        unit.end = weights + batch_weight_bytes(layout, channels, unit.first_input + unit.inputs);
    return unit;
}

static bool read_rows(const struct packer *packer, const struct unit *unit, uint16_t *rows,
                      struct weights_fault *fault)
{
    const struct kernel_layout *layout = &packer->key->layout;
    int64_t taps = kernel_taps(layout), row_length = layout->in_channels * taps;
    int64_t first = unit->batch.first_channel * row_length + unit->first_input * taps;
    int64_t columns = unit->inputs * taps;
    if (columns == row_length)
        return weights_read(packer->values, first, unit->batch.channels * columns, rows, fault);
    for (int64_t row = 0; row < unit->batch.channels; row++)
        if (!weights_read(packer->values, first + row * row_length, columns, rows + row * columns,
                          fault))
            return false;
    return true;
}

/* Apple clears the mask bit of a weight that is zero. We set that of every real tap, so that no
 * size depends on a value. Returns the end of what it wrote. */
static uint8_t *pack_sparse(const struct kernel_layout *layout, const struct unit *unit,
                            struct unit_values values, uint8_t *out)
{
    int64_t taps = kernel_taps(layout), channels = unit->batch.channels;
    int64_t slots = sparse_slots_per_tap(layout, channels);
    int mask_bits = layout->sparse_mask_bits, bit = mask_bits, stored = sparse_tap_count(layout);
    uint8_t *mask = out;
    for (int64_t input = 0; input < unit->inputs; input++) {
        for (int index = 0; index < stored; index++) {
            int tap = sparse_tap(layout, index);
            for (int64_t slot = 0; slot < slots; slot++, bit++) {
                if (bit == mask_bits) {
                    mask = memset(out, 0, (size_t)mask_bits / 8);
                    out += mask_bits / 8;
                    bit = 0;
                }
                if (tap < 0 || slot >= channels)
                    continue;
                mask[bit / 8] |= (uint8_t)(1 << bit % 8);
                memcpy(out,
                       values.at + slot * values.channel_step +
                           (input * taps + tap) * values.tap_step,
                       2);
                out += 2;
            }
        }
    }
    return out;
}

static uint8_t *pack_dense(const struct kernel_layout *layout, const struct unit *unit,
                           struct unit_values values, uint8_t *out)
{
    int64_t channels = unit->batch.channels, taps = unit->inputs * kernel_taps(layout);
    if (values.tap_step == 1)
        interleave((uint16_t *)out, values.at, channels, taps);
    else
        for (int64_t tap = 0; tap < taps; tap++)
            memcpy(out + 2 * tap * channels, values.at + tap * values.tap_step,
                   2 * (size_t)channels);
    return out + 2 * channels * taps;
}

static void pack_unit(const struct packer *packer, const struct unit *unit,
                      struct unit_values values, uint8_t *out)
{
    const struct kernel_layout *layout = &packer->key->layout;
    int64_t channels = unit->batch.channels;
    const uint8_t *end = out + (unit->end - unit->offset);
    if (unit->opens_stream && layout->table)
        out = (uint8_t *)memcpy(out, packer->key->table, TABLE_BYTES) + TABLE_BYTES;
    if (unit->first_input == 0) {
        int64_t head = batch_head_bytes(layout, channels);
        if (layout->bias)
            memcpy(out, packer->bias + unit->batch.first_channel, BIAS_BYTES * (size_t)channels);
        out += head;
        if (layout->sparse_mask_bits)
            store_bytes(out - SPARSE_COUNT_BYTES, unit->batch.bytes - head, SPARSE_COUNT_BYTES);
    }
    out = (layout->sparse_mask_bits ? pack_sparse : pack_dense)(layout, unit, values, out);
    memset(out, 0, (size_t)(end - out));
}

static bool pack_run(const struct packer *packer, int64_t piece, struct pack_buffers *buffers,
                     struct pack_sink sink, struct weights_fault *fault)
{
    int64_t first = piece * packer->units_per_piece, offset = 0, bytes = 0;
    int64_t end = min64(first + packer->units_per_piece, packer->first_unit[CORE_COUNT]);
    for (int64_t index = first; index < end; index++) {
        struct unit unit = find_unit(packer, index);
        if (index == first)
            offset = unit.offset;
        if (!read_rows(packer, &unit, buffers->values, fault))
            return false;
        struct unit_values values = {buffers->values,
                                     unit.inputs * kernel_taps(&packer->key->layout), 1};
        pack_unit(packer, &unit, values, (uint8_t *)buffers->piece + bytes);
        bytes = unit.end - offset;
    }
    return sink.put(sink.context, buffers->piece, bytes, offset);
}

/* A tile is the same part of every batch in a band of whole rounds. */
static bool pack_tile(const struct packer *packer, int64_t piece, struct pack_buffers *buffers,
                      struct pack_sink sink, struct weights_fault *fault)
{
    const struct kernel_layout *layout = &packer->key->layout;
    int64_t part = piece % packer->units_per_batch, taps = kernel_taps(layout);
    int64_t left = piece / packer->units_per_batch * packer->band_channels;
    int64_t width = min64(packer->band_channels, layout->out_channels - left);
    int64_t top = part * packer->inputs_per_unit * taps;
    int64_t height = min64(packer->inputs_per_unit * taps, layout->in_channels * taps - top);
    int64_t rows_at_once = width == layout->out_channels ? height : 1;
    for (int64_t row = 0; row < height; row += rows_at_once)
        if (!weights_read(packer->values, (top + row) * layout->out_channels + left,
                          rows_at_once * width, buffers->values + row * width, fault))
            return false;

    int64_t round = INT64_C(1) << (layout->cores_log2 + layout->group_log2);
    for (int core = 0; core < CORE_COUNT; core++) {
        int64_t end = min64(ceil_div(left + width, round), stream_batch_count(layout, core));
        for (int64_t batch = left / round; batch < end; batch++) {
            struct unit unit = find_unit(packer, packer->first_unit[core] +
                                                     batch * packer->units_per_batch + part);
            struct unit_values values = {buffers->values + (unit.batch.first_channel - left), 1,
                                         width};
            pack_unit(packer, &unit, values, (uint8_t *)buffers->piece);
            if (!sink.put(sink.context, buffers->piece, unit.end - unit.offset, unit.offset))
                return false;
        }
    }
    return true;
}

/* How many of an image's elements lie before that place, in halves, of its padded rows. */
static int64_t elements_before(const struct weight_key *key, int64_t place)
{
    int64_t pitch = weight_image_pitch(key);
    return min64(place / pitch * key->width + min64(place % pitch, key->width),
                 shape_elements(key->values->shape));
}

static bool pack_image(const struct packer *packer, int64_t start, int64_t end,
                       struct pack_buffers *buffers, struct weights_fault *fault)
{
    const struct weight_key *key = packer->key;
    if (key->width == 0 || key->width == weight_image_pitch(key))
        return weights_read(packer->values, start, end - start, buffers->piece, fault);

    int64_t first = elements_before(key, start), last = elements_before(key, end);
    if (first < last && !weights_read(packer->values, first, last - first, buffers->values, fault))
        return false;
    memset(buffers->piece, 0, 2 * (size_t)(end - start));
    for (int64_t element = first, run; element < last; element += run) {
        int64_t column = element % key->width;
        run = min64(key->width - column, last - element);
        memcpy(buffers->piece + (element / key->width * weight_image_pitch(key) + column - start),
               buffers->values + (element - first), 2 * (size_t)run);
    }
    return true;
}

bool packer_pack(const struct packer *packer, int64_t piece, struct pack_buffers *buffers,
                 struct pack_sink sink, struct weights_fault *fault)
{
    const struct weight_key *key = packer->key;
    buffers->loss = (struct rounding_loss){0};
    if (key->kind == WEIGHT_CODES)
        return compress_rows(packer, piece, buffers, sink, fault);
    if (packer->batches_per_piece)
        return compress_piece(packer, piece, buffers, sink, fault);
    if (key->kind == WEIGHT_KERNEL)
        return (packer->band_channels ? pack_tile : pack_run)(packer, piece, buffers, sink, fault);
    if (key->kind == WEIGHT_TABLE)
        return sink.put(sink.context, key->table, TABLE_BYTES, 0);
    int64_t offset = piece * PIECE_BYTES,
            bytes = min64(PIECE_BYTES, weight_key_bytes(key) - offset);
    return pack_image(packer, offset / 2, (offset + bytes) / 2, buffers, fault) &&
           sink.put(sink.context, buffers->piece, bytes, offset);
}

static bool cannot_pack(const struct weight_key *key, const char *reason, struct diag *diag)
{
    const struct layer *layer = key->values->layer;
    return diag_error(diag, layer ? layer->loc : NULL, "cannot pack the weights of '%s': %s",
                      layer ? layer->name : "a layer", reason);
}

static bool read_bias(struct arena *arena, struct packer *packer, struct diag *diag)
{
    const struct weight_key *key = packer->key;
    int64_t count = key->layout.out_channels;
    if (!key->bias || shape_elements(key->bias->shape) != count)
        return cannot_pack(key, "there is not one bias for each output", diag);
    const struct weights *weights = weights_open(arena, key->bias, diag);
    if (!weights)
        return false;
    uint16_t *bias = NEW_ARRAY(arena, uint16_t, count);
    struct weights_fault fault;
    packer->bias = bias;
    return weights_read(weights, 0, count, bias, &fault) || weights_report(weights, &fault, diag);
}

/* Goes over to tiles if the file holds the weights transposed, and a tile can be high enough. */
static void choose_tiles(struct arena *arena, struct packer *packer)
{
    const struct kernel_layout *layout = &packer->key->layout;
    int64_t band = align_up(BAND_CHANNELS, INT64_C(1) << (layout->cores_log2 + layout->group_log2));
    int64_t runs = TILE_BYTES / (2 * min64(band, layout->out_channels) * kernel_taps(layout)) /
                   INPUTS_PER_MASK_RUN;
    if (runs == 0 || layout->groups > 1 ||
        packer->key->values->shape.dim[0] != layout->out_channels)
        return;
    const struct weights *transposed = weights_transposed(arena, packer->values);
    if (!transposed)
        return;
    packer->values = transposed;
    packer->band_channels = band;
    packer->inputs_per_unit = min64(packer->inputs_per_unit, runs * INPUTS_PER_MASK_RUN);
}

static bool cut_kernel(struct arena *arena, struct packer *packer, struct diag *diag)
{
    const struct weight_key *key = packer->key;
    const struct kernel_layout *layout = &key->layout;
    int64_t taps = kernel_taps(layout);
    if (shape_elements(key->values->shape) != layout->out_channels * layout->in_channels * taps)
        return cannot_pack(key, "they are not as many as the kernel has", diag);
    for (int core = 0; core < CORE_COUNT; core++)
        packer->stream_offset[core + 1] = packer->stream_offset[core] + stream_bytes(layout, core);
    if (layout->format != WEIGHT_FP16)
        return compress_open(arena, packer) || cannot_pack(key, "their rows are too long", diag);

    struct stream_batch widest = stream_batch(layout, 0, 0);
    int64_t run_bytes = batch_weight_bytes(layout, widest.channels, INPUTS_PER_MASK_RUN);
    int64_t head_bytes = batch_head_bytes(layout, widest.channels);
    if (run_bytes > UNIT_BYTES ||
        (layout->sparse_mask_bits && (widest.bytes - head_bytes) >> 8 * SPARSE_COUNT_BYTES))
        return cannot_pack(key, "one batch of them is too large", diag);
    packer->inputs_per_unit =
        min64(UNIT_BYTES / run_bytes * INPUTS_PER_MASK_RUN, layout->in_channels);
    choose_tiles(arena, packer);
    packer->units_per_batch = ceil_div(layout->in_channels, packer->inputs_per_unit);
    packer->units_per_piece =
        (PIECE_BYTES + PIECE_MARGIN_BYTES) /
        (batch_weight_bytes(layout, widest.channels, packer->inputs_per_unit) + head_bytes +
         TABLE_BYTES + DMA_ALIGNMENT);
    for (int core = 0; core < CORE_COUNT; core++)
        packer->first_unit[core + 1] =
            packer->first_unit[core] + stream_batch_count(layout, core) * packer->units_per_batch;
    packer->piece_count =
        packer->band_channels
            ? ceil_div(layout->out_channels, packer->band_channels) * packer->units_per_batch
            : ceil_div(packer->first_unit[CORE_COUNT], packer->units_per_piece);
    return true;
}

struct packer *packer_open(struct arena *arena, struct pool *pool, const struct weight_key *key,
                           struct diag *diag)
{
    struct packer *packer = NEW(arena, struct packer);
    packer->key = key;
    packer->piece_count = ceil_div(weight_key_bytes(key), PIECE_BYTES);
    if (key->kind == WEIGHT_TABLE)
        return packer;
    packer->values = weights_open_on(arena, pool, key->values, diag);
    if (!packer->values ||
        (key->layout.format != WEIGHT_FP16 && !compress_read_steps(arena, packer, diag)) ||
        (key->kind == WEIGHT_CODES && !compress_open_rows(arena, packer) &&
         !cannot_pack(key, "their rows are too long", diag)) ||
        (key->kind == WEIGHT_KERNEL && (!cut_kernel(arena, packer, diag) ||
                                        (key->layout.bias && !read_bias(arena, packer, diag)))))
        return NULL;
    return packer;
}

static bool put_in_memory(void *memory, const void *data, int64_t size, int64_t offset)
{
    memcpy((uint8_t *)memory + offset, data, (size_t)size);
    return true;
}

uint8_t *weight_pack(struct arena *arena, const struct weight_key *key, struct diag *diag)
{
    uint8_t *packed = NEW_ARRAY(arena, uint8_t, weight_key_bytes(key));
    struct arena *work = arena_child(arena);
    struct pack_buffers *buffers = NEW(work, struct pack_buffers);
    const struct packer *packer = packer_open(work, NULL, key, diag);
    bool sound = packer != NULL;
    for (int64_t piece = 0; sound && piece < packer->piece_count; piece++) {
        struct weights_fault fault;
        sound = packer_pack(packer, piece, buffers, (struct pack_sink){put_in_memory, packed},
                            &fault) ||
                weights_report(packer->values, &fault, diag);
    }
    arena_destroy(work);
    return sound ? packed : NULL;
}
