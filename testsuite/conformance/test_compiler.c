/* Compiles the graph of every record and compares the file's task stream with Apple's, byte for
 * byte, and its constants with Apple's hash. The few fields that may differ are first copied from
 * Apple's tasks into ours. With ANECC_SHOW_DIFFERENCES set, the words that differ are printed for
 * the listed records too. */
#include "testsuite/common/testing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/hwx.h"
#include "passes/passes.h"
#include "support/map.h"
#include "support/text.h"
#include "testsuite/common/record_graph.h"

struct exception {
    const char *chip, *record, *reason;
};

#define SPARSE "Apple leaves weights that are zero out of a stride-2 stream; we plan from shapes"
#define DEPENDENT                                                                                  \
    "Apple starts a task before its source is finished (Dependent), and works in place in L2"
#define OVER_CHANNELS                                                                              \
    "Apple deals the transposing copy out four channels a batch, and buffers the result"
#define SOFTMAX_AS_WEIGHTS "; its softmax writes the next product's weights, where we add a copy"

static const struct exception exceptions[] = {
    {"h13", "chain_attn_s64_dh64", DEPENDENT SOFTMAX_AS_WEIGHTS},
    {"h13", "chain_block_d256_s64_proj1",
     DEPENDENT SOFTMAX_AS_WEIGHTS "; it reuses scratch, and orders the projections otherwise"},
    {"h13", "conv_probe_k1_c64_n512_s16_st2_g1_bias0_same", SPARSE},
    {"h13", "conv_probe_k3_c64_n64_s16_st2_g64_bias1_same", SPARSE},
    {"h13", "conv_probe_k3_c64_n64_s1_st2_g1_bias0_same", SPARSE},
    {"h13", "encoder_conv_idx_c1024_n1024_k1x9_s1_g1024_bias1_same_wmaj",
     "Apple runs a 1x9 kernel at stride 2 with doubled outputs; we add up narrower kernels"},
    {"h13", "encoder_linear_m375_k1024_n128_bias1",
     "Apple puts a bias whose values are all equal in a register; we plan from shapes"},
    {"h13", "env_conv_k3_c128_n128_s16_st2_g1_bias1", SPARSE},
    {"h13", "env_conv_k3_c64_n64_s16_st2_g1_bias0", SPARSE},
    {"h13", "norm_layer_norm_ax1_1x64x8x8",
     "Apple has a form for a norm over channels; ours is over the last axis, between permutes"},
    {"h13", "norm_rms_chain_1x375x1024",
     "Apple recognises mul, mean, sqrt and div as a norm; we do that only for rms_norm"},
    {"h13", "norm_softmax_an1_1x8x1x128", DEPENDENT},
    {"h13", "select_rrb_1x8x375x375", "select is not in the operation table"},
    {"h14", "chain_ffn_d256_s64", DEPENDENT "; its inner layer takes 32 channels a batch"},
    {"h14", "conv_probe_k3_c64_n64_s1_st2_g1_bias0_same", SPARSE},
    {"h14", "env_chain_softmax_h8_s64", DEPENDENT "; it opens with a copy into L2"},
    {"h14", "env_mm_r2rb_m32_k4096_n4096_tx0_ty1",
     "Apple marks one more block of L2 as live, which holds nothing"},
    {"h14", "env_mm_r3rr_m128_k128_n64_tx0_ty0_b1",
     "we set one more wait, since we do not rely on one in the result's word"},
    {"h14", "garms_chain_c2048_gamma",
     DEPENDENT "; it fuses a magnitude, a square and a root into its reductions"},
    {"h14", "layer_norm_1x512x1x1",
     "Apple has a form for a norm over channels; ours is over the last axis, between permutes"},
    {"h14", "reduce_mean_axes_1", OVER_CHANNELS},
    {"h15", "binary_pow_1x64x8x8", "pow is not in the operation table"},
    {"h16", "h16g_matmul_runtime_256",
     "Apple takes weights that are not constants in two rounds of a task; we make a task of each"},
    {"h16", "h16g_reduce_mean_1x64x16x16_axis1", OVER_CHANNELS},
};

/* The most that Apple was seen to add to a row in L2, and to put before a second source. */
enum { MAX_ROW_PADDING = 0xa0, MAX_SOURCE_GAP = 0x40 };

enum verdict { DIFFERS, MATCHES, MATCHES_EXACTLY };

struct comparison {
    struct arena *arena;
    struct diag *diag;
    const struct record *record;
    const struct model *model;
    struct task *ours, *apples;
    struct text differences;
    int fd;
    bool has_table;
};

