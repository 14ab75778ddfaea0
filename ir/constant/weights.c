/* Constants as fp16 for the writers, and the messages for values that fp16 cannot hold. */
#include "ir/constant/weights.h"

#include <math.h>

#include "ir/constant/view.h"
#include "support/fp16.h"

struct weights {
    const struct node *node;
    struct constant_view view;
};

static bool is_literal(const struct node *node)
{
    while (node->op == OP_RESHAPE)
        node = node->inputs[0];
    return node->op == OP_CONSTANT && node->source->kind == SOURCE_FILL && !node->source->name;
}

struct weights *weights_open(struct arena *arena, const struct node *node, struct diag *diag)
{
    return weights_open_on(arena, NULL, node, diag);
}

struct weights *weights_open_on(struct arena *arena, struct pool *pool, const struct node *node,
                                struct diag *diag)
{
    struct weights *weights = NEW(arena, struct weights);
    weights->node = node;
    if (!view_open(arena, pool, node, &weights->view, diag))
        return NULL;
    if (is_literal(node)) {
        struct source *source = arena_copy(arena, weights->view.store->source, sizeof *source);
        source->fill = fp16_saturate(source->fill);
        weights->view = view_of_source(arena, node, source);
    }
    return weights;
}

struct weights *weights_transposed(struct arena *arena, const struct weights *weights)
{
    struct weights *transposed = arena_copy(arena, weights, sizeof *weights);
    return view_transpose(arena, &transposed->view) ? transposed : NULL;
}

bool weights_lie_transposed(struct arena *arena, const struct weights *weights)
{
    struct constant_view view = weights->view;
    while (view.store->kind == STORE_ROTATED)
        view = view.store->parts[0];
    return view_transpose(arena, &view);
}

bool weights_read(const struct weights *weights, int64_t first, int64_t count, uint16_t *out,
                  struct weights_fault *fault)
{
    struct constant_reading reading = {.halves = true};
    view_read(&weights->view, first, count, out, &reading);
    if (reading.error) {
        *fault = (struct weights_fault){reading.error, first, .source = reading.failed};
        return false;
    }
    for (int64_t i = 0; reading.suspect && i < count; i++) {
        if (!fp16_is_finite(out[i])) {
            *fault = (struct weights_fault){.element = first + i};
            return false;
        }
    }
    return true;
}

static float value_at(const struct constant_view *view, int64_t element)
{
    float value = NAN;
    view_read(view, element, 1, &value, &(struct constant_reading){.halves = false});
    return value;
}

static bool report_value(struct arena *arena, const struct weights *weights, int64_t element,
                         struct diag *diag)
{
    float value = value_at(&weights->view, element);
    const struct constant_store *store = view_trace(&weights->view, &element);
    const struct source *source = store->source;
    struct constant_view whole = {.shape = store->shape};
    shape_strides(whole.shape, whole.strides);
    if (source)
        whole = view_of_source(arena, store->node, source);
    struct shape index = whole.shape;
    for (int axis = 0; axis < index.rank; axis++)
        index.dim[axis] = element / max64(whole.strides[axis], 1) % whole.shape.dim[axis];

    const char *file = source && source->path ? arena_printf(arena, " in '%s'", source->path) : "";
    const char *what = isnan(value) ? "NaN" : arena_printf(arena, "%g", value);
    if (source && !isnan(value)) {
        whole.offset = element;
        float stored = value_at(&whole, 0);
        if (stored != value)
            what = arena_printf(arena, "%g, scaled to %g,", stored, value);
    }
    return diag_error(diag, store->node->layer->loc, "'%s'%s has %s at %s%s",
                      node_name(store->node), file, what, shape_text(arena, index),
                      isnan(value) ? "" : ", which is beyond the range of fp16 (65504)");
}

struct fault_report {
    struct arena *arena;
    const struct weights *weights;
    int64_t element;
    struct diag *diag;
};

static bool try_report(void *context)
{
    const struct fault_report *report = context;
    return report_value(report->arena, report->weights, report->element, report->diag);
}

bool weights_report(const struct weights *weights, const struct weights_fault *fault,
                    struct diag *diag)
{
    if (fault->error)
        return view_report_error(weights->node, fault->source, fault->error, diag);
    if (fault->of_scale)
        return diag_error(diag, weights->node->layer->loc,
                          "'%s' has weights too large to quantise: a row's scale is beyond the "
                          "range of fp16; keep the layer in fp16 with --keep",
                          weights->node->layer->name);
    struct fault_report report = {arena_create(), weights, fault->element, diag};
    if (!report.arena)
        return diag_error(diag, NULL, "out of memory");
    arena_try(report.arena, diag, try_report, &report);
    arena_destroy(report.arena);
    return false;
}
