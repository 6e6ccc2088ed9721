// Binding arguments, weak scalars, literals, and what ops refuse.
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "ops/ops.h"
#include "support/test.h"

static const char arrays[] = "f = input('f', mx.float32, [2, 3], data=[0, 1, 2, 3, 4, 5])\n"
                             "h = input('h', mx.float16, [2, 3], data=60000)\n"
                             "i = input('i', mx.int8, [3], data=[-7, 0, 7])\n"
                             "b = input('b', mx.bool_, [3], data=[True, False, True])\n"
                             "k = mx.random.key(0)\n";

static const char *graph_text(Context *cx, const char *expression) {
  return format_string(cx, "%soutput('y', %s)", arrays, expression);
}

static Graph *graph_of(Context *cx, const char *expression) {
  return graph_from_text(cx, "%s", graph_text(cx, expression));
}

static Tensor value_of(Context *cx, const char *expression) {
  return evaluate(cx, graph_of(cx, expression)).outputs[0];
}

typedef struct {
  const char *expression, *text;
} Case;

static void assert_types(Context *cx, const Case *cases, size_t count) {
  for (const Case *c = cases; c < cases + count; c++) {
    Graph *g = graph_of(cx, c->expression);
    const char *type = node_type_text(g, g->outputs.items[0].node);
    if (strcmp(type, c->text) != 0) fail_msg("%s is %s, not %s", c->expression, type, c->text);
  }
}

static void assert_refusals(Context *cx, const Case *cases, size_t count) {
  for (const Case *c = cases; c < cases + count; c++)
    assert_text_fails(cx, graph_text(cx, c->expression), c->text);
}

TEST(every_row_is_found_by_its_name) {
  size_t count = 0;
  for (const Op *op; (op = op_at(count)); count++) assert_ptr_equal(op_find(op_name(op)), op);
  assert_true(count > 300);
  assert_null(op_find("mx.exp"));
  assert_null(op_find_method("concatenate"));
}

typedef struct {
  Graph *g;
  const Op *op;
  Arguments arguments;
} Trial;

static void call_trial(void *argument) {
  Trial *trial = argument;
  op_call(trial->g, trial->op, trial->arguments);
}

static Value awkward_value(Graph *g, uint32_t choice) {
  static const int64_t dims[] = {0, 2, 2, 2, 2};
  Context *cx = g->cx;
  Value small = int_value((int)(choice / 16 % 5) - 2);
  DType dtype = choice / 16 % 2 ? DT_FLOAT32 : choice / 32 % DT_COUNT;
  switch (choice % 16) {
  case 0: return none_value();
  case 1: return float_value(0.5);
  case 2: return int_value((__int128)1 << (choice / 16 % 70));
  case 3: return choice / 16 % 2 ? string_value("ij") : dtype_value(dtype);
  case 4: return sequence_value(cx, VALUE_LIST, (Value[]){small, int_value(1)}, choice / 128 % 3);
  case 5: return bool_value(true);
  case 6:
  case 7:
  case 8: return small;
  default: break;
  }
  Shape shape = {(int)(choice / 512 % 5), dims + (choice / 4096 % 4 != 0)};
  return array_value(cx, graph_input(g, "x", dtype, shape, (InputSource){0}));
}

TEST(awkward_arguments_give_a_result_or_an_error) {
  uint64_t state = 1;
  size_t accepted = 0;
  const Op *op;
  for (size_t index = 0; (op = op_at(index)); index++) {
    for (size_t round = 0; round < 300; round++) {
      Context own = {0};
      Value values[6];
      Trial trial = {
          graph_new(&own), op, {.positional = values, .positional_count = round % COUNT_OF(values)}};
      for (size_t i = 0; i < trial.arguments.positional_count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        values[i] = awkward_value(trial.g, (uint32_t)(state >> 33));
      }
      bool is_accepted = attempt(&own, call_trial, &trial);
      context_release(&own);
      accepted += is_accepted;
      if (!is_accepted && own.error.status != STATUS_BAD_INPUT)
        fail_msg("%s: %s", op_name(op), own.error.message);
    }
  }
  assert_true(accepted > 1000);
}

