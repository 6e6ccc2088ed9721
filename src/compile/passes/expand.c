// The rewrites that depend on the target.
#include "base/numbers.h"
#include "compile/passes/loaders.h"
#include "compile/passes/passes.h"
#include "graph/attention/build.h"
#include "graph/decompose.h"

enum { SCAN_BLOCK = 4096, COLUMN_SCAN_BLOCK = 128 };

static bool need_no_split(const Target *target, const Node *x, Axes axes) {
  int64_t length = shape_size_of(x->shape, axes);
  return length <= 1 ||
         rows_need_no_split(target, node_size(x) / length, length, reduces_columns(x->shape, axes));
}

// Rows that cannot stay on chip get their statistics in one pass, from a reducer with state.
static Node *expand_in_one_pass(Rewriter *rw, const Node *node) {
  Graph *g = rw->g;
  const RowAttrs *attrs = node->attrs;
  const Target *target = &rw->device->target;
  Node *x = node->operands[0];
  int64_t length = shape_size_of(x->shape, attrs->axes);
  int64_t held = reduces_columns(x->shape, attrs->axes) ? target->short_column : target->held_row;
  Axes columns = axes_beyond_short_runs(target, x->shape, attrs->axes);
  bool stays =
      columns ? node->prim != PRIM_VARIANCE : length <= held && need_no_split(target, x, attrs->axes);
  if (!dtype_is_float(x->dtype) || stays) return NULL;
  x = build_widened(g, x);
  Node *result;
  if (node->prim == PRIM_VARIANCE) {
    Node *squares = columns ? squares_by_columns(g, x, attrs->axes, columns)
                            : build_reduce_field(g, REDUCER_MOMENTS, 2, x, attrs->axes);
    result = build_with_number(g, PRIM_DIVIDE, squares, attrs->divisor);
  } else {
    Node *max = build_reduce_field(g, REDUCER_EXP_SUM, 0, x, attrs->axes);
    Node *sum = build_reduce_field(g, REDUCER_EXP_SUM, 1, x, attrs->axes);
    if (node->prim == PRIM_LOGSUMEXP) {
      result = build_add(g, max, build_unary(g, PRIM_LOG, sum));
    } else {
      // The reducer counts an infinite maximum as 1, where the two passes would sum a NaN.
      sum = build_add(g, sum, build_subtract(g, max, max));
      result = build_multiply(g, build_unary(g, PRIM_EXP, build_subtract(g, x, max)),
                              build_divide(g, build_number(g, x->dtype, 1), sum));
    }
  }
  return build_astype(g, result, node->dtype);
}

// With few queries to use them, keys and values in other packed forms are decoded inside the products and
// never stored.
static bool reads_packed_cache(const Rewriter *rw, const Node *node) {
  return node->prim == PRIM_ATTENTION && pass_enabled(rw->options, PASS_FUSE) &&
         !ATTRS(AttentionAttrs, node)->cache &&
         node_dim(node->operands[0], 2) <= rw->device->target.gemv_rows &&
         (is_decoded(node->operands[1]) || is_decoded(node->operands[2]));
}

static bool has_empty_operand(const Node *node) {
  for (int i = 0; i < node->operand_count; i++)
    if (node_size(node->operands[i]) == 0) return true;
  return false;
}

static bool is_claimed(const Rewriter *rw, const Node *node) {
  return !has_empty_operand(node) && !reads_packed_cache(rw, node) &&
         rw->device->backend->claims(rw->device, node);
}

Node *bundle_results(Graph *g, const Node *node, Node **results) {
  Node parts = *node;
  parts.prim = PRIM_COPY;
  parts.operand_count = node->result_count;
  parts.operands = results;
  return graph_append(g, &parts);
}

static Node *expand_composite(Rewriter *rw, const Node *node) {
  bool is_product =
      node->prim == PRIM_MATMUL || node->prim == PRIM_SEGMENTED_MATMUL || node->prim == PRIM_BLOCK_MATMUL;
  Node *contraction = is_product && !has_empty_operand(node) ? form_contraction(rw, node) : NULL;
  if (contraction) return contraction;
  Node *in_place = read_cache_in_place(rw, node);
  if (in_place) return in_place;
  if (is_claimed(rw, node))
    return node->prim == PRIM_CONVOLUTION ? contract_windows(rw, node) : keep_token_order(rw, node);
  bool has_one_pass_form =
      node->prim == PRIM_SOFTMAX || node->prim == PRIM_LOGSUMEXP || node->prim == PRIM_VARIANCE;
  Node *results[MAX_RESULTS] = {has_one_pass_form ? expand_in_one_pass(rw, node) : NULL};
  if (node->prim == PRIM_ATTENTION)
    decompose_attention_rounding(rw->g, node, node->operands, node->operands[0]->dtype, results);
  else if (!results[0])
    decompose(rw->g, node, node->operands, results);
  if (!node->result_count) return results[0];
  return bundle_results(rw->g, node, results);
}

