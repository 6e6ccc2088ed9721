// An SVD of a long matrix whose last vectors are not read becomes a QR and the SVD of its small square, as in
// LAPACK, and so never holds the square basis of the long side.
#include "base/numbers.h"
#include "compile/passes/passes.h"

#define LEAST_LENGTH 64

enum { VALUES, LEFT, RIGHT };

// By node id.
typedef struct {
  const Node *svd; // whose long basis the node is, or a view of it that still has all its vectors
  int axis;        // that counts the vectors
  bool is_thin;    // of an SVD
  Node *q, *small; // its stand-ins, once built
} Fact;

static bool is_tall(const Node *svd) {
  return node_dim(svd->operands[0], -2) > node_dim(svd->operands[0], -1);
}
static int64_t rank_bound(const Node *svd) {
  return min64(node_dim(svd->operands[0], -2), node_dim(svd->operands[0], -1));
}

static bool is_long_svd(const Node *node) {
  if (node->prim != PRIM_SVD || !ATTRS(LinalgAttrs, node)->vectors) return false;
  if (node->operands[0]->dtype == DT_COMPLEX64) return false; // a GPU has no QR for it
  int64_t length = node_dim(node->operands[0], is_tall(node) ? -2 : -1);
  return length >= LEAST_LENGTH && length >= 2 * rank_bound(node);
}

static bool is_long_basis(const Node *node) {
  return node->prim == PRIM_RESULT && is_long_svd(node->operands[0]) &&
         ATTRS(ResultAttrs, node)->index == (is_tall(node->operands[0]) ? LEFT : RIGHT);
}

static void note_read(Fact *facts, const Node *reader, Fact basis) {
  bool is_whole = reader->prim == PRIM_COPY || reader->prim == PRIM_STOP_GRADIENT;
  if (reader->prim == PRIM_SLICE) {
    SliceAxis slice = ATTRS(SliceAxis, reader)[basis.axis];
    if (max64(slice.start, slice.start + (node_dim(reader, basis.axis) - 1) * slice.step) <
        rank_bound(basis.svd))
      return;
    is_whole = slice.start == 0 && slice.step == 1;
  } else if (reader->prim == PRIM_TRANSPOSE) {
    int from = basis.axis;
    for (basis.axis = 0; ATTRS(TransposeAttrs, reader)->order[basis.axis] != from;) basis.axis++;
    is_whole = true;
  }
  if (is_whole)
    facts[reader->id] = basis;
  else
    facts[basis.svd->id].is_thin = false;
}

static void factor(Graph *g, const Node *svd, Fact *fact) {
  Node *a = is_tall(svd) ? svd->operands[0] : build_matrix_transpose(g, svd->operands[0]);
  ArrayType square = svd->results[is_tall(svd) ? RIGHT : LEFT];
  LinalgAttrs attrs = {.op = ATTRS(LinalgAttrs, svd)->op};
  Node *qr = graph_add(g, (Node){.prim = PRIM_QR,
                                 OPERANDS(a),
                                 WITH_ATTRS(attrs),
                                 .result_count = 2,
                                 .results = (ArrayType[]){{a->dtype, a->shape}, square}});
  Node small = *svd, *r = build_result(g, qr, 1);
  small.operands = (Node *[]){is_tall(svd) ? r : build_matrix_transpose(g, r)};
  small.results = (ArrayType[]){svd->results[VALUES], square, square};
  fact->q = build_result(g, qr, 0);
  fact->small = graph_add(g, small);
}

static Node *thin_result(Rewriter *rw, const Node *node) {
  const Node *old = rw->current;
  if (node->prim != PRIM_RESULT || old->prim != PRIM_RESULT ||
      node->operands[0] != rw->copies[old->operands[0]->id])
    return NULL;
  Fact *fact = (Fact *)rw->state + old->operands[0]->id;
  if (!fact->is_thin) return NULL;
  Graph *g = rw->g;
  const Node *svd = node->operands[0];
  if (!fact->small) factor(g, svd, fact);
  Node *result = build_result(g, fact->small, (int)ATTRS(ResultAttrs, node)->index);
  if (!is_long_basis(node)) return result;
  result = is_tall(svd) ? build_matmul(g, fact->q, result)
                        : build_matmul(g, result, build_matrix_transpose(g, fact->q));
  int axis = node->shape.rank - 1 - !is_tall(svd);
  return build_pad_axis(g, result, axis, 0, node_dim(node, axis) - rank_bound(svd),
                        build_number(g, node->dtype, 0));
}

static bool has_long_svd(const Graph *g) {
  FOR_EACH (node, &g->nodes)
    if (is_long_svd(*node)) return true;
  return false;
}

const Graph *thin_svds(Context *cx, const Graph *in, const Device *device, CompileOptions options) {
  if (!has_long_svd(in)) return in;
  Fact *facts = NEW_ARRAY(cx, Fact, in->nodes.count);
  const uint32_t *consumers = count_consumers(cx, in);
  FOR_EACH (at, &in->nodes) {
    const Node *node = *at;
    if (!consumers[node->id]) continue;
    if (is_long_basis(node))
      facts[node->id] =
          (Fact){.svd = node->operands[0], .axis = node->shape.rank - 1 - !is_tall(node->operands[0])};
    facts[node->id].is_thin = is_long_svd(node);
    for (int i = 0; i < node->operand_count; i++)
      if (facts[node->operands[i]->id].svd) note_read(facts, node, facts[node->operands[i]->id]);
  }
  FOR_EACH (output, &in->outputs)
    if (facts[output->node->id].svd) facts[facts[output->node->id].svd->id].is_thin = false;
  static Rule *const rules[] = {thin_result, NULL};
  return rewrite(cx, in, (Rewriter){.device = device, .options = options, .rules = rules, .state = facts});
}
