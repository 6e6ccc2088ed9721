#include "cpu/calls/score_function.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "cpu/convert.h"

enum { BAND = 4 }; // the queries whose values stay in the first-level cache together

typedef struct {
  _Alignas(CACHE_LINE) char rows[BAND][MOST_SCORE_KEYS * sizeof(int64_t)];
} Lanes;

const ScoreLoops *score_loops(Context *cx, const ScoreFunction *function, int first_array) {
  if (!function) return NULL;
  ScoreLoops *all = NEW(cx, ScoreLoops);
  *all = (ScoreLoops){function, .first_array = first_array};
  for (int i = 0; i < function->count; i++) {
    const ScoreOp *op = &function->ops[i];
    if (op->kind != SCORE_MAP) continue;
    DType from = dtype_widened(function->ops[op->operands[0]].dtype), to = dtype_widened(op->dtype);
    all->loops[i] = op->prim == PRIM_SELECT   ? select_loop(lane_size(to))
                    : op->prim != PRIM_ASTYPE ? map_loop(op->prim, from)
                    : from == to              ? NULL
                                              : cast_loop(from, to);
    all->roundings[i] = op->rounds ? narrow_loop(op->dtype) : NULL;
  }
  return all;
}

static bool varies_by_query(const ScoreOp *op) { return op->varies & (axis_bit(1) | axis_bit(TOKEN_AXIS)); }

static void fill_leaf(const ScoreLoops *all, const Call *call, const ScoreTile *tile, const ScoreOp *op,
                      int query, char *to, int width) {
  const int64_t position[] = {tile->batch, tile->heads[query], tile->tokens[query], tile->first_key};
  size_t size = (size_t)lane_size(dtype_widened(op->dtype));
  if (op->kind == SCORE_ARRAY) {
    const Layout *layout = &call->step->operands[all->first_array + op->number];
    int64_t at = 0;
    for (int axis = 0; axis <= KEY_AXIS; axis++) at += position[axis] * layout->strides[axis];
    int64_t bytes = dtype_size(op->dtype);
    const char *row = (const char *)call->operands[all->first_array + op->number] + at * bytes;
    widen_row(op->dtype, to, row, layout->strides[KEY_AXIS], width);
    // A tile has too many rows for the processor to foresee the next one's.
    for (int64_t done = 0; layout->strides[KEY_AXIS] == 1 && done < width * bytes; done += CACHE_LINE)
      __builtin_prefetch(row + width * bytes + done, 0, 2);
    return;
  }
  Scalar value = op->constant;
  if (op->dtype == DT_BOOL) value.u32 = value.b8;
  for (int x = 0; x < width; x++) {
    if (op->kind == SCORE_POSITION) value.i64 = position[op->number] + (op->number == KEY_AXIS ? x : 0);
    memcpy(to + (size_t)x * size, &value, size);
  }
}

// A value that no key changes is one block of equal lanes, and one that no query changes is one row.
static View run_op(const ScoreLoops *all, const Call *call, const ScoreTile *tile, int i, int first,
                   const View *views, Lanes *lanes) {
  const ScoreOp *op = &all->function->ops[i];
  bool has_keys = axes_have(op->varies, KEY_AXIS), has_queries = varies_by_query(op);
  int width = has_keys ? tile->keys : BLOCK,
      height = has_queries ? (int)min64(BAND, tile->queries - first) : 1;
  View out = {lanes->rows[0], lane_size(dtype_widened(op->dtype)), has_queries ? sizeof lanes->rows[0] : 0};
  const View *a = &views[op->operands[0]];
  for (int y = 0; op->kind != SCORE_MAP && y < height; y++)
    fill_leaf(all, call, tile, op, first + y, lanes->rows[y], width);
  if (op->kind == SCORE_MAP && !all->loops[i] && !all->roundings[i]) return *a;
  if (all->loops[i]) all->loops[i](&out, a, &views[op->operands[1]], &views[op->operands[2]], width, height);
  if (all->roundings[i]) all->roundings[i](&out, all->loops[i] ? &out : a, NULL, NULL, width, height);
  if (!has_keys) out.step = 0;
  return out;
}

void run_score_function(const ScoreLoops *all, const Call *call, const ScoreTile *tile,
                        float (*rows)[MOST_SCORE_KEYS]) {
  static const float answers[2][BLOCK] = {[1][0 ... BLOCK - 1] = -INFINITY};
  static const uint32_t always[BLOCK] = {[0 ... BLOCK - 1] = 1};
  const ScoreFunction *f = all->function;
  if (f->count == 1 && f->ops->kind == SCORE_ARRAY && dtype_widened(f->ops->dtype) == DT_FLOAT32) {
    for (int query = 0; query < tile->queries; query++)
      fill_leaf(all, call, tile, f->ops, query, (char *)rows[query], tile->keys);
    return;
  }
  Lanes lanes[f->count];
  View views[MOST_SCORE_OPS];
  for (int first = 0; first < tile->queries; first += BAND) {
    View band = {(char *)rows[first], sizeof(float), sizeof *rows};
    for (int i = 0; i < f->count; i++)
      if (f->ops[i].kind == SCORE_GIVEN)
        views[i] = band;
      else if (!first || varies_by_query(&f->ops[i]))
        views[i] = run_op(all, call, tile, i, first, views, &lanes[i]);
    const View *result = &views[f->count - 1];
    bool is_bool = score_result(f)->dtype == DT_BOOL;
    select_loop(sizeof(float))(&band, is_bool ? result : &(View){(char *)always, 0, 0},
                               is_bool ? &(View){(char *)answers[0], 0, 0} : result,
                               &(View){(char *)answers[1], 0, 0}, tile->keys,
                               (int)min64(BAND, tile->queries - first));
  }
}
