/* Major version 2 of the driver, against a faked node whose state outlasts each command. */
#include "testsuite/runtime/faked.h"

#include <stdio.h>
#include <string.h>

#include "runtime/abi_firmware.h"
#include "support/bytes.h"
#include "support/file.h"

#define BOOT "FAKE_ANE_MAJOR=2 FAKE_ANE_BOOT=boot "
#define RUN BOOT FAKED "anerun m.hwx --random-inputs --output y.npy "
#define TOKENS " --tokens 3,1,4,1,5,9,2,6,5,3,5,8,9,7,9,3,2,3 "
#define DECODE BOOT FAKED "anerun d.hwx" TOKENS

static void compile_graph(struct fixture *f, const char *options)
{
    compile_ang(f, "m", "input x: [1, 64]\noutput y = relu(linear(x, random([64, 64], 1)))\n",
                options);
}

/* Each rope has a table and a slot of its own, so many of them need a second program. */
static void compile_decoder(struct fixture *f, int ropes, const char *options)
{
    compile_ang(f, "d",
                arena_printf(f->arena,
                             "h = embedding(random([10, 64], 9) * 8)\n"
                             "for i in 0..%d {\n"
                             "  h += rope(linear(h, random([64, 64], 10 + i)), theta=100 + i) / 4\n"
                             "}\n"
                             "h += linear(relu(linear(h, random([512, 64], 2))), "
                             "random([64, 512], 3))\n"
                             "x = reshape(linear(h, random([64, 64], 1)), [4, 16])\n"
                             "k = slice(x, 0, 0, 2)\n"
                             "h += reshape(cached_attention(rope(x), rope(k), k), [1, 64])\n"
                             "output logits = linear(h, random([10, 64], 8))\n",
                             ropes),
                arena_printf(f->arena, "--target m2 --context 24 --prefill 8 %s", options));
}

static const struct model *read_model(struct fixture *f, const char *name)
{
    int64_t bytes = 0;
    const char *path = fixture_path(f, name);
    int fd = file_open(f->arena, path, &bytes, NULL, &f->diag);
    const struct model *model = model_read(f->arena, fd, bytes, path, &f->diag);
    assert_non_null(model);
    return model;
}

static void a_quantised_decoder_with_prefill_matches_the_emulator(void **state)
{
    struct fixture *f = *state;
    static const struct {
        const char *options;
        int ropes;
        size_t programs; /* of each entry point */
    } cases[] = {{"--quantize int8", 40, 2}, {"--quantize lut4", 1, 1}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        compile_decoder(f, cases[i].ropes, cases[i].options);
        const struct model *model = read_model(f, "d.hwx");
        const struct entry *step = model_main(model);
        assert_int_equal(model_program_count(model), 2 * cases[i].programs);
        long long weights = 0;
        for (size_t j = 0; j < step->program_count; j++)
            weights += step->programs[j].constant_bytes;

        assert_run(f, 0, "running on /dev/accel/accel0", DECODE "--next-logits faked.npy");
        /* Seventeen tokens are two chunks and a step, and the last is a step. */
        assert_contains(f->messages,
                        arena_printf(f->arena, "%zu submissions; " NO_LEAK, 4 * cases[i].programs));
        assert_contains(f->messages,
                        arena_printf(f->arena,
                                     "%zu programs loaded, 0 left in the table; %lld kernel bytes",
                                     2 * cases[i].programs, weights));
        assert_run(f, 0, "",
                   "anerun d.hwx" TOKENS "--device emulator --next-logits emulated.npy && "
                   "cmp faked.npy emulated.npy");
    }
}

static void a_time_out_quarantines_the_engine_for_later_processes(void **state)
{
    struct fixture *f = *state;
    compile_graph(f, "--target m2");
    assert_run(f, 1, "timed out after five seconds", "FAKE_ANE_TIME_OUT=1 " RUN);
    assert_contains(f->messages, "stuck until a reboot");
    assert_contains(f->messages, NO_LEAK);
    assert_run(f, 1, "quarantined the engine after a refusal or a time-out", RUN);
    assert_contains(f->messages, "0 submissions; " NO_LEAK);
    assert_run(f, 0, NO_LEAK, "test ! -e y.npy && rm boot && " RUN);
}

static void a_refusal_is_told_and_quarantines_too(void **state)
{
    struct fixture *f = *state;
    compile_graph(f, "--target m2");
    assert_run(f, 1, "the firmware refused the program", "FAKE_ANE_REFUSE=1 " RUN);
    assert_contains(f->messages, NO_LEAK);
    assert_run(f, 1, "stuck until a reboot", RUN);
}

#define OLD_DRIVER "FAKE_ANE_KEEPS=1 FAKE_ANE_TABLE=2 "

