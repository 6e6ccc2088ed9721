#include "cpu/tile/tiling.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "cpu/tile/emit.h"

// The values that are alive at once should fit in the first-level cache.
#define REGISTER_BYTES (32 << 10)
#define MIN_TILE_LANES 256
#define MAX_TILE_LANES 4096
// This also bounds how many terms a float32 sum takes before it joins its float64 total.
#define MAX_WIDTH 4096
#define MAX_STREAMS 16

// Rough costs in cycles.
#define OP_CYCLES 32.0 // starting a loop
#define ROW_CYCLES 2.0 // starting one of its rows

#define SPILL_CYCLES 0.7     // more, for each doubling of the registers past the first-level cache
#define TRANSPOSE_CYCLES 6.0 // a block that is transposed in vectors
#define PERMUTE_CYCLES 1.0   // one step of picking a block out of a short stride
#define COPY_CYCLES 8.0      // a block that goes through a register
#define LANE_CYCLES 1.5      // an element that moves alone
#define JUMP_CYCLES 8.0      // starting a new run of addresses
#define COLD_LINE_CYCLES 8.0 // in a large array, a line that is read before the processor has seen the run
#define COLD_LINES 16
#define TILE_CYCLES 60.0 // moving to the next tile
#define FOLD_CYCLES 14.0 // joining a vector's lanes, or a block of sums to their states

typedef struct {
  const Kernel *kernel;
  int threads;
  int tile_lanes; // the most for which the registers fit
  bool has_scan, may_be_one_chain, may_cut;
  Tiling best;
  double best_time;
} Search;

#define MAX_STUDIED_INSTRS 4096

// Whether the instruction can be a link, or reads an array where it lies, or is too small to matter.
static bool suits_chain(const Kernel *k, const Instr *instr) {
  bool is_float = instr->type == DT_FLOAT32;
  if (instr->kind == INSTR_REDUCE)
    return is_float && !instr->merges && (instr->reducer == REDUCER_SUM || instr->reducer == REDUCER_MAX);
  if (instr->varies != axes_below(k->axis_count) || !instr->varies) return true;
  switch (instr->kind) {
  case INSTR_LOAD:
  case INSTR_STORE:
    return is_float && !instr->guard_count && !instr->index.term_count &&
           instr->index.strides[k->vector_axis] == 1;
  case INSTR_MAP: return map_link(instr->prim, k->instrs[instr->operands[instr->operand_count - 1]].type);
  default: return instr->kind == INSTR_NARROW && is_float;
  }
}

// Whether its work could be one chain, whose values fill no registers. A lone reduction is no chain.
static bool may_be_one_chain(const Kernel *k) {
  int links = 0, maps = 0;
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++) {
    if (!suits_chain(k, instr)) return false;
    bool is_whole = instr->varies == axes_below(k->axis_count);
    links += instr->kind == INSTR_REDUCE ||
             (is_whole && !(instr_has_argument(instr) && instr->stored == DT_FLOAT32));
    maps += (is_whole && instr->kind == INSTR_MAP) - sum_does_last_op(k, instr);
  }
  return links <= MAX_CHAIN_OPS && (k->sweep_count == 0 || (k->sweep_count == 1 && maps > 0));
}

static bool is_one_chain(const Search *search, const Tiling *tiling) {
  const Kernel *k = search->kernel;
  return search->may_be_one_chain &&
         (!k->sweep_count || (tiling->lane_axis >= k->outer_count && tiling->width >= MIN_CHAIN_REDUCTION));
}

static int lanes_that_fit(const Kernel *k) {
  if (k->instr_count > MAX_STUDIED_INSTRS) return MIN_TILE_LANES;
  bool is_live[MAX_STUDIED_INSTRS] = {0};
  int64_t bytes = 0, peak = 1;
  for (int i = k->instr_count - 1; i >= 0; i--) {
    if (is_live[i]) bytes -= lane_size(k->instrs[i].type);
    ValueId reads[MAX_INSTR_READS];
    for (int n = instr_reads(&k->instrs[i], reads); n--;) {
      const Instr *read = &k->instrs[reads[n]];
      bool is_small =
          !read->varies || read->kind == INSTR_REDUCE || (k->sweep_count && is_row_value(k, read));
      if (is_small || is_live[reads[n]]) continue;
      is_live[reads[n]] = true;
      bytes += lane_size(read->type);
    }
    peak = max64(peak, bytes);
  }
  int lanes = MAX_TILE_LANES;
  while (lanes > MIN_TILE_LANES && lanes * (peak + 4) > REGISTER_BYTES) lanes /= 2;
  return lanes;
}

