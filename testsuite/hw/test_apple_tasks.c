/* The codec, the rules, the conventional members and the ordering bits, against Apple's words. */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "codegen/schedule/order.h"
#include "hw/order_rules.h"
#include "testsuite/common/record.h"
#include "testsuite/common/testing.h"

enum { OLD_TASK_BYTES = 0x274, NEXT_POINTER_AT = 28, MAX_VIEWS = 200 };

struct views {
    struct register_view items[MAX_VIEWS];
    size_t count;
};

static void collect(void *context, const struct register_view *view)
{
    struct views *views = context;
    assert_true(views->count < MAX_VIEWS);
    views->items[views->count++] = *view;
}

static struct task *decode(struct fixture *f, const char *name, const struct chip *target,
                           const struct task_stream *stream)
{
    struct task *tasks = tasks_decode(f->arena, target, stream, &f->diag);
    if (!tasks)
        fail_msg("%s: %s", name, f->messages);
    return tasks;
}

static void check(struct fixture *f, const char *name, const struct chip *target,
                  const struct task *tasks, size_t count, const int64_t *slot_bytes)
{
    /* One stream, of an old compiler, overwrites weights with no wait. Today's compiler waits. */
    bool races = strstr(name, "m1n1_matmul3d") != NULL;
    if (!tasks_check(target, tasks, count, slot_bytes, &f->diag) ||
        !tasks_check_lessons(target, tasks, count, &f->diag) ||
        tasks_check_foreign_order(f->arena, target, tasks, count, &f->diag) == races)
        fail_msg("%s: %s", name, f->messages);
}

typedef struct record **lister(struct arena *, const struct chip *, size_t *);

static void for_each_record(struct fixture *f, lister *list,
                            void (*test)(struct fixture *, struct record *))
{
    for (size_t g = 0; g < chip_count(); g++) {
        size_t count;
        struct record **records = list(f->arena, chip_at(g), &count);
        assert_true(count > 0);
        for (size_t i = 0; i < count; i++)
            test(f, records[i]);
    }
}

static void round_trip(struct fixture *f, struct record *r)
{
    struct task *tasks = decode(f, r->name, r->target, &r->stream);
    check(f, r->name, r->target, tasks, r->stream.task_count, r->slot_bytes);
    struct task_stream again;
    assert_true(tasks_encode(f->arena, r->target, tasks, r->stream.task_count, &again, &f->diag));
    size_t start = r->tasks[0].offset;
    if (again.size != r->stream.size ||
        memcmp(again.bytes + start, r->stream.bytes + start, again.size - start) != 0)
        fail_msg("%s for %s is encoded differently", r->name, r->target->chip_name);
    assert_int_equal(again.first_task_size, 4 * r->tasks[0].word_count);
}

static void records_pass_the_rules_and_encode_to_their_own_words(void **state)
{
    for_each_record(*state, record_list_all, round_trip);
}

static struct port strip_port(const struct port *from)
{
    return (struct port){
        .transposed = from->transposed,
        .broadcast = from->broadcast,
        .l2 = {.type = from->l2.type,
               .base = from->l2.base,
               .strides = from->l2.strides,
               .unbuffered = from->l2.unbuffered},
        .dma = {.enabled = from->dma.enabled,
                .bound = from->dma.bound,
                .slot = from->dma.slot,
                .offset = from->dma.offset,
                .strides = from->dma.strides,
                .interleave = from->dma.interleave},
    };
}

#define COPY_MEMBERS(to, from, first, end)                                                         \
    memcpy((char *)(to) + offsetof(struct task, first),                                            \
           (const char *)(from) + offsetof(struct task, first),                                    \
           offsetof(struct task, end) - offsetof(struct task, first))

