#include "frontend/weights/open.h"

#include "frontend/weights/adapter.h"
#include "frontend/weights/safetensors.h"
#include "frontend/weights/store.h"

bool store_open(struct graph_reader *r, const char *path, bool may_be_absent, const struct loc *loc)
{
    /* The only source so far. It also names the other formats that it is given. */
    const struct weight_source *source = &safetensors_source;
    r->store = store_create(r->arena, source, path);
    return source->list(r, r->store->path, may_be_absent, loc) && adapter_attach(r, path);
}
