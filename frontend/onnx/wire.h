/* From an ONNX file to its messages, with the elements of tensors left on disk. */
#ifndef FRONTEND_ONNX_WIRE_H
#define FRONTEND_ONNX_WIRE_H

#include "onnx_schema.pb-c.h"
#include "support/arena.h"
#include "support/diag.h"

/* The fields of a tensor that hold its elements: what an extent's `field` can be. */
enum {
    ELEMENTS_FLOAT = 4,
    ELEMENTS_INT32 = 5,
    ELEMENTS_STRING = 6,
    ELEMENTS_INT64 = 7,
    ELEMENTS_RAW = 9,
    ELEMENTS_DOUBLE = 10,
    ELEMENTS_UINT64 = 11,
};

/* NULL after an error. The model has a graph. */
const AneccOnnx__Model *onnx_unpack(struct arena *arena, const char *path, int fd, int64_t size,
                                    struct diag *diag);

/* Reads one of protobuf's integers and moves past it. False if it does not end before `end`. */
bool decode_varint(const uint8_t **at, const uint8_t *end, uint64_t *value);

#endif
