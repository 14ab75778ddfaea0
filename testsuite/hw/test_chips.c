/* Each chip's description is whole, and the list finds and names the chips. */
#include "hw/container_form.h"
#include "hw/cost.h"
#include "testsuite/common/testing.h"

/* C gives a member that an initialiser leaves out the value 0, and for a capability that is an
 * answer. So this reads the sources, and prints each member that a chip.c does not name. */
static int list_missing_members(struct fixture *f, const char *description)
{
    return fixture_run(
        f,
        "sed -n '/^struct chip_names/,/^};/d; /^struct .* {/,/^};/p' '%s/hw/chip.h' "
        "'%s/hw/container_form.h'"
        " | sed 's|/\\*.*||; /^ *\\*/d' | grep -oE '[a-z_0-9]+([,;]|\\)\\()' | tr -d ',;()'"
        " | while read -r member; do grep -q \"\\.$member =\" '%s' || echo \"$member\"; done",
        SOURCE_DIR, SOURCE_DIR, description);
}

static void a_description_names_every_member(void **state)
{
    struct fixture *f = *state;
    for (size_t i = 0; i < chip_count(); i++) {
        const char *path =
            arena_printf(f->arena, SOURCE_DIR "/hw/%s/chip.c", chip_at(i)->chip_name);
        assert_int_equal(list_missing_members(f, path), 0);
        assert_string_equal(f->messages, "");
    }
}

static void a_member_left_out_is_noticed(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(
        fixture_run(f, "grep -vE 'names_reader|[.]complete|wide_ports' '%s/hw/h13/chip.c' >chip.c",
                    SOURCE_DIR),
        0);
    list_missing_members(f, "chip.c");
    assert_string_equal(f->messages, "names_reader\ncomplete\nwide_ports\n");
}

static void every_cost_has_a_value_and_a_source(void **state)
{
    (void)state;
    for (size_t i = 0; i < chip_count(); i++) {
        for (enum cost_constant_index c = 0; c < COST_CONSTANT_COUNT; c++) {
            assert_true(cost_constant(chip_at(i), c)->value > 0);
            assert_non_null(cost_constant(chip_at(i), c)->source);
        }
    }
}

static void each_name_and_subtype_finds_its_own_chip(void **state)
{
    (void)state;
    for (size_t i = 0; i < chip_count(); i++) {
        const struct chip *chip = chip_at(i);
        assert_ptr_equal(chip_find(chip->name), chip);
        assert_ptr_equal(chip_find(chip->title), chip);
        assert_ptr_equal(chip_find(chip->chip_name), chip);
        assert_ptr_equal(chip_of_subtype(chip->container->cpu_subtype), chip);
    }
    assert_null(chip_find("m0"));
    assert_null(chip_of_subtype(0));
}

static void messages_name_every_chip(void **state)
{
    (void)state;
    assert_string_equal(chip_names(CHIP_BY_NAME, "|", "|").text, "m1|m2|m3|m4");
    assert_string_equal(chip_names(CHIP_BY_ENGINE_AND_TITLE, ", ", " and ").text,
                        "H13 (M1), H14 (M2), H15 (M3) and H16 (M4)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_description_names_every_member),
        TEST(a_member_left_out_is_noticed),
        cmocka_unit_test(every_cost_has_a_value_and_a_source),
        cmocka_unit_test(each_name_and_subtype_finds_its_own_chip),
        cmocka_unit_test(messages_name_every_chip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
