#include "cpu/convert.h"

#include "base/numbers.h"
#include "cpu/loops/loops.h"

#define PIECE_LANES 2048

// Elements of one size in memory.
typedef struct {
  View view;
  int size;
} Elements;

static Elements elements(const void *at, int size, int64_t stride) {
  return (Elements){{(char *)at, stride * size, 0}, size};
}

// Conversions take whole blocks of dense lanes, so a ragged or strided piece goes through a buffer.
static void convert_piece(Loop *loop, Elements to, Elements from, int width) {
  _Alignas(CACHE_LINE) char before[4 * PIECE_LANES], after[4 * PIECE_LANES];
  View source = from.view, target = to.view;
  if (width % BLOCK || source.step != from.size) {
    source = (View){before, from.size, 0};
    copy_loop(from.size)(&source, &from.view, NULL, NULL, width, 1);
  }
  if (width % BLOCK || target.step != to.size) target = (View){after, to.size, 0};
  loop(&target, &source, NULL, NULL, width, 1);
  if (target.at == after) copy_loop(to.size)(&to.view, &target, NULL, NULL, width, 1);
}

// Without a loop, it copies.
static void convert(Loop *loop, Elements to, Elements from, int64_t count) {
  for (int64_t left = count, width; left > 0; left -= width) {
    width = min64(left, PIECE_LANES);
    if (loop && width > BLOCK) width -= width % BLOCK;
    if (loop)
      convert_piece(loop, to, from, (int)width);
    else
      copy_loop(to.size)(&to.view, &from.view, NULL, NULL, (int)width, 1);
    to.view.at = view_at(&to.view, width, 0);
    from.view.at = view_at(&from.view, width, 0);
  }
}

static Elements lanes_for(DType stored, const void *at) {
  return elements(at, lane_size(dtype_widened(stored)), 1);
}

void widen_row(DType stored, void *wide, const void *from, int64_t stride, int64_t count) {
  convert(widen_loop(stored), lanes_for(stored, wide), elements(from, dtype_size(stored), stride), count);
}

void narrow_row(DType stored, void *to, int64_t stride, const void *wide, int64_t count) {
  convert(pack_loop(stored), elements(to, dtype_size(stored), stride), lanes_for(stored, wide), count);
}
