// A convolution as a sum of products, each over a block of taps that takes bounded memory. A plain one
// multiplies the windows of its input (im2col). A transposed one multiplies each input by all taps, and adds
// the products up where they land (col2im), so it multiplies no zeros. A small filter over few channels is
// a stencil, and one that sees each input once is a single matrix product.
#include "base/numbers.h"
#include "graph/build.h"
#include "graph/decompose.h"
#include "graph/overlap_add.h"

enum {
  WINDOWS_PER_ARRAY = 4,   // a block's windows take at most this many times the largest operand or result
  SMALL_WINDOWS = 1 << 18, // or this many elements
  FUSED_CHANNELS = 2,      // a sum over so few is cheaper to work out than to store
  STENCIL_TERMS = 9,       // of a sum that is written out
  STENCIL_FILTERS = 4,     // of a group
};

typedef struct {
  Graph *g;
  const ConvolutionAttrs *attrs;
  Shape result;
  int axes; // spatial ones
  bool is_transposed;
  Node *x, *w;    // widened; unless transposed, x is padded, so that every tap reads an element of it
  int64_t places; // images times positions: of x if transposed, and otherwise of the result
  int64_t channels, filters; // of one group
} Convolution;

typedef struct {
  int64_t first[MAX_SPATIAL_AXES], count[MAX_SPATIAL_AXES];
} TapBlock;

bool convolution_is_spread(const Node *node) {
  for (int i = 0; i < node->shape.rank - 2; i++)
    if (ATTRS(ConvolutionAttrs, node)->input_dilation[i] > 1) return true;
  return false;
}

bool convolution_is_mostly_padding(const Node *node) {
  const ConvolutionAttrs *attrs = node->attrs;
  double read = 1, present = 1;
  for (int i = 0; i < node->shape.rank - 2; i++) {
    read *= (double)node_dim(node, i + 1) / (double)attrs->input_dilation[i];
    present *= (double)node_dim(node->operands[0], i + 1);
  }
  return read > 2 * present;
}

bool convolution_is_stencil(const Node *node) {
  const ConvolutionAttrs *attrs = node->attrs;
  const Node *w = node->operands[1];
  int64_t terms = node_dim(w, -1);
  for (int i = 0; i < node->shape.rank - 2; i++)
    terms *= ceil_div(node_dim(w, i + 1), attrs->input_dilation[i]);
  bool is_transposed = convolution_is_spread(node) || convolution_is_mostly_padding(node);
  return terms <= STENCIL_TERMS && node_dim(w, 0) / attrs->groups <= STENCIL_FILTERS &&
         (!is_transposed || node_dim(w, -1) <= FUSED_CHANNELS);
}

// As in the gradient of weights, which has images in the place of channels, though they are outermost in
// memory.
static bool sums_over_images(const Node *node) {
  const Node *w = node->operands[1];
  int last = w->shape.rank - 1;
  return w->prim == PRIM_TRANSPOSE && ATTRS(TransposeAttrs, w)->order[last] == 0 &&
         node_size(w) > node_dim(w, 0) * node_dim(w, last);
}

bool convolution_is_product(const Node *node) {
  const ConvolutionAttrs *attrs = node->attrs;
  const Node *x = node->operands[0], *w = node->operands[1];
  if (attrs->groups > 1 || convolution_is_spread(node) || convolution_is_mostly_padding(node)) return false;
  bool tiles_input = true; // with its windows, as one tap does, or the patches of a vision transformer
  for (int i = 0; i < node->shape.rank - 2; i++) {
    int64_t inputs = node_dim(x, i + 1), taps = node_dim(w, i + 1), outputs = node_dim(node, i + 1);
    tiles_input &= !attrs->pad_low[i] && taps * outputs == inputs &&
                   (taps == 1 || attrs->tap_dilation[i] == 1) && (outputs == 1 || attrs->stride[i] == taps);
  }
  // Storing windows that do not overlap costs less than turning both operands round.
  double windows =
      (double)node_size(node) * (double)node_size(w) / (double)node_dim(w, 0) / (double)node_dim(w, 0);
  return tiles_input || (sums_over_images(node) && node_dim(w, 0) > 1 && windows <= (double)node_size(x));
}

