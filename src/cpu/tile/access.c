// Loads and stores whose lanes are evenly spaced.
#include <string.h>

#include "base/numbers.h"
#include "cpu/tile/tile.h"

static int64_t term_at(const Tile *tile, const RowTerm *term, int y) {
  const char *at = view_at(&tile->views[term->slot], term->is_per_row ? y : 0, 0);
  int32_t narrow;
  int64_t wide;
  if (tile->program->kernel->index_type == DT_INT64) return memcpy(&wide, at, sizeof wide), wide;
  return memcpy(&narrow, at, sizeof narrow), narrow;
}

static int64_t track_start(const Tile *tile, const Track *track) {
  int64_t at = track->offset;
  for (int axis = tile->program->kernel->axis_count; axis--;)
    at += track->strides[axis] * tile->position[axis];
  return at;
}

// What row y adds to the start.
static inline int64_t track_row(const Tile *tile, const Track *track, int y) {
  int64_t at = y * track->row_stride;
  for (int i = 0; i < track->term_count; i++)
    at += track->terms[i].scale * term_at(tile, &track->terms[i], y);
  return at;
}

int64_t track_at(const Tile *tile, const Track *track, int y) {
  return track_start(tile, track) + track_row(tile, track, y);
}

// The least and the most that a track adds to its first value within a tile.
static int64_t reach_down(const Track *track, int lanes, int rows) {
  return min64(0, (lanes - 1) * track->lane_stride) + min64(0, (rows - 1) * track->row_stride);
}
static int64_t reach_up(const Track *track, int lanes, int rows) {
  return max64(0, (lanes - 1) * track->lane_stride) + max64(0, (rows - 1) * track->row_stride);
}

// Whether one view covers the whole tile.
static bool is_regular(const Tile *tile, const Access *access, int lanes, int rows) {
  if (access->has_row_terms && rows > 1) return false;
  for (int i = 0; i < access->guard_count; i++) {
    const Track *guard = &access->guards[i];
    int64_t first = track_at(tile, guard, 0);
    if (first + reach_down(guard, lanes, rows) < 0 || first + reach_up(guard, lanes, rows) >= guard->extent)
      return false;
  }
  return true;
}

static View array_view(const Tile *tile, const Access *access) {
  const Track *index = &access->index;
  return (View){tile->arguments[access->argument].start + track_at(tile, index, 0) * access->size,
                index->lane_stride * access->size, index->row_stride * access->size};
}

// The part of a row where the guards hold. Its first lane is this element of the array.
typedef struct {
  int first, end;
  int64_t element;
} RowPart;

static void cut_by_guard(RowPart *part, const Track *guard, int64_t at, int lanes) {
  int64_t stride = guard->lane_stride;
  if (stride < 0) at = guard->extent - 1 - at, stride = -stride; // the same guard, seen from its other end
  int64_t last = at + (lanes - 1) * stride;
  if (at >= guard->extent || last < 0) {
    part->end = 0;
    return;
  }
  if (at < 0) part->first = (int)max64(part->first, ceil_div(-at, stride));
  if (last >= guard->extent) part->end = (int)min64(part->end, ceil_div(guard->extent - at, stride));
}

static void find_rows(const Tile *tile, const Access *access, int lanes, int rows, RowPart *parts) {
  for (int y = 0; y < rows; y++) parts[y] = (RowPart){0, lanes, 0};
  for (int i = 0; i < access->guard_count; i++) {
    const Track *guard = &access->guards[i];
    int64_t start = track_start(tile, guard);
    for (int y = 0; y < rows; y++) cut_by_guard(&parts[y], guard, start + track_row(tile, guard, y), lanes);
  }
  const Track *index = &access->index;
  int64_t start = track_start(tile, index);
  for (int y = 0; y < rows; y++) {
    RowPart *part = &parts[y];
    if (part->first < part->end)
      part->element = start + track_row(tile, index, y) + part->first * index->lane_stride;
    else
      *part = (RowPart){0};
  }
}

static View part_view(const Tile *tile, const Access *access, const RowPart *part) {
  return (View){tile->arguments[access->argument].start + part->element * access->size,
                access->index.lane_stride * access->size, 0};
}

static void copy_part(const Op *op, View to, View from, const RowPart *part) {
  int lanes = part->end - part->first, size = op->access->size;
  if (to.step == size && from.step == size && !op->access->is_streamed)
    memcpy(to.at, from.at, (size_t)lanes * (size_t)size);
  else
    op->loop(&to, &from, NULL, NULL, lanes, 1);
}

// Fills the lanes outside the part, and a few within it.
static inline void fill_around(const Access *access, char *row, const RowPart *part, int lanes) {
  for (int64_t at = 0; at < part->first * access->size; at += BLOCK) memcpy(row + at, access->fill, BLOCK);
  for (int64_t at = part->end * access->size & -BLOCK; part->end < lanes && at < lanes * access->size;
       at += BLOCK)
    memcpy(row + at, access->fill, BLOCK);
}

