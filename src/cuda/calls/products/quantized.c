// QUANTIZED_MATMUL of a few rows. More rows are better off dequantised and multiplied by the library.
#include <inttypes.h>

#include "base/numbers.h"
#include "base/text.h"
#include "cuda/calls.h"
#include "graph/attrs.h"

enum { MAX_X_ROWS = 8, UNIT = 32, THREADS = 128, WEIGHT_ROWS = 8 };

static const char *const type_names[DT_COUNT] = {[DT_BFLOAT16] = "QuantizedBfloat16",
                                                 [DT_FLOAT16] = "QuantizedFloat16",
                                                 [DT_FLOAT32] = "QuantizedFloat32"};

static bool claims(const CudaDevice *device, const Node *node) {
  (void)device;
  int64_t k = node_dim(node->operands[0], 1);
  return type_names[node->dtype] && node_dim(node, 0) <= MAX_X_ROWS && k > 0 && k <= INT32_MAX &&
         ATTRS(QuantizedAttrs, node)->group_size % UNIT == 0;
}

static void lower(Lowering *lowering) {
  const Node *call = lowering->step->call;
  const QuantizedAttrs *form = ATTRS(QuantizedAttrs, call);
  int64_t m = node_dim(call, 0), n = node_dim(call, 1), k = node_dim(call->operands[0], 1);
  // Rows of weights share the work on x, as far as their words and sums fit in registers.
  int64_t rows = min64(m > 2 || form->bits > 4 ? WEIGHT_ROWS / 2 : WEIGHT_ROWS, n);
  // Without this bound, the compiler takes so many registers that loading and decoding cannot overlap.
  int resident = m == 1 ? 5 : m <= 4 ? 3 : 2;
  int team = THREADS;
  while (team > 1 && 2 * team * UNIT > k) team /= 2;
  const char *function = format_string(
      lowering->cx,
      "quantized_matvec<%s, %d, %d, %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ", %d, %d>",
      type_names[call->dtype], form->bits, form->group_size, m, n, k, rows, team, THREADS);
  add_template_launch(
      lowering,
      (TemplateLaunch){.header = "quantized.cuh",
                       .function = function,
                       .blocks = ceil_div(n, rows * (THREADS / team)),
                       .threads = THREADS,
                       .blocks_per_multiprocessor = resident},
      PLACES(operand_place(0), operand_place(1), operand_place(2), operand_place(3), result_place(0)));
}

const CallRule quantized_matmul_rule = {.claims = claims, .lower = lower};
