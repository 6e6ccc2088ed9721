// Products of few rows to a matrix of weights, which are read as they are stored. Rows that take the same
// matrix are brought together, and each task multiplies such a band of rows by some of that matrix's columns.
#include <math.h>
#include <string.h>

#include "cpu/calls/calls.h"
#include "cpu/convert.h"
#include "cpu/products/methods.h"
#include "cpu/products/operands.h"

// A fused kernel is faster with experts of fewer weights or columns.
#define LEAST_EXPERT_WEIGHTS 1024
#define LEAST_EXPERT_COLUMNS 4
// A sum over the depth of weights that are not transposed has short blocks, so its error would grow beyond
// this.
#define MAX_UPRIGHT_DEPTH 65536
#define TASKS_PER_THREAD 4
// Decoding a weight takes as long as multiplying it by this many rows.
#define DECODING_COST 3

typedef struct {
  int64_t expert, first, rows; // `first` is a place in the order
} Band;

typedef struct {
  Product base;
  const Decoder *decoder;
  bool splits_pairs;
  int64_t rows, experts; // without an index, each matrix of the batch is an expert
  int64_t band_rows, panel_columns, panels;
  int64_t x_pitch;
  int64_t x_at, order_at, ends_at, bands_at, sums_at; // in the workspace
  int threads;
} Banded;

typedef struct {
  const ProductRun *run;
  const Banded *p;
  float *x;       // in the order
  int64_t *order; // the rows of the product, by their experts
  Band *bands;
  int64_t band_count;
} Work;

static bool claims(const Node *node) {
  Contraction c = contraction_of(node);
  bool has_experts = c.attrs->grouping == GROUPING_EXPERTS;
  if (c.attrs->weights.format == PACKED_PLAIN && !has_experts) return false;
  if (c.attrs->x_format != PACKED_PLAIN || !decoder_of(node)) return false;
  if (!c.attrs->is_transposed && c.k > MAX_UPRIGHT_DEPTH) return false;
  return !has_experts || (c.n * c.k >= LEAST_EXPERT_WEIGHTS && c.n >= LEAST_EXPERT_COLUMNS);
}

static bool accepts(UNUSED const Node *node, int operand, const Layout *layout) {
  return operand == CONTRACTION_X || is_decodable(layout);
}

bool has_plain_rows(const Step *step) {
  Contraction c = contraction_of(step->call);
  const Layout *weights = &step->operands[CONTRACTION_WEIGHTS];
  return dtype_widens_to_float32(weights->dtype) && c.attrs->rounding == DT_BOOL && c.k % WEIGHT_UNIT == 0 &&
         stride_from_end(weights, c.attrs->is_transposed ? 1 : 2) == 1;
}

// Panels are as wide as their sums allow, unless the threads need more of them.
static void choose_panels(Banded *p, const Node *node) {
  const Contraction *c = &p->base.c;
  int64_t bands = max64(min64(c->batch, p->experts), ceil_div(p->rows, MAX_PANEL_ROWS));
  double operations = (double)(p->rows + DECODING_COST * bands) * (double)c->n * (double)c->k * p->base.cores;
  int64_t tasks =
      (int64_t)fmin(operations / (16.0 * POOL_WORTHY_OPERATIONS), TASKS_PER_THREAD * pool_threads());
  int64_t unit = !p->decoder || c->attrs->is_transposed ? PANEL_COLUMN_UNIT : decoding_unit(node);
  p->threads = tasks > 1 ? pool_threads() : 1;
  p->band_rows = min64(c->groups ? p->rows : c->m, MAX_PANEL_ROWS);
  int64_t panels = ceil_div(c->n, MAX_PANEL_SUMS / p->band_rows / unit * unit);
  if (p->threads > 1) panels = max64(panels, ceil_div(tasks, bands));
  p->panel_columns = round_up(ceil_div(c->n, panels), unit);
  p->panels = ceil_div(c->n, p->panel_columns);
}

static int64_t core_sums(const Banded *p) { return p->band_rows * p->panel_columns; }

static const Product *lower(Context *cx, Step *step, Product common) {
  const Contraction *c = &common.c;
  Banded *p = NEW(cx, Banded);
  *p = (Banded){common, has_plain_rows(step) ? NULL : decoder_of(step->call), .rows = c->batch * c->m,
                .experts = c->groups ? node_dim(step->call->operands[CONTRACTION_WEIGHTS], 0) : c->batch};
  p->splits_pairs = p->decoder ? c->attrs->is_transposed && p->decoder->splits_pairs
                               : step->operands[CONTRACTION_WEIGHTS].dtype == DT_BFLOAT16;
  choose_panels(p, step->call);
  // An odd number of cache lines, so that rows do not compete for the same places in the cache.
  p->x_pitch = round_up(c->k, BLOCK) | BLOCK;
  int64_t *bytes = &step->workspace_bytes;
  p->x_at = reserve(bytes, p->rows, p->x_pitch * (int64_t)sizeof(float));
  p->order_at = reserve(bytes, p->rows, sizeof(int64_t));
  p->ends_at = reserve(bytes, p->experts + 1, sizeof(int64_t));
  p->bands_at = reserve(bytes, min64(c->batch, p->experts) + p->rows / p->band_rows, sizeof(Band));
  p->sums_at = reserve(bytes, p->threads * common.cores * core_sums(p), sizeof(float));
  p->base.epilogue =
      epilogue_lower(cx, step, (BlockShape){p->band_rows, p->panel_columns, p->panel_columns}, p->threads);
  return &p->base;
}

