// What attention and its gradient share on sm_90, after FlashAttention-3 (https://arxiv.org/abs/2407.08608).
// Blocks are persistent. For each item a block holds a tile of one side, tokens or keys, and streams the
// other past it. Each side has rows that are scored (queries, keys) and rows that are weighed (cotangents,
// values). One warp loads with the TMA, and each consumer warpgroup has 64 of the held rows.
#pragma once

#include "row_facts.cuh"
#include "tile_kinds.cuh"
#include "wgmma_fragments.cuh"

template <class F> struct SweepOperands {
  const TensorMap *scored[2], *weighed[2]; // of the tokens, and of the keys
  const TensorMap *bias;
  const int *offsets;
  const TileKind *kinds;
  const FactsOfPair *facts;
  unsigned *next_item;
  FunctionArrays<F> arrays;
};

// The barriers of stages that are filled and emptied in turn. `use` counts the times that one was filled.
template <int STAGES> struct Ring {
  Mbarrier full[STAGES], empty[STAGES];

  INLINE void set_up(int readers) {
    FOR(i, STAGES) mbarrier_init(&full[i], 1), mbarrier_init(&empty[i], readers);
  }
  // A warp waits until the stage is empty, and its first lane calls start(barrier) to load `bytes` into it.
  template <class Start> INLINE void fill(unsigned use, int bytes, Start start) {
    mbarrier_wait(&empty[use % STAGES], use / STAGES % 2 ^ 1);
    __syncwarp();
    if (threadIdx.x) return;
    start(&full[use % STAGES]);
    mbarrier_arrive_expecting(&full[use % STAGES], bytes);
  }
  INLINE void await_full(unsigned use) { mbarrier_wait(&full[use % STAGES], use / STAGES % 2); }
  INLINE void release(unsigned use) {
    __syncwarp();
    if (threadIdx.x % 32 == 0) mbarrier_arrive(&empty[use % STAGES]);
  }
};

