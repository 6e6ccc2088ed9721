// The mask and the score function of an attention, as its kernels see them.
#include "cuda/calls/attention/attention.h"

static bool suits_tiled_loads(const Attention *a, const Layout *layout) {
  return layout->dtype == a->dtype && layout->strides[TOKEN_AXIS] && suits_tma(layout, true);
}

Mask describe_mask(const Lowering *lowering, const Attention *a) {
  Mask mask = {MASK_NONE, .extents = {1, 1, 1}, .tiled = -1};
  const ScoreFunction *f = a->attrs->mask_function;
  if (!f) return mask;
  const ScoreOp *result = score_result(f);
  const int64_t extents[] = {a->parts.batch, a->parts.key_heads * a->parts.group, a->parts.tokens};
  mask.kind = result->dtype == DT_BOOL ? MASK_HIDES : MASK_ADDS;
  for (int axis = 0; axis < KEY_AXIS; axis++)
    if (axes_have(result->varies, axis)) mask.extents[axis] = extents[axis];
  // An array that is added to each head apart is a learned bias.
  mask.may_hide_tiles = mask.kind == MASK_HIDES || mask.extents[1] == 1 || result->kind != SCORE_ARRAY;
  for (int i = 0; i < f->array_count; i++)
    if (suits_tiled_loads(a, &lowering->step->operands[a->parts.mask + i])) mask.tiled = a->parts.mask + i;
  return mask;
}

void form_add_functions(Text *form, const Lowering *lowering, const Attention *a) {
  enum { FIRST = VALUES + 1 };
  Context *cx = lowering->cx;
  Mask mask = describe_mask(lowering, a);
  form_add_number(form, "MASK", mask.kind);
  form_add_number(form, "MASK_HEADS", mask.extents[1]);
  form_add_number(form, "MASK_TOKENS", mask.extents[TOKEN_AXIS]);
  form_add_number(form, "MASK_MAY_HIDE_TILES", mask.may_hide_tiles);
  form_add_number(form, "HAS_SCORE_FUNCTION", a->attrs->score_function != NULL);
  form_add_number(form, "ARRAYS", a->parts.array_count);
  for (int i = 0; i < a->parts.array_count; i++)
    form_add_array(form, format_string(cx, "Array%d", i), &lowering->step->operands[FIRST + i], 1);
  if (a->attrs->mask_function)
    text_printf(form, "%s",
                generate_score_function(cx, "mask", a->attrs->mask_function, 0, mask.tiled - FIRST));
  if (a->attrs->score_function)
    text_printf(
        form, "%s",
        generate_score_function(cx, "score", a->attrs->score_function, a->parts.score_arrays - FIRST, -1));
}
