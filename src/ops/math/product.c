// Matrix products and their kin.
#include <inttypes.h>

#include "base/numbers.h"
#include "ops/lowering.h"

// The operands "a" and "b" as matrices: a vector is a row on the left, and a column on the right.
typedef struct {
  Node *a, *b;
  bool a_is_vector, b_is_vector;
} Factors;

static Factors as_matrices(Graph *g, Node *a, Node *b) {
  if (a->shape.rank == 0 || b->shape.rank == 0 ||
      node_dim(a, -1) != node_dim(b, b->shape.rank == 1 ? -1 : -2))
    graph_fail(g, "%s and %s cannot be multiplied as matrices", node_type_text(g, a), node_type_text(g, b));
  Factors factors = {build_at_rank(g, a, 2), b, a->shape.rank == 1, b->shape.rank == 1};
  if (factors.b_is_vector) factors.b = build_expand_dims(g, b, 1);
  return factors;
}

static Factors arg_factors(const Call *call) {
  return as_matrices(call->g, arg_array(call, "a"), arg_array(call, "b"));
}

static Node *without_vector_axes(Graph *g, Factors factors, Node *product) {
  int last = product->shape.rank - 1;
  return build_squeeze(g, product,
                       (factors.a_is_vector ? axis_bit(last - 1) : 0) |
                           (factors.b_is_vector ? axis_bit(last) : 0));
}

static Node *lower_matmul(const Call *call) {
  Factors factors = arg_factors(call);
  return without_vector_axes(call->g, factors, build_matmul(call->g, factors.a, factors.b));
}

static Node *lower_addmm(const Call *call) {
  Graph *g = call->g;
  Factors factors = arg_factors(call);
  Node *c = arg_array(call, "c");
  if (factors.b_is_vector) c = build_expand_dims(g, c, c->shape.rank);
  if (factors.a_is_vector && c->shape.rank > 0) c = build_expand_dims(g, c, c->shape.rank - 1);
  // As in BLAS, a zero beta leaves c unread, NaNs and all.
  if (arg_float(call, "beta") == 0) c = build_full(g, c->dtype, c->shape, 0);
  Node *sum = build_addmm(g, c, factors.a, factors.b, arg_float(call, "alpha"), arg_float(call, "beta"));
  return without_vector_axes(g, factors, sum);
}

// The axes `summed`, in that order, after the others.
static Node *with_summed_last(Graph *g, Node *x, Ints summed) {
  Axes axes = to_axes(g, summed, x->shape.rank);
  int order[MAX_RANK], count = 0;
  for (int axis = 0; axis < x->shape.rank; axis++)
    if (!axes_have(axes, axis)) order[count++] = axis;
  for (int i = 0; i < summed.count; i++) order[count++] = to_axis(g, summed.items[i], x->shape.rank);
  return build_transpose(g, x, order);
}

static Node *contract(Graph *g, Node *a, Node *b, Ints a_axes, Ints b_axes) {
  Node *left = with_summed_last(g, a, a_axes), *right = with_summed_last(g, b, b_axes);
  int a_kept = a->shape.rank - a_axes.count, b_kept = b->shape.rank - b_axes.count;
  bool agree = a_axes.count == b_axes.count;
  for (int i = 0; agree && i < a_axes.count; i++)
    agree = node_dim(left, a_kept + i) == node_dim(right, b_kept + i);
  if (!agree)
    graph_fail(g, "the summed axes of %s and %s differ", node_type_text(g, a), node_type_text(g, b));
  Shape shape = shape_spliced(g, left->shape, a_kept, a->shape.rank, (Shape){b_kept, right->shape.dims});
  left = build_three_axes(g, left, 0, a_kept);
  right = build_swap_axes(g, build_three_axes(g, right, 0, b_kept), 1, 2);
  return build_reshape(g, build_matmul(g, left, right), shape);
}

static Node *lower_tensordot(const Call *call) {
  Graph *g = call->g;
  Node *a = arg_array(call, "a"), *b = arg_array(call, "b");
  Value axes = arg(call, "axes");
  if (value_is_sequence(axes)) {
    if (axes.list->count != 2) graph_fail(g, "'axes' must be an int, or two lists of axes");
    return contract(g, a, b, to_int_list(g, axes.list->items[0], "axes"),
                    to_int_list(g, axes.list->items[1], "axes"));
  }
  int64_t count = arg_int(call, "axes"), a_axes[MAX_RANK], b_axes[MAX_RANK];
  if (count < 0 || count > min64(a->shape.rank, b->shape.rank))
    graph_fail(g, "%s and %s cannot be summed over %" PRId64 " axes", node_type_text(g, a),
               node_type_text(g, b), count);
  for (int i = 0; i < count; i++) a_axes[i] = i - count, b_axes[i] = i;
  return contract(g, a, b, (Ints){a_axes, (int)count}, (Ints){b_axes, (int)count});
}

