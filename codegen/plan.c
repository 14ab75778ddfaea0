/* The stages from a graph to tasks: select, tile, verify, schedule. */
#include "codegen/plan.h"

#include "codegen/schedule/schedule.h"
#include "codegen/select/select.h"
#include "codegen/tile/tile.h"

static struct plan *empty_plan(const struct graph *graph, const struct chip *target)
{
    struct plan *plan = NEW(graph->arena, struct plan);
    plan->model = (struct model){.target = target,
                                 .name = graph->name,
                                 .context = graph->context,
                                 .end_tokens = graph->end_tokens,
                                 .end_token_count = graph->end_token_count};
    if (graph->context)
        plan->model.vocabulary = shape_elements(graph->outputs[0].node->shape);
    model_add_entry(graph->arena, &plan->model, MAIN_ENTRY);
    plan->weights = weight_pool_create(graph->arena);
    plan->weights->merges = true;
    return plan;
}

/* Fills in all of the last entry point but its programs, and returns the steps for those. */
static const struct selection *plan_up_to_steps(struct plan *plan, const struct graph *graph,
                                                const struct selection *step)
{
    struct model *model = &plan->model;
    struct selection *selection = select_steps(graph, model, plan->weights, step);
    if (!selection || !tile_steps(&selection->list) || !steps_verify(&selection->list))
        return NULL;
    for (size_t i = 0; i < model->entries[model->entry_count - 1].lookup_count; i++)
        PUSH(graph->arena, plan->tables, plan->table_count, selection->tables[i]);
    plan->layers = selection->layers;
    for (size_t i = model->layer_count; i < selection->list.layer_count; i++)
        PUSH(graph->arena, model->layer_names, model->layer_count, plan->layers[i]->name);
    return selection;
}

const struct step_list *plan_steps(const struct graph *graph, const struct chip *target)
{
    const struct selection *selection = plan_up_to_steps(empty_plan(graph, target), graph, NULL);
    return selection ? &selection->list : NULL;
}

static const struct selection *plan_entry(struct plan *plan, const struct graph *graph,
                                          const struct selection *step, bool serial)
{
    const struct selection *selection = plan_up_to_steps(plan, graph, step);
    if (selection)
        plan->programs = schedule_steps(&selection->list, &plan->model, plan->programs, serial);
    return plan->programs ? selection : NULL;
}

struct plan *plan_create(const struct graph *graph, const struct chip *target, bool serial)
{
    struct prefill *prefill = graph->prefill;
    struct plan *plan = empty_plan(graph, target);
    const struct selection *step = plan_entry(plan, graph, NULL, serial);
    if (!step || !prefill)
        return step ? plan : NULL;
    if (!prefill->graph) {
        plan->no_prefill = prefill->obstacle;
        return plan;
    }
    model_add_entry(graph->arena, &plan->model, PREFILL_ENTRY)->rows = prefill->rows;
    if (plan_entry(plan, prefill->graph, step, serial))
        return plan;
    prefill->graph = NULL;
    return plan_create(graph, target, serial);
}
