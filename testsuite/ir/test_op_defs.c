/* Every operation has one whole definition, and a stage that the verifier holds it to. */
#include <math.h>

#include "ir/schema.h"
#include "testsuite/common/reading.h"

static void every_operation_is_defined_once(void **state)
{
    (void)state;
    const struct op_def *const families[] = {
        elementwise_ops, layout_ops,  product_ops, window_ops,   reduce_ops,
        attention_ops,   decoder_ops, logic_ops,   function_ops, statistics_ops,
        select_ops,      resize_ops,  arrange_ops, rotation_ops,
    };
    for (enum op op = OP_NONE; op < OP_COUNT; op++) {
        const struct op_def *def = op_def(op);
        if (!def) {
            fail_msg("the operation after %s has no definition in ir/ops/", op_name(op - 1));
            return;
        }
        int definitions = 0;
        for (size_t i = 0; i < COUNT_OF(families); i++)
            definitions += families[i][op].name != NULL;
        assert_int_equal(definitions, def->min_inputs > 0);
        assert_true(!def->min_inputs ||
                    (def->inputs[0] && (def->evaluate ? !!def->infer : !!def->expand)));
        assert_true(!op_has(op, TRAIT_PUBLIC) || op_find(def->name) == op);
        assert_true(!op_has(op, TRAIT_FUSES) || op == OP_RELU || op_needs_table(op));
    }
}

/* Or the IR's text would lose it. */
static void every_attribute_is_a_field(void **state)
{
    (void)state;
    for (enum op op = OP_NONE; op < OP_COUNT; op++) {
        struct attr_fields fields = attr_fields(op);
        for (const struct attr_spec *attr = op_attrs(op); attr->name; attr++) {
            const struct attr_spec *field = fields.at;
            while (field->name && field->offset != attr->offset)
                field++;
            if (!field->name)
                fail_msg("'%s' of %s is not among its fields", attr->name, op_name(op));
        }
    }
}

static void smooth_curves_end_as_their_functions_do(void **state)
{
    (void)state;
    const double far = 64;
    for (enum op op = OP_NONE; op < OP_COUNT; op++) {
        struct activation_attrs attrs = activation_defaults.activation;
        struct curve curve = op_curve(op, &attrs);
        if (curve.kind != CURVE_SMOOTH && curve.kind != CURVE_FROM_ZERO)
            continue;
        double low = op_apply_unary(op, &attrs, curve.kind == CURVE_SMOOTH ? -far : 0);
        double high = op_apply_unary(op, &attrs, far);
        assert_true(fabs(low - curve.below) < 1e-9);
        assert_true(fabs(high - (isinf(curve.above) ? far : curve.above)) < 1e-9);
        assert_true(exp2(round(log2(curve.reach))) == curve.reach);
    }
}

static void the_verifier_holds_operations_to_their_stage(void **state)
{
    static const struct {
        const char *call;
        enum stage last;
    } cases[] = {
        {"div(%x, %x)", STAGE_SOURCE},
        {"softmax(%x)", STAGE_DECOMPOSED},
        {"tanh(%x)", STAGE_LEGAL},
        {"div(%c, %c)", STAGE_LEGAL},
    };
    struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *text = arena_printf(
            f->arena, "%%x = input() -> [4]\n%%c = constant() fill=2 -> [4]\n%%y = %s\n",
            cases[i].call);
        const struct graph *graph = graph_parse(f->arena, text, "t.ir", &f->diag);
        assert_non_null(graph);
        for (enum stage stage = STAGE_SOURCE; stage <= STAGE_LEGAL; stage++)
            assert_int_equal(graph_verify_stage(graph, stage), stage <= cases[i].last);
    }
    assert_contains(f->messages, "softmax of 'y', should have been rewritten");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_operation_is_defined_once),
        TEST(every_attribute_is_a_field),
        TEST(smooth_curves_end_as_their_functions_do),
        TEST(the_verifier_holds_operations_to_their_stage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
