/* The packer and the containers against bytes that Apple's compiler wrote. */
#include <glob.h>
#include <string.h>

#include "codegen/hwx.h"
#include "codegen/weights/pack.h"
#include "container/macho.h"
#include "testsuite/common/halves.h"
#include "testsuite/common/record.h"

enum fill {
    FILL_COUNTING, /* element i has the bits i + 1, and the biases count on from the weights */
    FILL_HEADER,   /* 0.5, but for a blob file's header that was compiled in as weights */
};

static const struct {
    const char *record;
    enum fill fill;
    struct kernel_layout layout;
} kernels[] = {
    {"h13/encoder_conv_idx_c1_n4_k3x3_s2_g1_bias1_same_tiny",
     FILL_COUNTING,
     {4, 1, 3, 3, 2, 0, true, false, 8, 1, WEIGHT_FP16}},
    {"h13/encoder_conv_idx_c1_n256_k3x3_s2_g1_bias1_same_stem",
     FILL_COUNTING,
     {256, 1, 3, 3, 4, 4, true, false, 8, 1, WEIGHT_FP16}},
    {"h13/env_conv_k1_c768_n768_s1_st1_g1_bias1",
     FILL_HEADER,
     {768, 768, 1, 1, 4, 5, true, false, 0, 1, WEIGHT_FP16}},
    {"h13/env_conv_k3_c64_n64_s16_st1_g1_bias1",
     FILL_HEADER,
     {64, 64, 3, 3, 4, 2, true, false, 0, 1, WEIGHT_FP16}},
    {"h13/env_conv_k3_c64_n64_s16_st1_g64_bias1",
     FILL_HEADER,
     {64, 1, 3, 3, 4, 0, true, false, 0, 1, WEIGHT_FP16}},
    {"h13/matmul_m1_k512_n1024_ty1",
     FILL_HEADER,
     {1024, 512, 1, 1, 4, 4, false, false, 0, 1, WEIGHT_FP16}},
    {"h14/conv_k1_c1024_n1024_s1_bias0",
     FILL_HEADER,
     {1024, 1024, 1, 1, 4, 5, false, false, 0, 1, WEIGHT_FP16}},
    {"h15/matmul_m8_k512_n256_ty1",
     FILL_HEADER,
     {256, 512, 1, 1, 4, 4, false, false, 0, 1, WEIGHT_FP16}},
    /* Apple left these ones' zeros out. They pin the slow packer, which pins the real one. */
    {"h13/conv_probe_k1_c64_n512_s16_st2_g1_bias0_same",
     FILL_HEADER,
     {512, 64, 1, 1, 4, 5, false, false, 8, 1, WEIGHT_FP16}},
    {"h13/conv_probe_k3_c64_n64_s16_st2_g64_bias1_same",
     FILL_HEADER,
     {64, 1, 3, 3, 4, 0, true, false, 8, 1, WEIGHT_FP16}},
    {"h13/env_conv_k3_c128_n128_s16_st2_g1_bias1",
     FILL_HEADER,
     {128, 128, 3, 3, 4, 3, true, false, 8, 1, WEIGHT_FP16}},
    {"h14/conv_probe_k3_c64_n64_s1_st2_g1_bias0_same",
     FILL_HEADER,
     {64, 64, 3, 3, 4, 2, false, false, 16, 1, WEIGHT_FP16}},
};

static uint16_t *fill_halves(struct arena *arena, enum fill fill, int64_t count, int64_t first,
                             int64_t header_size)
{
    uint16_t *halves = NEW_ARRAY(arena, uint16_t, count);
    for (int64_t i = 0; i < count; i++)
        halves[i] = fill == FILL_COUNTING ? (uint16_t)(first + i + 1) : i < 64 ? 0 : 0x3800;
    if (fill == FILL_HEADER) {
        uint8_t *header = (uint8_t *)halves;
        store32(header, 1);
        store32(header + 4, 2);
        store32(header + 64, 0xdeadbeef);
        store64(header + 68, header_size);
        store64(header + 76, 128);
    }
    return halves;
}

static char *read_whole(struct fixture *f, const char *path, size_t *size)
{
    char *bytes = file_read(f->arena, path, 1 << 24, size, NULL, &f->diag);
    assert_non_null(bytes);
    return bytes;
}

static void constants_have_apples_hashes(void **state)
{
    struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        struct kernel_layout layout = kernels[i].layout;
        int64_t outputs = layout.out_channels;
        int64_t count = outputs * layout.in_channels * layout.kernel_height * layout.kernel_width;
        const uint16_t *weights = fill_halves(f->arena, kernels[i].fill, count, 0, 2 * count);
        const uint16_t *bias = fill_halves(f->arena, kernels[i].fill, outputs, count, 2 * count);
        struct weight_key key = {.kind = WEIGHT_KERNEL,
                                 .values = halves_constant(f, "weights", weights, count),
                                 .bias = halves_constant(f, "bias", bias, outputs),
                                 .layout = layout};
        size_t size;
        const char *record = read_whole(
            f, arena_printf(f->arena, SHARED_DIR "/apple/records/%s.td", kernels[i].record), &size);
        struct text slow = halves_pack(f->arena, &key, weights, bias, true);
        assert_contains(record, sha256_hex(f->arena, slow.data, slow.length));
        if (kernels[i].fill == FILL_COUNTING || !layout.sparse_mask_bits)
            assert_contains(record, sha256_hex(f->arena, weight_pack(f->arena, &key, &f->diag),
                                               (size_t)weight_key_bytes(&key)));
    }
}

