/* Streams blobs into a file on all processors, in bounded memory.
 *
 * Blobs are opened a batch at a time, because a weight that is computed rather than read stays in
 * memory while it is open. Threads take the batch's pieces in order, and each reads, packs and
 * writes its own. Neither batches nor pieces depend on the number of threads, and the failure
 * reported is that of the first piece to have one, so every run gives the same outcome. */
#include "codegen/weights/write_blobs.h"

#include "codegen/weights/pack.h"
#include "support/pool.h"

enum { BATCH_BYTES = 16 * 1024 * 1024, BATCH_BLOBS = 256, MOST_JOBS = 256 };

#define NO_FAILURE INT64_MAX

struct job {
    const struct packer *packer;
    const struct blob *blob;
    int64_t piece;
    struct rounding_loss loss;
};

struct worker {
    struct pack_buffers buffers;
    int64_t failed_job;
    int write_error; /* 0 if the failure is `fault` */
    struct weights_fault fault;
};

struct run {
    const struct write_options *options;
    struct output *output;
    struct pool *pool;
    struct worker *workers;
    struct job *jobs;
    int64_t job_count;
    _Atomic int64_t first_failed_job, bytes_done;
    int64_t bytes_total;
};

static bool is_cancelled(const struct run *run)
{
    return run->options->cancel && atomic_load(run->options->cancel);
}

struct destination {
    struct run *run;
    struct worker *worker;
    int64_t blob_offset;
};

static bool put_in_file(void *context, const void *data, int64_t size, int64_t offset)
{
    const struct destination *to = context;
    if (to->run->options->checksum)
        checksum_add(to->run->options->checksum, data, size, to->blob_offset + offset);
    to->worker->write_error =
        file_write_at(to->run->output->fd, data, (size_t)size, to->blob_offset + offset);
    to->run->bytes_done += size;
    return !to->worker->write_error;
}

static void do_job(void *context, int64_t index, int thread)
{
    struct run *run = context;
    struct worker *worker = &run->workers[thread];
    struct job *job = &run->jobs[index];
    struct destination to = {run, worker, job->blob->offset};
    int64_t first_failed = run->first_failed_job;
    if (index > first_failed || is_cancelled(run))
        return;
    if (packer_pack(job->packer, job->piece, &worker->buffers, (struct pack_sink){put_in_file, &to},
                    &worker->fault)) {
        job->loss = worker->buffers.loss;
        return;
    }
    worker->failed_job = index;
    while (index < first_failed &&
           !atomic_compare_exchange_weak(&run->first_failed_job, &first_failed, index))
        continue;
}

static bool run_jobs(struct run *run, struct diag *diag)
{
    pool_run(run->pool, run->job_count, do_job, run);
    for (const struct job *job = run->jobs; job < run->jobs + run->job_count; job++) {
        job->blob->weight->loss->weights += job->loss.weights;
        job->blob->weight->loss->errors += job->loss.errors;
    }
    run->job_count = 0;
    if (is_cancelled(run))
        return diag_error(diag, NULL, "interrupted");
    if (run->first_failed_job == NO_FAILURE) {
        if (run->options->progress)
            run->options->progress(run->options->context, run->bytes_done, run->bytes_total);
        return true;
    }
    const struct worker *worker = run->workers;
    while (worker->failed_job != run->first_failed_job)
        worker++;
    if (worker->write_error)
        return output_failed(run->output, worker->write_error, diag);
    return weights_report(run->jobs[worker->failed_job].packer->values, &worker->fault, diag);
}

/* Writes some blobs from `*next` on, and moves `*next` past them. */
static bool write_batch(struct arena *arena, struct run *run, const struct blob **next,
                        const struct blob *end, struct diag *diag)
{
    int64_t bytes = 0;
    for (int count = 0; *next < end && bytes < BATCH_BYTES && count < BATCH_BLOBS; count++) {
        const struct blob *blob = (*next)++;
        const struct packer *packer = packer_open(arena, run->pool, &blob->weight->key, diag);
        if (!packer)
            return false;
        bytes += blob->weight->bytes;
        for (int64_t piece = 0; piece < packer->piece_count; piece++) {
            if (run->job_count == MOST_JOBS && !run_jobs(run, diag))
                return false;
            run->jobs[run->job_count++] = (struct job){packer, blob, .piece = piece};
        }
    }
    return run_jobs(run, diag);
}

bool write_blobs(struct arena *arena, const struct blob *blobs, size_t count, struct output *output,
                 const struct write_options *options, struct diag *diag)
{
    struct arena *work = arena_child(arena);
    struct run *run = NEW(work, struct run);
    run->options = options;
    run->output = output;
    run->first_failed_job = NO_FAILURE;
    run->jobs = NEW_ARRAY(work, struct job, MOST_JOBS);
    for (size_t i = 0; i < count; i++)
        run->bytes_total += blobs[i].weight->bytes;
    run->pool = pool_create(work, run->bytes_total > PIECE_BYTES ? options->threads : 1);
    run->workers = NEW_ARRAY(work, struct worker, pool_threads(run->pool));
    for (int i = 0; i < pool_threads(run->pool); i++)
        run->workers[i].failed_job = NO_FAILURE;

    bool written = !is_cancelled(run) || diag_error(diag, NULL, "interrupted");
    for (const struct blob *next = blobs; written && count && next < blobs + count;) {
        struct arena *batch = arena_child(work);
        written = write_batch(batch, run, &next, blobs + count, diag);
        arena_destroy(batch);
    }
    arena_destroy(work);
    /* After a failure too, of which this is then the likely cause. */
    for (size_t i = 0; i < options->source_count; i++)
        if (file_has_changed(&options->sources[i]))
            return diag_error(
                diag, IN_FILE(options->sources[i].path),
                "the file changed during the compile; compile again once it is whole");
    return written;
}
