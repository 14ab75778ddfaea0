/* The stages from a graph to tasks: select, tile, verify, schedule. */
#include "codegen/plan.h"

#include "codegen/schedule/schedule.h"
#include "codegen/select/select.h"
#include "codegen/tile/tile.h"

/* Fills in all of the plan but its programs, and returns the steps for those. */
static const struct step_list *plan_up_to_steps(struct plan *plan, const struct graph *graph,
                                                const struct chip *target)
{
    struct model *model = &plan->model;
    *model = (struct model){.target = target,
                            .name = graph->name,
                            .context = graph->context,
                            .end_tokens = graph->end_tokens,
                            .end_token_count = graph->end_token_count};
    if (graph->context)
        model->vocabulary = shape_elements(graph->outputs[0].node->shape);
    model_add_entry(graph->arena, model, MAIN_ENTRY);
    plan->weights = weight_pool_create(graph->arena);
    plan->weights->merges = true;

    struct selection *selection = select_steps(graph, model, plan->weights);
    if (!selection || !tile_steps(&selection->list) || !steps_verify(&selection->list))
        return NULL;
    plan->tables = selection->tables;
    plan->layers = selection->layers;
    for (size_t i = 0; i < selection->list.layer_count; i++)
        PUSH(graph->arena, model->layer_names, model->layer_count, plan->layers[i]->name);
    return &selection->list;
}

const struct step_list *plan_steps(const struct graph *graph, const struct chip *target)
{
    return plan_up_to_steps(NEW(graph->arena, struct plan), graph, target);
}

struct plan *plan_create(const struct graph *graph, const struct chip *target, bool serial)
{
    struct plan *plan = NEW(graph->arena, struct plan);
    const struct step_list *list = plan_up_to_steps(plan, graph, target);
    plan->programs = list ? schedule_steps(list, &plan->model, serial) : NULL;
    return plan->programs ? plan : NULL;
}
