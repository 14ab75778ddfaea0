/* Files written from plans made by hand, read back whole, cut short and damaged. */
#include <string.h>
#include <unistd.h>

#include "codegen/hwx.h"
#include "codegen/weights/pack.h"
#include "container/index.h"
#include "support/fp16.h"
#include "testsuite/common/halves.h"
#include "testsuite/common/sample_tasks.h"

enum { CONTEXT = 4, VOCABULARY = 5, WIDTH = 40 };

static const char *const names[] = {"x", "y@output", "a:b \"c\"\n\xc3\xa9", "x"};

static void add_program(struct fixture *f, struct plan *plan, int64_t inputs)
{
    struct model *model = &plan->model;
    struct task *task = NEW(f->arena, struct task);
    *task = sample_task(TASK_NE);
    task->in_channels = task->out_channels = 6; /* within a surface */
    uint32_t first_slot = model->target->first_surface_slot;
    sample_move(task, PORT_SOURCE1, first_slot, 0);
    sample_move(task, PORT_RESULT, first_slot + 1, 0);
    tasks_complete(model->target, task, 1);

    struct kernel_layout layout = {300,   inputs, 1, 1,           4,     3,    false,
                                   false, 0,      1, WEIGHT_FP16, false, false};
    const struct node *values =
        halves_constant(f, "weights", halves_random(f->arena, 300 * inputs, 1), 300 * inputs);
    struct blob *blob = NEW(f->arena, struct blob);
    blob->weight = weight_pool_kernel(plan->weights, values, NULL, &layout, NULL);
    struct program program = {.origins = NEW(f->arena, struct task_origin),
                              .constant_bytes = blob->weight->bytes,
                              .scratch_bytes = 192};
    *program.origins =
        (struct task_origin){model_main(model)->program_count, EVIDENCE_INFERRED, true};
    assert_true(tasks_encode(f->arena, model->target, task, 1, &program.stream, &f->diag));
    for (uint32_t slot = 0; slot < SLOT_COUNT; slot++)
        program.slots[slot] = slot - first_slot < COUNT_OF(names) ? slot - first_slot : NO_SURFACE;
    size_t count = model_main(model)->program_count;
    PUSH(f->arena, plan->programs, count, (struct program_plan){task, blob, 1});
    PUSH(f->arena, model_main(model)->programs, model_main(model)->program_count, program);
    PUSH(f->arena, model->layer_names, model->layer_count,
         arena_printf(f->arena, "layer%zu", count));
}

/* Its slots hold an input, an output, an input and an output. */
static struct plan *plain_plan(struct fixture *f, const struct chip *chip, int64_t inputs)
{
    struct plan *plan = NEW(f->arena, struct plan);
    plan->weights = weight_pool_create(f->arena);
    struct model *model = &plan->model;
    model->target = chip;
    model->name = "made by hand";
    model_add_entry(f->arena, model, MAIN_ENTRY);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        PUSH(f->arena, model->surfaces, model->surface_count,
             (struct surface){
                 names[i], i % 2 ? ROLE_OUTPUT : ROLE_INPUT, false, {1, 2, 3, WIDTH}, 768});
        PUSH(f->arena, model->tensors, model->tensor_count,
             (struct model_tensor){names[i], i, 3, .is_mask = i == 2});
    }
    add_program(f, plan, inputs);
    return plan;
}

static struct plan *decoder_plan(struct fixture *f, const struct chip *chip)
{
    struct plan *plan = plain_plan(f, chip, 2);
    struct model *model = &plan->model;
    add_program(f, plan, 3);
    model->context = CONTEXT;
    model->vocabulary = VOCABULARY;
    model->surfaces[2].is_cache = true;
    PUSH(f->arena, model->end_tokens, model->end_token_count, 3);
    PUSH(f->arena, model_main(model)->lookups, model_main(model)->lookup_count,
         (struct lookup){"embedding", LOOKUP_BY_TOKEN, 0, 0, 0, WIDTH, WIDTH, 0, 0, 2, .rows = 1});
    PUSH(f->arena, model_main(model)->lookups, model_main(model)->lookup_count,
         (struct lookup){"mask", LOOKUP_BY_POSITION, 0, 0, CONTEXT, -1, CONTEXT, 0, 128, 128,
                         .rows = 1});
    PUSH(f->arena, model_main(model)->stores, model_main(model)->store_count,
         (struct cache_store){2, 0, 2, 2, CONTEXT, 6, 128});
    plan->tables = NEW_ARRAY(f->arena, const struct node *, 2);
    plan->tables[0] = plan->tables[1] = halves_constant(
        f, "table", halves_random(f->arena, VOCABULARY * WIDTH, 9), VOCABULARY * WIDTH);
    return plan;
}

