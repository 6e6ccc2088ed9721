#include "cpu/loops/tables.h"

Loop *map_loop(Prim prim, DType type) {
  Loop *loop = (*ISA_PICK(function_loops))[prim][type];
  if (!loop) loop = (*ISA_PICK(complex_loops))[prim][type];
  if (!loop) loop = (*ISA_PICK(arithmetic_loops))[prim][type];
  if (!loop) loop = ISA_PICK(library_loop)(prim, type);
  return loop ? loop : scalar_loops[prim][type];
}

Loop *select_loop(int size) { return ISA_PICK(cast_loops)->select[size == 8]; }
Loop *cast_loop(DType from, DType to) { return ISA_PICK(cast_loops)->cast[from][to]; }
Loop *widen_loop(DType stored) { return ISA_PICK(cast_loops)->widen[stored]; }
Loop *pack_loop(DType stored) { return ISA_PICK(cast_loops)->pack[stored]; }
Loop *narrow_loop(DType stored) { return ISA_PICK(cast_loops)->narrow[stored]; }
Loop *ramp_loop(DType index_type) { return ISA_PICK(cast_loops)->ramp[index_type == DT_INT64]; }

Loop *check_loop(DType type, bool wraps) { return ISA_PICK(cast_loops)->check[type][wraps]; }

static int size_class(int size) { return __builtin_ctz((unsigned)size); }

Loop *spread_loop(int size) { return ISA_PICK(move_loops)->spread[size_class(size)]; }
Loop *copy_loop(int size) { return (*ISA_PICK(copy_loops))[size_class(size)]; }
Loop *stream_loop(int size) { return ISA_PICK(move_loops)->stream[size_class(size)]; }

void streaming_fence(void) {
#ifdef __x86_64__
  __builtin_ia32_sfence();
#endif
}

Loop *gather_loop(int size, DType index_type) {
  return ISA_PICK(move_loops)->gather[size_class(size)][index_type == DT_INT64];
}

Loop *scatter_loop(int size, DType index_type) {
  return ISA_PICK(move_loops)->scatter[size_class(size)][index_type == DT_INT64];
}

Reduction reduction_for(Reducer reducer, DType type, bool merges, bool across) {
  const ScalarReduction *scalar = &scalar_reductions[reducer][type];
  merges = merges && reducer_info[reducer].field_count > 1;
  Reduction reduction = {scalar->state_bytes, scalar->start, (merges ? scalar->merge : scalar->step)[across],
                         scalar->finish};
  Loop *fold = (*ISA_PICK(fold_loops))[reducer][type][across];
  if (!fold) fold = (*ISA_PICK(arg_loops))[reducer][type][across];
  if (fold) reduction.step = fold;
  if (type != DT_FLOAT32 || merges) return reduction;
  Reduction vector = ISA_PICK(float_reductions)->reductions[reducer][across];
  if (vector.step) reduction.step = vector.step;
  return vector.state_bytes ? vector : reduction;
}

Loop *dot_loop(DType stored, bool across) { return ISA_PICK(float_reductions)->dot[stored][across]; }

Loop *sum_of_loop(Prim add_or_subtract, bool across) {
  return (add_or_subtract == PRIM_ADD ? ISA_PICK(float_reductions)->added
                                      : ISA_PICK(float_reductions)->subtracted)[across];
}

Loop *distance_loop(bool across) { return ISA_PICK(float_reductions)->distance[across]; }

Loop *scan_loop(Reducer reducer, DType type, bool across) {
  Loop *loop = (*ISA_PICK(scan_loops))[reducer][type][across];
  return loop ? loop : scalar_scans[reducer][type][across];
}
