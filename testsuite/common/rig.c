#include "testsuite/common/rig.h"

#include "codegen/schedule/order.h"
#include "hw/access.h"
#include "support/fp16.h"

struct rig *rig_open(struct fixture *f, struct emulator_options options)
{
    struct arena *arena = arena_child(f->arena);
    struct rig *rig = NEW(arena, struct rig);
    *rig = (struct rig){.f = f, .arena = arena, .target = options.target};
    rig->emulator = emulator_open(arena, &options, &f->diag);
    assert_non_null(rig->emulator);
    rig->device = &rig->emulator->device;
    return rig;
}

static void replace(struct rig *rig, struct device_buffer *buffer, int64_t bytes, bool written)
{
    if (buffer->handle)
        rig->device->release(rig->device, buffer);
    assert_int_equal(rig->device->allocate(rig->device, bytes, buffer, &rig->f->diag), 0);
    if (written)
        rig->device->written(rig->device, buffer, 0, bytes);
}

uint8_t *rig_bind(struct rig *rig, uint32_t slot, int64_t bytes, bool written)
{
    replace(rig, &rig->slots[slot], bytes, written);
    rig->submission.handles[slot] = rig->slots[slot].handle;
    return rig->slots[slot].memory;
}

void rig_bind_record(struct rig *rig, const struct record *record)
{
    if (record->scratch_bytes)
        rig_bind(rig, SLOT_SCRATCH, record->scratch_bytes, false);
    for (size_t i = 0; i < record->tensor_count; i++) {
        const struct record_tensor *tensor = &record->tensors[i];
        rig_bind(rig, tensor->slot, tensor->bytes, tensor->role == ROLE_INPUT);
    }
}

void rig_load(struct rig *rig, const struct task_stream *stream, const void *constants,
              int64_t constant_bytes)
{
    int64_t task_bytes = align_up((int64_t)stream->size, DMA_ALIGNMENT);
    uint8_t *memory = rig_bind(rig, SLOT_TASKS, task_bytes + max64(constant_bytes, 1), true);
    memcpy(memory, stream->bytes, stream->size);
    if (constants)
        memcpy(memory + task_bytes, constants, (size_t)constant_bytes);
    rig->submission.task_bytes = (uint64_t)task_bytes;
    rig->submission.task_count = (uint32_t)stream->task_count;
    rig->submission.first_task_bytes = (uint32_t)stream->first_task_size;
    if (rig->target->launch.bootstraps) {
        replace(rig, &rig->bootstrap, (int64_t)stream->first_task_size, true);
        memcpy(rig->bootstrap.memory, stream->bytes, stream->first_task_size);
        rig->bootstrap.memory[2] = 0x40; /* the network that the driver's queue runs */
        rig->submission.bootstrap = rig->bootstrap.handle;
    }
}

void rig_load_tasks(struct rig *rig, const struct task *tasks, size_t count, const void *constants,
                    int64_t constant_bytes)
{
    struct task_stream stream;
    if (!tasks_encode(rig->arena, rig->target, tasks, count, &stream, &rig->f->diag))
        fail_msg("%s", rig->f->messages);
    rig_load(rig, &stream, constants, constant_bytes);
}

int rig_submit(struct rig *rig)
{
    rig->f->messages = arena_strdup(rig->f->arena, "");
    return rig->emulator->submit(rig->device, &rig->submission, &rig->f->diag);
}

void rig_run(struct rig *rig)
{
    if (rig_submit(rig) != 0)
        fail_msg("%s", rig->f->messages);
}

struct task task_of_size(enum task_type type, int64_t channels, int64_t height, int64_t width)
{
    struct task task;
    task_init(&task, type);
    task.in_channels = task.out_channels = (uint32_t)channels;
    task.in_height = task.out_height = (uint32_t)height;
    task.in_width = task.out_width = (uint32_t)width;
    task.tile_height = 1;
    if (type == TASK_NE) {
        task.ne.operation = NE_BYPASS;
        task.ne.implicit_kernel = task.ne.unicast = 1;
    } else {
        task.pe.patch_width_log2 = 4;
        task.pe.second = task_uses_port(&task, PORT_SOURCE2) ? PE_SECOND_PLAIN : PE_SECOND_NONE;
    }
    return task;
}

