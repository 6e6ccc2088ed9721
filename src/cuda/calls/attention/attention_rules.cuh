// Which keys a query sees, and with what score. The queries that share a key head are the rows of one matrix,
// token by token, so that a tile of keys serves all the heads of a group.
#pragma once

#include "tiles.cuh"

#define HIDDEN (-f32_from_bits(0x7f800000))

struct Range {
  int first, end;
};

// One key head of one sequence. F is the form that attention.c describes.
template <class F> struct KeyHead {
  typedef typename F::Type Type;
  typedef typename Type::Raw Raw;
  static constexpr int ROWS = F::TOKENS * F::GROUP;

  int batch, head;
  const void *mask;
  int behind, ahead; // a token sees the keys with behind < key - token <= ahead

  INLINE KeyHead(unsigned index, const void *mask, const int *offsets)
      : batch(index / F::KEY_HEADS), head(index % F::KEY_HEADS), mask(mask) {
    i64 offset = F::HAS_OFFSETS ? offsets[batch] : (i64)F::OFFSET;
    auto clamped = [](i64 lead) { return (int)most<i64>(-F::TOKENS, least<i64>(lead, F::KEYS)); };
    behind = F::WINDOW ? clamped(offset - F::WINDOW) : -F::TOKENS;
    ahead = F::IS_CAUSAL ? clamped(offset) : F::KEYS;
  }

  static INLINE int token(unsigned row) { return row / F::GROUP; }
  INLINE int query_head(unsigned row) const { return head * F::GROUP + row % F::GROUP; }
  template <class Array> INLINE i64 row_at(int row, int column = 0) const {
    return Array::at(batch, query_head(row), token(row), column);
  }
  template <class Array> INLINE i64 key_at(int key, int column = 0) const {
    return Array::at(batch, head, key, column);
  }

  INLINE Range keys_seen_by(Range rows) const {
    return {most(token(rows.first) + behind + 1, 0), least<int>(token(rows.end - 1) + ahead + 1, F::KEYS)};
  }
  INLINE Range rows_that_see(Range keys) const {
    auto first_row = [](int token) { return most(0, least<int>(token, F::TOKENS)) * F::GROUP; };
    return {first_row(keys.first - ahead), first_row(keys.end - 1 - behind)};
  }
  INLINE bool sees(int row, int key) const {
    int lead = key - token(row);
    return row < ROWS && key < F::KEYS && (!F::WINDOW || lead > behind) && (!F::IS_CAUSAL || lead <= ahead);
  }
  // Whether `masked` would change none of these scores.
  INLINE bool is_plain(Range rows, Range keys) const {
    return !F::HAS_MASK && sees(rows.first, keys.end - 1) && sees(rows.end - 1, keys.first);
  }

  static INLINE f32 scale() { return f32_from_bits(F::SCALE_BITS); }
  static INLINE f32 cap() { return f32_from_bits(F::CAP_BITS); }
  static INLINE f32 score(f32 product) {
    return F::CAP_BITS ? tanhf(product * (scale() / cap())) * cap() : product * scale();
  }
  // The derivative of a score by its product.
  static INLINE f32 slope(f32 score) {
    return F::CAP_BITS ? (1 - square_f32(score * (1 / cap()))) * scale() : scale();
  }
  INLINE f32 masked(f32 score, int row, int key) const {
    if (!sees(row, key)) return HIDDEN;
    if (!F::HAS_MASK) return score;
    i64 at = row_at<typename F::Mask>(row, key);
    if (F::MASK_IS_BOOL) return ((const unsigned char *)mask)[at] ? score : HIDDEN;
    return score + Type::widen(((const Raw *)mask)[at]);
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
  // The same where the tile reaches past the cache, into the keys that are appended to it.
  template <class Cache, class New, int WIDTH, class AnyTile>
  INLINE void fetch_across(AnyTile &tile, const Raw *cache, const Raw *appended, int first, int end,
                           int first_column) const {
    tile.template fetch<F::THREADS, (Cache::RUN < New::RUN ? Cache::RUN : New::RUN)>([&](int i, int offset) {
      const int key = first + i, column = first_column + offset;
      return Source<Raw>{key < F::CACHED ? cache + key_at<Cache>(key, column)
                                         : appended + key_at<New>(key - F::CACHED, column),
                         key < end && column < WIDTH};
    });
  }
};

// What is taken off scores whose largest is `top`. A row that sees nothing has weights of 0.
static INLINE f32 shift_for(f32 top) { return top == HIDDEN ? 0 : top; }

template <class F> static INLINE f32 weight_of(f32 score, f32 shift, f32 log2_total = 0) {
  f32 power = fmaf(score - shift, 1.4426950408889634f, -log2_total);
  return sizeof(typename F::Type::Raw) == 2 ? flushing_exp2(power) : exp2f(power);
}
