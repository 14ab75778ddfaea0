/* A decoder's operations, written as lookups. */
#ifndef PASSES_EXPAND_DECODER_H
#define PASSES_EXPAND_DECODER_H

#include "passes/rewrite.h"

/* What nodes with the same settings share within one pass. Start from zeros. */
struct decoder_rows {
    struct decoder_row *rows;
    size_t count;
};

rewrite_rule decompose_embedding;
struct node *decompose_rope(struct rewriter *r, struct decoder_rows *known, struct node *node);

#endif