struct written {
    int fd;
    uint8_t *bytes;
    int64_t size;
};

static struct written read_output(struct fixture *f, const struct output *output)
{
    struct written file = {output->fd, NULL, lseek(output->fd, 0, SEEK_END)};
    file.bytes = NEW_ARRAY(f->arena, uint8_t, file.size);
    assert_int_equal(file_read_at(file.fd, file.bytes, (size_t)file.size, 0), 0);
    return file;
}

static struct output *new_output(struct fixture *f)
{
    return output_open(f->arena, fixture_path(f, "out"), &f->diag);
}

static struct written write_plan(struct fixture *f, struct plan *plan, int threads)
{
    struct output *output = new_output(f);
    assert_true(
        write_hwx(f->arena, plan, output, &(struct write_options){.threads = threads}, &f->diag));
    return read_output(f, output);
}

static void assert_same_program(struct fixture *f, const struct written *file,
                                const struct program *got, const struct program *wanted,
                                const struct blob *blob)
{
    assert_int_equal(got->stream.size, wanted->stream.size);
    assert_int_equal(got->stream.first_task_size, wanted->stream.first_task_size);
    assert_memory_equal(got->stream.bytes, wanted->stream.bytes, wanted->stream.size);
    assert_int_equal(got->scratch_bytes, wanted->scratch_bytes);
    assert_int_equal(got->constant_bytes, wanted->constant_bytes);
    assert_int_equal(got->file_bytes, wanted->file_bytes);
    assert_memory_equal(file->bytes + got->constants_offset,
                        weight_pack(f->arena, &blob->weight->key, &f->diag),
                        (size_t)got->constant_bytes);
    assert_int_equal(got->origins->evidence, EVIDENCE_INFERRED);
    assert_true(got->origins->may_overflow);
}

static const struct model *round_trip(struct fixture *f, struct plan *plan,
                                      const struct written *file)
{
    const struct model *model = model_read(f->arena, file->fd, file->size, "out", &f->diag);
    assert_non_null(model);
    assert_ptr_equal(model->target, plan->model.target);
    assert_string_equal(model->name, "made by hand");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_string_equal(model->tensors[i].name, names[i]);
        assert_int_equal(model->tensors[i].rank, 3);
        assert_int_equal(model->tensors[i].is_mask, i == 2);
        assert_int_equal(model_main(model)->programs->slots[model->target->first_surface_slot + i],
                         i);
    }
    assert_int_equal(model_main(model)->program_count, model_main(&plan->model)->program_count);
    for (size_t i = 0; i < model_main(model)->program_count; i++)
        assert_same_program(f, file, &model_main(model)->programs[i],
                            &model_main(&plan->model)->programs[i], plan->programs[i].blobs);
    return model;
}

static void one_program_is_one_container(void **state)
{
    for (size_t c = 0; c < chip_count(); c++) {
        const struct chip *chip = chip_at(c);
        struct plan *plan = plain_plan(*state, chip, 5);
        struct written file = write_plan(*state, plan, 1);
        assert_int_equal(load32(file.bytes), 0xbeefface);
        round_trip(*state, plan, &file);
    }
}

static void a_decoder_keeps_its_host_work(void **state)
{
    struct fixture *f = *state;
    for (size_t c = 0; c < chip_count(); c++) {
        const struct chip *chip = chip_at(c);
        struct plan *plan = decoder_plan(f, chip);
        struct written file = write_plan(f, plan, 1);
        const struct model *model = round_trip(f, plan, &file);
        assert_int_equal(model->context, CONTEXT);
        assert_int_equal(model->end_tokens[0], 3);
        assert_true(model->surfaces[2].is_cache);
        assert_memory_equal(model_main(model)->stores, model_main(&plan->model)->stores,
                            sizeof *model_main(model)->stores);
        assert_int_equal(model_main(model)->lookups[1].step, -1);
        assert_int_equal(model_main(model)->lookups[1].table_offset,
                         model_main(model)->lookups[0].table_offset);
        assert_memory_equal(file.bytes + model_main(model)->lookups[0].table_offset,
                            halves_random(f->arena, VOCABULARY * WIDTH, 9), 2 * VOCABULARY * WIDTH);

        /* Cut out, a program is a file in its own right. */
        const struct program *second = &model_main(model)->programs[1];
        struct output *alone = new_output(f);
        assert_true(output_write(alone, file.bytes + second->file_offset,
                                 (size_t)second->file_bytes, 0, &f->diag));
        model = model_read(f->arena, alone->fd, second->file_bytes, "alone", &f->diag);
        assert_non_null(model);
        assert_int_equal(model->layer_count, 1);
        assert_string_equal(model->layer_names[model_main(model)->programs->origins->layer],
                            "layer2");
    }
}

