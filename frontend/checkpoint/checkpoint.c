/* A Hugging Face checkpoint: config.json chooses a family, whose .ang program builds the decoder.
 * Nothing here knows a family; what is checked is what holds for all of them. */
#include "frontend/checkpoint/checkpoint.h"

#include <string.h>

#include "frontend/ang/ang.h"
#include "frontend/checkpoint/quantised.h"
#include "frontend/families/families.h"
#include "frontend/json.h"
#include "frontend/weights/adapter.h"
#include "frontend/weights/open.h"
#include "frontend/weights/store.h"
#include "support/path.h"

static bool add_end_tokens(struct graph_reader *r, const struct document *document,
                           const json_t *object, const struct setting *parent)
{
    enum { MAX_END_TOKENS = 256 };
    const struct setting key = {parent, "eos_token_id"};
    const json_t *value = json_object_get(object, key.key);
    struct graph *graph = r->graph;
    size_t count = json_is_array(value) ? json_array_size(value) : value && !json_is_null(value);
    for (size_t i = 0; i < count; i++) {
        int64_t token = 0;
        if (count > MAX_END_TOKENS ||
            !json_to_integer(json_is_array(value) ? json_array_get(value, i) : value, &token)) {
            struct loc loc = document_place(document, &key);
            return diag_error(r->diag, &loc, "'%s' must be a token's number, or a list of up to %d",
                              key.key, MAX_END_TOKENS);
        }
        size_t known = 0;
        while (known < graph->end_token_count && graph->end_tokens[known] != token)
            known++;
        if (known == graph->end_token_count && token >= 0) /* -1 is written for "none" */
            PUSH(r->arena, graph->end_tokens, graph->end_token_count, token);
    }
    return true;
}

static bool read_settings(struct graph_reader *r, const struct document *config, bool *is_quantised)
{
    const struct setting text_key = {.key = "text_config"};
    const json_t *text = json_object_get(config->root, text_key.key);
    if (!check_quantisation(r, config, config->root, NULL, is_quantised) ||
        !check_quantisation(r, config, text, &text_key, is_quantised) ||
        !add_end_tokens(r, config, config->root, NULL) ||
        !add_end_tokens(r, config, text, &text_key))
        return false;
    const char *path = path_beside(r->arena, config->path, "generation_config.json");
    struct document generation;
    return !path_exists(path) || (document_read(r, r->arena, path, NULL, &generation) &&
                                  add_end_tokens(r, &generation, generation.root, NULL));
}

/* Whether a family could describe it. */
static bool looks_like_a_decoder(const json_t *config)
{
    const char *class = json_to_text(json_array_get(json_object_get(config, "architectures"), 0));
    const json_t *text = json_object_get(config, "text_config");
    if (json_is_true(json_object_get(config, "is_encoder_decoder")))
        return false;
    return (class && (strstr(class, "ForCausalLM") || strstr(class, "LMHeadModel"))) ||
           json_object_get(text ? text : config, "num_key_value_heads");
}

static const char *choose_family(struct graph_reader *r, const struct document *config)
{
    if (r->options->family)
        return arena_strdup(r->arena, r->options->family);
    const char *type = json_to_text(json_object_get(config->root, "model_type"));
    struct loc loc = document_place(config, &(struct setting){.key = "model_type"});
    if (!type) {
        diag_error(r->diag, &loc, "no 'model_type' names the model's family");
        return NULL;
    }
    struct text known = {.arena = r->arena};
    for (const struct built_in_file *file = built_in_files; file->name; file++) {
        if (file->is_family && strcmp(file->name, type) == 0)
            return file->path;
        if (file->is_family)
            text_printf(&known, "%s%s", known.length ? ", " : "", file->name);
    }
    diag_error(r->diag, &loc, "model_type '%s' is not a built-in family (%s); %s", type, known.data,
               looks_like_a_decoder(config->root)
                   ? "describe it in an .ang file and give that to --family"
                   : "only decoders are read from checkpoints, so export it to ONNX and compile "
                     "the .onnx file");
    return NULL;
}

/* The folder's weights and adapter, unless the user names other weights. */
static bool open_weights(struct graph_reader *r, const struct document *config, const char *folder,
                         const struct loc *loc)
{
    bool dry_run = r->options->dry_run;
    if (r->store || r->options->weights) {
        if (!r->store && !store_open(r, r->options->weights, dry_run, loc))
            return false;
        if (folder_has_adapter(r->arena, folder) &&
            !path_same_file(r->arena, folder, r->store->path))
            diag_warning(r->diag, IN_FILE(folder),
                         "its adapter is not applied, since the weights are those of '%s'",
                         r->store->path);
        return true;
    }
    const struct setting key = {.key = "transformers_weights"};
    const json_t *named = json_object_get(config->root, key.key);
    if (!named || json_is_null(named))
        return store_open(r, folder, dry_run, loc);
    const char *name = json_to_text(named);
    struct loc place = document_place(config, &key);
    if (!name || *name == '/' || strstr(arena_printf(r->arena, "/%s", name), "/../") ||
        (!ends_with(name, ".safetensors") && !ends_with(name, ".safetensors.index.json")))
        return diag_error(r->diag, &place,
                          "'%s' must name a .safetensors or .safetensors.index.json file inside "
                          "the checkpoint's folder",
                          key.key);
    return store_open(r, path_join(r->arena, folder, name), dry_run, &place) &&
           adapter_attach(r, folder);
}

bool read_checkpoint(struct graph_reader *r, const char *path, const struct loc *loc)
{
    struct document *config = NEW(r->arena, struct document);
    const char *config_path =
        path_is_folder(path) ? path_join(r->arena, path, "config.json") : path;
    const char *folder =
        path_base(config_path) == config_path ? "." : path_beside(r->arena, config_path, "");
    if (folder_has_adapter(r->arena, folder) &&
        (!path_exists(config_path) || ends_with(config_path, "adapter_config.json")) &&
        !path_exists(path_join(r->arena, folder, "config.json")))
        return adapter_is_alone(r, folder, loc);
    if (path_is_folder(path) && !path_exists(config_path)) {
        diag_error(r->diag, loc, "'%s' is not a checkpoint: it has no config.json", path);
        (void)store_open(r, path, false, loc); /* says so, if the folder holds GGUF instead */
        return false;
    }
    bool is_quantised = false;
    if (!document_read(r, r->arena, config_path, loc, config) ||
        !read_settings(r, config, &is_quantised))
        return false;
    const char *family = choose_family(r, config);
    if (!family || !open_weights(r, config, folder, loc) ||
        (is_quantised && !join_codes_and_scales(r)))
        return false;
    r->result->checkpoint = folder;
    r->graph->context = r->context;
    return read_ang_program(r, family, config);
}
