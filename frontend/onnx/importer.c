/* The inputs and attributes of the node at hand, and its refusal. */
#include "frontend/onnx/importer.h"

#include <inttypes.h>
#include <string.h>

enum attribute_kind { KIND_UNSTATED, KIND_REAL, KIND_INTEGER, KIND_TEXT, KIND_INTEGERS = 7 };

void *onnx_refuse(struct importer *m, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!m->call.refusal)
        m->call.refusal = arena_vprintf(m->arena, format, arguments);
    va_end(arguments);
    return NULL;
}

struct onnx_value *operand(const struct importer *m, size_t index)
{
    return index < m->call.in_count ? m->call.in[index] : NULL;
}

void set_result(struct importer *m, size_t index, struct onnx_value *value)
{
    if (index < m->call.out_count)
        m->call.out[index] = value;
}

const AneccOnnx__Attribute *find_attribute(struct importer *m, const char *name)
{
    for (size_t i = 0; i < m->call.attribute_count; i++) {
        if (strcmp(m->call.attributes[i].name, name) == 0) {
            m->call.attributes[i].read = true;
            return m->call.attributes[i].value;
        }
    }
    return NULL;
}

static const AneccOnnx__Attribute *of_kind(struct importer *m, const char *name,
                                           enum attribute_kind kind)
{
    const AneccOnnx__Attribute *found = find_attribute(m, name);
    if (found && found->kind != KIND_UNSTATED && found->kind != (int)kind)
        return onnx_refuse(m, "attribute '%s' has the wrong type", name);
    return found;
}

int64_t int_attribute(struct importer *m, const char *name, int64_t fallback)
{
    const AneccOnnx__Attribute *found = of_kind(m, name, KIND_INTEGER);
    return found ? found->integer : fallback;
}

double real_attribute(struct importer *m, const char *name, double fallback)
{
    const AneccOnnx__Attribute *found = of_kind(m, name, KIND_REAL);
    return found ? found->real : fallback;
}

const char *text_attribute(struct importer *m, const char *name, const char *fallback)
{
    const AneccOnnx__Attribute *found = of_kind(m, name, KIND_TEXT);
    return found ? found->text : fallback;
}

int choice_attribute(struct importer *m, const char *name, const char *const *choices)
{
    const char *text = text_attribute(m, name, choices[0]);
    for (int i = 0; choices[i]; i++)
        if (strcmp(choices[i], text) == 0)
            return i;
    onnx_refuse(m, "%s '%s' is not supported", name, text);
    return 0;
}

struct integers ints_attribute(struct importer *m, const char *name)
{
    static const int64_t none[1];
    const AneccOnnx__Attribute *found = of_kind(m, name, KIND_INTEGERS);
    if (!found)
        return (struct integers){0};
    return (struct integers){found->n_integers ? found->integers : none,
                             (int64_t)found->n_integers};
}

bool settle_axis(struct importer *m, int64_t given, int rank, int *axis)
{
    if (given < -rank || given >= rank) {
        onnx_refuse(m, "a tensor of rank %d has no axis %" PRId64, rank, given);
        return false;
    }
    *axis = (int)(given < 0 ? given + rank : given);
    return true;
}