template <class F> struct WgmmaSweep : SweepTiles<F> {
  typedef SweepTiles<F> Tiles;
  using Tiles::HELD, Tiles::STREAMED;
  static constexpr int KEY_WIDTH = (F::KEY_SIZE + 15) / 16 * 16, VALUE_WIDTH = (F::VALUE_SIZE + 15) / 16 * 16;
  static constexpr int HELD_TILES = (Tiles::ALL_HELD + HELD - 1) / HELD;
  static constexpr int HEADS = F::KEY_HEADS * (F::HOLDS_KEYS ? (int)F::GROUP_PARTS : (int)F::GROUP),
                       ALL_HEADS = F::BATCH * HEADS;
  static constexpr int ITEMS = ALL_HEADS * HELD_TILES, BIAS_STAGES = F::BIAS_STAGES ? F::BIAS_STAGES : 1;

  typedef SwizzledTile<HELD, KEY_WIDTH> HeldScored;
  typedef SwizzledTile<HELD, VALUE_WIDTH> HeldWeighed;
  typedef SwizzledTile<STREAMED, KEY_WIDTH> Scored;
  typedef SwizzledTile<STREAMED, VALUE_WIDTH> Weighed;
  typedef SwizzledTile<Tiles::TOKENS, Tiles::KEYS> Bias;
  typedef WgmmaFragments<typename F::Type, STREAMED> Scores;
  static constexpr int HELD_BYTES = HeldScored::BYTES + (F::SUMS_SCORED ? HeldWeighed::BYTES : 0);

  struct alignas(16) Item {
    int batch, head, first;
    int steps; // negative after the last
  };
  struct alignas(16) Step {
    int first, head; // the query head
    int is_masked;
  };
  struct Shared {
    char held[F::HELD_STAGES][HELD_BYTES];
    char scored[F::SCORED_STAGES][Scored::BYTES], weighed[F::WEIGHED_STAGES][Weighed::BYTES];
    char bias[F::BIAS_STAGES * Bias::BYTES + 32];
    FactsOfPair facts[F::SCORED_STAGES][F::HOLDS_KEYS ? STREAMED / 2 : 1];
    Item items[F::HELD_STAGES];
    Step steps[F::SCORED_STAGES];
    Ring<F::HELD_STAGES> held_ring;
    Ring<F::SCORED_STAGES> scored_ring;
    Ring<F::WEIGHED_STAGES> weighed_ring;
    Ring<BIAS_STAGES> bias_ring;
    Mbarrier turns[F::CONSUMERS];
  };
  static_assert(sizeof(Shared) + 1024 <= F::SHARED_BYTES, "the launch asks for too little");

  Shared &shared;
  const SweepOperands<F> &in;
  int consumer;                                       // or -1
  unsigned item_count = 0, count = 0, turn_count = 0; // so far; `count` is of steps

  INLINE HeldScored held_scored() const { return {shared.held[item_count % F::HELD_STAGES]}; }
  INLINE HeldWeighed held_weighed() const { return {held_scored().at + HeldScored::BYTES}; }
  INLINE Scored scored(unsigned step) const { return {shared.scored[step % F::SCORED_STAGES]}; }
  INLINE Weighed weighed(unsigned step) const { return {shared.weighed[step % F::WEIGHED_STAGES]}; }
  INLINE Bias bias() const { return {shared.bias + count % BIAS_STAGES * Bias::BYTES}; }

  // Heads go in sections that fit in the L2 cache, and in each the tiles with the most work come first.
  static INLINE Item item_at(unsigned number) {
    const int first_head = number / (F::SECTION * HELD_TILES) * F::SECTION;
    number %= F::SECTION * HELD_TILES;
    unsigned head = first_head + take_digit(number, least<int>(F::SECTION, ALL_HEADS - first_head));
    const int first = (F::HOLDS_KEYS ? number : HELD_TILES - 1 - number) * HELD;
    const int inner = take_digit(head, F::BATCH_IS_INNER ? (int)F::BATCH : HEADS);
    // Every member is named: NVRTC 13.0 leaves one that is left out of such a temporary undefined.
    return F::BATCH_IS_INNER ? Item{inner, (int)head, first, 0} : Item{(int)head, inner, first, 0};
  }

  // Tiles go from the last, so that blocks with different keys ask for the same tokens at the same time. With
  // run-time offsets they end at the last key that is seen, as later ones must not be read.
  struct Steps {
    static constexpr int MEMBERS = F::HOLDS_KEYS ? F::GROUP / F::GROUP_PARTS : 1; // query heads
    const Item &item;
    int last_first, count;

    INLINE Steps(const Item &item, const Band<F> &band) : item(item) {
      const Range seen = Tiles::seen_from(band, {item.first, least(item.first + HELD, +Tiles::ALL_HELD)});
      const int end = F::HAS_OFFSETS ? seen.end : (seen.end + STREAMED - 1) / STREAMED * STREAMED;
      last_first = end - STREAMED;
      count = seen.first < seen.end ? (end - seen.first + STREAMED - 1) / STREAMED * MEMBERS : 0;
    }
    INLINE Step at(unsigned i, bool is_masked) const {
      return {last_first - int(i / MEMBERS) * STREAMED, item.head * MEMBERS + int(i % MEMBERS), is_masked};
    }
    // Of step `start` + lane.
    INLINE TileKind kind(const TileKind *kinds, int start) const {
      const int i = start + threadIdx.x % 32;
      if (i >= count || !F::HAS_KINDS) return i < count ? TILE_MASKED : TILE_HIDDEN;
      const Step step = at(i, true);
      return kinds[F::Kinds::at(item.batch, step.head,
                                (F::HOLDS_KEYS ? step.first : item.first) / Tiles::TOKENS,
                                (F::HOLDS_KEYS ? item.first : step.first) / Tiles::KEYS)];
    }
  };

  // The tensor maps of keys and values leave out those that no token sees.
  template <bool KEYS, bool IS_SCORED, class AnyTile>
  INLINE void load(AnyTile tile, int batch, int head, int first, Mbarrier *barrier) const {
    tile.load(IS_SCORED ? in.scored[KEYS] : in.weighed[KEYS], 0, KEYS ? first - F::FIRST_SEEN_KEY : first,
              head, batch, barrier);
  }

  INLINE void load_held(const Item &item) {
    shared.held_ring.fill(item_count, item.steps > 0 ? HELD_BYTES : 0, [&](Mbarrier *full) {
      shared.items[item_count % F::HELD_STAGES] = item;
      if (item.steps <= 0) return;
      const int head = (unsigned)item.head / F::GROUP_PARTS;
      load<F::HOLDS_KEYS, true>(held_scored(), item.batch, head, item.first, full);
      if (F::SUMS_SCORED) load<F::HOLDS_KEYS, false>(held_weighed(), item.batch, head, item.first, full);
    });
  }

  INLINE void load_step(const Item &item, Step step, bool is_first) {
    constexpr int FACT_BYTES = F::HOLDS_KEYS ? sizeof shared.facts[0] : 0;
    const int head = F::HOLDS_KEYS ? step.head : (unsigned)step.head / F::GROUP;
    shared.scored_ring.fill(count, Scored::BYTES + FACT_BYTES, [&](Mbarrier *full) {
      shared.steps[count % F::SCORED_STAGES] = step;
      load<!F::HOLDS_KEYS, true>(scored(count), item.batch, head, step.first, full);
      if constexpr (F::HOLDS_KEYS)
        bulk_load(shared.facts[count % F::SCORED_STAGES],
                  in.facts + facts_index<F>({item.batch, head, step.first}), FACT_BYTES, full);
    });
    if (is_first) load_held(item);
    if constexpr (F::BIAS_STAGES > 0)
      shared.bias_ring.fill(count, step.is_masked ? Bias::BYTES : 0, [&](Mbarrier *full) {
        if (step.is_masked)
          bias().load(in.bias, F::HOLDS_KEYS ? item.first : step.first,
                      F::HOLDS_KEYS ? step.first : item.first, F::BIAS_HAS_HEADS ? step.head : 0,
                      F::BIAS_HAS_BATCH ? item.batch : 0, full);
      });
    shared.weighed_ring.fill(count, Weighed::BYTES, [&](Mbarrier *full) {
      load<!F::HOLDS_KEYS, false>(weighed(count), item.batch, head, step.first, full);
    });
    count++;
  }

  INLINE void load_item(Item item) {
    const Steps steps(item, Band<F>(item.batch, in.offsets));
    item.steps = F::HAS_KINDS ? 0 : steps.count;
    for (int start = 0; F::HAS_KINDS && start < steps.count; start += 32)
      item.steps += __popc(__ballot_sync(ALL_LANES, steps.kind(in.kinds, start) != TILE_HIDDEN));
    const unsigned first_step = count;
#pragma unroll 1
    for (int start = 0; start < steps.count; start += 32) {
      const TileKind kind = steps.kind(in.kinds, start);
      const unsigned masked = __ballot_sync(ALL_LANES, kind == TILE_MASKED || F::HAS_SCORE_FUNCTION);
#pragma unroll 1
      for (unsigned shown = __ballot_sync(ALL_LANES, kind != TILE_HIDDEN); shown; shown &= shown - 1) {
        const int lane = __ffs(shown) - 1;
        load_step(item, steps.at(start + lane, masked >> lane & 1), count == first_step);
      }
    }
    if (!item.steps) load_held(item);
  }

  INLINE void produce() {
    if (uniform(threadIdx.x / 32)) return;
#pragma unroll 1
    for (unsigned number = blockIdx.x; number < ITEMS; item_count++) {
      // There is one draw for each item, and the last leaves the counter at zero.
      const unsigned drawn = threadIdx.x ? 0 : atomicInc(in.next_item, ITEMS - 1);
      load_item(item_at(number));
      number = gridDim.x + uniform(drawn);
    }
    load_held({0, 0, 0, -1});
  }

  // The consumers start their products in turn, so that one's softmax hides behind the others' products.
  template <class Start> INLINE void in_turn(Start start) {
    mbarrier_wait(&shared.turns[consumer], (turn_count++ + (consumer == 0)) % 2);
    wgmma_fence();
    start();
    if (threadIdx.x % 32 == 0) mbarrier_arrive(&shared.turns[(consumer + 1) % F::CONSUMERS]);
  }

  INLINE Step await_step() const {
    shared.scored_ring.await_full(count);
    return shared.steps[count % F::SCORED_STAGES];
  }

  // Of this warp's first row in the held tile.
  INLINE int own_place() const { return consumer * 64 + threadIdx.x / 32 % 4 * 16; }

  INLINE void apply_functions(Scores &raw, const Item &item, Step step) const {
    const unsigned lane = threadIdx.x % 32;
    FOR(k, STREAMED / 16) {
      unsigned pairs[4] = {};
      if constexpr (F::BIAS_STAGES > 0)
        load_matrices<F::HOLDS_KEYS>(
            pairs, F::HOLDS_KEYS ? bias().run_at(16 * k + lane / 16 * 8 + lane % 8, own_place() + (lane & 8))
                                 : bias().run_at(own_place() + lane % 16, 16 * k + lane / 16 * 8));
      FOR(i, 4) FOR(e, 2) {
        const int m = i % 2, n = 2 * k + i / 2;
        int held = item.first + own_place() + raw.row(m), streamed = step.first + raw.column(n) + e;
        if (Tiles::ALL_HELD % HELD) held = least(held, Tiles::ALL_HELD - 1);
        if (Tiles::ALL_STREAMED % STREAMED) streamed = least(streamed, Tiles::ALL_STREAMED - 1);
        if (F::HAS_OFFSETS) streamed = most(streamed, 0);
        const f32 tiled = F::Type::widen_half(pairs[i], e);
        raw.at(m, n, e) = Scoring<F>::masked(
            raw.at(m, n, e), in.arrays, {item.batch, step.head, F::HOLDS_KEYS ? streamed : held},
            F::HOLDS_KEYS ? held : streamed, F::BIAS_STAGES ? &tiled : nullptr);
      }
    }
  }

  INLINE void apply_band(Scores &scores, const Band<F> &band, int own, int first) const {
    constexpr bool HAS_START = F::HOLDS_KEYS ? F::IS_CAUSAL : F::WINDOW || F::HAS_OFFSETS;
    const Range of_first = Tiles::seen_from(band, {own, own + 1}),
                of_last = Tiles::seen_from(band, {own + 15, own + 16});
    if ((!HAS_START || first >= of_last.first) &&
        (first + STREAMED <= of_first.end ||
         (!F::IS_CAUSAL && !F::WINDOW && Tiles::ALL_STREAMED % STREAMED == 0)))
      return;
    FOR(m, 2) {
      const Range seen = Tiles::seen_from(band, {own + scores.row(m), own + scores.row(m) + 1});
      const int start = seen.first - first - scores.column(0), end = seen.end - first - scores.column(0);
      FOR(n, STREAMED / 8)
      FOR(e, 2) if ((HAS_START && 8 * n + e < start) || 8 * n + e >= end) scores.at(m, n, e) = HIDDEN;
    }
  }

  // Turns the current step's raw scores into scores.
  INLINE void score(Scores &raw, const Item &item, const Band<F> &band, Step step) const {
    if constexpr (F::BIAS_STAGES > 0) shared.bias_ring.await_full(count);
    if ((F::MASK == MASK_NONE && !F::HAS_SCORE_FUNCTION) || (F::HAS_KINDS && !step.is_masked))
      raw.each([](f32 &score, int, int) { score = Scoring<F>::unmasked(score); });
    else
      apply_functions(raw, item, step);
    if constexpr (F::BIAS_STAGES > 0) shared.bias_ring.release(count);
    apply_band(raw, band, item.first + own_place(), step.first);
  }

  // Calls use(sweep, item) in the consumers. It releases the held tile, unless the item has no steps.
  template <class Use> static INLINE void run(const SweepOperands<F> &in, Use use) {
    char *memory = (char *)dynamic_shared();
    Shared &shared = *(Shared *)(memory + -shared_address(memory) % 1024);
    if (threadIdx.x == 0) {
      constexpr int WARPS = 4 * F::CONSUMERS;
      shared.held_ring.set_up(WARPS), shared.scored_ring.set_up(WARPS), shared.weighed_ring.set_up(WARPS);
      if (F::BIAS_STAGES > 0) shared.bias_ring.set_up(WARPS);
      FOR(i, F::CONSUMERS) mbarrier_init(&shared.turns[i], 4);
      fence_async_proxy();
    }
    __syncthreads();
    WgmmaSweep sweep = {{}, shared, in, uniform(threadIdx.x / 128) - 1};
    if (sweep.consumer < 0) {
      shrink_registers<F::CONSUMERS == 2 ? 24 : 32>();
      return sweep.produce();
    }
    grow_registers<F::CONSUMERS == 2 ? 240 : 160>();
#pragma unroll 1
    for (;; sweep.item_count++) {
      shared.held_ring.await_full(sweep.item_count);
      Item item = shared.items[sweep.item_count % F::HELD_STAGES];
      item.steps = uniform(item.steps);
      if (item.steps < 0) return;
      if (!item.steps) shared.held_ring.release(sweep.item_count);
      use(sweep, item);
    }
  }
};
