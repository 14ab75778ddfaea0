/* From a graph to its packages: where a large decoder is cut, what the arrays outside are called,
 * and the description of the host's work. */
#include "codegen/coreml/coreml.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/coreml/json.h"
#include "codegen/coreml/translate.h"
#include "ir/mask.h"
#include "support/path.h"

#define DEFAULT_PACKAGE_BYTES INT64_C(1500000000)
enum { FP16_BYTES = sizeof(uint16_t) }; /* a package holds nothing else */

/* One function of the packages: the graph itself, or a decoder's prefill. */
struct planner {
    struct arena *arena;
    struct graph *graph; /* the caller's, with the masks added at its end */
    size_t node_count;   /* without those */
    struct interface interface;
    struct coreml_plan *plan;
    size_t *last_use; /* by node */
    size_t *ends;     /* each package's last node, plus one */
    size_t package_count;
    struct mil **programs;  /* by package; NULL where prefill has nothing to do */
    struct package *tables; /* the two functions share them */
    struct weight_pool *table_weights;
    json_t *lookups; /* the rows that the host supplies */
};

static void add_note(struct planner *p, const char *note)
{
    PUSH(p->arena, p->plan->notes, p->plan->note_count, note);
}

/* The cache in Core ML has this token's key at its position, so that is in view too. */
static struct node *make_mask(struct graph *graph, int64_t window, int64_t rows)
{
    graph_begin_layer(graph, window < graph->context ? "window_mask" : "mask", NULL);
    return make_position_mask(graph, graph->arena, (struct mask_reach){0, window}, graph->context,
                              rows ? (struct shape){2, {rows, graph->context}}
                                   : (struct shape){DEVICE_RANK, {1, 1, 1, graph->context}});
}

/* Layers with the same window share a mask. */
static bool add_masks(struct planner *p)
{
    struct graph *graph = p->graph;
    struct names masks = {.arena = p->arena};
    p->interface.masks = NEW_ARRAY(p->arena, const struct node *, p->node_count);
    for (size_t i = 0; i < p->node_count; i++) {
        if (graph->nodes[i]->op != OP_CACHED_ATTENTION)
            continue;
        int64_t window = graph->nodes[i]->attrs.attention.window;
        window = window ? min64(window, graph->context) : graph->context;
        const char *key = arena_printf(p->arena, "%lld", (long long)window);
        if (!names_get(&masks, key))
            names_set(&masks, key, make_mask(graph, window, graph->nodes[i]->attrs.attention.rows));
        p->interface.masks[i] = names_get(&masks, key);
        if (!p->interface.masks[i])
            return false;
    }
    return true;
}

/* Names that Core ML allows are claimed in a first round, so that no changed name takes one. */
static void claim_user_name(struct planner *p, const char **name, const char *role,
                            const char *wanted, bool may_change)
{
    if (*name || !(may_change || mil_name_is_free(&p->interface.taken, wanted)))
        return;
    *name = mil_claim_name(&p->interface.taken, wanted);
    if (may_change)
        add_note(p, arena_printf(p->arena, "The %s '%s' is called '%s' in Core ML.", role, wanted,
                                 *name));
}

static void name_inputs_and_outputs(struct planner *p)
{
    const struct graph *graph = p->graph;
    struct interface *interface = &p->interface;
    interface->names = NEW_ARRAY(p->arena, const char *, graph->node_count);
    interface->output_names = NEW_ARRAY(p->arena, const char *, graph->output_count);
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < graph->node_count; i++)
            if (graph->nodes[i]->op == OP_INPUT)
                claim_user_name(p, &interface->names[i], "input", node_name(graph->nodes[i]),
                                round);
        for (size_t i = 0; i < graph->output_count; i++)
            claim_user_name(p, &interface->output_names[i], "output", graph->outputs[i].name,
                            round);
    }
    for (size_t i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->op == OP_INPUT && graph->nodes[i]->attrs.is_mask)
            add_note(p, arena_printf(p->arena,
                                     "The mask '%s' is added to the scores: give 0 to keep a "
                                     "position and -65504 to hide it, not true and false.",
                                     interface->names[i]));
    if (graph->context)
        interface->position = mil_claim_name(&interface->taken, "position");
}

/* Returns where the table begins, in bytes. Equal tables are stored once. */
static int64_t add_table(struct planner *p, const struct node *values)
{
    struct package *tables = p->tables;
    struct blob blob = {weight_pool_image(p->table_weights, values, 0), tables->table_bytes};
    for (size_t i = 0; i < tables->table_count; i++)
        if (weight_key_equal(&tables->tables[i].weight->key, &blob.weight->key))
            return tables->tables[i].offset;
    PUSH(p->arena, tables->tables, tables->table_count, blob);
    tables->table_bytes += blob.weight->bytes;
    return blob.offset;
}

