/* NumPy's .npy files: any real, integer or bool array in, float16 out. */
#ifndef SUPPORT_NPY_H
#define SUPPORT_NPY_H

#include <stdio.h>

#include "support/file.h"

enum { NPY_MAX_RANK = 32 };

enum npy_kind { NPY_FLOAT = 'f', NPY_SIGNED = 'i', NPY_UNSIGNED = 'u', NPY_BOOL = 'b' };

struct npy {
    const char *path;
    enum npy_kind kind;
    int item_bytes;
    bool big_endian, fortran_order; /* false where they would make no difference */
    int rank;
    int64_t shape[NPY_MAX_RANK];
    int64_t count;       /* of elements; may be 0 */
    int64_t data_offset; /* in bytes of the file */
    FILE *stream;
};

/* Reads the header alone, of a file or a pipe, which stays open until the arena ends. A file is
 * checked to hold all of its data. Reports at `loc` (which may be NULL) and returns NULL. */
struct npy *npy_open(struct arena *arena, const char *path, const struct loc *loc,
                     struct diag *diag);

/* The elements in row-major order, once for each npy_open; NULL after an error. Wider types are
 * rounded to odd, so that they stay finite and a later rounding to fp16 is still the nearest. */
float *npy_read(struct arena *arena, const struct npy *npy, const struct loc *loc,
                struct diag *diag);

/* Fills `output` with a row-major float16 array, and leaves it to the caller to commit. */
bool npy_write_fp16(struct arena *arena, struct output *output, int rank, const int64_t *shape,
                    const uint16_t *halves, struct diag *diag);

#endif
