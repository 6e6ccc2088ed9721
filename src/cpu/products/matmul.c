// MATMUL. Each task multiplies one panel of the result and finishes it while it is in the cache.
#include "cpu/calls/calls.h"
#include "cpu/convert.h"
#include "cpu/products/panel_grid.h"
#include "cpu/products/products.h"

// Below these, a fused multiply and sum is faster.
#define FEW_ROWS 4
#define SMALL_MATRIX_OPERATIONS 512
#define SMALL_PRODUCT_OPERATIONS 40000

// With wide vectors the packed product is faster than OpenBLAS, which copies both operands and has no
// 16-bit types.
static bool uses_blas(DType dtype) {
  return dtype == DT_FLOAT32 ? isa_chosen() == ISA_BASELINE : !dtype_is_half(dtype);
}

static bool claims(const Node *node) {
  const ContractionAttrs *attrs = node->attrs;
  if (node->operands[MATMUL_LEFT]->dtype != node->operands[MATMUL_RIGHT]->dtype ||
      attrs->x_format != PACKED_PLAIN || attrs->rounding != DT_BOOL)
    return false;
  double m = (double)node_dim(node, -2), n = (double)node_dim(node, -1);
  double k = (double)node_dim(node->operands[MATMUL_LEFT], -1);
  if (m * n * k <= SMALL_MATRIX_OPERATIONS || (double)node_size(node) * k <= SMALL_PRODUCT_OPERATIONS)
    return false;
  if (m > INT32_MAX || n > INT32_MAX || k > INT32_MAX) return false;
  // A kernel shares the right operand among rows only if it lies transposed, as weights usually do.
  double few_rows = node->operands[MATMUL_RIGHT]->prim == PRIM_TRANSPOSE ? FEW_ROWS : 1;
  if (dtype_widens_to_float32(node->dtype)) return m > few_rows && n > FEW_ROWS;
  return true;
}

static bool accepts(__attribute__((unused)) const Node *node, int operand, const Layout *layout) {
  return operand >= MATMUL_ADDEND || !uses_blas(layout->dtype) ||
         blas_takes(layout_dim(layout, -2), layout_dim(layout, -1), stride_from_end(layout, 2),
                    stride_from_end(layout, 1));
}

static const void *lower(Context *cx, Step *step) {
  PanelGrid *grid = NEW(cx, PanelGrid);
  *grid = choose_grid(step, uses_blas(step->operands->dtype));
  if (grid->uses_blas) blas_load(cx);
  return grid;
}

// Where a panel lies in the product.
typedef struct {
  int64_t batch, part, row, column;
} Corner;

// Takes the lowest digit from a panel's number. Most have a base of 1, and a division is slow.
static int64_t take_digit(int64_t *number, int64_t base) {
  if (base == 1) return 0;
  int64_t digit = *number % base;
  *number /= base;
  return digit;
}

// Neighbours stream the same lines, which are then in the cache.
static Corner corner_of(const PanelGrid *grid, int64_t index) {
  Corner corner;
  if (grid->packing.is_swapped) corner.row = take_digit(&index, grid->row_panels) * grid->panel_rows;
  corner.column = take_digit(&index, grid->column_panels) * grid->panel_columns;
  if (!grid->packing.is_swapped) corner.row = take_digit(&index, grid->row_panels) * grid->panel_rows;
  corner.part = take_digit(&index, grid->parts);
  corner.batch = index;
  return corner;
}

// The operand's matrix for a batch, from (row, column) on.
static inline BlasMatrix operand_at(const Call *call, int operand, int64_t batch, int64_t row,
                                    int64_t column) {
  if (operand >= call->step->operand_count) return (BlasMatrix){0};
  const Layout *layout = &call->step->operands[operand];
  BlasMatrix matrix = {NULL, operand == MATMUL_BIAS ? 0 : stride_from_end(layout, 2),
                       stride_from_end(layout, 1)};
  int64_t at = row * matrix.row_stride + column * matrix.column_stride;
  for (int axis = layout->shape.rank - 3; axis >= 0; axis--)
    at += (axis ? take_digit(&batch, layout->shape.dims[axis]) : batch) * layout->strides[axis];
  matrix.data = (const char *)call->operands[operand] + at * dtype_size(layout->dtype);
  return matrix;
}

