/* A chain is a run of nodes, each reading an earlier one, and the loops along which all of them are
 * independent: part of a loop in one node's result needs only that part of the nodes before it.
 *
 *     attention    matmul  max  sub  exp2  sum  mul  matmul     loops: batch, heads, queries
 *
 * A band is a range of each loop. */
#ifndef PASSES_BAND_CHAIN_H
#define PASSES_BAND_CHAIN_H

#include "passes/weighted.h"

enum { MOST_LINKS = 64, MOST_LINK_INPUTS = 4, MOST_LOOPS = 6, NO_LINK = -1 };

/* For the values of a band and the streams of its sources. The rest of L2 is a result's reserve,
 * and room for padding. */
enum { BAND_BUDGET_BYTES = SOURCE_BUDGET_BYTES - RESULT_RESERVE_BYTES / 4 };

struct loop {
    int64_t extent;
    int64_t unit; /* bands start at multiples of this, so that slices stay on whole lines */
    bool open;    /* false once a node mixes values along it */
};

struct link {
    const struct node *node;
    int sources[MOST_LINK_INPUTS]; /* the link that gives each input, or NO_LINK */
    /* A large input from outside that neighbouring links read is copied to L2 once. For each input,
     * the first of those links; or NO_LINK. */
    int fetchers[MOST_LINK_INPUTS];
    /* One turn of a loop moves `step` places along `axis`. After a reshape, loops may share one. */
    struct seat {
        int axis;
        int64_t step;
    } seats[MOST_LOOPS];
};

struct chain {
    const size_t *last_users; /* the id of each node's last user; SIZE_MAX for an output */
    bool takes_weighted;
    struct link links[MOST_LINKS];
    struct loop loops[MOST_LOOPS]; /* outermost first */
    int link_count, loop_count;
};

struct band {
    int64_t start[MOST_LOOPS], size[MOST_LOOPS];
};

/* The part of a tensor that a band covers or reads. */
struct box {
    int64_t start[MAX_RANK];
    struct shape shape;
};

/* Such a node is only another operand: it takes no task, and has no buffer of its own. */
static inline bool is_view(const struct node *node)
{
    return op_has(node->op, TRAIT_REARRANGES);
}

/* Whether the node's result is too large to stay in L2 beside another of its size. */
bool is_large(const struct node *node);

/* Begins again, from this node. False if it has no loop. */
bool chain_start(struct chain *chain, const struct node *node);
/* Offers the graph's next node. One that reads nothing of the chain is passed over, as it can run
 * before. False if the chain cannot go on, which leaves it unfit for use. */
bool chain_offer(struct chain *chain, const struct node *node);
/* Whether something after the chain needs the link's result. */
bool link_is_result(const struct chain *chain, const struct link *link);

/* All of every loop. */
struct band band_whole(const struct chain *chain);
/* Whether the band is one range along each axis of every link. */
bool band_is_box(const struct chain *chain, const struct band *band);
struct box band_box(const struct chain *chain, const struct link *link, const struct band *band);
/* What that part of a node reads of an input. Under a window it includes the rows around, even
 * those that are padding. */
struct box input_box(const struct node *node, size_t input, const struct box *box);

#endif