void rig_connect(struct rig *rig, struct task *task)
{
    for (enum port_index index = 0; index < PORT_COUNT; index++) {
        struct port *port = &task->ports[index];
        if (!task_uses_port(task, index))
            continue;
        struct port_shape shape = port_shape(task, index);
        uint32_t row = (uint32_t)align_up(2 * shape.width, DMA_ALIGNMENT);
        uint32_t plane = row * (uint32_t)shape.height;
        uint32_t image = plane * (uint32_t)shape.channels;
        uint32_t l2_row = DMA_ALIGNMENT * (uint32_t)shape.channels;
        port->dma.enabled = 1;
        port->dma.slot = PORT_SLOTS + index;
        port->dma.strides = (struct strides){plane, row, image, image};
        port->l2.type = L2_STREAMED;
        port->l2.base = index * (L2_BYTES / 8 * 3);
        port->l2.strides = (struct strides){DMA_ALIGNMENT, l2_row, l2_row, l2_row};
        port->l2.unbuffered = index == PORT_RESULT;
        rig_bind(rig, port->dma.slot, image * shape.groups, index != PORT_RESULT);
    }
}

void rig_load_task(struct rig *rig, struct task *task, const void *constants,
                   int64_t constant_bytes)
{
    if (!tasks_order(rig->arena, rig->target, task, 1, false, &rig->f->diag))
        fail_msg("%s", rig->f->messages);
    tasks_complete(rig->target, task, 1);
    rig_load_tasks(rig, task, 1, constants, constant_bytes);
}

uint8_t *rig_element(const struct rig *rig, const struct task *task, enum port_index port,
                     int64_t index)
{
    const struct port *p = &task->ports[port];
    struct port_shape shape = port_shape(task, port);
    int64_t width = p->transposed ? shape.channels : shape.width;
    int64_t channels = p->transposed ? shape.width : shape.channels;
    int64_t x = index % width;
    int64_t y = index / width % shape.height;
    int64_t channel = index / width / shape.height % channels;
    return rig->slots[p->dma.slot].memory +
           index / width / shape.height / channels * p->dma.strides.group +
           (p->transposed ? x : channel) * p->dma.strides.channel + y * p->dma.strides.row +
           2 * (p->transposed ? channel : x);
}

void put_half(uint8_t *memory, int64_t offset, double value)
{
    uint16_t half = fp16_from_float((float)value);
    memcpy(memory + offset, &half, sizeof half);
}

double get_half(const uint8_t *memory, int64_t offset)
{
    uint16_t half;
    memcpy(&half, memory + offset, sizeof half);
    return fp16_to_float(half);
}

double random_half(uint64_t *seed, double limit)
{
    return fp16_round(((double)(random_next(seed) >> 11) * 0x1p-52 - 1) * limit);
}

struct pack {
    const struct task *task;
    const struct layer_weights *layer;
    uint8_t *at;
    int mask_bits, slots_left;
    uint8_t *mask;
};

static void pack_slot(struct pack *p, float value)
{
    if (p->task->ne.sparse) {
        if (p->slots_left == 0) {
            p->mask = memset(p->at, 0, (size_t)p->mask_bits / 8);
            p->at += p->mask_bits / 8;
            p->slots_left = p->mask_bits;
        }
        int bit = p->mask_bits - p->slots_left--;
        if (value == 0)
            return;
        p->mask[bit / 8] |= (uint8_t)(1 << bit % 8);
    }
    put_half(p->at, 0, value);
    p->at += 2;
}

/* With two outputs a step, lane 1 has lane 0's kernel one place to the right. */
static void pack_tap(struct pack *p, int64_t first, int64_t lanes, int64_t input, int64_t y,
                     int64_t x)
{
    const struct task *task = p->task;
    int64_t inputs = task->ne.unicast ? task->ne.unicast_channels : task->in_channels;
    for (int64_t lane = 0;
         lane < (task->ne.sparse ? max64(lanes, task->ne.small_source ? 4 : 2) : lanes); lane++) {
        int64_t output = first + lane / task->outputs_x;
        int64_t column = x - lane % task->outputs_x;
        bool real =
            lane < lanes && y < task->kernel_height && column >= 0 && column < task->kernel_width;
        int64_t row = (output * inputs + input) * task->kernel_height + y;
        pack_slot(p, real ? p->layer->weights[row * task->kernel_width + column] : 0);
    }
}

