/* The summary, the JSON and HTML reports and the baseline, through the command line. */
#include "testsuite/common/testing.h"

#include <jansson.h>
#include <math.h>
#include <string.h>

#include "support/base.h"

#define HOSTILE "</title></td><script>alert(1)</script>\"'&amp;"

static const char model[] = "name: \"<img src=x>\"\n"
                            "inputs: {x: [1, 2048]}\n"
                            "constants:\n"
                            "  a: {shape: [2048, 2048], fill: 0.01}\n"
                            "  b: {shape: [4096, 2048], fill: 0.01}\n"
                            "nodes:\n"
                            "  - {name: square, op: linear, inputs: [x, a]}\n"
                            "  - {name: &wide '</title></td><script>alert(1)</script>\"''&amp;',\n"
                            "     op: linear, inputs: [square, b]}\n"
                            "outputs: [*wide]\n";

static void release(void *json)
{
    json_decref(json);
}

static json_t *compile(struct fixture *f, const char *options)
{
    fixture_write(f, "model.yaml", model);
    assert_int_equal(fixture_run(f, "anecc model.yaml --dry-run --report r.json %s", options), 0);
    json_t *report = json_load_file(fixture_path(f, "r.json"), JSON_REJECT_DUPLICATES, NULL);
    assert_non_null(report);
    arena_defer(f->arena, release, report);
    return report;
}

static double number(const json_t *object, const char *key)
{
    assert_true(json_is_number(json_object_get(object, key)));
    return json_number_value(json_object_get(object, key));
}

static const json_t *layer_named(const json_t *report, const char *name)
{
    const json_t *layers = json_object_get(report, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++)
        if (strcmp(json_string_value(json_object_get(json_array_get(layers, i), "name")), name) ==
            0)
            return json_array_get(layers, i);
    fail_msg("no layer %s", name);
    return NULL;
}

static void json_compares_with_the_pass_off(void **state)
{
    struct fixture *f = *state;
    const json_t *off = compile(f, "--target m3 --alias off");
    assert_contains(f->messages, "left in the DMA notch");
    const json_t *on = compile(f, "--target m3");
    assert_contains(f->messages, "1 layer rewritten");
    assert_contains(f->messages, "24.0 MiB of weights");
    assert_contains(f->messages, "estimated time");

    assert_string_equal(json_string_value(json_object_get(on, "target")), "m3");
    assert_int_equal(number(on, "programs"), 1);
    assert_int_equal(number(on, "weight_bytes"), 24 * MIB);
    assert_true(number(on, "estimate_us_unfixed") == number(off, "estimate_us"));
    assert_true(number(on, "estimate_us") < number(off, "estimate_us") / 2);
    assert_true(json_is_false(json_object_get(layer_named(on, "square"), "in_notch")));
    assert_true(json_is_true(json_object_get(layer_named(on, HOSTILE), "in_notch")));
    assert_int_equal(number(layer_named(on, HOSTILE), "tasks_in_notch"), 0);
    assert_int_equal(number(layer_named(off, HOSTILE), "tasks_in_notch"), 1);

    double tasks = 0, time = 0;
    const json_t *layers = json_object_get(on, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        tasks += number(json_array_get(layers, i), "tasks");
        time += number(json_array_get(layers, i), "estimate_us");
    }
    assert_int_equal(tasks, number(on, "tasks"));
    assert_true(fabs(time + 120 - number(on, "estimate_us")) < 0.01);
}

static void no_gain_is_claimed_on_m1(void **state)
{
    struct fixture *f = *state;
    const json_t *report = compile(f, "--target m1");
    assert_contains(f->messages, "no gain is claimed");
    assert_true(number(report, "estimate_us") >= number(report, "estimate_us_unfixed"));
}

