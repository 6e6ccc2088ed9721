// From the indices of blocks and threads to positions on the axes, and from those to indices in memory.
#include <inttypes.h>

#include "base/numbers.h"
#include "cuda/generate/emitter.h"

// The loops of the variable that holds an axis's position at the start of a cell.
static Loops variable_loops(const Emitter *e, int axis) {
  const Frame *frame = e->frame;
  bool is_peeled = axis == frame->vector_axis && frame->peeled;
  return (axes_have(frame->stepped, axis) ? LOOP_STEP : 0) | (is_peeled ? LOOP_REPEAT : 0);
}

static const char *variable_text(Emitter *e, int axis) {
  return TEXT("p%d%s", axis, subscripts(e, variable_loops(e, axis)));
}

Loops loops_of_axes(const Emitter *e, Axes axes) {
  Loops loops = 0;
  for (int axis = 0; axis < e->k->axis_count; axis++)
    if (axes_have(axes, axis))
      loops |= variable_loops(e, axis) | (axis == e->frame->repeat_axis ? LOOP_REPEAT : 0) |
               (axis == e->frame->vector_axis ? LOOP_ELEMENT : 0);
  return present_loops(e, loops);
}

const char *position_text(Emitter *e, int axis, Scope scope) {
  if (axis == e->frame->repeat_axis) return TEXT("(%s + r)", variable_text(e, axis));
  if (axis == e->frame->vector_axis && scope == AT_ELEMENT && e->frame->width > 1)
    return TEXT("(%s + e)", variable_text(e, axis));
  return variable_text(e, axis);
}

static void add_term(Text *sum, const char *value, int64_t scale) {
  if (!scale) return;
  text_printf(sum, "%s%s", scale < 0 ? " - " : " + ", value);
  if (abs64(scale) != 1) text_printf(sum, " * %" PRId64, abs64(scale));
}

const char *affine_text(Emitter *e, const Affine *index, Scope scope) {
  Text sum = {.cx = e->cx};
  text_printf(&sum, "%" PRId64, index->offset);
  for (int axis = 0; axis < e->k->axis_count; axis++)
    if (index->strides[axis]) add_term(&sum, position_text(e, axis, scope), index->strides[axis]);
  for (int i = 0; i < index->term_count; i++)
    add_term(&sum, TEXT("(Index)%s", value_text(e, index->terms[i].value)), index->terms[i].scale);
  const char *text = text_string(&sum);
  bool starts_with_zero_plus = !index->offset && sum.length > 1 && text[2] == '+';
  return starts_with_zero_plus ? text + sizeof "0 + " - 1 : text;
}

const char *inside_text(Emitter *e, const char *index, int64_t extent) {
  return TEXT("((Count)(%s) < %" PRId64 "u)", index, extent);
}

const char *span_within(Emitter *e, const char *span, const char *start, int64_t extent) {
  return TEXT("%s.within<Index>(%s, %" PRId64 ")", span, start, extent);
}

const char *existing_span(Emitter *e) {
  int axis = e->frame->vector_axis;
  const char *all = TEXT("Span{0, %d}", e->frame->width);
  if (!axes_have(e->frame->ragged, axis)) return all;
  if (e->s->has_edge_step) return TEXT("Span{0, u < %d ? %d : 1}", e->frame->steps - 1, e->frame->width);
  return span_within(e, all, position_text(e, axis, AT_CELL), e->k->extents[axis]);
}

const char *exists_text(Emitter *e, Axes axes, Scope scope) {
  const Frame *frame = e->frame;
  // A pointwise kernel's idle threads must not store even when it has no axes.
  bool may_be_idle = frame->has_idle_steps && (axes & frame->stepped || !e->k->axis_count);
  const char *exists = may_be_idle ? TEXT("is_busy%s", subscripts(e, LOOP_STEP)) : "true";
  for (int axis = 0; axis < e->k->axis_count; axis++) {
    if (!axes_have(axes & frame->ragged, axis)) continue;
    bool is_vector = axis == frame->vector_axis;
    if (is_vector && scope == AT_CELL) continue;
    const char *inside = inside_text(e, position_text(e, axis, scope), e->k->extents[axis]);
    if (is_vector && e->s->has_edge_step) inside = TEXT("(u < %d || e == 0)", frame->steps - 1);
    exists = both(e, exists, inside);
  }
  return exists;
}

static void declare_positions(Emitter *e, Axes axes) {
  for (int axis = 0; axis < e->k->axis_count; axis++)
    if (axes_have(axes, axis)) emit(e, "Index p%d%s;", axis, array_extents(e, variable_loops(e, axis)));
}

