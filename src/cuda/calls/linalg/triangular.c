// TRIANGULAR_SOLVE by halves: solve one, take its share off the other with a matrix product, and solve that.
#include "base/numbers.h"
#include "base/text.h"
#include "cuda/calls.h"
#include "cuda/calls/products/cublas.h"

enum { OPERAND_A, OPERAND_B };

#define BLOCK 32 // rows that a thread solves in its registers

typedef struct {
  Lowering *lowering;
  const LinalgAttrs *attrs;
  DType dtype;
  int64_t count, n, k;
} Solve;

typedef struct {
  int64_t first, count;
} RowRange;

static void add_substitution(const Solve *solve, RowRange rows) {
  const char *function =
      format_string(solve->lowering->cx, "substitute<raw_%s, %d, %d, %d>", dtype_name(solve->dtype),
                    (int)rows.count, solve->attrs->upper != 0, solve->attrs->unit_diagonal != 0);
  add_template_launch(solve->lowering, thread_for_each("triangular.cuh", function, solve->count * solve->k),
                      PLACES(operand_place(OPERAND_A), result_place(0), number_place(solve->count),
                             number_place(solve->n), number_place(solve->k), number_place(rows.first),
                             FAULT_PLACE, number_place(solve->lowering->step->fault)));
}

// Blocks start at multiples of BLOCK, so only the strides limit their alignment.
static MatrixLayout block_layout(const Solve *solve, int64_t columns) {
  return (MatrixLayout){columns, solve->n * columns,
                        .alignment = (int)gcd64(columns, BLOCK) * dtype_size(solve->dtype)};
}

static void add_update(const Solve *solve, RowRange solved, RowRange unsolved) {
  int size = dtype_size(solve->dtype);
  MatrixLayout x = block_layout(solve, solve->k);
  Place rest = place_after(result_place(0), unsolved.first * solve->k * size);
  add_product(solve->lowering,
              &(Product){{solve->count, unsolved.count, solve->k, solved.count, block_layout(solve, solve->n),
                          x, x, x, solve->dtype, .has_c = true},
                         .alpha = -1,
                         .beta = 1,
                         .a = place_after(operand_place(OPERAND_A),
                                          (unsolved.first * solve->n + solved.first) * size),
                         .b = place_after(result_place(0), solved.first * solve->k * size),
                         .c = rest,
                         .result = rest});
}

static void add_solve(const Solve *solve, RowRange rows) {
  if (rows.count <= BLOCK) {
    add_substitution(solve, rows);
    return;
  }
  RowRange top = {rows.first, round_up(rows.count / 2, BLOCK)},
           bottom = {top.first + top.count, rows.count - top.count};
  RowRange earlier = solve->attrs->upper ? bottom : top, later = solve->attrs->upper ? top : bottom;
  add_solve(solve, earlier);
  add_update(solve, earlier, later);
  add_solve(solve, later);
}

static void copy_right_side(const Running *running, void *state) {
  (void)state;
  CUDA(running->cx, cudaMemcpyAsync, place_address(running, result_place(0)),
       place_address(running, operand_place(OPERAND_B)), (size_t)node_bytes(running->step->call),
       cudaMemcpyDeviceToDevice, running->stream);
}

static void lower(Lowering *lowering) {
  const Node *call = lowering->step->call;
  int64_t n = node_dim(call, -2), k = node_dim(call, -1);
  require_real(lowering);
  add_library_call(lowering, (LibraryCall){.record = copy_right_side});
  add_solve(&(Solve){lowering, ATTRS(LinalgAttrs, call), call->dtype, node_size(call) / (n * k), n, k},
            (RowRange){0, n});
}

const CallRule triangular_solve_rule = {.lower = lower};
