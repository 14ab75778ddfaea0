#include "testsuite/common/breakage.h"

#include <errno.h>

uint32_t *member_at(struct task *task, size_t offset)
{
    return (uint32_t *)task + offset / sizeof(uint32_t);
}

void set_member(const struct chip *target, struct task *task, size_t offset, uint32_t value)
{
    *member_at(task, offset) = value;
    if (target->ordering.sources_share_waits && offset >= AT(SOURCE1.l2.wait_ne_sources) &&
        offset <= AT(SOURCE1.l2.wait_pe_result))
        *member_at(task, offset + sizeof(struct port)) = value;
}

int subject_submit(const struct subject *s)
{
    rig_load_tasks(s->rig, s->tasks, s->count, s->constants, s->constant_bytes);
    return rig_submit(s->rig);
}

/* The broken program goes first: a run would leave written what it must be found not to write. */
void subject_check_breakage(const struct subject *s, const struct breakage *b)
{
    struct fixture *f = s->rig->f;
    struct task whole = s->tasks[b->task];
    set_member(s->rig->target, &s->tasks[b->task], b->member, b->value);
    if (subject_submit(s) != EIO)
        fail_msg("%s on %s: no fault for '%s'", b->program, b->chip, b->cause);
    struct task *blamed = &s->tasks[b->blamed_task];
    struct register_name name =
        task_register(s->rig->target, blamed, member_at(blamed, b->blamed_member));
    assert_contains(f->messages, arena_printf(f->arena, "task %zu: %s", b->blamed_task, name.text));
    assert_contains(f->messages, b->cause);

    s->tasks[b->task] = whole;
    if (subject_submit(s) != 0)
        fail_msg("%s on %s: %s", b->program, b->chip, f->messages);
}

static void flip_bit(uint8_t *bytes, uint64_t bit)
{
    bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
}

int subject_run_mutants(const struct subject *s, const struct task_stream *stream, int mutants,
                        uint64_t *seed)
{
    int ran = 0;
    for (int i = 0; i < mutants; i++) {
        uint8_t *bytes = arena_copy(s->rig->arena, stream->bytes, stream->size);
        for (int flip = 0; flip <= i % 3; flip++)
            flip_bit(bytes, random_next(seed) % (8 * stream->size));
        struct task_stream mutant = *stream;
        mutant.bytes = bytes;
        rig_load(s->rig, &mutant, s->constants, s->constant_bytes);
        if (rig_submit(s->rig) == 0)
            ran++;
        else
            assert_contains(s->rig->f->messages, "task");
    }
    return ran;
}
