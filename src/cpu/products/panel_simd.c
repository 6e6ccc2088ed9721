// The packed product, a GEMM after Goto's (https://doi.org/10.1145/1356052.1356053): one operand is copied a
// block at a time, and the other streams past it.
#include "cpu/products/panel.h"

#include "cpu/calls/stored_floats.h"
#include "cpu/products/panel_loaders.h"

// Scattered rows that are read at most this many times are not worth a copy.
#define FEW_LINES 12

// A slice of a panel's depth.
typedef struct {
  const Packing *packing;
  const Panel *panel;
  float *workspace;
  Piece streamed, packed;
  bool is_first, is_last;
  int64_t width;             // the packed lines, in whole vectors
  Lines in_place[MAX_CORES]; // with no address if they had to be copied
  bool sums_in_destination;
} Pass;

static int64_t strip_width(const Pass *pass, int64_t line) {
  return min64(BLOCK_COLUMNS, pass->width - line);
}

static bool is_packed_already(const Pass *pass, const Operand *operand) {
  return operand->dtype == DT_FLOAT32 && !needs_decoding(operand) && operand->line_stride == 1 &&
         pass->packed.count == pass->width &&
         (abs64(operand->depth_stride) <= BLOCK_COLUMNS || pass->streamed.count <= FEW_LINES);
}

// `lines` start at this line and this step of the block.
static void pack_strips(const Pass *pass, Lines lines, int64_t line, int64_t first, float *block) {
  for (int64_t end = line + lines.count; line < end; line += BLOCK_COLUMNS) {
    int64_t width = strip_width(pass, line);
    lines.count = min64(BLOCK_COLUMNS, end - line);
    pack_across(&lines, block + line * pass->packed.depth + first * width, width);
    lines.at += lines.count * lines.line_stride * stored_size(lines.dtype);
  }
}

// Strips as wide as the registers hold, one after another.
static void pack_block(Pass *pass, const Operand *operand, int core) {
  Piece all = pass->packed;
  pass->in_place[core] = is_packed_already(pass, operand) ? stored_lines(operand, all) : (Lines){0};
  if (pass->in_place[core].at) return;
  // Where the lines lie side by side, memory is read in order by taking a little of every strip in turn.
  int64_t steps = lies_across(operand) ? ROWS_AHEAD : all.depth;
  int64_t lines = lies_across(operand) ? all.count : BLOCK_COLUMNS;
  for (int64_t first = 0; first < all.depth; first += steps)
    for (int64_t line = 0; line < all.count; line += lines) {
      Piece piece = {all.line + line, min64(lines, all.count - line), all.first + first,
                     min64(steps, all.depth - first)};
      pack_strips(pass, load_piece(operand, piece, pass->workspace + pass->packing->staged_at), line, first,
                  pass->workspace + pass->packing->packed_at[core]);
    }
}

// Sets the product's left operand, which is a copy unless the lines are rows of float32 already.
static void stage_group(const Pass *pass, const Operand *operand, Piece group, BlockProduct *product) {
  float *staged = pass->workspace + pass->packing->staged_at;
  Lines lines = load_piece(operand, group, staged);
  product->a = staged;
  product->a_row_stride = product->a_column_stride = 1;
  if (needs_decoding(operand) || (lines.depth_stride == 1 && lines.dtype == DT_FLOAT32)) {
    product->a = lines.at;
    product->a_row_stride = lines.line_stride;
    product->a_column_stride = lines.depth_stride;
  } else if (lines.depth_stride != 1) {
    product->a_column_stride = round_up(lines.count, LANES);
    pack_across(&lines, staged, product->a_column_stride);
  } else {
    product->a_row_stride = round_up(lines.depth, LANES);
    pack_along(&lines, staged, product->a_row_stride);
  }
}

// Where a core sums the group that starts at this line of the panel.
static float *sums_of_group(const Pass *pass, int core, int64_t line) {
  const Destination *to = &pass->panel->to[core];
  if (pass->sums_in_destination) return (float *)to->at + line * to->pitch;
  return pass->workspace + pass->packing->sums_at[core] +
         (pass->is_first && pass->is_last ? 0 : line * pass->packing->width);
}

static void multiply_strips(const Pass *pass, int packed_core, BlockProduct *product, float *sums) {
  const Lines *in_place = &pass->in_place[packed_core];
  const float *block = pass->workspace + pass->packing->packed_at[packed_core];
  for (int64_t column = 0; column < pass->width; column += BLOCK_COLUMNS) {
    product->columns = strip_width(pass, column);
    product->b = in_place->at ? in_place->at + column * sizeof(float)
                              : (const char *)(block + column * product->depth);
    product->b_pitch = in_place->at ? in_place->depth_stride : product->columns;
    product->c = sums + column;
    multiply_blocks(product);
  }
}

