// The CUDA back end's own kernels for attention.
#include <stdlib.h>
#include <string.h>

#include "support/test.h"

#if HAVE_CUDA
#include "cuda/actions.h"
#include "tile_cases.h"

static const char *const options[] = {
    "mask=None",
    "mask='causal'",
    "mask='causal', window=37",
    "mask='causal', offset=-2",
    "window=5, offset=20",
    "mask='causal', offset=mx.array([3, 90])",
    "softcap=1.5",
    "mask='causal', offset=-1, sinks=normal(t, H)",
    "mask=coins(L, S)",
    "mask=normal(t, 2, 1, 1, S), softcap=2.0",
    "mask=mx.arange(S) > 100",
    "mask=mx.zeros([S], mx.bool_)",
};

// `sizes` is "H, Hk, L, S, D, Dv". The cases take turns with the types.
static void check_every_option(Context *cx, Prim prim, const char *sizes) {
  Text lines = {.cx = cx};
  text_printf(&lines, "H, Hk, L, S, D, Dv = %s\n", sizes);
  for (size_t i = 0; i < COUNT_OF(options); i++)
    text_printf(&lines, "t = [f32, bf16, f32, f16][%zu]\n%s(qkv(t, 2, H, Hk, L, S, D, Dv), %s)\n", i % 4,
                prim == PRIM_ATTENTION ? "attend" : "differentiate", options[i]);
  check_calls(cx, prim, COUNT_OF(options), text_string(&lines));
}

TEST(many_queries_with_every_option) { check_every_option(cx, PRIM_ATTENTION, "2, 1, 37, 140, 9, 7"); }

TEST(few_queries_with_every_option) { check_every_option(cx, PRIM_ATTENTION, "3, 1, 1, 301, 40, 24"); }

TEST(gradients_with_every_option) { check_every_option(cx, PRIM_ATTENTION_VJP, "2, 1, 37, 110, 9, 7"); }

TEST(the_gradient_of_few_rows_has_small_tiles_or_none) {
  check_calls(cx, PRIM_ATTENTION_VJP, 2,
              "differentiate(qkv(bf16, 3, 2, 2, 7, 8, 16, 16))\n"
              "differentiate(qkv(f32, 1, 2, 1, 3, 520, 8, 8), mask='causal', offset=100)\n"
              "differentiate(qkv(f32, 1, 2, 1, 3, 520, 8, 8), mask='causal')\n");
}

TEST(each_count_of_rows_has_its_tiling) {
  check_calls(
      cx, PRIM_ATTENTION, 10,
      "for t in [f32, bf16]:\n"
      "    for L in [8, 9, 17, 33, 520]: attend(qkv(t, 1, 2, 2, L, 150, 16, 16), mask='causal', offset=20)\n");
}

TEST(long_keys_are_split_among_blocks) {
  const Plan *plan =
      check_calls(cx, PRIM_ATTENTION, 3,
                  "attend(qkv(bf16, 1, 4, 1, 1, 2100, 64, 64), sinks=normal(bf16, 4))\n"
                  "attend(qkv(f32, 1, 2, 2, 3, 1400, 64, 33), mask='causal', offset=mx.array(40))\n"
                  "attend(qkv(f32, 1, 1, 1, 40, 2100, 32, 32), softcap=3.0)\n");
  FOR_EACH (step, &plan->steps)
    if (step->call) assert_int_equal(step->launches, 2);
}

TEST(wide_heads_go_in_slices) {
  check_calls(cx, PRIM_ATTENTION, 3,
              "attend(qkv(bf16, 1, 2, 1, 1, 40, 576, 512))\n"
              "attend(qkv(f32, 1, 1, 1, 40, 20, 20, 301), mask='causal')\n"
              "attend(qkv(f16, 1, 1, 1, 40, 70, 128, 128), mask='causal')\n");
  check_calls(cx, PRIM_ATTENTION_VJP, 2,
              "differentiate(qkv(bf16, 1, 2, 1, 20, 40, 192, 128))\n"
              "differentiate(qkv(f32, 1, 1, 1, 20, 20, 10, 131), mask='causal')\n");
}

TEST(heads_behind_positions_are_read_and_written_in_place) {
  const char *heads = "def heads(x):\n"
                      "    q, k, v = [x[:, :, i].transpose(0, 2, 1, 3) for i in range(3)]\n"
                      "    return ext.attention(q, k, v, scale=0.3, mask='causal').transpose(0, 2, 1, 3)\n"
                      "x = normal(bf16, 2, 70, 3, 2, 16)\n";
  const Plan *plan = check_calls(cx, PRIM_ATTENTION, 1, format_string(cx, "%sshow(heads(x))\n", heads));
  assert_int_equal(plan->steps.count, 1);
  check_calls(cx, PRIM_ATTENTION_VJP, 1, format_string(cx, "%spull_back(heads, [x])\n", heads));
}

TEST(the_gradients_of_a_split_array_are_stored_as_one) {
  const Plan *plan = check_calls(
      cx, PRIM_ATTENTION_VJP, 1,
      "def heads(x):\n"
      "    q, k, v = [p.reshape(2, 40, -1, 8).swapaxes(1, 2) for p in mx.split(x, [32, 48], -1)]\n"
      "    return ext.attention(q, k, v, scale=0.3, mask='causal')\n"
      "pull_back(heads, [normal(bf16, 2, 40, 64)])\n");
  assert_int_equal(plan->steps.count, 2);
}

