// Finding attention, from its result back to its first product.
#include <math.h>

#include "graph/attention/matcher.h"
#include "graph/attention/score_function.h"

// With fewer keys there is nothing to save, and longer heads are better left to matrix products.
enum { LEAST_KEYS = 16, MOST_FEATURES = 256, MOST_VISITS = 256 };

// The first product that x is an elementwise function of, and that is `wanted` unless that is NULL.
static const Node *product_beneath(const Node *x, const Node *wanted, int *visits) {
  if (x->prim == PRIM_MATMUL) return !wanted || x == wanted ? x : NULL;
  if (++*visits > MOST_VISITS || !(is_score_op(x) || only_reshapes_rows(x))) return NULL;
  const Node *product = NULL;
  for (int i = x->operand_count - 1; i >= 0; i--) {
    const Node *found = product_beneath(x->operands[i], wanted, visits);
    if (found) product = found;
  }
  return product;
}

bool follows_from(const Node *x, const Node *product) { return product_beneath(x, product, &(int){0}); }

static bool is_less_its_maximum(Match *m, const Node *x) {
  Match trial = *m;
  if (x->prim != PRIM_SUBTRACT ||
      !reduces_rows_of(&trial, past_row_spread(&trial, x->operands[1]), REDUCER_MAX, x->operands[0]))
    return false;
  *m = trial;
  return true;
}

static bool add_term(Match *m, ScoreTerm term) {
  if (m->found.softcap || m->found.term_count == MOST_SCORE_TERMS) return false;
  m->found.terms[m->found.term_count++] = term;
  return true;
}

static bool match_scores(Match *m, const Node *x);

// Goes on through operand `i` of an elementwise node.
static bool match_through(Match *m, const Node *x, int i) {
  double number, *scale = &m->found.scale;
  Node *other = x->operands[x->prim == PRIM_SELECT ? 3 - i : 1 - i];
  switch (x->prim) {
  case PRIM_MULTIPLY:
  case PRIM_DIVIDE:
    if ((x->prim == PRIM_DIVIDE && i) || !is_number(m, other, &number)) return false;
    *scale = x->prim == PRIM_DIVIDE ? *scale / number : *scale * number;
    return *scale > 0 && isnormal((float)*scale) && match_scores(m, x->operands[i]);
  case PRIM_ADD: return add_term(m, (ScoreTerm){TERM_ADDS, other, *scale}) && match_scores(m, x->operands[i]);
  case PRIM_SUBTRACT:
    return !i && add_term(m, (ScoreTerm){TERM_ADDS, other, -*scale}) && match_scores(m, x->operands[i]);
  default:
    return is_number(m, other, &number) && hides_keys(x->dtype, number * *scale) &&
           add_term(
               m, (ScoreTerm){i == 1 ? TERM_HIDES_UNLESS : TERM_HIDES_IF, x->operands[0], number * *scale}) &&
           match_scores(m, x->operands[i]);
  }
}

static bool match_known_op(Match *m, const Node *x) {
  WrittenAttention *a = &m->found;
  if (keeps_rows(x))
    return dtype_promote(x->dtype, x->operands[0]->dtype) == x->dtype && match_scores(m, x->operands[0]);
  if (!a->term_count && !a->softcap && !a->sinks && is_less_its_maximum(m, x))
    return match_scores(m, x->operands[0]);
  switch (x->prim) {
  case PRIM_MATMUL:
    if (x->operand_count > 2 &&
        !add_term(m, (ScoreTerm){TERM_ADDS, x->operands[2], a->scale * ATTRS(MatmulAttrs, x)->beta}))
      return false;
    a->scale *= ATTRS(MatmulAttrs, x)->alpha;
    a->product = x;
    a->queries = x->operands[0];
    a->keys = x->operands[1];
    return true;
  case PRIM_TANH:
    if (a->softcap) return false;
    a->softcap = a->scale;
    return match_scores(m, x->operands[0]);
  case PRIM_MULTIPLY:
  case PRIM_DIVIDE:
  case PRIM_ADD:
  case PRIM_SUBTRACT:
  case PRIM_SELECT:
    for (int i = x->operand_count - 2; i < x->operand_count; i++) {
      Match trial = *m;
      if (!match_through(&trial, x, i)) continue;
      bool is_used_again = false;
      for (int j = 0; j < x->operand_count; j++)
        is_used_again |= j != i && follows_from(x->operands[j], trial.found.product);
      if (is_used_again) continue;
      *m = trial;
      return true;
    }
    return false;
  default: return false;
  }
}

static bool take_function(Match *m, const Node *x) {
  if (!take_node(m, x) || ++m->search->visits > MOST_VISITS) return false;
  for (int i = 0; x != m->found.product && i < x->operand_count; i++)
    if (follows_from(x->operands[i], m->found.product) && !take_function(m, x->operands[i])) return false;
  return true;
}

// What is no scale, cap or mask is left to a score function.
static bool match_scores(Match *m, const Node *x) {
  if (++m->search->visits > MOST_VISITS || !take_node(m, x)) return false;
  Match trial = *m;
  if (match_known_op(&trial, x)) {
    *m = trial;
    return true;
  }
  WrittenAttention *a = &m->found;
  a->product = product_beneath(x, NULL, &(int){0});
  if (a->softcap || !a->product || a->product->operand_count > 2 || !dtype_is_float(a->product->dtype))
    return false;
  a->function = x;
  a->gain = a->scale;
  a->scale = ATTRS(MatmulAttrs, a->product)->alpha;
  a->queries = a->product->operands[0];
  a->keys = a->product->operands[1];
  return take_function(m, x);
}

