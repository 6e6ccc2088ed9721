// Each schedule of generated kernels against the reference interpreter, at sizes on and off its boundaries.
#include "support/test.h"

#if HAVE_CUDA
#include <math.h>
#include <string.h>

#include "cuda/device.h"
#include "reference/reference.h"

static const char prelude[] =
    "names = []\n"
    "def draw(dtype, *shape):\n"
    "    names.append(0)\n"
    "    if dtype in ['float16', 'bfloat16', 'float32', 'float64', 'complex64']:\n"
    "        return input(f'x{len(names)}', dtype, list(shape), normal=1.0)\n"
    "    return input(f'x{len(names)}', dtype, list(shape), uniform=[0, 2 if dtype == 'bool' else 100])\n"
    "def give(*values):\n"
    "    for value in values:\n"
    "        names.append(0)\n"
    "        output(f'y{len(names)}', value)\n";

static bool some_source_has(Context *cx, const Device *device, const Plan *plan, const char *part) {
  FOR_EACH (step, &plan->steps)
    if (step->kernel &&
        strstr(generate_kernel(cx, &((const CudaDevice *)device)->limits, step->kernel).source, part))
      return true;
  return false;
}

// `sign`, unless NULL, is a piece of source that shows that the schedule under test was used.
static void check_on(Context *cx, Device *gpu, const char *sign, const char *text) {
  Graph *g = graph_from_text(cx, "%s%s", prelude, text);
  const Tensor *inputs = graph_input_values(cx, g);
  Results got = evaluate_on(cx, g, inputs, gpu, (CompileOptions){0});
  const Expected *want = reference_evaluate(cx, g, inputs);
  for (size_t i = 0; i < got.count; i++) {
    const char *mismatch = reference_mismatch(cx, got.outputs[i], want[i]);
    if (mismatch) fail_msg("output %zu: %s", i, mismatch);
    assert_true(reference_checked(want[i]) > 0);
  }
  if (sign && !some_source_has(cx, gpu, got.plan, sign)) fail_msg("no kernel has '%s'", sign);
}

static void check(Context *cx, const char *sign, const char *text) {
  check_on(cx, require_gpu(cx), sign, text);
}

// Some schedules are for arrays that are large for the device, so the compiler is told of a small one.
static Device *small_gpu(Context *cx, int multiprocessors) {
  CudaDevice *gpu = (CudaDevice *)require_gpu(cx);
  gpu->limits.multiprocessors = multiprocessors;
  generate_describe_target(&gpu->limits, &gpu->base.target);
  return &gpu->base;
}

TEST(every_size_of_element_is_shifted_into_place) {
  check(cx, "peeled",
        "for t in ['bool', 'int8', 'bfloat16', 'float16', 'float32', 'int64', 'complex64']:\n"
        "    x = draw(t, 19, 2 * 131)\n"
        "    give(x[:, :131] * x[:, 131:] + draw(t, 131))\n");
}

TEST(types_of_different_sizes_share_a_cell) {
  check(cx, "Pointwise",
        "x = draw('uint8', 17, 203)\n"
        "give(mx.where(draw('bool', 17, 203), x, draw('float64', 203)), x[:, 1:] > 50)\n"
        "give((draw('bfloat16', 25, 100) + draw('float32', 100)).astype(mx.int16))\n");
}

// Only a real GPU can fail this; see the comparisons in graph/scalar_rules.h.
TEST(chained_extremes_keep_their_negations) {
  check(cx, NULL,
        "def larger(a, b): return mx.where(a > b, a, b)\n"
        "def smaller(a, b): return mx.where(a <= b, a, b)\n"
        "def wide(a, b): return mx.maximum(a.astype(mx.int64), b.astype(mx.int64))\n"
        "for t in ['int8', 'int16', 'int32', 'uint32', 'int64']:\n"
        "    for pick in [mx.maximum, mx.minimum, larger, smaller, wide]:\n"
        "        a, b, c = draw(t, 200), draw(t, 200), draw(t, 200)\n"
        "        give(pick(pick(-a, b), c), pick(pick(-a, 0 - b), -c), pick(pick(c, ~c + 1), a))\n"
        "    for width in [3, 70, 3000]:\n"
        "        x = -draw(t, 5, width)\n"
        "        give(x.max(1), x.min(0), mx.cummax(x, 1), x.argmax(1))\n");
}

