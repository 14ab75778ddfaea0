/* The files that a compile reads and writes: keeping them apart, and listing them for Make. */
#include "driver/paths.h"

#include <string.h>

#include "support/map.h"
#include "support/text.h"

void paths_add(struct arena *arena, struct paths *paths, const char *path)
{
    if (path)
        PUSH(arena, paths->items, paths->count, path);
}

static bool holds(const struct file_identity *folder, const struct file_identity *file)
{
    size_t length = strlen(folder->resolved);
    return strncmp(file->resolved, folder->resolved, length) == 0 && file->resolved[length] == '/';
}

static bool check_pair(const struct file_identity *output, const struct file_identity *other,
                       const char *role, struct diag *diag)
{
    if (output->exists && S_ISCHR(output->status.st_mode))
        return true; /* /dev/null takes any number of outputs */
    if (!is_same_file(output, other) && !holds(output, other))
        return true;
    return diag_error(diag, NULL, "the output '%s' would overwrite the %s '%s'", output->path, role,
                      other->path);
}

bool paths_check_apart(struct arena *arena, const struct paths *outputs, const struct paths *inputs,
                       struct diag *diag)
{
    struct file_identity *written = NEW_ARRAY(arena, struct file_identity, outputs->count);
    for (size_t i = 0; i < outputs->count; i++)
        written[i] = path_identify(arena, outputs->items[i]);
    for (size_t i = 0; i < inputs->count; i++) {
        struct file_identity input = path_identify(arena, inputs->items[i]);
        for (size_t j = 0; j < outputs->count; j++)
            if (!check_pair(&written[j], &input, "input", diag))
                return false;
    }
    for (size_t i = 0; i < outputs->count; i++)
        for (size_t j = 0; j < outputs->count; j++)
            if (i != j && !check_pair(&written[j], &written[i], "other output", diag))
                return false;
    return true;
}

enum place { AS_TARGET, AS_PREREQUISITE };

/* What Make needs for a character that Ninja and CMake take as it stands; NULL if the same. */
static const char *spelling_for_make(char c, enum place place)
{
    switch (c) {
    case '=':
        return "$(strip =)"; /* after expansion it can no longer start an assignment */
    case ';':
        return "\\\\\\;"; /* Make unquotes a rule's line twice */
    case '[':             /* or a wildcard would stand for other files, or for none */
        return "\\[";
    case '*':
        return "\\*";
    case '?':
        return "\\?";
    case '%':
        return place == AS_TARGET ? "\\%" : NULL;
    case '|':
        return place == AS_PREREQUISITE ? "\\|" : NULL;
    default:
        return NULL;
    }
}

/* Backslashes are doubled only where they would otherwise escape what follows. */
static void append_escaped(struct text *text, const char *path, enum place place, bool for_ninja)
{
    size_t backslashes = 0;
    for (const char *c = path; *c; c++) {
        const char *spelling = for_ninja ? NULL : spelling_for_make(*c, place);
        if (strchr(" #:", *c))
            for (size_t i = 0; i <= backslashes; i++)
                text_append(text, "\\", 1);
        if (*c == '$')
            spelling = "$$";
        text_append(text, spelling ? spelling : c, spelling ? strlen(spelling) : 1);
        backslashes = *c == '\\' ? backslashes + 1 : 0;
    }
}

static bool check_expressible(const struct paths *paths, struct diag *diag)
{
    for (size_t i = 0; i < paths->count; i++)
        if (strpbrk(paths->items[i], "\n\r\t") || path_has_suffix(paths->items[i], "\\"))
            return diag_error(diag, NULL,
                              "a depfile cannot name '%s': Make has no way to write a line break, "
                              "a tab or a final backslash",
                              paths->items[i]);
    return true;
}

const char *paths_as_depfile(struct arena *arena, const struct paths *targets,
                             const struct paths *inputs, bool for_ninja, struct diag *diag)
{
    if (!check_expressible(targets, diag) || !check_expressible(inputs, diag))
        return NULL;
    struct text rule = {.arena = arena};
    for (size_t i = 0; i < targets->count; i++) {
        append_escaped(&rule, targets->items[i], AS_TARGET, for_ninja);
        text_append(&rule, i + 1 < targets->count ? " " : ":", 1);
    }

    /* An empty rule for each input, as from cc -MP, lets Make go on once that file is gone. Ninja
     * and CMake need none, and after one CMake 3.20 to 3.22 forget the real rule. */
    struct text empty_rules = {.arena = arena};
    struct names seen = {.arena = arena};
    for (size_t i = 0; i < inputs->count; i++) {
        if (names_get(&seen, inputs->items[i]))
            continue;
        names_set(&seen, inputs->items[i], &seen);
        text_printf(&rule, " \\\n  ");
        append_escaped(&rule, inputs->items[i], AS_PREREQUISITE, for_ninja);
        text_printf(&empty_rules, "\n");
        append_escaped(&empty_rules, inputs->items[i], AS_TARGET, for_ninja);
        text_printf(&empty_rules, ":\n");
    }
    text_printf(&rule, "\n%s", empty_rules.data && !for_ninja ? empty_rules.data : "");
    return rule.data;
}
