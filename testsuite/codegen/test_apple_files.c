/* The packer and the containers against bytes that Apple's compiler wrote. */
#include <glob.h>
#include <string.h>

#include "codegen/hwx.h"
#include "codegen/weights/pack.h"
#include "container/macho.h"
#include "hw/footprint.h"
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
     {4, 1, 3, 3, 2, 0, true, false, 8, 1, WEIGHT_FP16, true, false}},
    {"h13/encoder_conv_idx_c1_n256_k3x3_s2_g1_bias1_same_stem",
     FILL_COUNTING,
     {256, 1, 3, 3, 4, 4, true, false, 8, 1, WEIGHT_FP16, false, false}},
    {"h13/env_conv_k1_c768_n768_s1_st1_g1_bias1",
     FILL_HEADER,
     {768, 768, 1, 1, 4, 5, true, false, 0, 1, WEIGHT_FP16, false, false}},
    {"h13/env_conv_k3_c64_n64_s16_st1_g1_bias1",
     FILL_HEADER,
     {64, 64, 3, 3, 4, 2, true, false, 0, 1, WEIGHT_FP16, false, false}},
    {"h13/env_conv_k3_c64_n64_s16_st1_g64_bias1",
     FILL_HEADER,
     {64, 1, 3, 3, 4, 0, true, false, 0, 1, WEIGHT_FP16, false, false}},
    {"h13/matmul_m1_k512_n1024_ty1",
     FILL_HEADER,
     {1024, 512, 1, 1, 4, 4, false, false, 0, 1, WEIGHT_FP16, false, false}},
    {"h14/conv_k1_c1024_n1024_s1_bias0",
     FILL_HEADER,
     {1024, 1024, 1, 1, 4, 5, false, false, 0, 1, WEIGHT_FP16, false, false}},
    {"h15/matmul_m8_k512_n256_ty1",
     FILL_HEADER,
     {256, 512, 1, 1, 4, 4, false, false, 0, 1, WEIGHT_FP16, false, false}},
    /* Apple left these ones' zeros out. They pin the slow packer, which pins the real one. */
    {"h13/conv_probe_k1_c64_n512_s16_st2_g1_bias0_same",
     FILL_HEADER,
     {512, 64, 1, 1, 4, 5, false, false, 8, 1, WEIGHT_FP16, true, false}},
    {"h13/conv_probe_k3_c64_n64_s16_st2_g64_bias1_same",
     FILL_HEADER,
     {64, 1, 3, 3, 4, 0, true, false, 8, 1, WEIGHT_FP16, true, false}},
    {"h13/env_conv_k3_c128_n128_s16_st2_g1_bias1",
     FILL_HEADER,
     {128, 128, 3, 3, 4, 3, true, false, 8, 1, WEIGHT_FP16, true, false}},
    {"h14/conv_probe_k3_c64_n64_s1_st2_g1_bias0_same",
     FILL_HEADER,
     {64, 64, 3, 3, 4, 2, false, false, 16, 1, WEIGHT_FP16, true, false}},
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

/* Stride 2 with fewer than 4 channels a batch, outside small-source mode. The hashes are from
 * research/oracles/h13/ of aurora-silicon/mil-hwx-compiler. */
static void narrow_strided_batches_have_apples_hashes(void **state)
{
    static const uint16_t after_header[] = {0xa49d, 0x2f96, 0x2c1d, 0x324d, 0x2b78, 0xb450,
                                            0xb1c7, 0x214c, 0xa6a9, 0xb6c2, 0xb089};
    static const struct {
        const char *name, *hash;
        int64_t weight[4], groups, side;
    } layers[] = {
        {"layer_conv_dw5s2_k5_c3_n3_s32_st2_g3_bias0_same",
         "9e167c63868cca3a5699984541cccd2005a418863a9204f559d5e60cf0295b82",
         {3, 1, 5, 5},
         3,
         16},
        {"conv_desc_dw_k3_c128_s56_st2",
         "cc3df23726771fa6b360f406a2dcbe21210c82f7ae97ccb4233ad09bdb0a6f3f",
         {128, 1, 3, 3},
         128,
         28},
        {"conv_desc_reg_k3_c3_n32_s224_st2",
         "ce544a91310851be10dd867e6c593ec8aaa9416828881fda5c3dbb42fbf082c3",
         {32, 3, 3, 3},
         1,
         112},
    };
    struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        const int64_t *dim = layers[i].weight;
        int64_t count = dim[0] * dim[1] * dim[2] * dim[3];
        struct convolution c = convolution_of_weight(dim, 4, layers[i].groups, 2);
        c.out_height = c.out_width = layers[i].side;
        uint16_t *weights = fill_halves(f->arena, FILL_HEADER, count, 0, 2 * count);
        if (i == 0)
            memcpy(weights + 64, after_header, sizeof after_header);
        struct weight_key key = {.kind = WEIGHT_KERNEL,
                                 .values = halves_constant(f, "weights", weights, count),
                                 .layout = convolution_layout(chip_find("m1"), &c)};
        struct text apples = halves_pack(f->arena, &key, weights, NULL, true);
        if (strcmp(sha256_hex(f->arena, apples.data, apples.length), layers[i].hash) != 0)
            fail_msg("%s has another hash", layers[i].name);
        /* Ours differs only in that it keeps the weights that are zero. */
        struct text ours = halves_pack(f->arena, &key, weights, NULL, false);
        assert_int_equal(weight_key_bytes(&key), ours.length);
        assert_memory_equal(weight_pack(f->arena, &key, &f->diag), ours.data, ours.length);
    }
}

