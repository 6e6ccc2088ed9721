#include "random/weights.h"

#include "graph/packed/formats.h"

static Shape with_last(Generator *g, Shape shape, int64_t extent) {
  return shape_with(g->cx, shape, shape.rank - 1, extent);
}

static int64_t last_of(Shape shape) { return shape.dims[shape.rank - 1]; }

// The cast keeps it from being a loop's state, which could leave the range.
Operand new_integers(Generator *g, DType dtype, Shape shape, int64_t low, int64_t end) {
  return define(g, EXPRESSION("input('x%zu', mx.%s, %s, uniform=[%lld, %lld]).astype(mx.%s)", g->script.count,
                              dtype_name(dtype), shape_text(g->cx, shape), (long long)low, (long long)end,
                              dtype_name(dtype)));
}

typedef const char *Stored(Generator *g, DType dtype, Shape shape);

static const char *viewed(Generator *g, Stored *stored, DType dtype, Shape shape) {
  int rank = shape.rank;
  if (chance(g, 35)) {
    Shape swapped = shape_with(g->cx, with_last(g, shape, shape.dims[rank - 2]), rank - 2, last_of(shape));
    return EXPRESSION("%s.swapaxes(-1, -2)", stored(g, dtype, swapped));
  }
  if (chance(g, 85)) return stored(g, dtype, shape);
  int64_t start = chance(g, 50) ? 16 : draw_below(g, 4), end = start + last_of(shape),
          spare = draw_below(g, 3);
  return EXPRESSION("%s[..., %lld:%lld]", stored(g, dtype, with_last(g, shape, end + 8 * spare)),
                    (long long)start, (long long)end);
}

static const char *stored_floats(Generator *g, DType dtype, Shape shape) {
  static const DType others[] = {DT_FLOAT32, DT_FLOAT16, DT_BFLOAT16, DT_INT8};
  if (chance(g, 80)) return new_input(g, dtype, shape).name;
  DType other = others[draw_below(g, COUNT_OF(others))];
  return EXPRESSION("%s.astype(mx.%s)", new_input(g, other, shape).name, dtype_name(dtype));
}

// Both signs, and neither a NaN nor a number whose products overflow float16.
static const char *stored_fp8(Generator *g, DType dtype, Shape shape) {
  const char *bytes = chance(g, 50)   ? EXPRESSION("%s & 0xBF", new_integers(g, DT_UINT8, shape, 0, 256).name)
                      : chance(g, 50) ? new_integers(g, DT_UINT8, shape, 0, 72).name
                                      : new_integers(g, DT_UINT8, shape, 128, 200).name;
  return EXPRESSION("mx.from_fp8(%s, mx.%s)", bytes, dtype_name(dtype));
}

const char *draw_fp8(Generator *g, DType dtype, Shape shape) { return viewed(g, stored_fp8, dtype, shape); }

const char *draw_matrices(Generator *g, DType dtype, Shape shape) {
  return viewed(g, chance(g, 5) ? stored_fp8 : stored_floats, dtype, shape);
}

// At times some columns of a wider array, so that its rows are not aligned.
static const char *new_part(Generator *g, DType dtype, Shape shape) {
  int64_t start = chance(g, 12) ? draw_between(g, 1, 3) : 0;
  shape = with_last(g, shape, start + last_of(shape));
  Operand part =
      dtype == DT_UINT32 ? new_integers(g, dtype, shape, 0, 1LL << 32) : new_input(g, dtype, shape);
  return start ? EXPRESSION("%s[..., %d:]", part.name, (int)start) : part.name;
}

static const char *draw_affine(Generator *g, DType dtype, Shape shape) {
  int64_t bits = *draw_word(g, "2 3 4 4 4 4 5 6 8") - '0', group = (int64_t)32 << draw_below(g, 3);
  while (last_of(shape) % group) group /= 2;
  const char *codes = new_part(g, DT_UINT32, with_last(g, shape, last_of(shape) * bits / 32));
  const char *scales = new_part(g, dtype, with_last(g, shape, last_of(shape) / group));
  const char *biases = new_part(g, dtype, with_last(g, shape, last_of(shape) / group));
  return EXPRESSION("%s, %s%s, %s, group_size=%d, bits=%d", codes, scales, bits > 4 ? " / 64" : "", biases,
                    (int)group, (int)bits);
}

const char *draw_quantized(Generator *g, DType dtype, Shape shape) {
  static const struct {
    const char *name, *mask; // which leaves no NaN
    int bits, group, least_scale, scale_end;
  } modes[] = {{"mxfp4", "", 4, 32, 122, 129},
               {"mxfp8", " & 0xBFBFBFBF", 8, 32, 122, 129},
               {"nvfp4", "", 4, 16, 0, 64}};
  if (chance(g, 65)) return draw_affine(g, dtype, shape);
  int64_t i = draw_below(g, COUNT_OF(modes)), length = last_of(shape);
  const char *codes =
      new_integers(g, DT_UINT32, with_last(g, shape, length * modes[i].bits / 32), 0, 1LL << 32).name;
  const char *scales = new_integers(g, DT_UINT8, with_last(g, shape, length / modes[i].group),
                                    modes[i].least_scale, modes[i].scale_end)
                           .name;
  return EXPRESSION("%s%s, %s, group_size=%d, bits=%d, mode='%s'", codes, modes[i].mask, scales,
                    modes[i].group, modes[i].bits, modes[i].name);
}

const char *draw_ggml(Generator *g, DType dtype, Shape shape) {
  bool is_long = last_of(shape) % 256 == 0 && chance(g, 80);
  PackedFormat format;
  do format = (PackedFormat)draw_between(g, PACKED_Q4_0, PACKED_FORMAT_COUNT - 1);
  while (packed_info[format].block_length != (is_long ? 256 : 32));
  const PackedInfo *info = &packed_info[format];
  int size = info->block_bytes;
  int64_t length = last_of(shape) / info->block_length * size;
  const char *raw = new_integers(g, DT_UINT8, with_last(g, shape, length), 0, 256).name;
  // Scales lie at either end of a block. Their exponents are set, so that they are small and finite.
  const char *is_exponent =
      format == PACKED_GGML_MXFP4 ? "i == 0" : EXPRESSION("i in (1, 3, %d, %d)", size - 3, size - 1);
  raw = define(g, EXPRESSION("mx.where(mx.tile(mx.array([%s for i in range(%d)]), %lld), %s %s, %s)",
                             is_exponent, size, (long long)(length / size), raw,
                             format == PACKED_GGML_MXFP4 ? "& 7 | 120" : "& 0x87 | 0x18", raw))
            .name;
  return EXPRESSION("ext.ggml_dequantize(%s, '%s', mx.%s)", raw, info->name, dtype_name(dtype));
}