static Form terms_form(const Kernel *k, const Tiling *tiling, const Instr *access) {
  Axes varies = 0;
  for (int i = 0; i < access->index.term_count; i++) varies |= k->instrs[access->index.terms[i].value].varies;
  return form_of(tiling, varies);
}

static double spill_cycles(int lanes, int fitting) {
  return lanes > fitting ? SPILL_CYCLES * log2((double)lanes / fitting) : 0;
}

static double touched_bytes(const Kernel *k, const Instr *access) {
  return (double)shape_size_of((Shape){k->axis_count, k->extents}, access->varies) *
         dtype_size(access->stored);
}

// Memory is quick while runs of neighbouring addresses are long. `apart` is the bytes from the start of one
// run to the next, and `length` those of a run.
static double jump_cycles(const Kernel *k, const Instr *access, int64_t runs, int64_t apart, int64_t length) {
  if (apart <= length + CACHE_LINE) return 0;
  int64_t cold_lines =
      touched_bytes(k, access) > OWN_CACHE_BYTES ? min64(2 + length / CACHE_LINE, COLD_LINES) : 0;
  return (double)runs * (JUMP_CYCLES + COLD_LINE_CYCLES * (double)cold_lines);
}

// The elements in a run of `lanes`, with what the next tiles of the sweep add to it, as in a pooling window.
static int64_t swept_run(const Kernel *k, const Tiling *tiling, const Instr *access, int64_t lanes) {
  int last = k->axis_count - 1;
  if (last < k->outer_count || last == tiling->lane_axis || last == tiling->row_axis) return lanes;
  return access->index.strides[last] == lanes ? lanes * k->extents[last] : lanes;
}

// Whether an earlier load walks the same array in the same way, as the points of a stencil do.
static bool follows_same_array(const Kernel *k, const Instr *access) {
  for (const Instr *other = k->instrs; other < access && access->kind == INSTR_LOAD; other++) {
    if (other->kind != INSTR_LOAD || other->argument != access->argument || other->index.term_count) continue;
    int64_t reach = 0;
    for (int axis = max64(k->axis_count - 2, 0); axis < k->axis_count; axis++)
      reach += abs64(access->index.strides[axis]);
    bool is_near = access->guard_count + other->guard_count &&
                   abs64(other->index.offset - access->index.offset) <= 2 * reach;
    if (is_near &&
        !memcmp(other->index.strides, access->index.strides, (size_t)k->axis_count * sizeof(int64_t)))
      return true;
  }
  return false;
}

// Whether, of the outer axes and the tile's, the guard moves with the rows alone.
static bool guards_rows(const Kernel *k, const Tiling *tiling, const Guard *guard) {
  for (int axis = 0; axis < k->axis_count; axis++)
    if ((axis < k->outer_count || axis == tiling->lane_axis) &&
        (guard->index.strides[axis] != 0) != (axis == tiling->row_axis))
      return false;
  return !guard->index.term_count;
}

// False if there is no such guard, or they leave out many rows.
static bool find_interior(const Kernel *k, Tiling *tiling) {
  if (tiling->row_axis == NO_AXIS || tiling->row_axis >= k->outer_count) return false;
  int64_t rows = k->extents[tiling->row_axis], first = 0, end = rows;
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++)
    for (const Guard *guard = instr->guards; guard < instr->guards + instr->guard_count; guard++) {
      if (!guards_rows(k, tiling, guard)) continue;
      int64_t stride = guard->index.strides[tiling->row_axis], below = guard->index.offset,
              above = guard->extent - 1 - below; // the room at row 0
      for (int axis = k->outer_count; axis < k->axis_count; axis++) {
        int64_t reach = guard->index.strides[axis] * (k->extents[axis] - 1);
        below += min64(reach, 0), above -= max64(reach, 0);
      }
      first = max64(first, -floor_div(stride > 0 ? below : above, abs64(stride)));
      end = min64(end, floor_div(stride > 0 ? above : below, abs64(stride)) + 1);
    }
  tiling->interior[0] = first, tiling->interior[1] = end;
  return end - first < rows && 2 * (end - first) > rows;
}

