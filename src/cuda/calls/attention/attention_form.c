#include <string.h>

#include "base/numbers.h"
#include "cuda/calls/attention/attention.h"

Attention attention_of(const CudaDevice *device, const Node *call) {
  const Node *q = call->operands[QUERIES], *v = call->operands[VALUES];
  Attention a = {.device = device,
                 .attrs = ATTRS(AttentionAttrs, call),
                 .dtype = q->dtype,
                 .batch = node_dim(q, 0),
                 .key_heads = node_dim(v, 1),
                 .group = node_dim(q, 1) / max64(node_dim(v, 1), 1),
                 .tokens = node_dim(q, 2),
                 .keys = node_dim(v, 2),
                 .key_size = node_dim(q, 3),
                 .value_size = node_dim(v, 3),
                 .rest = VALUES + 1};
  a.rows = a.group * a.tokens;
  a.mask = a.attrs->has_mask ? a.rest++ : -1;
  a.sinks = a.attrs->has_sinks ? a.rest++ : -1;
  a.offsets = a.attrs->has_offsets ? a.rest++ : -1;
  a.appended = a.attrs->has_appended ? a.rest : -1;
  a.cached = a.keys;
  if (a.appended >= 0) a.keys += node_dim(call->operands[a.appended], 2);
  return a;
}

bool attention_is_supported(const Attention *a) {
  const int64_t extents[] = {
      a->batch * a->key_heads, a->key_heads * a->group, a->rows, a->keys, a->key_size, a->value_size};
  for (size_t i = 0; i < COUNT_OF(extents); i++)
    if (extents[i] < 1 || extents[i] > MOST_INDEX) return false;
  return dtype_widens_to_float32(a->dtype);
}

bool attention_accepts(const CudaDevice *device, const Node *call, int operand, const Layout *layout) {
  Attention a = attention_of(device, call);
  return operand == a.mask || (operand != a.sinks && operand != a.offsets && suits_tiles(layout));
}

static uint32_t float_bits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

Text attention_form(const Lowering *lowering, const Attention *a) {
  const Layout *operands = lowering->step->operands, *mask = &operands[a->mask < 0 ? QUERIES : a->mask];
  Text form = form_begin(lowering->cx, a->dtype);
  form_add_number(&form, "BATCH", a->batch);
  form_add_number(&form, "KEY_HEADS", a->key_heads);
  form_add_number(&form, "GROUP", a->group);
  form_add_number(&form, "TOKENS", a->tokens);
  form_add_number(&form, "KEYS", a->keys);
  form_add_number(&form, "KEY_SIZE", a->key_size);
  form_add_number(&form, "VALUE_SIZE", a->value_size);
  form_add_number(&form, "SCALE_BITS", float_bits((float)a->attrs->scale));
  form_add_number(&form, "CAP_BITS", a->attrs->softcap ? float_bits((float)a->attrs->softcap) : 0);
  form_add_number(&form, "OFFSET", a->attrs->offset);
  form_add_number(&form, "WINDOW", a->attrs->window);
  form_add_number(&form, "IS_CAUSAL", a->attrs->causal);
  form_add_number(&form, "HAS_MASK", a->attrs->has_mask);
  form_add_number(&form, "MASK_IS_BOOL", mask->dtype == DT_BOOL);
  form_add_number(&form, "HAS_SINKS", a->attrs->has_sinks);
  form_add_number(&form, "HAS_OFFSETS", a->attrs->has_offsets);
  form_add_array(&form, "Q", &operands[QUERIES], a->key_size);
  form_add_array(&form, "K", &operands[KEYS], a->key_size);
  form_add_array(&form, "V", &operands[VALUES], a->value_size);
  form_add_array(&form, "Mask", mask, 1);
  return form;
}
