/* First fit, against a search of every pair of buffers. */
#include "codegen/schedule/first_fit.h"
#include "testsuite/common/testing.h"

struct placed {
    struct buffer buffer;
    int64_t address, bytes;
};

static bool is_free(const struct placed *all, size_t index, int64_t address)
{
    const struct placed *ours = &all[index];
    for (const struct placed *p = all; p < ours; p++)
        if (p->buffer.life.first <= ours->buffer.life.last &&
            ours->buffer.life.first <= p->buffer.life.last && p->address < address + ours->bytes &&
            address < p->address + p->bytes)
            return false;
    return true;
}

/* The buffers are placed in a scattered order, each at the lowest address or just at a free one. */
static void place_all(struct fixture *f, size_t count, size_t longest_life, bool lowest)
{
    enum { FIRST_STEP = 5, SCATTER = 7919 };
    uint64_t seed = count;
    struct placed *all = NEW_ARRAY(f->arena, struct placed, count);
    struct first_fit *fit =
        first_fit_create(f->arena, (struct step_range){FIRST_STEP, FIRST_STEP + count});
    for (size_t i = 0; i < count; i++) {
        struct placed *p = &all[i];
        p->buffer.life.first = FIRST_STEP + i * SCATTER % count;
        p->buffer.life.last = p->buffer.life.first + random_next(&seed) % longest_life;
        p->bytes = 1 + (int64_t)(random_next(&seed) % 6);
        p->address = first_fit_find(fit, &p->buffer, p->bytes);
        first_fit_take(fit, &p->buffer, p->address, p->bytes);
        assert_true(is_free(all, i, p->address));
        for (int64_t address = 0; lowest && address < p->address; address++)
            assert_false(is_free(all, i, address));
    }
}

static void each_buffer_gets_the_lowest_free_place(void **state)
{
    for (size_t count = 1; count < 200; count += 7)
        place_all(*state, count, 1 + count / 4, true);
}

static void a_crowd_of_buffers_still_lies_apart(void **state)
{
    place_all(*state, 2000, 2000, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(each_buffer_gets_the_lowest_free_place),
        TEST(a_crowd_of_buffers_still_lies_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
