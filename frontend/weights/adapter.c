/* Reads adapter_config.json and the adapter's tensors, and pairs each LoRA's two matrices with the
 * weight that they update. store_node adds their product to it. */
#include "frontend/weights/adapter.h"

#include <math.h>
#include <string.h>

#include "frontend/json.h"
#include "frontend/weights/safetensors_header.h"
#include "frontend/weights/store.h"
#include "support/path.h"

#define ADAPTER_CONFIG "adapter_config.json"
#define MERGE_IT "merge the adapter into its base model first, with peft's merge_and_unload()"

enum { DEFAULT_RANK = 8, DEFAULT_ALPHA = 8 }; /* peft's */

bool folder_has_adapter(struct arena *arena, const char *folder)
{
    return path_exists(path_join(arena, folder, ADAPTER_CONFIG));
}

bool adapter_is_alone(struct graph_reader *r, const char *folder, const struct loc *loc)
{
    return diag_error(r->diag, loc, "'%s' holds only an adapter, such as a LoRA; " MERGE_IT,
                      folder);
}

/* `words` has a space before and after each. */
static bool is_among(struct arena *arena, const char *word, const char *words)
{
    return word && strstr(words, arena_printf(arena, " %s ", word));
}

/* peft gains variants of LoRA often, so a setting that is not known here has to be off. */
static bool is_plain(struct arena *arena, const char *key, const json_t *value)
{
    /* What we read, what only matters in training, and what the stored tensors show as well. */
    static const char harmless[] =
        " r lora_alpha use_rslora lora_dropout inference_mode task_type auto_mapping revision "
        "base_model_name_or_path peft_version runtime_config megatron_core qalora_group_size "
        "eva_config target_modules exclude_modules layers_to_transform layers_pattern ";
    const char *text = json_to_text(value);
    if (strcmp(key, "peft_type") == 0)
        return is_among(arena, text, " LORA ");
    if (strcmp(key, "init_lora_weights") == 0) /* the others change the base model's weights too */
        return json_is_boolean(value) || is_among(arena, text, " gaussian eva orthogonal ");
    if (json_is_array(value) || json_is_object(value))
        return is_among(arena, key, harmless) ||
               json_array_size(value) + json_object_size(value) == 0;
    return is_among(arena, key, harmless) || json_is_null(value) || json_is_false(value) ||
           is_among(arena, text, " none ");
}

static bool refuse_setting(struct graph_reader *r, const struct document *config, const char *key)
{
    const char *text = json_to_text(json_object_get(config->root, key));
    struct loc loc = document_place(config, &(struct setting){.key = key});
    return diag_error(r->diag, &loc,
                      "the adapter's '%s'%s%s is not supported, only a plain LoRA; " MERGE_IT, key,
                      text ? " of " : "", text ? text : "");
}

static bool read_config(struct graph_reader *r, const char *path, int64_t *rank, double *scale)
{
    struct document config;
    if (!document_read(r, r->arena, path, NULL, &config))
        return false;
    json_t *root = config.root;
    if (!is_plain(r->arena, "peft_type", json_object_get(root, "peft_type")))
        return refuse_setting(r, &config, "peft_type");
    for (void *at = json_object_iter(root); at; at = json_object_iter_next(root, at))
        if (!is_plain(r->arena, json_object_iter_key(at), json_object_iter_value(at)))
            return refuse_setting(r, &config, json_object_iter_key(at));

    const json_t *given_rank = json_object_get(root, "r");
    const json_t *given_alpha = json_object_get(root, "lora_alpha");
    const json_t *stabilised = json_object_get(root, "use_rslora");
    double alpha = DEFAULT_ALPHA;
    *rank = DEFAULT_RANK;
    if (given_rank && (!json_to_integer(given_rank, rank) || *rank < 1))
        return refuse_setting(r, &config, "r");
    if (given_alpha && !json_to_number(given_alpha, &alpha))
        return refuse_setting(r, &config, "lora_alpha");
    if (stabilised && !json_is_boolean(stabilised) && !json_is_null(stabilised))
        return refuse_setting(r, &config, "use_rslora");
    *scale = alpha / (json_is_true(stabilised) ? sqrt((double)*rank) : (double)*rank);
    return true;
}

static bool is_matrix(const struct stored_tensor *tensor, int64_t rows, int64_t columns)
{
    return tensor && tensor->rank == 2 && tensor->dims[0] == rows && tensor->dims[1] == columns;
}

/* `tensor` is either matrix of a LoRA. */
static bool attach(struct graph_reader *r, const struct weight_store *adapter,
                   const struct stored_tensor *tensor, int64_t rank, double scale)
{
    static const char wrapper[] = "base_model.model.";
    const char *name = tensor->source.name;
    const struct loc loc = {.file = adapter->path};
    if (!ends_with(name, ".lora_A.weight") && !ends_with(name, ".lora_B.weight"))
        return diag_error(r->diag, &loc,
                          "the adapter's tensor '%s' is not of a LoRA on a linear layer; " MERGE_IT,
                          name);
    char *layer =
        arena_printf(r->arena, "%.*s", (int)(strlen(name) - strlen(".lora_A.weight")), name);
    const char *own = layer + (strncmp(layer, wrapper, strlen(wrapper)) ? 0 : strlen(wrapper));
    struct stored_tensor *base = store_find(r, arena_printf(r->arena, "%s.weight", own));
    /* A head that is stored in place of the embedding serves as both, and only one is adapted. */
    if (!base || (ends_with(own, "lm_head") && !store_find(r, "model.embed_tokens.weight")))
        return diag_error(
            r->diag, &loc,
            "the adapter updates '%s', which has no weight of its own in '%s'; " MERGE_IT, own,
            r->store->path);
    base->update.down =
        names_get(&adapter->by_name, arena_printf(r->arena, "%s.lora_A.weight", layer));
    base->update.up =
        names_get(&adapter->by_name, arena_printf(r->arena, "%s.lora_B.weight", layer));
    base->update.scale = scale;
    return (base->rank == 2 && is_matrix(base->update.down, rank, base->dims[1]) &&
            is_matrix(base->update.up, base->dims[0], rank)) ||
           diag_error(r->diag, &loc,
                      "the adapter's lora_A and lora_B do not make an update of rank %lld to '%s'; "
                      "is it for another model?",
                      (long long)rank, base->source.name);
}

bool adapter_attach(struct graph_reader *r, const char *folder)
{
    int64_t rank = 0;
    double scale = 0;
    if (!folder_has_adapter(r->arena, folder))
        return true;
    if (!read_config(r, path_join(r->arena, folder, ADAPTER_CONFIG), &rank, &scale))
        return false;
    if (r->store->absent)
        return true; /* no shape depends on it */
    const char *path = path_join(r->arena, folder, ADAPTER_WEIGHTS);
    if (!path_exists(path))
        return diag_error(r->diag, IN_FILE(folder),
                          "it has " ADAPTER_CONFIG " but no " ADAPTER_WEIGHTS "; " MERGE_IT);

    struct weight_store *own = r->store, *adapter = store_create(r->arena, own->source, path);
    r->store = adapter;
    bool attached = safetensors_read(r, adapter->path, NULL, NULL);
    r->store = own;
    for (size_t i = 0; attached && i < adapter->count; i++)
        attached = attach(r, adapter, adapter->tensors[i], rank, scale);
    return attached;
}
