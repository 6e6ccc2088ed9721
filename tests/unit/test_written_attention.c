// Attention that is written out runs as the primitive, and gives what it gives without that pass.
#include "support/test.h"

// The second sequence of `padded` has no keys at all, and `coins` hides every key from query 3.
static const char preamble[] =
    "B, H, L, S, D = 2, 4, 20, 24, 8\n"
    "def normal(name, *shape): return input(name, dtype, shape, normal=1.0)\n"
    "q, k, v = normal('q', B, H, L, D), normal('k', B, H, S, D), normal('v', B, H, S, D)\n"
    "padded = mx.arange(S) < input('lengths', mx.int32, [B, 1, 1, 1], data=[17, 0])\n"
    "coins = input('coins', mx.bool_, [L, S], uniform=[0, 2]) & (mx.arange(L) != 3)[:, None]\n"
    "i, j = mx.arange(L)[:, None], mx.arange(S)\n"
    "sinks = mx.broadcast_to(normal('sinks', H, 1, 1), [B, H, L, 1])\n"
    "lowest = mx.finfo(dtype).min\n"
    "def T(x): return x.swapaxes(-1, -2)\n"
    "def soft(s): return mx.softmax(s, axis=-1)\n"
    "def guarded(p): return mx.where(p != p, 0, p)\n"
    "def added(seen, fill): return mx.where(seen, 0, fill).astype(dtype)\n"
    "s = q @ T(k) * 0.3\n";

static Graph *written(Context *cx, const char *dtype, const char *form) {
  return graph_from_text(cx, "dtype = mx.%s\n%s%s\noutput('y', y)", dtype, preamble, form);
}

static const Node *attention_call(const Plan *plan) {
  FOR_EACH (step, &plan->steps)
    if (step->call && step->call->prim == PRIM_ATTENTION) return step->call;
  return NULL;
}

// Gives the call, or NULL if the form was left as it is.
static const Node *assert_same_results(Context *cx, Device *device, const char *dtype, const char *form) {
  Graph *g = written(cx, dtype, form);
  const Tensor *inputs = graph_input_values(cx, g);
  Results want = evaluate_on(cx, g, inputs, open_cpu(cx), (CompileOptions){.disabled = ALL_PASSES});
  Results got = evaluate_on(cx, g, inputs, device, (CompileOptions){0});

  for (size_t i = 0; i < got.count; i++)
    assert_close(got.outputs[i], want.outputs[i],
                 dtype_is_half(g->inputs.items[0].node->dtype) ? 4e-2 : 1e-5);
  return attention_call(got.plan);
}

static const char *const forms[] = {
    "y = soft(s) @ v",
    "y = soft((q * 0.5) @ (T(k) * 0.6)) @ v",
    "y = soft(q @ T(k) / mx.sqrt(mx.array(8, dtype))) @ v",
    "y = soft(s.astype(mx.float32)).astype(dtype) @ v",
    "y = soft(mx.where(coins, s, -mx.inf)) @ v",
    "y = guarded(soft(mx.where(coins, s, -mx.inf))) @ v",
    "y = soft(mx.where(coins, s, lowest)) @ v",
    "y = soft(mx.where(~padded | (j > i), lowest, s)) @ v",
    "y = soft(mx.where(padded & (j <= i), s, lowest)) @ v",
    "y = soft(mx.where(j < i, s, lowest)) @ v",
    "y = soft(mx.where(j < i, s, -mx.inf)) @ v",
    "y = soft(s + added(padded, -mx.inf)) @ v",
    "y = guarded(soft(s + added(padded, -mx.inf))) @ v",
    "y = soft(s + added(coins | (j == 0), -10000)) @ v",
    "y = soft(mx.where(coins, s + normal('bias', H, L, S), lowest)) @ v",
    "y = soft(mx.where(j <= i, s - normal('slopes', H, 1, 1) * (i - j).astype(dtype), -mx.inf)) @ v",
    "y = soft((q @ T(k) + normal('bias', L, S)) * 0.25) @ v",
    "y = soft(mx.where(j <= i, 1.5 * mx.tanh(s / 1.5), lowest)) @ v",
    "y = soft(mx.addmm(normal('bias', S), q, T(k), 0.3, 2.0)) @ v",
    "e = mx.exp(s - s.max(-1, keepdims=True)); y = e / e.sum(-1, keepdims=True) @ v",
    "e = mx.exp(s - s.max(-1, keepdims=True)); y = e * (1 / e.sum(-1, keepdims=True)) @ v",
    "e = mx.exp(s - s.max(-1)[..., None]); y = e @ v / e.sum(-1)[..., None]",
    "y = mx.exp(s - mx.logsumexp(s, -1, keepdims=True)) @ v",
    "y = soft(s - mx.stop_gradient(s.max(-1, keepdims=True))) @ v",
    "y = mx.einsum('bhqk,bhkd->bqhd', soft(mx.einsum('bhqd,bhkd->bhqk', q, k) * 0.3), v)",
    "y = soft(q.reshape(-1, L, D) @ T(k).reshape(-1, D, S) * 0.3) @ v.reshape(-1, S, D)",
    "y = soft(q[0, 0] @ k[0, 0].T * 0.3) @ v[0, 0]",
    "y = soft(q @ k[0, 0].T * 0.3) @ v[0, 0]",
    "y = soft(q[:, :, :1] @ T(k) * 0.3) @ v",
    "y = soft(mx.concatenate([sinks, mx.where(coins, s, lowest)], -1))[..., 1:] @ v",
    "y = guarded(soft(q.at[0, 1, 2, 3].add(mx.nan) @ T(k) * 0.3)) @ v",
    "y = soft(q.at[0, 1, 2, 3].add(mx.nan) @ T(k) * 0.3) @ v",
    "y = soft(mx.where(j != 5, q @ T(k.at[:, :, 5].add(mx.nan)) * 0.3, -mx.inf)) @ v",
};

