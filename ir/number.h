/* Numbers as people write them, for operands, attributes and settings alike. */
#ifndef IR_NUMBER_H
#define IR_NUMBER_H

#include "support/base.h"

/* A whole string as a number: "1e-5", "1_000", "-.inf". libanecc sets the C locale on entry. */
bool parse_number(const char *text, double *number);
bool number_to_integer(double number, int64_t *integer);

#endif
