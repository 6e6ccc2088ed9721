// CONVOLUTION as an implicit GEMM (im2col a block at a time). A task gathers the patches of a few output
// pixels, a slice of the filter at a time, so its workspace is small whatever the sizes. Depthwise filters
// run along the channels instead.
#include "cpu/calls/block_product.h"
#include "cpu/calls/packing.h"
#include "cpu/calls/patches.h"
#include "cpu/calls/stored_floats.h"
#include "cpu/convert.h"
#include "graph/decompose.h"

#define MOST_FILTERS 512 // to a task
#define MOST_DEPTH 256   // of a slice
#define LEAST_DEPTH 32   // of a slice that is a single tap
#define MOST_TAPS 9      // of a depthwise filter, whose sums stay in registers for so long

typedef struct {
  Geometry geometry;
  bool is_spread;                          // then a slice is at most one tap, so that taps can be skipped
  bool is_depthwise;                       // then it counts as one group
  int64_t groups, filters, padded_filters; // the last two within a group
  int64_t depth, slice_depth;              // the elements of a filter
  int threads;
  int64_t task_pixels, pixel_parts, filter_parts;
  int64_t scratch_at, scratch_bytes, patches_at, sums_at; // the packed weights come first
} Convolution;

// A task's outputs.
typedef struct {
  Pixels pixels;
  int64_t group, first_filter, width; // `width` filters, padded to whole vectors
  float *patches, *sums;
} Tile;

// An odd number of cache lines, so that the rows of a tile fall in different sets of the cache.
static int64_t patch_pitch(const Convolution *c) { return round_up(c->slice_depth, 32) + 16; }

// The packed weights are panels of [depth, BLOCK_COLUMNS filters]; the last of a group may be narrower.
static int64_t panel_width(const Convolution *c, int64_t filter) {
  return min64(BLOCK_COLUMNS, c->padded_filters - filter);
}

static float *panel_at(const Call *call, int64_t group, int64_t filter, int64_t depth) {
  const Convolution *c = call->state;
  return (float *)call->workspace + (group * c->padded_filters + filter) * c->depth +
         depth * panel_width(c, filter);
}

static void pack_weights(void *argument, int64_t task, __attribute__((unused)) int thread) {
  const Call *call = argument;
  const Convolution *c = call->state;
  DType dtype = c->geometry.dtype;
  int64_t slices = ceil_div(c->depth, MOST_DEPTH), panels = ceil_div(c->padded_filters, BLOCK_COLUMNS);
  int64_t first = task % slices * MOST_DEPTH, filter = task / slices % panels * BLOCK_COLUMNS,
          group = task / slices / panels;
  int64_t depth = min64(MOST_DEPTH, c->depth - first), width = panel_width(c, filter);
  int64_t at = (group * c->filters + filter) * c->depth + first;
  Lines filters = {.dtype = dtype,
                   .at = (const char *)call->operands[1] + at * dtype_size(dtype),
                   .count = min64(width, c->filters - filter),
                   .depth = depth,
                   .line_stride = c->depth,
                   .depth_stride = 1};
  pack_across(&filters, panel_at(call, group, filter, first), width);
}

static void sum_products(const Call *call, const Tile *tile) {
  const Convolution *c = call->state;
  const Geometry *g = &c->geometry;
  const char *input = (const char *)call->operands[0] + tile->group * g->channels * dtype_size(g->dtype);
  for (int64_t first = 0; first < c->depth; first += c->slice_depth) {
    int64_t depth = min64(c->slice_depth, c->depth - first);
    if (!gather_patches(g, input, &tile->pixels, first, depth, tile->patches, patch_pitch(c))) continue;
    for (int64_t column = 0; column < tile->width; column += BLOCK_COLUMNS) {
      int64_t filter = tile->first_filter + column, width = panel_width(c, filter);
      multiply_blocks(&(BlockProduct){.rows = tile->pixels.count,
                                      .columns = width,
                                      .depth = depth,
                                      .a = tile->patches,
                                      .a_row_stride = patch_pitch(c),
                                      .a_column_stride = 1,
                                      .b = panel_at(call, tile->group, filter, first),
                                      .b_pitch = width,
                                      .c = tile->sums + column,
                                      .c_pitch = tile->width,
                                      .adds = true});
    }
  }
}

// What one pixel reads at some taps, from the tile's first channel on.
typedef struct {
  int count;
  int64_t taps[MOST_TAPS];
  const char *sources[MOST_TAPS];
} Window;

