// CONVOLUTION as whichever of cuDNN's three passes suits its form: one with a spread-out input is the
// gradient of a strided convolution's input, and one with more taps than outputs the gradient of its weights.
#include <inttypes.h>

#include "base/numbers.h"
#include "base/text.h"
#include "cuda/calls/cudnn/cudnn.h"
#include "cuda/calls/cudnn/plans.h"

enum { X, W, Y, ROLES };
enum { WIDE = 256 }; // channels and filters

typedef struct {
  Place place;
  Layout layout;
} Array;

// In terms of cuDNN's forward pass from X and W to Y, which takes them row-major.
typedef struct {
  cudnnBackendDescriptorType_t kind;
  Array arrays[ROLES];
  Shape shapes[ROLES];
  int written;
  const int64_t *stride, *dilation;
  int64_t pad_low[MAX_SPATIAL_AXES];
} Pass;

static int spatial_axes(Shape shape) { return shape.rank - 2; }

static int64_t spatial_size(Shape shape) {
  return shape_size_of(shape, axes_below(shape.rank - 1) & ~axis_bit(0));
}

static Array operand(const Step *step, int index) {
  return (Array){operand_place(index), step->operands[index]};
}

static Array result(const Step *step) { return (Array){result_place(0), step->results[0]}; }

static const int64_t *ends_swapped(Context *cx, const int64_t *values, int count) {
  int64_t *swapped = COPY_ARRAY(cx, values, count);
  swapped[0] = values[count - 1];
  swapped[count - 1] = values[0];
  return swapped;
}

static Array with_ends_swapped(Context *cx, Array array) {
  Layout *layout = &array.layout;
  layout->shape.dims = ends_swapped(cx, layout->shape.dims, layout->shape.rank);
  layout->strides = ends_swapped(cx, layout->strides, layout->shape.rank);
  return array;
}

static Pass pass_over(const Step *step, cudnnBackendDescriptorType_t kind, Array x, Array w, Array y) {
  const ConvolutionAttrs *attrs = step->call->attrs;
  Pass pass = {kind, {x, w, y},     {x.layout.shape, w.layout.shape, y.layout.shape},
               Y,    attrs->stride, .dilation = attrs->tap_dilation};
  for (int i = 0; i < MAX_SPATIAL_AXES; i++) pass.pad_low[i] = attrs->pad_low[i];
  return pass;
}

static Pass weight_pass(Context *cx, const Step *step) {
  Pass pass = pass_over(step, CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                        with_ends_swapped(cx, operand(step, X)), with_ends_swapped(cx, result(step)),
                        with_ends_swapped(cx, operand(step, W)));
  pass.written = W;
  pass.stride = ATTRS(ConvolutionAttrs, step->call)->tap_dilation;
  pass.dilation = ATTRS(ConvolutionAttrs, step->call)->stride;
  return pass;
}

// [groups * O, taps..., C] seen as [groups, C, flipped taps..., O].
static Array transposed_weights(Context *cx, Array w, int64_t groups) {
  int rank = w.layout.shape.rank;
  int64_t *dims = NEW_ARRAY(cx, int64_t, rank + 1), *strides = NEW_ARRAY(cx, int64_t, rank + 1);
  w = with_ends_swapped(cx, w);
  for (int axis = 0; axis < rank; axis++) {
    dims[axis + 1] = w.layout.shape.dims[axis];
    strides[axis + 1] = w.layout.strides[axis];
  }
  for (int tap = 2; tap < rank; tap++) {
    w.place = place_after(w.place, (dims[tap] - 1) * strides[tap] * dtype_size(w.layout.dtype));
    strides[tap] = -strides[tap];
  }
  dims[0] = groups;
  dims[rank] /= groups;
  strides[0] = dims[rank] * strides[rank];
  w.layout.shape = (Shape){rank + 1, dims};
  w.layout.strides = strides;
  return w;
}

static Pass input_pass(Context *cx, const Step *step) {
  const ConvolutionAttrs *attrs = step->call->attrs;
  Shape taps = step->operands[W].shape;
  int last = taps.rank - 1;
  Pass pass = pass_over(step, CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, result(step),
                        transposed_weights(cx, operand(step, W), attrs->groups), operand(step, X));
  pass.written = X;
  pass.shapes[W] =
      shape_with(cx, shape_with(cx, taps, 0, pass.shapes[Y].dims[last]), last, taps.dims[0] / attrs->groups);
  pass.stride = attrs->input_dilation;
  for (int i = 0; i < spatial_axes(taps); i++)
    pass.pad_low[i] = (taps.dims[i + 1] - 1) * attrs->tap_dilation[i] - attrs->pad_low[i];
  return pass;
}

static bool any_above_one(const int64_t *amounts) {
  for (int i = 0; i < MAX_SPATIAL_AXES; i++)
    if (amounts[i] > 1) return true;
  return false;
}