TEST(every_form_runs_as_attention_on_the_cpu) {
  static const char *const dtypes[] = {"float32", "float16", "bfloat16"};
  for (size_t t = 0; t < COUNT_OF(dtypes); t++)
    for (size_t i = 0; i < COUNT_OF(forms); i++)
      assert_non_null(assert_same_results(cx, open_cpu(cx), dtypes[t], forms[i]));
}

static const char *const hidden_rows[] = {
    "y = soft(mx.where(coins, s, -mx.inf)) @ v",
    "y = soft(mx.where(padded & (j <= i), s, -1e9)) @ v",
    "y = soft(s + added(padded, lowest)) @ v",
    "y = soft(mx.where(j <= i, s, lowest) + added(j >= 2, lowest)) @ v",
    "y = soft(mx.where(coins, s + normal('bias', H, L, S), -1e9)) @ v",
    "y = guarded(soft(q.at[0, 1, 2, 3].add(mx.nan) @ T(k) + added(padded, -mx.inf))) @ v",
};

TEST(rows_that_see_nothing_keep_their_results) {
  for (size_t i = 0; i < COUNT_OF(hidden_rows); i++)
    assert_non_null(assert_same_results(cx, open_cpu(cx), "float32", hidden_rows[i]));
}

TEST(rows_that_see_nothing_keep_their_results_on_the_gpu) {
  Device *gpu = require_gpu(cx);
  for (size_t i = 0; i < COUNT_OF(hidden_rows); i++)
    assert_non_null(assert_same_results(cx, gpu, "float32", hidden_rows[i]));
}

static const char *const score_functions[] = {
    "y = soft(s * -1.0) @ v",
    "y = soft(mx.where(coins, s, -5.0)) @ v",
    "y = soft(mx.where(j <= i, s * normal('gain', H, 1, S), -mx.inf) * 0.7) @ v",
    "y = soft(mx.tanh(s + normal('bias', S)) + added(padded, -mx.inf)) @ v",
    "y = soft(s + s * mx.sigmoid(s) / (1 + mx.abs(i - j)).astype(dtype)) @ v",
    "y = soft(mx.where(coins[:, :1], mx.maximum(s, 0), mx.minimum(s, -mx.inf))) @ v",
    "y = guarded(soft(mx.log(mx.maximum(s, 0) * (i != 3)) * 4)) @ v",
    "y = soft(s * (q @ T(v) * 0.2) * input('votes', mx.int8, [L, 1], uniform=[-1, 2])) @ v",
};

static void check_score_functions(Context *cx, Device *device, const char *dtype) {
  for (size_t i = 0; i < COUNT_OF(score_functions); i++)
    assert_non_null(
        ATTRS(AttentionAttrs, assert_same_results(cx, device, dtype, score_functions[i]))->score_function);
}

TEST(any_elementwise_function_of_the_scores_fuses) {
  check_score_functions(cx, open_cpu(cx), "float32");
  check_score_functions(cx, open_cpu(cx), "float16");
  assert_non_null(assert_same_results(
      cx, open_cpu(cx), "float32", "y = soft(mx.floor(s * 64).astype(mx.bfloat16).astype(dtype) / 64) @ v"));
}

TEST(any_elementwise_function_of_the_scores_fuses_on_the_gpu) {
  check_score_functions(cx, require_gpu(cx), "float32");
}