SIMD void store_rows(DType dtype, const Destination *to, const SumsBlock *block, const float *sums,
                     int64_t pitch) {
  int64_t size = stored_size(dtype), to_pitch = to->pitch * size, columns = block->columns;
  char *at = to->at + block->row * to_pitch + block->column * size;
  for (int64_t rows = block->rows; rows; rows--, sums += pitch, at += to_pitch)
    for (int64_t x = 0; x < columns; x += LANES) {
      prefetch(at + ROWS_AHEAD * to_pitch + x * size);
      store_stored(dtype, at + x * size, load_floats(sums + x), columns - x);
    }
}

static void finish_group(const Pass *pass, int64_t line, int64_t count) {
  const Panel *panel = pass->panel;
  const Packing *packing = pass->packing;
  SumsBlock block = packing->is_swapped ? (SumsBlock){0, line, panel->rows, count, .part = panel->part}
                                        : (SumsBlock){line, 0, count, panel->columns, .part = panel->part};
  for (int core = 0; core < panel->cores; core++) {
    float *sums = sums_of_group(pass, core, line), *turned = pass->workspace + packing->turned_at[core];
    if (packing->is_swapped) transpose_block(turned, GROUP_LINES, sums, packing->width, count, panel->rows);
    block.values[core] = packing->is_swapped ? turned : sums;
    if (panel->to->at)
      FOR_STORED_TYPE(panel->to->dtype, store_rows, &panel->to[core], &block, block.values[core],
                      packing->is_swapped ? GROUP_LINES : packing->width);
  }
  if (panel->to->at) return;
  block.row += panel->batch * panel->run->product->c.m + panel->row;
  block.column += panel->column;
  finish_sums(panel->run, &block, panel->thread);
}

static void multiply_group(const Pass *pass, int64_t line) {
  const Panel *panel = pass->panel;
  bool is_swapped = pass->packing->is_swapped;
  const Piece *all = &pass->streamed;
  Piece group = {all->line + line, min64(GROUP_LINES, all->count - line), all->first, all->depth};
  BlockProduct product = {.rows = group.count,
                          .depth = group.depth,
                          .c_pitch = pass->sums_in_destination ? panel->to->pitch : pass->packing->width,
                          .adds = !pass->is_first};
  for (int core = 0; core < panel->cores; core++) {
    if (is_swapped || core == 0)
      stage_group(pass, is_swapped ? &panel->weights[core] : &panel->x, group, &product);
    multiply_strips(pass, is_swapped ? 0 : core, &product, sums_of_group(pass, core, line));
  }
  if (pass->is_last && !pass->sums_in_destination) finish_group(pass, line, group.count);
}

SIMD Piece piece_of(const Panel *panel, bool is_of_x, int64_t done, int64_t depth) {
  return (Piece){is_of_x ? panel->row : panel->column, is_of_x ? panel->rows : panel->columns,
                 panel->first + done, depth};
}

// An empty depth takes one pass too, which gives zeros.
void ISA_NAME(packed_product)(const Packing *packing, const Panel *panel, float *workspace) {
  Pass pass; // clearing it would show in a batch of tiny matrices
  pass.packing = packing;
  pass.panel = panel;
  pass.workspace = workspace;
  pass.is_last = false;
  pass.sums_in_destination =
      !packing->is_swapped && panel->to->at && panel->to->dtype == DT_FLOAT32 && panel->columns % LANES == 0;
  for (int64_t done = 0; !pass.is_last; done += packing->block_depth) {
    int64_t depth = min64(packing->block_depth, panel->depth - done);
    pass.is_first = done == 0;
    pass.is_last = done + depth == panel->depth;
    pass.packed = piece_of(panel, packing->is_swapped, done, depth);
    pass.streamed = piece_of(panel, !packing->is_swapped, done, depth);
    pass.width = round_up(pass.packed.count, LANES);
    for (int core = 0; core < (packing->is_swapped ? 1 : panel->cores); core++)
      pack_block(&pass, packing->is_swapped ? &panel->x : &panel->weights[core], core);
    for (int64_t line = 0; line < pass.streamed.count; line += GROUP_LINES) multiply_group(&pass, line);
  }
}