/* What the records called "indexed" have after the blob's header: a linear congruential sequence
 * gives each weight's sign, exponent and mantissa, so that no other order has the same hash. */
static void fill_distinct(uint16_t *halves, int64_t count)
{
    uint32_t x = 3991;
    for (int64_t i = 0; i < count; i++) {
        x = x * 1664525 + 1013904223;
        halves[i] = (uint16_t)((x >> 31) << 15 | ((x >> 26) % 7 + 8) << 10 | (x >> 11) % 1024);
    }
}

/* From the same place. The first two end in an uneven round. The third is two tasks of 16 channels
 * a core, of which the last channels' comes first. */
static void dense_layers_of_distinct_weights_have_apples_hashes(void **state)
{
    static const struct {
        const char *name, *hash;
        int64_t piece[4], pieces, side;
    } layers[] = {
        {"layer_conv_indexed_k1_c96_n24_s16_st1_g1_bias0_same",
         "750a1b2a99a525b01df916545568ff2aaa590b0a58520d98cb1f55bf9b469740",
         {24, 96, 1, 1},
         1,
         16},
        {"layer_conv_indexed_k5_c16_n24_s16_st1_g1_bias0_same",
         "5b1ad43481f6649c9b35771588a7a187e4dc9d486a79d25045b979bc8efa18ba",
         {24, 16, 5, 5},
         1,
         16},
        {"layer_conv_indexed_k3_c128_n512_s35_st1_g1_bias0_same",
         "b24b570aefd57eb52b4338cdea52ad2324c3961c709e5491933fe354d9956d1e",
         {256, 128, 3, 3},
         2,
         35},
    };
    struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        const int64_t *dim = layers[i].piece;
        int64_t count = dim[0] * dim[1] * dim[2] * dim[3];
        int64_t all = count * layers[i].pieces;
        uint16_t *weights = fill_halves(f->arena, FILL_HEADER, all, 0, 2 * all);
        fill_distinct(weights + 64, all - 64);
        struct convolution c = convolution_of_weight(dim, 4, 1, 1);
        c.out_height = c.out_width = layers[i].side;
        struct text packed = {.arena = f->arena};
        for (int64_t piece = layers[i].pieces - 1; piece >= 0; piece--) {
            struct weight_key key = {
                .kind = WEIGHT_KERNEL,
                .values = halves_constant(f, "weights", weights + piece * count, count),
                .layout = convolution_layout(chip_find("m1"), &c)};
            text_append(&packed, (const char *)weight_pack(f->arena, &key, &f->diag),
                        (size_t)weight_key_bytes(&key));
        }
        if (strcmp(sha256_hex(f->arena, packed.data, packed.length), layers[i].hash) != 0)
            fail_msg("%s has another hash", layers[i].name);
    }
}

/* The sizes of layer_conv_indexed_k1_c96_n24_s16_st1_g1_bias1_same, from the same place, and of the
 * last layer of ResNet-50, in its plugins/H13/H13ResNet50Facts.inc. */
static void an_uneven_last_round_has_apples_sizes(void **state)
{
    (void)state;
    static const struct {
        int64_t weight[2], side, group_log2, low_bytes, high_bytes;
    } layers[] = {{{24, 96}, 16, 1, 0x1c0, 0x100}, {{1000, 2048}, 1, 4, 0x3f080, 0x3e080}};
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        struct convolution c = convolution_of_weight(layers[i].weight, 2, 1, 1);
        c.out_height = c.out_width = layers[i].side;
        c.bias = true;
        c.transposed = layers[i].side == 1;
        struct kernel_layout layout = convolution_layout(chip_find("m1"), &c);
        assert_int_equal(layout.group_log2, layers[i].group_log2);
        for (int core = 0; core < CORE_COUNT; core++)
            assert_int_equal(stream_bytes(&layout, core),
                             core < CORE_COUNT / 2 ? layers[i].low_bytes : layers[i].high_bytes);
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
        TEST(narrow_strided_batches_have_apples_hashes),
        TEST(dense_layers_of_distinct_weights_have_apples_hashes),
        TEST(an_uneven_last_round_has_apples_sizes),
        TEST(apples_programs_read_and_are_written_back_alike),
        TEST(anec_files_have_the_published_hashes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
