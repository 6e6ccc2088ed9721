// Tiles of keys or values from a cache, as it lies.
#pragma once

#include "key_head.cuh"
#include "packed_formats.cuh"

enum { CACHE_WHOLE, CACHE_APPENDED, CACHE_PAGED, CACHE_PACKED };

// The keys or the values. `more` has the appended rows, the page table, or the scales and biases.
struct CacheSide {
  const void *first, *more[2];
};

// Fills a block's tiles in order, each with the ROWS keys after the last. Side has the layouts of the arrays.
template <class F, class Side, int SIZE, int ROWS, int WIDTH, int CACHE = F::CACHE> struct CacheReader {
  typedef typename F::Type::Raw Raw;
  typedef typename Side::First First;
  typedef typename Side::Second Second;
  const KeyHead<F> &head;
  CacheSide side;
  Range wanted;
  int first_column;

  INLINE void start(int) {}

  INLINE const Raw *locate(int key, int column) const {
    const Raw *rows = (const Raw *)side.first;
    if constexpr (CACHE == CACHE_PAGED) {
      const unsigned place = least<int>(key, F::KEYS - 1);
      const int page = ((const int *)side.more[0])[Second::at(head.batch, place / F::STORED_KEYS)];
      return rows + First::at(page, head.head, place % F::STORED_KEYS, column);
    } else {
      return key < F::STORED_KEYS
                 ? rows + head.template key_at<First>(key, column)
                 : (const Raw *)side.more[0] + head.template key_at<Second>(key - F::STORED_KEYS, column);
    }
  }

  INLINE void fetch(Tile<typename F::Type, ROWS, WIDTH> &tile, int first) const {
    if (CACHE == CACHE_WHOLE || (CACHE == CACHE_APPENDED && first + ROWS <= F::STORED_KEYS))
      return head.template fetch_keys<First, SIZE>(tile, (const Raw *)side.first, first, wanted,
                                                   first_column);
    constexpr int RUN = CACHE == CACHE_PAGED || First::RUN < Second::RUN ? First::RUN : Second::RUN;
    tile.template fetch<F::THREADS, RUN>([&](int i, int offset) {
      const int key = first + i, column = first_column + offset;
      return Source<Raw>{locate(key, column), key < wanted.end && column < SIZE};
    });
  }
};

// The codes of the next tile wait in registers, as an asynchronous copy could not decode them.
template <class F, class Side, int SIZE, int ROWS, int WIDTH>
struct CacheReader<F, Side, SIZE, ROWS, WIDTH, CACHE_PACKED> {
  typedef typename F::Type Type;
  typedef Affine<F::PACKED_BITS, F::PACKED_GROUP, Type, 4 * Side::First::RUN> Format;
  static constexpr int UNITS = (WIDTH + Format::LENGTH - 1) / Format::LENGTH,
                       ROUNDS = (ROWS * UNITS + F::THREADS - 1) / F::THREADS;
  const KeyHead<F> &head;
  CacheSide side;
  Range wanted;
  int first_column;
  typename Format::Unit units[ROUNDS];

  template <class Visit> INLINE void each_unit(Visit visit) {
    FOR(round, ROUNDS) {
      const unsigned place = round * F::THREADS + threadIdx.x;
      if (ROWS * UNITS % F::THREADS == 0 || place < ROWS * UNITS)
        visit(units[round], place / UNITS, place % UNITS * Format::LENGTH);
    }
  }

  INLINE void start(int first) {
    each_unit([&](auto &unit, int row, int column) {
      const int key = first + row;
      const Line line = {
          {(const char *)((const unsigned *)side.first + head.template key_at<typename Side::First>(key)),
           (const char *)((const typename Type::Raw *)side.more[0] +
                          head.template key_at<typename Side::Second>(key)),
           (const char *)((const typename Type::Raw *)side.more[1] +
                          head.template key_at<typename Side::Third>(key))}};
      unit = {};
      if (key < wanted.end && first_column + column < SIZE)
        unit = Format::fetch(line, first_column + column, {});
    });
  }

  INLINE void fetch(Tile<Type, ROWS, WIDTH> &tile, int first) {
    typedef Run<typename Type::Raw, 16 / sizeof(typename Type::Raw)> Vector;
    each_unit([&](const auto &unit, int row, int column) {
      FOR(run, Format::LENGTH / 8) {
        Run<typename Type::Raw, 8> numbers;
        if constexpr (Format::template GIVES<Type>) {
          Format::template pack<Type>(unit, run, numbers.word);
        } else {
          f32 values[8];
          Format::decode(unit, run, values);
          numbers = packed_run<Type>(values);
        }
        FOR(i, sizeof numbers / 16) {
          Vector vector;
          FOR(w, 4) vector.word[w] = numbers.word[4 * i + w];
          ((Vector *)&tile.rows[row][column + 8 * run])[i] = vector;
        }
      }
    });
    start(first + ROWS);
  }
};
