/* The pass "band". A run of nodes on tensors too large for L2 would send each result to memory and
 * back. This pass repeats such a chain for slices of its tensors, so that only its ends do.
 *
 * It takes the cheapest way through the graph's nodes, each step of which is one node, whole, or a
 * chain in bands. */
#include <math.h>

#include "passes/band/price.h"
#include "passes/band/repeat.h"

enum {
    LONGEST_SPAN = 4 * MOST_LINKS, /* nodes from a chain's first to its last, constants included */
    /* A model may have 250,000 tasks, and the forecast leaves out copies. */
    MOST_FORECAST_TASKS = 200000,
};
/* The forecast is rough, so bands must promise this much of the whole nodes' time or less. */
static const double most_share = 0.85;

/* The cheapest way up to a node: its price, and the node at which its last step begins. */
struct way {
    double us;
    size_t from;
    bool banded;
    struct band band;
    double added_tasks; /* by that step's bands */
};

struct planner {
    const struct chip *target;
    const struct graph *graph;
    struct chain chain;
    struct price *wholes; /* of each node */
    struct way *ways;     /* way i ends before node i */
};

static size_t *find_last_users(struct arena *arena, const struct graph *graph)
{
    size_t *users = NEW_ARRAY(arena, size_t, graph->node_count);
    for (size_t i = 0; i < graph->node_count; i++)
        for (size_t j = 0; j < graph->nodes[i]->input_count; j++)
            users[graph->nodes[i]->inputs[j]->id] = i;
    for (size_t i = 0; i < graph->output_count; i++)
        users[graph->outputs[i].node->id] = SIZE_MAX;
    return users;
}

static bool can_end_chain(const struct node *node)
{
    return !is_view(node) && node->op != OP_CAT;
}

/* Two whole nodes hand on one value through L2 as bands would, if it fits beside their input. */
static bool needs_no_bands(const struct chain *chain)
{
    const struct node *first = chain->links[0].node;
    int64_t bytes = 2 * shape_elements(first->shape);
    return chain->link_count == 2 && !link_is_result(chain, &chain->links[0]) &&
           bytes <= BAND_BUDGET_BYTES &&
           bytes + 2 * shape_elements(first->inputs[0]->shape) <= L2_BYTES;
}

static void try_chains_from(struct planner *p, size_t first)
{
    struct node *const *nodes = p->graph->nodes;
    const struct node *node = nodes[first];
    if (!node->input_count || !can_end_chain(node) ||
        !(is_large(node) || is_large(node->inputs[0])) || !chain_start(&p->chain, node))
        return;
    struct price linked = p->wholes[first];
    double passed_over_us = 0;
    for (size_t i = first + 1; i < p->graph->node_count && i < first + LONGEST_SPAN; i++) {
        if (!chain_offer(&p->chain, nodes[i]))
            return;
        if (p->chain.links[p->chain.link_count - 1].node != nodes[i]) {
            passed_over_us += p->wholes[i].us;
            continue;
        }
        price_add(&linked, p->wholes[i], 1);
        struct way way = {.from = first, .banded = true};
        struct price price;
        if (!can_end_chain(nodes[i]) || needs_no_bands(&p->chain) ||
            !cheapest_band(p->target, &p->chain, &way.band, &price) ||
            price.us > most_share * linked.us)
            continue;
        way.us = p->ways[first].us + passed_over_us + price.us;
        way.added_tasks = price.tasks - linked.tasks;
        if (way.us < p->ways[i + 1].us)
            p->ways[i + 1] = way;
    }
}

/* Leaves `banded` set only on the steps of the cheapest way, and as far as tasks allow. */
static void choose_chains(struct planner *p)
{
    size_t count = p->graph->node_count;
    double tasks = 0;
    for (size_t i = 0; i < count; i++) {
        p->wholes[i] = price_whole(p->target, p->graph->nodes[i]);
        p->ways[i + 1].us = INFINITY;
        tasks += p->wholes[i].tasks;
    }
    for (size_t i = 0; i < count; i++) {
        double us = p->ways[i].us + p->wholes[i].us;
        if (us <= p->ways[i + 1].us)
            p->ways[i + 1] = (struct way){.us = us, .from = i};
        try_chains_from(p, i);
    }
    for (size_t i = count, next = count; i > 0; i--) {
        struct way *way = &p->ways[i];
        way->banded &= i == next && tasks + way->added_tasks <= MOST_FORECAST_TASKS;
        tasks += way->banded ? way->added_tasks : 0;
        next = i == next ? way->from : next;
    }
}

/* A chain is written at its last node, when all that it reads has been. Its whole nodes are then
 * left without users. */
static struct node *band_node(struct rewriter *r, struct node *node)
{
    struct planner *p = r->state;
    size_t last = r->origin->id;
    const struct way *way = &p->ways[last + 1];
    if (!way->banded)
        return node;
    chain_start(&p->chain, r->old->nodes[way->from]);
    for (size_t i = way->from + 1; i <= last; i++)
        chain_offer(&p->chain, r->old->nodes[i]);
    return repeat_in_bands(r, &p->chain, &way->band) ? r->copies[last] : NULL;
}

bool band(struct rewriter *r)
{
    struct arena *arena = arena_child(r->graph->arena);
    struct planner *p = NEW(arena, struct planner);
    p->target = r->options->target;
    p->graph = r->old;
    p->wholes = NEW_ARRAY(arena, struct price, r->old->node_count);
    p->ways = NEW_ARRAY(arena, struct way, r->old->node_count + 1);
    p->chain.last_users = find_last_users(arena, r->old);
    /* A decoder's entry points share their packed weights, so only its attention has bands. */
    p->chain.takes_weighted = !r->old->context;
    choose_chains(p);
    r->state = p;
    bool done = rewrite_graph(r, band_node, false);
    r->state = NULL;
    arena_destroy(arena);
    return done;
}
