/* Holds outputs to the values that are expected of them: a file's, or the emulator's. */
#include "driver/anerun/anerun.h"

#include <math.h>

#include "support/fp16.h"

struct gap measure_gap(const float *got, const float *expected, size_t count)
{
    struct gap gap = {0};
    for (size_t i = 0; i < count; i++) {
        if (isfinite(expected[i]))
            gap.largest = fmax(gap.largest, fabsf(expected[i]));
        if (got[i] == expected[i] || (isnan(got[i]) && isnan(expected[i]))) {
            gap.identical++;
            continue;
        }
        double difference = fabs((double)got[i] - expected[i]);
        if (isnan(difference) || difference > gap.difference) {
            gap.difference = isnan(difference) ? INFINITY : difference;
            gap.worst = i;
        }
    }
    return gap;
}

bool gap_is_tolerated(const struct session *s, struct gap gap)
{
    return gap.difference <= s->request.tolerance_percent / 100 * gap.largest;
}

bool check_expected(struct session *s, const struct expectation *e, const uint16_t *halves)
{
    float *got = NEW_ARRAY(s->arena, float, e->count);
    for (size_t i = 0; i < e->count; i++)
        got[i] = fp16_to_float(halves[i]);
    struct gap gap = measure_gap(got, e->values, e->count);
    double percent = gap.difference > 0 ? 100 * gap.difference / gap.largest : 0;
    if (!gap_is_tolerated(s, gap))
        return diag_error(
            &s->diag, NULL,
            "'%s' is off by %.3g%% of the largest value in '%s', and the tolerance is "
            "%g%%; the worst is value %zu, which is %.5g and not %.5g",
            e->name, percent, e->path, s->request.tolerance_percent, gap.worst, got[gap.worst],
            e->values[gap.worst]);
    diag_note(&s->diag, NULL, "'%s' is within %.3g%% of the largest value in '%s'", e->name,
              percent, e->path);
    return true;
}
