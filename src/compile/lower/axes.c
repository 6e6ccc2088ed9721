// The axes of a finished draft: what the cuts left, in the order that suits memory.
#include <math.h>

#include "base/numbers.h"
#include "compile/lower/draft.h"

typedef struct {
  int64_t low, extent;
  int64_t place; // its signed stride in the position along a row; 0 for an outer axis
  double adjacent_bytes, log_stride;
} Axis;

typedef struct {
  Draft *d;
  int count;
  Axis axes[MAX_CUTS];
} Frame;

static int64_t stride_along(const Index *index, int64_t low) {
  int64_t stride = 0;
  for (int i = 0; i < index->count; i++) {
    const Term *term = &index->terms[i];
    if (term->kind == ATOM_DIGIT && term->low <= low && low < term->low * term->extent)
      stride += term->scale * (low / term->low);
  }
  return stride;
}

static void weigh(const Draft *d, Axis *axis) {
  double total = 0;
  FOR_EACH (draft, &d->instrs) {
    int64_t stride = instr_has_argument(&draft->instr) ? abs64(stride_along(draft->index, axis->low)) : 0;
    if (stride == 0) continue;
    double bytes = (double)index_reach(draft->index) * dtype_size(draft->instr.stored) *
                   (draft->instr.kind == INSTR_STORE ? 1.1 : 1);
    if (stride == 1) axis->adjacent_bytes += bytes;
    axis->log_stride += bytes * log2((double)stride);
    total += bytes;
  }
  axis->log_stride = total > 0 ? axis->log_stride / total : INFINITY;
}

static bool comes_before(const Axis *a, const Axis *b, bool keeps_row_order) {
  if (!a->place != !b->place) return !a->place;
  if (a->place && keeps_row_order) return abs64(a->place) > abs64(b->place);
  if (a->adjacent_bytes != b->adjacent_bytes) return a->adjacent_bytes < b->adjacent_bytes;
  return a->log_stride != b->log_stride ? a->log_stride > b->log_stride : a->low > b->low;
}

static void find_axes(Frame *frame, const Index *without) {
  const Draft *d = frame->d;
  for (int i = 0; i + 1 < d->cut_count; i++) {
    if (stride_along(without, d->cuts[i])) continue;
    Axis axis = {.low = d->cuts[i],
                 .extent = d->cuts[i + 1] / d->cuts[i],
                 .place = d->inner ? stride_along(d->inner, d->cuts[i]) : 0};
    weigh(d, &axis);
    int at = frame->count++;
    for (; at > 0 && comes_before(&axis, &frame->axes[at - 1], d->group->has_scan); at--)
      frame->axes[at] = frame->axes[at - 1];
    frame->axes[at] = axis;
  }
}

// An axis that a row runs down backwards is turned round, so that scans always go forwards.
static Affine to_strides(const Frame *frame, const Index *index) {
  Context *cx = frame->d->f->cx;
  int64_t *strides = NEW_ARRAY(cx, int64_t, frame->count);
  Affine affine = {.offset = index->offset, .strides = strides};
  for (int i = 0; i < frame->count; i++) {
    strides[i] = stride_along(index, frame->axes[i].low);
    if (frame->axes[i].place >= 0) continue;
    affine.offset += strides[i] * (frame->axes[i].extent - 1);
    strides[i] = -strides[i];
  }
  for (int i = 0; i < index->count; i++) affine.term_count += index->terms[i].kind == ATOM_VALUE;
  IndexTerm *terms = NEW_ARRAY(cx, IndexTerm, affine.term_count);
  affine.terms = terms;
  for (int i = 0; i < index->count; i++)
    if (index->terms[i].kind == ATOM_VALUE)
      *terms++ = (IndexTerm){(ValueId)index->terms[i].low, index->terms[i].scale};
  return affine;
}

static Instr to_instr(const Frame *frame, const Kernel *k, const DraftInstr *draft) {
  Instr instr = draft->instr;
  if (draft->index) instr.index = to_strides(frame, draft->index);
  Guard *guards = NEW_ARRAY(frame->d->f->cx, Guard, instr.guard_count);
  for (int i = 0; i < instr.guard_count; i++)
    guards[i] = (Guard){to_strides(frame, draft->guards[i].of), draft->guards[i].extent};
  instr.guards = guards;
  if (instr.kind == INSTR_STORE)
    instr.varies = draft->is_per_row ? kernel_outer_axes(k) : axes_below(k->axis_count);
  return instr;
}

Kernel *draft_finish(Draft *d, const Index *without, int64_t lows[MAX_CUTS]) {
  Context *cx = d->f->cx;
  Frame frame = {.d = d};
  find_axes(&frame, without);
  Kernel *k = NEW(cx, Kernel);
  int64_t *extents = NEW_ARRAY(cx, int64_t, frame.count);
  *k = (Kernel){.axis_count = frame.count,
                .extents = extents,
                .vector_axis = frame.count - 1,
                .index_type = d->index_type,
                .instr_count = (int)d->instrs.count,
                .argument_count = (int)d->arguments.count,
                .arguments = d->arguments.items};
  for (int i = 0; i < frame.count; i++) {
    extents[i] = frame.axes[i].extent;
    lows[i] = frame.axes[i].low;
    k->outer_count += !frame.axes[i].place;
  }
  if (k->outer_count > 0 &&
      frame.axes[k->outer_count - 1].adjacent_bytes > frame.axes[frame.count - 1].adjacent_bytes)
    k->vector_axis = k->outer_count - 1;
  Instr *instrs = NEW_ARRAY(cx, Instr, k->instr_count);
  for (int id = 0; id < k->instr_count; id++) instrs[id] = to_instr(&frame, k, &d->instrs.items[id]);
  kernel_settle(cx, k, instrs);
  return k;
}
