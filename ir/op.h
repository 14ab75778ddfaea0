/* The operations and their attributes. Operations have PyTorch's names, meanings and weight
 * layouts. Each has one definition (op_def.h), in a file of ops/. */
#ifndef IR_OP_H
#define IR_OP_H

#include "ir/shape.h"

/* The order means nothing, but that the manual lists them in it. */
enum op {
    OP_NONE,
    OP_INPUT,
    OP_CONSTANT,

    OP_LINEAR,
    OP_CONV1D,
    OP_CONV2D,
    OP_CONV_TRANSPOSE1D,
    OP_CONV_TRANSPOSE2D,
    OP_MATMUL,

    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_DIV,
    OP_MAXIMUM,
    OP_MINIMUM,
    OP_POW,

    OP_GT,
    OP_GE,
    OP_LT,
    OP_LE,
    OP_EQ,
    OP_NE,
    OP_LOGICAL_AND,
    OP_LOGICAL_OR,
    OP_LOGICAL_XOR,
    OP_LOGICAL_NOT,
    OP_ISNAN,
    OP_WHERE,
    OP_MASKED_FILL,
    OP_TO,

    OP_RELU,
    OP_RELU6,
    OP_SIGMOID,
    OP_TANH,
    OP_SILU,
    OP_SOFTPLUS,
    OP_EXP,
    OP_LOG,
    OP_SQRT,
    OP_RSQRT, /* 1 / sqrt(x + eps); eps is 0 unless a pass sets it */
    OP_RECIPROCAL,
    OP_ABS,
    OP_GELU,
    OP_LEAKY_RELU,
    OP_ELU,
    OP_CLAMP,
    OP_SELU,
    OP_CELU,
    OP_PRELU,
    OP_HARDSIGMOID,
    OP_HARDSWISH,
    OP_MISH,
    OP_SOFTSIGN,
    OP_SOFTCAP, /* cap * tanh(x / cap), with the cap in `alpha` */
    OP_ERF,
    OP_SIN,
    OP_COS,
    OP_NEG,
    OP_SQUARE,
    OP_SIGN,
    OP_FLOOR,
    OP_CEIL,
    OP_TRUNC,

    OP_SUM,
    OP_MEAN,
    OP_AMAX,
    OP_AMIN,
    OP_PROD,
    OP_LOGSUMEXP,
    OP_VECTOR_NORM,
    OP_SOFTMAX,
    OP_LOG_SOFTMAX,
    OP_NORMALIZE,
    OP_LAYER_NORM,
    OP_RMS_NORM,
    OP_BATCH_NORM,
    OP_MAX_POOL2D,
    OP_AVG_POOL2D,
    OP_INSTANCE_NORM,
    OP_GROUP_NORM,
    OP_MAX_POOL1D,
    OP_AVG_POOL1D,
    OP_ADAPTIVE_AVG_POOL1D,
    OP_ADAPTIVE_AVG_POOL2D,
    OP_INTERPOLATE,
    OP_PIXEL_SHUFFLE,
    OP_PIXEL_UNSHUFFLE,

    OP_PAD,
    OP_RESHAPE,
    OP_PERMUTE,
    OP_SLICE,
    OP_CAT,
    OP_TRANSPOSE,
    OP_FLATTEN,
    OP_SQUEEZE,
    OP_UNSQUEEZE,
    OP_EXPAND,
    OP_TILE,
    OP_REPEAT,
    OP_SPLIT,
    OP_CHUNK,
    OP_FLIP,
    OP_ROLL,
    OP_INDEX_SELECT,
    OP_GATHER,
    OP_ATTENTION, /* scaled_dot_product_attention */

    /* Decoders only. */
    OP_EMBEDDING,        /* table [rows, n] -> this token's row, or this position's: [1, n] */
    OP_ROPE,             /* x [heads, d], its halves rotated against each other by position */
    OP_ROPE_WITH,        /* the same of its first 2n features, at the n frequencies given */
    OP_CACHED_ATTENTION, /* q [heads, d], k and v [key heads, d] -> [heads, d] */

