// Products with weights that are read as they are stored, and decoded on the way to the multiplication.
#pragma once

#include "cpu/isa.h"
#include "graph/attrs.h"

// Every row of weights is a whole number of these, and so of vectors.
#define WEIGHT_UNIT 32

// The same stretch, in whole blocks, of several rows of weights.
typedef struct {
  int64_t rows, length;
  const uint8_t *codes;
  int64_t stride;               // in bytes
  int64_t ahead;                // bytes from each block to the one to prefetch
  const float *scales, *biases; // in MLX's modes, one for each group
  int64_t group_pitch;
  int group_shift;
  DType rounding;
} WeightTile;

typedef struct {
  int block_length, block_bytes;
  // Its weights come as a vector of the even ones of a stretch, and then one of the odd ones.
  bool splits_pairs;
  // sums[row] += the row times x.
  void (*multiply)(const WeightTile *tile, const float *x, float *sums);
  void (*decode)(const WeightTile *tile, float *to, int64_t pitch);
} Decoder;

// NULL if there is none. `stored` is the type of plain weights.
typedef const Decoder *FindDecoder(PackedForm form, DType stored);
ISA_DECLARE(FindDecoder, find_decoder);

// One matrix of an operand.
typedef struct {
  const uint8_t *at;
  const uint8_t *end; // of the whole operand: a vector may be read up to here
  int64_t stride;     // in bytes
  DType dtype;
} StoredRows;

// Its rows are N if it is transposed, and otherwise K.
typedef struct {
  const ContractionAttrs *attrs;
  const Decoder *decoder; // NULL for floats that lie along the depth and need no rounding
  StoredRows codes, scales, biases;
} PackedMatrix;

// One task's part of the product: some rows of x, times some columns of one matrix.
#define MAX_PANEL_ROWS 96
#define MAX_PANEL_SUMS (MAX_PANEL_ROWS * 256)
#define PANEL_COLUMN_UNIT 16
typedef struct {
  PackedMatrix weights;
  int64_t rows, depth, first_column, columns;
  const float *x; // in the decoder's order if the weights are transposed
  int64_t x_pitch;
} WeightPanel;

// A stretch of some stored rows, in whole blocks and groups.
typedef struct {
  int64_t first_row, rows, start, length;
} Stretch;

typedef struct {
  // Adds the product to `sums`, whose pitch is at least the columns rounded up to PANEL_COLUMN_UNIT.
  void (*multiply)(const WeightPanel *panel, float *sums, int64_t pitch);
  // To the order of a decoder that splits pairs.
  void (*split_pairs)(float *row, int64_t length);
  // In their own order, with a pitch of their length. At most 64 rows of 1,024.
  void (*decode)(const PackedMatrix *weights, Stretch stretch, float *to);
} PanelLoops;
ISA_DECLARE(const PanelLoops, panel_loops);
