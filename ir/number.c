#include "ir/number.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

bool parse_number(const char *text, double *number)
{
    char plain[128];
    size_t length = 0;
    const char *magnitude = text + (*text == '-' || *text == '+');
    bool is_word = strcasecmp(magnitude, ".inf") == 0 || strcasecmp(magnitude, ".nan") == 0;
    for (const char *c = text; *c; c++) {
        if (length + 1 == sizeof plain)
            return false;
        bool separator = *c == '_' && c > text && is_digit(c[-1]) && is_digit(c[1]);
        if (!separator && !(is_word && c == magnitude))
            plain[length++] = *c;
    }
    plain[length] = '\0';

    char *end;
    const char *digits = plain + (magnitude - text);
    if (digits[0] == '0' && digits[1] == 'o' && is_digit(digits[2])) { /* YAML 1.2's octal */
        errno = 0;
        *number = (double)strtoull(digits + 2, &end, 8) * (*text == '-' ? -1 : 1);
        return errno == 0 && end[strspn(end, " ")] == '\0';
    }
    *number = strtod(plain, &end);
    return end > plain && end[strspn(end, " ")] == '\0';
}

bool number_to_integer(double number, int64_t *integer)
{
    if (number != floor(number) || fabs(number) > 0x1p53)
        return false;
    *integer = (int64_t)number;
    return true;
}
