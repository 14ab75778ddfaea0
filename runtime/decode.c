/* The host's part of a decoder's run: table rows in, the programs, then the new keys and values
 * into the cache. The file says what to copy where, so nothing here knows a model family. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/runtime.h"
#include "support/fp16.h"

/* Nothing reads the last position's row, so only a cache with fewer slots has to reuse them. */
static bool is_ring(const struct model *file, const struct cache_store *store)
{
    return store->positions > 0 && store->positions < file->context - 1;
}

static void release_history(void *history)
{
    free(history);
}

/* A rewind needs rows that a ring has lost, so the host keeps them all. */
static bool make_histories(ane_model *model)
{
    const struct entry *step = model_main(model->file);
    const struct entry *prefill = model_prefill(model->file);
    bool agree = !prefill || prefill->store_count == step->store_count;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every model has a main entry point */
    model->histories = NEW_ARRAY(model->arena, uint8_t *, step->store_count);
    for (size_t i = 0; agree && i < step->store_count; i++) {
        const struct cache_store *store = &step->stores[i];
        agree = !prefill || (prefill->stores[i].count == store->count &&
                             prefill->stores[i].positions == store->positions);
        if (!is_ring(model->file, store))
            continue;
        model->histories[i] =
            calloc((size_t)model->file->context, (size_t)store->count * HALF_BYTES);
        if (!model->histories[i])
            arena_exhausted(model->arena);
        arena_defer(model->arena, release_history, model->histories[i]);
    }
    return agree || diag_error(&model->diag, IN_FILE(model->path),
                               "the decoder's step and its prefill have different caches");
}

bool decoder_prepare(ane_model *model)
{
    const struct model *file = model->file;
    if (file->context <= 0)
        return true;
    for (size_t i = 0; i < file->tensor_count && !model->logits; i++) /* any others are taps */
        if (model->tensors[i].role == ANE_OUTPUT)
            model->logits = &model->tensors[i];
    if (!model->logits || (int64_t)model->logits->count != file->vocabulary)
        return diag_error(&model->diag, IN_FILE(model->path),
                          "the decoder's output is not one logit for each of its %lld tokens",
                          (long long)file->vocabulary);
    return make_histories(model);
}

/* Copies `rows` rows of a cache to their positions. With no `from`, it zeroes those. */
static void store_rows(uint8_t *cache, const struct cache_store *store, const uint8_t *from,
                       int64_t position, int64_t rows)
{
    static const uint8_t zero[HALF_BYTES];
    uint8_t *to = cache + store->to + min64(position, store->positions) * store->position_stride;
    rows = min64(rows, store->positions - position);
    bool by_rows = rows <= 1 || store->stride < store->position_stride; /* the contiguous way */
    int64_t outer = by_rows ? store->position_stride : store->stride;
    int64_t inner = by_rows ? store->stride : store->position_stride;
    for (int64_t i = 0; i < (by_rows ? rows : store->count); i++)
        copy_halves(to + i * outer, inner, from ? from + i * outer : zero, from ? inner : 0,
                    by_rows ? store->count : rows);
}

/* Gives the ring's slots for positions `first` to `end` the latest of their rows before `known`,
 * or zeros if there is none. */
static void fill_ring(ane_model *model, size_t index, int64_t first, int64_t end, int64_t known)
{
    const struct cache_store *store = &model_main(model->file)->stores[index];
    uint8_t *cache = model->surfaces[store->surface].memory;
    for (int64_t position = first; position < min64(end, first + store->positions); position++) {
        int64_t slot = position % store->positions;
        if (slot >= known) {
            store_rows(cache, store, NULL, slot, 1);
            continue;
        }
        int64_t latest = slot + (known - 1 - slot) / store->positions * store->positions;
        copy_halves(cache + store->to + slot * store->position_stride, store->stride,
                    model->histories[index] + latest * store->count * HALF_BYTES, HALF_BYTES,
                    store->count);
    }
}

/* Puts the rows that a call has just written in their places. */
static void keep_rows(ane_model *model, const struct entry *entry, size_t index, int64_t rows)
{
    const struct cache_store *store = &entry->stores[index];
    uint8_t *cache = model->surfaces[store->surface].memory;
    int64_t end = model->position + rows;
    if (!model->histories[index]) {
        store_rows(cache, store, cache + store->from, model->position, rows);
        return;
    }
    for (int64_t row = 0; row < rows; row++)
        copy_halves(model->histories[index] + (model->position + row) * store->count * HALF_BYTES,
                    HALF_BYTES, cache + store->from + row * store->position_stride, store->stride,
                    store->count);
    fill_ring(model, index, model->position, end, end);
}

/* Takes from 1 to `entry->rows` tokens. Rows beyond them repeat the last, and are not stored. */
static bool run_entry(ane_model *model, const struct entry *entry, const int64_t *tokens,
                      int64_t count)
{
    for (const struct lookup *l = entry->lookups; l < entry->lookups + entry->lookup_count; l++) {
        for (int64_t row = 0; row < l->rows; row++) {
            int64_t real = min64(row, count - 1);
            if (!look_up(model, l, row,
                         l->key == LOOKUP_BY_TOKEN ? tokens[real] : model->position + real))
                return false;
        }
    }
    if (!programs_run(model, entry))
        return false;
    for (size_t i = 0; i < entry->store_count; i++)
        keep_rows(model, entry, i, count);
    model->position += count;
    return true;
}