TEST(a_signature_is_shown_without_annotations) {
  assert_string_equal(op_signature(cx, op_find("pad")), "(a, pad_width, mode='constant', constant_values=0)");
}

TEST(only_array_parameters_take_names) {
  const Op *einsum = op_find("einsum"), *pad = op_find("pad");
  assert_false(op_takes_array(einsum, 0, NULL));
  assert_true(op_takes_array(einsum, 5, NULL));
  assert_false(op_takes_array(pad, 0, "mode"));
  assert_true(op_takes_array(pad, 0, "constant_values"));
  assert_false(op_takes_array(pad, 4, NULL));
}

TEST(arguments_that_do_not_bind_are_named) {
  static const Case cases[] = {
      {"mx.sum(f, keepdim=True)", "did you mean 'keepdims'"},
      {"mx.sum(f, 0, axis=1)", "'axis' is given twice"},
      {"mx.sum(a=f)", "given by position"},
      {"mx.exp(f, f)", "2 positional arguments are too many"},
      {"mx.softmax(f, 0, True)", "too many"},
      {"mx.fast.rms_norm(f, None)", "'eps' is missing"},
      {"mx.sum(f, 0.5)", "'axis' must be an int"},
      {"f.astype('flaot32')", "did you mean 'float32'"},
      {"mx.pad(f, 1, 'wrap')", "'constant', 'edge', 'reflect' or 'symmetric'"},
  };
  assert_refusals(cx, cases, COUNT_OF(cases));
}

TEST(numbers_take_the_type_beside_them) {
  static const Case cases[] = {
      {"h * 2.0", "float16[2, 3]"},
      {"1 - i", "int8[3]"},
      {"i * 2.0", "float32[3]"},
      {"i / 2", "float32[3]"},
      {"b + 1", "int32[3]"},
      {"b + True", "bool[3]"},
      {"h + 1j", "complex64[2, 3]"},
      {"mx.where(b, 1, h)", "float16[2, 3]"},
      {"mx.add(2**40, 1)", "int64[]"},
      {"mx.array([1, 2.5])", "float32[2]"},
      {"mx.array([[True], [2]])", "int32[2, 1]"},
      {"mx.array([i, i])", "int8[2, 3]"},
      {"nn.losses.huber_loss(h, 2.0)", "float16[2, 3]"},
      {"nn.losses.hinge_loss(2, i)", "int8[3]"},
      {"nn.losses.triplet_loss(h, h, 0.5)", "float16[2]"},
  };
  assert_types(cx, cases, COUNT_OF(cases));
}

TEST(results_have_the_types_of_mlx) {
  static const Case cases[] = {
      {"mx.sum(i)", "int32[]"},
      {"mx.sum(i, [])", "int8[3]"},
      {"mx.cumsum(i)", "int8[3]"},
      {"mx.cumsum(b)", "int32[3]"},
      {"mx.var(h, 1, True)", "float16[2, 1]"},
      {"mx.abs(f * 1j)", "float32[2, 3]"},
      {"mx.argmax(f)", "uint32[]"},
      {"b << b", "uint8[3]"},
      {"nn.relu(i)", "int8[3]"},
      {"nn.silu(h)", "float16[2, 3]"},
      {"nn.losses.mse_loss(h, h)", "float16[]"},
      {"nn.losses.mse_loss(b, b, 'none')", "bool[3]"},
      {"nn.losses.hinge_loss(b, b)", "int32[3]"},
      {"nn.losses.l1_loss(i[0], i[0], 'sum')", "int8[]"},
      {"nn.losses.gaussian_nll_loss(h[0], h[0], i)", "float32[]"},
      {"nn.losses.binary_cross_entropy(i, h[0])", "float32[]"},
      {"nn.losses.binary_cross_entropy(h[0], i)", "float16[]"},
      {"nn.losses.cosine_similarity_loss(h[0], b, 0)", "float32[]"},
      {"nn.softshrink(b)", "float32[3]"},
      {"mx.random.multivariate_normal(f[0].astype(mx.float64), mx.eye(3), key=k)", "float64[3]"},
      {"mx.fft.istft(f * 1j, hop_length=1, window=f[0, :2] * 1j)", "complex64[2]"},
      {"mx.conv_transpose1d(f[..., None], mx.ones([1, 0, 1]), dilation=2)", "float32[2, 1, 1]"},
      {"mx.fast.layer_norm(h, None, f[0], 1e-5)", "float16[2, 3]"},
      {"mx.zeros([1], mx.result_type(i, mx.uint8))", "int16[1]"},
      {"mx.zeros([0, 3]).max(1)", "float32[0]"},
  };
  assert_types(cx, cases, COUNT_OF(cases));
}

