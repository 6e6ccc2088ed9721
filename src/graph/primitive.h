// The table of primitives and of reducers.
#pragma once

#include <stdint.h>

#include "graph/dtype.h"

typedef enum {
#define MAP(ID, ...) PRIM_##ID,
#define PRIM(ID, ...) PRIM_##ID,
#include "graph/primitives.def"
  PRIM_COUNT
} Prim;

typedef enum {
  KIND_SOURCE,      // has no operands
  KIND_MAP,         // elementwise
  KIND_VIEW,        // a strided index map of one operand
  KIND_PICK,        // an index map with a condition or a loaded index
  KIND_ALIAS,       // another name for stored bytes
  KIND_UPDATE,      // its first operand with some elements replaced
  KIND_SWEEP,       // a reduction or a scan
  KIND_COMPOSITE,   // decomposed before fusion unless the back end claims it
  KIND_CONTRACTION, // the root of a step, which may go on to compute what follows from it
  KIND_CALL,        // always a step of its own
} PrimKind;

enum {
  ON_BOOL = 1 << DT_BOOL,
  ON_UINT32 = 1 << DT_UINT32,
  ON_UINT64 = 1 << DT_UINT64,
  ON_INTEGERS = 1 << DT_INT32 | ON_UINT32 | 1 << DT_INT64 | ON_UINT64,
  ON_FLOAT32 = 1 << DT_FLOAT32,
  ON_FLOATS = ON_FLOAT32 | 1 << DT_FLOAT64,
  ON_COMPLEX = 1 << DT_COMPLEX64,
  ON_BITS = ON_BOOL | ON_INTEGERS,
  ON_REALS = ON_BITS | ON_FLOATS,
  ON_INEXACT = ON_FLOATS | ON_COMPLEX,
  ON_NUMBERS = ON_INTEGERS | ON_INEXACT,
  ON_ALL = ON_BOOL | ON_NUMBERS,
};

typedef struct {
  const char *name;
  PrimKind kind;
  const char *rule; // this and the rest: only for the MAP rows
  int arity;
  uint32_t types;
  int cost;
} PrimInfo;

extern const PrimInfo prim_info[PRIM_COUNT];

// The type that a MAP row gives for operands of type `operand`.
DType map_result_type(Prim prim, DType operand);
// The suffix of a widened type in the names of scalar rules: b8, i32, u32, i64, u64, f32, f64 or c64.
const char *rule_suffix(DType widened);

// The states of the last four, and how they step and merge, are in graph/reducer_rules.h.
typedef enum {
  REDUCER_SUM,     // on bool: any
  REDUCER_PRODUCT, // on bool: all
  REDUCER_MIN,
  REDUCER_MAX,
  REDUCER_LOGADDEXP, // for scans
  REDUCER_ARGMIN,    // fields: the value, and its uint32 position
  REDUCER_ARGMAX,
  REDUCER_MOMENTS, // fields: count, mean, sum of squared deviations; floats only
  REDUCER_EXP_SUM, // fields: the maximum m, and the sum of exp(x - m); floats only
  REDUCER_COUNT
} Reducer;

#define MAX_REDUCER_FIELDS 3

typedef struct {
  const char *name; // as in graph/reducer_rules.h
  int field_count;
  const char *fields[MAX_REDUCER_FIELDS];
  Prim combine; // with one field: the elementwise op that is both step and merge
} ReducerInfo;

extern const ReducerInfo reducer_info[REDUCER_COUNT];

DType reducer_field_type(Reducer reducer, int field, DType operand);
static inline bool reducer_takes_position(Reducer r) { return r == REDUCER_ARGMIN || r == REDUCER_ARGMAX; }
