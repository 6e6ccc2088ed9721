#include "compile/passes/loaders.h"

#include "graph/packed/formats.h"

typedef struct {
  Graph *g;
  Loader *loader;
  int64_t rows, columns; // of one matrix, at the node that the trace has reached
} Trace;

static bool ends_in_matrix(const Node *node, const Trace *t) {
  return node->shape.rank >= 2 && node_dim(node, -2) == t->rows && node_dim(node, -1) == t->columns;
}

static Node *as_places(Graph *g, Node *index) {
  return build_reshape(g, build_astype(g, index, DT_INT32), SHAPE(1, node_size(index), 1));
}

// Matrix i of those reached is matrix places[i] of the next node.
static void index_through(const Trace *t, Node *places) {
  Loader *loader = t->loader;
  places = as_places(t->g, places);
  loader->experts = loader->experts ? build_gather(t->g, places, loader->experts) : places;
}

static bool gathers_pieces(const Node *node, int64_t size) {
  return node->prim == PRIM_GATHER && node_dim(node, 0) == 1 && node_dim(node, 2) == size &&
         node_dim(node->operands[1], 2) == 1 && node_dim(node->operands[0], 1) <= INT32_MAX;
}

// One rounding can be made while loading. Any that may be left out is to the product's own type.
static bool passes_cast(Loader *loader, const Node *cast) {
  if (!dtype_widens_to_float32(cast->operands[0]->dtype)) return false;
  if (cast->dtype == DT_FLOAT32 || !is_explicit_cast(cast)) return true;
  if (loader->rounding != DT_BOOL && loader->rounding != cast->dtype) return false;
  loader->rounding = cast->dtype;
  return true;
}

// Whether the trace goes on to the node's first operand.
static bool step_back(Trace *t, const Node *node) {
  switch (node->prim) {
  case PRIM_RESHAPE: return true;
  case PRIM_ASTYPE: return passes_cast(t->loader, node);
  case PRIM_TRANSPOSE:
    if (!ends_in_matrix(node, t) || !is_matrix_transpose(node)) return false;
    t->rows = node_dim(node, -1);
    t->columns = node_dim(node, -2);
    t->loader->is_transposed = !t->loader->is_transposed;
    return true;
  case PRIM_BROADCAST: {
    if (!ends_in_matrix(node, t) || !ends_in_matrix(node->operands[0], t)) return false;
    Shape from = matrix_batch(node->operands[0]), to = matrix_batch(node);
    if (shape_size(to) > INT32_MAX) return false;
    if (shape_size(from) != shape_size(to))
      index_through(t,
                    build_broadcast(t->g, build_reshape(t->g, build_iota(t->g, shape_size(from)), from), to));
    return true;
  }
  case PRIM_GATHER:
    if (!gathers_pieces(node, t->rows * t->columns)) return false;
    index_through(t, node->operands[1]);
    t->loader->is_gathered = true;
    return true;
  default: return false;
  }
}

static Node *beneath_reshapes(Node *node) {
  for (int depth = 0; depth < MOST_VIEWS && node->prim == PRIM_RESHAPE; depth++) node = node->operands[0];
  return node;
}

static Node *as_matrices(const Trace *t, Node *part, int64_t length) {
  return build_reshape(t->g, part, SHAPE(node_size(part) / (t->rows * length), t->rows, length));
}

static bool are_gathered_alike(const Trace *t, const Node *decoded) {
  const Node *first = beneath_reshapes(decoded->operands[0]);
  for (int i = 0; i < decoded->operand_count; i++) {
    const Node *gather = beneath_reshapes(decoded->operands[i]);
    if (!gathers_pieces(gather, t->rows * node_dim(decoded->operands[i], -1)) ||
        gather->operands[1] != first->operands[1] ||
        node_dim(gather->operands[0], 1) != node_dim(first->operands[0], 1))
      return false;
  }
  return true;
}

// Parts that were all gathered with one index before they were decoded are read where they were.
static bool take_packed(const Trace *t, const Node *decoded) {
  Loader *loader = t->loader;
  if (!decoded->shape.rank || node_dim(decoded, -1) != t->columns) return false;
  loader->form = *ATTRS(PackedForm, decoded);
  if (loader->form.format == PACKED_FP8) loader->rounding = DT_BOOL;
  bool skips_gathers = are_gathered_alike(t, decoded);
  if (skips_gathers) index_through(t, beneath_reshapes(decoded->operands[0])->operands[1]);
  loader->is_gathered |= skips_gathers;
  for (int i = 0; i < decoded->operand_count; i++) {
    Node *part = decoded->operands[i];
    loader->parts[i] =
        as_matrices(t, skips_gathers ? beneath_reshapes(part)->operands[0] : part, node_dim(part, -1));
  }
  return true;
}

