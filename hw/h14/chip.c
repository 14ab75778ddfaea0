/* H14, the engine of the M2. */
#include "hw/container_form.h"
#include "hw/cost.h"
#include "hw/h14/h14.h"
#include "hw/masked/tasks.h"

/* The addresses and the program descriptor are what macOS 26 was recorded to write
 * (joshuaswarren/mil-hwx-compiler). The rest is inferred from that compiler's H13 files. */
static const struct container_form container = {
    .cpu_subtype = 5,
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
            .counts_tasks_as_events = true,
            .first_task_length_at = NOT_IN_DESCRIPTOR,
            .first_task_start_at = 0x820,
            .stream_words_at = 0x824,
            .unknown_ones_at = 0x838,
            .properties_at = 0x870,
            .unknown_property = 0,
        },
};

/* Under macOS. Linux was measured to be slower: benchmarks/estimates.py has the rows. */
#define GUIDE "arXiv 2606.22283, chapter 7"
static const struct cost_constant costs[COST_CONSTANT_COUNT] = {
    [COST_DISPATCH_US] = {128, "intercept of a line through three layers on M2 Pro; " GUIDE},
    [COST_TASK_US] = {4.3, "slope of a chain of small layers on M1, so an upper bound "
                           "there; github.com/dev-erik/ANE"},
    [COST_WEIGHT_GBPS] = {54.1, "slope of the same three layers; " GUIDE},
    [COST_NOTCH_GBPS] = {54.1, "the same: two of them have 2 and 8 MiB a core"},
    [COST_TILE_GBPS] = {54.1, "the same; no rate for activations is published"},
    [COST_TERA_OPS] = {12.03, "a chain of convolutions; github.com/maderix/ANE, pull 51"},
    [COST_ROOF_GBPS] = {54.1, "the rate of weights"},
};

const struct chip h14_chip = {
    .name = "m2",
    .title = "M2",
    .chip_name = "h14",
    .first_surface_slot = 4,
    .has_notch = false,
    .has_table_channel = true,
    .has_weight_segment = false,
    .limits_patches = false,
    .has_round_stride = true,
    .sparse_mask_bits = 16,
    .ordering =
        {
            .sources_share_waits = true,
            .names_reader = false,
            .needs_finished_tasks = true, /* inferred: the cautious reading of its bits */
            .runs_with_fewer_waits = true,
            .switches = SWITCH_KEEPS_LIVE_L2,
        },
    .launch =
        {
            .driver = DRIVER_ABI_FIRMWARE,
            .bootstraps = false,
            .checks_network = false,
        },
    .choices =
        {
            .patch_area_log2 = 9,
            .parks_broadcasts = true,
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
            .log_last = EVENTS_LAST,
            .debug_always = 0,
            .debug_first = 0x68,
            .debug_last = 0x68,
            .bytes_per_tick = 102400 / 3,
        },
    .rules =
        {
            .check_features = masked_check_features,
            .check_header = masked_nothing_more,
            .check_link = masked_nothing_more,
        },
    .registers = &h14_registers,
    .container = &container,
    .costs = costs,
    .complete = h14_complete,
    .forms = &h14_forms,
};
