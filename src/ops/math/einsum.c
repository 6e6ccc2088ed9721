// Einstein summation, as a sequence of batched matrix products.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "ops/lowering.h"

// A label is a letter's code, or below MAX_RANK an axis of "...", with the last one at MAX_RANK - 1.
enum { LABEL_COUNT = 128, MOST_OPERANDS = 256 };
typedef unsigned __int128 Labels;

static Labels label_bit(int label) { return (Labels)1 << label; }
static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// An array with a label for each axis.
typedef struct {
  Node *x;
  int rank;
  char labels[LABEL_COUNT];
} Term;

typedef struct {
  Graph *g;
  Term *terms;
  int count;
  Term result;
  int64_t extents[LABEL_COUNT];
  int uses[LABEL_COUNT]; // by terms and the result
} Sum;

static Labels labels_of(const Term *term) {
  Labels labels = 0;
  for (int axis = 0; axis < term->rank; axis++) labels |= label_bit(term->labels[axis]);
  return labels;
}

static void count_uses(Sum *sum, const Term *term, int change) {
  for (int axis = 0; axis < term->rank; axis++) sum->uses[(int)term->labels[axis]] += change;
}

static void add_ellipsis(Term *term, int rank) {
  for (int back = rank; back > 0; back--) term->labels[term->rank++] = (char)(MAX_RANK - back);
}

static int count_letters(const char *text) {
  int count = 0;
  for (size_t i = strcspn(text, ",-"); i-- > 0;) count += is_letter(text[i]);
  return count;
}

// Reads up to a comma or an arrow, and gives what follows.
static const char *read_labels(Graph *g, const char *text, int ellipsis_rank, Term *term) {
  if (count_letters(text) > MAX_RANK) graph_fail(g, "a term has more than the limit of %d labels", MAX_RANK);
  for (bool has_ellipsis = false; *text && *text != ',' && *text != '-'; text++) {
    if (is_letter(*text)) {
      term->labels[term->rank++] = *text;
    } else if (strncmp(text, "...", 3) == 0 && !has_ellipsis) {
      add_ellipsis(term, ellipsis_rank);
      has_ellipsis = true;
      text += 2;
    } else if (*text != ' ') {
      graph_fail(g, "a term is made of letters and at most one '...', but has '%s'", text);
    }
  }
  return text;
}

// Without an arrow: the axes of "...", then the letters that occur once, in order.
static void imply_result(Sum *sum, int ellipsis_rank) {
  add_ellipsis(&sum->result, ellipsis_rank);
  for (int label = MAX_RANK; label < LABEL_COUNT; label++)
    if (sum->uses[label] == 1) sum->result.labels[sum->result.rank++] = (char)label;
}

static void read_subscripts(Sum *sum, const char *subscripts, Nodes operands) {
  Graph *g = sum->g;
  const char *text = subscripts;
  int widest_ellipsis = 0;
  for (int i = 0; i < sum->count; i++) {
    Term *term = &sum->terms[i];
    term->x = operands.items[i];
    int spare = (int)max64(term->x->shape.rank - count_letters(text), 0);
    text = read_labels(g, text, spare, term);
    bool is_last = i == sum->count - 1;
    if ((*text == ',') == is_last)
      graph_fail(g, "'%s' does not have one term for each of %d operands", subscripts, sum->count);
    if (term->rank != term->x->shape.rank)
      graph_fail(g, "term %d of '%s' does not fit %s", i + 1, subscripts, node_type_text(g, term->x));
    text += !is_last;
    widest_ellipsis = (int)max64(widest_ellipsis, spare);
    count_uses(sum, term, 1);
  }
  if (!*text)
    imply_result(sum, widest_ellipsis);
  else if (text[1] != '>' || *read_labels(g, text + 2, widest_ellipsis, &sum->result))
    graph_fail(g, "'%s' does not end in '->' and one term", subscripts);
  Labels seen = 0;
  for (int axis = 0; axis < sum->result.rank; axis++) {
    int label = (unsigned char)sum->result.labels[axis];
    if (!sum->uses[label] || seen & label_bit(label))
      graph_fail(g, "the result's label '%c' is repeated, or is in no operand", label);
    seen |= label_bit(label);
  }
}

static void remove_axis(Term *term, int axis) {
  memmove(&term->labels[axis], &term->labels[axis + 1], (size_t)(--term->rank - axis));
}

