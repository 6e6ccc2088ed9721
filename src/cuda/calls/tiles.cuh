// Tiles in shared memory, the pipeline that fills them, and a warp's products of them.
#pragma once

#include "launch.cuh"
#include "packs.cuh"
#include "tile_intrinsics.cuh"

struct Tiled_float32 {
  typedef f32 Raw;
  static INLINE f32 widen(Raw x) { return x; }
  static INLINE Raw pack(f32 x) { return x; }
};

struct Tiled_float16 {
  typedef raw_float16 Raw;
  static constexpr bool IS_BFLOAT = false;
  static INLINE f32 widen(Raw x) { return half_to_float(x); }
  static INLINE f32 widen_half(unsigned pair, int which) { return widen(pair >> 16 * which); }
  static INLINE Raw pack(f32 x) { return float_to_half(x); }
  static INLINE unsigned pack(const f32 (&x)[2]) { return floats_to_halves(x[0], x[1]); }
};

struct Tiled_bfloat16 {
  typedef raw_bfloat16 Raw;
  static constexpr bool IS_BFLOAT = true;
  static INLINE f32 widen(Raw x) { return bfloat_to_float(x); }
  static INLINE f32 widen_half(unsigned pair, int which) {
    return f32_from_bits(which ? pair & 0xffff0000 : pair << 16);
  }
  static INLINE Raw pack(f32 x) { return float_to_bfloat(x); }
  static INLINE unsigned pack(const f32 (&x)[2]) { return floats_to_bfloats(x[0], x[1]); }
};

template <class T> static INLINE T least(T a, T b) { return a < b ? a : b; }
template <class T> static INLINE T most(T a, T b) { return a > b ? a : b; }

// Takes the lowest digit off a number of mixed radix.
template <class Index> static INLINE int take_digit(Index &number, unsigned radix) {
  int digit = number % radix;
  number /= radix;
  return digit;
}

// The strides of an array. Its rows are made of aligned runs of RUN elements.
template <int RUN_ELEMENTS, i64... STRIDES> struct Strided {
  static constexpr int RUN = RUN_ELEMENTS;
  template <class... Index> static INLINE i64 at(Index... index) { return (... + (index * STRIDES)); }
};

// Neighbouring elements that move in one access, as whole words if they fill any.
template <class T, int COUNT> struct alignas(COUNT * sizeof(T)) Run : Pack<T, COUNT> {};

template <class T> struct Run<T, 1> {
  T element;
  INLINE T operator[](int) const { return element; }
  INLINE void set(int, T value) { element = value; }
};

template <class Type, int COUNT> static INLINE auto packed_run(const f32 (&values)[COUNT]) {
  Run<typename Type::Raw, COUNT> run = {};
  if constexpr (sizeof(typename Type::Raw) == 2 && COUNT > 1)
    FOR(i, COUNT / 2) run.word[i] = Type::pack({values[2 * i], values[2 * i + 1]});
  else
    FOR(i, COUNT) run.set(i, Type::pack(values[i]));
  return run;
}

// Where a run of a tile comes from. One that is not live is not read, and becomes zeros.
template <class Raw> struct Source {
  const Raw *at;
  bool is_live;
};

template <int COUNT, class Raw> static INLINE Run<Raw, COUNT> read_run(Source<Raw> from) {
  Run<Raw, COUNT> run = {};
  if (from.is_live) run = *(const Run<Raw, COUNT> *)from.at;
  return run;
}

template <int COUNT, class Raw> static INLINE void fetch_run(Raw *to, Source<Raw> from) {
#if HAS_ASYNC_COPIES
  if constexpr (COUNT * sizeof(Raw) >= 4) return start_copy<COUNT * sizeof(Raw)>(to, from.at, from.is_live);
#endif
  *(Run<Raw, COUNT> *)to = read_run<COUNT>(from);
}

