/* The emulator as a device: buffers, submissions, and faults in programs of our own making. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "codegen/select/activation_table.h"
#include "support/file.h"
#include "support/fp16.h"
#include "testsuite/common/rig.h"

static struct rig *open_m1(struct fixture *f, struct emulator_options options)
{
    options.target = chip_find("m1");
    return rig_open(f, options);
}

static struct task load_copy(struct rig *rig, int64_t channels, int64_t width)
{
    struct task task = task_of_size(TASK_NE, channels, 1, width);
    rig_connect(rig, &task);
    rig_load_task(rig, &task, NULL, 0);
    return task;
}

static void assert_fault(struct rig *rig, const char *place, const char *cause)
{
    assert_int_equal(rig_submit(rig), EIO);
    assert_contains(rig->f->messages, place);
    assert_contains(rig->f->messages, cause);
}

static void the_window_fills_and_frees(void **state)
{
    struct fixture *f = *state;
    struct device *device = open_m1(f, (struct emulator_options){.window_bytes = 48 * KIB})->device;
    struct device_buffer buffers[4];
    for (int i = 0; i < 3; i++)
        assert_int_equal(device->allocate(device, 1, &buffers[i], &f->diag), 0);
    assert_int_equal(device->allocate(device, 1, &buffers[3], &f->diag), ENOSPC);
    device->release(device, &buffers[1]);
    assert_int_equal(device->allocate(device, 16 * KIB + 1, &buffers[3], &f->diag), ENOSPC);
    assert_int_equal(device->allocate(device, 16 * KIB, &buffers[3], &f->diag), 0);
    assert_int_equal(device->allocate(device, 0, &buffers[1], &f->diag), EINVAL);
    assert_int_equal(device->allocate(device, INT64_MAX, &buffers[1], &f->diag), ENOSPC);
}

static void bad_submissions_are_refused(void **state)
{
    struct rig *rig = open_m1(*state, (struct emulator_options){0});
    load_copy(rig, 1, 1);
    struct submission good = rig->submission;
    struct submission *s = &rig->submission;
    uint32_t *members[] = {&s->task_count, &s->first_task_bytes, &s->bootstrap, &s->handles[0]};
    for (size_t i = 0; i < 2 * COUNT_OF(members); i++) {
        *members[i / 2] = i % 2 ? 65536 : 0;
        assert_int_equal(rig_submit(rig), EINVAL);
        *s = good;
    }
    s->handles[SLOT_CONSTANTS] = s->handles[SLOT_TASKS];
    assert_int_equal(rig_submit(rig), EINVAL);
    *s = good;
    s->task_bytes = 16 * KIB;
    assert_int_equal(rig_submit(rig), EINVAL);
    *s = good;
    rig_run(rig);

    rig->bootstrap.memory[2] = 0;
    assert_fault(rig, "task 0: ", "network");
}

static void a_changed_program_or_binding_is_checked_again(void **state)
{
    struct rig *rig = open_m1(*state, (struct emulator_options){0});
    struct task task = load_copy(rig, 2, 3);
    put_half(rig_element(rig, &task, PORT_SOURCE1, 0), 0, 5);
    rig_run(rig);

    struct task_stream stream;
    task.ne.scale = fp16_from_float(2);
    assert_true(tasks_encode(rig->arena, rig->target, &task, 1, &stream, &rig->f->diag));
    memcpy(rig->bootstrap.memory + 4, stream.bytes + 4, stream.first_task_size - 4);
    rig_run(rig);
    assert_true(get_half(rig_element(rig, &task, PORT_RESULT, 0), 0) == 10);

    /* The new buffer has the old one's address. */
    rig_bind(rig, PORT_SLOTS, rig->slots[PORT_SLOTS].bytes, false);
    assert_fault(rig, "task 0: src1.dma.", "never written");
}

static void every_half_that_is_read_must_have_been_written(void **state)
{
    struct rig *rig = open_m1(*state, (struct emulator_options){0});
    load_copy(rig, 2, 3);
    struct device_buffer *input = &rig->slots[PORT_SLOTS];
    rig_bind(rig, PORT_SLOTS, input->bytes, false);
    rig->device->written(rig->device, input, 0, 6);
    rig->device->written(rig->device, input, 64, 4);
    assert_fault(rig, "task 0: ", "at 0x40 in slot 6, which were never written");
    rig->device->written(rig->device, input, 68, 2);
    rig_run(rig);
}

static void a_result_ends_in_zeros_and_serves_a_later_program(void **state)
{
    struct rig *rig = open_m1(*state, (struct emulator_options){0});
    struct task task = load_copy(rig, 1, 33);
    uint8_t *output = memset(rig->slots[PORT_SLOTS + PORT_RESULT].memory, 0xff, 128);
    uint32_t *handles = &rig->submission.handles[PORT_SLOTS];
    uint32_t input = handles[PORT_SOURCE1];
    for (int turn = 0; turn < 3; turn++) {
        bool backwards = turn != 1;
        handles[PORT_SOURCE1] =
            backwards ? rig->slots[task.ports[PORT_RESULT].dma.slot].handle : input;
        handles[PORT_RESULT] =
            backwards ? input : rig->slots[task.ports[PORT_RESULT].dma.slot].handle;
        assert_int_equal(rig_submit(rig), turn == 0 ? EIO : 0);
    }
    assert_memory_equal(output, (uint8_t[128]){0}, 128);

    handles[PORT_RESULT] = handles[PORT_SOURCE1];
    assert_fault(rig, "task 0: ", "[own-source]");
    handles[PORT_RESULT] = rig->submission.handles[SLOT_TASKS];
    assert_fault(rig, "task 0: ", "overwrites the program");
}

