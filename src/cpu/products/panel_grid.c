#include "cpu/products/panel_grid.h"

#include "cpu/calls/calls.h"

// Copying an element into the order that a product wants takes as long as this many multiplications.
#define PACKING_COST 10.0
// Likewise for transposing an element of the result, and for handing the pool a second job.
#define TURNING_COST 25.0
#define MERGING_COST 200000.0
// And for storing a sum and reading it again.
#define STORING_COST 30.0
// And for a sum in a row that threads share: the steps before and after deal out whole rows, and cache lines
// are slow to change cores.
#define SHARING_COST 40.0
// A vector does many multiplications at once.
#define POOL_WORTHY_MULTIPLICATIONS (8.0 * POOL_WORTHY_OPERATIONS)

// Each block's sums start from zero, so this also bounds the rounding error.
#define MOST_BLOCK_DEPTH 1024
#define MOST_PACKED_LINES 512
#define MAX_PANEL 1056
#define MASKED_PANEL 192 // a panel skips only the terms that all its blocks mask
#define LEAST_PART_DEPTH 256
#define DEPTH_UNIT (2 * PITCH_UNIT)
#define FLOAT_ROWS 6
#define PREFETCHED_ROWS 64
// Below these, filling words up and starting the tiles cost more than dot products save.
#define LEAST_DOT_DEPTH 16
#define LEAST_DOT_MULTIPLICATIONS 16384
// With fewer rows, 16-bit weights that were packed ahead as floats would take too long to read.
#define LEAST_WIDENED_ROWS 48
#define BLAS_UNIT 16

// With wide vectors the packed product is faster than OpenBLAS, which copies both operands and has no
// 16-bit types.
bool uses_blas(const Node *node) {
  DType x = node->operands[CONTRACTION_X]->dtype;
  if (!dtype_widens_to_float32(node->dtype)) return true;
  return isa_lanes() == 4 && !ATTRS(ContractionAttrs, node)->windows.axes && x == DT_FLOAT32 &&
         node->operands[CONTRACTION_WEIGHTS]->dtype == x &&
         ATTRS(ContractionAttrs, node)->rounding == DT_BOOL;
}

// Blocks that run along N are too long for a group of lines, so such weights are always the packed operand.
static bool has_blocks_along_n(const ContractionAttrs *attrs) {
  return has_blocks(attrs) && !attrs->is_transposed;
}

bool grid_reduces(const Node *node, EpilogueKind kind) {
  Contraction c = contraction_of(node);
  if (kind == EPILOGUE_REDUCES_M && has_blocks_along_n(c.attrs)) return false;
  if (c.batch > 1 && c.m * c.n < LEAST_BLOCK_SUMS) return false;
  int64_t streamed = kind == EPILOGUE_REDUCES_N ? c.m : c.n;
  return streamed >= MOST_PACKED_LINES || PACKING_COST * (double)c.k <= STORING_COST * (double)streamed;
}

static int64_t even_size(int64_t extent, int64_t pieces, int64_t unit) {
  return min64(extent, round_up(ceil_div(extent, pieces), unit));
}

static int packed_cores(const PanelGrid *grid, const Packing *packing) {
  return packing->is_swapped ? 1 : grid->cores;
}

// For each core.
static int64_t most_packed_lines(const PanelGrid *grid, const Packing *packing) {
  int64_t lines = min64(MOST_PACKED_LINES, PACKED_FLOATS / words_of(packing, packing->block_depth)) /
                  packed_cores(grid, packing);
  return lines / STRIP_LINES * STRIP_LINES;
}

// Segments mostly share the depth out.
static double usual_depth(const Node *node) {
  Contraction c = contraction_of(node);
  return (double)(c.attrs->grouping == GROUPING_SEGMENTS ? ceil_div(c.k, c.batch) : c.k);
}

