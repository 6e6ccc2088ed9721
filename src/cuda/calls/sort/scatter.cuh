// Scattering updates [BATCH, SLOTS, WIDTH] into a result [BATCH, ROWS, WIDTH]. Unless they are unique, `keys`
// are the sorted indices, and `positions` the slots that they came from.
//
// A long run of equal keys would keep one thread busy and round badly. So each aligned chunk that lies within
// one run is combined beforehand, level by level, and the run's thread takes the largest chunks that fit.
#pragma once

#include "launch.cuh"

template <class Stored, class Widened, auto WIDEN, auto PACK, auto COMBINE> struct Arithmetic {
  using Raw = Stored;
  using Wide = Widened;
  static __device__ Wide widen(Raw x) { return WIDEN(x); }
  static __device__ Raw pack(Wide x) { return PACK(x); }
  static __device__ Wide combine(Wide a, Wide b) { return COMBINE(a, b); }
};

template <i64 BATCH, i64 SLOT, i64 WIDTH> struct Strides {
  static __device__ i64 place(i64 batch, i64 slot, i64 column) {
    return batch * BATCH + slot * SLOT + column * WIDTH;
  }
};

template <i64 B, i64 E, i64 N, i64 W> struct Extents {
  static constexpr i64 BATCH = B, ROWS = E, SLOTS = N, WIDTH = W;
};

template <class T, int COUNT> struct alignas(sizeof(T) * COUNT < 16 ? sizeof(T) * COUNT : 16) ScatterVector {
  T items[COUNT];
};

// A thread takes VECTORS vectors of VECTOR columns each, which share their keys.
template <class Math, class Key, class KeyStrides, class UpdateStrides, class Size, int VECTOR, int VECTORS,
          bool IS_UNIQUE, int CHUNK_BITS, int LEVELS>
struct Scatter {
  using Raw = typename Math::Raw;
  using Wide = typename Math::Wide;
  static constexpr i64 SLOTS = Size::SLOTS, WIDTH = Size::WIDTH,
                       LANES = (WIDTH / VECTOR + VECTORS - 1) / VECTORS;
  template <class T> using Share = ScatterVector<T, VECTOR>[VECTORS];

  const Key *keys;
  const u32 *positions;
  const Raw *updates;
  Wide *sums;
  i64 batch, item, column; // of this thread

  __device__ Scatter(const Key *keys, const u32 *positions, const Raw *updates, Wide *sums, i64 items)
      : keys(keys), positions(positions), updates(updates), sums(sums),
        batch(thread_number() / LANES / items), item(thread_number() / LANES % items),
        column(thread_number() % LANES * VECTOR) {}

  __device__ Key key(i64 slot) const { return keys[KeyStrides::place(batch, slot, column)]; }
  __device__ bool has_key(i64 slot, Key wanted) const {
    return !IS_UNIQUE && slot >= 0 && slot < SLOTS && key(slot) == wanted;
  }
  __device__ i64 result_place(Key row) const { return (batch * Size::ROWS + row) * WIDTH + column; }

  __device__ const Raw *update(i64 slot) const {
    i64 position = IS_UNIQUE ? slot : positions[KeyStrides::place(batch, slot, column)];
    return updates + UpdateStrides::place(batch, position, column);
  }

  __device__ Wide *chunk_sum(int level, i64 slot) const {
    i64 before = 0;
    for (int lower = 1; lower < level; lower++) before += Size::BATCH * (SLOTS >> CHUNK_BITS * lower);
    return sums + (before + batch * (SLOTS >> CHUNK_BITS * level) + (slot >> CHUNK_BITS * level)) * WIDTH +
           column;
  }

  __device__ bool has_vector(int v) const {
    return (v + 1) * LANES * VECTOR <= WIDTH || column + v * LANES * VECTOR < WIDTH;
  }

  template <class T>
  __device__ __forceinline__ void load(Share<T> &share, const T *from, i64 stride = 1) const {
#pragma unroll
    for (int v = 0; v < VECTORS; v++)
      share[v] = has_vector(v) ? *(const ScatterVector<T, VECTOR> *)(from + v * LANES * VECTOR * stride)
                               : ScatterVector<T, VECTOR>{};
  }

