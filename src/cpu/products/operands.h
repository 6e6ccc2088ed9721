// Where a contraction's matrices lie, and how they are stored.
#pragma once

#include "compile/contraction.h"
#include "cpu/call.h"
#include "cpu/products/quantized.h"
#include "cpu/products/windows.h"

// One matrix as lines along the depth: the rows of x, or the columns of the weights.
typedef struct {
  DType dtype; // DT_UINT8 for FP8
  const char *at;
  int64_t line_stride, depth_stride; // in elements
  DType rounding;                    // or DT_BOOL
  const PackedMatrix *packed;        // unless NULL, it takes the place of `at`
  const Windows *windows;            // unless NULL, it takes the place of the strides
  const char *end;                   // of the windows' input
} Operand;

// Whether the weights are stored in blocks or groups, rather than one by one.
static inline bool has_blocks(const ContractionAttrs *attrs) {
  return attrs->weights.format != PACKED_PLAIN && attrs->weights.format != PACKED_FP8;
}
// NULL unless one can decode these weights.
const Decoder *decoder_of(const Node *node);
// Stored rows are decoded in multiples of this many weights.
int64_t decoding_unit(const Node *node);
// Whether a decoder can read this part of the weights.
bool is_decodable(const Layout *part);

// `batch` is a matrix's row-major place in the result.
int64_t expert_of(const Call *call, const Contraction *c, int64_t batch);
Operand x_matrix(const Call *call, const Contraction *c, int64_t batch);
Operand x_windows(const Call *call, const Windows *windows, int64_t group);
// `expert` is what expert_of gives.
Operand weights_matrix(const Call *call, const Contraction *c, int core, int64_t expert);
PackedMatrix packed_matrix(const Call *call, const Contraction *c, const Decoder *decoder, int core,
                           int64_t expert);

typedef struct {
  int64_t first, end;
} Segment;
// The part of the depth that a matrix of the result sums over.
Segment segment_of(const Call *call, const Contraction *c, int64_t batch);
// For GROUPING_BLOCKS: the terms that this part of the result needs. The end may lie before the first.
Segment unmasked_range(const Call *call, const Contraction *c, int64_t batch, Segment rows, Segment columns);

static inline int64_t stride_from_end(const Layout *layout, int back) {
  return layout->strides[layout->shape.rank - back];
}