    /* The rest are made by passes; users cannot name them. */
    OP_COPY,
    OP_NEAR_SINE, /* sin(x), for x within half a turn or so of zero */
    OP_EXP2,
    OP_LOG2,
    OP_GELU_GATE,     /* gelu(x) / x, exact or `approximate` */
    OP_TANH_GATE,     /* tanh(x) / x, for x from 0 to 4 */
    OP_SOFTPLUS_TAIL, /* log(1 + exp(-x)), for x that is not negative */
    OP_HALF_ABOVE,    /* 1 where x is below `min`, else 1/2 */
    OP_REDUCE,        /* finish(reduction(element(x, y?)) * scale + eps), keeping rank */
    OP_GAIN_OFFSET,   /* x [..., n], s [..., 2] -> (x - s[..., 0]) * s[..., 1] */
    OP_DIAGONAL,      /* x [a, b, a, c] -> y [a, b, c], with y[i, j, k] = x[i, j, i, k] */
    /* A constant table -> `shape`: `count` elements from start + index * step of the flattened
     * table, then zeros. The index is the token, or the position. Not constant. */
    OP_LOOKUP,
    /* x [rows, n] -> [slots + rows, n]: row p % slots is the x of the latest such position p that
     * has passed, and zero until one has. The last rows are this call's x. */
    OP_CACHE,
    /* A constant table [n, width], and an input of ids -> [ids, width], copied by the host. */
    OP_TABLE_ROWS,
    /* Constants only. Matrices [rows, n] -> [n]: gains that would make their columns alike. */
    OP_COLUMN_GAINS,
    /* matrix / gains, with each block of columns then times the orthonormal Hadamard matrix. */
    OP_ROTATE,

    OP_COUNT,
};

enum { ROTATION_BLOCK = 64, ROTATION_NORM = 8 }; /* the second is the root of the first */

/* How a weighted node's weights are stored, widest first. All but the first have a scale for each
 * output. A node's meaning is that of its weights before they are rounded. */
enum weight_storage { STORAGE_FP16, STORAGE_INT8, STORAGE_LUT4 };

/* Holds a small constant that is dear to compute, once it has been. Copies of a node share it. */
struct constant_memo {
    bool filled;
    float *values;
};

enum reduce_element {
    ELEMENT_PLAIN,
    ELEMENT_ABS,
    ELEMENT_SQUARE,
    ELEMENT_SQUARED_DIFFERENCE, /* two inputs; the second is broadcast */
};
enum reduce_finish { FINISH_NONE, FINISH_RECIPROCAL, FINISH_RSQRT };
enum rope_scaling { ROPE_PLAIN, ROPE_LINEAR, ROPE_LLAMA3 };
enum pad_mode { PAD_CONSTANT, PAD_REFLECT, PAD_REPLICATE, PAD_CIRCULAR };
enum cast_type { CAST_FLOAT, CAST_BOOL, CAST_INT };

struct float_list {
    int count;
    double at[MAX_RANK];
};

struct int_list {
    int count;
    int64_t at[2 * MAX_RANK];
};

/* Attributes, by family. The comments give the normal form, which is all that a node ever holds. */

/* Convolutions and pools. Lists hold height, then width; conv1d has one of each. */
struct window_attrs {
    struct int_list kernel_size; /* a convolution's is taken from its weight */
    struct int_list stride, dilation;
    struct int_list padding; /* top, left, bottom, right; conv1d: left, right */
    bool same_padding;       /* asks graph_add to work out `padding`; false in normal form */
    int64_t groups;
    struct int_list output_padding; /* of a transposed convolution */
    /* graph_add composes what these ask for, and a node has them at their defaults. */
    enum pad_mode padding_mode;
    bool ceil_mode, count_include_pad;
    int64_t divisor_override; /* 0 for none */
};

enum resize_mode {
    RESIZE_NEAREST,
    RESIZE_NEAREST_EXACT,
    RESIZE_LINEAR,
    RESIZE_BILINEAR, /* the same: either works on any number of axes */
    RESIZE_BICUBIC,
    RESIZE_AREA,
};
/* Where an output falls in the input, and how a nearest one is chosen, in ONNX's words. */
enum resize_coordinates {
    COORDINATES_DEFAULT, /* PyTorch's, by the mode and `align_corners` */
    COORDINATES_HALF_PIXEL,
    COORDINATES_HALF_PIXEL_SYMMETRIC,
    COORDINATES_PYTORCH_HALF_PIXEL,
    COORDINATES_ALIGN_CORNERS,
    COORDINATES_ASYMMETRIC,
    COORDINATES_TF_HALF_PIXEL_FOR_NN,
};
enum resize_rounding { ROUND_FLOOR, ROUND_CEIL, ROUND_PREFER_FLOOR, ROUND_PREFER_CEIL };