/* A chip takes a chunk in little more than a step's time, as both wait for the weights. The
 * emulator pays for each row, used or not. */
static int64_t fewest_for_a_chunk(const ane_model *model, const struct entry *prefill)
{
    enum { EMULATED_ROWS_A_STEP = 8 };
    bool emulated = strcmp(model->device->name, "emulator") == 0;
    return max64(2, emulated ? prefill->rows / EMULATED_ROWS_A_STEP : 0);
}

/* The last token takes a step, since only that gives logits. */
static bool take_tokens(void *context)
{
    ane_model *model = context;
    const struct entry *prefill = model_prefill(model->file);
    if (!tensors_check_inputs(model))
        return false;
    model->first_overflow = NULL;
    for (int64_t done = 0, count; done < model->token_count; done += count) {
        int64_t before_last = model->token_count - done - 1;
        bool chunk = prefill && before_last >= fewest_for_a_chunk(model, prefill);
        count = chunk ? min64(before_last, prefill->rows) : 1;
        if (!run_entry(model, chunk ? prefill : model_main(model->file), model->tokens + done,
                       count))
            return false;
    }
    return true;
}

static int check_decoder(ane_model *model)
{
    if (!runtime_is_open(model))
        return -1;
    return model->logits ? 0 : runtime_fail(model, "%s is not a decoder", model->path);
}

static int check_tokens(ane_model *model, const int64_t *tokens, size_t count)
{
    const struct model *file = model->file;
    if (count > 0 && !tokens)
        return runtime_fail(model, "no tokens were given");
    if (count > 0 && model->position == file->context)
        return runtime_fail(model,
                            "the context of %lld tokens is full; compile with a larger --context",
                            (long long)file->context);
    if (count > (size_t)(file->context - model->position))
        return runtime_fail(model,
                            "%zu tokens do not fit the context of %lld, of which %lld are taken; "
                            "compile with a larger --context",
                            count, (long long)file->context, (long long)model->position);
    for (size_t i = 0; i < count; i++)
        if (tokens[i] < 0 || tokens[i] >= file->vocabulary)
            return runtime_fail(model, "token %lld is outside the vocabulary, which is 0 to %lld",
                                (long long)tokens[i], (long long)file->vocabulary - 1);
    return 0;
}

/* The mask hides the rows from here on, but an infinity left in one would still spoil a sum. */
static void forget_from(ane_model *model, int64_t position)
{
    const struct entry *entry = model_main(model->file);
    for (size_t i = 0; i < entry->store_count; i++) {
        if (model->histories[i])
            fill_ring(model, i, position, model->position, position);
        else
            store_rows(model->surfaces[entry->stores[i].surface].memory, &entry->stores[i], NULL,
                       position, model->position - position);
    }
    model->position = position;
    model->has_results = false;
}

int ane_prefill(ane_model *model, const int64_t *tokens, size_t count)
{
    if (check_decoder(model) != 0 || check_tokens(model, tokens, count) != 0)
        return -1;
    int64_t start = model->position;
    model->tokens = tokens;
    model->token_count = (int64_t)count;
    if (count == 0 || runtime_try(model, take_tokens) == 0)
        return 0;
    forget_from(model, start);
    return -1;
}

int ane_decode(ane_model *model, int64_t token)
{
    return ane_prefill(model, &token, 1);
}

int ane_rewind(ane_model *model, size_t position)
{
    if (check_decoder(model) != 0)
        return -1;
    if (position > (size_t)model->position)
        return runtime_fail(model, "cannot rewind to position %zu: only %lld tokens are taken",
                            position, (long long)model->position);
    if (position < (size_t)model->position)
        forget_from(model, (int64_t)position);
    return 0;
}

int ane_logits(ane_model *model, float *logits, size_t count)
{
    return check_decoder(model) ? -1 : ane_read_float(model, model->logits, logits, count);
}

int64_t ane_best_token(ane_model *model)
{
    if (check_decoder(model) != 0)
        return -1;
    if (!model->has_results)
        return runtime_fail(model, "there are no logits until a token has been decoded");
    const ane_tensor *logits = model->logits;
    const uint16_t *row = tensor_memory(model, logits);
    int64_t width = logits->shape[logits->rank - 1];
    int64_t best = 0;
    float largest = -INFINITY;
    for (int64_t start = 0; start < model->file->vocabulary; start += width) {
        for (int64_t x = 0; x < width; x++) {
            float logit = fp16_to_float(row[x]);
            if (logit > largest) {
                largest = logit;
                best = start + x;
            }
        }
        row += logits->row_stride;
    }
    return best;
}

int ane_reset(ane_model *model)
{
    return ane_rewind(model, 0);
}

size_t ane_context(const ane_model *model)
{
    return runtime_is_open(model) && model->logits ? (size_t)model->file->context : 0;
}

size_t ane_vocabulary(const ane_model *model)
{
    return ane_context(model) ? (size_t)model->file->vocabulary : 0;
}

size_t ane_chunk(const ane_model *model)
{
    if (!ane_context(model))
        return 0;
    return model_prefill(model->file) ? (size_t)model_prefill(model->file)->rows : 1;
}

size_t ane_position(const ane_model *model)
{
    return ane_context(model) ? (size_t)model->position : 0;
}

const int64_t *ane_end_tokens(const ane_model *model, size_t *count)
{
    *count = ane_context(model) ? model->file->end_token_count : 0;
    return *count ? model->file->end_tokens : NULL;
}
