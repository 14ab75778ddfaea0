/* A weighted node is a linear or conv2d with constant weights. Here the two are seen alike. */
#ifndef PASSES_WEIGHTED_H
#define PASSES_WEIGHTED_H

#include "hw/footprint.h"
#include "passes/rewrite.h"

enum {
    /* The fp16 values in one line of memory. A piece that is transposed must start on a line. */
    LINE_CHANNELS = DMA_ALIGNMENT / 2,
    /* The output channels in a full batch of one core, and of all of them. */
    BATCH_CHANNELS = 16,
    ROUND_CHANNELS = BATCH_CHANNELS * CORE_COUNT,
};

bool is_weighted(const struct node *node);
/* The axis of both its input's and its result's channels. */
int channel_axis(const struct node *node);
/* A linear is a 1x1 convolution over one row, whose pixels are all its input's rows. */
struct convolution convolution_of(const struct node *node);
/* The stream of the busiest core. */
int64_t core_stream_bytes(const struct chip *target, const struct convolution *convolution);
/* The stream that is nearest the notch: a last round can give some cores a channel fewer. */
int64_t stream_nearest_notch(const struct chip *target, const struct convolution *convolution);

/* Of any product; NULL if it has none. */
struct node *bias_of(const struct node *node);
/* The same operation on other operands; `bias` may be NULL. */
struct node *make_like(struct graph *g, const struct node *node, struct node *x,
                       struct node *weight, struct node *bias, const struct attrs *attrs);

/* Logs what is being done about the notch to the node in hand, which `c` describes. */
void note_rewrite(struct rewriter *r, const struct convolution *c, const char *action);

#endif
