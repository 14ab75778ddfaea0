/* A task cannot address a pixel inside a line. But once a copy has made the image's rows the inner
 * axis, its columns and channels part for free. */
#include "codegen/select/dense.h"

#include "codegen/select/copy.h"
#include "codegen/select/placement.h"
#include "codegen/select/reflow.h"

static struct shape image_rows(struct shape shape)
{
    return shape_merged(shape, shape.rank - 2, shape.rank);
}

static bool rows_fill_lines(struct shape shape)
{
    return shape_from_end(image_rows(shape), 1) % LINE_VALUES == 0;
}

struct shape dense_surface_shape(struct shape shape)
{
    return rows_fill_lines(shape) ? image_rows(shape) : shape_merged(shape, 0, shape.rank);
}

static struct operand new_rows(struct selector *s, int inner)
{
    return new_buffer(s, BUFFER_TEMPORARY, node_name(s->node), image_rows(s->node->shape), inner,
                      false);
}

void read_dense(struct selector *s, struct operand surface)
{
    struct shape shape = s->node->shape;
    struct operand rows = surface;
    if (!rows_fill_lines(shape)) {
        rows = new_rows(s, AXIS_W);
        copy_reflowed(s, surface, dense_surface_shape(shape), rows, image_rows(shape));
    }
    struct operand image = rows;
    if (!operand_reshape(&image, shape)) { /* which it can with one channel */
        image = new_rows(s, AXIS_H);
        add_copy(s, rows, image);
        operand_reshape(&image, shape);
    }
    value_add(s, s->node, image);
}

void write_dense(struct selector *s, struct operand surface)
{
    struct shape shape = s->node->shape;
    struct operand image = *value_find(s, s->node, ANY_INNER);
    if (!operand_reshape(&image, image_rows(shape))) {
        image = value_as_dense(s, s->node, AXIS_C);
        operand_reshape(&image, image_rows(shape));
    }
    struct operand rows = rows_fill_lines(shape) ? surface : new_rows(s, AXIS_W);
    add_copy(s, image, rows);
    if (!rows_fill_lines(shape))
        copy_reflowed(s, rows, image_rows(shape), surface, dense_surface_shape(shape));
}