static void pack_batch(struct pack *p, int64_t first, int64_t channels)
{
    const struct task *task = p->task;
    int64_t lanes = channels * task->outputs_x;
    for (int64_t lane = 0; task->ne.has_bias_rows && lane < lanes; lane++, p->at += 2)
        put_half(p->at, 0, p->layer->biases[first + lane / task->outputs_x]);
    uint8_t *count = p->at;
    p->at += task->ne.sparse ? 3 : 0;
    p->slots_left = 0;

    int64_t rows = ceil_div(task->kernel_height, task->stride_y);
    int64_t columns = ceil_div(task->kernel_width, task->stride_x);
    int64_t taps = rows * task->stride_y * columns * task->stride_x;
    int64_t inputs = task->ne.unicast ? task->ne.unicast_channels : task->in_channels;
    for (int64_t i = 0; i < inputs * taps; i++) {
        int64_t phase = i % taps / (rows * columns);
        pack_tap(p, first, lanes, i / taps,
                 i / columns % rows * task->stride_y + phase / task->stride_x,
                 i % columns * task->stride_x + phase % task->stride_x);
    }
    for (int byte = 0; task->ne.sparse && byte < 3; byte++)
        count[byte] = (uint8_t)((p->at - count - 3) >> 8 * byte);
}

uint32_t pack_core(const struct chip *target, const struct task *task,
                   const struct layer_weights *layer, int64_t core, uint8_t *stream)
{
    struct pack p = {task, layer, stream, target->sparse_mask_bits, 0, NULL};
    if (layer->table && !task->kernel.table_enabled)
        p.at = (uint8_t *)memcpy(stream, layer->table, TABLE_BYTES) + TABLE_BYTES;
    int64_t cores = INT64_C(1) << task->ne.cores_log2;
    int64_t width = INT64_C(1) << task->ne.group_log2;
    int64_t left = task->out_channels % (cores * width);
    int64_t whole = task->out_channels - left;
    for (int64_t group = 0; !task->ne.implicit_kernel && group < task->groups; group++) {
        int64_t base = group * task->out_channels;
        for (int64_t first = core * width; first < whole; first += cores * width)
            pack_batch(&p, base + first, width);
        int64_t start = core * (left / cores) + min64(core, left % cores);
        if (core < left)
            pack_batch(&p, base + whole + start, ceil_div(left - core, cores));
        p.at = stream + align_up(p.at - stream, DMA_ALIGNMENT);
    }
    return (uint32_t)(p.at - stream);
}

void rig_load_layer(struct rig *rig, struct task *task, const struct layer_weights *layer)
{
    /* No form takes more than four padded slots and their masks for each weight. */
    int64_t taps = (task->kernel_height + 1) * (task->kernel_width + 1);
    int64_t weights = (int64_t)task->groups * task->out_channels * task->in_channels * taps;
    int64_t room = 8 * weights + (CORE_COUNT + 1) * (TABLE_BYTES + task->groups * DMA_ALIGNMENT);
    uint8_t *constants = NEW_ARRAY(rig->arena, uint8_t, room);
    struct kernel_dma *kernel = &task->kernel;
    uint32_t used = 0;
    *kernel = (struct kernel_dma){.slot = SLOT_CONSTANTS};
    if (layer->table) {
        task->ne.nonlinearity = NONLINEAR_TABLE;
        kernel->table_enabled = rig->target->has_table_channel && task->ne.implicit_kernel;
    }
    if (layer->table && kernel->table_enabled) {
        kernel->table_slot = SLOT_CONSTANTS;
        memcpy(constants, layer->table, used = TABLE_BYTES);
    }
    for (int64_t core = 0; core < min64(1 << task->ne.cores_log2, task->out_channels); core++) {
        uint32_t size = pack_core(rig->target, task, layer, core, constants + used);
        kernel->cores[core] =
            (struct core_stream){.enabled = size > 0, .offset = used, .size = size};
        used += size;
    }
    rig_load_task(rig, task, constants, used);
}
