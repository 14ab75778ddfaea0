/* The state of one import, and what an operator is given: the node at hand, its inputs and its
 * attributes. */
#ifndef FRONTEND_ONNX_IMPORTER_H
#define FRONTEND_ONNX_IMPORTER_H

#include <stdio.h>

#include "frontend/onnx/wire.h"
#include "frontend/reader.h"

enum { OLDEST_OPSET = 6, NEWEST_OPSET = 23 };

/* ONNX's numbers for the element types that anecc reads. */
enum element_type {
    ONNX_FLOAT = 1,
    ONNX_UINT8,
    ONNX_INT8,
    ONNX_UINT16,
    ONNX_INT16,
    ONNX_INT32,
    ONNX_INT64,
    ONNX_BOOL = 9,
    ONNX_FLOAT16,
    ONNX_DOUBLE,
    ONNX_UINT32,
    ONNX_UINT64,
    ONNX_BFLOAT16 = 16,
    ONNX_UINT4 = 21, /* these two only as stored tensors */
    ONNX_INT4,
};

/* One element of a constant. Bools are integers. */
union cell {
    int64_t integer;
    double real;
};

/* A tensor as ONNX has it: with a type, and perhaps of rank 0 or empty. It has a node or cells, and
 * gets the other when that is first asked for. */
struct onnx_value {
    enum element_type type;
    struct shape shape;
    bool varies; /* it depends on the model's inputs */
    bool failed; /* it follows from a node that was refused, and only `varies` is known */
    struct node *node;
    union cell *cells;
};

struct onnx_attribute {
    const char *name;
    const AneccOnnx__Attribute *value;
    bool read;
};

struct onnx_operator;

/* The node being imported. */
struct onnx_call {
    const char *name, *op;
    const struct onnx_operator *row;
    int64_t opset;
    struct onnx_value **in, **out; /* NULL where one is left out */
    size_t in_count, out_count;
    struct onnx_attribute *attributes;
    size_t attribute_count;
    const char *refusal; /* the first reason */
};

struct importer {
    struct graph_reader *reader;
    struct arena *arena;
    struct graph *graph;
    const struct loc *loc;
    int fd;
    int64_t file_bytes;
    struct names data_files;
    FILE *decoded; /* a temporary file of weights that cannot be read where they lie */
    int64_t cells_spent;
    struct onnx_call call;
};

/* Gives the reason why the node cannot be imported, in words that follow its name. Returns NULL. */
void *onnx_refuse(struct importer *m, const char *format, ...) PRINTF_LIKE(2, 3);

/* NULL if it is left out. */
struct onnx_value *operand(const struct importer *m, size_t index);
/* Sets an output other than the first, if the node has it. */
void set_result(struct importer *m, size_t index, struct onnx_value *value);

/* An attribute that its operator never asks for is refused, as it might change the meaning. One of
 * the wrong type is refused too, and reads as absent. */
const AneccOnnx__Attribute *find_attribute(struct importer *m, const char *name);
int64_t int_attribute(struct importer *m, const char *name, int64_t fallback);
double real_attribute(struct importer *m, const char *name, double fallback);
/* Its place among `choices`, which end with NULL and begin with the default. */
int choice_attribute(struct importer *m, const char *name, const char *const *choices);
const char *text_attribute(struct importer *m, const char *name, const char *fallback);
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

struct integers {
    const int64_t *at; /* NULL if the list is absent */
    int64_t count;
};

struct integers ints_attribute(struct importer *m, const char *name);

/* Counts an axis from 0. One that a tensor of that rank lacks is refused. */
bool settle_axis(struct importer *m, int64_t given, int rank, int *axis);

#endif