static bool is_stored(const Node *node) { return node_kind(beneath_views(node)) == KIND_SOURCE; }

// No matrix is computed just to be passed over or rounded.
static bool take_plain(const Trace *t, Node *node) {
  Loader *loader = t->loader;
  loader->parts[0] = as_matrices(t, node, t->columns);
  if (loader->rounding == node->dtype) loader->rounding = DT_BOOL;
  if (!loader->is_gathered) return loader->rounding != DT_BOOL && is_stored(node);
  return is_stored(node) || node_dim(loader->parts[0], 0) <= node_size(loader->experts);
}

bool trace_loader(Graph *g, Node *matrices, Loader *loader) {
  *loader = (Loader){.rounding = DT_BOOL};
  Trace t = {g, loader, node_dim(matrices, -2), node_dim(matrices, -1)};
  Node *node = matrices;
  for (int depth = 0; depth < MOST_VIEWS && step_back(&t, node); depth++) node = node->operands[0];
  return node->prim == PRIM_DEQUANTIZE ? take_packed(&t, node) : take_plain(&t, node);
}

static bool is_fp8(const Node *node) {
  return node->prim == PRIM_DEQUANTIZE && ATTRS(PackedForm, node)->format == PACKED_FP8;
}

// The views from `source` up to `node`, of `from` instead.
static Node *viewed_alike(Graph *g, const Node *node, const Node *source, Node *from) {
  if (node == source) return from;
  Node view = *node;
  view.dtype = from->dtype;
  view.operands = (Node *[]){viewed_alike(g, node->operands[0], source, from)};
  return graph_add(g, view);
}

Node *before_exact_casts(Graph *g, Node *node) {
  const Node *source = beneath_views(node);
  if (source->prim != PRIM_ASTYPE && !is_fp8(source)) return node;
  Node *from = source->operands[0];
  if (source->prim == PRIM_ASTYPE && is_fp8(from))
    from = from->operands[0];
  else if (source->prim == PRIM_ASTYPE && !(source->dtype == DT_FLOAT32 && dtype_is_half(from->dtype)))
    return node;
  return viewed_alike(g, node, source, from);
}

Node *before_int8_cast(Graph *g, Node *node) {
  const Node *source = beneath_views(node);
  if (source->prim != PRIM_ASTYPE) return NULL;
  Node *from = source->operands[0];
  if (from->prim == PRIM_ASTYPE && dtype_is_half(from->dtype)) from = from->operands[0];
  return from->dtype == DT_INT8 ? viewed_alike(g, node, source, from) : NULL;
}

Node *before_gather(Graph *g, Node *matrices, Node **places) {
  const Node *gather = beneath_reshapes(matrices);
  int64_t rows = node_dim(matrices, -2), columns = node_dim(matrices, -1);
  if (!gathers_pieces(gather, rows * columns)) return NULL;
  Node *source = gather->operands[0];
  if (!is_stored(source) && node_size(source) > node_size(gather)) return NULL;
  *places = build_reshape(g, as_places(g, gather->operands[1]), matrix_batch(matrices));
  return build_reshape(g, source, SHAPE(node_dim(source, 1), rows, columns));
}

static bool is_decoded_within(const Node *node, int64_t size, int depth) {
  enum { MOST_REPEATS = 16 }; // of what counts as a code: positions and scales serve more numbers
  node = beneath_views(node);
  if (node_size(node) * MOST_REPEATS < size) return false;
  if (node->prim == PRIM_DEQUANTIZE) return true;
  bool is_computed = node_kind(node) == KIND_MAP || node_kind(node) == KIND_PICK;
  if (!is_computed || depth == 0) return false;
  if (node->prim == PRIM_ASTYPE && dtype_is_integer(node->operands[0]->dtype)) return true;
  if (node->prim == PRIM_GATHER && node_size(node) > node_size(node->operands[0])) return true;
  for (int i = 0; i < node->operand_count && i < 3; i++)
    if (is_decoded_within(node->operands[i], size, depth - 1)) return true;
  return false;
}

bool is_decoded(const Node *node) {
  enum { DEPTH = 6 };
  return is_decoded_within(node, node_size(beneath_views(node)), DEPTH);
}