static bool may_be_weight_gradient(const Node *call) {
  const ConvolutionAttrs *attrs = call->attrs;
  return attrs->groups == 1 && !any_above_one(attrs->input_dilation) &&
         spatial_size(call->operands[W]->shape) > spatial_size(call->shape);
}

static bool has_first_axis_innermost(const Layout *layout) {
  return layout->shape.dims[0] > 1 && layout->strides[0] == 1;
}

static bool choose_pass(Context *cx, const Step *step, Pass *pass) {
  const ConvolutionAttrs *attrs = step->call->attrs;
  if (any_above_one(attrs->input_dilation)) {
    *pass = input_pass(cx, step);
    return !any_above_one(attrs->stride);
  }
  if (may_be_weight_gradient(step->call) &&
      (has_first_axis_innermost(&step->operands[X]) || has_first_axis_innermost(&step->operands[W])))
    *pass = weight_pass(cx, step);
  else
    *pass = pass_over(step, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, operand(step, X),
                      operand(step, W), result(step));
  return true;
}

// cuDNN wants two axes at least, and derives Y's extents from the padding, which may not be negative.
static bool find_geometry(const Pass *pass, ConvolutionGeometry *g) {
  int axes = spatial_axes(pass->shapes[X]), added = axes == 1;
  *g = (ConvolutionGeometry){axes + added, .stride = {1}, .dilation = {1}};
  for (int i = 0; i < axes; i++) {
    int64_t stride = pass->stride[i], low = pass->pad_low[i];
    int64_t span = (pass->shapes[W].dims[i + 1] - 1) * pass->dilation[i] + 1;
    int64_t least = (pass->shapes[Y].dims[i + 1] - 1) * stride + span - low - pass->shapes[X].dims[i + 1];
    int64_t high = clamp64(low, least, least + stride - 1); // most engines need both sides alike
    if (low < 0 || high < 0 || pass->shapes[X].dims[i + 1] + low + high > INT32_MAX) return false;
    g->stride[i + added] = stride;
    g->dilation[i + added] = pass->dilation[i];
    g->pad_low[i + added] = low;
    g->pad_high[i + added] = high;
  }
  return true;
}

// A row-major array with its channels named second.
static Layout channels_second(Context *cx, DType dtype, Shape shape) {
  if (spatial_axes(shape) == 1) shape = shape_copy(cx, SHAPE(shape.dims[0], 1, shape.dims[1], shape.dims[2]));
  Layout layout = layout_row_major(cx, NO_BUFFER, dtype, shape);
  int64_t *dims = NEW_ARRAY(cx, int64_t, shape.rank), *strides = NEW_ARRAY(cx, int64_t, shape.rank);
  for (int axis = 0; axis < shape.rank; axis++) {
    int from = axis == 0 ? 0 : axis == 1 ? shape.rank - 1 : axis - 1;
    dims[axis] = shape.dims[from];
    strides[axis] = layout.strides[from];
  }
  layout.shape.dims = dims;
  layout.strides = strides;
  return layout;
}

static void add_packing(Lowering *lowering, Place to, Array from) {
  Shape shape = from.layout.shape;
  Text function = {.cx = lowering->cx};
  text_printf(&function, "pack<%s, %" PRId64,
              dtype_is_half(from.layout.dtype) ? "unsigned short" : "unsigned", shape_size(shape));
  for (int axis = shape.rank - 1; axis >= 0; axis--)
    text_printf(&function, ", %" PRId64 ", %" PRId64, shape.dims[axis], from.layout.strides[axis]);
  text_append(&function, ">");
  add_template_launch(lowering, thread_for_each("cudnn_pack.cuh", text_string(&function), shape_size(shape)),
                      PLACES(to, from.place));
}

// Arrays that are not row-major, which are mostly weights, go through copies.
static void add_pass(Lowering *lowering, const Pass *pass, Plans *plans, Pattern *pattern) {
  Array unfinished = {.place = NULL_PLACE};
  for (int role = 0; role < ROLES; role++) {
    Array array = pass->arrays[role];
    if (pattern_holds_packed(&array.layout)) continue;
    Place copy = add_workspace(lowering, shape_size(array.layout.shape) * dtype_size(array.layout.dtype));
    pattern->bindings.items[role == Y ? pattern->bindings.count - 1 : (size_t)role].place = copy;
    if (role == pass->written)
      unfinished =
          (Array){copy, layout_row_major(lowering->cx, NO_BUFFER, array.layout.dtype, array.layout.shape)};
    else
      add_packing(lowering, copy, array);
  }
  cudnn_add_call(lowering, plans, pattern);
  if (unfinished.place.kind != PLACE_NULL)
    add_packing(lowering, result_place(0), with_ends_swapped(lowering->cx, unfinished));
}

