#include "graph/strided_view.h"

#include "base/numbers.h"

enum { MOST_DIGITS = 2 * MAX_RANK };

// The position in row-major order is a number of mixed radix, whose digits a reshape leaves as they are.
typedef struct {
  int64_t extent, stride;
} Digit;

typedef struct {
  int count;
  Digit digits[MOST_DIGITS];
  int64_t offset;
} Digits;

static bool append(Digits *all, Digit digit) {
  Digit *last = all->digits + all->count - (all->count > 0);
  if (digit.extent == 1) return true;
  if (all->count && last->stride == digit.stride * digit.extent)
    *last = (Digit){last->extent * digit.extent, digit.stride};
  else if (all->count < MOST_DIGITS)
    all->digits[all->count++] = digit;
  else
    return false;
  return true;
}

// Axis i has the digits from starts[i] up to starts[i + 1].
typedef struct {
  Digit digits[MOST_DIGITS + MAX_RANK];
  int starts[MAX_RANK + 1];
} ByAxis;

static bool cut_by_axis(Digits all, Shape shape, ByAxis *cut) {
  Digit *next = all.digits;
  int count = 0;
  for (int axis = 0; axis < shape.rank; axis++) {
    cut->starts[axis] = count;
    for (int64_t left = shape.dims[axis]; left > 1;) {
      int64_t taken = min64(left, next->extent);
      if (!taken || left % taken || next->extent % taken) return false;
      left /= taken;
      next->extent /= taken;
      cut->digits[count++] = (Digit){taken, next->stride * next->extent};
      next += next->extent == 1;
    }
  }
  cut->starts[shape.rank] = count;
  return true;
}

static bool append_axis(const Node *view, int axis, const ByAxis *cut, Digits *all) {
  const Node *operand = view->operands[0];
  int from = view->prim == PRIM_TRANSPOSE ? (uint8_t)ATTRS(TransposeAttrs, view)->order[axis]
                                          : axis - (view->shape.rank - operand->shape.rank);
  if (from < 0 || node_dim(operand, from) == 1) return append(all, (Digit){node_dim(view, axis), 0});
  const Digit *digit = cut->digits + cut->starts[from], *end = cut->digits + cut->starts[from + 1];
  if (view->prim == PRIM_SLICE) {
    SliceAxis slice = ATTRS(SliceAxis, view)[axis];
    if (slice.step < 0) return false;
    if (node_dim(view, axis) != node_dim(operand, from)) {
      all->offset += slice.start * digit->stride;
      return digit + 1 == end && append(all, (Digit){node_dim(view, axis), digit->stride * slice.step});
    }
  }
  while (digit < end && append(all, *digit)) digit++;
  return digit == end;
}

static bool restride(const Node *view, Digits *all) {
  const AsStridedAttrs *attrs = view->attrs;
  all->offset = attrs->offset;
  for (int axis = 0; axis < view->shape.rank; axis++)
    if (attrs->strides[axis] < 0 || !append(all, (Digit){node_dim(view, axis), attrs->strides[axis]}))
      return false;
  return true;
}

static bool find_digits(const Node *x, const Node *source, Digits *all) {
  *all = (Digits){0};
  if (x == source) return append(all, (Digit){node_size(x), 1});
  if (x->prim == PRIM_AS_STRIDED) return x->operands[0] == source && restride(x, all);
  if (!find_digits(x->operands[0], source, all)) return false;
  if (x->prim != PRIM_TRANSPOSE && x->prim != PRIM_SLICE && x->prim != PRIM_BROADCAST) return true;
  ByAxis cut = {0};
  if (!cut_by_axis(*all, x->operands[0]->shape, &cut)) return false;
  all->count = 0;
  for (int axis = 0; axis < x->shape.rank; axis++)
    if (!append_axis(x, axis, &cut, all)) return false;
  return true;
}

bool find_strided_view(const Node *x, const Node *source, Shape shape, AsStridedAttrs *view) {
  Digits all;
  ByAxis cut = {0};
  if (!find_digits(x, source, &all) || !cut_by_axis(all, shape, &cut)) return false;
  *view = (AsStridedAttrs){.offset = all.offset};
  for (int axis = 0; axis < shape.rank; axis++) {
    int count = cut.starts[axis + 1] - cut.starts[axis];
    if (count > 1) return false;
    if (count) view->strides[axis] = cut.digits[cut.starts[axis]].stride;
  }
  return true;
}