static void take_diagonals(Graph *g, Term *term) {
  for (int axis = 0; axis < term->rank;) {
    char label = term->labels[axis];
    const char *again = memchr(&term->labels[axis + 1], label, (size_t)(term->rank - axis - 1));
    if (!again) {
      axis++;
      continue;
    }
    int other = (int)(again - term->labels);
    if (node_dim(term->x, axis) != node_dim(term->x, other))
      graph_fail(g, "the axes labelled '%c' in %s differ", label, node_type_text(g, term->x));
    term->x = build_diagonal(g, term->x, axis, other, 0);
    remove_axis(term, other);
    remove_axis(term, axis);
    term->labels[term->rank++] = label;
  }
}

static void measure_labels(Sum *sum) {
  for (int label = 0; label < LABEL_COUNT; label++) sum->extents[label] = 1;
  for (const Term *term = sum->terms; term < sum->terms + sum->count; term++) {
    for (int axis = 0; axis < term->rank; axis++) {
      int64_t own = node_dim(term->x, axis), *extent = &sum->extents[(int)term->labels[axis]];
      if (own != 1 && *extent != 1 && own != *extent)
        graph_fail(sum->g, "axis %d of %s does not match the extent %" PRId64 " that its label has elsewhere",
                   axis, node_type_text(sum->g, term->x), *extent);
      if (own != 1) *extent = own;
    }
  }
}

static void drop_axes(Graph *g, Term *term, Axes axes) {
  term->x = build_squeeze(g, term->x, axes);
  for (int axis = term->rank; axis-- > 0;)
    if (axes_have(axes, axis)) remove_axis(term, axis);
}

// An axis that is only broadcast might as well be absent.
static void drop_broadcast_axes(const Sum *sum, Term *term) {
  Axes axes = 0;
  for (int axis = 0; axis < term->rank; axis++)
    if (node_dim(term->x, axis) != sum->extents[(int)term->labels[axis]]) axes |= axis_bit(axis);
  drop_axes(sum->g, term, axes);
}

static void sum_private_axes(const Sum *sum, Term *term) {
  Axes axes = 0;
  for (int axis = 0; axis < term->rank; axis++)
    if (sum->uses[(int)term->labels[axis]] == 1) axes |= axis_bit(axis);
  if (axes) term->x = build_sum(sum->g, term->x, axes);
  drop_axes(sum->g, term, axes);
}

static double size_of(const Sum *sum, const Term *term, Labels within) {
  double size = 1;
  for (int axis = 0; axis < term->rank; axis++)
    if (within & label_bit(term->labels[axis])) size *= (double)sum->extents[(int)term->labels[axis]];
  return size;
}

// The labels that two terms share and that nothing else needs.
static Labels summed_between(const Sum *sum, const Term *a, const Term *b) {
  Labels in_b = labels_of(b), summed = 0;
  for (int axis = 0; axis < a->rank; axis++)
    if (sum->uses[(int)a->labels[axis]] == 2) summed |= in_b & label_bit(a->labels[axis]);
  return summed;
}

// Greedy: of the pairs that share a label, the one that most shrinks what is held, then the least work.
static void choose_pair(const Sum *sum, int *first, int *second) {
  struct {
    bool is_outer;
    double growth, work;
  } best = {true, INFINITY, INFINITY};
  for (int i = 0; i < sum->count; i++) {
    for (int j = i + 1; j < sum->count; j++) {
      const Term *a = &sum->terms[i], *b = &sum->terms[j];
      Labels in_a = labels_of(a), in_b = labels_of(b);
      double added = size_of(sum, b, ~in_a), work = size_of(sum, a, in_a) * added;
      double growth =
          size_of(sum, a, ~summed_between(sum, a, b)) * added - size_of(sum, a, in_a) - size_of(sum, b, in_b);
      bool is_outer = !(in_a & in_b);
      if (is_outer != best.is_outer ? is_outer
          : growth != best.growth   ? growth > best.growth
                                    : work >= best.work)
        continue;
      best.is_outer = is_outer, best.growth = growth, best.work = work;
      *first = i, *second = j;
    }
  }
}

static void append_labels(Term *to, const Term *from, Labels chosen) {
  for (int axis = 0; axis < from->rank; axis++)
    if (chosen & label_bit(from->labels[axis])) to->labels[to->rank++] = from->labels[axis];
}

