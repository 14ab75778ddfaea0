/* The program descriptor of our files, against words of Apple's for the same graph. They are from
 * research/oracles of joshuaswarren/mil-hwx-compiler, which has no more of these chips' files. */
#include "container/macho.h"
#include "support/file.h"
#include "testsuite/common/testing.h"

struct word {
    uint32_t at, value;
};

/* The list ends with a place of 0. Apple's procedure has another name, but no other size. */
static void check(struct fixture *f, const char *target, const char *model,
                  const struct word *words)
{
    size_t size;
    fixture_write(f, "m.ang", model);
    assert_int_equal(fixture_run(f, "anecc m.ang --target %s -o m.hwx", target), 0);
    const char *file =
        file_read(f->arena, fixture_path(f, "m.hwx"), SIZE_MAX, &size, NULL, &f->diag);
    const uint8_t *command = (const uint8_t *)file + HEADER_BYTES;
    while (load32(command) != COMMAND_DESCRIPTOR)
        command += load32(command + COMMAND_SIZE);
    for (; words->at; words++)
        if (load32(command + words->at) != words->value)
            fail_msg("word %#x is %#x, not %#x", words->at, load32(command + words->at),
                     words->value);
}

/* h14/binary_add_1x64x8x8 */
static void h14_counts_tasks_among_its_events(void **state)
{
    /* clang-format off */
    static const struct word words[] = {
        {0x004, 0x890}, {0x020, 0x30018140}, {0x050, 0x30000000}, {0x810, 0x30018000}, {0x820, 4},
        {0x824, 0x42}, {0x830, 1}, {0x838, UINT32_MAX}, {0x844, 0xffff}, {0x848, 0x888},
        {0x860, 0x11}, {0x868, 3}, {0x870, 1}, {0x878, 9}, {0x87c, 8}, {0}};
    /* clang-format on */
    check(*state, "m2", "input x : [1, 64, 8, 8]\ninput z : [1, 64, 8, 8]\noutput y = x + z\n",
          words);
}

/* h16/unary_sigmoid_c512 */
static void h16_gives_a_table_the_slot_after_the_tensors(void **state)
{
    /* clang-format off */
    static const struct word words[] = {
        {0x004, 0x8a0}, {0x00c, 0x222}, {0x010, 0x30010000}, {0x020, 0x30010140},
        {0x070, 0x30000000}, {0x080, 0x30008000}, {0x090, 0x30018000}, {0x824, 0x48},
        {0x848, 0x898}, {0x860, 0x10}, {0x868, 4}, {0x870, 2}, {0x878, 7}, {0x87c, 8},
        {0x880, 0x461c4000}, {0x888, 9}, {0x88c, 8}, {0}};
    /* clang-format on */
    check(*state, "m4", "input x : [1, 512, 1, 1]\noutput y = sigmoid(x)\n", words);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(h14_counts_tasks_among_its_events),
        TEST(h16_gives_a_table_the_slot_after_the_tensors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
