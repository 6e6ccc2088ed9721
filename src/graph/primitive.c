#include "graph/primitive.h"

const PrimInfo prim_info[PRIM_COUNT] = {
#define MAP(ID, Name, rule, arity, types, cost) [PRIM_##ID] = {#Name, KIND_MAP, #rule, arity, types, cost},
#define PRIM(ID, Name, prim_kind) [PRIM_##ID] = {.name = #Name, .kind = prim_kind},
#include "graph/primitives.def"
};

DType map_result_type(Prim prim, DType operand) {
  switch (prim) {
  case PRIM_EQUAL:
  case PRIM_NOT_EQUAL:
  case PRIM_LESS:
  case PRIM_LESS_EQUAL:
  case PRIM_GREATER:
  case PRIM_GREATER_EQUAL: return DT_BOOL;
  case PRIM_TO_FP8: return DT_UINT32;
  case PRIM_FROM_FP8:
  case PRIM_REAL:
  case PRIM_IMAG: return DT_FLOAT32;
  case PRIM_COMPLEX: return DT_COMPLEX64;
  default: return operand;
  }
}

const char *rule_suffix(DType widened) {
  static const char *const suffixes[DT_COUNT] = {
      [DT_BOOL] = "b8",    [DT_INT32] = "i32",   [DT_UINT32] = "u32",  [DT_INT64] = "i64",
      [DT_UINT64] = "u64", [DT_FLOAT32] = "f32", [DT_FLOAT64] = "f64", [DT_COMPLEX64] = "c64",
  };
  return suffixes[widened];
}

const ReducerInfo reducer_info[REDUCER_COUNT] = {
    [REDUCER_SUM] = {"sum", 1, .combine = PRIM_ADD},
    [REDUCER_PRODUCT] = {"product", 1, .combine = PRIM_MULTIPLY},
    [REDUCER_MIN] = {"min", 1, .combine = PRIM_MINIMUM},
    [REDUCER_MAX] = {"max", 1, .combine = PRIM_MAXIMUM},
    [REDUCER_LOGADDEXP] = {"logaddexp", 1, .combine = PRIM_LOGADDEXP},
    [REDUCER_ARGMIN] = {"argmin", 2, .fields = {"value", "position"}},
    [REDUCER_ARGMAX] = {"argmax", 2, .fields = {"value", "position"}},
    [REDUCER_MOMENTS] = {"moments", 3, .fields = {"count", "mean", "squares"}},
    [REDUCER_EXP_SUM] = {"exp_sum", 2, .fields = {"max", "sum"}},
};

DType reducer_field_type(Reducer reducer, int field, DType operand) {
  return reducer_takes_position(reducer) && field == 1 ? DT_UINT32 : operand;
}
