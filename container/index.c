/* Reads and writes the index. One walk over the model serves both, so that they cannot differ. */
#include "container/index.h"

#include <inttypes.h>
#include <string.h>

#include "support/file.h"

#define MAGIC "ANECCIDX"

enum { MAGIC_BYTES = 8, AT_VERSION = 8, AT_BODY_BYTES = 12, AT_BODY = 16 };

struct walk {
    struct text *out; /* NULL when reading */
    uint32_t version; /* a field that an earlier version lacks is walked under a test of this */
    struct arena *arena;
    const uint8_t *at;
    size_t left;
    bool broken;
};

/* NULL if the index ends first. */
static const uint8_t *take(struct walk *w, size_t size)
{
    w->broken |= size > w->left;
    if (w->broken)
        return NULL;
    w->at += size;
    w->left -= size;
    return w->at - size;
}

/* These write `value` and return it, or return what they read. */
static uint32_t word(struct walk *w, size_t value)
{
    if (w->out) {
        uint8_t bytes[4];
        store32(bytes, (uint32_t)value);
        text_append(w->out, bytes, sizeof bytes);
        return (uint32_t)value;
    }
    const uint8_t *bytes = take(w, 4);
    return bytes ? load32(bytes) : 0;
}

static bool flag(struct walk *w, bool value)
{
    uint32_t stored = word(w, value);
    w->broken |= stored > 1;
    return stored;
}

static void number(struct walk *w, int64_t *value)
{
    uint64_t low = word(w, (uint32_t)*value);
    uint64_t high = word(w, (uint64_t)*value >> 32);
    *value = (int64_t)(high << 32 | low);
}

static void string(struct walk *w, const char **value)
{
    size_t length = word(w, *value ? strlen(*value) : 0);
    if (w->out) {
        text_append(w->out, *value ? *value : "", length);
        return;
    }
    const uint8_t *bytes = take(w, length);
    w->broken |= bytes && memchr(bytes, 0, length);
    if (bytes && !w->broken)
        *value = memcpy(NEW_ARRAY(w->arena, char, length + 1), bytes, length);
}

/* A list's count. Returns its items, which a reader allocates if the index could hold them. */
static void *list(struct walk *w, void *items, size_t *count, size_t item_size, size_t least_bytes)
{
    *count = word(w, *count);
    if (w->out)
        return items;
    w->broken |= *count > w->left / least_bytes;
    if (w->broken)
        *count = 0;
    return arena_array(w->arena, *count, item_size);
}

static void walk_surface(struct walk *w, struct surface *surface)
{
    string(w, &surface->name);
    surface->role = flag(w, surface->role == ROLE_OUTPUT) ? ROLE_OUTPUT : ROLE_INPUT;
    surface->is_cache = flag(w, surface->is_cache);
    for (int axis = 0; axis < 4; axis++)
        number(w, &surface->shape[axis]);
    number(w, &surface->bytes);
}

static void walk_tensor(struct walk *w, struct model_tensor *tensor)
{
    string(w, &tensor->name);
    tensor->surface = word(w, tensor->surface);
    tensor->rank = (int)word(w, (size_t)tensor->rank);
    tensor->is_mask = flag(w, tensor->is_mask);
    tensor->is_dense = w->version >= 2 && flag(w, tensor->is_dense);
    for (int axis = 0; tensor->is_dense && axis < 4; axis++)
        number(w, &tensor->dense_shape[axis]);
}

static void walk_program(struct walk *w, struct program *program)
{
    number(w, &program->file_offset);
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        uint32_t surface = word(w, program->slots[slot]);
        program->slots[slot] = surface == UINT32_MAX ? NO_SURFACE : surface;
    }
    size_t count = program->origins ? program->stream.task_count : 0;
    struct task_origin *origins = list(w, program->origins, &count, sizeof *origins, 12);
    for (size_t i = 0; i < count; i++) {
        origins[i].layer = word(w, origins[i].layer);
        origins[i].evidence = flag(w, origins[i].evidence == EVIDENCE_INFERRED) ? EVIDENCE_INFERRED
                                                                                : EVIDENCE_RECORDED;
        origins[i].may_overflow = flag(w, origins[i].may_overflow);
    }
    if (count) {
        program->origins = origins;
        program->stream.task_count = count;
    }
}

static void walk_lookup(struct walk *w, struct lookup *lookup)
{
    string(w, &lookup->name);
    uint32_t key = word(w, lookup->key);
    w->broken |= key > (w->version >= 2 ? LOOKUP_BY_INPUT : LOOKUP_BY_POSITION);
    lookup->key = w->broken ? LOOKUP_BY_TOKEN : (enum lookup_key)key;
    lookup->surface = word(w, lookup->surface);
    number(w, &lookup->table_offset);
    number(w, &lookup->table_elements);
    number(w, &lookup->start);
    number(w, &lookup->step);
    number(w, &lookup->count);
    number(w, &lookup->offset);
    number(w, &lookup->stride);
    if (w->version < 2) {
        lookup->rows = 1;
        return;
    }
    number(w, &lookup->rows);
    number(w, &lookup->row_stride);
    lookup->input = word(w, lookup->input);
}

