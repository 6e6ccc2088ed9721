// Depthwise filters, with vectors along the channels. A tile of pixels first lists what each reads at each
// tap, and then sums through the channels (https://arxiv.org/abs/1907.02129).
//
// A group of G channels and filters, G a power of two, is G depthwise filters: in the one for `partner`,
// channel c adds to result c ^ partner.
#include "cpu/calls/calls.h"
#include "cpu/calls/finish_tile.h"
#include "cpu/calls/packing.h"
#include "cpu/calls/stored_floats.h"
#include "cpu/products/methods.h"
#include "cpu/products/operands.h"

#define TILE_PIXELS BLOCK_ROWS
#define NARROW_PIXELS 4
#define TILE_VECTORS 2
#define MOST_TAPS 64 // that are listed at once
#define MOST_CHANNELS 1024
#define LEAST_SHARE 32 // of channels, for a thread
#define FEW_PIXELS_TO_CHANNELS 5
#define BLOCK_SUMS 6144
#define TASKS_PER_THREAD 4

typedef struct {
  Product base;
  int threads;
  bool finishes_tiles; // in registers, with a plain epilogue
  BlockShape block;
  int64_t row_blocks, blocks, tasks;
  int64_t weights_pitch;
  int64_t sums_at; // in the workspace, after room to pack the weights
} Depthwise;

// The weights are packed as [taps, partners, channels], and a row of zeros follows for the padding.
static int64_t packed_bytes(const Depthwise *p) {
  return (p->base.c.k + 1) * p->weights_pitch * (int64_t)sizeof(float);
}

typedef struct {
  int pixels, tap_count, partners;
  int64_t weights_pitch;
  bool adds;
  int64_t channels;
  bool is_interior;          // the list has all the taps, and none in the padding
  int64_t room;              // for such a list to move along the input's row
  int64_t shift;             // bytes from the pixels that were listed to the present ones
  const char *input, *zeros; // at the block's first channel, as are the weights
  const float *weights;
  float *sums;
  BlockFinish *finish; // unless NULL, it starts at the tile's first pixel, and takes the sums
  int64_t pitch;       // from one pixel's sums to the next's
  struct {
    const float *weights;
    const char *sources[TILE_PIXELS];
  } taps[MOST_TAPS];
} Tile;

// Of `vectors` vectors of channels, of which `count` channels exist.
SIMD void sum_channels(DType dtype, int pixels, int vectors, const Tile *tile, int partner, int64_t channel,
                       int64_t count) {
  Sums sums;
  FOR_UNROLLED (int i = 0; i < pixels; i++)
    FOR_UNROLLED (int j = 0; j < vectors; j++) sums[i][j] = splat(0);
  int64_t first_weight = partner * tile->weights_pitch + channel,
          first_byte = tile->shift + channel * stored_size(dtype);
  for (int tap = 0; tap < tile->tap_count; tap++) {
    Floats weights[TILE_VECTORS];
    FOR_UNROLLED (int j = 0; j < vectors; j++)
      weights[j] = load_floats(tile->taps[tap].weights + first_weight + j * LANES);
    FOR_UNROLLED (int i = 0; i < pixels; i++) {
      const char *source = tile->taps[tap].sources[i] + first_byte;
      FOR_UNROLLED (int j = 0; j < vectors; j++)
        sums[i][j] = multiply_add(load_stored(dtype, source + j * LANES * stored_size(dtype), count),
                                  weights[j], sums[i][j]);
    }
  }
  if (tile->finish && tile->pixels == pixels)
    return finish_tile(pixels, vectors, sums, tile->finish, 0, channel);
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
}

// Lists the taps along the last axis. `input` is NULL for a row of padding.
SIMD void list_taps(const Depthwise *p, DType dtype, const char *input, int64_t output, const float *weights,
                    Tile *tile) {
  const Axis last = p->base.windows->axes[LAST_AXIS];
  int64_t bytes = last.input_stride * stored_size(dtype), place;
  for (int64_t tap = 0; tap < last.taps; tap++, weights += tile->partners * p->weights_pitch) {
    if (!input_place(&last, output, tap, &place)) continue;
    if (tile->tap_count == MOST_TAPS) {
      sum_listed(dtype, tile);
      tile->adds = true, tile->tap_count = 0, tile->is_interior = false;
    }
    const char **sources = tile->taps[tile->tap_count].sources;
    tile->taps[tile->tap_count++].weights = weights;
    bool is_within = input && place >= 0 && place + (TILE_PIXELS - 1) * last.step < last.input;
    tile->is_interior &= is_within;
    tile->room = min64(tile->room, last.input - 1 - place - (TILE_PIXELS - 1) * last.step);
    if (is_within)
      FOR_UNROLLED (int i = 0; i < TILE_PIXELS; i++) sources[i] = input + (place + i * last.step) * bytes;
    else
      for (int i = 0; i < TILE_PIXELS; i++, place += last.step)
        sources[i] = input && is_inside(&last, place) ? input + place * bytes : tile->zeros;
  }
}

