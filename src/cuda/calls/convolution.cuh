// CONVOLUTION as an implicit GEMM (https://arxiv.org/abs/1410.0759) of output places with filters, over taps
// and channels. The windows of the input are gathered straight into tiles.
#pragma once

#include "tiles.cuh"

constexpr int common_divisor(int a, int b) { return b ? common_divisor(b, a % b) : a; }

// One spatial axis. Where the input is spread out, outputs PERIOD apart are a phase: the same taps,
// TAP_PERIOD apart, meet its elements, and the other taps are left out. Places and steps count a phase's
// outputs and taps.
template <int INPUTS, int OUTPUTS, int TAPS, int STRIDE, int PAD, int DILATION, int SPREAD> struct Axis {
  static constexpr int PERIOD = SPREAD / common_divisor(SPREAD, STRIDE);
  static constexpr int TAP_PERIOD = SPREAD / common_divisor(SPREAD, DILATION);
  static constexpr int PLACES = (OUTPUTS + PERIOD - 1) / PERIOD, STEPS = (TAPS + TAP_PERIOD - 1) / TAP_PERIOD;
  // How far apart the inputs of neighbouring places are, and those of neighbouring steps.
  static constexpr int PLACE_INPUTS = STRIDE / common_divisor(SPREAD, STRIDE);
  static constexpr int STEP_INPUTS = DILATION / common_divisor(SPREAD, DILATION);
  int phase, first_tap = 0;

  INLINE Axis(unsigned &block) : phase(take_digit(block, PERIOD < OUTPUTS ? PERIOD : OUTPUTS)) {
    while (first_tap < TAPS && spread_origin() % SPREAD) first_tap++;
  }

  INLINE int spread_origin() const { return phase * STRIDE - PAD + first_tap * DILATION; }
  INLINE int output(int place) const { return phase + place * PERIOD; }
  INLINE int tap(int step) const { return first_tap + step * TAP_PERIOD; }
  INLINE int origin(int place) const { return spread_origin() / SPREAD + place * PLACE_INPUTS; }
  static INLINE int reach(int step) { return step * STEP_INPUTS; }

  INLINE bool has_output(int place) const { return PERIOD == 1 || output(place) < OUTPUTS; }
  INLINE bool has_tap(int step) const { return SPREAD == 1 || tap(step) < TAPS; }
  static INLINE bool is_inside(int input) { return (unsigned)input < INPUTS; }
  INLINE bool has_input(int place, int step) const {
    if (SPREAD == 1 && PAD == 0 && (OUTPUTS - 1) * STRIDE + (TAPS - 1) * DILATION < INPUTS) return true;
    return has_tap(step) & is_inside(origin(place) + reach(step));
  }
};

// One phase of one group. F is the form that convolution.c describes.
template <class F> struct Windows {
  typedef typename F::Type::Raw Raw;
  typename F::Axis0 a0;
  typename F::Axis1 a1;
  typename F::Axis2 a2;
  int group;

  INLINE Windows(unsigned block) : a0(block), a1(block), a2(block), group(block) {}

  struct Place {
    int i2, i1, i0, image;
    INLINE Place(unsigned row)
        : i2(take_digit(row, F::Axis2::PLACES)), i1(take_digit(row, F::Axis1::PLACES)),
          i0(take_digit(row, F::Axis0::PLACES)), image(row) {}
  };

  struct Term {
    int channel, i2, i1, i0;
    INLINE Term(unsigned term)
        : channel(take_digit(term, F::CHANNELS)), i2(take_digit(term, F::Axis2::STEPS)),
          i1(take_digit(term, F::Axis1::STEPS)), i0(term) {}
    INLINE bool exists() const { return i0 < F::Axis0::STEPS; }
  };

  // The place's share of the address is kept apart, as it stays the same from tile to tile.
  INLINE Source<Raw> input(const Raw *x, Place p, Term t) const {
    x += F::X::at(p.image, a0.origin(p.i0), a1.origin(p.i1), a2.origin(p.i2), group * F::CHANNELS);
    bool is_inside = a0.has_input(p.i0, t.i0) & a1.has_input(p.i1, t.i1) & a2.has_input(p.i2, t.i2);
    return {x + F::X::at(0, a0.reach(t.i0), a1.reach(t.i1), a2.reach(t.i2), t.channel),
            is_inside && p.image < F::IMAGES && t.exists()};
  }

  INLINE Source<Raw> weight(const Raw *w, int filter, Term t) const {
    bool has_taps = a0.has_tap(t.i0) & a1.has_tap(t.i1) & a2.has_tap(t.i2);
    return {w + F::W::at(group * F::FILTERS + filter, a0.tap(t.i0), a1.tap(t.i1), a2.tap(t.i2), t.channel),
            has_taps && filter < F::FILTERS && t.exists()};
  }

  INLINE bool has_output(Place p) const {
    return p.image < F::IMAGES && a0.has_output(p.i0) && a1.has_output(p.i1) && a2.has_output(p.i2);
  }
  INLINE i64 output_at(Place p, int filter) const {
    return F::Y::at(p.image, a0.output(p.i0), a1.output(p.i1), a2.output(p.i2), group * F::FILTERS + filter);
  }
};

