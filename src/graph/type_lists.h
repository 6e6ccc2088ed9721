// Lists of types, for making one function per type from the rules of graph/scalar_rules.h.
#pragma once

// clang-format off
// X(DType, its name in the rules, its widened type)
#define STORED_TYPES(X) \
  X(DT_BOOL, bool, b8) \
  X(DT_UINT8, uint8, u32) X(DT_UINT16, uint16, u32) X(DT_UINT32, uint32, u32) X(DT_UINT64, uint64, u64) \
  X(DT_INT8, int8, i32) X(DT_INT16, int16, i32) X(DT_INT32, int32, i32) X(DT_INT64, int64, i64) \
  X(DT_FLOAT16, float16, f32) X(DT_FLOAT32, float32, f32) X(DT_FLOAT64, float64, f64) \
  X(DT_BFLOAT16, bfloat16, f32) X(DT_COMPLEX64, complex64, c64)

// X(DType, suffix, ...) for the widened types in each of graph/primitive.h's sets.
#define EACH_ON_BOOL(X, ...) X(DT_BOOL, b8, __VA_ARGS__)
#define EACH_ON_UINT32(X, ...) X(DT_UINT32, u32, __VA_ARGS__)
#define EACH_ON_UINT64(X, ...) X(DT_UINT64, u64, __VA_ARGS__)
#define EACH_ON_INTEGERS(X, ...) \
  X(DT_INT32, i32, __VA_ARGS__) X(DT_UINT32, u32, __VA_ARGS__) X(DT_INT64, i64, __VA_ARGS__) \
  EACH_ON_UINT64(X, __VA_ARGS__)
#define EACH_ON_FLOAT32(X, ...) X(DT_FLOAT32, f32, __VA_ARGS__)
#define EACH_ON_FLOATS(X, ...) EACH_ON_FLOAT32(X, __VA_ARGS__) X(DT_FLOAT64, f64, __VA_ARGS__)
#define EACH_ON_COMPLEX(X, ...) X(DT_COMPLEX64, c64, __VA_ARGS__)
#define EACH_ON_BITS(X, ...) EACH_ON_BOOL(X, __VA_ARGS__) EACH_ON_INTEGERS(X, __VA_ARGS__)
#define EACH_ON_REALS(X, ...) EACH_ON_BITS(X, __VA_ARGS__) EACH_ON_FLOATS(X, __VA_ARGS__)
#define EACH_ON_INEXACT(X, ...) EACH_ON_FLOATS(X, __VA_ARGS__) EACH_ON_COMPLEX(X, __VA_ARGS__)
#define EACH_ON_NUMBERS(X, ...) EACH_ON_INTEGERS(X, __VA_ARGS__) EACH_ON_INEXACT(X, __VA_ARGS__)
#define EACH_ON_ALL(X, ...) EACH_ON_BOOL(X, __VA_ARGS__) EACH_ON_NUMBERS(X, __VA_ARGS__)
// clang-format on