// The tile's pixels are of one phase, and start at this place in the row.
static void list_tile(const Depthwise *p, DType dtype, const PixelRow *row, int64_t first, Tile *tile) {
  const Windows *w = p->base.windows;
  const float *weights = tile->weights;
  int64_t taps[MAX_SPATIAL_AXES], offset;
  tile->adds = false, tile->is_interior = true;
  tile->tap_count = 0, tile->shift = 0, tile->room = INT64_MAX;
  for (taps[0] = 0; taps[0] < w->axes[0].taps; taps[0]++)
    for (taps[1] = 0; taps[1] < w->axes[1].taps;
         taps[1]++, weights += w->axes[LAST_AXIS].taps * tile->partners * p->weights_pitch) {
      TapReach reach = find_input_row(w, row, taps, &offset);
      if (reach == TAP_MISSES) continue;
      list_taps(p, dtype, reach == TAP_HITS ? tile->input + offset * stored_size(dtype) : NULL,
                row->places[LAST_AXIS] + first, weights, tile);
    }
}

static void finish_stored(const Tile *tile) {
  ISA_NAME(finish_plainly)(tile->finish, (FloatRows){tile->sums, tile->pitch}, tile->pixels, tile->channels);
}

static void sum_row(const Depthwise *p, DType dtype, const PixelRow *row, float *sums, Tile *tile) {
  const Axis *last = &p->base.windows->axes[LAST_AXIS];
  int64_t phases = min64(last->phases, row->count);
  tile->pitch = phases * p->block.pitch;
  for (int64_t phase = 0; phase < phases; phase++) {
    int64_t first = phase;
    tile->is_interior = false;
    for (int64_t left = ceil_div(row->count - phase, phases); left; left -= tile->pixels) {
      tile->pixels =
          (int)min64(left, left > TILE_PIXELS && left <= 2 * NARROW_PIXELS ? NARROW_PIXELS : TILE_PIXELS);
      tile->sums = sums + first * p->block.pitch;
      if (!tile->is_interior || tile->room < 0) list_tile(p, dtype, row, first, tile);
      sum_listed(dtype, tile);
      if (tile->finish && tile->pixels != TILE_PIXELS && tile->pixels != NARROW_PIXELS) finish_stored(tile);
      if (tile->finish) skip_rows(tile->finish, tile->pixels);
      first += tile->pixels * phases;
      tile->room -= tile->pixels * last->step;
      tile->shift += tile->pixels * last->step * last->input_stride * stored_size(dtype);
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
  tile.partners = (int)p->base.windows->channels;
  tile.weights_pitch = p->weights_pitch;
  tile.channels = block.columns;
  tile.input = (const char *)call->operands[CONTRACTION_X] + block.column * stored_size(dtype);
  tile.weights = (run->prepacked[0] ? run->prepacked[0] : (const float *)call->workspace) + block.column;
  tile.zeros = (const char *)(tile.weights + p->base.c.k * p->weights_pitch);
  BlockFinish finish;
  tile.finish = p->finishes_tiles ? &finish : NULL;
  if (tile.finish) finish = plain_finish(p->base.epilogue.plain, run->arguments, block.row, block.column);
  PixelRow row = pixel_row_at(p->base.windows, block.row, block.rows);
  for (int64_t left = block.rows; left; left -= row.count, row = next_pixel_row(p->base.windows, row, left))
    sum_row(p, dtype, &row, sums + (block.rows - left) * p->block.pitch, &tile);
  if (!tile.finish) finish_sums(run, &block, thread);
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

static void pack(const Product *product, const Layout *layout, const void *weights, float *to) {
  const Depthwise *p = (const Depthwise *)product;
  const Contraction *c = &product->c;
  pack_across(
      &(Lines){layout->dtype, weights, c->n, c->k, stride_from_end(layout, 1), stride_from_end(layout, 2)},
      to, p->weights_pitch);
  order_by_partners(p, to);
  memset(to + c->k * p->weights_pitch, 0, (size_t)p->weights_pitch * sizeof(float));
}

static void run(const ProductRun *run) {
  const Depthwise *p = (const Depthwise *)run->product;
  const Call *call = run->call;
  if (!run->prepacked[0])
    pack(&p->base, &call->step->operands[CONTRACTION_WEIGHTS], call->operands[CONTRACTION_WEIGHTS],
         (float *)call->workspace);
  run_tasks(p->threads, p->tasks, run_task, (void *)run);
}

// Whole rows of pixels where they fit, and otherwise whole tiles.
static BlockShape block_shape(const Depthwise *p) {
  const Contraction *c = &p->base.c;
  const Axis *last = &p->base.windows->axes[LAST_AXIS];
  // Threads share out very few pixels by channels, as in the product before, so each has its input in its own
  // cache.
  int64_t parts =
      round_up(ceil_div(c->n, MOST_CHANNELS),
               c->n > FEW_PIXELS_TO_CHANNELS * c->m && c->n >= p->threads * LEAST_SHARE ? p->threads : 1);
  int64_t columns = min64(c->n, round_up(ceil_div(c->n, parts), TILE_VECTORS * LANES));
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
  p->base.prepacked_bytes = packed_bytes(p);
  p->base.prepacked_type = DT_FLOAT32;
  p->base.prepacked_partners = common.windows->channels;
  reserve(&step->workspace_bytes, 1, packed_bytes(p));
  p->sums_at =
      reserve(&step->workspace_bytes, p->threads, p->block.rows * p->block.pitch * (int64_t)sizeof(float));
  p->base.epilogue = epilogue_lower(cx, step, p->block, p->threads);
  p->finishes_tiles = p->base.epilogue.plain && common.windows->channels == 1 && c->k <= MOST_TAPS &&
                      common.windows->axes[LAST_AXIS].phases == 1 && c->n % LANES == 0;
  return &p->base;
}

const ProductMethod ISA_NAME(depthwise_method) = {.lower = lower, .run = run, .prepack = pack};