static bool has_windows(const Step *step, int operand) {
  return operand == CONTRACTION_X && ATTRS(ContractionAttrs, step->call)->windows.axes;
}

static int64_t count_taps(const WindowAttrs *w) { return shape_size((Shape){(int)w->axes, w->taps}); }

static bool is_decoded(const Packing *packing, const Step *step, int operand) {
  DType dtype = step->operands[operand].dtype;
  if (operand != CONTRACTION_X && ATTRS(ContractionAttrs, step->call)->rounding != DT_BOOL) return true;
  return !dtype_is_float(dtype) && !(packing->dots && dtype == DT_INT8);
}

static bool lies_along_depth(const Step *step, int operand) {
  bool lines_are_rows = operand == CONTRACTION_X || ATTRS(ContractionAttrs, step->call)->is_transposed;
  return stride_from_end(&step->operands[operand], 2 - lines_are_rows) == 1;
}

static bool is_staged(const Packing *packing, const Step *step, int operand) {
  if (step->operands[operand].dtype != (packing->dots ? packing->dots->dtype : DT_FLOAT32)) return true;
  if (has_windows(step, operand)) return !packing->is_direct;
  return is_decoded(packing, step, operand) || !lies_along_depth(step, operand);
}

static bool packs_in_words(const Step *step, int operand) {
  const Layout *layout = &step->operands[operand];
  return layout->dtype != DT_FLOAT16 &&
         (has_windows(step, operand) || stride_from_end(layout, 1) == 1 || stride_from_end(layout, 2) == 1);
}

static const DotProduct *choose_dots(const PanelGrid *grid, const Step *step) {
  const ContractionAttrs *attrs = step->call->attrs;
  if (!packs_in_words(step, CONTRACTION_X) || !packs_in_words(step, CONTRACTION_WEIGHTS) ||
      has_dilated_input(&attrs->windows) || grid->k < LEAST_DOT_DEPTH ||
      (double)(grid->m * grid->n) * (double)grid->k < LEAST_DOT_MULTIPLICATIONS)
    return NULL;
  return dot_product_for(step->operands[CONTRACTION_X].dtype == DT_INT8 ? DT_INT8 : attrs->operand_type);
}

static Packing packing_for(const DotProduct *dots) {
  if (dots)
    return (Packing){dots, dots->strip_lines, dots->group_lines, dots->row_unit, .line_unit = WORD_UNIT};
  return (Packing){NULL, *ISA_PICK(block_columns), MOST_GROUP_LINES, FLOAT_ROWS, .line_unit = isa_lanes()};
}

static bool can_prepack(const PanelGrid *grid, const Step *step) {
  Contraction c = contraction_of(step->call);
  const Layout *layout = &step->operands[CONTRACTION_WEIGHTS];
  const Packing *packing = &grid->packing;
  return beneath_views(step->call->operands[CONTRACTION_WEIGHTS])->prim == PRIM_CONSTANT &&
         layout->is_fixed && c.attrs->grouping == GROUPING_NONE &&
         !is_decoded(packing, step, CONTRACTION_WEIGHTS) && distinct_matrices(&c, layout) &&
         (packing->dots || layout->dtype == DT_FLOAT32 || c.m >= LEAST_WIDENED_ROWS);
}

