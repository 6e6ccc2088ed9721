// A contraction on any GPU: a block takes one work item, and all its threads both load and multiply, with
// mma.sync for 16-bit operands and with FMAs in the same layout for float32.
#pragma once

#include "finish.cuh"
#include "loaders.cuh"

template <class F> struct MmaGemm {
  typedef SideA<F> A;
  typedef SideB<F> B;
  typedef Accumulators<F, 16> Tile;

  static INLINE int lane() { return threadIdx.x % 32; }
  static INLINE int own_row(int core, int fragment) {
    return core * F::TILE_A + (threadIdx.x / 32 * F::FRAGMENTS + fragment) * 16;
  }

  // Of 16 rows by 16 depths: the quarters go down the rows, then along K.
  template <class S>
  static INLINE void load_fragment(unsigned (&quarters)[4], const char *tiles, int row, int k) {
    row += lane() / 8 % 2 * 8, k += lane() / 16 * 8;
    load_matrices<!S::IS_K_MAJOR>(
        quarters, tiles + (S::IS_K_MAJOR ? S::offset(row + lane() % 8, k) : S::offset(row, k + lane() % 8)));
  }

  static INLINE void multiply_halves(Tile &tile, const char *stage) {
    FOR(k, F::DEPTH / 16) {
      unsigned a[Tile::A_CORES][F::FRAGMENTS][4], b[4];
      FOR(c, Tile::A_CORES) FOR(f, F::FRAGMENTS) load_fragment<A>(a[c][f], stage, own_row(c, f), 16 * k);
      FOR(n, Tile::COUNT / 8) {
        load_fragment<B>(b, stage + A::BYTES, 16 * n, 16 * k);
        FOR(c, Tile::A_CORES) FOR(f, F::FRAGMENTS) FOR(j, 2) {
          f32(*sums)[2] = (f32(*)[2]) & tile.sums[c][f][8 * n + 4 * j];
          multiply_matrices<F::Type::IS_BFLOAT>(sums[0], sums[1], a[c][f], b[j], b[2 + j]);
        }
      }
    }
  }

  template <class S> static INLINE void load_four(f32 (&four)[4], const char *tiles, int row, int k) {
    if constexpr (S::IS_K_MAJOR) {
      const Words<4> words = *(const Words<4> *)(tiles + S::offset(row, k));
      FOR(i, 4) four[i] = f32_from_bits(words.word[i]);
    } else {
      FOR(i, 4) four[i] = *(const f32 *)(tiles + S::offset(row, k + i));
    }
  }

  static INLINE void multiply_floats(Tile &tile, const char *stage) {
#pragma unroll 1
    for (int k = 0; k < F::DEPTH; k += 4) {
      f32 a[Tile::A_CORES][F::FRAGMENTS][2][4], b[4];
      FOR(c, Tile::A_CORES)
      FOR(f, F::FRAGMENTS) FOR(r, 2) load_four<A>(a[c][f][r], stage, own_row(c, f) + 8 * r + lane() / 4, k);
      FOR(j, Tile::COUNT / 4) FOR(e, 2) {
        load_four<B>(b, stage + A::BYTES, 8 * j + lane() % 4 * 2 + e, k);
        FOR(i, 4) FOR(c, Tile::A_CORES) FOR(f, F::FRAGMENTS) FOR(r, 2) {
          f32 &sum = tile.sums[c][f][4 * j + 2 * r + e];
          sum = fmaf(a[c][f][r][i], b[i], sum);
        }
      }
    }
  }

  static INLINE void multiply(Tile &tile, char *stages, const Operands<F::CORES> &in, const Work &work,
                              int first_b) {
    typedef Loaders<F, F::THREADS> Both;
    static_assert(F::AHEAD == F::STAGES - 1 &&
                      F::STAGES * STAGE_BYTES<F> + Both::RING_BYTES <= F::SHARED_BYTES,
                  "the launch asks for too little");
    const Both loaders(in, stages + F::STAGES * STAGE_BYTES<F>, work, first_b);
    const int steps = Scheduler<F>::steps(work);
    tile.clear();
#pragma unroll 1
    for (int step = -F::AHEAD; step < steps; step++) {
      char *stage = stages + (unsigned)step % F::STAGES * STAGE_BYTES<F>;
      if (step >= 0) {
        await_copy_groups<F::AHEAD - 1>();
        __syncwarp();
        loaders.decode(stage, step);
        __syncthreads();
      }
      const unsigned ahead = step + F::AHEAD;
      if (ahead < steps)
        loaders.start_copies(stages + ahead % F::STAGES * STAGE_BYTES<F>, ahead), loaders.start_slabs(ahead);
      end_copy_group();
      if (step < 0) continue;
      if constexpr (sizeof(typename F::Type::Raw) == 4)
        multiply_floats(tile, stage);
      else
        multiply_halves(tile, stage);
    }
    await_copy_groups<0>();
    __syncthreads();
  }
};

template <class F, class Epilogue>
static INLINE void mma_gemm(const Operands<F::CORES> &in, const Epilogue &epilogue) {
  char *shared = (char *)dynamic_shared();
  const Scheduler<F> scheduler = {in};
  const int warp = threadIdx.x / 32;
  wait_for_dependencies();
  if (in.block >= scheduler.count()) return;
  const Work work = scheduler[in.block];
  run_item<F, 16>(scheduler, work, warp, work.a.first + MmaGemm<F>::own_row(0, 0),
                  (f32 *)shared + warp * FINISH_FLOATS, epilogue,
                  [&](auto &tile, int first_b) { MmaGemm<F>::multiply(tile, shared, in, work, first_b); });
}
