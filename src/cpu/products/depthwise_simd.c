// Depthwise filters, with vectors along the channels. A tile of pixels first lists what each reads at each
// tap, and then sums through the channels (https://arxiv.org/abs/1907.02129).
//
// A group of G channels and filters, G a power of two, is G depthwise filters: in the one for `partner`,
// channel c adds to result c ^ partner.
#include "cpu/calls/calls.h"
#include "cpu/calls/packing.h"
#include "cpu/calls/stored_floats.h"
#include "cpu/products/methods.h"
#include "cpu/products/operands.h"

#define TILE_PIXELS 6
#define NARROW_PIXELS 4
#define TILE_VECTORS 2
#define MOST_TAPS 64 // that are listed at once
#define MOST_CHANNELS 1024
#define BLOCK_SUMS 6144
#define TASKS_PER_THREAD 4

typedef struct {
  Product base;
  int threads;
  BlockShape block;
  int64_t row_blocks, blocks, tasks;
  int64_t weights_pitch;
  int64_t zeros_at, sums_at; // in the workspace, after the weights as [taps, partners, channels]
} Depthwise;

typedef struct {
  int pixels, tap_count, partners;
  int64_t weights_pitch;
  bool adds;
  int64_t channels;
  const char *input, *zeros; // at the block's first channel, as are the weights
  const float *weights;
  float *sums;
  int64_t pitch; // from one pixel's sums to the next's
  struct {
    const float *weights;
    const char *sources[TILE_PIXELS];
  } taps[MOST_TAPS];
} Tile;

// Of `vectors` vectors of channels, of which `count` channels exist.
SIMD void sum_channels(DType dtype, int pixels, int vectors, const Tile *tile, int partner, int64_t channel,
                       int64_t count) {
  Floats sums[TILE_PIXELS][TILE_VECTORS];
  FOR_UNROLLED (int i = 0; i < pixels; i++)
    FOR_UNROLLED (int j = 0; j < vectors; j++) sums[i][j] = splat(0);
  int64_t first_weight = partner * tile->weights_pitch + channel;
  for (int tap = 0; tap < tile->tap_count; tap++) {
    Floats weights[TILE_VECTORS];
    FOR_UNROLLED (int j = 0; j < vectors; j++)
      weights[j] = load_floats(tile->taps[tap].weights + first_weight + j * LANES);
    FOR_UNROLLED (int i = 0; i < pixels; i++) {
      const char *source = tile->taps[tap].sources[i] + channel * stored_size(dtype);
      FOR_UNROLLED (int j = 0; j < vectors; j++)
        sums[i][j] = multiply_add(load_stored(dtype, source + j * LANES * stored_size(dtype), count),
                                  weights[j], sums[i][j]);
    }
  }
  float *to = tile->sums + channel;
  int64_t pitch = tile->pitch, present = tile->pixels;
  bool adds = tile->adds || partner;
  FOR_UNROLLED (int i = 0; i < pixels; i++)
    FOR_UNROLLED (int j = 0; j < vectors; j++)
      if (partner) sums[i][j] = permute(sums[i][j], lane_numbers() ^ partner);
  FOR_UNROLLED (int i = 0; i < pixels; i++, to += pitch)
    FOR_UNROLLED (int j = 0; j < vectors; j++)
      if (i < present)
        store_floats(to + j * LANES, adds ? load_floats(to + j * LANES) + sums[i][j] : sums[i][j]);
}

SIMD void sum_pixels(DType dtype, int pixels, const Tile *tile, int partner) {
  int64_t channel = 0, channels = tile->channels;
  for (; channel + TILE_VECTORS * LANES <= channels; channel += TILE_VECTORS * LANES)
    sum_channels(dtype, pixels, TILE_VECTORS, tile, partner, channel, LANES);
  for (; channel < channels; channel += LANES)
    sum_channels(dtype, pixels, 1, tile, partner, channel, channels - channel);
}

