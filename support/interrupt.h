/* Putting off a signal that would end a program until it has removed its temporary files and
 * given back its buffers. This state is the process's, so only a program's own code may use it,
 * never a library's. */
#ifndef SUPPORT_INTERRUPT_H
#define SUPPORT_INTERRUPT_H

#include <stdbool.h>

/* From now on such a signal is only noted, and makes a call that waits, as for a pipe's reader,
 * fail with EINTR. `notify`, which may be NULL, is called in the signal handler. */
void interrupts_catch(void (*notify)(void *context), void *context);

bool interrupt_was_caught(void);

/* Lets signals end the program again. If one was caught, ends it now by that signal, so that a
 * shell or Make stops too. */
void interrupts_release(void);

#endif
