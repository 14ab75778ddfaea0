/* H13, the engine of the M1. */
#include "hw/container_form.h"
#include "hw/cost.h"
#include "hw/h13/h13.h"
#include "hw/rule.h"

static const uint32_t *check_features(const struct task *t)
{
    const struct port *second = &t->ports[PORT_SOURCE2];
    REQUIRE(second->l2.type != L2_KEPT, second->l2.type);
    return OUTSIDE({&t->kernel.table_enabled, 0, 0}, {&t->ne.fill_low_cores_first, 0, 0},
                   {&second->l2.dependent, 0, 0});
}

static const uint32_t *check_header(const struct task *t)
{
    const struct port *p = t->ports;
    REQUIRE(t->header.reads_memory == (p[PORT_SOURCE1].dma.enabled || p[PORT_SOURCE2].dma.enabled),
            t->header.reads_memory);
    REQUIRE(t->header.writes_memory == p[PORT_RESULT].dma.enabled, t->header.writes_memory);
    return NULL;
}

static const uint32_t *check_link(const struct task *t)
{
    const struct task_header *h = &t->header;
    REQUIRE(h->not_first == (h->index > 0), h->not_first);
    REQUIRE(h->next_bound == !h->last, h->next_bound);
    REQUIRE(h->next_slot == SLOT_TASKS, h->next_slot);
    return NULL;
}

/* As the compiler of macOS 12 writes it, whose files have run under Linux. The places were read
 * from files of Apple's compilers 4.2.1, 5.4.1, 7.6.4 and 9.509.0 (tinygrad, allbilly/ane). */
static const struct container_form container = {
    .cpu_subtype = 4,
    .tasks_first = true,
    .inputs_first = true,
    .wide_ports = false,
    .trims_outputs = true,
    .marks_inputs = true,
    .descriptor =
        {
            .flavor = 1,
            .bytes = 0x860,
            .slot_stride = 8,
            .task_count_at = 0x81c,
            .procedure_at = 0x83c,
            .debug_events_at = 0x850,
            .log_events_at = 0x858,
            .unknown_ffff_at = 0x824,
            .counts_tasks_as_events = false,
            .first_task_length_at = 0x818,
            .first_task_start_at = NOT_IN_DESCRIPTOR,
            .stream_words_at = NOT_IN_DESCRIPTOR,
            .unknown_ones_at = NOT_IN_DESCRIPTOR,
            .properties_at = NOT_IN_DESCRIPTOR,
            .unknown_property = 0,
        },
};

/* Of the base M1 under Linux, where its programs run. benchmarks/estimates.py has the rows. */
#define LINUX_SERIES "github.com/joshuaswarren/mil-hwx-compiler, h13-matmul-m64-series"
static const struct cost_constant costs[COST_CONSTANT_COUNT] = {
    [COST_DISPATCH_US] = {10.9, "the smallest call under Linux, 24 us, less its two tasks and its "
                                "bytes; " LINUX_SERIES},
    [COST_TASK_US] = {4.3, "slope of a chain of small layers under macOS, so an upper bound "
                           "there; github.com/dev-erik/ANE"},
    [COST_WEIGHT_GBPS] = {43.9, "slope of a line through eight layers under Linux; " LINUX_SERIES},
    [COST_NOTCH_GBPS] = {43.9, "the same: M1 was as fast at 1 MiB a core"},
    [COST_TILE_GBPS] = {43.9, "the same, since that line counts activations too"},
    [COST_TERA_OPS] = {11, "Apple's rating; no rate under Linux is published"},
    [COST_ROOF_GBPS] = {68, "the DRAM bandwidth of the base M1"},
};

const struct chip h13_chip = {
    .name = "m1",
    .title = "M1",
    .chip_name = "h13",
    .first_surface_slot = 4,
    .has_notch = false,
    .has_table_channel = false,
    .has_weight_segment = false,
    .limits_patches = false,
    .has_round_stride = false,
    .sparse_mask_bits = 8,
    .ordering =
        {
            .sources_share_waits = true,
            .names_reader = true,
            .needs_finished_tasks = false,
            .runs_with_fewer_waits = false,
            .switches = SWITCH_AT_POINTS,
        },
    .launch =
        {
            .driver = DRIVER_ABI_ANE_ACCEL,
            .bootstraps = true,
            .checks_network = true,
        },
    .choices =
        {
            .patch_area_log2 = 9,
            .parks_broadcasts = true,
            .spills_staging = true,
            .interleaves_staging = true,
            .marks_small_kernels = false,
            .deals_copies_in_groups = false,
            .folds_rows = true,
        },
    .conventions =
        {
            .log_always = 0x400,
            .log_first = EVENTS_FIRST,
            .log_last = EVENTS_LAST,
            .debug_always = 0,
            .debug_first = 0x68,
            .debug_last = 0x6a,
            .bytes_per_tick = 34000,
        },
    .rules =
        {
            .check_features = check_features,
            .check_header = check_header,
            .check_link = check_link,
        },
    .registers = &h13_registers,
    .container = &container,
    .costs = costs,
    .complete = h13_complete,
    .forms = &h13_forms,
};
