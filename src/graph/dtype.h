// Element types and MLX's promotion.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// In the order of MLX's type codes.
typedef enum {
  DT_BOOL,
  DT_UINT8,
  DT_UINT16,
  DT_UINT32,
  DT_UINT64,
  DT_INT8,
  DT_INT16,
  DT_INT32,
  DT_INT64,
  DT_FLOAT16,
  DT_FLOAT32,
  DT_FLOAT64,
  DT_BFLOAT16,
  DT_COMPLEX64,
  DT_COUNT
} DType;

const char *dtype_name(DType dtype);
// Takes any case, and short forms such as f32, fp16 and bf16.
bool dtype_parse(const char *name, DType *dtype);
int dtype_size(DType dtype);
DType dtype_promote(DType a, DType b);
// The type that arithmetic happens in: float32 for the 16-bit floats, 32 bits for narrower integers.
DType dtype_widened(DType dtype);

static inline bool dtype_is_unsigned(DType t) { return t >= DT_UINT8 && t <= DT_UINT64; }
static inline bool dtype_is_signed(DType t) { return t >= DT_INT8 && t <= DT_INT64; }
static inline bool dtype_is_integer(DType t) { return t >= DT_UINT8 && t <= DT_INT64; }
static inline bool dtype_is_float(DType t) { return t >= DT_FLOAT16 && t <= DT_BFLOAT16; }
static inline bool dtype_is_half(DType t) { return t == DT_FLOAT16 || t == DT_BFLOAT16; }
static inline bool dtype_widens_to_float32(DType t) { return t == DT_FLOAT32 || dtype_is_half(t); }
static inline bool dtype_is_inexact(DType t) { return t >= DT_FLOAT16; }