TEST(guards_cut_cells_at_any_element) {
  check(cx, "clear_outside",
        "for t, n in [('float32', 260), ('float16', 133)]:\n"
        "    u = draw(t, 70, n)\n"
        "    p = mx.pad(u, 1)\n"
        "    give(u + p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:])\n"
        "    give(mx.concatenate([u[:, 3:], draw(t, 70, 5), u[:, ::-2]], axis=1) * 2)\n");
}

// Large enough for the simulated device to take several lines in a thread.
TEST(neighbouring_lines_of_a_stencil_agree) {
  check(cx, NULL,
        "for t, n in [('float32', 260), ('float32', 259), ('bfloat16', 517)]:\n"
        "    p = mx.pad(draw(t, 203, n), 1)\n"
        "    give(p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:])\n");
}

TEST(taps_of_a_stencil_share_their_loads) {
  check_on(
      cx, small_gpu(cx, 4), " 1]; else",
      "for t, n in [('float32', 260), ('bfloat16', 512)]:\n"
      "    give(mx.conv1d(draw(t, 2, 104, n), draw(t, n, 4, 1), padding=2, groups=n)[:, 1:] * draw(t, 2, 104, n))\n"
      "    give(mx.conv2d(draw(t, 1, 16, 20, n), draw(t, n, 3, 3, 1), padding=1, groups=n))\n");
}

TEST(elements_a_few_apart_move_as_vectors) {
  check_on(
      cx, small_gpu(cx, 4), ".spaced(3, 0, 2)",
      "for t in ['uint8', 'float16', 'float32', 'int64']:\n"
      "    x = draw(t, 2, 3, 40, 256)\n"
      "    give((x[..., ::2] + x[..., 1::2]).transpose(0, 2, 3, 1), draw(t, 9001, 3) * draw(t, 3))\n"
      "    x = draw(t, 12003)\n"
      "    give(x[::2] + 1, x[1::3], x[2:-1:4] + x[3::4], mx.stack([x, x + 1], -1), mx.pad(x[3:].reshape(-1, 3), [(0, 0), (1, 0)]))\n"
      "    give(draw(t, 70, 131, 2).transpose(2, 0, 1), draw(t, 5000, 3).max(1))\n");
}

TEST(short_runs_are_reduced_and_repeated_by_columns) {
  check(cx, "MomentsRun",
        "g = draw('float32', 2, 2100, 7, 10) + 30\n"
        "give((g - g.mean([1, 3], keepdims=True)) * mx.rsqrt(g.var([1, 3], keepdims=True)))\n");
}

TEST(a_hash_gives_both_of_its_words) {
  check(cx, NULL,
        "for shape in [[6, 640], [7, 640], [7, 641]]:\n"
        "    x = draw('float32', *shape)\n"
        "    x = x * mx.random.bernoulli(0.7, shape, key=draw('uint32', 2))\n"
        "    give(x - x.mean(1, keepdims=True))\n");
}

TEST(transposed_operands_go_through_tiles) {
  check(cx, "Tiled",
        "give(draw('float32', 128, 64) + draw('float32', 64, 128).T)\n"
        "give(draw('bfloat16', 3, 70, 67).swapaxes(1, 2) * draw('bfloat16', 70))\n"
        "give(draw('uint8', 20, 100).T, mx.pad(draw('int16', 50, 41).T, 2))\n"
        "give(sum([draw('float64', 40, 35).T for i in range(6)]))\n");
}

TEST(gathers_read_vectors_and_elements) {
  check(cx, "checked(",
        "table = draw('float16', 100, 77)\n"
        "give(table[draw('int32', 33)] * 2, table[:77].T[:, draw('uint8', 52) % 77])\n"
        "give(mx.take_along_axis(draw('float32', 9, 100), draw('int64', 9, 131), axis=1).sum(1))\n");
}

TEST(rows_of_any_length_are_held_between_sweeps) {
  check(cx, "held",
        "for rows, n in [(300, 10), (37, 128), (5, 1001), (3, 4100)]:\n"
        "    x = draw('bfloat16', rows, n).astype(mx.float32)\n"
        "    e = mx.exp(x - x.max(1, keepdims=True))\n"
        "    give((e / e.sum(1, keepdims=True)).astype(mx.bfloat16))\n");
}

TEST(many_short_rows_share_a_large_block) {
  check(cx, NULL, "give(draw('float32', 203, 1024).max(1), mx.softmax(draw('float16', 5001, 12), axis=1))\n");
}

