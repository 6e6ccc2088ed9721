// Assertions that run a whole graph.
#include <stdlib.h>
#include <string.h>

#include "support/agreement.h"
#include "support/test.h"

typedef struct {
  Context *cx;
  const char *text;
} TextRun;

static void read_and_evaluate(void *argument) {
  TextRun *run = argument;
  evaluate(run->cx, graph_from_text(run->cx, "%s", run->text));
}

void assert_text_fails(Context *cx, const char *text, const char *part) {
  assert_fails(cx, read_and_evaluate, &(TextRun){cx, text}, STATUS_BAD_INPUT, part);
}

// tests/run.sh counts these lines.
void skip_for_gpu(void) {
  print_message("skipped for want of a GPU\n");
  skip();
}

void require_real_gpu(void) {
  const char *gpu = getenv("TEST_GPU");
  if (!gpu || strcmp(gpu, "real") != 0) skip_for_gpu();
}

Device *require_gpu(Context *cx) {
  const char *gpu = getenv("TEST_GPU");
  if (!gpu || !strcmp(gpu, "none")) skip_for_gpu();
  return open_gpu(cx);
}

void assert_matches_reference_on(Context *cx, const Graph *graph, Device *device) {
  Coverage coverage = {0};
  const char *finding = find_disagreement(cx, graph, device, &(CompileOptions){0}, 1, &coverage);
  if (finding) fail_msg("%s", finding);
  assert_int_equal(coverage.checked_outputs, coverage.outputs);
}

void assert_matches_reference(Context *cx, const Graph *graph) {
  assert_matches_reference_on(cx, graph, open_cpu(cx));
}
