// From a warp's accumulators to the epilogue, which generate/epilogue.c writes.
#pragma once

#include "work.cuh"

constexpr int FINISH_FLOATS = 640; // of shared memory for each warp

// A warp's MMA fragments: FRAGMENTS of 16 rows of A, ROW_STEP apart, by all of B, for each core. Cores on
// side B are side by side in one array. Element 4 j + 2 r + e is row 8 r + lane / 4, and column 8 j + 2 (lane
// % 4) + e.
template <class F, int ROW_STEP> struct Accumulators {
  static constexpr int A_CORES = F::IS_SWAPPED ? F::CORES : 1, COUNT = F::CORES / A_CORES * F::TILE_B / 2;
  static constexpr int CHUNKS = (F::TILE_B + 31) / 32, ALL = A_CORES * F::FRAGMENTS * COUNT;
  // The loop over chunks of 16 x 32 stays rolled unless the epilogue is short, so that it is compiled once.
  static constexpr int ALL_CHUNKS = F::FRAGMENTS * CHUNKS, UNROLLED = F::UNROLLS_EPILOGUE ? ALL_CHUNKS : 1;
  f32 sums[A_CORES][F::FRAGMENTS][COUNT];

  static INLINE int lane() { return threadIdx.x % 32; }
  INLINE f32 &flat(int i) { return sums[i / COUNT / F::FRAGMENTS][i / COUNT % F::FRAGMENTS][i % COUNT]; }
  INLINE void clear() { FOR(i, ALL) flat(i) = 0; }
  INLINE f32 at(int core, int fragment, int i) const {
    return F::IS_SWAPPED ? sums[core % A_CORES][fragment][i] : sums[0][fragment][core * F::TILE_B / 2 + i];
  }

  // Split-K: each part leaves its sums, and the last to arrive adds them all up in their own order. False for
  // the others.
  INLINE bool merge_parts(const Operands<F::CORES> &in, const Work &work, int warp) {
    const i64 slot = (i64)work.tile * F::WARPS_PER_TILE + warp;
    f32 *parts = in.partials + slot * F::K_PARTS * ALL * 32 + lane() * 4;
    FOR(i, ALL / 4) {
      Words<4> four;
      FOR(e, 4) four.word[e] = bits_of_f32(flat(4 * i + e));
      *(Words<4> *)(parts + (work.k_part * ALL + 4 * i) * 32) = four;
    }
    __threadfence();
    __syncwarp();
    unsigned arrived = lane() == 0 ? atomicAdd(&in.arrivals[slot], 1) : 0;
    if (__shfl_sync(ALL_LANES, arrived, 0) + 1 < F::K_PARTS) return false;
    __threadfence();
    if (lane() == 0) in.arrivals[slot] = 0;
    clear();
    constexpr int AT_ONCE = ALL <= 16 ? 4 : 1;
#pragma unroll AT_ONCE
    for (int part = 0; part < F::K_PARTS; part++) FOR(i, ALL / 4) {
        f32 four[4];
        load_four_from_l2(four, parts + (part * ALL + 4 * i) * 32);
        FOR(e, 4) flat(4 * i + e) += four[e];
      }
    return true;
  }

  // The epilogues of the next chunks, with their loads under way. EARLY of them start before the tile is
  // multiplied. A rolled loop cannot index them.
  template <class Epilogue> struct Queue {
    static constexpr int FITTING = Epilogue::PRELOADED_BYTES ? F::IDLE_BYTES / Epilogue::PRELOADED_BYTES : 0,
                         EARLY = FITTING < UNROLLED ? FITTING : UNROLLED, LENGTH = EARLY ? EARLY : 1;
    Epilogue epilogues[LENGTH];
  };

  // What the epilogue will read is on its way while the tile is multiplied: to idle registers, and the rest
  // to the L2 cache.
  template <class Epilogue>
  static INLINE Queue<Epilogue> prefetch(const Scheduler<F> &scheduler, const Work &work, int first_a,
                                         const Epilogue &epilogue) {
    Queue<Epilogue> queue;
    FOR(i, queue.LENGTH) queue.epilogues[i] = epilogue;
    FOR(i, queue.EARLY) preload(scheduler, work, first_a, i, queue.epilogues[i]);
    if constexpr (!F::IS_RAGGED && !F::SORTS && F::K_PARTS == 1) FOR(chunk, ALL_CHUNKS) {
        const Runs<Epilogue> own(scheduler, work, first_a, chunk);
        if (own.exist && chunk >= queue.EARLY) epilogue.prefetch(own.rows, own.is_busy, own.columns.first);
      }
    return queue;
  }

  // Goes through the chunks, and loads for a later one while it finishes each.
  template <class Epilogue>
  INLINE void finish(const Scheduler<F> &scheduler, const Work &work, int first_a, f32 *scratch,
                     Queue<Epilogue> &queue) const {
    if (!queue.EARLY) preload(scheduler, work, first_a, 0, queue.epilogues[0]);
#pragma unroll UNROLLED
    for (int chunk = 0; chunk < ALL_CHUNKS; chunk++) {
      const Epilogue epilogue = queue.epilogues[chunk % queue.LENGTH];
      preload(scheduler, work, first_a, chunk + queue.LENGTH, queue.epilogues[chunk % queue.LENGTH]);
      const Runs<Epilogue> own(scheduler, work, first_a, chunk);
      if (!own.is_in_tile) continue;
      f32 sums[F::CORES][2][8];
      FOR(core, F::CORES) read_chunk(sums[core], scratch, core, chunk);
      if (own.exist) finish_runs(sums, own, epilogue);
    }
  }

private:
  // A lane finishes runs of 8 along N in two rows. If the form IS_RAGGED, runs would be misaligned and stored
  // by the element, so it takes one column of 16 rows, beside its neighbours'.
  static constexpr int RUN = F::IS_RAGGED ? 1 : 8, ROW_LANES = (F::IS_SWAPPED ? 16 : 32) / RUN,
                       ROW_GAP = 32 / ROW_LANES;
  static INLINE int own_row() { return lane() / ROW_LANES; }
  static INLINE int own_column() { return lane() % ROW_LANES * RUN; }

  // Of every tile.
  static constexpr bool IS_A_WHOLE = !F::SORTS && F::A_TILES * F::TILE_A == Scheduler<F>::A_EXTENT,
                        IS_B_WHOLE =
                            !F::SORTS && Scheduler<F>::B_EXTENT % F::TILE_B == 0 && F::TILE_B % 32 == 0,
                        ARE_ROWS_WHOLE = F::IS_SWAPPED ? IS_B_WHOLE : IS_A_WHOLE,
                        ARE_COLUMNS_WHOLE = F::IS_SWAPPED ? IS_A_WHOLE : IS_B_WHOLE;

  // True of any chunk that exists, but ptxas cannot tell. Without a branch between the chunks it may put all
  // their arithmetic before their first store, run out of registers and overlap nothing.
  static INLINE bool is_in_range(unsigned a, unsigned b) {
    return a + b < 0u + Scheduler<F>::A_EXTENT + Scheduler<F>::B_EXTENT;
  }

  // A lane's part of a chunk.
  template <class Epilogue> struct Runs {
    static constexpr int COUNT = 16 / RUN;
    typename Epilogue::Index rows[COUNT];
    bool is_busy[COUNT];
    Interval columns;
    bool is_in_tile, exist; // the chunk, and this lane's first run

    INLINE Runs(const Scheduler<F> &scheduler, const Work &work, int first_a, int chunk) {
      const int a = first_a + chunk / CHUNKS * ROW_STEP, b = work.b.first + chunk % CHUNKS * 32;
      const int row = (F::IS_SWAPPED ? b : a) + own_row(), end = F::IS_SWAPPED ? work.b.end : work.a.end;
      columns = {(F::IS_SWAPPED ? a : b) + own_column(), F::IS_SWAPPED ? work.a.end : work.b.end};
      is_in_tile = (IS_A_WHOLE || a < work.a.end) && (IS_B_WHOLE ? is_in_range(a, b) : b < work.b.end);
      exist = (ARE_ROWS_WHOLE || row < end) && (ARE_COLUMNS_WHOLE || columns.first < columns.end);
      FOR(u, COUNT) {
        is_busy[u] = ARE_ROWS_WHOLE || u == 0 || row + u * ROW_GAP < end;
        rows[u] = scheduler.template row<typename Epilogue::Index>(
            work, ARE_ROWS_WHOLE ? row + u * ROW_GAP : least(row + u * ROW_GAP, end - 1));
      }
    }
  };

  template <class Epilogue>
  static INLINE void preload(const Scheduler<F> &scheduler, const Work &work, int first_a, int chunk,
                             Epilogue &epilogue) {
    const Runs<Epilogue> own(scheduler, work, first_a, chunk);
    if (own.exist && chunk < ALL_CHUNKS) epilogue.preload(own.rows, own.is_busy, own.columns.first);
  }

  // Registers cannot be indexed, so each chunk has code of its own. A tree of branches finds it.
  template <int FIRST = 0, int END = ALL_CHUNKS, class Visit>
  static INLINE void with_known(int chunk, Visit visit) {
    constexpr int MIDDLE = (FIRST + END) / 2;
    if constexpr (END - FIRST == 1)
      visit(FIRST);
    else if (chunk < MIDDLE)
      with_known<FIRST, MIDDLE>(chunk, visit);
    else
      with_known<MIDDLE, END>(chunk, visit);
  }

  // If the form IS_PERMUTED, the TMA has put column 8 c + 2 j + e where 8 j + 2 c + e belongs, so that the
  // lane holds its runs; otherwise they go through shared memory.
  INLINE void read_chunk(f32 (&runs)[2][8], f32 *scratch, int core, int chunk) const {
    if constexpr (F::IS_PERMUTED) {
      with_known(chunk, [&](int known) {
        FOR(i, 16) runs[i / 2 % 2][i / 4 * 2 + i % 2] = f32_from_bits(bits_at(core, known, i));
      });
    } else {
      __syncwarp();
      with_known(chunk, [&](int known) { write_chunk(scratch, core, known); });
      __syncwarp();
      if constexpr (F::IS_RAGGED)
        FOR(i, 16) runs[i / 8][i % 8] = scratch[place(own_row() + i * ROW_GAP, own_column())];
      else
        FOR(u, 2) FOR(half, 2) {
          const Words<4> four =
              *(const Words<4> *)&scratch[place(own_row() + u * ROW_GAP, own_column() + 4 * half)];
          FOR(e, 4) runs[u][4 * half + e] = f32_from_bits(four.word[e]);
        }
    }
  }

  template <class Epilogue>
  static INLINE void finish_runs(f32 (&sums)[F::CORES][2][8], const Runs<Epilogue> &own,
                                 const Epilogue &epilogue) {
    constexpr int WIDTH = Epilogue::WIDTH;
    if constexpr (F::IS_RAGGED) {
      f32 column[F::CORES][16][1];
      FOR(core, F::CORES) FOR(u, 16) column[core][u][0] = sums[core][u / 8][u % 8];
      epilogue.finish(own.rows, own.is_busy, own.columns.first, column);
    } else {
#pragma unroll 1
      for (int first = 0; first < 8; first += WIDTH) {
        epilogue.finish(own.rows, own.is_busy, own.columns.first + first, sums);
        FOR(core, F::CORES) FOR(u, 2) FOR(e, 8 - WIDTH) sums[core][u][e] = sums[core][u][e + WIDTH];
      }
    }
  }

  // Free of bank conflicts for both ways of going through it.
  static INLINE int place(int row, int column) {
    return F::IS_SWAPPED ? row * 20 + column : row * 40 + (column ^ row % 2 * 4);
  }

  // Hidden from the compiler, which would otherwise merge the chunks' code into one that indexes the
  // registers.
  INLINE unsigned bits_at(int core, int chunk, int i) const {
    unsigned bits = bits_of_f32(at(core, chunk / CHUNKS, chunk % CHUNKS * 16 + i));
    forget_origin(bits);
    return bits;
  }

  INLINE void write_chunk(f32 *scratch, int core, int chunk) const {
    FOR(j, 4) FOR(r, 2) {
      const int a = 8 * r + lane() / 4, b = 8 * j + lane() % 4 * 2;
      if (chunk % CHUNKS * 32 + 8 * j >= F::TILE_B) continue;
      const Words<2> pair = {bits_at(core, chunk, 4 * j + 2 * r), bits_at(core, chunk, 4 * j + 2 * r + 1)};
      if constexpr (F::IS_SWAPPED)
        FOR(e, 2) scratch[place(b + e, a)] = f32_from_bits(pair.word[e]);
      else
        *(Words<2> *)&scratch[place(a, b)] = pair;
    }
  }
};

