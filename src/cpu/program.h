// A plan on the CPU: its memory, and running its steps.
#pragma once

#include "compile/backend.h"
#include "cpu/call.h"
#include "cpu/products/products.h"

// What a step's `code` points at: a tile program, a product, or a rule and its state.
typedef struct {
  const TileProgram *tiles;
  const Product *product;
  const CallRule *rule;
  const void *state;
} CpuCode;

// To BUFFER_ALIGNMENT.
char *aligned_memory(Context *cx, int64_t bytes);

Program *cpu_prepare(Context *cx, Device *device, const Plan *plan);
void *cpu_hold(Context *cx, Device *device, const void *host, int64_t bytes);
void cpu_allocate(Program *program);
void cpu_write(Program *program, BufferId input, const void *host);
void cpu_run(Program *program, StepId first, StepId end);
void cpu_time(Program *program, StepId first, StepId end, int count, double *milliseconds);
uint32_t cpu_finish(Program *program);
const void *cpu_read(Program *program, BufferId buffer);
