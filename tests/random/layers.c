// Large matrix products of every kind, and what follows them in a model.
#include "base/numbers.h"
#include "random/weights.h"

// What the reference interpreter can afford, for each element of the generator's budget.
enum { TERMS_PER_BUDGET = 50, WEIGHTS_PER_BUDGET = 4 };

typedef struct {
  DType dtype;
  int64_t batch, m, n, k, experts;
  const char *x, *indices; // shared by the two products of a gate
} Layer;

// A product of the layer's x with new weights.
typedef const char *Product(Generator *g, const Layer *layer);

static Shape matrices(Generator *g, int64_t batch, int64_t rows, int64_t columns) {
  return shape_copy(g->cx, batch > 1 ? SHAPE(batch, rows, columns) : SHAPE(rows, columns));
}

static const char *dense(Generator *g, const Layer *l) {
  Shape shape = matrices(g, chance(g, 50) ? l->batch : 1, l->k, l->n);
  DType dtype = chance(g, 88) ? l->dtype : chance(g, 50) ? DT_FLOAT32 : DT_BFLOAT16;
  const char *w = draw_matrices(g, dtype, shape);
  if (chance(g, 75)) return EXPRESSION("%s @ %s", l->x, w);
  const char *c = new_input(g, l->dtype, chance(g, 60) ? SHAPE(l->n) : SHAPE(l->m, l->n)).name;
  return EXPRESSION("mx.addmm(%s, %s, %s%s)", c, l->x, w, chance(g, 50) ? "" : ", 0.5, -2.0");
}

static const char *fp8(Generator *g, const Layer *l) {
  return EXPRESSION("%s @ %s", l->x, draw_fp8(g, l->dtype, SHAPE(l->k, l->n)));
}

static bool packs_columns(Generator *g, const Layer *l) { return l->n % 32 == 0 && chance(g, 35); }

static const char *quantized(Generator *g, const Layer *l) {
  if (packs_columns(g, l))
    return EXPRESSION("mx.quantized_matmul(%s, %s, transpose=False)", l->x,
                      draw_quantized(g, l->dtype, SHAPE(l->k, l->n)));
  return EXPRESSION("mx.quantized_matmul(%s, %s)", l->x, draw_quantized(g, l->dtype, SHAPE(l->n, l->k)));
}

static const char *ggml(Generator *g, const Layer *l) {
  if (packs_columns(g, l)) return EXPRESSION("%s @ %s", l->x, draw_ggml(g, l->dtype, SHAPE(l->k, l->n)));
  const char *w = draw_ggml(g, l->dtype, SHAPE(l->n, l->k));
  return chance(g, 85) ? EXPRESSION("%s @ %s.T", l->x, w) : EXPRESSION("%s @ %s.swapaxes(-1, -2)", w, l->x);
}

static const char *experts(Generator *g, const Layer *l) {
  const char *w =
      l->k % 32 == 0 && chance(g, 15)
          ? EXPRESSION("%s.swapaxes(-1, -2)", draw_ggml(g, l->dtype, SHAPE(l->experts, l->n, l->k)))
          : draw_matrices(g, l->dtype, SHAPE(l->experts, l->k, l->n));
  return EXPRESSION("mx.gather_mm(%s, %s, %s)", l->x, w, l->indices);
}

static const char *quantized_experts(Generator *g, const Layer *l) {
  bool is_transposed = !packs_columns(g, l);
  Shape shape = is_transposed ? SHAPE(l->experts, l->n, l->k) : SHAPE(l->experts, l->k, l->n);
  return EXPRESSION("mx.gather_qmm(%s, %s, %s, transpose=%s)", l->x, draw_quantized(g, l->dtype, shape),
                    l->indices, is_transposed ? "True" : "False");
}

// A weighted sum is linear in the product, so that the gradient's bound stays tight.
static const char *expert_gradient(Generator *g, const Layer *l) {
  bool is_transposed = chance(g, 60), is_for_x = chance(g, 25);
  const char *w =
      new_input(g, l->dtype, is_transposed ? SHAPE(l->experts, l->n, l->k) : SHAPE(l->experts, l->k, l->n))
          .name;
  const char *cotangent = new_input(g, l->dtype, SHAPE(l->batch, l->m, l->n)).name,
             *argument = is_for_x ? l->x : w;
  return EXPRESSION("mx.grad(lambda %s: (mx.gather_mm(%s, %s%s, %s) * %s).sum())(%s)", argument, l->x, w,
                    is_transposed ? ".swapaxes(-1, -2)" : "", l->indices, cotangent, argument);
}