// The term's array with its axes in the order of `layout`, which has all its labels; the others get extent 1.
static Node *arranged(const Sum *sum, const Term *term, const Term *layout) {
  int order[MAX_RANK], count = 0;
  int64_t dims[LABEL_COUNT];
  for (int axis = 0; axis < layout->rank; axis++) {
    const char *own = memchr(term->labels, layout->labels[axis], (size_t)term->rank);
    dims[axis] = own ? sum->extents[(int)*own] : 1;
    if (own) order[count++] = (int)(own - term->labels);
  }
  return build_reshape(sum->g, build_transpose(sum->g, term->x, order), (Shape){layout->rank, dims});
}

// [batch..., rows, columns]. The batch axes stay apart, so that they need not be mergeable in memory.
static Node *as_matrices(const Sum *sum, const Term *term, const Term *batch, const Term *rows,
                         const Term *columns) {
  Term layout = *batch;
  append_labels(&layout, rows, labels_of(rows));
  append_labels(&layout, columns, labels_of(columns));
  Node *x = arranged(sum, term, &layout);
  Axes before_columns = axes_below(batch->rank + rows->rank);
  Shape matrix = SHAPE(shape_size_of(x->shape, before_columns & ~axes_below(batch->rank)),
                       shape_size_of(x->shape, ~before_columns));
  return build_regroup(sum->g, x, batch->rank, layout.rank, matrix);
}

static Term labels_among(const Term *from, Labels chosen) {
  Term some = {0};
  append_labels(&some, from, chosen);
  return some;
}

static Term multiply_terms(const Sum *sum, const Term *a, const Term *b) {
  Graph *g = sum->g;
  Labels shared = labels_of(a) & labels_of(b), summed = summed_between(sum, a, b);
  Term product = summed ? labels_among(a, shared & ~summed) : *a;
  if (!summed) {
    append_labels(&product, b, ~shared);
    Node *left = arranged(sum, a, &product);
    product.x = build_multiply(g, left, arranged(sum, b, &product));
    return product;
  }
  Term rows = labels_among(a, ~shared), depth = labels_among(a, summed), columns = labels_among(b, ~shared);
  Node *left = as_matrices(sum, a, &product, &rows, &depth);
  Node *matrices = build_matmul(g, left, as_matrices(sum, b, &product, &depth, &columns));
  append_labels(&product, a, ~shared);
  append_labels(&product, b, ~shared);
  int64_t dims[LABEL_COUNT];
  for (int axis = 0; axis < product.rank; axis++) dims[axis] = sum->extents[(int)product.labels[axis]];
  product.x = build_reshape(g, matrices, (Shape){product.rank, dims});
  return product;
}

static void multiply_best_pair(Sum *sum) {
  int first = 0, second = 1;
  choose_pair(sum, &first, &second);
  Term product = multiply_terms(sum, &sum->terms[first], &sum->terms[second]);
  count_uses(sum, &sum->terms[first], -1);
  count_uses(sum, &sum->terms[second], -1);
  count_uses(sum, &product, 1);
  sum->terms[first] = product;
  sum->terms[second] = sum->terms[--sum->count];
}

Node *build_einsum(Graph *g, const char *subscripts, Nodes operands) {
  if (operands.count == 0 || operands.count > MOST_OPERANDS)
    graph_fail(g, "needs from 1 to %d operands", MOST_OPERANDS);
  Sum sum = {.g = g, .terms = NEW_ARRAY(g->cx, Term, operands.count), .count = (int)operands.count};
  read_subscripts(&sum, subscripts, operands);
  DType dtype = DT_BOOL;
  for (int i = 0; i < sum.count; i++) {
    take_diagonals(g, &sum.terms[i]);
    dtype = dtype_promote(dtype, sum.terms[i].x->dtype);
  }
  measure_labels(&sum);
  memset(sum.uses, 0, sizeof sum.uses);
  count_uses(&sum, &sum.result, 1);
  for (int i = 0; i < sum.count; i++) {
    sum.terms[i].x = build_astype(g, sum.terms[i].x, dtype);
    drop_broadcast_axes(&sum, &sum.terms[i]);
    count_uses(&sum, &sum.terms[i], 1);
  }
  for (int i = 0; i < sum.count; i++) sum_private_axes(&sum, &sum.terms[i]);
  while (sum.count > 1) multiply_best_pair(&sum);
  return arranged(&sum, &sum.terms[0], &sum.result);
}
