// PACKED_MATMUL and QUANTIZED_MATMUL. Rows that pick the same matrix are brought together, and each task
// multiplies such a band of rows by some of that matrix's columns.
#include "cpu/products/quantized.h"

#include <math.h>
#include <string.h>

#include "cpu/calls/calls.h"
#include "cpu/convert.h"
#include "cpu/loops/loops.h"
#include "cpu/products/products.h"

enum { ACTIVATIONS, CODES, SCALES, BIASES };

#define MAX_GROUP 256
// A fused kernel is faster at picking matrices with fewer weights or columns.
#define LEAST_PICKED_WEIGHTS 1024
#define LEAST_PICKED_COLUMNS 4
// A sum over the depth of weights that are not transposed has short blocks, so its error would grow beyond
// this.
#define MAX_UPRIGHT_DEPTH 65536
// With more rows to a matrix, decoding it once for an ordinary product is faster.
#define MOST_ROWS 256
#define TASKS_PER_THREAD 4
// Decoding a weight takes as long as multiplying it by this many rows.
#define DECODING_COST 3

typedef struct {
  int64_t matrix, first, rows; // `first` is a place in the order
} Band;

typedef struct {
  ContractionAttrs attrs;
  bool has_picks;
  int groups, x_places;
  const Decoder *decoder;
  int64_t m, n, k, matrices;
  int part_count;
  int64_t band_rows, panel_columns, panels;
  int64_t x_pitch;
  int64_t order_offset, ends_offset, bands_offset; // in the workspace, after the activations
  int threads;
} Product;

typedef struct {
  const Call *call;
  float *x;       // in the order
  int64_t *order; // the rows of the product, by the matrix that they pick
  Band *bands;
  int64_t band_count;
} Work;

static Product product_of(const Node *node) {
  Contraction c = contraction_of(node);
  Product p = {*c.attrs,           c.attrs->grouping == GROUPING_EXPERTS,
               c.groups,           c.x_places,
               .m = c.batch * c.m, .n = c.n,
               .k = c.k,           .part_count = c.part_count};
  const Node *codes = node->operands[CODES];
  if (p.attrs.rounding == DT_BOOL) p.attrs.rounding = DT_FLOAT32;
  p.decoder = ISA_PICK(find_decoder)(p.attrs.weights, codes->dtype);
  p.matrices = p.has_picks ? node_dim(codes, 0) : 1;
  return p;
}

static bool claims(const Node *node) {
  Product p = product_of(node);
  if (p.attrs.x_format != PACKED_PLAIN || p.attrs.grouping == GROUPING_SEGMENTS ||
      (!p.has_picks && p.m != node_dim(node, -2)))
    return false;
  if (!p.decoder || !dtype_widens_to_float32(node->dtype)) return false;
  if ((p.attrs.is_transposed ? p.k : p.n) % WEIGHT_UNIT) return false;
  if (!p.has_picks && p.m > MOST_ROWS) return false;
  if (!p.attrs.is_transposed && p.k > MAX_UPRIGHT_DEPTH) return false;
  if (p.has_picks && (p.n * p.k < LEAST_PICKED_WEIGHTS || p.n < LEAST_PICKED_COLUMNS)) return false;
  int group = p.attrs.weights.group_size;
  return p.attrs.weights.format != PACKED_AFFINE || (group % WEIGHT_UNIT == 0 && MAX_GROUP % group == 0 &&
                                                     dtype_widens_to_float32(node->operands[SCALES]->dtype));
}

static bool accepts(const Node *node, int operand, const Layout *layout) {
  if (operand == ACTIVATIONS || operand > product_of(node).part_count) return true;
  int last = layout->shape.rank - 1;
  return (layout->strides[last] == 1 || layout->shape.dims[last] == 1) && layout->strides[0] >= 0 &&
         layout->strides[last - 1] >= 0;
}

// Panels are as wide as their sums allow, unless the threads need more of them.
static void choose_panels(Product *p) {
  int64_t bands = max64(min64(p->m, p->matrices), ceil_div(p->m, MAX_PANEL_ROWS));
  double operations = (double)(p->m + DECODING_COST * bands) * (double)p->n * (double)p->k;
  int64_t tasks =
      (int64_t)fmin(operations / (16.0 * POOL_WORTHY_OPERATIONS), TASKS_PER_THREAD * pool_threads());
  int64_t unit = p->attrs.is_transposed
                     ? PANEL_COLUMN_UNIT
                     : max64(max64(p->decoder->block_length, p->attrs.weights.group_size), WEIGHT_UNIT);
  p->threads = tasks > 1 ? pool_threads() : 1;
  p->band_rows = min64(p->m, MAX_PANEL_ROWS);
  int64_t panels = ceil_div(p->n, MAX_PANEL_SUMS / p->band_rows / unit * unit);
  if (p->threads > 1) panels = max64(panels, ceil_div(tasks, bands));
  p->panel_columns = round_up(ceil_div(p->n, panels), unit);
  p->panels = ceil_div(p->n, p->panel_columns);
}

static const void *lower(Context *cx, Step *step) {
  Product *p = NEW(cx, Product);
  *p = product_of(step->call);
  choose_panels(p);
  // An odd number of cache lines, so that rows do not compete for the same places in the cache.
  p->x_pitch = round_up(p->k, BLOCK) | BLOCK;
  p->order_offset = p->m * p->x_pitch * (int64_t)sizeof(float);
  p->ends_offset = p->order_offset + p->m * (int64_t)sizeof(int64_t);
  p->bands_offset = p->ends_offset + (p->matrices + 1) * (int64_t)sizeof(int64_t);
  step->workspace_bytes =
      p->bands_offset + (min64(p->m, p->matrices) + p->m / p->band_rows) * (int64_t)sizeof(Band);
  return p;
}

