/* Writes packages into a temporary folder beside their places, then exchanges them for the old.
 *
 *     Manifest.json
 *     Data/com.apple.CoreML/model.mlmodel
 *     Data/com.apple.CoreML/weights/weight.bin
 *     Data/anecc/tables.bin                      the first package of a decoder
 */
#include "codegen/coreml/package.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "codegen/coreml/json.h"
#include "support/bytes.h"
#include "support/path.h"

/* The weight file, as coremltools' MILBlob reads it. */
enum { BLOB_FILE_VERSION = 2, BLOB_FP16 = 1, BLOB_INT8 = 4, BLOB_UINT4 = 11 };
#define BLOB_SENTINEL INT64_C(0xdeadbeef)

struct writer {
    struct arena *arena;
    struct diag *diag;
    const struct write_options *options;
    const char *staging;
    const struct package *package; /* the one in hand, and its folder in `staging` */
    const char *folder;
    int64_t bytes_done, bytes_total;
};

static bool failed(const struct writer *w, int error)
{
    return diag_error(w->diag, NULL, "cannot write '%s': %s", w->package->path, strerror(error));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    (void)remove(path);
    return 0;
}

static void remove_tree(void *path)
{
    (void)nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static bool make_staging(struct writer *w)
{
    const char *path = w->package->path;
    char *staging = path_beside(w->arena, path, ".anecc-XXXXXX");
    if (!mkdtemp(staging))
        return failed(w, errno);
    arena_defer(w->arena, remove_tree, staging);
    w->staging = staging;
    return true;
}

static bool make_folder(const struct writer *w, const char *name)
{
    return mkdir(arena_printf(w->arena, "%s/%s", w->folder, name), 0777) == 0 || failed(w, errno);
}

static struct output *open_file(const struct writer *w, const char *name)
{
    struct output *output =
        output_open(w->arena, arena_printf(w->arena, "%s/%s", w->folder, name), w->diag);
    if (output)
        output->path = w->package->path; /* for messages */
    return output;
}

static bool write_file(const struct writer *w, const char *name, const void *data, size_t size)
{
    struct output *output = open_file(w, name);
    return output && output_write(output, data, size, 0, w->diag) && output_commit(output, w->diag);
}

static void report_progress(void *context, int64_t bytes_done, int64_t bytes_total)
{
    const struct writer *w = context;
    (void)bytes_total;
    w->options->progress(w->options->context, w->bytes_done + bytes_done, w->bytes_total);
}

static int64_t data_bytes(const struct blob *blobs, size_t count)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += blobs[i].weight->bytes;
    return bytes;
}

static bool stream(struct writer *w, struct output *output, const struct blob *blobs, size_t count)
{
    struct write_options options = *w->options;
    options.progress = options.progress ? report_progress : NULL;
    options.context = w;
    bool written = write_blobs(w->arena, blobs, count, output, &options, w->diag);
    w->bytes_done += data_bytes(blobs, count);
    return written && output_commit(output, w->diag);
}

static bool write_header(const struct writer *w, struct output *output, int type, int64_t offset,
                         int64_t bits)
{
    uint8_t header[BLOB_HEADER_BYTES] = {0};
    store32(header, BLOB_SENTINEL);
    store32(header + 4, type);
    store64(header + 8, ceil_div(bits, 8));
    store64(header + 16, offset);
    store64(header + 24, align_up(bits, 8) - bits);
    return output_write(output, header, sizeof header, offset - BLOB_HEADER_BYTES, w->diag);
}

/* To the file, codes and their scales are two blobs. */
static bool write_headers(const struct writer *w, struct output *output, const struct blob *blob)
{
    const struct weight_key *key = &blob->weight->key;
    if (key->kind != WEIGHT_CODES)
        return write_header(w, output, BLOB_FP16, blob->offset, 8 * blob->weight->bytes);
    int64_t scales = weight_scales_offset(key);
    return write_header(
               w, output, key->layout.format == WEIGHT_INT8 ? BLOB_INT8 : BLOB_UINT4, blob->offset,
               weight_format_bytes(key->layout.format, 8 * shape_elements(key->values->shape))) &&
           write_header(w, output, BLOB_FP16, blob->offset + scales,
                        8 * (blob->weight->bytes - scales));
}

static bool write_weights(struct writer *w)
{
    const struct mil *program = w->package->program;
    struct output *output = open_file(w, "Data/com.apple.CoreML/weights/weight.bin");
    uint8_t header[BLOB_HEADER_BYTES] = {0};
    store32(header, (int64_t)(program->blob_count + program->rounded_count));
    store32(header + 4, BLOB_FILE_VERSION);
    bool written = output && output_reserve(output, program->file_bytes, w->diag) &&
                   output_write(output, header, sizeof header, 0, w->diag);
    for (size_t i = 0; written && i < program->blob_count; i++)
        written = write_headers(w, output, &program->blobs[i]);
    return written && stream(w, output, program->blobs, program->blob_count);
}