TEST(the_ends_of_held_rows_have_a_step_of_their_own) {
  check(cx, "const Index head",
        "for n in [2047, 2049, 3002]:\n"
        "    h = draw('float16', 9, n) + draw('float16', 9, n + 3)[:, 3:]\n"
        "    give(h, mx.fast.rms_norm(h, draw('float16', n), 1e-5))\n"
        "x = draw('float32', 3, 2004)[:, :2001]\n"
        "give(mx.abs(x - x.mean(1, keepdims=True)).argmax(1))\n");
}

TEST(long_rows_are_held_packed_or_read_again) {
  check(cx, "Rows",
        "for rows, n in [(9, 20001), (3, 70000)]:\n"
        "    x = draw('bfloat16', rows, n)\n"
        "    give(mx.softmax(x, axis=1), mx.fast.layer_norm(draw('float32', rows, n), None, None, 1e-5))\n");
}

TEST(fifty_sweeps_stay_in_one_kernel) {
  check(cx, "// Sweep 40",
        "y = draw('float32', 70, 200)\n"
        "z = y.sum(1, keepdims=True)\n"
        "for i in range(50):\n"
        "    z = (z + y).sum(1, keepdims=True) / 400\n"
        "give(z)\n");
}

TEST(neighbouring_rows_share_what_does_not_vary) {
  check(
      cx, "repeats 2",
      "x = mx.fast.rms_norm(draw('bfloat16', 1, 264), draw('bfloat16', 264), 1e-5)\n"
      "give(x @ draw('bfloat16', 1001, 264).T + draw('bfloat16', 1001))\n"
      "y = draw('float32', 200)\n"
      "give((mx.softmax(y) * draw('float32', 601, 200)).sum(1), (y * y).sum() * draw('float32', 200, 64).sum(0))\n");
}

TEST(every_reducer_runs_along_rows_and_down_columns) {
  check(cx, "Columns",
        "for axis, shape in [(1, [5, 777]), (0, [301, 45]), (0, [90, 3])]:\n"
        "    x, n = draw('float32', *shape), draw('int8', *shape)\n"
        "    give(x.sum(axis), x.min(axis), x.argmax(axis), x.var(axis), mx.logsumexp(x, axis))\n"
        "    give(n.argmin(axis), (n > 0).all(axis), n.prod(axis), draw('float64', *shape).argmin(axis))\n"
        "    give(draw('complex64', *shape).max(axis))\n");
}

TEST(large_states_of_small_elements_fit_in_shared_memory) {
  check(cx, "Columns", "give(draw('uint8', 64, 2048).astype(mx.float64).var(0))\n");
}

TEST(columns_are_normalised_in_one_kernel) {
  check(cx, "Columns",
        "for shape in [[2, 9, 300], [1, 200, 64], [1, 100, 33]]:\n"
        "    give(mx.softmax(draw('float16', *shape), axis=1))\n");
}

TEST(few_long_rows_are_split) {
  check(cx, "rest += (Count)p0",
        "x = draw('float32', 2, 100003)\n"
        "give(x.sum(), x.argmax(1), x.var(1), mx.logsumexp(x, 1))\n"
        "y = draw('float32', 5000, 6, 5)\n"
        "give(y.var(0), y.max([0, 2]))\n");
}

TEST(parts_of_misaligned_columns_take_rows_of_one_alignment) {
  check(cx, "rest = rest * ",
        "for t, rows, n in [('bfloat16', 4099, 67), ('float32', 3001, 130), ('int8', 9000, 101)]:\n"
        "    x, y = draw(t, rows, n), draw(t, rows, n + 2)[:, 2:]\n"
        "    give(x * draw(t, n), (x * y).max(0), x.argmin(0), x.astype(mx.float32).var(0))\n");
}

static void check_bands(Context *cx, int columns, const char *text) {
  Device *gpu = small_gpu(cx, 2);
  gpu->target.cache_bytes = 1 << 10;
  check_on(cx, gpu, "in bands", format_string(cx, "R, C = 531, %d\n%s", columns, text));
}

TEST(the_gradient_of_a_norm_sums_its_columns_while_it_sweeps_its_rows) {
  static const int widths[] = {512, 1027, 1100, 2100};
  for (size_t i = 0; i < COUNT_OF(widths); i++)
    check_bands(cx, widths[i],
                "x, dy, w = draw('bfloat16', R, C), draw('bfloat16', R, C), draw('bfloat16', C)\n"
                "give(*mx.vjp(lambda x, w, b: mx.fast.layer_norm(x, w, b, 1e-5), [x, w, w * 2], [dy])[1])\n");
}

