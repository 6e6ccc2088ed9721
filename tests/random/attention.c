// Attention in the forms that are recognised, with masks, caches and gradients.
#include "random/generator.h"

static const char *attention_mask(Generator *g, DType dtype, Shape scores) {
  int64_t queries = scores.dims[2], keys = scores.dims[3];
  const char *i = EXPRESSION("mx.arange(%lld)[:, None]", (long long)queries),
             *j = EXPRESSION("mx.arange(%lld)", (long long)keys);
  switch (draw_between(g, 0, 4)) {
  case 0: return EXPRESSION("%s <= %s + %d", j, i, (int)draw_between(g, 0, keys));
  case 1: return EXPRESSION("%s // 130 == %s // 130", j, i);
  case 2: return EXPRESSION("%s < %d", j, (int)draw_between(g, 1, keys));
  case 3: return new_input(g, DT_BOOL, SHAPE(queries, keys)).name;
  default: return EXPRESSION("%s > 0", new_input(g, dtype, SHAPE(scores.dims[0], 1, 1, keys)).name);
  }
}

// Keys or values that are stored, joined or gathered.
static const char *cached(Generator *g, DType dtype, Shape shape, int kind) {
  const int64_t *dims = shape.dims;
  if (kind == 1)
    return EXPRESSION("mx.concatenate([%s, %s], 2)",
                      new_input(g, dtype, SHAPE(dims[0], dims[1], dims[2] - 3, dims[3])).name,
                      new_input(g, dtype, SHAPE(dims[0], dims[1], 3, dims[3])).name);
  if (kind != 2) return new_input(g, dtype, shape).name;
  return EXPRESSION("%s[%s %% 9].swapaxes(1, 2)", new_input(g, dtype, SHAPE(9, dims[1], dims[3])).name,
                    new_input(g, DT_UINT32, SHAPE(dims[0], dims[2])).name);
}

// With operands of its own, as few arrays have the sizes that the kernels differ by.
const char *attention_of_any_form(Generator *g, Operand x) {
  if (!dtype_widens_to_float32(x.dtype) || !dtype_is_float(x.dtype)) return NULL;
  int64_t batch = draw_between(g, 1, 2), heads = draw_between(g, 1, 2), size = 8 * draw_between(g, 1, 10);
  int64_t queries = draw_between(g, 1, chance(g, 70) ? 280 : 20), keys = draw_between(g, 16, 300);
  Shape shape = SHAPE(batch, chance(g, 50) ? heads : 1, keys, size),
        scores = SHAPE(batch, heads, queries, keys);
  int kind = (int)draw_between(g, 0, 3);
  const char *q = EXPRESSION("%s * 0.125", new_input(g, x.dtype, SHAPE(batch, heads, queries, size)).name);
  const char *k = cached(g, x.dtype, shape, kind), *v = cached(g, x.dtype, shape, kind),
             *seen = attention_mask(g, x.dtype, scores);
  if (chance(g, 50)) {
    const char *mask = chance(g, 40)   ? seen
                       : chance(g, 60) ? draw_word(g, "None 'causal' 'causal',window=70")
                                       : new_input(g, x.dtype, scores).name;
    const char *f = EXPRESSION("lambda *y: ext.attention(*y, scale=0.25, mask=%s, softcap=%s)", mask,
                               draw_word(g, "None None 2.0 40.0"));
    return chance(g, 50) ? EXPRESSION("(%s)(%s, %s, %s)", f, q, k, v)
                         : EXPRESSION("mx.vjp(%s, [%s, %s, %s], [%s])[1][%s]", f, q, k, v,
                                      new_input(g, x.dtype, SHAPE(batch, heads, queries, size)).name,
                                      draw_word(g, "0 1 2"));
  }
  const char *s = EXPRESSION("(%s @ %s.swapaxes(2, 3) * 0.25)", q, k);
  if (chance(g, 40))
    s = EXPRESSION("%s(%s * %s)", draw_word(g, "mx.tanh mx.abs mx.sigmoid"), s,
                   new_input(g, x.dtype, SHAPE(heads, 1, keys)).name);
  if (chance(g, 40)) s = EXPRESSION("%s + %s", s, new_input(g, x.dtype, SHAPE(heads, queries, keys)).name);
  return EXPRESSION("mx.softmax(mx.where(%s, %s, -mx.inf), axis=-1) @ %s", seen, s, v);
}