// Those on the zeros of a spread-out input do not count.
static double count_operations(const Node *call) {
  const ConvolutionAttrs *attrs = call->attrs;
  int64_t places = node_size(call) / node_dim(call, -1);
  double operations = 2 * (double)node_size(call->operands[W]) * (double)places;
  for (int i = 0; i < spatial_axes(call->shape); i++) operations /= (double)attrs->input_dilation[i];
  return operations;
}

bool cudnn_wants_epilogue(const CudaDevice *device, const Node *call) {
  const ConvolutionAttrs *attrs = call->attrs;
  int64_t vector = VECTOR_BYTES / dtype_size(call->dtype);
  return dtype_is_half(call->dtype) && spatial_axes(call->shape) <= 2 && attrs->groups == 1 &&
         !any_above_one(attrs->input_dilation) && !may_be_weight_gradient(call) &&
         node_dim(call, -1) % vector == 0 && node_dim(call->operands[X], -1) % vector == 0 &&
         cudnn_is_worth_trying(device, count_operations(call));
}

static TensorId add_epilogue(Pattern *p, const Step *step, TensorId y) {
  int64_t stages = ATTRS(ConvolutionAttrs, step->call)->epilogue;
  int index = W + 1;
  for (int stage = STAGE_SCALE; stage < STAGE_RELU; stage *= 2) {
    if (!(stages & stage)) continue;
    Shape shape = stage == STAGE_RESIDUAL ? step->call->shape : SHAPE(1, 1, 1, node_dim(step->call, -1));
    Layout layout = channels_second(p->cx, step->call->dtype, shape);
    y = pattern_binary(p, stage == STAGE_SCALE ? CUDNN_POINTWISE_MUL : CUDNN_POINTWISE_ADD, y,
                       pattern_array(p, &layout, operand_place(index++)));
  }
  return stages & STAGE_RELU ? pattern_unary(p, CUDNN_POINTWISE_RELU_FWD, y) : y;
}

// Without tensor cores, cuDNN's deterministic engines beat our tiles only where the product is wide.
static bool is_worth_it(const CudaDevice *device, const Node *call, const Pass *pass) {
  const Node *w = call->operands[W];
  bool is_wide = min64(node_dim(w, 0) / ATTRS(ConvolutionAttrs, call)->groups, node_dim(w, -1)) >= WIDE;
  return (dtype_is_half(call->dtype) || device->base.options.tf32 || (is_wide && pass->written != W)) &&
         cudnn_is_worth_trying(device, count_operations(call));
}

static bool lower(Lowering *lowering, bool with_epilogue) {
  Context *cx = lowering->cx;
  const Step *step = lowering->step;
  DType dtype = step->call->dtype;
  Pass pass;
  PatternOperation operation = {.precision = CUDNN_DATA_FLOAT};
  if (dtype_widened(dtype) != DT_FLOAT32 || !choose_pass(cx, step, &pass) ||
      !find_geometry(&pass, &operation.geometry) || (with_epilogue && pass.written != Y) ||
      !is_worth_it(lowering->device, step->call, &pass))
    return false;

  Pattern pattern = {.cx = cx};
  Layout layouts[ROLES];
  operation.kind = pass.kind;
  for (int role = 0; role < ROLES; role++) {
    layouts[role] = channels_second(cx, dtype, pass.shapes[role]);
    if (!pattern_can_hold(&layouts[role])) return false;
    operation.tensors[role] = role == Y ? pattern_virtual(&pattern, &layouts[Y])
                                        : pattern_array(&pattern, &layouts[role], pass.arrays[role].place);
  }
  PUSH(cx, &pattern.operations, operation);
  TensorId y = with_epilogue ? add_epilogue(&pattern, step, operation.tensors[Y]) : operation.tensors[Y];
  pattern_store(&pattern, y, &layouts[Y], pass.arrays[Y].place);
  Plans *plans = cudnn_find_plans(lowering, &pattern);
  if (plans) add_pass(lowering, &pass, plans, &pattern);
  return plans;
}

bool cudnn_lower_convolution(Lowering *lowering) { return lower(lowering, false); }
bool cudnn_lower_convolution_and_epilogue(Lowering *lowering) { return lower(lowering, true); }

// The tiled kernels cannot read such a layout, so only a trial that finds a plan is good enough.
bool cudnn_reads_in_place(const CudaDevice *device, const Node *call, int operand, const Layout *layout) {
  if (!may_be_weight_gradient(call) || !has_first_axis_innermost(layout)) return false;
  Context *cx = device->cx;
  Layout layouts[ROLES];
  for (int role = 0; role < ROLES; role++) {
    const Node *array = role == Y ? call : call->operands[role];
    layouts[role] = role == operand ? *layout : layout_row_major(cx, NO_BUFFER, array->dtype, array->shape);
  }
  Step trial = {.call = call, .operands = layouts, .results = &layouts[Y], .code = NEW(cx, Actions)};
  return lower(&(Lowering){cx, (CudaDevice *)device, .step = &trial}, false);
}
