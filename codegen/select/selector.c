#include "codegen/select/selector.h"

#include <string.h>

#include "codegen/select/axes.h"

void selector_fail(struct selector *s, const char *reason)
{
    if (!s->failed)
        diag_error(s->graph->diag, s->node->layer->loc, "'%s' %s", s->node->layer->name, reason);
    s->failed = true;
}

void step_init(struct step *step, enum task_type type)
{
    *step = (struct step){0};
    task_init(&step->task, type);
}

size_t layer_number(struct selector *s, const struct layer *layer)
{
    struct step_list *list = &s->result->list;
    size_t *number = address_map_get(&s->layer_numbers, layer);
    if (!number) {
        size_t count = list->layer_count;
        number = arena_copy(s->arena, &count, sizeof count);
        address_map_set(&s->layer_numbers, layer, number);
        PUSH(s->arena, s->result->layers, count, layer);
        PUSH(s->arena, list->layers, list->layer_count,
             (struct step_layer){layer->name, layer->loc});
    }
    return *number;
}

void add_step(struct selector *s, struct step *step)
{
    step->origin.layer = layer_number(s, s->node->layer);
    step->origin.may_overflow = s->node->attrs.may_overflow;
    s->failed = s->failed || !steps_append(&s->result->list, step);
}

struct buffer *add_buffer(struct selector *s, enum buffer_kind kind, const char *name)
{
    struct step_list *list = &s->result->list;
    struct buffer *buffer = NEW(s->arena, struct buffer);
    *buffer = (struct buffer){.id = list->buffer_count, .name = name, .kind = kind};
    PUSH(s->arena, list->buffers, list->buffer_count, buffer);
    return buffer;
}

struct operand new_buffer(struct selector *s, enum buffer_kind kind, const char *name,
                          struct shape shape, int inner, bool rows_outermost)
{
    struct buffer *buffer = add_buffer(s, kind, name);
    struct operand operand = operand_of_buffer(buffer, shape, inner, rows_outermost);
    if (buffer->lines > MAX_BUFFER_BYTES / ELEMENT_BYTES / buffer->pitch)
        selector_fail(s, "needs a tensor of more than 2 GiB, with its rows padded to 64 bytes");
    return operand;
}

struct operand new_temporary(struct selector *s, const struct node *owner, struct shape shape,
                             int inner)
{
    bool is_image = shape.rank == IMAGE_RANK && inner == AXIS_W;
    return new_buffer(s, BUFFER_TEMPORARY, node_name(owner), shape, inner, is_image);
}

struct operand new_surface(struct selector *s, const char *name, enum role role, struct shape shape)
{
    struct operand operand = new_buffer(s, role == ROLE_INPUT ? BUFFER_INPUT : BUFFER_OUTPUT, name,
                                        shape, operand_axis(shape, shape.rank - 1), false);
    operand.buffer->surface.index = s->model->surface_count;
    operand.buffer->surface.batch = operand.dim[AXIS_N];
    struct surface surface = {.name = name, .role = role, .bytes = buffer_bytes(operand.buffer)};
    memcpy(surface.shape, &operand.dim[AXIS_N], sizeof surface.shape);
    PUSH(s->arena, s->model->surfaces, s->model->surface_count, surface);
    return operand;
}

struct operand new_constant(struct selector *s, struct node *values, int inner)
{
    struct operand operand =
        new_buffer(s, BUFFER_CONSTANT, constant_name(values), values->shape, inner, false);
    int rank = values->shape.rank;
    if (inner != NO_AXIS && inner != AXIS_W) { /* that axis goes last; the rest keep their order */
        struct attrs attrs = attrs_default(OP_PERMUTE);
        int moved = inner - (OPERAND_RANK - rank);
        attrs.order.count = rank;
        for (int i = 0; i < rank; i++)
            attrs.order.at[i] = i == rank - 1 ? moved : i + (i >= moved);
        values = graph_add(s->derived, OP_PERMUTE, &values, 1, &attrs);
        s->failed |= !values;
    }
    if (values)
        operand.buffer->weight = weight_pool_image(s->weights, values, operand.buffer->width);
    return operand;
}

const char *constant_name(const struct node *node)
{
    while (node->input_count > 0)
        node = node->inputs[node->input_count > 1 && node_is_number(node->inputs[0])];
    return node_name(node);
}
