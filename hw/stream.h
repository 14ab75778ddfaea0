/* How a layer's weights are dealt to the cores, and when a core's stream is in the DMA notch. */
#ifndef HW_STREAM_H
#define HW_STREAM_H

#include "hw/target.h"

struct kernel_layout {
    int64_t out_channels;
    int64_t in_channels; /* that one output reads: 1 for a depthwise layer */
    int kernel_height, kernel_width;
    int cores_log2, group_log2;
    bool bias;            /* a row of biases heads each pass */
    bool table;           /* an activation table heads each stream */
    int sparse_mask_bits; /* 0: dense. Else the stride-2 form, with every real tap present. */
};

/* Bytes in a core's stream, padded to 64; 0 for an idle core. Streams lie back to back. */
int64_t stream_bytes(const struct kernel_layout *layout, int core);

/* The notch: within 16 KiB of a whole number of MiB, from 1 up. Exactly 16 KiB below was
 * measured at full speed. */
bool stream_in_notch(int64_t bytes);
/* Bytes to the nearest such multiple. */
int64_t stream_notch_distance(int64_t bytes);

#endif
