// Functions that add nothing to the graph: questions about types and shapes, and MLX's control of evaluation.
#include <string.h>

#include "ops/lowering.h"

static DType type_of(Graph *g, Value value, const char *what) {
  return value.kind == VALUE_ARRAY ? value.array->node->dtype : to_dtype(g, value, what);
}

static Value lower_result_type(const Call *call) {
  ValueList *all = arg(call, "arrays_and_dtypes").list;
  if (all->count == 0) graph_fail(call->g, "needs an array or a type");
  DType dtype = DT_BOOL;
  FOR_EACH (item, all) dtype = dtype_promote(dtype, type_of(call->g, *item, "arrays_and_dtypes"));
  return dtype_value(dtype);
}

static Value lower_can_cast(const Call *call) {
  DType to = to_dtype(call->g, arg(call, "to"), "to");
  return bool_value(dtype_promote(type_of(call->g, arg(call, "from_"), "from_"), to) == to);
}

// Sets of types, a bit for each.
enum {
  UNSIGNED = 1 << DT_UINT8 | 1 << DT_UINT16 | 1 << DT_UINT32 | 1 << DT_UINT64,
  SIGNED = 1 << DT_INT8 | 1 << DT_INT16 | 1 << DT_INT32 | 1 << DT_INT64,
  FLOATING = 1 << DT_FLOAT16 | 1 << DT_BFLOAT16 | 1 << DT_FLOAT32 | 1 << DT_FLOAT64,
  COMPLEX = 1 << DT_COMPLEX64,
  NUMBERS = UNSIGNED | SIGNED | FLOATING | COMPLEX,
};

static const struct {
  const char *name; // in mx
  const char *kind; // for isdtype, or NULL
  unsigned types;
} categories[] = {
    {"generic", NULL, NUMBERS | 1 << DT_BOOL},   {"number", "numeric", NUMBERS},
    {"integer", "integral", UNSIGNED | SIGNED},  {"unsignedinteger", "unsigned integer", UNSIGNED},
    {"signedinteger", "signed integer", SIGNED}, {"inexact", NULL, FLOATING | COMPLEX},
    {"floating", "real floating", FLOATING},     {"complexfloating", "complex floating", COMPLEX},
};

bool is_dtype_category(const char *name) {
  for (size_t i = 0; i < COUNT_OF(categories); i++)
    if (strcmp(name, categories[i].name) == 0) return true;
  return false;
}

static unsigned types_in(Graph *g, Value value, const char *what) {
  for (size_t i = 0; value.kind == VALUE_STRING && i < COUNT_OF(categories); i++)
    if (strcmp(value.string, categories[i].name) == 0 ||
        (categories[i].kind && strcmp(value.string, categories[i].kind) == 0))
      return categories[i].types;
  return 1U << to_dtype(g, value, what);
}

static Value lower_issubdtype(const Call *call) {
  unsigned inner = types_in(call->g, arg(call, "arg1"), "arg1");
  return bool_value(!(inner & ~types_in(call->g, arg(call, "arg2"), "arg2")));
}

static Value lower_isdtype(const Call *call) {
  Value kinds = arg(call, "kind");
  if (kinds.kind != VALUE_TUPLE) kinds = sequence_value(call->cx, VALUE_TUPLE, &kinds, 1);
  unsigned types = 0;
  FOR_EACH (kind, kinds.list) types |= types_in(call->g, *kind, "kind");
  return bool_value(types >> to_dtype(call->g, arg(call, "dtype"), "dtype") & 1);
}

static Value lower_broadcast_shapes(const Call *call) {
  ValueList *shapes = arg(call, "shapes").list;
  if (shapes->count == 0) graph_fail(call->g, "needs a shape");
  Shape all = SCALAR_SHAPE;
  FOR_EACH (shape, shapes)
    all = shape_of_both(call->g, all, to_shape(call->g, to_int_list(call->g, *shape, "shapes")));
  Value dims[MAX_RANK];
  for (int axis = 0; axis < all.rank; axis++) dims[axis] = int_value(all.dims[axis]);
  return sequence_value(call->cx, VALUE_TUPLE, dims, (size_t)all.rank);
}

// A graph has no effects, so the order of evaluation cannot be seen.
static Value lower_depends(const Call *call) {
  if (!value_is_sequence(arg(call, "inputs"))) return array_value(call->cx, arg_array(call, "inputs"));
  Nodes inputs = arg_arrays(call, "inputs");
  return arrays_value(call->cx, VALUE_LIST, inputs.items, inputs.count);
}

static Value lower_nothing(const Call *call) {
  (void)call;
  return none_value();
}

static const Op rows[] = {
    VALUE_OP("result_type", "*arrays_and_dtypes", lower_result_type),
    VALUE_OP("can_cast", "from_, to: Dtype", lower_can_cast),
    VALUE_OP("issubdtype", "arg1: Dtype, arg2: Dtype", lower_issubdtype),
    VALUE_OP("isdtype", "dtype: Dtype, kind: Dtype", lower_isdtype),
    VALUE_OP("broadcast_shapes", "*shapes", lower_broadcast_shapes),
    VALUE_OP("depends", "inputs, dependencies", lower_depends),
    VALUE_OP("eval", "*args", lower_nothing),
    VALUE_OP("async_eval", "*args", lower_nothing),
};

DEFINE_FAMILY(query, rows);
