#include "testsuite/common/text_case.h"

#include <stdlib.h>
#include <string.h>

#include "support/file.h"

static const char divider[] = "\n---\n";

struct text_case text_case_read(struct fixture *f, const char *path)
{
    size_t size = 0;
    char *input = file_read(f->arena, path, MIB, &size, NULL, &f->diag);
    assert_non_null(input);
    char *end = strstr(input, divider);
    if (end)
        end[1] = '\0';
    return (struct text_case){path, input, end ? end + strlen(divider) : ""};
}

bool text_case_holds(struct fixture *f, struct text_case c, const char *result)
{
    if (strcmp(result, c.expected) == 0)
        return true;
    if (getenv("ANECC_BLESS")) {
        const char *text = arena_printf(f->arena, "%s%s%s", c.input, divider + 1, result);
        return file_replace(f->arena, c.path, text, strlen(text), &f->diag);
    }
    print_error("%s gives\n%sand not\n%s\n", c.path, result, c.expected);
    return false;
}
