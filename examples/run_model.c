/* Runs a model that has one input, set to all ones, and prints the start of an output.
 *
 *     cc run_model.c $(pkg-config --cflags --libs ane_rt) -o run_model
 *     ./run_model model.hwx x y
 */
#include <stdio.h>
#include <stdlib.h>

#include <ane_rt.h>

int main(int argc, char **argv)
{
    if (argc != 4) {
        fprintf(stderr, "usage: run_model MODEL.hwx INPUT OUTPUT\n");
        return 2;
    }
    ane_model *model = NULL;
    int failed = ane_open(argv[1], NULL, &model);
    const ane_tensor *x = ane_find_input(model, argv[2]);
    const ane_tensor *y = ane_find_output(model, argv[3]);
    float *values = x && y ? calloc(x->count + y->count, sizeof *values) : NULL;
    for (size_t i = 0; values && i < x->count; i++)
        values[i] = 1;

    failed = failed || !values || ane_write_float(model, x, values, x->count) || ane_run(model) ||
             ane_read_float(model, y, values, y->count);
    if (failed)
        fprintf(stderr, "run_model: %s\n", x && y && !values ? "out of memory" : ane_error(model));
    for (size_t i = 0; !failed && i < y->count && i < 8; i++)
        printf("%s[%zu] = %g (%s)\n", y->name, i, values[i], ane_device(model));
    free(values);
    ane_close(model);
    return failed ? 1 : 0;
}
