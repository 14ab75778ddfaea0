/* Checks what the host does around a model's programs: every look-up must stay in its table and
 * its surface, and every store in its cache. */
#include "container/host_work.h"

#include <inttypes.h>

#include "container/index.h"

/* Whether `count` pieces of `size`, at `first` and then `step` apart, all lie in 0 to `limit`. */
static bool steps_fit(int64_t first, int64_t step, int64_t count, int64_t size, int64_t limit)
{
    int64_t last;
    if (count < 1 || size < 1 || size > limit || __builtin_mul_overflow(count - 1, step, &last) ||
        __builtin_add_overflow(last, first, &last))
        return false;
    return min64(first, last) >= 0 && max64(first, last) <= limit - size;
}

static bool halves_fit(const struct model *model, size_t surface, int64_t offset, int64_t stride,
                       int64_t count)
{
    return surface < model->surface_count && offset % 2 == 0 && stride % 2 == 0 &&
           (stride > 0 || (stride == 0 && count == 1)) &&
           steps_fit(offset, stride, count, 2, model->surfaces[surface].bytes);
}

/* An input's ids are checked as they are written, against the table's whole rows. */
static bool has_its_rows(const struct model *model, const struct entry *entry,
                         const struct lookup *lookup)
{
    if (lookup->key != LOOKUP_BY_INPUT)
        return model->context && (lookup->rows == 1 || lookup->rows == entry->rows);
    if (model->context || lookup->input >= model->tensor_count || lookup->start ||
        lookup->step != lookup->count)
        return false;
    const struct surface *ids = &model->surfaces[model->tensors[lookup->input].surface];
    return ids->role == ROLE_INPUT &&
           lookup->rows == ids->shape[0] * ids->shape[1] * ids->shape[2] * ids->shape[3];
}

static bool check_lookup(const struct input_file *file, const struct model *model,
                         const struct entry *entry, const struct lookup *lookup)
{
    if (!has_its_rows(model, entry, lookup))
        return index_damaged(file, "a look-up does not match its indices");
    bool by_token = lookup->key == LOOKUP_BY_TOKEN;
    int64_t indices = lookup->key == LOOKUP_BY_INPUT ? 1
                      : by_token                     ? model->vocabulary
                                                     : model->context;
    if (!steps_fit(lookup->start, lookup->step, indices, lookup->count, lookup->table_elements))
        return index_damaged(
            file, arena_printf(file->arena,
                               "the table of '%s' lacks a row for some of the %" PRId64 " %s",
                               lookup->name, indices,
                               by_token ? "tokens that the output has logits for" : "positions"));
    if (!halves_fit(model, lookup->surface, lookup->offset, lookup->stride, lookup->count) ||
        lookup->row_stride % 2 != 0 ||
        !steps_fit(lookup->offset, lookup->row_stride, lookup->rows,
                   (lookup->count - 1) * lookup->stride + 2,
                   model->surfaces[lookup->surface].bytes))
        return index_damaged(file, "a look-up lies outside its surface");
    return input_holds(file, lookup->table_offset, 2 * min64(lookup->table_elements, file->bytes),
                       "a table");
}

static bool store_is_sound(const struct model *model, const struct cache_store *store, int64_t rows)
{
    if (!halves_fit(model, store->surface, store->from, store->stride, store->count) ||
        store->to % 2 != 0 || store->position_stride % 2 != 0)
        return false;
    int64_t span = (store->count - 1) * store->stride + 2;
    int64_t bytes = model->surfaces[store->surface].bytes;
    return steps_fit(store->from, store->position_stride, rows, span, bytes) &&
           (store->positions == 0 ||
            steps_fit(store->to, store->position_stride, store->positions, span, bytes));
}

static bool check_entry(const struct input_file *file, const struct model *model,
                        const struct entry *entry)
{
    if (!model->context && entry->store_count > 0)
        return index_damaged(file, "it is only part of a decoder");
    if (entry->rows < 1 || entry->rows > max64(model->context, 1))
        return index_damaged(file, "its prefill takes an impossible count of tokens");
    for (size_t i = 0; i < entry->lookup_count; i++)
        if (!check_lookup(file, model, entry, &entry->lookups[i]))
            return false;
    for (size_t i = 0; i < entry->store_count; i++)
        if (!store_is_sound(model, &entry->stores[i], entry->rows))
            return index_damaged(file, "a store lies outside its surface");
    return true;
}

bool host_work_check(const struct input_file *file, const struct model *model)
{
    if (model->context < 0 || model->context > INT32_MAX || model->vocabulary < 0 ||
        model->vocabulary > INT32_MAX)
        return index_damaged(file, "its context or its vocabulary is impossible");
    size_t outputs = 0;
    for (size_t i = 0; i < model->tensor_count; i++)
        outputs += model->surfaces[model->tensors[i].surface].role == ROLE_OUTPUT;
    if (model->context && outputs == 0)
        return index_damaged(file, "it is only part of a decoder");
    for (size_t i = 0; i < model->entry_count; i++)
        if (!check_entry(file, model, &model->entries[i]))
            return false;
    return true;
}