// The tiles that a guard cuts are copied, row by row if it cuts between those.
static double guarding_cycles(const Kernel *k, const Tiling *tiling, const Instr *access, int rows,
                              double blocks) {
  double share = 0, row_cycles = 2 * ROW_CYCLES;
  for (const Guard *guard = access->guards; guard < access->guards + access->guard_count; guard++)
    for (int axis = 0; axis < k->axis_count; axis++) {
      if (!guard->index.strides[axis]) continue;
      bool is_cut = tiling->interior[1] && guards_rows(k, tiling, guard);
      share += (is_cut ? 1 : (double)tile_extent(tiling, axis)) / (double)k->extents[axis];
      if (axis == tiling->row_axis) row_cycles = OP_CYCLES / 2;
    }
  return fmin(share, 1) * (rows * row_cycles + blocks * COPY_CYCLES);
}

static double access_cycles(const Kernel *k, const Tiling *tiling, const Instr *instr, Form form) {
  int lanes = form_lanes(form, tiling->width, tiling->height), rows = form_rows(form, tiling->height);
  int size = dtype_size(instr->stored);
  int64_t step = abs64(lane_stride(tiling, form, instr->index.strides));
  int64_t pitch = abs64(row_stride(tiling, form, instr->index.strides));
  double blocks = (double)ceil_div(lanes, BLOCK) * rows;
  Form terms = terms_form(k, tiling, instr);
  if (terms & lanes_of(form)) return 2 * LANE_CYCLES * lanes * rows;
  if (terms) pitch = INT32_MAX; // gathered rows lie anywhere
  double widening = size < 4 ? OP_CYCLES + blocks * BLOCK_CYCLES + rows * ROW_CYCLES : 0;
  if (step <= 1) {
    bool is_copied = instr->index.term_count || (instr->kind == INSTR_STORE && lanes % BLOCK);
    // Down columns, the next tile is a jump too.
    if (rows == 1 && form & FORM_ROW && k->sweep_count && tiling->lane_axis < k->outer_count)
      pitch = abs64(instr->index.strides[k->axis_count - 1]);
    int64_t run = rows > 1 ? swept_run(k, tiling, instr, lanes) : lanes;
    // The row above or below is in the first-level cache only if it is part of the tile.
    double jumps = follows_same_array(k, instr) ? blocks * COPY_CYCLES / 2 / rows
                                                : jump_cycles(k, instr, rows, pitch * size, run * size);
    double guarding = guarding_cycles(k, tiling, instr, rows, blocks);
    return widening + jumps + (is_copied ? rows * OP_CYCLES / 2 : guarding);
  }
  int vector = isa_lanes();
  if (size <= 4 && step <= longest_short_stride(vector) && lanes >= vector) {
    bool is_interleaved = pitch == 1 && step == rows,
         zips = step == 2 || (is_interleaved && !(step & (step - 1)));
    if (is_interleaved || instr->kind == INSTR_LOAD)
      return widening +
             blocks * (BLOCK_CYCLES + PERMUTE_CYCLES * (zips ? log2((double)step) : (double)step)) +
             (is_interleaved ? 0 : jump_cycles(k, instr, rows, pitch * size, lanes * step * size));
  }
  int side = (int)min64(rows, lanes);
  bool transposes = pitch == 1 && side >= shortest_transposed_side(size, vector);
  double squares = size == 8 ? 2 : (double)vector / (double)min64(rows, vector);
  int64_t runs = rows > 1 && pitch * size < CACHE_LINE ? lanes : lanes * rows;
  return widening + guarding_cycles(k, tiling, instr, rows, blocks) +
         (transposes ? blocks * (squares * TRANSPOSE_CYCLES + spill_cycles(lanes * rows, MAX_TILE_LANES))
                     : LANE_CYCLES * lanes * rows) +
         jump_cycles(k, instr, runs, step * size, size * (pitch == 1 ? rows : 1));
}