static Node *padded_input(const Convolution *c, Node *x) {
  const ConvolutionAttrs *a = c->attrs;
  Node *zero = build_number(c->g, x->dtype, 0);
  int64_t low[MAX_RANK] = {0}, high[MAX_RANK] = {0};
  for (int i = 0; i < c->axes; i++) {
    int64_t last =
        (c->result.dims[i + 1] - 1) * a->stride[i] + (node_dim(c->w, i + 1) - 1) * a->tap_dilation[i];
    low[i + 1] = a->pad_low[i];
    high[i + 1] = max64(0, last + 1 - a->pad_low[i] - node_dim(x, i + 1));
  }
  return build_pad(c->g, x, low, high, zero);
}

// What the block's taps read: [places, groups, taps * channels].
static Node *block_windows(const Convolution *c, const TapBlock *block) {
  int64_t steps[MAX_RANK], dims[MAX_RANK] = {c->result.dims[0]}, offset = 0, taps = 1;
  shape_row_major_strides(c->x->shape, steps);
  int64_t strides[MAX_RANK] = {steps[0]};
  int group_axis = c->axes + 1, channel_axis = 2 * c->axes + 2;
  for (int i = 0; i < c->axes; i++) {
    int tap_axis = group_axis + 1 + i;
    dims[i + 1] = c->result.dims[i + 1];
    strides[i + 1] = dims[i + 1] > 1 ? steps[i + 1] * c->attrs->stride[i] : 0;
    dims[tap_axis] = block->count[i];
    strides[tap_axis] = node_dim(c->w, i + 1) > 1 ? steps[i + 1] * c->attrs->tap_dilation[i] : 0;
    offset += block->first[i] * strides[tap_axis];
    taps *= block->count[i];
  }
  dims[group_axis] = c->attrs->groups;
  strides[group_axis] = dims[channel_axis] = c->channels;
  strides[channel_axis] = 1;
  Node *windows = build_as_strided(c->g, c->x, (Shape){channel_axis + 1, dims}, strides, offset);
  return build_reshape(c->g, windows, SHAPE(c->places, c->attrs->groups, taps * c->channels));
}

static Node *block_weights(const Convolution *c, const TapBlock *block) {
  Node *w = c->w;
  for (int i = 0; i < c->axes; i++) w = build_slice_axis(c->g, w, i + 1, block->first[i], block->count[i], 1);
  return w;
}

// The block's share of the result: [places, groups, filters].
static Node *block_product(const Convolution *c, const TapBlock *block) {
  Graph *g = c->g;
  Node *windows = block_windows(c, block);
  Node *w =
      build_reshape(g, block_weights(c, block), SHAPE(c->attrs->groups, c->filters, node_dim(windows, 2)));
  if (c->filters == 1) return build_dot(g, windows, build_swap_axes(g, w, 0, 1), 2);
  Node *product = build_matmul(g, build_swap_axes(g, windows, 0, 1), build_swap_axes(g, w, 1, 2));
  return build_swap_axes(g, product, 0, 1);
}

// The windows are those of the convolution whose gradient this is, so that both operands are read in order.
static Node *product_over_images(const Convolution *c, Node *x, Node *w) {
  Graph *g = c->g;
  int last = c->axes + 1;
  x = build_swap_axes(g, x, 0, last);
  w = build_swap_axes(g, w, 0, last);
  x = padded_input(c, x);
  int64_t steps[MAX_RANK], dims[MAX_RANK], strides[MAX_RANK];
  shape_row_major_strides(x->shape, steps);
  for (int axis = 0; axis <= last; axis++) {
    bool is_spatial = axis > 0 && axis < last;
    if (axis < last) dims[axis] = node_dim(w, axis), strides[axis] = steps[axis];
    if (axis > 0) dims[c->axes + axis] = c->result.dims[axis % last], strides[c->axes + axis] = steps[axis];
    if (!is_spatial) continue;
    strides[axis] *= dims[axis] > 1 ? c->attrs->tap_dilation[axis - 1] : 0;
    strides[c->axes + axis] *= dims[c->axes + axis] > 1 ? c->attrs->stride[axis - 1] : 0;
  }
  int64_t terms = node_size(w) / c->filters;
  x = build_reshape(g, build_as_strided(g, x, (Shape){2 * last, dims}, strides, 0), SHAPE(terms, c->places));
  Node *y = build_matmul(g, build_matrix_transpose(g, build_reshape(g, w, SHAPE(terms, c->filters))), x);
  dims[c->axes] = c->filters;
  return build_swap_axes(g, build_reshape(g, y, (Shape){last + 1, dims + c->axes}), 0, last);
}

