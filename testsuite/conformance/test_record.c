/* The record reader that the conformance tests stand on. */
#include "testsuite/common/testing.h"

#include <string.h>

#include "testsuite/common/record_graph.h"

static void tensors_take_consecutive_slots(void **state)
{
    struct fixture *f = *state;
    for (size_t c = 0; c < chip_count(); c++) {
        const struct chip *target = chip_at(c);
        size_t count;
        struct record **records = record_list(f->arena, target, &count);
        for (size_t i = 0; i < count; i++)
            for (size_t j = 0; j < records[i]->tensor_count; j++)
                assert_true(records[i]->slot_bytes[target->first_surface_slot + j] > 0);
    }
}

static void an_output_may_come_before_the_inputs(void **state)
{
    struct fixture *f = *state;
    struct record *record =
        record_named(f->arena, chip_find("h13"), "env_mm_r3rr_m128_k128_n64_tx0_ty0_b1");
    assert_int_equal(record_tensor(record, "y")->slot, 4);
    assert_int_equal(record_tensor(record, "w")->slot, 5);
    assert_int_equal(record_tensor(record, "w")->shape[3], 64);
    assert_int_equal(record_tensor(record, "x")->slot, 6);
    assert_int_equal(record->scratch_bytes, 128 * 128 * 2);
}

static void graphs_have_the_tensors_of_their_records(void **state)
{
    struct fixture *f = *state;
    for (size_t c = 0; c < chip_count(); c++) {
        const struct chip *chip = chip_at(c);
        size_t count;
        struct record **records = record_list(f->arena, chip, &count);
        for (size_t i = 0; i < count; i++) {
            struct arena *arena = arena_child(f->arena);
            const struct graph *graph = record_graph(arena, records[i], 1, &f->diag);
            bool lacks_operation = strstr(records[i]->graph, "select(");
            if (!graph != lacks_operation)
                fail_msg("%s: %s", records[i]->name, f->messages);
            for (size_t n = 0; graph && n < graph->node_count; n++) {
                const struct node *node = graph->nodes[n];
                if (node->op != OP_INPUT)
                    continue;
                const int64_t *shape = record_tensor(records[i], node->layer->name)->shape;
                assert_int_equal(shape_elements(node->shape),
                                 shape[0] * shape[1] * shape[2] * shape[3]);
            }
            arena_destroy(arena);
        }
    }
}

int main(void)
{
    require_shared();
    const struct CMUnitTest tests[] = {
        TEST(tensors_take_consecutive_slots),
        TEST(an_output_may_come_before_the_inputs),
        TEST(graphs_have_the_tensors_of_their_records),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
