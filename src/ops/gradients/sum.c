// Adds up the cotangents of one value. Those of slices that do not overlap, as from a split or a loop over
// rows, are joined side by side, and those of lookups share one table, and small products become one, so the
// work does not grow with their number.
#include <stdlib.h>

#include "ops/gradients/rules.h"

enum { NOT_A_PIECE = -1, MANY_PRODUCTS = 8 };
#define MOST_JOINED_BYTES (128 << 20) // of operands, which then all live until the last is made

bool is_zeros(const Node *x) {
  x = beneath_views(x);
  return x->prim == PRIM_CONSTANT && node_size(x) == 1 && !ATTRS(ConstantAttrs, x)->bits;
}

static bool is_zero_padding(const Node *term) {
  return term->prim == PRIM_PAD && is_zeros(term->operands[1]);
}

// The axis of a term that is a piece with zeros before and after it, along one axis only.
static int piece_axis(const Node *term) {
  if (!is_zero_padding(term)) return NOT_A_PIECE;
  int found = NOT_A_PIECE;
  for (int axis = 0; axis < term->shape.rank; axis++) {
    if (node_dim(term, axis) == node_dim(term->operands[0], axis)) continue;
    if (found != NOT_A_PIECE) return NOT_A_PIECE;
    found = axis;
  }
  return found;
}

static int64_t piece_start(const Node *term, int axis) { return ATTRS(int64_t, term)[axis]; }

static int64_t piece_end(const Node *term, int axis) {
  return piece_start(term, axis) + node_dim(term->operands[0], axis);
}

static int compare(int64_t a, int64_t b) { return (a > b) - (a < b); }

static int by_place(const void *left, const void *right) {
  const Node *a = *(Node *const *)left, *b = *(Node *const *)right;
  int axis = piece_axis(a), order = compare(axis, piece_axis(b));
  if (!order && axis != NOT_A_PIECE) order = compare(piece_start(a, axis), piece_start(b, axis));
  return order ? order : compare(a->id, b->id);
}

typedef VEC(Node *) Pieces;

static void push_zeros(Graph *g, Pieces *pieces, const Node *like, int axis, int64_t count) {
  if (count) PUSH(g->cx, pieces, build_full(g, like->dtype, shape_with(g->cx, like->shape, axis, count), 0));
}

// Joins terms[0] with the pieces after it, up to one that overlaps. Gives in `taken` how many it used.
static Node *join_pieces(Graph *g, Node *const *terms, size_t count, size_t *taken) {
  int axis = piece_axis(terms[0]);
  *taken = 1;
  if (axis == NOT_A_PIECE || count == 1) return terms[0];
  Pieces pieces = {0};
  int64_t end = 0;
  for (*taken = 0; *taken < count && piece_axis(terms[*taken]) == axis; ++*taken) {
    const Node *term = terms[*taken];
    Node *piece = term->operands[0], **last = *taken ? &pieces.items[pieces.count - 1] : NULL;
    if (last && piece_end(term, axis) == end && shape_equal(piece->shape, (*last)->shape)) {
      *last = build_add(g, *last, piece);
      continue;
    }
    if (piece_start(term, axis) < end) break;
    push_zeros(g, &pieces, term, axis, piece_start(term, axis) - end);
    PUSH(g->cx, &pieces, piece);
    end = piece_end(term, axis);
  }
  if (*taken == 1) return terms[0];
  push_zeros(g, &pieces, terms[0], axis, node_dim(terms[0], axis) - end);
  return build_concatenate(g, pieces.items, pieces.count, axis);
}

// The SCATTER of a term that is the gradient of a lookup of fewer elements than its table has, or NULL.
static const Node *lookup_of(const Node *term) {
  for (int depth = 0; depth < MOST_VIEWS && (term->prim == PRIM_RESHAPE || term->prim == PRIM_ASTYPE);
       depth++)
    term = term->operands[0];
  bool is_sum = term->prim == PRIM_SCATTER && ATTRS(ScatterAttrs, term)->op == SCATTER_ADD;
  return is_sum && is_zeros(term->operands[0]) && node_size(term->operands[2]) < node_size(term) ? term
                                                                                                 : NULL;
}

static bool share_table(const Node *a, const Node *b) {
  return shape_equal(a->shape, b->shape) && node_dim(a->operands[1], 0) == node_dim(b->operands[1], 0) &&
         node_dim(a->operands[1], 2) == node_dim(b->operands[1], 2);
}

