#include "frontend/weights/npy.h"

#include "frontend/nodes.h"
#include "support/file.h"
#include "support/npy.h"

static enum dtype npy_dtype(const struct npy *npy)
{
    /* For 1, 2, 4, 8 and 16 bytes; npy_open takes only those that are listed. */
    static const enum dtype floats[] = {[1] = DTYPE_F16, DTYPE_F32, DTYPE_F64, DTYPE_LONG_DOUBLE};
    static const enum dtype integers[] = {DTYPE_I8, DTYPE_I16, DTYPE_I32, DTYPE_I64};
    static const enum dtype naturals[] = {DTYPE_U8, DTYPE_U16, DTYPE_U32, DTYPE_U64};
    int size = __builtin_ctz((unsigned)npy->item_bytes);
    return npy->kind == NPY_FLOAT      ? floats[size]
           : npy->kind == NPY_SIGNED   ? integers[size]
           : npy->kind == NPY_UNSIGNED ? naturals[size]
                                       : DTYPE_BOOL;
}

struct node *reader_npy(struct graph_reader *r, const char *name, const char *path,
                        const struct loc *loc)
{
    int64_t size;
    struct source source = {.kind = SOURCE_FILE, .name = name, .path = path};
    source.fd = file_open(r->arena, path, &size, loc, r->diag);
    const struct npy *npy = source.fd < 0 ? NULL : npy_open(r->arena, path, loc, r->diag);
    struct shape shape = {0};
    if (!npy || !reader_shape(r, name, npy->shape, (size_t)npy->rank, &shape, loc))
        return NULL;
    reader_note_file(r, path);
    source.offset = npy->data_offset;
    source.dtype = npy_dtype(npy);
    source.big_endian = npy->big_endian;
    source.column_major = npy->fortran_order;
    return reader_constant(r, &source, shape, loc);
}
