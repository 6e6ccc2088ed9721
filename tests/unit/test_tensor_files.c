#include <math.h>
#include <unistd.h>

#include "io/convert.h"
#include "io/formats.h"
#include "io/number_text.h"
#include "support/test.h"

static Bytes bytes_of(const Text *text) { return (Bytes){(const uint8_t *)text->bytes, text->length}; }

static Bytes npy_file(Context *cx, int version, const char *dict, const void *data, size_t size) {
  Text file = {.cx = cx};
  text_append(&file, "\x93NUMPY");
  append_little_endian(&file, (uint64_t)version, 2);
  append_little_endian(&file, strlen(dict), version == 1 ? 2 : 4);
  text_append(&file, dict);
  text_append_bytes(&file, data, size);
  return bytes_of(&file);
}

static Bytes npy_of(Context *cx, const char *type, const char *shape, const void *data, size_t size) {
  return npy_file(cx, 1,
                  format_string(cx, "{'descr': %s, 'fortran_order': False, 'shape': %s, }\n", type, shape),
                  data, size);
}

static Bytes safetensors_file(Context *cx, const char *header, const void *data, size_t size) {
  Text file = {.cx = cx};
  append_little_endian(&file, strlen(header), 8);
  text_append(&file, header);
  text_append_bytes(&file, data, size);
  return bytes_of(&file);
}

static Tensor first_tensor(Context *cx, Bytes bytes) {
  return tensors_read_bytes(cx, "file", bytes).tensors.items[0].tensor;
}

typedef struct {
  Context *cx;
  Bytes bytes;
} Reading;

static void read_bytes(void *argument) {
  const Reading *r = argument;
  tensors_read_bytes(r->cx, "file", r->bytes);
}

static void assert_refused(Context *cx, Bytes bytes, const char *part) {
  Bytes exact = {duplicate(cx, bytes.bytes, bytes.size, 1), bytes.size}; // so that ASan sees an overrun
  assert_fails(cx, read_bytes, &(Reading){cx, exact}, STATUS_BAD_INPUT, part);
}

static Bytes written(Context *cx, const char *extension, const TensorList *tensors) {
  const char *path = format_string(cx, "/tmp/mlxrun-test-%d%s", getpid(), extension);
  tensors_write(cx, path, tensors);
  Bytes bytes = file_read(cx, path, NOWHERE);
  unlink(path);
  return bytes;
}

TEST(npy_versions_one_to_three_read_alike) {
  const char *dict = "{\"shape\":(2,),\"descr\":\"<i2\",\"fortran_order\":False}";
  for (int version = 1; version <= 3; version++)
    ASSERT_VALUES(first_tensor(cx, npy_file(cx, version, dict, (int16_t[]){-3, 7}, 4)), -3, 7);
  assert_refused(cx, npy_file(cx, 4, dict, (int16_t[]){-3, 7}, 4), "version 4");
}

TEST(fortran_order_becomes_row_major) {
  const char *dict = "{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3, 2)}";
  Tensor t = first_tensor(cx, npy_file(cx, 1, dict, (uint8_t[]){0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11}, 12));
  ASSERT_VALUES(t, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11);
}

TEST(big_endian_swaps_each_number_and_each_half_of_a_complex_one) {
  ASSERT_VALUES(first_tensor(cx, npy_of(cx, "'>i4'", "(1,)", "\0\0\1\2", 4)), 258);
  ASSERT_VALUES(first_tensor(cx, npy_of(cx, "'>c8'", "()", "\x3f\x80\0\0\xc0\0\0\0", 8)), 1, -2);
}

TEST(two_bytes_of_void_are_bfloat16) {
  Tensor t = first_tensor(cx, npy_of(cx, "'<V2'", "(1,)", (uint16_t[]){0x3fc0}, 2));
  assert_int_equal(t.dtype, DT_BFLOAT16);
  ASSERT_VALUES(t, 1.5);
}

