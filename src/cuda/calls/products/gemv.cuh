// A contraction of a few rows with K-major weights, which are decoded from slabs straight into the registers
// of side A of mma.sync, as in Marlin (https://arxiv.org/abs/2408.11743). The order along K is free, so each
// lane of a quad takes a whole unit. A block's warps share out its rows of weights and the DEPTH of each
// step. Without tensor cores, or for float32, FMAs take their place.
#pragma once

#include "slabs.cuh"

template <class F> struct Gemv {
  typedef typename F::Type::Raw Raw;
  typedef typename F::Weights W;
  typedef typename F::X X;
  static constexpr bool USES_MMA = sizeof(Raw) == 2;
  static constexpr int LENGTH = W::Format::LENGTH, RUN_WORDS = 2 * sizeof(Raw), ROWS = 2 * F::FRAGMENTS;
  static constexpr int K_WARPS = F::THREADS / 32 / F::WARPS_PER_TILE,
                       TURNS = F::DEPTH / (K_WARPS * 4 * LENGTH);
  static constexpr int TOKENS = F::TILE_B, GROUPS = (TOKENS + 7) / 8,
                       SUMS = USES_MMA && !F::SCALES_SUMS ? 2 * GROUPS : TOKENS;
  typedef WeightSlabs<F, F::DEPTH, 64> Slabs;
  typedef Slab<X, TOKENS, F::DEPTH, 16, 128> XSlab;
  typedef Interleaved<typename W::Format, typename F::Type> Quick;
  static constexpr bool INTERLEAVES = IS_QUICK<typename F::Type, typename W::Rounding, typename W::Format>;
  static constexpr int STAGE_BYTES = Slabs::BYTES + XSlab::BYTES, ZERO_BYTES = 128;
  static_assert(F::STAGES * (STAGE_BYTES + sizeof(Mbarrier)) + ZERO_BYTES + 128 <= F::SHARED_BYTES,
                "the launch asks for too little");

  const Operands<F::CORES> &in;
  const Work work;
  f32 sums[F::CORES][ROWS][SUMS] = {};

  INLINE Gemv(const Operands<F::CORES> &in, const Work &work) : in(in), work(work) {}

  static INLINE int lane() { return threadIdx.x % 32; }
  static INLINE int k_warp() { return threadIdx.x / 32 % K_WARPS; }
  static INLINE int own_row(int r) { return (threadIdx.x / 32 / K_WARPS * ROWS + r) * 8 + lane() / 4; }
  static INLINE char *shared() { return (char *)dynamic_shared() + -shared_address(dynamic_shared()) % 128; }
  static INLINE char *stage(unsigned step) { return shared() + step % F::STAGES * STAGE_BYTES; }
  static INLINE char *zeros() { return shared() + F::STAGES * STAGE_BYTES; }
  static INLINE Mbarrier *full(unsigned step) {
    return (Mbarrier *)(zeros() + ZERO_BYTES) + step % F::STAGES;
  }
  INLINE int depth(int step) const { return work.k.first + step * F::DEPTH; }

  INLINE Line x_line(int token) const {
    const int m = least(work.b.first + token, work.b.end - 1);
    if constexpr (F::SORTS)
      return {in.x.part[0] + (u64)in.sorted.x_offsets[m] * sizeof(typename X::Format::Raw)};
    return line_of<X>(in.x, work.x_matrix, m);
  }

  INLINE void start_weights(int step) const {
    Slabs::template start<F::THREADS>(stage(step), in, work, depth(step), full(step));
  }

  INLINE void start_x(int step) const {
    XSlab::template start_copy<F::THREADS>(
        stage(step) + Slabs::BYTES, depth(step), F::K,
        [&](int token, int further) { return x_line(token + further); }, [](int) { return true; });
  }

  INLINE Line staged_x(int step, int token) const {
    return XSlab::staged(stage(step) + Slabs::BYTES, depth(step), token, x_line(token));
  }
  INLINE Line staged_weights(int step, int core, int r) const {
    return Slabs::line(stage(step), in, work, depth(step), core, own_row(0), 8 * r);
  }

  static INLINE void load_x(unsigned (&words)[RUN_WORDS], const Line &line, int offset) {
    decode_run<typename F::Type, Tiled_float32, typename X::Format>(X::Format::fetch(line, offset, {}), 0,
                                                                    words);
    if constexpr (INTERLEAVES) {
      const Words<4> in_order = {words[0], words[1], words[2], words[3]};
      FOR(i, 4)
      words[i] = __byte_perm(in_order.word[i / 2], in_order.word[2 + i / 2], i % 2 ? 0x7632 : 0x5410);
    }
  }

  // Of a run in each of two rows.
  static INLINE void add_products(f32 (&upper_sums)[2], f32 (&lower_sums)[2], const unsigned *upper,
                                  const unsigned *lower, const unsigned *x) {
    FOR(half, 2)
    multiply_matrices<F::Type::IS_BFLOAT>(
        upper_sums, lower_sums, {upper[2 * half], lower[2 * half], upper[2 * half + 1], lower[2 * half + 1]},
        x[2 * half], x[2 * half + 1]);
  }

  typedef typename W::Format::Unit Units[F::CORES][ROWS];

  INLINE void multiply(const Units &units, int step, int offset) {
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
          load_x(x, staged_x(step, least(8 * group + lane() / 4, TOKENS - 1)), offset + 8 * run);
          FOR(core, F::CORES)
          FOR(f, F::FRAGMENTS)
          add_products(*(f32(*)[2]) & sums[core][2 * f][2 * group],
                       *(f32(*)[2]) & sums[core][2 * f + 1][2 * group], weights[core][2 * f],
                       weights[core][2 * f + 1], x);
        }
      } else {
        FOR(token, TOKENS) {
          load_x(x, staged_x(step, token), offset + 8 * run);
          FOR(e, 8)
          FOR(core, F::CORES)
          FOR(r, ROWS)
          sums[core][r][token] =
              fmaf(f32_from_bits(weights[core][r][e]), f32_from_bits(x[e]), sums[core][r][token]);
        }
      }
    }
  }

  // With one or two tokens, decoding would take longer than the memory does. So the codes are multiplied as
  // they are, and a unit's scale and bias go on its sum. Column 2 c + t of B is zero but for token t in unit
  // c, which leaves each lane with the sums of its own unit.
  INLINE void multiply_codes(const Units &units, int step, int offset) {
    constexpr bool IS_BFLOAT = F::Type::IS_BFLOAT;
    constexpr unsigned ONES = IS_BFLOAT ? 0x3f803f80 : 0x3c003c00;
    const bool has_x = lane() / 8 == lane() % 4;
    const Line line = {
        has_x ? staged_x(step, lane() / 4 % TOKENS).part[0] + X::Format::bytes_before(0, offset) : zeros()};
    f32 parts[F::CORES][ROWS][2] = {}, x_sums[2][2] = {}, total = 0;
    FOR(run, LENGTH / 8) {
      unsigned codes[2][RUN_WORDS], x[RUN_WORDS];
      load_x(x, line, 8 * run);
      FOR(half, 2)
      multiply_matrices<IS_BFLOAT>(x_sums[0], x_sums[1], {ONES, ONES, ONES, ONES}, x[2 * half],
                                   x[2 * half + 1]);
      FOR(core, F::CORES) FOR(f, F::FRAGMENTS) {
        FOR(r, 2) Quick::pack_codes(units[core][2 * f + r], run, codes[r]);
        add_products(parts[core][2 * f], parts[core][2 * f + 1], codes[0], codes[1], x);
      }
    }
    FOR(core, F::CORES) FOR(r, ROWS) FOR(token, TOKENS) {
      const f32 scale = F::Type::widen(units[core][r].factors[0][0]),
                bias = F::Type::widen(units[core][r].factors[1][0]);
      f32 &part = parts[core][r][token];
      part = fmaf(fmaf(part, Quick::STEP, -Quick::ZERO * x_sums[0][token]), scale, bias * x_sums[0][token]);
      total += part;
    }
    // Apart, the two terms can be infinities that cancel.
    if (!(fabsf(total) < highest_f32())) {
      FOR(core, F::CORES) FOR(r, ROWS) FOR(token, TOKENS) {
        parts[core][r][token] = sum_slowly(staged_weights(step, core, r), staged_x(step, token), offset);
      }
    }
    FOR(core, F::CORES) FOR(r, ROWS) FOR(token, TOKENS) sums[core][r][token] += parts[core][r][token];
  }

  static INLINE f32 sum_slowly(const Line &weights, const Line &x, int offset) {
    const typename W::Format::Unit unit = W::Format::fetch(weights, offset, {});
    f32 sum = 0;
#pragma unroll 1
    for (int k = offset; k < offset + LENGTH; k++) {
      const int code = weights.part[0][k / 2] >> k % 2 * 4 & 15;
      sum = fmaf(fmaf(code, F::Type::widen(unit.factors[0][0]), F::Type::widen(unit.factors[1][0])),
                 F::Type::widen(((const Raw *)x.part[0])[k]), sum);
    }
    return sum;
  }

  INLINE void take_turn(int step, int offset) {
    Units units;
    FOR(core, F::CORES)
    FOR(r, ROWS) units[core][r] = W::Format::fetch(staged_weights(step, core, r), offset, {});
    if constexpr (F::SCALES_SUMS)
      multiply_codes(units, step, offset);
    else
      multiply(units, step, offset);
  }

  // What the epilogue reads for the block's sum number i.
  template <class Epilogue> INLINE void preload(Epilogue &epilogue, int i) const {
    const int m = work.b.first + i / F::TILE_A, n = work.a.first + i % F::TILE_A;
    if (m < work.b.end && n < work.a.end && i < TOKENS * F::TILE_A)
      epilogue.preload({Scheduler<F>{in}.template row<typename Epilogue::Index>(work, m)}, {true}, n);
  }

  // Weights that no step writes are on their way while the kernels before this one still run, and the
  // epilogue's operands while this one multiplies.
  template <class Epilogue> INLINE void run(Epilogue &epilogue) {
    constexpr int AHEAD = F::AHEAD, UNROLLED = F::STEPS_PER_PART == 1 ? 2 : 1; // which repeats no code
    const int steps = F::STEPS_PER_PART == 1 ? 1 : Scheduler<F>::steps(work);
    if (F::SCALES_SUMS && threadIdx.x < ZERO_BYTES / 4) ((unsigned *)zeros())[threadIdx.x] = 0;
    if constexpr (Slabs::HAS_BOXES)
      if (threadIdx.x == 0) {
        FOR(i, F::STAGES) mbarrier_init(full(i), 1);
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
      if constexpr (Slabs::HAS_BOXES)
        if (step >= 0) mbarrier_wait(full(step), (unsigned)step / F::STAGES % 2);
      if (step >= 0)
        FOR(turn, TURNS) take_turn(step, ((turn * K_WARPS + k_warp()) * 4 + lane() % 4) * LENGTH);
    }
  }

  // The warps' sums meet in shared memory, and those of split-K in global memory. Each are added in their own
  // order.
  template <class Epilogue> INLINE void finish(Epilogue &epilogue) {
    constexpr int SIZE = TOKENS * F::TILE_A;
    constexpr bool IS_BY_LANE = !USES_MMA || F::SCALES_SUMS;
    f32(*found)[F::CORES][SIZE] = (decltype(found))shared();
    __syncthreads();
    FOR(core, F::CORES) FOR(r, ROWS) FOR(i, SUMS) {
      const int token = IS_BY_LANE ? i : i / 2 * 8 + lane() % 4 * 2 + i % 2;
      const f32 sum = IS_BY_LANE ? sum_of_lanes<4>(sums[core][r][i]) : sums[core][r][i];
      if (IS_BY_LANE ? lane() % 4 == 0 : token < TOKENS)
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
