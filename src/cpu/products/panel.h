// One task's part of a dense product.
#pragma once

#include "base/numbers.h"
#include "cpu/dots/dots.h"
#include "cpu/prefetcher.h"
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
  const float *prepacked[MAX_CORES]; // unless NULL, the strips of all of its matrix of weights
  int64_t batch, row, column, first; // where it starts in the product, and in the depth
  int64_t rows, columns, depth;
  int64_t part;              // of the axis that the epilogue reduces
  Destination to[MAX_CORES]; // without an address, the epilogue takes the sums
} Panel;

// The packed product keeps a block of one operand in the second-level cache and streams the other past it, a
// group of lines at a time.
#define PACKED_FLOATS (128 << 10)
#define MOST_GROUP_LINES 48
#define STRIP_LINES 64     // the most that the registers hold
#define PITCH_UNIT 16      // the most lanes in a vector
#define LEAST_TAP_DEPTH 32 // of a direct convolution

// What all the panels of a packed product share.
typedef struct {
  const DotProduct *dots; // NULL where a word is a float32
  int64_t strip_lines, group_lines, row_unit, line_unit;
  bool is_swapped; // x is the packed operand, so the sums are transposed
  bool is_direct;  // windows are multiplied tap by tap, and not gathered
  bool prefetches; // the streamed lines
  int64_t block_depth;
  int64_t whole_depth; // in words
  int64_t width;       // the packed lines of a whole panel, rounded up to PITCH_UNIT
  // Floats into a thread's workspace, for each core. Where x is packed or staged, the first has it.
  int64_t packed_at[MAX_CORES], loaded_at, staged_at, turned_at[MAX_CORES], sums_at[MAX_CORES];
} Packing;

static inline int64_t words_of(const Packing *packing, int64_t depth) {
  return packing->dots ? round_up(ceil_div(depth, packing->dots->terms), WORD_UNIT) : depth;
}
// The unit is a power of two.
static inline int64_t padded_lines(const Packing *packing, int64_t lines) {
  return (lines + packing->line_unit - 1) & -packing->line_unit;
}

typedef struct {
  int64_t line, count, first, depth;
} Piece;

// Each strip has room for `depth` words of its lines. Together they are `width` lines.
typedef struct {
  float *at;
  int64_t depth, width;
} Strips;

// `loaded` is room for the lines that have to be decoded or gathered first.
typedef void PackStrips(const Packing *packing, const Operand *operand, Piece all, Strips to, float *loaded);
ISA_DECLARE(PackStrips, pack_strips);

// How many matrices of plain weights would be packed ahead: 1 if the batch shares one, and 0 if they cannot
// be.
int64_t distinct_matrices(const Contraction *c, const Layout *weights);
void prepack(const Packing *packing, const Contraction *c, const Layout *layout, const void *weights,
             float *to);

// The BLOCK_COLUMNS of block_product.h.
ISA_DECLARE(const int, block_columns);

// For all that widens to float32.
typedef void PackedProduct(const Packing *packing, const Panel *panel, float *workspace);
ISA_DECLARE(PackedProduct, packed_product);

// In bytes, from one matrix of a batch to the next.
typedef struct {
  int64_t x, weights, sums;
} BatchSteps;

// For `count` whole matrices of float32, from the panel's on, with weights in rows of whole vectors.
typedef void InPlaceProducts(const Panel *panel, int64_t count, BatchSteps steps);
ISA_DECLARE(InPlaceProducts, in_place_products);
