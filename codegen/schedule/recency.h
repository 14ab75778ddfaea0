/* Which task touched a range of addresses most recently, in time logarithmic in the task count. */
#ifndef CODEGEN_SCHEDULE_RECENCY_H
#define CODEGEN_SCHEDULE_RECENCY_H

#include "support/arena.h"

/* A range of cells; empty where `first == end`. */
struct interval {
    int64_t first, end;
};

/* Replaces the addresses in `intervals` by cell numbers that keep their order; returns how many
 * cells there are. */
size_t intervals_renumber(struct arena *arena, struct interval *intervals, size_t count);

/* Holds a stamp for each cell, at first 0. */
struct recency {
    size_t cells;
    struct recency_node {
        uint32_t whole; /* the largest stamp put on all of the node's cells */
        uint32_t part;  /* or on any of them */
    } * nodes;
};

struct recency recency_create(struct arena *arena, size_t cells);
/* `stamp` must be no smaller than any before it. */
void recency_mark(struct recency *recency, struct interval interval, uint32_t stamp);
uint32_t recency_newest(const struct recency *recency, struct interval interval);

#endif