// With several splits of the terms, each stores float32 sums in its own copy of the result.
template <class F>
INLINE void convolve(const typename F::Type::Raw *x, const typename F::Type::Raw *w,
                     typename F::Stored::Raw *y) {
  typedef typename F::Type Type;
  constexpr int WARP_ROWS = F::M_FRAGMENTS * 8, WARP_FILTERS = F::N_FRAGMENTS * 8;
  constexpr int TILE_ROWS = WARP_ROWS * F::ROW_WARPS, TILE_FILTERS = WARP_FILTERS * F::FILTER_WARPS;
  constexpr int THREADS = 32 * F::ROW_WARPS * F::FILTER_WARPS;
  struct Stage {
    Tile<Type, TILE_ROWS, F::DEPTH> inputs;
    Tile<Type, TILE_FILTERS, F::DEPTH> weights;
  };
  auto &stages = *(Stage(*)[F::STAGES])dynamic_shared();
  static_assert(sizeof stages <= F::SHARED_BYTES);

  unsigned block = blockIdx.x;
  const int first_filter = take_digit(block, F::FILTER_TILES) * TILE_FILTERS;
  const int first_row = take_digit(block, F::ROW_TILES) * TILE_ROWS, split = take_digit(block, F::SPLITS);
  const Windows<F> windows(block);
  const int warp = threadIdx.x / 32, warp_row = warp / F::FILTER_WARPS * WARP_ROWS;
  const int warp_filter = warp % F::FILTER_WARPS * WARP_FILTERS;

  MmaFragments<Type, F::M_FRAGMENTS, F::N_FRAGMENTS> sums;
  auto fetch = [&](Stage &stage, int step) {
    const int term = (split * F::SPLIT_STEPS + step) * F::DEPTH;
    stage.inputs.template fetch<THREADS, F::X::RUN>(
        [&](int i, int column) { return windows.input(x, first_row + i, term + column); });
    stage.weights.template fetch<THREADS, F::W::RUN>(
        [&](int i, int column) { return windows.weight(w, first_filter + i, term + column); });
  };
  run_pipeline(stages, F::SPLIT_STEPS, fetch, [&](const Stage &stage, int) {
    sums.add_row_products(stage.inputs.rows + warp_row, stage.weights.rows + warp_filter);
  });

  const int filter = first_filter + warp_filter;
  FOR(d, F::M_FRAGMENTS) {
    const typename Windows<F>::Place place(first_row + warp_row + sums.row(d));
    if (windows.has_output(place))
      sums.template store_row<typename F::Stored, (F::Y::RUN > 1)>(
          d, y + (i64)split * F::SIZE + windows.output_at(place, filter), F::FILTERS - filter);
  }
}

template <class F> INLINE void add_splits(const f32 *parts, typename F::Type::Raw *y) {
  const i64 index = thread_number();
  if (index >= F::SIZE) return;
  f32 sum = 0;
#pragma unroll 16
  for (i64 split = 0; split < F::SPLITS; split++) sum += parts[split * F::SIZE + index];
  y[index] = F::Type::pack(sum);
}

// In place. The operands of absent stages are null.
template <class F>
INLINE void apply_epilogue(typename F::Type::Raw *y, const typename F::Type::Raw *scale,
                           const typename F::Type::Raw *bias, const typename F::Type::Raw *residual) {
  typedef typename F::Type Type;
  const i64 index = thread_number();
  if (index >= F::SIZE) return;
  f32 sum = Type::widen(y[index]);
  if (F::HAS_SCALE) sum *= Type::widen(scale[index % F::WIDTH]);
  if (F::HAS_BIAS) sum += Type::widen(bias[index % F::WIDTH]);
  if (F::HAS_RESIDUAL) sum += Type::widen(residual[index]);
  y[index] = Type::pack(F::HAS_RELU && sum < 0 ? 0.0f : sum);
}