// Makes one term of the lookups that are like the first. Gives the new count.
static size_t join_lookups(Graph *g, Node **terms, size_t count) {
  Pieces indices = {0}, updates = {0};
  const Node *first = NULL;
  size_t kept = 0, place = 0;
  for (size_t i = 0; count > 1 && i < count; i++) {
    const Node *lookup = lookup_of(terms[i]);
    bool joins = lookup && (!first || share_table(first, lookup));
    if (joins) {
      PUSH(g->cx, &indices, lookup->operands[1]);
      PUSH(g->cx, &updates, lookup->operands[2]);
    }
    if (joins && first) continue;
    if (joins) first = lookup, place = kept;
    terms[kept++] = terms[i];
  }
  if (indices.count < 2) return count;
  Node *table =
      build_scatter_sum(g, node_dim(first, 1), build_concatenate(g, indices.items, indices.count, 1),
                        build_concatenate(g, updates.items, updates.count, 1), false);
  terms[place] = build_reshape(g, build_astype(g, table, terms[place]->dtype), terms[place]->shape);
  return kept;
}

// The MATMUL of a term that is one, transposed or not as asked, if its operands are smaller than its result.
static const Node *thin_product_of(const Node *term, bool is_transposed) {
  const Node *product = term;
  for (int depth = 0; depth < MOST_VIEWS && product->prim == PRIM_TRANSPOSE; depth++)
    product = product->operands[0], is_transposed = !is_transposed;
  if (is_transposed || product->prim != PRIM_MATMUL || product->shape.rank != 2 ||
      product->operand_count != 2 || ATTRS(MatmulAttrs, product)->alpha != 1)
    return NULL;
  return node_size(product->operands[0]) + node_size(product->operands[1]) <= node_size(product) ? product
                                                                                                 : NULL;
}

// Transposed matrices are joined as they lie.
static Node *join_matrices(Graph *g, Pieces matrices, int axis) {
  FOR_EACH (matrix, &matrices)
    if ((*matrix)->prim != PRIM_TRANSPOSE) return build_concatenate(g, matrices.items, matrices.count, axis);
  FOR_EACH (matrix, &matrices) *matrix = (*matrix)->operands[0];
  return build_matrix_transpose(g, build_concatenate(g, matrices.items, matrices.count, 1 - axis));
}

// The weights of a loop get a product from each turn. Their sum is one product, over all of the depths.
static size_t join_products(Graph *g, Node **terms, size_t count, bool is_transposed) {
  Pieces left = {0}, right = {0}, others = {0};
  double bytes = 0;
  for (size_t i = 0; count >= MANY_PRODUCTS && i < count; i++) {
    const Node *product = thin_product_of(terms[i], is_transposed);
    if (!product) {
      PUSH(g->cx, &others, terms[i]);
      continue;
    }
    PUSH(g->cx, &left, product->operands[0]);
    PUSH(g->cx, &right, product->operands[1]);
    bytes += (double)(node_bytes(product->operands[0]) + node_bytes(product->operands[1]));
  }
  if (left.count < MANY_PRODUCTS || bytes > MOST_JOINED_BYTES) return count;
  Node *sum = build_matmul(g, join_matrices(g, left, 1), join_matrices(g, right, 0));
  for (size_t i = 0; i < others.count; i++) terms[i] = others.items[i];
  terms[others.count] = is_transposed ? build_matrix_transpose(g, sum) : sum;
  return others.count + 1;
}

// The cotangent of an array that a loop assigns to is a run of updates, and a piece joins it as one more.
static Node *add_term(Graph *g, Node *sum, Node *term) {
  if (sum->prim != PRIM_SLICE_UPDATE || !is_zero_padding(term)) return build_add(g, sum, term);
  SliceAxis window[MAX_RANK];
  for (int axis = 0; axis < MAX_RANK; axis++) window[axis] = (SliceAxis){0, 1};
  for (; is_zero_padding(term); term = term->operands[0])
    for (int axis = 0; axis < term->shape.rank; axis++) window[axis].start += piece_start(term, axis);
  return build_slice_update(g, sum, build_add(g, build_slice(g, sum, window, term->shape), term), window);
}

Node *build_cotangent_sum(Graph *g, Node **terms, size_t count) {
  count = join_lookups(g, terms, count);
  count = join_products(g, terms, count, false);
  count = join_products(g, terms, count, true);
  qsort(terms, count, sizeof *terms, by_place);
  Node *sum = NULL;
  for (size_t i = 0, taken; i < count; i += taken) {
    taken = 1;
    Node *term =
        sum && sum->prim == PRIM_SLICE_UPDATE ? terms[i] : join_pieces(g, terms + i, count - i, &taken);
    sum = sum ? add_term(g, sum, term) : term;
  }
  return sum;
}
