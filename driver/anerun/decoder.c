/* Running a decoder: the prompt's logits, and a greedy continuation. */
#include "driver/anerun/anerun.h"

#include <unistd.h>

#include "support/npy.h"
#include "support/path.h"

/* What can be known to fail is refused before any step is spent. The last token generated is
 * never fed back, so it needs no position. */
static bool check_tokens(struct session *s)
{
    const struct request *request = &s->request;
    size_t context = ane_context(s->model);
    int64_t vocabulary = (int64_t)ane_vocabulary(s->model);
    for (size_t i = 0; i < request->token_count; i++)
        if (request->tokens[i] < 0 || request->tokens[i] >= vocabulary)
            return diag_error(&s->diag, NULL,
                              "token %lld (number %zu of --tokens) is outside the vocabulary, "
                              "which is 0 to %lld",
                              (long long)request->tokens[i], i + 1, (long long)vocabulary - 1);
    if (request->token_count > context)
        return diag_error(&s->diag, NULL,
                          "%zu tokens do not fit the context of %zu; compile with a larger "
                          "--context",
                          request->token_count, context);

    size_t end_count = 0;
    (void)ane_end_tokens(s->model, &end_count);
    int64_t room = (int64_t)(context - request->token_count) + 1;
    if (request->generate > room && (request->ignore_end || end_count == 0))
        return diag_error(&s->diag, NULL,
                          "the context of %zu has room to generate %lld tokens after this prompt, "
                          "not %lld; compile with a larger --context",
                          context, (long long)room, (long long)request->generate);
    return true;
}

static bool take_tokens(struct session *s, const int64_t *tokens, size_t count)
{
    char when[48];
    snprintf(when, sizeof when, ", at position %zu,", ane_position(s->model));
    if (interrupt_was_caught())
        return false;
    return (ane_prefill(s->model, tokens, count) == 0 || model_failed(s, s->model)) &&
           check_overflow(s, when);
}

const ane_tensor *logits_tensor(const ane_model *model)
{
    size_t i = 0;
    while (ane_tensor_at(model, i)->role != ANE_OUTPUT)
        i++;
    return ane_tensor_at(model, i);
}

/* Says nothing of a prompt that takes under a second. A terminal has one line rewritten, and a log
 * gets a line a second at most. */
static void show_progress(const struct session *s, size_t done, double start, double *shown)
{
    double now = seconds_now();
    bool is_last = done == s->request.token_count;
    if (s->request.quiet || (is_last ? *shown == start : now < *shown + 1))
        return;
    *shown = now;
    fprintf(stderr, "anerun: %zu of %zu tokens of the prompt%c", done, s->request.token_count,
            is_last || !isatty(STDERR_FILENO) ? '\n' : '\r');
}

/* Keeps the last `rows` rows of logits: all of them, or one. Only steps give a row for each token,
 * and tell the position of an overflow. */
static bool take_prompt(struct session *s, uint16_t *logits, size_t rows)
{
    size_t vocabulary = ane_vocabulary(s->model), chunk = ane_chunk(s->model);
    size_t most = rows > 1 || chunk == 1 || s->request.options.find_overflow ? 1 : chunk + 1;
    double start = seconds_now(), shown = start;
    for (size_t done = 0, count; done < s->request.token_count; done += count) {
        count = s->request.token_count - done < most ? s->request.token_count - done : most;
        if (!take_tokens(s, s->request.tokens + done, count))
            return false;
        uint16_t *row = logits + (rows > 1 ? done * vocabulary : 0);
        if (ane_read_fp16(s->model, logits_tensor(s->model), row, vocabulary) != 0)
            return model_failed(s, s->model);
        show_progress(s, done + count, start, &shown);
    }
    warn_of_infinities(s, "logits", logits, rows * vocabulary);
    return true;
}

static bool save_logits(struct session *s, const char *path, const uint16_t *logits, size_t rows)
{
    if (!path)
        return true;
    int64_t shape[] = {(int64_t)rows, (int64_t)ane_vocabulary(s->model)};
    struct output *output = open_output(s, path);
    return output && npy_write_fp16(s->arena, output, 2, shape, logits, &s->diag) &&
           !interrupt_was_caught() && output_commit(output, &s->diag);
}

static bool ends_text(const struct session *s, int64_t token)
{
    size_t count = 0;
    const int64_t *ends = ane_end_tokens(s->model, &count);
    for (size_t i = 0; i < count; i++)
        if (ends[i] == token)
            return !s->request.ignore_end;
    return false;
}

/* Each token is flushed, so that a reader can show it at once. */
static bool generate(struct session *s)
{
    bool going = true;
    for (int64_t i = 0; going && i < s->request.generate; i++) {
        int64_t token = ane_best_token(s->model);
        if (token < 0)
            return model_failed(s, s->model);
        bool is_last = i + 1 == s->request.generate || ends_text(s, token);
        bool is_full = ane_position(s->model) == ane_context(s->model);
        printf("%s%lld%s", i ? "," : "", (long long)token, is_last || is_full ? "\n" : "");
        if (is_last)
            break;
        going = flush_results(s) && take_tokens(s, &token, 1);
    }
    return going && flush_results(s);
}

/* For each --expect: the last rows of the prompt's logits, or a tapped layer as it is now. */
static const uint16_t **results_to_check(struct session *s, const struct expectation *expected,
                                         const uint16_t *logits_end)
{
    const uint16_t **results = NEW_ARRAY(s->arena, const uint16_t *, s->request.expected_count);
    for (size_t i = 0; i < s->request.expected_count; i++) {
        const ane_tensor *tensor = ane_find_output(s->model, expected[i].name);
        results[i] = tensor == logits_tensor(s->model) ? logits_end - expected[i].count
                                                       : read_output(s, tensor);
        if (!results[i])
            return NULL;
    }
    return results;
}

bool run_decoder(struct session *s)
{
    const char *path = s->request.logits_path, *next_path = s->request.next_logits_path;
    const struct expectation *expected = check_tokens(s) ? load_expectations(s) : NULL;
    struct binding *outputs = expected ? plan_outputs(s, expected) : NULL;
    if (!outputs || (path && !check_output(s, path)) || (next_path && !check_output(s, next_path)))
        return false;
    if (path && next_path && path_same_file(s->arena, path, next_path))
        return diag_error(&s->diag, NULL, "--logits and --next-logits name the same file");
    begin_running(s);
    if (s->request.compare)
        return decode_and_compare(s);
    size_t rows = path ? s->request.token_count : 1;
    for (size_t i = 0; i < s->request.expected_count; i++)
        if (expected[i].count > ane_find_output(s->model, expected[i].name)->count)
            rows = s->request.token_count;
    uint16_t *logits = NEW_ARRAY(s->arena, uint16_t, rows * ane_vocabulary(s->model));
    double start = seconds_now();
    if (!take_prompt(s, logits, rows))
        return false;
    const uint16_t *end = logits + rows * ane_vocabulary(s->model);
    const uint16_t **results = results_to_check(s, expected, end);
    if (!results || !write_outputs(s, outputs) || !generate(s))
        return false;
    report_speed(s, ane_position(s->model), "token", seconds_now() - start);
    if (s->request.options.find_overflow)
        diag_note(&s->diag, NULL, "no layer overflows");
    bool met = save_logits(s, path, logits, rows) &&
               save_logits(s, next_path, end - ane_vocabulary(s->model), 1);
    for (size_t i = 0; met && i < s->request.expected_count; i++)
        met = check_expected(s, &expected[i], results[i]);
    return met;
}
