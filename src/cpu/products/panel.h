// One task's part of a dense product.
#pragma once

#include "base/numbers.h"
#include "cpu/products/methods.h"
#include "cpu/products/operands.h"

// Rows of an array of floats that take a panel's sums as they are.
typedef struct {
  char *at; // its first sum
  DType dtype;
  int64_t pitch;
} Destination;

typedef struct {
  const ProductRun *run;
  int thread, cores;
  Operand x, weights[MAX_CORES];
  int64_t batch, row, column, first; // where it starts in the product, and in the depth
  int64_t rows, columns, depth;
  int64_t part;              // of the axis that the epilogue reduces
  Destination to[MAX_CORES]; // without an address, the epilogue takes the sums
} Panel;

// The packed product keeps a block of one operand in the second-level cache and streams the other past it, a
// group of lines at a time.
#define PACKED_FLOATS (128 << 10)
#define GROUP_LINES 48
#define STRIP_LINES 64 // the most that the registers hold
#define PITCH_UNIT 16  // the most lanes in a vector

// What all the panels of a packed product share.
typedef struct {
  bool is_swapped; // x is the packed operand, so the sums are transposed
  int64_t block_depth;
  int64_t width; // the packed lines of a whole panel, rounded up to PITCH_UNIT
  // Floats into a thread's workspace, for each core. Where x is packed or staged, the first has it.
  int64_t packed_at[MAX_CORES], staged_at, turned_at[MAX_CORES], sums_at[MAX_CORES];
} Packing;

// For all that widens to float32.
typedef void PackedProduct(const Packing *packing, const Panel *panel, float *workspace);
ISA_DECLARE(PackedProduct, packed_product);
