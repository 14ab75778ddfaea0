/* Weights that arrive quantised by row: small integers in a file, times a step for each row. */
#ifndef IR_CONSTANT_CODES_H
#define IR_CONSTANT_CODES_H

#include "ir/graph.h"

struct row_codes {
    int bits;           /* 4 or 8, with a sign; 0 if the constant is not of this kind */
    struct node *steps; /* a constant with one element, or one for each index of the first axis */
};

/* Sees through rearrangements and factors, and reads no file. What it makes lies in `arena`. */
struct row_codes find_row_codes(struct arena *arena, const struct node *constant);
/* Only the bits. */
int row_code_bits(struct arena *arena, const struct node *constant);

#endif
