/* An ML Program as protobuf-c messages, all of them in the arena. Parameters are written as
 * coremltools writes them: each is a `const` operation, which arguments name. */
#include "codegen/coreml/mil.h"

#include <string.h>

#include "codegen/weights/round.h"
#include "ir/constant/codes.h"
#include "schema.pb-c.h"
#include "support/fp16.h"

enum {
    /* Specification versions, each with its set of operations. */
    MACOS_14 = 8,
    MACOS_15 = 9, /* the first with state, several functions, and scales on a palette */
    ARRAY_FP16 = 0x10010,
    ARRAY_INT32 = 0x20020,
    LONGEST_NAME = 120,
    PALETTE_DIVISOR = 128, /* keeps the scales of small weights normal */
};

struct mil_private {
    struct names *taken;
    struct names constants; /* by their text, so that each is written once */
    Ml__Description description;
    Ml__Function function;
    Ml__Block block;
};

/* A new message. protobuf-c wants strings and arrays that are not const, but only reads them. */
#define MESSAGE(m, Name, name) ((Ml__##Name *)new_message(m, &ml__##name##__descriptor))
#define APPEND(m, message, field, item)                                                            \
    PUSH((m)->arena, (message)->field, (message)->n_##field, item)

static void *new_message(const struct mil *m, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = arena_array(m->arena, 1, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

static bool is_reserved(const char *name)
{
    static const char *const words[] = {
        "any",  "bool",  "program", "func",  "tensor", "list",   "dict",   "tuple",
        "true", "false", "string",  "state", "bf16",   "fp16",   "fp32",   "fp64",
        "int8", "int16", "int32",   "int64", "uint8",  "uint16", "uint32", "uint64",
    };
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcmp(name, words[i]) == 0)
            return true;
    return false;
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static char *allowed_stem(const struct names *taken, const char *wanted)
{
    char *stem =
        arena_printf(taken->arena, "%s%.*s", is_letter(*wanted) ? "" : "v", LONGEST_NAME, wanted);
    for (char *c = stem; *c; c++)
        if (!is_letter(*c) && (*c < '0' || *c > '9'))
            *c = '_';
    return stem;
}

bool mil_name_is_free(const struct names *taken, const char *name)
{
    return strcmp(allowed_stem(taken, name), name) == 0 && !is_reserved(name) &&
           !names_get(taken, name);
}

const char *mil_claim_name(struct names *taken, const char *wanted)
{
    char *stem = allowed_stem(taken, wanted);
    /* Each name keeps the count of its numbered variants. */
    size_t *variants = names_get(taken, stem);
    if (!variants) {
        variants = NEW(taken->arena, size_t);
        names_set(taken, stem, variants);
        if (!is_reserved(stem))
            return stem;
    }
    const char *name;
    do
        name = arena_printf(taken->arena, "%s_%zu", stem, ++*variants);
    while (names_get(taken, name));
    names_set(taken, name, NEW(taken->arena, size_t));
    return name;
}

struct mil *mil_create(struct arena *arena, struct names *taken)
{
    struct mil *m = NEW(arena, struct mil);
    *m = (struct mil){arena, "", .weights = weight_pool_create(arena),
                      .file_bytes = BLOB_HEADER_BYTES};
    m->private = NEW(arena, struct mil_private);
    *m->private = (struct mil_private){
        taken, {.arena = arena}, ML__DESCRIPTION__INIT, ML__FUNCTION__INIT, ML__BLOCK__INIT};
    return m;
}

static Ml__Type *tensor_type(const struct mil *m, enum mil_element element, struct shape shape)
{
    Ml__Type *type = MESSAGE(m, Type, type);
    type->tensor = MESSAGE(m, TensorType, tensor_type);
    type->tensor->element = (int32_t)element;
    type->tensor->rank = shape.rank;
    for (int axis = 0; axis < shape.rank; axis++) {
        Ml__Dimension *dimension = MESSAGE(m, Dimension, dimension);
        dimension->constant = MESSAGE(m, Size, size);
        dimension->constant->size = (uint64_t)shape.dim[axis];
        APPEND(m, type->tensor, dimensions, dimension);
    }
    return type;
}

static Ml__Variable *variable(const struct mil *m, struct mil_value value)
{
    Ml__Variable *result = MESSAGE(m, Variable, variable);
    result->name = (char *)value.name;
    result->type = tensor_type(m, value.element, value.shape);
    return result;
}

static Ml__Feature *feature(const struct mil *m, struct mil_value value)
{
    Ml__Array *array = MESSAGE(m, Array, array);
    array->element = value.element == MIL_FP16 ? ARRAY_FP16 : ARRAY_INT32;
    for (int axis = 0; axis < value.shape.rank; axis++)
        APPEND(m, array, shape, value.shape.dim[axis]);
    Ml__Feature *result = MESSAGE(m, Feature, feature);
    result->name = (char *)value.name;
    result->type = MESSAGE(m, FeatureType, feature_type);
    result->type->array = array;
    return result;
}

struct mil_value mil_input(struct mil *m, const char *name, enum mil_element element,
                           struct shape shape)
{
    struct mil_value value = {name, element, shape};
    APPEND(m, &m->private->description, inputs, feature(m, value));
    APPEND(m, &m->private->function, inputs, variable(m, value));
    return value;
}

struct mil_value mil_state(struct mil *m, const char *name, struct shape shape)
{
    struct mil_value value = {name, MIL_FP16, shape};
    Ml__Feature *outside = feature(m, value);
    outside->type->state = MESSAGE(m, StateArray, state_array);
    outside->type->state->array = outside->type->array;
    outside->type->array = NULL;
    m->states[m->private->description.n_states] = name;
    APPEND(m, &m->private->description, states, outside);

    Ml__Variable *inside = variable(m, value);
    Ml__StateType *state = MESSAGE(m, StateType, state_type);
    state->wrapped = inside->type;
    inside->type = MESSAGE(m, Type, type);
    inside->type->state = state;
    APPEND(m, &m->private->function, inputs, inside);
    return value;
}

static Ml__Value *immediate(const struct mil *m, enum mil_element element, struct shape shape,
                            Ml__Tensor *tensor)
{
    Ml__Value *value = MESSAGE(m, Value, value);
    value->type = tensor_type(m, element, shape);
    value->immediate = MESSAGE(m, Immediate, immediate);
    value->immediate->tensor = tensor;
    return value;
}

static Ml__Tensor *string_tensor(const struct mil *m, const char *string)
{
    Ml__Tensor *tensor = MESSAGE(m, Tensor, tensor);
    tensor->strings = MESSAGE(m, Strings, strings);
    APPEND(m, tensor->strings, values, (char *)string);
    return tensor;
}

static void add_attribute(const struct mil *m, Ml__Operation *operation, const char *key,
                          Ml__Value *value)
{
    Ml__ValueEntry *entry = MESSAGE(m, ValueEntry, value_entry);
    entry->key = (char *)key;
    entry->value = value;
    APPEND(m, operation, attributes, entry);
}

static const char *fresh_name(const struct mil *m, const char *type)
{
    return mil_claim_name(m->private->taken, arena_printf(m->arena, "%s_%s", m->layer, type));
}

/* Without a result, which the caller adds if there is one. */
static Ml__Operation *add_operation(struct mil *m, const char *type, const char *name,
                                    const struct mil_argument *arguments)
{
    Ml__Operation *operation = MESSAGE(m, Operation, operation);
    operation->type = (char *)type;
    Ml__ArgumentEntry *entry = NULL;
    for (const struct mil_argument *argument = arguments; argument && argument->key; argument++) {
        if (!entry || strcmp(entry->key, argument->key) != 0) {
            entry = MESSAGE(m, ArgumentEntry, argument_entry);
            entry->key = (char *)argument->key;
            entry->value = MESSAGE(m, Argument, argument);
            APPEND(m, operation, inputs, entry);
        }
        Ml__Binding *binding = MESSAGE(m, Binding, binding);
        binding->name = (char *)argument->value.name;
        APPEND(m, entry->value, bindings, binding);
    }
    add_attribute(m, operation, "name",
                  immediate(m, MIL_STRING, (struct shape){0}, string_tensor(m, name)));
    APPEND(m, &m->private->block, operations, operation);
    m->operation_count += arguments != NULL;
    return operation;
}

static void define(struct mil *m, struct mil_value result, const char *type,
                   const struct mil_argument *arguments, Ml__Value *constant)
{
    Ml__Operation *operation = add_operation(m, type, result.name, arguments);
    APPEND(m, operation, outputs, variable(m, result));
    if (constant)
        add_attribute(m, operation, "val", constant);
}

struct mil_value mil_operation(struct mil *m, const char *type, struct shape shape,
                               const struct mil_argument *arguments)
{
    struct mil_value result = {fresh_name(m, type), arguments->value.element, shape};
    define(m, result, type, arguments, NULL);
    return result;
}

struct mil_value mil_reshape(struct mil *m, struct mil_value x, struct shape shape)
{
    if (shape_equal(x.shape, shape))
        return x;
    return MIL(m, "reshape", shape, {"x", x}, {"shape", mil_ints(m, shape.dim, shape.rank)});
}

struct mil_value mil_to_half(struct mil *m, struct mil_value x)
{
    struct mil_value result = {fresh_name(m, "cast"), MIL_FP16, x.shape};
    define(m, result, "cast",
           (const struct mil_argument[]){{"x", x}, {"dtype", mil_string(m, "fp16")}, {0}}, NULL);
    return result;
}

void mil_write_state(struct mil *m, struct mil_value state, struct mil_value value)
{
    add_operation(m, "write_state", fresh_name(m, "write_state"),
                  (const struct mil_argument[]){{"input", state}, {"data", value}, {0}});
}

void mil_output(struct mil *m, const char *name, struct mil_value value, struct shape shape)
{
    struct mil_value result = {name, value.element, shape};
    struct mil_value sizes = mil_ints(m, shape.dim, shape.rank);
    define(m, result, "reshape", (const struct mil_argument[]){{"x", value}, {"shape", sizes}, {0}},
           NULL);
    APPEND(m, &m->private->description, outputs, feature(m, result));
    APPEND(m, &m->private->block, outputs, (char *)name);
    m->output_count++;
}

/* `spelling` tells it from every other constant. */
static struct mil_value parameter(struct mil *m, const char *spelling, enum mil_element element,
                                  struct shape shape, Ml__Tensor *tensor)
{
    struct mil_value *value = names_get(&m->private->constants, spelling);
    if (!value) {
        value = NEW(m->arena, struct mil_value);
        *value = (struct mil_value){mil_claim_name(m->private->taken, spelling), element, shape};
        define(m, *value, "const", NULL, immediate(m, element, shape, tensor));
        names_set(&m->private->constants, spelling, value);
    }
    return *value;
}

static struct mil_value integers(struct mil *m, const int64_t *values, struct shape shape)
{
    Ml__Tensor *tensor = MESSAGE(m, Tensor, tensor);
    struct text spelling = {.arena = m->arena};
    tensor->ints = MESSAGE(m, Ints, ints);
    text_printf(&spelling, "%s", shape.rank ? "ints" : "int");
    for (int64_t i = 0; i < shape_elements(shape); i++) {
        APPEND(m, tensor->ints, values, (int32_t)values[i]);
        text_printf(&spelling, "_%lld", (long long)values[i]);
    }
    return parameter(m, spelling.data, MIL_INT32, shape, tensor);
}

struct mil_value mil_int(struct mil *m, int64_t value)
{
    return integers(m, &value, (struct shape){0});
}

struct mil_value mil_ints(struct mil *m, const int64_t *values, int count)
{
    return integers(m, values, (struct shape){1, {count}});
}

static struct mil_value booleans(struct mil *m, bool value, struct shape shape)
{
    Ml__Tensor *tensor = MESSAGE(m, Tensor, tensor);
    tensor->bools = MESSAGE(m, Bools, bools);
    for (int64_t i = 0; i < shape_elements(shape); i++)
        APPEND(m, tensor->bools, values, value);
    const char *spelling =
        arena_printf(m->arena, "%s_%lld", value ? "true" : "false", (long long)shape.dim[0]);
    return parameter(m, spelling, MIL_BOOL, shape, tensor);
}

struct mil_value mil_bool(struct mil *m, bool value)
{
    return booleans(m, value, (struct shape){0});
}

struct mil_value mil_falses(struct mil *m, int count)
{
    return booleans(m, false, (struct shape){1, {count}});
}

struct mil_value mil_half(struct mil *m, double value)
{
    uint16_t half = fp16_from_float((float)fp16_saturate(value));
    Ml__Tensor *tensor = MESSAGE(m, Tensor, tensor);
    tensor->bytes = MESSAGE(m, Bytes, bytes);
    tensor->bytes->values = (ProtobufCBinaryData){2, arena_copy(m->arena, &half, 2)};
    return parameter(m, arena_printf(m->arena, "half_%04x", half), MIL_FP16, (struct shape){0},
                     tensor);
}

struct mil_value mil_string(struct mil *m, const char *value)
{
    return parameter(m, arena_printf(m->arena, "string_%s", value), MIL_STRING, (struct shape){0},
                     string_tensor(m, value));
}

/* Returns the offset of its data. `layer` is named if the weight is compressed. */
static int64_t store_weight(struct mil *m, const struct weight_key *key, const char *layer)
{
    struct mil *file = m->lender ? m->lender : m;
    for (size_t i = 0; m->lender && i < file->blob_count; i++)
        if (weight_key_equal(&file->blobs[i].weight->key, key))
            return file->blobs[i].offset;
    struct blob blob = {weight_pool_get(file->weights, key), file->file_bytes + BLOB_HEADER_BYTES};
    PUSH(m->arena, file->blobs, file->blob_count, blob);
    if (key->kind == WEIGHT_CODES)
        PUSH(m->arena, file->rounded, file->rounded_count,
             (struct rounded_layer){layer, blob.weight});
    file->file_bytes = align_up(blob.offset + blob.weight->bytes, BLOB_HEADER_BYTES);
    return blob.offset;
}

/* `offset` is that of the data, and the reference is to its header. */
static Ml__Value *in_weight_file(const struct mil *m, enum mil_element element, struct shape shape,
                                 int64_t offset)
{
    Ml__Value *value = MESSAGE(m, Value, value);
    value->type = tensor_type(m, element, shape);
    value->blob = MESSAGE(m, BlobReference, blob_reference);
    value->blob->file = "@model_path/weights/weight.bin";
    value->blob->offset = (uint64_t)(offset - BLOB_HEADER_BYTES);
    return value;
}

struct mil_value mil_weight(struct mil *m, const struct node *node, struct shape shape)
{
    int64_t offset = store_weight(m, &(struct weight_key){WEIGHT_IMAGE, .values = node}, NULL);
    struct mil_value result = {fresh_name(m, "weight"), MIL_FP16, shape};
    define(m, result, "const", NULL, in_weight_file(m, MIL_FP16, shape, offset));
    return result;
}

/* An operation that expands constants has them in its arguments, not by name. */
static void bind(const struct mil *m, Ml__Operation *operation, const char *key, const char *name,
                 Ml__Value *value)
{
    Ml__ArgumentEntry *entry = MESSAGE(m, ArgumentEntry, argument_entry);
    Ml__Binding *binding = MESSAGE(m, Binding, binding);
    entry->key = (char *)key;
    entry->value = MESSAGE(m, Argument, argument);
    binding->name = name ? (char *)name : binding->name;
    binding->value = value;
    APPEND(m, entry->value, bindings, binding);
    APPEND(m, operation, inputs, entry);
}

static Ml__Operation *add_expansion(struct mil *m, const char *type, struct mil_value result)
{
    Ml__Operation *operation = add_operation(m, type, result.name, NULL);
    APPEND(m, operation, outputs, variable(m, result));
    return operation;
}

/* One table for all of a weight of rank 4. Its levels are divided by the scales' `factor`. */
static Ml__Value *palette(const struct mil *m, double factor, bool even)
{
    uint16_t *entries = NEW_ARRAY(m->arena, uint16_t, PALETTE_ENTRIES);
    for (int code = 0; code < PALETTE_ENTRIES; code++)
        entries[code] = fp16_from_float((float)(palette_level(code, even) / factor));
    Ml__Tensor *tensor = MESSAGE(m, Tensor, tensor);
    tensor->bytes = MESSAGE(m, Bytes, bytes);
    tensor->bytes->values = (ProtobufCBinaryData){2 * PALETTE_ENTRIES, (uint8_t *)entries};
    return immediate(m, MIL_FP16, (struct shape){6, {1, 1, 1, 1, PALETTE_ENTRIES, 1}}, tensor);
}

struct mil_value mil_compressed_weight(struct mil *m, const struct node *node, struct shape shape)
{
    enum weight_format format = (enum weight_format)node->attrs.storage;
    bool has_palette = format != WEIGHT_INT8;
    struct weight_key key = {
        WEIGHT_CODES, node->inputs[1],
        .layout = {shape.dim[0], shape_span(shape, 1, shape.rank), 1, 1, .format = format},
        .factor = has_palette ? PALETTE_DIVISOR : 1};
    int64_t offset = store_weight(m, &key, node->layer->name);

    Ml__Value *codes = in_weight_file(m, has_palette ? MIL_UINT4 : MIL_INT8, shape, offset);
    struct mil_value levels = {NULL, MIL_FP16, shape};
    if (has_palette) {
        levels.name = fresh_name(m, "levels");
        Ml__Operation *lookup = add_expansion(m, "constexpr_lut_to_dense", levels);
        bind(m, lookup, "indices", NULL, codes);
        bind(m, lookup, "lut", NULL,
             palette(m, key.factor, row_code_bits(m->arena, key.values) > 0));
    }
    struct mil_value result = {fresh_name(m, "weight"), MIL_FP16, shape};
    Ml__Operation *scaling = add_expansion(m, "constexpr_blockwise_shift_scale", result);
    bind(m, scaling, "data", levels.name, has_palette ? NULL : codes);
    bind(m, scaling, "scale", NULL,
         in_weight_file(m, MIL_FP16, (struct shape){4, {shape.dim[0], 1, 1, 1}},
                        offset + weight_scales_offset(&key)));
    return result;
}

static void add_metadata(const struct mil *m, Ml__Metadata *metadata, const char *key,
                         const char *value)
{
    Ml__TextEntry *entry = MESSAGE(m, TextEntry, text_entry);
    entry->key = (char *)key;
    entry->value = (char *)value;
    APPEND(m, metadata, entries, entry);
}

static void add_function(const struct mil *m, Ml__Model *model, const char *name, bool is_listed)
{
    Ml__Function *function = arena_copy(m->arena, &m->private->function, sizeof *function);
    Ml__BlockEntry *block = MESSAGE(m, BlockEntry, block_entry);
    block->key = function->opset = model->specification_version == MACOS_15 ? "CoreML8" : "CoreML7";
    block->value = &m->private->block;
    APPEND(m, function, blocks, block);
    Ml__FunctionEntry *entry = MESSAGE(m, FunctionEntry, function_entry);
    entry->key = (char *)name;
    entry->value = function;
    APPEND(m, model->program, functions, entry);
    if (!is_listed)
        return;
    const Ml__Description *own = &m->private->description;
    Ml__FunctionDescription *listed = MESSAGE(m, FunctionDescription, function_description);
    *listed = (Ml__FunctionDescription){listed->base,   (char *)name, own->n_inputs, own->inputs,
                                        own->n_outputs, own->outputs, own->n_states, own->states};
    APPEND(m, model->description, functions, listed);
}

uint8_t *mil_serialise(const struct mil *m, const struct mil *prefill, const char *summary,
                       const char *host, size_t *bytes)
{
    /* Core ML's validator refuses a model that lists functions and has features of its own too. */
    Ml__Description description = m->private->description;
    if (prefill) {
        description = (Ml__Description)ML__DESCRIPTION__INIT;
        description.default_function = "main";
    }
    description.metadata = MESSAGE(m, Metadata, metadata);
    description.metadata->summary = (char *)summary;
    add_metadata(m, description.metadata, "anecc.version", ANECC_VERSION);
    if (host)
        add_metadata(m, description.metadata, "anecc.decoder", host);

    Ml__Model model = ML__MODEL__INIT;
    model.specification_version =
        description.n_states || prefill || m->rounded_count ? MACOS_15 : MACOS_14;
    model.description = &description;
    model.program = MESSAGE(m, Program, program);
    model.program->version = 1;
    add_function(m, &model, "main", prefill != NULL);
    if (prefill)
        add_function(prefill, &model, "prefill", true);
    uint8_t *packed = NEW_ARRAY(m->arena, uint8_t, ml__model__get_packed_size(&model));
    *bytes = ml__model__pack(&model, packed);
    return packed;
}