// Too few rows to fill the device are cut in blocks; each block's scan starts from the total before it.
static Node *scan_in_blocks(Rewriter *rw, const Node *node) {
  Graph *g = rw->g;
  ScanAttrs scan = *ATTRS(ScanAttrs, node);
  Node *x = node->operands[0];
  int64_t length = node_dim(x, scan.axis);
  const Target *target = &rw->device->target;
  bool is_column = reduces_columns(x->shape, axis_bit(scan.axis));
  int64_t block = is_column ? COLUMN_SCAN_BLOCK : SCAN_BLOCK;
  if (length < 8 * block || need_no_split(target, x, axis_bit(scan.axis)) ||
      (!is_column && target->busy_scans && node_size(x) / length >= target->busy_scans))
    return NULL;
  int64_t before = shape_size_of(x->shape, axes_below(scan.axis)), after = node_size(x) / before / length;
  int64_t padded = round_up(length, block);
  x = build_reshape(g, build_widened(g, x), SHAPE(before, length, after));
  x = build_pad_axis(g, x, 1, 0, padded - length,
                     build_scalar(g, x->dtype, reducer_identity(scan.reducer, x->dtype)));
  x = build_reshape(g, x, SHAPE(before, padded / block, block, after));
  Node *starts =
      build_scan(g, scan.reducer, build_reduce(g, scan.reducer, x, axis_bit(2)), 1, scan.reverse, false);
  Node *y = build_binary(g, reducer_info[scan.reducer].combine, starts,
                         build_scan(g, scan.reducer, x, 2, scan.reverse, true));
  // Narrowed before the slice, so that the scan's kernel stores it.
  y = build_reshape(g, build_astype(g, y, node->dtype), SHAPE(before, padded, after));
  return build_reshape(g, build_slice_axis(g, y, 1, 0, length, 1), node->shape);
}

// Whether most pieces are a loop's state, which a kernel computes whole in any case and can write into place.
static bool joins_states(const Rewriter *rw, const Node *node) {
  const Node *written = rw->current;
  if (written->prim != PRIM_CONCATENATE || written->operand_count != node->operand_count) return false;
  int states = 0;
  for (int i = 0; i < written->operand_count; i++) {
    const Node *piece = written->operands[i];
    while (piece->prim == PRIM_RESHAPE) piece = piece->operands[0];
    states += node_kind(piece) == KIND_MAP && rw->consumers[piece->id] > 1;
  }
  return states >= node->operand_count - 1;
}

// A kernel for each of many small pieces would be all launches, so they are joined a kernel's worth at a
// time.
static Node *join_in_stages(Rewriter *rw, const Node *node) {
  enum { OPERATIONS_PER_PIECE = 8, RUN = MAX_FUSED_PIECES / 2 };
  int count = node->operand_count, axis = (int)ATTRS(ConcatenateAttrs, node)->axis;
  double piece_size = (double)node_size(node) / count;
  if (count <= MAX_FUSED_PIECES || joins_states(rw, node) ||
      piece_size * MAX_FUSED_PIECES * OPERATIONS_PER_PIECE > rw->device->target.launch_operations)
    return NULL;
  int64_t run_count = ceil_div(count, RUN);
  Node **runs = NEW_ARRAY(rw->g->cx, Node *, run_count);
  for (int first = 0; first < count; first += RUN)
    runs[first / RUN] =
        build_concatenate(rw->g, node->operands + first, (size_t)min64(count - first, RUN), axis);
  return build_concatenate(rw->g, runs, (size_t)run_count, axis);
}

Node *expand_for_target(Rewriter *rw, const Node *node) {
  Node *subpixel = node->prim == PRIM_CONVOLUTION ? as_subpixel_convolution(rw, node) : NULL;
  if (subpixel) return subpixel;
  Node *inverse = node->prim == PRIM_ARGSORT ? invert_permutation(rw, node) : NULL;
  if (inverse) return inverse;
  Node *split = node->prim == PRIM_MATMUL && node_size(node) ? split_terms(rw, node) : NULL;
  if (split) return split;
  if (node_kind(node) == KIND_COMPOSITE && node->prim != PRIM_DEQUANTIZE) return expand_composite(rw, node);
  switch (node->prim) {
  case PRIM_RESULT:
    return node->operands[0]->prim == PRIM_COPY ? node->operands[0]->operands[ATTRS(ResultAttrs, node)->index]
                                                : NULL;
  case PRIM_CONCATENATE: {
    Node *whole = rejoin_result(rw, node);
    return whole ? whole : join_in_stages(rw, node);
  }
  case PRIM_REDUCE: return reduce_columns_first(rw, node);
  case PRIM_SCAN: return scan_in_blocks(rw, node);
  case PRIM_SCATTER: return expand_scatter(rw, node);
  default: return NULL;
  }
}

Node *expand_dequantize(Rewriter *rw, const Node *node) {
  return node->prim == PRIM_DEQUANTIZE ? expand_composite(rw, node) : NULL;
}
