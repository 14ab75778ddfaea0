/* Writes a plan as an .hwx file: one of Apple's containers if one can hold it, or else an index,
 * the containers and the host's tables. Every place is settled before a weight is read. */
#include "codegen/hwx.h"

#include "container/index.h"

struct layout {
    struct arena *arena;
    struct diag *diag;
    struct text *heads; /* of each program */
    struct blob *blobs; /* at their places in the file */
    size_t blob_count;
    int64_t end;
};

static struct constant_symbol *list_symbols(struct arena *arena, const struct program_plan *program,
                                            size_t *count)
{
    struct constant_symbol *symbols = NULL;
    for (size_t i = 0; i < program->blob_count; i++) {
        const struct blob *blob = &program->blobs[i];
        const struct weight_key *key = &blob->weight->key;
        if (key->kind != WEIGHT_KERNEL) {
            PUSH(arena, symbols, *count, (struct constant_symbol){blob->offset, -1});
            continue;
        }
        int64_t offset = blob->offset;
        for (int core = 0; core < CORE_COUNT && stream_bytes(&key->layout, core); core++) {
            PUSH(arena, symbols, *count, (struct constant_symbol){offset, core});
            offset += stream_bytes(&key->layout, core);
        }
    }
    return symbols;
}

static bool write_index(struct text *text, const struct model *model, struct diag *diag)
{
    index_write(text, model);
    return text->length <= MOST_INDEX_BYTES ||
           diag_error(diag, NULL, "the model's names and tasks need an index of more than %d bytes",
                      MOST_INDEX_BYTES);
}

/* Puts a container at the end of the layout. `alone` is the model that its note describes. */
static bool place_program(struct layout *layout, struct plan *plan, size_t index,
                          const struct model *alone)
{
    const struct program_plan *planned = &plan->programs[index];
    struct program *program = model_program(&plan->model, index);
    struct arena *work = arena_child(layout->arena);
    struct text note = {.arena = work}, head = {.arena = work};
    size_t symbol_count = 0;
    const struct constant_symbol *symbols = list_symbols(work, planned, &symbol_count);
    model_main(alone)->programs->file_offset = 0;
    if (program->borrows)
        model_main(alone)->programs->constant_bytes = 0;
    if (!write_index(&note, alone, layout->diag) ||
        !container_write(&head, alone, &note, symbols, symbol_count, layout->diag))
        return false;
    layout->heads[index].arena = layout->arena;
    text_append(&layout->heads[index], head.data, head.length);
    arena_destroy(work);

    program->file_offset = layout->end;
    program->file_bytes = model_main(alone)->programs->file_bytes;
    program->tasks_offset = layout->end + model_main(alone)->programs->tasks_offset;
    program->constants_offset = layout->end + model_main(alone)->programs->constants_offset;
    layout->end += program->file_bytes;
    for (size_t i = 0; i < planned->blob_count; i++) {
        PUSH(layout->arena, layout->blobs, layout->blob_count, planned->blobs[i]);
        layout->blobs[layout->blob_count - 1].offset += program->constants_offset;
    }
    return true;
}

/* Look-ups of equal constants share a table. */
static void place_tables(struct layout *layout, struct plan *plan)
{
    const struct model *model = &plan->model;
    const struct node **constant = plan->tables;
    size_t first_table = layout->blob_count;
    for (struct entry *e = model->entries; e < model->entries + model->entry_count; e++) {
        for (size_t i = 0; i < e->lookup_count; i++) {
            e->lookups[i].table_elements = shape_elements((*constant)->shape);
            const struct packed_weight *table = weight_pool_image(plan->weights, *constant++, 0);
            size_t at = first_table;
            while (at < layout->blob_count &&
                   !weight_key_equal(&layout->blobs[at].weight->key, &table->key))
                at++;
            if (at == layout->blob_count) {
                PUSH(layout->arena, layout->blobs, layout->blob_count,
                     (struct blob){table, align_up(layout->end, PAGE_BYTES)});
                layout->end = layout->blobs[at].offset + table->bytes;
            }
            e->lookups[i].table_offset = layout->blobs[at].offset;
        }
    }
}

static bool place_many(struct layout *layout, struct plan *plan, struct text *index)
{
    const struct model *model = &plan->model;
    if (!write_index(index, model, layout->diag))
        return false;
    layout->end = align_up((int64_t)index->length, PAGE_BYTES);
    for (size_t i = 0; i < model_program_count(model); i++)
        if (!place_program(layout, plan, i, model_of_program(layout->arena, model, i)))
            return false;
    place_tables(layout, plan);
    index->length = 0;
    return write_index(index, model, layout->diag);
}

/* All but the weights is in the file, so the loader's reader can judge it before they are packed.
 */
static bool write_weights(const struct layout *layout, struct output *output,
                          struct write_options options)
{
    const struct input_file file = {layout->arena, output->fd, layout->end, output->path,
                                    layout->diag};
    if (!output_is_device(output)) {
        const struct model *model =
            model_read(file.arena, file.fd, file.bytes, file.path, file.diag);
        if (!model)
            return false;
        options.checksum = checksum_create(&file, model);
    }
    if (!write_blobs(file.arena, layout->blobs, layout->blob_count, output, &options, file.diag))
        return false;
    int error = options.checksum ? checksum_store(options.checksum, options.threads) : 0;
    return !error || output_failed(output, error, file.diag);
}

bool write_hwx(struct arena *arena, struct plan *plan, struct output *output,
               const struct write_options *options, struct diag *diag)
{
    const struct model *model = &plan->model;
    struct layout layout = {.arena = arena_child(arena), .diag = diag};
    struct text index = {.arena = layout.arena};
    layout.heads = NEW_ARRAY(layout.arena, struct text, model_program_count(model));
    bool written = model_is_one_program(model) ? place_program(&layout, plan, 0, model)
                                               : place_many(&layout, plan, &index);
    written = written && output_reserve(output, layout.end, diag) &&
              output_write(output, index.data, index.length, 0, diag);
    for (size_t i = 0; written && i < model_program_count(model); i++)
        written = output_write(output, layout.heads[i].data, layout.heads[i].length,
                               model_program(model, i)->file_offset, diag);
    written = written && write_weights(&layout, output, *options);
    arena_destroy(layout.arena);
    return written;
}
