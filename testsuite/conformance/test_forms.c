/* Each chip's list of recorded forms is what its records show, no more and no less. With
 * ANECC_BLESS set, this writes the lists. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hw/codec.h"
#include "hw/evidence.h"
#include "support/file.h"
#include "support/text.h"
#include "testsuite/common/record.h"
#include "testsuite/common/testing.h"

struct seen {
    struct recorded_aspect *rows;
    size_t count;
};

static void note_task(struct arena *arena, struct seen *seen, const struct record *record,
                      const struct task *task)
{
    struct task_form form;
    task_form(task, &form);
    for (size_t i = 0; i < form.count; i++) {
        size_t at = 0;
        while (at < seen->count && strcmp(seen->rows[at].aspect, form.aspects[i]) != 0)
            at++;
        if (at == seen->count)
            PUSH(
                arena, seen->rows, seen->count,
                (struct recorded_aspect){arena_printf(arena, "%s", form.aspects[i]), record->name});
    }
}

static int by_aspect(const void *a, const void *b)
{
    return strcmp(((const struct recorded_aspect *)a)->aspect,
                  ((const struct recorded_aspect *)b)->aspect);
}

static struct seen aspects_on_record(struct fixture *f, const struct chip *target)
{
    struct seen seen = {0};
    size_t count;
    struct record **records = record_list_all(f->arena, target, &count);
    for (size_t i = 0; i < count; i++) {
        const struct task *tasks = tasks_decode(f->arena, target, &records[i]->stream, &f->diag);
        if (!tasks)
            fail_msg("%s: %s", records[i]->name, f->messages);
        for (size_t t = 0; t < records[i]->stream.task_count; t++)
            note_task(f->arena, &seen, records[i], &tasks[t]);
    }
    if (seen.rows)
        qsort(seen.rows, seen.count, sizeof *seen.rows, by_aspect);
    return seen;
}

static struct text source_of(struct arena *arena, const char *chip, struct seen seen)
{
    struct text text = {.arena = arena};
    text_printf(&text,
                "/* The aspects of form that Apple's compiler was seen to emit for this chip, "
                "each with a record\n * that shows it. Written by the target `bless`: do not "
                "edit. */\n#include \"hw/evidence.h\"\n#include \"hw/%s/%s.h\"\n\n"
                "/* clang-format off */\nstatic const struct recorded_aspect rows[] = {\n",
                chip, chip);
    for (size_t i = 0; i < seen.count; i++)
        text_printf(&text, "    {\"%s\", \"%s\"},\n", seen.rows[i].aspect, seen.rows[i].record);
    text_printf(&text,
                "};\n/* clang-format on */\n\n"
                "const struct recorded_forms %s_forms = {rows, COUNT_OF(rows)};\n",
                chip);
    return text;
}

static void the_lists_are_what_the_records_show(void **state)
{
    struct fixture *f = *state;
    for (size_t c = 0; c < chip_count(); c++) {
        const struct chip *target = chip_at(c);
        struct seen seen = aspects_on_record(f, target);
        const char *path = arena_printf(f->arena, SOURCE_DIR "/hw/%s/forms.c", target->chip_name);
        bool agrees = seen.count == target->forms->count;
        for (size_t i = 0; agrees && i < seen.count; i++) {
            const char *record = aspect_record(target, seen.rows[i].aspect);
            agrees = record && strcmp(record, seen.rows[i].record) == 0;
        }
        if (agrees)
            continue;
        if (!getenv("ANECC_BLESS"))
            fail_msg("%s is out of date; run: cmake --build build --target bless", path);
        struct text source = source_of(f->arena, target->chip_name, seen);
        assert_true(file_replace(f->arena, path, source.data, source.length, &f->diag));
    }
}

static void one_setting_that_no_record_has_makes_a_task_inferred(void **state)
{
    struct fixture *f = *state;
    const struct chip *m1 = chip_find("m1");
    const struct record *record = record_named(f->arena, m1, "norm_softmax_an1_1x8x1x128");
    struct task *maximum = tasks_decode(f->arena, m1, &record->stream, &f->diag);
    assert_non_null(maximum);
    assert_int_equal(task_evidence(m1, maximum), EVIDENCE_RECORDED);
    assert_int_equal(task_evidence(chip_find("m3"), maximum), EVIDENCE_INFERRED);
    maximum->pe.finish = PE_FINISH_SQRT;
    assert_int_equal(task_evidence(m1, maximum), EVIDENCE_INFERRED);
}

int main(void)
{
    if (getenv("ANECC_BLESS") && access(SHARED_DIR "/apple", R_OK) != 0)
        return 0; /* the lists stay as they are */
    require_shared();
    const struct CMUnitTest tests[] = {
        TEST(the_lists_are_what_the_records_show),
        TEST(one_setting_that_no_record_has_makes_a_task_inferred),
    };
    const struct CMUnitTest writing[] = {TEST(the_lists_are_what_the_records_show)};
    return getenv("ANECC_BLESS") ? cmocka_run_group_tests(writing, NULL, NULL)
                                 : cmocka_run_group_tests(tests, NULL, NULL);
}