static void opening_again_takes_no_entry_and_a_full_table_is_told(void **state)
{
    struct fixture *f = *state;
    compile_decoder(f, 1, "");
    compile_graph(f, "--target m2");
    assert_run(f, 0, "2 programs loaded, 2 left", OLD_DRIVER DECODE);
    assert_run(f, 1, "table of programs, which all processes share, is full", OLD_DRIVER RUN);
    assert_contains(f->messages, NO_LEAK);
    assert_run(f, 0, "0 programs loaded, 2 left", OLD_DRIVER DECODE);
    assert_run(f, 1, "is full", "rm boot; FAKE_ANE_TABLE=1 " DECODE); /* half-way through a home */
    assert_contains(f->messages, "1 programs loaded, 0 left");
    assert_contains(f->messages, NO_LEAK);
}

static void a_failed_allocation_leaks_nothing(void **state)
{
    struct fixture *f = *state;
    enum { BUFFERS = 2 + 6 }; /* tensors and sections */
    compile_graph(f, "--target m2");
    for (int buffer = 1; buffer <= BUFFERS; buffer++) {
        assert_run(f, 1, "cannot allocate", "FAKE_ANE_FAIL_ALLOCATION=%d " RUN, buffer);
        assert_contains(f->messages, "0 programs loaded");
        assert_contains(f->messages, NO_LEAK);
    }
}

static void programs_do_not_take_turns(void **state)
{
    struct fixture *f = *state;
    compile_decoder(f, 1, "");
    assert_run(f, 1, "cannot take turns on this driver", DECODE "--window 600K");
    assert_contains(f->messages, "0 allocations");
}

static void a_stream_that_the_firmware_would_refuse_is_found_first(void **state)
{
    struct fixture *f = *state;
    compile_decoder(f, 1, "");
    const struct model *model = read_model(f, "d.hwx");
    const struct device *device =
        firmware_device_create(f->arena, (struct device){0}, model->target, NULL);
    const struct program *good = model_program(model, 0);
    assert_null(device->refusal(good));

    static const struct {
        size_t at;
        uint32_t word;
        const char *reason;
    } damages[] = {{16, 0, "length"}, {16 + 8, 0x2a, "events"}, {16 + 8, 0, "events"}};
    for (size_t i = 0; i < COUNT_OF(damages); i++) {
        struct program bad = *good;
        uint8_t *bytes = arena_copy(f->arena, good->stream.bytes, good->stream.size);
        store32(bytes + damages[i].at, damages[i].word);
        bad.stream.bytes = bytes;
        assert_contains(device->refusal(&bad), damages[i].reason);
    }
    struct program bad = *good;
    bad.stream.task_count++;
    assert_non_null(device->refusal(&bad));
    bad.stream.task_count -= 2;
    assert_non_null(device->refusal(&bad));
    bad = *good;
    bad.slots[2] = 0;
    assert_contains(device->refusal(&bad), "reserved slot");
}

enum { MOST_HANDLES = 16, SECTION_IDS = 8 };

/* A driver that only notes what it is given to load. */
struct recorder {
    struct arena *arena;
    uint8_t *memory[MOST_HANDLES];
    uint32_t handles;
    struct {
        const uint8_t *bytes;
        size_t size;
    } sections[SECTION_IDS];
};

static int record_allocation(struct device *device, int64_t bytes, struct device_buffer *buffer,
                             struct diag *diag)
{
    (void)diag;
    struct recorder *r = device->driver;
    assert_true(++r->handles < MOST_HANDLES);
    r->memory[r->handles] = NEW_ARRAY(r->arena, uint8_t, bytes);
    *buffer = (struct device_buffer){r->handles, r->memory[r->handles], bytes};
    return 0;
}

static void record_release(struct device *device, struct device_buffer *buffer)
{
    (void)device, (void)buffer;
}

static int record_call(const struct device *device, unsigned long request, void *argument)
{
    struct recorder *r = device->driver;
    for (size_t i = 0; request == 0xc0206444 && i < load32((uint8_t *)argument + 0x10); i++) {
        const uint8_t *entry = *(const uint8_t **)argument + 24 * i;
        r->sections[load32(entry)].bytes = r->memory[load32(entry + 4)];
        r->sections[load32(entry)].size = load64(entry + 8);
    }
    return 0;
}

/* The section's size, then each word that is not zero after its offset. */
static const char *section_text(const struct recorder *r, int id)
{
    const char *text = arena_printf(r->arena, "%zx", r->sections[id].size);
    for (size_t at = 0; at < r->sections[id].size; at += 4)
        if (load32(r->sections[id].bytes + at))
            text =
                arena_printf(r->arena, "%s %zx:%x", text, at, load32(r->sections[id].bytes + at));
    return text;
}

/* The figures are those of the add that aurora-silicon/linux keeps as ane_h14_add_fixture.h. Our
 * output is in slot 4 and our inputs follow, and we pair slot 1 with the constants always. */
