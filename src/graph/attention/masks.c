#include "graph/attention/masks.h"

#include <math.h>

#include "graph/build.h"

enum { MOST_CONJUNCTS = 16, MOST_DEPTH = 5 };
#define ABSORBING_FILL (-1e30) // adding a score to it changes nothing

typedef struct {
  Folder *constants;
  Graph *g;
  int64_t rows, columns;
  int conjuncts;
  Masking *masking;
} Reading;

Node *distinct_part(Graph *g, Node *x) {
  for (int axis = 0; axis < x->shape.rank; axis++) {
    Node *once = without_repeats(g, x, axis, node_dim(x, axis));
    if (once) x = once;
  }
  return x;
}

// Takes a constant mask as the causal rule and window, if it shows every query one run of keys that moves
// with it. The mask is bool, or with a `factor` adds 0 or a fill that hides.
static bool take_as_rule(Reading *r, Node *mask, double factor) {
  AttentionAttrs *rules = &r->masking->rules;
  Node *whole = build_broadcast(r->g, mask, SHAPE(node_dim(mask, 0), node_dim(mask, 1), r->rows, r->columns));
  const double *values = diagonal_values(r->constants, r->g, whole, r->rows, r->columns);
  int64_t count = r->rows + r->columns - 1, first = -1, last = -1;
  for (int64_t i = 0; values && i < count; i++) {
    if (factor ? values[i] != 0 : !values[i]) {
      if (factor && !hides_keys(mask->dtype, values[i] * factor)) return false;
      continue;
    }
    if (last >= 0 && last != i - 1) return false;
    if (first < 0) first = i;
    last = i;
  }
  if (!first && last == count - 1) return true;
  if (first < 0 || first >= r->columns || last < r->rows - 1 || rules->causal || rules->window) return false;
  rules->causal = (int8_t)(first > 0);
  rules->offset = r->columns - 1 - first;
  rules->window = last == count - 1 ? 0 : last - first + 1;
  return true;
}

static void require(Reading *r, Node *is_seen) {
  Graph *g = r->g;
  is_seen = distinct_part(g, is_seen);
  const Node *source = is_seen;
  while (source->prim == PRIM_RESHAPE) source = source->operands[0];
  if (take_as_rule(r, is_seen, 0)) return;
  if (source->prim == PRIM_LOGICAL_AND && ++r->conjuncts < MOST_CONJUNCTS) {
    for (int i = 0; i < 2; i++) require(r, build_reshape(g, source->operands[i], is_seen->shape));
    return;
  }
  Node **mask = &r->masking->mask;
  *mask = *mask ? build_binary(g, PRIM_LOGICAL_AND, *mask, is_seen) : is_seen;
}

static Node *seen_by(Graph *g, const ScoreTerm *term, Shape scores) {
  Node *condition = distinct_part(g, build_reshape(g, term->node, scores));
  return term->kind == TERM_HIDES_IF ? build_unary(g, PRIM_LOGICAL_NOT, condition) : condition;
}

// A bound on the magnitudes in x, going by the ways in which padding masks and biases are made.
static double largest_in(Reading *r, const Node *x, int depth) {
  double number, largest = 0;
  x = beneath_views(x);
  if (is_constant_number(r->constants, r->g, x, &number)) return isnan(number) ? INFINITY : fabs(number);
  if (x->prim == PRIM_CONSTANT) {
    for (const char *at = constant_data(x), *end = at + node_bytes(x); at < end; at += dtype_size(x->dtype))
      largest = fmax(largest, fabs(scalar_to_double(x->dtype, scalar_load(x->dtype, at))));
    return largest;
  }
  if (x->dtype == DT_BOOL) return 1;
  bool is_sum = x->prim == PRIM_ADD || x->prim == PRIM_SUBTRACT;
  if (depth == MOST_DEPTH ||
      !(is_sum || x->prim == PRIM_MULTIPLY || x->prim == PRIM_SELECT || x->prim == PRIM_ASTYPE))
    return INFINITY;
  double a = largest_in(r, x->operands[x->prim == PRIM_SELECT], depth + 1);
  double b = x->prim == PRIM_ASTYPE ? a : largest_in(r, x->operands[x->operand_count - 1], depth + 1);
  largest = is_sum ? a + b : x->prim == PRIM_MULTIPLY ? a * b : fmax(a, b);
  return dtype_is_float(x->dtype) ? scalar_to_double(x->dtype, scalar_from_double(x->dtype, largest))
                                  : INFINITY;
}

// The terms applied to scores of zero. A causal rule with an infinite fill need not be among them.
static void read_added_mask(Reading *r, const WrittenAttention *a, Shape scores) {
  Graph *g = r->g;
  Node *mask = NULL;
  double highest_fill = -INFINITY;
  for (int i = 0; i < a->term_count; i++)
    if (a->terms[i].kind != TERM_ADDS) highest_fill = fmax(highest_fill, a->terms[i].number);
  for (const ScoreTerm *term = a->terms + a->term_count; term-- > a->terms;) {
    if (term->kind == TERM_ADDS) {
      Node *addend = distinct_part(g, build_reshape(g, term->node, scores));
      if (a->term_count == 1 && take_as_rule(r, addend, term->number)) return;
      if (term->number != 1) addend = build_with_number(g, PRIM_MULTIPLY, addend, term->number);
      mask = mask ? build_add(g, mask, addend) : addend;
      continue;
    }
    Node *is_seen = seen_by(g, term, scores);
    if (isinf(highest_fill) && take_as_rule(r, is_seen, 0)) continue;
    DType dtype = a->queries->dtype == DT_FLOAT16 && term->number < -65504 && isfinite(term->number)
                      ? DT_FLOAT32
                      : a->queries->dtype;
    mask = build_select(g, is_seen, mask ? mask : build_number(g, dtype, 0),
                        build_number(g, dtype, term->number));
  }
  r->masking->mask = mask;
  r->masking->may_hide_rows = !isfinite(largest_in(r, mask, 0));
  if (highest_fill > ABSORBING_FILL)
    r->masking->is_row_filled = build_with_number(
        g, PRIM_LESS_EQUAL, build_reduce(g, REDUCER_MAX, mask, axis_bit(3)), highest_fill / 2);
}

Masking read_masking(Folder *constants, Graph *g, const WrittenAttention *a, Shape scores) {
  Masking masking = {.fill = -INFINITY};
  Reading r = {constants, g, scores.dims[2], scores.dims[3], 0, &masking};
  bool only_hides = true;
  for (int i = 0; i < a->term_count; i++)
    only_hides &= a->terms[i].kind != TERM_ADDS && a->terms[i].number == a->terms[0].number;
  if (!only_hides) {
    read_added_mask(&r, a, scores);
    return masking;
  }
  for (int i = 0; i < a->term_count; i++) require(&r, seen_by(g, &a->terms[i], scores));
  masking.may_hide_rows = masking.mask;
  if (a->term_count) masking.fill = a->terms[0].number;
  return masking;
}
