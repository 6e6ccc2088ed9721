// The mask and the score function of an attention, as its kernels see them.
#include <math.h>

#include "cuda/calls/attention/attention.h"

static bool suits_tiled_loads(const Attention *a, const Layout *layout) {
  return layout->dtype == a->dtype && layout->strides[TOKEN_AXIS] && suits_tma(layout, true);
}

static bool varies_by_head(const ScoreFunction *f, int op) { return axes_have(f->ops[op].varies, 1); }

static bool is_hiding_constant(const ScoreOp *op) {
  return op->kind == SCORE_CONSTANT && scalar_to_double(op->dtype, op->constant) == -INFINITY;
}

static ScoreFunction *ending_at(Context *cx, const ScoreFunction *f, int last) {
  ScoreFunction *part = COPY_ARRAY(cx, f, 1);
  part->count = last + 1;
  return part;
}

// A function that all heads share, and that hides a key only if op `last` does; or NULL.
static const ScoreFunction *shared_part(Context *cx, const ScoreFunction *f, int last) {
  const ScoreOp *op = &f->ops[last], *first = &f->ops[op->operands[0]];
  if (!varies_by_head(f, last)) return axes_have(op->varies, KEY_AXIS) ? ending_at(cx, f, last) : NULL;
  if (op->kind != SCORE_MAP) return NULL;
  if (op->prim == PRIM_SELECT && is_hiding_constant(&f->ops[op->operands[2]]))
    return shared_part(cx, f, op->operands[0]);
  if (op->prim == PRIM_SELECT && is_hiding_constant(&f->ops[op->operands[1]]) &&
      !varies_by_head(f, op->operands[0])) {
    ScoreFunction *part = ending_at(cx, f, last);
    part->ops[last] =
        (ScoreOp){SCORE_MAP, DT_BOOL, first->varies, .prim = PRIM_LOGICAL_NOT, 1, {op->operands[0]}};
    return part;
  }
  bool keeps_hidden =
      op->prim == PRIM_LOGICAL_AND || (dtype_is_float(op->dtype) && dtype_is_float(first->dtype) &&
                                       (op->prim == PRIM_ADD || op->prim == PRIM_ASTYPE));
  const ScoreFunction *part = NULL;
  for (int i = op->operand_count - 1; keeps_hidden && !part && i >= 0; i--)
    part = shared_part(cx, f, op->operands[i]);
  return part;
}

Mask describe_mask(const Lowering *lowering, const Attention *a) {
  Mask mask = {MASK_NONE, .tiled = -1, .sieve_extents = {1, 1, 1}};
  const ScoreFunction *f = a->attrs->mask_function;
  if (!f) return mask;
  mask.kind = score_result(f)->dtype == DT_BOOL ? MASK_HIDES : MASK_ADDS;
  // What is added to each head apart is a bias, which hides nothing.
  mask.sieve = !varies_by_head(f, f->count - 1) || mask.kind == MASK_HIDES
                   ? f
                   : shared_part(lowering->cx, f, f->count - 1);
  const int64_t extents[] = {a->parts.batch, a->parts.key_heads * a->parts.group, a->parts.tokens};
  for (int axis = 0; mask.sieve && axis < KEY_AXIS; axis++)
    if (axes_have(score_result(mask.sieve)->varies, axis)) mask.sieve_extents[axis] = extents[axis];
  for (int i = 0; i < f->array_count; i++)
    if (suits_tiled_loads(a, &lowering->step->operands[a->parts.mask + i])) mask.tiled = a->parts.mask + i;
  return mask;
}

void form_add_functions(Text *form, const Lowering *lowering, const Attention *a) {
  enum { FIRST = VALUES + 1 };
  Context *cx = lowering->cx;
  Mask mask = describe_mask(lowering, a);
  form_add_number(form, "MASK", mask.kind);
  form_add_number(form, "HAS_SIEVE", mask.sieve != NULL);
  form_add_number(form, "SIEVE_IS_MASK", mask.sieve == a->attrs->mask_function);
  form_add_number(form, "SIEVE_HEADS", mask.sieve_extents[1]);
  form_add_number(form, "SIEVE_TOKENS", mask.sieve_extents[TOKEN_AXIS]);
  form_add_number(form, "HAS_SCORE_FUNCTION", a->attrs->score_function != NULL);
  form_add_number(form, "ARRAYS", a->parts.array_count);
  for (int i = 0; i < a->parts.array_count; i++)
    form_add_array(form, format_string(cx, "Array%d", i), &lowering->step->operands[FIRST + i], 1);
  if (a->attrs->mask_function)
    text_printf(form, "%s",
                generate_score_function(cx, "mask", a->attrs->mask_function, 0, mask.tiled - FIRST));
  if (mask.sieve) text_printf(form, "%s", generate_score_function(cx, "sieve", mask.sieve, 0, -1));
  if (a->attrs->score_function)
    text_printf(
        form, "%s",
        generate_score_function(cx, "score", a->attrs->score_function, a->parts.score_arrays - FIRST, -1));
}