static bool compile(struct comparison *c, const char *path)
{
    struct pass_options options = {
        .target = c->record->target,
        .alias = ALIAS_OFF,
        .table_activations = true,
        .fast_norms = true,
    };
    struct graph *graph = record_graph(c->arena, c->record, RECORDED_CONSTANTS, c->diag);
    graph = graph ? passes_run(graph, &options, NULL, &(struct pass_log){0}) : NULL;
    struct plan *plan = graph ? plan_create(graph, options.target, false) : NULL;
    if (!plan)
        return false;
    struct output *output = output_open(c->arena, path, c->diag);
    assert_true(write_hwx(c->arena, plan, output, &(struct write_options){.threads = 1}, c->diag));
    assert_true(output_commit(output, c->diag));

    int64_t size;
    c->fd = file_open(c->arena, path, &size, NULL, c->diag);
    c->model = model_read(c->arena, c->fd, size, path, c->diag);
    assert_non_null(c->model);
    assert_int_equal(model_main(c->model)->program_count, 1);
    c->ours =
        tasks_decode(c->arena, options.target, &model_main(c->model)->programs[0].stream, c->diag);
    c->apples = tasks_decode(c->arena, options.target, &c->record->stream, c->diag);
    assert_non_null(c->ours);
    assert_non_null(c->apples);
    return true;
}

/* Slots are renumbered by the tensors' names, not ignored, so that swapped operands show. */
static void renumber(const struct comparison *c, uint32_t *slot)
{
    size_t surface = model_main(c->model)->programs[0].slots[*slot];
    if (surface == NO_SURFACE)
        return;
    const struct record_tensor *tensor = record_tensor(c->record, c->model->surfaces[surface].name);
    assert_non_null(tensor);
    *slot = tensor->slot;
}

static void adopt_slots_and_times(struct comparison *c)
{
    for (size_t i = 0; i < c->record->stream.task_count; i++) {
        struct task *task = &c->ours[i];
        for (int port = 0; port < PORT_COUNT; port++)
            renumber(c, &task->ports[port].dma.slot);
        renumber(c, &task->kernel.slot);
        task->header.time_estimate = c->apples[i].header.time_estimate;
        c->has_table |= c->apples[i].ne.nonlinearity == NONLINEAR_TABLE;
    }
}

static int64_t distance(uint32_t a, uint32_t b)
{
    return llabs((int64_t)a - b);
}

/* A buffer may move only as far as the padding of the buffers up to it explains. */
static void adopt_padding_and_work_units(struct comparison *c)
{
    int64_t slack = 0;
    for (size_t i = 0; i < c->record->stream.task_count; i++) {
        struct task *ours = &c->ours[i];
        const struct task *apples = &c->apples[i];
        ours->ne.small_source = apples->ne.small_source;
        ours->ne.unit_preferred = apples->ne.unit_preferred;
        ours->ne.unit_min = apples->ne.unit_min;
        ours->ne.unit_max = apples->ne.unit_max;
        for (int p = 0; p < PORT_COUNT; p++) {
            uint32_t *row = &ours->ports[p].l2.strides.row;
            int64_t padding = distance(*row, apples->ports[p].l2.strides.row);
            if (padding <= MAX_ROW_PADDING) {
                *row = apples->ports[p].l2.strides.row;
                slack += padding * ours->in_height;
            }
        }
        slack += task_uses_port(ours, PORT_SOURCE2) ? MAX_SOURCE_GAP : 0;
        for (int p = 0; p < PORT_COUNT; p++)
            if (distance(ours->ports[p].l2.base, apples->ports[p].l2.base) <= slack)
                ours->ports[p].l2.base = apples->ports[p].l2.base;
    }
}

static bool streams_are_equal(struct comparison *c)
{
    const struct task_stream *apples = &c->record->stream;
    struct task_stream ours;
    assert_true(
        tasks_encode(c->arena, c->record->target, c->ours, apples->task_count, &ours, c->diag));
    return ours.size == apples->size && memcmp(ours.bytes, apples->bytes, ours.size) == 0;
}

static void keep_fields(void *context, const struct register_view *view)
{
    struct names *fields = context;
    for (size_t i = 0; i < view->field_count; i++)
        names_set(fields, arena_strdup(fields->arena, view->fields[i].name),
                  arena_strdup(fields->arena, view->fields[i].text));
}