/* interpolate, and the adaptive pools. A list is for the last axes. */
struct resize_attrs {
    struct int_list size;
    struct float_list scale_factor;
    enum resize_mode mode;
    bool align_corners, recompute_scale_factor, antialias;
    enum resize_coordinates coordinates;
    enum resize_rounding rounding;
    double cubic_coeff_a;
    bool exclude_outside; /* taps beyond the edge are dropped, not moved to it */
};

/* The compositions that only rearrange. */
struct arrange_attrs {
    int64_t dim, other_dim;
    struct int_list dims, sizes;
    int64_t count, index;
};

/* Every operation of one input that works on each element alone. */
struct activation_attrs {
    double eps;
    double negative_slope, alpha;
    double beta;     /* hardsigmoid: clamp(alpha * x + beta, 0, 1) */
    double min, max; /* infinite where absent */
    bool approximate;
};

struct reduce_attrs {
    struct int_list dims; /* rising, from 0 */
    bool keepdim;
    double ord; /* vector_norm and normalize, which has `eps` too */
    /* OP_REDUCE alone: finish(reduction(element(x, y?)) * scale + eps) */
    bool maximum; /* the largest, not the sum */
    enum reduce_element element;
    enum reduce_finish finish;
    double scale, eps;
};

struct norm_attrs {
    double eps;
    struct int_list normalized_shape; /* empty: the last axis */
    int64_t num_groups;
};

struct slice_attrs {
    int64_t dim, start, end, step; /* none is negative */
};

struct attention_attrs {
    double scale;   /* on the scores */
    double softcap; /* cached_attention: a soft cap on the scaled scores; 0 for none */
    bool is_causal;
    int64_t window; /* cached_attention: positions seen, this one included; 0 for all */
    int64_t rows;   /* cached_attention in prefill: the tokens along a leading axis; else 0 */
};

struct rope_attrs {
    double theta, factor, low_freq_factor, high_freq_factor;
    double gain; /* rope_with: on the features that turn */
    int64_t original_context;
    enum rope_scaling scaling;
};

struct lookup_attrs {
    struct int_list shape;
    int64_t start, step, count;
    bool by_position;
    int64_t
        rows; /* in prefill: the first axis has a look-up for each of that many tokens; else 0 */
};

/* What passes fuse into an operation: its result becomes activation(result * scale). Products
 * and the binary operations take a scale; only products take an activation. */
struct epilogue {
    double scale;
    enum op activation; /* or OP_NONE */
    struct activation_attrs parameters;
};

struct layout_attrs {
    bool chosen;
    int64_t inner; /* the axis that is contiguous in memory, or NO_AXIS for one value a line */
};

struct attrs {
    /* Only the member of the node's own operation has a meaning. */
    union {
        struct window_attrs window;
        struct activation_attrs activation;
        struct reduce_attrs reduce; /* sum, mean, amax, reduce */
        struct norm_attrs norm;     /* layer_norm, rms_norm, batch_norm */
        struct slice_attrs slice;
        struct attention_attrs attention;
        struct rope_attrs rope;
        struct lookup_attrs lookup;
        struct resize_attrs resize;
        struct arrange_attrs arrange;
        struct int_list shape; /* reshape: without -1 */
        struct int_list order; /* permute: the input's axes, from 0 */
        struct {
            struct int_list pad;    /* PyTorch's order, last axis first, a pair for every axis */
            enum pad_mode pad_mode; /* constant */
            double pad_value;       /* 0 */
        };
        struct constant_memo *memo; /* column_gains; may be NULL */
        enum cast_type dtype;       /* to */
        int64_t dim;                /* softmax, cat: from 0 */
        int64_t slots;              /* cache: the earlier positions that it keeps */
    };

    /* The rest can be read on any node, and is set by passes. */
    struct epilogue epilogue;
    struct layout_attrs layout;
    enum weight_storage storage;
    bool may_overflow; /* an infinite result is harmless */
    bool is_mask;      /* an input that is only ever an attention mask */
};

#endif