static const char *segments(Generator *g, const Layer *l) {
  return EXPRESSION("mx.segmented_mm(%s, %s, %s)", l->x, draw_matrices(g, l->dtype, SHAPE(l->k, l->n)),
                    l->indices);
}

static const char *block_mask(Generator *g, const Layer *l, int64_t rows, int64_t columns, int64_t block) {
  if (chance(g, 45)) return "None";
  Shape shape = matrices(g, chance(g, 50) ? l->batch : 1, ceil_div(rows, block), ceil_div(columns, block));
  return EXPRESSION("%s > 0", new_integers(g, DT_INT32, shape, 0, 2).name);
}

static const char *masked_blocks(Generator *g, const Layer *l) {
  int block = chance(g, 70) ? 32 : 64;
  const char *w = draw_matrices(g, l->dtype, SHAPE(l->k, l->n)), *out = block_mask(g, l, l->m, l->n, block),
             *left = block_mask(g, l, l->m, l->k, block), *right = block_mask(g, l, l->k, l->n, block);
  return EXPRESSION("mx.block_masked_mm(%s, %s, %d, %s, %s, %s)", l->x, w, block, out, left, right);
}

static void draw_rows(Generator *g, Layer *l) {
  l->x = define(g, draw_matrices(g, l->dtype, matrices(g, l->batch, l->m, l->k))).name;
}

static void draw_fp8_rows(Generator *g, Layer *l) {
  l->x = define(g, draw_fp8(g, l->dtype, matrices(g, l->batch, l->m, l->k))).name;
}

static void draw_segments(Generator *g, Layer *l) {
  l->x = define(g, draw_matrices(g, l->dtype, SHAPE(l->m, l->k))).name;
  const char *bounds = new_integers(g, DT_UINT32, SHAPE(l->batch, 2), 0, l->k + 1).name;
  l->indices = define(g, EXPRESSION("mx.sort(%s.flatten()).reshape(-1, 2)", bounds)).name;
  if (chance(g, 40)) l->indices = define(g, EXPRESSION("mx.sort(%s)", bounds)).name;
}

// Most rows go to an expert alone, as tokens do.
static void draw_routes(Generator *g, Layer *l) {
  if (chance(g, 75)) l->batch *= l->m, l->m = 1;
  bool gathers = chance(g, 45), is_sorted = chance(g, 35);
  int64_t sources = gathers ? draw_extent(g, l->batch) : l->batch;
  l->x = define(g, draw_matrices(g, l->dtype, SHAPE(sources, l->m, l->k))).name;
  const char *chosen =
      new_integers(g, chance(g, 50) ? DT_UINT32 : DT_INT32, SHAPE(l->batch), 0, l->experts).name;
  if (is_sorted) chosen = define(g, EXPRESSION("mx.sort(%s)", chosen)).name;
  l->indices = EXPRESSION("rhs_indices=%s%s", chosen, is_sorted && !gathers ? ", sorted_indices=True" : "");
  if (!gathers) return;
  const char *places = new_integers(g, DT_UINT32, SHAPE(l->batch), 0, sources).name;
  if (chance(g, 40))
    l->x = define(g, EXPRESSION("%s[%s]", l->x, places)).name;
  else if ((l->experts == 1 || l->experts == l->batch) && chance(g, 50))
    l->indices = EXPRESSION("lhs_indices=%s", places);
  else
    l->indices = EXPRESSION("lhs_indices=%s, %s", places, l->indices);
}

typedef struct {
  Product *product;
  void (*draw_x)(Generator *g, Layer *layer);
  int weight;
  bool is_packed;
} Kind;

static const Kind kinds[] = {
    {dense, draw_rows, 25, false},
    {fp8, draw_fp8_rows, 8, false},
    {quantized, draw_rows, 18, true},
    {ggml, draw_rows, 12, true},
    {experts, draw_routes, 11, false},
    {quantized_experts, draw_routes, 10, true},
    {expert_gradient, draw_routes, 6, false},
    {segments, draw_segments, 5, false},
    {masked_blocks, draw_rows, 5, false},
};

static const Kind *draw_kind(Generator *g) {
  const Kind *kind = kinds;
  for (int64_t rest = draw_below(g, 100); rest >= kind->weight; kind++) rest -= kind->weight;
  return kind;
}

static int64_t draw_length(Generator *g, int64_t limit) {
  return limit >= 8 && chance(g, 60) ? 8 * draw_between(g, 1, limit / 8) : draw_extent(g, max64(limit, 1));
}

