// Finding the backward pass of an attention, as an export of a training step has it written out.
#include <math.h>

#include "graph/attention/matcher.h"
#include "graph/attention/operands.h"

enum { MOST_VISITS = 32 };

static bool are_transposes(const Node *a, const Node *b) {
  return (is_matrix_transpose(a) && a->operands[0] == b) || (is_matrix_transpose(b) && b->operands[0] == a);
}

static bool is_plain_product(const Node *x) {
  return x->prim == PRIM_MATMUL && x->operand_count == 2 && ATTRS(MatmulAttrs, x)->alpha == 1;
}

static const Node *softmax_among_operands(const Node *x, int *visits) {
  for (int i = 0; i < x->operand_count && ++*visits < MOST_VISITS; i++) {
    const Node *operand = x->operands[i];
    if (operand->prim == PRIM_SOFTMAX) return operand;
    const Node *found = node_kind(operand) == KIND_MAP || is_matrix_transpose(operand)
                            ? softmax_among_operands(operand, visits)
                            : NULL;
    if (found) return found;
  }
  return NULL;
}

const Node *softmax_before(const Node *product) {
  return is_plain_product(product) ? softmax_among_operands(product, &(int){0}) : NULL;
}

// What x multiplies the weights by, or NULL.
static const Node *weighted(Match *m, const Node *x, const Node *softmax) {
  for (int i = 0; x->prim == PRIM_MULTIPLY && i < 2; i++)
    if (x->operands[i] == softmax) return take_node(m, x) ? x->operands[1 - i] : NULL;
  return NULL;
}

static bool has_cotangent(Match *m, Node *cotangent) {
  if (!m->found.cotangent) m->found.cotangent = cotangent;
  return m->found.cotangent == cotangent;
}

// With p the weights and g their cotangent: p g - p sum(p g), or p (g - sum(p g)).
static bool is_softmax_gradient(Match *m, const Node *x, const Node *softmax) {
  const Node *factor = weighted(m, x, softmax), *difference = factor ? factor : x;
  if (difference->prim != PRIM_SUBTRACT || !take_node(m, difference)) return false;
  const Node *changes = factor ? difference->operands[0] : weighted(m, difference->operands[0], softmax);
  const Node *spread = factor ? difference->operands[1] : weighted(m, difference->operands[1], softmax);
  const Node *sum = changes && spread ? past_row_spread(m, spread) : NULL;
  if (!sum || sum->prim != PRIM_REDUCE || !reduces_rows_of(m, sum, REDUCER_SUM, sum->operands[0]) ||
      weighted(m, sum->operands[0], softmax) != changes)
    return false;
  const Node *product = past_casts(m, changes);
  return is_plain_product(product) && take_node(m, product) &&
         are_transposes(product->operands[1], m->found.values) && has_cotangent(m, product->operands[0]);
}

// Whether the scores have no weight wherever the condition has this value.
static bool hides_where(const WrittenAttention *a, const Node *condition, bool value) {
  for (const ScoreTerm *term = a->terms; term < a->terms + a->term_count; term++)
    if (term->node == condition && term->kind == (value ? TERM_HIDES_IF : TERM_HIDES_UNLESS)) return true;
  return false;
}

// The operand that an op between the softmax's gradient and a product passes on, but for `factor`; or NULL.
static const Node *passed_on(const Match *m, const Node *x, double *factor) {
  double number;
  if (x->prim == PRIM_ASTYPE) return keeps_rows(x) ? x->operands[0] : NULL;
  for (int i = 1; x->prim == PRIM_SELECT && i <= 2; i++)
    if (is_number(m, x->operands[i], &number) && number == 0 &&
        hides_where(&m->found, x->operands[0], i == 1))
      return x->operands[3 - i];
  for (int i = x->prim == PRIM_DIVIDE; (x->prim == PRIM_MULTIPLY || x->prim == PRIM_DIVIDE) && i < 2; i++) {
    const Node *other = x->operands[i], *condition = other->prim == PRIM_ASTYPE ? other->operands[0] : other;
    bool is_negated =
        condition->prim == PRIM_LOGICAL_NOT && hides_where(&m->found, condition->operands[0], true);
    if (x->prim == PRIM_MULTIPLY && (is_negated || hides_where(&m->found, condition, false)))
      return x->operands[1 - i];
    if (!is_number(m, other, &number)) continue;
    *factor *= x->prim == PRIM_DIVIDE ? 1 / number : number;
    return x->operands[1 - i];
  }
  return NULL;
}

// `scores` is the operand of the product that has a row for each query, and `other` the one that is
// multiplied.
static bool match_sides(Match *m, const Node *scores, const Node *other, bool sums_queries,
                        const Node *softmax, WrittenGradient *found) {
  const WrittenAttention *a = &m->found;
  Match trial = *m;
  if (sums_queries && past_casts(&trial, scores) == softmax) {
    *m = trial;
    found->operand = VALUES;
    return (!found->is_transposed || is_matrix_transpose(other)) &&
           has_cotangent(m, found->is_transposed ? other->operands[0] : (Node *)other);
  }
  found->operand = sums_queries ? KEYS : QUERIES;
  found->factor = 1 / a->scale;
  for (const Node *next; (next = passed_on(m, scores, &found->factor)); scores = next)
    if (!take_node(m, scores)) return false;
  bool has_other = !sums_queries          ? are_transposes(other, a->keys)
                   : found->is_transposed ? are_transposes(other, a->queries)
                                          : other == a->queries;
  return has_other && isnormal((float)found->factor) && is_softmax_gradient(m, scores, softmax);
}

void match_gradient(Folder *constants, const Graph *g, const Node *product, const Node *softmax,
                    WrittenAttention *a) {
  const Node *left = product->operands[0], *right = product->operands[1];
  if (a->gradient_count == MOST_GRADIENTS || a->softcap || a->sinks || a->function ||
      product->id <= a->inner[0]->id)
    return;
  for (int form = 0; form < 3; form++) { // x k, the transpose of x times q, and the transpose of q times x
    Match m = {&(Search){constants, g, 0}, *a};
    WrittenGradient found = {product, .factor = 1, .is_transposed = form == 2};
    if (form == 1 && (!is_matrix_transpose(left) || !take_node(&m, left))) continue;
    const Node *scores = form == 0 ? left : form == 1 ? left->operands[0] : right;
    if (!shape_equal(scores->shape, softmax->shape) ||
        !match_sides(&m, scores, form == 2 ? left : right, form > 0, softmax, &found))
      continue;
    *a = m.found;
    a->gradients[a->gradient_count++] = found;
    return;
  }
}
