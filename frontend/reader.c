#include "frontend/reader.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "support/text_file.h"

int reader_errors(const struct graph_reader *r)
{
    return r->diag->errors - r->earlier_errors;
}

/* Returns a lasting copy of the path, or NULL if it was listed before. */
static const char *list_file(struct graph_reader *r, const char *path)
{
    if (names_get(&r->files, path))
        return NULL;
    char *copy = arena_strdup(r->arena, path);
    names_set(&r->files, copy, copy);
    PUSH(r->arena, r->result->files, r->result->file_count, copy);
    return copy;
}

void reader_note_file(struct graph_reader *r, const char *path)
{
    path = list_file(r, path);
    if (path)
        PUSH(r->arena, r->result->stamps, r->result->stamp_count, file_stamp(path));
}

char *reader_text(struct graph_reader *r, struct arena *arena, const char *path, size_t limit,
                  const struct loc *loc)
{
    list_file(r, path);
    return text_file_read(arena, path, limit, loc, r->diag);
}

void reader_offer(struct graph_reader *r, struct suggestion *suggestion, const char *candidate)
{
    enum { MOST_LETTER_PAIRS = 40000000 };
    if (r->suggestion_cost > MOST_LETTER_PAIRS)
        return;
    r->suggestion_cost += (int64_t)((strlen(suggestion->wanted) + 1) * (strlen(candidate) + 1));
    suggestion_offer(suggestion, candidate);
}

bool reader_check_definitions(struct graph_reader *r, const struct names *params)
{
    for (size_t i = 0; i < r->options->definition_count; i++) {
        const char *definition = r->options->definitions[i];
        char *name = arena_printf(r->arena, "%.*s", (int)strcspn(definition, "="), definition);
        if (!strchr(definition, '='))
            return diag_error(r->diag, NULL, "-D %s: expected NAME=VALUE", definition);
        if (names_get(params, name))
            continue;
        struct suggestion suggestion = {.wanted = name};
        for (size_t k = 0; k < params->capacity; k++)
            if (params->entries[k].name)
                reader_offer(r, &suggestion, params->entries[k].name);
        return diag_error(r->diag, NULL, "-D %s: the model has no param '%s'%s", definition, name,
                          suggestion_hint(&suggestion, r->arena));
    }
    return true;
}

bool parse_bool(const char *text, bool *value)
{
    *value = strcasecmp(text, "true") == 0;
    return *value || strcasecmp(text, "false") == 0;
}

bool reader_set_context(struct graph_reader *r, int64_t positions, const struct loc *loc)
{
    if (positions < 1 || positions > MAX_CONTEXT)
        return diag_error(r->diag, loc, "a context of %" PRId64 " is outside the limits of 1 to %d",
                          positions, MAX_CONTEXT);
    r->context = r->options->context ? r->options->context : positions;
    return true;
}