// Adds to the sums of `vectors` vectors of channels, of which `count` channels exist.
SIMD void add_window(DType dtype, int vectors, const Window *window, int64_t column, int64_t count,
                     const float *panel, int64_t pitch, float *to) {
  Floats sums[BLOCK_VECTORS];
  FOR_UNROLLED (int j = 0; j < vectors; j++) sums[j] = load_floats(to + j * LANES);
  for (int i = 0; i < window->count; i++)
    FOR_UNROLLED (int j = 0; j < vectors; j++) {
      Floats x = load_stored(dtype, window->sources[i] + (column + j * LANES) * stored_size(dtype), count);
      sums[j] = multiply_add(x, load_floats(panel + window->taps[i] * pitch + j * LANES), sums[j]);
    }
  FOR_UNROLLED (int j = 0; j < vectors; j++) store_floats(to + j * LANES, sums[j]);
}

SIMD void add_pixel(DType dtype, const Call *call, const Tile *tile, const Window *window, float *sums) {
  const Convolution *c = call->state;
  for (int64_t column = 0; column < tile->width; column += BLOCK_COLUMNS) {
    int64_t filter = tile->first_filter + column, left = c->filters - filter, width = panel_width(c, filter);
    const float *panel = panel_at(call, 0, filter, 0);
    if (left >= BLOCK_COLUMNS)
      add_window(dtype, BLOCK_VECTORS, window, column, LANES, panel, BLOCK_COLUMNS, sums + column);
    else
      for (int64_t j = 0; j < width; j += LANES)
        add_window(dtype, 1, window, column + j, left - j, panel + j, width, sums + column + j);
  }
}

static void sum_depthwise(const Call *call, const Tile *tile) {
  const Convolution *c = call->state;
  DType dtype = c->geometry.dtype;
  const char *padding = memset(tile->patches, 0, (size_t)tile->width * sizeof(float));
  const char *input = (const char *)call->operands[0] + tile->first_filter * stored_size(dtype);
  Runs runs[MOST_TAPS];
  for (int64_t tap = 0; tap < c->depth;) {
    Window window = {0};
    for (; tap < c->depth && window.count < MOST_TAPS; tap++)
      if (find_runs(&c->geometry, &tile->pixels, tap, &runs[window.count])) window.taps[window.count++] = tap;
    for (int pixel = 0; pixel < tile->pixels.count; pixel++) {
      for (int i = 0; i < window.count; i++)
        window.sources[i] = runs[i].firsts[pixel] < runs[i].ends[pixel]
                                ? input + runs[i].sources[pixel] * stored_size(dtype)
                                : padding;
      FOR_STORED_TYPE(dtype, add_pixel, call, tile, &window, tile->sums + pixel * tile->width);
    }
  }
}

static void store_sums(const Call *call, const Tile *tile) {
  const Convolution *c = call->state;
  int64_t count = min64(tile->width, c->filters - tile->first_filter);
  for (int i = 0; i < tile->pixels.count; i++) {
    int64_t at = (tile->pixels.targets[i] * c->groups + tile->group) * c->filters + tile->first_filter;
    const float *sums = tile->sums + i * tile->width;
    if (c->geometry.dtype != DT_FLOAT32)
      narrow_row(c->geometry.dtype, (uint16_t *)call->results[0] + at, 1, sums, count);
    else
      for (int64_t j = 0; j < count; j += LANES)
        store_some_floats((float *)call->results[0] + at + j, load_floats(sums + j), (int)(count - j));
  }
}

static int64_t first_filter_of(const Convolution *c, int64_t part) {
  return min64(part_start(ceil_div(c->padded_filters, BLOCK_COLUMNS), c->filter_parts, part) * BLOCK_COLUMNS,
               c->padded_filters);
}

static void convolve(void *argument, int64_t task, int thread) {
  const Call *call = argument;
  const Convolution *c = call->state;
  char *scratch = call->workspace + c->scratch_at + thread * c->scratch_bytes;
  int64_t part = task % c->filter_parts, place = task / c->filter_parts / c->groups;
  Tile tile;
  tile.group = task / c->filter_parts % c->groups;
  tile.first_filter = first_filter_of(c, part);
  tile.width = first_filter_of(c, part + 1) - tile.first_filter;
  tile.patches = (float *)(scratch + c->patches_at);
  tile.sums = (float *)(scratch + c->sums_at);
  find_pixels(&c->geometry, place % c->geometry.phases, place / c->geometry.phases * c->task_pixels,
              c->task_pixels, &tile.pixels);
  memset(tile.sums, 0, (size_t)(tile.pixels.count * tile.width) * sizeof(float));
  (c->is_depthwise ? sum_depthwise : sum_products)(call, &tile);
  store_sums(call, &tile);
}