TEST(hidden_keys_are_not_read) {
  Graph *g = cases(
      cx, "q, k, v = qkv(f32, 1, 2, 1, 2, 100, 8, 8)\n"
          "d = normal(f32, *q.shape)\n"
          "def spoil(x): return mx.where(mx.abs(mx.arange(100)[:, None] - 45) <= 5, x, mx.nan)\n"
          "def f(*x): return ext.attention(*x, scale=0.3, mask='causal', offset=mx.array(49), window=10)\n"
          "for x in [[q, spoil(k), spoil(v)], [q, k, v]]: show(f(*x), *mx.vjp(f, x, [d])[1])\n");
  Results results = evaluate_on(cx, g, graph_input_values(cx, g), require_gpu(cx), (CompileOptions){0});
  for (int i = 0; i < 4; i++) assert_close(results.outputs[i], results.outputs[4 + i], 0);
}

// A simulated device plays sm_90, where each of the calls must end in a wgmma kernel.
static void check_on_hopper(Context *cx, Prim prim, int calls, const char *lines) {
  setenv("MLXRUN_SIM_ARCH", "90", true);
  setenv("MLXRUN_CUDNN", "0", true);
  bool has_wgmma = ((const CudaDevice *)require_gpu(cx))->limits.arch == 90;
  const Plan *plan = check_calls(cx, prim, calls, lines);
  unsetenv("MLXRUN_SIM_ARCH");
  unsetenv("MLXRUN_CUDNN");
  FOR_EACH (step, &plan->steps) {
    const Actions *actions = step->code;
    if (step->call && step->call->prim == prim)
      assert_int_equal(strstr(actions->items[actions->count - 1].kernel.source, "wgmma") != NULL, has_wgmma);
  }
}

static const char hopper_cases[] =
    "run(qkv(bf16, 2, 2, 1, 130, 200, 24, 40))\n"
    "run(qkv(f16, 1, 2, 1, 200, 150, 72, 128), mask='causal')\n"
    "run(qkv(bf16, 1, 1, 1, 140, 400, 16, 16), mask='causal', window=37, offset=200, softcap=30.0)\n"
    "run(qkv(f16, 1, 2, 2, 70, 140, 16, 8), window=50, offset=20, softcap=1.5, sinks=normal(f16, 2))\n"
    "run(qkv(bf16, 2, 2, 1, 140, 136, 16, 16), mask=normal(bf16, 1, 2, 140, 136))\n"
    "run(qkv(f16, 1, 1, 1, 70, 131, 16, 16), mask=coins(70, 131))\n"
    "run(qkv(f16, 1, 1, 1, 70, 80, 256, 192), mask='causal')\n"
    "def documents(n): return mx.arange(n) // 150\n"
    "run(qkv(bf16, 1, 1, 1, 400, 400, 8, 8), mask=documents(400)[:, None] == documents(400))\n"
    "run(qkv(bf16, 2, 1, 1, 260, 400, 8, 8), mask=mx.arange(400) < mx.array([0, 140])[:, None, None, None])\n"
    "far = mx.where(mx.arange(260)[:, None] > mx.arange(264), 0, -100).astype(f16)\n"
    "run(qkv(f16, 1, 1, 1, 260, 264, 8, 8), mask=far + normal(f16, 260, 264))\n";

TEST(wgmma_takes_every_option) {
  check_on_hopper(
      cx, PRIM_ATTENTION, 14,
      format_string(
          cx, "run = attend\n%s%s", hopper_cases,
          "run(qkv(bf16, 2, 1, 1, 70, 300, 8, 8), mask='causal', offset=mx.array([-9, 150]))\n"
          "run(qkv(bf16, 3, 4, 2, 380, 140, 8, 8))\n"
          "q, k, v = qkv(f16, 1, 2, 2, 70, 136, 8, 8)\n"
          "s = (q @ k.swapaxes(2, 3)).astype(f32)\n"
          "show(mx.softmax(s * normal(f32, 2, 1, 136) + normal(f16, 70, 136), axis=-1).astype(f16) @ v)\n"
          "run([q * 32, k * 8, v])\n"));
}

TEST(wgmma_takes_the_gradient_of_every_option) {
  check_on_hopper(cx, PRIM_ATTENTION_VJP, 10, format_string(cx, "run = differentiate\n%s", hopper_cases));
}

TEST(wgmma_does_not_read_hidden_keys) {
  setenv("MLXRUN_SIM_ARCH", "90", true);
  Graph *g = cases(cx, "q, k, v = qkv(bf16, 1, 1, 1, 70, 300, 8, 8)\n"
                       "d, place = normal(bf16, *q.shape), mx.arange(300)[:, None]\n"
                       "def f(*x): return ext.attention(*x, scale=0.3, mask='causal', offset=99, window=10)\n"
                       "for junk in [mx.nan, 0]:\n"
                       "    x = [q] + [mx.where((place >= 90) & (place < 169), y, junk) for y in [k, v]]\n"
                       "    show(f(*x), *mx.vjp(f, x, [d])[1])\n"
                       "    x = [q] + [mx.where(place < 169, y, junk) for y in [k, v]]\n"
                       "    show(ext.attention(*x, scale=0.3, mask='causal', offset=mx.array(99)))\n");
  Results results = evaluate_on(cx, g, graph_input_values(cx, g), require_gpu(cx), (CompileOptions){0});
  unsetenv("MLXRUN_SIM_ARCH");
  for (int i = 0; i < 5; i++) assert_close(results.outputs[i], results.outputs[5 + i], 0);
}
#endif