TEST(any_nonzero_byte_is_a_plain_true) {
  assert_memory_equal(first_tensor(cx, npy_of(cx, "'|b1'", "(3,)", "\xff\0\2", 3)).data, "\1\0\1", 3);
}

TEST(what_npy_cannot_give_is_refused_by_its_cause) {
  assert_refused(cx, npy_of(cx, "'|O'", "(1,)", "12345678", 8), "pickled");
  assert_refused(cx, npy_of(cx, "[('a', '<f4')]", "(1,)", "1234", 4), "structured");
  assert_refused(cx, npy_of(cx, "'<c16'", "(0,)", "", 0), "complex128");
  assert_refused(cx, npy_of(cx, "'<f4'", "(99999999999999999999,)", "", 0), "overflows");
  assert_refused(cx, npy_of(cx, "'<f4'", "(4294967296, 4294967296)", "", 0), "");
  assert_refused(cx, npy_of(cx, "'<f4'", "(1,)", "12345678", 8), "more than one array");
  assert_refused(cx, npy_file(cx, 1, "{'descr': '<f4', 'shape': ()}", "1234", 4), "fortran_order");
}

TEST(a_git_lfs_pointer_is_named) {
  const char *pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n";
  assert_refused(cx, (Bytes){(const uint8_t *)pointer, strlen(pointer)}, "Git LFS pointer");
}

TEST(safetensors_may_have_null_metadata_and_unaligned_data) {
  const char *header = "{\"__metadata__\":null,\"a\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[0,1]},"
                       "\"é\":{\"dtype\":\"F32\",\"shape\":[],\"data_offsets\":[1,5]}} ";
  TensorFile file = tensors_read_bytes(cx, "file", safetensors_file(cx, header, "\7\0\0\x80\x3f", 5));
  assert_int_equal(file.tensors.count, 2);
  ASSERT_VALUES(tensors_find(&file.tensors, "é")->tensor, 1);
}

TEST(fp8_is_read_as_bytes_that_can_be_decoded) {
  const char *header = "{\"w\":{\"dtype\":\"F8_E4M3\",\"shape\":[4],\"data_offsets\":[0,4]}}";
  NamedTensor w =
      tensors_read_bytes(cx, "file", safetensors_file(cx, header, "\x38\xfe\x01\x7f", 4)).tensors.items[0];
  assert_int_equal(w.tensor.dtype, DT_UINT8);
  ASSERT_VALUES(tensor_from_fp8(cx, w.tensor, w.fp8), 1, -448, 0x1p-9, NAN);
  ASSERT_VALUES(tensor_from_fp8(cx, (Tensor){DT_UINT8, SHAPE(2), "\x3c\x7c"}, FP8_E5M2), 1, INFINITY);
}

TEST(a_safetensors_header_that_contradicts_itself_is_refused) {
  const char *entry = "{\"dtype\":\"U8\",\"shape\":[2],\"data_offsets\":[0,2]}";
  assert_refused(cx, safetensors_file(cx, format_string(cx, "{\"a\":%s,\"a\":%s}", entry, entry), "1234", 4),
                 "repeated");
  assert_refused(cx, safetensors_file(cx, format_string(cx, "{\"a\":%s,\"b\":%s}", entry, entry), "12", 2),
                 "overlaps");
  assert_refused(
      cx, safetensors_file(cx, "{\"a\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[0,4]}}", "1234", 4),
      "takes 8 bytes");
}

static TensorList one_of_each_type(Context *cx) {
  static const double values[] = {0, 1, 0.1, -2.5, 100, 1e-40};
  TensorList tensors = {0};
  for (DType dtype = 0; dtype < DT_COUNT; dtype++) {
    Tensor t = tensor_convert(cx, (Tensor){DT_FLOAT64, shape_copy(cx, SHAPE(2, 3)), values}, dtype);
    PUSH(cx, &tensors, (NamedTensor){.name = format_string(cx, "a \"%s\"", dtype_name(dtype)), .tensor = t});
  }
  PUSH(cx, &tensors, (NamedTensor){.name = "empty", .tensor = {DT_INT8, shape_copy(cx, SHAPE(2, 0)), ""}});
  return tensors;
}

