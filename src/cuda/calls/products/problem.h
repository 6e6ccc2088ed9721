// All that the choice of a kernel for a contraction depends on, as plain data.
#pragma once

#include "cuda/device.h"

#define LINE_BYTES 128 // of a tile in shared memory
#define UNIT_LENGTH 32 // the numbers that a thread decodes together from a packed format

// A line is a stored row of a matrix: it runs along K if the operand is K-major, and otherwise along M or N.
typedef struct {
  PackedForm form;
  DType stored, scale_type;
  bool is_k_major, is_fixed;
  bool has_even_parts; // the lines and the matrices of each part lie at a positive stride, or all share their
                       // matrix
  int alignment, scale_alignment; // of every line, in bytes, up to VECTOR_BYTES
  int64_t line_bytes;             // from one line to the next
  int64_t matrix_bytes; // likewise, 0 if the batch shares one matrix, or -1 if no one stride will do
  double bits;          // for each number, scales included
} ProductOperand;

// A padded copy that may stand in for a misaligned operand.
typedef struct {
  ProductOperand operand;
  int64_t bytes; // 0 if there is none
} Realigned;

typedef struct {
  int64_t batch, m, n, k;
  int64_t experts; // or 0
  Grouping grouping;
  DType type; // that our kernels multiply in
  DType rounding, sums_type;
  ProductOperand x, weights;
  Realigned realigned_x, realigned_weights;
  bool can_sort;          // its rows by expert
  int64_t taps, channels; // of x as the windows of a convolution, or 0
  double x_reuse;         // how often its matrix repeats each stored number
  bool is_ragged;         // the rows that it stores are misaligned
  int cores;
  EpilogueKind kind;
  int64_t reduction_parts;                    // 0 while they are open
  double epilogue_operations, epilogue_bytes; // for each sum
  bool has_library, library_finishes;
  int64_t library_calls; // for each core
} Problem;

// Whether tiles find their part of K only as they run.
static inline bool has_ranges(const Problem *p) {
  return p->grouping == GROUPING_SEGMENTS || p->grouping == GROUPING_BLOCKS;
}

// The bytes from one matrix to the next, as in ProductOperand.
int64_t matrix_stride(const Layout *layout);

// Without the axes along which it is broadcast.
Layout without_broadcasts(const Layout *layout, int64_t *dims);
// Of the last two.
static inline int other_axis(const Layout *layout, int axis) { return 2 * layout->shape.rank - 3 - axis; }
// The one of those that lines run along. `depth_is_last` is of the shape, whatever its strides.
int line_axis(const Layout *layout, bool depth_is_last);
// A dense copy of those in its shape, with each line padded.
Layout realigned_layout(const Layout *layout, int along, int64_t *strides);

// Before fusion, with the likeliest layouts and the simplest epilogue of its kind.
void guess_problem(Problem *problem, const CudaDevice *device, const Node *contraction, int cores,
                   EpilogueKind kind);
bool is_less_aligned_than_guessed(const Node *operand, const Layout *layout);
void describe_problem(Problem *problem, const CudaDevice *device, const Step *step);
