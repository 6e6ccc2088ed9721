#include <math.h>
#include <string.h>

#include "run/timing.h"
#include "run/verify.h"
#include "support/test.h"

static const Tolerance by_type = {-1, -1};

#define FLOATS(...)                                                                                          \
  ((Tensor){DT_FLOAT32, SHAPE(sizeof((float[]){__VA_ARGS__}) / sizeof(float)), (float[]){__VA_ARGS__}})

static void assert_contains(const char *text, const char *part) {
  if (!text || !strstr(text, part)) fail_msg("'%s' lacks '%s'", text ? text : "(nothing)", part);
}

TEST(the_absolute_tolerance_follows_the_size_of_the_finite_values) {
  assert_null(tensor_difference(cx, FLOATS(1000, 0.07f, INFINITY), FLOATS(1000, 0, INFINITY), by_type));
  assert_contains(tensor_difference(cx, FLOATS(1000, 0.08f, INFINITY), FLOATS(1000, 0, INFINITY), by_type),
                  "1 of 3 elements differ; the worst, at [1], is 0.08, expected 0.0");
}

TEST(a_mask_does_not_count_among_those_values) {
  assert_null(tensor_difference(cx, FLOATS(1, 9e-5f / 2, -1e9f), FLOATS(1, 0, -1e9f), by_type));
  assert_non_null(tensor_difference(cx, FLOATS(1, 1e-4f, -1e9f), FLOATS(1, 0, -1e9f), by_type));
  assert_non_null(tensor_difference(cx, FLOATS(1e-4f, -1e9f), FLOATS(0, -1e9f), by_type));
}

// So a fault in those kernels cannot pass for rounding.
TEST(the_model_of_rounding_runs_no_arithmetic_in_the_declared_types) {
  Graph *graph = graph_from_text(cx, "x = input('x', mx.bfloat16, [8, 8], normal=1.0)\n"
                                     "y = input('y', mx.float32, [8, 8], normal=1.0)\n"
                                     "output('x', mx.exp(x @ x))\n"
                                     "output('y', mx.exp(y @ y))\n");
  const Graph *model = graph_at_precision(cx, graph, PRECISION_MODELLED);
  int by_type_count[DT_COUNT] = {0};
  for (size_t id = graph->nodes.count; id < model->nodes.count; id++) {
    const Node *node = model->nodes.items[id];
    by_type_count[node->dtype] += node->prim == PRIM_MATMUL || node->prim == PRIM_EXP;
  }
  assert_int_equal(by_type_count[DT_BFLOAT16], 0);
  assert_int_equal(by_type_count[DT_FLOAT32], 2);
  assert_int_equal(by_type_count[DT_FLOAT64], 2);
}

TEST(a_nan_or_an_infinity_passes_only_against_the_same) {
  Tolerance loose = {1e9, 1e9};
  assert_null(tensor_difference(cx, FLOATS(-NAN, -INFINITY), FLOATS(NAN, -INFINITY), loose));
  assert_contains(
      tensor_difference(cx, FLOATS(NAN, 1, INFINITY, 1), FLOATS(1, NAN, -INFINITY, INFINITY), loose),
      "4 of 4");
}

TEST(integers_must_be_equal_whatever_the_tolerance) {
  Tensor got = {DT_UINT64, SCALAR_SHAPE, &(uint64_t){UINT64_MAX}},
         want = {DT_UINT64, SCALAR_SHAPE, &(uint64_t){UINT64_MAX - 1}};
  assert_contains(tensor_difference(cx, got, want, (Tolerance){1, 1}), "expected 18446744073709551614");
}

// Eleven times, evenly spread over `median` give or take `noise`.
static Timing times_around(Context *cx, double median, double noise) {
  double *samples = NEW_ARRAY(cx, double, 11);
  for (int i = 0; i < 11; i++) samples[i] = median + noise * (5 - i) / 5;
  return timing_of(cx, samples, 11);
}

TEST(a_slowdown_counts_only_beyond_the_noise) {
  Timing quiet = times_around(cx, 10, 0.1), noisy = times_around(cx, 10, 4),
         slower = times_around(cx, 12, 0.1);
  assert_true(timing_is_slower(&slower, &quiet, 0.1));
  assert_false(timing_is_slower(&slower, &quiet, 0.25));
  assert_false(timing_is_slower(&slower, &noisy, 0.1));
  assert_true(timing_is_noisy(&noisy) && !timing_is_noisy(&quiet));
}

// Changing an op after compiling plays a miscompiled kernel.
TEST(verify_names_the_first_stored_value_that_diverges) {
  const char *text = "x = input('x', mx.float32, [8, 8], normal=1.0)\n"
                     "a = mx.sort(mx.exp(x))\n"
                     "b = a * 2.0\n"
                     "output('y', mx.sort(b, axis=0) + 1)\n";
  Graph *graph = graph_from_text(cx, "%s", text);
  Evaluation *e = evaluation_compile(cx, graph, open_cpu(cx), (CompileOptions){0});
  evaluation_load(e, inputs_bind(cx, graph, &(GivenList){0}, (BindOptions){.needs_values = true}));
  evaluation_step(e);
  Findings findings = {0};
  Reference reference = {.graph = graph, .inputs = e->inputs, .steps = 1};
  TensorList outputs = evaluation_outputs(e, 1);
  verify(&reference, e, &outputs, by_type, &findings);
  assert_int_equal(findings.count, 0);

  FOR_EACH (node, &graph->nodes)
    if ((*node)->prim == PRIM_MULTIPLY) (*node)->prim = PRIM_ADD;
  verify(&reference, e, &outputs, by_type, &findings);
  assert_int_equal(findings.count, 2);
  assert_contains(findings.items[0].message, "output 'y' does not match");
  assert_contains(findings.items[1].message, "the first value that diverges");
  assert_in_range(findings.items[1].at.line, 3, 4);
}
