// A scatter of integers whose order does not matter, in one pass with atomics. Each block gathers what it can
// in F::BINS bins of shared memory, and passes those on at its end. If the table has more elements, a bin
// goes to the first that asks for it: a crowded element usually does, and the rest go straight to the table.
#pragma once

#include "scatter.cuh"

template <class F, class Loader> static INLINE void histogram(const Loader &loader, typename F::Atom *table) {
  using Atom = typename F::Atom;
  using Index = typename Loader::Index;
  constexpr i64 ITEMS = F::BATCH * F::SLOTS * F::WIDTH, STEP = F::THREADS * Loader::WIDTH;
  constexpr bool SHARES_BINS = F::BATCH * F::ROWS * F::WIDTH > F::BINS;
  constexpr u32 NO_OWNER = ~0u;
  Atom *bins = (Atom *)dynamic_shared();
  u32 *owners = (u32 *)(bins + F::BINS);
  for (int i = threadIdx.x; i < F::BINS; i += F::THREADS) {
    bins[i] = F::identity();
    if (SHARES_BINS) owners[i] = NO_OWNER;
  }
  __syncthreads();
  for (i64 first = blockIdx.x * Loader::STEPS * STEP + threadIdx.x * Loader::WIDTH; first < ITEMS;
       first += gridDim.x * Loader::STEPS * STEP) {
    Index starts[Loader::STEPS];
    bool is_busy[Loader::STEPS];
    FOR(u, Loader::STEPS)
    is_busy[u] = first + u * STEP < ITEMS, starts[u] = is_busy[u] ? first + u * STEP : 0;
    LoadedRuns<F, Loader> runs;
    loader.load(starts, is_busy, runs);
    FOR(u, Loader::STEPS) FOR(e, Loader::WIDTH) {
      if (!is_busy[u]) continue;
      const typename Loader::Count item = starts[u] + e;
      const u32 batch = F::BATCH > 1 ? item / (F::SLOTS * F::WIDTH) : 0;
      const u32 place = (batch * F::ROWS + runs.indices[u][e]) * F::WIDTH + item % F::WIDTH;
      const u32 bin = SHARES_BINS ? place % F::BINS : place;
      u32 owner = SHARES_BINS ? *(volatile u32 *)&owners[bin] : place;
      if (SHARES_BINS && owner == NO_OWNER) owner = atomicCAS(&owners[bin], NO_OWNER, place);
      if (!SHARES_BINS || owner == place || owner == NO_OWNER)
        F::apply(&bins[bin], (Atom)runs.updates[u][e]);
      else
        F::apply(&table[place], (Atom)runs.updates[u][e]);
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < F::BINS; i += F::THREADS)
    if (bins[i] != F::identity()) F::apply(&table[SHARES_BINS ? owners[i] : i], bins[i]);
}
