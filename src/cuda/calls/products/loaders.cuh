// Operand loaders, which fill the stages of a pipeline in shared memory.
//
// A stage holds DEPTH positions of K for side A and then side B, with a tile for each core on the side of the
// weights. A tile is lines of 128 bytes, whose 16-byte pieces are swizzled as wgmma and ldmatrix read them
// without conflicts. In a K-major tile a line is one row. Otherwise it is DEPTH rows at one depth, and DEPTH
// such lines are a panel.
#pragma once

#include "slabs.cuh"

constexpr int LINE_BYTES = 128;

static INLINE unsigned swizzled(unsigned line, unsigned byte) {
  return line * LINE_BYTES + (byte ^ line % 8 * 16);
}

template <class F, bool IS_WEIGHTS, class O> struct SideOf : O {
  static constexpr bool IS_A = IS_WEIGHTS == (bool)F::IS_SWAPPED, IS_GATHERED = F::SORTS && !IS_WEIGHTS;
  static constexpr int TILE = IS_A ? F::TILE_A : F::TILE_B, TILES = IS_WEIGHTS ? F::CORES : 1;
  static constexpr int BYTES = O::LOADER == LOADER_REGISTERS ? 0 : TILES * TILE * LINE_BYTES,
                       EXTENT = IS_WEIGHTS ? F::N : F::M;

  // Parameters that were indexed at run time would be copied to local memory.
  static constexpr int HALVES = TILE > 256 ? 2 : 1; // a box and a wgmma have no more lines

  template <int CORE = F::CORES - 1>
  static INLINE const StoredOperand &stored(const Operands<F::CORES> &in, int core) {
    if constexpr (IS_WEIGHTS && CORE > 0)
      return core == CORE ? in.weights[CORE] : stored<CORE - 1>(in, core);
    else
      return IS_WEIGHTS ? in.weights[0] : in.x;
  }
  static INLINE int matrix(const Work &work) { return IS_WEIGHTS ? work.weights_matrix : work.x_matrix; }

  // Of an element within the side's tiles, which count as one taller tile.
  static INLINE unsigned offset(unsigned row, unsigned k) {
    constexpr int SIZE = LINE_BYTES / F::DEPTH;
    return O::IS_K_MAJOR ? swizzled(row, k * SIZE)
                         : swizzled(row / F::DEPTH * F::DEPTH + k, row % F::DEPTH * SIZE);
  }
};

template <class F, bool IS_WEIGHTS> struct Side : SideOf<F, false, typename F::X> {};
template <class F> struct Side<F, true> : SideOf<F, true, typename F::Weights> {};
template <class F> using SideA = Side<F, F::IS_SWAPPED>;
template <class F> using SideB = Side<F, !F::IS_SWAPPED>;
template <class F> constexpr int STAGE_BYTES = SideA<F>::BYTES + SideB<F>::BYTES;

