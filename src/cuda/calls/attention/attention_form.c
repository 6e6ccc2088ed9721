#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "cuda/calls/attention/attention.h"

Attention attention_of(const CudaDevice *device, const Node *call) {
  Attention a = {device, call->attrs, call->operands[QUERIES]->dtype, attention_parts(call), 0};
  a.rows = a.parts.group * a.parts.tokens;
  return a;
}

bool attention_is_supported(const Attention *a) {
  const int64_t extents[] = {a->parts.batch * a->parts.key_heads,
                             a->parts.key_heads * a->parts.group,
                             a->rows,
                             a->parts.keys,
                             a->parts.key_size,
                             a->parts.value_size};
  for (size_t i = 0; i < COUNT_OF(extents); i++)
    if (extents[i] < 1 || extents[i] > MOST_INDEX) return false;
  return dtype_widens_to_float32(a->dtype);
}

bool sees_every_key(const Attention *a) {
  return !a->attrs->window && !a->attrs->has_offsets &&
         (!a->attrs->causal || a->attrs->offset + a->parts.tokens >= a->parts.keys);
}

bool suits_tma(const Layout *layout, bool may_repeat) {
  int64_t vector = VECTOR_BYTES / dtype_size(layout->dtype);
  for (int axis = 0; axis < 3; axis++) {
    int64_t stride = layout->strides[axis];
    if (layout->shape.dims[axis] > 1 &&
        (stride % vector || stride < 0 || (!stride && !(may_repeat && axis < 2))))
      return false;
  }
  return layout->strides[3] == 1 && layout->offset % vector == 0 && layout->shape.dims[3] % vector == 0;
}

bool attention_accepts(const CudaDevice *device, const Node *call, int operand, const Layout *layout) {
  Attention a = attention_of(device, call);
  bool is_array = operand > VALUES && operand <= VALUES + a.parts.array_count;
  if (is_array || (a.attrs->cache == CACHE_PAGED && operand >= a.parts.rest)) return true;
  return operand != a.parts.sinks && operand != a.parts.offsets && suits_tiles(layout);
}

static uint32_t float_bits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

// Its few low powers are normal numbers.
static bool is_ordinary(double factor) { return factor >= 0x1p-16 && factor <= 0x1p16; }

static Layout joined_gradient(Context *cx, const Step *step, const Attention *a, int operand) {
  Layout layout = step->operands[operand];
  AsStridedAttrs view = joined_gradient_view(&a->parts, operand);
  layout.offset = view.offset;
  layout.strides = COPY_ARRAY(cx, view.strides, layout.shape.rank);
  return layout;
}

Place gradient_place(const Attention *a, int operand) {
  if (!a->attrs->joins_gradients) return result_place(operand);
  return place_after(result_place(0), joined_gradient_view(&a->parts, operand).offset * dtype_size(a->dtype));
}

static void form_add_layouts(Text *form, const Step *step, const Attention *a) {
  const Layout *operands = step->operands, *results = step->results;
  bool is_gradient = step->call->prim == PRIM_ATTENTION_VJP;
  form_add_array(form, "Q", &operands[QUERIES], a->parts.key_size);
  form_add_array(form, "K", &operands[KEYS], a->parts.key_size);
  form_add_array(form, "V", &operands[VALUES], a->parts.value_size);
  form_add_array(form, "Out", is_gradient ? &operands[a->parts.rest + OUT] : &results[OUT],
                 a->parts.value_size);
  form_add_array(form, "Logarithms",
                 is_gradient ? &operands[a->parts.rest + LOGARITHMS] : &results[LOGARITHMS], 1);
  if (!is_gradient) return;
  form_add_array(form, "DOut", &operands[a->parts.rest + D_OUT], a->parts.value_size);
  static const char *const names[] = {"DQ", "DK", "DV"};
  for (int i = QUERIES; i <= VALUES; i++) {
    Layout layout = a->attrs->joins_gradients ? joined_gradient(form->cx, step, a, i) : results[i];
    form_add_array(form, names[i], &layout, layout.shape.dims[3]);
  }
}

Text attention_form(const Lowering *lowering, const Attention *a) {
  Text form = form_begin(lowering->cx, a->dtype);
  form_add_number(&form, "BATCH", a->parts.batch);
  form_add_number(&form, "KEY_HEADS", a->parts.key_heads);
  form_add_number(&form, "GROUP", a->parts.group);
  form_add_number(&form, "TOKENS", a->parts.tokens);
  form_add_number(&form, "KEYS", a->parts.keys);
  form_add_number(&form, "KEY_SIZE", a->parts.key_size);
  form_add_number(&form, "VALUE_SIZE", a->parts.value_size);
  form_add_number(&form, "SCALE_BITS", float_bits((float)a->attrs->scale));
  form_add_number(&form, "CAP_BITS", a->attrs->softcap ? float_bits((float)a->attrs->softcap) : 0);
  form_add_number(&form, "SCALE_IS_ORDINARY", is_ordinary(a->attrs->scale));
  form_add_number(&form, "CAP_IS_ORDINARY",
                  dtype_is_half(a->dtype) && a->attrs->softcap && is_ordinary(fabs(a->attrs->scale)) &&
                      is_ordinary(fabs(a->attrs->scale) / a->attrs->softcap));
  form_add_number(&form, "OFFSET", a->attrs->offset);
  form_add_number(&form, "WINDOW", a->attrs->window);
  form_add_number(&form, "IS_CAUSAL", a->attrs->causal);
  form_add_number(&form, "HAS_SINKS", a->attrs->has_sinks);
  form_add_number(&form, "HAS_OFFSETS", a->attrs->has_offsets);
  form_add_number(&form, "HIDDEN_ROWS_ARE_NAN", a->attrs->hidden_rows_are_nan);
  form_add_number(&form, "ZEROES_NAN_ROWS", a->attrs->zeroes_nan_rows);
  form_add_layouts(&form, lowering->step, a);
  form_add_functions(&form, lowering, a);
  return form;
}

void add_attention_launch(Lowering *lowering, const Attention *a, TemplateLaunch launch,
                          const Place *arguments, int count) {
  Place *all = NEW_ARRAY(lowering->cx, Place, count + a->parts.array_count);
  for (int i = 0; i < count + a->parts.array_count; i++)
    all[i] = i < count ? arguments[i] : operand_place(VALUES + 1 + i - count);
  add_template_launch(lowering, launch, all, count + a->parts.array_count);
}
