/* From a few words to an ONNX file, for tests and fuzzing. It shares nothing with the reader.
 *
 * Words stand between white space, and the word `;` ends a statement. A LIST has commas and no
 * spaces, or is `-` if it is empty. TYPE is ONNX's number: 1 float, 3 int8, 7 int64, 9 bool.
 *
 *     opset N
 *     input|declare NAME TYPE LIST      of sizes, axes' names, and `?`
 *     output NAME
 *     raw|typed NAME TYPE LIST LIST     an initializer's sizes, and its values over and over
 *     external NAME TYPE LIST FILE OFFSET
 *     function NAME LIST LIST { ... }   inputs and outputs; called as local.NAME
 *     OPERATOR LIST LIST KEY=VALUE...   1, 1.5, [1,2], text, @reference, or { ... } for a graph
 */
#ifndef TESTSUITE_ONNX_WRITER_H
#define TESTSUITE_ONNX_WRITER_H

#include "support/text.h"

/* Any text gives some file. */
struct text onnx_from_words(struct arena *arena, const char *words);

#endif