/* A model that reads must be one whose host work stays inside its surfaces. */
static bool reads(const struct written *file, int64_t size)
{
    struct arena *arena = arena_create();
    struct diag diag = {0};
    const struct model *model = model_read(arena, file->fd, size, "out", &diag);
    assert_int_equal(diag.errors, model == NULL);
    for (size_t i = 0; model && i < model_main(model)->lookup_count; i++) {
        const struct lookup *lookup = &model_main(model)->lookups[i];
        assert_true(lookup->offset + (lookup->count - 1) * lookup->stride <
                    model->surfaces[lookup->surface].bytes);
        assert_true(lookup->table_offset + 2 * lookup->table_elements <= size);
    }
    arena_destroy(arena);
    return !diag.errors;
}

static void every_truncation_is_refused(void **state)
{
    struct plan *plans[] = {plain_plan(*state, chip_find("m1"), 1),
                            decoder_plan(*state, chip_find("m3"))};
    for (size_t i = 0; i < COUNT_OF(plans); i++) {
        struct written file = write_plan(*state, plans[i], 1);
        assert_true(reads(&file, file.size));
        for (int64_t size = file.size - 1; size >= 0; size -= i && size < file.size - 999 ? 61 : 1)
            assert_false(reads(&file, size));
    }
}

static void no_damaged_byte_upsets_the_reader(void **state)
{
    struct plan *plan = decoder_plan(*state, chip_find("m1"));
    struct written file = write_plan(*state, plan, 1);
    int refused = 0;
    for (int64_t at = 0; at < model_main(&plan->model)->programs->tasks_offset; at++) {
        if (at > 1024 && !load32(file.bytes + at / 4 * 4))
            continue;
        for (int flip = 1; flip <= 0x80; flip += 0x7f) {
            assert_int_equal(
                file_write_at(file.fd, &(uint8_t){file.bytes[at] ^ (uint8_t)flip}, 1, at), 0);
            refused += !reads(&file, file.size);
        }
        assert_int_equal(file_write_at(file.fd, file.bytes + at, 1, at), 0);
    }
    assert_true(refused > 1000);
}

static void a_newer_format_is_named(void **state)
{
    struct fixture *f = *state;
    struct written file = write_plan(f, decoder_plan(f, chip_find("m1")), 1);
    assert_int_equal(file_write_at(file.fd, &(uint8_t){INDEX_VERSION + 1}, 1, 8), 0);
    assert_null(model_read(f->arena, file.fd, file.size, "out", &f->diag));
    assert_contains(f->messages, "format version 3");
}

static void threads_change_no_byte(void **state)
{
    struct plan *plan = plain_plan(*state, chip_find("m1"), 4001);
    struct written one = write_plan(*state, plan, 1), many = write_plan(*state, plan, 5);
    round_trip(*state, plan, &many);
    assert_int_equal(one.size, many.size);
    assert_int_equal(memcmp(one.bytes, many.bytes, (size_t)one.size), 0);
}

static void threads_change_no_error(void **state)
{
    struct fixture *f = *state;
    enum { COUNT = 8 * PIECE_BYTES };
    uint16_t *halves = NEW_ARRAY(f->arena, uint16_t, COUNT);
    for (int64_t at = PIECE_BYTES - 1; at < COUNT; at++)
        halves[at] = FP16_INFINITY | 1;
    struct blob blob = {weight_pool_image(weight_pool_create(f->arena),
                                          halves_constant(f, "bad", halves, COUNT), 0),
                        0};
    for (int threads = 1; threads < 9; threads++) {
        f->messages = "";
        assert_false(write_blobs(f->arena, &blob, 1, new_output(f),
                                 &(struct write_options){.threads = threads}, &f->diag));
        assert_contains(f->messages, arena_printf(f->arena, "%d", PIECE_BYTES - 1));
    }
}

