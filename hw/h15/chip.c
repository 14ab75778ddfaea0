/* H15, the engine of the M3. */
#include "hw/container_form.h"
#include "hw/cost.h"
#include "hw/h15/h15.h"
#include "hw/masked/tasks.h"

/* The addresses and the program descriptor are what macOS 26 was recorded to write
 * (joshuaswarren/mil-hwx-compiler). The rest is inferred from that compiler's H13 files. */
static const struct container_form container = {
    .cpu_subtype = 6,
    .tasks_first = false,
    .inputs_first = false,
    .wide_ports = true,
    .trims_outputs = false,
    .marks_inputs = false,
    .descriptor =
        {
            .flavor = 4,
            .bytes = 0x888,
            .slot_stride = 16,
            .task_count_at = 0x830,
            .procedure_at = 0x848,
            .debug_events_at = 0x860,
            .log_events_at = 0x868,
            .unknown_ffff_at = 0x844,
            .counts_tasks_as_events = false,
            .first_task_length_at = NOT_IN_DESCRIPTOR,
            .first_task_start_at = 0x820,
            .stream_words_at = 0x824,
            .unknown_ones_at = 0x838,
            .properties_at = 0x870,
            .unknown_property = 0,
        },
};

#define DMA_POST "eiln.github.io/posts/ane-dma.html"

/* The one published figure for a task on M3, 3 us, is left out: it is the difference between two
 * measurements that the estimates are checked against. */
static const struct cost_constant costs[COST_CONSTANT_COUNT] = {
    [COST_DISPATCH_US] = {120, "intercept of a line through five split layers; " DMA_POST},
    [COST_TASK_US] = {2.2, "slope of a chain of small layers on M4, so an upper bound "
                           "there; github.com/maderix/ANE"},
    [COST_WEIGHT_GBPS] = {64.2, "slope of the same five split layers; " DMA_POST},
    [COST_NOTCH_GBPS] = {19.4, "slope of those layers unsplit; " DMA_POST},
    [COST_TILE_GBPS] = {59.08, "eiln.github.io/posts/ane.html"},
    [COST_TERA_OPS] = {18.23, "a chain of convolutions on M3 Pro; "
                              "github.com/slavko-at-klincov-it/ANE-Training"},
    [COST_ROOF_GBPS] = {64.2, "the rate of weights, the highest here"},
};

const struct chip h15_chip = {
    .name = "m3",
    .title = "M3",
    .chip_name = "h15",
    .first_surface_slot = 6,
    .has_notch = true,
    .has_table_channel = true,
    .has_weight_segment = false,
    .limits_patches = true,   /* inferred */
    .has_round_stride = true, /* inferred: as recorded for H14 and H16 */
    .sparse_mask_bits = 16,   /* inferred: as recorded for H14 */
    .ordering =
        {
            .sources_share_waits = false,
            .names_reader = false,
            .needs_finished_tasks = true, /* inferred: its bits are those of H16 */
            .runs_with_fewer_waits = false,
            .switches = SWITCH_KEEPS_LIVE_L2,
        },
    .launch =
        {
            .driver = DRIVER_ABI_NONE,
            .bootstraps = false,
            .checks_network = false,
        },
    .choices =
        {
            .patch_area_log2 = 8,
            .parks_broadcasts = false,
            .spills_staging = false,
            .interleaves_staging = false,
            .marks_small_kernels = true,
            .deals_copies_in_groups = true,
            .folds_rows = false,
        },
    .conventions =
        {
            .log_always = 0,
            .log_first = EVENTS_FIRST,
            .log_last = 0x03000000 | EVENTS_LAST,
            .debug_always = 0,
            .debug_first = 0x68,
            .debug_last = 0x68,
            .bytes_per_tick = 51200,
        },
    .rules =
        {
            .check_features = masked_check_features,
            .check_header = masked_nothing_more,
            .check_link = masked_nothing_more,
        },
    .registers = &h15_registers,
    .container = &container,
    .costs = costs,
    .complete = wide_complete,
    .forms = &h15_forms,
};