TEST(a_wider_mask_leaves_the_products_narrow) {
  const char *form = "y = soft(s + input('bias', mx.float32, [L, S], normal=1.0)).astype(dtype) @ v";
  assert_int_equal(assert_same_results(cx, open_cpu(cx), "bfloat16", form)->operands[0]->dtype, DT_BFLOAT16);
}

TEST(constant_masks_become_the_causal_rule_and_a_window) {
  static const struct {
    const char *scores;
    int causal, offset, window;
  } cases[] = {
      {"mx.where(j <= i, s, -1e9)", true, 0, 0},
      {"mx.where(mx.tri(L, S, 4, dtype=mx.bool_), s, -mx.inf)", true, 4, 0},
      {"s + mx.triu(mx.full([L, S], -mx.inf), 5)", true, 4, 0},
      {"s + (i < j) * -1e9", true, 0, 0},
      {"mx.where((i + 4 >= j) & (i + 4 < j + 6), s, lowest)", true, 4, 6},
      {"mx.where(mx.array([[b <= a for b in range(S)] for a in range(L)]), s, lowest)", true, 0, 0},
      {"mx.where(i - j < 3, s, lowest)", false, 23, 26},
      {"s + mx.zeros([L, S])", false, 0, 0},
  };
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    const Node *call = assert_same_results(cx, open_cpu(cx), "float32",
                                           format_string(cx, "y = soft(%s) @ v", cases[i].scores));
    const AttentionAttrs *attrs = call->attrs;
    assert_null(attrs->mask_function);
    assert_int_equal(attrs->causal, cases[i].causal);
    assert_int_equal(attrs->offset, cases[i].offset);
    assert_int_equal(attrs->window, cases[i].window);
  }
}

TEST(masks_that_only_resemble_the_causal_rule_stay_masks) {
  static const char *const masks[] = {
      "2 * j <= i + 3", "(j <= i) | (j == 20)", "(i - j) % 3 == 0", "j // 4 <= i // 4",
      "mx.array([[b <= a or (a, b) == (9, 15) for b in range(S)] for a in range(L)])"};
  for (size_t i = 0; i < COUNT_OF(masks); i++) {
    const Node *call = assert_same_results(
        cx, open_cpu(cx), "float32", format_string(cx, "y = soft(mx.where(%s, s, lowest)) @ v", masks[i]));
    assert_non_null(ATTRS(AttentionAttrs, call)->mask_function);
  }
}

TEST(repeated_heads_are_read_once) {
  static const char *const grouped[] = {
      "k, v = [mx.repeat(x[:, :2], 2, axis=1) for x in (k, v)]; y = soft(q @ T(k * 0.3)) @ v",
      "y = soft(q.reshape(B, 2, 2, L, D) @ T(k[:, :2, None]) * 0.3) @ v[:, :2, None]",
      "s = (q.reshape(B, 2, 2 * L, D) @ T(k[:, :2])).reshape(B, H, L, S)\n"
      "y = soft(mx.where(j <= i, s * 0.3, lowest)).reshape(B, 2, 2 * L, S) @ v[:, :2]",
  };
  for (size_t i = 0; i < COUNT_OF(grouped); i++)
    assert_int_equal(node_dim(assert_same_results(cx, open_cpu(cx), "float32", grouped[i])->operands[1], 1),
                     2);
  const char *tiled = "k, v = [mx.tile(x[:, :2], [1, 2, 1, 1]) for x in (k, v)]; y = soft(q @ T(k)) @ v";
  assert_int_equal(node_dim(assert_same_results(cx, open_cpu(cx), "float32", tiled)->operands[1], 1), 4);
}

TEST(what_the_primitive_cannot_express_is_left_alone) {
  static const char *const others[] = {
      "output('scores', s); y = soft(s) @ v",
      "p = soft(s); output('weights', p); y = p @ v",
      "y = mx.softmax(s, axis=-2) @ v",
      "y = soft(mx.cumsum(s, -1)) @ v",
      "y = soft(s / s.sum(-1, keepdims=True)) @ v",
      "t = s * normal('gain', S); output('scores', t); y = soft(t) @ v",
      "y = mx.exp(s) / mx.exp(s).sum(-1, keepdims=True) @ v",
  };
  for (size_t i = 0; i < COUNT_OF(others); i++)
    assert_null(assert_same_results(cx, open_cpu(cx), "float32", others[i]));
}

