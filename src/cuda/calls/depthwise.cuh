// Depthwise convolutions and those of small groups, where arithmetic is the bound rather than memory. A
// thread takes a run of neighbouring filters along a strip of places, so that each input that it widens
// serves several taps.
#pragma once

#include "convolution.cuh"

template <class F> using Sums = f32[F::PLACES][F::RUN];

template <class Type, int COUNT>
INLINE void write_run(typename Type::Raw *array, i64 at, const f32 (&values)[COUNT]) {
  ((Run<typename Type::Raw, COUNT> *)array)[(u64)at / COUNT] = packed_run<Type>(values);
}

template <class F> struct Strip {
  typedef typename F::Type::Raw Raw;
  typedef typename F::Axis2 Line;
  static constexpr int IN_LINE = (Line::PLACES + F::PLACES - 1) / F::PLACES;
  static constexpr int READ = (F::RUN > F::FILTERS ? F::RUN / F::FILTERS : 1) * F::CHANNELS; // for the run
  Windows<F> windows;
  const typename Windows<F>::Place first;
  const int filter; // the first of the run, among those of all groups

  INLINE Strip(Windows<F> phase, unsigned number, int filter)
      : windows(phase), first(number / IN_LINE * Line::PLACES + number % IN_LINE * F::PLACES),
        filter(filter) {
    windows.group = filter / F::FILTERS;
  }

  INLINE bool exists() const { return filter < F::ALL_FILTERS && windows.has_output(first); }

  INLINE bool has_output(int p) const {
    return first.i2 + p < Line::PLACES && windows.a2.has_output(first.i2 + p);
  }
  INLINE i64 output_at(int p) const {
    auto place = first;
    place.i2 += p;
    return windows.output_at(place, filter % F::FILTERS);
  }

  // Adds the products of F::TAPS taps along the line, from `term` on. weights(t, c) gives those of a tap and
  // a channel.
  template <class Weights>
  INLINE void add_taps(Sums<F> &sums, const Raw *x, typename Windows<F>::Term term, Weights weights) const {
    // Places or taps are next to each other. What the others skip is left out of `inputs`.
    constexpr bool SKIPS_BY_TAP = F::TAPS > 1 && Line::STEP_INPUTS > 1;
    constexpr int SKIP = SKIPS_BY_TAP ? Line::STEP_INPUTS : Line::PLACE_INPUTS;
    constexpr int NEAR = SKIPS_BY_TAP ? F::PLACES : F::TAPS, APART = SKIP < NEAR ? SKIP : NEAR;
    constexpr int COUNT = (F::PLACES + F::TAPS - NEAR - 1) * APART + NEAR;
    const int origin = windows.a2.origin(first.i2) + Line::reach(term.i2);
    const bool has_line = windows.a0.has_input(first.i0, term.i0) & windows.a1.has_input(first.i1, term.i1);
    x = windows.input(x, first, term).at;
    f32 inputs[COUNT][READ];
    FOR(i, COUNT) {
      const int at = i / APART * SKIP + i % APART;
      const auto run =
          read_run<READ>(Source<Raw>{x + F::X::at(0, 0, 0, at, 0), has_line && Line::is_inside(origin + at)});
      FOR(e, READ) inputs[i][e] = F::Type::widen(run[e]);
    }
    FOR(t, F::TAPS) {
      if ((Line::STEPS % F::TAPS && term.i2 + t >= Line::STEPS) || !windows.a2.has_tap(term.i2 + t)) break;
      FOR(c, F::CHANNELS) {
        const Run<f32, F::RUN> weight = weights(t, c);
        FOR(p, F::PLACES) FOR(e, F::RUN) {
          const f32 input =
              inputs[SKIPS_BY_TAP ? t * APART + p : p * APART + t][e / F::FILTERS * F::CHANNELS + c];
          sums[p][e] = fmaf(input, weight[e], sums[p][e]);
        }
      }
    }
  }
};

