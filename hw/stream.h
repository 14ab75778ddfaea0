/* How a layer's weights are dealt to the cores, and when a core's stream is in the DMA notch. */
#ifndef HW_STREAM_H
#define HW_STREAM_H

#include "hw/weight_format.h"

struct kernel_layout {
    int64_t out_channels;
    int64_t in_channels; /* that one output reads: 1 for a depthwise layer */
    int kernel_height, kernel_width;
    int cores_log2, group_log2;
    bool bias;            /* a row of biases heads each batch */
    bool table;           /* an activation table heads each stream */
    int sparse_mask_bits; /* 0: dense. Else the stride-2 form, with every real tap present. */
    int64_t groups;       /* above 1: the outputs fall into that many, each dealt out by itself */
    enum weight_format format;
    bool small_source; /* of the sparse form only: it is for a task in small-source mode */
    bool scales;       /* a row of scales heads each batch, before its biases */
};

/* The layout that a task with weights asks for. */
struct kernel_layout task_kernel_layout(const struct chip *target, const struct task *task);

/* Bytes in a core's stream, padded to 64; 0 for an idle core. Streams lie back to back. */
int64_t stream_bytes(const struct kernel_layout *layout, int core);

/* The output channels that a core computes at once. A round gives each core in turn the next
 * 1 << group_log2 of them. What is left for a last round is shared as evenly as it can be, low
 * cores first, and such a batch is stored no wider than it is. A group's batches start on a line.
 */
struct stream_batch {
    int64_t first_channel, channels;
    int64_t offset, bytes; /* in the core's stream, its head included */
};

int64_t stream_batch_count(const struct kernel_layout *layout, int core);
struct stream_batch stream_batch(const struct kernel_layout *layout, int core, int64_t index);

/* What comes before a batch's weights: its scales, its biases, and the sparse form's count. */
int64_t batch_head_bytes(const struct kernel_layout *layout, int64_t channels);
/* The weights of a batch for `inputs` of its input channels, with the sparse form's whole masks. */
int64_t batch_weight_bytes(const struct kernel_layout *layout, int64_t channels, int64_t inputs);

/* The sparse form pads the kernel to even sizes and has a slot for each tap and output channel,
 * with at least 2 for a tap, or 4 in small-source mode. A batch is its bias row, a 24-bit count of
 * the bytes that follow, then a mask before the values of every `sparse_mask_bits` slots. */
enum { SPARSE_COUNT_BYTES = 3 };
int sparse_tap_count(const struct kernel_layout *layout);
int64_t sparse_slots_per_tap(const struct kernel_layout *layout, int64_t channels);
/* The row-major place in the kernel of the tap stored at `index`, or -1 for padding. */
int sparse_tap(const struct kernel_layout *layout, int index);

/* The notch: within 16 KiB of a whole number of MiB, from 1 up. Exactly 16 KiB below was
 * measured at full speed. */
bool stream_in_notch(int64_t bytes);
/* Bytes to the nearest such multiple. */
int64_t stream_notch_distance(int64_t bytes);

#endif
