#include "graph/strided.h"

#include <string.h>

#include "base/numbers.h"
#include "base/pool.h"

enum { MOST_ARRAYS = 4, ELEMENTS_PER_TASK = 1 << 16 };

Strided strided_from(Context *cx, Tensor tensor) {
  Strided x = {tensor.dtype, tensor.shape, (char *)tensor.data, NEW_ARRAY(cx, int64_t, tensor.shape.rank)};
  shape_row_major_strides(x.shape, x.strides);
  for (int axis = 0; axis < x.shape.rank; axis++) x.strides[axis] *= dtype_size(x.dtype);
  return x;
}

Strided strided_view(Context *cx, Strided x, Shape shape) {
  return (Strided){x.dtype, shape, x.data, COPY_ARRAY(cx, x.strides, shape.rank)};
}

Strided strided_broadcast(Context *cx, Strided x, Shape shape) {
  Strided whole = {x.dtype, shape, x.data, NEW_ARRAY(cx, int64_t, shape.rank)};
  for (int axis = 0; axis < x.shape.rank; axis++)
    if (x.shape.dims[axis] != 1) whole.strides[shape.rank - x.shape.rank + axis] = x.strides[axis];
  return whole;
}

Strided strided_distinct(Context *cx, Strided x) {
  int64_t *dims = NEW_ARRAY(cx, int64_t, x.shape.rank);
  for (int axis = 0; axis < x.shape.rank; axis++)
    dims[axis] = x.strides[axis] ? x.shape.dims[axis] : min64(x.shape.dims[axis], 1);
  x.shape.dims = dims;
  return x;
}

bool strided_is_row_major(Strided x) {
  int64_t stride = dtype_size(x.dtype);
  for (int axis = x.shape.rank; axis--; stride *= x.shape.dims[axis])
    if (x.shape.dims[axis] != 1 && x.strides[axis] != stride) return false;
  return true;
}

// The first array is the one written.
typedef struct Walk {
  void (*run)(const struct Walk *walk, char **at, const int64_t *steps, int64_t count);
  Prim prim;
  int count;
  Strided arrays[MOST_ARRAYS];
  int64_t per_task;
} Walk;

static void walk_part(void *argument, int64_t task, __attribute__((unused)) int thread) {
  const Walk *walk = argument;
  Shape shape = walk->arrays[0].shape;
  while (shape.rank && shape.dims[shape.rank - 1] == 1) shape.rank--;
  int64_t length = shape.rank ? shape.dims[shape.rank - 1] : 1, steps[MOST_ARRAYS] = {0};
  for (int i = 0; shape.rank && i < walk->count; i++) steps[i] = walk->arrays[i].strides[shape.rank - 1];
  int64_t end = min64(shape_size(shape), (task + 1) * walk->per_task);
  for (int64_t position = task * walk->per_task, count; position < end; position += count) {
    char *at[MOST_ARRAYS];
    for (int i = 0; i < walk->count; i++) at[i] = walk->arrays[i].data;
    int64_t rest = position;
    for (int axis = shape.rank; axis--; rest /= shape.dims[axis])
      for (int i = 0; i < walk->count; i++) at[i] += rest % shape.dims[axis] * walk->arrays[i].strides[axis];
    count = min64(length - position % length, end - position);
    walk->run(walk, at, steps, count);
  }
}

static void walk_all(Walk *walk, bool in_order) {
  int64_t size = shape_size(walk->arrays[0].shape);
  walk->per_task = in_order ? size : ELEMENTS_PER_TASK;
  if (size) pool_run(ceil_div(size, walk->per_task), walk_part, walk);
}

static inline void move_sized(char **at, const int64_t *steps, int64_t count, size_t size) {
  for (int64_t i = 0; i < count; i++) memcpy(at[0] + i * steps[0], at[1] + i * steps[1], size);
}

static void move_row(const Walk *walk, char **at, const int64_t *steps, int64_t count) {
  switch (dtype_size(walk->arrays[0].dtype)) {
  case 1: move_sized(at, steps, count, 1); break;
  case 2: move_sized(at, steps, count, 2); break;
  case 4: move_sized(at, steps, count, 4); break;
  default: move_sized(at, steps, count, 8);
  }
}

static void convert_row(const Walk *walk, char **at, const int64_t *steps, int64_t count) {
  DType to = walk->arrays[0].dtype, from = walk->arrays[1].dtype;
  for (int64_t i = 0; i < count; i++)
    scalar_store(to, at[0] + i * steps[0], scalar_convert(from, to, scalar_load(from, at[1] + i * steps[1])));
}

static void widen_byte_row(const Walk *walk, char **at, const int64_t *steps, int64_t count) {
  bool is_signed = walk->arrays[1].dtype == DT_INT8;
  for (int64_t i = 0; i < count; i++) {
    uint8_t byte = (uint8_t)at[1][i * steps[1]];
    memcpy(at[0] + i * steps[0], &(int32_t){is_signed ? (int8_t)byte : byte}, sizeof(int32_t));
  }
}

void strided_copy(Strided to, Strided from) {
  bool widens_bytes = to.dtype == DT_INT32 && dtype_size(from.dtype) == 1;
  walk_all(&(Walk){to.dtype == from.dtype ? move_row
                   : widens_bytes         ? widen_byte_row
                                          : convert_row,
                   .count = 2, .arrays = {to, from}},
           false);
}

static void map_row(const Walk *walk, char **at, const int64_t *steps, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    Scalar x[MOST_ARRAYS] = {0};
    for (int n = 1; n < walk->count; n++) x[n] = scalar_load(walk->arrays[n].dtype, at[n] + i * steps[n]);
    Scalar y = walk->prim == PRIM_SELECT ? x[x[1].b8 ? 2 : 3]
                                         : scalar_apply(walk->prim, walk->arrays[1].dtype, x + 1);
    scalar_store(walk->arrays[0].dtype, at[0] + i * steps[0], y);
  }
}

// Scaling filters and summing quantised weights are the maps that meet a whole model.
static void multiply_row(__attribute__((unused)) const Walk *walk, char **at, const int64_t *steps,
                         int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    float a, b;
    memcpy(&a, at[1] + i * steps[1], sizeof a);
    memcpy(&b, at[2] + i * steps[2], sizeof b);
    memcpy(at[0] + i * steps[0], &(float){a * b}, sizeof a);
  }
}

static void add_row(__attribute__((unused)) const Walk *walk, char **at, const int64_t *steps,
                    int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    uint32_t a, b;
    memcpy(&a, at[1] + i * steps[1], sizeof a);
    memcpy(&b, at[2] + i * steps[2], sizeof b);
    memcpy(at[0] + i * steps[0], &(uint32_t){a + b}, sizeof a);
  }
}

void strided_map(Prim prim, Strided to, const Strided *operands, int count, bool in_order) {
  Walk walk = {map_row, prim, count + 1, .arrays = {to}};
  if (prim == PRIM_MULTIPLY && to.dtype == DT_FLOAT32) walk.run = multiply_row;
  if (prim == PRIM_ADD && to.dtype == DT_INT32) walk.run = add_row;
  memcpy(walk.arrays + 1, operands, (size_t)count * sizeof *operands);
  walk_all(&walk, in_order);
}
