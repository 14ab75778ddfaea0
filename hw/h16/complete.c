/* The conventional members that are particular to H16. */
#include "hw/h16/h16.h"
#include "hw/masked/tasks.h"

void h16_complete(struct task *task)
{
    wide_complete(task);
    if (task->ne.exponent_table) { /* it has the events of any other table */
        task->ne.exponent_table = 0;
        task->header.debug_events |= EVENTS_WORK;
    }
}