TEST(what_mlx_refuses_is_refused) {
  static const Case cases[] = {
      {"i + 300", "300 does not fit in int8"},
      {"-b", "not defined for bool"},
      {"i @ i", "floating-point"},
      {"f @ f", "float32[2, 3] and float32[2, 3]"},
      {"f.sum([0, -2])", "axis 0 is given twice"},
      {"f[:0].max()", "no elements"},
      {"f.reshape(4, -1)", "no one extent"},
      {"mx.split(f, 2, 1)[0]", "2 equal parts"},
      {"mx.arange(0, 1, 0)", "step cannot be zero"},
      {"mx.array([[1], [2, 3]])", "ragged"},
      {"mx.einsum('ij,jk', f, f)", "does not match"},
      {"mx.einsum('ij->k', f)", "'k'"},
      {"mx.einsum('ij,jk', f)", "one term for each"},
      {"mx.random.uniform(f, key=k)", "does not broadcast"},
      {"mx.random.normal([2], key=i)", "a key is uint32[2]"},
      {"nn.losses.l1_loss(f, f[0])", "'targets' must have the shape"},
      {"nn.losses.triplet_loss(f, f, f, p=0)", "'p' cannot be zero"},
      {"mx.block_masked_mm(f, f.T, mask_lhs=b[:, None, None])", "does not broadcast"},
  };
  assert_refusals(cx, cases, COUNT_OF(cases));
}

TEST(arguments_of_a_kind_that_mlx_refuses_are_refused) {
  static const Case cases[] = {
      {"mx.sum(3)", "'a' must be an array"},
      {"mx.allclose(f, 0)", "'b' must be an array"},
      {"mx.put_along_axis(i, i, 1, 0)", "'values' must be an array"},
      {"mx.broadcast_to(f[0], 3)", "'shape' must be a list of ints"},
      {"mx.random.normal(3)", "'shape' must be a list of ints"},
      {"mx.reshape(f, 6)", "'shape' must be a list of ints"},
      {"mx.transpose(f, ())", "0 axes cannot order"},
      {"mx.fft.fftn(f, axes=0)", "'axes' must be a list of ints"},
      {"mx.fft.fft(f, [3])", "'n' must be an int"},
      {"mx.softmax(f, precise=1)", "'precise' must be True or False"},
      {"mx.conv1d(f[None], f[None], stride=[1])", "'stride' must be an int"},
      {"mx.conv2d(f[None, None], f[None, None], stride=[1])", "1 entry for 2 spatial axes"},
      {"mx.pad(f, [[1]])", "two widths"},
      {"mx.arange(True)", "bool"},
      {"mx.asarray([1], copy=False)", "a copy cannot be avoided"},
  };
  assert_refusals(cx, cases, COUNT_OF(cases));
}

TEST(a_number_does_for_an_array_or_a_list_where_it_does_in_mlx) {
  static const Case cases[] = {
      {"mx.exp(1)", "float32[]"},
      {"nn.relu(1)", "int32[]"},
      {"mx.broadcast_to(1, [2])", "int32[2]"},
      {"nn.losses.kl_div_loss(f, 0.0)", "float32[2]"},
      {"mx.zeros(3)", "float32[3]"},
      {"f.reshape(6)", "float32[6]"},
      {"mx.conv_general(f[None], f[None], stride=[1])", "float32[1, 1, 1]"},
  };
  assert_types(cx, cases, COUNT_OF(cases));
}

