// Which keys a query sees, and with what score. F is the form that attention_form.c describes.
#pragma once

#include "functions.cuh"
#include "tiles.cuh"

#define HIDDEN (-f32_from_bits(0x7f800000))

// What F::mask gives: whether a key is seen, or what is added to its score.
enum { MASK_NONE, MASK_HIDES, MASK_ADDS };

struct Range {
  int first, end;
  INLINE bool has(int i) const { return i >= first && i < end; }
};

struct Query {
  int batch, head, token;
  template <class Array> INLINE i64 in(int column = 0) const { return Array::at(batch, head, token, column); }
};

// Those that F::mask and F::score read.
template <class F> struct FunctionArrays { const void *at[F::ARRAYS + 1]; };

// A product becomes a raw score by the soft cap, if there is one, and a score by the scale, the
// score function and the mask.
template <class F> struct Scoring {
  static constexpr bool IS_HALF = sizeof(typename F::Type::Raw) == 2, IS_CAPPED = F::CAP_BITS != 0;
  // Where nothing is added to them, scores stay unscaled until the exponential, which saves a multiplication.
  static constexpr bool SCALES_LATE =
      !IS_CAPPED && !F::HAS_SCORE_FUNCTION && F::MASK <= MASK_HIDES && F::SCALE_IS_ORDINARY;

  static INLINE f32 scale() { return f32_from_bits(F::SCALE_BITS); }
  static INLINE f32 cap() { return f32_from_bits(F::CAP_BITS); }
  // What a score of 1 stands for.
  static INLINE f32 unit() { return SCALES_LATE ? scale() : 1; }
  static INLINE f32 raw_scale() { return SCALES_LATE || IS_CAPPED ? 1 : scale(); }

  // Most products are far below the cap. There an odd minimax polynomial is tanh within 4e-6 of its value,
  // and leaves the special function unit to the exponentials.
  static INLINE bool is_far_below_cap(f32 product) {
    return fabsf(product) < fabsf(0.625f * cap() / scale());
  }
  static INLINE f32 capped_far_below(f32 product) {
    const f32 step = square_f32(scale() / cap()), u = product * product;
    const f32 third = -0.33315513f * scale() * step, fifth = 0.13048276f * scale() * step * step,
              seventh = -0.040514737f * scale() * step * step * step;
    return product * fmaf(fmaf(fmaf(seventh, u, fifth), u, third), u, scale());
  }
  static INLINE f32 capped(f32 product) {
    if constexpr (!F::CAP_IS_ORDINARY) return tanhf(product * (scale() / cap())) * cap();
    const f32 share = flushing_reciprocal(1 + flushing_exp2(product * (2 * LOG2_E * scale() / cap())));
    return is_far_below_cap(product) ? capped_far_below(product) : fmaf(share, -2 * cap(), cap());
  }
  // A warp's products.
  template <class Fragments> static INLINE void make_raw(Fragments &products) {
    if constexpr (IS_CAPPED) {
      f32 largest[2] = {};
      products.each([&](f32 x, int m, int) { largest[m % 2] = fmaxf(largest[m % 2], fabsf(x)); });
      if (F::CAP_IS_ORDINARY && __all_sync(ALL_LANES, is_far_below_cap(fmaxf(largest[0], largest[1]))))
        products.each([](f32 &x, int, int) { x = capped_far_below(x); });
      else
        products.each([](f32 &x, int, int) { x = capped(x); });
    }
  }
  // The derivative of a score by its product, over the scale.
  static INLINE f32 slope(f32 raw) { return IS_CAPPED ? 1 - square_f32(raw * (1 / cap())) : 1; }

  static INLINE f32 unmasked(f32 raw) { return SCALES_LATE || IS_CAPPED ? raw : raw * scale(); }
  // What a mask's value adds, in any unit.
  static INLINE f32 added_by(f32 value) { return value; }
  static INLINE f32 added_by(bool is_seen) { return is_seen ? 0 : HIDDEN; }
  // A part of the mask that is cheaper to work out, and hides only what that hides.
  static INLINE f32 sieve(const FunctionArrays<F> &arrays, Query query, int key) {
    if constexpr (F::HAS_SIEVE)
      return added_by(F::sieve(0, arrays.at, nullptr, query.batch, query.head, query.token, key));
    else
      return 0;
  }
  // `tiled` may point to the element that was loaded for the mask.
  static INLINE f32 masked(f32 raw, const FunctionArrays<F> &arrays, Query query, int key,
                           const f32 *tiled = nullptr) {
    f32 added = 0, score = unmasked(raw);
    if constexpr (F::MASK != MASK_NONE)
      added = added_by(F::mask(0, arrays.at, tiled, query.batch, query.head, query.token, key));
    if constexpr (F::HAS_SCORE_FUNCTION)
      score = F::score(score, arrays.at, nullptr, query.batch, query.head, query.token, key);
    if (F::MASK != MASK_ADDS) return added == 0 ? score : HIDDEN;
    return F::HAS_SCORE_FUNCTION ? score + added : fmaf(raw, raw_scale(), added);
  }

  static INLINE f32 exp2_of(f32 power) { return IS_HALF ? flushing_exp2(power) : exp2f(power); }
  static INLINE f32 weight(f32 score, f32 shift, f32 log2_total = 0) {
    return exp2_of(fmaf(score - shift, LOG2_E * unit(), -log2_total));
  }
};

// What is taken off scores whose largest is `top`. A row that sees nothing has weights of 0.
static INLINE f32 shift_for(f32 top) { return top == HIDDEN ? 0 : top; }

// The causal rule and the window of one sequence.
template <class F> struct Band {
  int behind, ahead; // a token sees the keys with behind < key - token <= ahead

  INLINE Band(int batch, const int *offsets) {
    i64 offset = F::HAS_OFFSETS ? offsets[batch] : (i64)F::OFFSET;
    auto clamped = [](i64 lead) { return (int)most<i64>(-F::TOKENS, least<i64>(lead, F::KEYS)); };
    behind = F::WINDOW ? clamped(offset - F::WINDOW) : -F::TOKENS;
    ahead = F::IS_CAUSAL ? clamped(offset) : F::KEYS;
  }

  INLINE Range keys_seen_by(Range tokens) const {
    return {F::WINDOW ? most(tokens.first + behind + 1, 0) : 0,
            F::IS_CAUSAL ? least<int>(tokens.end + ahead, F::KEYS) : F::KEYS};
  }
  INLINE Range tokens_that_see(Range keys) const {
    auto clamped = [](int token) { return most(0, least<int>(token, F::TOKENS)); };
    return {F::IS_CAUSAL ? clamped(keys.first - ahead) : 0,
            F::WINDOW ? clamped(keys.end - 1 - behind) : F::TOKENS};
  }
};
