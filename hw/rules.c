/* Holds tasks to the lists of rules. The Linux driver checks nothing, and a wrong address reaches
 * whatever is mapped there, so a setting that no program on record has is refused. */
#include "hw/rules.h"

#include "hw/codec.h"
#include "hw/rule.h"
#include "hw/stream.h"

static const struct rule_list *const lists[] = {&engine_rules, &port_rules, &sequence_rules,
                                                &lesson_rules};

static bool check_list(const struct rule_list *list, struct rule_subject *s, struct diag *diag)
{
    for (const struct rule *rule = list->rules; rule < list->rules + list->count; rule++) {
        for (enum port_index p = 0; p < (list->for_each_port ? PORT_COUNT : 1); p++) {
            s->port_index = p;
            s->port = &s->task->ports[p];
            const uint32_t *fault = rule->check(s);
            if (fault)
                return diag_error(diag, NULL, "task %zu: %s: %s [%s]", s->index,
                                  task_register(s->target, s->task, fault).text, rule->sentence,
                                  rule->name);
        }
    }
    return true;
}

bool tasks_check(const struct chip *target, const struct task *tasks, size_t count,
                 const int64_t slot_bytes[SLOT_COUNT], struct diag *diag)
{
    if (count == 0 || count > MAX_TASKS)
        return diag_error(diag, NULL, "a program has 1 to %d tasks, not %zu", MAX_TASKS, count);
    struct rule_subject s = {
        .target = target, .slot_bytes = slot_bytes, .tasks = tasks, .count = count};
    for (; s.index < count; s.index++) {
        s.task = &tasks[s.index];
        for (size_t i = 0; lists[i] != &lesson_rules; i++)
            if (!check_list(lists[i], &s, diag))
                return false;
    }
    return true;
}

bool tasks_check_lessons(const struct chip *target, const struct task *tasks, size_t count,
                         struct diag *diag)
{
    struct rule_subject s = {.target = target, .tasks = tasks, .count = count};
    for (; s.index < count; s.index++) {
        s.task = &tasks[s.index];
        if (!check_list(&lesson_rules, &s, diag))
            return false;
    }
    return true;
}

bool rule_describe(size_t index, struct rule_text *text)
{
    for (size_t i = 0; i < COUNT_OF(lists); index -= lists[i++]->count) {
        if (index < lists[i]->count) {
            const struct rule *rule = &lists[i]->rules[index];
            *text = (struct rule_text){rule->name, rule->sentence};
            return true;
        }
    }
    return false;
}

bool task_in_notch(const struct task *task)
{
    for (size_t i = 0; i < CORE_COUNT; i++)
        if (task->kernel.cores[i].enabled && stream_in_notch(task->kernel.cores[i].size))
            return true;
    return false;
}
