// The dense product. Each task multiplies one panel of the result, and finishes it while it is in the cache.
#include <assert.h>
#include <string.h>

#include "cpu/blas.h"
#include "cpu/calls/calls.h"
#include "cpu/products/panel_grid.h"

// Below these, a fused multiply and sum is faster.
#define FEW_ROWS 4
#define SMALL_MATRIX_OPERATIONS 512
#define SMALL_PRODUCT_OPERATIONS 40000
#define LARGE_WEIGHTS (1 << 16)
#define SMALL_OPERANDS 4096 // floats that the first-level cache holds
#define GATHERED_SUMS 4096

typedef struct {
  Product base;
  PanelGrid grid;
  const Decoder *decoder; // for weights in blocks
  int64_t matrices;       // that are packed ahead
  bool is_in_place;       // a batch of small matrices that need no packing, this many bytes apart
  BatchSteps steps;
  bool only_stores; // to `result`, so the epilogue is not run
  EpilogueMatrix result;
  int64_t gathered_panels; // that are finished as one block; 0 if a panel is finished in groups of lines
  int64_t thread_bytes, gathered_at,
      partials_at; // in the workspace, where each thread's own part comes first
} Matmul;

static const Matmul *matmul_of(const ProductRun *run) { return (const Matmul *)run->product; }

// A kernel shares the weights among rows only if they lie transposed, as they usually do. Bands are better at
// that if the weights are large.
static int64_t most_fused_rows(const Node *node) {
  Contraction c = contraction_of(node);
  if (c.k % WEIGHT_UNIT == 0 && c.k >= LEAST_PLAIN_DEPTH && c.n * c.k >= LARGE_WEIGHTS) return 1;
  const Node *weights = node->operands[CONTRACTION_WEIGHTS];
  if (weights->prim == PRIM_ASTYPE) weights = weights->operands[0];
  return weights->prim == PRIM_TRANSPOSE || ATTRS(ContractionAttrs, node)->is_transposed ? FEW_ROWS : 1;
}

static bool claims(const Node *node) {
  Contraction c = contraction_of(node);
  if (c.m > INT32_MAX || c.n > INT32_MAX || c.k > INT32_MAX || c.k == 0 || node_size(node) == 0) return false;
  if (has_blocks(c.attrs)) return decoder_of(node);
  if (c.attrs->grouping == GROUPING_BLOCKS) return min64(c.m, c.n) >= c.attrs->block && c.k > c.attrs->block;
  if ((double)node_size(node) * (double)c.k <= SMALL_PRODUCT_OPERATIONS) return false;
  if (c.attrs->grouping == GROUPING_SEGMENTS) return true; // a kernel would visit all the depth for each
  if ((double)c.m * (double)c.n * (double)c.k <= SMALL_MATRIX_OPERATIONS) return false;
  if (node->dtype == DT_FLOAT64 && min64(c.m, c.n) == 1) return false;
  return !dtype_widens_to_float32(node->dtype) || (c.m > most_fused_rows(node) && c.n > FEW_ROWS);
}

static bool accepts(const Node *node, int operand, const Layout *layout) {
  if (operand != CONTRACTION_X && has_blocks(node->attrs)) return is_decodable(layout);
  int64_t row_stride = stride_from_end(layout, 2), column_stride = stride_from_end(layout, 1);
  if (dtype_size(layout->dtype) == 1) return row_stride == 1 || column_stride == 1;
  return !uses_blas(node) ||
         blas_takes(layout_dim(layout, -2), layout_dim(layout, -1), row_stride, column_stride);
}

static DType sums_type(const Step *step) { return dtype_widened(step->call->dtype); }

static BlockShape group_shape(const PanelGrid *grid) {
  if (grid->packing.is_swapped)
    return (BlockShape){grid->panel_rows, min64(grid->panel_columns, grid->packing.group_lines),
                        grid->packing.group_lines};
  return (BlockShape){min64(grid->panel_rows, grid->packing.group_lines), grid->panel_columns,
                      grid->packing.width};
}

static int64_t panels_to_gather(const PanelGrid *grid) {
  BlockShape group = group_shape(grid);
  if (grid->parts > 1 || (!grid->uses_blas && group.rows * group.columns >= LEAST_BLOCK_SUMS)) return 0;
  if (grid->column_panels > 1 || grid->kind == EPILOGUE_REDUCES_M) return 1;
  return clamp64(GATHERED_SUMS / (grid->panel_rows * grid->n), 1, min64(grid->panels_per_task, grid->panels));
}

