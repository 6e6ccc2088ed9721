// The packed operand of a product: strips as wide as the registers hold, one after another. Small matrices
// need none.
#include "cpu/products/panel_loaders.h"

const int ISA_NAME(block_columns) = BLOCK_COLUMNS;

// `lines` start at this line and this step of the depth.
static void pack_lines(const Packing *packing, Lines lines, int64_t line, int64_t first, Strips to) {
  for (int64_t end = line + lines.count; line < end; line += packing->strip_lines) {
    int64_t width = min64(packing->strip_lines, to.width - line);
    lines.count = min64(packing->strip_lines, end - line);
    float *at = to.at + line * to.depth + words_of(packing, first) * width;
    (packing->dots ? pack_words_across : pack_across)(&lines, at, width);
    lines.at += lines.count * lines.line_stride * dtype_size(lines.dtype);
  }
}

void ISA_NAME(pack_strips)(const Packing *packing, const Operand *operand, Piece all, Strips to,
                           float *loaded) {
  // Where the lines lie side by side, memory is read in order by taking a little of every strip in turn.
  bool is_across = lies_across(operand);
  int64_t steps = !is_across ? all.depth : packing->dots ? WORD_UNIT * packing->dots->terms : ROWS_AHEAD;
  int64_t lines = is_across ? all.count : packing->strip_lines;
  for (int64_t first = 0; first < all.depth; first += steps)
    for (int64_t line = 0; line < all.count; line += lines) {
      Piece piece = {all.line + line, min64(lines, all.count - line), all.first + first,
                     min64(steps, all.depth - first)};
      pack_lines(packing, load_piece(packing, operand, piece, loaded), line, first, to);
    }
}

void ISA_NAME(in_place_products)(const Panel *panel, int64_t count, BatchSteps steps) {
  BlockProduct product = {panel->rows,
                          panel->columns,
                          panel->depth,
                          .a_row_stride = panel->x.line_stride,
                          .a_column_stride = panel->x.depth_stride,
                          .b_pitch = panel->weights->depth_stride,
                          .c_pitch = panel->to->pitch};
  for (int64_t i = 0; i < count; i++) {
    product.a = panel->x.at + i * steps.x;
    product.b = panel->weights->at + i * steps.weights;
    product.c = (float *)(panel->to->at + i * steps.sums);
    multiply_blocks(&product);
  }
}
