// A loop that multiplies each slice of an array by the same weights, as a recurrent layer does its inputs,
// takes slices of one large product instead.
#include "compile/passes/passes.h"

enum { LEAST_TURNS = 8, MOST_GROWTH = 8 };
#define MOST_BYTES (256 << 20) // of the large product, which lives as long as the loop

// What the turns of one loop have in common. Its bytes are a key.
typedef struct {
  const Node *array, *weights, *bias;
  MatmulAttrs factors;
  int64_t axis;
} Loop;

typedef struct {
  int64_t turns;
  Node *product;
} Tally;

static const Node *beneath_row_reshapes(const Node *x) {
  for (int depth = 0; depth < MOST_VIEWS && x->prim == PRIM_RESHAPE; depth++) {
    const Node *from = x->operands[0];
    if (!from->shape.rank || node_dim(from, -1) != node_dim(x, -1)) break;
    x = from;
  }
  return x;
}

// The one axis of rows that the slice takes a single place of, or -1.
static int indexed_axis(const Node *slice) {
  int found = -1;
  for (int axis = 0; axis < slice->shape.rank; axis++) {
    if (node_dim(slice, axis) == node_dim(slice->operands[0], axis) &&
        ATTRS(SliceAxis, slice)[axis].step == 1)
      continue;
    if (found >= 0 || node_dim(slice, axis) != 1 || axis == slice->shape.rank - 1) return -1;
    found = axis;
  }
  return found;
}

// The row that `c` repeats, or NULL.
static const Node *repeated_row(const Node *c) {
  const Node *row = beneath_row_reshapes(c);
  if (row->prim == PRIM_BROADCAST) row = row->operands[0];
  return row->shape.rank && node_size(row) == node_dim(c, -1) && node_dim(row, -1) == node_size(row) ? row
                                                                                                     : NULL;
}

// The slice that the node multiplies, or NULL.
static const Node *match_turn(const Node *node, Loop *loop) {
  if (node->prim != PRIM_MATMUL || node->shape.rank != 2 || !node_size(node)) return NULL;
  const Node *slice = beneath_row_reshapes(node->operands[0]);
  if (slice->prim != PRIM_SLICE) return NULL;
  *loop = (Loop){slice->operands[0], node->operands[1],
                 node->operand_count > 2 ? repeated_row(node->operands[2]) : NULL, *ATTRS(MatmulAttrs, node),
                 indexed_axis(slice)};
  if (loop->axis < 0 || node_dim(loop->array, (int)loop->axis) < LEAST_TURNS ||
      (node->operand_count > 2 && !loop->bias))
    return NULL;
  bool fits = node_bytes(node) <= MOST_BYTES / node_dim(loop->array, (int)loop->axis) &&
              node_dim(node, -1) / MOST_GROWTH <= node_dim(slice, -1);
  return fits ? slice : NULL;
}

static Node *slice_of_large_product(Rewriter *rw, const Node *node) {
  Loop loop;
  bool is_written = node->prim == PRIM_MATMUL && rw->current->prim == PRIM_MATMUL &&
                    node->operands[0] == rw->copies[rw->current->operands[0]->id];
  const Node *slice = is_written ? match_turn(rw->current, &loop) : NULL;
  if (!slice) return NULL;
  Graph *g = rw->g;
  Tally *tally = map_get(rw->state, &loop, sizeof loop);
  int axis = (int)loop.axis;
  if (4 * tally->turns < 3 * node_dim(loop.array, axis)) return NULL;
  if (!tally->product) {
    Node *bias = loop.bias ? build_reshape(g, rw->copies[loop.bias->id], SHAPE(node_dim(node, -1))) : NULL;
    tally->product = build_addmm(g, bias, rw->copies[loop.array->id], node->operands[1], loop.factors.alpha,
                                 loop.factors.beta);
  }
  return build_reshape(
      g, build_slice_axis(g, tally->product, axis, ATTRS(SliceAxis, slice)[axis].start, 1, 1), node->shape);
}

static bool has_turns(const Graph *g) {
  int turns = 0;
  FOR_EACH (node, &g->nodes) turns += match_turn(*node, &(Loop){0}) != NULL;
  return turns >= LEAST_TURNS;
}

const Graph *join_loop_products(Context *cx, const Graph *in, const Device *device, CompileOptions options) {
  if (!has_turns(in)) return in;
  static Rule *const tidying[] = {drop_trivial, NULL}, *const rules[] = {slice_of_large_product, NULL};
  // Each turn has its own transpose of the weights until equal nodes are merged.
  in = rewrite(cx, in, (Rewriter){.device = device, .options = options, .rules = tidying});
  Map *tallies = NEW(cx, Map);
  FOR_EACH (node, &in->nodes) {
    Loop loop;
    if (!match_turn(*node, &loop)) continue;
    void **tally = map_slot(cx, tallies, &loop, sizeof loop);
    if (!*tally) *tally = NEW(cx, Tally);
    ((Tally *)*tally)->turns++;
  }
  return rewrite(cx, in, (Rewriter){.device = device, .options = options, .rules = rules, .state = tallies});
}