/* For the message only: the verdict comes from the bytes. */
static void describe_task(struct comparison *c, size_t index)
{
    struct names ours = {.arena = c->arena}, apples = {.arena = c->arena};
    task_walk(c->record->target, &c->ours[index], keep_fields, &ours);
    task_walk(c->record->target, &c->apples[index], keep_fields, &apples);
    for (int side = 0; side < 2; side++) {
        const struct names *fields = side == 0 ? &apples : &ours;
        for (size_t i = 0; i < fields->capacity; i++) {
            const char *name = fields->entries[i].name;
            const char *our = name ? names_get(&ours, name) : NULL;
            const char *their = name ? names_get(&apples, name) : NULL;
            if (name && (side == 0 ? !our || strcmp(our, their) != 0 : !their))
                text_printf(&c->differences, "    task %zu: %s is %s, not %s\n", index, name,
                            our ? our : "left out", their ? their : "left out");
        }
    }
}

static bool constants_are_equal(struct comparison *c)
{
    const struct program *program = &model_main(c->model)->programs[0];
    if (program->constant_bytes != c->record->constant_bytes) {
        text_printf(&c->differences, "    %lld bytes of constants, not %lld\n",
                    (long long)program->constant_bytes, (long long)c->record->constant_bytes);
        return false;
    }
    size_t size = (size_t)program->constant_bytes;
    void *bytes = NEW_ARRAY(c->arena, char, size);
    assert_int_equal(file_read_at(c->fd, bytes, size, program->constants_offset), 0);
    if (c->has_table || !c->record->constant_sha256 ||
        strcmp(sha256_hex(c->arena, bytes, size), c->record->constant_sha256) == 0)
        return true;
    text_printf(&c->differences, "    the constants have another hash\n");
    return false;
}

static enum verdict compare(struct comparison *c)
{
    size_t count = model_main(c->model)->programs[0].stream.task_count;
    if (count != c->record->stream.task_count) {
        text_printf(&c->differences, "    %zu tasks, not %zu\n", count,
                    c->record->stream.task_count);
        return DIFFERS;
    }
    adopt_slots_and_times(c);
    bool same_constants = constants_are_equal(c);
    if (same_constants && streams_are_equal(c))
        return MATCHES_EXACTLY;
    /* H14 has H13's lowering, and the h16g streams are not from the compiler run of the others. */
    const struct chip *target = c->record->target;
    if (target == chip_find("m1") || target == chip_find("m2") || strstr(c->record->name, "h16g_"))
        adopt_padding_and_work_units(c);
    if (same_constants && streams_are_equal(c))
        return MATCHES;
    for (size_t i = 0; i < count; i++)
        describe_task(c, i);
    return DIFFERS;
}

static const char *listed_reason(const struct record *record)
{
    for (size_t i = 0; i < COUNT_OF(exceptions); i++)
        if (strcmp(exceptions[i].chip, record->target->chip_name) == 0 &&
            strcmp(exceptions[i].record, record->name) == 0)
            return exceptions[i].reason;
    return NULL;
}

/* Returns how many records are not as the list says. */
static size_t check_target(struct fixture *f, const struct chip *target)
{
    size_t count, verdicts[3] = {0}, surprises = 0;
    struct record **records = record_list(f->arena, target, &count);
    for (size_t i = 0; i < count; i++) {
        struct arena *arena = arena_child(f->arena);
        struct comparison c = {.arena = arena,
                               .diag = &f->diag,
                               .record = records[i],
                               .differences = {.arena = arena}};
        f->messages[0] = '\0';
        enum verdict verdict = compile(&c, fixture_path(f, "record.hwx")) ? compare(&c) : DIFFERS;
        verdicts[verdict]++;

        const char *reason = listed_reason(records[i]);
        bool surprising = (verdict == DIFFERS) != (reason != NULL);
        surprises += surprising;
        if (verdict == DIFFERS)
            printf("  %s: %s\n", records[i]->name, reason ? reason : "DIFFERS, and is not listed");
        else if (reason)
            printf("  %s: MATCHES, so take it off the list\n", records[i]->name);
        if (surprising || getenv("ANECC_SHOW_DIFFERENCES"))
            printf("%s%s", f->messages, c.differences.length ? c.differences.data : "");
        arena_destroy(arena);
    }
    printf("%s: %zu of %zu records match, %zu of them exactly (but for slot numbers, time "
           "estimates and table values)\n",
           target->chip_name, count - verdicts[DIFFERS], count, verdicts[MATCHES_EXACTLY]);
    return surprises;
}

static void records_are_reproduced(void **state)
{
    size_t surprises = 0;
    for (size_t i = 0; i < chip_count(); i++)
        surprises += check_target(*state, chip_at(i));
    assert_int_equal(surprises, 0);
}

int main(void)
{
    require_shared();
    const struct CMUnitTest tests[] = {
        TEST(records_are_reproduced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
