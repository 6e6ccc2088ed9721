// The usual end of a float32 layer, done to sums that are still in registers.
#pragma once

#include <stdint.h>

typedef enum {
  ACTIVATION_NONE,
  ACTIVATION_FLOOR, // max(y, low), as a ReLU
  ACTIVATION_CLIP,  // min(max(y, low), high)
  ACTIVATION_GATE,  // y times the clip of fma(y, slope, offset), as a hard swish
  ACTIVATION_KINDS,
} ActivationKind;

typedef struct {
  ActivationKind kind;
  float low, high, slope, offset;
} Activation;

#define MOST_ADDENDS 2 // a bias and a residual

typedef struct {
  float *at;
  int64_t pitch;
} FloatRows;

// result = the activation of the sums plus each addend in turn.
typedef struct BlockFinish {
  FloatRows result, addends[MOST_ADDENDS];
  int addend_count;
  Activation activation;
} BlockFinish;

static inline float *float_at(FloatRows rows, int64_t row, int64_t column) {
  return rows.at + row * rows.pitch + column;
}

static inline void skip_rows(BlockFinish *finish, int64_t rows) {
  finish->result.at += rows * finish->result.pitch;
  for (int i = 0; i < finish->addend_count; i++) finish->addends[i].at += rows * finish->addends[i].pitch;
}