TEST(vast_requests_are_refused_before_any_work) {
  static const Case cases[] = {
      {"mx.tile(f, [2**40, 2**40])", "too large"},   {"mx.arange(1e30)", "too large"},
      {"mx.unstack(mx.zeros([2**40]))[0]", "limit"}, {"mx.expand_dims(f, list(range(40)))", "limit"},
      {"mx.roll(f, 2**63 - 1)", "too large"},
  };
  assert_refusals(cx, cases, COUNT_OF(cases));
}

TEST(indices_out_of_range_name_their_op) {
  static const Case cases[] = {
      {"f[2]", "index 2 is out of range for axis 0"},
      {"f[:, i]", "indexing"},
      {"f.at[i].add(1)", "at.add"},
      {"mx.take(f, i)", "take"},
      {"mx.slice(f, i[1:2] + 2, [1], [2, 2])", "slice"},
      {"mx.slice_update(f, f[:1], i[1:2] - 1, [0])", "slice_update"},
      {"f[b]", "depends on data"},
      {"f[::0]", "cannot be zero"},
  };
  assert_refusals(cx, cases, COUNT_OF(cases));
}

TEST(a_mask_needs_a_value_for_each_true) {
  assert_text_fails(cx, format_string(cx, "%sf[f > 2] = f[0, :2]\noutput('y', f)", arrays),
                    "a value for each true");
}

TEST(integer_division_floors) {
  ASSERT_VALUES(value_of(cx, "i // 2"), -4, 0, 3);
  ASSERT_VALUES(value_of(cx, "mx.stack(mx.divmod(i, 2))"), -4, 0, 3, 1, 0, 1);
}

TEST(whole_points_of_a_linspace_are_exact) {
  ASSERT_VALUES(value_of(cx, "mx.linspace(5, 100, 20, dtype=mx.int32)[2:8]"), 15, 20, 25, 30, 35, 40);
}

TEST(sixteen_bit_composites_do_not_overflow_on_the_way) {
  ASSERT_VALUES(value_of(cx, "h.mean()"), 60000);
  ASSERT_VALUES(value_of(cx, "mx.median(h)"), 60000);
  ASSERT_VALUES(value_of(cx, "nn.hardswish(h[0, 0])"), 60000);
}

TEST(a_complex_variance_divides_both_parts_at_once) {
  ASSERT_VALUES(value_of(cx, "mx.var(f[0] * (1 + 2j), ddof=1)"), 5);
  ASSERT_VALUES(value_of(cx, "mx.var(f[0] + 1j, ddof=3)"), INFINITY);
}

TEST(an_infinity_makes_a_whole_softmax_nan_at_any_length) {
  static const char *const shapes[] = {"[4, 2]", "[300, 2]", "[300000, 1]"};
  for (size_t i = 0; i < COUNT_OF(shapes); i++) {
    Graph *g = graph_from_text(cx,
                               "x = input('x', mx.float32, %s, data=1) * 1\nx[0, 0] = mx.inf\n"
                               "output('y', mx.stack([mx.softmax(x, 0)[1, 0], mx.logsumexp(x, 0)[0]]))",
                               shapes[i]);
    ASSERT_VALUES(evaluate(cx, g).outputs[0], NAN, INFINITY);
  }
}

TEST(cross_entropy_keeps_a_small_loss_between_large_logits) {
  ASSERT_VALUES(value_of(cx, "nn.losses.cross_entropy(f[:1, :2] * 0 + 1e8, mx.array([0]))"), 0.69314718056);
}

TEST(cross_entropy_of_probabilities_may_span_several_axes) {
  ASSERT_VALUES(value_of(cx, "nn.losses.cross_entropy(f * 0, f / 15, axis=(0, 1))"), log(6));
}

