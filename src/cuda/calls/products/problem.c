#include "cuda/calls/products/problem.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "cuda/calls/products/library.h"
#include "cuda/calls/products/windows.h"
#include "graph/packed/formats.h"

#define MOST_SORTED_EXPERTS 8192 // their counts fit in shared memory

int64_t matrix_stride(const Layout *layout) {
  int64_t stride = 0, count = 1;
  for (int axis = layout->shape.rank - 3; axis >= 0; count *= layout->shape.dims[axis--]) {
    if (layout->shape.dims[axis] == 1) continue;
    if (count == 1) stride = layout->strides[axis];
    if (layout->strides[axis] != stride * count || stride < 0) return -1;
  }
  return stride * dtype_size(layout->dtype);
}

Layout without_broadcasts(const Layout *layout, int64_t *dims) {
  Layout distinct = *layout;
  for (int axis = 0; axis < layout->shape.rank; axis++)
    dims[axis] = axis < layout->shape.rank - 2 && !layout->strides[axis] ? 1 : layout->shape.dims[axis];
  distinct.shape.dims = dims;
  return distinct;
}

int line_axis(const Layout *layout, bool depth_is_last) {
  int depth_axis = layout->shape.rank - (depth_is_last ? 1 : 2);
  return layout->strides[depth_axis] == 1 ? depth_axis : other_axis(layout, depth_axis);
}

Layout realigned_layout(const Layout *layout, int along, int64_t *strides) {
  int across = other_axis(layout, along);
  strides[along] = 1;
  strides[across] = round_up(layout->shape.dims[along], LINE_BYTES / dtype_size(layout->dtype));
  int64_t stride = strides[across] * layout->shape.dims[across];
  for (int axis = layout->shape.rank - 3; axis >= 0; axis--) {
    strides[axis] = layout->strides[axis] ? stride : 0;
    if (strides[axis]) stride *= layout->shape.dims[axis];
  }
  return (Layout){NO_BUFFER, layout->dtype, layout->shape, .strides = strides};
}

static int line_alignment(const Layout *layout, int along) {
  int64_t size = dtype_size(layout->dtype), alignment = gcd64(VECTOR_BYTES, layout->offset * size);
  for (int axis = 0; axis < layout->shape.rank; axis++)
    if (axis != along && layout->shape.dims[axis] > 1)
      alignment = gcd64(alignment, layout->strides[axis] * size);
  return (int)alignment;
}

static void describe_lines(ProductOperand *operand, const Layout *layout, bool depth_is_last) {
  int last = layout->shape.rank - 1, size = dtype_size(layout->dtype),
      depth_axis = depth_is_last ? last : last - 1;
  bool is_packed = packed_info[operand->form.format].block_length > 1 || operand->form.bits;
  int along = is_packed ? last : line_axis(layout, depth_is_last);
  operand->stored = layout->dtype;
  operand->is_k_major = along == depth_axis;
  operand->is_fixed = layout->is_fixed;
  operand->alignment = line_alignment(layout, along);
  operand->line_bytes = layout->strides[other_axis(layout, along)] * size;
  operand->matrix_bytes = matrix_stride(layout);
  operand->has_even_parts = operand->matrix_bytes >= 0 && operand->line_bytes > 0;
}

static double bits_of(const ProductOperand *operand) {
  const PackedInfo *info = &packed_info[operand->form.format];
  if (info->block_length) return 8.0 * info->block_bytes / info->block_length;
  if (!operand->form.bits) return 8 * dtype_size(operand->stored);
  return operand->form.bits +
         8.0 * (info->part_count - 1) * dtype_size(operand->scale_type) / operand->form.group_size;
}

static int64_t span_of(const Layout *layout) {
  int64_t span = 1;
  for (int axis = 0; axis < layout->shape.rank; axis++) {
    if (layout->strides[axis] < 0 && layout->shape.dims[axis] > 1) return INT64_MAX;
    span += layout->strides[axis] * (layout->shape.dims[axis] - 1);
  }
  return span;
}

