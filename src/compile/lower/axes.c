// The axes of a finished kernel: what the cuts left, in the order that suits memory.
#include <math.h>

#include "base/numbers.h"
#include "compile/lower/builder.h"

typedef struct {
  int64_t low, extent;
  int64_t place; // its signed stride in the position along a row; 0 for an outer axis
  double adjacent_bytes, log_stride;
  bool is_strided; // in some access
} Axis;

typedef struct {
  KernelBuilder *kb;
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

static void weigh(const KernelBuilder *kb, Axis *axis) {
  double total = 0;
  FOR_EACH (pending, &kb->instrs) {
    int64_t stride = instr_has_argument(&pending->instr) ? abs64(stride_along(pending->index, axis->low)) : 0;
    if (stride == 0) continue;
    double bytes = (double)index_reach(pending->index) * dtype_size(pending->instr.stored) *
                   (pending->instr.kind == INSTR_STORE ? 1.1 : 1);
    if (stride == 1) axis->adjacent_bytes += bytes;
    axis->is_strided |= stride > 1;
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
  const KernelBuilder *kb = frame->kb;
  for (int i = 0; i + 1 < kb->cut_count; i++) {
    if (stride_along(without, kb->cuts[i])) continue;
    Axis axis = {.low = kb->cuts[i],
                 .extent = kb->cuts[i + 1] / kb->cuts[i],
                 .place = kb->inner ? stride_along(kb->inner, kb->cuts[i]) : 0};
    weigh(kb, &axis);
    int at = frame->count++;
    for (; at > 0 && comes_before(&axis, &frame->axes[at - 1], kb->group->has_scan); at--)
      frame->axes[at] = frame->axes[at - 1];
    frame->axes[at] = axis;
  }
}

// An axis that a row runs down backwards is turned round, so that scans always go forwards.
static Affine to_strides(const Frame *frame, const Index *index) {
  Context *cx = frame->kb->f->cx;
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

static Instr to_instr(const Frame *frame, const Kernel *k, const PendingInstr *pending) {
  Instr instr = pending->instr;
  if (pending->index) instr.index = to_strides(frame, pending->index);
  Guard *guards = NEW_ARRAY(frame->kb->f->cx, Guard, instr.guard_count);
  for (int i = 0; i < instr.guard_count; i++)
    guards[i] = (Guard){to_strides(frame, pending->guards[i].of), pending->guards[i].extent};
  instr.guards = guards;
  if (instr.kind == INSTR_STORE)
    instr.varies = pending->is_per_row ? kernel_outer_axes(k) : axes_below(k->axis_count);
  return instr;
}

// A small array that is read across its rows at every position costs more than a large one that is broadcast.
static bool suits_vectors_better(const Axis *outer, const Axis *inner) {
  bool fills_vectors = outer->extent % 4 == 0 || outer->extent > 16;
  return outer->adjacent_bytes > inner->adjacent_bytes ||
         (inner->is_strided && !outer->is_strided && outer->adjacent_bytes > 0 && fills_vectors);
}

Kernel *builder_finish(KernelBuilder *kb, const Index *without, int64_t lows[MAX_CUTS]) {
  Context *cx = kb->f->cx;
  Frame frame = {.kb = kb};
  find_axes(&frame, without);
  Kernel *k = NEW(cx, Kernel);
  int64_t *extents = NEW_ARRAY(cx, int64_t, frame.count);
  *k = (Kernel){.axis_count = frame.count,
                .extents = extents,
                .vector_axis = frame.count - 1,
                .index_type = kb->index_type,
                .instr_count = (int)kb->instrs.count,
                .argument_count = (int)kb->arguments.count,
                .arguments = kb->arguments.items};
  for (int i = 0; i < frame.count; i++) {
    extents[i] = frame.axes[i].extent;
    lows[i] = frame.axes[i].low;
    k->outer_count += !frame.axes[i].place;
  }
  if (k->outer_count > 0 &&
      suits_vectors_better(&frame.axes[k->outer_count - 1], &frame.axes[frame.count - 1]))
    k->vector_axis = k->outer_count - 1;
  Instr *instrs = NEW_ARRAY(cx, Instr, k->instr_count);
  for (int id = 0; id < k->instr_count; id++) instrs[id] = to_instr(&frame, k, &kb->instrs.items[id]);
  kernel_remove_dead_code(cx, k, instrs);
  return k;
}