static BlockShape block_shape(const Matmul *p) {
  const PanelGrid *grid = &p->grid;
  if (grid->parts > 1) return (BlockShape){1, grid->n, grid->n};
  if (!p->gathered_panels) return group_shape(grid);
  return (BlockShape){p->gathered_panels * grid->panel_rows, grid->panel_columns, grid->panel_columns};
}

// For one core of one thread.
static int64_t gathered_bytes(const Matmul *p, const Step *step) {
  int64_t sums = p->gathered_panels * p->grid.panel_rows * p->grid.panel_columns;
  return round_up(sums * dtype_size(sums_type(step)), BUFFER_ALIGNMENT);
}

static int64_t matrix_words(const PanelGrid *grid) {
  return padded_lines(&grid->packing, grid->n) * grid->packing.whole_depth;
}

// False unless one stride steps through all the batch.
static bool find_batch_step(const Layout *layout, int64_t *bytes) {
  int64_t count = 1, stride = 0;
  for (int axis = layout->shape.rank - 3; axis >= 0; count *= layout->shape.dims[axis--]) {
    if (count == 1) stride = layout->strides[axis];
    if (layout->shape.dims[axis] > 1 && layout->strides[axis] != stride * count) return false;
  }
  *bytes = stride * dtype_size(layout->dtype);
  return true;
}

// Describing each of many small matrices would take as long as multiplying it.
static bool multiplies_in_place(Matmul *p, const Step *step) {
  const Contraction *c = &p->base.c;
  const Layout *x = &step->operands[CONTRACTION_X], *w = &step->operands[CONTRACTION_WEIGHTS];
  bool is_plain = x->dtype == DT_FLOAT32 && w->dtype == DT_FLOAT32 && c->attrs->rounding == DT_BOOL &&
                  c->attrs->grouping == GROUPING_NONE && !p->base.windows && p->base.cores == 1;
  bool stores_floats = p->only_stores ? p->result.dtype == DT_FLOAT32 : p->gathered_panels > 0;
  p->steps.sums = (p->only_stores ? p->result.batch_stride : c->m * c->n) * (int64_t)sizeof(float);
  return is_plain && stores_floats && !p->grid.uses_blas && !p->base.prepacked_bytes &&
         p->grid.panels == c->batch && (c->m + c->n) * c->k <= SMALL_OPERANDS && c->n % isa_lanes() == 0 &&
         stride_from_end(w, 1) == 1 && find_batch_step(x, &p->steps.x) &&
         find_batch_step(w, &p->steps.weights);
}

static const Product *lower(Context *cx, Step *step, Product common) {
  Matmul *p = NEW(cx, Matmul);
  *p = (Matmul){common, choose_grid(step),
                .decoder = has_blocks(common.c.attrs) ? decoder_of(step->call) : NULL};
  const PanelGrid *grid = &p->grid;
  if (grid->uses_blas) blas_load(cx);
  if (grid->can_prepack && !grid->packing.is_swapped) {
    p->matrices = distinct_matrices(&common.c, &step->operands[CONTRACTION_WEIGHTS]);
    p->base.prepacked_bytes = p->matrices * matrix_words(grid) * (int64_t)sizeof(float);
    p->base.prepacked_type = grid->packing.dots ? grid->packing.dots->dtype : DT_FLOAT32;
  }
  p->only_stores = grid->parts == 1 && epilogue_only_stores(step, &p->result) &&
                   (!grid->uses_blas || p->result.dtype == sums_type(step));
  // A plain epilogue costs nothing to start, so it needs no large blocks.
  bool is_plain = !grid->uses_blas && !grid->packing.is_swapped && grid->batches == 1 &&
                  choose_plain_epilogue(cx, step, grid->panel_columns);
  p->gathered_panels = p->only_stores || is_plain ? 0 : panels_to_gather(grid);
  p->is_in_place = multiplies_in_place(p, step);
  p->thread_bytes = round_up(grid->thread_floats * (int64_t)sizeof(float), BUFFER_ALIGNMENT);
  reserve(&step->workspace_bytes, grid->threads, p->thread_bytes);
  p->gathered_at = reserve(&step->workspace_bytes, grid->threads * grid->cores, gathered_bytes(p, step));
  if (grid->parts > 1)
    p->partials_at =
        reserve(&step->workspace_bytes, grid->parts * grid->cores * node_size(step->call), sizeof(float));
  if (!p->only_stores) p->base.epilogue = epilogue_lower(cx, step, block_shape(p), grid->threads);
  return &p->base;
}

