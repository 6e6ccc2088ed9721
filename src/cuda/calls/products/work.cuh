// How a contraction is shared out among blocks. F is the Form that products/source.c writes.
//
// A tile has a side A, whose rows are dealt out among warps 16 at a time, and a side B. They are M and N, or
// N and M if the form IS_SWAPPED, which suits few rows: B may be as narrow as 8.
// For tiles, split-K and the order of blocks:
// https://docs.nvidia.com/cutlass/latest/media/docs/cpp/efficient_gemm.html
#pragma once

#include "packed_formats.cuh"

enum { GROUPING_NONE, GROUPING_EXPERTS, GROUPING_SEGMENTS, GROUPING_BLOCKS };

struct StoredOperand {
  const char *part[3];
  const TensorMap *maps[3];
};

// What sort_by_expert leaves where the form SORTS. A place is a row's number in the sorted order.
struct ExpertTile {
  int expert, first, end;
};
struct SortedRows {
  int *tile_count;
  ExpertTile *tiles;
  int *rows;           // by place: the row of the result
  unsigned *x_offsets; // by place: where the row of x starts, in elements
};

template <int CORES> struct Operands {
  StoredOperand x, weights[CORES];
  const int *groups, *x_places;
  SortedRows sorted;
  f32 *partials;          // for split-K
  unsigned *arrivals;     // likewise; zero between launches
  unsigned block, blocks; // among those of this contraction: siblings may share a launch
};

struct Interval {
  int first, end;
};

struct Work {
  int batch, x_matrix, weights_matrix;
  Interval a, b, k; // B may be several tiles long if the epilogue reduces along it
  int tile, k_part, b_part;
};

template <class F> struct Scheduler {
  static constexpr int A_EXTENT = F::IS_SWAPPED ? F::N : F::M, B_EXTENT = F::IS_SWAPPED ? F::M : F::N;
  static constexpr int TILES = F::A_TILES * F::B_PARTS;
  const Operands<F::CORES> &in;

  INLINE int count() const {
    if constexpr (F::SORTS) return *in.sorted.tile_count * FEATURE_TILES;
    return F::BATCH * F::K_PARTS * TILES;
  }

  // All but what must be loaded to be known, so that it may come before the wait for earlier kernels.
  static INLINE Work unindexed(unsigned item) {
    constexpr int B_SPAN = F::B_TILES_PER_PART * F::TILE_B, K_SPAN = F::STEPS_PER_PART * F::DEPTH;
    if (F::GOES_BACKWARDS) item = F::BATCH * F::K_PARTS * TILES - 1 - item;
    const unsigned tile = item % TILES, k_part = item / TILES % F::K_PARTS, batch = item / TILES / F::K_PARTS;
    // Blocks that run together cover a band of A tiles, so that they share both operands in L2.
    const unsigned band = tile / (F::BAND * F::B_PARTS) * F::BAND, within = tile % (F::BAND * F::B_PARTS);
    const unsigned height = F::A_TILES % F::BAND == 0 ? F::BAND : least<unsigned>(F::BAND, F::A_TILES - band);
    const int a = (band + within % height) * F::TILE_A, b_part = within / height, k = k_part * K_SPAN;
    return {(int)batch,
            (int)batch,
            (int)batch,
            {a, least(a + F::TILE_A, A_EXTENT)},
            {b_part * B_SPAN, least((b_part + 1) * B_SPAN, B_EXTENT)},
            {k, F::K_PARTS == 1 ? F::K : least<int>(k + K_SPAN, F::K)},
            (int)(batch * TILES + tile),
            (int)k_part,
            b_part};
  }

  INLINE Work operator[](unsigned item) const {
    if constexpr (F::SORTS) {
      const ExpertTile tile = in.sorted.tiles[item / FEATURE_TILES];
      const int n = item % FEATURE_TILES * FEATURE_TILE;
      const Interval rows = {tile.first, tile.end}, features = {n, least<int>(n + FEATURE_TILE, F::N)};
      return {0, 0, tile.expert, F::IS_SWAPPED ? features : rows, F::IS_SWAPPED ? rows : features, {0, F::K}};
    }
    Work work = unindexed(item);
    if constexpr (F::GROUPING == GROUPING_EXPERTS) work.weights_matrix = in.groups[F::group_at(work.batch)];
    if constexpr (F::GATHERS_X) work.x_matrix = in.x_places[F::x_place_at(work.batch)];
    if constexpr (F::GROUPING == GROUPING_SEGMENTS) {
      const int *bounds = in.groups + F::group_at(work.batch);
      work.k = {bounds[0], most(bounds[0], bounds[F::BOUNDS_STRIDE])};
    }
    if constexpr (F::GROUPING == GROUPING_BLOCKS) work.k = unmasked_steps(work);
    return work;
  }

  // Steps start at an aligned depth, which may lie before a segment.
  static INLINE int first_depth(const Work &work) {
    return F::GROUPING == GROUPING_SEGMENTS ? work.k.first & ~15 : work.k.first;
  }
  static INLINE int steps(const Work &work) {
    constexpr int SPAN = F::STEPS_AT_ONCE * F::DEPTH;
    return (unsigned)(work.k.end - first_depth(work) + SPAN - 1) / SPAN * F::STEPS_AT_ONCE;
  }

  // Calls visit(work, first_b) for each tile of a persistent block.
  template <class Visit> INLINE void each_tile(Visit visit) const {
#pragma unroll 1
    for (int item = in.block, items = count(); item < items; item += in.blocks) {
      const Work work = (*this)[item];
#pragma unroll 1
      for (int b = work.b.first; b < work.b.end; b += F::TILE_B) visit(work, b);
    }
  }

  // The row of the result, counted through the batch.
  template <class Index> INLINE Index row(const Work &work, int m) const {
    if constexpr (F::SORTS) return in.sorted.rows[m];
    return (Index)work.batch * F::M + m;
  }

private:
  // The whole steps that have any term that the tile needs.
  INLINE Interval unmasked_steps(const Work &work) const {
    constexpr int ACROSS = (F::N + F::BLOCK - 1) / F::BLOCK;
    const Interval rows = F::IS_SWAPPED ? work.b : work.a, columns = F::IS_SWAPPED ? work.a : work.b;
    const int *bounds = in.groups + F::group_at(work.batch);
    int first = F::K, end = 0;
    for (int i = rows.first / F::BLOCK; i * F::BLOCK < rows.end; i++)
      for (int j = columns.first / F::BLOCK; j * F::BLOCK < columns.end; j++) {
        const int *pair = bounds + 2 * ((i64)i * ACROSS + j);
        first = least(first, pair[0]), end = most(end, pair[1]);
      }
    if (first >= end) return {0, 0};
    return {first / F::DEPTH * F::DEPTH, least<int>((end + F::DEPTH - 1) / F::DEPTH * F::DEPTH, F::K)};
  }

  static constexpr int FEATURE_TILE = F::IS_SWAPPED ? F::TILE_A : F::TILE_B;
  static constexpr int FEATURE_TILES = (F::N + FEATURE_TILE - 1) / FEATURE_TILE;
};

// Where a line of operand O starts. A constant `further` becomes the offset of a load.
template <class O>
static INLINE Line line_of(const StoredOperand &stored, int matrix, int line, int further = 0) {
  Line found = {};
  FOR(p, O::PARTS)
  found.part[p] =
      stored.part[p] + (O::matrix_bytes(p, matrix) + line * O::line_bytes(p)) + further * O::line_bytes(p);
  return found;
}
