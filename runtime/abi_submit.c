/* Lays a program out in buffers as SUBMIT wants it, and turns a run's bindings into that call.
 *
 *     slot 0      | tasks | zeros | constants |     the driver points slot 1 at the constants
 *     bootstrap   | the first task again |          the engine starts here, and goes on in slot 0
 */
#include "runtime/abi_submit.h"

#include <string.h>

#include "container/anec.h"
enum {
    DRIVER_PAGE_BYTES = 16 * 1024, /* it rounds every buffer up */
    /* The driver starts queue entry 0x40, and the bootstrap task's third byte must name it
     * (eiln/ane, ane_tm.c and libane). */
    BOOTSTRAP_ID_BYTE = 2,
    BOOTSTRAP_ID = 0x40,
};

struct submit_home {
    struct program_home home; /* first, so that the two convert */
    struct device_buffer code, bootstrap;
    int64_t constants_at; /* in `code`: after the longest tasks of any of its programs */
};

struct home_sizes {
    int64_t tasks, code, bootstrap;
};

static int64_t buffer_room(const struct device *device, int64_t bytes)
{
    (void)device;
    return align_up(bytes, DRIVER_PAGE_BYTES);
}

static struct home_sizes sizes_for(const struct device *device, const struct program *programs,
                                   size_t count)
{
    struct home_sizes sizes = {0};
    int64_t constants = DMA_ALIGNMENT; /* slot 0 must be larger than its tasks, even with none */
    for (const struct program *p = programs; p < programs + count; p++) {
        sizes.tasks = max64(sizes.tasks, driver_task_bytes(&p->stream));
        constants = max64(constants, p->constant_bytes);
        if (device->target->launch.bootstraps)
            sizes.bootstrap = max64(sizes.bootstrap, (int64_t)p->stream.first_task_size);
    }
    return (struct home_sizes){sizes.tasks, buffer_room(device, sizes.tasks + constants),
                               buffer_room(device, sizes.bootstrap)};
}

static int64_t home_room(const struct device *device, const struct program *programs, size_t count)
{
    struct home_sizes sizes = sizes_for(device, programs, count);
    return sizes.code + sizes.bootstrap;
}

static int reserve(struct device *device, const struct program *programs, size_t count,
                   struct program_home **result, struct diag *diag)
{
    struct home_sizes sizes = sizes_for(device, programs, count);
    struct submit_home *home = NEW(((struct submit_device *)device)->arena, struct submit_home);
    home->constants_at = sizes.tasks;
    int error = device->allocate(device, sizes.code, &home->code, diag);
    if (!error && sizes.bootstrap > 0)
        error = device->allocate(device, sizes.bootstrap, &home->bootstrap, diag);
    *result = error ? NULL : &home->home;
    return error;
}

static bool constants_can_stay(const struct submit_home *home, const struct program *program)
{
    const struct program *occupant = home->home.occupant;
    return occupant && occupant->constants_offset == program->constants_offset &&
           occupant->constant_bytes == program->constant_bytes;
}

static int load_constants(struct submit_home *home, int fd, const struct program *program,
                          struct diag *diag)
{
    int error = program_read_constants(program, fd, home->code.memory + home->constants_at, 0,
                                       program->constant_bytes);
    if (error)
        diag_error(diag, NULL, "cannot read the weights: %s", strerror(error));
    return error;
}

static void load_tasks(struct device *device, struct submit_home *home,
                       const struct task_stream *stream)
{
    memcpy(home->code.memory, stream->bytes, stream->size);
    memset(home->code.memory + stream->size, 0, (size_t)home->constants_at - stream->size);
    if (home->bootstrap.handle) {
        memcpy(home->bootstrap.memory, stream->bytes, stream->first_task_size);
        home->bootstrap.memory[BOOTSTRAP_ID_BYTE] = BOOTSTRAP_ID;
        device->written(device, &home->bootstrap, 0, (int64_t)stream->first_task_size);
    }
}

static int load(struct device *device, struct program_home *base, const struct model *file, int fd,
                const struct program *program, struct diag *diag)
{
    (void)file; /* this driver is told nothing of the surfaces */
    struct submit_home *home = (struct submit_home *)base;
    int error = constants_can_stay(home, program) ? 0 : load_constants(home, fd, program, diag);
    base->occupant = error ? NULL : program;
    if (error)
        return error;
    load_tasks(device, home, &program->stream);
    device->written(device, &home->code, 0, home->constants_at + program->constant_bytes);
    return 0;
}

static int run(struct device *device, const struct program_home *base,
               const struct device_bindings *bindings, struct diag *diag)
{
    const struct submit_home *home = (const struct submit_home *)base;
    const struct task_stream *stream = &base->occupant->stream;
    struct submission submission = {
        .task_bytes = (uint64_t)home->constants_at,
        .task_count = (uint32_t)stream->task_count,
        .first_task_bytes = (uint32_t)stream->first_task_size,
        .bootstrap = home->bootstrap.handle,
    };
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        if (bindings->slots[slot])
            submission.handles[slot] = bindings->slots[slot]->handle;
    submission.handles[SLOT_TASKS] = home->code.handle;
    return ((struct submit_device *)device)->submit(device, &submission, diag);
}

struct submit_device *submit_device_create(struct arena *arena, struct device buffers,
                                           const struct chip *target, submit_call *submit)
{
    struct submit_device *made = NEW(arena, struct submit_device);
    *made = (struct submit_device){buffers, arena, submit};
    made->device.target = target;
    made->device.limits = driver_limits(DRIVER_ABI_ANE_ACCEL);
    made->device.buffer_room = buffer_room;
    made->device.home_room = home_room;
    made->device.reserve = reserve;
    made->device.load = load;
    made->device.run = run;
    return made;
}