  template <class T> __device__ __forceinline__ void store(T *to, const Share<T> &share) const {
#pragma unroll
    for (int v = 0; v < VECTORS; v++)
      if (has_vector(v)) *(ScatterVector<T, VECTOR> *)(to + v * LANES * VECTOR) = share[v];
  }

  template <class Visit> static __device__ __forceinline__ void each(Visit visit) {
#pragma unroll
    for (int i = 0; i < VECTORS * VECTOR; i++) visit(i / VECTOR, i % VECTOR);
  }

  __device__ __forceinline__ void load_widened(Share<Wide> &share, const Raw *from, i64 stride) const {
    Share<Raw> raw;
    load(raw, from, stride);
    each([&](int v, int i) { share[v].items[i] = Math::widen(raw[v].items[i]); });
  }

  // Level 0 is a single update.
  __device__ __forceinline__ void load_chunk(Share<Wide> &share, int level, i64 slot) const {
    if (level)
      load(share, (const Wide *)chunk_sum(level, slot));
    else
      load_widened(share, update(slot), UpdateStrides::place(0, 0, 1));
  }

  __device__ __forceinline__ void add_chunk(Share<Wide> &total, int level, i64 slot) const {
    Share<Wide> more;
    load_chunk(more, level, slot);
    each([&](int v, int i) { total[v].items[i] = Math::combine(total[v].items[i], more[v].items[i]); });
  }

  static __device__ i64 chunk_size(int level) { return (i64)1 << CHUNK_BITS * level; }

  static __device__ void combine_chunks(const Key *keys, const u32 *positions, const Raw *updates, Wide *sums,
                                        int level) {
    Scatter my(keys, positions, updates, sums, SLOTS >> CHUNK_BITS * level);
    i64 first = my.item * chunk_size(level);
    if (my.batch >= Size::BATCH || my.key(first) != my.key(first + chunk_size(level) - 1)) return;
    Share<Wide> total;
    my.load_chunk(total, level - 1, first);
#pragma unroll 4
    for (int i = 1; i < 1 << CHUNK_BITS; i++)
      my.add_chunk(total, level - 1, first + i * chunk_size(level - 1));
    my.store(my.chunk_sum(level, first), total);
  }

  // The thread of the first slot of each run does the run's work.
  template <bool BASE_IS_ZERO>
  static __device__ void accumulate(const Key *keys, const u32 *positions, const Raw *updates, Wide *sums,
                                    Raw *result) {
    Scatter my(keys, positions, updates, sums, SLOTS);
    if (my.batch >= Size::BATCH) return;
    Key row = my.key(my.item);
    if (my.has_key(my.item - 1, row)) return;
    Share<Wide> total = {};
    if (!BASE_IS_ZERO) my.load_widened(total, result + my.result_place(row), 1);
    i64 slot = my.item;
    do {
      int level = 0;
      while (level < LEVELS && !(slot & (chunk_size(level + 1) - 1)) &&
             my.has_key(slot + chunk_size(level + 1) - 1, row))
        level++;
      my.add_chunk(total, level, slot);
      slot += chunk_size(level);
    } while (my.has_key(slot, row));
    Share<Raw> packed;
    each([&](int v, int i) { packed[v].items[i] = Math::pack(total[v].items[i]); });
    my.store(result + my.result_place(row), packed);
  }

  // The last slot of each run wins.
  static __device__ void assign(const Key *keys, const u32 *positions, const Raw *updates, Wide *sums,
                                Raw *result) {
    Scatter my(keys, positions, updates, sums, SLOTS);
    if (my.batch >= Size::BATCH) return;
    Key row = my.key(my.item);
    if (my.has_key(my.item + 1, row)) return;
    Share<Raw> share;
    my.load(share, my.update(my.item), UpdateStrides::place(0, 0, 1));
    my.store(result + my.result_place(row), share);
  }
};
