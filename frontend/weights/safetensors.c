/* Finds the files that hold a model's weights, as Hugging Face lays them out. */
#include "frontend/weights/safetensors.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

#include "frontend/json.h"
#include "frontend/nodes.h"
#include "frontend/weights/adapter.h"
#include "frontend/weights/safetensors_header.h"
#include "frontend/weights/store.h"
#include "support/path.h"
#include "support/text_file.h"

/* Marks the store absent if it may be, and the file was not downloaded. */
static bool goes_without(struct graph_reader *r, const char *path, bool may_be_absent)
{
    r->store->absent = may_be_absent && (!path_exists(path) || is_lfs_pointer(path));
    return r->store->absent;
}

static bool open_shards(struct graph_reader *r, const struct document *document, bool may_be_absent)
{
    const struct setting map_key = {.key = "weight_map"};
    json_t *map = json_object_get(document->root, map_key.key);
    if (!json_is_object(map))
        return diag_error(r->diag, IN_FILE(document->path),
                          "not a shard index: it has no 'weight_map'");
    struct names index = {.arena = r->arena}, seen = {.arena = r->arena};
    const char **shards = NULL;
    size_t shard_count = 0;
    for (void *at = json_object_iter(map); at; at = json_object_iter_next(map, at)) {
        const char *name = json_object_iter_key(at);
        char *file = (char *)json_to_text(json_object_iter_value(at));
        if (!file || strchr(file, '/')) {
            struct loc loc = document_place(document, &(struct setting){&map_key, name});
            return diag_error(r->diag, &loc, "a shard must be a file beside its index");
        }
        names_set(&index, name, file);
        if (names_get(&seen, file))
            continue;
        names_set(&seen, file, file);
        char *path = path_beside(r->arena, document->path, file);
        PUSH(r->arena, shards, shard_count, path);
        if (goes_without(r, path, may_be_absent))
            return true;
        if (!path_exists(path)) {
            struct loc loc = document_place(document, &(struct setting){&map_key, name});
            return diag_error(r->diag, &loc, "shard '%s' is missing", path);
        }
    }
    for (size_t i = 0; i < shard_count; i++)
        if (!safetensors_read(r, shards[i], &index, IN_FILE(document->path)))
            return false;
    for (void *at = json_object_iter(map); at; at = json_object_iter_next(map, at)) {
        const char *name = json_object_iter_key(at);
        if (store_find(r, name))
            continue;
        struct loc loc = document_place(document, &(struct setting){&map_key, name});
        return diag_error(r->diag, &loc, "tensor '%s' is not in its shard '%s'", name,
                          (char *)names_get(&index, name));
    }
    return true;
}

static bool open_file(struct graph_reader *r, const char *path, bool may_be_absent,
                      const struct loc *loc)
{
    if (goes_without(r, path, may_be_absent))
        return true;
    if (!path_has_suffix(path, ".json") || is_lfs_pointer(path))
        return safetensors_read(r, path, NULL, loc);
    struct arena *scratch = arena_child(r->arena);
    struct document index;
    bool done =
        document_read(r, scratch, path, loc, &index) && open_shards(r, &index, may_be_absent);
    arena_destroy(scratch);
    return done;
}

static void close_folder(void *folder)
{
    (void)closedir(folder);
}

/* The folder's files with that ending, hidden ones and an adapter's aside, in order of name. */
static const char **list_files(struct arena *arena, DIR *folder, const char *suffix, size_t *count)
{
    const char **names = NULL;
    *count = 0;
    rewinddir(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_name[0] == '.' || !path_has_suffix(entry->d_name, suffix) ||
            strcmp(entry->d_name, ADAPTER_WEIGHTS) == 0)
            continue;
        const char *name = arena_strdup(arena, entry->d_name);
        PUSH(arena, names, *count, name);
        for (size_t i = *count - 1; i && strcmp(names[i - 1], name) > 0; i--) {
            names[i] = names[i - 1];
            names[i - 1] = name;
        }
    }
    return names;
}

static bool explain_no_weights(struct graph_reader *r, const char *path, DIR *folder,
                               const struct loc *loc)
{
    static const char *const others[][2] = {
        {".gguf", "GGUF files are not supported; compile the original checkpoint with --quantize"},
        {".bin", "PyTorch pickles must be saved as safetensors first"},
        {".pth", "PyTorch pickles must be saved as safetensors first"}};
    if (folder_has_adapter(r->arena, path) &&
        !path_exists(path_join(r->arena, path, "pytorch_model.bin")))
        return adapter_is_alone(r, path, loc);
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        size_t count;
        const char **names = list_files(r->arena, folder, others[i][0], &count);
        if (count)
            return diag_error(r->diag, loc, "'%s' has no .safetensors file, only '%s': %s", path,
                              names[0], others[i][1]);
    }
    return diag_error(r->diag, loc, "'%s' has no weights: no model.safetensors and no shards",
                      path);
}

static bool open_folder(struct graph_reader *r, const char *path, bool may_be_absent,
                        const struct loc *loc)
{
    static const char *const usual[] = {"model.safetensors", "model.safetensors.index.json"};
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        if (path_exists(path_join(r->arena, path, usual[i])))
            return open_file(r, path_join(r->arena, path, usual[i]), may_be_absent, loc);

    /* Other files beside a lone config.json may have nothing to do with it. */
    r->store->absent = may_be_absent;
    if (may_be_absent)
        return true;
    DIR *folder = opendir(path);
    if (!folder)
        return diag_error(r->diag, loc, "cannot read '%s': %s", path, strerror(errno));
    arena_defer(r->arena, close_folder, folder);
    size_t count;
    const char **names = list_files(r->arena, folder, ".safetensors.index.json", &count);
    if (count > 1)
        return diag_error(r->diag, loc, "'%s' has both '%s' and '%s'; name one of them", path,
                          names[0], names[1]);
    if (!count)
        names = list_files(r->arena, folder, ".safetensors", &count);
    if (!count)
        return explain_no_weights(r, path, folder, loc);
    for (size_t i = 0; i < count; i++)
        if (!open_file(r, path_join(r->arena, path, names[i]), false, loc))
            return false;
    return true;
}

static bool list_tensors(struct graph_reader *r, const char *path, bool may_be_absent,
                         const struct loc *loc)
{
    return path_is_folder(path) ? open_folder(r, path, may_be_absent, loc)
                                : open_file(r, path, may_be_absent, loc);
}

static struct node *load_tensor(struct graph_reader *r, const struct stored_tensor *tensor,
                                const struct loc *loc)
{
    struct shape shape = {0};
    if (!tensor->readable)
        diag_error(r->diag, loc,
                   "tensor '%s' has type %s, which is not supported; quantised weights must be "
                   "converted to F16, BF16 or F32",
                   tensor->source.name, tensor->type);
    else if (reader_shape(r, tensor->source.name, tensor->dims, tensor->rank, &shape, loc))
        return reader_constant(r, &tensor->source, shape, loc);
    return NULL;
}

const struct weight_source safetensors_source = {list_tensors, load_tensor};