static void choose_parts(Convolution *c) {
  const Geometry *g = &c->geometry;
  c->threads = threads_for((double)(g->phase_pixels * g->phases) * (double)(c->groups * c->padded_filters) *
                           (double)c->depth / 4);
  int64_t unit = c->is_spread ? g->run_length : c->depth;
  c->slice_depth = min64(round_up(ceil_div(unit, ceil_div(unit, MOST_DEPTH)), LANES), unit);

  int64_t most = c->is_depthwise ? clamp64(4096 / c->padded_filters, 8, MOST_PIXELS) : MOST_PIXELS;
  c->pixel_parts = ceil_div(g->phase_pixels, most);
  c->task_pixels = min64(most, round_up(ceil_div(g->phase_pixels, c->pixel_parts), BLOCK_ROWS));
  c->filter_parts =
      clamp64(ceil_div(2 * c->threads - 1, c->pixel_parts * g->phases * c->groups),
              ceil_div(c->padded_filters, MOST_FILTERS), ceil_div(c->padded_filters, BLOCK_COLUMNS));
}

static bool is_depthwise(const Node *node) {
  int64_t groups = ATTRS(ConvolutionAttrs, node)->groups;
  return groups > 1 && groups == node_dim(node, -1) && node_dim(node->operands[1], -1) == 1;
}

static const void *lower_convolution(Context *cx, Step *step) {
  const Layout *weights = &step->operands[1];
  int64_t groups = ATTRS(ConvolutionAttrs, step->call)->groups, filters = layout_dim(weights, 0);
  Convolution *c = NEW(cx, Convolution);
  c->is_depthwise = is_depthwise(step->call);
  c->is_spread = convolution_is_spread(step->call);
  c->geometry = describe_geometry(step, c->is_depthwise);
  c->groups = c->is_depthwise ? 1 : groups;
  c->filters = filters / c->groups;
  c->padded_filters = round_up(c->filters, LANES);
  c->depth = shape_size(weights->shape) / filters;
  choose_parts(c);

  int64_t width = first_filter_of(c, 1);
  c->patches_at =
      reserve(&c->scratch_bytes, c->is_depthwise ? width : c->task_pixels * patch_pitch(c), sizeof(float));
  c->sums_at = reserve(&c->scratch_bytes, c->task_pixels * width, sizeof(float));
  reserve(&step->workspace_bytes, c->groups * c->padded_filters, c->depth * (int64_t)sizeof(float));
  c->scratch_at = reserve(&step->workspace_bytes, c->threads, c->scratch_bytes);
  return c;
}

static void run_convolution(const Call *call) {
  const Convolution *c = call->state;
  int64_t panels = c->groups * ceil_div(c->padded_filters, BLOCK_COLUMNS);
  run_tasks(c->threads, panels * ceil_div(c->depth, MOST_DEPTH), pack_weights, (void *)call);
  run_tasks(c->threads, c->pixel_parts * c->geometry.phases * c->groups * c->filter_parts, convolve,
            (void *)call);
}

// The decomposition runs its vectors along the pixels or the taps, and packs no weights. It is the faster
// where filters leave most lanes idle, as on images of one channel, or pixels are few, as in a gradient of
// weights.
static bool is_better_decomposed(const Node *node) {
  enum {
    SMALL_WORK = 1 << 20,
    FEW_GROUPS = 6,
    FEW_CHANNELS = 8,
    FEW_PIXELS = 32,
    FEW_WEIGHTS = 64,
    FEW_FILTERS = 16
  };
  const ConvolutionAttrs *attrs = node->attrs;
  const Node *w = node->operands[1];
  int64_t filters = node_dim(w, 0), channels = node_dim(w, -1), pixels = node_size(node) / filters;
  if (convolution_is_mostly_padding(node)) return true;
  if (convolution_is_spread(node))
    return !is_depthwise(node) && (channels < LEAST_DEPTH || filters / attrs->groups < FEW_FILTERS);
  if ((double)pixels * (double)node_size(w) < SMALL_WORK) return false;
  if (filters != attrs->groups)
    return attrs->groups == 1 && (pixels <= FEW_PIXELS || node_size(w) <= FEW_WEIGHTS);
  bool sums_are_long = node_size(w) / filters > pixels;
  return sums_are_long || (channels == 1 ? filters <= FEW_GROUPS : channels <= FEW_CHANNELS);
}

static bool claims_convolution(const Node *node) {
  return dtype_widens_to_float32(node->dtype) && node_size(node->operands[1]) > 0 &&
         !ATTRS(ConvolutionAttrs, node)->epilogue && !is_better_decomposed(node);
}

static bool accepts_operand(__attribute__((unused)) const Node *node, int operand, const Layout *layout) {
  if (operand == 1) return layout_is_row_major(layout);
  return layout_dim(layout, -1) == 1 || layout->strides[layout->shape.rank - 1] == 1;
}

const CallRule ISA_NAME(convolution_rule) = {.claims = claims_convolution,
                                             .accepts = accepts_operand,
                                             .lower = lower_convolution,
                                             .run = run_convolution};
