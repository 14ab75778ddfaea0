/* libane_rt: runs a compiled .hwx model on Apple's Neural Engine under Linux, or on an emulator.
 *
 * Calls that return int give 0, or -1 with the cause in ane_error(). A model belongs to one
 * thread at a time; different models are independent. */
#ifndef ANE_RT_H
#define ANE_RT_H

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define ANE_API __attribute__((visibility("default")))
#else
#define ANE_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ane_model ane_model;

/* Start from ANE_OPTIONS_INIT. Later versions add members at the end, for which 0 is the default;
 * a library that is too old for one refuses any other value. */
typedef struct ane_options {
    size_t size; /* sizeof(ane_options) */
    /* "emulator", a path such as "/dev/accel/accel0", or "auto" (also NULL): a real engine if
     * there is one that fits the model, else the emulator. */
    const char *device;
    int threads;       /* of the emulator; 0: one for each processor */
    int find_overflow; /* insists on the emulator, and leaves overflows to ane_first_overflow() */
    /* The most device memory to hold at once; 0: the driver's 3.5 GiB. */
    uint64_t window_bytes;
    /* Gets each warning. NULL prints them on standard error. */
    void (*warn)(void *context, const char *message);
    void *context;
} ane_options;

/* clang-format off */
#define ANE_OPTIONS_INIT {sizeof(ane_options), NULL, 0, 0, 0, NULL, NULL}
/* clang-format on */

/* Loads and validates a model. `options` may be NULL. On failure `*model` is still good for
 * ane_error() and ane_close(), and for nothing else. */
ANE_API int ane_open(const char *path, const ane_options *options, ane_model **model);
/* Accepts NULL. */
ANE_API void ane_close(ane_model *model);

/* Why the last failing call failed. A NULL model is one that there was no memory for. */
ANE_API const char *ane_error(const ane_model *model);
/* "emulator", or the path of the real engine. */
ANE_API const char *ane_device(const ane_model *model);
/* The chip that the model was compiled for, as anecc's --target names it. */
ANE_API const char *ane_target(const ane_model *model);
ANE_API const char *ane_version(void);

/* Tensors. Elements are IEEE half precision, passed as their bits. */

typedef enum ane_role { ANE_INPUT = 1, ANE_OUTPUT = 2 } ane_role;

/* Owned by the model. Later versions add members at the end. */
typedef struct ane_tensor {
    const char *name;
    ane_role role;
    int is_mask; /* an additive attention mask: 0 keeps a position, -65504 hides it */
    int rank;    /* 1 to 4 */
    int64_t shape[4];
    size_t count; /* of elements */
    /* In the memory of ane_map(), elements from the start of one row of the last axis to the
     * next. Rows follow each other in row-major order. */
    size_t row_stride;
    /* Above 0 for an input of ids, which index a table and must be below this. */
    int64_t id_limit;
} ane_tensor;

ANE_API size_t ane_tensor_count(const ane_model *model);
/* NULL past the end. */
ANE_API const ane_tensor *ane_tensor_at(const ane_model *model, size_t index);
/* NULL, with the cause in ane_error(), if there is none. */
ANE_API const ane_tensor *ane_find_input(ane_model *model, const char *name);
ANE_API const ane_tensor *ane_find_output(ane_model *model, const char *name);

/* Whole tensors, dense and row-major; `count` must be the tensor's. An input keeps its value
 * between runs. Floats beyond fp16 saturate at +-65504, with a warning unless the tensor is a
 * mask. A NULL `tensor` fails and keeps the error of the search that gave it. */
ANE_API int ane_write_fp16(ane_model *model, const ane_tensor *tensor, const uint16_t *halves,
                           size_t count);
ANE_API int ane_write_float(ane_model *model, const ane_tensor *tensor, const float *values,
                            size_t count);
/* For any input. Ids keep their exact values, and one out of range is an error that changes
 * nothing; they may also be written as whole floats, but not mapped. */
ANE_API int ane_write_int64(ane_model *model, const ane_tensor *tensor, const int64_t *values,
                            size_t count);
ANE_API int ane_read_fp16(ane_model *model, const ane_tensor *tensor, uint16_t *halves,
                          size_t count);
ANE_API int ane_read_float(ane_model *model, const ane_tensor *tensor, float *values, size_t count);

/* The device's own memory for a tensor, valid until ane_close(); NULL on error. A mapped input
 * counts as written. Leave the padding after each row as zeros. */
ANE_API uint16_t *ane_map(ane_model *model, const ane_tensor *tensor);

/* Runs the model once and waits for it. Every input must have been written or mapped. */
ANE_API int ane_run(ane_model *model);

/* On the emulator: the first layer of the last run or step that made an infinity out of
 * finite values, or NULL if none did. Without find_overflow, a model's first also draws a warning.
 */
ANE_API const char *ane_first_overflow(const ane_model *model);

/* Decoders, which take one token a step and keep a key-value cache on the device. */

/* Positions in the cache; 0 if the model is not a decoder. */
ANE_API size_t ane_context(const ane_model *model);
ANE_API size_t ane_vocabulary(const ane_model *model);
/* The tokens that ane_prefill takes at once; 1 if the model was compiled without prefill. A call's
 * last token is taken by itself, so the best count for a call is a multiple of this, plus one. */
ANE_API size_t ane_chunk(const ane_model *model);
/* Tokens taken since the model was opened or reset. */
ANE_API size_t ane_position(const ane_model *model);
/* The tokens that end a text, and in `*count` how many there are. */
ANE_API const int64_t *ane_end_tokens(const ane_model *model, size_t *count);

/* Takes the next token. A step that fails leaves the position where it was. */
ANE_API int ane_decode(ane_model *model, int64_t token);
/* Takes the next `count` tokens, many at a time, and leaves the logits of the last. A call that
 * fails, as for too many tokens or a bad one, leaves the position and the cache as they were. */
ANE_API int ane_prefill(ane_model *model, const int64_t *tokens, size_t count);
/* Forgets the tokens from `position` on. If there are any, the logits go too: to answer again,
 * rewind to before the prompt's last token and take that again. */
ANE_API int ane_rewind(ane_model *model, size_t position);
/* The last step's logits, one for each token of the vocabulary. */
ANE_API int ane_logits(ane_model *model, float *logits, size_t count);
/* The token with the largest of them, the lowest on a tie; -1 on error. */
ANE_API int64_t ane_best_token(ane_model *model);
/* Empties the cache. */
ANE_API int ane_reset(ane_model *model);

#ifdef __cplusplus
}
#endif

#endif