static void an_add_has_the_sections_that_others_load(void **state)
{
    struct fixture *f = *state;
    compile_ang(f, "m", "input a: [1, 512, 1, 1]\ninput b: [1, 512, 1, 1]\noutput y = a + b\n",
                "--target m2");
    const struct model *model = read_model(f, "m.hwx");
    const struct program *program = model_program(model, 0);
    struct recorder r = {.arena = f->arena};
    struct device buffers = {
        .driver = &r, .allocate = record_allocation, .release = record_release};
    struct device *device = firmware_device_create(f->arena, buffers, model->target, record_call);
    struct program_home *home = NULL;
    int64_t bytes = 0;
    int fd = file_open(f->arena, fixture_path(f, "m.hwx"), &bytes, NULL, &f->diag);
    assert_int_equal(device->reserve(device, program, 1, &home, &f->diag), 0);
    assert_int_equal(device->load(device, home, model, fd, program, &f->diag), 0);
    assert_string_equal(section_text(&r, 1), "298 0:1 4:10 204:3 "
                                             "208:1 20c:5 218:1 228:8000 230:ffff "
                                             "238:1 23c:6 248:1 258:8000 260:ffff "
                                             "268:1 26c:4 270:1 278:2 288:8000 290:ffff");
    assert_string_equal(section_text(&r, 2), "4000");
    assert_contains(section_text(&r, 3), "104 10:3d0000 14:"); /* a time estimate, which is ours */
    assert_contains(section_text(&r, 3), " 18:2a 20:fff868 2c:1 30:640 34:80 ");
    assert_string_equal(section_text(&r, 4), "410 0:1 c:4 10:1 14:2 18:4 1c:4 20:5 24:5 28:6 2c:6");
    assert_string_equal(section_text(&r, 5), "38 0:1 8:18 10:20 18:1 1c:3 28:1 30:ffffffff 34:4");
    assert_string_equal(section_text(&r, 7), "28 0:1 c:1 20:104");
}

/* Each has 128 MiB of weights. */
static void write_layers(struct fixture *f, const char *name, int count)
{
    fixture_write(
        f, name,
        arena_printf(f->arena,
                     "input x: [1, 8192]\nh = x\nfor i in 0..%d {\n"
                     " h = relu(linear(h, random([8192, 8192], i + 1)))\n}\noutput y = h\n",
                     count));
}

static void the_compiler_keeps_to_the_drivers_limits(void **state)
{
    struct fixture *f = *state;
    write_layers(f, "a.ang", 9);
    write_layers(f, "b.ang", 29);
    assert_run(f, 0, "1 program", "anecc a.ang --dry-run --target m1");
    assert_run(f, 0, "2 programs", "anecc a.ang --dry-run --target m2");
    assert_run(f, 1, "must hold all at once", "anecc b.ang --dry-run --target m2");
    fixture_write(f, "c.ang", "input x: [1, 32, 4096, 4096]\noutput y = mean(x, 1)\n");
    assert_run(f, 1, "allows a buffer 1023.98 MiB", "anecc c.ang --dry-run --target m2");
}

static void the_chip_is_found_and_another_chips_file_is_refused(void **state)
{
    struct fixture *f = *state;
    assert_run(f, 0, "0 allocations", BOOT FAKED "anerun --list >listed");
    assert_run(f, 0, "target m2\ndevice /dev/accel/accel0\n", "cat listed");
    assert_run(f, 0, "target m1\n", FAKED "anerun --list " NODE);
    assert_run(f, 0, "device emulator\n", "FAKE_ANE_NAME=other " FAKED "anerun --list");
    assert_run(f, 1, "No such file", "FAKE_ANE_NODE=1 " FAKED "anerun --list " NODE);

    compile_graph(f, "--target m1");
    assert_run(f, 1, "it is an M2 and the model is for m1; compile with --target m2", RUN NODE);
    assert_run(f, 0, "--target m2", RUN);
    assert_contains(f->messages, "running on the emulator");
    compile_graph(f, "--target m2");
    assert_run(f, 1, "--target m1", FAKED "anerun m.hwx --random-inputs " NODE);
}

static void the_hardware_check_warns_of_the_reboot_before_it_loads_anything(void **state)
{
    struct fixture *f = *state;
    copy_check(f);
    assert_run(f, 1, "until you REBOOT", "echo n | " BOOT CHECK);
    assert_contains(f->messages, "0 allocations");
    assert_run(f, 0, "22 of 22 programs agree", BOOT CHECK "--yes --runs 1");
    assert_contains(f->messages, "/dev/accel/accel0, m2;");
    assert_run(f, 1, "add                       HANG", "FAKE_ANE_REFUSE=1 " BOOT CHECK "--yes");
    assert_contains(f->messages, "Stopped at add");
}

int main(void)
{
    if (!FAKE_ANE[0]) {
        puts("SKIPPED: the driver exists only on Linux");
        return 77;
    }
    const struct CMUnitTest tests[] = {
        TEST(a_quantised_decoder_with_prefill_matches_the_emulator),
        TEST(a_time_out_quarantines_the_engine_for_later_processes),
        TEST(a_refusal_is_told_and_quarantines_too),
        TEST(opening_again_takes_no_entry_and_a_full_table_is_told),
        TEST(a_failed_allocation_leaks_nothing),
        TEST(programs_do_not_take_turns),
        TEST(a_stream_that_the_firmware_would_refuse_is_found_first),
        TEST(an_add_has_the_sections_that_others_load),
        TEST(the_compiler_keeps_to_the_drivers_limits),
        TEST(the_chip_is_found_and_another_chips_file_is_refused),
        TEST(the_hardware_check_warns_of_the_reboot_before_it_loads_anything),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