static void add_lookup(struct planner *p, const struct node *node)
{
    const struct attrs *attrs = &node->attrs;
    const char *name = mil_claim_name(&p->interface.taken,
                                      attrs->lookup.by_position ? node_name(node) : "embedding");
    p->interface.names[node->id] = name;
    int64_t elements = shape_elements(node->inputs[0]->shape);
    int64_t rows = attrs->lookup.by_position ? p->graph->context : elements / attrs->lookup.count;
    int64_t start = add_table(p, node->inputs[0]) / FP16_BYTES + attrs->lookup.start;
    json_t *lookup =
        json_pack("{ss so ss sI sI sI}", "input", name, "shape",
                  coreml_json_list(node->shape.dim, (size_t)node->shape.rank), "index",
                  attrs->lookup.by_position ? "position" : "token", "rows", (json_int_t)rows,
                  "start", (json_int_t)start, "step", (json_int_t)attrs->lookup.step);
    if (json_array_append_new(p->lookups, lookup) != 0)
        arena_exhausted(p->arena);
}

/* Whether a package computes it, and so would have to pass it on to a later one. */
static bool is_computed(const struct node *node)
{
    return !node->constant && node->op != OP_INPUT && node->op != OP_LOOKUP;
}

/* What a cut ahead of each node has before it, and what would cross it. */
struct cut {
    int64_t weight_bytes, crossing_elements;
};

static struct cut *measure_cuts(struct planner *p)
{
    struct cut *cuts = NEW_ARRAY(p->arena, struct cut, p->node_count + 1);
    for (size_t i = 0; i < p->node_count; i++) {
        const struct node *node = p->graph->nodes[i];
        cuts[i + 1].weight_bytes = cuts[i].weight_bytes;
        cuts[i + 1].crossing_elements += cuts[i].crossing_elements;
        for (size_t j = 0; is_computed(node) && j < node->input_count; j++)
            if (node->inputs[j]->constant)
                cuts[i + 1].weight_bytes += weight_format_bytes(
                    j == 1 ? (enum weight_format)node->attrs.storage : WEIGHT_FP16,
                    shape_elements(node->inputs[j]->shape));
        if (is_computed(node) && p->last_use[i] > i) {
            cuts[i + 1].crossing_elements += shape_elements(node->shape);
            cuts[p->last_use[i] + 1].crossing_elements -= shape_elements(node->shape);
        }
    }
    return cuts;
}

/* Of the cuts that leave this package between half its even share and the limit, the one that
 * least crosses, which in a decoder is between two blocks; then the one nearest that share. If
 * there is none, the first that is past half. `held` is in the package already. */
static size_t choose_cut(const struct cut *cuts, size_t first, size_t end, int64_t held,
                         int64_t limit)
{
    int64_t base = cuts[first].weight_bytes - held;
    int64_t left = cuts[end].weight_bytes - base;
    int64_t share = left / max64(ceil_div(left, limit), 1);
    size_t best = end;
    for (size_t i = first + 1; left > limit && cuts[i].weight_bytes < cuts[end].weight_bytes; i++) {
        int64_t bytes = cuts[i].weight_bytes - base;
        if (bytes == held || bytes < share / 2)
            continue;
        if (bytes > limit)
            return best == end ? i : best;
        int64_t saved = cuts[best].crossing_elements - cuts[i].crossing_elements;
        if (best == end || saved > 0 ||
            (saved == 0 && llabs(bytes - share) < llabs(cuts[best].weight_bytes - base - share)))
            best = i;
    }
    return best;
}

static void end_package(struct planner *p, size_t end)
{
    for (size_t i = p->package_count ? p->ends[p->package_count - 1] : 0; i < end; i++)
        if (is_computed(p->graph->nodes[i]) && p->last_use[i] >= end)
            p->interface.names[i] = mil_claim_name(&p->interface.taken, "carried");
    PUSH(p->arena, p->ends, p->package_count, end);
}

static void cut_packages(struct planner *p, int64_t limit)
{
    const struct cut *cuts = measure_cuts(p);
    for (size_t first = 0, end; first < p->node_count; first = end) {
        int64_t held = first == 0 ? p->tables->table_bytes : 0;
        end =
            p->graph->context ? choose_cut(cuts, first, p->node_count, held, limit) : p->node_count;
        end_package(p, end);
    }
}

