/* What all front ends share: the graph being built, the files read for it, text as people save
 * it, and the step from a user's operation to a node. */
#ifndef FRONTEND_READER_H
#define FRONTEND_READER_H

#include "frontend/frontend.h"
#include "ir/number.h"
#include "ir/schema.h"
#include "support/map.h"
#include "support/text.h"

enum {
    MAX_TEXT_BYTES = 16 << 20, /* of a YAML or JSON file, or a safetensors header */
    MAX_NESTING = 64,          /* of their lists and mappings */
    MAX_NAME_BYTES = 1024,
    MAX_MODEL_NODES = 200000,
    MAX_ERRORS = 20,
    DEFAULT_CONTEXT = 512,
    MAX_CONTEXT = 16384,
};

struct reader {
    struct arena *arena;
    struct diag *diag;
    const struct frontend_options *options;
    struct frontend_result *result;
    struct graph *graph;
    struct store *store; /* the model's weights; NULL if it names none */
    int64_t context;     /* what the graph gets, if it turns out to be a decoder's */

    int earlier_errors; /* those that `diag` held at the start */
    struct names files;
    int64_t suggestion_cost;
};

int reader_errors(const struct reader *r);
/* Lists a file among those that the result depends on. */
void reader_note_file(struct reader *r, const char *path);
/* text_file_read, of a file that the result depends on. */
char *reader_text(struct reader *r, struct arena *arena, const char *path, size_t limit,
                  const struct loc *loc);
/* suggestion_offer, until so many names were compared that a refusal would become slow. */
void reader_offer(struct reader *r, struct suggestion *suggestion, const char *candidate);
/* Reports a -D that sets no parameter; `params` holds the names of those there are. */
bool reader_check_definitions(struct reader *r, const struct names *params);

bool parse_bool(const char *text, bool *value);
char *format_shape(struct arena *arena, const int64_t *dims, size_t rank);

/* Begins a layer and adds one of the user's operations. An input that was left out is NULL. */
struct node *reader_operation(struct reader *r, const char *name, const struct loc *loc,
                              struct attrs_builder *builder, struct node **inputs, size_t count);
struct node *reader_number(struct reader *r, double value, const struct loc *loc);
struct node *reader_constant(struct reader *r, const struct source *source, struct shape shape,
                             const struct loc *loc);
struct node *reader_npy(struct reader *r, const char *name, const char *path,
                        const struct loc *loc);
/* Checks the rank; no dimensions at all give [1]. */
bool reader_shape(struct reader *r, const char *name, const int64_t *dims, size_t rank,
                  struct shape *shape, const struct loc *loc);
/* Does nothing for a node that is NULL after an error. */
void reader_output(struct reader *r, const char *name, struct node *node, const struct loc *loc);
/* The context that the model asks for; --context wins. */
bool reader_set_context(struct reader *r, int64_t positions, const struct loc *loc);

bool read_yaml_graph(struct reader *r, const char *path);
/* `path` is a folder or its config.json. */
bool read_checkpoint(struct reader *r, const char *path, const struct loc *loc);

#endif
