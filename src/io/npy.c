// NumPy's .npy, versions 1 to 3: a Python dict that describes the array, then its elements.
#include <ctype.h>
#include <inttypes.h>

#include "base/console.h"
#include "base/numbers.h"
#include "io/convert.h"
#include "io/formats.h"

#define MAGIC "\x93NUMPY"
#define HEADER_ALIGNMENT 64

// MLX writes bfloat16 as two bytes of void.
static const char *const type_codes[DT_COUNT] = {
    [DT_BOOL] = "b1",    [DT_UINT8] = "u1",   [DT_UINT16] = "u2",   [DT_UINT32] = "u4",   [DT_UINT64] = "u8",
    [DT_INT8] = "i1",    [DT_INT16] = "i2",   [DT_INT32] = "i4",    [DT_INT64] = "i8",    [DT_FLOAT16] = "f2",
    [DT_FLOAT32] = "f4", [DT_FLOAT64] = "f8", [DT_BFLOAT16] = "V2", [DT_COMPLEX64] = "c8"};

typedef struct {
  Context *cx;
  Loc file;
  const char *next;
  Tensor tensor;
  bool is_big_endian, is_column_major;
  const char *unreadable; // why, if the type is one that mlxrun lacks
} Header;

_Noreturn static void fail_malformed(const Header *h, const char *expected) {
  fail(h->cx, h->file, "malformed .npy header: expected %s at \"%.20s\"", expected, h->next);
}

static bool accept(Header *h, const char *token) {
  h->next += strspn(h->next, " \t\r\n");
  if (strncmp(h->next, token, strlen(token)) != 0) return false;
  h->next += strlen(token);
  return true;
}

static void expect(Header *h, const char *token) {
  if (!accept(h, token)) fail_malformed(h, token);
}

static const char *read_string(Header *h) {
  if (!accept(h, "'") && !accept(h, "\"")) fail_malformed(h, "a string");
  const char *start = h->next, *end = strchr(start, start[-1]);
  if (!end) fail_malformed(h, "the end of a string");
  h->next = end + 1;
  return copy_string(h->cx, start, (size_t)(end - start));
}

// Gives why the type cannot be read, or NULL.
static const char *parse_type(Header *h) {
  if (accept(h, "[")) return "structured arrays are not supported; save each field by itself";
  const char *code = read_string(h);
  h->is_big_endian = *code == '>';
  if (*code && strchr("<>|=", *code)) code++;
  if (*code == 'O') return "the array holds pickled Python objects, which are never read";
  for (h->tensor.dtype = 0; h->tensor.dtype < DT_COUNT; h->tensor.dtype++)
    if (!strcmp(code, type_codes[h->tensor.dtype])) return NULL;
  return format_string(h->cx, "NumPy's type '%s' is not supported%s", code,
                       strcmp(code, "c16") ? "" : "; save complex128 as complex64");
}

static void read_type(Header *h) { h->unreadable = parse_type(h); }

static void read_order(Header *h) {
  h->is_column_major = accept(h, "True");
  if (!h->is_column_major) expect(h, "False");
}

static void read_shape(Header *h) {
  VEC(int64_t) dims = {0};
  expect(h, "(");
  while (!accept(h, ")")) {
    if (!isdigit((unsigned char)*h->next)) fail_malformed(h, "an extent");
    int64_t extent = 0;
    for (; isdigit((unsigned char)*h->next); h->next++)
      if (!checked_multiply(extent, 10, &extent) || !checked_add(extent, *h->next - '0', &extent))
        fail(h->cx, h->file, "an extent of the shape overflows");
    PUSH(h->cx, &dims, extent);
    accept(h, "L"); // as Python 2 wrote it
    if (!accept(h, ",") && *h->next != ')') fail_malformed(h, "','");
  }
  h->tensor.shape = (Shape){(int)dims.count, dims.items};
  shape_check(h->cx, h->file, h->tensor.shape);
}

static void read_dict(Header *h) {
  static const struct {
    const char *key;
    void (*read)(Header *h);
  } fields[] = {{"descr", read_type}, {"fortran_order", read_order}, {"shape", read_shape}};
  bool seen[COUNT_OF(fields)] = {0};
  expect(h, "{");
  while (!accept(h, "}")) {
    const char *key = read_string(h);
    size_t i = 0;
    while (i < COUNT_OF(fields) && strcmp(key, fields[i].key) != 0) i++;
    if (i == COUNT_OF(fields) || seen[i])
      fail(h->cx, h->file, "malformed .npy header: the key '%s' is unknown or repeated", key);
    seen[i] = true;
    expect(h, ":");
    fields[i].read(h);
    if (h->unreadable) return;
    if (!accept(h, ",") && *h->next != '}') fail_malformed(h, "','");
  }
  for (size_t i = 0; i < COUNT_OF(fields); i++)
    if (!seen[i]) fail(h->cx, h->file, "malformed .npy header: it has no '%s'", fields[i].key);
}

