// Messages and progress on standard error.
#pragma once

#include "base/context.h"

typedef enum { STYLE_PLAIN, STYLE_BOLD, STYLE_RED, STYLE_GREEN, STYLE_YELLOW, STYLE_CYAN } Style;

// The escape sequence of a style, or "" unless standard error is a terminal that wants colour.
const char *console_style(Style style);
// Writes text that is already printable.
PRINTF_LIKE(1, 2) void console_printf(const char *format, ...);
// One line each, made printable.
PRINTF_LIKE(2, 3) void console_note(Context *cx, const char *format, ...);
PRINTF_LIKE(2, 3) void console_warning(Context *cx, const char *format, ...);

// On a terminal, shows the activity and its time once it has lasted a while. NULL ends that.
void progress_show(const char *activity);
// From now on, activities are shown as part of this run of a series, with the time of the whole.
void progress_series(size_t run, size_t run_count);
// Adds a percentage to the current activity.
void progress_advance(double done, double total);
