/* A compiled model as its file describes it: programs, the buffers that they share, and what
 * the host does around them. Apple's own files read as one program with no host work. */
#ifndef CONTAINER_MODEL_H
#define CONTAINER_MODEL_H

#include "hw/codec.h"
#include "hw/evidence.h"

enum role { ROLE_INPUT = 1, ROLE_OUTPUT = 2 };

/* A device buffer that programs bind to a slot. It starts as zeros. */
struct surface {
    const char *name;
    enum role role;
    bool is_cache; /* zeroed again when a decoder is reset */
    /* N, C, H, W. Rows are padded to 64 bytes and nothing else is. */
    int64_t shape[4];
    int64_t bytes;
};

/* An input or output as the user knows it: the whole of a surface, less leading axes of 1. */
struct model_tensor {
    const char *name;
    size_t surface;
    int rank;
    bool is_mask; /* an additive attention mask, for which booleans mean "keep" */
    /* The surface has a shape of its own, in whose rows these elements lie with no gaps. */
    bool is_dense;
    int64_t dense_shape[4];
};

/* Where a look-up gets its indices. */
enum lookup_key { LOOKUP_BY_TOKEN, LOOKUP_BY_POSITION, LOOKUP_BY_INPUT };

/* Before the programs, for each of `rows` indices: copies `count` halves from element
 * start + index * step of a table in the file to a surface. */
struct lookup {
    const char *name;
    enum lookup_key key;
    int64_t table_offset, table_elements; /* the offset is in bytes of the file */
    int64_t start, step, count;
    size_t surface;
    int64_t offset, stride; /* in bytes: of the first half, and from one to the next */
    int64_t rows, row_stride;
    size_t input; /* LOOKUP_BY_INPUT: the tensor whose elements are the indices */
};

/* After a decoder's programs, for each token: copies `count` halves, `stride` bytes apart, from
 * `from` to `to + position * position_stride` in one surface, unless position is `positions` or
 * more. `from` moves on by `position_stride` with each token. */
struct cache_store {
    size_t surface;
    int64_t from, to, position_stride, positions, count, stride;
};

struct task_origin {
    size_t layer; /* index into the model's layer_names */
    enum evidence evidence;
    bool may_overflow; /* an infinity here is harmless, as in a masked score */
};

#define NO_SURFACE SIZE_MAX

/* Bytes that stand in for those of the file, at an offset in a program's constants. */
struct patch {
    int64_t offset, bytes;
    const uint8_t *data;
};

struct program {
    struct task_stream stream;
    struct task_origin *origins; /* one for each task; NULL in Apple's files */
    size_t slots[SLOT_COUNT];    /* a surface, or NO_SURFACE */
    int64_t constant_bytes;
    int64_t scratch_bytes;
    /* Places in the file: the whole Apple-form program, its tasks, its constants. The constants
     * follow the tasks at the next multiple of 64, so the two can be loaded as one piece. */
    int64_t file_offset, file_bytes, tasks_offset, constants_offset;
    int64_t note_offset; /* of our note in a file that was read; 0 in Apple's */

    /* A program of prefill has no constants of its own. It reads those of the main entry point's
     * program `lender`, and `constant_bytes` and `constants_offset` are that one's. */
    bool borrows;
    size_t lender;

    /* From container/upgrade.c: the tasks or the constants are not those in the file. */
    bool is_mended;
    struct patch *patches;
    size_t patch_count;
};

/* One way to run a model: look-ups, then programs in order, then stores. The programs share one
 * scratch buffer, which carries values between them. Only a decoder has stores. */
struct entry {
    const char *name;
    int64_t rows; /* the tokens that a decoder takes in one run; else 1 */
    struct program *programs;
    struct lookup *lookups;
    struct cache_store *stores;
    size_t program_count, lookup_count, store_count;
};

/* Every model has this entry point, as its first. Version 1 of the index holds no other. */
#define MAIN_ENTRY "main"
/* A decoder may have this one as its second. It only fills the cache, and leaves no logits. */
#define PREFILL_ENTRY "prefill"

/* Its entry points share its surfaces, and so a decoder's cache. */
struct model {
    const struct chip *target;
    uint32_t version; /* of the index that it was read from; 0 if there was none, as in Apple's */
    const char *name;
    struct surface *surfaces;
    struct model_tensor *tensors;
    struct entry *entries;
    const char **layer_names;
    size_t surface_count, tensor_count, entry_count, layer_count;

    /* A decoder has a context; its first output tensor holds the logits. */
    int64_t context, vocabulary;
    int64_t *end_tokens;
    size_t end_token_count;
};

/* Adds an empty entry point. The result is good until the next is added. */
struct entry *model_add_entry(struct arena *arena, struct model *model, const char *name);

static inline struct entry *model_main(const struct model *model)
{
    return &model->entries[0];
}

/* N, C, H and W, as the user knows them. */
static inline const int64_t *model_tensor_shape(const struct model *model,
                                                const struct model_tensor *tensor)
{
    return tensor->is_dense ? tensor->dense_shape : model->surfaces[tensor->surface].shape;
}

/* NULL if the model has none. */
static inline struct entry *model_prefill(const struct model *model)
{
    return model->entry_count > 1 ? &model->entries[1] : NULL;
}

/* The programs of all entry points, numbered as they lie in the file. */
size_t model_program_count(const struct model *model);
struct program *model_program(const struct model *model, size_t index);

/* Reads everything but the constants and the tables, which stay in the file. Safe on any
 * bytes: every index, offset and size in the result has been checked. NULL after an error. */
struct model *model_read(struct arena *arena, int fd, int64_t file_bytes, const char *path,
                         struct diag *diag);

/* The checks of model_read that need no file, for the compiler. `path` is the model's source. */
bool model_check_unwritten(struct arena *arena, const struct model *model, const char *path,
                           struct diag *diag);

/* Whether one of Apple's containers can hold the model. */
static inline bool model_is_one_program(const struct model *model)
{
    return model_main(model)->program_count == 1 && !model_main(model)->lookup_count &&
           model->context == 0;
}

/* Program `index` as a model by itself, with constants of its own: every surface that it binds is a
 * tensor, and it has only its own layers and no host work. */
struct model *model_of_program(struct arena *arena, const struct model *model, size_t index);

/* The byte strides of N, C, H and W. */
void surface_strides(const struct surface *surface, int64_t strides[4]);

/* The size of what `program` binds to each slot, for tasks_check. */
void program_slot_bytes(const struct model *model, const struct program *program,
                        int64_t slot_bytes[SLOT_COUNT]);

/* Holds a program's decoded tasks to the rules that its file has to keep. */
bool program_check(const struct model *model, const struct program *program,
                   const struct task *tasks, struct diag *diag);

/* Reads part of a program's constants, as a device must get them. Returns 0 or an errno. */
int program_read_constants(const struct program *program, int fd, void *to, int64_t offset,
                           int64_t bytes);

#endif