// Takes the next digit, of this base, off the variable `rest`.
static const char *next_digit(Emitter *e, int axis, int64_t base, bool is_last) {
  if (is_last) return "rest";
  emit(e, "const Count digit%d = rest %% %" PRId64 "u;", axis, base);
  emit(e, "rest /= %" PRId64 "u;", base);
  return TEXT("digit%d", axis);
}

// The elements by which the peeled index would be out of line at position 0 of the vector axis.
static const char *peel_text(Emitter *e) {
  const Frame *frame = e->frame;
  int64_t *strides = NEW_ARRAY(e->cx, int64_t, e->k->axis_count), mask = frame->width - 1;
  for (int axis = 0; axis < e->k->axis_count; axis++)
    strides[axis] = axis == frame->vector_axis ? 0 : frame->peeled->strides[axis] & mask;
  if (e->s->interleaves_parts) {
    strides[0] += strides[e->k->outer_count];
    strides[e->k->outer_count] = 0;
  }
  Affine small = {.offset = frame->peeled->offset & mask, .strides = strides};
  return TEXT("((%s) & %" PRId64 ")", affine_text(e, &small, AT_CELL), mask);
}

// Sets the positions of the cell whose number is in `rest`. Cells follow one another along the vector axis.
static void emit_cell_positions(Emitter *e, Axes axes) {
  const Frame *frame = e->frame;
  int vector_axis = frame->vector_axis;
  const char *along_vector = NULL;
  if (vector_axis != NO_AXIS && axes_have(axes, vector_axis)) {
    axes &= ~axis_bit(vector_axis);
    along_vector = next_digit(e, vector_axis, cells_along(e->k, frame, vector_axis), !axes);
  }
  for (int axis = e->k->axis_count - 1; axis >= 0; axis--) {
    if (!axes_have(axes, axis)) continue;
    const char *digit = next_digit(e, axis, cells_along(e->k, frame, axis), !(axes & axes_below(axis)));
    emit(e, "%s = %s%s;", variable_text(e, axis), digit,
         axis == frame->repeat_axis ? TEXT(" * %d", frame->repeats) : "");
  }
  if (along_vector)
    emit(e, "%s%s = (Index)%s * %d%s;", loop_heads(e, variable_loops(e, vector_axis) & LOOP_REPEAT),
         variable_text(e, vector_axis), along_vector, frame->width,
         frame->peeled ? TEXT(" - %s", peel_text(e)) : "");
}

// Thread groups past the last row compute it again, so that they reach every barrier, and store nothing.
void emit_row_positions(Emitter *e) {
  const Schedule *s = e->s;
  int thread_groups = s->threads / s->thread_group;
  int64_t rows = s->thread_groups;
  const char *thread_group = s->kind == SCHEDULE_ROWS ? TEXT("threadIdx.x / %d", s->thread_group)
                                                      : TEXT("threadIdx.x %% %d", thread_groups);
  if (thread_groups == 1)
    emit(e, "const Count row = block / %d;", s->cluster);
  else
    emit(e, "const Count row = block * %d + %s;", thread_groups, thread_group);
  emit(e, "const bool has_row = %s;", rows % thread_groups ? TEXT("row < %" PRId64 "u", rows) : "true");
  emit(e, "const unsigned member = %sRowGroup::member();",
       s->cluster > 1 ? TEXT("blockIdx.x %% %d * %d + ", s->cluster, s->thread_group) : "");
  if (!e->k->outer_count) return;
  declare_positions(e, kernel_outer_axes(e->k));
  open_block(e, "%s", "");
  emit(e, "Count rest = has_row ? row : %" PRId64 "u;", rows - 1);
  emit_cell_positions(e, kernel_outer_axes(e->k));
  close_block(e);
}

// The number of step u's cell within the share. A scan down columns gives each thread a run of its own.
static const char *cell_in_share(Emitter *e) {
  const Schedule *s = e->s;
  const char *step = loop_variable(e, LOOP_STEP);
  int members = s->thread_group * s->cluster, per_round = members * e->frame->steps;
  if (s->kind == SCHEDULE_POINTWISE)
    return TEXT("block * %d + %s * %d + threadIdx.x %% %d", per_round, step, members, members);
  const char *round = s->rounds > 1 ? TEXT("round * %d + ", per_round) : "";
  if (s->kind == SCHEDULE_COLUMNS && s->has_scan)
    return TEXT("%smember * %d + %s", round, e->frame->steps, step);
  return TEXT("%s%s * %d + member", round, step, members);
}