static Node *lower_inner(const Call *call) {
  Node *a = arg_array(call, "a"), *b = arg_array(call, "b");
  if (a->shape.rank == 0 || b->shape.rank == 0) return build_multiply(call->g, a, b);
  Ints last = {(int64_t[]){-1}, 1};
  return contract(call->g, a, b, last, last);
}

static Node *lower_outer(const Call *call) {
  Graph *g = call->g;
  Node *column = build_expand_dims(g, build_flatten(g, arg_array(call, "a")), 1);
  return build_multiply(g, column, build_flatten(g, arg_array(call, "b")));
}

static Node *lower_vecdot(const Call *call) {
  Graph *g = call->g;
  Pair in = arg_array_pair(call, "a", "b");
  int axis = arg_axis(call, "axis", in.a->shape.rank);
  if (axis >= in.b->shape.rank || node_dim(in.a, axis) != node_dim(in.b, axis))
    graph_fail(g, "%s and %s differ along axis %d", node_type_text(g, in.a), node_type_text(g, in.b), axis);
  Node *left = conjugated(g, in.a);
  return build_squeeze(g, build_sum(g, build_multiply(g, left, in.b), axis_bit(axis)), axis_bit(axis));
}

static Node *lower_kron(const Call *call) {
  Graph *g = call->g;
  Node *a = arg_array(call, "a"), *b = arg_array(call, "b");
  if (node_size(a) == 0 || node_size(b) == 0) graph_fail(g, "the arrays cannot be empty");
  a = build_at_rank(g, a, b->shape.rank);
  b = build_at_rank(g, b, a->shape.rank);
  for (int axis = 0; axis < a->shape.rank; axis++) {
    int64_t blocks = node_dim(a, axis);
    a = build_repeat(g, a, axis, node_dim(b, axis));
    b = build_tile(g, b, axis, blocks);
  }
  return build_multiply(g, a, b);
}

static Factors arg_real_factors(const Call *call) {
  Factors factors = arg_factors(call);
  DType dtype = dtype_promote(factors.a->dtype, factors.b->dtype);
  if (!dtype_is_float(dtype))
    graph_fail(call->g, "needs real floating-point numbers, not %s", dtype_name(dtype));
  factors.a = build_astype(call->g, factors.a, dtype);
  factors.b = build_astype(call->g, factors.b, dtype);
  return factors;
}

static Node *gather_matrices(const Call *call, Node *x, const char *indices) {
  if (!arg_given(call, indices)) return x;
  Graph *g = call->g;
  int batch_rank = x->shape.rank - 2;
  Node *list = build_regroup(g, x, 0, batch_rank, SHAPE(shape_size_of(x->shape, axes_below(batch_rank))));
  return build_take(g, list, arg_array(call, indices), 0);
}

static Node *lower_gather_mm(const Call *call) {
  Graph *g = call->g;
  Factors factors = arg_real_factors(call);
  Node *a = gather_matrices(call, factors.a, "lhs_indices"),
       *b = gather_matrices(call, factors.b, "rhs_indices");
  return without_vector_axes(g, factors, build_matmul(g, a, b));
}

static Node *mask_blocks(const Call *call, Node *x, const char *name, Shape batch, int64_t block) {
  Graph *g = call->g;
  Node *mask = arg_optional_array(call, name);
  if (!mask) return x;
  mask = build_at_rank(g, mask, 2);
  // Only a check: a matrix that the batch shares is masked once.
  build_broadcast(g, mask, shape_spliced(g, mask->shape, 0, mask->shape.rank - 2, batch));
  for (int back = 1; back <= 2; back++) {
    int axis = mask->shape.rank - back;
    int64_t extent = node_dim(x, -back);
    mask = build_broadcast(g, mask, shape_with(g->cx, mask->shape, axis, ceil_div(extent, block)));
    mask = build_slice_axis(g, build_repeat(g, mask, axis, block), axis, 0, extent, 1);
  }
  if (mask->dtype == DT_BOOL) return kept_where(g, mask, x);
  return build_multiply(g, x, build_astype(g, mask, x->dtype));
}

static bool has_bool_mask(const Call *call) {
  static const char *const names[] = {"mask_out", "mask_lhs", "mask_rhs"};
  for (size_t i = 0; i < COUNT_OF(names); i++)
    if (arg_given(call, names[i]) && arg_array(call, names[i])->dtype == DT_BOOL) return true;
  return false;
}

// Whether each block of a matrix of this size counts, as [..., rows, columns]. A mask of numbers only scales.
static Node *shown_blocks(const Call *call, const char *name, int64_t rows, int64_t columns) {
  Graph *g = call->g;
  Node *mask = arg_optional_array(call, name);
  mask = build_at_rank(g, mask && mask->dtype == DT_BOOL ? mask : build_number(g, DT_BOOL, 1), 2);
  return build_broadcast(
      g, mask, shape_spliced(g, mask->shape, mask->shape.rank - 2, mask->shape.rank, SHAPE(rows, columns)));
}

