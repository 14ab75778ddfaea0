/* H16, the engine of the M4. */
#include "hw/container_form.h"
#include "hw/cost.h"
#include "hw/h16/h16.h"
#include "hw/masked/tasks.h"

/* The addresses and the program descriptor are what macOS 26 was recorded to write
 * (joshuaswarren/mil-hwx-compiler). The rest is inferred from that compiler's H13 files. */
static const struct container_form container = {
    .cpu_subtype = 7,
    .tasks_first = false,
    .inputs_first = false,
    .wide_ports = true,
    .trims_outputs = false,
    .marks_inputs = false,
    .descriptor =
        {
            .flavor = 4,
            .bytes = 0x898,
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
            .unknown_property = 0x461c4000, /* 10000 as a float */
        },
};

/* benchmarks/estimates.py has the rows. */
#define PULL "github.com/kasper0406/stablehlo-coreml, pull 110"
static const struct cost_constant costs[COST_CONSTANT_COUNT] = {
    [COST_DISPATCH_US] = {174, "intercept of a line through five layers clear of the notch, "
                               "under Core ML; " PULL},
    [COST_TASK_US] = {2.2, "slope of a chain of small layers, so an upper bound; "
                           "github.com/maderix/ANE"},
    [COST_WEIGHT_GBPS] = {64.7, "slope of the same five layers; " PULL},
    [COST_NOTCH_GBPS] = {34.3, "slope from that intercept through four layers in the notch, a "
                               "poor fit; " PULL},
    [COST_TILE_GBPS] = {59.08, "measured on M3; eiln.github.io/posts/ane.html"},
    [COST_TERA_OPS] = {18.6, "a chain of convolutions; github.com/maderix/ANE"},
    [COST_ROOF_GBPS] = {64.7, "the rate of weights, the highest here"},
};

const struct chip h16_chip = {
    .name = "m4",
    .title = "M4",
    .chip_name = "h16",
    .first_surface_slot = 6,
    .has_notch = true,
    .has_table_channel = true,
    .has_weight_segment = true,
    .limits_patches = true,
    .has_round_stride = true,
    .sparse_mask_bits = 16, /* inferred: as recorded for H14 */
    .ordering =
        {
            .sources_share_waits = false,
            .names_reader = false,
            .needs_finished_tasks = true,
            .runs_with_fewer_waits = true,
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
            .log_first = 0x68,
            .log_last = 0x04000000,
            .debug_always = 0x20,
            .debug_first = 0x48,
            .debug_last = 0x40,
            .bytes_per_tick = 51200,
        },
    .rules =
        {
            .check_features = masked_check_features,
            .check_header = masked_nothing_more,
            .check_link = masked_nothing_more,
        },
    .registers = &h16_registers,
    .container = &container,
    .costs = costs,
    .complete = h16_complete,
    .forms = &h16_forms,
};
