// How the process meets signals.
#pragma once

#include <stdbool.h>

void signals_set_up(void);
// While deferred, a signal to stop is only noted; a second Ctrl-C or SIGTERM ends the process as usual. A
// closed pipe ends the process when the deferral does, unless an interrupt came too.
void defer_interrupts(bool is_deferred);
bool was_interrupted(void);
// Ends the process by the signal that was noted, if any, so that a calling shell stops too.
void deliver_interrupt(void);
