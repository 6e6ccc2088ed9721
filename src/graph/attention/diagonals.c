// Masks that depend only on the distance from a query to a key. One is evaluated along its first row and
// column alone, once it is shown not to change down the diagonals, so its size does not matter.
#include <string.h>

#include "base/numbers.h"
#include "graph/attention/written.h"
#include "graph/build.h"

enum { MOST_VISITS = 128, LARGEST_EXACT_FLOAT = 1 << 22 };

// The index along an axis is start + per_row * row + per_column * column.
typedef struct {
  int64_t start, per_row, per_column;
} Index;

// The values along the edge, and what a step down a diagonal adds to them. `edge` is NULL if that varies.
typedef struct {
  Node *edge;
  int64_t slope;
} Diagonals;

typedef struct {
  Folder *constants;
  Graph *g;
  int64_t rows, columns;
  int visits;
} Search;

static Diagonals diagonals_of(Search *s, Node *x, const Index *at);

static int64_t edge_length(const Search *s) { return s->rows + s->columns - 1; }

static int64_t index_on_edge(const Search *s, Index index, int64_t place) {
  int64_t lead = place - (s->columns - 1);
  return index.start + index.per_row * max64(lead, 0) + index.per_column * max64(-lead, 0);
}

static Node *edge_constant(Search *s, DType dtype, const void *data) {
  return build_constant(s->g, (Tensor){dtype, SHAPE(edge_length(s)), data});
}

static Diagonals of_iota(Search *s, const Node *x, Index index) {
  int64_t *values = NEW_ARRAY(s->g->cx, int64_t, edge_length(s));
  for (int64_t i = 0; i < edge_length(s); i++) values[i] = index_on_edge(s, index, i);
  return (Diagonals){build_astype(s->g, edge_constant(s, DT_INT64, values), x->dtype),
                     index.per_row + index.per_column};
}

static int64_t integer_at(Tensor t, int64_t position) {
  return scalar_convert(t.dtype, DT_INT64,
                        scalar_load(t.dtype, (const char *)t.data + position * dtype_size(t.dtype)))
      .i64;
}

// A stored range has a slope, and anything else must be seen to stay the same.
static bool has_slope(const Search *s, Tensor t, Index flat, int64_t *slope) {
  int64_t step = flat.per_row + flat.per_column, size = dtype_size(t.dtype);
  int64_t rows = flat.per_row ? s->rows - 1 : 1, columns = flat.per_column ? s->columns - 1 : 1;
  bool may_slope = t.dtype == DT_INT32 || t.dtype == DT_INT64;
  for (int64_t row = 0; row < rows; row++)
    for (int64_t column = 0; column < columns; column++) {
      int64_t at = flat.start + row * flat.per_row + column * flat.per_column, change = 0;
      const char *here = (const char *)t.data + at * size;
      if (may_slope ? __builtin_sub_overflow(integer_at(t, at + step), integer_at(t, at), &change)
                    : memcmp(here, here + step * size, (size_t)size) != 0)
        return false;
      if (!row && !column) *slope = change;
      if (change != *slope || change < -LARGEST_EXACT_FLOAT || change > LARGEST_EXACT_FLOAT) return false;
    }
  return true;
}

static Diagonals of_stored(Search *s, const Node *x, const Index *at) {
  Tensor t;
  if (!fold_distinct(s->constants, s->g, x, &t)) return (Diagonals){0};
  Index flat = {0};
  for (int64_t axis = t.shape.rank, stride = 1; axis--; stride *= t.shape.dims[axis])
    if (t.shape.dims[axis] > 1)
      flat = (Index){flat.start + stride * at[axis].start, flat.per_row + stride * at[axis].per_row,
                     flat.per_column + stride * at[axis].per_column};
  int64_t slope = 0, size = dtype_size(t.dtype);
  if (!has_slope(s, t, flat, &slope)) return (Diagonals){0};
  char *values = allocate(s->g->cx, (size_t)edge_length(s), (size_t)size);
  for (int64_t i = 0; i < edge_length(s); i++)
    memcpy(values + i * size, (const char *)t.data + index_on_edge(s, flat, i) * size, (size_t)size);
  return (Diagonals){edge_constant(s, t.dtype, values), slope};
}

