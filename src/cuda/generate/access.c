#include "cuda/generate/access.h"

#include <string.h>

#include "base/numbers.h"

enum { MAX_SPACING = 4 };

double access_bytes(const Kernel *k, const Instr *instr) {
  if (!instr_has_argument(instr)) return 0;
  double bytes = dtype_size(instr->stored);
  if (instr->sums_band) return bytes * (double)(k->bands * kernel_row_length(k));
  // The parts of a row share its positions out.
  for (int axis = k->is_split && !is_row_value(k, instr); axis < k->axis_count; axis++)
    if (varies_with(instr, axis)) bytes *= (double)k->extents[axis];
  return bytes;
}

double heavy_bytes(const Kernel *k) {
  double most = 1;
  for (int i = 0; i < k->instr_count; i++) {
    double bytes = access_bytes(k, &k->instrs[i]);
    if (bytes > most) most = bytes;
  }
  return most / 4;
}

bool advances_by(const Kernel *k, const Affine *index, int axis, int64_t stride) {
  for (int i = 0; i < index->term_count; i++)
    if (varies_with(&k->instrs[index->terms[i].value], axis)) return false;
  return index->strides[axis] == stride;
}

bool is_contiguous(const Kernel *k, const Instr *access, int axis) {
  if (axis == NO_AXIS) return false;
  for (int i = 0; i < access->guard_count; i++) {
    const Affine *index = &access->guards[i].index;
    if (!advances_by(k, index, axis, 0) && !advances_by(k, index, axis, 1)) return false;
  }
  return advances_by(k, &access->index, axis, 1);
}

static bool is_ahead(const Kernel *k, const Affine *index, const Affine *other, int64_t distance) {
  return !index->term_count && !other->term_count && index->offset == other->offset + distance &&
         !memcmp(index->strides, other->strides, (size_t)k->axis_count * sizeof *index->strides);
}

const Instr *store_in_phase(const Kernel *k, const Instr *store, int spacing, int phase) {
  if (spacing == 1) return store;
  for (const Instr *other = k->instrs; other < k->instrs + k->instr_count; other++)
    if (other->kind == INSTR_STORE && other->argument == store->argument && other->stored == store->stored &&
        !other->guard_count && is_ahead(k, &other->index, &store->index, phase - phase_of(store, spacing)))
      return other;
  return NULL;
}

int spacing_of(const Kernel *k, const Frame *frame, const Instr *access) {
  int axis = frame->vector_axis;
  if (axis == NO_AXIS || !instr_has_argument(access)) return 0;
  if (is_contiguous(k, access, axis)) return 1;
  int64_t spacing = access->index.strides[axis];
  if (!frame->interleaves || frame->peeled || spacing < 2 || spacing > MAX_SPACING ||
      !advances_by(k, &access->index, axis, spacing))
    return 0;
  for (int i = 0; i < access->guard_count; i++)
    if (!advances_by(k, &access->guards[i].index, axis, 0)) return 0;
  for (int phase = 0; access->kind == INSTR_STORE && phase < spacing; phase++)
    if (!store_in_phase(k, access, (int)spacing, phase)) return 0;
  return (int)spacing;
}

Affine vector_index(const Kernel *k, const Frame *frame, const Instr *access) {
  Affine index = access->index;
  index.offset -= phase_of(access, (int)max64(spacing_of(k, frame, access), 1));
  return index;
}

// Whether it holds at all positions that have a neighbour this far away along the axis.
static bool holds_inside(const Kernel *k, const Guard *guard, int axis, int away) {
  int64_t low = guard->index.offset + (away < 0 ? guard->index.strides[axis] : 0), high = low;
  for (int i = 0; i < k->axis_count; i++) {
    int64_t reach = guard->index.strides[i] * (k->extents[i] - 1 - (i == axis));
    *(reach < 0 ? &low : &high) += reach;
  }
  return !guard->index.term_count && low >= 0 && high < guard->extent;
}

// Whether the load's guards hold wherever the other's hold at that neighbour.
static bool is_no_more_guarded(const Kernel *k, const Instr *load, const Instr *other, int axis, int away) {
  for (const Guard *guard = load->guards; guard < load->guards + load->guard_count; guard++) {
    bool holds = holds_inside(k, guard, axis, away);
    for (const Guard *like = other->guards; like < other->guards + other->guard_count; like++)
      holds |= like->extent == guard->extent &&
               is_ahead(k, &guard->index, &like->index, away * like->index.strides[axis]);
    if (!holds) return false;
  }
  return true;
}

bool reads_one_ahead(const Kernel *k, const Instr *load, const Instr *other, int axis) {
  return load->kind == INSTR_LOAD && other->kind == INSTR_LOAD && other->argument == load->argument &&
         other->stored == load->stored && load->index.strides[axis] &&
         is_ahead(k, &load->index, &other->index, load->index.strides[axis]) &&
         is_no_more_guarded(k, load, other, axis, 1) && is_no_more_guarded(k, other, load, axis, -1);
}

