#include "cpu/products/panel_grid.h"

#include "cpu/calls/calls.h"

// Copying an element into the order that a product wants takes as long as this many multiplications.
#define PACKING_COST 10.0
// Likewise for transposing an element of the result, and for handing the pool a second job.
#define TURNING_COST 25.0
#define MERGING_COST 200000.0
// A vector does many multiplications at once.
#define POOL_WORTHY_MULTIPLICATIONS (8.0 * POOL_WORTHY_OPERATIONS)

// Each block's sums start from zero, so this also bounds the rounding error.
#define MOST_BLOCK_DEPTH 1024
#define MOST_PACKED_LINES 512
#define LEAST_PART_DEPTH 256
#define STRIP_LINES 64 // the most that the registers hold
#define DEPTH_UNIT (2 * PITCH_UNIT)
#define STREAMED_UNIT 6
#define BLAS_UNIT 16

static int64_t even_size(int64_t extent, int64_t pieces, int64_t unit) {
  return min64(extent, round_up(ceil_div(extent, pieces), unit));
}

static int64_t most_packed_lines(const Packing *packing) {
  return min64(MOST_PACKED_LINES, PACKED_FLOATS / packing->block_depth / STRIP_LINES * STRIP_LINES);
}

// Returns its cost in multiplications for each step of the depth.
static double try_packing(const PanelGrid *grid, const Step *step, bool is_swapped, Packing *packing) {
  int64_t streamed = is_swapped ? grid->n : grid->m, packed = is_swapped ? grid->m : grid->n;
  int64_t depth_stride = is_swapped ? stride_from_end(&step->operands[MATMUL_RIGHT], 2)
                                    : stride_from_end(&step->operands[MATMUL_LEFT], 1);
  bool is_staged = dtype_is_half(step->operands->dtype) || depth_stride != 1;
  // Staged lines are copied again for every block of packed ones, so those blocks are wide and shallow.
  int64_t lines = min64(MOST_PACKED_LINES, round_up(packed, STRIP_LINES));
  int64_t most_depth =
      is_staged ? min64(MOST_BLOCK_DEPTH, PACKED_FLOATS / lines / DEPTH_UNIT * DEPTH_UNIT) : MOST_BLOCK_DEPTH;
  *packing =
      (Packing){is_swapped, .block_depth = even_size(grid->k, ceil_div(grid->k, most_depth), DEPTH_UNIT)};
  double copies = (double)packed * (double)ceil_div(streamed, MAX_PANEL) +
                  (is_staged ? (double)streamed * (double)ceil_div(packed, most_packed_lines(packing)) : 0);
  double turning = is_swapped ? TURNING_COST * (double)grid->m * (double)grid->n / (double)grid->k : 0;
  return (double)streamed * (double)round_up(packed, PITCH_UNIT) + PACKING_COST * copies + turning;
}

// Weights that are large beside the activations are best streamed from where they lie.
static Packing choose_packing(const PanelGrid *grid, const Step *step) {
  Packing plain, swapped;
  return try_packing(grid, step, true, &swapped) < try_packing(grid, step, false, &plain) ? swapped : plain;
}

static void cut(PanelGrid *grid, int64_t down, int64_t across) {
  int64_t units[] = {grid->uses_blas ? BLAS_UNIT : STREAMED_UNIT, grid->uses_blas ? BLAS_UNIT : STRIP_LINES};
  grid->panel_rows = even_size(grid->m, down, units[grid->packing.is_swapped]);
  grid->panel_columns = even_size(grid->n, across, units[!grid->packing.is_swapped]);
  grid->row_panels = ceil_div(grid->m, grid->panel_rows);
  grid->column_panels = ceil_div(grid->n, grid->panel_columns);
  grid->panels = grid->batches * grid->row_panels * grid->column_panels;
  grid->parts = 1;
  grid->part_depth = grid->k;
}

