/* How each layer's weights are stored, and what rounding them lost. */
#include <math.h>
#include <string.h>

#include "driver/format.h"
#include "driver/report/figures.h"
#include "driver/report/report.h"

static const char *const names[WEIGHT_FORMAT_COUNT] = {
    [WEIGHT_FP16] = "fp16", [WEIGHT_INT8] = "int8", [WEIGHT_PALETTE4] = "lut4"};

/* The constant kernel that a task reads, or NULL. A program's blobs lie in order. */
static const struct packed_weight *kernel_of(const struct program_plan *program,
                                             const struct task *task)
{
    if (task->type != TASK_NE || task->ne.implicit_kernel || task->kernel.slot != SLOT_CONSTANTS)
        return NULL;
    size_t low = 0;
    for (size_t high = program->blob_count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(program->blobs[middle].offset <= task->kernel.cores[0].offset ? &low : &high) = middle;
    }
    return program->blobs[low].weight;
}

void report_find_formats(struct report *report)
{
    const struct entry *entry = model_main(report->model);
    for (size_t p = 0; p < entry->program_count; p++) {
        const struct program_plan *program = &report->plan->programs[p];
        for (size_t t = 0; t < entry->programs[p].stream.task_count; t++) {
            const struct packed_weight *kernel = kernel_of(program, &program->tasks[t]);
            struct report_layer *row = report->row_of[entry->programs[p].origins[t].layer];
            if (!kernel)
                continue;
            if (!layer_is_compressed(row))
                row->format = names[kernel->key.layout.format];
            row->loss.weights += kernel->loss->weights;
            row->loss.errors += kernel->loss->errors;
        }
    }
}

bool layer_is_compressed(const struct report_layer *layer)
{
    return layer->format && layer->format != names[WEIGHT_FP16];
}

double layer_rounding_error(const struct report_layer *layer)
{
    return layer->loss.weights > 0 ? sqrt(layer->loss.errors / layer->loss.weights) : 0;
}

bool report_add_rounding(struct report *report, const struct rounded_layer *others, size_t count)
{
    for (size_t i = 0; i < report->layer_count; i++)
        report->has_rounding |= layer_is_compressed(&report->layers[i]);
    if (report->has_rounding)
        report_find_formats(report);
    for (size_t i = 0; i < report->layer_count; i++) {
        for (size_t j = 0; j < count; j++) {
            if (strcmp(others[j].name, report->layers[i].name) != 0)
                continue;
            report->layers[i].loss.weights += others[j].weight->loss->weights;
            report->layers[i].loss.errors += others[j].weight->loss->errors;
        }
    }
    return report->has_rounding;
}

void summarise_formats(struct text *out, const struct report *report)
{
    int64_t counts[WEIGHT_FORMAT_COUNT] = {0};
    const struct report_layer *worst = NULL;
    for (const struct report_layer *layer = report->layers;
         layer < report->layers + report->layer_count; layer++) {
        for (int format = 0; format < WEIGHT_FORMAT_COUNT; format++)
            counts[format] += layer->format == names[format];
        if (layer_is_compressed(layer) &&
            (!worst || layer_rounding_error(layer) > layer_rounding_error(worst)))
            worst = layer;
    }
    if (!worst)
        return;
    const char *before = "weights: ";
    for (int format = WEIGHT_FORMAT_COUNT; format-- > 0;) {
        if (counts[format] == 0)
            continue;
        text_printf(out, "%s%s in %s", before, format_count(out->arena, counts[format], "layer"),
                    names[format]);
        before = ", ";
    }
    if (report->has_rounding)
        text_printf(out, "; the worst rounding error is %.2f%%, in %s",
                    100 * layer_rounding_error(worst), quote_plain(out->arena, worst->name));
    text_printf(out, "\n");
}