// One thread's part in loading side S of a tile, as one of THREADS. It does nothing for the TMA. A warp has a
// strip of lines in each round, and decodes what it has itself copied to a ring of slabs, AHEAD steps before.
template <class F, class S, int THREADS> struct Loader {
  typedef typename S::Format Format;
  typedef typename F::Type::Raw Raw;
  static constexpr bool DECODES = S::LOADER == LOADER_DECODE;
  static constexpr int LENGTH = DECODES ? Format::LENGTH : 16 / sizeof(Raw), PER_LINE = F::DEPTH / LENGTH,
                       STRIP = 32 / PER_LINE;
  static constexpr int WARPS = THREADS / 32, TILE_STRIPS = (S::TILE + STRIP - 1) / STRIP,
                       STRIPS = S::TILES * TILE_STRIPS;
  static constexpr int ROUNDS = (STRIPS + WARPS - 1) / WARPS,
                       SLABS = (F::AHEAD + S::SLAB_STEPS - 1) / S::SLAB_STEPS + 1;
  typedef Slab<S, STRIP, S::SLAB_STEPS * F::DEPTH, 32> Strip;
  static constexpr int RING_BYTES = DECODES ? SLABS * STRIPS * Strip::BYTES : 0;

  const Operands<F::CORES> &in;
  char *ring;
  int matrix, first_depth;
  Interval rows, depth;
  unsigned x_offsets[ROUNDS];

  INLINE Loader(const Operands<F::CORES> &in, char *ring, const Work &work, Interval rows)
      : in(in), ring(ring), matrix(S::matrix(work)), first_depth(Scheduler<F>::first_depth(work)), rows(rows),
        depth(work.k) {
    if constexpr (S::IS_GATHERED && !DECODES)
      FOR(r, ROUNDS) x_offsets[r] = x_offset(strip_line(r) + own_line());
  }

  INLINE void start_copies(char *tiles, int step) const {
    if constexpr (S::LOADER == LOADER_COPY) FOR(r, ROUNDS)
    if (has_strip(r) && (S::TILE % STRIP == 0 || strip_line(r) + own_line() < S::TILE))
      fetch_run<LENGTH>((Raw *)place(tiles, r, 0), copied(r, step));
  }

  INLINE void start_slab(unsigned step) const {
    if constexpr (DECODES) {
      if (step % S::SLAB_STEPS || first_depth + (int)step * F::DEPTH >= depth.end) return;
      FOR(r, ROUNDS)
      if (has_strip(r))
        Strip::template start_copy<32>(
            slab(r, step), first_of(r, step), S::IS_K_MAJOR ? F::K : S::EXTENT,
            [&](int line, int further) { return source(r, line, further, step); },
            [&](int line) { return is_live(strip_line(r) + line, step); });
    }
  }

  INLINE void decode(char *tiles, unsigned step) const {
    if constexpr (DECODES) {
      constexpr bool MAY_END = !S::IS_K_MAJOR || F::K % F::DEPTH || F::GROUPING == GROUPING_SEGMENTS;
      const unsigned within = step % S::SLAB_STEPS;
      typename Format::Unit units[ROUNDS] = {};
      FOR(r, ROUNDS) {
        const int first = first_of(r, step) + own_column();
        const Span span = {F::GROUPING == GROUPING_SEGMENTS ? most(along().first - first, 0) : 0,
                           least(along().end - first, LENGTH)};
        if (has_strip(r) && (!MAY_END || first < along().end))
          units[r] = Strip::fetch(slab(r, step), first_of(r, step - within), own_line(),
                                  source(r, own_line(), 0, step), within * F::DEPTH + own_column(), span);
      }
      FOR(r, ROUNDS)
      if (has_strip(r) && (S::TILE % STRIP == 0 || strip_line(r) + own_line() < S::TILE))
        FOR(run, LENGTH / 8) {
          unsigned words[2 * sizeof(Raw)];
          decode_run<typename F::Type, typename S::Rounding, Format>(units[r], run, words);
          FOR(i, (int)sizeof(Raw) / 2)
          *(Words<4> *)place(tiles, r, 8 * sizeof(Raw) * run + 16 * i) = {words[4 * i], words[4 * i + 1],
                                                                          words[4 * i + 2], words[4 * i + 3]};
        }
    }
  }

private:
  static INLINE int own_line() { return threadIdx.x % 32 / PER_LINE; }
  static INLINE int own_column() { return threadIdx.x % PER_LINE * LENGTH; }
  static INLINE unsigned strip(int round) { return threadIdx.x % THREADS / 32 + round * WARPS; }
  static INLINE bool has_strip(int round) { return (round + 1) * WARPS <= STRIPS || strip(round) < STRIPS; }
  static INLINE int core(int round) {
    return S::TILES == 1 ? 0 : TILE_STRIPS % WARPS ? strip(round) / TILE_STRIPS : round * WARPS / TILE_STRIPS;
  }
  static INLINE int strip_line(int round) { return (strip(round) - core(round) * TILE_STRIPS) * STRIP; }

  INLINE Interval along() const { return S::IS_K_MAJOR ? depth : rows; }
  INLINE char *slab(int round, unsigned step) const {
    return ring + (step / S::SLAB_STEPS % SLABS * STRIPS + strip(round)) * Strip::BYTES;
  }
  INLINE unsigned x_offset(int line) const {
    return in.sorted.x_offsets[least(rows.first + line, rows.end - 1)];
  }

  // Written so that a round keeps nothing in registers but its offset.
  INLINE Source<Raw> copied(int round, int step) const {
    const int first = first_of(round, step) + own_column();
    if constexpr (S::IS_GATHERED)
      return {(const Raw *)in.x.part[0] + (x_offsets[round] + first),
              round * WARPS * STRIP < rows.end - number(strip_line(0) + own_line(), step) &&
                  first < depth.end};
    return {(const Raw *)source(round, own_line(), 0, step).part[0] + first,
            is_live(strip_line(round) + own_line(), step) && first < along().end};
  }

  static INLINE char *place(char *tiles, int round, int byte) {
    const int first = core(round) * S::TILE + strip_line(round), column = own_column() * sizeof(Raw) + byte;
    if constexpr (STRIP % 8 == 0) return tiles + first * LINE_BYTES + swizzled(own_line(), column);
    // Rounds that swizzle alike are a constant apart.
    const int further = round * WARPS * STRIP;
    return tiles + further / 8 * 8 * LINE_BYTES +
           swizzled(strip(0) * STRIP + own_line() + further % 8, column);
  }

  // Where a line of the tile lies in its matrix: its number, and how far along it a step starts.
  INLINE int number(int line, int step) const {
    return S::IS_K_MAJOR ? rows.first + line : first_depth + step * F::DEPTH + line % F::DEPTH;
  }
  INLINE int first_of(int round, int step) const {
    return S::IS_K_MAJOR ? first_depth + step * F::DEPTH
                         : rows.first + strip_line(round) / F::DEPTH * F::DEPTH;
  }

  INLINE bool is_live(int line, int step) const {
    const int own = number(line, step);
    return S::IS_K_MAJOR ? own < rows.end
                         : own < depth.end && (F::GROUPING != GROUPING_SEGMENTS || own >= depth.first);
  }

  INLINE Line source(int round, int line, int further, int step) const {
    if constexpr (S::IS_GATHERED)
      return {in.x.part[0] +
              (u64)x_offset(strip_line(round) + line + further) * sizeof(typename Format::Raw)};
    return line_of<S>(S::stored(in, core(round)), matrix, number(strip_line(round) + line, step), further);
  }
};

// The loaders of both sides of a tile.
template <class F, int THREADS> struct Loaders {
  typedef Loader<F, SideA<F>, THREADS> A;
  typedef Loader<F, SideB<F>, THREADS> B;
  static constexpr int RING_BYTES = A::RING_BYTES + B::RING_BYTES;
  const A a;
  const B b;

  INLINE Loaders(const Operands<F::CORES> &in, char *rings, const Work &work, int first_b)
      : a(in, rings, work, work.a), b(in, rings + A::RING_BYTES, work, {first_b, work.b.end}) {}

  INLINE void start_copies(char *stage, int step) const {
    a.start_copies(stage, step), b.start_copies(stage + SideA<F>::BYTES, step);
  }
  INLINE void start_slabs(int step) const { a.start_slab(step), b.start_slab(step); }
  INLINE void decode(char *stage, int step) const {
    a.decode(stage, step), b.decode(stage + SideA<F>::BYTES, step);
  }
};