// The scores, if `terms` are their exponentials less the maximum and `total` spreads the sum of those.
static const Node *exponentiated(Match *m, const Node *terms, const Node *total) {
  if (!reduces_rows_of(m, total, REDUCER_SUM, terms)) return NULL;
  terms = past_casts(m, terms);
  if (terms->prim != PRIM_EXP || !take_node(m, terms)) return NULL;
  const Node *shifted = past_casts(m, terms->operands[0]);
  return take_node(m, shifted) && is_less_its_maximum(m, shifted) ? shifted->operands[0] : NULL;
}

// What x is the softmax of, whole or spelled out, or NULL.
static const Node *softmax_operand(Match *m, const Node *x) {
  if (!take_node(m, x)) return NULL;
  if (x->prim == PRIM_SOFTMAX) return is_over_rows(ATTRS(RowAttrs, x)->axes, x) ? x->operands[0] : NULL;
  if (x->prim == PRIM_DIVIDE) return exponentiated(m, x->operands[0], past_row_spread(m, x->operands[1]));
  for (int i = 0; x->prim == PRIM_MULTIPLY && i < 2; i++) {
    double one;
    const Node *share = past_row_spread(m, x->operands[i]);
    if (!share || share->prim != PRIM_DIVIDE || !is_number(m, share->operands[0], &one) || one != 1 ||
        !take_node(m, share))
      continue;
    const Node *total = share->operands[1];
    while (total->prim == PRIM_RESHAPE && take_node(m, total)) total = total->operands[0];
    return exponentiated(m, x->operands[1 - i], total);
  }
  const Node *shifted = x->prim == PRIM_EXP ? x->operands[0] : NULL;
  const Node *total = shifted && shifted->prim == PRIM_SUBTRACT && take_node(m, shifted)
                          ? past_row_spread(m, shifted->operands[1])
                          : NULL;
  if (!total || total->prim != PRIM_LOGSUMEXP || total->operands[0] != shifted->operands[0] ||
      !take_node(m, total))
    return NULL;
  return is_over_rows(ATTRS(RowAttrs, total)->axes, shifted) ? shifted->operands[0] : NULL;
}

static const Node *past_nan_guard(Match *m, const Node *x) {
  double zero;
  if (x->prim != PRIM_SELECT || !is_number(m, x->operands[1], &zero) || zero) return x;
  const Node *test = x->operands[0], *weights = x->operands[2];
  if (test->prim != PRIM_NOT_EQUAL || test->operands[0] != weights || test->operands[1] != weights ||
      !take_node(m, x) || !take_node(m, test))
    return x;
  m->found.zeroes_nan = true;
  return past_casts(m, weights);
}

// Where the sink is in each row, first or last, if x only drops that column; otherwise -1.
static int dropped_column(const Node *x) {
  if (x->prim != PRIM_SLICE ||
      node_size(x) / row_length(x) * (row_length(x) + 1) != node_size(x->operands[0]))
    return -1;
  for (int axis = 0; axis < x->shape.rank; axis++)
    if (ATTRS(SliceAxis, x)[axis].step != 1 ||
        node_dim(x->operands[0], axis) != node_dim(x, axis) + (axis == x->shape.rank - 1))
      return -1;
  return ATTRS(SliceAxis, x)[x->shape.rank - 1].start ? 0 : 1;
}

static const Node *scores_of_weights(Match *m, const Node *weights) {
  weights = past_nan_guard(m, past_casts(m, weights));
  int sink = dropped_column(weights);
  if (sink < 0) return softmax_operand(m, weights);
  const Node *joined = take_node(m, weights) ? softmax_operand(m, past_casts(m, weights->operands[0])) : NULL;
  if (joined && is_less_its_maximum(m, joined) && take_node(m, joined)) joined = joined->operands[0];
  while (joined && joined->prim == PRIM_ASTYPE && dtype_is_half(joined->operands[0]->dtype) &&
         take_node(m, joined))
    joined = joined->operands[0];
  if (!joined || joined->prim != PRIM_CONCATENATE || joined->operand_count != 2 || !take_node(m, joined) ||
      ATTRS(ConcatenateAttrs, joined)->axis != joined->shape.rank - 1 ||
      row_length(joined->operands[sink]) != 1)
    return NULL;
  m->found.sinks = joined->operands[sink];
  return joined->operands[1 - sink];
}

static bool is_worth_replacing(const WrittenAttention *a) {
  return node_dim(a->values, -2) >= LEAST_KEYS && node_size(a->queries) &&
         node_dim(a->queries, -1) <= MOST_FEATURES && node_dim(a->values, -1) <= MOST_FEATURES &&
         isnormal((float)a->scale);
}

// The division by the sum may also come after the second product.
bool match_attention(Folder *constants, const Graph *g, const Node *result, WrittenAttention *found) {
  if ((result->prim != PRIM_MATMUL && result->prim != PRIM_DIVIDE) || !dtype_is_float(result->dtype) ||
      !node_size(result))
    return false;
  Match m = {&(Search){constants, g, 0}, {.scale = 1, .inner = {result}, .inner_count = 1}};
  const Node *product = result->prim == PRIM_DIVIDE ? past_casts(&m, result->operands[0]) : result;
  if (product->prim != PRIM_MATMUL || product->operand_count != 2 ||
      ATTRS(MatmulAttrs, product)->alpha != 1 || !node_size(product->operands[0]) || !take_node(&m, product))
    return false;
  const Node *scores =
      product == result ? scores_of_weights(&m, product->operands[0])
                        : exponentiated(&m, product->operands[0], past_row_spread(&m, result->operands[1]));
  if (!scores || !match_scores(&m, scores)) return false;
  *found = m.found;
  found->scores = scores->shape;
  found->values = product->operands[1];
  return is_worth_replacing(found);
}