static const void *swapped_bytes(Context *cx, Tensor t) {
  size_t last = (size_t)dtype_size(t.dtype == DT_COMPLEX64 ? DT_FLOAT32 : t.dtype) - 1,
         size = tensor_bytes(t);
  const uint8_t *from = t.data;
  uint8_t *to = allocate_pages(cx, size);
  for (size_t i = 0; i < size; i++) to[i] = from[i ^ last];
  return to;
}

static const void *in_row_major_order(Context *cx, Tensor t) {
  int64_t strides[MAX_RANK], position[MAX_RANK] = {0}, count = shape_size(t.shape), offset = 0;
  int size = dtype_size(t.dtype);
  shape_row_major_strides(t.shape, strides);
  char *to = allocate_pages(cx, tensor_bytes(t));
  for (int64_t i = 0; i < count; i++) {
    memcpy(to + offset * size, (const char *)t.data + i * size, (size_t)size);
    for (int axis = 0; axis < t.shape.rank; axis++) {
      offset += strides[axis];
      if (++position[axis] < t.shape.dims[axis]) break;
      offset -= position[axis] * strides[axis];
      position[axis] = 0;
    }
  }
  return to;
}

bool npy_recognise(Bytes bytes) { return bytes_start_with(bytes, MAGIC); }

NamedTensor npy_read_array(Context *cx, Loc file, const char *name, Bytes bytes) {
  if (bytes.size < 12) fail(cx, file, "the file is truncated inside its header");
  int version = bytes.bytes[6], length_size = version == 1 ? 2 : 4;
  if (version < 1 || version > 3) fail(cx, file, ".npy version %d is not supported, only 1 to 3", version);
  size_t start = 8 + (size_t)length_size, length = load_little_endian(bytes.bytes + 8, length_size);
  if (length > bytes.size - start) fail(cx, file, "the file is truncated inside its header");
  if (length > MAX_TENSOR_HEADER_BYTES)
    fail(cx, file, "the header is above the limit of %lld bytes", MAX_TENSOR_HEADER_BYTES);

  Header h = {.cx = cx, .file = file, .next = copy_string(cx, (const char *)bytes.bytes + start, length)};
  read_dict(&h);
  if (h.unreadable) return unreadable_tensor(name, h.unreadable);
  Tensor t = h.tensor;
  size_t present = bytes.size - start - length;
  if (present != tensor_bytes(t))
    fail(cx, file, "the file %s: %s takes %zu bytes, but %zu follow the header",
         present < tensor_bytes(t) ? "is truncated" : "holds more than one array",
         type_text(cx, t.dtype, t.shape), tensor_bytes(t), present);
  t.data = bytes.bytes + start + length;
  if (h.is_big_endian) t.data = swapped_bytes(cx, t);
  if (h.is_column_major && t.shape.rank > 1) t.data = in_row_major_order(cx, t);
  return (NamedTensor){.name = name, .tensor = tensor_with_plain_bools(cx, t)};
}

TensorList npy_read(Context *cx, Loc file, Bytes bytes) {
  TensorList tensors = {0};
  PUSH(cx, &tensors, npy_read_array(cx, file, "", bytes));
  if (tensors.items->unreadable) fail(cx, file, "%s", tensors.items->unreadable);
  return tensors;
}

void npy_encode(Context *cx, const NamedTensor *array, Bytes parts[2]) {
  Tensor t = array->tensor;
  if (t.dtype == DT_BFLOAT16) {
    console_note(cx, "NumPy has no bfloat16, so '%s' is written as float32", array->name);
    t = tensor_convert(cx, t, DT_FLOAT32);
  }
  Text dict = {.cx = cx}, header = {.cx = cx};
  text_printf(&dict, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
              dtype_size(t.dtype) > 1 ? '<' : '|', type_codes[t.dtype]);
  for (int axis = 0; axis < t.shape.rank; axis++) text_printf(&dict, "%" PRId64 ", ", t.shape.dims[axis]);
  text_append(&dict, "), }");

  text_append(&header, MAGIC);
  append_little_endian(&header, 1, 2);
  int64_t start = (int64_t)header.length + 2;
  int64_t length = round_up(start + (int64_t)dict.length + 1, HEADER_ALIGNMENT) - start;
  append_little_endian(&header, (uint64_t)length, 2);
  text_printf(&header, "%-*s\n", (int)length - 1, text_string(&dict));
  parts[0] = (Bytes){(const uint8_t *)header.bytes, header.length};
  parts[1] = (Bytes){t.data, tensor_bytes(t)};
}

void npy_write(Context *cx, Sink *sink, const TensorList *tensors) {
  if (tensors->count != 1)
    fail(cx, NOWHERE, "a .npy file holds one array, not %zu; use .npz or .safetensors", tensors->count);
  Bytes parts[2];
  npy_encode(cx, tensors->items, parts);
  for (size_t i = 0; i < COUNT_OF(parts); i++) sink_write(sink, parts[i].bytes, parts[i].size);
}
