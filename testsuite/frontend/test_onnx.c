/* The ONNX front end, on files from our own small writer. reference/test_onnx_operators.py holds
 * the operators to ONNX's test data. */
#include <string.h>

#include "ir/evaluate.h"
#include "support/file.h"
#include "testsuite/common/onnx_writer.h"
#include "testsuite/common/reading.h"
#include "testsuite/common/running.h"

#define X "opset 17 ; input x 1 2,3 ; output y ; "

static char *write_bytes(struct fixture *f, const char *name, const void *bytes, size_t size)
{
    char *path = fixture_path(f, name);
    assert_true(file_replace(f->arena, path, bytes, size, &f->diag));
    return path;
}

static char *write_model(struct fixture *f, const char *words)
{
    struct text file = onnx_from_words(f->arena, words);
    return write_bytes(f, "m.onnx", file.data, file.length);
}

static struct graph *read_model(struct fixture *f, const char *words)
{
    struct graph *graph = read_path(f, write_model(f, words), NULL);
    if (!graph)
        fail_msg("%s\n%s", words, f->messages);
    assert_true(graph_verify(graph));
    return graph;
}

static void assert_refused(struct fixture *f, const char *words, const char *part)
{
    assert_null(read_path(f, write_model(f, words), NULL));
    assert_contains(f->messages, part);
}