static void walk_store(struct walk *w, struct cache_store *store)
{
    store->surface = word(w, store->surface);
    number(w, &store->from);
    number(w, &store->to);
    number(w, &store->position_stride);
    number(w, &store->positions);
    number(w, &store->count);
    number(w, &store->stride);
}

#define WALK_LIST(w, items, count, least_bytes, walk_item)                                         \
    do {                                                                                           \
        (items) = list(w, items, &(count), sizeof *(items), least_bytes);                          \
        for (size_t i = 0; i < (count); i++)                                                       \
            walk_item(w, &(items)[i]);                                                             \
    } while (0)

static void walk_borrower(struct walk *w, struct program *program)
{
    walk_program(w, program);
    program->borrows = true;
    program->lender = word(w, program->lender);
}

/* The number given for a list is the least that one of its items takes in the file. */
static void walk_prefill(struct walk *w, struct model *model)
{
    if (!flag(w, model_prefill(model) != NULL))
        return;
    struct entry *entry =
        w->out ? model_prefill(model) : model_add_entry(w->arena, model, PREFILL_ENTRY);
    number(w, &entry->rows);
    WALK_LIST(w, entry->programs, entry->program_count, 144, walk_borrower);
    WALK_LIST(w, entry->lookups, entry->lookup_count, 68, walk_lookup);
    WALK_LIST(w, entry->stores, entry->store_count, 52, walk_store);
}

static void walk_model(struct walk *w, struct model *model)
{
    struct entry *entry = model_main(model);
    if (w->version >= 2)
        number(w, &(int64_t){0}); /* at INDEX_CHECKSUM_AT */
    string(w, &model->name);
    WALK_LIST(w, model->surfaces, model->surface_count, 52, walk_surface);
    WALK_LIST(w, model->tensors, model->tensor_count, 16, walk_tensor);
    WALK_LIST(w, model->layer_names, model->layer_count, 4, string);
    WALK_LIST(w, entry->programs, entry->program_count, 140, walk_program);
    number(w, &model->context);
    number(w, &model->vocabulary);
    WALK_LIST(w, model->end_tokens, model->end_token_count, 8, number);
    WALK_LIST(w, entry->lookups, entry->lookup_count, 68, walk_lookup);
    WALK_LIST(w, entry->stores, entry->store_count, 52, walk_store);
    if (w->version >= 2 && model->context)
        walk_prefill(w, model);
}

void index_write(struct text *text, const struct model *model)
{
    struct walk w = {.out = text, .version = INDEX_VERSION};
    struct model copy = *model;
    text_append(text, MAGIC, MAGIC_BYTES);
    word(&w, INDEX_VERSION);
    word(&w, 0);
    walk_model(&w, &copy);
    store32((uint8_t *)text->data + AT_BODY_BYTES, (int64_t)text->length - AT_BODY);
}

bool index_damaged(const struct input_file *file, const char *what)
{
    return input_error(file, "%s: %s", file->fd < 0 ? "the model could not run" : "damaged index",
                       what);
}

bool index_opens(const struct input_file *file)
{
    char magic[MAGIC_BYTES];
    return file_read_at(file->fd, magic, sizeof magic, 0) == 0 &&
           memcmp(magic, MAGIC, sizeof magic) == 0;
}

bool index_read(const struct input_file *file, int64_t offset, struct model *model,
                int64_t *index_bytes)
{
    const uint8_t *header = input_read(file, offset, AT_BODY, "the index");
    if (!header)
        return false;
    if (memcmp(header, MAGIC, MAGIC_BYTES) != 0)
        return index_damaged(file, "the note holds none");
    model->version = load32(header + AT_VERSION);
    if (model->version < 1 || model->version > INDEX_VERSION)
        return input_error(file,
                           "the file has format version %" PRIu32 ", but anecc " ANECC_VERSION
                           " reads versions 1 to %d; upgrade, or compile the model again",
                           model->version, INDEX_VERSION);
    uint32_t body_bytes = load32(header + AT_BODY_BYTES);
    if (body_bytes > MOST_INDEX_BYTES)
        return input_error(file, "the index is larger than the limit of %d bytes",
                           MOST_INDEX_BYTES);
    struct walk w = {.version = model->version, .arena = file->arena, .left = body_bytes};
    w.at = input_read(file, offset + AT_BODY, body_bytes, "the index");
    if (!w.at)
        return false;
    walk_model(&w, model);
    *index_bytes = AT_BODY + (int64_t)body_bytes;
    return (!w.broken && w.left == 0) || index_damaged(file, "a count, a name or a flag is wrong");
}