// Rows are padded by 16 bytes, which puts neighbours in different banks.
template <class Type, int ROWS, int WIDTH> struct alignas(16) Tile {
  typedef typename Type::Raw Raw;
  static constexpr int PITCH = WIDTH + 16 / sizeof(Raw);
  Raw rows[ROWS][PITCH];

  // Starts to fill the tile from source(row, column), which is asked about the start of each run.
  template <int THREADS, int RUN, class Locate> INLINE void fetch(Locate source) {
    constexpr int RUNS = WIDTH / RUN, ROUNDS = (ROWS * RUNS + THREADS - 1) / THREADS;
    constexpr int UNROLLED = ROUNDS <= 16 ? ROUNDS : 4;
    constexpr bool KEEPS_COLUMN = THREADS % RUNS == 0;
#pragma unroll UNROLLED
    for (int round = 0; round < ROUNDS; round++) {
      unsigned run = round * THREADS + threadIdx.x;
      int row = KEEPS_COLUMN ? round * (THREADS / RUNS) + threadIdx.x / RUNS : run / RUNS;
      int column = (KEEPS_COLUMN ? threadIdx.x : run) % RUNS * RUN;
      if (ROWS * RUNS % THREADS == 0 || row < ROWS) fetch_run<RUN>(&rows[row][column], source(row, column));
    }
  }
};

// Calls use(stage, step) for each step once fetch(stage, step) has arrived, with the next ones under way.
// What was fetched beforehand arrives with the first. Afterwards shared memory is free for other uses.
template <class Stage, int STAGES, class Fetch, class Use>
static INLINE void run_pipeline(Stage (&stages)[STAGES], int steps, Fetch fetch, Use use) {
#pragma unroll 1
  for (int step = 1 - STAGES; step < steps; step++) {
    if (step >= 0) {
      await_copy_groups<STAGES - 2>();
      __syncthreads();
    }
    int ahead = step + STAGES - 1;
    if (ahead < steps) fetch(stages[(unsigned)ahead % STAGES], ahead);
    end_copy_group();
    if (step >= 0) use(stages[(unsigned)step % STAGES], step);
  }
  await_copy_groups<0>();
  __syncthreads();
}