TEST(columns_are_summed_beside_one_sweep_and_after_the_last) {
  check_bands(cx, 701, "x = draw('float32', R, C)\ngive(x.max(1), (x * x).mean(0) + draw('float32', C))\n");
  check_bands(cx, 300,
              "y = mx.softmax(draw('float16', R, C), axis=1)\n"
              "give(y, (y.astype(mx.float32) * draw('float32', R, 1)).sum(0))\n");
}

TEST(rows_in_bands_may_be_padded_gathered_strided_or_narrow) {
  check_bands(cx, 515,
              "x = mx.pad(draw('float16', R - 2, C - 6), [(1, 1), (3, 3)]) + draw('float32', R, C)\n"
              "give(x.argmax(1), (x * draw('float32', 100)[draw('int32', C)]).sum(0))\n");
  check_bands(
      cx, 400,
      "x = draw('float32', R, C) + draw('float16', R, 2 * C)[:, ::2]\ngive(x.var(1), x.sum(0), (x * x).sum(0), abs(x).sum(0))\n");
  check_bands(cx, 1001, "x = draw('int8', R, C).astype(mx.float32)\ngive(x.min(1), x.sum(0))\n");
}

TEST(scans_cross_warps_and_rounds) {
  check(
      cx, "::scan<",
      "for axis, shape in [(1, [3, 9001]), (1, [70, 12]), (0, [1500, 7]), (0, [37, 132])]:\n"
      "    give(draw('int32', *shape).cumsum(axis), mx.cummax(draw('float16', *shape), axis, reverse=True))\n"
      "x = draw('float32', 4, 300)\n"
      "c = mx.cumsum(x * x, 1)\n"
      "give(c / c.max(1, keepdims=True), mx.logcumsumexp(x, 1, inclusive=False))\n");
}

TEST(long_chains_call_their_heavy_functions) {
  check(cx, "call_sin_f32",
        "x = draw('float32', 2100)\n"
        "for i in range(30):\n"
        "    x = mx.sin(x) / 2\n"
        "give(x)\n");
}

TEST(long_chains_on_the_results_of_reductions_do_too) {
  check(cx, "call_sin_f32",
        "x = draw('float32', 40, 64).max(0)\n"
        "for i in range(30):\n"
        "    x = mx.sin(x) / 2\n"
        "give(x)\n");
}

TEST(cheap_functions_keep_infinities_and_subnormals) {
  check(
      cx, "relaxed_",
      "x = input('x', 'bfloat16', [12], data=[0, -0.0, -91, -88, 88, 89, 3e38, -2e38, 1e-39, 1, math.inf, math.nan])\n"
      "give(mx.exp(x), mx.sigmoid(x), mx.erf(x), x[:, None] / x)\n");
}

TEST(the_cheap_erf_suits_every_float16) {
  check(cx, "relaxed_erf",
        "x = mx.arange(65536).astype(mx.uint16).view(mx.float16)\n"
        "give(mx.erf(x))\n");
  check(cx, "offset_erf", "give(nn.gelu(mx.arange(65536).astype(mx.uint16).view(mx.float16)))\n");
}

TEST(an_erf_with_any_use_but_a_gate_keeps_its_small_values) {
  check(cx, "relaxed_erf",
        "y = mx.erf(input('x', 'bfloat16', [4], data=[1e-30, -1e-9, 1e-4, 0.5]))\n"
        "give(y + 1, y * 3)\n");
}

TEST(division_by_a_whole_number_rounds_correctly) {
  Graph *g = graph_from_text(
      cx, "bits = mx.concatenate([mx.arange(9000), mx.arange(4081) * 2**19 + 77, mx.array([255 * 2**23])])\n"
          "x = bits.view(mx.float32)\n"
          "x = mx.concatenate([x, -x])\n"
          "output('x', x)\n"
          "for divisor in [3, 6, 1000, 2047, 2097150]:\n"
          "    output(f'by{divisor}', x / divisor)\n");
  Device *gpu = require_gpu(cx);
  Results got = evaluate_on(cx, g, NULL, gpu, (CompileOptions){0});
  assert_true(some_source_has(cx, gpu, got.plan, "divide_by_whole<2097150>"));
  const float divisors[] = {3, 6, 1000, 2047, 2097150}, *x = got.outputs[0].data;
  for (size_t i = 0; i < COUNT_OF(divisors); i++)
    for (int64_t at = 0; at < shape_size(got.outputs[0].shape); at++) {
      float have = ((const float *)got.outputs[i + 1].data)[at], want = x[at] / divisors[i];
      assert_true(isnan(want) ? isnan(have) : have == want && !signbit(have) == !signbit(want));
    }
}