static const uint8_t *find_command(const uint8_t *file, uint32_t kind, size_t skipped)
{
    const uint8_t *at = file + HEADER_BYTES;
    for (uint32_t i = 1; load32(at) != kind || skipped-- > 0; i++) {
        assert_true(i < load32(file + HEADER_COMMAND_COUNT));
        at += load32(at + COMMAND_SIZE);
    }
    return at;
}

/* These files are from macOS 11, which has shorter tensor descriptors than the macOS 12 form. */
static void check_rewritten(struct fixture *f, const char *path)
{
    int64_t size;
    size_t length;
    int fd = file_open(f->arena, path, &size, NULL, &f->diag);
    const uint8_t *apple = (const uint8_t *)read_whole(f, path, &length);
    const struct model *model = model_read(f->arena, fd, size, path, &f->diag);
    assert_non_null(model);
    assert_string_equal(model->name, "net");
    assert_int_equal(model->surfaces[model_main(model)->programs->slots[4]].role, ROLE_OUTPUT);
    assert_null(strchr(model->tensors[model->tensor_count - 1].name, '@'));

    struct text head = {.arena = f->arena};
    assert_true(container_write(&head, model, &(struct text){0}, NULL, 0, &f->diag));
    uint8_t *ours = (uint8_t *)head.data;
    assert_memory_equal(ours, apple, HEADER_COMMAND_COUNT);
    assert_int_equal(model_main(model)->programs->file_bytes, size);

    const uint8_t *text = find_command(apple, COMMAND_SEGMENT, 1);
    size_t field = (size_t)(text - apple) + SEGMENT_BYTES + SECTION_RELOCATION_OFFSET;
    assert_memory_equal(ours + load32(ours + field), apple + load32(apple + field),
                        model_main(model)->programs->stream.relocation_count * RELOCATION_BYTES);
    memcpy(ours + field, apple + field, 4); /* it moves with the size of the commands */
    size_t segments = (size_t)(find_command(apple, COMMAND_PORT32, 0) - apple) - HEADER_BYTES;
    assert_memory_equal(ours + HEADER_BYTES, apple + HEADER_BYTES, segments);

    const uint8_t *theirs = find_command(apple, COMMAND_DESCRIPTOR, 0);
    const uint8_t *mine = find_command(ours, COMMAND_DESCRIPTOR, 0);
    assert_memory_equal(mine, theirs, load32(theirs + COMMAND_SIZE));
    theirs = find_command(apple, COMMAND_DESCRIPTOR, model->tensor_count); /* the output's */
    mine = find_command(ours, COMMAND_DESCRIPTOR, model->tensor_count);
    assert_memory_equal(mine + TENSOR_TYPE, theirs + TENSOR_TYPE, TENSOR_PORT - TENSOR_TYPE);
    assert_int_equal(load64(mine + TENSOR_END), load64(theirs + TENSOR_END));
}

static void apples_programs_read_and_are_written_back_alike(void **state)
{
    glob_t found;
    assert_int_equal(glob(SHARED_DIR "/apple/programs/*/model.hwx", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        check_rewritten(*state, found.gl_pathv[i]);
    globfree(&found);
}

static void anec_files_have_the_published_hashes(void **state)
{
    struct fixture *f = *state;
    size_t size;
    int checked = 0;
    char *rest, *manifest = read_whole(f, SHARED_DIR "/apple/manifest.tsv", &size);
    for (char *line; (line = strtok_r(manifest, "\r\n", &rest)); manifest = NULL) {
        const char *hash = strrchr(line, '\t') + 1;
        if (strlen(hash) != 64)
            continue;
        *strchr(line, '\t') = 0;
        struct output *output = output_open(f->arena, fixture_path(f, "model.anec"), &f->diag);
        assert_true(convert_to_anec(f->arena, arena_printf(f->arena, SHARED_DIR "/apple/%s", line),
                                    output, &f->diag));
        assert_true(output_commit(output, &f->diag));
        const char *anec = read_whole(f, output->path, &size);
        assert_string_equal(sha256_hex(f->arena, anec, size), hash);
        checked++;
    }
    assert_true(checked > 0);
}

int main(void)
{
    require_shared();
    const struct CMUnitTest tests[] = {
        TEST(constants_have_apples_hashes),
        TEST(apples_programs_read_and_are_written_back_alike),
        TEST(anec_files_have_the_published_hashes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
