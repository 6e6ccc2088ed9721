// A contraction on sm_90: a persistent, warp-specialised GEMM. Producer warpgroups fill a ring of stages,
// with the TMA where they can, and consumer warpgroups multiply with wgmma and run the epilogue. Two
// consumers share a tile, or take tiles in turn (ping-pong) so that one's epilogue hides behind the other's
// products. The blocks of a cluster share side B by multicast.
#pragma once

#include "finish.cuh"
#include "hopper_intrinsics.cuh"
#include "loaders.cuh"
#include "weight_ring.cuh"
#include "windows.cuh"

template <class F> struct WgmmaGemm {
  typedef SideA<F> A;
  typedef SideB<F> B;
  typedef Accumulators<F, 64> Tile;
  static constexpr int PRODUCER_THREADS = F::STAGE_THREADS;
  typedef WeightRing<F, 128 * F::PRODUCERS - PRODUCER_THREADS> Ring;
  static constexpr int TYPE = IS_SAME<typename F::Type, Tiled_e4m3>       ? MMA_E4M3
                              : IS_SAME<typename F::Type, Tiled_bfloat16> ? MMA_BFLOAT16
                                                                          : MMA_FLOAT16;
  template <int LOADER> static constexpr bool USES = A::LOADER == LOADER || B::LOADER == LOADER;
  static constexpr bool THREADS_LOAD = USES<LOADER_COPY> || USES<LOADER_DECODE>;
  static constexpr bool DECODES_EARLY =
      F::EARLY_STEPS && F::Weights::LOADER == LOADER_DECODE && F::X::LOADER != LOADER_DECODE;

  struct Shared {
    char stages[F::STAGES][STAGE_BYTES<F>];
    typename Ring::Shared ring;
    alignas(16) char rings[Loaders<F, PRODUCER_THREADS>::RING_BYTES + 16];
    f32 scratch[4 * F::CONSUMERS][F::IS_PERMUTED || F::REDUCES ? 4 : FINISH_FLOATS];
    Mbarrier full[F::STAGES], empty[F::STAGES], turns[2];
  };

  Shared &shared;
  const Scheduler<F> scheduler;
  Ring ring = {shared.ring};
  unsigned count = 0; // of the steps so far

  INLINE int stage() const { return count % F::STAGES; }
  INLINE unsigned parity() const { return count / F::STAGES % 2; }

  INLINE void set_up() {
    if (threadIdx.x < F::STAGES) {
      mbarrier_init(&shared.full[threadIdx.x], USES<LOADER_TMA> + USES<LOADER_COPY> * PRODUCER_THREADS +
                                                   USES<LOADER_DECODE> * PRODUCER_THREADS / 32);
      mbarrier_init(&shared.empty[threadIdx.x], F::WARPS_PER_TILE * F::CLUSTER);
      if (threadIdx.x < 2) mbarrier_init(&shared.turns[threadIdx.x], 4);
      if constexpr (USES<LOADER_REGISTERS>)
        if (threadIdx.x == 0) ring.set_up();
      fence_async_proxy();
    }
    if constexpr (F::CLUSTER > 1)
      cluster_arrive(), cluster_wait();
    else
      __syncthreads();
  }

  // Calls visit(bytes into the side, map, x, y, z) for this block's boxes of a step.
  template <class S, class Visit>
  INLINE void each_box(const Work &work, int first, int k, Visit visit) const {
    constexpr int SHARERS = S::IS_A ? 1 : F::CLUSTER,
                  LINES = !S::IS_K_MAJOR ? F::DEPTH : S::TILE / (S::HALVES > 1 ? S::HALVES : SHARERS),
                  BOXES = S::TILE / LINES;
    constexpr bool IS_PERMUTED = F::IS_PERMUTED && !S::IS_A;
    const int matrix = S::IS_BATCHED ? S::matrix(work) : 0;
    if constexpr (S::LOADER == LOADER_TMA) FOR(i, S::TILES * BOXES) {
        const int row = first + i % BOXES * LINES;
        if (i % SHARERS == scheduler.in.block % SHARERS)
          visit(i * LINES * LINE_BYTES, S::stored(scheduler.in, i / BOXES).maps[0], S::IS_K_MAJOR ? k : row,
                IS_PERMUTED     ? 0
                : S::IS_K_MAJOR ? row
                                : k,
                IS_PERMUTED ? matrix * (F::N / 32) + row / 32 : matrix);
      }
  }

  template <class S, int BLOCKS>
  INLINE void start_side(char *to, const Work &work, int first, int k, Mbarrier *full) const {
    each_box<S>(work, first, k, [&](int at, const TensorMap *map, int x, int y, int z) {
      if constexpr (!F::HAS_WINDOWS)
        tma_load<BLOCKS>(to + at, map, x, y, z, full);
      else if constexpr (S::IS_A == (bool)F::IS_SWAPPED)
        load_filters<F, BLOCKS>(to + at, map, x, y, z, full);
      else
        load_windows<F, BLOCKS>(to + at, map, x, y, full);
    });
  }

  INLINE void start_boxes(const Work &work, int first_b, int k) const {
    char *to = shared.stages[stage()];
    Mbarrier *full = &shared.full[stage()];
    mbarrier_arrive_expecting(full, (A::LOADER == LOADER_TMA ? A::BYTES : 0) +
                                        (B::LOADER == LOADER_TMA ? B::BYTES : 0));
    start_side<A, 1>(to, work, work.a.first, k, full);
    start_side<B, F::CLUSTER>(to + A::BYTES, work, first_b, k, full);
  }

  // Weights that no step writes are on their way while the kernels before this one still run.
  INLINE void start_early() const {
    typedef Side<F, true> W;
    const Work work = Scheduler<F>::unindexed(scheduler.in.block);
    const Interval features = F::IS_SWAPPED ? work.a : work.b;
#pragma unroll 1
    for (int k = work.k.first; k < least(work.k.end, work.k.first + F::EARLY_STEPS * F::DEPTH); k += F::DEPTH)
      each_box<W>(work, features.first, k,
                  [](int, const TensorMap *map, int x, int y, int z) { tma_prefetch_to_l2(map, x, y, z); });
  }

  INLINE void produce_tile(const Work &work, int first_b) {
    constexpr int AHEAD = USES<LOADER_DECODE> ? F::AHEAD : 0;
    const Loaders<F, PRODUCER_THREADS> loaders(scheduler.in, shared.rings, work, first_b);
    if (USES<LOADER_DECODE>) __syncwarp();
#pragma unroll 1
    for (int step = -AHEAD, steps = Scheduler<F>::steps(work); step < steps; step++) {
      if constexpr (USES<LOADER_DECODE>) {
        if (step >= 0) await_copy_groups<AHEAD - 1>(), __syncwarp();
        loaders.start_slabs(step + AHEAD);
        end_copy_group();
        if (step < 0) continue;
        if (DECODES_EARLY && step == 0) wait_for_dependencies();
      }
      char *to = shared.stages[stage()];
      mbarrier_wait(&shared.empty[stage()], parity() ^ 1);
      if (USES<LOADER_TMA> && threadIdx.x == 0)
        start_boxes(work, first_b, Scheduler<F>::first_depth(work) + step * F::DEPTH);
      loaders.start_copies(to, step);
      if (USES<LOADER_COPY>) mbarrier_arrive_after_copies(&shared.full[stage()]);
      if constexpr (USES<LOADER_DECODE>) {
        loaders.decode(to, step);
        __syncwarp();
        if (threadIdx.x % 32 == 0) mbarrier_arrive(&shared.full[stage()]);
      }
      count++;
    }
  }

  INLINE void produce() {
    if constexpr (USES<LOADER_REGISTERS>)
      if (threadIdx.x >= PRODUCER_THREADS) return ring.produce(scheduler);
    if (!THREADS_LOAD && threadIdx.x) return;
    if (threadIdx.x == 0) {
      if (F::X::LOADER == LOADER_TMA) prefetch_tensor_map(scheduler.in.x.maps[0]);
      if (F::Weights::LOADER == LOADER_TMA)
        FOR(core, F::CORES) prefetch_tensor_map(scheduler.in.weights[core].maps[0]);
    }
    if (F::EARLY_STEPS && F::Weights::LOADER == LOADER_TMA && threadIdx.x == 0) start_early();
    if (!DECODES_EARLY) wait_for_dependencies();
    scheduler.each_tile([&](const Work &work, int first_b) { produce_tile(work, first_b); });
    // The block must outlive the arrivals of its neighbour's consumers, and its own copies.
    if (F::CLUSTER > 1 || USES<LOADER_COPY>)
      for (int i = 0; i < F::STAGES; i++, count++) mbarrier_wait(&shared.empty[stage()], parity() ^ 1);
  }

  INLINE void release(unsigned step) const {
    Mbarrier *empty = &shared.empty[step % F::STAGES];
    if constexpr (F::CLUSTER > 1) {
      if (threadIdx.x % 32 < F::CLUSTER) mbarrier_arrive_in_block(empty, threadIdx.x % 32);
    } else if (threadIdx.x % 32 == 0) {
      mbarrier_arrive(empty);
    }
  }

  INLINE unsigned descriptor() const {
    return wgmma_descriptor(shared.stages) + stage() * (STAGE_BYTES<F> / 16);
  }

  // Starts the products of 64 rows of A with all of B in the current stage.
  INLINE void start_products(f32 (&sums)[Tile::COUNT], int row, bool adds) const {
    const unsigned a = descriptor() + row * (LINE_BYTES / 16), b = descriptor() + A::BYTES / 16;
    FOR(k, 4)
    wgmma<TYPE, A::IS_K_MAJOR, B::IS_K_MAJOR>(sums, a + k * (A::IS_K_MAJOR ? 2 : 128),
                                              b + k * (B::IS_K_MAJOR ? 2 : 128), adds || k);
  }

  INLINE void await_stage() const {
    mbarrier_wait(&shared.full[stage()], parity());
    if (THREADS_LOAD) fence_async_proxy();
  }

  // FP8 tensor cores keep about 14 bits of a sum, so each step's go on to float32:
  // https://arxiv.org/abs/2412.19437.
  INLINE void multiply_fp8(Tile &tile, int steps, int own_row) {
#pragma unroll 1
    for (int step = 0; step < steps; step++, count++) {
      await_stage();
      FOR(c, Tile::A_CORES) FOR(f, F::FRAGMENTS) {
        f32 recent[Tile::COUNT];
        wgmma_fence();
        start_products(recent, c * F::TILE_A + own_row + 64 * f, false);
        wgmma_commit();
        wgmma_wait<0>();
        pin_sums(recent);
        if (c == Tile::A_CORES - 1 && f == F::FRAGMENTS - 1) release(count);
        FOR(i, Tile::COUNT) tile.sums[c][f][i] += recent[i];
      }
    }
  }

  INLINE void start_from_stages(Tile &tile, int steps, int own_row) {
#pragma unroll 1
    for (int step = 0; step < steps; step++, count++) {
      await_stage();
      wgmma_fence();
      FOR(c, Tile::A_CORES)
      FOR(f, F::FRAGMENTS) start_products(tile.sums[c][f], c * F::TILE_A + own_row + 64 * f, true);
      wgmma_commit();
      wgmma_wait<1>();
      if (step) release(count - 1);
    }
  }

  // A tile wider than wgmma takes two, which saves decoding the weights twice.
  INLINE void start_products(f32 (&sums)[Tile::COUNT], const unsigned (&weights)[4][4]) const {
    constexpr int COUNT = Tile::COUNT / B::HALVES;
    FOR(k, 4)
    FOR(half, B::HALVES)
    wgmma_from_registers<TYPE, B::IS_K_MAJOR>(
        *(f32(*)[COUNT]) & sums[half * COUNT], weights[k],
        descriptor() + half * 2 * COUNT * (LINE_BYTES / 16) + k * (B::IS_K_MAJOR ? 2 : 128), true);
  }

  // While the tensor cores multiply one block of 64 x 64 weights, the next is decoded and a third is fetched.
  // Nothing is in flight from one slab to the next: a loop's variables may share registers that wgmma has yet
  // to read (https://github.com/triton-lang/triton/issues/9433). tests/wgmma_races.py looks for that.
  INLINE void start_from_registers(Tile &tile, const Work &work, int own_row) {
    constexpr int PER_STEP = Tile::A_CORES * F::FRAGMENTS, BLOCKS = A::SLAB_STEPS * PER_STEP;
    // Plain weights are misaligned, and fetched a number at a time, which is too slow to wait for.
    typedef typename F::Weights::Format Format;
    constexpr bool OPENS_EARLY = Format::GRANULE == 1 && Format::template GIVES<typename F::Type>;
    typename Ring::Units units;
    unsigned opening[4][4];
    auto fetch = [&](int first, int block) {
      ring.fetch(units, scheduler.in, work, block % PER_STEP / F::FRAGMENTS,
                 own_row + block % F::FRAGMENTS * 64 + threadIdx.x / 32 % 4 * 16, first, block / PER_STEP);
    };
    auto open_slab = [&](int first) { ring.await(), fetch(first, 0), Ring::decode(opening, units); };
    if (OPENS_EARLY) open_slab(work.k.first);
#pragma unroll 1
    for (int first = work.k.first; first < work.k.end; first += Ring::SPAN) {
      count = uniform(count);
      if (!OPENS_EARLY) open_slab(first);
      FOR(block, BLOCKS) {
        const int within = block % PER_STEP;
        unsigned weights[4][4];
        if (block) Ring::decode(weights, units);
        if (block + 1 < BLOCKS)
          fetch(first, block + 1);
        else
          ring.release(work, first);
        if (!within) await_stage();
        wgmma_fence();
        start_products(tile.sums[within / F::FRAGMENTS][within % F::FRAGMENTS], block ? weights : opening);
        wgmma_commit();
        wgmma_wait<1>();
        if (!within && block) release(count - 1);
        count += within + 1 == PER_STEP;
      }
      if (OPENS_EARLY && first + Ring::SPAN < work.k.end) open_slab(first + Ring::SPAN);
      wgmma_wait<0>();
      release(count - 1);
    }
  }

  // `own_row` is the first of the warpgroup's in the tile. Calls issued() once the tensor cores have all
  // their work.
  template <class Issued> INLINE void multiply(Tile &tile, const Work &work, int own_row, Issued issued) {
    const int steps = Scheduler<F>::steps(work);
    tile.clear();
    if constexpr (TYPE == MMA_E4M3) {
      multiply_fp8(tile, steps, own_row);
      issued();
    } else {
      FOR(c, Tile::A_CORES) FOR(f, F::FRAGMENTS) pin_sums(tile.sums[c][f]);
      if constexpr (USES<LOADER_REGISTERS>)
        start_from_registers(tile, work, own_row);
      else
        start_from_stages(tile, steps, own_row);
      issued();
      wgmma_wait<0>();
      FOR(c, Tile::A_CORES) FOR(f, F::FRAGMENTS) pin_sums(tile.sums[c][f]);
      if (steps && !USES<LOADER_REGISTERS>) release(count - 1);
    }
  }

  template <class Epilogue> INLINE void consume(int consumer, const Epilogue &epilogue) {
    const int warp = consumer * 4 + threadIdx.x / 32 % 4,
              own_row = F::PING_PONGS ? 0 : consumer * F::FRAGMENTS * 64;
    wait_for_dependencies();
#pragma unroll 1
    for (int item = scheduler.in.block, items = scheduler.count(), turn = 0; item < items;
         item += scheduler.in.blocks, turn++) {
      const Work work = scheduler[item];
      if (F::PING_PONGS && turn % 2 != consumer) {
        count += Scheduler<F>::steps(work);
        continue;
      }
      auto pass_turn = [&] {
        if (F::PING_PONGS && threadIdx.x % 32 == 0) mbarrier_arrive(&shared.turns[1 - consumer]);
      };
      run_item<F, 64>(scheduler, work, warp % F::WARPS_PER_TILE, work.a.first + own_row + warp % 4 * 16,
                      shared.scratch[warp], epilogue, [&](Tile &tile, int) {
                        if (F::PING_PONGS)
                          mbarrier_wait(&shared.turns[consumer], (turn / 2 + 1 - consumer) % 2);
                        multiply(tile, work, own_row, pass_turn);
                      });
    }
  }
};

template <class F, class Epilogue>
static INLINE void wgmma_gemm(const Operands<F::CORES> &in, const Epilogue &epilogue) {
  typedef WgmmaGemm<F> Gemm;
  static_assert(sizeof(typename Gemm::Shared) + 1024 <= F::SHARED_BYTES, "the launch asks for too little");
  char *shared = (char *)dynamic_shared();
  Gemm gemm = {*(typename Gemm::Shared *)(shared + -shared_address(shared) % 1024), {in}};
  gemm.set_up();
  const int warpgroup = uniform(threadIdx.x / 128);
  if (warpgroup < F::PRODUCERS) {
    if constexpr (F::CONSUMER_REGISTERS > 0) shrink_registers<F::PRODUCER_REGISTERS>();
    gemm.produce();
  } else {
    if constexpr (F::CONSUMER_REGISTERS > 0) grow_registers<F::CONSUMER_REGISTERS>();
    gemm.consume(warpgroup - F::PRODUCERS, epilogue);
  }
}
