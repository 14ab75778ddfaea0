/* Chooses the front end by the input's name, and finishes the graph that it builds. */
#include "frontend/frontend.h"

#include "frontend/ang/ang.h"
#include "frontend/checkpoint/checkpoint.h"
#include "frontend/nodes.h"
#include "frontend/onnx/onnx.h"
#include "frontend/reader.h"
#include "frontend/yaml/yaml.h"
#include "support/path.h"

static bool read_model(struct graph_reader *r, const char *path)
{
    if (path_has_suffix(path, ".onnx") && !path_is_folder(path))
        return read_onnx_model(r, path);
    if (r->options->shape_count)
        return diag_error(r->diag, IN_FILE(path), "--shape is for ONNX models, and this is none");
    if (path_is_folder(path) || path_has_suffix(path, ".json"))
        return read_checkpoint(r, path, NULL);
    if (path_has_suffix(path, ".yaml") || path_has_suffix(path, ".yml"))
        return read_yaml_graph(r, path);
    if (path_has_suffix(path, ".ang"))
        return read_ang_program(r, path, NULL);

    if (!path_exists(path))
        return diag_error(r->diag, NULL, "cannot read '%s': no such file or folder", path);
    if (path_has_suffix(path, ".gguf"))
        return diag_error(r->diag, IN_FILE(path),
                          "GGUF files are not supported; compile the model's original safetensors "
                          "checkpoint with --quantize");
    if (path_has_suffix(path, ".safetensors"))
        return diag_error(r->diag, IN_FILE(path),
                          "weights alone are not a model; give the checkpoint's folder, or a "
                          "graph that uses them");
    return diag_error(r->diag, IN_FILE(path),
                      "expected a .yaml or .yml graph, an .ang program, an .onnx model, or a "
                      "checkpoint's folder or config.json");
}

static bool finish_decoder(struct graph_reader *r, const char *path)
{
    struct graph *graph = r->graph;
    for (size_t i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->op == OP_INPUT)
            return diag_error(r->diag, graph->nodes[i]->layer->loc,
                              "a decoder has no inputs; 'embedding' gives it the token's row");
    struct shape shape = graph->outputs[0].node->shape;
    if (graph->output_count != 1 || shape.rank != 2 || shape.dim[0] != 1)
        return diag_error(r->diag, IN_FILE(path),
                          "a decoder must have one output, of shape [1, vocabulary]");
    graph->outputs[0].name = "logits";

    size_t kept = 0;
    for (size_t i = 0; i < graph->end_token_count; i++)
        if (graph->end_tokens[i] < shape.dim[1]) /* any other can never be chosen */
            graph->end_tokens[kept++] = graph->end_tokens[i];
    graph->end_token_count = kept;
    return true;
}

static bool add_taps(struct graph_reader *r, const char *path)
{
    struct graph *graph = r->graph;
    struct names outputs = {.arena = r->arena};
    for (size_t i = 0; i < graph->output_count; i++)
        names_set(&outputs, graph->outputs[i].name, graph);
    for (size_t i = 0; i < r->options->tap_count; i++) {
        struct suggestion suggestion = {.wanted = r->options->taps[i]};
        if (names_get(&outputs, suggestion.wanted))
            continue;
        struct node *node = names_get(&r->results, suggestion.wanted);
        if (!node) {
            for (size_t j = 0; j < graph->node_count; j++)
                if (names_get(&r->results, graph->nodes[j]->layer->name))
                    reader_offer(r, &suggestion, graph->nodes[j]->layer->name);
            return diag_error(r->diag, IN_FILE(path), "--tap: the model has no layer '%s'%s",
                              suggestion.wanted, suggestion_hint(&suggestion, r->arena));
        }
        names_set(&outputs, suggestion.wanted, graph);
        reader_output(r, suggestion.wanted, node, node->layer->loc);
    }
    return !reader_errors(r);
}

/* The host gets ids exactly, but any other operation gets them in fp16. */
static void warn_of_rounded_ids(const struct graph *graph)
{
    enum { LAST_EXACT_ID = 2048 };
    bool *is_large = NEW_ARRAY(graph->arena, bool, graph->node_count);
    for (size_t i = 0; i < graph->node_count; i++) {
        const struct node *node = graph->nodes[i];
        if (node->op == OP_TABLE_ROWS && node->inputs[0]->shape.dim[0] > LAST_EXACT_ID + 1)
            is_large[node->inputs[1]->id] = true;
    }
    for (size_t i = 0; i < graph->node_count; i++) {
        const struct node *node = graph->nodes[i];
        for (size_t j = 0; j < node->input_count && node->op != OP_TABLE_ROWS; j++) {
            if (is_large[node->inputs[j]->id])
                diag_warning(graph->diag, node->layer->loc,
                             "'%s' computes with the ids '%s' in fp16, which rounds those above %d",
                             node_name(node), node_name(node->inputs[j]), LAST_EXACT_ID);
            is_large[node->inputs[j]->id] = false;
        }
    }
}

bool frontend_read(struct arena *arena, const char *path, const struct frontend_options *options,
                   struct frontend_result *result, struct diag *diag)
{
    struct graph *graph = graph_create(arena, diag);
    *result = (struct frontend_result){.graph = graph};
    struct graph_reader r = {.arena = arena,
                             .diag = diag,
                             .options = options,
                             .result = result,
                             .graph = graph,
                             .earlier_errors = diag->errors,
                             .files = {.arena = arena},
                             .results = {.arena = arena}};
    path = arena_strdup(arena, path);
    graph->name = "model"; /* never from the path, which must not change the output's bytes */
    if (!reader_set_context(&r, options->context ? options->context : DEFAULT_CONTEXT, NULL) ||
        !read_model(&r, path) || reader_errors(&r))
        return false;
    if (!graph->output_count)
        return diag_error(diag, IN_FILE(path), "the model has no output");
    if (graph->context && !finish_decoder(&r, path))
        return false;
    if (!graph->context && (options->context || options->family))
        return diag_error(diag, IN_FILE(path), "%s is for decoders, and this model is not one",
                          options->family ? "--family" : "--context");
    if (!add_taps(&r, path))
        return false;
    graph_prune(graph);
    warn_of_rounded_ids(graph);
    return true;
}
