// Short ways to write cases for the tiled kernels.
#pragma once

#include "support/test.h"

// Cases are lines of one graph, as the simulated device compiles a graph's kernels together.
static const char prelude[] =
    "names = []\n"
    "def fresh():\n"
    "    names.append(f'x{len(names)}')\n"
    "    return names[-1]\n"
    "def normal(dtype, *shape): return input(fresh(), dtype, shape, normal=1.0)\n"
    "def coins(*shape): return input(fresh(), mx.bool_, shape, uniform=[0, 2])\n"
    "def show(*arrays):\n"
    "    for x in arrays: output(fresh(), x)\n"
    "def qkv(t, B, H, Hk, L, S, D, Dv): return [normal(t, B, H, L, D), normal(t, B, Hk, S, D), normal(t, B, Hk, S, Dv)]\n"
    "def attend(x, **options): show(ext.attention(*x, scale=x[0].shape[3] ** -0.5, **options))\n"
    "def pull_back(f, x): show(*mx.vjp(f, x, [normal(x[0].dtype, *f(*x).shape)])[1])\n"
    "def differentiate(x, **options):\n"
    "    pull_back(lambda *y: ext.attention(*y, scale=x[0].shape[3] ** -0.5, **options), x)\n"
    "def convolve(t, x, w, **options): show(mx.conv_general(normal(t, *x), normal(t, *w), **options))\n"
    "f32, f16, bf16 = mx.float32, mx.float16, mx.bfloat16\n";

static inline Graph *cases(Context *cx, const char *lines) {
  return graph_from_text(cx, "%s%s", prelude, lines);
}

// The cases make this many calls of `prim`, and give the reference's values.
static inline const Plan *check_calls(Context *cx, Prim prim, int calls, const char *lines) {
  Device *gpu = require_gpu(cx);
  Graph *g = cases(cx, lines);
  const Plan *plan = compile(cx, g, gpu, (CompileOptions){0});
  assert_int_equal(count_calls(plan, prim), calls);
  assert_matches_reference_on(cx, g, gpu);
  return plan;
}
