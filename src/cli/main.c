#include <string.h>

#include "base/console.h"
#include "base/file.h"
#include "base/sink.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/help.h"
#include "cli/signals.h"
#include "cli/suite.h"
#include "report/errors.h"
#include "report/inspect.h"

typedef struct {
  Context cx;
  int word_count;
  char **words;
  Status status;
} Process;

// The answer to an option that needs no graph, or NULL.
static const char *information(Context *cx, const Options *o) {
  if (o->help || o->help_all) return help_text(cx, o->help_all);
  if (o->completion) return completion_script(cx, o->completion);
  if (o->list_ops) return list_ops(cx);
  if (!o->devices && !o->version) return NULL;
  return format_string(cx, "%s%s%s", o->version ? "mlxrun " MLXRUN_VERSION "\n" : "",
                       cpu_backend.describe(cx), cuda_backend.describe(cx));
}

static void run(void *argument) {
  Process *process = argument;
  Context *cx = &process->cx;
  if (process->word_count == 2 && !strcmp(process->words[0], COMPILER_WORD) && cuda_backend.serve_compiler) {
    cuda_backend.serve_compiler(cx, process->words[1]);
    return;
  }
  Options options = options_parse(cx, process->word_count, process->words);
  const char *answer = information(cx, &options);
  if (answer) {
    file_write_string(cx, "-", answer);
    return;
  }
  Request request = request_from(cx, options);
  process->status = suite_run(cx, &request);
}

int main(int argc, char **argv) {
  reserve_standard_streams();
  signals_set_up();
  Process process = {.word_count = argc - 1, .words = argv + 1};
  if (!attempt(&process.cx, run, &process)) {
    progress_show(NULL);
    show_error(&process.cx.error);
    process.status = process.cx.error.status;
  }
  context_release(&process.cx);
  deliver_interrupt();
  return (int)process.status;
}