// False for a view that mixes axes.
static bool index_of_operand(const Node *x, const Index *at, Index *inner) {
  const Node *source = x->operands[0];
  for (int axis = 0, from = 0; axis < x->shape.rank; axis++) {
    if (x->prim == PRIM_TRANSPOSE) {
      inner[ATTRS(TransposeAttrs, x)->order[axis]] = at[axis];
    } else if (x->prim == PRIM_SLICE) {
      SliceAxis w = ATTRS(SliceAxis, x)[axis];
      inner[axis] =
          (Index){w.start + w.step * at[axis].start, w.step * at[axis].per_row, w.step * at[axis].per_column};
    } else if (x->prim == PRIM_BROADCAST) {
      from = axis - (x->shape.rank - source->shape.rank);
      if (from >= 0 && node_dim(source, from) > 1) inner[from] = at[axis];
    } else if (node_dim(x, axis) > 1) {
      while (x->prim == PRIM_RESHAPE && node_dim(source, from) == 1) from++;
      if (x->prim != PRIM_RESHAPE || node_dim(source, from) != node_dim(x, axis)) return false;
      inner[from++] = at[axis];
    }
  }
  return x->prim != PRIM_AS_STRIDED;
}

// Sloping values must stay whole numbers that their type holds exactly, all over the matrix.
static bool stays_exact(Search *s, Diagonals d) {
  DType dtype = d.edge->dtype;
  Tensor t;
  if (dtype_size(dtype) < 4 || dtype_is_unsigned(dtype) || dtype == DT_COMPLEX64 ||
      abs64(d.slope) > LARGEST_EXACT_FLOAT / s->rows ||
      !fold_whole(s->constants, s->g, build_astype(s->g, d.edge, DT_FLOAT64), &t))
    return false;
  for (int64_t i = 0; i < edge_length(s); i++) {
    double value = scalar_load(DT_FLOAT64, (const double *)t.data + i).f64;
    if (!(value >= -LARGEST_EXACT_FLOAT && value <= LARGEST_EXACT_FLOAT) || value != (double)(int64_t)value)
      return false;
  }
  return true;
}

static Diagonals of_map(Search *s, const Node *x, const Index *at) {
  Node edge = *x, *operands[3] = {0};
  int64_t slopes[3] = {0}, slope = 0;
  for (int i = 0; i < x->operand_count; i++) {
    Diagonals d = diagonals_of(s, x->operands[i], at);
    if (!d.edge || (d.slope && !stays_exact(s, d))) return (Diagonals){0};
    operands[i] = d.edge;
    slopes[i] = d.slope;
  }
  double factor;
  bool compares = x->prim >= PRIM_EQUAL && x->prim <= PRIM_GREATER_EQUAL;
  if (x->prim == PRIM_ADD || x->prim == PRIM_SUBTRACT || x->prim == PRIM_ASTYPE)
    slope = slopes[0] + (x->prim == PRIM_SUBTRACT ? -slopes[1] : slopes[1]);
  else if (x->prim == PRIM_MULTIPLY && is_constant_number(s->constants, s->g, x->operands[1], &factor) &&
           factor == 1)
    slope = slopes[0];
  else if (compares ? slopes[0] != slopes[1] : slopes[0] || slopes[1] || slopes[2])
    return (Diagonals){0};
  edge.shape = SHAPE(edge_length(s));
  edge.operands = operands;
  return (Diagonals){graph_add(s->g, edge), slope};
}

static Diagonals diagonals_of(Search *s, Node *x, const Index *at) {
  if (++s->visits > MOST_VISITS) return (Diagonals){0};
  if (x->prim == PRIM_IOTA) return of_iota(s, x, at[0]);
  if (node_kind(x) == KIND_MAP) return of_map(s, x, at);
  Index inner[MAX_RANK] = {0};
  return node_kind(x) == KIND_VIEW && index_of_operand(x, at, inner) ? diagonals_of(s, x->operands[0], inner)
                                                                     : of_stored(s, x, at);
}

const double *diagonal_values(Folder *constants, Graph *g, Node *matrix, int64_t rows, int64_t columns) {
  int rank = matrix->shape.rank;
  if (node_size(matrix) != rows * columns || rows < 2 || rows + columns > MAX_FOLDED_ELEMENTS ||
      !fold_is_possible(constants, g, matrix))
    return NULL;
  Index at[MAX_RANK] = {0};
  at[rank - 2].per_row = at[rank - 1].per_column = 1;
  Diagonals d = diagonals_of(&(Search){constants, g, rows, columns, 0}, matrix, at);
  Tensor values;
  if (!d.edge || d.slope || !fold_whole(constants, g, build_astype(g, d.edge, DT_FLOAT64), &values))
    return NULL;
  return values.data;
}
