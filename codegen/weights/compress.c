/* Packs a compressed kernel. A scale depends on its whole row, so the unit of work is a whole
 * batch, and a piece is the batches of a run of output channels. Each weight is read once. */
#include "codegen/weights/compress.h"

#include <math.h>

#include "codegen/weights/interleave.h"
#include "codegen/weights/round.h"
#include "ir/constant/codes.h"
#include "ir/evaluate.h"
#include "support/fp16.h"

enum {
    MOST_VALUES = TILE_BYTES / 2,
    MOST_ROWS = 2048,        /* in a piece of WEIGHT_CODES */
    READ_VALUES = 32 * 1024, /* few enough to stay in the cache until they are rounded */
    /* A bias is added before the scale, so it is stored in steps, and must leave room for the sum.
     */
    MOST_BIAS_STEPS = 4096,
};

static int64_t row_length(const struct kernel_layout *layout)
{
    return layout->in_channels * layout->kernel_height * layout->kernel_width;
}

/* Batches are counted by rising channel: round by round, and in each core by core. A core may
 * have none in the last round of a group. */
static int64_t batch_count(const struct kernel_layout *layout)
{
    return stream_batch_count(layout, 0) << layout->cores_log2;
}

/* Sets `core` and `index`, the batch's place in that core's stream. False if there is none. */
static bool find_batch(const struct kernel_layout *layout, int64_t number, int *core,
                       int64_t *index)
{
    int64_t groups = max64(layout->groups, 1), round = number >> layout->cores_log2;
    *core = (int)(number - (round << layout->cores_log2));
    int64_t rounds = stream_batch_count(layout, 0) / groups;
    int64_t own = stream_batch_count(layout, *core) / groups;
    *index = round / rounds * own + round % rounds;
    return round % rounds < own;
}

bool compress_read_steps(struct arena *arena, struct packer *packer, struct diag *diag)
{
    const struct node *values = packer->key->values;
    struct row_codes codes = find_row_codes(arena, values);
    if (!codes.bits)
        return true;
    const float *found = evaluate_constant(arena, codes.steps, diag);
    float *steps = NEW_ARRAY(arena, float, values->shape.dim[0]);
    for (int64_t row = 0; found && row < values->shape.dim[0]; row++)
        steps[row] = found[row % codes.steps->shape.dim[0]];
    packer->steps = steps;
    return found != NULL;
}

bool compress_open(struct arena *arena, struct packer *packer)
{
    const struct kernel_layout *layout = &packer->key->layout;
    int64_t values = row_length(layout) << layout->group_log2;
    packer->reads_at_once = weights_lie_transposed(arena, packer->values);
    int64_t most = packer->reads_at_once ? MOST_VALUES : PIECE_BYTES;
    packer->batches_per_piece = max64(most / values, 1);
    packer->piece_count = ceil_div(batch_count(layout), packer->batches_per_piece);
    return values <= MOST_VALUES;
}

static int code_bits(const struct kernel_layout *layout)
{
    return (int)weight_format_bytes(layout->format, 8);
}

/* `words` has a row for each few channels. Returns the end of what it wrote. */
static uint8_t *lay_out_codes(const struct kernel_layout *layout, const uint16_t *words,
                              int64_t channels, uint8_t *out)
{
    int bits = code_bits(layout), per_word = 16 / bits;
    int64_t length = row_length(layout), bytes = ceil_div(channels * length * bits, 8);
    if (channels % per_word == 0) {
        interleave((uint16_t *)out, words, channels / per_word, length);
        return out + bytes;
    }
    memset(out, 0, (size_t)bytes);
    for (int64_t channel = 0; channel < channels; channel++) {
        const uint16_t *row = words + channel / per_word * length;
        int shift = (int)(channel % per_word) * bits;
        for (int64_t i = 0, bit = channel * bits; i < length; i++, bit += channels * bits)
            out[bit / 8] |= (uint8_t)((row[i] >> shift & ((1 << bits) - 1)) << bit % 8);
    }
    return out + bytes;
}

static uint8_t *put_stream_head(const struct packer *packer, uint8_t *out)
{
    const struct weight_key *key = packer->key;
    if (key->layout.table)
        out = (uint8_t *)memcpy(out, key->table, TABLE_BYTES) + TABLE_BYTES;
    int64_t bytes = weight_format_palette_bytes(key->layout.format);
    memset(out, 0, (size_t)bytes);
    for (int code = 0; bytes && code < PALETTE_ENTRIES; code++)
        memcpy(out + 2 * code,
               &(uint16_t){fp16_from_float(palette_level(code, packer->steps != NULL))}, 2);
    return out + bytes;
}

/* The rows of a piece that are in the buffer. */
struct row_window {
    int64_t first, end, piece_end;
};

static const uint16_t *fetch_row(const struct packer *packer, struct row_window *window,
                                 int64_t channel, uint16_t *values, struct weights_fault *fault)
{
    int64_t length = row_length(&packer->key->layout);
    if (channel >= window->end) {
        int64_t rows = max64((packer->reads_at_once ? MOST_VALUES : READ_VALUES) / length, 1);
        window->first = channel;
        window->end = min64(channel + rows, window->piece_end);
        if (!weights_read(packer->values, channel * length, (window->end - channel) * length,
                          values, fault))
            return NULL;
    }
    return values + (channel - window->first) * length;
}

/* Adds its loss to the piece's. */
static bool round_channel(const struct row *row, int64_t channel, struct pack_buffers *buffers,
                          struct rounded_row *rounded, struct weights_fault *fault)
{
    *rounded = round_row(row);
    buffers->loss.weights += rounded->loss.weights;
    buffers->loss.errors += rounded->loss.errors;
    if (!fp16_is_finite(rounded->scale))
        *fault = (struct weights_fault){.element = channel * row->count, .of_scale = true};
    return fp16_is_finite(rounded->scale);
}

