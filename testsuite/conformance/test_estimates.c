/* The cost model against published measurements: its constants must follow from the rows marked
 * "calibrate", and its estimates must come near those marked "validate". */
#include "testsuite/common/testing.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hw/cost.h"
#include "support/file.h"

/* The cells of a CSV file. */
enum { MAX_COLUMNS = 24 };
struct table {
    struct row {
        const char *cells[MAX_COLUMNS];
    } * rows; /* the first names the columns */
    size_t count;
};

static struct table read_table(struct fixture *f, const char *path)
{
    struct table table = {0};
    size_t size;
    char *next, *text = file_read(f->arena, path, SIZE_MAX, &size, NULL, &f->diag);
    for (char *line = strtok_r(text, "\r\n", &next); line; line = strtok_r(NULL, "\r\n", &next)) {
        struct row row;
        bool quoted = false;
        for (int column = 0; column < MAX_COLUMNS; column++) {
            row.cells[column] = line;
            for (; *line && (quoted || *line != ','); line++)
                quoted ^= *line == '"';
            if (*line)
                *line++ = '\0';
        }
        PUSH(f->arena, table.rows, table.count, row);
    }
    return table;
}

static const char *cell(struct table table, size_t row, const char *column)
{
    for (int i = 0; i < MAX_COLUMNS && row < table.count; i++)
        if (strcmp(table.rows[0].cells[i], column) == 0)
            return table.rows[row].cells[i];
    fail_msg("no column %s", column);
    return "";
}

static bool cell_is(struct table table, size_t row, const char *column, const char *text)
{
    return strcmp(cell(table, row, column), text) == 0;
}

static double number(struct table table, size_t row, const char *column)
{
    return strtod(cell(table, row, column), NULL);
}

static void assert_near(const char *what, double ours, double published, double share)
{
    printf("  %s: %.4g against %.4g (%+.1f%%)\n", what, ours, published,
           100 * (ours / published - 1));
    assert_true(fabs(ours / published - 1) <= share);
}

static void m3_constants_are_the_fit_to_the_calibration_rows(void **state)
{
    struct table table = read_table(*state, SHARED_DIR "/measurements/measurements.csv");
    const struct chip *m3 = chip_find("m3");
    for (int in_notch = 0; in_notch < 2; in_notch++) {
        double n = 0, x = 0, y = 0, xx = 0, xy = 0;
        for (size_t row = 1; row < table.count; row++) {
            if (!cell_is(table, row, "chip", "M3") || !cell_is(table, row, "use", "calibrate") ||
                !cell_is(table, row, "workload", "gemv") ||
                cell_is(table, row, "on_1mib_multiple", "1") != in_notch)
                continue;
            double kilobytes = 2e-3 * number(table, row, "cin") * number(table, row, "cout");
            double microseconds = kilobytes / number(table, row, "value");
            n += 1, x += kilobytes, y += microseconds;
            xx += kilobytes * kilobytes, xy += kilobytes * microseconds;
        }
        double slope = (n * xy - x * y) / (n * xx - x * x);
        assert_near("GB/s", cost_constant(m3, in_notch ? COST_NOTCH_GBPS : COST_WEIGHT_GBPS)->value,
                    1 / slope, 0.003);
        if (!in_notch)
            assert_near("dispatch", cost_constant(m3, COST_DISPATCH_US)->value, (y - slope * x) / n,
                        0.01);
    }
}

struct estimate {
    double on_us, off_us, weight_bytes;
};

static struct estimate estimate(struct fixture *f, const char *target, const char *name,
                                const char *text)
{
    fixture_write(f, name, text);
    if (fixture_run(f, "anecc %s --dry-run --target %s --report r.json", name, target) != 0)
        fail_msg("%s", f->messages);
    json_t *report = json_load_file(fixture_path(f, "r.json"), 0, NULL);
    struct estimate result;
    int status =
        json_unpack(report, "{s:F, s:F, s:F}", "estimate_us", &result.on_us, "estimate_us_unfixed",
                    &result.off_us, "weight_bytes", &result.weight_bytes);
    json_decref(report);
    assert_int_equal(status, 0);
    return result;
}

static struct estimate estimate_layer(struct fixture *f, const char *target, int tokens,
                                      double inputs, double outputs)
{
    return estimate(
        f, target, "layer.yaml",
        arena_printf(f->arena,
                     "{inputs: {x: [%d, %.0f]}, constants: {w: {shape: [%.0f, %.0f], random: 1}},"
                     " nodes: [{name: y, op: linear, inputs: [x, w]}], outputs: [y]}",
                     tokens, inputs, outputs, inputs));
}

