#include "cpu/calls/packing.h"
#include "cpu/products/epilogue.h"

static float *first_of_block(const PlainRows *rows, const Span *arguments, const SumsBlock *block) {
  return (float *)arguments[rows->argument].start + rows->offset + block->row * rows->pitch + block->column;
}

SIMD void finish_vector(int addends, bool has_relu, const float *sums, const float *const *from, float *to,
                        int64_t x, int count) {
  Floats y = load_some_floats(sums + x, count);
  FOR_UNROLLED (int i = 0; i < addends; i++) y += load_some_floats(from[i] + x, count);
  store_some_floats(to + x, has_relu ? maximum_floats(y, splat(0)) : y, count);
}

SIMD void finish_rows(int addends, bool has_relu, PlainEpilogue e, const Span *arguments,
                      const SumsBlock *block, int64_t pitch) {
  const float *sums = block->values[0], *from[2];
  float *to = first_of_block(&e.result, arguments, block);
  FOR_UNROLLED (int i = 0; i < addends; i++) from[i] = first_of_block(&e.addends[i], arguments, block);
  for (int64_t rows = block->rows, columns = block->columns; rows;
       rows--, sums += pitch, to += e.result.pitch) {
    int64_t x = 0;
    for (; x + LANES <= columns; x += LANES) {
      prefetch(to + ROWS_AHEAD * e.result.pitch + x);
      if (addends) prefetch(from[addends - 1] + ROWS_AHEAD * e.addends[addends - 1].pitch + x);
      finish_vector(addends, has_relu, sums, from, to, x, LANES);
    }
    if (x < columns) finish_vector(addends, has_relu, sums, from, to, x, (int)(columns - x));
    FOR_UNROLLED (int i = 0; i < addends; i++) from[i] += e.addends[i].pitch;
  }
}

void ISA_NAME(finish_plainly)(const PlainEpilogue *e, const Span *arguments, const SumsBlock *block,
                              int64_t pitch) {
  FOR_UNROLLED (int form = 0; form < 6; form++)
    if (e->addend_count == form / 2 && e->has_relu == form % 2)
      finish_rows(form / 2, form % 2, *e, arguments, block, pitch);
}