static void describe_panel(const Call *call, Corner corner, Panel *panel) {
  const PanelGrid *grid = call->state;
  int64_t first = corner.part * grid->part_depth;
  static const MatmulAttrs plain = {.alpha = 1};
  panel->dtype = call->step->operands->dtype;
  panel->result_dtype = call->step->call->dtype;
  panel->attrs = &plain;
  panel->rows = min64(grid->panel_rows, grid->m - corner.row);
  panel->columns = min64(grid->panel_columns, grid->n - corner.column);
  panel->depth = min64(grid->part_depth, grid->k - first);
  panel->left = operand_at(call, MATMUL_LEFT, corner.batch, corner.row, first);
  panel->right = operand_at(call, MATMUL_RIGHT, corner.batch, first, corner.column);
  panel->addend = operand_at(call, MATMUL_ADDEND, corner.batch, corner.row, corner.column);
  panel->bias = operand_at(call, MATMUL_BIAS, 0, 0, corner.column);
  panel->result =
      (char *)call->results[0] +
      ((corner.batch * grid->m + corner.row) * grid->n + corner.column) * dtype_size(panel->result_dtype);
  panel->result_pitch = grid->n;
}

static float *partial_sums(const Call *call, Corner corner) {
  const PanelGrid *grid = call->state;
  int64_t matrix = corner.part * grid->batches + corner.batch;
  return (float *)(call->workspace + grid->partials_at) + (matrix * grid->m + corner.row) * grid->n +
         corner.column;
}

// A part of the depth gives plain sums, which merge_parts finishes.
static void describe_task_panel(const Call *call, int64_t index, Panel *panel) {
  const PanelGrid *grid = call->state;
  Corner corner = corner_of(grid, index);
  describe_panel(call, corner, panel);
  if (grid->parts == 1) return;
  panel->addend = panel->bias = (BlasMatrix){0};
  panel->result_dtype = DT_FLOAT32;
  panel->result = (char *)partial_sums(call, corner);
}

static void merge_parts(void *argument, int64_t row, __attribute__((unused)) int thread) {
  const Call *call = argument;
  const PanelGrid *grid = call->state;
  Corner corner = {.batch = row / grid->m, .row = row % grid->m};
  for (; corner.column < grid->n; corner.column += grid->panel_columns) {
    Panel panel;
    describe_panel(call, corner, &panel);
    float *sums = partial_sums(call, corner);
    for (int64_t part = 1; part < grid->parts; part++)
      for (int64_t x = 0; x < panel.columns; x++)
        sums[x] += sums[part * grid->batches * grid->m * grid->n + x];
    ISA_PICK(finish_sums)(&panel, &(PanelSums){.rows = 1, .columns = panel.columns, .values = sums});
  }
}

static void finish_doubles(const Panel *panel) {
  BlasMatrix from = panel->addend;
  if (!from.data && panel->attrs->alpha == 1) return;
  double addend[MAX_PANEL];
  for (int64_t row = 0; row < panel->rows; row++) {
    if (from.data && (row == 0 || from.row_stride))
      widen_row(DT_FLOAT64, addend, (const char *)from.data + row * from.row_stride * (int64_t)sizeof(double),
                from.column_stride, panel->columns);
    double *line = (double *)panel->result + row * panel->result_pitch;
    for (int64_t x = 0; x < panel->columns; x++)
      line[x] = panel->attrs->alpha * line[x] + (from.data ? panel->attrs->beta * addend[x] : 0);
  }
}

static void multiply_with_blas(const Panel *panel) {
  blas_gemm(panel->dtype, panel->rows, panel->columns, panel->depth, 1, panel->left, panel->right, 0,
            panel->result, panel->result_pitch);
  if (panel->dtype == DT_FLOAT64) return finish_doubles(panel);
  PanelSums sums = {.rows = panel->rows,
                    .columns = panel->columns,
                    .values = (const float *)panel->result,
                    .pitch = panel->result_pitch,
                    .are_in_result = true};
  ISA_PICK(finish_sums)(panel, &sums);
}

static void run_task(void *argument, int64_t task, int thread) {
  const Call *call = argument;
  const PanelGrid *grid = call->state;
  PackedProduct *multiply = ISA_PICK(packed_product);
  int64_t first = task * grid->panels_per_task, end = min64(first + grid->panels_per_task, grid->panels);
  for (int64_t index = first; index < end; index++) {
    Panel panel;
    describe_task_panel(call, index, &panel);
    if (grid->uses_blas)
      multiply_with_blas(&panel);
    else
      multiply(&grid->packing, &panel, (float *)(call->workspace + thread * grid->thread_bytes));
  }
}

static void run(const Call *call) {
  const PanelGrid *grid = call->state;
  run_tasks(grid->threads, ceil_div(grid->panels, grid->panels_per_task), run_task, (void *)call);
  if (grid->parts == 1) return;
  int64_t rows = grid->batches * grid->m;
  run_tasks(threads_for((double)(rows * grid->n * grid->parts)), rows, merge_parts, (void *)call);
}

const CallRule cpu_matmul_rule = {
    .claims = claims, .accepts = accepts, .lower = lower, .run = run, .reads_unaligned = true};