static double sweep_op_cycles(const Kernel *k, const Tiling *tiling, const Instr *instr) {
  int rows = tiling->row_axis < k->outer_count ? tiling->height : 1;
  double blocks = (double)ceil_div(tiling->width, BLOCK);
  bool across = tiling->lane_axis >= k->outer_count;
  bool has_one_field = reducer_info[instr->reducer].field_count == 1;
  bool is_simple = instr->kind == INSTR_REDUCE && has_one_field;
  double folds = across ? rows : rows * blocks * (has_one_field ? 0.5 : 1);
  if (across && !has_one_field) folds *= 3;
  if (across && is_simple && instr->type == DT_FLOAT32 && rows >= ROWS_FOLDED_AT_ONCE) folds /= 3;
  bool is_arg = instr->reducer == REDUCER_ARGMIN || instr->reducer == REDUCER_ARGMAX;
  bool is_in_vectors = instr->type == DT_FLOAT32 || (is_arg && dtype_size(instr->type) == 4) ||
                       (has_one_field && (is_simple || !across));
  double each = is_in_vectors ? blocks * BLOCK_CYCLES : tiling->width * LANE_CYCLES;
  // A column is walked one vector at a time, and the processor follows only so many rows at once.
  if (!across && rows == 1 && tiling->height > MAX_STREAMS && blocks > 4) each *= 2;
  return OP_CYCLES + (each + ROW_CYCLES) * tiling->height + folds * FOLD_CYCLES;
}

bool sum_does_last_op(const Kernel *k, const Instr *instr) {
  if (instr->kind != INSTR_REDUCE || instr->reducer != REDUCER_SUM || instr->type != DT_FLOAT32) return false;
  const Instr *term = &k->instrs[instr->operands[0]];
  bool is_simple = term->prim == PRIM_MULTIPLY || term->prim == PRIM_SQUARE || term->prim == PRIM_ADD ||
                   term->prim == PRIM_SUBTRACT;
  return term->kind == INSTR_MAP && is_simple && !is_row_value(k, term);
}

static double map_cycles(const Search *search, const Tiling *tiling, const Instr *instr) {
  Form form = form_of(tiling, instr->varies);
  int lanes = (int)round_up(form_lanes(form, tiling->width, tiling->height), BLOCK);
  int rows = form_rows(form, tiling->height);
  double block = fmax(BLOCK_CYCLES, instr->kind == INSTR_MAP ? prim_info[instr->prim].cost : 0);
  block += spill_cycles(lanes * rows, is_one_chain(search, tiling) ? MAX_TILE_LANES : search->tile_lanes);
  double spreading = form == FORM_COLUMN ? tiling->height * ROW_CYCLES : 0;
  return OP_CYCLES + rows * (ROW_CYCLES + block * lanes / BLOCK) + spreading;
}

static double instr_cycles(const Search *search, const Tiling *tiling, const Instr *instr) {
  const Kernel *k = search->kernel;
  Form form = form_of(tiling, instr->varies);
  if (instr->kind == INSTR_LOAD || instr->kind == INSTR_STORE)
    return OP_CYCLES * (1 + instr->guard_count) + access_cycles(k, tiling, instr, form);
  // Each guard is an index, a comparison and a conjunction.
  if (instr->kind == INSTR_INSIDE)
    return map_cycles(search, tiling, instr) + OP_CYCLES * 3 * instr->guard_count;
  if (instr->kind == INSTR_SCAN) {
    int lanes = tiling->width * tiling->height;
    return sweep_op_cycles(k, tiling, instr) + spill_cycles(lanes, search->tile_lanes) * lanes / BLOCK;
  }
  // A sum takes over the cost of its last op.
  if (instr->kind == INSTR_REDUCE)
    return sweep_op_cycles(k, tiling, instr) -
           (sum_does_last_op(k, instr) ? map_cycles(search, tiling, &k->instrs[instr->operands[0]]) : 0);
  return map_cycles(search, tiling, instr);
}

static void consider(Search *search, Tiling tiling) {
  const Kernel *k = search->kernel;
  tiling.outer_tiles = tiling.inner_tiles = 1;
  for (int axis = 0; axis < k->axis_count; axis++)
    *(axis < k->outer_count ? &tiling.outer_tiles : &tiling.inner_tiles) *=
        ceil_div(k->extents[axis], tile_extent(&tiling, axis));
  double visits = (double)tiling.inner_tiles / (double)(k->is_split ? k->extents[0] : 1);
  double cycles = TILE_CYCLES * (1 + visits * k->sweep_count);
  double more_pieces = 0;
  if (tiling.interior[1]) {
    int64_t rows = k->extents[tiling.row_axis];
    more_pieces = ((tiling.interior[0] > 0) + (tiling.interior[1] < rows)) * tiling.height / (double)rows;
  }
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++)
    if (instr->varies || instr->kind == INSTR_REDUCE)
      cycles += (instr_cycles(search, &tiling, instr) + more_pieces * OP_CYCLES) *
                (is_row_value(k, instr) ? 1 : visits);
  tiling.cycles = cycles * (double)tiling.outer_tiles;
  double time = tiling.cycles < 2 * TASK_CYCLES
                    ? tiling.cycles / search->threads
                    : cycles * (double)ceil_div(tiling.outer_tiles, search->threads);
  if (time >= search->best_time) return;
  search->best = tiling;
  search->best_time = time;
}