static void too_much_work_times_out_and_the_device_recovers(void **state)
{
    struct rig *rig = open_m1(*state, (struct emulator_options){0});
    struct task task = task_of_size(TASK_PE_REDUCE, 1, 1, MAX_EXTENT);
    rig_connect(rig, &task);
    task.in_height = task.out_height = MAX_EXTENT;
    task.groups = MAX_GROUPS;
    task.ports[PORT_SOURCE1].dma.strides = (struct strides){0};
    rig_bind(rig, PORT_SLOTS + PORT_RESULT, MAX_GROUPS * DMA_ALIGNMENT, false);
    rig_load_task(rig, &task, NULL, 0);
    assert_int_equal(rig_submit(rig), ETIMEDOUT);
    assert_contains(rig->f->messages, "timed out");
    load_copy(rig, 64, 64);
    rig_run(rig);

    rig = open_m1(*state, (struct emulator_options){.work_limit = 1e5});
    load_copy(rig, 64, 64);
    assert_int_equal(rig_submit(rig), ETIMEDOUT);
}

static uint8_t *constants_of(const struct rig *rig)
{
    return rig->slots[SLOT_TASKS].memory + rig->submission.task_bytes;
}

static void bad_tables_and_streams_fault(void **state)
{
    struct rig *rig = open_m1(*state, (struct emulator_options){0});
    uint16_t table[TABLE_HALVES];
    activation_table(table, OP_SIGMOID, &activation_defaults.activation, false);
    struct task task = task_of_size(TASK_NE, 2, 1, 1);
    task.ne.cores_log2 = 1;
    rig_connect(rig, &task);
    rig_load_layer(rig, &task, &(struct layer_weights){.table = table});
    rig_run(rig);
    constants_of(rig)[84] = 0x15;
    assert_fault(rig, "task 0: kernel.", "the table that core 0 has");
    constants_of(rig)[TABLE_BYTES + 84] = 0x15;
    assert_fault(rig, "task 0: ne.", "table mode 0x15");

    task = task_of_size(TASK_NE, 1, 1, 1);
    task.ne.operation = NE_MAC;
    task.ne.implicit_kernel = task.ne.unicast = 0;
    task.ne.sparse = 1;
    task.stride_x = task.stride_y = 2;
    rig_connect(rig, &task);
    rig_load_layer(rig, &task, &(struct layer_weights){.weights = (const float[]){1}});
    rig_run(rig);
    constants_of(rig)[3] = 0x10; /* the first mask, after the count */
    assert_fault(rig, "task 0: kernel.", "only padding");
    constants_of(rig)[3] = 0x11;
    assert_fault(rig, "task 0: ne.", "masks");
    constants_of(rig)[1] = 1;
    assert_fault(rig, "task 0: kernel.", "too short");
}

/* Two programs that look their inputs up in one table, and scale by 1 or by 2 before it. */
static void programs_over_the_same_constants_load_them_once(void **state)
{
    struct fixture *f = *state;
    struct rig *rig = open_m1(f, (struct emulator_options){0});
    uint16_t table[TABLE_HALVES];
    table_of_octaves(table, TABLE_EXP2);
    struct task task = task_of_size(TASK_NE, 1, 1, 1);
    rig_connect(rig, &task);
    rig_load_layer(rig, &task, &(struct layer_weights){.table = table});
    put_half(rig_element(rig, &task, PORT_SOURCE1, 0), 0, 2);
    struct program programs[2] = {{.constant_bytes = TABLE_BYTES}, {.constant_bytes = TABLE_BYTES}};
    for (int i = 0; i < 2; i++) {
        task.ne.scale = fp16_from_float((float)(i + 1));
        assert_true(tasks_encode(rig->arena, rig->target, &task, 1, &programs[i].stream, &f->diag));
    }
    FILE *file = tmpfile();
    assert_non_null(file);
    int fd = fileno(file);
    assert_int_equal(file_write_at(fd, table, TABLE_BYTES, 0), 0);

    struct device *device = rig->device;
    struct program_home *home = NULL;
    struct device_bindings bindings = {0};
    bindings.slots[PORT_SLOTS] = &rig->slots[PORT_SLOTS];
    bindings.slots[PORT_SLOTS + PORT_RESULT] = &rig->slots[PORT_SLOTS + PORT_RESULT];
    assert_int_equal(device->reserve(device, programs, 2, &home, &f->diag), 0);
    for (int i = 0; i < 2; i++) {
        assert_int_equal(device->load(device, home, NULL, fd, &programs[i], &f->diag), 0);
        assert_int_equal(device->run(device, home, &bindings, &f->diag), 0);
        assert_true(get_half(rig_element(rig, &task, PORT_RESULT, 0), 0) == (i ? 16 : 4));
        assert_int_equal(ftruncate(fd, 0), 0); /* so that they cannot be read again */
    }
    programs[0].constants_offset = DMA_ALIGNMENT;
    assert_int_not_equal(device->load(device, home, NULL, fd, &programs[0], &f->diag), 0);
    assert_null(home->occupant);
    assert_int_equal(fclose(file), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_window_fills_and_frees),
        TEST(bad_submissions_are_refused),
        TEST(a_changed_program_or_binding_is_checked_again),
        TEST(every_half_that_is_read_must_have_been_written),
        TEST(a_result_ends_in_zeros_and_serves_a_later_program),
        TEST(too_much_work_times_out_and_the_device_recovers),
        TEST(programs_over_the_same_constants_load_them_once),
        TEST(bad_tables_and_streams_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
