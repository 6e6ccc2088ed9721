// Scattering updates [BATCH, SLOTS, WIDTH] into a table [BATCH, ROWS, WIDTH] as a segmented reduction: `keys`
// are the sorted indices, and `positions` the slots that they came from. A thread takes some columns of one
// run of equal keys, and has the Loader compute their updates.
//
// A long run would keep its thread busy and round badly. So each aligned chunk that lies within one run is
// combined beforehand, level by level, and the run's thread takes the largest chunks that fit.
#pragma once

#include "functions.cuh"
#include "launch.cuh"

template <class Stored, class Widened, auto WIDEN, auto PACK, auto COMBINE> struct Arithmetic {
  using Raw = Stored;
  using Wide = Widened;
  static __device__ Wide widen(Raw x) { return WIDEN(x); }
  static __device__ Raw pack(Wide x) { return PACK(x); }
  static __device__ Wide combine(Wide a, Wide b) { return COMBINE(a, b); }
};

template <class T, int COUNT> struct alignas(sizeof(T) * COUNT < 16 ? sizeof(T) * COUNT : 16) ScatterVector {
  T items[COUNT];
};

// What Loader::load fills.
template <class F, class Loader> struct LoadedRuns {
  typename F::Math::Raw updates[Loader::STEPS][Loader::WIDTH];
  typename F::Key indices[Loader::STEPS][Loader::WIDTH];
};