// Takes the lowest digit from a panel's number. Most have a base of 1, and a division is slow.
static int64_t take_digit(int64_t *number, int64_t base) {
  if (base == 1) return 0;
  int64_t digit = *number % base;
  *number /= base;
  return digit;
}

// Neighbours stream the same lines, which are then in the cache. Gives its part of the depth.
static int64_t place_panel(const PanelGrid *grid, int64_t index, Panel *panel) {
  int64_t down = grid->packing.is_swapped ? take_digit(&index, grid->row_panels) : 0;
  int64_t across = take_digit(&index, grid->column_panels);
  if (!grid->packing.is_swapped) down = take_digit(&index, grid->row_panels);
  int64_t part = take_digit(&index, grid->parts);
  panel->batch = index;
  panel->row = down * grid->panel_rows;
  panel->column = across * grid->panel_columns;
  panel->rows = min64(grid->panel_rows, grid->m - panel->row);
  panel->columns = min64(grid->panel_columns, grid->n - panel->column);
  panel->part = grid->kind == EPILOGUE_REDUCES_M ? down : across;
  return part;
}

// Rows are counted through the batch.
static float *partial_sums(const ProductRun *run, int64_t part, int core, int64_t row) {
  const Matmul *p = matmul_of(run);
  const PanelGrid *grid = &p->grid;
  return (float *)(run->call->workspace + p->partials_at) +
         ((part * grid->cores + core) * grid->batches * grid->m + row) * grid->n;
}

static Destination destination_of(const Panel *panel, const SumsBlock *gathered, int64_t part, int core) {
  const ProductRun *run = panel->run;
  const Matmul *p = matmul_of(run);
  if (p->gathered_panels) {
    DType type = sums_type(run->call->step);
    int64_t pitch = p->grid.panel_columns;
    return (Destination){(char *)gathered->values[core] + gathered->rows * pitch * dtype_size(type), type,
                         pitch};
  }
  if (p->grid.parts > 1) {
    float *row = partial_sums(run, part, core, panel->batch * p->grid.m + panel->row);
    return (Destination){(char *)(row + panel->column), DT_FLOAT32, p->grid.n};
  }
  if (!p->only_stores) return (Destination){0};
  const EpilogueMatrix *to = &p->result;
  int64_t at = to->offset + panel->batch * to->batch_stride + panel->row * to->row_stride + panel->column;
  return (Destination){run->arguments[to->argument].start + at * dtype_size(to->dtype), to->dtype,
                       to->row_stride};
}

static void describe_panel(Panel *panel, int64_t index, const SumsBlock *gathered,
                           PackedMatrix packed[MAX_CORES]) {
  const ProductRun *run = panel->run;
  const Matmul *p = matmul_of(run);
  const Contraction *c = &p->base.c;
  int64_t part = place_panel(&p->grid, index, panel), expert = expert_of(run->call, c, panel->batch);
  Segment segment = segment_of(run->call, c, panel->batch);
  if (c->attrs->grouping == GROUPING_BLOCKS)
    segment = unmasked_range(run->call, c, panel->batch, (Segment){panel->row, panel->row + panel->rows},
                             (Segment){panel->column, panel->column + panel->columns});
  panel->first = max64(segment.first, part * p->grid.part_depth);
  panel->depth = max64(min64(segment.end, (part + 1) * p->grid.part_depth) - panel->first, 0);
  panel->x = p->base.windows ? x_windows(run->call, p->base.windows, panel->batch)
                             : x_matrix(run->call, c, panel->batch);
  assert(panel->cores <= MAX_CORES);
  for (int core = 0; core < panel->cores; core++) {
    panel->weights[core] = weights_matrix(run->call, c, core, expert);
    panel->to[core] = destination_of(panel, gathered, part, core);
    if (run->prepacked[core])
      panel->prepacked[core] =
          run->prepacked[core] + (p->matrices > 1 ? panel->batch * matrix_words(&p->grid) : 0);
    if (!p->decoder) continue;
    packed[core] = packed_matrix(run->call, c, p->decoder, core, expert);
    panel->weights[core].packed = &packed[core];
  }
}