TEST(every_type_survives_every_format_bit_for_bit) {
  static const char *const extensions[] = {".safetensors", ".npz", ".json"};
  TensorList tensors = one_of_each_type(cx);
  for (size_t i = 0; i < COUNT_OF(extensions); i++) {
    TensorFile file = tensors_read_bytes(cx, "file", written(cx, extensions[i], &tensors));
    FOR_EACH (array, &tensors) {
      Tensor want = array->tensor, got = tensors_find(&file.tensors, array->name)->tensor;
      if (want.dtype == DT_BFLOAT16 && !strcmp(extensions[i], ".npz"))
        want = tensor_convert(cx, want, DT_FLOAT32);
      assert_string_equal(type_text(cx, got.dtype, got.shape), type_text(cx, want.dtype, want.shape));
      assert_memory_equal(got.data, want.data, tensor_bytes(want));
    }
  }
}

TEST(every_truncation_is_refused) {
  static const char *const extensions[] = {".safetensors", ".npz", ".npy"};
  TensorList tensors = one_of_each_type(cx);
  tensors.count = 1;
  for (size_t i = 0; i < COUNT_OF(extensions); i++) {
    Bytes whole = written(cx, extensions[i], &tensors);
    for (size_t size = 0; size < whole.size; size++) assert_refused(cx, (Bytes){whole.bytes, size}, "");
  }
}

TEST(a_changed_byte_in_an_archive_is_noticed) {
  TensorList tensors = {0};
  PUSH(cx, &tensors, (NamedTensor){.name = "a", .tensor = {DT_UINT8, shape_copy(cx, SHAPE(4)), "DATA"}});
  Bytes whole = written(cx, ".npz", &tensors);
  char *copy = duplicate(cx, whole.bytes, whole.size, 1), *data = memmem(copy, whole.size, "DATA", 4);
  *data = 'd';
  assert_refused(cx, (Bytes){(const uint8_t *)copy, whole.size}, "checksum");
}

TEST(floats_are_written_with_the_fewest_digits_that_read_back) {
  assert_string_equal(float_digits(DT_FLOAT32, 0.1f).text, "0.1");
  assert_string_equal(float_digits(DT_FLOAT64, 0.1f).text, "0.10000000149011612");
  assert_string_equal(float_digits(DT_FLOAT32, 1e-45f).text, "1e-45");
  assert_string_equal(float_digits(DT_FLOAT32, -0.0).text, "-0.0");
  assert_string_equal(float_digits(DT_FLOAT32, 1e20f).text, "1e+20");
  assert_string_equal(float_digits(DT_BFLOAT16, 2048).text, "2048.0");
  assert_string_equal(float_digits(DT_FLOAT16, 0.0999755859375).text, "0.1");
  assert_string_equal(float_digits(DT_FLOAT64, 1e16 + 2).text, "1.0000000000000002e+16");
  assert_string_equal(float_digits(DT_FLOAT64, -0x1p-44).text, "-5.684341886080802e-14");
  assert_string_equal(float_digits(DT_FLOAT32, 0x1p-96).text, "1.2621775e-29");
}

TEST(an_integer_fits_a_type_only_if_it_keeps_its_value) {
  Tensor t = {DT_INT64, SHAPE(4), (int64_t[]){1, 255, 16777217, -1}};
  assert_int_equal(tensor_first_misfit(t, DT_BOOL), 1);
  assert_int_equal(tensor_first_misfit(t, DT_UINT8), 2);
  assert_int_equal(tensor_first_misfit(t, DT_FLOAT32), 2);
  assert_int_equal(tensor_first_misfit(t, DT_UINT64), 3);
  assert_int_equal(tensor_first_misfit(t, DT_INT32), -1);
}
