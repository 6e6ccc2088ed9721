// Weights that reach wgmma through the registers of side A, as in vLLM's Machete. Producers fill a ring of
// slabs with the stored bytes, and each lane of a consumer decodes the pairs that it must hold.
#pragma once

#include "slabs.cuh"

// COUNT slabs of some parts of the weights, which THREADS fill.
template <class F, int THREADS, int COUNT, class Slabs> struct SlabRing {
  struct Shared {
    alignas(128) char slabs[COUNT][Slabs::BYTES ? Slabs::BYTES : 1];
    Mbarrier full[COUNT], empty[COUNT];
  };

  Shared &shared;
  unsigned count = 0; // of the slabs so far

  INLINE int place() const { return count % COUNT; }
  INLINE unsigned parity() const { return count / COUNT % 2; }

  INLINE void set_up() {
    FOR(i, COUNT) {
      mbarrier_init(&shared.full[i], Slabs::HAS_BOXES + Slabs::HAS_COPIES * THREADS);
      mbarrier_init(&shared.empty[i], F::WARPS_PER_TILE);
    }
  }

  INLINE void fill(const Operands<F::CORES> &in, const Work &work, int first) {
    mbarrier_wait(&shared.empty[place()], parity() ^ 1);
    Slabs::template start<THREADS>(shared.slabs[place()], in, work, first, &shared.full[place()]);
    if (Slabs::HAS_COPIES) mbarrier_arrive_after_copies(&shared.full[place()]);
    count++;
  }

  INLINE void await() const { mbarrier_wait(&shared.full[place()], parity()); }

  INLINE Line line(const Operands<F::CORES> &in, const Work &work, int first, int core, int row,
                   int further) const {
    return Slabs::line(shared.slabs[place()], in, work, first, core, row, further);
  }

  INLINE void release(bool is_done) {
    if (is_done && threadIdx.x % 32 == 0) mbarrier_arrive(&shared.empty[place()]);
    count += is_done;
  }
};

template <class F, int THREADS, bool EXISTS = F::Weights::LOADER == LOADER_REGISTERS> struct WeightRing {
  struct Shared {};
  INLINE WeightRing(Shared &) {}
};

// Scales and biases have a ring of their own, with a longer span: a few bytes of each row at a time would
// take the TMA as long as the codes do.
template <class F, int THREADS> struct WeightRing<F, THREADS, true> {
  typedef typename F::Weights W;
  static constexpr int SPAN = W::SLAB_STEPS * F::DEPTH;
  static constexpr bool HAS_SCALES = W::PARTS > 1, HAS_COPIES = F::BOXED_PARTS < W::PARTS;
  typedef SlabRing<F, THREADS, F::AHEAD + 1, WeightSlabs<F, SPAN, 16, 0, 1>> Codes;
  typedef SlabRing<F, THREADS, 2, WeightSlabs<F, F::SCALES_SPAN, 16, 1, W::PARTS>>
      Scales; // perhaps of no bytes

  struct Shared {
    typename Codes::Shared codes;
    typename Scales::Shared scales;
  };

  Codes codes;
  Scales scales;

  INLINE WeightRing(Shared &shared) : codes{shared.codes}, scales{shared.scales} {}

  INLINE void set_up() {
    codes.set_up();
    if constexpr (HAS_SCALES) scales.set_up();
  }

  // Weights that no step writes are on their way while the kernels before this one still run.
  INLINE void produce(const Scheduler<F> &scheduler) {
    if (!HAS_COPIES && threadIdx.x % THREADS) return;
    if (!F::EARLY_STEPS) wait_for_dependencies();
    scheduler.each_tile([&](const Work &work, int) {
#pragma unroll 1
      for (int first = work.k.first; first < work.k.end; first += SPAN) {
        if constexpr (HAS_SCALES)
          if (first == work.k.first || first == scales_from(first))
            scales.fill(scheduler.in, work, scales_from(first));
        codes.fill(scheduler.in, work, first);
      }
    });
    if (HAS_COPIES) end_copy_group(), await_copy_groups<0>();
  }

  INLINE void await() const {
    if constexpr (HAS_SCALES) scales.await();
    codes.await();
  }

  INLINE void release(const Work &work, int first) {
    __syncwarp();
    codes.release(true);
    if constexpr (HAS_SCALES) scales.release(first + SPAN >= work.k.end || scales_from(first + SPAN) > first);
  }

  typedef typename W::Format::Unit Units[2][2];

  // The warp's 16 rows from `row` on, at one step of the slab that starts at depth `first`.
  INLINE void fetch(Units &units, const Operands<F::CORES> &in, const Work &work, int core, int row,
                    int first, int step) const {
    FOR(r, 2)
    FOR(half, 2)
    units[r][half] = fetch_pairs<typename F::Type, typename W::Rounding, typename W::Format>(
        line(in, work, first, core, row + threadIdx.x % 32 / 4, 8 * r), step * F::DEPTH + 32 * half);
  }

  static INLINE void decode(unsigned (&fragments)[4][4], const Units &units) {
    FOR(r, 2) FOR(half, 2) {
      unsigned pairs[4];
      decode_pairs<typename F::Type, typename W::Rounding, typename W::Format>(units[r][half], pairs);
      FOR(run, 4) fragments[2 * half + run / 2][run % 2 * 2 + r] = pairs[run];
    }
    FOR(k, 4) FOR(i, 4) forget_origin(fragments[k][i]); // so that they are ready before the fence
  }

private:
  static INLINE int scales_from(unsigned first) { return first / F::SCALES_SPAN * F::SCALES_SPAN; }

  INLINE Line line(const Operands<F::CORES> &in, const Work &work, int first, int core, int row,
                   int further) const {
    Line found = codes.line(in, work, first, core, row, further);
    if constexpr (HAS_SCALES) {
      const Line factors = scales.line(in, work, scales_from(first), core, row, further);
      FOR(p, W::PARTS - 1)
      found.part[p + 1] = factors.part[p + 1] + W::Format::bytes_before(1, first - scales_from(first));
    }
    return found;
  }
};
