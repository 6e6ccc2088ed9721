// The library's fast kernels need rows that start and end at aligned addresses; the others are up to eight
// times slower. So a large 16-bit product of other matrices is made of copies padded with zeros.
#include <inttypes.h>

#include "base/numbers.h"
#include "base/text.h"
#include "cuda/calls/products/cublas.h"
#include "cuda/calls/products/problem.h"

#define ELEMENT_BYTES 2
#define PADDED_ROW_BYTES 64             // whole sectors of the cache
#define LEAST_MULTIPLICATIONS (1 << 26) // in a smaller product, the copies' launches cost more than they save
#define MOST_ITEMS 16                   // that a thread copies

typedef struct {
  int64_t actual, padded;
} Extent;

// Rows and columns are those in memory, so they are swapped for a transposed matrix.
typedef struct {
  Place place;
  MatrixLayout layout;
  int64_t count, rows, columns;
} Stored;

static Extent extent_of(int64_t actual, bool runs_along_rows) {
  bool pads = runs_along_rows && actual * ELEMENT_BYTES % VECTOR_BYTES;
  return (Extent){actual, pads ? round_up(actual, PADDED_ROW_BYTES / ELEMENT_BYTES) : actual};
}

static Stored stored(Place place, MatrixLayout layout, int64_t batch, int64_t rows, int64_t columns) {
  return (Stored){place, layout, layout.batch_stride ? batch : 1, layout.is_transposed ? columns : rows,
                  layout.is_transposed ? rows : columns};
}

static bool is_ready(MatrixLayout layout, Extent rows, Extent columns) {
  return layout.alignment >= VECTOR_BYTES && rows.padded == rows.actual && columns.padded == columns.actual;
}

static Stored padded_workspace(Lowering *lowering, MatrixLayout like, int64_t batch, Extent rows,
                               Extent columns) {
  Stored matrix = stored(NULL_PLACE, like, batch, rows.padded, columns.padded);
  int64_t size = matrix.rows * matrix.columns;
  matrix.place = add_workspace(lowering, matrix.count * size * ELEMENT_BYTES);
  matrix.layout = (MatrixLayout){matrix.columns, matrix.count > 1 ? size : 0, like.is_transposed,
                                 (int)gcd64(matrix.columns * ELEMENT_BYTES, BUFFER_ALIGNMENT)};
  return matrix;
}

// `to` is dense.
static void add_copy(Lowering *lowering, Stored to, Stored from) {
  int64_t pieces = ceil_div(to.columns, WARP * MOST_ITEMS), items = ceil_div(to.columns, WARP * pieces);
  const char *function = format_string(
      lowering->cx, "restride<%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ">",
      to.count, to.rows, to.columns, from.rows, from.columns, items);
  add_template_launch(lowering, thread_for_each("restride.cuh", function, to.count * to.rows * pieces * WARP),
                      PLACES(to.place, from.place, number_place(from.layout.batch_stride),
                             number_place(from.layout.leading_stride)));
}

static void pad_operand(Lowering *lowering, Place *place, MatrixLayout *layout, int64_t batch, Extent rows,
                        Extent columns) {
  if (is_ready(*layout, rows, columns)) return;
  Stored padded = padded_workspace(lowering, *layout, batch, rows, columns);
  add_copy(lowering, padded, stored(*place, *layout, batch, rows.actual, columns.actual));
  *place = padded.place;
  *layout = padded.layout;
}

Place add_realigned_lines(Lowering *lowering, Place place, const Layout *layout, int along) {
  int64_t dims[MAX_RANK], strides[MAX_RANK];
  Layout distinct = without_broadcasts(layout, dims), copy = realigned_layout(layout, along, strides);
  int across = other_axis(layout, along);
  MatrixLayout from = {layout->strides[across], .batch_stride = matrix_stride(&distinct) / ELEMENT_BYTES};
  pad_operand(lowering, &place, &from, shape_size((Shape){layout->shape.rank - 2, dims}),
              extent_of(dims[across], false), (Extent){dims[along], copy.strides[across]});
  return place;
}

void add_realigned_product(Lowering *lowering, Product product) {
  ProductShape *shape = &product.shape;
  int64_t batch = shape->batch;
  bool is_dense = shape->result.leading_stride == shape->n &&
                  (batch == 1 || shape->result.batch_stride == shape->m * shape->n);
  if (!dtype_is_half(product_result_type(shape)) || !is_dense ||
      (double)batch * shape->m * shape->n * shape->k < LEAST_MULTIPLICATIONS) {
    add_product(lowering, &product);
    return;
  }
  Extent m = extent_of(shape->m, shape->a.is_transposed), n = extent_of(shape->n, true);
  Extent k = extent_of(shape->k, !shape->a.is_transposed || shape->b.is_transposed);
  pad_operand(lowering, &product.a, &shape->a, batch, m, k);
  pad_operand(lowering, &product.b, &shape->b, batch, k, n);
  if (shape->has_c) pad_operand(lowering, &product.c, &shape->c, batch, m, n);
  if (shape->has_bias)
    pad_operand(lowering, &product.bias, &(MatrixLayout){.alignment = VECTOR_BYTES}, 1, extent_of(1, false),
                n);

  Stored result = stored(product.result, shape->result, batch, m.actual, n.actual);
  bool pads_result = !is_ready(shape->result, m, n);
  Stored written = pads_result ? padded_workspace(lowering, shape->result, batch, m, n) : result;
  product.result = written.place;
  shape->result = written.layout;
  if (!shape->has_c) shape->c = written.layout;
  shape->m = m.padded, shape->n = n.padded, shape->k = k.padded;
  add_product(lowering, &product);
  if (pads_result) add_copy(lowering, result, written);
}