// Whole cells fill all steps but the last, in which each element of the row's head and tail has a thread.
static void emit_positions_with_edges(Emitter *e) {
  const Frame *frame = e->frame;
  int64_t extent = e->k->extents[frame->vector_axis];
  int width = frame->width, last = frame->steps - 1, axis = frame->vector_axis;
  emit(e, "const Index head = %s;", frame->peeled ? TEXT("-%s & %d", peel_text(e), width - 1) : "0");
  emit(e, "const Index whole = (%" PRId64 " - head) / %d;", extent, width);
  open_block(e, "FOR(u, %d) ", last);
  emit(e, "const Index cell = %s;", cell_in_share(e));
  emit(e, "is_busy[u] = u < %" PRId64 " || cell < whole;",
       (extent / width - 1) / (e->s->thread_group * e->s->cluster));
  emit(e, "p%d[u] = head + cell * %d;", axis, width);
  close_block(e);
  emit(e, "p%d[%d] = member + ((Index)member < head ? 0 : whole * %d);", axis, last, width);
  emit(e, "is_busy[%d] = p%d[%d] < %" PRId64 ";", last, axis, last, extent);
}

void emit_round_positions(Emitter *e) {
  const Frame *frame = e->frame;
  declare_positions(e, frame->stepped);
  if (frame->has_idle_steps) emit(e, "bool is_busy%s;", array_extents(e, LOOP_STEP));
  if (e->s->has_edge_step) {
    emit_positions_with_edges(e);
    return;
  }
  open_block(e, "%s", loop_heads(e, LOOP_STEP));
  emit(e, "Count rest = %s;", cell_in_share(e));
  const char *is_busy = TEXT("is_busy%s", subscripts(e, LOOP_STEP));
  if (frame->has_idle_steps) emit(e, "%s = rest < %" PRId64 "u;", is_busy, e->s->share);
  if (e->k->is_split) {
    if (e->s->interleaves_parts)
      emit(e, "rest = rest * %" PRId64 "u + p0;", e->k->extents[0]);
    else
      emit(e, "rest += (Count)p0 * %" PRId64 "u;", e->s->share);
    if (frame->has_idle_steps)
      emit(e, "%s &= rest < %" PRId64 "u;", is_busy, cells_over(e->k, frame, frame->stepped));
  }
  emit_cell_positions(e, frame->stepped);
  close_block(e);
}

void emit_tile_origin(Emitter *e) {
  emit(e, "Count rest = block;");
  for (int axis = e->k->axis_count - 1; axis >= 0; axis--) {
    int side = axes_have(e->frame->stepped, axis) ? e->s->tile_side : 1;
    const char *digit = next_digit(e, axis, ceil_div(e->k->extents[axis], side), axis == 0);
    if (side == 1)
      emit(e, "const Index p%d = %s;", axis, digit);
    else
      emit(e, "const Index origin%d = %s * %d;", axis, digit, side);
  }
}

void emit_tile_positions(Emitter *e) {
  const Frame *frame = e->frame;
  int cells = e->s->tile_side / frame->width, along = frame->vector_axis;
  int across = __builtin_ctzll(frame->stepped & ~axis_bit(along));
  declare_positions(e, frame->stepped);
  open_loops(e, LOOP_STEP);
  emit(e, "%s = origin%d + threadIdx.x %% %d * %d;", variable_text(e, along), along, cells, frame->width);
  emit(e, "%s = origin%d + threadIdx.x / %d + %s * %d;", variable_text(e, across), across, cells,
       loop_variable(e, LOOP_STEP), e->s->threads / cells);
  close_loops(e, LOOP_STEP);
}

const char *position_in_tile(Emitter *e, int axis) {
  return TEXT("%s - origin%d", position_text(e, axis, AT_ELEMENT), axis);
}

// The sums are row-major, so their strides say which digit of the row or the column an axis is.
void emit_epilogue_positions(Emitter *e, const EpilogueFrame *given) {
  const int64_t *places = epilogue_sums(e->k)->index.strides, columns = given->columns;
  declare_positions(e, axes_below(e->k->axis_count));
  for (int axis = 0; axis < e->k->axis_count; axis++) {
    bool is_column = places[axis] < columns, is_stepped = axes_have(e->frame->stepped, axis);
    int64_t low = is_column ? places[axis] : places[axis] / columns, extent = e->k->extents[axis];
    const char *digit =
        is_stepped ? TEXT("(Count)stepped[%s]", loop_variable(e, LOOP_STEP)) : "(Count)shared";
    if (low > 1) digit = TEXT("%s / %" PRId64 "u", digit, low);
    if (low * extent < (is_column ? columns : given->rows)) digit = TEXT("%s %% %" PRId64 "u", digit, extent);
    emit(e, "%s%s = %s;", loop_heads(e, variable_loops(e, axis)), variable_text(e, axis),
         places[axis] ? digit : "part");
  }
}
