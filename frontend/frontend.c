/* Chooses the front end by the input's name, and finishes the graph that it builds. */
#include "frontend/frontend.h"

#include "frontend/ang/ang.h"
#include "frontend/checkpoint/checkpoint.h"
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
                          "GGUF and other quantised checkpoints are not supported; use the "
                          "model's original safetensors checkpoint");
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
                             .files = {.arena = arena}};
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
    graph_prune(graph);
    return true;
}
