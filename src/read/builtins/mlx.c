// The members of mx that build no nodes.
#include <float.h>
#include <math.h>

#include "read/builtins/builtin.h"
#include "read/inputs.h"

typedef struct {
  const char *name;
  Value value;
} Field;

static Value record_value(Interpreter *in, const Field *fields, size_t count) {
  Value record = instance_new(in, native_class(in, &INSTANCE_TYPE), none_value());
  for (size_t i = 0; i < count; i++) attribute_set(in, record, fields[i].name, &fields[i].value);
  return record;
}

static DType dtype_argument(const Call *call) {
  return dtype_from_value(call->in->cx, (Given){call->args[0], call->in->g->here});
}

static Value mlx_finfo(Call *call) {
  static const struct {
    int digits, max_exponent; // as in float.h
  } formats[DT_COUNT] = {[DT_FLOAT16] = {11, 16},
                         [DT_BFLOAT16] = {8, FLT_MAX_EXP},
                         [DT_FLOAT32] = {FLT_MANT_DIG, FLT_MAX_EXP},
                         [DT_FLOAT64] = {DBL_MANT_DIG, DBL_MAX_EXP}};
  DType dtype = dtype_argument(call);
  if (!dtype_is_inexact(dtype))
    fail_here(call->in, "mx.finfo() takes a float type, not %s", dtype_name(dtype));
  if (dtype == DT_COMPLEX64) dtype = DT_FLOAT32;
  double eps = ldexp(1, 1 - formats[dtype].digits), max = ldexp(2 - eps, formats[dtype].max_exponent - 1);
  Field fields[] = {{"min", float_value(-max)},
                    {"max", float_value(max)},
                    {"eps", float_value(eps)},
                    {"smallest_normal", float_value(ldexp(1, 2 - formats[dtype].max_exponent))},
                    {"bits", int_value(8 * dtype_size(dtype))},
                    {"dtype", dtype_value(dtype)}};
  return record_value(call->in, fields, COUNT_OF(fields));
}

static Value mlx_iinfo(Call *call) {
  DType dtype = dtype_argument(call);
  if (!dtype_is_integer(dtype))
    fail_here(call->in, "mx.iinfo() takes an integer type, not %s", dtype_name(dtype));
  IntegerRange range = integer_range(dtype);
  Field fields[] = {{"min", int_value(range.least)},
                    {"max", int_value(range.greatest)},
                    {"bits", int_value(8 * dtype_size(dtype))},
                    {"dtype", dtype_value(dtype)}};
  return record_value(call->in, fields, COUNT_OF(fields));
}

// The whole graph is compiled and evaluated, whatever it asks for.
static Value mlx_same_function(Call *call) {
  if (!is_callable(call->in, call->args[0])) fail_type(call->in, call->args[0], "'fun'", "a function");
  return call->args[0];
}

const Builtin mlx_builtins[] = {
    {"mx.compile", mlx_same_function, TAKES(1, "fun", "inputs", "outputs", "shapeless")},
    {"mx.finfo", mlx_finfo, TAKES(1, "dtype")},
    {"mx.iinfo", mlx_iinfo, TAKES(1, "dtype")},
    {0},
};
