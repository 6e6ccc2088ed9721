// Adds up the cotangents of one value. Those of slices that do not overlap, as from a split or a loop over
// rows, are joined side by side, so the work does not grow with their number.
#include <stdlib.h>

#include "ops/gradients/rules.h"

enum { NOT_A_PIECE = -1 };

// The axis of a term that is a piece with zeros before and after it, along one axis only.
static int piece_axis(const Node *term) {
  if (term->prim != PRIM_PAD) return NOT_A_PIECE;
  const Node *border = term->operands[1];
  if (border->prim != PRIM_CONSTANT || ATTRS(ConstantAttrs, border)->bits) return NOT_A_PIECE;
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

Node *build_cotangent_sum(Graph *g, Node **terms, size_t count) {
  qsort(terms, count, sizeof *terms, by_place);
  Node *sum = NULL;
  for (size_t i = 0, taken; i < count; i += taken) {
    Node *term = join_pieces(g, terms + i, count - i, &taken);
    sum = sum ? build_add(g, sum, term) : term;
  }
  return sum;
}