/* The first output, as text, where the one input counts up from 1. */
static char *result(struct fixture *f, const char *words)
{
    static const float counting[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
    struct graph *graph = read_model(f, words);
    struct evaluator *evaluator = evaluator_create(f->arena, graph);
    assert_true(evaluator_run(evaluator, (const float *[]){counting}, 0));
    const struct node *y = graph->outputs[0].node;
    struct text text = {.arena = f->arena};
    text_printf(&text, "%s", shape_text(f->arena, y->shape));
    for (int64_t i = 0; i < shape_elements(y->shape); i++)
        text_printf(&text, " %.3g", evaluator_value(evaluator, y)[i]);
    return text.data;
}

static void models_give_their_values(void **state)
{
    static const char *const cases[][2] = {
        {X "raw w 1 3,2 1,0,0,1,1,1 ; MatMul x,w y ;", "[2, 2] 4 5 10 11"},
        {X "typed w 1 2,3 1,0,0,0,0,1 ; raw b 1 2 10,20 ; Gemm x,w,b y transB=1 alpha=2.0 ;",
         "[2, 2] 12 26 18 32"},
        /* x.reshape(x.shape[1], -1), as exporters write it */
        {X "raw one 7 - 1 ; typed zero 7 1 0 ; typed rest 7 1 -1 ; Shape x s ; Gather s,one n ; "
           "Unsqueeze n,zero list ; Concat list,rest to axis=0 ; Reshape x,to y ;",
         "[3, 2] 1 2 3 4 5 6"},
        /* Neither a float nor a double holds 2^53 + 1. */
        {X "raw a 7 1 9007199254740993 ; raw b 7 1 9007199254740992 ; typed end 7 1 "
           "9223372036854775807 ; Sub a,b one ; Slice x,one,end,one y ;",
         "[2, 2] 2 3 5 6"},
        {X "typed a 7 2 -7,7 ; typed b 7 - 2 ; Div a,b q ; Mod a,b r ; Concat q,r n axis=0 ; "
           "Cast n y to=1 ;",
         "[4] -3 3 1 1"},
        {X "raw a 7 1 -1 ; raw b 7 1 -9223372036854775808 ; Slice x,a,b,a,a y ;",
         "[2, 3] 3 2 1 6 5 4"},
        {X "ReduceMean x m keepdims=0 ; Shape m s ; Size s rank ; Cast rank r to=1 ; Add m,r y ;",
         "[1] 3.5"},
        {X "raw q 3 2,3 -2,4 ; raw scale 1 2 0.5,2 ; DequantizeLinear q,scale w axis=0 ; "
           "Mul x,w y ;",
         "[2, 3] -1 4 -3 32 -20 48"},
        /* The bits of 1, -2 and 0.5 in fp16, as numbers of varying length. */
        {X "typed h 10 3,2000 15360,49152,14336,0 ; typed i 3 5000 -1,2 ; ReduceSum h a ; "
           "Cast i f to=1 ; ReduceSum f b keepdims=0 ; Add a,b y ;",
         "[1, 1] 1.75e+03"},
        {X "raw a 7 0,3 0 ; raw b 7 0,2 0 ; Concat a,b c axis=1 ; Shape c s ; Cast s y to=1 ;",
         "[2] 0 5"},
        {X "Einsum x,x y equation=ij,kj ;", "[2, 2] 14 32 32 77"},
        /* An axis of softmax took in all later ones until opset 13. */
        {"opset 11 ; input x 1 1,2,1,2 ; output y ; Softmax x y ;",
         "[1, 2, 1, 2] 0.0321 0.0871 0.237 0.644"},
        {"opset 13 ; input x 1 1,2,1,2 ; output y ; Softmax x y axis=1 ;",
         "[1, 2, 1, 2] 0.119 0.119 0.881 0.881"},
        {"opset 6 ; input x 1 2,3 ; output y ; raw b 1 2 10,20 ; Add x,b y broadcast=1 axis=0 ;",
         "[2, 3] 11 12 13 24 25 26"},
        {X "function F a b { LeakyRelu a c alpha=@slope ; Neg c b ; } ; Neg x n ; "
           "local.F n y slope=0.5 ;",
         "[2, 3] 0.5 1 1.5 2 2.5 3"},
        {X "Size x n ; raw six 7 - 6 ; Equal n,six c ; If c y else_branch={ Loop x b ; output b } "
           "then_branch={ raw two 1 - 2 ; Mul x,two a ; output a } ;",
         "[2, 3] 2 4 6 8 10 12"},
        {X "NonZero x unused ; MaxPool x also_unused ; Relu x y ;", "[2, 3] 1 2 3 4 5 6"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(result(*state, cases[i][0]), cases[i][1]);
}

static void names_are_kept_and_weights_stay_on_disk(void **state)
{
    struct fixture *f = *state;
    struct graph *graph = read_model(f, "opset 13 ; input in:0 1 1,64 ; input w 1 64,96 ; "
                                        "output /out ; raw w 1 64,96 1 ; MatMul in:0,w /out ;");
    assert_string_equal(layer_names(f, graph), "in:0 /out");
    assert_string_equal(graph->outputs[0].name, "/out");
    assert_int_equal(layer_node(graph, "w")->source->kind, SOURCE_FILE);
}

static void every_refusal_comes_in_one_run(void **state)
{
    struct fixture *f = *state;
    assert_refused(f,
                   X "NonZero x a ; Reshape x,a b ; Shape b s ; Reshape x,s fine ; Loop fine c ; "
                     "QuantizeLinear c d ; vendor.Fused d e ; declare e 1 2,3 ; "
                     "Relu e g twist=1 ; If g y ;",
                   "m.onnx: error: node 'a' (NonZero): 'x' depends on the model's inputs");
    static const char *const others[] = {
        "node 'b' (Reshape): 'a' depends",      "node 'c' (Loop): control flow",
        "(QuantizeLinear): quantised",          "(Fused): operators of the domain 'vendor'",
        "(Relu): attribute 'twist' is not sup", "node 'y' (If): control flow"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_contains(f->messages, others[i]);
    assert_null(strstr(f->messages, "fine"));
}

static void faults_are_named(void **state)
{
    static const char *const cases[][2] = {
        {"opset 5 ; input x 1 2 ; output x", "opset 5, and anecc reads 6 to 23"},
        {X "Relu z y ;", "node 'y' (Relu): nothing before it defines 'z'"},
        {X "Relu x z ;", "nothing defines the output 'y'"},
        {X "Add x y ;", "input 2 is missing"},
        {X "raw w 1 2,2 1 ; MatMul x,w y ;", "node 'y' (MatMul): 'y' cannot multiply"},
        {X "raw i 7 - 2 ; Gather x,i y ;", "index 2 is outside an axis of 2"},
        {X "raw w 7 2,3 1 ; Add x,w y ;", "wrong types"},
        {X "raw w 10 2,3 1 ; Add x,w y ;", "the data of tensor 'w' does not fit"},
        {X "raw w 8 2,3 1 ; Add x,w y ;", "strings are not supported"},
        {X "raw t 9 - 1 ; Dropout x,,t y ;", "training mode"},
        {"opset 17 ; input x 1 1,1,4 ; output y ; MaxPool x z,y kernel_shape=[2] ;",
         "its output 2, 'y', is not supported"},
        {X "raw s 7 7 1,1,1,1,1,2,3 ; Reshape x,s y ;", "rank 7; the limit is 6"},
        {X "raw n 7 - 2000000000 ; raw i 7 - 1 ; Range i,n,i y ;", "limit of 33554432 elements"},
        {X "function F a b { local.F a b ; } ; local.F x y ;", "limit of 32 nested functions"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(*state, cases[i][0], cases[i][1]);
}

static void open_axes_are_fixed_by_flags(void **state)
{
    struct fixture *f = *state;
    write_model(f, "opset 17 ; input a 1 batch,3 ; input b 1 batch,? ; output y ; Add a,b y ;");
    assert_run(f, 1, "input 'a' leaves axis 'batch' open; fix it with -D batch=N or --shape a=N,3",
               "anecc m.onnx -o m.hwx");
    assert_run(f, 1, "input 'b' leaves axis 1 open; fix it with --shape b=2,N",
               "anecc m.onnx -o m.hwx -D batch=2");
    assert_run(f, 0, "[5, 3]", "anecc m.onnx -o m.hwx --shape b=5,1 --emit-ir simplify");
    assert_run(f, 1, "did you mean 'batch'?", "anecc m.onnx -o m.hwx -D bach=2");
    assert_run(f, 1, "expected a positive whole number", "anecc m.onnx -o m.hwx -D batch=0");
    assert_run(f, 1, "axis 0, 'batch', is already 2",
               "anecc m.onnx -o m.hwx -D batch=2 --shape b=5,1");
    assert_run(f, 1, "the model fixes axis 1 at 3", "anecc m.onnx -o m.hwx --shape a=2,4");
    assert_run(f, 1, "'a' has rank 2", "anecc m.onnx -o m.hwx --shape a=2");
    assert_run(f, 1, "the model has no input 'c'", "anecc m.onnx -o m.hwx --shape c=2");
}

static void cmake_passes_shapes_on(void **state)
{
    struct fixture *f = *state;
    write_model(f, "opset 17 ; input a 1 n,3 ; input b 1 ?,? ; output y ; Add a,b y ;");
    fixture_write(f, "CMakeLists.txt",
                  "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\n"
                  "include(\"" SOURCE_DIR "/driver/cmake/anecc-functions.cmake\")\n"
                  "set(ANECC_EXECUTABLE \"" BIN_DIR "/anecc\")\n"
                  "anecc_add_model(m SOURCE m.onnx SHAPES a=5,3 b=1,3)\n");
    assert_run(f, 0, "", "cmake -S . -B b && cmake --build b && test -s b/m.hwx");
}

static void scalars_run(void **state)
{
    struct fixture *f = *state;
    write_model(f, "opset 17 ; input x 1 - ; output y ; raw two 1 - 2 ; Mul x,two y ;");
    npy_save(f, "x.npy", "<f4", "()", &(float){3}, sizeof(float));
    assert_run(f, 0, "",
               "anecc m.onnx -o m.hwx && anerun m.hwx --device emulator -i x=x.npy -o y=y.npy");
    assert_true(npy_load(f, "y.npy", 1)[0] == 6);
}

static void external_data_stays_in_the_folder(void **state)
{
    struct fixture *f = *state;
    static const float stored[] = {0, 10, 20, 30};
    static const char model[] = X "external w 1 3 %s %d ; Add x,w y ;";
    char *blob = write_bytes(f, "blob", stored, sizeof stored);
    assert_run(f, 0, "", "mkdir data && ln -s ../blob data/w");
    assert_string_equal(result(f, arena_printf(f->arena, model, "./data/w", 4)),
                        "[2, 3] 11 22 33 14 25 36");
    assert_run(f, 0, "data/w", "anecc m.onnx -o m.hwx --depfile m.d && cat m.d");

    assert_refused(f, arena_printf(f->arena, model, "data/../blob", 0),
                   "leaves the model's folder");
    assert_refused(f, arena_printf(f->arena, model, blob, 0), "leaves the model's folder");
    assert_refused(f, arena_printf(f->arena, model, "blob", 8), "is cut short");
    assert_refused(f, arena_printf(f->arena, model, "blob", -4), "has the offset '-4'");
    assert_refused(f, arena_printf(f->arena, model, "absent", 0), "absent', is missing");
    fixture_write(f, "blob", "version https://git-lfs.github.com/spec/v1\n");
    assert_refused(f, arena_printf(f->arena, model, "blob", 0), "git lfs pull");
}

static void assert_file_refused(struct fixture *f, const void *bytes, size_t size, const char *part)
{
    assert_null(read_path(f, write_bytes(f, "bad.onnx", bytes, size), NULL));
    assert_contains(f->messages, part);
}

static void other_files_are_told_apart(void **state)
{
    struct fixture *f = *state;
    static const char *const cases[][2] = {
        {"", "the file is empty"},
        {"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"},
        {"<!DOCTYPE html>\r\n<html>", "this is text"},
        {"PK\3\4\1\1", "zip archive"},
        {"\x08\x08\x0f\x01", "byte 2 begins no field"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_file_refused(f, cases[i][0], strlen(cases[i][0]), cases[i][1]);
    struct text whole = onnx_from_words(f->arena, X "raw w 1 3 1 ; Add x,w y ;");
    for (size_t size = 1; size < whole.length; size++)
        assert_file_refused(f, whole.data, size, size == 2 ? "it has no graph" : "cut short");
}

static void nesting_and_calls_are_bounded(void **state)
{
    struct fixture *f = *state;
    assert_refused(f, repeat(f, "If c y then_branch={ ", 30), "limit of 64 nested messages");
    struct text words = {.arena = f->arena};
    text_printf(&words, X "local.F0 x y ; function F30 a c { Identity a c ; }");
    for (int i = 0; i < 30; i++)
        text_printf(&words, " function F%d a c { local.F%d a b ; local.F%d b c ; }", i, i + 1,
                    i + 1);
    assert_refused(f, words.data, "limit of 200000 nodes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(models_give_their_values),
        TEST(names_are_kept_and_weights_stay_on_disk),
        TEST(every_refusal_comes_in_one_run),
        TEST(faults_are_named),
        TEST(open_axes_are_fixed_by_flags),
        TEST(cmake_passes_shapes_on),
        TEST(scalars_run),
        TEST(external_data_stays_in_the_folder),
        TEST(other_files_are_told_apart),
        TEST(nesting_and_calls_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