static void the_page_stands_alone_and_names_stay_text(void **state)
{
    struct fixture *f = *state;
    fixture_write(f, "model.yaml", model);
    assert_int_equal(fixture_run(f, "anecc model.yaml -q --dry-run --report r.html && cat r.html"),
                     0);
    assert_contains(f->messages, "&lt;script&gt;alert(1)&lt;/script&gt;&quot;&#39;&amp;amp;");
    assert_contains(f->messages, "Below 162 operations a byte");
    const char *const absent[] = {"<script", "<img", "<link", "href=", "url(", "nan", "inf "};
    for (size_t i = 0; i < COUNT_OF(absent); i++)
        assert_null(strstr(f->messages, absent[i]));
}

static void the_page_leads_with_what_sets_the_time(void **state)
{
    struct fixture *f = *state;
    const struct {
        const char *input, *output, *cause;
        bool has_pairs;
    } cases[] = {
        {"[1, 2048]", "linear(x, random([8192, 2048], 1))", "Streaming weights", true},
        {"[64, 512, 512]", "relu(x)", "Moving activations to and from memory", false},
        {"[1, 64, 64, 64]", "conv2d(x, random([256, 64, 7, 7], 1))", "Arithmetic", false},
        {"[1, 8]", "relu(x)", "Dispatch", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(
            fixture_run(f,
                        "printf 'input x: %s\\noutput y = %s\\n' >m.ang && anecc m.ang "
                        "--target m3 -q --dry-run --report r.html && cat r.html",
                        cases[i].input, cases[i].output),
            0);
        assert_contains(f->messages, arena_printf(f->arena, "<b>%s</b> sets", cases[i].cause));
        assert_contains(f->messages, "<h1><bdi>m.ang<");
        assert_int_equal(strstr(f->messages, "ithout the pass") != NULL, cases[i].has_pairs);
        assert_int_equal(strstr(f->messages, "class=\"before\"") != NULL, cases[i].has_pairs);
    }
}

static void the_page_has_the_name_of_the_checkpoint(void **state)
{
    struct fixture *f = *state;
    fixture_write(f, "config.json",
                  "{\"model_type\": \"llama\", \"num_hidden_layers\": 1, \"hidden_size\": 64,"
                  "\"intermediate_size\": 64, \"num_attention_heads\": 2, \"vocab_size\": 64}");
    const char *const cases[][3] = {
        {"Tiny<1>", ".", "Tiny&lt;1&gt;"},
        {"b/Tiny-2", "../Tiny-2/", "Tiny-2"},
        {"hub/models--some--Tiny-3/snapshots/0a1b", "config.json", "some/Tiny-3"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(fixture_run(f,
                                     "mkdir -p '%s' && cp config.json '%s' && cd '%s' && "
                                     "anecc %s -q --dry-run --report r.html && cat r.html",
                                     cases[i][0], cases[i][0], cases[i][0], cases[i][1]),
                         0);
        assert_contains(f->messages, arena_printf(f->arena, "<bdi>%s</bdi>", cases[i][2]));
    }
}

static void a_regression_names_its_layers(void **state)
{
    struct fixture *f = *state;
    compile(f, "--target m3");
    const char *again = "anecc model.yaml --dry-run --target m3 -q --baseline r.json";
    assert_int_equal(fixture_run(f, "%s", again), 0);
    assert_int_equal(fixture_run(f, "%s --alias off", again), 1);
    assert_contains(f->messages, HOSTILE ": ");
    assert_contains(f->messages, "in the DMA notch");
    assert_null(strstr(f->messages, "square"));
    assert_int_equal(fixture_run(f, "anecc model.yaml --dry-run --baseline r.json"), 1);
    assert_contains(f->messages, "for target 'm3', not 'm1'");
}

/* The first release's estimates for M1 were longer for small models and shorter for large ones.
 * Neither may hide a regression, nor pass for one. */
static void a_baseline_is_compared_under_its_own_cost_model(void **state)
{
    struct fixture *f = *state;
    fixture_write(f, "m.yaml",
                  "{inputs: {x: [1, 2048]}, constants: {w: {shape: [12288, 2048], random: 1}},\n"
                  " nodes: [{name: y, op: linear, inputs: [x, w]}], outputs: [y]}");
    const char *check = "anecc m.yaml --dry-run --baseline '" SOURCE_DIR
                        "/testsuite/report/stored/v1-layer-m1.json'";
    assert_int_equal(fixture_run(f, "%s", check), 0);
    assert_contains(f->messages, "another cost model (dispatch_us 210, not ");
    assert_int_equal(fixture_run(f, "sed -i.old s/12288/14336/ m.yaml && %s", check), 1);
    assert_contains(f->messages, "worse than the baseline's 1.05 ms");
    assert_int_equal(fixture_run(f, "anecc m.yaml --dry-run -q --report r.json && "
                                    "anecc m.yaml --dry-run --baseline r.json"),
                     0);
    assert_null(strstr(f->messages, "another cost model"));
}

static void a_bad_baseline_is_refused(void **state)
{
    struct fixture *f = *state;
    const char *const cases[][2] = {
        {"{\n  \"target\": }", "old.json:2:"},
        {"[]", "a 'target'"},
        {"{\"target\": \"m1\", \"estimate_us\": 0}", "a positive 'estimate_us'"},
        {"{\"target\": \"m1\", \"estimate_us\": 1e9, \"layers\": [3]}", "in every layer"},
    };
    fixture_write(f, "model.yaml", model);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fixture_write(f, "old.json", cases[i][0]);
        assert_int_equal(fixture_run(f, "anecc model.yaml --dry-run --baseline old.json"), 1);
        assert_contains(f->messages, cases[i][1]);
    }
}

static void layers_of_one_name_keep_their_rows(void **state)
{
    struct fixture *f = *state;
    fixture_write(f, "loop.ang",
                  "input x: [1, 64]\nh = x\nfor i in 0..3 {\n h = tanh(h)\n}\noutput y = h\n");
    assert_int_equal(fixture_run(f, "anecc loop.ang -q --dry-run --report r.json && "
                                    "anecc loop.ang -q --dry-run --baseline r.json && "
                                    "test $(grep -c '\"in_notch\"' r.json) -ge 3"),
                     0);
}

static void a_decoder_lists_host_work_and_weights_beyond_the_window(void **state)
{
    struct fixture *f = *state;
    fixture_write(f, "config.json",
                  "{\"model_type\": \"llama\", \"num_hidden_layers\": 8, \"hidden_size\": 4096,"
                  "\"intermediate_size\": 14336, \"num_attention_heads\": 32,"
                  "\"num_key_value_heads\": 8, \"vocab_size\": 128256}");
    assert_int_equal(fixture_run(f, "anecc config.json --dry-run --report r.json && cat r.json"),
                     0);
    assert_contains(f->messages, "tok/s");
    assert_contains(f->messages, "note: the estimate assumes resident weights");
    assert_contains(f->messages, "\"weights_resident\": false");
    assert_contains(f->messages, "look up the token's embedding (8.00 KiB)");
    assert_contains(f->messages, "rope and mask rows");
    assert_contains(f->messages, "store the keys and values in the cache (32.0 KiB)");
    assert_int_equal(fixture_run(f, "anecc config.json --dry-run --report r.html && cat r.html"),
                     0);
    assert_contains(f->messages, "model.layers.*.mlp.up_proj&nbsp;<span class=\"times\">&times;8<");
    assert_contains(f->messages, "model.layers.7.mlp.up_proj<");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(json_compares_with_the_pass_off),
        TEST(no_gain_is_claimed_on_m1),
        TEST(the_page_stands_alone_and_names_stay_text),
        TEST(the_page_leads_with_what_sets_the_time),
        TEST(the_page_has_the_name_of_the_checkpoint),
        TEST(a_regression_names_its_layers),
        TEST(a_baseline_is_compared_under_its_own_cost_model),
        TEST(a_bad_baseline_is_refused),
        TEST(layers_of_one_name_keep_their_rows),
        TEST(a_decoder_lists_host_work_and_weights_beyond_the_window),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
