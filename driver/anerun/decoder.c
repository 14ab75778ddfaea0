/* Running a decoder: the prompt's logits, and a greedy continuation. */
#include "driver/anerun/anerun.h"

#include "support/npy.h"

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

static bool take_token(struct session *s, int64_t token)
{
    char when[48];
    snprintf(when, sizeof when, ", at position %zu,", ane_position(s->model));
    if (interrupt_was_caught())
        return false;
    return (ane_decode(s->model, token) == 0 || model_failed(s, s->model)) &&
           check_overflow(s, when);
}

static const ane_tensor *logits_tensor(const ane_model *model)
{
    size_t i = 0;
    while (ane_tensor_at(model, i)->role != ANE_OUTPUT)
        i++;
    return ane_tensor_at(model, i);
}

/* Keeps the last `rows` rows of logits: all of them, or one. */
static bool take_prompt(struct session *s, uint16_t *logits, size_t rows)
{
    size_t vocabulary = ane_vocabulary(s->model);
    for (size_t i = 0; i < s->request.token_count; i++) {
        if (!take_token(s, s->request.tokens[i]))
            return false;
        uint16_t *row = logits + (rows > 1 ? i * vocabulary : 0);
        if (ane_read_fp16(s->model, logits_tensor(s->model), row, vocabulary) != 0)
            return model_failed(s, s->model);
    }
    warn_of_infinities(s, "logits", logits, rows * vocabulary);
    return true;
}

static bool save_logits(struct session *s, const uint16_t *logits)
{
    int64_t shape[] = {(int64_t)s->request.token_count, (int64_t)ane_vocabulary(s->model)};
    struct output *output = open_output(s, s->request.logits_path);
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
        going = flush_results(s) && take_token(s, token);
    }
    return going && flush_results(s);
}

bool run_decoder(struct session *s)
{
    const char *path = s->request.logits_path;
    const struct expectation *expected = check_tokens(s) ? load_expectations(s) : NULL;
    if (!expected || (path && !check_output(s, path)))
        return false;
    begin_running(s);
    if (s->request.compare)
        return decode_and_compare(s);
    size_t rows = path || s->request.expected_count ? s->request.token_count : 1;
    uint16_t *logits = NEW_ARRAY(s->arena, uint16_t, rows * ane_vocabulary(s->model));
    double start = seconds_now();
    if (!take_prompt(s, logits, rows) || !generate(s))
        return false;
    report_speed(s, ane_position(s->model), "step", seconds_now() - start);
    if (s->request.options.find_overflow)
        diag_note(&s->diag, NULL, "no layer overflows");
    bool met = !path || save_logits(s, logits);
    const uint16_t *end = logits + rows * ane_vocabulary(s->model);
    for (size_t i = 0; met && i < s->request.expected_count; i++)
        met = check_expected(s, &expected[i], end - expected[i].count);
    return met;
}
