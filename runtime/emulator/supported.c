/* Refuses the tasks that the emulator cannot compute. The hardware rules hold already; these
 * are the combinations for which no program on record says what a chip would do. */
#include "runtime/emulator/job.h"
#include "support/fp16.h"

struct demand {
    bool met;
    const uint32_t *member;
    const char *sentence;
};

static bool check_demands(const struct job *job, const struct task *task,
                          const struct demand *demands, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!demands[i].met)
            return job_fault(job, task, demands[i].member, "%s", demands[i].sentence);
    return true;
}

static bool check_common(const struct job *job, const struct task *task)
{
    const struct port *result = &task->ports[PORT_RESULT];
    bool slides =
        task->type == TASK_PE_POOL || (task->type == TASK_NE && !task->ne.implicit_kernel);
    const char *same_size = "a task without weights keeps its size";
    const struct demand demands[] = {
        {task->in_format == FORMAT_FP16, &task->in_format, "the emulator computes in fp16 only"},
        {task->out_format == FORMAT_FP16, &task->out_format, "the emulator computes in fp16 only"},
        {task->outputs_y == 1, &task->outputs_y, "the emulator does not upsample"},
        {slides || task->out_width == task->in_width, &task->out_width, same_size},
        {slides || task->out_height == task->in_height, &task->out_height, same_size},
        {slides || (task->kernel_width == 1 && task->kernel_height == 1 && task->stride_x == 1 &&
                    task->stride_y == 1 && task->pad_left == 0 && task->pad_top == 0 &&
                    task->outputs_x == 1),
         &task->kernel_width, "a window without weights is not on record"},
        {(task->padding_mode == PADDING_LOWEST) == task_takes_maximum(task), &task->padding_mode,
         "a maximum, and nothing else, is padded with the lowest value"},
        {!task->switches.saves_result || (result->dma.bound && result->l2.type == L2_RESIDENT &&
                                          result->dma.slot == SLOT_SCRATCH),
         &task->switches.saves_result, "a spill takes a resident result to a place in scratch"},
        {!task->switches.restores_source || (task->ports[PORT_SOURCE1].dma.bound &&
                                             task->ports[PORT_SOURCE1].l2.type == L2_RESIDENT &&
                                             task->ports[PORT_SOURCE1].dma.slot == SLOT_SCRATCH),
         &task->switches.restores_source, "a spill brings a resident source back from scratch"},
    };
    return check_demands(job, task, demands, COUNT_OF(demands));
}

static bool check_port(const struct job *job, const struct task *task, enum port_index index)
{
    const struct port *port = &task->ports[index];
    return port->dma.interleave <= 1 || port->l2.type == L2_STREAMED ||
           job_fault(job, task, &port->dma.interleave,
                     "only a streamed port is known to be interleaved");
}

static bool passes_elements(const struct task *task)
{
    const struct pe_config *pe = &task->pe;
    return pe->operation == PE_ADD && pe->scale == float_bits(1) && pe->pre_scale == pe->scale &&
           !(pe->bias || pe->relu || pe->absolute || pe->negate_first || task->input_relu);
}

static bool check_planar(const struct job *job, const struct task *task)
{
    const struct pe_config *pe = &task->pe;
    bool binary = task_uses_port(task, PORT_SOURCE2);
    bool reduces = task_reduces(task);
    const char *no_reduction = "only a reduction has this stage";
    const struct demand demands[] = {
        {pe->operation == PE_ADD || (pe->operation == PE_SQUARED_SUM && !binary) ||
             (binary && task->type != TASK_PE_GAIN_OFFSET),
         &pe->operation, "this type of task is not known to have that operation"},
        {task->type != TASK_PE_POOL || passes_elements(task), &task->type,
         "a pool is not known to scale, shift, square or rectify"},
        {reduces || pe->epsilon == 0, &pe->epsilon, no_reduction},
        {reduces || pe->final_scale == float_bits(1), &pe->final_scale, no_reduction},
        {pe->pre_scale == float_bits(1) || pe->pre_scale == float_bits(-1), &pe->pre_scale,
         "only 1 and -1 are on record"},
    };
    return check_demands(job, task, demands, COUNT_OF(demands));
}

static bool check_without_weights(const struct job *job, const struct task *task)
{
    const struct ne_config *ne = &task->ne;
    int64_t inputs = ne->operation == NE_BYPASS ? 1
                     : ne->unicast              ? ne->unicast_channels
                                                : task->in_channels;
    const struct demand demands[] = {
        {task->in_channels == task->out_channels * inputs, &task->in_channels,
         "these are not the channels that the outputs read"},
        {!ne->has_bias_rows, &ne->has_bias_rows, "bias rows without weights are not on record"},
    };
    return check_demands(job, task, demands, COUNT_OF(demands));
}

static bool check_with_weights(const struct job *job, const struct task *task)
{
    const struct ne_config *ne = &task->ne;
    int64_t round_channels = INT64_C(1) << (ne->cores_log2 + ne->group_log2);
    bool compressed = ne->palette || ne->kernel_format != FORMAT_FP16;
    const struct demand demands[] = {
        {!compressed || (!ne->sparse && task->stride_x == 1 && task->outputs_x == 1),
         &ne->kernel_format, "compressed weights are on record only as a dense kernel at stride 1"},
        {!ne->palette || ne->nonlinearity != NONLINEAR_TABLE || task->kernel.table_enabled,
         &ne->palette, "whether a table or a palette comes first in a stream is not known"},
        {!ne->palette || task->groups == 1, &ne->palette,
         "whether each group has its own palette is not known"},
        {!ne->has_scale_rows || (ne->scale == FP16_ONE && ne->bias == 0), &ne->has_scale_rows,
         "whether the task's own scale and bias count beside scale rows is not known"},
        {task->outputs_x == 1 || ne->unicast, &task->outputs_x,
         "two outputs a step are on record for depthwise layers only"},
        {!ne->unicast || ne->group_log2 == 0, &ne->group_log2,
         "unicast with weights takes one channel a batch"},
        {!ne->fill_low_cores_first || ne->group_log2 == 0 ||
             task->out_channels % round_channels == 0,
         &ne->fill_low_cores_first, "how this deals a last round of weights is not known"},
    };
    return check_demands(job, task, demands, COUNT_OF(demands));
}

static bool check_neural(const struct job *job, const struct task *task)
{
    if (task->ne.operation == NE_MULTIPLY)
        return job_fault(job, task, &task->ne.operation, "the emulator has no NE multiply");
    return task->ne.implicit_kernel ? check_without_weights(job, task)
                                    : check_with_weights(job, task);
}

bool job_check_supported(const struct job *job)
{
    for (const struct task *task = job->tasks; task < job->tasks + job->count; task++) {
        if (!check_common(job, task) ||
            !(task->type == TASK_NE ? check_neural(job, task) : check_planar(job, task)))
            return false;
        for (enum port_index index = 0; index < PORT_COUNT; index++)
            if (task_uses_port(task, index) && !check_port(job, task, index))
                return false;
    }
    return true;
}
