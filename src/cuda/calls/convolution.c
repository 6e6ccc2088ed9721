// CONVOLUTION: the choice of tiles for convolution.cuh.
#include "cuda/calls/convolution.h"

#include "base/numbers.h"
#include "cuda/calls/cudnn/cudnn.h"
#include "cuda/calls/products/windows.h"
#include "graph/decompose.h"

#define STAGES 3
#define DEEPEST_BYTES 128     // of a tile's row
#define WARP_FILTERS 64       // the most
#define LEAST_SPLIT_TERMS 512 // fewer are not worth a second launch

typedef struct {
  int64_t m_fragments, row_warps, n_fragments, filter_warps, depth;
} Tiling;

Convolution convolution_of(const Node *call) {
  const WindowAttrs windows = window_attrs(call);
  const ConvolutionAttrs *attrs = &windows.filter;
  const Node *x = call->operands[INPUT];
  Convolution c = {.dtype = call->dtype, .images = node_dim(x, 0), .groups = attrs->groups, .phases = 1};
  c.filters = node_size(call) / c.images / shape_size((Shape){(int)windows.axes, windows.outputs}) / c.groups;
  c.channels = c.terms = node_dim(x, -1) / c.groups;
  c.rows = c.images;
  for (int i = 0; i < MAX_SPATIAL_AXES; i++) {
    int64_t own = i - (MAX_SPATIAL_AXES - windows.axes);
    Axis a = {1, 1, 1, 1, 0, 1, 1};
    if (own >= 0)
      a = (Axis){x->shape.dims[own + 1],    windows.outputs[own], windows.taps[own],
                 attrs->stride[own],        attrs->pad_low[own],  attrs->tap_dilation[own],
                 attrs->input_dilation[own]};
    int64_t period = a.spread / gcd64(a.spread, a.stride);
    c.axes[i] = a;
    c.phases *= min64(period, a.outputs);
    c.rows *= ceil_div(a.outputs, period);
    c.terms *= ceil_div(a.taps, a.spread / gcd64(a.spread, a.dilation));
  }
  return c;
}

static int64_t tile_rows(const Tiling *t) { return t->m_fragments * FRAGMENT_SIDE * t->row_warps; }
static int64_t tile_filters(const Tiling *t) { return t->n_fragments * FRAGMENT_SIDE * t->filter_warps; }

static int64_t whole_blocks(const Convolution *c, const Tiling *t) {
  return c->groups * c->phases * ceil_div(c->rows, tile_rows(t)) * ceil_div(c->filters, tile_filters(t));
}

static int64_t shared_bytes(const Convolution *c, const Tiling *t) {
  return STAGES * tile_bytes(c->dtype, tile_rows(t) + tile_filters(t), t->depth);
}

static Tiling choose_tiling(const GpuLimits *gpu, const Convolution *c) {
  Tiling t = {.m_fragments = 4, .row_warps = 4, .depth = DEEPEST_BYTES / dtype_size(c->dtype)};
  t.filter_warps = c->filters > WARP_FILTERS ? 2 : 1;
  int64_t warps_across = ceil_div(c->filters, t.filter_warps * WARP_FILTERS) * t.filter_warps;
  t.n_fragments = round_up(ceil_div(c->filters, warps_across), TILE_STEP) / FRAGMENT_SIDE;
  if (whole_blocks(c, &t) < gpu->multiprocessors) t.m_fragments = 2;
  while (t.row_warps > 1 && c->rows <= tile_rows(&t) / 2) t.row_warps /= 2;
  if (shared_bytes(c, &t) > gpu->shared_bytes_per_block / 2) t.depth /= 2;
  while (t.depth > TILE_STEP && c->terms <= t.depth / 2) t.depth /= 2;
  return t;
}

