// Exports written byte by byte, for what the files of tests/formats cannot hold: a CPU build of MLX writes no
// fused primitives.
#include "reading.h"

#define PUT(file, Type, ...) text_append_bytes(file, (Type[]){__VA_ARGS__}, sizeof((Type[]){__VA_ARGS__}))

static void put_string(Text *file, const char *string) {
  PUT(file, uint64_t, strlen(string));
  text_append(file, string);
}

static void put_shape(Text *file, Shape shape) {
  PUT(file, uint64_t, shape.rank);
  for (int i = 0; i < shape.rank; i++) PUT(file, int32_t, shape.dims[i]);
}

static void put_dtype(Text *file, DType dtype) {
  PUT(file, int32_t, dtype);
  PUT(file, uint8_t, dtype_size(dtype));
}

typedef struct {
  const char *version;
  bool has_metadata;
  const char *primitive;
  Bytes state;
} Sample;

#define STATE(string)                                                                                        \
  { (const uint8_t *)(string), sizeof(string) - 1 }

// One primitive of the GPU's stream, on constants.
static Bytes export_with(Context *cx, Sample sample, const Tensor *operands, size_t count,
                         const ArrayType *results, size_t result_count) {
  Text file = {.cx = cx};
  put_string(&file, sample.version);
  PUT(&file, int32_t, 1);
  PUT(&file, bool, false);
  if (sample.has_metadata) put_string(&file, "note");
  PUT(&file, uint64_t, 0, 0, 0, result_count);
  for (size_t i = 0; i < result_count; i++) PUT(&file, uint64_t, count + i);
  PUT(&file, uint64_t, count + 1);
  for (size_t i = 0; i < count; i++) {
    PUT(&file, uint64_t, i);
    PUT(&file, bool, false, true);
    put_shape(&file, operands[i].shape);
    put_dtype(&file, operands[i].dtype);
    text_append_bytes(&file, operands[i].data, shape_size(operands[i].shape) * dtype_size(operands[i].dtype));
  }
  PUT(&file, uint64_t, count);
  PUT(&file, bool, true);
  PUT(&file, uint64_t, count);
  for (size_t i = 0; i < count; i++) PUT(&file, uint64_t, i);
  PUT(&file, int32_t, 0, 1, 0);
  put_string(&file, sample.primitive);
  text_append_bytes(&file, sample.state.bytes, sample.state.size);
  PUT(&file, uint64_t, result_count - 1);
  if (result_count > 1) PUT(&file, uint64_t, 2, count, count + 1, 2);
  for (size_t i = 0; i < result_count; i++) put_shape(&file, results[i].shape);
  if (result_count > 1) PUT(&file, uint64_t, 2);
  for (size_t i = 0; i < result_count; i++) put_dtype(&file, results[i].dtype);
  return (Bytes){(const uint8_t *)file.bytes, file.length};
}

// All three operands are [2, 4].
static Bytes export_of(Context *cx, Sample sample) {
  Tensor x = {DT_FLOAT32, SHAPE(1, 1, 2, 1), (float[]){2, 4}};
  return export_with(cx, sample, (Tensor[]){x, x, x}, 3, &(ArrayType){x.dtype, x.shape}, 1);
}

static const Tensor *outputs_of(Context *cx, Bytes export) {
  Reading r = {cx, .bytes = export};
  read_bytes(&r);
  return evaluate(cx, r.file.graph).outputs;
}

static Tensor result_of(Context *cx, Sample sample) { return outputs_of(cx, export_of(cx, sample))[0]; }

#define ATTENTION "ScaledDotProductAttention"
#define CAUSAL_MEAN "\0\0\0\0\1" // a scale of 0, then `causal`

static const Sample samples[] = {
    {"0.26.2", false, ATTENTION, STATE(CAUSAL_MEAN)},
    {"0.29.1", false, ATTENTION, STATE(CAUSAL_MEAN "\0")},
    {"0.30.0", false, ATTENTION, STATE(CAUSAL_MEAN "\0\0")},
    {"0.32.1.dev20260801+abc", false, ATTENTION, STATE(CAUSAL_MEAN "\0\0")},
    {"0.32.1", true, ATTENTION, STATE(CAUSAL_MEAN "\0\0")},
    {"0.32.2", true, ATTENTION, STATE(CAUSAL_MEAN "\0\0\0")},
    {"0.32.5", true, ATTENTION, STATE(CAUSAL_MEAN "\0\xFF\xFF\xFF\xFF\0\0")},
    {"1.0.0", true, ATTENTION, STATE(CAUSAL_MEAN "\0\xFF\xFF\xFF\xFF\0\0")},
};

TEST(each_release_has_its_layout) {
  for (size_t i = 0; i < COUNT_OF(samples); i++) ASSERT_VALUES(result_of(cx, samples[i]), 2, 3);
}

