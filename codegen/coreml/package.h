/* The folders that are Core ML packages. */
#ifndef CODEGEN_COREML_PACKAGE_H
#define CODEGEN_COREML_PACKAGE_H

#include "codegen/coreml/mil.h"
#include "codegen/weights/write_blobs.h"

struct package {
    const char *path;
    const uint8_t *model;
    size_t model_bytes;
    const struct mil *program; /* for its weights */
    struct blob *tables;       /* that the host looks rows up in, back to back */
    size_t table_count;
    int64_t table_bytes;
};

static inline int64_t package_weight_bytes(const struct package *package)
{
    return package->program->file_bytes + package->table_bytes;
}

/* They share a folder. None is put in place, or an old one touched, until all are written. */
bool packages_write(struct arena *arena, const struct package *packages, size_t count,
                    const struct write_options *options, struct diag *diag);

#endif