struct watcher {
    atomic_int cancel;
    int64_t done, total, cancel_from;
};

static void watch(void *context, int64_t done, int64_t total)
{
    struct watcher *watcher = context;
    assert_true(done > watcher->done);
    watcher->done = done;
    watcher->total = total;
    watcher->cancel = done >= watcher->cancel_from;
}

static void progress_is_told_and_a_write_can_be_cancelled(void **state)
{
    struct fixture *f = *state;
    enum { COUNT = 2000 };
    const struct packed_weight *table =
        weight_pool_table(weight_pool_create(f->arena), (uint16_t[TABLE_BYTES / 2]){0});
    struct blob *blobs = NEW_ARRAY(f->arena, struct blob, COUNT);
    for (int64_t i = 0; i < COUNT; i++)
        blobs[i] = (struct blob){table, i * TABLE_BYTES};
    struct watcher watcher = {.cancel_from = INT64_MAX};
    struct write_options options = {
        .threads = 2, .cancel = &watcher.cancel, .progress = watch, .context = &watcher};
    assert_true(write_blobs(f->arena, blobs, COUNT, new_output(f), &options, &f->diag));
    assert_int_equal(watcher.done, COUNT * TABLE_BYTES);
    assert_int_equal(watcher.total, watcher.done);

    watcher.done = watcher.cancel_from = 0;
    assert_false(write_blobs(f->arena, blobs, COUNT, new_output(f), &options, &f->diag));
    assert_true(watcher.done < watcher.total);
    assert_contains(f->messages, "interrupted");
}

static void anec_puts_outputs_first(void **state)
{
    struct fixture *f = *state;
    struct plan *plan = plain_plan(f, chip_find("m1"), 5);
    struct output *direct = new_output(f), *converted = new_output(f), *hwx = new_output(f);
    const struct write_options options = {0};
    assert_true(write_anec(f->arena, plan, direct, &options, &f->diag));
    assert_true(write_hwx(f->arena, plan, hwx, &options, &f->diag) && output_commit(hwx, &f->diag));
    assert_true(convert_to_anec(f->arena, hwx->path, converted, &f->diag));
    struct written file = read_output(f, direct), same = read_output(f, converted);
    assert_int_equal(file.size, same.size);
    assert_memory_equal(file.bytes, same.bytes, (size_t)file.size);

    struct task_stream stream = model_main(&plan->model)->programs->stream;
    stream.bytes = file.bytes + 0x1000;
    const struct task *task = tasks_decode(f->arena, plan->model.target, &stream, &f->diag);
    assert_non_null(task);
    assert_int_equal(task->ports[PORT_RESULT].dma.slot, 4);
    assert_int_equal(task->ports[PORT_SOURCE1].dma.slot, 6);
    const struct blob *blob = plan->programs->blobs;
    assert_memory_equal(stream.bytes + align_up(load32(file.bytes + 0x10), 16),
                        weight_pack(f->arena, &blob->weight->key, &f->diag),
                        (size_t)blob->weight->bytes);
}

static void anec_says_what_it_cannot_hold(void **state)
{
    struct fixture *f = *state;
    struct plan *two = plain_plan(f, chip_find("m1"), 1);
    add_program(f, two, 1);
    struct plan *plans[] = {plain_plan(f, chip_find("m3"), 1), decoder_plan(f, chip_find("m1")),
                            two};
    const char *causes[] = {"--target m1", "decoder", "needs 2"};
    for (size_t i = 0; i < COUNT_OF(plans); i++) {
        assert_false(
            write_anec(f->arena, plans[i], new_output(f), &(struct write_options){0}, &f->diag));
        assert_contains(f->messages, causes[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(one_program_is_one_container), TEST(a_decoder_keeps_its_host_work),
        TEST(every_truncation_is_refused),  TEST(no_damaged_byte_upsets_the_reader),
        TEST(a_newer_format_is_named),      TEST(threads_change_no_byte),
        TEST(threads_change_no_error),      TEST(progress_is_told_and_a_write_can_be_cancelled),
        TEST(anec_puts_outputs_first),      TEST(anec_says_what_it_cannot_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