TEST(division_by_a_shared_divisor_rounds_correctly) {
  Graph *g = graph_from_text(
      cx,
      "edges = mx.array([0, 1, 2**23 - 1, 2**23, 2**30 - 1, 253 * 2**23 - 1, 255 * 2**23 - 1, 255 * 2**23, 2**31 - 1])\n"
      "def bits(name, n): return input(name, mx.int32, [n], uniform=[-2**31, 2**31 - 1])\n"
      "a, b = [mx.concatenate([bits(name, 1006), edges, edges | -2**31]).view(mx.float32) for name in 'ab']\n"
      "output('a', a)\n"
      "output('b', b)\n"
      "output('quotients', a / b[:, None])\n"
      "output('inner', -(b / a[:, None]))\n");
  Device *gpu = require_gpu(cx);
  Results got = evaluate_on(cx, g, graph_input_values(cx, g), gpu, (CompileOptions){0});
  assert_true(some_source_has(cx, gpu, got.plan, "const Divisor"));
  const float *a = got.outputs[0].data, *b = got.outputs[1].data, *quotients = got.outputs[2].data;
  assert_true(some_source_has(cx, gpu, got.plan, "inner_quotient"));
  for (int at = 0; at < 1024 * 1024; at++) {
    float have = quotients[at], want = a[at % 1024] / b[at / 1024];
    assert_true(isnan(want) ? isnan(have) : have == want && !signbit(have) == !signbit(want));
    have = -((const float *)got.outputs[3].data)[at], want = b[at % 1024] / a[at / 1024];
    if (fabsf(b[at % 1024]) < 0x1p-100F || !isnormal(want)) have = nextafterf(nextafterf(have, want), want);
    assert_true(isnan(want) ? isnan(have) : have == want && !signbit(have) == !signbit(want));
  }
}

TEST(packed_weights_of_every_width_meet_a_few_rows) {
  check(cx, NULL,
        "for t, bits, group, m, n, k in [('bfloat16', 4, 64, 1, 37, 8320), ('float16', 8, 128, 2, 9, 256),\n"
        "                                ('float32', 3, 32, 3, 3, 96), ('bfloat16', 6, 64, 8, 70, 64),\n"
        "                                ('float32', 2, 32, 1, 20, 32), ('float16', 5, 32, 1, 8, 4096)]:\n"
        "    w = input(f'w{bits}', mx.uint32, [n, k * bits // 32], uniform=[0, 2 ** 32])\n"
        "    scales, biases = draw(t, n, k // group) / 64, draw(t, n, k // group)\n"
        "    give(mx.quantized_matmul(draw(t, m, k), w, scales, biases, group_size=group, bits=bits))\n");
}

// The launch of a graph's first kernel on a GPU that need not be there.
static GpuKernel first_kernel(Context *cx, const char *arch, const char *text) {
  Device *gpu = cuda_backend.open(cx, (DeviceOptions){.arch = arch});
  const Plan *plan = compile(cx, graph_from_text(cx, "%s%s", prelude, text), gpu, (CompileOptions){0});
  return generate_kernel(cx, &((const CudaDevice *)gpu)->limits, plan->steps.items[0].kernel);
}

TEST(only_hopper_holds_a_long_row_in_a_cluster) {
  const char *text = "give(mx.softmax(draw('bfloat16', 1000, 100000), axis=1))\n";
  GpuKernel kernel = first_kernel(cx, "sm_90", text);
  assert_in_range(kernel.cluster, 2, 8);
  assert_int_equal(kernel.grid[0], 1000 * kernel.cluster);
  assert_int_equal(first_kernel(cx, "sm_80", text).cluster, 0);
}

TEST(blocks_past_the_limit_of_a_grid_go_on_in_its_second_dimension) {
  GpuKernel kernel = first_kernel(cx, "sm_90", "give(-draw('float32', 2 ** 45))\n");
  assert_in_range(kernel.grid[0], 1, INT32_MAX);
  assert_in_range(kernel.grid[1], 2, 65535);
  assert_non_null(strstr(kernel.source, "typedef i64 Index"));
}

