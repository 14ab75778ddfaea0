/* Stands in for libFuzzer: gives a target each file of the folders named, and passes over flags. */
#include <dirent.h>
#include <stdio.h>

#include "support/file.h"
#include "testsuite/fuzz/harness.h"

static int replay_folder(struct arena *arena, const char *folder)
{
    struct diag diag = {.sink = diag_to_stream, .context = stderr};
    DIR *listing = opendir(folder);
    int count = 0;
    if (!listing)
        return 0;
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        if (entry->d_name[0] == '.')
            continue;
        const char *path = arena_printf(arena, "%s/%s", folder, entry->d_name);
        size_t size = 0;
        const char *data = file_read(arena, path, 64 * MIB, &size, NULL, &diag);
        harness_expect(data != NULL, "a file that can be read");
        fprintf(stderr, "%s\n", path);
        LLVMFuzzerTestOneInput((const uint8_t *)data, size);
        count++;
    }
    closedir(listing);
    return count;
}

int main(int argc, char **argv)
{
    struct arena *arena = arena_create();
    int count = 0;
    for (int i = 1; i < argc; i++)
        if (argv[i][0] != '-')
            count += replay_folder(arena, argv[i]);
    arena_destroy(arena);
    printf("replayed %d inputs\n", count);
    return count > 0 ? 0 : 1;
}