// The block's weights are widened and turned round in shared memory, so that they come in runs too.
template <class F, class Epilogue>
INLINE void convolve_depthwise(const Epilogue &epilogue, const typename F::Type::Raw *x,
                               const typename F::Type::Raw *w) {
  typedef typename F::Type Type;
  typedef typename Type::Raw Raw;
  constexpr int RUN = F::RUN, WIDTH = F::LANES * RUN,
                TERMS = F::Axis0::STEPS * F::Axis1::STEPS * F::Axis2::STEPS * F::CHANNELS;
  __shared__ __align__(16) f32 weights[TERMS][WIDTH + RUN];

  unsigned block = blockIdx.x;
  const int first_filter = take_digit(block, F::GROUP_TILES) * WIDTH, column = threadIdx.x % F::LANES * RUN;
  const unsigned row = take_digit(block, F::ROW_TILES) * F::STRIPS + threadIdx.x / F::LANES;
  const Windows<F> windows(block);
  constexpr int THREADS = F::STRIPS * F::LANES, AT_ONCE = THREADS > TERMS ? THREADS / TERMS : 1;
  for (unsigned i = threadIdx.x; i < TERMS * AT_ONCE; i += THREADS) {
    const auto from = windows.weight(w + F::W::at(first_filter, 0, 0, 0, 0), 0, i % TERMS);
#pragma unroll 16
    for (int round = 0; round < (WIDTH + AT_ONCE - 1) / AT_ONCE; round++) {
      const int filter = round * AT_ONCE + i / TERMS;
      const bool exists = from.is_live && filter < least<int>(WIDTH, F::ALL_FILTERS - first_filter);
      const Raw weight = exists ? from.at[F::W::at(filter, 0, 0, 0, 0)] : 0;
      if (filter < WIDTH) weights[i % TERMS][filter] = Type::widen(weight);
    }
  }
  __syncthreads();
  const Strip<F> strip(windows, row, first_filter + column);
  if (!strip.exists()) return;

  Sums<F> sums = {};
  typename Windows<F>::Term term(0);
#pragma unroll 1
  for (unsigned line = 0; line < F::Axis0::STEPS * F::Axis1::STEPS; line++) {
    term.i0 = F::Axis0::STEPS > 1 ? line / F::Axis1::STEPS : 0;
    term.i1 = line - term.i0 * F::Axis1::STEPS;
#pragma unroll 1
    for (term.i2 = 0; term.i2 < F::Axis2::STEPS; term.i2 += F::TAPS)
      strip.add_taps(sums, x, term, [&](int t, int c) {
        return *(
            const Run<f32, RUN> *)&weights[(line * F::Axis2::STEPS + term.i2 + t) * F::CHANNELS + c][column];
      });
  }

  typename Epilogue::Index rows[F::PLACES];
  bool is_busy[F::PLACES];
  FOR(p, F::PLACES) is_busy[p] = p == 0 || strip.has_output(p), rows[p] = strip.output_at(p);
  FOR(piece, RUN / Epilogue::WIDTH) {
    f32 runs[1][F::PLACES][RUN] = {};
    FOR(p, F::PLACES) FOR(e, Epilogue::WIDTH) runs[0][p][e] = sums[p][piece * Epilogue::WIDTH + e];
    epilogue.finish(rows, is_busy, strip.filter + piece * Epilogue::WIDTH, runs);
  }
}

// Few outputs of very many taps, as in the gradient of depthwise weights. Pieces of F::TAPS taps are dealt
// out to the members of a block and to F::SPLITS blocks, each of which stores its own copy of the result.
template <class F>
INLINE void correlate_depthwise(const typename F::Type::Raw *x, const typename F::Type::Raw *w, f32 *parts) {
  typedef typename F::Type Type;
  constexpr int RUN = F::RUN, SIDE_BY_SIDE = F::STRIPS * F::LANES;
  __shared__ Run<f32, RUN> posted[F::MEMBERS][F::PLACES][SIDE_BY_SIDE];

  unsigned block = blockIdx.x;
  const int member = threadIdx.x / SIDE_BY_SIDE, seat = threadIdx.x % SIDE_BY_SIDE;
  const int group = (take_digit(block, F::GROUP_TILES) * F::LANES + seat % F::LANES) * RUN;
  const unsigned row = take_digit(block, F::ROW_TILES) * F::STRIPS + seat / F::LANES, split = block;
  const Strip<F> strip(Windows<F>(0), row, group);
  const bool is_busy = strip.exists();

  Sums<F> sums = {};
  typename Windows<F>::Term term(0);
  const int end = is_busy ? least<int>((split + 1) * F::SPLIT_PIECES, F::PIECES) : 0;
#pragma unroll 1
  for (int piece = split * F::SPLIT_PIECES + member; piece < end; piece += F::MEMBERS) {
    unsigned rest = piece;
    term.i2 = take_digit(rest, (F::Axis2::STEPS + F::TAPS - 1) / F::TAPS) * F::TAPS;
    term.i1 = take_digit(rest, F::Axis1::STEPS);
    term.i0 = rest;
    const auto *first = strip.windows.weight(w, 0, term).at;
    strip.add_taps(sums, x, term, [&](int t, int) {
      Run<f32, RUN> weight;
      FOR(i, RUN / F::WEIGHT_RUN) {
        const auto run = *(const Run<typename Type::Raw, F::WEIGHT_RUN> *)(first + F::W::at(i, 0, 0, t, 0));
        FOR(e, F::WEIGHT_RUN) weight.set(i + e, Type::widen(run[e]));
      }
      return weight;
    });
  }
  FOR(p, F::PLACES) posted[member][p][seat] = packed_run<Tiled_float32>(sums[p]);
  __syncthreads();
  for (int p = member; p < F::PLACES && is_busy && strip.has_output(p); p += F::MEMBERS) {
    f32 total[RUN] = {};
    for (int other = 0; other < F::MEMBERS; other++) FOR(e, RUN) total[e] += posted[other][p][seat][e];
    write_run<Tiled_float32>(parts, (i64)split * F::SIZE + strip.output_at(p), total);
  }
}
