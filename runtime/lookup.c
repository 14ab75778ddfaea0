/* Copies rows of the file's tables to the device. The tables stay in the file: a run needs few of
 * their rows, and an embedding can be a gigabyte. */
#include <string.h>

#include "runtime/runtime.h"
#include "support/file.h"

void lookups_prepare(ane_model *model)
{
    int64_t longest = 0;
    for (size_t e = 0; e < model->file->entry_count; e++) {
        const struct entry *entry = &model->file->entries[e];
        for (size_t i = 0; i < entry->lookup_count; i++) {
            const struct lookup *lookup = &entry->lookups[i];
            longest = max64(longest, lookup->count);
            if (lookup->key != LOOKUP_BY_INPUT)
                continue;
            int64_t *limit = &model->tensors[lookup->input].id_limit;
            int64_t table_rows = lookup->table_elements / lookup->count;
            *limit = *limit ? min64(*limit, table_rows) : table_rows;
            if (!model->ids[lookup->input])
                model->ids[lookup->input] = NEW_ARRAY(model->arena, int64_t, lookup->rows);
        }
    }
    model->row = NEW_ARRAY(model->arena, uint16_t, longest);
}

void copy_halves(uint8_t *to, int64_t to_stride, const uint8_t *from, int64_t from_stride,
                 int64_t count)
{
    if (to_stride == HALF_BYTES && from_stride == HALF_BYTES) {
        memmove(to, from, (size_t)count * HALF_BYTES);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        memmove(to + i * to_stride, from + i * from_stride, HALF_BYTES);
}

bool look_up(ane_model *model, const struct lookup *lookup, int64_t row, int64_t index)
{
    int64_t offset = lookup->table_offset + (lookup->start + index * lookup->step) * HALF_BYTES;
    int error = file_read_at(model->fd, model->row, (size_t)lookup->count * HALF_BYTES, offset);
    if (error)
        return diag_error(&model->diag, IN_FILE(model->path), "cannot read the table '%s': %s",
                          lookup->name, strerror(error));
    copy_halves(model->surfaces[lookup->surface].memory + lookup->offset + row * lookup->row_stride,
                lookup->stride, (const uint8_t *)model->row, HALF_BYTES, lookup->count);
    return true;
}

bool look_up_inputs(ane_model *model)
{
    const struct entry *entry = model_main(model->file);
    for (size_t i = 0; i < entry->lookup_count; i++) {
        const struct lookup *lookup = &entry->lookups[i];
        for (int64_t row = 0; row < lookup->rows; row++)
            if (!look_up(model, lookup, row, model->ids[lookup->input][row]))
                return false;
    }
    return true;
}