/* Whether a node of prefill has to be in the package that has `other`, of the step. */
static bool shares_with(const struct node *node, const struct node *other)
{
    if (node->op != other->op || other->constant)
        return false;
    return node->op == OP_CACHED_ATTENTION ||
           weight_key_equal(&(struct weight_key){WEIGHT_IMAGE, .values = node->inputs[1]},
                            &(struct weight_key){WEIGHT_IMAGE, .values = other->inputs[1]});
}

/* Prefill has the step's attentions and most of its weights, in the same order. */
static void cut_as_the_step(struct planner *p, const struct planner *step)
{
    size_t twin = 0;
    for (size_t i = 0; i < p->node_count; i++) {
        const struct node *node = p->graph->nodes[i];
        if (node->constant ||
            (node->op != OP_CACHED_ATTENTION && !op_has(node->op, TRAIT_WEIGHTED)))
            continue;
        while (twin + 1 < step->node_count && !shares_with(node, step->graph->nodes[twin]))
            twin++;
        while (p->package_count + 1 < step->package_count && twin >= step->ends[p->package_count])
            end_package(p, i);
        twin += twin + 1 < step->node_count;
    }
    while (p->package_count < step->package_count)
        end_package(p, p->node_count);
}

static const char *describe_decoder(const struct planner *p, const struct planner *prefill,
                                    size_t index)
{
    const struct graph *graph = p->graph;
    json_t *chunk =
        prefill ? json_pack("{sI ss sO}", "tokens", (json_int_t)graph->prefill->rows, "position",
                            prefill->interface.position, "lookups", prefill->lookups)
                : NULL;
    json_t *decoder =
        json_pack(prefill ? "{sI sI sI ss ss so sO so}" : "{sI sI sI ss ss so sO}", "package",
                  (json_int_t)index + 1, "packages", (json_int_t)p->package_count, "context",
                  (json_int_t)graph->context, "position", p->interface.position, "logits",
                  graph->output_count ? p->interface.output_names[0] : "", "end_tokens",
                  coreml_json_list(graph->end_tokens, graph->end_token_count), "lookups",
                  p->lookups, "prefill", chunk);
    return coreml_json_text(p->arena, decoder, 0);
}

static const char *package_path(const struct planner *p, const char *path, size_t index)
{
    if (p->package_count == 1)
        return path;
    const char *dot = strrchr(path, '.');
    int stem = dot ? (int)(dot - path) : (int)strlen(path);
    return arena_printf(p->arena, "%.*s-%zuof%zu%s", stem, path, index + 1, p->package_count,
                        path + stem);
}

/* How many packages the model has that `name` is one of, if it is named after `whole`; or 0. */
static size_t count_in_name(const char *name, const char *whole)
{
    const char *dot = strrchr(whole, '.');
    size_t stem = dot ? (size_t)(dot - whole) : strlen(whole);
    if (strcmp(name, whole) == 0)
        return 1;
    if (strncmp(name, whole, stem) != 0 || name[stem] != '-')
        return 0;
    char *rest;
    if (strtoul(name + stem + 1, &rest, 10) == 0 || strncmp(rest, "of", 2) != 0)
        return 0;
    size_t count = strtoul(rest + 2, &rest, 10);
    return strcmp(rest, whole + stem) == 0 ? count : 0;
}

/* An earlier compile may have been cut otherwise, and its packages would pass for this one's. */
static void warn_of_leftovers(struct arena *arena, const struct coreml_plan *plan,
                              struct diag *diag)
{
    const char *path = plan->path;
    const char *whole = path_base(path);
    const char *folder = arena_printf(arena, "%.*s", (int)(whole - path), path);
    DIR *listing = opendir(*folder ? folder : ".");
    if (!listing)
        return;
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        size_t count = count_in_name(entry->d_name, whole);
        if (count && count != plan->package_count)
            diag_warning(diag, NULL, "'%s%s' is not part of this model, but was left", folder,
                         entry->d_name);
    }
    closedir(listing);
}

/* `p` has its arena, plan and tables. */
static bool begin_function(struct planner *p, const struct graph *graph, struct diag *diag)
{
    p->graph = arena_copy(p->arena, graph, sizeof *graph);
    p->graph->arena = p->arena;
    p->graph->diag = diag;
    p->graph->nodes = NULL;
    p->graph->node_count = 0;
    p->node_count = graph->node_count;
    p->last_use = NEW_ARRAY(p->arena, size_t, p->node_count);
    for (size_t i = 0; i < graph->node_count; i++) {
        PUSH(p->arena, p->graph->nodes, p->graph->node_count, graph->nodes[i]);
        for (size_t j = 0; j < graph->nodes[i]->input_count; j++)
            p->last_use[graph->nodes[i]->inputs[j]->id] = i;
    }
    p->lookups = coreml_json_keep(p->arena, json_array());
    p->interface = (struct interface){p->graph, .taken = {.arena = p->arena}};
    return add_masks(p);
}