// The size of equal pieces of at most `most`, as a multiple of `unit` unless there is only one.
static int piece_size(int64_t extent, int64_t most, int unit) {
  if (extent <= most) return (int)extent;
  return (int)min64(extent, round_up(ceil_div(extent, ceil_div(extent, most)), most < unit ? 1 : unit));
}

static void consider_sizes(Search *search, int lane_axis, int row_axis) {
  const Kernel *k = search->kernel;
  int64_t lanes = k->extents[lane_axis], rows = row_axis == NO_AXIS ? 1 : k->extents[row_axis];
  int64_t total = round_up(lanes, BLOCK) * rows;
  Tiling whole = {.lane_axis = lane_axis, .row_axis = row_axis}, cut = whole;
  bool may_cut = search->may_cut && find_interior(k, &cut);
  for (int64_t budget = search->tile_lanes / 4; budget <= 16 * search->tile_lanes; budget *= 4) {
    for (int64_t most = min64(budget, MAX_WIDTH); most >= BLOCK; most /= 2) {
      if (most > BLOCK && most / 2 >= lanes) continue;
      int width = piece_size(lanes, most, (int)min64(most, MIN_CHAIN_LANES));
      int height = piece_size(rows, clamp64(budget / round_up(width, BLOCK), 1, MAX_TILE_HEIGHT), BLOCK);
      whole.width = cut.width = width, whole.height = cut.height = height;
      if (height > 1 || row_axis == NO_AXIS) consider(search, whole);
      if (height > 1 && may_cut) consider(search, cut);
      if (height == rows) break;
    }
    if (total <= budget) break;
  }
}

// A scan must meet the inner positions in row-major order.
static bool may_tile(const Search *search, int axis) {
  const Kernel *k = search->kernel;
  if (k->bands) return axis == k->axis_count - 1;
  return !search->has_scan || axis < k->outer_count || axis == k->axis_count - 1;
}

// How far a step along the axis moves the accesses, the large arrays counting most.
static double remoteness(const Kernel *k, const Tiling *tiling, int axis) {
  double sum = 0;
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++) {
    if (instr->kind != INSTR_LOAD && instr->kind != INSTR_STORE) continue;
    sum += touched_bytes(k, instr) *
           log1p((double)abs64(instr->index.strides[axis]) * (double)tile_extent(tiling, axis));
  }
  return sum;
}

// The next tile should find most of its data near the last one's, or in the cache already.
static void order_axes(const Kernel *k, Tiling *tiling) {
  double keys[MAX_KERNEL_AXES];
  for (int axis = 0; axis < k->axis_count; axis++) {
    int place = axis;
    if (axis >= k->is_split && axis < k->outer_count) {
      keys[axis] = remoteness(k, tiling, axis);
      for (; place > k->is_split && keys[tiling->order[place - 1]] < keys[axis]; place--)
        tiling->order[place] = tiling->order[place - 1];
    }
    tiling->order[place] = (uint8_t)axis;
  }
}

Tiling choose_tiling(const Kernel *k, int threads, bool may_cut) {
  Search search = {.kernel = k,
                   .threads = threads,
                   .tile_lanes = lanes_that_fit(k),
                   .may_cut = may_cut,
                   .best_time = INFINITY};
  search.may_be_one_chain = may_be_one_chain(k);
  if (search.may_be_one_chain && !k->sweep_count) search.tile_lanes = MAX_TILE_LANES;
  search.has_scan = kernel_has(k, INSTR_SCAN);
  int first = k->is_split;
  if (first == k->axis_count)
    consider(&search, (Tiling){.lane_axis = NO_AXIS, .row_axis = NO_AXIS, .width = 1, .height = 1});
  for (int lane_axis = k->axis_count - 1; lane_axis >= first; lane_axis--) {
    if (!may_tile(&search, lane_axis)) continue;
    consider_sizes(&search, lane_axis, NO_AXIS);
    for (int row_axis = k->axis_count - 1; row_axis >= first; row_axis--)
      if (row_axis != lane_axis && may_tile(&search, row_axis)) consider_sizes(&search, lane_axis, row_axis);
  }
  order_axes(k, &search.best);
  return search.best;
}
