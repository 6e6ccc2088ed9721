#include "compile/compile.h"

#include "compile/passes/passes.h"
#include "compile/plan/planner.h"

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

static bool has_primitive(const Graph *graph, Prim prim) {
  FOR_EACH (node, &graph->nodes)
    if ((*node)->prim == prim) return true;
  return false;
}

Plan *compile(Context *cx, const Graph *graph, Device *device, CompileOptions options) {
  static Rule *const tidy[] = {drop_trivial, sum_by_expert, fold_constants, simplify, NULL};
  static Rule *const expand[] = {drop_trivial, expand_for_target, fold_constants, simplify, NULL};
  static Rule *const decode[] = {drop_trivial, expand_dequantize, fold_constants, simplify, NULL};
  if (pass_enabled(options, PASS_SIMPLIFY)) {
    graph = forward_updates(cx, graph, device, options);
    graph = thin_svds(cx, graph, device, options);
  }
  if (pass_enabled(options, PASS_ATTENTION)) graph = recognise_attention(cx, graph, device, options);
  bool convolves = has_primitive(graph, PRIM_CONVOLUTION);
  if (convolves || (has_primitive(graph, PRIM_SCATTER) && has_primitive(graph, PRIM_MATMUL)))
    graph = rewrite(cx, graph, (Rewriter){.device = device, .options = options, .rules = tidy});
  if (convolves && pass_enabled(options, PASS_EPILOGUES))
    graph = attach_convolution_epilogues(cx, graph, device, options);
  graph = rewrite(cx, graph, (Rewriter){.device = device, .options = options, .rules = expand});
  if (has_primitive(graph, PRIM_DEQUANTIZE))
    graph = rewrite(cx, graph, (Rewriter){.device = device, .options = options, .rules = decode});
  if (pass_enabled(options, PASS_SIMPLIFY)) graph = narrow_sorts(cx, graph, device, options);
  if (pass_enabled(options, PASS_SIBLINGS)) graph = stage_reductions(cx, graph, device, options);
  return make_plan(fuse(cx, graph, device, options));
}