static void name_arrays(struct planner *p)
{
    name_inputs_and_outputs(p);
    for (size_t i = 0; i < p->graph->node_count; i++)
        if (p->graph->nodes[i]->op == OP_LOOKUP)
            add_lookup(p, p->graph->nodes[i]);
}

static bool translate_packages(struct planner *p, const struct planner *step)
{
    p->programs = NEW_ARRAY(p->arena, struct mil *, p->package_count);
    for (size_t i = 0; i < p->package_count; i++) {
        struct mil *program = translate(p->arena, &p->interface, i ? p->ends[i - 1] : 0, p->ends[i],
                                        step ? step->programs[i] : NULL, p->graph->diag);
        if (!program)
            return false;
        p->programs[i] = step && !program->output_count ? NULL : program;
    }
    return true;
}

/* NULL if it cannot be had. */
static struct planner *plan_prefill(const struct planner *step, struct prefill *prefill)
{
    struct planner *p = NEW(step->arena, struct planner);
    *p = (struct planner){step->arena, .plan = step->plan, .tables = step->tables,
                          .table_weights = step->table_weights};
    if (!prefill->graph || !begin_function(p, prefill->graph, &prefill->diag))
        return NULL;
    /* A function must have an output, so the attentions that nothing reads stay as those. */
    p->graph->outputs = NULL;
    p->graph->output_count = 0;
    for (size_t i = 0; i < prefill->graph->output_count; i++)
        if (!p->last_use[prefill->graph->outputs[i].node->id])
            PUSH(p->arena, p->graph->outputs, p->graph->output_count, prefill->graph->outputs[i]);
    for (size_t i = 0; i < step->package_count; i++)
        for (size_t j = 0; j < 2 && step->programs[i]->states[j]; j++)
            mil_claim_name(&p->interface.taken, step->programs[i]->states[j]);
    name_arrays(p);
    cut_as_the_step(p, step);
    return translate_packages(p, step) ? p : NULL;
}

struct coreml_plan *coreml_plan_create(struct arena *arena, const struct graph *graph,
                                       const char *path, int64_t package_bytes, struct diag *diag)
{
    struct coreml_plan *plan = NEW(arena, struct coreml_plan);
    struct package tables = {0};
    struct planner p = {arena, .plan = plan, .tables = &tables,
                        .table_weights = weight_pool_create(arena)};
    if (!begin_function(&p, graph, diag))
        return NULL;
    name_arrays(&p);
    cut_packages(&p, package_bytes ? package_bytes : DEFAULT_PACKAGE_BYTES);
    if (!translate_packages(&p, NULL))
        return NULL;
    const struct planner *prefill = graph->prefill ? plan_prefill(&p, graph->prefill) : NULL;

    plan->path = path;
    plan->packages = NEW_ARRAY(arena, struct package, p.package_count);
    plan->package_count = p.package_count;
    plan->packages[0] = tables;
    for (size_t i = 0; i < p.package_count; i++) {
        struct package *package = &plan->packages[i];
        const char *host = graph->context ? describe_decoder(&p, prefill, i) : NULL;
        package->path = package_path(&p, path, i);
        package->program = p.programs[i];
        package->model = mil_serialise(p.programs[i], prefill ? prefill->programs[i] : NULL,
                                       "Written by anecc", host, &package->model_bytes);
    }
    if (graph->context)
        add_note(&p, "The cache is Core ML state. For each token the host copies the embedding, "
                     "rope and mask rows from Data/anecc/tables.bin, and gives the position.");
    if (prefill)
        add_note(&p, arena_printf(arena,
                                  "The function 'prefill' takes %lld tokens of a prompt at once.",
                                  (long long)graph->prefill->rows));
    else if (graph->prefill)
        add_note(&p,
                 arena_printf(arena,
                              "There is no prefill, so a prompt is taken one token at a time: %s.",
                              graph->prefill->obstacle));
    return plan;
}

bool coreml_write(struct arena *arena, const struct coreml_plan *plan,
                  const struct write_options *options, struct diag *diag)
{
    if (!packages_write(arena, plan->packages, plan->package_count, options, diag))
        return false;
    warn_of_leftovers(arena, plan, diag);
    return true;
}