/* On a base M1 under Linux (joshuaswarren/mil-hwx-compiler). No constant was fitted to these. */
static void m1_layers_are_within_a_fifth(void **state)
{
    static const struct {
        int tokens, inputs, outputs, published_us;
    } rows[] = {{1, 512, 512, 27}, {1, 512, 512, 35}, {1, 2048, 6144, 582}, {64, 4096, 2048, 406}};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_near(
            "us",
            estimate_layer(*state, "m1", rows[i].tokens, rows[i].inputs, rows[i].outputs).on_us,
            rows[i].published_us, 0.2);
}

/* Rows that give no shape are for 1 MiB a core, which is 2048 by 4096. */
static void layers_from_1024_up_are_within_a_tenth(void **state)
{
    struct fixture *f = *state;
    struct table table = read_table(f, SHARED_DIR "/measurements/measurements.csv");
    int checked = 0;
    for (size_t row = 1; row < table.count; row++) {
        bool shaped = !cell_is(table, row, "cin", "");
        double inputs = shaped ? number(table, row, "cin") : 2048;
        double outputs = shaped ? number(table, row, "cout") : 4096;
        if (!cell_is(table, row, "chip", "M3") || !cell_is(table, row, "use", "validate") ||
            cell_is(table, row, "unit", "tok/s") || inputs < 1024)
            continue;
        struct estimate ours = estimate_layer(f, "m3", 1, inputs, outputs);
        double time = cell_is(table, row, "chunks", "1") ? ours.off_us : ours.on_us;
        assert_near(arena_printf(f->arena, "row %s", cell(table, row, "id")),
                    cell_is(table, row, "unit", "us") ? time : 2e-3 * inputs * outputs / time,
                    number(table, row, "value"), 0.1);
        checked++;
    }
    assert_int_equal(checked, 18);
}

static struct estimate estimate_model(struct fixture *f, struct table table, size_t row)
{
    static const char *const keys[][2] = {
        {"num_hidden_layers", "layers"},
        {"hidden_size", "hidden"},
        {"intermediate_size", "intermediate"},
        {"num_attention_heads", "heads"},
        {"num_key_value_heads", "kv_heads"},
        {"head_dim", "head_dim"},
        {"vocab_size", "vocab"},
    };
    const char *name = cell(table, row, "model");
    char *config = arena_printf(f->arena, "{\"model_type\": \"%s\"",
                                strstr(name, "Qwen3")   ? "qwen3"
                                : strstr(name, "Gemma") ? "gemma3_text"
                                                        : "llama");
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        config = arena_printf(f->arena, "%s, \"%s\": %s", config, keys[i][0],
                              cell(table, row, keys[i][1]));
    return estimate(f, "m3", "config.json", arena_printf(f->arena, "%s}", config));
}

static void decoders_stream_their_own_bytes_at_the_published_rates(void **state)
{
    static const struct {
        const char *model;
        double published_off, published_on;
    } rates[] = {
        {"Llama-3.2-1B", 10.0, 24.3},
        {"Qwen3-8B", 1.36, 0}, /* nobody has timed it with every layer split */
    };
    struct fixture *f = *state;
    struct table table = read_table(f, SHARED_DIR "/measurements/model-shapes.csv");
    size_t checked = 0;
    for (size_t row = 1; row < table.count; row++) {
        struct estimate ours = estimate_model(f, table, row);
        assert_near(cell(table, row, "model"), ours.weight_bytes,
                    number(table, row, "fp16_bytes_per_token"), 0.02);
        if (cell_is(table, row, "in_notch_fp16", "none"))
            assert_true(ours.on_us == ours.off_us);
        for (size_t i = 0; i < COUNT_OF(rates); i++) {
            if (!cell_is(table, row, "model", rates[i].model))
                continue;
            assert_near("  tok/s, pass off", 1e6 / ours.off_us, rates[i].published_off, 0.1);
            if (rates[i].published_on > 0)
                assert_near("  tok/s, pass on", 1e6 / ours.on_us, rates[i].published_on, 0.1);
            checked++;
        }
    }
    assert_int_equal(checked, COUNT_OF(rates));
}

int main(void)
{
    require_shared();
    const struct CMUnitTest tests[] = {
        TEST(m3_constants_are_the_fit_to_the_calibration_rows),
        TEST(m1_layers_are_within_a_fifth),
        TEST(layers_from_1024_up_are_within_a_tenth),
        TEST(decoders_stream_their_own_bytes_at_the_published_rates),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
