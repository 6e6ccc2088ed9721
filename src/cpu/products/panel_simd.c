// The packed product, a GEMM after Goto's (https://doi.org/10.1145/1356052.1356053): one operand is copied a
// block at a time, and the other streams past it.
#include "cpu/calls/stored_floats.h"
#include "cpu/products/panel_loaders.h"

// Scattered rows that are read at most this many times are not worth a copy.
#define FEW_LINES 12

// A slice of a panel's depth.
typedef struct {
  const Packing *packing;
  const Panel *panel;
  float *workspace;
  Piece streamed, packed;
  bool is_first, is_last;
  int64_t width;             // the packed lines, in whole vectors
  Lines in_place[MAX_CORES]; // with no address unless they need no strips
  bool sums_in_destination;
  const PlainEpilogue *plain; // unless NULL, the tiles of the last pass run it
} Pass;

static bool is_packed_already(const Pass *pass, const Operand *operand) {
  return operand->dtype == DT_FLOAT32 && !needs_loading(operand) && operand->line_stride == 1 &&
         pass->packed.count == pass->width && !pass->packing->dots &&
         (abs64(operand->depth_stride) <= BLOCK_COLUMNS || pass->streamed.count <= FEW_LINES);
}

// The block's strips, and where its depth starts in them.
static Strips strips_of(const Pass *pass, int core, int64_t *first) {
  const Packing *packing = pass->packing;
  const float *all = pass->panel->prepacked[core];
  *first = all ? words_of(packing, pass->packed.first) : 0;
  if (all)
    return (Strips){(float *)all + pass->packed.line * packing->whole_depth, packing->whole_depth,
                    pass->width};
  return (Strips){pass->workspace + packing->packed_at[core], words_of(packing, pass->packed.depth),
                  pass->width};
}

static void pack_block(Pass *pass, const Operand *operand, int core) {
  int64_t first;
  if (pass->panel->prepacked[core]) return;
  if (is_packed_already(pass, operand))
    pass->in_place[core] = stored_lines(operand, pass->packed);
  else
    ISA_NAME(pack_strips)
  (pass->packing, operand, pass->packed, strips_of(pass, core, &first),
   pass->workspace + pass->packing->loaded_at);
}

static void stage_floats(const Lines *lines, bool is_copy, float *staged, BlockProduct *product) {
  product->a = staged;
  product->a_row_stride = product->a_column_stride = 1;
  if (lines->dtype == DT_FLOAT32 && (is_copy || lines->depth_stride == 1)) {
    product->a = lines->at;
    product->a_row_stride = lines->line_stride;
    product->a_column_stride = lines->depth_stride;
  } else if (lines->depth_stride != 1) {
    product->a_column_stride = round_up(lines->count, LANES);
    pack_across(lines, staged, product->a_column_stride);
  } else {
    product->a_row_stride = round_up(lines->depth, LANES);
    pack_along(lines, staged, product->a_row_stride);
  }
}

static void stage_words(const Pass *pass, const Lines *lines, float *staged, BlockProduct *product) {
  const DotProduct *dots = pass->packing->dots;
  bool is_whole = lines->dtype == dots->dtype && lines->depth_stride == 1 &&
                  lines->depth == product->depth * dots->terms && lines->line_stride % dots->terms == 0;
  product->a = is_whole ? (const void *)lines->at : staged;
  product->a_row_stride = is_whole ? lines->line_stride / dots->terms : odd_lines(4 * product->depth) / 4;
  product->a_column_stride = 1;
  if (!is_whole) pack_words_along(lines, staged, product->a_row_stride);
}

// Sets the product's left operand, which is a copy unless the lines are rows of the right words already.
static void stage_group(const Pass *pass, const Operand *operand, Piece group, BlockProduct *product) {
  const Packing *packing = pass->packing;
  float *loaded = pass->workspace + packing->loaded_at, *staged = pass->workspace + packing->staged_at;
  Lines lines = load_piece(packing, operand, group, loaded);
  if (packing->dots)
    stage_words(pass, &lines, staged, product);
  else
    stage_floats(&lines, lines.at == (const char *)loaded, staged, product);
}

// The streamed lines that come after this group.
static ByteRows next_group(const Pass *pass, const Operand *operand, Piece group) {
  if (!pass->packing->prefetches) return (ByteRows){0};
  const Piece *all = &pass->streamed;
  Piece next = {group.line + group.count, 0, group.first, group.depth};
  if (next.line == all->line + all->count && !pass->is_last)
    next = (Piece){all->line, 0, group.first + group.depth, group.depth};
  next.count = min64(pass->packing->group_lines, all->line + all->count - next.line);
  int64_t size = dtype_size(operand->dtype);
  return (ByteRows){stored_lines(operand, next).at, next.count, next.depth * size,
                    operand->line_stride * size};
}

