// A few rows of x times a few rows of weights, with vectors along the depth, for *_simd.c files.
#pragma once

#include "cpu/isa.h"
#include "cpu/prefetcher.h"
#include "graph/dtype.h"

#define SHARED_ROWS 4

typedef struct {
  DType dtype; // with bfloat16, x is in the order of a decoder that splits pairs
  const char *at;
  int64_t pitch;         // in bytes
  int64_t count, length; // at most SHARED_ROWS, and a multiple of WEIGHT_UNIT
  ByteRows ahead;
} WeightRows;

// Adds to SHARED_ROWS sums of each row, even if there are fewer rows of weights.
#define add_row_sums ISA_NAME(add_row_sums)
void add_row_sums(const WeightRows *weights, const float *x, int64_t x_pitch, int64_t rows, float *sums,
                  int64_t pitch);
