#include "base/console.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/quote.h"

#define PROGRESS_DELAY_MS 500
#define PROGRESS_PERIOD_US 100000

static struct {
  pthread_mutex_t lock;
  const char *activity;
  double start_ms, fraction;
  size_t run, run_count;
  bool has_thread, is_on_screen;
} progress = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool is_terminal(void) {
  const char *kind = getenv("TERM");
  return isatty(STDERR_FILENO) && !(kind && !strcmp(kind, "dumb"));
}

const char *console_style(Style style) {
  static const char *const sequences[] = {
      [STYLE_PLAIN] = "\033[0m",    [STYLE_BOLD] = "\033[1m",      [STYLE_RED] = "\033[1;31m",
      [STYLE_GREEN] = "\033[1;32m", [STYLE_YELLOW] = "\033[1;33m", [STYLE_CYAN] = "\033[1;36m"};
  const char *no_color = getenv("NO_COLOR");
  return is_terminal() && !(no_color && *no_color) ? sequences[style] : "";
}

// The lock is held.
static void erase_progress(void) {
  if (progress.is_on_screen) fputs("\r\033[K", stderr);
  progress.is_on_screen = false;
}

void console_printf(const char *format, ...) {
  pthread_mutex_lock(&progress.lock);
  erase_progress();
  va_list arguments;
  va_start(arguments, format);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  pthread_mutex_unlock(&progress.lock);
}

static void remark(Context *cx, Style style, const char *kind, const char *format, va_list arguments) {
  Text message = {.cx = cx};
  text_vprintf(&message, format, arguments);
  console_printf("mlxrun: %s%s:%s %s\n", console_style(style), kind, console_style(STYLE_PLAIN),
                 printable(cx, text_string(&message)));
}

void console_note(Context *cx, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  remark(cx, STYLE_CYAN, "note", format, arguments);
  va_end(arguments);
}

void console_warning(Context *cx, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  remark(cx, STYLE_YELLOW, "warning", format, arguments);
  va_end(arguments);
}

static void *draw_progress(void *unused) {
  for (;;) {
    usleep(PROGRESS_PERIOD_US);
    pthread_mutex_lock(&progress.lock);
    double elapsed_ms = clock_ms() - progress.start_ms;
    if (progress.activity && elapsed_ms >= PROGRESS_DELAY_MS) {
      fputc('\r', stderr);
      if (progress.run_count) fprintf(stderr, "run %zu of %zu: ", progress.run, progress.run_count);
      fprintf(stderr, "%s... %.1f s", progress.activity, elapsed_ms / 1e3);
      if (progress.fraction > 0) fprintf(stderr, ", %.0f%%", 100 * progress.fraction);
      fputs("\033[K", stderr);
      progress.is_on_screen = true;
    }
    pthread_mutex_unlock(&progress.lock);
  }
  return unused;
}

void progress_show(const char *activity) {
  pthread_mutex_lock(&progress.lock);
  erase_progress();
  progress.activity = activity;
  if (!progress.run_count) progress.start_ms = clock_ms();
  progress.fraction = 0;
  if (activity && !progress.has_thread && is_terminal()) {
    pthread_t thread;
    progress.has_thread = !pthread_create(&thread, NULL, draw_progress, NULL);
    if (progress.has_thread) pthread_detach(thread);
  }
  pthread_mutex_unlock(&progress.lock);
}

void progress_series(size_t run, size_t run_count) {
  pthread_mutex_lock(&progress.lock);
  if (!progress.run_count) progress.start_ms = clock_ms();
  progress.run = run;
  progress.run_count = run_count;
  pthread_mutex_unlock(&progress.lock);
}

void progress_advance(double done, double total) {
  pthread_mutex_lock(&progress.lock);
  progress.fraction = total > 0 ? done / total : 0;
  pthread_mutex_unlock(&progress.lock);
}