// Where a core sums the group that starts at this line of the panel.
static float *sums_of_group(const Pass *pass, int core, int64_t line) {
  const Destination *to = &pass->panel->to[core];
  if (pass->sums_in_destination) return (float *)to->at + line * to->pitch;
  return pass->workspace + pass->packing->sums_at[core] +
         (pass->is_first && pass->is_last ? 0 : line * pass->packing->width);
}

// From this word of the block's depth. Each strip prefetches its share of `ahead`, or else the next strip if
// that has to come from memory.
static void multiply_strips(const Pass *pass, int core, int64_t word, BlockProduct *product, float *sums,
                            ByteRows ahead) {
  const Packing *packing = pass->packing;
  const Lines *in_place = &pass->in_place[core];
  int64_t first, lines = packing->strip_lines,
                 share = ahead.rows ? ceil_div(ahead.rows * lines, pass->width) : 0;
  Strips strips = strips_of(pass, core, &first);
  first += word;
  for (int64_t column = 0; column < pass->width; column += lines) {
    product->columns = min64(lines, pass->width - column);
    product->b_pitch = in_place->at ? in_place->depth_stride : product->columns;
    product->b =
        (in_place->at ? in_place->at + 4 * column : (const char *)(strips.at + column * strips.depth)) +
        4 * first * product->b_pitch;
    product->c = sums + column;
    product->first_column = column;
    product->ahead = (ByteRows){ahead.at, min64(share, ahead.rows), ahead.row_bytes, ahead.pitch};
    ahead.at += product->ahead.rows * ahead.pitch;
    ahead.rows -= product->ahead.rows;
    if (pass->panel->prepacked[core] && !share) {
      int64_t next = column + lines < pass->width ? column + lines : 0,
              width = min64(lines, pass->width - next);
      const float *at = strips.at + next * strips.depth + (next ? first : first + product->depth) * width;
      product->ahead = (ByteRows){(const char *)at, 1, 4 * product->depth * width, 0};
    }
    (packing->dots ? packing->dots->multiply : multiply_blocks)(product);
  }
}

SIMD void store_rows(DType dtype, const Destination *to, const SumsBlock *block, const float *sums,
                     int64_t pitch) {
  int64_t size = stored_size(dtype), to_pitch = to->pitch * size, columns = block->columns;
  char *at = to->at + block->row * to_pitch + block->column * size;
  for (int64_t rows = block->rows; rows; rows--, sums += pitch, at += to_pitch)
    for (int64_t x = 0; x < columns; x += LANES) {
      prefetch(at + ROWS_AHEAD * to_pitch + x * size);
      store_stored(dtype, at + x * size, load_floats(sums + x), columns - x);
    }
}

static void finish_group(const Pass *pass, int64_t line, int64_t count) {
  const Panel *panel = pass->panel;
  const Packing *packing = pass->packing;
  SumsBlock block = packing->is_swapped ? (SumsBlock){0, line, panel->rows, count, .part = panel->part}
                                        : (SumsBlock){line, 0, count, panel->columns, .part = panel->part};
  for (int core = 0; core < panel->cores; core++) {
    float *sums = sums_of_group(pass, core, line), *turned = pass->workspace + packing->turned_at[core];
    if (packing->is_swapped)
      transpose_block(turned, packing->group_lines, sums, packing->width, count, panel->rows);
    block.values[core] = packing->is_swapped ? turned : sums;
    if (panel->to->at)
      FOR_STORED_TYPE(panel->to->dtype, store_rows, &panel->to[core], &block, block.values[core],
                      packing->is_swapped ? packing->group_lines : packing->width);
  }
  if (panel->to->at) return;
  block.row += panel->batch * panel->run->product->c.m + panel->row;
  block.column += panel->column;
  finish_sums(panel->run, &block, panel->thread);
}

static void multiply_lines(const Pass *pass, Piece group, int64_t line, BlockProduct *product) {
  const Panel *panel = pass->panel;
  bool is_swapped = pass->packing->is_swapped;
  for (int core = 0; core < panel->cores; core++) {
    const Operand *streamed = is_swapped ? &panel->weights[core] : &panel->x;
    bool is_new = is_swapped || core == 0;
    if (is_new) stage_group(pass, streamed, group, product);
    multiply_strips(pass, is_swapped ? 0 : core, 0, product, sums_of_group(pass, core, line),
                    is_new ? next_group(pass, streamed, group) : (ByteRows){0});
  }
}

SIMD void widen_listed(DType dtype, ListedRow *listed, BlockProduct *product, float *staged) {
  int64_t depth = product->depth, pitch = round_up(depth, LANES);
  for (int64_t i = 0; i < product->rows; i++) {
    const char *from = (const char *)product->a + listed[i].a_offset * stored_size(dtype);
    for (int64_t k = 0; k < depth; k += LANES)
      store_floats(staged + i * pitch + k, load_stored(dtype, from + k * stored_size(dtype), depth - k));
    listed[i].a_offset = i * pitch;
  }
  product->a = staged;
}

