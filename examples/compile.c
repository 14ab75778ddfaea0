/* Compiles a model through libanecc.
 *
 *     cc compile.c $(pkg-config --cflags --libs anecc) -o compile
 *     ./compile mlp.yaml mlp.hwx m3 */
#include <stdio.h>

#include <anecc.h>

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: compile INPUT OUTPUT TARGET\n", stderr);
        return 2;
    }
    struct anecc *compiler = anecc_create();
    if (!compiler)
        return 1;
    enum anecc_status status = anecc_set(compiler, "target", argv[3]);
    if (status == ANECC_OK)
        status = anecc_compile(compiler, argv[1], argv[2]);
    fputs(anecc_text(compiler, ANECC_MESSAGES), stderr);
    if (status == ANECC_OK)
        fputs(anecc_text(compiler, ANECC_SUMMARY), stdout);
    anecc_destroy(compiler);
    return status == ANECC_OK ? 0 : 1;
}