/* Keeps only what a code generator sets. */
static struct task strip(const struct task *from)
{
    struct task task;
    task_init(&task, from->type);
    COPY_MEMBERS(&task, from, in_width, ports);
    for (enum port_index p = 0; p < PORT_COUNT; p++)
        task.ports[p] = strip_port(&from->ports[p]);
    if (from->type == TASK_NE)
        COPY_MEMBERS(&task, from, ne, ne.kernel_format);
    else
        COPY_MEMBERS(&task, from, pe, pe.pre_scale);
    task.kernel.slot = from->kernel.slot;
    for (size_t i = 0; i < CORE_COUNT; i++)
        if (from->kernel.cores[i].enabled)
            COPY_MEMBERS(&task, from, kernel.cores[i], kernel.cores[i].cache_hint);
    COPY_MEMBERS(&task, from, kernel.table_enabled, kernel.wait_producer);
    task.in_format = from->in_format;
    task.outputs_x = from->outputs_x;
    task.in_depth = task.out_depth = from->in_depth;
    task.input_relu = from->input_relu;
    task.second_relu = from->second_relu;
    return task;
}

/* Where our ordering bits are not Apple's. */
static bool is_listed(const char *record, const struct chip *target, const char *field)
{
    static const struct {
        const char *chip, *record, *field;
    } listed[] = {
        /* Apple marks the blocks of a source that is read as it appears, and not those below. */
        {"h14", "chain_ffn_d256_s64", "switches.live_l2"},
        {"h14", "garms_chain_c2048_gamma", "switches.live_l2"},
        /* It marks the block that starts where a buffer ends. */
        {"h14", "env_mm_r2rb_m32_k4096_n4096_tx0_ty1", "switches.live_l2"},
        /* It waits in the result's word alone. */
        {"h14", "env_mm_r3rr_m128_k128_n64_tx0_ty0_b1", "src1.l2.wait_pe_result"},
        {"h16", "h16g_matmul_runtime_256", "src1.l2.wait_pe_result"},
    };
    for (size_t i = 0; i < COUNT_OF(listed); i++)
        if (chip_find(listed[i].chip) == target && strcmp(listed[i].record, record) == 0 &&
            strcmp(listed[i].field, field) == 0)
            return true;
    return false;
}

static size_t count_differences(const char *name, const struct chip *target,
                                const struct task *apple, const struct task *ours)
{
    static struct views a, b;
    a.count = b.count = 0;
    task_walk(target, apple, collect, &a);
    task_walk(target, ours, collect, &b);
    if (a.count != b.count)
        fail_msg("%s, task %u: other registers are written", name, apple->header.index);
    size_t differences = 0;
    for (size_t i = 0; i < a.count; i++) {
        assert_int_equal(a.items[i].address, b.items[i].address);
        for (size_t j = 0; j < a.items[i].field_count; j++) {
            const struct field_view *x = &a.items[i].fields[j];
            const struct field_view *y = &b.items[i].fields[j];
            if (x->value == y->value || is_listed(name, target, x->name))
                continue;
            printf("%s, task %u: %s is %s, Apple has %s\n", name, apple->header.index, x->name,
                   y->text, x->text);
            differences++;
        }
    }
    return differences;
}

/* Where Apple reads a result as it appears, we wait for all of it. That also tells us that the
 * producer's own producer has finished, for which Apple may need one more wait. */
static bool replace_dependent(struct task *task, bool producer_was_dependent)
{
    struct port *source = &task->ports[PORT_SOURCE1];
    uint32_t dependent = source->l2.dependent | task->ports[PORT_SOURCE2].l2.dependent;
    if (dependent == DEPENDENT_NE && producer_was_dependent)
        source->l2.wait_pe_result = 0;
    source->l2.wait_ne_result |= dependent == DEPENDENT_NE;
    source->l2.wait_pe_result |= dependent == DEPENDENT_PE;
    source->l2.dependent = task->ports[PORT_SOURCE2].l2.dependent = DEPENDENT_NONE;
    return dependent != DEPENDENT_NONE;
}

static size_t differences;

static void recompute(struct fixture *f, struct record *r)
{
    size_t count = r->stream.task_count;
    struct task *apple = decode(f, r->name, r->target, &r->stream);
    struct task *ours = NEW_ARRAY(f->arena, struct task, count);
    for (size_t i = 0; i < count; i++)
        ours[i] = strip(&apple[i]);
    assert_true(tasks_order(f->arena, r->target, ours, count, false, &f->diag));
    tasks_complete(r->target, ours, count);
    check(f, r->name, r->target, ours, count, r->slot_bytes);
    struct task_stream stream;
    assert_true(tasks_encode(f->arena, r->target, ours, count, &stream, &f->diag));
    ours = decode(f, r->name, r->target, &stream);

    size_t dependents = 0;
    bool was_dependent = false;
    for (size_t i = 0; i < count; i++) {
        was_dependent = replace_dependent(&apple[i], was_dependent);
        dependents += was_dependent;
        ours[i].header.time_estimate = apple[i].header.time_estimate;
        if (apple[i].ne.category > 2) /* a hint, for which we have no rule */
            ours[i].ne.category = apple[i].ne.category;
        differences += count_differences(r->name, r->target, &apple[i], &ours[i]);
    }
    if (dependents)
        printf("%s: %zu of %zu tasks use Dependent, where we wait\n", r->name, dependents, count);
}