TEST(arrays_may_start_anywhere_in_their_buffers) {
  check(cx, NULL,
        "x, h, i = draw('float32', 9, 301), draw('float16', 9, 301), draw('int32', 50)\n"
        "give(x[5] + x[7, ::-1], h[3:, 1:].sum(1), h[6:].sum(0), x[4, 130:][i], mx.pad(h[8], 200))\n"
        "give(x[2:8, :300].T.reshape(100, 18), x[6:].view(mx.uint8)[1:, 3:] + x[7:, :1].astype(mx.uint8))\n"
        "y = x * 2\n"
        "y[7] = h[5]\n"
        "give(y)\n");
}

static size_t modules_of_a_recurrence(Context *cx, int steps) {
  Graph *g = graph_from_text(
      cx,
      "%sx, w, y = draw('float32', 64, 4, 32), draw('float32', 32, 32), mx.zeros([65, 4, 32])\n"
      "for t in range(%d): y[t + 1] = mx.tanh(x[t] + y[t] @ w)\ngive(y)\n",
      prelude, steps);
  Device *gpu = require_gpu(cx);
  assert_matches_reference_on(cx, g, gpu);
  SourceFile *files;
  return gpu->backend->sources(gpu->backend->prepare(cx, gpu, compile(cx, g, gpu, (CompileOptions){0})),
                               &files);
}

TEST(the_steps_of_an_unrolled_loop_share_their_kernels) {
  assert_int_equal(modules_of_a_recurrence(cx, 12), modules_of_a_recurrence(cx, 6));
}

TEST(a_pass_over_a_large_fresh_array_starts_at_its_end) {
  Device *gpu = require_gpu(cx);
  gpu->target.cache_bytes = 4096;
  Graph *g = graph_from_text(cx, "%sgive(mx.sort(draw('float32', 9, 1001)) * 2)\n", prelude);
  assert_matches_reference_on(cx, g, gpu);
  assert_true(some_source_has(cx, gpu, compile(cx, g, gpu, (CompileOptions){0}), "gridDim.x - 1"));
}
#else
TEST(there_is_no_gpu_without_the_toolkit) { require_gpu(cx); }
#endif

TEST(short_runs_that_lie_apart_are_reduced_down_columns_first) {
  Graph *g = graph_from_text(cx, "x = input('x', mx.float16, [2, 2200, 6, 10], normal=1.0)\n"
                                 "output('var', x.var(axis=[1, 3]))\noutput('max', x.max(axis=[1, 3]))\n");
  Device *gpu = require_gpu(cx);
  const Plan *plan = compile(cx, g, gpu, (CompileOptions){0});
  FOR_EACH (step, &plan->steps)
    FOR_EACH (member, &step->members)
      if ((*member)->prim == PRIM_REDUCE)
        assert_true(node_size((*member)->operands[0]) / node_size(*member) <= 2200);
  assert_matches_reference_on(cx, g, gpu);
}

static size_t count_sources(Context *cx, const char *loop, int turns) {
  Graph *g = graph_from_text(
      cx,
      "T = %d\n"
      "x, h = input('x', mx.float32, [T, 3], normal=1.0), input('h', mx.float32, [3], normal=1.0)\n"
      "ids = input('ids', mx.int32, [T], uniform=[0, T])\n"
      "for t in range(T): h = mx.sort(%s)\n"
      "output('h', h)",
      turns, loop);
  Device *gpu = require_gpu(cx);
  assert_matches_reference_on(cx, g, gpu);
  SourceFile *files;
  return gpu->backend->sources(gpu->backend->prepare(cx, gpu, compile(cx, g, gpu, (CompileOptions){0})),
                               &files);
}

TEST(turns_that_differ_only_in_constants_or_offsets_share_a_kernel) {
  static const char *const loops[] = {"h * (0.3 + t / 100) + x[t] - x[T - 1 - t]",
                                      "h / (t + 3.5) + x[ids[t]]",
                                      "h + mx.pad(x[:, 0], (2, 2))[t : t + 3] * mx.arange(T + 3)[t : t + 3]"};
  for (size_t i = 0; i < COUNT_OF(loops); i++) assert_in_range(count_sources(cx, loops[i], 24), 2, 7);
}
