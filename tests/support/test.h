// The one header of a unit test, which needs no main:
//
//   TEST(a_row_sum_is_one_kernel) {
//     Graph *g = graph_from_text(cx, "output('y', mx.arange(6.0).reshape(2, 3).sum(1))");
//     Results results = evaluate(cx, g);
//     ASSERT_VALUES(results.outputs[0], 3, 12);
//     assert_int_equal(results.plan->launches, 1);
//   }
//
// Each test gets a fresh context `cx`, and an error that unwinds out of it fails the test. The program's one
// optional argument is a pattern, with * and ?, of the tests to run.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

// cmocka's `fail` would hide ours.
#undef fail
#undef fail_msg
#define fail_msg(...) (print_error(__VA_ARGS__), print_error("\n"), _fail(__FILE__, __LINE__))

#include "base/text.h"
#include "support/evaluate.h"

typedef void TestBody(Context *cx);
void register_test(const char *name, TestBody *body);

#define TEST(name)                                                                                           \
  static TestBody name;                                                                                      \
  __attribute__((constructor)) static void register_##name(void) { register_test(#name, name); }             \
  static void name(__attribute__((unused)) Context *cx)

// `work` must fail with `status` and a message that contains `part`.
void assert_fails(Context *cx, void (*work)(void *argument), void *argument, Status status, const char *part);
// Reading the text graph, or else evaluating it on the CPU, must fail as bad input.
void assert_text_fails(Context *cx, const char *text, const char *part);

// Equal types and shapes, and abs(got - want) <= tolerance * (1 + abs(want)). NaN equals NaN.
void assert_close(Tensor got, Tensor want, double tolerance);
// All elements in row-major order, a complex one as two numbers, to within the rounding of the tensor's type.
#define ASSERT_VALUES(tensor, ...)                                                                           \
  assert_values(tensor, (double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double))
void assert_values(Tensor got, const double *want, size_t count);

// Compiled for the CPU or for `device`, the graph gives what the reference interpreter does.
void assert_matches_reference(Context *cx, const Graph *graph);
void assert_matches_reference_on(Context *cx, const Graph *graph, Device *device);
// The same with each instruction set and with one thread and several, and `prim` must run as a call.
void assert_call_matches_reference(Context *cx, Prim prim, const Graph *graph);
int count_calls(const Plan *plan, Prim prim);

// The GPU that `make test` found, real or simulated. Skips the test if there is none.
Device *require_gpu(Context *cx);
void skip_for_gpu(void);
// The simulated device has no races, and neither cuSOLVER nor cuFFT.
void require_real_gpu(void);
