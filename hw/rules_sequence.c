/* The rules for a task's place in its program: its waits, and its header. */
#include "hw/rule.h"

static const uint32_t *check_waits(const struct rule_subject *s)
{
    const struct task *t = s->task;
    const struct port *result = &t->ports[PORT_RESULT];
    REQUIRE(!t->kernel.wait_producer ||
                (t->kernel.producer < s->index &&
                 s->tasks[t->kernel.producer].ports[PORT_RESULT].dma.enabled),
            t->kernel.producer);
    REQUIRE(result->dma.wait_reader <= READER_KERNEL, result->dma.wait_reader);
    REQUIRE(!result->dma.wait_reader || result->dma.reader_distance < s->index,
            result->dma.reader_distance);
    for (const struct port *source = t->ports; source < result; source++) {
        REQUIRE(source->dma.wait_writes <= 1, source->dma.wait_writes);
        if (source->l2.dependent == DEPENDENT_NONE)
            continue;
        REQUIRE(s->index > 0, source->l2.dependent);
        REQUIRE(source->l2.dependent == (t[-1].type == TASK_NE ? DEPENDENT_NE : DEPENDENT_PE),
                source->l2.dependent);
    }
    return NULL;
}

static const uint32_t *check_header_agrees(const struct rule_subject *s)
{
    const struct task *t = s->task;
    REQUIRE(t->header.cores_enabled == (t->type == TASK_NE ? t->ne.cores_log2 + 1 : 0),
            t->header.cores_enabled);
    return s->target->rules.check_header(t);
}

static const uint32_t *check_position(const struct rule_subject *s)
{
    const struct task_header *h = &s->task->header;
    bool last = s->index + 1 == s->count;
    REQUIRE(h->index == s->index, h->index);
    REQUIRE(h->last == last, h->last);
    uint32_t ending = s->target->conventions.log_last;
    REQUIRE(!last || (h->log_events & ending) == ending, h->log_events);
    return s->target->rules.check_link(s->task);
}

static const struct rule rules[] = {
    {"waits", check_waits, "a wait must be of a known kind and name a fitting earlier task"},
    {"header", check_header_agrees,
     "the header must enable the cores and the DMA that the registers use"},
    {"position", check_position,
     "tasks must be numbered from 0 and chained in slot 0, and the last must signal the end"},
};

const struct rule_list sequence_rules = {rules, COUNT_OF(rules), .for_each_port = false};
