// A warpgroup's products of tiles that the TMA has loaded.
#pragma once

#include "hopper_intrinsics.cuh"
#include "tiles.cuh"

// 16-bit elements in panels of 64 columns, each row of a panel a swizzled line.
template <int ROWS, int WIDTH> struct SwizzledTile {
  static constexpr int PANELS = (WIDTH + 63) / 64, PANEL_BYTES = ROWS * 128, BYTES = PANELS * PANEL_BYTES;
  char *at;

  INLINE void load(const TensorMap *map, int column, int row, int head, int batch, Mbarrier *barrier) const {
    FOR(p, PANELS) tma_load<1>(at + p * PANEL_BYTES, map, column + 64 * p, row, batch, barrier, head);
  }
  INLINE unsigned descriptor() const { return wgmma_descriptor(at, PANEL_BYTES); }
  // What a descriptor moves by to reach a multiple of 16 columns, or of 8 rows.
  static constexpr int to_column(int column) { return (column / 64 * PANEL_BYTES + column % 64 * 2) / 16; }
  static INLINE int to_row(int row) { return row * 8; }
  // Of eight columns.
  INLINE const char *run_at(unsigned row, unsigned column) const {
    return at + column / 64 * PANEL_BYTES + row * 128 + ((column / 8 ^ row) & 7) * 16;
  }
};

// Sums rounded to be the left operand of another product.
template <int WIDTH> struct PackedFragments { unsigned quarters[WIDTH / 16][4]; };

// A warp's 16 rows of a warpgroup's sums, laid out over the lanes as in MmaFragments.
template <class Type, int WIDTH> struct WgmmaFragments {
  static constexpr int DOWN = 2, ACROSS = WIDTH / 8, MMA_TYPE = Type::IS_BFLOAT ? MMA_BFLOAT16 : MMA_FLOAT16;
  f32 sums[WIDTH / 2];

  static INLINE int row(int m) { return m * 8 + threadIdx.x % 32 / 4; }
  static INLINE int column(int n) { return n * 8 + threadIdx.x % 4 * 2; }
  INLINE f32 &at(int m, int n, int e) { return sums[4 * n + 2 * m + e]; }
  template <class Visit> INLINE void each(Visit visit) {
    FOR(n, ACROSS) FOR(m, 2) FOR(e, 2) visit(at(m, n, e), m, column(n) + e);
  }
  INLINE void pin() { pin_sums(sums); }

  // Starts to set them to the products of 64 rows of `left` with the rows of `right`.
  template <int ROWS, int DEPTH>
  INLINE void start_row_products(SwizzledTile<ROWS, DEPTH> left, int first,
                                 SwizzledTile<WIDTH, DEPTH> right) {
    const unsigned a = left.descriptor() + left.to_row(first), b = right.descriptor();
    FOR(k, DEPTH / 16)
    wgmma<MMA_TYPE, true, true>(sums, a + left.to_column(16 * k), b + right.to_column(16 * k), k > 0);
  }

  // Starts to add `weights` times `right`.
  template <int DEPTH>
  INLINE void start_weighted_rows(const PackedFragments<DEPTH> &weights, SwizzledTile<DEPTH, WIDTH> right) {
    const unsigned b = right.descriptor();
    FOR(k, DEPTH / 16)
    wgmma_from_registers<MMA_TYPE, false>(sums, weights.quarters[k], b + right.to_row(16 * k), 1);
  }

  INLINE void pack(PackedFragments<WIDTH> &to) const {
    FOR(i, WIDTH / 4) to.quarters[i / 4][i % 4] = Type::pack({sums[2 * i], sums[2 * i + 1]});
    FOR(k, WIDTH / 16) FOR(i, 4) forget_origin(to.quarters[k][i]);
  }

  template <int SIZE> INLINE void store_sums(int m, f32 (&to)[SIZE]) {
    FOR(n, SIZE / 8) * (Run<f32, 2> *)&to[column(n)] = packed_run<Tiled_float32>({at(m, n, 0), at(m, n, 1)});
  }

  // Stores the first SIZE columns of a row, a multiple of 8. The quad trades words to store 16 bytes a lane.
  template <int SIZE> INLINE void store_row(int m, typename Type::Raw *to, bool is_live, f32 factor) {
    const int lane = threadIdx.x % 4;
    FOR(group, (ACROSS + 3) / 4) {
      Run<typename Type::Raw, 8> run = {};
      FOR(i, 4)
      if (const int n = 4 * group + i; n < ACROSS)
        run.word[i] = Type::pack({at(m, n, 0) * factor, at(m, n, 1) * factor});
      FOR(level, 2) FOR(i, 4) if (const int bit = 1 << level; !(i & bit)) {
        unsigned &low = run.word[i], &high = run.word[i | bit];
        const unsigned got = __shfl_xor_sync(ALL_LANES, lane & bit ? low : high, bit);
        low = lane & bit ? got : low, high = lane & bit ? high : got;
      }
      const int column = 8 * (4 * group + lane);
      if (is_live && column < SIZE) *(decltype(run) *)(to + column) = run;
    }
  }
};