// Returns its cost in multiplications for each step of the depth.
static double try_packing(const PanelGrid *grid, const Step *step, bool is_swapped, Packing *packing) {
  int64_t n = grid->n * grid->cores, streamed = is_swapped ? n : grid->m, packed = is_swapped ? grid->m : n;
  int streamed_operand = is_swapped ? CONTRACTION_WEIGHTS : CONTRACTION_X;
  int packed_operand = is_swapped ? CONTRACTION_X : CONTRACTION_WEIGHTS;
  *packing = grid->packing;
  packing->is_swapped = is_swapped;
  packing->is_direct = has_windows(step, streamed_operand) && !packing->dots &&
                       grid->k / count_taps(&ATTRS(ContractionAttrs, step->call)->windows) >= LEAST_TAP_DEPTH;
  bool stages = is_staged(packing, step, streamed_operand);
  packing->prefetches = !has_windows(step, streamed_operand) && lies_along_depth(step, streamed_operand) &&
                        !is_decoded(packing, step, streamed_operand) &&
                        (double)streamed * (double)grid->k > PACKED_FLOATS;
  // Staged lines are copied again for every block of packed ones, so those blocks are wide and shallow.
  int64_t lines = min64(MOST_PACKED_LINES, round_up(packed, STRIP_LINES)), unit = grid->depth_unit;
  int64_t terms = packing->dots ? packing->dots->terms : 1, most_depth = MOST_BLOCK_DEPTH;
  if (stages) most_depth = min64(most_depth, terms * PACKED_FLOATS / lines / unit * unit);
  packing->block_depth = even_size(grid->k, ceil_div(grid->k, most_depth), unit);
  int64_t blocks = ceil_div(is_swapped ? grid->m : grid->n, most_packed_lines(grid, packing));
  int passes = grid->can_prepack && !is_swapped
                   ? 0
                   : 1 + is_decoded(packing, step, packed_operand) + has_windows(step, packed_operand);
  double copies = passes * (double)packed * (double)ceil_div(streamed, MAX_PANEL) +
                  (stages ? (double)streamed * (double)blocks : 0);
  double turning = is_swapped ? TURNING_COST * (double)grid->m * (double)n / usual_depth(step->call) : 0;
  return (double)streamed * (double)round_up(packed, packing->line_unit) + PACKING_COST * copies + turning;
}

// Weights that are large beside the activations are best streamed from where they lie.
static Packing choose_packing(const PanelGrid *grid, const Step *step) {
  const ContractionAttrs *attrs = step->call->attrs;
  Packing plain, swapped;
  bool swaps = try_packing(grid, step, true, &swapped) < try_packing(grid, step, false, &plain);
  if (grid->kind != EPILOGUE_POINTWISE) swaps = grid->kind == EPILOGUE_REDUCES_M;
  return swaps && !has_blocks_along_n(attrs) && !has_dilated_input(&attrs->windows) ? swapped : plain;
}

static void cut(PanelGrid *grid, int64_t down, int64_t across) {
  int64_t units[] = {grid->uses_blas ? BLAS_UNIT : grid->packing.row_unit,
                     grid->uses_blas ? BLAS_UNIT : max64(grid->packing.strip_lines, PITCH_UNIT)};
  grid->panel_rows = even_size(grid->m, down, units[grid->packing.is_swapped]);
  grid->panel_columns =
      even_size(grid->n, across, max64(units[!grid->packing.is_swapped], grid->column_unit));
  grid->row_panels = ceil_div(grid->m, grid->panel_rows);
  grid->column_panels = ceil_div(grid->n, grid->panel_columns);
  grid->panels = grid->batches * grid->row_panels * grid->column_panels;
  grid->parts = 1;
  grid->part_depth = grid->k;
}

static void cut_depth(PanelGrid *grid) {
  int64_t parts = min64(grid->threads / grid->panels, grid->k / LEAST_PART_DEPTH);
  if (parts < 2 || grid->uses_blas || grid->kind != EPILOGUE_POINTWISE) return;
  grid->part_depth = even_size(grid->k, parts, grid->depth_unit);
  grid->parts = ceil_div(grid->k, grid->part_depth);
  grid->panels *= grid->parts;
}

// In multiplications by one thread.
static double grid_time(const PanelGrid *grid) {
  double rows = (double)grid->panel_rows, columns = (double)(grid->panel_columns * grid->cores);
  double panel = (double)grid->part_depth * (rows * columns + PACKING_COST * (rows + columns));
  if (grid->row_panels * grid->batches % grid->threads) panel += SHARING_COST * rows * columns;
  if (grid->parts > 1) panel += MERGING_COST + 4 * PACKING_COST * rows * columns;
  return (double)ceil_div(grid->panels, grid->threads) * panel;
}