static void load_like_rows(const Tile *tile, const Op *op, View to, int lanes, int rows) {
  RowPart part;
  find_rows(tile, op->access, lanes, 1, &part);
  for (int y = 0; y < rows; y++) fill_around(op->access, view_at(&to, 0, y), &part, lanes);
  View from = part_view(tile, op->access, &part);
  from.pitch = op->access->index.row_stride * op->access->size;
  to.at = view_at(&to, part.first, 0);
  if (part.end) op->loop(&to, &from, NULL, NULL, part.end - part.first, rows);
}

// The loop is short enough for the processor to wait for several rows at once.
static void gather_rows(const Tile *tile, const Op *op, View to, int lanes, int rows) {
  const Access *access = op->access;
  const char *start =
      tile->arguments[access->argument].start + track_start(tile, &access->index) * access->size;
  for (int y = 0; y < rows; y++)
    memcpy(view_at(&to, 0, y), start + track_row(tile, &access->index, y) * access->size,
           (size_t)lanes * (size_t)access->size);
}

static void load_rows(const Tile *tile, const Op *op, View to, int lanes, int rows) {
  RowPart parts[MAX_TILE_HEIGHT];
  find_rows(tile, op->access, lanes, rows, parts);
  for (int y = 0; y < rows; y++) {
    const RowPart *part = &parts[y];
    fill_around(op->access, view_at(&to, 0, y), part, lanes);
    if (part->end)
      copy_part(op, (View){view_at(&to, part->first, y), to.step, 0}, part_view(tile, op->access, part),
                part);
  }
}

static void store_rows(const Tile *tile, const Op *op, View from, int lanes, int rows) {
  RowPart parts[MAX_TILE_HEIGHT];
  find_rows(tile, op->access, lanes, rows, parts);
  for (int y = 0; y < rows; y++) {
    const RowPart *part = &parts[y];
    if (part->end)
      copy_part(op, part_view(tile, op->access, part), (View){view_at(&from, part->first, y), from.step, 0},
                part);
  }
}

void run_load(Tile *tile, const Op *op) {
  const Access *access = op->access;
  int lanes = tile->lanes[op->form], rows = tile->rows[op->form];
  View *out = &tile->views[op->out];
  if (!is_regular(tile, access, lanes, rows)) {
    *out = register_view(tile, op->out);
    if (!access->has_row_terms && !access->has_row_guards)
      load_like_rows(tile, op, *out, lanes, rows);
    else if (!access->guard_count && access->index.lane_stride == 1)
      gather_rows(tile, op, *out, lanes, rows);
    else
      load_rows(tile, op, *out, lanes, rows);
    return;
  }
  View from = array_view(tile, access);
  // Loops read whole blocks, which must not pass the end of the array.
  int64_t reach = max64(0, (rows - 1) * from.pitch) + round_up(lanes, BLOCK) * access->size;
  if (access->is_direct && reach <= tile->arguments[access->argument].end - from.at) {
    *out = (View){from.at, access->size, from.pitch};
    return;
  }
  *out = register_view(tile, op->out);
  op->loop(out, &from, NULL, NULL, lanes, rows);
}

void run_aim(Tile *tile, const Op *op) {
  int lanes = tile->lanes[op->form];
  bool fits = (lanes & (op->access->aimed_lanes - 1)) == 0 &&
              is_regular(tile, op->access, lanes, tile->rows[op->form]);
  View to = array_view(tile, op->access);
  if (op->access->is_streamed && ((uintptr_t)to.at | (uintptr_t)to.pitch) % CACHE_LINE) fits = false;
  tile->views[op->out] = fits ? to : register_view(tile, op->out);
}

void run_store(Tile *tile, const Op *op) {
  int lanes = tile->lanes[op->form], rows = tile->rows[op->form];
  const View *from = &tile->views[op->in[0]];
  if (op->access->aimed_lanes && from->at != register_view(tile, op->in[0]).at) return;
  if (is_regular(tile, op->access, lanes, rows)) {
    View to = array_view(tile, op->access);
    op->loop(&to, from, NULL, NULL, lanes, rows);
    return;
  }
  store_rows(tile, op, *from, lanes, rows);
}

// The addresses may lie outside the array, which does no harm.
static LineRuns runs_ahead(const Tile *tile, const Prefetch *prefetch) {
  const Access *access = prefetch->access;
  int64_t element = access->index.offset;
  for (int axis = tile->program->kernel->axis_count; axis--;)
    element += access->index.strides[axis] * tile->ahead[axis];
  int64_t byte = element * access->size + prefetch->first_run * prefetch->run_pitch;
  return (LineRuns){.run = tile->arguments[access->argument].start + byte,
                    .run_pitch = prefetch->run_pitch,
                    .run_lines = prefetch->run_lines,
                    .line = prefetch->first_line,
                    .left = prefetch->count};
}

Lookahead start_lookahead(const Tile *tile, const Prefetches *prefetches, LineRuns runs[MAX_LOOKAHEADS]) {
  Lookahead ahead = {.runs = runs, .runs_end = runs};
  FOR_EACH (prefetch, prefetches) {
    *ahead.runs_end++ = runs_ahead(tile, prefetch);
    ahead.lines += prefetch->count;
  }
  return ahead;
}