static void sum_listed(DType dtype, Tile *tile) {
  if (tile->pixels > NARROW_PIXELS)
    FOR_STORED_TYPE(dtype, sum_pixels, TILE_PIXELS, tile, 0);
  else
    FOR_STORED_TYPE(dtype, sum_pixels, NARROW_PIXELS, tile, 0);
  for (int partner = 1; partner < tile->partners; partner++)
    FOR_STORED_TYPE(dtype, sum_pixels, TILE_PIXELS, tile, partner);
  tile->adds = true;
  tile->tap_count = 0;
}

// Lists the taps along the last axis. `input` is NULL for a row of padding.
SIMD void list_taps(const Depthwise *p, DType dtype, const char *input, int64_t output, const float *weights,
                    Tile *tile) {
  const Axis last = p->base.windows->axes[LAST_AXIS];
  int64_t bytes = last.input_stride * stored_size(dtype), place;
  for (int64_t tap = 0; tap < last.taps; tap++, weights += tile->partners * p->weights_pitch) {
    if (!input_place(&last, output, tap, &place)) continue;
    if (tile->tap_count == MOST_TAPS) sum_listed(dtype, tile);
    const char **sources = tile->taps[tile->tap_count].sources;
    tile->taps[tile->tap_count++].weights = weights;
    if (input && place >= 0 && place + (TILE_PIXELS - 1) * last.step < last.input)
      FOR_UNROLLED (int i = 0; i < TILE_PIXELS; i++) sources[i] = input + (place + i * last.step) * bytes;
    else
      for (int i = 0; i < TILE_PIXELS; i++, place += last.step)
        sources[i] = input && is_inside(&last, place) ? input + place * bytes : tile->zeros;
  }
}

// The tile's pixels are of one phase, and start at this place in the row.
static void sum_tile(const Depthwise *p, DType dtype, const PixelRow *row, int64_t first, Tile *tile) {
  const Windows *w = p->base.windows;
  const float *weights = tile->weights;
  int64_t taps[MAX_SPATIAL_AXES], offset;
  tile->adds = false;
  for (taps[0] = 0; taps[0] < w->axes[0].taps; taps[0]++)
    for (taps[1] = 0; taps[1] < w->axes[1].taps;
         taps[1]++, weights += w->axes[LAST_AXIS].taps * tile->partners * p->weights_pitch) {
      TapReach reach = find_input_row(w, row, taps, &offset);
      if (reach == TAP_MISSES) continue;
      list_taps(p, dtype, reach == TAP_HITS ? tile->input + offset * stored_size(dtype) : NULL,
                row->places[LAST_AXIS] + first, weights, tile);
    }
  sum_listed(dtype, tile);
}

static void sum_row(const Depthwise *p, DType dtype, const PixelRow *row, float *sums, Tile *tile) {
  int64_t phases = min64(p->base.windows->axes[LAST_AXIS].phases, row->count);
  tile->pitch = phases * p->block.pitch;
  for (int64_t phase = 0; phase < phases; phase++) {
    int64_t first = phase;
    for (int64_t left = ceil_div(row->count - phase, phases); left; left -= tile->pixels) {
      tile->pixels =
          (int)min64(left, left > TILE_PIXELS && left <= 2 * NARROW_PIXELS ? NARROW_PIXELS : TILE_PIXELS);
      tile->sums = sums + first * p->block.pitch;
      sum_tile(p, dtype, row, first, tile);
      first += tile->pixels * phases;
    }
  }
}

static void run_block(const ProductRun *run, int64_t index, int thread) {
  const Depthwise *p = (const Depthwise *)run->product;
  const Call *call = run->call;
  DType dtype = call->step->operands[CONTRACTION_X].dtype;
  float *sums = (float *)(call->workspace + p->sums_at) + thread * p->block.rows * p->block.pitch;
  SumsBlock block = {index % p->row_blocks * p->block.rows, index / p->row_blocks * p->block.columns,
                     .values = {sums}};
  block.rows = min64(p->block.rows, p->base.c.m - block.row);
  block.columns = min64(p->block.columns, p->base.c.n - block.column);
  Tile tile;
  tile.tap_count = 0;
  tile.partners = (int)p->base.windows->channels;
  tile.weights_pitch = p->weights_pitch;
  tile.channels = block.columns;
  tile.input = (const char *)call->operands[CONTRACTION_X] + block.column * stored_size(dtype);
  tile.zeros = call->workspace + p->zeros_at;
  tile.weights = (const float *)call->workspace + block.column;
  PixelRow row = pixel_row_at(p->base.windows, block.row, block.rows);
  for (int64_t left = block.rows; left; left -= row.count, row = next_pixel_row(p->base.windows, row, left))
    sum_row(p, dtype, &row, sums + (block.rows - left) * p->block.pitch, &tile);
  finish_sums(run, &block, thread);
}

