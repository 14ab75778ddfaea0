/* One reading of a model, which all front ends share: the graph being built, the files read for
 * it, and the limits on both. */
#ifndef FRONTEND_READER_H
#define FRONTEND_READER_H

#include "frontend/options.h"
#include "ir/number.h"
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

struct graph_reader {
    struct arena *arena;
    struct diag *diag;
    const struct frontend_options *options;
    struct frontend_result *result;
    struct graph *graph;
    struct weight_store *store; /* the model's weights; NULL if it names none */
    int64_t context;            /* what the graph gets, if it turns out to be a decoder's */

    int earlier_errors; /* those that `diag` held at the start */
    struct names files;
    struct names results; /* with --tap: the node that each layer gives */
    int64_t suggestion_cost;
};

int reader_errors(const struct graph_reader *r);
/* Lists a file of weights among those that the result depends on. It must not change until they
 * have been written. */
void reader_note_file(struct graph_reader *r, const char *path);
/* text_file_read, of a file that the result depends on. */
char *reader_text(struct graph_reader *r, struct arena *arena, const char *path, size_t limit,
                  const struct loc *loc);
/* suggestion_offer, until so many names were compared that a refusal would become slow. */
void reader_offer(struct graph_reader *r, struct suggestion *suggestion, const char *candidate);
/* Reports a -D that sets no parameter; `params` holds the names of those there are. */
bool reader_check_definitions(struct graph_reader *r, const struct names *params);

/* The context that the model asks for; --context wins. */
bool reader_set_context(struct graph_reader *r, int64_t positions, const struct loc *loc);

/* "true" or "false", in any letter case. */
bool parse_bool(const char *text, bool *value);

#endif
