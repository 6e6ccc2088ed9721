// What both back ends need to know of a step whose call is a CONTRACTION.
//
// Such a step has up to MAX_CORES cores: products that differ only in their weights. Its operands are those
// of each core in turn, and it has no results. Instead its kernel, the epilogue, loads each core's sums from
// an argument that is no buffer, as a row-major array [batch, M, N] of the call's type; a back end may give
// them unrounded. The epilogue visits every sum once, and each of its axes lies within one of those three.
#pragma once

#include "compile/plan.h"

#define MAX_CORES 4
#define MAX_CONTRACTION_OPERANDS (MAX_PACKED_PARTS + 3)

static inline BufferId sums_of_core(int core) { return NO_BUFFER - 1 - core; }
// Or -1 for an ordinary buffer.
static inline int core_of_sums(BufferId buffer) { return buffer < NO_BUFFER ? NO_BUFFER - 1 - buffer : -1; }

typedef enum {
  EPILOGUE_POINTWISE,
  EPILOGUE_REDUCES_N, // one sweep over all of N, and stores for each of the other positions alone
  EPILOGUE_REDUCES_M,
} EpilogueKind;

typedef struct {
  const ContractionAttrs *attrs;
  int64_t batch, m, n, k;
  int part_count;
  int groups, x_places; // which operands the experts or the bounds are, and the places in x; 0 if absent
} Contraction;
enum { CONTRACTION_X, CONTRACTION_WEIGHTS };

Contraction contraction_of(const Node *node);
// The bounds of GROUPING_BLOCKS must lie densely for each matrix.
bool is_block_bounds(const Node *node, int operand);
bool has_dense_blocks(const Layout *bounds);
// Of a CONVOLUTION, or of the CONTRACTION that it has become.
WindowAttrs window_attrs(const Node *node);
static inline int step_cores(const Step *step) { return step->operand_count / step->call->operand_count; }
static inline bool is_contraction(const Step *step) {
  return step->call && step->call->prim == PRIM_CONTRACTION;
}

// Any load of sums: they all have one index.
const Instr *epilogue_sums(const Kernel *k);
EpilogueKind epilogue_kind(const Step *step);

// An array that an epilogue reads or writes beside the sums, by their three axes. Strides count elements.
typedef struct {
  int argument;
  DType dtype;
  int64_t offset, batch_stride, row_stride, column_stride;
  double factor; // of an addend
} EpilogueMatrix;

// result = alpha * sums + the addends times their factors, with one rounding: what BLAS can do.
typedef struct {
  double alpha;
  int addend_count;
  EpilogueMatrix addends[2], result;
} LinearEpilogue;

// False if the step's epilogue is anything else.
bool epilogue_is_linear(const Step *step, LinearEpilogue *linear);