TEST(the_complex_arctangent_has_a_limit_at_infinity) {
  ASSERT_VALUES(value_of(cx, "mx.arctan(mx.array([-mx.inf, mx.inf]) + 1j)"), -M_PI_2, 0, M_PI_2, 0);
  ASSERT_VALUES(value_of(cx, "mx.arctanh(mx.array(mx.inf) - 1j)"), 0, -M_PI_2);
}

TEST(draws_without_a_key_differ_until_the_seed_is_set_again) {
  Graph *g = graph_from_text(cx, "for names in ['ab', 'cd']:\n"
                                 "    mx.random.seed(3)\n"
                                 "    for name in names:\n"
                                 "        output(name, mx.random.uniform(shape=[4]))");
  const Tensor *draws = evaluate(cx, g).outputs;
  assert_memory_not_equal(draws[0].data, draws[1].data, tensor_bytes(draws[0]));
  assert_memory_equal(draws[1].data, draws[3].data, tensor_bytes(draws[1]));
}

TEST(einsum_contracts_the_cheap_pair_first) {
  Graph *g = graph_from_text(cx, "m = mx.ones([100, 100])\noutput('y', mx.einsum('ij,jk,k', m, m, m[0]))");
  int products = 0;
  FOR_EACH (node, &g->nodes) {
    if ((*node)->prim != PRIM_MATMUL) continue;
    assert_int_equal(node_size(*node), 100);
    products++;
  }
  assert_int_equal(products, 2);
}

static const Node *find_scatter(const Graph *g) {
  for (size_t i = 0; i < g->nodes.count; i++)
    if (g->nodes.items[i]->prim == PRIM_SCATTER) return g->nodes.items[i];
  return NULL;
}

TEST(a_cache_update_scatters_whole_rows_that_cannot_meet) {
  const Node *scatter =
      find_scatter(graph_of(cx, "mx.slice_update(mx.zeros([2, 3, 9, 4]), mx.ones([2, 3, 2, 4]), i[2], [2])"));
  assert_true(ATTRS(ScatterAttrs, scatter)->unique);
  assert_true(shape_equal(scatter->operands[2]->shape, SHAPE(6, 2, 4)));
}

typedef struct {
  Context *cx;
  Value data;
  DType dtype;
} Data;

static void read_pair(void *argument) {
  Data *d = argument;
  tensor_from_data(d->cx, NOWHERE, d->data, d->dtype, SHAPE(2, 1));
}

TEST(data_that_its_type_cannot_hold_is_refused) {
  Value three = sequence_value(cx, VALUE_LIST, (Value[]){int_value(1), int_value(2), int_value(3)}, 3);
  assert_fails(cx, read_pair, &(Data){cx, float_value(1.5), DT_INT32}, STATUS_BAD_INPUT, "cannot hold 1.5");
  assert_fails(cx, read_pair, &(Data){cx, int_value(-1), DT_UINT64}, STATUS_BAD_INPUT, "cannot hold -1");
  assert_fails(cx, read_pair, &(Data){cx, int_value(70000), DT_FLOAT16}, STATUS_BAD_INPUT, "cannot hold");
  assert_fails(cx, read_pair, &(Data){cx, three, DT_INT32}, STATUS_BAD_INPUT, "shape [3]");
}

TEST(lists_that_share_their_items_cannot_describe_vast_data) {
  Value nest = int_value(0);
  for (int depth = 0; depth < 30; depth++) nest = sequence_value(cx, VALUE_LIST, (Value[]){nest, nest}, 2);
  assert_fails(cx, read_pair, &(Data){cx, nest, DT_INT32}, STATUS_BAD_INPUT, "too many items");
}

TEST(data_keeps_every_bit_of_a_uint64) {
  Tensor tensor = tensor_from_data(cx, NOWHERE, int_value(UINT64_MAX - 1), DT_UINT64, SHAPE(2));
  assert_true(scalar_load(DT_UINT64, tensor.data).u64 == UINT64_MAX - 1);
}
