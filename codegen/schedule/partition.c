/* A program takes steps, in order, until one more would pass a limit. */
#include "codegen/schedule/partition.h"

#include "hw/driver_limits.h"

/* A program, its scratch and its caches must fit the address window together. So the constants
 * get less where they and the most temporaries that are alive at once would leave too little. */
#define PROGRAM_CONSTANT_BYTES (3 * GIB / 2)
#define CONSTANT_AND_TEMPORARY_BYTES (5 * GIB / 2)
#define LEAST_CONSTANT_BYTES (64 * MIB)
/* A step is at most three tasks: itself, and a copy that parks each source. */
enum { PROGRAM_STEPS = MAX_TASKS / 3 };

/* The driver allows a second. A program gets half of it at rates well below any published one:
 * the notch runs at 17 GB/s, and a large product at 2.4 trillion multiplies a second on the
 * oldest chip. */
static const double program_seconds = 0.5;
static const double slowest_bytes_per_second = 1e10;
static const double slowest_multiplies_per_second = 5e11;
static const double slowest_task_seconds = 5e-6;

/* What a program's steps need. */
struct load {
    size_t number;      /* the program's, from 1 */
    size_t *counted_in; /* for each weight, the number of the last program that counted it */
    int64_t constant_bytes;
    double seconds;
    size_t lender;
    bool needs_lender; /* it reads a kernel of that one */
    /* In rising order, with room for the ports and the kernel of one step too many. */
    size_t surfaces[SLOT_COUNT + PORT_COUNT + 1];
    size_t surface_count;
};

static void add_surface(struct load *load, size_t surface)
{
    size_t at = 0;
    while (at < load->surface_count && load->surfaces[at] < surface)
        at++;
    if (at < load->surface_count && load->surfaces[at] == surface)
        return;
    for (size_t i = load->surface_count++; i > at; i--)
        load->surfaces[i] = load->surfaces[i - 1];
    load->surfaces[at] = surface;
}

static void add_weight(struct load *load, const struct packed_weight *weight)
{
    if (weight && load->counted_in[weight->id] != load->number) {
        load->counted_in[weight->id] = load->number;
        load->constant_bytes += weight->bytes;
    }
}

static void add_buffer(struct load *load, const struct buffer *buffer)
{
    if (!buffer)
        return;
    if (buffer_is_in_surface(buffer))
        add_surface(load, buffer->surface.index);
    add_weight(load, buffer->weight);
}

static void add_step(struct load *load, const struct step *step)
{
    const struct task *task = &step->task;
    double bytes = 0;
    for (int port = 0; port < PORT_COUNT; port++) {
        const struct operand *operand = &step->operands[port];
        if (!operand->buffer)
            continue;
        add_buffer(load, operand->buffer);
        int64_t rows = operand_elements(operand) / operand->dim[AXIS_W];
        bytes += (double)(rows * align_up(ELEMENT_BYTES * operand->dim[AXIS_W], DMA_ALIGNMENT));
    }
    add_buffer(load, step->kernel_buffer);
    add_weight(load, step->kernel);
    add_weight(load, step->table);

    int64_t weight_bytes = (int64_t)CORE_COUNT * task->kernel.cores[0].size;
    enum weight_format format = step->kernel ? step->kernel->key.layout.format : WEIGHT_FP16;
    double multiplies =
        (double)weight_format_count(format, weight_bytes) * task->out_height * task->out_width;
    load->seconds += slowest_task_seconds +
                     (bytes + (double)weight_bytes) / slowest_bytes_per_second +
                     multiplies / slowest_multiplies_per_second;
}

static size_t surface_slots(const struct chip *target)
{
    return SLOT_COUNT - target->first_surface_slot - target->has_weight_segment;
}

