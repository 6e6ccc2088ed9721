// Estimates of what a kernel asks of registers and of the compiler.
#pragma once

#include "cuda/generate/schedule.h"

// Whether it is a function whose code is long enough to be worth a call.
bool is_heavy_function(const Kernel *k, const Instr *instr);
// The instructions that the compiler sees for one position, in all sweeps together; at least 1.
int64_t code_size(const Kernel *k);
// Those of all the copies of heavy functions that a thread's work unrolls to.
int64_t unrolled_heavy_code(const Kernel *k, const Frame *frame);

// The bytes of registers that a cell's heavy loads land in, in the sweep that has most.
int64_t loaded_bytes(Context *cx, const Kernel *k, const Frame *frame);

// The size of a reducer's state, padding included.
int64_t state_bytes(const Instr *instr);
// The rows whose states one thread has room for.
int64_t affordable_rows(Context *cx, const Kernel *k);

// The axis among `candidates` along which neighbouring positions share a good part of their work, or NO_AXIS.
int axis_with_shared_work(const Kernel *k, int vector_axis, Axes candidates);

typedef enum {
  HOLD_VALUES, // nothing is computed twice
  HOLD_LOADS,  // later sweeps start again from the heavy loads
} HoldPolicy;

typedef struct {
  bool *held;
  int64_t cell_bytes; // of registers, between the two sweeps that need most
} Holding;

Holding plan_holding(Context *cx, const Kernel *k, const Frame *frame, HoldPolicy policy);
// Whether a load is made in the first sweep when rows are held, so that memory is waited for only once.
bool is_loaded_ahead(const Kernel *k, const Instr *instr, double heavy);
// Of a value for one cell.
int64_t register_bytes(const Kernel *k, const Frame *frame, const Instr *instr);