// `form` computes y from q, k, v and a constant `gain`. A square root's way to the softmax hides it from the
// matcher.
static int count_gradient_calls(Context *cx, const char *form) {
  Results results[2];
  for (int is_plain = 0; is_plain < 2; is_plain++) {
    const char *softmax =
        is_plain ? "mx.square(mx.sqrt(mx.softmax(s, axis=-1) + 1)) - 1" : "mx.softmax(s, axis=-1)";
    results[is_plain] = evaluate(
        cx, graph_from_text(cx,
                            "dtype = mx.float32\n%sdef soft(s): return %s\n"
                            "def f(q, k, v, gain): return %s\n"
                            "_, gradients = mx.vjp(f, [q, k, v, mx.array(0.3)], [normal('dy', B, H, L, D)])\n"
                            "for n, gradient in enumerate(gradients): output(f'd{n}', gradient)",
                            preamble, softmax, form));
  }
  for (size_t i = 0; i < results[0].count; i++)
    assert_close(results[0].outputs[i], results[1].outputs[i], 1e-4);
  assert_int_equal(count_calls(results[1].plan, PRIM_ATTENTION_VJP), 0);
  return count_calls(results[0].plan, PRIM_ATTENTION_VJP);
}

TEST(the_gradient_is_flash_attentions) {
  static const char *const differentiated[] = {
      "soft(mx.where(j <= i, (q * 0.3) @ T(k), -1e9)) @ v",
      "soft(mx.where(coins, q @ T(k) * 0.3, lowest)) @ v",
      "soft(q @ T(mx.repeat(k[:, :2], 2, 1)) * 0.3 + added(padded | (j == 0), -1e4)) @ mx.repeat(v[:, :2], 2, 1)",
      "soft(2 * mx.tanh(mx.stop_gradient(q * 0.5) @ T(k))) @ v",
      "soft(q @ T(q[:, :, :16])) @ q[:, :, :16]",
      "soft(mx.concatenate([q @ T(k), mx.broadcast_to(gain, [B, H, L, 1])], -1))[..., :S] @ v",
  };
  for (size_t i = 0; i < COUNT_OF(differentiated); i++)
    assert_int_equal(count_gradient_calls(cx, differentiated[i]), 1);
}

// Gives how many gradient calls the backward pass that follows the weights `p` of `s` became.
static int count_written_gradients(Context *cx, const char *weights, const char *backward) {
  const char *form =
      format_string(cx,
                    "dy, kt, seen = normal('dy', B, H, L, D), T(k), mx.broadcast_to(j <= i, [B, H, L, S])\n"
                    "s = q @ kt * 0.3\np = %s\ny = p @ v\ng = dy @ T(v)\npg = p * g\n"
                    "mean = pg.sum(-1, keepdims=True)\n%s",
                    weights, backward);
  assert_same_results(cx, open_cpu(cx), "float32", form);
  return count_calls(evaluate(cx, written(cx, "float32", form)).plan, PRIM_ATTENTION_VJP);
}

TEST(a_written_backward_pass_is_flash_attentions) {
  static const char *const causal = "soft(mx.where(seen, s, lowest))";
  assert_int_equal(
      count_written_gradients(cx, causal,
                              "d = (pg - p * mean) * seen * 0.3\n"
                              "output('dq', d @ T(kt)); output('dk', T(q) @ d); output('dv', T(p) @ dy)"),
      1);
  assert_int_equal(count_written_gradients(cx, causal,
                                           "d = mx.where(seen, p * (g - mean), 0) / 7\n"
                                           "output('dk', T(d) @ q); output('dv', T(dy) @ p)"),
                   1);
  assert_int_equal(count_written_gradients(cx, causal, "output('dq', ((pg - p * mean) * coins) @ k)"), 0);
  assert_int_equal(count_written_gradients(cx, "soft(s)", "output('dq', (pg - p * mean) @ v)"), 0);
  assert_int_equal(
      count_written_gradients(cx, "soft(s)", "output('dq', (pg - p * mean) @ k); output('dv', T(p) @ q)"), 0);
  assert_int_equal(count_written_gradients(cx, "soft(mx.where(coins, s, lowest))", "output('dv', T(p) @ dy)"),
                   0);
}

TEST(a_gradient_that_the_primitive_would_lose_is_left_alone) {
  static const char *const others[] = {
      "soft(q @ T(k) * gain) @ v",
      "soft((q * gain) @ T(k)) @ v",
      "soft(q @ T(k) + gain * j) @ v",
      "mx.stop_gradient(soft(q @ T(k))) @ v",
      "soft(mx.stop_gradient(q @ T(k)) * 0.3) @ v",
      "soft(mx.where(coins, q @ T(k), -mx.inf)) @ v",
  };
  for (size_t i = 0; i < COUNT_OF(others); i++) assert_int_equal(count_gradient_calls(cx, others[i]), 0);
}
