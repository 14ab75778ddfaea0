/* A segment tree of stamps. Node n has the children 2n and 2n + 1, and the leaves are the cells. */
#include "codegen/schedule/recency.h"

#include <stdlib.h>

static int compare_bounds(const void *a, const void *b)
{
    int64_t left = **(int64_t *const *)a;
    int64_t right = **(int64_t *const *)b;
    return (left > right) - (left < right);
}

size_t intervals_renumber(struct arena *arena, struct interval *intervals, size_t count)
{
    int64_t **bounds = NEW_ARRAY(arena, int64_t *, 2 * count);
    size_t bound_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (intervals[i].first == intervals[i].end)
            continue;
        bounds[bound_count++] = &intervals[i].first;
        bounds[bound_count++] = &intervals[i].end;
    }
    qsort((void *)bounds, bound_count, sizeof *bounds, compare_bounds);

    int64_t cell = 0;
    int64_t previous = 0;
    for (size_t i = 0; i < bound_count; i++) {
        cell += i > 0 && *bounds[i] != previous;
        previous = *bounds[i];
        *bounds[i] = cell;
    }
    return (size_t)cell;
}

struct recency recency_create(struct arena *arena, size_t cells)
{
    size_t leaves = (size_t)1 << ceil_log2((int64_t)cells);
    return (struct recency){leaves, NEW_ARRAY(arena, struct recency_node, 2 * leaves)};
}

void recency_mark(struct recency *recency, struct interval interval, uint32_t stamp)
{
    if (interval.first == interval.end)
        return;
    struct recency_node *nodes = recency->nodes;
    size_t first = recency->cells + (size_t)interval.first;
    size_t end = recency->cells + (size_t)interval.end;
    for (size_t left = first, right = end - 1; left > 0; left /= 2, right /= 2)
        nodes[left].part = nodes[right].part = stamp;
    for (; first < end; first /= 2, end /= 2) {
        if (first % 2)
            nodes[first++] = (struct recency_node){stamp, stamp};
        if (end % 2)
            nodes[--end] = (struct recency_node){stamp, stamp};
    }
}

uint32_t recency_newest(const struct recency *recency, struct interval interval)
{
    if (interval.first == interval.end)
        return 0;
    const struct recency_node *nodes = recency->nodes;
    size_t first = recency->cells + (size_t)interval.first;
    size_t end = recency->cells + (size_t)interval.end;
    int64_t newest = 0;
    for (size_t left = first, right = end - 1; left > 0; left /= 2, right /= 2)
        newest = max64(newest, max64(nodes[left].whole, nodes[right].whole));
    for (; first < end; first /= 2, end /= 2) {
        if (first % 2)
            newest = max64(newest, nodes[first++].part);
        if (end % 2)
            newest = max64(newest, nodes[--end].part);
    }
    return (uint32_t)newest;
}