// For each block of the product, the range of its terms from the first that is not masked to the last.
static Node *unmasked_ranges(const Call *call, const Node *product, int64_t depth, int64_t block) {
  Graph *g = call->g;
  int64_t m = ceil_div(node_dim(product, -2), block), n = ceil_div(node_dim(product, -1), block),
          k = ceil_div(depth, block);
  Node *left = shown_blocks(call, "mask_lhs", m, k),
       *right = build_matrix_transpose(g, shown_blocks(call, "mask_rhs", k, n)),
       *out = shown_blocks(call, "mask_out", m, n);
  Node *counts = build_binary(g, PRIM_LOGICAL_AND, build_expand_dims(g, left, left->shape.rank - 1),
                              build_expand_dims(g, right, right->shape.rank - 2));
  counts = build_binary(g, PRIM_LOGICAL_AND, counts, build_expand_dims(g, out, out->shape.rank));
  int last = counts->shape.rank - 1;
  Node *starts =
      build_with_number(g, PRIM_MULTIPLY, build_astype(g, build_iota(g, k), DT_INT32), (double)block);
  Node *ends = kept_where(g, counts, build_with_number(g, PRIM_ADD, starts, (double)block));
  starts = build_select(g, counts, starts, build_number(g, DT_INT32, (double)(k * block)));
  Node *ranges = build_concatenate(g,
                                   (Node *[]){build_reduce(g, REDUCER_MIN, starts, axis_bit(last)),
                                              build_reduce(g, REDUCER_MAX, ends, axis_bit(last))},
                                   2, last);
  int rank = product->shape.rank;
  return build_broadcast(g, ranges, shape_spliced(g, product->shape, rank - 2, rank, SHAPE(m, n, 2)));
}

static Node *lower_block_masked_mm(const Call *call) {
  Graph *g = call->g;
  int64_t block = arg_int(call, "block_size");
  if (block != 32 && block != 64) graph_fail(g, "'block_size' must be 32 or 64");
  Factors factors = arg_real_factors(call);
  Shape batch = shape_of_both(g, matrix_batch(factors.a), matrix_batch(factors.b));
  Node *a = mask_blocks(call, factors.a, "mask_lhs", batch, block),
       *b = mask_blocks(call, factors.b, "mask_rhs", batch, block);
  Node *product = build_matmul(g, a, b);
  if (has_bool_mask(call) && node_size(a) && node_size(b) && node_dim(a, -1) <= INT32_MAX - block)
    product = build_block_matmul(g, a, b, unmasked_ranges(call, product, node_dim(a, -1), block), block);
  return without_vector_axes(g, factors, mask_blocks(call, product, "mask_out", batch, block));
}

static Node *lower_segmented_mm(const Call *call) {
  Graph *g = call->g;
  Factors factors = arg_real_factors(call);
  Node *segments = arg_array(call, "segments");
  if (arg_array(call, "a")->shape.rank != 2 || arg_array(call, "b")->shape.rank != 2)
    graph_fail(g, "'a' and 'b' must each be one matrix");
  if (segments->shape.rank == 0 || node_dim(segments, -1) != 2)
    graph_fail(g, "'segments' must end in an axis of 2, not be %s", node_type_text(g, segments));
  segments = build_check_index(g, segments, node_dim(factors.a, -1) + 1, false);
  return build_segmented_matmul(g, factors.a, factors.b, segments);
}

static Node *lower_einsum(const Call *call) {
  return build_einsum(call->g, arg_string(call, "subscripts"), arg_arrays(call, "operands"));
}

static const Op rows[] = {
    OP("matmul", "a, b, /", lower_matmul),
    OP("addmm", "c, a, b, /, alpha=1.0, beta=1.0", lower_addmm),
    OP("inner", "a, b, /", lower_inner),
    OP("outer", "a, b, /", lower_outer),
    OP("vecdot", "a, b, /, axis=-1", lower_vecdot),
    OP("kron", "a, b", lower_kron),
    OP("tensordot", "a, b, /, axes=2", lower_tensordot),
    OP("einsum", "subscripts: str, *operands", lower_einsum),
    OP("gather_mm", "a, b, /, lhs_indices=None, rhs_indices=None, *, sorted_indices=False", lower_gather_mm),
    OP("block_masked_mm", "a, b, /, block_size=64, mask_out=None, mask_lhs=None, mask_rhs=None",
       lower_block_masked_mm),
    OP("segmented_mm", "a, b, /, segments", lower_segmented_mm),
};

DEFINE_FAMILY(product, rows);