static void describe_realigned(Realigned *realigned, const Problem *p, const ProductOperand *operand,
                               const Layout *layout, bool depth_is_last) {
  int along = line_axis(layout, depth_is_last);
  bool is_misaligned = operand->alignment < VECTOR_BYTES ||
                       (operand->is_k_major && p->k * dtype_size(layout->dtype) % VECTOR_BYTES);
  if (!is_misaligned || layout->dtype != p->type || !dtype_is_half(p->type) || layout->strides[along] != 1)
    return;
  int64_t dims[MAX_RANK], strides[MAX_RANK];
  Layout distinct = without_broadcasts(layout, dims), copy = realigned_layout(layout, along, strides);
  if (matrix_stride(&distinct) < 0 || span_of(&copy) > UINT32_MAX) return;
  memcpy(&realigned->operand, operand, sizeof *operand);
  describe_lines(&realigned->operand, &copy, depth_is_last);
  realigned->bytes = shape_size(distinct.shape) / dims[along] * realigned->operand.line_bytes;
}

static void describe_windows(Problem *p, const Node *node) {
  const Convolution c = convolution_of(node);
  p->taps = window_taps(&c), p->channels = c.channels;
  p->k = p->taps * tap_depth(&c);
  p->x_reuse = fmax((double)p->m * (double)p->k / (double)node_size(node->operands[CONTRACTION_X]), 1);
  p->x.is_k_major = true;
  p->x.line_bytes = p->x.alignment = VECTOR_BYTES;
  p->x.matrix_bytes = 0;
}

// Its bytes are a key, so the padding is cleared and fields are set one by one.
static void describe_cores(Problem *p, const CudaDevice *device, const Node *node, const Layout *operands) {
  Contraction c = contraction_of(node);
  memset(p, 0, sizeof *p);
  p->batch = c.batch, p->m = c.m, p->n = c.n, p->k = c.k;
  p->grouping = c.attrs->grouping;
  p->experts = p->grouping == GROUPING_EXPERTS ? node_dim(node->operands[CONTRACTION_WEIGHTS], 0) : 0;
  p->type = has_tensor_cores(device, c.attrs->operand_type) ? c.attrs->operand_type
                                                            : dtype_widened(c.attrs->operand_type);
  p->rounding = c.attrs->rounding == DT_BOOL ? DT_FLOAT32 : c.attrs->rounding;
  p->sums_type = node->dtype;
  p->x.form.format = c.attrs->x_format;
  p->weights.form = c.attrs->weights;
  if (c.part_count > 1) p->weights.scale_type = node->operands[CONTRACTION_WEIGHTS + 1]->dtype;
  describe_lines(&p->x, &operands[CONTRACTION_X], true);
  describe_lines(&p->weights, &operands[CONTRACTION_WEIGHTS], c.attrs->is_transposed);
  p->weights.scale_alignment = VECTOR_BYTES;
  p->x.bits = bits_of(&p->x);
  p->weights.bits = bits_of(&p->weights);
  p->x_reuse = 1;
  p->is_ragged = p->n % EPILOGUE_RUN;
  if (c.attrs->windows.axes) return describe_windows(p, node);
  p->can_sort = p->experts && p->experts <= MOST_SORTED_EXPERTS && p->x.is_k_major &&
                span_of(&operands[CONTRACTION_X]) <= UINT32_MAX && c.batch * c.m <= MOST_INDEX;
  if (p->grouping != GROUPING_SEGMENTS)
    describe_realigned(&p->realigned_x, p, &p->x, &operands[CONTRACTION_X], true);
  p->has_library = library_takes(device, node);
  p->library_calls =
      p->has_library ? library_calls(&operands[CONTRACTION_X], &operands[CONTRACTION_WEIGHTS]) : 1;
}

// Misaligned parts need wider slabs, and so decide which tactics fit.
static void describe_parts(Problem *problem, const Node *call, const Layout *operands, int count) {
  for (int i = 0; i < count; i++) {
    const Layout *layout = &operands[i];
    int part = i % call->operand_count - CONTRACTION_WEIGHTS;
    if (part < 0 || part >= packed_info[problem->weights.form.format].part_count) continue;
    problem->weights.is_fixed &= layout->is_fixed;
    problem->weights.has_even_parts &=
        !part || (layout->strides[layout->shape.rank - 2] > 0 &&
                  (problem->weights.matrix_bytes ? matrix_stride(layout) > 0 : !matrix_stride(layout)));
    if (part == 0)
      problem->weights.alignment =
          (int)gcd64(problem->weights.alignment, layout->offset * dtype_size(layout->dtype));
    else
      problem->weights.scale_alignment =
          (int)gcd64(problem->weights.scale_alignment, line_alignment(layout, layout->shape.rank - 1));
  }
  if (problem->grouping == GROUPING_NONE && !problem->taps)
    describe_realigned(&problem->realigned_weights, problem, &problem->weights,
                       &operands[CONTRACTION_WEIGHTS], ATTRS(ContractionAttrs, call)->is_transposed);
}

