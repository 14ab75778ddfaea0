/* The records are those of github.com/joshuaswarren/mil-hwx-compiler, under research/oracles. */
#include "codegen/imitations.h"

/* Record layout_concat_ax2_1x375x512x2: the last part goes first. */
size_t imitate_part_order(size_t turn, size_t count)
{
    return count - 1 - turn;
}

/* Record norm_softmax_an1_1x8x1x128: the last product has the reciprocal of the sum first. */
bool imitate_small_source_first(bool is_statistic)
{
    return is_statistic;
}

/* Record env_mm_r2rb_m512_k2048_n2048_tx0_ty1: a staged matrix that is too large for L2 goes
 * through scratch with 8 lines interleaved. Only products that follow its copy can read that. */
uint32_t imitate_staged_interleave(const struct step_list *list, size_t first)
{
    enum { LINES = 8 };
    struct step *const *steps = list->steps;
    const struct operand *whole = &steps[first]->operands[PORT_RESULT];
    const struct buffer *buffer = whole->buffer;
    if (!list->target->choices.interleaves_staging || !buffer->staged ||
        buffer->life.last - first > LONGEST_STAY_STEPS || whole->dim[AXIS_C] != buffer->lines ||
        whole->dim[AXIS_W] != buffer->pitch || buffer->lines % LINES ||
        !steps[first]->task.ports[PORT_RESULT].transposed)
        return 0;
    for (size_t i = first + 1; i <= buffer->life.last; i++)
        if (!step_has_weights(steps[i]) || steps[i]->kept[PORT_SOURCE1] ||
            !operand_equal(&steps[i]->operands[PORT_SOURCE1], whole))
            return 0;
    return LINES;
}

/* Record env_bcast_add_8x512x1x1_runtime_8x512x1x1: two sources that are streamed in step start in
 * different banks, so the second starts at least a line after a multiple of 1 KiB. */
int64_t imitate_stream_gap(const struct task *task, enum port_index port, int64_t top)
{
    const struct port *second = &task->ports[PORT_SOURCE2];
    bool in_step = port == PORT_SOURCE2 && task->type == TASK_PE_BINARY && !second->broadcast &&
                   !second->transposed && task->ports[PORT_SOURCE1].l2.type == L2_STREAMED;
    return in_step ? max64(DMA_ALIGNMENT - top % KIB, 0) : 0;
}

/* Record unary_exp_c64: there is room for a copy for each core, though all read the first. */
int64_t imitate_table_room(int64_t cores)
{
    return cores * TABLE_BYTES;
}

/* Record env_mm_r2rb_m128_k2048_n2048_tx0_ty1: where a program opens by staging a matrix for a
 * layer, the task manager may switch away between the two, and keep the matrix in scratch
 * meanwhile. */
void imitate_opening_spill(const struct chip *target, struct step *const *steps, struct task *tasks,
                           struct program *program, int64_t carried_bytes)
{
    const struct operand *written = &steps[0]->operands[PORT_RESULT];
    const struct buffer *buffer = written->buffer;
    if (!target->choices.spills_staging || program->stream.task_count < 2 || !steps[1]->kernel ||
        !operand_equal(written, &steps[1]->operands[PORT_SOURCE1]) || !buffer->staged ||
        !buffer->l2.resident || steps[0]->kept[PORT_SOURCE1] ||
        operand_elements(written) != buffer->lines * buffer->width)
        return;
    uint32_t row = (uint32_t)(ELEMENT_BYTES * buffer->pitch);
    uint32_t bytes = (uint32_t)buffer_bytes(buffer);
    int64_t offset = max64(program->scratch_bytes, carried_bytes);
    program->scratch_bytes = offset + bytes;
    struct port *ends[] = {&tasks[0].ports[PORT_RESULT], &tasks[1].ports[PORT_SOURCE1]};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        ends[i]->dma.bound = 1;
        ends[i]->dma.slot = SLOT_SCRATCH;
        ends[i]->dma.offset = (uint32_t)offset;
        ends[i]->dma.strides =
            (struct strides){row * (uint32_t)written->dim[AXIS_H], row, bytes, bytes};
    }
}