static void cut_depth(PanelGrid *grid) {
  int64_t parts = min64(grid->threads / grid->panels, grid->k / LEAST_PART_DEPTH);
  if (parts < 2 || grid->uses_blas) return;
  grid->part_depth = even_size(grid->k, parts, DEPTH_UNIT);
  grid->parts = ceil_div(grid->k, grid->part_depth);
  grid->panels *= grid->parts;
}

// In multiplications by one thread.
static double grid_time(const PanelGrid *grid) {
  double rows = (double)grid->panel_rows, columns = (double)grid->panel_columns;
  double panel = (double)grid->part_depth * (rows * columns + PACKING_COST * (rows + columns));
  if (grid->parts > 1) panel += MERGING_COST + 4 * PACKING_COST * rows * columns;
  return (double)ceil_div(grid->panels, grid->threads) * panel;
}

// Every panel copies operands anew, so the best grid has few, square panels that the threads share evenly.
static void choose_panels(PanelGrid *grid) {
  int64_t most[] = {MAX_PANEL, grid->uses_blas ? MAX_PANEL : most_packed_lines(&grid->packing)};
  int64_t least_down = ceil_div(grid->m, most[grid->packing.is_swapped]);
  int64_t least_across = ceil_div(grid->n, most[!grid->packing.is_swapped]);
  PanelGrid tried = *grid;
  cut(grid, least_down, least_across);
  for (int64_t down = least_down; down < least_down + tried.threads; down++)
    for (int64_t across = least_across; across < least_across + tried.threads; across++) {
      cut(&tried, down, across);
      if (grid_time(&tried) < grid_time(grid)) *grid = tried;
      cut_depth(&tried);
      if (grid_time(&tried) < grid_time(grid)) *grid = tried;
    }
}

static void plan_workspace(PanelGrid *grid, Step *step) {
  Packing *packing = &grid->packing;
  int64_t streamed = packing->is_swapped ? grid->panel_columns : grid->panel_rows;
  int64_t width = round_up(packing->is_swapped ? grid->panel_rows : grid->panel_columns, PITCH_UNIT);
  int64_t depth = round_up(packing->block_depth, PITCH_UNIT);
  packing->staged_at = depth * width;
  packing->turned_at = packing->staged_at + depth * GROUP_LINES;
  packing->sums_at = packing->turned_at + (packing->is_swapped ? width * GROUP_LINES : 0);
  int64_t sums = width * (packing->block_depth < grid->part_depth ? streamed : GROUP_LINES);
  grid->thread_bytes = round_up((packing->sums_at + sums) * (int64_t)sizeof(float), BUFFER_ALIGNMENT);
  reserve(&step->workspace_bytes, grid->threads, grid->thread_bytes);
  if (grid->parts > 1)
    grid->partials_at = reserve(&step->workspace_bytes, grid->parts * node_size(step->call), sizeof(float));
}

PanelGrid choose_grid(Step *step, bool uses_blas) {
  const Node *node = step->call;
  PanelGrid grid = {.m = node_dim(node, -2),
                    .n = node_dim(node, -1),
                    .k = node_dim(node->operands[MATMUL_LEFT], -1),
                    .uses_blas = uses_blas};
  grid.batches = node_size(node) / (grid.m * grid.n);
  grid.threads = (double)node_size(node) * (double)grid.k < POOL_WORTHY_MULTIPLICATIONS ? 1 : pool_threads();
  if (!uses_blas) grid.packing = choose_packing(&grid, step);
  choose_panels(&grid);
  double multiplications = (double)(grid.panel_rows * grid.panel_columns) * (double)grid.part_depth;
  grid.panels_per_task = 1 + (int64_t)(POOL_WORTHY_MULTIPLICATIONS / 2 / multiplications);
  if (grid.panels <= grid.panels_per_task) grid.threads = 1;
  if (!uses_blas) plan_workspace(&grid, step);
  return grid;
}
