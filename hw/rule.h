/* What a rule is made of. Private to the files of rules, the chips' own included.
 *
 * A check returns the member of the task that is at fault, or NULL. It may rely on the checks
 * before it. The hangs that rules speak of were reported from an M1 in allbilly/ane. */
#ifndef HW_RULE_H
#define HW_RULE_H

#include "hw/access.h"

struct rule_subject {
    const struct chip *target;
    const int64_t *slot_bytes;
    const struct task *tasks, *task;
    size_t index, count;
    /* For the rules about one port. */
    enum port_index port_index;
    const struct port *port;
};

#define REQUIRE(condition, member)                                                                 \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return &(member);                                                                      \
    } while (0)

/* The first of a list of members that lies outside its range. */
struct member_range {
    const uint32_t *member;
    uint32_t low, high;
};

static inline const uint32_t *first_outside(const struct member_range *ranges, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (*ranges[i].member < ranges[i].low || *ranges[i].member > ranges[i].high)
            return ranges[i].member;
    return NULL;
}

#define OUTSIDE(...)                                                                               \
    first_outside((const struct member_range[]){__VA_ARGS__},                                      \
                  COUNT_OF(((const struct member_range[]){__VA_ARGS__})))

/* A buffer ends on a whole line: the driver rounds its size up to pages. */
static inline int64_t slot_size(const struct rule_subject *s, uint32_t slot)
{
    if (slot >= SLOT_COUNT || slot == SLOT_TASKS || s->slot_bytes[slot] <= 0)
        return 0;
    return align_up(min64(s->slot_bytes[slot], 4 * GIB), DMA_ALIGNMENT);
}

struct rule {
    const char *name;
    const uint32_t *(*check)(const struct rule_subject *);
    const char *sentence;
};

struct rule_list {
    const struct rule *rules;
    size_t count;
    bool for_each_port;
};

/* In the order of checking. */
extern const struct rule_list engine_rules, port_rules, sequence_rules, lesson_rules;

#endif