static void merge_parts(void *argument, int64_t row, int thread) {
  const ProductRun *run = argument;
  const PanelGrid *grid = &matmul_of(run)->grid;
  SumsBlock block = {.row = row, .rows = 1, .columns = grid->n};
  for (int core = 0; core < grid->cores; core++) {
    float *sums = partial_sums(run, 0, core, row);
    for (int64_t part = 1; part < grid->parts; part++) {
      const float *terms = partial_sums(run, part, core, row);
      for (int64_t x = 0; x < grid->n; x++) sums[x] += terms[x];
    }
    block.values[core] = sums;
  }
  finish_sums(run, &block, thread);
}

static const char *element_at(const Operand *operand, int64_t line, int64_t k) {
  return operand->at + (line * operand->line_stride + k * operand->depth_stride) * dtype_size(operand->dtype);
}

static void multiply_with_blas(const Panel *panel, int core) {
  const Operand *x = &panel->x, *w = &panel->weights[core];
  const Destination *to = &panel->to[core];
  int64_t size = dtype_size(to->dtype);
  if (panel->depth)
    blas_gemm(x->dtype, panel->rows, panel->columns, panel->depth, 1,
              (BlasMatrix){element_at(x, panel->row, panel->first), x->line_stride, x->depth_stride},
              (BlasMatrix){element_at(w, panel->column, panel->first), w->depth_stride, w->line_stride}, 0,
              to->at, to->pitch);
  else
    for (int64_t row = 0; row < panel->rows; row++)
      memset(to->at + row * to->pitch * size, 0, (size_t)(panel->columns * size));
}

static void multiply_panel(const Panel *panel) {
  const Matmul *p = matmul_of(panel->run);
  if (p->grid.uses_blas)
    for (int core = 0; core < panel->cores; core++) multiply_with_blas(panel, core);
  else
    ISA_PICK(packed_product)
  (&p->grid.packing, panel, (float *)(panel->run->call->workspace + panel->thread * p->thread_bytes));
}

static SumsBlock empty_block(const ProductRun *run, int thread) {
  const Matmul *p = matmul_of(run);
  SumsBlock block = {0};
  for (int core = 0; p->gathered_panels && core < p->base.cores; core++)
    block.values[core] = run->call->workspace + p->gathered_at +
                         (thread * p->base.cores + core) * gathered_bytes(p, run->call->step);
  return block;
}

static void gather_panels(SumsBlock *block, const Panel *panel, int64_t count) {
  block->row = panel->batch * panel->run->product->c.m + panel->row - block->rows;
  block->rows += count * panel->rows;
  block->column = panel->column;
  block->columns = panel->columns;
  block->part = panel->part;
}

static void run_task(void *argument, int64_t task, int thread) {
  const ProductRun *run = argument;
  const Matmul *p = matmul_of(run);
  Panel panel = {.run = run, .thread = thread, .cores = p->base.cores};
  PackedMatrix packed[MAX_CORES];
  SumsBlock gathered = empty_block(run, thread);
  int64_t first = task * p->grid.panels_per_task,
          end = min64(first + p->grid.panels_per_task, p->grid.panels);
  for (int64_t index = first, count = 1; index < end; index += count) {
    int64_t block_end = p->gathered_panels ? min64(end, first + p->gathered_panels) : end;
    describe_panel(&panel, index, &gathered, packed);
    if (p->is_in_place)
      ISA_PICK(in_place_products)(&panel, count = block_end - index, p->steps);
    else
      multiply_panel(&panel);
    if (!p->gathered_panels) continue;
    gather_panels(&gathered, &panel, count);
    if (index + count < block_end) continue;
    finish_sums(run, &gathered, thread);
    gathered.rows = 0;
    first = block_end;
  }
}

static void run(const ProductRun *run) {
  const PanelGrid *grid = &matmul_of(run)->grid;
  run_tasks(grid->threads, ceil_div(grid->panels, grid->panels_per_task), run_task, (void *)run);
  if (grid->parts == 1) return;
  int64_t rows = grid->batches * grid->m;
  int threads = (int)min64(grid->threads, threads_for((double)(rows * grid->n * grid->parts)));
  run_tasks(threads, rows, merge_parts, (void *)run);
}

static void prepack_strips(const Product *product, const Layout *layout, const void *weights, float *to) {
  prepack(&((const Matmul *)product)->grid.packing, &product->c, layout, weights, to);
}

const ProductMethod panel_method = {claims, accepts, lower, run, prepack_strips};
