// How a kernel's positions are cut into tiles.
#pragma once

#include "compile/kernel.h"

#define NO_AXIS (-1)
#define MAX_KERNEL_AXES 64
#define MAX_TILE_HEIGHT 256

// A tile is `height` rows along one axis of `width` lanes along another, at one position of the rest.
typedef struct {
  int lane_axis, row_axis;
  int width, height;
  int64_t outer_tiles, inner_tiles;
  // Tiles are also cut before these rows, between which no guard on the rows fails. So only the few rows at
  // the edges of a padded image are copied. Both are 0 if there is no cut.
  int64_t interior[2];
  uint8_t order[MAX_KERNEL_AXES]; // in which the axes are walked, slowest first; the outer ones come first
  double cycles;                  // an estimate for the whole kernel on one thread
} Tiling;

// Which of a tile's two axes a value varies with. It has one lane for each position of those, so a value
// that is the same in every row is computed once. A column's values lie side by side, as one row.
typedef enum { FORM_POINT, FORM_ROW, FORM_COLUMN, FORM_TILE, FORM_COUNT } Form;

static inline Form form_of(const Tiling *tiling, Axes varies) {
  return (tiling->lane_axis != NO_AXIS && axes_have(varies, tiling->lane_axis) ? FORM_ROW : 0) |
         (tiling->row_axis != NO_AXIS && axes_have(varies, tiling->row_axis) ? FORM_COLUMN : 0);
}
// The axis that the lanes of a value of this form run along.
static inline Form lanes_of(Form form) { return form == FORM_TILE ? FORM_ROW : form; }
static inline int form_lanes(Form form, int width, int height) {
  return form & FORM_ROW ? width : form == FORM_COLUMN ? height : 1;
}
static inline int form_rows(Form form, int height) { return form == FORM_TILE ? height : 1; }

// The strides from one lane, and from one row, of a value of this form to the next.
static inline int64_t lane_stride(const Tiling *tiling, Form form, const int64_t *strides) {
  return form == FORM_POINT ? 0 : strides[form & FORM_ROW ? tiling->lane_axis : tiling->row_axis];
}
static inline int64_t row_stride(const Tiling *tiling, Form form, const int64_t *strides) {
  return form == FORM_TILE ? strides[tiling->row_axis] : 0;
}

static inline int64_t tile_extent(const Tiling *tiling, int axis) {
  return axis == tiling->lane_axis ? tiling->width : axis == tiling->row_axis ? tiling->height : 1;
}

// The cost of a block of simple arithmetic.
#define BLOCK_CYCLES 2
// A task should outlast the cost of handing it to another thread.
#define TASK_CYCLES 15000

// About what one core caches for itself.
#define OWN_CACHE_BYTES (1 << 20)

// Whether the instruction is a float32 sum that could itself multiply, add or subtract to make its terms.
bool sum_does_last_op(const Kernel *kernel, const Instr *instr);

// The cheapest tiling by a model of the loops' costs.
Tiling choose_tiling(const Kernel *kernel, int threads, bool may_cut);