// A counting sort, and then bands of even size.
static void find_bands(Work *work) {
  const Call *call = work->run->call;
  const Banded *p = work->p;
  const Contraction *c = &p->base.c;
  int64_t *ends = memset(call->workspace + p->ends_at, 0, (size_t)(p->experts + 1) * sizeof *ends);
  for (int64_t batch = 0; batch < c->batch; batch++) ends[expert_of(call, c, batch) + 1] += c->m;
  for (int64_t expert = 1; expert < p->experts; expert++) ends[expert] += ends[expert - 1];
  for (int64_t batch = 0; batch < c->batch; batch++) {
    int64_t *end = &ends[expert_of(call, c, batch)];
    for (int64_t row = 0; row < c->m; row++) work->order[(*end)++] = batch * c->m + row;
  }
  for (int64_t expert = 0, first = 0; expert < p->experts; expert++)
    for (int64_t rows; first < ends[expert]; first += rows) {
      int64_t left = ends[expert] - first;
      rows = ceil_div(left, ceil_div(left, p->band_rows));
      work->bands[work->band_count++] = (Band){expert, first, rows};
    }
}

static void arrange_band(void *argument, int64_t index, UNUSED int thread) {
  const Work *work = argument;
  const Banded *p = work->p;
  const Contraction *c = &p->base.c;
  Band band = work->bands[index];
  for (int64_t place = band.first; place < band.first + band.rows; place++) {
    int64_t row = work->order[place];
    Operand x = x_matrix(work->run->call, c, row / c->m);
    float *to = work->x + place * p->x_pitch;
    widen_row(x.dtype, to, x.at + row % c->m * x.line_stride * dtype_size(x.dtype), x.depth_stride, c->k);
    if (p->splits_pairs) ISA_PICK(panel_loops)->split_pairs(to, c->k);
  }
}

// Rows that are neighbours in the result are finished together.
static void finish_band(const Work *work, Band band, SumsBlock block, const float *sums, int thread) {
  const Banded *p = work->p;
  const int64_t *order = work->order + band.first;
  for (int64_t first = 0; first < band.rows; first += block.rows) {
    block.row = order[first];
    block.rows = 1;
    while (first + block.rows < band.rows && order[first + block.rows] == block.row + block.rows)
      block.rows++;
    for (int core = 0; core < p->base.cores; core++)
      block.values[core] = sums + core * core_sums(p) + first * p->panel_columns;
    finish_sums(work->run, &block, thread);
  }
}

static void run_panel(void *argument, int64_t index, int thread) {
  const Work *work = argument;
  const Call *call = work->run->call;
  const Banded *p = work->p;
  const Contraction *c = &p->base.c;
  Band band = work->bands[index / p->panels];
  int64_t column = index % p->panels * p->panel_columns;
  WeightPanel panel = {.rows = band.rows,
                       .depth = c->k,
                       .first_column = column,
                       .columns = min64(p->panel_columns, c->n - column),
                       .x = work->x + band.first * p->x_pitch,
                       .x_pitch = p->x_pitch};
  float *sums = (float *)(call->workspace + p->sums_at) + thread * p->base.cores * core_sums(p);
  for (int core = 0; core < p->base.cores; core++) {
    float *own = memset(sums + core * core_sums(p), 0, (size_t)(band.rows * p->panel_columns) * sizeof *sums);
    panel.weights = packed_matrix(call, c, p->decoder, core, band.expert);
    ISA_PICK(panel_loops)->multiply(&panel, own, p->panel_columns);
  }
  finish_band(work, band, (SumsBlock){.column = column, .columns = panel.columns}, sums, thread);
}

static void run(const ProductRun *run) {
  const Banded *p = (const Banded *)run->product;
  char *workspace = run->call->workspace;
  Work work = {run, p, (float *)(workspace + p->x_at), (int64_t *)(workspace + p->order_at),
               .bands = (Band *)(workspace + p->bands_at)};
  find_bands(&work);
  run_tasks(threads_for((double)(p->rows * p->base.c.k)), work.band_count, arrange_band, &work);
  run_tasks(p->threads, work.band_count * p->panels, run_panel, &work);
}

const ProductMethod band_method = {claims, accepts, lower, .run = run};