/* Writes a batch's scales and biases to `head`, and leaves its codes in the buffers. */
static bool round_batch(const struct packer *packer, struct stream_batch batch,
                        struct row_window *window, struct pack_buffers *buffers, uint8_t *head,
                        struct weights_fault *fault)
{
    const struct weight_key *key = packer->key;
    int bits = code_bits(&key->layout), per_word = 16 / bits;
    struct row row = {key->layout.format, .count = row_length(&key->layout), .factor = key->factor};
    for (int64_t i = 0; i < batch.channels; i++) {
        int64_t channel = batch.first_channel + i;
        float bias = key->layout.bias ? fp16_to_float(packer->bias[channel]) : 0;
        row.values = fetch_row(packer, window, channel, buffers->values, fault);
        if (!row.values)
            return false;
        row.own_step = packer->steps ? &packer->steps[channel] : NULL;
        row.least_step = fabsf(bias) / MOST_BIAS_STEPS;
        row.words = buffers->codes + i / per_word * row.count;
        row.shift = (int)(i % per_word) * bits;
        struct rounded_row rounded;
        if (!round_channel(&row, channel, buffers, &rounded, fault))
            return false;
        memcpy(head + SCALE_BYTES * i, &rounded.scale, SCALE_BYTES);
        if (key->layout.bias)
            memcpy(head + SCALE_BYTES * batch.channels + BIAS_BYTES * i,
                   &(uint16_t){fp16_from_float(bias / rounded.step)}, BIAS_BYTES);
    }
    return true;
}

/* The first output channel of a batch, or of the next that exists. */
static int64_t channel_at(const struct kernel_layout *layout, int64_t number)
{
    int core;
    for (int64_t index; number < batch_count(layout); number++)
        if (find_batch(layout, number, &core, &index))
            return stream_batch(layout, core, index).first_channel;
    return layout->out_channels;
}

bool compress_piece(const struct packer *packer, int64_t piece, struct pack_buffers *buffers,
                    struct pack_sink sink, struct weights_fault *fault)
{
    const struct kernel_layout *layout = &packer->key->layout;
    int64_t first = piece * packer->batches_per_piece;
    int64_t end = min64(first + packer->batches_per_piece, batch_count(layout));
    struct row_window window = {.piece_end = channel_at(layout, end)};
    for (int64_t number = first, index; number < end; number++) {
        int core;
        if (!find_batch(layout, number, &core, &index))
            continue;
        struct stream_batch batch = stream_batch(layout, core, index);
        int64_t from = index ? batch.offset : 0;
        int64_t to = index + 1 < stream_batch_count(layout, core)
                         ? stream_batch(layout, core, index + 1).offset
                         : stream_bytes(layout, core);
        uint8_t *start = (uint8_t *)buffers->piece;
        uint8_t *out = index ? start : put_stream_head(packer, start);
        if (!round_batch(packer, batch, &window, buffers, out, fault))
            return false;
        out = lay_out_codes(layout, buffers->codes, batch.channels,
                            out + batch_head_bytes(layout, batch.channels));
        memset(out, 0, (size_t)(start + (to - from) - out));
        if (!sink.put(sink.context, start, to - from, packer->stream_offset[core] + from))
            return false;
    }
    return true;
}

/* A piece has an even number of rows, and so starts on a byte. */
bool compress_open_rows(struct arena *arena, struct packer *packer)
{
    const struct kernel_layout *layout = &packer->key->layout;
    int64_t pairs = min64(MOST_VALUES / 4 / row_length(layout), MOST_ROWS / 2);
    packer->reads_at_once = weights_lie_transposed(arena, packer->values);
    packer->rows_per_piece = 2 * max64(pairs, 1);
    packer->piece_count = ceil_div(layout->out_channels, packer->rows_per_piece);
    return pairs > 0;
}

bool compress_rows(const struct packer *packer, int64_t piece, struct pack_buffers *buffers,
                   struct pack_sink sink, struct weights_fault *fault)
{
    const struct weight_key *key = packer->key;
    int64_t first = piece * packer->rows_per_piece;
    int64_t rows = min64(packer->rows_per_piece, key->layout.out_channels - first);
    struct row_window window = {.piece_end = first + rows};
    struct row row = {key->layout.format, .count = row_length(&key->layout), .factor = key->factor};
    uint16_t scales[MOST_ROWS];
    for (int64_t i = 0; i < rows; i++) {
        struct rounded_row rounded;
        row.values = fetch_row(packer, &window, first + i, buffers->values, fault);
        row.words = buffers->codes + i * row.count;
        row.own_step = packer->steps ? &packer->steps[first + i] : NULL;
        if (!row.values || !round_channel(&row, first + i, buffers, &rounded, fault))
            return false;
        scales[i] = rounded.scale;
    }
    int64_t count = rows * row.count, bytes = weight_format_bytes(row.format, count);
    const uint16_t *restrict codes = buffers->codes;
    uint8_t *restrict out = (uint8_t *)buffers->piece;
    for (int64_t i = 0; bytes == count && i < count; i++)
        out[i] = (uint8_t)codes[i];
    for (int64_t i = 0; bytes < count && i < count / 2; i++)
        out[i] = (uint8_t)(codes[2 * i] | codes[2 * i + 1] << 4);
    if (bytes < count && count % 2)
        out[bytes - 1] = (uint8_t)codes[count - 1];
    return sink.put(sink.context, out, bytes, weight_format_bytes(row.format, first * row.count)) &&
           sink.put(sink.context, scales, SCALE_BYTES * rows,
                    weight_scales_offset(key) + SCALE_BYTES * first);
}