Residue cell_residue(const Kernel *k, const Frame *frame, const Affine *index, int limit) {
  const Affine *peeled = frame->peeled;
  int64_t modulus = limit, offset = index->offset - (peeled ? peeled->offset : 0);
  for (int axis = 0; axis < k->axis_count; axis++)
    if (axis != frame->vector_axis)
      modulus = gcd64(modulus, index->strides[axis] - (peeled ? peeled->strides[axis] : 0));
  for (int i = 0; i < index->term_count; i++) modulus = gcd64(modulus, index->terms[i].scale);
  return (Residue){(int)modulus, (int)(offset & (modulus - 1))};
}

int cell_alignment(const Kernel *k, const Frame *frame, const Affine *index, int limit) {
  Residue residue = cell_residue(k, frame, index, limit);
  return (int)gcd64(residue.modulus, residue.rest);
}

int piece_elements(const Kernel *k, const Frame *frame, const Instr *access) {
  return (int)gcd64(frame->width * max64(spacing_of(k, frame, access), 1),
                    VECTOR_BYTES / dtype_size(access->stored));
}

bool is_packed(const Kernel *k, const Frame *frame, const Instr *access) {
  if (frame->width == 1 || !spacing_of(k, frame, access)) return false;
  int elements = piece_elements(k, frame, access);
  const Affine index = vector_index(k, frame, access);
  // A load is shifted into place whatever its alignment. Down columns every load may need that, at twice the
  // registers, so there elements of a word or more are read one by one.
  if (access->kind == INSTR_LOAD && frame->reduces_columns && dtype_size(access->stored) >= 4)
    return cell_alignment(k, frame, &index, elements) == elements;
  if (access->kind == INSTR_STORE) elements = cell_alignment(k, frame, &index, elements);
  return elements * dtype_size(access->stored) >= 4;
}

static bool can_peel(const Affine *index, int width) {
  for (int i = 0; i < index->term_count; i++)
    if (index->terms[i].scale % width) return false;
  return true;
}

// The access that is most worth aligning: stores come first, since they cannot be shifted.
static const Instr *leading_access(const Kernel *k, const Frame *frame) {
  int axis = frame->vector_axis;
  const Instr *best = NULL;
  double heavy = heavy_bytes(k), best_score = 0;
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++) {
    double bytes = access_bytes(k, instr), score = instr->kind == INSTR_STORE ? bytes * 8 : bytes;
    if (bytes >= heavy && varies_with(instr, axis) && score > best_score &&
        (instr->kind == INSTR_STORE || spacing_of(k, frame, instr)))
      best = instr, best_score = score;
  }
  return best;
}

static int widest_heavy_type(const Kernel *k, const Frame *frame) {
  double heavy = heavy_bytes(k);
  int64_t size = 1;
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++)
    if (access_bytes(k, instr) >= heavy && varies_with(instr, frame->vector_axis))
      size =
          max64(size, dtype_size(instr->stored) * gcd64(max64(spacing_of(k, frame, instr), 1), MAX_SPACING));
  return (int)min64(size, VECTOR_BYTES / 2);
}

// Whether the frame's width suits the leading access, with at most a fifth of the elements idle.
static bool try_width(const Kernel *k, Frame *frame, const Instr *leader, bool may_peel) {
  frame->peeled = NULL;
  frame->max_peel = 0;
  const Affine index = vector_index(k, frame, leader);
  Residue residue = cell_residue(k, frame, &index, frame->width);
  if (residue.modulus < frame->width || residue.rest) {
    if (may_peel && spacing_of(k, frame, leader) == 1 && can_peel(&leader->index, frame->width)) {
      frame->peeled = &leader->index;
      frame->max_peel = frame->width - residue.modulus + residue.rest;
    } else if (leader->kind == INSTR_STORE) {
      return false;
    }
  }
  int64_t extent = k->extents[frame->vector_axis];
  return cells_along(k, frame, frame->vector_axis) * frame->width <= extent + extent / 4;
}

void choose_vectors(const Kernel *k, Frame *frame, int max_width, bool may_peel) {
  frame->peeled = NULL;
  const Instr *leader = leading_access(k, frame);
  bool allows_vectors = leader && spacing_of(k, frame, leader);
  frame->width = allows_vectors ? (int)min64(max_width, VECTOR_BYTES / widest_heavy_type(k, frame)) : 1;
  while (allows_vectors && !try_width(k, frame, leader, may_peel)) frame->width /= 2;
}

// Cells and spans reach a little past the positions that the compiler proved to fit.
bool needs_long_indices(const Kernel *k) {
  const int64_t limit = 1 << 30;
  bool is_long = k->index_type == DT_INT64 || kernel_rows(k) > limit || kernel_row_length(k) > limit;
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++)
    for (const Guard *guard = instr->guards; guard < instr->guards + instr->guard_count; guard++)
      is_long |= guard->extent > limit || abs64(guard->index.offset) > limit;
  return is_long;
}
