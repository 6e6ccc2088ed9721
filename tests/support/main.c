// Runs the tests that TEST has registered.
#include <stdlib.h>
#include <string.h>

#include "support/test.h"

#define MAX_TESTS 512

typedef struct {
  const char *name;
  TestBody *body;
  Context cx;
} Test;

static Test tests[MAX_TESTS];
static size_t test_count;

void register_test(const char *name, TestBody *body) {
  assert_true(test_count < MAX_TESTS);
  tests[test_count++] = (Test){.name = name, .body = body};
}

void assert_fails(Context *cx, void (*work)(void *argument), void *argument, Status status,
                  const char *part) {
  if (attempt(cx, work, argument)) fail_msg("there was no error; wanted one with \"%s\"", part);
  if (!strstr(cx->error.message, part)) fail_msg("the error \"%s\" lacks \"%s\"", cx->error.message, part);
  assert_int_equal(cx->error.status, status);
}

static void call_body(void *argument) {
  Test *test = argument;
  test->body(&test->cx);
}

static void attempt_test(void **state) {
  Test *test = *state;
  const Error *error = &test->cx.error;
  if (!attempt(&test->cx, call_body, test))
    fail_msg("%u:%u: unexpected error: %s", error->at.line, error->at.column, error->message);
}

static int release_test(void **state) {
  context_release(&((Test *)*state)->cx);
  return 0;
}

int main(int argc, char **argv) {
  static struct CMUnitTest list[MAX_TESTS];
  for (size_t i = 0; i < test_count; i++)
    list[i] = (struct CMUnitTest){tests[i].name, attempt_test, NULL, release_test, &tests[i]};
  setenv("MLXRUN_VERIFY_PASSES", "1", false);
  if (argc > 1) cmocka_set_test_filter(argv[1]);
  return _cmocka_run_group_tests(argv[0], list, test_count, NULL, NULL) != 0;
}