static Layer draw_sizes(Generator *g, const Kind *kind) {
  static const DType types[] = {DT_BFLOAT16, DT_BFLOAT16, DT_FLOAT16, DT_FLOAT16, DT_FLOAT32};
  Layer l = {.dtype = types[draw_below(g, COUNT_OF(types))]};
  bool is_routed = kind->draw_x == draw_routes;
  l.experts = is_routed ? draw_between(g, 1, 6) : 1;
  l.batch = kind->product == segments || chance(g, 25) ? draw_between(g, 2, 5) : 1;
  l.k =
      kind->is_packed || chance(g, 50) ? draw_between(g, 1, 3) << draw_between(g, 5, 8) : draw_length(g, 600);
  l.n = draw_length(g, min64(300, WEIGHTS_PER_BUDGET * g->budget / (l.k * l.experts)));
  if (l.n > 32 && chance(g, 30)) l.n -= l.n % 32;
  // The reference stores the weights of every routed row.
  int64_t terms = (is_routed ? TERMS_PER_BUDGET / 2 : TERMS_PER_BUDGET) * g->budget;
  l.m = draw_extent(g, clamp64(min64(terms / l.k, g->budget) / (l.batch * l.n), 1, 300));
  return l;
}

static const char *draw_activation(Generator *g) {
  return draw_word(g, "nn.relu nn.silu nn.gelu nn.gelu_approx mx.sigmoid mx.tanh mx.abs");
}

static const char *draw_pointwise(Generator *g, Operand y) {
  int rank = y.shape.rank;
  switch (draw_below(g, 8)) {
  case 0:
  case 1: return EXPRESSION("%s + %s", y.name, new_input(g, y.dtype, SHAPE(y.shape.dims[rank - 1])).name);
  case 2:
    return EXPRESSION("%s * %s", y.name, new_input(g, DT_FLOAT32, SHAPE(y.shape.dims[rank - 2], 1)).name);
  case 3: return EXPRESSION("%s + %s", y.name, operand_shaped(g, y.dtype, y.shape, true).name);
  case 4: return EXPRESSION("%s.astype(mx.%s)", y.name, draw_word(g, "float32 float16 bfloat16"));
  case 5:
    return EXPRESSION("%s%s", y.name, draw_word(g, "*0.125 .swapaxes(-1,-2) .swapaxes(0,-2) [...,::-1]"));
  default: return EXPRESSION("%s(%s / 16)", draw_activation(g), y.name);
  }
}

static void add_epilogue(Generator *g, Operand y) {
  for (int64_t count = draw_below(g, 4); count > 0; count--) y = define(g, draw_pointwise(g, y));
  if (chance(g, 70)) return;
  const char *reduction = draw_word(g, "sum sum max max min mean argmax logsumexp var");
  define(g, EXPRESSION("mx.%s(%s, axis=%s)", reduction, y.name, draw_word(g, "-1 -2")));
}

// As in a recurrent cell.
static Operand split_in_gates(Generator *g, Operand y) {
  int64_t columns = y.shape.dims[y.shape.rank - 1], count = draw_between(g, 2, 4);
  if (columns % count) return y;
  if (chance(g, 60)) y = define(g, EXPRESSION("%s + %s", y.name, new_input(g, y.dtype, y.shape).name));
  const char *cell = NULL;
  for (int64_t first = 0; first < columns; first += columns / count) {
    const char *gate = EXPRESSION("%s(%s[..., %d:%d] / 16)", draw_activation(g), y.name, (int)first,
                                  (int)(first + columns / count));
    cell = cell ? EXPRESSION("(%s %s %s)", cell, draw_word(g, "+ * *"), gate) : gate;
  }
  return define(g, cell);
}

void add_layer(Generator *g) {
  const Kind *kind = draw_kind(g);
  Layer layer = draw_sizes(g, kind);
  g->main_type = layer.dtype;
  kind->draw_x(g, &layer);
  bool is_gated = chance(g, 22);
  uint64_t choices = g->state;
  Operand y = define(g, kind->product(g, &layer));
  if (is_gated) {
    g->state = choices; // the same again, but for the inputs' names and so their values
    Operand up = define(g, kind->product(g, &layer));
    y = define(g, EXPRESSION("%s(%s / 16) * %s", draw_activation(g), y.name, up.name));
  } else if (chance(g, 30)) {
    y = split_in_gates(g, y);
  }
  add_epilogue(g, y);
}
