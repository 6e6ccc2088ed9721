// The scalar instructions as calls of the rules.
#include <inttypes.h>

#include "cuda/generate/costs.h"
#include "cuda/generate/emitter.h"

const char *scalar_type(const Emitter *e, ValueId id) { return rule_suffix(e->k->instrs[id].type); }

const char *constant_text(Emitter *e, DType type, Scalar value) {
  switch (type) {
  case DT_BOOL: return value.b8 ? "true" : "false";
  case DT_FLOAT32: return TEXT("f32_from_bits(0x%xu) /* %g */", value.u32, (double)value.f32);
  case DT_FLOAT64: return TEXT("f64_from_bits(0x%" PRIx64 "ull) /* %g */", value.u64, value.f64);
  case DT_COMPLEX64: return TEXT("c64_from_bits(0x%" PRIx64 "ull)", value.u64);
  default: return TEXT("(%s)%" PRIu64 "u", rule_suffix(type), dtype_size(type) == 8 ? value.u64 : value.u32);
  }
}

const char *value_text(Emitter *e, ValueId id) {
  const ValueState *value = &e->values[id];
  switch (e->k->instrs[id].kind) {
  case INSTR_LOAD: return loaded_text(e, id);
  case INSTR_SCAN: return scanned_text(e, id);
  case INSTR_REDUCE: return TEXT("v%d%s", id, subscripts(e, state_loops(e, id)));
  default: return TEXT("v%d%s", id, value->is_array ? subscripts(e, value->loops) : "");
  }
}

static bool has_relaxed_rule(const Instr *instr) {
  Prim prim = instr->prim;
  return instr->accuracy == ACCURACY_RELAXED && instr->type == DT_FLOAT32 &&
         (prim == PRIM_EXP || prim == PRIM_DIVIDE || prim == PRIM_SIGMOID || prim == PRIM_ERF);
}

// Defines a copy of the function that is not inlined, and gives its name.
static const char *called_function(Emitter *e, const Instr *instr, const char *function) {
  const char *type = scalar_type(e, instr->operands[0]);
  bool is_binary = instr->operand_count == 2;
  define_once(e, TEXT("static __device__ __noinline__ %s call_%s(%s a%s) { return %s(a%s); }",
                      rule_suffix(instr->type), function, type, is_binary ? TEXT(", %s b", type) : "",
                      function, is_binary ? ", b" : ""));
  return TEXT("call_%s", function);
}

// The divisor of an exact float32 division that divide_by_whole can do, or 0.
static int whole_divisor(const Emitter *e, const Instr *instr) {
  if (instr->prim != PRIM_DIVIDE || instr->type != DT_FLOAT32 || instr->accuracy == ACCURACY_RELAXED)
    return 0;
  const Instr *divisor = &e->k->instrs[instr->operands[1]];
  float value = divisor->kind == INSTR_CONSTANT ? divisor->constant.f32 : 0;
  return value >= 1 && value < 0x1p21F && value == (float)(int)value ? (int)value : 0;
}

static bool has_shared_divisor(const Emitter *e, const Instr *instr) {
  return instr->kind == INSTR_MAP && instr->prim == PRIM_DIVIDE && instr->type == DT_FLOAT32 &&
         instr->accuracy == ACCURACY_FULL && !whole_divisor(e, instr) &&
         e->values[instr->operands[0]].loops & ~e->values[instr->operands[1]].loops & LOOP_ELEMENT;
}

void begin_expression(Emitter *e, ValueId id) {
  const Instr *instr = &e->k->instrs[id];
  if (has_shared_divisor(e, instr))
    emit(e, "const Divisor divisor%d(%s);", id, value_text(e, instr->operands[1]));
}

static const char *rule_text(Emitter *e, const Instr *instr) {
  if (whole_divisor(e, instr))
    return TEXT("divide_by_whole<%d>(%s)", whole_divisor(e, instr), value_text(e, instr->operands[0]));
  if (has_shared_divisor(e, instr))
    return TEXT("divisor%d.into(%s)", (int)(instr - e->k->instrs), value_text(e, instr->operands[0]));
  const char *function = TEXT("%s_%s", prim_info[instr->prim].rule, scalar_type(e, instr->operands[0]));
  if (instr->prim == PRIM_TO_FP8 || instr->prim == PRIM_FROM_FP8)
    function = TEXT("hardware_%s", function);
  else if (has_relaxed_rule(instr))
    function = TEXT("relaxed_%s", function);
  else if (instr->accuracy == ACCURACY_OFFSET)
    function = "offset_erf_f32";
  else if (instr->accuracy == ACCURACY_INNER)
    function = "inner_quotient";
  else if (instr->prim == PRIM_SIGMOID && instr->type == DT_FLOAT32)
    function = TEXT("branchless_%s", function);
  else if (e->s->calls_heavy_functions && is_heavy_function(e->k, instr))
    function = called_function(e, instr, function);
  else if (instr->prim == PRIM_DIVIDE && instr->type == DT_FLOAT32)
    function = "quotient_f32";
  const char *operands = value_text(e, instr->operands[0]);
  for (int i = 1; i < instr->operand_count; i++)
    operands = TEXT("%s, %s", operands, value_text(e, instr->operands[i]));
  return TEXT("%s(%s)", function, operands);
}

static const char *map_text(Emitter *e, const Instr *instr) {
  const char *first = value_text(e, instr->operands[0]), *type = rule_suffix(instr->type);
  switch (instr->prim) {
  case PRIM_SELECT:
    return TEXT("%s ? %s : %s", first, value_text(e, instr->operands[1]), value_text(e, instr->operands[2]));
  case PRIM_ASTYPE: return TEXT("%s_to_%s(%s)", scalar_type(e, instr->operands[0]), type, first);
  case PRIM_BITCAST: return TEXT("__builtin_bit_cast(%s, %s)", type, first);
  default: return rule_text(e, instr);
  }
}

static const char *narrow_text(Emitter *e, const Instr *instr) {
  const char *function = instr->stored == DT_FLOAT16    ? "round_to_half"
                         : instr->stored == DT_BFLOAT16 ? "round_to_bfloat"
                                                        : TEXT("narrow_%s", dtype_name(instr->stored));
  return TEXT("%s(%s)", function, value_text(e, instr->operands[0]));
}

static const char *check_text(Emitter *e, const Instr *instr) {
  e->takes_fault = true;
  return TEXT("checked(%s, %" PRId64 "u, %s, faults, %" PRIu32 "u)", value_text(e, instr->operands[0]),
              instr->extent, exists_text(e, instr->varies, AT_ELEMENT), instr->fault);
}

static const char *field_text(Emitter *e, const Instr *instr) {
  const ReducerInfo *reducer = &reducer_info[e->k->instrs[instr->operands[0]].reducer];
  const char *state = value_text(e, instr->operands[0]);
  return reducer->field_count == 1 ? state : TEXT("%s.%s", state, reducer->fields[instr->field]);
}

const char *expression_text(Emitter *e, ValueId id) {
  const Instr *instr = &e->k->instrs[id];
  switch (instr->kind) {
  case INSTR_CONSTANT: return constant_text(e, instr->type, instr->constant);
  case INSTR_INDEX: return affine_text(e, &instr->index, AT_ELEMENT);
  case INSTR_INSIDE: return guards_text(e, instr);
  case INSTR_NARROW: return narrow_text(e, instr);
  case INSTR_CHECK: return check_text(e, instr);
  case INSTR_FIELD: return field_text(e, instr);
  default: return map_text(e, instr);
  }
}