// The first of the sorted keys from `low` up to `high` that is not below `key`, or `high`.
template <class Key, class Slot>
static __device__ Slot lower_bound(const Key *keys, Slot low, Slot high, Key key) {
  while (low < high) {
    Slot middle = low + (high - low) / 2;
    if (keys[middle] < key)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

// For each sorted list, where each row's run starts, and then where the last one ends.
template <class Key, i64 LISTS, i64 ROWS, i64 SLOTS>
static __device__ void find_runs(const Key *keys, u32 *starts) {
  const i64 list = thread_number() / (ROWS + 1), row = thread_number() % (ROWS + 1);
  if (list < LISTS) starts[thread_number()] = lower_bound<Key, u32>(keys + list * SLOTS, 0, SLOTS, row);
}

// A thread takes F::VECTORS vectors of columns, which share their keys, from AT_ONCE slots at a time.
template <class F, class Loader> struct Scatter {
  using Math = typename F::Math;
  using Key = typename F::Key;
  using Raw = typename Math::Raw;
  using Wide = typename Math::Wide;
  using Index = typename Loader::Index;
  using Runs = LoadedRuns<F, Loader>;
  static constexpr int VECTOR = Loader::WIDTH, VECTORS = F::VECTORS, AT_ONCE = Loader::STEPS / VECTORS;
  static constexpr Index SLOTS = F::SLOTS, WIDTH = F::WIDTH, LANES = (WIDTH / VECTOR + VECTORS - 1) / VECTORS;
  template <class T> using Share = ScatterVector<T, VECTOR>[VECTORS];

  const Loader &loader;
  Wide *sums;
  i64 batch, item; // of this thread
  Index column;
  const Key *keys; // its sorted list
  const u32 *positions;

  INLINE Scatter(const Loader &loader, const Key *keys, const u32 *positions, Wide *sums, i64 items)
      : loader(loader), sums(sums), batch(thread_number() / LANES / items),
        item(thread_number() / LANES % items), column(thread_number() % LANES * VECTOR),
        keys(keys + list() * SLOTS), positions(positions + list() * SLOTS) {}

  INLINE i64 list() const { return batch * F::LISTS_PER_BATCH + column * F::LISTS_PER_COLUMN; }
  INLINE i64 table_place(i64 row) const { return (batch * F::ROWS + row) * WIDTH + column; }
  static INLINE i64 chunk_size(int level) { return (i64)1 << F::CHUNK_BITS * level; }

  INLINE Wide *chunk_sum(int level, Index slot) const {
    i64 before = 0;
    for (int lower = 1; lower < level; lower++) before += F::BATCH * (SLOTS >> F::CHUNK_BITS * lower);
    return sums + column +
           (before + batch * (SLOTS >> F::CHUNK_BITS * level) + (slot >> F::CHUNK_BITS * level)) * WIDTH;
  }

  INLINE bool has_vector(int v) const {
    return (v + 1) * LANES * VECTOR <= WIDTH || column + v * LANES * VECTOR < WIDTH;
  }

  template <class T> INLINE void load(Share<T> &share, const T *from, bool is_wanted = true) const {
    FOR(v, VECTORS) {
      share[v] = {};
      if (is_wanted && has_vector(v))
        share[v] = *(const ScatterVector<T, VECTOR> *)(from + v * LANES * VECTOR);
    }
  }

  template <class T> INLINE void store(T *to, const Share<T> &share) const {
    FOR(v, VECTORS) {
      if (has_vector(v)) *(ScatterVector<T, VECTOR> *)(to + v * LANES * VECTOR) = share[v];
    }
  }

  INLINE void load_updates(Runs &runs, Index slot, Index end) const {
    Index starts[Loader::STEPS];
    bool is_busy[Loader::STEPS];
    FOR(i, AT_ONCE) {
      const Index position = slot + i < end ? positions[slot + i] : 0;
      FOR(v, VECTORS) {
        is_busy[i * VECTORS + v] = slot + i < end && has_vector(v);
        starts[i * VECTORS + v] =
            ((Index)batch * SLOTS + position) * WIDTH + column + (has_vector(v) ? v * LANES * VECTOR : 0);
      }
    }
    loader.load(starts, is_busy, runs);
  }

  // Combines the chunks from `slot` up to `end` with the total, unless that `is_empty`. Those of level 0 are
  // single updates.
  INLINE void add_chunks(Share<Wide> &total, bool is_empty, int level, Index slot, Index end) const {
    const Index size = chunk_size(level);
#pragma unroll 1
    for (; slot < end; slot += AT_ONCE * size, is_empty = false) {
      Share<Wide> more[AT_ONCE];
      if (level) {
        FOR(i, AT_ONCE) load(more[i], (const Wide *)chunk_sum(level, slot + i * size), slot + i * size < end);
      } else {
        Runs runs;
        load_updates(runs, slot, end);
        FOR(i, AT_ONCE) FOR(v, VECTORS) FOR(e, VECTOR) {
          more[i][v].items[e] = Math::widen(runs.updates[i * VECTORS + v][e]);
        }
      }
      FOR(i, AT_ONCE) FOR(v, VECTORS) FOR(e, VECTOR) {
        Wide &sum = total[v].items[e], next = more[i][v].items[e];
        if (slot + i * size < end) sum = !i && is_empty ? next : Math::combine(sum, next);
      }
    }
  }

  // The run of this thread's row if the form HAS_STARTS, and else the one that starts at its slot, if any.
  INLINE bool find_run(const u32 *starts, i64 &row, Index &first, Index &end) const {
    if (batch >= F::BATCH) return false;
    if constexpr (F::HAS_STARTS) {
      starts += list() * (F::ROWS + 1) + item;
      row = item, first = starts[0], end = starts[1];
      return first < end;
    }
    row = keys[first = item];
    if (first && keys[first - 1] == row) return false;
    Index reach = 1;
    while (reach < SLOTS - first && keys[first + reach] == row) reach *= 2;
    end = lower_bound<Key, Index>(keys, first + reach / 2 + 1, reach < SLOTS - first ? first + reach : SLOTS,
                                  row + 1);
    return true;
  }

  static INLINE void combine_chunks(const Loader &loader, const Key *keys, const u32 *positions, Wide *sums,
                                    int level) {
    Scatter my(loader, keys, positions, sums, SLOTS >> F::CHUNK_BITS * level);
    const Index first = my.item * chunk_size(level), end = first + chunk_size(level);
    if (my.batch >= F::BATCH || my.keys[first] != my.keys[end - 1]) return;
    Share<Wide> total = {};
    my.add_chunks(total, true, level - 1, first, end);
    my.store(my.chunk_sum(level, first), total);
  }

  static INLINE void accumulate(const Loader &loader, const Key *keys, const u32 *positions, Wide *sums,
                                const u32 *starts, Raw *table) {
    Scatter my(loader, keys, positions, sums, F::HAS_STARTS ? F::ROWS : SLOTS);
    i64 row;
    Index slot, end;
    if (!my.find_run(starts, row, slot, end)) return;
    Share<Raw> raw;
    Share<Wide> total;
    my.load(raw, (const Raw *)table + my.table_place(row), !F::TABLE_IS_ZERO);
    FOR(v, VECTORS) FOR(e, VECTOR) total[v].items[e] = Math::widen(raw[v].items[e]);
#pragma unroll 1
    while (slot < end) {
      int level = 0;
      while (level < F::LEVELS && !(slot & (chunk_size(level + 1) - 1)) &&
             slot + chunk_size(level + 1) <= end)
        level++;
      const i64 larger = (slot | (chunk_size(level + 1) - 1)) + 1; // where a larger chunk could start
      const Index stop = level < F::LEVELS && larger + chunk_size(level + 1) <= end
                             ? larger
                             : end - ((end - slot) & (chunk_size(level) - 1));
      my.add_chunks(total, false, level, slot, stop);
      slot = stop;
    }
    FOR(v, VECTORS) FOR(e, VECTOR) raw[v].items[e] = Math::pack(total[v].items[e]);
    my.store(table + my.table_place(row), raw);
  }

  // The last slot of each run wins.
  static INLINE void assign(const Loader &loader, const Key *keys, const u32 *positions, Wide *sums,
                            const u32 *starts, Raw *table) {
    Scatter my(loader, keys, positions, sums, F::HAS_STARTS ? F::ROWS : SLOTS);
    i64 row;
    Index first, end;
    if (!my.find_run(starts, row, first, end)) return;
    Runs runs;
    Share<Raw> last;
    my.load_updates(runs, end - 1, end);
    FOR(v, VECTORS) FOR(e, VECTOR) last[v].items[e] = runs.updates[v][e];
    my.store(table + my.table_place(row), last);
  }
};