// From [images, (position, tap)..., channels] to [images, positions..., taps..., channels].
static Node *patch_by_patch(const Convolution *c, Node *x, const Node *w) {
  int last = 2 * c->axes + 1, order[MAX_RANK] = {0};
  int64_t dims[MAX_RANK] = {node_dim(x, 0)};
  for (int i = 1; i <= c->axes; i++) {
    dims[order[i] = 2 * i - 1] = c->result.dims[i];
    dims[order[c->axes + i] = 2 * i] = node_dim(w, i);
  }
  dims[order[last] = last] = c->channels;
  return build_transpose(c->g, build_reshape(c->g, x, (Shape){last + 1, dims}), order);
}

static Node *single_product(const Convolution *c, Node *x, Node *w) {
  int64_t terms = node_size(w) / c->filters;
  if (terms > c->channels && c->places > node_dim(x, 0)) x = patch_by_patch(c, x, w);
  w = build_matrix_transpose(c->g, build_reshape(c->g, w, SHAPE(c->filters, terms)));
  return build_reshape(c->g, build_matmul(c->g, build_reshape(c->g, x, SHAPE(c->places, terms)), w),
                       c->result);
}

// [taps, channels, groups, filters], which is how a fused kernel goes through them.
static Node *filters_last(const Convolution *c, Node *w) {
  int64_t all = node_dim(w, 0), terms = node_size(w) / all;
  w = build_matrix_transpose(c->g, build_reshape(c->g, w, SHAPE(all, terms)));
  return build_reshape(c->g, w, SHAPE(terms / c->channels, c->channels, c->attrs->groups, c->filters));
}

// A term for each tap and channel, so that whatever comes before and after it fuses as if elementwise.
static Node *stencil(const Convolution *c) {
  Graph *g = c->g;
  Node *w = filters_last(c, c->w), *sum = build_number(g, w->dtype, 0);
  for (int64_t tap = 0; tap < node_dim(w, 0); tap++) {
    TapBlock block = {.count = {1, 1, 1}};
    for (int64_t i = c->axes - 1, rest = tap; i >= 0; rest /= node_dim(c->w, 1 + (int)i--))
      block.first[i] = rest % node_dim(c->w, 1 + (int)i);
    Node *x = block_windows(c, &block), *weights = build_slice_axis(g, w, 0, tap, 1, 1);
    for (int64_t channel = 0; channel < c->channels; channel++)
      sum = build_add(g, sum,
                      build_multiply(g, build_slice_axis(g, x, 2, channel, 1, 1),
                                     build_slice_axis(g, weights, 1, channel, 1, 1)));
  }
  return sum;
}

// Each input times each of the block's taps, last tap first: [groups, places, taps, filters].
static Node *tap_products(const Convolution *c, const TapBlock *block) {
  Graph *g = c->g;
  Node *w = block_weights(c, block);
  for (int i = 0; i < c->axes; i++) w = build_flip(g, w, i + 1);
  int64_t groups = c->attrs->groups, taps = node_size(w) / node_dim(w, 0) / c->channels;
  if (c->channels <= FUSED_CHANNELS) {
    Node *x = build_swap_axes(g, build_reshape(g, c->x, SHAPE(c->places, 1, groups, c->channels, 1)), 2, 3);
    return build_move_axis(g, build_squeeze(g, build_dot(g, x, filters_last(c, w), 2), axis_bit(2)), 2, 0);
  }
  Node *x = build_swap_axes(g, build_reshape(g, c->x, SHAPE(c->places, groups, c->channels)), 0, 1);
  w = build_reshape(g, w, SHAPE(groups, c->filters, taps, c->channels));
  // Filters come last in the result. Of the weights and the products, the smaller are put in that order.
  bool moves_weights = c->channels < c->places;
  if (moves_weights) w = build_swap_axes(g, w, 1, 2);
  Node *y = build_matmul(
      g, x, build_swap_axes(g, build_reshape(g, w, SHAPE(groups, taps * c->filters, c->channels)), 1, 2));
  return moves_weights
             ? y
             : build_swap_axes(g, build_reshape(g, y, SHAPE(groups, c->places, c->filters, taps)), 2, 3);
}