// Any other lone filter makes no product: its windows are read once, by a fused kernel.
static bool claims(const CudaDevice *device, const Node *node) {
  if (!dtype_widens_to_float32(node->dtype) || !node_size(node) || !node_size(node->operands[INPUT]) ||
      !node_size(node->operands[WEIGHTS]))
    return false;
  Convolution c = convolution_of(node);
  bool has_epilogue = ATTRS(ConvolutionAttrs, node)->epilogue;
  if (convolution_is_stencil(node) || (convolution_is_product(node) && !has_epilogue)) return false;
  // A contraction takes any epilogue.
  if (has_epilogue &&
      (is_depthwise(&c) || tma_loads_windows(device, &c) || !cudnn_wants_epilogue(device, node)))
    return false;
  // Over half of these tiles would be zeros.
  bool is_narrow = min64(c.filters, c.channels) < TILE_STEP / 2 && !is_depthwise(&c);
  if (convolution_is_mostly_padding(node) || (convolution_is_spread(node) && is_narrow)) return false;
  for (const Axis *a = c.axes; a < c.axes + MAX_SPATIAL_AXES; a++) {
    double extent = (double)a->outputs * a->stride + (double)a->taps * a->dilation + a->pad;
    if (extent > MOST_INDEX || max64(a->inputs, a->spread) > MOST_INDEX) return false;
  }
  return (c.filters > 1 || is_depthwise(&c)) &&
         max64(max64(c.rows, c.terms), c.groups * max64(c.channels, c.filters)) <= MOST_INDEX;
}

static bool accepts(const CudaDevice *device, const Node *call, int operand, const Layout *layout) {
  const Convolution c = convolution_of(call);
  if (operand == WEIGHTS && depthwise_reads_across(&c, layout)) return true;
  return operand <= WEIGHTS && (suits_tiles(layout) || cudnn_reads_in_place(device, call, operand, layout));
}

Layout with_all_spatial_axes(Context *cx, const Layout *layout) {
  enum { RANK = MAX_SPATIAL_AXES + 2 };
  int64_t *dims = NEW_ARRAY(cx, int64_t, RANK), *strides = NEW_ARRAY(cx, int64_t, RANK);
  for (int axis = 0; axis < RANK; axis++) dims[axis] = 1;
  for (int axis = 0; axis < layout->shape.rank; axis++) {
    int to = axis ? axis + RANK - layout->shape.rank : 0;
    dims[to] = layout->shape.dims[axis];
    strides[to] = layout->strides[axis];
  }
  Layout whole = *layout;
  whole.shape = (Shape){RANK, dims};
  whole.strides = strides;
  return whole;
}

static void add_array(Text *form, const char *name, const Layout *layout, int64_t row_length) {
  const Layout whole = with_all_spatial_axes(form->cx, layout);
  form_add_array(form, name, &whole, row_length);
}

Text convolution_form(const Lowering *lowering, const Convolution *c, const Layout *weights,
                      const Layout *result) {
  const Step *step = lowering->step;
  Text form = form_begin(lowering->cx, c->dtype);
  for (const Axis *a = c->axes; a < c->axes + MAX_SPATIAL_AXES; a++)
    text_printf(&form, "    typedef Axis<%d, %d, %d, %d, %d, %d, %d> Axis%d;\n", (int)a->inputs,
                (int)a->outputs, (int)a->taps, (int)a->stride, (int)a->pad, (int)a->dilation, (int)a->spread,
                (int)(a - c->axes));
  add_array(&form, "X", &step->operands[INPUT], is_depthwise(c) ? c->groups * c->channels : c->channels);
  add_array(&form, "W", weights, c->channels);
  add_array(&form, "Y", result, c->filters);
  form_add_number(&form, "IMAGES", c->images);
  form_add_number(&form, "CHANNELS", c->channels);
  form_add_number(&form, "FILTERS", c->filters);
  form_add_number(&form, "SIZE", node_size(step->call));
  return form;
}

void add_merge_of_splits(Lowering *lowering, const Text *form, Place parts) {
  const char *function = form_function(form, "add_splits<Form>");
  add_template_launch(lowering, thread_for_each("convolution.cuh", function, node_size(lowering->step->call)),
                      PLACES(parts, result_place(0)));
}