static int64_t most_constant_bytes(const struct step_list *list)
{
    int64_t *ending = NEW_ARRAY(list->arena, int64_t, list->step_count);
    int64_t alive = 0;
    int64_t peak = 0;
    for (size_t i = 0; i < list->step_count; i++) {
        const struct buffer *result = list->steps[i]->operands[PORT_RESULT].buffer;
        if (result->kind == BUFFER_TEMPORARY && result->life.first == i) {
            alive += buffer_bytes(result);
            ending[result->life.last] += buffer_bytes(result);
        }
        peak = max64(peak, alive);
        alive -= ending[i];
    }
    /* An eighth of a buffer is left for the constants that prefill adds to its lender's. */
    int64_t in_a_buffer = driver_limits(list->target->launch.driver).buffer_bytes / 8 * 7;
    return min64(min64(PROGRAM_CONSTANT_BYTES, in_a_buffer),
                 max64(CONSTANT_AND_TEMPORARY_BYTES - peak, LEAST_CONSTANT_BYTES));
}

static bool fits(const struct chip *target, const struct load *load, int64_t most_constants)
{
    return load->surface_count <= surface_slots(target) && load->constant_bytes <= most_constants &&
           load->seconds <= program_seconds;
}

/* If there are slots for all, an input that nothing reads is still a port of the first program. */
static void add_all_tensors(struct load *load, const struct model *model)
{
    if (model->context || model->surface_count > surface_slots(model->target))
        return;
    for (size_t i = 0; i < model->tensor_count; i++)
        add_surface(load, model->tensors[i].surface);
}

static void add_program(struct arena *arena, struct model *model, const struct load *load)
{
    struct entry *entry = &model->entries[model->entry_count - 1];
    struct program program = {.borrows = model->entry_count > 1, .lender = load->lender};
    for (size_t slot = 0; slot < SLOT_COUNT; slot++)
        program.slots[slot] = NO_SURFACE;
    for (size_t i = 0; i < load->surface_count; i++)
        program.slots[model->target->first_surface_slot + i] = load->surfaces[i];
    PUSH(arena, entry->programs, entry->program_count, program);
}

/* For each weight, the first of the lenders that has it and one past the last; or zeros. */
static struct step_range *find_holders(const struct step_list *list, const struct model *model,
                                       const struct program_plan *lenders)
{
    struct step_range *holders = NEW_ARRAY(list->arena, struct step_range, list->weights->count);
    for (size_t i = 0; lenders && i < model_main(model)->program_count; i++) {
        for (size_t j = 0; j < lenders[i].blob_count; j++) {
            struct step_range *range = &holders[lenders[i].blobs[j].weight->id];
            *range = (struct step_range){range->end ? range->first : i, i + 1};
        }
    }
    return holders;
}

/* False if the step's kernel is with another lender than the program's earlier ones. */
static bool find_lender(struct load *load, const struct step_range *holders,
                        const struct step *step)
{
    if (!step->kernel || !holders[step->kernel->id].end)
        return true;
    struct step_range range = holders[step->kernel->id];
    bool has_it = load->lender >= range.first && load->lender < range.end;
    if (!has_it && load->needs_lender)
        return false;
    load->lender = has_it ? load->lender : range.first;
    load->needs_lender = true;
    return true;
}

struct step_range *partition_steps(const struct step_list *list, struct model *model,
                                   const struct program_plan *lenders)
{
    const struct step_range *holders = find_holders(list, model, lenders);
    size_t *counted_in = NEW_ARRAY(list->arena, size_t, list->weights->count);
    int64_t most_constants = most_constant_bytes(list);
    struct step_range *ranges = NULL;
    size_t count = 0, lender = 0;
    for (size_t end = 0; end < list->step_count;) {
        size_t first = end;
        struct load load = {.number = count + 1, .counted_in = counted_in, .lender = lender};
        if (count == 0)
            add_all_tensors(&load, model);
        for (; end < list->step_count && end - first < PROGRAM_STEPS; end++) {
            struct load more = load;
            add_step(&more, list->steps[end]);
            if (!find_lender(&more, holders, list->steps[end]) ||
                (end > first && !fits(list->target, &more, most_constants)))
                break;
            load = more;
        }
        lender = load.lender;
        add_program(list->arena, model, &load);
        PUSH(list->arena, ranges, count, (struct step_range){first, end});
    }
    return ranges;
}
