// The reducers whose state has several fields, in the subset that both C and CUDA compile. Each has a type
// NAME_TYPE, such as argmax_f32, with NAME_TYPE_start(), _step(state, x) and _merge(a, b); the arg reducers
// step with a position too. The includer brings in scalar_rules.h first.
#pragma once

// NaN wins, and the first of equals.
#define ARG_REDUCER(name, T, beats, worst)                                                                   \
  typedef struct {                                                                                           \
    T value;                                                                                                 \
    u32 position;                                                                                            \
  } name##_##T;                                                                                              \
  RULE name##_##T name##_##T##_start(void) {                                                                 \
    name##_##T state = {worst##_##T(), highest_u32()};                                                       \
    return state;                                                                                            \
  }                                                                                                          \
  RULE name##_##T name##_##T##_merge(name##_##T a, name##_##T b) {                                           \
    b8 a_is_nan = not_equal_##T(a.value, a.value), b_is_nan = not_equal_##T(b.value, b.value);               \
    b8 is_tie = equal_##T(a.value, b.value) || (a_is_nan && b_is_nan);                                       \
    return (is_tie ? b.position < a.position : b_is_nan || (!a_is_nan && beats##_##T(b.value, a.value)))     \
               ? b                                                                                           \
               : a;                                                                                          \
  }                                                                                                          \
  RULE name##_##T name##_##T##_step(name##_##T state, T x, u32 position) {                                   \
    name##_##T one = {x, position};                                                                          \
    return name##_##T##_merge(state, one);                                                                   \
  }
#define ARG_REDUCERS(T) ARG_REDUCER(argmin, T, less, highest) ARG_REDUCER(argmax, T, greater, lowest)
ARG_REDUCERS(b8)
ARG_REDUCERS(i32)
ARG_REDUCERS(u32)
ARG_REDUCERS(i64)
ARG_REDUCERS(u64)
ARG_REDUCERS(f32)
ARG_REDUCERS(f64)
ARG_REDUCERS(c64)

// Welford's step and Chan's merge, which stay accurate when the mean is large:
// https://doi.org/10.1080/00401706.1962.10490022
#define MOMENTS_REDUCER(T)                                                                                   \
  typedef struct {                                                                                           \
    T count, mean, squares;                                                                                  \
  } moments_##T;                                                                                             \
  RULE moments_##T moments_##T##_start(void) {                                                               \
    moments_##T state = {0, 0, 0};                                                                           \
    return state;                                                                                            \
  }                                                                                                          \
  RULE moments_##T moments_##T##_step(moments_##T state, T x) {                                              \
    T count = state.count + 1, away = x - state.mean, mean = state.mean + away * (1 / count);                \
    moments_##T next = {count, mean, state.squares + away * (x - mean)};                                     \
    return next;                                                                                             \
  }                                                                                                          \
  RULE moments_##T moments_##T##_merge(moments_##T a, moments_##T b) {                                       \
    T count = a.count + b.count, away = b.mean - a.mean, shift = away * (b.count / count);                   \
    moments_##T both = {count, a.mean + shift, a.squares + b.squares + away * shift * a.count};              \
    return a.count == 0 ? b : b.count == 0 ? a : both;                                                       \
  }
MOMENTS_REDUCER(f32)
MOMENTS_REDUCER(f64)

// The online softmax: https://arxiv.org/abs/1805.02867
// The sum is rescaled whenever the maximum grows. Equal maxima need no scaling, so infinite ones make no NaN.
#define EXP_SUM_REDUCER(T)                                                                                   \
  typedef struct {                                                                                           \
    T max, sum;                                                                                              \
  } exp_sum_##T;                                                                                             \
  RULE exp_sum_##T exp_sum_##T##_start(void) {                                                               \
    exp_sum_##T state = {lowest_##T(), 0};                                                                   \
    return state;                                                                                            \
  }                                                                                                          \
  RULE exp_sum_##T exp_sum_##T##_merge(exp_sum_##T a, exp_sum_##T b) {                                       \
    T scale = a.max == b.max ? 1 : exp_##T(-abs_##T(a.max - b.max));                                         \
    exp_sum_##T both = {maximum_##T(a.max, b.max),                                                           \
                        a.max > b.max ? a.sum + b.sum * scale : a.sum * scale + b.sum};                      \
    return both;                                                                                             \
  }                                                                                                          \
  RULE exp_sum_##T exp_sum_##T##_step(exp_sum_##T state, T x) {                                              \
    exp_sum_##T one = {x, 1};                                                                                \
    return exp_sum_##T##_merge(state, one);                                                                  \
  }
EXP_SUM_REDUCER(f32)
EXP_SUM_REDUCER(f64)