// A transposed array is read where it lies.
static Layout likely_layout(const Node *operand, int64_t *strides) {
  int last = operand->shape.rank - 1;
  shape_row_major_strides(operand->shape, strides);
  if (operand->prim == PRIM_TRANSPOSE && ATTRS(TransposeAttrs, operand)->order[last - 1] == last)
    strides[last - 1] = 1, strides[last] = node_dim(operand, -2);
  return (Layout){NO_BUFFER, operand->dtype, operand->shape, .strides = strides};
}

static int alignment_as_laid(const Layout *layout) {
  int last = layout->shape.rank - 1;
  return line_alignment(layout, layout->strides[last] == 1 ? last : last - 1);
}

bool is_less_aligned_than_guessed(const Node *operand, const Layout *layout) {
  int64_t strides[MAX_RANK];
  Layout likely = likely_layout(operand, strides);
  return alignment_as_laid(layout) < alignment_as_laid(&likely);
}

void guess_problem(Problem *problem, const CudaDevice *device, const Node *contraction, int cores,
                   EpilogueKind kind) {
  int64_t strides[CONTRACTION_WEIGHTS + MAX_PACKED_PARTS][MAX_RANK];
  Layout operands[CONTRACTION_WEIGHTS + MAX_PACKED_PARTS] = {0};
  int count = CONTRACTION_WEIGHTS + contraction_of(contraction).part_count;
  for (int i = 0; i <= CONTRACTION_WEIGHTS || i < count; i++)
    operands[i] = likely_layout(contraction->operands[i], strides[i]);
  describe_cores(problem, device, contraction, operands);
  describe_parts(problem, contraction, operands, count);
  problem->cores = cores;
  problem->kind = kind;
  problem->library_finishes = cores == 1 && kind == EPILOGUE_POINTWISE;
  problem->epilogue_operations = 2;
  problem->epilogue_bytes = kind == EPILOGUE_POINTWISE ? dtype_size(contraction->dtype) : 0;
}

// Whether the store does not suit vectors along N. Rows of an odd length do only if they are padded, and are
// one axis, whose last vector the kernel then cuts short.
static bool is_ragged_store(const Kernel *k, const Instr *store, int64_t n) {
  const int64_t *places = epilogue_sums(k)->index.strides;
  bool runs_along = false, is_misaligned = store->index.offset % EPILOGUE_RUN, is_odd = n % EPILOGUE_RUN;
  for (int axis = 0; axis < k->axis_count; axis++)
    if (places[axis] == 1)
      runs_along = store->index.strides[axis] == 1 && (!is_odd || k->extents[axis] == n);
    else
      is_misaligned |=
          store->index.strides[axis] % EPILOGUE_RUN && (is_odd || places[axis] % EPILOGUE_RUN == 0);
  return is_odd ? !runs_along || is_misaligned : runs_along && is_misaligned;
}

static void weigh_epilogue(Problem *problem, const Kernel *k) {
  Axes all = epilogue_sums(k)->varies;
  problem->is_ragged &= problem->kind != EPILOGUE_POINTWISE;
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++) {
    if ((instr->varies & all) != all && instr->kind != INSTR_REDUCE) continue;
    if (instr->kind == INSTR_REDUCE) problem->epilogue_operations += instr->reducer <= REDUCER_MAX ? 1 : 8;
    if (instr->kind == INSTR_STORE) problem->is_ragged |= is_ragged_store(k, instr, problem->n);
    if (instr->kind == INSTR_NARROW) problem->epilogue_operations++;
    if (instr->kind == INSTR_MAP)
      problem->epilogue_operations +=
          (double)max64(prim_info[instr->prim].cost / (instr->accuracy >= ACCURACY_RELAXED ? 2 : 1), 1);
    if (instr_has_argument(instr) && core_of_sums(k->arguments[instr->argument].buffer) < 0)
      problem->epilogue_bytes += dtype_size(instr->stored);
  }
}

void describe_problem(Problem *problem, const CudaDevice *device, const Step *step) {
  describe_cores(problem, device, step->call, step->operands);
  problem->cores = step_cores(step);
  describe_parts(problem, step->call, step->operands, step->operand_count);
  problem->kind = epilogue_kind(step);
  problem->reduction_parts = step->kernel->is_split ? step->kernel->extents[0] : 1;
  problem->library_finishes = problem->has_library && library_finishes(step);
  weigh_epilogue(problem, step->kernel);
}