// A direct convolution: each tap multiplies the pixels that it finds in the input, where they lie.
static void multiply_taps(const Pass *pass, Piece group, int64_t line, const BlockProduct *whole) {
  BlockProduct product = *whole;
  const Operand *x = &pass->panel->x;
  for (int64_t row = 0; pass->is_first && row < group.count; row++)
    memset(sums_of_group(pass, 0, line) + row * product.c_pitch, 0, (size_t)pass->width * sizeof(float));
  ListedRow listed[MOST_GROUP_LINES];
  PixelRow pixels = pixel_row_at(x->windows, group.line, group.count);
  product.listed = listed;
  product.adds = true;
  product.a_column_stride = 1;
  for (int64_t done = 0, channels = x->windows->channels; done < group.depth; done += product.depth) {
    int64_t channel = (group.first + done) % channels;
    product.depth = min64(channels - channel, group.depth - done);
    product.rows = list_tap(x->windows, pixels, group.count, (group.first + done) / channels, listed);
    product.a = x->at + channel * stored_size(x->dtype);
    if (!product.rows) continue;
    if (x->dtype != DT_FLOAT32)
      FOR_STORED_TYPE(x->dtype, widen_listed, listed, &product, pass->workspace + pass->packing->staged_at);
    multiply_strips(pass, 0, done, &product, sums_of_group(pass, 0, line), (ByteRows){0});
  }
}

static void multiply_group(const Pass *pass, int64_t line, int64_t count) {
  const Packing *packing = pass->packing;
  Piece group = {pass->streamed.line + line, count, pass->streamed.first, pass->streamed.depth};
  BlockProduct product = {.rows = count,
                          .depth = words_of(packing, group.depth),
                          .c_pitch = pass->sums_in_destination ? pass->panel->to->pitch : packing->width,
                          .adds = !pass->is_first};
  BlockFinish finish;
  if (pass->plain && pass->is_last) {
    const Panel *panel = pass->panel;
    finish = plain_finish(pass->plain, panel->run->arguments,
                          panel->batch * panel->run->product->c.m + panel->row + line, panel->column);
    product.finish = &finish;
  }
  if (packing->is_direct)
    multiply_taps(pass, group, line, &product);
  else
    multiply_lines(pass, group, line, &product);
  if (pass->is_last && !pass->sums_in_destination && !pass->plain) finish_group(pass, line, count);
}

SIMD Piece piece_of(const Panel *panel, bool is_of_x, int64_t done, int64_t depth) {
  return (Piece){is_of_x ? panel->row : panel->column, is_of_x ? panel->rows : panel->columns,
                 panel->first + done, depth};
}

// A last group of a few lines would leave the tiles short, so it shares with the one before.
static int64_t group_size(const Packing *packing, int64_t left) {
  int64_t most = packing->group_lines;
  return left <= most ? left : left < most + most / 2 ? round_up(left / 2, packing->row_unit) : most;
}

// An empty depth takes one pass too, which gives zeros.
void ISA_NAME(packed_product)(const Packing *packing, const Panel *panel, float *workspace) {
  Pass pass; // clearing it would show in a batch of tiny matrices
  pass.packing = packing;
  pass.panel = panel;
  pass.workspace = workspace;
  pass.is_last = false;
  pass.width = padded_lines(packing, packing->is_swapped ? panel->rows : panel->columns);
  pass.sums_in_destination =
      !packing->is_swapped && panel->to->at && panel->to->dtype == DT_FLOAT32 && panel->columns == pass.width;
  bool finishes_tiles = !packing->is_swapped && !packing->is_direct && !packing->dots && !panel->to->at &&
                        panel->columns == pass.width;
  pass.plain = finishes_tiles ? panel->run->product->epilogue.plain : NULL;
  for (int64_t done = 0; !pass.is_last; done += packing->block_depth) {
    int64_t depth = min64(packing->block_depth, panel->depth - done);
    pass.is_first = done == 0;
    pass.is_last = done + depth == panel->depth;
    pass.packed = piece_of(panel, packing->is_swapped, done, depth);
    pass.streamed = piece_of(panel, !packing->is_swapped, done, depth);
    for (int core = 0; core < MAX_CORES; core++) pass.in_place[core].at = NULL;
    for (int core = 0; core < (packing->is_swapped ? 1 : panel->cores); core++)
      pack_block(&pass, packing->is_swapped ? &panel->x : &panel->weights[core], core);
    for (int64_t line = 0, count; line < pass.streamed.count; line += count) {
      count = group_size(packing, pass.streamed.count - line);
      multiply_group(&pass, line, count);
    }
  }
}
