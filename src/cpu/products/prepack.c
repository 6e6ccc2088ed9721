// The strips of all of a product's weights, through all the depth.
#include "cpu/calls/calls.h"
#include "cpu/products/panel.h"

#define TASK_LINES 256

typedef struct {
  const Packing *packing;
  const Contraction *c;
  const Layout *layout;
  const char *weights;
  float *to;
} Job;

int64_t distinct_matrices(const Contraction *c, const Layout *weights) {
  for (int axis = 0; axis < weights->shape.rank - 2; axis++)
    if (weights->strides[axis] && weights->shape.dims[axis] > 1)
      return weights->shape.rank == 3 ? c->batch : 0;
  return 1;
}

static void pack_part(void *argument, int64_t task, UNUSED int thread) {
  const Job *job = argument;
  const Packing *packing = job->packing;
  const Layout *layout = job->layout;
  int64_t n = job->c->n, parts = ceil_div(n, TASK_LINES), matrix = task / parts,
          line = task % parts * TASK_LINES;
  Operand weights = {layout->dtype, job->weights + matrix * layout->strides[0] * dtype_size(layout->dtype),
                     stride_from_end(layout, 1), stride_from_end(layout, 2), .rounding = DT_BOOL};
  Piece piece = {line, min64(TASK_LINES, n - line), 0, job->c->k};
  Strips strips = {job->to + (matrix * padded_lines(packing, n) + line) * packing->whole_depth,
                   packing->whole_depth, padded_lines(packing, piece.count)};
  ISA_PICK(pack_strips)(packing, &weights, piece, strips, NULL);
}

void prepack(const Packing *packing, const Contraction *c, const Layout *layout, const void *weights,
             float *to) {
  run_tasks(threads_for((double)(c->n * c->k)), distinct_matrices(c, layout) * ceil_div(c->n, TASK_LINES),
            pack_part, &(Job){packing, c, layout, weights, to});
}
