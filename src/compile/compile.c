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

static bool has_product(const Graph *graph) {
  FOR_EACH (node, &graph->nodes)
    if ((*node)->prim == PRIM_MATMUL || (*node)->prim == PRIM_CONVOLUTION) return true;
  return false;
}

Plan *compile(Context *cx, const Graph *graph, Device *device, CompileOptions options) {
  static Rule *const tidy[] = {drop_trivial, fold_constants, simplify, NULL};
  static Rule *const expand[] = {drop_trivial, expand_for_target, fold_constants, simplify, NULL};
  if (pass_enabled(options, PASS_PACKED_WEIGHTS) && device->target.has_packed_matmul)
    graph = keep_weights_packed(cx, graph, device, options);
  if (pass_enabled(options, PASS_SIMPLIFY)) {
    graph = forward_updates(cx, graph, device, options);
    graph = thin_svds(cx, graph, device, options);
  }
  if (pass_enabled(options, PASS_ATTENTION)) graph = recognise_attention(cx, graph, device, options);
  if (pass_enabled(options, PASS_EPILOGUES) && has_product(graph)) {
    graph = rewrite(cx, graph, (Rewriter){.device = device, .options = options, .rules = tidy});
    graph = attach_epilogues(cx, graph, device, options);
  }
  graph = rewrite(cx, graph, (Rewriter){.device = device, .options = options, .rules = expand});
  if (pass_enabled(options, PASS_SIMPLIFY)) graph = narrow_sorts(cx, graph, device, options);
  if (pass_enabled(options, PASS_SIBLINGS)) graph = stage_reductions(cx, graph, device, options);
  return make_plan(fuse(cx, graph, device, options));
}