static void run_task(void *argument, int64_t task, int thread) {
  const ProductRun *run = argument;
  const Depthwise *p = (const Depthwise *)run->product;
  int64_t end = part_start(p->blocks, p->tasks, task + 1);
  for (int64_t index = part_start(p->blocks, p->tasks, task); index < end; index++)
    run_block(run, index, thread);
}

// From [taps, channels of a group, filters].
static void order_by_partners(const Depthwise *p, float *weights) {
  int64_t size = p->base.windows->channels, pitch = p->weights_pitch;
  for (int64_t row = 0; size > 1 && row < p->base.c.k; row += size)
    for (int64_t first = 0; first < p->base.c.n; first += size) {
      float given[LANES][LANES], *group = weights + row * pitch + first;
      for (int64_t i = 0; i < size; i++)
        for (int64_t j = 0; j < size; j++) given[i][j] = group[i * pitch + j];
      for (int64_t partner = 0; partner < size; partner++)
        for (int64_t c = 0; c < size; c++) group[partner * pitch + c] = given[c][c ^ partner];
    }
}

static void run(const ProductRun *run) {
  const Depthwise *p = (const Depthwise *)run->product;
  const Contraction *c = &p->base.c;
  Operand w = weights_matrix(run->call, c, 0, 0);
  pack_across(&(Lines){w.dtype, w.at, c->n, c->k, w.line_stride, w.depth_stride},
              (float *)run->call->workspace, p->weights_pitch);
  order_by_partners(p, (float *)run->call->workspace);
  memset(run->call->workspace + p->zeros_at, 0, (size_t)p->block.pitch * sizeof(float));
  run_tasks(p->threads, p->tasks, run_task, (void *)run);
}

// Whole rows of pixels where they fit, and otherwise whole tiles.
static BlockShape block_shape(const Depthwise *p) {
  const Contraction *c = &p->base.c;
  const Axis *last = &p->base.windows->axes[LAST_AXIS];
  int64_t columns =
      min64(c->n, round_up(ceil_div(c->n, ceil_div(c->n, MOST_CHANNELS)), TILE_VECTORS * LANES));
  int64_t pitch = round_up(columns, LANES), rows = BLOCK_SUMS / pitch;
  int64_t unit = last->output <= 2 * rows ? last->output : TILE_PIXELS * min64(last->phases, TILE_PIXELS);
  return (BlockShape){min64(max64(rows / unit, 1) * unit, c->m), columns, pitch};
}

static const Product *lower(Context *cx, Step *step, Product common) {
  const Contraction *c = &common.c;
  Depthwise *p = NEW(cx, Depthwise);
  *p = (Depthwise){common, threads_for((double)(c->m * c->n) * (double)c->k / 4),
                   .weights_pitch = round_up(c->n, LANES)};
  p->block = block_shape(p);
  p->row_blocks = ceil_div(c->m, p->block.rows);
  p->blocks = p->row_blocks * ceil_div(c->n, p->block.columns);
  p->tasks = min64(p->blocks, TASKS_PER_THREAD * p->threads);
  reserve(&step->workspace_bytes, c->k, p->weights_pitch * (int64_t)sizeof(float));
  p->zeros_at = reserve(&step->workspace_bytes, p->block.pitch, sizeof(float));
  p->sums_at =
      reserve(&step->workspace_bytes, p->threads, p->block.rows * p->block.pitch * (int64_t)sizeof(float));
  p->base.epilogue = epilogue_lower(cx, step, p->block, p->threads);
  return &p->base;
}

const ProductMethod ISA_NAME(depthwise_method) = {.lower = lower, .run = run};
