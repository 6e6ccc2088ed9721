// A contraction of a few rows with K-major weights, which are decoded from slabs straight into the registers
// of side A of mma.sync, as in Marlin (https://arxiv.org/abs/2408.11743). The order along K is free, so each
// lane of a quad takes a whole unit. A block's warps share out its rows of weights and the DEPTH of each
// step. Without tensor cores, or for float32, FMAs take their place.
#pragma once

#include "hopper_intrinsics.cuh"
#include "slabs.cuh"

template <class F> struct Gemv {
  typedef typename F::Type::Raw Raw;
  typedef typename F::Weights W;
  typedef typename F::X X;
  static constexpr bool USES_MMA = sizeof(Raw) == 2;
  static constexpr int LENGTH = W::Format::LENGTH, RUN_WORDS = 2 * sizeof(Raw), ROWS = 2 * F::FRAGMENTS;
  static constexpr int K_WARPS = F::THREADS / 32 / F::WARPS_PER_TILE,
                       TURNS = F::DEPTH / (K_WARPS * 4 * LENGTH);
  static constexpr int TOKENS = F::TILE_B, GROUPS = (TOKENS + 7) / 8, SUMS = USES_MMA ? 2 * GROUPS : TOKENS;
  typedef Slab<W, F::TILE_A, F::DEPTH, 64, 128> WeightSlab;
  typedef Slab<X, TOKENS, F::DEPTH, 16, 128> XSlab;
  typedef Interleaved<typename W::Format, typename F::Type> Quick;
  static constexpr bool USES_TMA = W::LOADER == LOADER_TMA;
  static constexpr bool INTERLEAVES = Quick::EXISTS && (IS_SAME<typename W::Rounding, Tiled_float32> ||
                                                        IS_SAME<typename W::Rounding, typename F::Type>);
  static constexpr int STAGE_BYTES = F::CORES * WeightSlab::BYTES + XSlab::BYTES;
  static_assert(F::STAGES * (STAGE_BYTES + sizeof(Mbarrier)) + 128 <= F::SHARED_BYTES,
                "the launch asks for too little");

  const Operands<F::CORES> &in;
  const Work work;
  f32 sums[F::CORES][ROWS][SUMS] = {};

  INLINE Gemv(const Operands<F::CORES> &in, const Work &work) : in(in), work(work) {}

  static INLINE int lane() { return threadIdx.x % 32; }
  static INLINE int k_warp() { return threadIdx.x / 32 % K_WARPS; }
  static INLINE int own_row(int r) { return (threadIdx.x / 32 / K_WARPS * ROWS + r) * 8 + lane() / 4; }
  static INLINE char *shared() { return (char *)dynamic_shared() + -shared_address(dynamic_shared()) % 128; }
  static INLINE char *slab(unsigned step, int core) {
    return shared() + step % F::STAGES * STAGE_BYTES + core * WeightSlab::BYTES;
  }
  static INLINE Mbarrier *full(unsigned step) {
    return (Mbarrier *)(shared() + F::STAGES * STAGE_BYTES) + step % F::STAGES;
  }
  INLINE int depth(int step) const { return work.k.first + step * F::DEPTH; }

  INLINE Line weights_line(int core, int row, int further) const {
    return line_of<W>(in.weights[core], work.weights_matrix, work.a.first + row, further);
  }

  INLINE Line x_line(int token) const {
    const int m = least(work.b.first + token, work.b.end - 1);
    if constexpr (F::SORTS)
      return {in.x.part[0] + (u64)in.sorted.x_offsets[m] * sizeof(typename X::Format::Raw)};
    return line_of<X>(in.x, work.x_matrix, m);
  }

  // The TMA sees lines as 8-byte words, and fills a slab's padding too.
  template <int PART = 0> INLINE void start_boxes(int step) const {
    constexpr int START = WeightSlab::start(PART);
    FOR(core, F::CORES)
    tma_load<1>(slab(step, core) + START, in.weights[core].maps[PART],
                W::Format::bytes_before(PART, depth(step)) / 8, work.a.first,
                W::IS_BATCHED ? work.weights_matrix : 0, full(step));
    if constexpr (PART + 1 < W::PARTS) start_boxes<PART + 1>(step);
  }

  INLINE void start_weights(int step) const {
    if constexpr (USES_TMA) {
      constexpr int BYTES =
          F::CORES * F::TILE_A * (WeightSlab::pitch(0) + (W::PARTS - 1) * WeightSlab::pitch(W::PARTS - 1));
      if (threadIdx.x == 0) mbarrier_arrive_expecting(full(step), BYTES), start_boxes(step);
    } else
      FOR(core, F::CORES)
    WeightSlab::template start_copy<F::THREADS>(
        slab(step, core), depth(step), F::K,
        [&](int row, int further) { return weights_line(core, row, further); },
        [&](int row) { return F::N % F::TILE_A == 0 || work.a.first + row < F::N; });
  }

  INLINE void start_x(int step) const {
    XSlab::template start_copy<F::THREADS>(
        slab(step, F::CORES), depth(step), F::K,
        [&](int token, int further) { return x_line(token + further); }, [](int) { return true; });
  }

  template <class Slab>
  INLINE auto fetch(const char *from, int step, int line, const Line &source, int offset) const {
    const int left = F::K - depth(step) - offset;
    typename Slab::Format::Unit unit = {};
    if (F::K % F::DEPTH == 0 || left > 0)
      unit = Slab::fetch(from, depth(step), line, source, offset, {0, least(left, Slab::Format::LENGTH)});
    return unit;
  }

  INLINE void load_x(unsigned (&words)[RUN_WORDS], int step, int token, int offset) const {
    decode_run<typename F::Type, Tiled_float32, typename X::Format>(
        fetch<XSlab>(slab(step, F::CORES), step, token, x_line(token), offset), 0, words);
    if constexpr (INTERLEAVES) {
      const Words<4> in_order = {words[0], words[1], words[2], words[3]};
      FOR(i, 4)
      words[i] = __byte_perm(in_order.word[i / 2], in_order.word[2 + i / 2], i % 2 ? 0x7632 : 0x5410);
    }
  }

  INLINE void multiply(int step, int offset) {
    typename W::Format::Unit units[F::CORES][ROWS];
    FOR(core, F::CORES)
    FOR(r, ROWS)
    units[core][r] =
        fetch<WeightSlab>(slab(step, core), step, own_row(r), weights_line(core, own_row(0), 8 * r), offset);
    FOR(run, LENGTH / 8) {
      unsigned weights[F::CORES][ROWS][RUN_WORDS], x[RUN_WORDS];
      FOR(core, F::CORES) FOR(r, ROWS) {
        if constexpr (INTERLEAVES)
          Quick::pack(units[core][r], run, weights[core][r]);
        else
          decode_run<typename F::Type, typename W::Rounding, typename W::Format>(units[core][r], run,
                                                                                 weights[core][r]);
      }
      if constexpr (USES_MMA) {
        FOR(group, GROUPS) {
          load_x(x, step, least(8 * group + lane() / 4, TOKENS - 1), offset + 8 * run);
          FOR(half, 2) FOR(core, F::CORES) FOR(f, F::FRAGMENTS) {
            const unsigned *upper = weights[core][2 * f] + 2 * half,
                           *lower = weights[core][2 * f + 1] + 2 * half;
            multiply_matrices<F::Type::IS_BFLOAT>(
                *(f32(*)[2]) & sums[core][2 * f][2 * group], *(f32(*)[2]) & sums[core][2 * f + 1][2 * group],
                {upper[0], lower[0], upper[1], lower[1]}, x[2 * half], x[2 * half + 1]);
          }
        }
      } else {
        FOR(token, TOKENS) {
          load_x(x, step, token, offset + 8 * run);
          FOR(e, 8)
          FOR(core, F::CORES)
          FOR(r, ROWS)
          sums[core][r][token] =
              fmaf(f32_from_bits(weights[core][r][e]), f32_from_bits(x[e]), sums[core][r][token]);
        }
      }
    }
  }

  // What the epilogue reads for the block's sum number i.
  template <class Epilogue> INLINE void preload(Epilogue &epilogue, int i) const {
    const int m = work.b.first + i / F::TILE_A, n = work.a.first + i % F::TILE_A;
    if (m < work.b.end && n < work.a.end && i < TOKENS * F::TILE_A)
      epilogue.preload({Scheduler<F>{in}.template row<typename Epilogue::Index>(work, m)}, n);
  }

  // Weights that no step writes are on their way while the kernels before this one still run, and the
  // epilogue's operands while this one multiplies.
  template <class Epilogue> INLINE void run(Epilogue &epilogue) {
    constexpr int AHEAD = F::AHEAD, UNROLLED = F::STEPS_PER_PART == 1 ? 2 : 1; // which repeats no code
    const int steps = F::STEPS_PER_PART == 1 ? 1 : Scheduler<F>::steps(work);
    if constexpr (USES_TMA)
      if (threadIdx.x == 0) {
        FOR(stage, F::STAGES) mbarrier_init(full(stage), 1);
        fence_async_proxy();
      }
#pragma unroll 1
    for (int step = 0; step < least(AHEAD, steps); step++) start_weights(step);
#pragma unroll UNROLLED
    for (int step = -AHEAD; step < steps; step++) {
      // Here, the work that is hoisted out of the loop comes before it.
      if (F::EARLY_STEPS && step == -AHEAD) wait_for_dependencies();
      if (step >= 0) {
        await_copy_groups<AHEAD - 1>();
        __syncthreads();
        if (step + AHEAD < steps) start_weights(step + AHEAD);
      }
      if (step + AHEAD < steps) start_x(step + AHEAD);
      end_copy_group();
      if (step == -1) preload(epilogue, threadIdx.x);
      if constexpr (USES_TMA)
        if (step >= 0) mbarrier_wait(full(step), (unsigned)step / F::STAGES % 2);
      if (step >= 0) FOR(turn, TURNS) multiply(step, ((turn * K_WARPS + k_warp()) * 4 + lane() % 4) * LENGTH);
    }
  }

  // The warps' sums meet in shared memory, and those of split-K in global memory. Each are added in their own
  // order.
  template <class Epilogue> INLINE void finish(Epilogue &epilogue) {
    constexpr int SIZE = TOKENS * F::TILE_A;
    f32(*found)[F::CORES][SIZE] = (decltype(found))shared();
    __syncthreads();
    FOR(core, F::CORES) FOR(r, ROWS) FOR(i, SUMS) {
      const int token = USES_MMA ? i / 2 * 8 + lane() % 4 * 2 + i % 2 : i;
      const f32 sum = USES_MMA ? sums[core][r][i] : sum_of_lanes<4>(sums[core][r][i]);
      if (USES_MMA ? token < TOKENS : lane() % 4 == 0)
        found[k_warp()][core][token * F::TILE_A + own_row(r)] = sum;
    }
    __syncthreads();
    auto of_block = [&](int core, int i) {
      f32 sum = 0;
      FOR(warp, K_WARPS) sum += found[warp][core][i];
      return sum;
    };
    volatile f32 *parts = in.partials + (i64)work.tile * F::K_PARTS * F::CORES * SIZE;
    if constexpr (F::K_PARTS > 1) {
      for (int i = threadIdx.x; i < SIZE; i += F::THREADS)
        FOR(core, F::CORES) parts[(work.k_part * F::CORES + core) * SIZE + i] = of_block(core, i);
      __threadfence();
      __syncthreads();
      unsigned *arrivals = &in.arrivals[work.tile];
      if (!__syncthreads_or(threadIdx.x == 0 && atomicAdd(arrivals, 1) + 1 == F::K_PARTS)) return;
      __threadfence();
      if (threadIdx.x == 0) *arrivals = 0;
    }
#pragma unroll 1
    for (int i = threadIdx.x; i < SIZE; i += F::THREADS) {
      const int m = work.b.first + i / F::TILE_A, n = work.a.first + i % F::TILE_A;
      if (m >= work.b.end || n >= work.a.end) continue;
      if (SIZE > F::THREADS && i >= F::THREADS) preload(epilogue, i);
      f32 totals[F::CORES][1][1] = {};
      FOR(core, F::CORES)
      FOR(part, F::K_PARTS)
      totals[core][0][0] += F::K_PARTS > 1 ? parts[(part * F::CORES + core) * SIZE + i] : of_block(core, i);
      epilogue.finish({Scheduler<F>{in}.template row<typename Epilogue::Index>(work, m)}, {true}, n, totals);
    }
  }
};

template <class F, class Epilogue> static INLINE void gemv(const Operands<F::CORES> &in, Epilogue epilogue) {
  const Scheduler<F> scheduler = {in};
  if (!F::EARLY_STEPS) wait_for_dependencies();
  if (F::SORTS && in.block >= scheduler.count()) return;
  Gemv<F> block(in, scheduler[in.block]);
  block.run(epilogue);
  block.finish(epilogue);
}
