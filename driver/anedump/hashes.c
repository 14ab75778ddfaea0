/* Hashes the constants that each layer's tasks read, and the tables that the host reads. */
#include <inttypes.h>
#include <string.h>

#include "container/hash.h"
#include "driver/anedump/dump.h"
#include "hw/access.h"
#include "support/file.h"

/* A hash so far. The tiles of a layer mostly read the same bytes, which count once. */
struct digest {
    uint64_t value;
    int64_t last_start, last_end; /* 0 until it has had some bytes */
};

struct hasher {
    struct dump *dump;
    const struct input_file *file;
    uint8_t *block;
};

static bool add_bytes(const struct hasher *h, struct digest *digest, int64_t start, int64_t end)
{
    if (start >= end || (start == digest->last_start && end == digest->last_end))
        return true;
    digest->last_start = start;
    digest->last_end = end;
    for (int64_t at = start; at < end; at += MIB) {
        size_t size = (size_t)min64(MIB, end - at);
        int error = file_read_at(h->file->fd, h->block, size, at);
        if (error)
            return input_error(h->file, "cannot read the weights: %s", strerror(error));
        digest->value = XXH3_64bits_withSeed(h->block, size, digest->value);
    }
    return true;
}

static bool add_region(const struct hasher *h, struct digest *digest, const struct program *program,
                       struct region region)
{
    int64_t end = min64(region_end(&region), program->constant_bytes);
    return region.base < 0 || region.base >= end ||
           add_bytes(h, digest, program->constants_offset + region.base,
                     program->constants_offset + end);
}

static bool add_task(const struct hasher *h, struct digest *digest, const struct program *program,
                     const struct task *task)
{
    for (enum port_index port = 0; port < PORT_COUNT; port++)
        if (task->ports[port].dma.bound && task->ports[port].dma.slot == SLOT_CONSTANTS &&
            !add_region(h, digest, program, port_memory_region(task, port)))
            return false;
    return !task->kernel.bound || task->kernel.slot != SLOT_CONSTANTS ||
           add_region(h, digest, program, kernel_region(task));
}

static void list(struct dump *dump, const char *kind, const char *name, const struct digest *digest)
{
    if (digest->last_end)
        PUSH(dump->arena, dump->hashes, dump->hash_count,
             (struct weight_hash){kind, name,
                                  arena_printf(dump->arena, "%016" PRIx64, digest->value)});
}

bool hash_weights(struct dump *dump, const struct input_file *file)
{
    const struct model *model = dump->model;
    const struct entry *entry = model_main(model);
    const struct hasher h = {dump, file, NEW_ARRAY(dump->arena, uint8_t, MIB)};
    dump->hashed = true;
    for (const struct lookup *l = entry->lookups; l < entry->lookups + entry->lookup_count; l++) {
        struct digest table = {0};
        if (!add_bytes(&h, &table, l->table_offset, l->table_offset + 2 * l->table_elements))
            return false;
        list(dump, "table", l->name, &table);
    }
    struct digest *layers = NEW_ARRAY(dump->arena, struct digest, model->layer_count);
    for (size_t p = 0; p < model_program_count(model); p++) {
        const struct program *program = model_program(model, p);
        for (size_t i = 0; i < program->stream.task_count; i++) {
            struct digest alone = {0};
            struct digest *digest = program->origins ? &layers[program->origins[i].layer] : &alone;
            if (!add_task(&h, digest, program, &dump->tasks[p][i]))
                return false;
            if (!program->origins)
                list(dump, "task", arena_printf(dump->arena, "%zu", i), &alone);
        }
    }
    for (size_t i = 0; i < model->layer_count; i++)
        list(dump, "layer", model->layer_names[i], &layers[i]);
    return true;
}
