#include "compile/compile.h"

#include <stdlib.h>

#include "compile/passes/passes.h"
#include "compile/plan/planner.h"
#include "graph/verify/verify.h"

const char *const pass_names[PASS_COUNT] = {
    [PASS_MERGE] = "merge",
    [PASS_FOLD] = "fold",
    [PASS_SIMPLIFY] = "simplify",
    [PASS_PACKED_WEIGHTS] = "packed-weights",
    [PASS_ATTENTION] = "attention",
    [PASS_EPILOGUES] = "epilogues",
    [PASS_SPLIT_BROADCAST] = "split-broadcast",
    [PASS_SPLIT_CHEAP] = "split-cheap",
    [PASS_FUSE] = "fuse",
    [PASS_SIBLINGS] = "siblings",
    [PASS_CONTRACT] = "contract",
};

static const Graph *apply(Context *cx, const Graph *in, const Device *device, CompileOptions options,
                          Rule *rule) {
  Rule *const rules[] = {drop_trivial, rule, fold_constants, simplify, NULL};
  return rewrite(cx, in, (Rewriter){.device = device, .options = options, .rules = rules});
}

// Also tidies the graph for the pass after it, which counts consumers.
static const Graph *sum_experts(Context *cx, const Graph *in, const Device *device, CompileOptions options) {
  bool is_needed = has_primitive(in, PRIM_CONVOLUTION) ||
                   (has_primitive(in, PRIM_SCATTER) && has_primitive(in, PRIM_MATMUL));
  return is_needed ? apply(cx, in, device, options, sum_by_expert) : in;
}

static const Graph *finish_convolutions(Context *cx, const Graph *in, const Device *device,
                                        CompileOptions options) {
  return has_primitive(in, PRIM_CONVOLUTION) ? attach_convolution_epilogues(cx, in, device, options) : in;
}

static const Graph *expand(Context *cx, const Graph *in, const Device *device, CompileOptions options) {
  return apply(cx, in, device, options, expand_for_target);
}

static const Graph *dequantize(Context *cx, const Graph *in, const Device *device, CompileOptions options) {
  return has_primitive(in, PRIM_DEQUANTIZE) ? apply(cx, in, device, options, expand_dequantize) : in;
}

#define ALWAYS PASS_COUNT // no option has this bit

static const struct {
  const char *name;
  const Graph *(*run)(Context *cx, const Graph *in, const Device *device, CompileOptions options);
  Pass part_of;
} pipeline[] = {
    {"read", NULL, ALWAYS},
    {"forward-updates", forward_updates, PASS_SIMPLIFY},
    {"thin-svds", thin_svds, PASS_SIMPLIFY},
    {"attention", recognise_attention, PASS_ATTENTION},
    {"loop-products", join_loop_products, PASS_SIBLINGS},
    {"expert-sums", sum_experts, ALWAYS},
    {"convolution-epilogues", finish_convolutions, PASS_EPILOGUES},
    {"expand", expand, ALWAYS},
    {"dequantize", dequantize, ALWAYS},
    {"gates", split_gates, PASS_EPILOGUES},
    {"mask-functions", form_mask_functions, ALWAYS},
    {"narrow-sorts", narrow_sorts, PASS_SIMPLIFY},
    {"nested-reductions", stage_reductions, PASS_SIBLINGS},
    {"padded-rows", pad_rows, PASS_FUSE},
};

const char *pipeline_name(size_t place) { return place < COUNT_OF(pipeline) ? pipeline[place].name : NULL; }

const Graph *run_pipeline(Context *cx, const Graph *graph, const Device *device, CompileOptions options,
                          size_t last) {
  const char *verifies = getenv("MLXRUN_VERIFY_PASSES");
  for (size_t i = 0; i <= last; i++) {
    const Graph *before = i ? graph : NULL;
    if (pipeline[i].run && pass_enabled(options, pipeline[i].part_of))
      graph = pipeline[i].run(cx, graph, device, options);
    if (verifies && *verifies == '1' && graph != before) verify_graph(cx, graph, pipeline[i].name);
  }
  return graph;
}

Plan *compile(Context *cx, const Graph *graph, Device *device, CompileOptions options) {
  graph = run_pipeline(cx, graph, device, options, COUNT_OF(pipeline) - 1);
  return make_plan(fuse(cx, graph, device, options));
}