// A warp's sums, M_FRAGMENTS by N_FRAGMENTS fragments of 8 x 8. A quad of lanes shares a row of each
// fragment, two columns to a lane, as the tensor cores have it. N_FRAGMENTS is even, and so is M_FRAGMENTS
// unless it is 1.
template <class Type, int M_FRAGMENTS, int N_FRAGMENTS> struct MmaFragments {
  typedef typename Type::Raw Raw;
  static constexpr int DOWN = M_FRAGMENTS, ACROSS = N_FRAGMENTS;
  f32 sum[M_FRAGMENTS][N_FRAGMENTS][2] = {};

  static INLINE int lane() { return threadIdx.x % 32; }
  static INLINE int row(int m) { return m * 8 + lane() / 4; }
  static INLINE int column(int n) { return n * 8 + lane() % 4 * 2; }
  INLINE f32 &at(int m, int n, int e) { return sum[m][n][e]; }

  // Calls visit(sum, m, column) on each of this lane's sums.
  template <class Visit> INLINE void each(Visit visit) {
    FOR(d, M_FRAGMENTS) FOR(a, N_FRAGMENTS) FOR(e, 2) visit(sum[d][a][e], d, column(a) + e);
  }

  // Adds the products of the rows of `left` with the rows of `right`.
  template <int PITCH> INLINE void add_row_products(const Raw (*left)[PITCH], const Raw (*right)[PITCH]) {
    constexpr int DEPTH = PITCH - 16 / sizeof(Raw);
#if HAS_TENSOR_CORES
    if constexpr (sizeof(Raw) == 2) {
      constexpr int UNROLLED = DEPTH <= 128 ? 8 : 2;
#pragma unroll UNROLLED
      for (int k = 0; k < DEPTH; k += 16) {
        unsigned a[PAIRS][4], b[4];
        FOR(p, PAIRS)
        load_matrices<false>(a[p], &left[p * 16 + lane() % (M_FRAGMENTS > 1 ? 16 : 8)][k + lane() / 16 * 8]);
        FOR(n, N_FRAGMENTS / 2) {
          load_matrices<false>(b, &right[n * 16 + lane() / 16 * 8 + lane() % 8][k + (lane() & 8)]);
          add_matrices(n, a, b);
        }
      }
      return;
    }
#endif
#pragma unroll 2
    for (int k = 0; k < DEPTH; k += 4) {
      Run<Raw, 4> a[M_FRAGMENTS];
      FOR(d, M_FRAGMENTS) a[d] = *(const Run<Raw, 4> *)&left[row(d)][k];
      FOR(n, N_FRAGMENTS) FOR(e, 2) {
        Run<Raw, 4> b = *(const Run<Raw, 4> *)&right[column(n) + e][k];
        FOR(i, 4) FOR(d, M_FRAGMENTS) {
          sum[d][n][e] = fmaf(Type::widen(a[d][i]), Type::widen(b[i]), sum[d][n][e]);
        }
      }
    }
  }

  // Adds `weights` times the columns of `right` from `first` on.
  template <int K_FRAGMENTS, int PITCH>
  INLINE void add_weighted_rows(const MmaFragments<Type, M_FRAGMENTS, K_FRAGMENTS> &weights,
                                const Raw (*right)[PITCH], int first) {
#if HAS_TENSOR_CORES
    if constexpr (sizeof(Raw) == 2) {
      FOR(k, K_FRAGMENTS / 2) {
        unsigned a[PAIRS][4] = {}, b[4];
        FOR(d, M_FRAGMENTS)
        FOR(side, 2) a[d / 2][side * 2 + d % 2] = Type::pack(weights.sum[d][2 * k + side]);
        FOR(n, N_FRAGMENTS / 2) {
          load_matrices<true>(b, &right[k * 16 + lane() % 16][first + n * 16 + lane() / 16 * 8]);
          add_matrices(n, a, b);
        }
      }
      return;
    }
#endif
#pragma unroll 1
    for (int holder = 0; holder < 4; holder++) FOR(k, K_FRAGMENTS) FOR(side, 2) {
        f32 a[M_FRAGMENTS];
        FOR(d, M_FRAGMENTS) a[d] = __shfl_sync(ALL_LANES, weights.sum[d][k][side], holder, 4);
        FOR(n, N_FRAGMENTS) {
          Run<Raw, 2> b = *(const Run<Raw, 2> *)&right[k * 8 + holder * 2 + side][first + column(n)];
          FOR(e, 2) FOR(d, M_FRAGMENTS) sum[d][n][e] = fmaf(a[d], Type::widen(b[e]), sum[d][n][e]);
        }
      }
  }

  // Stores the columns below `end` of this lane's row of fragments `m`. IS_EVEN: `to` and `end` are.
  template <class Stored, bool IS_EVEN>
  INLINE void store_row(int m, typename Stored::Raw *to, int end, f32 factor = 1) const {
    typedef Run<typename Stored::Raw, 2> Pair;
    FOR(n, N_FRAGMENTS) {
      const f32 values[] = {sum[m][n][0] * factor, sum[m][n][1] * factor};
      const Pair pair = packed_run<Stored>(values);
      if (IS_EVEN && column(n) < end) *(Pair *)(to + column(n)) = pair;
      FOR(e, 2) if (!IS_EVEN && column(n) + e < end) to[column(n) + e] = pair[e];
    }
  }

private:
  static constexpr int PAIRS = (M_FRAGMENTS + 1) / 2;

#if HAS_TENSOR_CORES
  INLINE void add_matrices(int n, const unsigned (&a)[PAIRS][4], const unsigned (&b)[4]) {
    FOR(p, PAIRS) FOR(side, 2) {
      f32 unused[2] = {};
      multiply_matrices<Type::IS_BFLOAT>(
          sum[2 * p][2 * n + side], M_FRAGMENTS > 1 ? sum[(2 * p + 1) % M_FRAGMENTS][2 * n + side] : unused,
          a[p], b[2 * side], b[2 * side + 1]);
    }
  }
#endif
};

// Over each LANES neighbouring lanes, which all get the same bits.
template <int LANES> static INLINE f32 sum_of_lanes(f32 x) {
  FOR(level, 5) if (1 << level < LANES) x += __shfl_xor_sync(ALL_LANES, x, 1 << level);
  return x;
}