// A reduction along B, straight from the accumulators. It runs over all of a work item's tiles.
template <class F, int ROW_STEP, class Epilogue> struct Reduction {
  typedef typename Epilogue::Index Index;
  static constexpr int ROWS = 2 * F::FRAGMENTS;
  typename Epilogue::State state;
  Index rows[ROWS], first_of_batch;
  bool is_busy[ROWS];

  INLINE Reduction(const Work &work, int first_a) : first_of_batch((Index)work.batch * F::M) {
    FOR(u, ROWS) {
      const int a = first_a + u / 2 * ROW_STEP + u % 2 * 8 + threadIdx.x % 32 / 4;
      is_busy[u] = a < work.a.end;
      rows[u] = F::IS_SWAPPED ? a : first_of_batch + a;
    }
  }

  INLINE void add(const Accumulators<F, ROW_STEP> &tile, const Work &work, int first_b,
                  const Epilogue &epilogue) {
    if (Scheduler<F>::B_EXTENT % F::TILE_B == 0 || first_b + F::TILE_B <= work.b.end)
      add_columns<true>(tile, work, first_b, epilogue);
    else
      add_columns<false>(tile, work, first_b, epilogue);
    epilogue.flush(state);
  }

  INLINE void finish(const Work &work, const Epilogue &epilogue) {
    epilogue.finish(state, rows, is_busy, F::IS_SWAPPED ? first_of_batch : 0, work.b_part);
  }

private:
  template <bool IS_WHOLE>
  INLINE void add_columns(const Accumulators<F, ROW_STEP> &tile, const Work &work, int first_b,
                          const Epilogue &epilogue) {
    FOR(j, F::TILE_B / 8) FOR(e, 2) {
      const int b = first_b + 8 * j + threadIdx.x % 4 * 2 + e;
      const bool is_live = IS_WHOLE || b < work.b.end;
      f32 sums[F::CORES][ROWS][1];
      FOR(core, F::CORES) FOR(u, ROWS) sums[core][u][0] = tile.at(core, u / 2, 4 * j + u % 2 * 2 + e);
      epilogue.add(state, (2 * j + e) % 8, is_live, rows, is_busy,
                   (F::IS_SWAPPED ? first_of_batch : 0) + (is_live ? b : first_b), sums);
    }
  }
};

// A warp's part in one work item. multiply(accumulators, first_b) gives the sums of a tile.
template <class F, int ROW_STEP, class Epilogue, class Multiply>
static INLINE void run_item(const Scheduler<F> &scheduler, const Work &work, int warp, int first_a,
                            f32 *scratch, const Epilogue &epilogue, Multiply multiply) {
  Accumulators<F, ROW_STEP> tile;
  if constexpr (F::REDUCES) {
    Reduction<F, ROW_STEP, Epilogue> reduction(work, first_a);
#pragma unroll 1
    for (int b = work.b.first; b < work.b.end; b += F::TILE_B) {
      multiply(tile, b);
      reduction.add(tile, work, b, epilogue);
    }
    reduction.finish(work, epilogue);
  } else {
    auto queue = tile.prefetch(scheduler, work, first_a, epilogue);
    multiply(tile, work.b.first);
    if constexpr (F::K_PARTS > 1)
      if (first_a >= work.a.end || !tile.merge_parts(scheduler.in, work, warp)) return;
    tile.finish(scheduler, work, first_a, scratch, queue);
  }
}
