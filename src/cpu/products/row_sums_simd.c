#include "cpu/products/row_sums.h"

#include "cpu/calls/block_product.h"
#include "cpu/calls/stored_floats.h"
#include "cpu/products/quantized.h"

// So many rows of x, times SHARED_ROWS, are summed in registers.
#define X_ROWS (REGISTERS == 32 ? 6 : 3)

// The sums of a's neighbouring lanes, and then those of b's.
SIMD Floats add_neighbours(Floats a, Floats b) {
  return permute_pair(a, b, 2 * lane_numbers()) + permute_pair(a, b, 2 * lane_numbers() + 1);
}

SIMD void add_lane_sums(const Floats vectors[SHARED_ROWS], float *sums) {
  typedef float Four __attribute__((vector_size(16)));
  Floats all = add_neighbours(add_neighbours(vectors[0], vectors[1]), add_neighbours(vectors[2], vectors[3]));
  FOR_UNROLLED (int left = LANES; left > SHARED_ROWS; left /= 2) all = add_neighbours(all, all);
  Four total = LOAD_VECTOR(Four, sums) + (Four){all[0], all[1], all[2], all[3]};
  memcpy(sums, &total, sizeof total);
}

SIMD Words high_halves_of(Words pairs) {
#if LANES == 8
  // No register is left for the mask.
  static const Words mask = {~0xffffU, ~0xffffU, ~0xffffU, ~0xffffU, ~0xffffU, ~0xffffU, ~0xffffU, ~0xffffU};
  __asm__("vpand %1, %0, %0" : "+x"(pairs) : "m"(mask));
  return pairs;
#else
  return pairs & 0xffff0000;
#endif
}

// Vector `place` of the weights at this address.
SIMD Floats load_weights(DType dtype, const char *at, int place) {
  if (dtype != DT_BFLOAT16) return load_stored(dtype, at + place * LANES * stored_size(dtype), LANES);
  Words pairs = LOAD_VECTOR(Words, at + place / 2 * VECTOR_BYTES);
  return (Floats)(place % 2 ? high_halves_of(pairs) : pairs << 16);
}

typedef struct {
  const WeightRows *weights;
  const float *x;
  int64_t x_pitch;
  float *sums;
  int64_t pitch;
  Prefetcher ahead;
} Rows;

SIMD void multiply_rows(DType dtype, int rows, Rows *r) {
  Floats partial[X_ROWS][SHARED_ROWS];
  const char *from[SHARED_ROWS];
  const float *x[X_ROWS];
  FOR_UNROLLED (int i = 0; i < rows; i++) {
    x[i] = r->x + i * r->x_pitch;
    FORGET(x[i]);
  }
  FOR_UNROLLED (int j = 0; j < SHARED_ROWS; j++) {
    from[j] = r->weights->at + min64(j, r->weights->count - 1) * r->weights->pitch;
    FOR_UNROLLED (int i = 0; i < rows; i++) partial[i][j] = splat(0);
  }
  for (int64_t k = 0, length = r->weights->length; k < length; k += WEIGHT_UNIT) {
    prefetch_turn(&r->ahead);
    FOR_UNROLLED (int place = 0; place < WEIGHT_UNIT / LANES; place++) {
      Floats xs[X_ROWS];
      FORGET(k);
      FOR_UNROLLED (int i = 0; i < rows; i++) xs[i] = in_register(load_floats(x[i] + k + place * LANES));
      FOR_UNROLLED (int j = 0; j < SHARED_ROWS; j++) {
        Floats w = in_register(load_weights(dtype, from[j] + k * stored_size(dtype), place));
        FOR_UNROLLED (int i = 0; i < rows; i++) partial[i][j] = accumulate(xs[i], w, partial[i][j]);
      }
    }
  }
  FOR_UNROLLED (int i = 0; i < rows; i++) add_lane_sums(partial[i], r->sums + i * r->pitch);
}

// Inlined in a loop, it would lose registers to the constants of add_lane_sums.
__attribute__((noinline)) static void multiply_some_rows(int64_t rows, Rows *r) {
  FOR_UNROLLED (int count = 1; count <= X_ROWS; count++)
    if (rows == count) FOR_STORED_TYPE(r->weights->dtype, multiply_rows, count, r);
}

// The turns share the rows evenly, as a single row would wait on its own additions.
void add_row_sums(const WeightRows *weights, const float *x, int64_t x_pitch, int64_t rows, float *sums,
                  int64_t pitch) {
  int64_t turns = ceil_div(rows, X_ROWS), most = ceil_div(rows, turns), full = rows - turns * (most - 1);
  Rows r = {weights, x,     x_pitch,
            sums,    pitch, prefetcher_for(weights->ahead, turns * weights->length / WEIGHT_UNIT)};
  for (int64_t turn = 0; turn < turns; turn++) {
    int64_t count = most - (turn >= full);
    multiply_some_rows(count, &r);
    r.x += count * x_pitch;
    r.sums += count * pitch;
  }
}
