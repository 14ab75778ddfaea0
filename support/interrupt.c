#include "support/interrupt.h"

#include <signal.h>
#include <stdatomic.h>

#include "support/base.h"

static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXCPU};

/* A signal handler takes no context. */
static atomic_int caught;
static void (*_Atomic listener)(void *context);
static void *_Atomic listener_context;

static void note_signal(int number)
{
    atomic_store(&caught, number);
    void (*notify)(void *) = atomic_load(&listener);
    if (notify)
        notify(atomic_load(&listener_context));
}

/* Leaves alone a signal that is ignored, as under nohup. */
static void handle_endings(void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler}, old;
    (void)sigemptyset(&action.sa_mask);
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (sigaction(endings[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            (void)sigaction(endings[i], &action, NULL);
}

void interrupts_catch(void (*notify)(void *context), void *context)
{
    atomic_store(&listener_context, context);
    atomic_store(&listener, notify);
    handle_endings(note_signal);
}

bool interrupt_was_caught(void)
{
    return atomic_load(&caught) != 0;
}

void interrupts_release(void)
{
    handle_endings(SIG_DFL);
    if (interrupt_was_caught())
        (void)raise(atomic_load(&caught));
}