// Every panel copies operands anew, so the best grid has few, square panels that the threads share evenly.
static void choose_panels(PanelGrid *grid) {
  int64_t most[] = {MAX_PANEL, grid->uses_blas ? MAX_PANEL : most_packed_lines(grid, &grid->packing)};
  for (int i = 0; i < 2 && grid->skips_blocks; i++) most[i] = min64(most[i], MASKED_PANEL);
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

static int64_t take_floats(PanelGrid *grid, int64_t count) {
  grid->thread_floats += count;
  return grid->thread_floats - count;
}

static void plan_workspace(PanelGrid *grid) {
  Packing *packing = &grid->packing;
  int64_t streamed = packing->is_swapped ? grid->panel_columns : grid->panel_rows;
  int64_t width = packing->width =
      round_up(packing->is_swapped ? grid->panel_rows : grid->panel_columns, PITCH_UNIT);
  int64_t depth = round_up(packing->block_depth, PITCH_UNIT), words = words_of(packing, depth),
          group = packing->group_lines;
  int64_t pitch_slack = 3 * CACHE_LINE / sizeof(float);
  packing->whole_depth = words_of(packing, grid->k);
  for (int core = 0; core < packed_cores(grid, packing); core++)
    packing->packed_at[core] = take_floats(grid, words * width);
  // A strip through all the depth, or a few steps of every strip.
  packing->loaded_at = take_floats(grid, max64((depth + pitch_slack) * STRIP_LINES, 2 * WORD_UNIT * width));
  packing->staged_at = take_floats(grid, (words + pitch_slack) * group);
  for (int core = 0; core < grid->cores; core++) {
    packing->turned_at[core] = take_floats(grid, packing->is_swapped ? width * group : 0);
    packing->sums_at[core] =
        take_floats(grid, width * (packing->block_depth < grid->part_depth ? streamed : group));
  }
  // The processor prefetches down a column of sums, and would take the next thread's lines from its core.
  if (grid->threads > 1) take_floats(grid, PREFETCHED_ROWS * width);
}

PanelGrid choose_grid(const Step *step) {
  const Node *node = step->call;
  Contraction c = contraction_of(node);
  PanelGrid grid = {c.m,
                    c.n,
                    c.k,
                    c.batch,
                    step_cores(step),
                    epilogue_kind(step),
                    uses_blas(node),
                    .skips_blocks = c.attrs->grouping == GROUPING_BLOCKS,
                    .depth_unit = DEPTH_UNIT,
                    .column_unit = 1};
  grid.packing = packing_for(grid.uses_blas ? NULL : choose_dots(&grid, step));
  grid.can_prepack = !grid.uses_blas && can_prepack(&grid, step);
  if (grid.packing.dots) grid.depth_unit = WORD_UNIT * grid.packing.dots->terms;
  if (has_blocks(c.attrs))
    *(c.attrs->is_transposed ? &grid.depth_unit : &grid.column_unit) = decoding_unit(node);
  double each = usual_depth(node) * grid.cores; // multiplications for a place in the result
  grid.threads = (double)node_size(node) * each < POOL_WORTHY_MULTIPLICATIONS ? 1 : pool_threads();
  if (!grid.uses_blas) grid.packing = choose_packing(&grid, step);
  choose_panels(&grid);
  double multiplications = (double)(grid.panel_rows * grid.panel_columns) * each / (double)grid.parts;
  grid.panels_per_task = 1 + (int64_t)(POOL_WORTHY_MULTIPLICATIONS / 2 / multiplications);
  if (grid.panels <= grid.panels_per_task) grid.threads = 1;
  if (!grid.uses_blas) plan_workspace(&grid);
  return grid;
}
