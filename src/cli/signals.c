#include "cli/signals.h"

#include <signal.h>
#include <unistd.h>

#include "base/context.h"

static volatile sig_atomic_t noted_signal;

static void note_signal(int number) {
  noted_signal = number;
  signal(SIGPIPE, SIG_IGN); // Ctrl-C also ends the reader of a pipe, and the files are still to be written
}

static void report_lost_page(int number) {
  (void)number;
  static const char message[] = "mlxrun: error: a file shrank or became unreadable while it was in use\n";
  ssize_t written = write(STDERR_FILENO, message, sizeof message - 1);
  (void)written;
  _exit(STATUS_MACHINE);
}

void signals_set_up(void) {
  signal(SIGPIPE, SIG_DFL); // a closed pipe ends the run quietly, even if the caller ignores the signal
  signal(SIGXFSZ, SIG_IGN); // the write fails instead, with a message
  signal(SIGBUS, report_lost_page);
}

void defer_interrupts(bool is_deferred) {
  static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU};
  static struct sigaction usual[COUNT_OF(numbers)];
  static bool is_installed;
  if (is_deferred == is_installed) return;
  is_installed = is_deferred;
  for (size_t i = 0; i < COUNT_OF(numbers); i++) {
    // A user who insists sends the first two again. The others repeat by themselves, or are off, as under
    // nohup.
    bool is_from_user = numbers[i] == SIGINT || numbers[i] == SIGTERM;
    const struct sigaction noting = {.sa_handler = note_signal,
                                     .sa_flags = SA_RESTART | (is_from_user ? SA_RESETHAND : 0)};
    if (is_deferred) sigaction(numbers[i], NULL, &usual[i]);
    if (is_from_user || (usual[i].sa_handler != SIG_IGN && !noted_signal))
      sigaction(numbers[i], is_deferred ? &noting : &usual[i], NULL);
  }
  // A closed pipe would end the process at once, even with an interrupt waiting to be noted.
  sigset_t closed_pipe;
  sigemptyset(&closed_pipe);
  sigaddset(&closed_pipe, SIGPIPE);
  pthread_sigmask(is_deferred ? SIG_BLOCK : SIG_UNBLOCK, &closed_pipe, NULL);
}

bool was_interrupted(void) { return noted_signal; }

void deliver_interrupt(void) {
  if (!noted_signal) return;
  signal(noted_signal, SIG_DFL);
  raise(noted_signal);
}
