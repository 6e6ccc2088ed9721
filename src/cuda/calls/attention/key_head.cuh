// The queries that share a key head as the rows of one matrix, token by token, so that a tile of keys serves
// all the heads of a group.
#pragma once

#include "attention_rules.cuh"

// One key head of one sequence.
template <class F> struct KeyHead {
  typedef typename F::Type Type;
  typedef typename Type::Raw Raw;
  static constexpr int ROWS = F::TOKENS * F::GROUP;

  int batch, head;
  Band<F> band;

  INLINE KeyHead(unsigned index, const int *offsets)
      : batch(index / F::KEY_HEADS), head(index % F::KEY_HEADS), band(batch, offsets) {}

  static INLINE int token(unsigned row) { return row / F::GROUP; }
  INLINE Query query(unsigned row) const {
    return {batch, head * F::GROUP + int(row % F::GROUP), token(row)};
  }
  template <class Array> INLINE i64 row_at(int row, int column = 0) const {
    return query(row).template in<Array>(column);
  }
  template <class Array> INLINE i64 key_at(int key, int column = 0) const {
    return Array::at(batch, head, key, column);
  }

  INLINE Range keys_seen_by(Range rows) const {
    return band.keys_seen_by({token(rows.first), token(rows.end - 1) + 1});
  }
  INLINE Range rows_that_see(Range keys) const {
    const Range tokens = band.tokens_that_see(keys);
    return {tokens.first * F::GROUP, tokens.end * F::GROUP};
  }
  INLINE bool sees(int row, int key) const { return row < ROWS && keys_seen_by({row, row + 1}).has(key); }

  // Turns a warp's raw scores into scores. Its fragments have keys down them if TRANSPOSED, and else rows.
  template <bool TRANSPOSED, class Fragments>
  INLINE void score(Fragments &raw, const FunctionArrays<F> &arrays, int first_row, int first_key) const {
    const int last_row = first_row + 8 * (TRANSPOSED ? Fragments::ACROSS : Fragments::DOWN) - 1,
              last_key = first_key + 8 * (TRANSPOSED ? Fragments::DOWN : Fragments::ACROSS) - 1;
    if (F::MASK == MASK_NONE && !F::HAS_SCORE_FUNCTION && sees(first_row, last_key) &&
        sees(last_row, first_key))
      return raw.each([](f32 &x, int, int) { x = Scoring<F>::unmasked(x); });
    raw.each([&](f32 &x, int m, int column) {
      const int row = first_row + (TRANSPOSED ? column : raw.row(m)),
                key = first_key + (TRANSPOSED ? raw.row(m) : column);
      x = sees(row, key) ? Scoring<F>::masked(x, arrays, query(row), key) : HIDDEN;
    });
  }

  // Whether the mask hides all these keys from all these rows. The lanes of a warp share the work.
  template <int ROW_COUNT, int KEY_COUNT>
  INLINE bool mask_hides(const FunctionArrays<F> &arrays, int first_row, int first_key) const {
    if (!F::HAS_SIEVE) return false;
#pragma unroll 1
    for (int i = threadIdx.x % 32; i < ROW_COUNT * KEY_COUNT; i += 32) {
      const int row = first_row + i / KEY_COUNT, key = first_key + i % KEY_COUNT;
      const bool is_seen = sees(row, key) && Scoring<F>::sieve(arrays, query(row), key) != HIDDEN;
      if (__any_sync(ALL_LANES, is_seen)) return false;
    }
    return true;
  }

  // Start to fill a tile with the rows or keys from `first` on, and with zeros outside those that are wanted.
  template <class Array, int WIDTH, class AnyTile>
  INLINE void fetch_rows(AnyTile &tile, const Raw *array, int first, Range wanted) const {
    tile.template fetch<F::THREADS, Array::RUN>([&](int i, int column) {
      return Source<Raw>{array + row_at<Array>(first + i, column), first + i < wanted.end && column < WIDTH};
    });
  }
  template <class Array, int WIDTH, class AnyTile>
  INLINE void fetch_keys(AnyTile &tile, const Raw *array, int first, Range wanted,
                         int first_column = 0) const {
    const Raw *corner = array + key_at<Array>(first, first_column);
    tile.template fetch<F::THREADS, Array::RUN>([&](int i, int column) {
      bool is_live = i >= wanted.first - first && i < wanted.end - first && first_column + column < WIDTH;
      return Source<Raw>{corner + Array::at(0, 0, i, column), is_live};
    });
  }
};
