/* A step writes one buffer, so a buffer is known by its first step. A tree over the steps, in which
 * node n has the children 2n and 2n + 1, leads to those that are alive at a given time. */
#include "codegen/schedule/first_fit.h"

#include <stdlib.h>

/* The rivals that are looked at, on average for each step. A model with more than that alive at
 * once gets the rest of its buffers on top of each other, which keeps the time near linear. */
enum { RIVALS_A_STEP = 256 };

struct place {
    int64_t address, end;
};

struct first_fit {
    size_t first_step, leaves;
    struct place *places; /* by first step */
    size_t *free_from;    /* by node: the step after the last at which any under it is alive */
    struct place *rivals;
    size_t rival_count;
    int64_t effort_left, top;
};

struct first_fit *first_fit_create(struct arena *arena, struct step_range range)
{
    size_t steps = range.end - range.first;
    size_t leaves = (size_t)1 << ceil_log2((int64_t)steps);
    struct first_fit *fit = NEW(arena, struct first_fit);
    *fit = (struct first_fit){
        .first_step = range.first,
        .leaves = leaves,
        .places = NEW_ARRAY(arena, struct place, steps),
        .free_from = NEW_ARRAY(arena, size_t, 2 * leaves),
        .rivals = NEW_ARRAY(arena, struct place, steps),
        .effort_left = (int64_t)steps * RIVALS_A_STEP,
    };
    return fit;
}

/* The node stands for `width` steps from `start` on. */
static void find_rivals(struct first_fit *fit, const struct buffer *buffer, size_t node,
                        size_t start, size_t width)
{
    if (start > buffer->life.last || fit->free_from[node] <= buffer->life.first)
        return;
    if (width == 1) {
        fit->rivals[fit->rival_count++] = fit->places[start - fit->first_step];
        return;
    }
    find_rivals(fit, buffer, 2 * node, start, width / 2);
    find_rivals(fit, buffer, 2 * node + 1, start + width / 2, width / 2);
}

static int by_address(const void *left, const void *right)
{
    const struct place *a = left;
    const struct place *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

int64_t first_fit_find(struct first_fit *fit, const struct buffer *buffer, int64_t bytes)
{
    if (fit->effort_left < 0)
        return fit->top;
    fit->rival_count = 0;
    find_rivals(fit, buffer, 1, fit->first_step, fit->leaves);
    fit->effort_left -= (int64_t)fit->rival_count;
    qsort(fit->rivals, fit->rival_count, sizeof *fit->rivals, by_address);

    int64_t address = 0;
    for (size_t i = 0; i < fit->rival_count && fit->rivals[i].address < address + bytes; i++)
        address = max64(address, fit->rivals[i].end);
    return address;
}

void first_fit_take(struct first_fit *fit, const struct buffer *buffer, int64_t address,
                    int64_t bytes)
{
    size_t leaf = buffer->life.first - fit->first_step;
    fit->places[leaf] = (struct place){address, address + bytes};
    fit->top = max64(fit->top, address + bytes);
    for (size_t node = fit->leaves + leaf; node > 0 && fit->free_from[node] <= buffer->life.last;
         node /= 2)
        fit->free_from[node] = buffer->life.last + 1;
}
