#include "passes/band/repeat.h"

#include <string.h>

#include "passes/band/price.h"

enum { CHANNELS = 1, ROWS }; /* of an image */
enum { TOP, BOTTOM = 2 };    /* in a window's padding */

struct repeater {
    struct rewriter *r;
    const struct chain *chain;
    const struct band *first;
    /* The links that are needed whole. A view is taken of its source's whole, which leaves the
     * source free to lie as its producer can write it. */
    bool needed[MOST_LINKS];
    /* The latest slice for each input from outside. Links and bands that read the same one share
     * it, and with it any copy that code generation makes, such as the values as a kernel. */
    struct slice {
        const struct node *whole;
        struct box box;
        struct node *narrowed[MAX_RANK]; /* along the axes up to each */
        struct node *part, *fetched, *transposed;
    } slices[MOST_LINKS][MOST_LINK_INPUTS];
};

static bool is_slice_of(const struct slice *slice, const struct node *whole, const struct box *box)
{
    return slice->whole == whole && shape_equal(slice->box.shape, box->shape) &&
           memcmp(slice->box.start, box->start, sizeof box->start) == 0;
}

static struct slice *slice_for(struct repeater *p, int link, size_t input, const struct box *box)
{
    const struct node *whole = p->chain->links[link].node->inputs[input];
    for (int i = 0; i <= link; i++)
        for (size_t j = 0; j < MOST_LINK_INPUTS; j++)
            if (is_slice_of(&p->slices[i][j], whole, box))
                return &p->slices[i][j];
    struct slice *slot = &p->slices[link][input];
    struct slice next = {.whole = whole, .box = *box, .part = p->r->copies[whole->id]};
    bool same = slot->whole == whole;
    for (int axis = 0; axis < box->shape.rank; axis++) {
        int64_t start = box->start[axis];
        int64_t count = box->shape.dim[axis];
        same &= slot->box.start[axis] == start && slot->box.shape.dim[axis] == count;
        next.part = next.narrowed[axis] =
            same ? slot->narrowed[axis] : make_slice(p->r->graph, next.part, axis, start, count);
    }
    *slot = next;
    return slot;
}

/* The rows that a band reads beyond the image become its padding. */
static void fit_window(const struct node *node, const struct box *box, struct box *read,
                       struct window_attrs *window)
{
    if (box->shape.dim[ROWS] == node->shape.dim[ROWS])
        return;
    int64_t end = read->start[ROWS] + read->shape.dim[ROWS];
    window->padding.at[TOP] = max64(-read->start[ROWS], 0);
    window->padding.at[BOTTOM] = max64(end - node->inputs[0]->shape.dim[ROWS], 0);
    read->start[ROWS] += window->padding.at[TOP];
    read->shape.dim[ROWS] -= window->padding.at[TOP] + window->padding.at[BOTTOM];
}

/* a b is the transpose of b' a'. */
static struct node *transposed_product(struct graph *g, struct node *a, struct slice *b,
                                       const struct attrs *attrs)
{
    if (!b->transposed)
        b->transposed = make_transpose(g, b->part);
    struct node *operands[] = {b->transposed, make_transpose(g, a)};
    return make_transpose(g, graph_add(g, OP_MATMUL, operands, 2, attrs));
}

/* `made` has the band's part of the links before. */
static struct node *make_link(struct repeater *p, int index, const struct band *band,
                              struct node *const *made)
{
    struct graph *g = p->r->graph;
    const struct link *link = &p->chain->links[index];
    const struct node *node = link->node;
    struct box box = band_box(p->chain, link, band);
    g->layer = node->layer;
    if (node->op == OP_RESHAPE)
        return make_reshape(g, made[link->sources[0]], box.shape);

    struct attrs attrs = node->attrs;
    struct node *inputs[MOST_LINK_INPUTS] = {0};
    struct slice *slice = NULL;
    for (size_t i = 0; i < node->input_count; i++) {
        if (link->sources[i] != NO_LINK) {
            inputs[i] = made[link->sources[i]];
            continue;
        }
        struct box read = input_box(node, i, &box);
        if (node->op == OP_CONV2D && i == 0)
            fit_window(node, &box, &read, &attrs.window);
        slice = slice_for(p, index, i, &read);
        if (link->fetchers[i] != NO_LINK && !slice->fetched)
            slice->fetched = make_unary(g, OP_COPY, slice->part);
        inputs[i] = link->fetchers[i] != NO_LINK ? slice->fetched : slice->part;
    }
    if (node_groups(node) > 1 && box.shape.dim[CHANNELS] < node->shape.dim[CHANNELS])
        attrs.window.groups = box.shape.dim[CHANNELS]; /* it is depthwise */
    if (slice && is_better_transposed(p->r->options->target, p->chain, link, p->first))
        return transposed_product(g, inputs[0], slice, &attrs);
    return graph_add(g, node->op, inputs, node->input_count, &attrs);
}

/* Runs through the loops from k on, within `band`. Leaves that part of each result in `made`. */
static bool repeat_from(struct repeater *p, struct band band, int k, struct node **made)
{
    const struct chain *chain = p->chain;
    struct graph *g = p->r->graph;
    while (k < chain->loop_count && p->first->size[k] == chain->loops[k].extent)
        k++;
    if (k == chain->loop_count) {
        for (int i = 0; i < chain->link_count; i++)
            if (!(made[i] = make_link(p, i, &band, made)))
                return false;
        return true;
    }

    int64_t size = p->first->size[k];
    size_t count = (size_t)ceil_div(chain->loops[k].extent, size);
    struct node **parts = NEW_ARRAY(g->arena, struct node *, count * (size_t)chain->link_count);
    for (size_t turn = 0; turn < count; turn++) {
        band.start[k] = (int64_t)turn * size;
        band.size[k] = min64(size, chain->loops[k].extent - band.start[k]);
        if (!repeat_from(p, band, k + 1, made))
            return false;
        for (int i = 0; i < chain->link_count; i++)
            parts[(size_t)i * count + turn] = made[i];
    }
    for (int i = 0; i < chain->link_count; i++) {
        const struct link *link = &chain->links[i];
        g->layer = link->node->layer;
        if (p->needed[i] && !is_view(link->node) &&
            !(made[i] = make_cat(g, &parts[(size_t)i * count], count, link->seats[k].axis)))
            return false;
    }
    return true;
}

bool repeat_in_bands(struct rewriter *r, const struct chain *chain, const struct band *first)
{
    struct repeater p = {.r = r, .chain = chain, .first = first};
    struct node *made[MOST_LINKS] = {0};
    for (int i = chain->link_count - 1; i >= 0; i--) {
        const struct link *link = &chain->links[i];
        p.needed[i] |= link_is_result(chain, link);
        if (p.needed[i] && is_view(link->node))
            p.needed[link->sources[0]] = true;
    }
    if (!repeat_from(&p, band_whole(chain), 0, made))
        return false;
    for (int i = 0; i < chain->link_count; i++) {
        const struct node *node = chain->links[i].node;
        if (!p.needed[i])
            continue;
        r->graph->layer = node->layer;
        if (is_view(node))
            made[i] =
                graph_add(r->graph, node->op, &made[chain->links[i].sources[0]], 1, &node->attrs);
        if (!(r->copies[node->id] = made[i]))
            return false;
    }
    return true;
}
