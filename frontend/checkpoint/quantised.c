#include "frontend/checkpoint/quantised.h"

#include <string.h>

#include "frontend/weights/store.h"
#include "ir/evaluate.h"

#define ADVICE "compile the model's original F16, BF16 or F32 weights with --quantize"

static bool has_text(const json_t *object, const char *key, const char *text)
{
    const char *value = json_to_text(json_object_get(object, key));
    return value && strcmp(value, text) == 0;
}

/* The setting of one group of layers that cannot be met, or NULL. */
static const char *unmet_in_group(const json_t *group)
{
    const json_t *weights = json_object_get(group, "weights");
    int64_t bits = 0;
    if (json_object_size(json_object_get(group, "input_activations")) ||
        json_object_size(json_object_get(group, "output_activations")))
        return "quantised activations";
    if (!has_text(weights, "type", "int"))
        return "weights that are not integers";
    if (!json_to_integer(json_object_get(weights, "num_bits"), &bits) || (bits != 4 && bits != 8))
        return "a 'num_bits' other than 4 or 8";
    if (json_is_false(json_object_get(weights, "symmetric")))
        return "zero points";
    if (!has_text(weights, "strategy", "channel") && !has_text(weights, "strategy", "tensor"))
        return "scales by group or block";
    return NULL;
}

static const char *unmet_setting(json_t *settings)
{
    json_t *groups = json_object_get(settings, "config_groups");
    const json_t *sparsity = json_object_get(settings, "sparsity_config");
    for (void *at = json_object_iter(groups); at; at = json_object_iter_next(groups, at))
        if (unmet_in_group(json_object_iter_value(at)))
            return unmet_in_group(json_object_iter_value(at));
    if (json_object_size(json_object_get(settings, "kv_cache_scheme")))
        return "a quantised cache";
    if (json_object_size(json_object_get(settings, "transform_config")))
        return "transforms";
    return json_object_size(sparsity) && !has_text(sparsity, "format", "dense") ? "sparse storage"
                                                                                : NULL;
}

bool check_quantisation(struct graph_reader *r, const struct document *config, const json_t *object,
                        const struct setting *parent, bool *is_quantised)
{
    /* The second is MLX's, and the third an older name of the first. */
    static const char *const keys[] = {"quantization_config", "quantization", "compression_config"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        json_t *settings = json_object_get(object, keys[i]);
        if (!json_object_size(settings))
            continue;
        const char *method = json_to_text(json_object_get(settings, "quant_method"));
        struct loc loc = document_place(config, &(struct setting){parent, keys[i]});
        if (!has_text(settings, "quant_method", "compressed-tensors"))
            return diag_error(
                r->diag, &loc,
                "the checkpoint is quantised ('%s': %s), which is not supported; " ADVICE, keys[i],
                method                             ? method
                : json_object_get(object, keys[1]) ? "MLX"
                                                   : "method not named");
        if (unmet_setting(settings))
            return diag_error(
                r->diag, &loc,
                "the checkpoint is quantised with %s, but only symmetric weights of 4 "
                "or 8 bits by channel are supported; " ADVICE,
                unmet_setting(settings));
        *is_quantised = true;
    }
    return true;
}

static struct stored_tensor *part_of(struct graph_reader *r, const char *layer, const char *name)
{
    return store_find(r, arena_printf(r->arena, "%s.%s", layer, name));
}

static bool is_of_type(const struct stored_tensor *tensor, enum dtype dtype)
{
    return tensor && tensor->readable && tensor->source.dtype == dtype && tensor->rank == 2;
}

/* A row is packed into 32-bit words, lowest bits first, with half the range added to each code.
 * The matrix's own shape is the contents of LAYER.weight_shape. NULL if these do not agree. */
static struct stored_tensor *unpack(struct graph_reader *r, const char *layer)
{
    struct stored_tensor *packed = part_of(r, layer, "weight_packed");
    struct stored_tensor *shape = part_of(r, layer, "weight_shape");
    if (!is_of_type(packed, DTYPE_I32) || !shape || shape->rank != 1 || shape->dims[0] != 2)
        return NULL;
    const struct node *sizes = store_node(r, shape, IN_FILE(shape->source.path));
    const float *size = sizes ? evaluate_constant(r->arena, sizes, r->diag) : NULL;
    if (!size || size[0] != (float)packed->dims[0] || !(size[1] >= 1 && size[1] <= 0x1p24F))
        return NULL;
    int64_t dims[] = {packed->dims[0], (int64_t)size[1]};
    int bits = packed->dims[1] == ceil_div(dims[1], 4) ? 8 : 4;
    if (packed->dims[1] != ceil_div(dims[1] * bits, 32))
        return NULL;

    struct stored_tensor *weight = arena_copy(r->arena, packed, sizeof *packed);
    weight->source.name = arena_printf(r->arena, "%s.weight", layer);
    weight->source.dtype = bits == 8 ? DTYPE_U8 : DTYPE_U4;
    weight->dims = arena_copy(r->arena, dims, sizeof dims);
    weight->codes.row_length = packed->dims[1] * 32 / bits;
    weight->codes.offset = 1 << (bits - 1);
    if (!store_check_name(r, weight->source.name, IN_FILE(packed->source.path)))
        return NULL;
    store_add(r, weight);
    packed->is_part = true;
    return weight;
}

bool join_codes_and_scales(struct graph_reader *r)
{
    static const char suffix[] = ".weight_scale";
    if (r->store->absent)
        diag_warning(r->diag, IN_FILE(r->store->path),
                     "without its weights, a quantised checkpoint is planned as --quantize says");
    for (size_t i = 0; i < r->store->count; i++) {
        struct stored_tensor *scales = r->store->tensors[i];
        const char *name = scales->source.name;
        if (!ends_with(name, suffix))
            continue;
        const char *layer =
            arena_printf(r->arena, "%.*s", (int)(strlen(name) - strlen(suffix)), name);
        struct stored_tensor *weight = part_of(r, layer, "weight");
        if (!is_of_type(weight, DTYPE_I8))
            weight = unpack(r, layer);
        bool by_row = weight && scales->rank == 2 && scales->dims[0] == weight->dims[0];
        if (!weight || scales->rank > 2 || (scales->rank && scales->dims[scales->rank - 1] != 1) ||
            (scales->rank == 2 && scales->dims[0] != 1 && !by_row))
            return diag_error(r->diag, IN_FILE(scales->source.path),
                              "'%s' is not stored as a matrix of 4-bit or 8-bit integers with a "
                              "scale for each row; save the checkpoint with save_compressed=True",
                              layer);
        weight->codes.scales = scales;
    }
    return true;
}