static void lower_product(Lowering *lowering, const Convolution *c) {
  const GpuLimits *gpu = &lowering->device->limits;
  const Tiling t = choose_tiling(gpu, c);
  // The gradient of the weights has few results and very many terms.
  int64_t wanted = min64(2 * gpu->multiprocessors / whole_blocks(c, &t), c->terms / LEAST_SPLIT_TERMS);
  int64_t steps = ceil_div(c->terms, t.depth), split_steps = ceil_div(steps, max64(wanted, 1));
  int64_t splits = ceil_div(steps, split_steps), size = node_size(lowering->step->call);
  TemplateLaunch launch = {.header = "convolution.cuh",
                           .blocks = whole_blocks(c, &t) * splits,
                           .threads = (int)(t.row_warps * t.filter_warps * WARP),
                           .blocks_per_multiprocessor = 2,
                           .shared_bytes = (int)shared_bytes(c, &t)};
  Text form = convolution_form(lowering, c, &lowering->step->operands[WEIGHTS], lowering->step->results);
  text_printf(&form, "    typedef %s Stored;\n", splits > 1 ? "Tiled_float32" : "Type");
  form_add_number(&form, "M_FRAGMENTS", t.m_fragments);
  form_add_number(&form, "ROW_WARPS", t.row_warps);
  form_add_number(&form, "ROW_TILES", ceil_div(c->rows, tile_rows(&t)));
  form_add_number(&form, "N_FRAGMENTS", t.n_fragments);
  form_add_number(&form, "FILTER_WARPS", t.filter_warps);
  form_add_number(&form, "FILTER_TILES", ceil_div(c->filters, tile_filters(&t)));
  form_add_number(&form, "DEPTH", t.depth);
  form_add_number(&form, "STAGES", STAGES);
  form_add_number(&form, "SPLITS", splits);
  form_add_number(&form, "SPLIT_STEPS", split_steps);
  form_add_number(&form, "SHARED_BYTES", launch.shared_bytes);
  launch.function = form_function(&form, "convolve<Form>");

  Place sums = splits > 1 ? add_workspace(lowering, splits * size * (int64_t)sizeof(float)) : result_place(0);
  add_template_launch(lowering, launch, PLACES(operand_place(INPUT), operand_place(WEIGHTS), sums));
  if (splits > 1) add_merge_of_splits(lowering, &form, sums);
}

// For an epilogue that cuDNN has no engine for after all.
static void lower_epilogue(Lowering *lowering) {
  const Node *call = lowering->step->call;
  static const char *const stages[] = {"HAS_SCALE", "HAS_BIAS", "HAS_RESIDUAL", "HAS_RELU"};
  Place places[1 + COUNT_OF(stages)] = {result_place(0)};
  Text form = form_begin(lowering->cx, call->dtype);
  for (int i = 0, operand = WEIGHTS + 1; i < (int)COUNT_OF(stages); i++) {
    bool is_present = ATTRS(ConvolutionAttrs, call)->epilogue & STAGE_SCALE << i;
    form_add_number(&form, stages[i], is_present);
    places[i + 1] = is_present ? operand_place(operand++) : NULL_PLACE;
  }
  form_add_number(&form, "SIZE", node_size(call));
  form_add_number(&form, "WIDTH", node_dim(call, -1));
  add_template_launch(
      lowering,
      thread_for_each("convolution.cuh", form_function(&form, "apply_epilogue<Form>"), node_size(call)),
      places, COUNT_OF(stages)); // the ReLU has no operand
}

static void lower(Lowering *lowering) {
  const Convolution c = convolution_of(lowering->step->call);
  bool has_epilogue = ATTRS(ConvolutionAttrs, lowering->step->call)->epilogue;
  if (is_depthwise(&c)) return lower_correlation(lowering, &c);
  if (has_epilogue && cudnn_lower_convolution_and_epilogue(lowering)) return;
  if (!cudnn_lower_convolution(lowering)) lower_product(lowering, &c);
  if (has_epilogue) lower_epilogue(lowering);
}

const CallRule convolution_rule = {claims, accepts, lower};
