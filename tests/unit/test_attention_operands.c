// What attention works out or reads as it lies, on both devices: large masks, and caches.
#include <stdlib.h>

#include "tile_cases.h"

// All cases are calls of `prim`, and no array of `stored` elements is kept beside the inputs.
static const Plan *check_in_place(Context *cx, Device *device, Prim prim, int calls, int64_t stored,
                                  const char *lines) {
  Graph *g = cases(cx, lines);
  const Plan *plan = compile(cx, g, device, (CompileOptions){0});
  assert_int_equal(count_calls(plan, prim), calls);
  FOR_EACH (buffer, &plan->buffers)
    if (buffer->kind == BUFFER_ARENA && buffer->node) assert_true(node_size(buffer->node) < stored);
  assert_matches_reference_on(cx, g, device);
  return plan;
}

static const char masks[] =
    "L, S = 513, 2048\n"
    "i, j = mx.arange(L)[:, None] * 4, mx.arange(S)\n"
    "ids = input('ids', mx.int64, [S], uniform=[0, 2]).cumsum() // 150\n"
    "slopes = mx.abs(normal(t, 2, 1, 1)) / 64\n"
    "run(qkv(t, 1, 1, 1, L, S, 8, 8), mask=(ids[i % S] == ids) & (j <= i))\n"
    "run(qkv(t, 1, 2, 1, L // 2 + 1, S, 8, 8), mask=mx.where(j < 700, slopes * (j - i[::2]).astype(t), -mx.inf))\n";

static void check_masks(Context *cx, Device *device) {
  check_in_place(cx, device, PRIM_ATTENTION, 2, 100000,
                 format_string(cx, "run, t = attend, bf16\n%s", masks));
}

TEST(large_masks_are_worked_out_on_the_cpu) {
  check_masks(cx, open_cpu(cx));
  check_in_place(cx, open_cpu(cx), PRIM_ATTENTION_VJP, 2, 100000,
                 format_string(cx, "run, t = differentiate, f32\n%s", masks));
}

TEST(large_masks_are_worked_out_on_the_gpu) {
  setenv("MLXRUN_SIM_ARCH", "90", true);
  check_masks(cx, require_gpu(cx));
  unsetenv("MLXRUN_SIM_ARCH");
}

static const char caches[] =
    "def joined(t, B, lengths, D):\n"
    "    return mx.concatenate([normal(t, B, n, 2, D).swapaxes(1, 2) for n in lengths], axis=2)\n"
    "def paged(t, B, page, D):\n"
    "    pool = normal(t, 9, page, 2, D) if t == f16 else normal(t, 9, 2, page, D)\n"
    "    pages = pool[input(fresh(), mx.int32, [B, 320 // page], uniform=[-9, 9])]\n"
    "    return (pages.transpose(0, 3, 1, 2, 4) if t == f16 else pages.swapaxes(1, 2)).reshape(B, 2, -1, D)\n"
    "def packed(t, B, form, D):\n"
    "    codes = input(fresh(), mx.uint32, [B, 2, 200, D * form[1] // 32], uniform=[0, 2**32])\n"
    "    scales, biases = [input(fresh(), t, [B, 2, 200, D // form[0]], normal=n) for n in [2.0 ** -form[1], 0.5]]\n"
    "    return mx.dequantize(codes, scales, biases, *form)[:, :, 3:170]\n"
    "def decode(cache, t, B, L, how, D, Dv, **options):\n"
    "    attend([normal(t, B, 4, L, D), cache(t, B, how, D), cache(t, B, how, Dv)], **options)\n"
    "decode(joined, bf16, 1, 1, [700, 1], 64, 64)\n"
    "decode(joined, f16, 2, 5, [126, 5], 24, 40, mask='causal', window=50)\n"
    "decode(joined, f32, 1, 3, [256, 200], 16, 8, mask=coins(3, 456))\n"
    "decode(joined, bf16, 1, 1, [3, 1], 6, 10, sinks=normal(bf16, 4))\n"
    "decode(paged, bf16, 2, 1, 16, 32, 32, mask='causal', offset=mx.array([37, 319]))\n"
    "decode(paged, f16, 2, 3, 5, 8, 12)\n"
    "decode(paged, f32, 1, 20, 160, 16, 16, mask='causal')\n"
    "decode(paged, f16, 1, 1, 1, 16, 16)\n"
    "decode(packed, bf16, 1, 1, [64, 8], 128, 64)\n"
    "decode(packed, bf16, 2, 4, [32, 4], 32, 96, mask='causal')\n"
    "decode(packed, f16, 1, 12, [64, 3], 64, 64, mask='causal', window=40)\n"
    "decode(packed, f32, 1, 2, [32, 6], 32, 32)\n";

static void check_caches(Context *cx, Device *device) {
  const Plan *plan = check_in_place(cx, device, PRIM_ATTENTION, 12, 5000, caches);
  FOR_EACH (step, &plan->steps)
    if (step->call) assert_int_not_equal(ATTRS(AttentionAttrs, step->call)->cache, CACHE_WHOLE);
}

TEST(caches_are_read_as_they_lie_on_the_cpu) { check_caches(cx, open_cpu(cx)); }
TEST(caches_are_read_as_they_lie_on_the_gpu) { check_caches(cx, require_gpu(cx)); }

TEST(rotated_keys_are_not_taken_for_packed_ones) {
  int64_t scores = (int64_t)8 * 8 * 200;
  check_in_place(cx, open_cpu(cx), PRIM_ATTENTION, 1, scores,
                 "q, k, v = qkv(f32, 1, 8, 2, 8, 200, 16, 16)\n"
                 "attend([q, mx.fast.rope(k, 16, traditional=False, base=100.0, scale=1.0, offset=0), v])\n");
}