static bool write_tables(struct writer *w)
{
    struct output *output =
        make_folder(w, "Data/anecc") ? open_file(w, "Data/anecc/tables.bin") : NULL;
    return output && output_reserve(output, w->package->table_bytes, w->diag) &&
           stream(w, output, w->package->tables, w->package->table_count);
}

/* An item's identifier need only be unique in its package, so ours are fixed. */
static const char *item_identifier(struct arena *arena, int index)
{
    return arena_printf(arena, "00000000-0000-4000-8000-%012d", index + 1);
}

static bool write_manifest(const struct writer *w)
{
    static const struct {
        const char *author, *name, *description;
    } items[] = {
        {"com.apple.CoreML", "model.mlmodel", "CoreML Model Specification"},
        {"com.apple.CoreML", "weights", "CoreML Model Weights"},
        {"anecc", "tables.bin", "Rows that the host looks up"},
    };
    json_t *entries = coreml_json_keep(w->arena, json_object());
    for (int i = 0; i < (w->package->table_count ? 3 : 2); i++) {
        const char *identifier = item_identifier(w->arena, i);
        json_t *entry = json_pack("{ss ss ss ss++}", "author", items[i].author, "description",
                                  items[i].description, "name", items[i].name, "path",
                                  items[i].author, "/", items[i].name);
        if (json_object_set_new(entries, identifier, entry) != 0)
            arena_exhausted(w->arena);
    }
    json_t *manifest = json_pack("{ss sO ss}", "fileFormatVersion", "1.0.0", "itemInfoEntries",
                                 entries, "rootModelIdentifier", item_identifier(w->arena, 0));
    const char *text =
        arena_printf(w->arena, "%s\n", coreml_json_text(w->arena, manifest, JSON_INDENT(2)));
    return write_file(w, "Manifest.json", text, strlen(text));
}

static bool write_package(struct writer *w)
{
    const struct package *package = w->package;
    return make_folder(w, "") && make_folder(w, "Data") &&
           make_folder(w, "Data/com.apple.CoreML") &&
           make_folder(w, "Data/com.apple.CoreML/weights") && write_manifest(w) &&
           write_file(w, "Data/com.apple.CoreML/model.mlmodel", package->model,
                      package->model_bytes) &&
           write_weights(w) && (!package->table_count || write_tables(w));
}

/* Replacing a folder deletes all that is in it, so it has to be a package. */
static bool is_package(struct arena *arena, const char *path)
{
    return access(arena_printf(arena, "%s/Manifest.json", path), F_OK) == 0;
}

static int count_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)path, (void)status;
    return place->level > 0 || kind != FTW_D;
}

static bool check_place(const struct writer *w)
{
    const char *path = w->package->path;
    if (access(path, F_OK) != 0 || is_package(w->arena, path) || nftw(path, count_entry, 1, 0) == 0)
        return true;
    return diag_error(w->diag, NULL, "will not replace '%s', which is not a Core ML package", path);
}

struct move {
    const char *from, *to;
    bool made;
};

/* POSIX cannot exchange two folders at once. If a step fails, those before it are undone. */
static bool put_in_place(struct writer *w, const struct package *packages, size_t count)
{
    struct move *moves = NEW_ARRAY(w->arena, struct move, 2 * count);
    for (size_t i = 0; i < count; i++) {
        moves[2 * i].from = moves[2 * i + 1].to = packages[i].path;
        moves[2 * i].to = arena_printf(w->arena, "%s/old-%zu", w->staging, i);
        moves[2 * i + 1].from = arena_printf(w->arena, "%s/%zu", w->staging, i);
    }
    for (size_t i = 0; i < 2 * count; i++) {
        moves[i].made = rename(moves[i].from, moves[i].to) == 0;
        if (moves[i].made || (i % 2 == 0 && errno == ENOENT))
            continue;
        w->package = &packages[i / 2];
        failed(w, errno);
        while (i-- > 0)
            if (moves[i].made && rename(moves[i].to, moves[i].from) != 0)
                failed(w, errno);
        return false;
    }
    return true;
}

static bool write_all(struct writer *w, const struct package *packages, size_t count)
{
    for (w->package = packages; w->package < packages + count; w->package++) {
        if (!check_place(w))
            return false;
        const struct mil *program = w->package->program;
        w->bytes_total += data_bytes(program->blobs, program->blob_count) + w->package->table_bytes;
    }
    w->package = packages;
    if (!make_staging(w))
        return false;
    for (size_t i = 0; i < count; i++) {
        w->package = &packages[i];
        w->folder = arena_printf(w->arena, "%s/%zu", w->staging, i);
        if (!write_package(w))
            return false;
    }
    return put_in_place(w, packages, count);
}

bool packages_write(struct arena *arena, const struct package *packages, size_t count,
                    const struct write_options *options, struct diag *diag)
{
    struct writer writer = {arena_child(arena), diag, .options = options};
    bool written = write_all(&writer, packages, count);
    arena_destroy(writer.arena); /* and with it the temporary folder */
    return written;
}