static void ordering_and_conventions_are_recomputed_as_apple_has_them(void **state)
{
    for_each_record(*state, record_list, recompute);
    assert_int_equal(differences, 0);
}

/* Old compilers write registers that we leave out, so only the meaning can be compared. */
static void check_old_stream(struct fixture *f, const char *name, const struct task_stream *stream,
                             const int64_t *slot_bytes)
{
    const struct chip *target = chip_find("m1");
    struct task *tasks = decode(f, name, target, stream);
    check(f, name, target, tasks, stream->task_count, slot_bytes);
    struct task_stream again;
    assert_true(tasks_encode(f->arena, target, tasks, stream->task_count, &again, &f->diag));
    struct task *decoded = decode(f, name, target, &again);
    for (size_t i = 0; i < stream->task_count; i++) {
        decoded[i].header.next_offset = tasks[i].header.next_offset;
        decoded[i].header.next_words = tasks[i].header.next_words;
        assert_int_equal(count_differences(name, target, &tasks[i], &decoded[i]), 0);
    }
}

static uint8_t *read_whole(struct fixture *f, int fd, size_t *size)
{
    struct stat status;
    assert_int_equal(fstat(fd, &status), 0);
    *size = (size_t)status.st_size;
    uint8_t *bytes = NEW_ARRAY(f->arena, uint8_t, *size);
    assert_int_equal(pread(fd, bytes, *size, 0), *size);
    return bytes;
}

static void old_programs_decode_and_pass_the_rules(void **state)
{
    struct fixture *f = *state;
    glob_t paths;
    assert_int_equal(glob(SHARED_DIR "/apple/programs/*/model.hwx", 0, NULL, &paths), 0);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        int fd = open(paths.gl_pathv[i], O_RDONLY);
        size_t size;
        read_whole(f, fd, &size);
        struct model *model = model_read(f->arena, fd, (int64_t)size, paths.gl_pathv[i], &f->diag);
        close(fd);
        assert_non_null(model);
        int64_t slot_bytes[SLOT_COUNT];
        program_slot_bytes(model, model_main(model)->programs, slot_bytes);
        check_old_stream(f, paths.gl_pathv[i], &model_main(model)->programs->stream, slot_bytes);
    }
    globfree(&paths);
}

static void old_streams_decode_and_pass_the_rules(void **state)
{
    struct fixture *f = *state;
    int64_t slot_bytes[SLOT_COUNT];
    for (size_t i = 0; i < SLOT_COUNT; i++)
        slot_bytes[i] = 16 * MIB; /* twice their largest tensor */
    glob_t paths;
    assert_int_equal(glob(SHARED_DIR "/apple/streams/*/stream.bin", 0, NULL, &paths), 0);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        struct task_stream stream = {.first_task_size = OLD_TASK_BYTES};
        int fd = open(paths.gl_pathv[i], O_RDONLY);
        stream.bytes = read_whole(f, fd, &stream.size);
        close(fd);
        uint32_t next = 0;
        do {
            memcpy(&next, stream.bytes + next + NEXT_POINTER_AT, sizeof next);
            stream.task_count++;
        } while (next);
        check_old_stream(f, paths.gl_pathv[i], &stream, slot_bytes);
    }
    globfree(&paths);
}

int main(void)
{
    require_shared();
    const struct CMUnitTest tests[] = {
        TEST(records_pass_the_rules_and_encode_to_their_own_words),
        TEST(ordering_and_conventions_are_recomputed_as_apple_has_them),
        TEST(old_programs_decode_and_pass_the_rules),
        TEST(old_streams_decode_and_pass_the_rules),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
