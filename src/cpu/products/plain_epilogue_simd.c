#include "cpu/calls/finish_tile.h"
#include "cpu/calls/packing.h"
#include "cpu/products/plain_epilogue.h"

SIMD void finish_vector(int addends, ActivationKind kind, const BlockFinish *f, const float *sums, int64_t x,
                        int count) {
  Floats y = load_some_floats(sums + x, count);
  FOR_UNROLLED (int i = 0; i < addends; i++) y += load_some_floats(f->addends[i].at + x, count);
  store_some_floats(f->result.at + x, activate(kind, &f->activation, y), count);
}

SIMD void finish_rows(int addends, ActivationKind kind, BlockFinish f, FloatRows sums, int64_t rows,
                      int64_t columns) {
  for (; rows; rows--, sums.at += sums.pitch, f.result.at += f.result.pitch) {
    int64_t x = 0;
    for (; x + LANES <= columns; x += LANES) {
      prefetch(float_at(f.result, ROWS_AHEAD, x));
      if (addends) prefetch(float_at(f.addends[addends - 1], ROWS_AHEAD, x));
      finish_vector(addends, kind, &f, sums.at, x, LANES);
    }
    if (x < columns) finish_vector(addends, kind, &f, sums.at, x, (int)(columns - x));
    FOR_UNROLLED (int i = 0; i < addends; i++) f.addends[i].at += f.addends[i].pitch;
  }
}

void ISA_NAME(finish_plainly)(const BlockFinish *finish, FloatRows sums, int64_t rows, int64_t columns) {
  FOR_UNROLLED (int addends = 0; addends <= MOST_ADDENDS; addends++)
    FOR_UNROLLED (ActivationKind kind = 0; kind < ACTIVATION_KINDS; kind++)
      if (finish->addend_count == addends && finish->activation.kind == kind)
        finish_rows(addends, kind, *finish, sums, rows, columns);
}