// Of the matrix with this row-major place in the batch.
static int64_t batch_offset(const Layout *layout, int batch_rank, int64_t place) {
  int64_t offset = 0;
  for (int axis = batch_rank - 1; axis >= 0; place /= layout->shape.dims[axis--])
    offset += place % layout->shape.dims[axis] * layout->strides[axis];
  return offset;
}

static int64_t index_of_row(const Call *call, int operand, int64_t row) {
  const Layout *layout = &call->step->operands[operand];
  int32_t index;
  memcpy(&index,
         (const char *)call->operands[operand] +
             batch_offset(layout, layout->shape.rank, row / node_dim(call->step->call, -2)) *
                 (int64_t)sizeof index,
         sizeof index);
  return index;
}

static int64_t pick_of(const Call *call, int64_t row) {
  const Product *p = call->state;
  return p->has_picks ? index_of_row(call, p->groups, row) : 0;
}

// A counting sort, and then bands of even size.
static void find_bands(Work *work) {
  const Call *call = work->call;
  const Product *p = call->state;
  int64_t *ends = memset(call->workspace + p->ends_offset, 0, (size_t)(p->matrices + 1) * sizeof *ends);
  for (int64_t row = 0; row < p->m; row++) ends[pick_of(call, row) + 1]++;
  for (int64_t matrix = 1; matrix < p->matrices; matrix++) ends[matrix] += ends[matrix - 1];
  for (int64_t row = 0; row < p->m; row++) work->order[ends[pick_of(call, row)]++] = row;
  for (int64_t matrix = 0, first = 0; matrix < p->matrices; matrix++)
    for (int64_t rows; first < ends[matrix]; first += rows) {
      int64_t left = ends[matrix] - first;
      rows = ceil_div(left, ceil_div(left, p->band_rows));
      work->bands[work->band_count++] = (Band){matrix, first, rows};
    }
}

static void arrange_band(void *argument, int64_t index, UNUSED int thread) {
  const Work *work = argument;
  const Product *p = work->call->state;
  const Layout *layout = &work->call->step->operands[ACTIVATIONS];
  Band band = work->bands[index];
  for (int64_t place = band.first; place < band.first + band.rows; place++) {
    const char *from = work->call->operands[ACTIVATIONS];
    float *to = work->x + place * p->x_pitch;
    int rank = layout->shape.rank;
    int64_t row = work->order[place], rows = layout->shape.dims[rank - 2];
    int64_t matrix = p->x_places ? index_of_row(work->call, p->x_places, row) : row / rows;
    int64_t offset = batch_offset(layout, rank - 2, matrix) + row % rows * layout->strides[rank - 2];
    widen_row(layout->dtype, to, from + offset * dtype_size(layout->dtype), layout->strides[rank - 1], p->k);
    if (p->attrs.is_transposed && p->decoder->splits_pairs) ISA_PICK(panel_loops)->split_pairs(to, p->k);
  }
}

static StoredRows stored_rows(const Call *call, int operand, int64_t matrix) {
  if (operand > ((const Product *)call->state)->part_count) return (StoredRows){0};
  const Layout *layout = &call->step->operands[operand];
  const uint8_t *first = call->operands[operand];
  int64_t size = dtype_size(layout->dtype), span = 1;
  for (int axis = 0; axis < layout->shape.rank; axis++)
    span += (layout->shape.dims[axis] - 1) * layout->strides[axis];
  return (StoredRows){first + matrix * layout->strides[0] * size, first + span * size,
                      layout->strides[layout->shape.rank - 2] * size, layout->dtype};
}

static void run_panel(void *argument, int64_t index, UNUSED int thread) {
  const Work *work = argument;
  const Call *call = work->call;
  const Product *p = call->state;
  Band band = work->bands[index / p->panels];
  int64_t column = index % p->panels * p->panel_columns;
  WeightPanel panel = {.attrs = &p->attrs,
                       .decoder = p->decoder,
                       .codes = stored_rows(call, CODES, band.matrix),
                       .scales = stored_rows(call, SCALES, band.matrix),
                       .biases = stored_rows(call, BIASES, band.matrix),
                       .rows = band.rows,
                       .depth = p->k,
                       .first_column = column,
                       .columns = min64(p->panel_columns, p->n - column),
                       .x = work->x + band.first * p->x_pitch,
                       .x_pitch = p->x_pitch};
  _Alignas(CACHE_LINE) float sums[MAX_PANEL_SUMS];
  int64_t pitch = round_up(panel.columns, PANEL_COLUMN_UNIT);
  memset(sums, 0, (size_t)(band.rows * pitch) * sizeof *sums);
  ISA_PICK(panel_loops)->multiply(&panel, sums, pitch);
  DType dtype = call->step->call->dtype;
  for (int64_t row = 0; row < band.rows; row++)
    narrow_row(dtype,
               (char *)call->results[0] + (work->order[band.first + row] * p->n + column) * dtype_size(dtype),
               1, sums + row * pitch, panel.columns);
}

static void run(const Call *call) {
  const Product *p = call->state;
  Work work = {.call = call,
               .x = (float *)call->workspace,
               .order = (int64_t *)(call->workspace + p->order_offset),
               .bands = (Band *)(call->workspace + p->bands_offset)};
  find_bands(&work);
  run_tasks(threads_for((double)(p->m * p->k)), work.band_count, arrange_band, &work);
  run_tasks(p->threads, work.band_count * p->panels, run_panel, &work);
}

const CallRule cpu_quantized_matmul_rule = {
    .claims = claims, .accepts = accepts, .lower = lower, .run = run, .reads_unaligned = true};