// The block's share of a transposed convolution's result.
static Node *block_overlap_add(const Convolution *c, const TapBlock *block) {
  Graph *g = c->g;
  const ConvolutionAttrs *a = c->attrs;
  // From [groups, images, positions..., taps..., filters] to [images, (position, tap)..., groups, filters].
  int last = 2 * c->axes + 2, order[MAX_RANK] = {1};
  int64_t dims[MAX_RANK] = {a->groups, node_dim(c->x, 0)};
  for (int i = 0; i < c->axes; i++) {
    dims[order[2 * i + 1] = 2 + i] = node_dim(c->x, i + 1);
    dims[order[2 * i + 2] = 2 + c->axes + i] = block->count[i];
  }
  dims[order[last] = last] = c->filters;
  Node *y = build_transpose(g, build_reshape(g, tap_products(c, block), (Shape){last + 1, dims}), order);
  Axes terms = 0;
  for (int i = 0; i < c->axes; i++) {
    int64_t steps[] = {a->input_dilation[i], a->tap_dilation[i]}, count = c->result.dims[i + 1];
    int64_t first = (block->first[i] + block->count[i] - 1) * a->tap_dilation[i] - a->pad_low[i];
    y = build_overlap_terms(g, y, 2 * i + 1, steps, first, (count - 1) * a->stride[i] + 1);
    y = build_slice_axis(g, y, 2 * i + 2, 0, count, a->stride[i]);
    terms |= axis_bit(2 * i + 1);
  }
  // One short sum after another is unrolled, where a single one over all their terms would not be.
  for (int i = 1; shape_size_of(y->shape, terms) <= STENCIL_TERMS && i < c->axes; i++)
    y = build_reduce(g, REDUCER_SUM, y, axis_bit(2 * i + 1));
  return build_reshape(g, build_reduce(g, REDUCER_SUM, y, terms), c->result);
}

static int64_t taps_per_block(const Convolution *c) {
  // Then each window or product has one use, so it fuses and is never stored.
  if (c->is_transposed ? c->channels <= FUSED_CHANNELS : c->filters == 1) return INT64_MAX;
  int64_t largest = max64(max64(node_size(c->x), node_size(c->w)), shape_size(c->result));
  int64_t per_tap = c->is_transposed ? node_dim(c->w, 0) : node_dim(c->x, -1);
  return max64(WINDOWS_PER_ARRAY * largest, SMALL_WINDOWS) / c->places / per_tap;
}

static Node *sum_of_blocks(const Convolution *c) {
  int64_t size[MAX_SPATIAL_AXES], room = taps_per_block(c), block_count = 1;
  for (int i = c->axes - 1; i >= 0; i--) {
    size[i] = clamp64(room, 1, node_dim(c->w, i + 1));
    room /= size[i];
    block_count *= ceil_div(node_dim(c->w, i + 1), size[i]);
  }
  Node *sum = NULL;
  for (int64_t index = 0; index < block_count; index++) {
    TapBlock block = {0};
    int64_t rest = index;
    for (int i = c->axes - 1; i >= 0; i--) {
      int64_t taps = node_dim(c->w, i + 1), along = ceil_div(taps, size[i]);
      block.first[i] = rest % along * size[i];
      block.count[i] = min64(size[i], taps - block.first[i]);
      rest /= along;
    }
    Node *product = c->is_transposed ? block_overlap_add(c, &block) : block_product(c, &block);
    sum = sum ? build_add(c->g, sum, product) : product;
  }
  return sum;
}

void decompose_convolution(Graph *g, const Node *node, Node *const *operands, Node **results) {
  if (!node_size(node) || !node_size(operands[0]) || !node_size(operands[1])) {
    results[0] = build_full(g, node->dtype, node->shape, 0);
    return;
  }
  Convolution c = {.g = g, .attrs = node->attrs, .result = node->shape, .axes = node->shape.rank - 2};
  c.is_transposed = convolution_is_spread(node) || convolution_is_mostly_padding(node);
  const Node *counted = c.is_transposed ? operands[0] : node;
  c.places = node_size(counted) / node_dim(counted, -1);
  c.channels = node_dim(operands[1], -1);
  c.filters = node_dim(node, -1) / c.attrs->groups;
  c.w = build_widened(g, operands[1]);
  if (convolution_is_product(node) && !convolution_is_stencil(node)) {
    results[0] =
        (sums_over_images(node) ? product_over_images : single_product)(&c, operands[0], operands[1]);
    return;
  }
  c.x = build_widened(g, operands[0]);
  if (!c.is_transposed) c.x = padded_input(&c, c.x);
  Node *sums = !c.is_transposed && convolution_is_stencil(node) ? stencil(&c) : sum_of_blocks(&c);
  results[0] = build_narrowed(g, build_reshape(g, sums, node->shape), node->dtype);
}