TEST(attention_keeps_its_window) {
  ASSERT_VALUES(result_of(cx, (Sample){"0.32.5", true, ATTENTION, STATE(CAUSAL_MEAN "\0\1\0\0\0\0\0")}), 2,
                4);
}

// Groups of 32, 4 bits, mxfp4, packing. The values are those of MLX 0.32.1 and 0.32.2.
TEST(scales_round_as_in_the_release_that_exported_them) {
  Tensor w = {DT_FLOAT32, SHAPE(3, 32), (float[96]){6.5F, -1, [32] = 9, -1}};
  ArrayType packed[] = {{DT_UINT32, SHAPE(3, 4)}, {DT_UINT8, SHAPE(3, 1)}};
  Sample sample = {"0.32.1", true, "Quantize", STATE("\x20\0\0\0\4\0\0\0\1\0\0\0\0")};
  const Tensor *nearest = outputs_of(cx, export_with(cx, sample, &w, 1, packed, 2));
  ASSERT_VALUES(nearest[0], 0xA7, 0, 0, 0, 0x96, 0, 0, 0, 0, 0, 0, 0);
  ASSERT_VALUES(nearest[1], 127, 128, 0);
  sample.version = "0.32.2";
  const Tensor *upward = outputs_of(cx, export_with(cx, sample, &w, 1, packed, 2));
  ASSERT_VALUES(upward[0], 0x95, 0, 0, 0, 0x96, 0, 0, 0, 0, 0, 0, 0);
  ASSERT_VALUES(upward[1], 128, 128, 0);
}

// Groups of 16, 4 bits, nvfp4, transposed. Each of two experts has one row of ones.
TEST(gathered_experts_have_their_global_scales) {
  Tensor operands[] = {
      {DT_FLOAT32, SHAPE(1, 1, 16), (float[16]){1, 2}},
      {DT_UINT32, SHAPE(2, 1, 2), (uint32_t[]){0x22222222, 0x22222222, 0x22222222, 0x22222222}},
      {DT_UINT8, SHAPE(2, 1, 1), (uint8_t[]){0x38, 0x38}},
      {DT_FLOAT32, SHAPE(2), (float[]){2688, 2 * 2688}},
      {DT_UINT32, SHAPE(2), (uint32_t[]){0, 0}},
      {DT_UINT32, SHAPE(2), (uint32_t[]){1, 0}},
  };
  Sample sample = {"0.32.5", true, "GatherQMM", STATE("\x10\0\0\0\4\0\0\0\3\0\0\0\1\0\0")};
  Bytes export =
      export_with(cx, sample, operands, COUNT_OF(operands), &(ArrayType){DT_FLOAT32, SHAPE(2, 1, 1)}, 1);
  ASSERT_VALUES(outputs_of(cx, export)[0], 6, 3);
}

TEST(what_cannot_be_read_is_named_with_the_version) {
  assert_bytes_refused(cx, export_of(cx, (Sample){"0.31.1", false, "Teleport", STATE("")}),
                       "unknown primitive 'Teleport' (exported by MLX 0.31.1)");
  assert_bytes_refused(cx, export_of(cx, (Sample){"0.40.0", true, ATTENTION, STATE("")}),
                       "MLX 0.40.0, which is newer");
  assert_bytes_refused(cx, export_of(cx, (Sample){"0.22.0", false, "Select", STATE("")}), "from MLX 0.22.0");
  assert_bytes_refused(cx, export_of(cx, (Sample){"0.31.1", false, "Exp", STATE("")}),
                       "Exp, primitive 1 of the trace");
}

TEST(a_custom_kernel_is_refused_by_name) {
  Text state = {.cx = cx};
  put_string(&state, "my_kernel");
  put_string(&state, "out[0] = 1;");
  PUT(&state, int32_t, 1, 1, 1, 1, 1, 1);
  PUT(&state, uint64_t, 1);
  PUT(&state, bool, false, false, false, true, true);
  PUT(&state, float, 0);
  PUT(&state, uint64_t, 1);
  PUT(&state, int32_t, 2);
  PUT(&state, bool, true, false);
  PUT(&state, int32_t, 0);
  assert_bytes_refused(
      cx, export_of(cx, (Sample){"0.31.1", false, "CustomKernel", {(uint8_t *)state.bytes, state.length}}),
      "'my_kernel' is a Metal or CUDA kernel");
}

TEST(every_truncation_is_refused) {
  Bytes whole = export_of(cx, samples[0]);
  for (size_t size = 1; size < whole.size; size++)
    assert_bytes_refused(cx, (Bytes){duplicate(cx, whole.bytes, size, 1), size},
                         size < sizeof(uint64_t) ? "" : "truncated");
}
